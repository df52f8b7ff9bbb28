//! What is tried for a failure that no rule explains.

use std::io;

use super::faults::Examiner;
use crate::diagnose::Diagnosis;
use crate::diagnose::remedy::{Change, Plan};
use crate::observe::command::Command;
use crate::prove::repair::in_words;
use crate::prove::trial::TrialDir;

/// A change that is worth a whole build, if there is one. `step` is the command that failed, where one was seen.
pub fn for_unexplained(
    examiner: &Examiner,
    fault: &Diagnosis,
    step: Option<&Command>,
) -> io::Result<Option<Change>> {
    let facts = &examiner.facts;
    match step {
        Some(step) if step.is_nvcc() && step.only_compiles() => {
            first_that_compiles(examiner, fault, step)
        }
        Some(_) => Ok(None),
        // A script may look for nvcc and fail in words of its own.
        None => {
            Ok((!facts.has_nvcc_on_path() && facts.has_cuda_sources())
                .then(|| facts.choice.switch()))
        }
    }
}

/// Compiles the failing file alone with each of the planner's other compilers and toolkits.
fn first_that_compiles(
    examiner: &Examiner,
    fault: &Diagnosis,
    step: &Command,
) -> io::Result<Option<Change>> {
    let facts = &examiner.facts;
    let mut trial_dir = TrialDir::new(examiner.machine, examiner.progress)?;
    for change in facts
        .of_command(step)
        .plan_with(&fault.cause, facts.choice.toolkit)
    {
        let mut plan = Plan::of(step);
        change.apply(&mut plan, examiner.machine);
        if trial_dir.begin_trial(&in_words(&change)) && trial_dir.run(&plan.command)?.0.succeeded()
        {
            return Ok(Some(change));
        }
    }
    Ok(None)
}
