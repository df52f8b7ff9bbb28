//! Snapshots of the text that a user reads.

use regex::Regex;

use super::{Report, Sandbox, in_project, tools};

/// What differs from run to run, or from machine to machine, and what stands for it.
const UNSTABLE: [(&str, &str); 6] = [
    // nvcc hashes the source's path into these names.
    (
        r"(__cudaRegisterLinkedBinary|__fatbinwrap)_\w+",
        "${1}_<id>",
    ),
    (r"/rustc\w{6}/", "/rustc<id>/"),
    (
        r"(/app|/demo|/build_script_build)-[0-9a-f]{16}\b",
        "${1}-<id>",
    ),
    (r"tmpxft_[0-9a-f_]+(-[0-9]+)?", "tmpxft_<id>"),
    (
        r"/gcc/x86_64-linux-gnu/[0-9]+",
        "/gcc/x86_64-linux-gnu/<version>",
    ),
    (r"cudoctor [0-9]+\.[0-9]+\.[0-9]+", "cudoctor <version>"),
];

/// Compares the report, as text, with tests/cases/snapshots/KIND/NAME.snap.
pub(crate) fn assert_text(kind: &str, name: &str, sandbox: &Sandbox, report: &Report) {
    assert_stored(
        kind,
        name,
        &without_unstable_parts(&as_text(report, sandbox)),
    );
}

/// The same for any text.
pub(crate) fn assert_stored(kind: &str, name: &str, text: &str) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(in_project("tests/cases/snapshots").join(kind));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// `view` draws a saved report as the command itself would, so the command need not run twice.
/// Directories are made the same on every machine first, since long ones are shortened.
fn as_text(report: &Report, sandbox: &Sandbox) -> String {
    let work = sandbox.path("");
    let report = report
        .to_string()
        .replace(work.to_str().unwrap().trim_end_matches('/'), "/<work>")
        .replace(tools::cache().to_str().unwrap(), "/<tools>");
    let viewer = Sandbox::new();
    viewer.write("report.json", report);
    viewer.doctor("view --text --details report.json").stdout
}

fn without_unstable_parts(text: &str) -> String {
    let mut text = text
        .replace("/<work>", "<work>")
        .replace("/<tools>", "<tools>");
    for (pattern, replacement) in UNSTABLE {
        text = Regex::new(pattern)
            .unwrap()
            .replace_all(&text, replacement)
            .into_owned();
    }
    text
}
