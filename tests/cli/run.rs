//! `run`, with the real loader and a stand-in driver that writes what an H100's driver (580) wrote.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::support::{Report, Sandbox, items, text};

const DRIVER: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#ifndef OLD
int cuLogsDumpToFile;
__attribute__((constructor)) static void fail(void) {
    if (getenv("FAILURES")) fputs(getenv("FAILURES"), fopen(getenv("CUDA_LOG_FILE"), "a"));
}
#endif
"#;

/// Opens each library that it is given, and checks nothing.
const APP: &str = r#"
#include <dlfcn.h>
__global__ void twice(float *x) { *x *= 2; }
int main(int count, char **names) {
    for (int i = 1; i < count; i++) dlopen(names[i], RTLD_NOW);
}
"#;

pub(crate) fn with_driver(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("driver.c", DRIVER);
    sandbox.write("app.cu", APP);
    sandbox.sh(&format!(
        "mkdir lib; gcc -shared -fPIC {flags} driver.c -o lib/libcuda.so.1"
    ));
    sandbox.sh("$NVCC13 -gencode arch=compute_80,code=sm_80 -L$LIB13 app.cu -o app");
    let libraries = sandbox.path("lib");
    sandbox.set("LD_LIBRARY_PATH", libraries.display())
}

fn failing(sandbox: &Sandbox, messages: &[&str], libraries: &str) -> Report {
    let lines = messages
        .iter()
        .map(|it| format!("[09:02:32.053][1398][CUDA][E] {it}\n"));
    let log: String = lines.collect();
    sandbox.report(&format!(
        "run -- env 'FAILURES={log}' ./app libcuda.so.1 {libraries}"
    ))
}

fn is_quiet(report: &Report) -> bool {
    items(&report["findings"]).is_empty()
}

#[test]
fn the_first_call_that_failed_is_named_though_the_program_ends_well() {
    let sandbox = with_driver("");
    let refused = "Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuLaunchKernel";
    let cases: [(&[&str], &str, &str); 6] = [
        (
            &[
                "No device code available for GPU ISA 90",
                "Kernel (_Z5twicePf) cannot be found in library due to compilation error",
                "Returning 209 (CUDA_ERROR_NO_BINARY_FOR_GPU) from cuLibraryGetKernel",
            ],
            "gpu.no-kernel-image",
            "The kernel twice(float*) in ./app has no code that runs on sm_90",
        ),
        (
            &[
                "One or more of block dimensions of (4096,1,1) exceeds correspsonding maximum value",
                refused,
            ],
            "gpu.launch-failed",
            "more threads",
        ),
        (
            &["Grid Dimension X must be nonzero", refused],
            "gpu.launch-failed",
            "grid",
        ),
        (
            &[
                "Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2",
                "Null address specified",
                "Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuMemcpyHtoD_v2",
            ],
            "system.out-of-memory",
            "The GPU ran out of memory",
        ),
        (
            &["Returning 700 (CUDA_ERROR_ILLEGAL_ADDRESS) from cuMemcpyDtoH_v2"],
            "gpu.launch-failed",
            "crashed",
        ),
        (
            &["Invalid device number 3 provided, must be in the range of 0 to 0"],
            "gpu.launch-failed",
            "does not exist",
        ),
    ];
    for (messages, id, words) in cases {
        let report = failing(&sandbox, messages, "");
        assert_eq!(report.errors(), [id]);
        let title = text(&report.finding(id)["title"]);
        assert!(title.contains(words), "{title}");
        assert_eq!(report["failed_calls"][0]["is_harmless"], false);
    }
}

#[test]
fn what_libraries_provoke_and_frameworks_recover_from_raises_no_alarm() {
    let sandbox = with_driver("");
    let questions = [
        "Returning 201 (CUDA_ERROR_INVALID_CONTEXT) from cuCtxGetDevice_v2",
        "Kernel ($__internal_23_$__cuda_sm20_rem_u64) cannot be found in library",
        "Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuGetProcAddress_v2",
    ];
    let report = failing(&sandbox, &questions, "libnccl-net.so");
    assert!(is_quiet(&report), "{report:#?}");
    assert_eq!(report["libraries"][0]["through"], "LD_LIBRARY_PATH");

    sandbox.sh("gcc -shared -xc /dev/null -o lib/libtorch_cuda.so");
    let full = ["Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2"];
    assert!(is_quiet(&failing(&sandbox, &full, "libtorch_cuda.so")));
}

#[test]
fn a_library_that_could_not_be_opened_counts_unless_another_version_was() {
    let sandbox = with_driver("");
    let run = |libraries| sandbox.report(&format!("run -- ./app libcuda.so.1 {libraries}"));
    assert_eq!(
        run("libcublas.so.12").ids("warning"),
        ["loader.library-not-found"]
    );
    sandbox.sh("gcc -shared -xc /dev/null -o lib/libcublas.so.13");
    assert!(is_quiet(&run("libcublas.so.12 libcublas.so.13")));

    sandbox.sh("echo 'int cudaGone(); int f() { return cudaGone(); }' | gcc -shared -fPIC -xc - -o plugin.so");
    assert_eq!(run("./plugin.so").ids("warning"), ["loader.wrong-version"]);
    sandbox.sh("for n in 12 13; do gcc -shared -xc /dev/null -o lib/libcudart.so.$n; done");
    assert_eq!(
        run("libcudart.so.12 libcudart.so.13").ids("warning"),
        ["toolkit.mixed"]
    );
}

