//! From diagnoses to findings: the only place where causes and remedies are put into words.

mod blanks;
mod conditions;
mod edits;
mod fixes;
mod terms;
#[cfg(test)]
mod tests;

use itertools::Itertools;

use super::cause::CauseId;
use super::context::Context;
use super::{Diagnosis, Finding};
use crate::base::text::shorten;
use blanks::Blanks;
use conditions::Conditions;

/// More lines than this would push the fix off a terminal.
const MOST_EVIDENCE: usize = 12;
/// Room for a compiler's command or a demangled template.
const LONGEST_EVIDENCE: usize = 600;

/// The findings, errors first and otherwise in the order given.
pub(crate) fn findings(diagnoses: Vec<Diagnosis>, context: &Context) -> Vec<Finding> {
    diagnoses
        .into_iter()
        .map(|diagnosis| finding(diagnosis, context))
        .sorted_by_key(|finding| finding.severity)
        .unique_by(|finding| (finding.id.clone(), finding.title.clone()))
        .collect()
}

fn finding(mut diagnosis: Diagnosis, context: &Context) -> Finding {
    diagnosis.context.learn_from(context);
    let evidence = diagnosis.evidence.iter().unique().take(MOST_EVIDENCE);
    Finding {
        id: diagnosis.id().as_str().into(),
        severity: diagnosis.severity,
        title: title(&diagnosis),
        evidence: evidence
            .map(|line| shorten(line, LONGEST_EVIDENCE).into_owned())
            .collect(),
        fixes: fixes::of(&diagnosis),
        area: diagnosis.area,
        ignored: false,
    }
}

pub(crate) fn title(diagnosis: &Diagnosis) -> String {
    let conditions = Conditions::of(diagnosis);
    let blanks = Blanks::of(diagnosis);
    let titles = diagnosis.id().check().titles.iter();
    titles
        .filter(|title| conditions.hold(title.conditions()))
        .find_map(|title| blanks.fill_prose(title.text()))
        .unwrap_or_else(|| headline(diagnosis.id()))
}

/// The title that needs no fields, for the catalogue.
pub(crate) fn headline(id: CauseId) -> String {
    let last = id.check().titles.last();
    last.map_or(id.as_str(), |title| title.text()).to_owned()
}

/// Every piece of advice in general terms, for the catalogue.
pub(crate) fn general_advice(id: CauseId) -> Vec<String> {
    let summaries = id.check().fixes.iter().map(|advice| &advice.summary);
    summaries
        .map(|summary| blanks::in_general(summary))
        .unique()
        .collect()
}
