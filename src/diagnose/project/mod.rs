//! What is wrong with a whole project: with the commands of its build, its sources, and what it lacks.
//!
//! One toolkit is chosen for the project first, and every remedy leads to that one.

mod choice;
mod facts;
mod products;
mod rules;
pub mod toolkit_paths;

pub use choice::{Choice, Wishes, alternatives, is_worth_switching};
pub use facts::ProjectFacts;
pub use rules::{absent, branches, commands, messages, sources, targets};

use super::Diagnosis;
use super::remedy::Change;
use crate::base::Path;
use crate::diagnose::cause::Cause;
use crate::observe::command::Command;

/// A diagnosis of a build, with the step that shows it.
#[derive(Clone, Debug)]
pub struct Fault {
    pub diagnosis: Diagnosis,
    pub step: Option<Command>,
    /// An earlier change brought it about, so it is cured in silence.
    pub is_follow_up: bool,
}

impl Fault {
    pub fn at(step: &Command, diagnosis: Diagnosis) -> Self {
        Self {
            step: Some(step.clone()),
            ..diagnosis.into()
        }
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.diagnosis.remedies.iter().map(|remedy| &remedy.change)
    }

    /// Whether a link has succeeded in spite of this fault, as that of a MEX file can.
    pub fn is_in_result_of(&self, step: &Command) -> bool {
        self.needer().is_some_and(|file| file == step.output_path())
    }

    /// The file that lacks a library.
    pub fn needer(&self) -> Option<&Path> {
        match &self.diagnosis.cause {
            Cause::MissingLibrary { needed_by, .. }
            | Cause::MissingCxxRuntime { needed_by, .. } => needed_by.as_deref().map(Path::new),
            _ => None,
        }
    }

    /// Whether the other is this same fault, seen again after a change that was to cure it.
    pub fn is_same(&self, other: &Self) -> bool {
        let output = |fault: &Self| fault.step.as_ref().map(Command::output_path);
        self.diagnosis.cause == other.diagnosis.cause
            && output(self) == output(other)
            && self.changes().next() == other.changes().next()
    }
}

/// Whether its first remedy is the project's toolkit.
pub fn is_switch(fault: &Fault) -> bool {
    matches!(fault.changes().next(), Some(Change::SwitchToolkit(_)))
}

/// Whether a fault is only another side of one that is cured, or comes of the `change` that cured that.
pub fn follows_from(facts: &ProjectFacts, fault: &Fault, cured: &Fault, change: &Change) -> bool {
    let is_in_toolkit = |change: &Change| match change {
        Change::AddIncludeDirectory { directory, .. }
        | Change::AddLibraryDirectory { directory, .. } => facts.paths().is_chosen(directory),
        _ => false,
    };
    let is_of_layout = fault.changes().any(is_in_toolkit);
    let is_of_toolkit = match &fault.diagnosis.cause {
        Cause::ToolkitMixed { .. }
        | Cause::NvccSymlink { .. }
        | Cause::ToolkitNotFound { .. }
        | Cause::ToolkitNotOnPath { .. }
        | Cause::ToolkitBroken { .. } => true,
        Cause::UnsupportedHost { .. } => facts.choice.compiler.is_some(),
        _ => is_of_layout,
    };
    let is_repeat = fault.diagnosis.id() == cured.diagnosis.id()
        && !matches!(change, Change::EditSources(_) | Change::AddLibrary { .. });
    is_repeat
        || (is_of_toolkit && matches!(change, Change::SwitchToolkit(_)))
        || (is_of_layout && is_in_toolkit(change))
}

impl From<Diagnosis> for Fault {
    fn from(diagnosis: Diagnosis) -> Self {
        Self {
            diagnosis,
            step: None,
            is_follow_up: false,
        }
    }
}
