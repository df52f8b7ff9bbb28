//! What it means for a build that the guard has refused one of its writes.

use itertools::Itertools;

use crate::diagnose::cause::{Cause, CauseId, WriteRefusedCase};
use crate::diagnose::{Diagnosis, Verdict};
use crate::host::guard::{Refusal, Zone};
use crate::observe::command::Command;
use crate::observe::inventory::{Layout, Toolkit};
use crate::observe::script::normal;
use crate::prove::build::run::Run;

/// The first few show what the build was doing.
const REFUSALS_SHOWN: usize = 3;

fn diagnosis(refused: &[&Refusal]) -> Option<Diagnosis> {
    let first = refused.first()?;
    let case = match first {
        Refusal::Protected {
            zone: Zone::Toolkit,
            ..
        } => Some(WriteRefusedCase::Toolkit),
        Refusal::Protected {
            zone: Zone::System, ..
        } => Some(WriteRefusedCase::System),
        Refusal::Unsaved { .. } => Some(WriteRefusedCase::Unsaved),
        _ => None,
    };
    let path = first.path().map(|path| path.display().to_string());
    let evidence = refused
        .iter()
        .map(ToString::to_string)
        .unique()
        .take(REFUSALS_SHOWN);
    Some(Diagnosis::new(Cause::WriteRefused { path, case }).because_all(evidence))
}

/// A build proves nothing if a part of it was refused. A compile that has failed for its own reasons
/// is cured first, though.
pub(super) fn as_obstacle(run: &Run, failed_step: Option<&Command>) -> Option<Diagnosis> {
    let is_named = |refusal: &Refusal| {
        let name = refusal.path().and_then(|path| path.file_name()?.to_str());
        !run.has_succeeded() && name.is_some_and(|name| run.output.flat.contains(name))
    };
    let stops = |refusal: &&Refusal| match failed_step {
        Some(step) => refusal
            .path()
            .is_some_and(|path| *path == normal(&step.output_path())),
        None => refusal.has_changed_build() || is_named(refusal),
    };
    diagnosis(&run.refused.iter().filter(stops).collect_vec())
}

/// Whether a build has tried to change this toolkit.
pub(super) fn has_touched(run: &Run, toolkit: &Toolkit) -> bool {
    // Debian's toolkit lies in /usr, where /usr/local is no part of it.
    let is_apart =
        |path: &std::path::Path| toolkit.layout == Layout::Debian && path.starts_with("/usr/local");
    let mut paths = run.refused.iter().filter_map(Refusal::path);
    paths.any(|path| path.starts_with(&toolkit.path) && !is_apart(path))
}

/// The user hears of a refusal even if it was in a trial that was given up.
pub(super) fn add_if_untold(refused: &[Refusal], verdict: &mut Verdict) {
    if verdict
        .diagnoses
        .iter()
        .all(|found| found.id() != CauseId::WriteRefused)
    {
        let telling = refused
            .iter()
            .filter(|it| it.has_changed_build())
            .collect_vec();
        verdict
            .diagnoses
            .extend(diagnosis(&telling).map(Diagnosis::warning));
    }
}
