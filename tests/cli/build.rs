//! `build`, on small real projects. Each test follows the report and sees the project build.

use crate::support::tools::toolkit;
use crate::support::{Report, Sandbox, items, script, text};

const CMAKE: &str = "cmake_minimum_required(VERSION 3.18)
project(demo CXX CUDA)
add_library(solver STATIC kernel.cu random.cpp)
add_executable(app both.cpp)
target_link_libraries(app solver)
";

fn project(major: u32) -> Sandbox {
    Sandbox::with_sources().first_on_path(toolkit(major).join("bin"))
}

fn snippet(report: &Report, id: &str) -> String {
    text(
        items(&report.finding(id)["fixes"])
            .iter()
            .map(|fix| &fix["snippet"])
            .find(|snippet| !snippet.is_null())
            .unwrap(),
    )
    .to_owned()
}

#[test]
fn make_without_a_makefile_is_told_to_configure() {
    let report = Sandbox::new().report("build -- make");
    let first = &report.finding("build.failed")["fixes"][0];
    assert!(first["commands"].to_string().contains("cmake -B"));
}

#[test]
#[ignore = "needs CUDA 12.8"]
fn a_header_of_another_major_release_brings_its_own_nvcc() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "noise.cu",
        "#include <curand_kernel.h>\n__global__ void noise() {}\n",
    );
    let report = sandbox.report("build -- $NVCC13 -c noise.cu");
    let commands = report["repair"]["commands"].to_string();
    assert_eq!(report["repair"]["verified"], true);
    assert!(
        commands.contains("cuda12/bin/nvcc") && !commands.contains("-I"),
        "{commands}"
    );
}

#[test]
#[ignore = "needs CUDA 12, CMake and Ninja"]
fn cmake_gets_its_own_line_for_a_missing_library() {
    for generator in ["Unix Makefiles", "Ninja"] {
        let sandbox = project(12);
        sandbox.write("CMakeLists.txt", CMAKE);
        sandbox.sh(&format!(
            "cmake -G '{generator}' -B out -DCMAKE_CUDA_ARCHITECTURES=75"
        ));
        let report = sandbox.report("build -- cmake --build out -j2");
        assert_eq!(report.errors(), ["link.missing-library"]);
        assert_eq!(report["repair"]["verified"], true);
        let line = snippet(&report, "link.missing-library");
        assert!(
            line.contains("(app ") && line.contains("CUDA::curand"),
            "{line}"
        );
        sandbox.write("CMakeLists.txt", format!("{CMAKE}{line}\n"));
        assert!(
            sandbox.report("build --gpu sm_75 -- cmake --build out -j2")["passed"]
                .to_string()
                .contains("app will load")
        );
    }
}

#[test]
#[ignore = "needs CUDA 11 and 12 and CMake"]
fn cmake_gets_separable_compilation_and_its_stale_cache_is_seen() {
    let (sandbox, lists) = (
        project(12),
        "cmake_minimum_required(VERSION 3.18)\nproject(demo CXX CUDA)\nadd_executable(app main.cpp caller.cu twice.cu)\n",
    );
    sandbox.write("CMakeLists.txt", lists);
    sandbox.sh("cmake -B out -DCMAKE_CUDA_ARCHITECTURES=75");
    let report = sandbox.report("build -- cmake --build out");
    sandbox.write(
        "CMakeLists.txt",
        format!("{lists}{}\n", snippet(&report, "link.needs-rdc")),
    );
    let sandbox = sandbox.first_on_path(toolkit(11).join("bin"));
    let report = sandbox.report("build -- cmake --build out");
    assert_eq!(
        (report.errors(), report.ids("warning")),
        (vec![], vec!["build.stale-cache"])
    );
    let commands = script(&report.finding("build.stale-cache")["fixes"][0]["commands"]);
    sandbox.sh(&format!(
        "CUDAHOSTCXX=g++-11; export CUDAHOSTCXX\n{commands}"
    ));
    let cache = sandbox.read("out/CMakeCache.txt");
    assert!(
        cache.contains("cuda11/bin/nvcc") && cache.contains("=75\n"),
        "{commands}"
    );
}

