//! How a search has ended, and the findings and the repair that say so.

use itertools::Itertools;

use super::recipe::{Recipe, prepending};
use super::results::Results;
use super::top::Places;
use super::workspace::Workspace;
use crate::base::{Path, PathBuf};
use crate::diagnose::cause::{BuildFailedCase, Cause};
use crate::diagnose::context::Context;
use crate::diagnose::project::Fault;
use crate::diagnose::remedy::{Change, ProjectChange};
use crate::diagnose::{Diagnosis, Severity};
use crate::prove::{Investigation, Repair};

/// A change to the recipe, and the faults that called for it.
#[derive(Clone)]
pub struct Cure {
    pub faults: Vec<Fault>,
    pub change: Change,
    pub before: Recipe,
    pub after: Recipe,
}

pub enum Ending {
    Works(Results),
    /// With the faults of the last build.
    Stuck(Vec<Fault>),
}

pub struct Outcome {
    pub cures: Vec<Cure>,
    pub recipe: Recipe,
    /// How many compiles and links had worked.
    pub steps_done: usize,
    pub ending: Ending,
}

impl Cure {
    pub fn goal(&self) -> String {
        self.change.goal()
    }

    fn in_project(&self, top: &Path) -> Change {
        Change::InProject(Box::new(ProjectChange {
            goal: self.change.clone(),
            settings: self.after.settings_since(&self.before, top),
            lines: self.after.edits.lines_since(&self.before.edits, top),
        }))
    }

    fn diagnoses(&self, top: &Path) -> impl Iterator<Item = Diagnosis> {
        let own = self.faults.iter().filter(|fault| !fault.is_follow_up);
        own.map(move |fault| cured_by(fault.diagnosis.clone(), self.in_project(top)))
    }
}

fn cured_by(mut diagnosis: Diagnosis, change: Change) -> Diagnosis {
    if let Cause::BuildFailed { case } = &mut diagnosis.cause {
        *case = Some(BuildFailedCase::CuredByTrial);
    }
    Diagnosis {
        remedies: Vec::new(),
        severity: Severity::Error,
        ..diagnosis
    }
    .remedy(change)
}

impl Outcome {
    /// The first fault that is left, if any is.
    pub fn obstacle(&self) -> Option<&Diagnosis> {
        match &self.ending {
            Ending::Works(_) => None,
            Ending::Stuck(faults) => faults.first().map(|fault| &fault.diagnosis),
        }
    }

    /// A repair that stopped halfway must not tell the user to remove a file that no build has made again.
    fn without_unproven_removals(mut self, workspace: &Workspace) -> Self {
        let spare = |recipe: &mut Recipe| {
            recipe
                .stale
                .retain(|file| workspace.can_be_made_again(file))
        };
        spare(&mut self.recipe);
        for cure in &mut self.cures {
            spare(&mut cure.before);
            spare(&mut cure.after);
        }
        if let Ending::Stuck(faults) = &mut self.ending {
            let emptied = self.cures.extract_if(.., |cure| cure.before == cure.after);
            faults.extend(emptied.flat_map(|cure| cure.faults));
        }
        self
    }

    pub fn into_investigation(self, workspace: &Workspace) -> Investigation {
        self.without_unproven_removals(workspace)
            .describe(&workspace.places)
    }

    fn describe(self, places: &Places) -> Investigation {
        let top = places.top.as_path();
        let mut cured: Vec<Diagnosis> = self
            .cures
            .iter()
            .flat_map(|cure| cure.diagnoses(top))
            .collect();
        let changes = self
            .cures
            .iter()
            .map(|cure| cure.in_project(top).summary(&Context::default()));
        let mut repair = Repair {
            directory: places.typed_top.to_string(),
            commands: places.commands(&self.recipe),
            patch: self.recipe.edits.patch(top),
            changes: changes.unique().collect(),
            ..Repair::default()
        };
        let mut found = Investigation::default();
        match self.ending {
            Ending::Works(results) => {
                if let Some(lost) =
                    add_loader_path(&mut repair, results.loader_path).filter(|_| cured.is_empty())
                {
                    cured.push(lost);
                }
                found.verdict = results.verdict;
                found
                    .verdict
                    .diagnoses
                    .retain(|risk| !risk.id().is_of_driver() || repair.changes.is_empty());
                if repair.changes.is_empty() {
                    found
                        .verdict
                        .pass("The command works as it is", [&results.proof]);
                } else {
                    // They hold only after the repair, whose proof says them.
                    found.verdict.passed.clear();
                }
                (repair.verified, repair.proof) = (true, Some(results.proof));
                found.verdict.diagnoses.splice(0..0, cured);
            }
            Ending::Stuck(faults) => {
                // What the user must do comes first.
                found.verdict.diagnoses = faults
                    .into_iter()
                    .map(|fault| left_to_user(fault.diagnosis))
                    .chain(cured)
                    .collect();
            }
        }
        let evidence = found
            .verdict
            .diagnoses
            .iter_mut()
            .flat_map(|diagnosis| &mut diagnosis.evidence);
        for line in evidence.filter(|line| line.starts_with(top.as_str())) {
            *line = line.replace(&format!("{top}/"), "");
        }
        found.repair = Some(repair).filter(|repair| !repair.changes.is_empty());
        found
    }
}

/// The changes that `fix` can make have been tried, so they are no advice.
fn left_to_user(mut diagnosis: Diagnosis) -> Diagnosis {
    diagnosis
        .remedies
        .retain(|remedy| !matches!(remedy.change, Change::SwitchToolkit(_) | Change::Rebuild(_)));
    // A link that was repaired by itself is no build that works.
    diagnosis
        .remedies
        .iter_mut()
        .for_each(|remedy| remedy.attempt = None);
    diagnosis
}

/// The export comes after the build, which it must not affect. Gives the fault that it cures.
fn add_loader_path(repair: &mut Repair, lost: Vec<(PathBuf, Diagnosis)>) -> Option<Diagnosis> {
    let (directories, diagnoses): (Vec<PathBuf>, Vec<Diagnosis>) = lost.into_iter().unzip();
    let change = Change::InProject(Box::new(ProjectChange {
        goal: Change::PrependLoaderPath(directories.first()?.clone()),
        settings: vec!["add to LD_LIBRARY_PATH, wherever the result is run".into()],
        lines: Vec::new(),
    }));
    repair.commands.push(format!(
        "export {}",
        prepending("LD_LIBRARY_PATH", &directories)
    ));
    repair.changes.push(change.summary(&Context::default()));
    Some(cured_by(diagnoses.into_iter().next()?, change))
}
