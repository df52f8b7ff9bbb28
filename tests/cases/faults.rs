//! Each fault in faults.toml goes through every command that can meet it, and all must agree.

use libtest_mimic::Trial;
use regex::Regex;

use crate::support::cases::{self, Fault};
use crate::support::{Sandbox, text, tools};

pub(crate) fn tests() -> Vec<Trial> {
    let as_test = |case: Fault| crate::test("fault", &case.name.clone(), move || check(&case));
    cases::faults().into_iter().map(as_test).collect()
}

fn check(case: &Fault) {
    let (cuda, state) = (tools::toolkit(13), Sandbox::new());
    let sandbox = Sandbox::with_sources()
        .first_on_path(cuda.join("bin"))
        .set("CUDOCTOR_TOOLKITS", cuda.display())
        .set("XDG_STATE_HOME", state.path("").display());
    sandbox.sh(&case.before);
    sandbox.write(
        "Makefile",
        format!("all:\n\t{}\n", case.step.replace('$', "$$")),
    );
    sandbox.sh("! make >log 2>&1");

    let mut commands = vec![
        "explain --gpu sm_90 log".to_owned(),
        "build --gpu sm_90 -- make".to_owned(),
        "fix --gpu sm_90 -- make".to_owned(),
    ];
    if !case.step.contains(" -c ") {
        commands.push(format!("link --gpu sm_90 -- {}", case.step));
    }
    let (cure, mut wrong) = (Regex::new(&case.cure).unwrap(), Vec::new());
    for command in commands {
        let report = sandbox.report(&command);
        let first = &report["findings"][0];
        let fix = &first["fixes"][0];
        let advice = format!("{} {} {}", fix["summary"], fix["commands"], fix["snippet"]);
        // `explain` runs nothing, and every other command must have seen its cure work.
        let is_proven = command.starts_with("explain") || report["repair"]["verified"] == true;
        if text(&first["id"]) != case.id || !cure.is_match(&advice) || !is_proven {
            wrong.push(format!(
                "{command}: {} (proven: {is_proven}): {advice}",
                first["id"]
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
