//! The inventory of mock machines under --root. Their faults are in tests/cases/machines.rs.

use crate::support::mock::Mock;
use crate::support::{Sandbox, items, text};

/// Its model, what it is compatible with, L4T, CUDA, its compute capability and JetPack.
type Board = (
    &'static str,
    &'static str,
    &'static str,
    &'static str,
    &'static str,
    &'static str,
);

const BOARDS: [Board; 6] = [
    (
        "jetson_tx1",
        "nvidia,jetson-cv nvidia,tegra210",
        "24.2.1",
        "8.0.34",
        "5.3",
        "2.3.1 or 3.0",
    ),
    (
        "quill",
        "nvidia,quill nvidia,tegra186",
        "28.2.0",
        "9.0.252",
        "6.2",
        "3.2",
    ),
    (
        "NVIDIA Jetson Nano Developer Kit",
        "nvidia,p3449-0000-b00+p3448-0000-b00 nvidia,tegra210",
        "32.6.1",
        "10.2.300",
        "5.3",
        "4.6",
    ),
    (
        "Jetson-AGX",
        "nvidia,galen nvidia,tegra194",
        "35.4.1",
        "11.4.315",
        "7.2",
        "5.1.2",
    ),
    (
        "NVIDIA Jetson AGX Orin Developer Kit",
        "nvidia,p3737-0000+p3701-0005 nvidia,tegra234",
        "36.4.3",
        "12.6.68",
        "8.7",
        "6.2",
    ),
    (
        "NVIDIA Jetson AGX Thor Developer Kit",
        "nvidia,p4071-0000+p3834-0008 nvidia,tegra264",
        "38.2.0",
        "13.0.48",
        "11.0",
        "7.0",
    ),
];

#[test]
fn the_version_of_pips_cmake_is_read_and_not_asked_for() {
    let sandbox = crate::support::Sandbox::new();
    sandbox.write_program("env/bin/cmake", "touch asked # from cmake import cmake");
    sandbox.sh("mkdir -p env/lib/python3.12/site-packages/cmake-3.31.6.1.dist-info");
    let bin = sandbox.path("env/bin");
    let sandbox = sandbox.first_on_path(bin);
    assert!(
        sandbox
            .doctor("--no-probes")
            .stdout
            .contains("CMake 3.31.6")
    );
    assert!(!sandbox.path("asked").exists());
}

#[test]
fn every_generation_of_jetson_is_recognised_and_healthy() {
    for (model, compatible, l4t, cuda, capability, jetpack) in BOARDS {
        let report = Mock::tegra(model, compatible, "5.4.0")
            .l4t(l4t)
            .toolkit(cuda, 5)
            .report();
        let (inventory, board) = (&report["inventory"], &report["inventory"]["board"]);
        let seen = [
            &board["kind"],
            &board["l4t"],
            &board["jetpack"],
            &inventory["gpus"][0]["compute_capability"],
            &inventory["toolkits"][0]["version"],
        ];
        assert_eq!(seen.map(text), ["jetson", l4t, jetpack, capability, cuda]);
        assert!(
            items(&report["findings"]).is_empty(),
            "{model}: {:#}",
            report["findings"]
        );
    }
}

#[test]
fn a_release_newer_than_the_tables_shows_what_the_machine_says_and_no_error() {
    let mock = Mock::tegra(
        "NVIDIA Jetson Next",
        "nvidia,p9-0+p8-0 nvidia,tegra999",
        "17.1.0",
    )
    .l4t("45.1.0")
    .toolkit("16.0.1", 17);
    let report = mock.package("nvidia-jetpack", "9.1").report();
    let board = &report["inventory"]["board"];
    assert_eq!(
        [&board["name"], &board["l4t"], &board["jetpack"]].map(text),
        ["Jetson Next", "45.1.0", "9.1"]
    );
    assert!(
        items(&report["findings"]).is_empty()
            && report["unknown"]
                .to_string()
                .contains("newer than the tables")
    );
}

#[test]
fn a_drive_board_is_not_taken_for_a_jetson() {
    let mock =
        Mock::tegra("p3710-0010", "nvidia,p3710 nvidia,tegra234", "9.4.0").toolkit("11.4.460", 11);
    let report = mock
        .file(
            "etc/nvidia/version-ubuntu-rootfs.txt",
            "6.0.10.0-36101120\n",
        )
        .report();
    let board = &report["inventory"]["board"];
    assert_eq!(
        [
            &board["kind"],
            &board["drive_os"],
            &board["compute_capability"]
        ]
        .map(text),
        ["drive", "6.0.10.0", "8.7"]
    );
    assert!(report.errors().is_empty());
}

#[test]
fn a_matlab_runtime_and_the_mex_of_tex_are_not_matlab() {
    let mock = Mock::orin().file(
        "usr/local/MATLAB/R2023b/VersionInfo.xml",
        "<a><release>R2023b</release></a>",
    );
    mock.sandbox.write_program("root/usr/bin/mex", "");
    assert!(items(&mock.report()["inventory"]["matlab"]).is_empty());
}

#[test]
fn damaged_system_files_and_links_lead_to_no_claim() {
    let mock = Mock::orin()
        .file("etc/nv_tegra_release", "# R36 (rel")
        .file("sys/firmware/devicetree/base/model", "\0\0")
        .file("var/lib/dpkg/status", "Package: nvidia-l4t-co")
        .link("etc/os-release", "/etc/os-release")
        .link("usr/local/cuda-11.4", "nowhere")
        .link("proc/meminfo", "../../../../../../proc/meminfo");
    let report = mock.report();
    let inventory = &report["inventory"];
    assert!(
        inventory["board"]["l4t"].is_null()
            && inventory["system"]["os"].is_null()
            && inventory["system"]["memory_bytes"].is_null()
    );
    assert!(report.errors().is_empty() && items(&inventory["toolkits"]).len() == 1);
}

#[test]
fn env_is_safe_to_eval_and_spells_the_target() {
    let mock = Mock::orin();
    let shown = mock
        .sandbox
        .sh(r#"eval "$("$CUDOCTOR" env --root root)"; echo "$CUDA_HOME $CUDAARCHS $TORCH_CUDA_ARCH_LIST ${PATH%%:*}""#);
    assert_eq!(
        shown,
        "/usr/local/cuda-12.6 87 8.7 /usr/local/cuda-12.6/bin\n"
    );
    assert!(
        mock.sandbox.report("env --root root")["shell"]
            .to_string()
            .contains("-arch=sm_87")
    );

    let odd = Sandbox::new().set("CUDOCTOR_TOOLKITS", "");
    odd.write_program("it's $(touch hit)/bin/nvcc", "echo 'release 12.4, V12.4.1'");
    assert!(
        odd.sh(r#"eval "$("$CUDOCTOR" env --toolkit it*)"; echo "$CUDA_HOME"; ! test -e hit"#)
            .ends_with("it's $(touch hit)\n")
    );
}
