//! `explain --log-only`, on the logs in logs.toml.

use libtest_mimic::Trial;

use crate::support::cases::{self, Log};
use crate::support::promises::{self, Subject};
use crate::support::{Report, Sandbox, snapshot};

pub(crate) fn tests() -> Vec<Trial> {
    let as_test = |case: Log| crate::test("log", &case.name.clone(), move || check(&case));
    cases::logs().into_iter().map(as_test).collect()
}

fn check(case: &Log) {
    let mut sandbox = Sandbox::new();
    sandbox.write("log", &case.text);
    let report = promises::report(&mut sandbox, "explain --log-only < log");

    assert_leads_with_a_cause(case, &report);
    promises::assert_kept(&report, &Subject::Log(&case.text), "");
    if !case.causes.is_empty() {
        let advice = report["findings"][0]["fixes"]
            .to_string()
            .replace("\\\"", "\"")
            .to_lowercase();
        let is_mentioned = |words: &String| advice.contains(&words.to_lowercase());
        assert!(case.fix_mentions.iter().any(is_mentioned), "{advice}");
    }
    snapshot::assert_text("logs", &case.name, &sandbox, &report);
}

fn assert_leads_with_a_cause(case: &Log, report: &Report) {
    let errors = report.errors();
    for fault in &case.causes {
        assert!(
            fault.iter().any(|id| errors.contains(&id.as_str())),
            "{errors:?} lack {fault:?}"
        );
    }
    if let Some(first) = errors.first() {
        assert!(
            case.causes.concat().iter().any(|id| id == first),
            "{first} comes first"
        );
    }
}
