//! `explain`, on the example of every signature in checks/: for the log alone, and with a mock Jetson in view.

use std::fmt::Write;

use libtest_mimic::Trial;

use crate::support::mock::Mock;
use crate::support::{Report, Sandbox, items, snapshot, text};

pub(crate) fn tests() -> Vec<Trial> {
    let listing = Sandbox::new().report("checks");
    let mut tests = Vec::new();
    for entry in items(&listing["checks"]) {
        let id = text(&entry["id"]).to_owned();
        let examples = items(&entry["examples"]).iter();
        let examples: Vec<String> = examples.map(|it| text(it).to_owned()).collect();
        if !examples.is_empty() {
            tests.push(crate::test("signature", &id.clone(), move || {
                check(&id, &examples)
            }));
        }
    }
    tests
}

fn check(id: &str, examples: &[String]) {
    let sandbox = Mock::orin().sandbox;
    let mut answers = String::new();
    for example in examples {
        sandbox.write("log", example);
        writeln!(answers, "=== {example}").unwrap();
        let alone = answer(&sandbox.report("explain --log-only log"));
        let on_jetson = answer(&sandbox.report("explain --root root log"));
        answers += &alone;
        if on_jetson != alone {
            write!(answers, "--- on a Jetson Orin\n{on_jetson}").unwrap();
        }
    }
    let work = sandbox.path("");
    let answers = answers.replace(work.to_str().unwrap(), "<work>/");
    snapshot::assert_stored("signatures", id, &answers);
}

/// Each finding with its advice.
fn answer(report: &Report) -> String {
    let mut lines = String::new();
    for finding in items(&report["findings"]) {
        writeln!(
            lines,
            "{}: {}",
            text(&finding["id"]),
            text(&finding["title"])
        )
        .unwrap();
        for fix in items(&finding["fixes"]) {
            writeln!(lines, "  - {}", text(&fix["summary"])).unwrap();
            let commands = items(&fix["commands"]).iter().map(text);
            for line in commands.chain(fix["snippet"].as_str()).flat_map(str::lines) {
                writeln!(lines, "      {line}").unwrap();
            }
        }
    }
    lines
}
