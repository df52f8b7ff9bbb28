//! `link`, on the builds in links.toml.

use libtest_mimic::Trial;

use crate::support::cases::{self, Link};
use crate::support::promises::{self, Subject};
use crate::support::{Report, Sandbox, items, script, snapshot, text, tools};

pub(crate) fn tests() -> Vec<Trial> {
    let as_test = |case: Link| {
        let (name, is_ignored) = (case.name.clone(), case.needs_all_tools);
        crate::test("link", &name, move || check(&case)).with_ignored_flag(is_ignored)
    };
    cases::links().into_iter().map(as_test).collect()
}

fn check(case: &Link) {
    let mut sandbox = Sandbox::with_sources();
    if !case.needs_all_tools {
        // The answer must not depend on whether the other toolkits are installed.
        sandbox = sandbox.set("CUDOCTOR_TOOLKITS", tools::toolkit(13).display());
    }
    sandbox.sh(&case.build);

    let report = promises::report(&mut sandbox, &format!("link -- {}", case.link));

    let mut errors = report.errors();
    errors.sort_by_key(|id| case.causes.iter().position(|cause| cause == id));
    assert_eq!(errors, case.causes, "{:#}", report["findings"]);

    promises::assert_kept(&report, &Subject::Live(&sandbox), &case.link);
    if case.causes.is_empty() || case.needs_source_change {
        assert!(!report.claims_proof() && report["repair"]["verified"] != true);
    } else {
        assert_repair_works(case, &sandbox, &report);
    }
    snapshot::assert_text("links", &case.name, &sandbox, &report);
}

fn assert_repair_works(case: &Link, sandbox: &Sandbox, report: &Report) {
    assert_eq!(
        report["repair"]["verified"], true,
        "{:#}",
        report["findings"]
    );
    assert_each_change_is_needed(case, sandbox, report);
    sandbox.sh(&script(&report["repair"]["commands"]));

    let repaired = sandbox.report("symbols --device app");
    let has_kernel = repaired["files"][0]["symbols"]
        .to_string()
        .contains(r#""role":"kernel""#);
    assert_eq!(has_kernel, has_kernels(case));
}

fn has_kernels(case: &Link) -> bool {
    let compiles_cuda = case.build.contains("$NVCC")
        || case.link.contains("$NVCC")
        || case.link.contains("--cuda-gpu-arch");
    compiles_cuda && !case.has_no_kernel_of_its_own
}

/// Without the words that one change has added, the link must fail, or its result must not load or must lack its kernels.
fn assert_each_change_is_needed(case: &Link, sandbox: &Sandbox, report: &Report) {
    let (commands, own) = (
        script(&report["repair"]["commands"]),
        sandbox.sh(&format!("echo {}", case.link)),
    );
    let changes = items(&report["repair"]["changes"]);
    // Earlier steps would overwrite the objects that the next try needs.
    if changes.len() < 2 || commands.trim().contains('\n') {
        return;
    }
    for change in changes.iter().map(text) {
        let is_added = |word: &&str| {
            let value = word.rsplit('=').next().unwrap();
            change.split([' ', '=']).any(|it| it == value)
                && !own.split_whitespace().any(|it| it == *word)
        };
        let (added, rest): (Vec<&str>, Vec<&str>) = commands.split_whitespace().partition(is_added);
        let mut without = format!("{} && ! ldd app | grep 'not found'", rest.join(" "));
        if has_kernels(case) {
            without += r#" && "$CUDOCTOR" symbols --device --json app | grep '"role": *"kernel"'"#;
        }
        assert!(
            added.is_empty() || sandbox.try_sh(&without).status != 0,
            "not needed: {change}"
        );
    }
}
