//! `fix`, on the projects in projects.toml. Each repair is followed where `fix` left off, and in a clean copy.

use std::path::Path;

use libtest_mimic::Trial;

use crate::support::cases::{self, Project};
use crate::support::promises::{self, Subject};
use crate::support::{Report, Sandbox, script, snapshot, tools, tree};

pub fn tests() -> Vec<Trial> {
    let as_test = |case: Project| {
        let (name, is_ignored) = (case.name.clone(), case.needs_all_tools);
        crate::test("project", &name, move || check(&case)).with_ignored_flag(is_ignored)
    };
    cases::projects().into_iter().map(as_test).collect()
}

fn check(case: &Project) {
    let (state, home) = (Sandbox::new(), Sandbox::new());
    home.write("prefix/bin/app", "the release that is installed");
    let lay_out = |case| lay_out(case, &home);
    let sandbox = lay_out(case).set("XDG_STATE_HOME", state.path("").display());
    let before = [&sandbox, &home].map(|place| (tree::of(&place.path("")), place));
    let report = sandbox.report(&format!("fix --gpu sm_90 -- '{}'", case.command));
    // What a healthy project has built with its own command stays.
    for (before, place) in before.iter().filter(|_| !case.causes.is_empty()) {
        tree::assert_unchanged(before, &place.path(""), &case.name);
    }
    assert!(!report.to_string().contains("FAKE-SECRET"));

    let (mut errors, mut causes) = (report.errors(), case.causes.clone());
    errors.sort_unstable();
    causes.sort_unstable();
    assert_eq!(errors, causes, "{:#}", report["findings"]);
    promises::assert_kept(&report, &Subject::Live(&sandbox), &case.command);
    match &case.output {
        Some(_) if case.causes.is_empty() => assert!(report["repair"].is_null()),
        Some(output) => {
            assert_eq!(report["repair"]["verified"], true);
            follow(case, &sandbox, &report, output);
            follow(case, &lay_out(case), &report, output);
        }
        None => assert_ne!(report["repair"]["verified"], true),
    }
    snapshot::assert_text("projects", &case.name, &sandbox, &report);
}

/// The home holds an install prefix.
fn lay_out(case: &Project, home: &Sandbox) -> Sandbox {
    let rust = Path::new(env!("CARGO")).parent().unwrap();
    let mut sandbox =
        Sandbox::with_sources().set("PATH", format!("/usr/bin:/bin:{}", rust.display()));
    sandbox = sandbox
        .set("HOME", home.path("").display())
        .set("PREFIX", home.path("prefix").display());
    if case.cuda != 0 {
        sandbox = sandbox.first_on_path(tools::toolkit(case.cuda).join("bin"));
    }
    if !case.needs_all_tools {
        // The answer must not depend on whether the other toolkits are installed.
        sandbox = sandbox.set("CUDOCTOR_TOOLKITS", tools::toolkit(13).display());
    }
    // make would prefer it to main.cpp.
    sandbox.sh("rm main.c");
    for (name, text) in &case.files {
        sandbox.write(name, text);
    }
    sandbox.sh(&case.before);
    sandbox
}

fn follow(case: &Project, sandbox: &Sandbox, report: &Report, output: &str) {
    let repair = &report["repair"];
    if let Some(patch) = repair["patch"].as_str() {
        sandbox.write("fix.patch", patch);
        sandbox.sh("patch -p1 --binary -i fix.patch");
    }
    let loading = match output.ends_with(".o") {
        true => String::new(),
        false => format!(
            "if ldd {output} | grep 'not found'; then exit 1; fi; \"$CUDOCTOR\" load --gpu sm_90 {output} | grep 'runs on sm_90'"
        ),
    };
    sandbox.sh(&format!(
        "top=$PWD\n{}\ncd \"$top\"\ntest -f {output}\n{loading}",
        script(&repair["commands"])
    ));
    sandbox.sh(&case.check);
}
