//! `fix`, on the projects in projects.toml. Each repair is followed where `fix` left off, and in a clean copy.
//! Without any one of its parts, it must fail.

use std::path::Path;

use libtest_mimic::Trial;
use regex::Regex;

use crate::support::cases::{self, Project};
use crate::support::promises::{self, Subject};
use crate::support::{Report, Sandbox, script, snapshot, tools, tree};

pub(crate) fn tests() -> Vec<Trial> {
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
            let repair = Repair::of(&report);
            assert_eq!(repair.follow(case, &sandbox, output), Ok(()));
            assert_eq!(repair.follow(case, &lay_out(case), output), Ok(()));
            for (part, smaller) in repair.without_each_part(case) {
                let outcome = smaller.follow(case, &lay_out(case), output);
                assert!(outcome.is_err(), "the repair works without {part}");
            }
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

#[derive(Clone)]
struct Repair {
    commands: String,
    /// Each with the names of its file, and so a patch by itself.
    hunks: Vec<String>,
}

impl Repair {
    fn of(report: &Report) -> Self {
        let (mut hunks, mut names) = (Vec::<String>::new(), String::new());
        let patch = report["repair"]["patch"].as_str().unwrap_or_default();
        for line in patch.split_inclusive('\n') {
            match line.get(..3) {
                Some("---") => names = line.into(),
                Some("+++") => names += line,
                Some("@@ ") => hunks.push(format!("{names}{line}")),
                _ => *hunks.last_mut().unwrap() += line,
            }
        }
        Self {
            commands: script(&report["repair"]["commands"]),
            hunks,
        }
    }

    /// The parts are its exports, the settings that it adds to the command, and the hunks of its patch.
    fn without_each_part(&self, case: &Project) -> Vec<(String, Self)> {
        let setting = Regex::new(r"(?m)^export .*| [\w-]+=(?:'[^']*'|\S)*").unwrap();
        let settings = setting
            .find_iter(&self.commands)
            .map(|found| found.as_str());
        let mut smaller = Vec::new();
        for part in settings.filter(|part| !case.command.contains(part)) {
            // Where it took the place of one of the user's own settings, that one comes back.
            let name = part.split_inclusive('=').next().unwrap();
            let mut own = setting.find_iter(&case.command).map(|found| found.as_str());
            let own = own.find(|own| own.starts_with(name)).unwrap_or_default();
            let commands = self.commands.replace(part, own);
            smaller.push((
                part.to_owned(),
                Self {
                    commands,
                    ..self.clone()
                },
            ));
        }
        for index in 0..self.hunks.len() {
            let mut rest = self.clone();
            smaller.push((rest.hunks.remove(index), rest));
        }
        smaller
    }

    /// Applies it as a user would. The result must load, have code for the GPU, and pass the case's check.
    fn follow(&self, case: &Project, sandbox: &Sandbox, output: &str) -> Result<(), String> {
        if !self.hunks.is_empty() {
            sandbox.write("fix.patch", self.hunks.concat());
            sandbox.sh("patch -p1 --binary --no-backup-if-mismatch -i fix.patch");
        }
        let loading = match output.ends_with(".o") {
            true => String::new(),
            false => format!("if ldd {output} | grep 'not found'; then exit 1; fi"),
        };
        let has_code = format!(
            "\"$CUDOCTOR\" symbols --gpu sm_90 {output} | grep -E 'on sm_90 (natively|by JIT)'"
        );
        // A failure in the middle of `a && b` does not end a shell, so the status is asked for.
        let commands = self
            .commands
            .lines()
            .map(|line| format!("{line}\n[ $? = 0 ]\n"));
        let build = format!(
            "set -e; top=$PWD\n{}cd \"$top\"\ntest -f {output}\n{loading}\n{has_code}",
            commands.collect::<String>()
        );
        for line in [&build, &case.check] {
            let ran = sandbox.try_sh(line);
            if ran.status != 0 {
                return Err(format!("{line}\n{}{}", ran.stdout, ran.stderr));
            }
        }
        Ok(())
    }
}