#[test]
#[ignore = "needs CUDA 11 and 12 and CMake"]
fn a_failing_configure_is_explained_from_its_output() {
    let sandbox = project(12);
    let lists = "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 35 75)\nproject(demo CXX CUDA)\n";
    sandbox.write("CMakeLists.txt", lists);
    let report = sandbox.report("build -- cmake -B out");
    assert_eq!(report.errors(), ["arch.unsupported"]);
    assert!(
        report["findings"][0]["evidence"]
            .to_string()
            .contains("CMakeLists.txt:2")
    );
    assert_eq!(
        sandbox
            .report("build -- cmake -B old -DCMAKE_CUDA_COMPILER=$NVCC11")
            .errors(),
        ["compiler.unsupported-host"]
    );
}

#[test]
fn a_silent_recursive_make_gets_the_variable_that_its_link_uses() {
    let sandbox = project(13);
    let makefile = "app: main.o kernel.o\n\t@g++ $(LDFLAGS) $^ $(LIBS) -o $@\n%.o: ../%.cu\n\t@nvcc -c $<\n%.o: ../%.cpp\n\t@g++ -c $<\n.INTERMEDIATE: kernel.o\n";
    sandbox.write("Makefile", "all:\n\t@$(MAKE) -C sub\n");
    sandbox.write("sub/Makefile", makefile);
    let report = sandbox.report("build -- make -j2");
    assert_eq!(report.errors(), ["link.missing-library"]);
    assert!(
        report["repair"]["verified"] == true
            && text(&report["repair"]["directory"]).ends_with("/sub")
    );
    sandbox.write(
        "sub/Makefile",
        format!("{makefile}{}\n", snippet(&report, "link.missing-library")),
    );

    let built = sandbox.report("build --gpu sm_70 -- make");
    assert_eq!(
        (built.errors(), built.ids("warning")),
        (
            vec!["gpu.no-kernel-image"],
            vec!["loader.library-not-found"]
        )
    );
}

#[test]
fn three_hard_coded_faults_are_found_in_one_run_each_with_its_place() {
    let sandbox = project(13);
    let settings = "CUDA = /usr/local/cuda-8.0\nARCH := -gencode arch=compute_30,code=sm_30\nHOST = /usr/bin/g++-4.9\n";
    sandbox.write(
        "Makefile",
        format!("{settings}kernel.o: kernel.cu\n\t@$(CUDA)/bin/nvcc $(ARCH) -ccbin $(HOST) -I$(CUDA)/include -c $<\n"),
    );
    let report = sandbox.report("build -- make");
    assert_eq!(
        (report.errors().len(), &report["repair"]["verified"]),
        (3, &true.into())
    );
    for (id, place) in [
        ("toolkit.not-found", "Makefile:1"),
        ("arch.unsupported", "Makefile:2"),
        ("compiler.host-not-found", "Makefile:3"),
    ] {
        assert!(
            report.finding(id)["evidence"].to_string().contains(place),
            "{:#}",
            report.finding(id)
        );
    }
    let overriding = items(&report["findings"][0]["fixes"])
        .iter()
        .map(|fix| script(&fix["commands"]))
        .find(|line| line.starts_with("make "));
    sandbox.sh(&format!("{}\nrm kernel.o", overriding.unwrap()));

    let edits = [
        "toolkit.not-found",
        "arch.unsupported",
        "compiler.host-not-found",
    ]
    .map(|id| snippet(&report, id) + "\n");
    sandbox.write(
        "Makefile",
        sandbox.read("Makefile").replace(settings, &edits.concat()),
    );
    sandbox.sh("make");
}

#[test]
fn a_makefile_gets_its_own_nvcc_variable_and_a_device_link_of_every_object() {
    let sandbox = project(13);
    let rules = "app: main.o caller.o twice.o\n\tg++ $^ $(LIB13)/libcudart.so.13 -o $@\n%.o: %.cu\n\tnvcc $(NVFLAGS) -c $<\n";
    sandbox.sh("rm main.c");
    sandbox.write(
        "Makefile",
        format!("NVFLAGS = -arch=sm_86\nexport LIBRARY_PATH = $(LIB13)\n{rules}"),
    );
    for id in ["link.needs-rdc", "link.missing-device-link"] {
        let lines = snippet(&sandbox.report("build -- make -B"), id);
        sandbox.write("Makefile", format!("{}{lines}\n", sandbox.read("Makefile")));
    }
    sandbox.sh("make");
}

