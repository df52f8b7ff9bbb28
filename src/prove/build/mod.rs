//! Runs the user's build, and diagnoses the step that failed or checks what was linked.

mod cmake;
pub(super) mod cuda_disabled;
pub(super) mod files;
mod make;
pub(super) mod outputs;
pub(super) mod project;
mod rewrites;
pub(super) mod run;
pub(super) mod target_numbers;
pub mod untraceable;
mod watch;

use std::io;

use super::trial::{Progress, TrialDir};
use super::{Investigation, compile, link};
use crate::base::text::some_of;
use crate::diagnose::cause::CauseId;
use crate::diagnose::compile::{CompileFacts, with_remedies};
use crate::diagnose::context::Source;
use crate::diagnose::python::building;
use crate::diagnose::{Diagnosis, Verdict, log};
use crate::observe::command::Command;
use crate::observe::inventory::Machine;
use project::Project;
use run::{FailedStep, Run};

/// Further files are only counted.
const FILES_SHOWN: usize = 3;

pub fn run(
    machine: &Machine,
    words: &[String],
    may_trace: bool,
    progress: Progress,
) -> io::Result<Investigation> {
    let run = Run::watch(&machine.host, words, may_trace.then_some(&|_| ()), None)?;
    diagnose(machine, words, &run, progress)
}

/// What one run of the build shows.
pub(super) fn diagnose(
    machine: &Machine,
    words: &[String],
    run: &Run,
    progress: Progress,
) -> io::Result<Investigation> {
    // The failing step may use a toolkit that nothing else leads to.
    let informed = run
        .failed_command()
        .or(run.failed_nvcc.as_ref())
        .map(|command| machine.knowing(command.places(&machine.host)));
    let project = Project::new(
        informed.as_ref().unwrap_or(machine),
        words,
        run.failed_command(),
    );

    let mut found = match run.has_succeeded() {
        true => Investigation {
            verdict: outputs::check(machine, &run.done, &run.output),
            ..Investigation::default()
        },
        false => diagnose_failure(&project, run, progress)?,
    };
    if run.has_succeeded()
        && let Some(disabled) = cuda_disabled::check(&project, run, progress)?
    {
        found.verdict.raise(disabled);
    }
    if let Some(cache) = &project.cache {
        found
            .verdict
            .diagnoses
            .extend(cache.staleness(&project, run.has_succeeded()));
    }
    add_what_python_tells(machine, words, run, &mut found.verdict);
    if !run.has_succeeded() && !found.verdict.has_error() {
        found.verdict.raise(run.unexplained(&words[0]));
    }
    spell_for_project(&project, run, &mut found.verdict.diagnoses);
    for unknown in project.machine.host.take_unknown() {
        machine.host.note_unknown(unknown.what, unknown.why);
    }
    Ok(found)
}

fn add_what_python_tells(machine: &Machine, words: &[String], run: &Run, verdict: &mut Verdict) {
    for diagnosis in &mut verdict.diagnoses {
        building::complete(machine, words, diagnosis);
    }
    let steps = run.done.iter().chain(run.failed_command());
    if let Some(isolated) = building::against_own_torch(machine, words, steps) {
        verdict.passed.clear();
        verdict
            .diagnoses
            .insert(0, isolated.error_if(!run.has_succeeded()));
    }
}

/// By retrying the step that failed; where that shows nothing, from the build's output.
fn diagnose_failure(project: &Project, run: &Run, progress: Progress) -> io::Result<Investigation> {
    let mut found = Investigation::default();
    if let Some(step) = &run.failed {
        found = retry_step(project.machine, step, &run.done, progress)?;
    } else if let Some(command) = make::command_without_program(project, &run.output) {
        found = retry_step(
            project.machine,
            &FailedStep {
                command,
                kept: Vec::new(),
            },
            &run.done,
            progress,
        )?;
    }
    if !found.verdict.has_error() {
        found
            .verdict
            .diagnoses
            .extend(diagnose_output(project.machine, run));
    }
    rewrites::locate(project, &mut found.verdict.diagnoses);
    Ok(found)
}

fn diagnose_output(machine: &Machine, run: &Run) -> Vec<Diagnosis> {
    let mut diagnoses = log::diagnose(&run.output, &machine.host, Some(machine));
    // The output does not tell a link to nvcc from a broken toolkit; the nvcc that was called does.
    if let Some(nvcc) = &run.failed_nvcc {
        for diagnosis in &mut diagnoses {
            if diagnosis.id() == CauseId::NvccSymlink {
                diagnosis.remedies.clear();
                *diagnosis = with_remedies(&CompileFacts::new(machine, nvcc), diagnosis.clone());
            }
        }
    }
    diagnoses
}

pub(super) fn retry_step(
    machine: &Machine,
    step: &FailedStep,
    done: &[Command],
    progress: Progress,
) -> io::Result<Investigation> {
    let command = &step.command;
    progress(&format!(
        "the failing step, in {}: {}",
        command.directory,
        command.line()
    ));
    let mut trial_dir = TrialDir::new(machine, progress)?;
    let mut deleted = Vec::new();
    for (word, file) in &step.kept {
        if *word != command.output() && !machine.host.exists(command.directory.join(word)) {
            let copy = trial_dir.copy_in(word.as_ref(), file)?;
            trial_dir.substitute(word, copy);
            deleted.push(word);
        }
    }

    let mut found = if command.only_compiles() || command.program_path(&machine.host).is_none() {
        compile::investigate(machine, &mut trial_dir, command)?
    } else {
        link::investigate(machine, &mut trial_dir, command, done)?
    };
    // The build failed, whatever its step does alone.
    found.verdict.passed.clear();
    if !deleted.is_empty()
        && let Some(first) = found.verdict.diagnoses.first_mut()
    {
        let names = some_of(deleted, FILES_SHOWN);
        first.evidence.push(format!("the build has since deleted {names}, so change the build files and not just this command"));
    }
    Ok(found)
}

/// Gives each diagnosis the project's build system, and the remedies that only that has.
fn spell_for_project(project: &Project, run: &Run, diagnoses: &mut [Diagnosis]) {
    if diagnoses.is_empty() {
        return;
    }
    let build = project.describe(&run.output, run.failed_command());
    for diagnosis in diagnoses {
        diagnosis
            .context
            .build
            .learn(build.clone(), Source::Observation);
        match &project.cache {
            Some(cache) => cache.add_remedy(&project.machine.host, diagnosis),
            None => make::place_libraries(project, diagnosis),
        }
    }
}
