//! The faults that a build which failed has shown.

use std::io;

use super::guesses;
use crate::base::{Path, regex};
use crate::diagnose::cause::{Cause, CauseId};
use crate::diagnose::project::targets::uncovered;
use crate::diagnose::project::{Fault, ProjectFacts, absent, commands, messages};
use crate::diagnose::python::building;
use crate::diagnose::remedy::Change;
use crate::diagnose::{Diagnosis, Severity};
use crate::observe::command::Command;
use crate::observe::inventory::Machine;
use crate::observe::messages::Text;
use crate::prove::build::run::{FailedStep, Run};
use crate::prove::build::{self, cuda_disabled};
use crate::prove::trial::Progress;

pub struct Examiner<'a> {
    pub machine: &'a Machine,
    pub facts: ProjectFacts<'a>,
    /// The user's command.
    pub words: &'a [String],
    pub progress: Progress<'a>,
}

impl Examiner<'_> {
    /// The compile or link that failed, even if the build went on without it and ended well.
    pub fn failed_step<'r>(&self, run: &'r Run) -> Option<&'r FailedStep> {
        let left_a_gap = |step: &&FailedStep| {
            let command = &step.command;
            let mut inputs = command
                .arguments
                .iter()
                .filter_map(|argument| argument.file());
            let is_own = |file| {
                self.facts.has_source_for(Path::as_str(file))
                    && self.facts.exists(command.directory.join(file))
            };
            let is_made_later = run
                .done
                .iter()
                .any(|other| other.output_path() == command.output_path());
            inputs.any(is_own) && !is_made_later && !self.facts.exists(command.output_path())
        };
        run.failed
            .as_ref()
            .or_else(|| run.ignored.iter().find(left_a_gap))
    }

    /// `planned` are the steps that the build has yet to run, where its tool can say so.
    pub fn of_failure(
        &self,
        run: &Run,
        done: &[Command],
        planned: &[Command],
    ) -> io::Result<Vec<Fault>> {
        let failed = self.failed_step(run);
        let step = failed
            .map(|step| &step.command)
            .or(run.failed_nvcc.as_ref());
        let mut faults = commands::audit(&self.facts, &Vec::from_iter(step.cloned()), done);
        if faults.is_empty() && step.is_none() {
            // A compiler that does not exist never starts, so it is not seen as a step.
            faults.extend(
                commands::audit(&self.facts, planned, done)
                    .into_iter()
                    .filter(|fault| names_its_program(fault, &run.output)),
            );
        }
        if faults.is_empty() {
            let mut diagnoses = match failed {
                Some(link) if is_link_failure(&link.command, &run.output) => {
                    self.of_link(link, done)?
                }
                _ => messages::diagnose(&self.facts, step, &run.output),
            };
            for diagnosis in &mut diagnoses {
                building::complete(self.machine, self.words, diagnosis);
            }
            faults.extend(diagnoses.into_iter().map(|diagnosis| Fault {
                step: step.cloned(),
                ..diagnosis.into()
            }));
        }
        if faults.is_empty() {
            faults.extend(self.of_lost_cached_nvcc());
        }
        if faults.is_empty() {
            let unexplained = run.unexplained(&self.words[0]);
            let guess = guesses::for_unexplained(self, &unexplained, step)?;
            let unexplained = unexplained.remedies(guess);
            faults.push(Fault {
                step: step.cloned(),
                ..unexplained.into()
            });
        }
        faults.extend(commands::audit_built(&self.facts, done));
        faults.extend(uncovered(&self.facts, done));
        Ok(faults)
    }

    /// FindCUDA's steps say only "Error generating" when the nvcc in CMake's cache has been removed.
    fn of_lost_cached_nvcc(&self) -> Option<Fault> {
        let words = super::split(self.words);
        let project = build::project::Project::new(self.machine, &words, None);
        let stale = project.cache.as_ref()?.staleness(&project, false);
        Some(
            stale
                .filter(Diagnosis::is_error)?
                .remedy(self.facts.choice.switch())
                .into(),
        )
    }

    /// The link is repaired by itself first, which costs no build.
    fn of_link(&self, link: &FailedStep, done: &[Command]) -> io::Result<Vec<Diagnosis>> {
        let found = build::retry_step(self.machine, link, done, self.progress)?;
        let errors = found
            .verdict
            .diagnoses
            .into_iter()
            .filter(Diagnosis::is_error);
        let mut diagnoses: Vec<Diagnosis> = errors
            .map(|diagnosis| messages::of_link(&self.facts, &link.command, diagnosis))
            .collect();
        // What is left after the cures will show in the next build.
        if diagnoses
            .iter()
            .any(|diagnosis| diagnosis.id() != CauseId::LinkUnexplained)
        {
            diagnoses.retain(|diagnosis| diagnosis.id() != CauseId::LinkUnexplained);
        }
        Ok(diagnoses)
    }

    /// A build that ended well, but has given up on CUDA.
    pub fn of_disabled_cuda(&self, run: &Run) -> io::Result<Option<Fault>> {
        let words = super::split(self.words);
        let project = build::project::Project::new(self.machine, &words, None);
        let Some(mut disabled) = cuda_disabled::check(&project, run, self.progress)? else {
            return Ok(None);
        };
        let of_header = absent::header_looked_for(&run.output)
            .and_then(|header| self.facts.header_in_toolkit(header));
        disabled
            .remedies
            .retain(|remedy| !matches!(remedy.change, Change::SwitchToolkit(_)));
        let choice = &self.facts.choice;
        let would_help = !matches!(&disabled.cause, Cause::CudaDisabled { library: Some(name) } if !choice.toolkit.has_part(name));
        let disabled = disabled
            .severity(Severity::Error)
            .remedies(of_header.map(|directory| Change::AddIncludeDirectory {
                directory,
                lost: None,
            }))
            .remedies(would_help.then(|| choice.switch()));
        Ok(Some(Fault {
            step: run.failed_nvcc.clone(),
            ..disabled.into()
        }))
    }
}

fn names_its_program(fault: &Fault, output: &Text) -> bool {
    let is_absent = matches!(
        fault.diagnosis.cause,
        Cause::ToolkitNotFound { .. } | Cause::ToolkitNotOnPath { .. } | Cause::HostNotFound { .. }
    );
    is_absent
        && fault
            .step
            .as_ref()
            .is_some_and(|step| output.flat.contains(&step.program))
}

/// A command that compiles and links may have failed in either.
fn is_link_failure(step: &Command, output: &Text) -> bool {
    let of_linker = regex!(
        r"ld returned|nvlink (?:error|fatal)|linker command failed|ld(?:\.\w+)?: |undefined reference"
    );
    !step.only_compiles() && of_linker.is_match(&output.flat)
}
