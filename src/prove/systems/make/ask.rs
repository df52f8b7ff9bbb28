//! Runs make's dry runs: the user's own calls of it, and those that a script or a recipe made.

use std::time::Duration;

use super::database::DryRun;
use crate::base::{Path, PathBuf};
use crate::host::Job;
use crate::observe::command::Command;
use crate::observe::script::{Call, Script};
use crate::prove::systems::{Invocation, View, build_directory};
use crate::prove::trial::guarding;

/// A dry run of a large recursive build takes seconds.
const DEADLINE: Duration = Duration::from_secs(60);
/// A recipe that calls plain `make` in each of many directories is followed this far.
const MOST_EXTRA_RUNS: usize = 20;
const OPTIONS: &str = "--dry-run --print-data-base --print-directory --keep-going --jobs=1";

pub(super) fn is_building_make(call: &Call) -> bool {
    let goals: Vec<String> = call
        .arguments()
        .into_iter()
        .filter(|word| !word.starts_with('-') && !word.contains('='))
        .collect();
    let only_cleans = !goals.is_empty() && goals.iter().all(|goal| goal.contains("clean"));
    matches!(call.program().as_str(), "make" | "gmake") && !only_cleans
}

/// The dry runs of the calls in the user's command, under the recipe's settings.
pub(super) fn of_own_calls(view: &View) -> Vec<DryRun> {
    let mut setup = Vec::new();
    let mut dry_runs = Vec::new();
    for (call, directory) in view.recipe.script.with_directories(view.start) {
        if matches!(call.program().as_str(), "export" | "cd" | "." | "source")
            || call.is_assignment()
        {
            setup.push(call.bare().typed_words().join(" "));
        } else if is_building_make(call) {
            let line = format!(
                "{}\n{} {OPTIONS}",
                setup.join("\n"),
                call.typed_words().join(" ")
            );
            let output = run(view, &line, view.start, view.recipe.variables(view.host));
            dry_runs.push(DryRun::read(&output, &directory));
        }
    }
    dry_runs
}

/// A dry run does not follow a script or a plain `make` in a recipe, so those are asked as they last ran.
pub(super) fn of_other_calls(view: &View, own: &[DryRun]) -> Vec<DryRun> {
    let mut known: Vec<PathBuf> = own
        .iter()
        .flat_map(|run| &run.instances)
        .map(|it| it.directory.clone())
        .collect();
    let mut dry_runs = Vec::new();
    for Invocation {
        call,
        directory,
        environment,
    } in view.invocations
    {
        let place = build_directory(call, directory);
        if !is_building_make(call) || known.contains(&place) || dry_runs.len() == MOST_EXTRA_RUNS {
            continue;
        }
        let line = format!("{} {OPTIONS}", call.typed_words().join(" "));
        let dry_run = DryRun::read(&run(view, &line, directory, environment.clone()), directory);
        known.push(place);
        known.extend(
            dry_run
                .instances
                .iter()
                .map(|instance| instance.directory.clone()),
        );
        dry_runs.push(dry_run);
    }
    dry_runs
}

fn run(view: &View, line: &str, directory: &Path, environment: Vec<(String, String)>) -> String {
    let shell = if view.host.which("bash").is_some() {
        "bash"
    } else {
        "sh"
    };
    let words = [shell, "-c", line].map(String::from).into();
    let job = Job {
        words,
        directory: Some(directory.into()),
        environment,
        deadline: DEADLINE,
        guard: None,
    };
    guarding::dry_run(view.host, view.zones.clone(), job).unwrap_or_default()
}

/// The compiles and links among what make would run, each with the recipe's environment.
pub(super) fn commands(view: &View, dry_run: &DryRun) -> Vec<Command> {
    let variables = view.recipe.variables(view.host);
    let environment: Vec<String> = variables
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    let mut commands = Vec::new();
    for (start, line) in &dry_run.lines {
        for (call, directory) in Script::parse(line).with_directories(start) {
            let program = call.program_index();
            if program == call.typed_words().len() || !call.is_literal(program) {
                continue;
            }
            let is_known = |(index, word): &(usize, String)| {
                *index >= program || (word.contains('=') && call.is_literal(*index))
            };
            let own = call
                .words()
                .into_iter()
                .enumerate()
                .filter(is_known)
                .map(|(_, word)| word);
            let words: Vec<String> = environment.iter().cloned().chain(own).collect();
            commands.extend(
                Command::parse(view.host, &words, &directory)
                    .ok()
                    .filter(Command::has_inputs),
            );
        }
    }
    commands
}
