//! Whether one build counts as working.

use std::io;

use super::faults::Examiner;
use super::kernels::Request;
use super::results::Results;
use super::workspace::Workspace;
use super::{kernels, refusals};
use crate::base::regex;
use crate::diagnose::cause::Cause;
use crate::diagnose::project::commands;
use crate::diagnose::python::building;
use crate::diagnose::{Diagnosis, Fault};
use crate::observe::command::Command;
use crate::prove::build::run::Run;
use crate::prove::recipe::Recipe;
use crate::prove::repair::Ending;

/// How one build has ended, with its faults if it has any.
pub(super) fn examine(
    examiner: &Examiner,
    workspace: &Workspace,
    recipe: &Recipe,
    run: &Run,
) -> io::Result<Ending<Results>> {
    let done = workspace.steps();
    let failed_step = examiner.failed_step(run).map(|step| &step.command);
    if let Some(refused) = refusals::as_obstacle(run, failed_step) {
        return Ok(Ending::Stuck(vec![refused.into()]));
    }
    let steps = run.done.iter().chain(run.failed_command());
    if let Some(isolated) = building::against_own_torch(examiner.machine, examiner.words, steps) {
        return Ok(Ending::Stuck(vec![isolated.into()]));
    }
    if !run.has_succeeded() || failed_step.is_some() || has_lost_nvcc(run, &done) {
        return examiner
            .of_failure(run, &done, workspace.view(recipe))
            .map(Ending::Stuck);
    }
    if !done.iter().any(Command::is_nvcc)
        && let Some(disabled) = examiner.of_disabled_cuda(run, workspace.view(recipe))?
    {
        return Ok(Ending::Stuck(vec![disabled]));
    }
    // CMake's call of nvcc that is meant to fail shows that the project has looked for CUDA.
    let request = match is_asked_to_use_cuda(workspace, recipe) {
        true => Some(Request::BySwitch),
        false => run.failed_nvcc.as_ref().map(|_| Request::Implied),
    };
    // A command that only configures has built nothing yet.
    if !done.is_empty()
        && let Some(absent) = request.and_then(|it| examiner.of_absent_kernels(run, &done, it))
    {
        return Ok(Ending::Stuck(vec![absent.into()]));
    }
    Ok(match examiner.of_results(recipe, &done) {
        (faults, results) if faults.is_empty() => Ending::Works(results),
        (faults, _) => Ending::Stuck(faults),
    })
}

/// By the command, or by what the user has configured before.
fn is_asked_to_use_cuda(workspace: &Workspace, recipe: &Recipe) -> bool {
    let configured = workspace.view(recipe).configuration.values().flatten();
    let mut settings = configured.map(|file| String::from_utf8_lossy(file));
    kernels::is_switched_on(&recipe.script.to_string())
        || settings.any(|text| kernels::is_switched_on(&text))
}

/// A recipe such as `cd cuda; make; cd ..` ends well even though its nvcc does not exist.
fn has_lost_nvcc(run: &Run, done: &[Command]) -> bool {
    let in_recipe = regex!(
        r"nvcc: (?:No such file|[Cc]ommand not found|not found)[^*]{0,60}\*\*\* .{0,200}?Error 127"
    );
    let by_its_path = regex!(r"/nvcc: (?:No such file|not found)");
    in_recipe.is_match(&run.output.flat)
        || (done.is_empty() && by_its_path.is_match(&run.output.flat))
}

/// A build can succeed because a change made it leave something out.
/// `wants_kernels` is whether an earlier build has tried to compile CUDA sources, or looked for nvcc.
pub(super) fn loss(
    examiner: &Examiner,
    workspace: &Workspace,
    recipe: &Recipe,
    run: &Run,
    wants_kernels: bool,
) -> Option<Fault> {
    let (facts, done) = (&examiner.facts, workspace.steps());
    if let Some(mixed) = commands::audit_built(facts, &done).into_iter().next() {
        return Some(mixed);
    }
    if let Some(file) = recipe.stale.iter().find(|file| !facts.exists(file)) {
        let lost = Diagnosis::new(Cause::BuildFailed { case: None });
        return Some(
            lost.because(format!("the build does not make {file} again"))
                .into(),
        );
    }
    let has_only_configured = done.is_empty() && run.has_compiled_cuda;
    let absent = (wants_kernels && !has_only_configured)
        .then(|| examiner.of_absent_kernels(run, &done, Request::Implied));
    absent.flatten().map(Fault::from)
}
