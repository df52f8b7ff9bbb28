//! A command that the TUI runs itself, so that it can show it live and run it again.

use crate::base::text::shell_line;
use crate::observe::inventory::Machine;
use crate::prove::trial::Progress;
use crate::report::Report;
use crate::ui::commands::{self, DoctorOptions, FixOptions, Offer};

#[derive(Clone)]
pub(crate) enum Task {
    Doctor(DoctorOptions),
    Fix(FixOptions),
    Build { words: Vec<String>, may_trace: bool },
    Link(Vec<String>),
    Run(Vec<String>),
}

pub(crate) struct Done {
    pub report: Report,
    /// A repair that is on disk, until the user keeps or drops it.
    pub offer: Option<Offer>,
}

impl Task {
    pub(crate) fn command(&self) -> &'static str {
        match self {
            Self::Doctor(_) => "doctor",
            Self::Fix(_) => "fix",
            Self::Build { .. } => "build",
            Self::Link(_) => "link",
            Self::Run(_) => "run",
        }
    }

    /// The user's own command, if there is one.
    pub(crate) fn line(&self) -> Option<String> {
        match self {
            Self::Doctor(_) => None,
            Self::Fix(FixOptions { words, .. })
            | Self::Build { words, .. }
            | Self::Link(words)
            | Self::Run(words) => Some(shell_line(words)),
        }
    }

    /// Whether what it starts must be given the time to clean up.
    pub(crate) fn runs_users_command(&self) -> bool {
        matches!(self, Self::Fix(_) | Self::Build { .. } | Self::Run(_))
    }

    /// `update` gets a report that is not finished yet.
    pub(crate) fn run(
        &self,
        machine: &Machine,
        progress: Progress,
        update: &(dyn Fn(Report) + Sync),
    ) -> commands::Result<Done> {
        let report = match self {
            Self::Doctor(options) => commands::doctor(machine, options, update),
            Self::Fix(options) => {
                let (report, offer) = commands::fix(machine, options, true, progress)?;
                return Ok(Done { report, offer });
            }
            Self::Build { words, may_trace } => {
                progress(&shell_line(words));
                commands::build(machine, words, *may_trace, progress)?
            }
            Self::Link(words) => commands::link(machine, words, progress)?,
            Self::Run(words) => {
                progress(&shell_line(words));
                commands::run(machine, words)?
            }
        };
        Ok(Done {
            report,
            offer: None,
        })
    }
}
