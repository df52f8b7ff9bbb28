//! Saved reports, and the formats.

use crate::support::mock::Mock;
use crate::support::{Sandbox, in_project, items, text};

/// A copy of the reports in tests/reports, which every later release must open.
pub(crate) fn saved() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp '{}'/*.json .",
        in_project("tests/reports/format-1").display()
    ));
    sandbox
}

#[test]
fn reports_of_format_1_come_back_unchanged_and_open_in_every_format() {
    let sandbox = saved();
    let names = sandbox.sh("ls");
    assert!(names.lines().count() >= 4);
    for name in names.lines() {
        assert_eq!(
            sandbox.doctor(&format!("view --json - < {name}")).stdout,
            sandbox.read(name)
        );
        let title = sandbox.report(&format!("view {name}"))["findings"][0]["title"]
            .as_str()
            .unwrap_or("missing")
            .to_owned();
        for format in ["--text", "--markdown"] {
            assert!(
                sandbox
                    .doctor(&format!("view {format} {name}"))
                    .stdout
                    .contains(&title),
                "{name} {format}"
            );
        }
    }
}

#[test]
fn unknown_fields_are_kept_and_bad_reports_are_told_apart() {
    let sandbox = saved();
    sandbox.write(
        "more.json",
        format!(
            "\u{feff}{}",
            sandbox
                .read("jetson.json")
                .replace("\"board\": {", "\"board\": {\"fan\": 3,")
                .replace('\n', "\r\n")
        ),
    );
    assert_eq!(
        sandbox.report("view --redact more.json")["inventory"]["board"]["fan"],
        3
    );
    sandbox.sh("head -c 900 jetson.json >cut.json; echo '{}' >other.json; echo hello >text.json; sed 's/\"schema_version\": 1/\"schema_version\": 2/' jetson.json >new.json");
    let nested = format!("{}{}", "[".repeat(300), "]".repeat(300));
    sandbox.write("deep.json", format!(r#"{{"later": {nested}}}"#));
    sandbox.sh("gzip -k jetson.json");
    for (name, cause) in [
        ("deep.json", "nested more than"),
        ("jetson.json.gz", "zcat"),
        ("cut.json", "cut short"),
        ("other.json", "not a cudoctor report"),
        ("text.json", "not JSON"),
        ("new.json", "format 2"),
    ] {
        sandbox.assert_refuses(&format!("view {name}"), &[name, cause]);
    }
}

#[test]
fn diff_puts_what_can_matter_first() {
    let (board, pc) = (
        Mock::tx2(),
        Mock::pc("470.82.01", "NVIDIA GeForce RTX 3080").toolkit("12.4.131", 13),
    );
    board.sandbox.write("pc.json", pc.report().to_string());
    board.sandbox.sh("\"$CUDOCTOR\" --root root -o tx2.json");
    let report = board.sandbox.report("diff tx2.json pc.json");
    let first: Vec<[&str; 3]> = items(&report["diff"]["differences"])[..5]
        .iter()
        .map(|row| [&row["what"], &row["a"], &row["b"]].map(text))
        .collect();
    let expected = [
        ["CPU", "aarch64", "x86_64"],
        ["compute capability", "6.2", "8.6"],
        ["toolkit", "CUDA 9.0.252", "CUDA 12.4.131"],
        ["compiler", "g++ 5.4.0", "g++ 11.4.0"],
        ["board", "Jetson TX2", "PC"],
    ];
    assert_eq!(first, expected);
    assert_eq!(report["diff"]["came"][0]["id"], "driver.too-old");
}

#[test]
fn markdown_is_redacted_and_only_cudas_variables_are_collected() {
    let sandbox = Sandbox::new()
        .set("API_TOKEN", "hunter2")
        .set("USER", "marisol")
        .set(
            "CUDA_VISIBLE_DEVICES",
            "GPU-12345678-9abc-def0-1234-56789abcdef0",
        )
        .set("CUDA_HOME", "/home/marisol/cuda")
        .set("CPATH", "/data/marisol");
    let private = |flags: &str| {
        let shown = sandbox.doctor(&format!("--no-probes {flags}")).stdout;
        ["hunter2", "marisol", "GPU-1234"].map(|secret| shown.contains(secret))
    };
    sandbox.write(
        "log",
        "[bobby@rig7 proj]$ ./app: error: boom in marisol_marisol.o\n",
    );
    assert!(
        sandbox
            .sh("\"$CUDOCTOR\" explain --log-only --markdown log")
            .contains(r"user\@host proj\]\$ ./app: error: boom in user_user.o")
    );
    assert_eq!(private("--json"), [false, true, true]);
    assert_eq!(private("--markdown --no-redact"), [false, true, false]);
    ["--markdown", "--json --redact", "--text --redact"]
        .iter()
        .for_each(|flags| assert_eq!(private(flags), [false; 3], "{flags}"));
}

#[test]
fn names_stay_text_in_every_format() {
    let sandbox = saved();
    sandbox.write(
        "odd.json",
        sandbox
            .read("link.json")
            .replace("libfill.a", r"\u001b[2J\u009b\n# [a](http://b) <img> ```"),
    );
    for format in ["--text", "--markdown", "--json"] {
        let shown = sandbox.doctor(&format!("view odd.json {format}")).stdout;
        assert!(
            shown.contains("<img")
                && !shown.contains(['\x1b', '\u{9b}'])
                && !shown.contains("\n# "),
            "{format}"
        );
    }
    let markdown = sandbox.doctor("view odd.json --markdown").stdout;
    assert!(
        markdown.contains(r"\[a\](http\://b) \<img\>") && markdown.contains("\n````\n"),
        "{markdown}"
    );
}

#[test]
fn a_file_gets_the_same_report_and_a_failed_export_leaves_it_whole() {
    let sandbox = saved();
    for (name, flag) in [
        ("a.txt", "--text"),
        ("a.md", "--markdown"),
        ("a.json", "--json"),
    ] {
        sandbox.doctor(&format!("view jetson.json -o {name}"));
        assert_eq!(
            sandbox.read(name),
            sandbox.doctor(&format!("view jetson.json {flag}")).stdout
        );
    }
    let listing = sandbox.sh("ls -A");
    let full = sandbox.try_sh("trap '' XFSZ; ulimit -f 1; \"$CUDOCTOR\" view link.json -o a.json");
    assert!(full.status == 2 && full.stderr.contains("a.json"));
    assert_eq!(
        (sandbox.read("a.json"), sandbox.sh("ls -A")),
        (sandbox.read("jetson.json"), listing)
    );
}

#[test]
fn statuses_colours_and_a_closed_pipe() {
    let mock = Mock::orin().toolkit("12.8.93", 14);
    assert_eq!(
        ["", "--fail-on warning"]
            .map(|flag| mock.sandbox.doctor(&format!("--root root {flag}")).status),
        [0, 1]
    );
    assert_eq!(
        ["", "--color always"].map(|flag| mock
            .sandbox
            .doctor(&format!("--root root {flag}"))
            .stdout
            .contains('\x1b')),
        [false, true]
    );
    let piped = mock.sandbox.try_sh(
        "set -o pipefail; \"$CUDOCTOR\" symbols $(g++ -print-file-name=libstdc++.so) | head -1",
    );
    assert_eq!((piped.status, piped.stderr.as_str()), (0, ""));
    mock.sandbox.assert_refuses("--root lost", &["lost"]);
    mock.sandbox.assert_refuses("--gpu fast", &["sm_87"]);
    mock.sandbox
        .assert_refuses("checks link.order", &["link.library-order"]);
}

#[test]
fn a_long_linker_script_is_read_up_to_a_limit_that_is_named() {
    let sandbox = Sandbox::new();
    sandbox.sh("echo 'int one;' | gcc -xc -c - -o one.o");
    let script = |size: usize| format!("/* {} */ INPUT(one.o)", "-".repeat(size));
    sandbox.write("long.so", script(1 << 20));
    assert!(!items(&sandbox.report("symbols long.so")["files"]).is_empty());
    sandbox.write("longer.so", script(17 << 20));
    sandbox.assert_refuses("symbols longer.so", &["limit of 16 MiB"]);
}