#[test]
fn a_watched_build_can_be_repaired_by_recompiling() {
    let sandbox = project(13);
    sandbox.write_program(
        "build.sh",
        "set -e; g++ -c main.cpp; nvcc -dc caller.cu; nvcc -c twice.cu; nvcc -L$LIB13 main.o caller.o twice.o -o app",
    );
    let report = sandbox.report("build -- ./build.sh");
    assert_eq!(
        (report.errors(), &report["repair"]["verified"]),
        (vec!["link.needs-rdc"], &true.into())
    );
    sandbox.sh(&script(&report["repair"]["commands"]));
}

#[test]
fn output_and_input_pass_through_and_any_failure_is_an_error() {
    let sandbox = project(13);
    let output =
        sandbox.try_sh(r#"echo typed | "$CUDOCTOR" build -- sh -c 'cat; echo "int main( {" | g++ -xc++ -; exit 3'"#);
    assert!(
        output.status == 1
            && output.stderr.contains("typed")
            && output.stdout.starts_with("error[build.failed]"),
        "{}",
        output.stdout
    );
    assert_eq!(
        sandbox
            .report("build --no-trace -- nvcc -arch=sm_30 kernel.cu")
            .errors(),
        ["arch.unsupported"]
    );
    assert!(
        sandbox
            .report("build -- sh -c 'g++ lost.o || true'")
            .errors()
            .is_empty()
    );
    assert_eq!(
        sandbox.report("build -- 'true && false'").errors(),
        ["build.failed"]
    );
    sandbox.write("Makefile", "all:\n\t+echo run >>count; false\n");
    assert_eq!(
        (
            sandbox.doctor("build -- make").status,
            sandbox.read("count")
        ),
        (1, "run\n".into())
    );
    sandbox.assert_refuses("build -- no-such-tool", &["no-such-tool"]);
}

/// Builds, adds the report's snippet to the build file through `edit`, and builds again.
fn follow(sandbox: &Sandbox, build: &str, file: &str, edit: impl Fn(&str, &str) -> String) {
    let report = sandbox.report(&format!("build -- {build}"));
    assert_eq!(report.errors(), ["link.missing-library"]);
    sandbox.write(
        file,
        edit(
            &sandbox.read(file),
            &snippet(&report, "link.missing-library"),
        ),
    );
    sandbox.sh(build);
}

#[test]
#[ignore = "needs CUDA 12, qmake and Meson"]
fn qmake_and_meson_get_lines_that_work() {
    let sandbox = project(12);
    let rule = "cuda.input = CUDA_SOURCES\ncuda.output = kernel.o\ncuda.commands = nvcc -arch=$$ARCH -c kernel.cu\n";
    let top = "ARCH = sm_35\nCONFIG -= qt\nSOURCES = main.cpp\nCUDA_SOURCES = kernel.cu\nQMAKE_EXTRA_COMPILERS += cuda\n";
    sandbox.write("app.pro", [top, rule].concat());
    sandbox.sh("/usr/lib/qt5/bin/qmake app.pro");
    let report = sandbox.report("build --gpu sm_75 -- make");
    sandbox.write(
        "app.pro",
        sandbox
            .read("app.pro")
            .replace("ARCH = sm_35", &snippet(&report, "arch.unsupported")),
    );
    follow(&sandbox, "make", "app.pro", |text, line| {
        format!("{text}{line}\n")
    });

    let sources = "executable('app', 'both.cpp', 'kernel.cu', 'random.cpp'";
    sandbox.write(
        "meson.build",
        format!("project('demo', 'cpp', 'cuda')\n{sources})\n"),
    );
    sandbox.sh("meson setup out");
    let merged = |text: &str, line: &str| {
        text.replace(
            &format!("{sources})"),
            &line.replace("executable(...", sources),
        )
    };
    follow(&sandbox, "ninja -C out", "meson.build", merged);
}
