//! Several libraries that one link lacks, as one finding.

use itertools::Itertools;

use super::hypothesis::Hypothesis;
use crate::diagnose::Diagnosis;
use crate::diagnose::cause::{Cause, CauseId};
use crate::diagnose::remedy::Change;

/// One fix for all the libraries that are missing.
pub(super) fn with_missing_libraries_merged(hypotheses: Vec<Hypothesis>) -> Vec<Hypothesis> {
    let mut merged: Vec<Hypothesis> = Vec::new();
    for hypothesis in hypotheses {
        let is_missing_library =
            |hypothesis: &Hypothesis| hypothesis.likeliest.id() == CauseId::MissingLibrary;
        match merged
            .iter_mut()
            .find(|first| is_missing_library(first) && is_missing_library(&hypothesis))
        {
            Some(first) => add_missing_library(&mut first.likeliest, hypothesis.likeliest),
            None => merged.push(hypothesis),
        }
    }
    merged
}

fn add_missing_library(all: &mut Diagnosis, next: Diagnosis) {
    if let (
        Cause::MissingLibrary {
            library: labels, ..
        },
        Cause::MissingLibrary { library: label, .. },
    ) = (&mut all.cause, &next.cause)
        && !labels.split(" and ").contains(&label.as_str())
    {
        *labels = format!("{labels} and {label}");
    }
    if let (Some(first), Some(other)) = (all.remedies.first_mut(), next.remedies.first())
        && let (Change::AddLibrary { flags, .. }, Change::AddLibrary { flags: more, .. }) =
            (&mut first.change, &other.change)
    {
        *flags = flags.iter().chain(more).unique().cloned().collect();
    }
    all.evidence.extend(next.evidence.into_iter().take(1));
}