#[test]
fn a_program_that_cannot_start_gets_the_cause_that_load_gives() {
    let sandbox = with_driver("");
    sandbox.sh(
        "g++ -xc++ - <<<'int main() {}' -Wl,--no-as-needed -L$LIB13 -l:libcudart.so.13 -o linked",
    );
    let report = sandbox.report("run -- ./linked");
    assert_eq!(report.errors(), ["loader.library-not-found"]);
    let fix = &report.finding("loader.library-not-found")["fixes"][0]["commands"][0];
    sandbox.sh(&format!("{}; ./linked", text(fix)));
}

#[test]
fn without_a_log_of_the_drivers_it_says_so_and_reads_the_files() {
    let sandbox = with_driver("-DOLD");
    let report = sandbox.report("run --gpu sm_90 -- ./app libcuda.so.1");
    assert_eq!(report.errors(), ["gpu.no-kernel-image"]);
    assert!(report["unknown"].to_string().contains("keeps no log"));
    let report = sandbox.report("run --gpu sm_80 -- ./app libcuda.so.1");
    assert!(is_quiet(&report) && !report["passed"].to_string().contains("No CUDA call"));
}

#[test]
fn the_program_has_its_input_and_a_failure_of_its_own_is_an_error() {
    let sandbox = Sandbox::new();
    let output =
        sandbox.try_sh(r#"echo hello | "$CUDOCTOR" run -- 'read word; echo "got $word"; exit 3'"#);
    assert_eq!((output.status, output.stderr.as_str()), (1, "got hello\n"));
    assert!(output.stdout.contains("run.failed") && output.stdout.contains("status 3"));
    sandbox.assert_refuses("run", &["cudoctor run -- ./app"]);
    sandbox.assert_refuses("run -- ./absent", &["does not exist"]);
    sandbox.assert_refuses("run --root . -- true", &["--root"]);
}

#[test]
fn a_log_file_of_the_users_own_is_kept_and_only_its_new_part_is_read() {
    let sandbox = with_driver("").set("CUDA_LOG_FILE", "own.log");
    let full = ["Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2"];
    assert_eq!(
        failing(&sandbox, &full, "").errors(),
        ["system.out-of-memory"]
    );
    assert!(is_quiet(&failing(&sandbox, &[], "")));
    assert!(sandbox.read("own.log").contains("cuMemAlloc_v2"));
}

/// Goes on after SIGINT and SIGUSR1, and dies of SIGTERM.
const STUBBORN: &str = r#"
trap 'echo signal >>signals; echo >ready' INT USR1
echo >ready
while :; do sleep 0.05; done"#;

#[test]
fn each_signal_is_the_programs_and_the_report_still_comes() {
    let sandbox = Sandbox::new();
    sandbox.write_program("app", STUBBORN);
    sandbox.sh("mkfifo ready");
    let mut command =
        sandbox.command("exec env --default-signal \"$CUDOCTOR\" run -o report.json -- ./app");
    let mut doctor = command
        .process_group(0)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let pid = Pid::from_raw(doctor.id() as i32);
    sandbox.read("ready");
    kill(pid, Signal::SIGINT).unwrap();
    sandbox.read("ready");
    kill(pid, Signal::SIGUSR1).unwrap();
    sandbox.read("ready");
    killpg(pid, Signal::SIGTERM).unwrap();

    assert_eq!(
        doctor.wait().unwrap().signal(),
        Some(Signal::SIGTERM as i32)
    );
    assert_eq!(sandbox.read("signals"), "signal\nsignal\n");
    assert!(sandbox.read("report.json").contains("\"findings\": []"));
}

#[test]
fn a_refused_launch_is_found_at_the_end_of_a_long_log() {
    let sandbox = with_driver("");
    let head = "[09:02:32.053][1398][CUDA][E] Returning";
    // With their padding, the harmless lines fill more than 64 MiB.
    let harmless = format!(
        "{head} 201 (CUDA_ERROR_INVALID_CONTEXT) from cuCtxGetDevice_v2{}\n",
        " ".repeat(4000)
    );
    let refused = format!("{head} 1 (CUDA_ERROR_INVALID_VALUE) from cuLaunchKernel\n");
    sandbox.write("log", harmless.repeat(17_000) + &refused);
    let report = sandbox.report("run -- 'cat log >$CUDA_LOG_FILE; ./app libcuda.so.1'");
    assert_eq!(report.errors(), ["gpu.launch-failed"]);
}

#[test]
fn a_worker_that_outlives_the_run_gets_no_log_in_its_output_and_no_all_clear() {
    let sandbox = with_driver("");
    sandbox.sh("mkfifo go ended");
    let worker = "(read word <go; /bin/echo 42 >result; echo >ended) >/dev/null 2>&1";
    let report = sandbox.report(&format!("run -- './app libcuda.so.1; {worker} &'"));
    sandbox.sh("echo >go; cat ended");
    assert_eq!(sandbox.read("result"), "42\n");
    assert!(!report["passed"].to_string().contains("No CUDA call failed"));
    assert!(report["unknown"].to_string().contains("still running"));
}

#[test]
fn a_script_that_opens_a_descriptor_of_its_own_gets_no_log_in_it() {
    let sandbox = Sandbox::new();
    sandbox.report("run -- bash -c 'exec 3>result 4>&3; echo 42 >&3'");
    assert_eq!(sandbox.read("result"), "42\n");
}

#[test]
#[ignore = "needs root"]
fn a_program_that_becomes_another_user_gets_no_log_in_its_output() {
    let sandbox = Sandbox::new();
    sandbox.report("run -- 'setpriv --reuid=65534 /bin/echo 42 >result'");
    assert_eq!(sandbox.read("result"), "42\n");
}
