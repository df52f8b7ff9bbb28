//! What `c` copies in each pane.

use itertools::Itertools;

use super::actions::Effect;
use super::panes;
use super::state::{App, Pane};
use crate::base::text::{printable, shell_line};
use crate::diagnose::listing::Symbol;

/// What goes to the clipboard, and what the notice calls it.
struct Clip {
    what: String,
    lines: Vec<String>,
}

impl Clip {
    fn new(what: &str, lines: Vec<String>) -> Self {
        Self {
            what: what.into(),
            lines,
        }
    }

    fn of_symbol(symbol: &Symbol) -> Self {
        match symbol.providers.first() {
            Some(provider) => Self::new("the flags", vec![shell_line(&provider.flags)]),
            None => Self::new("the name", vec![symbol.name.clone()]),
        }
    }
}

impl App {
    pub(super) fn copy(&mut self) -> Option<Effect> {
        let clip = self.clip();
        self.copies += 1;
        let Some(Clip { what, lines }) = clip.filter(|clip| !clip.lines.is_empty()) else {
            self.notice = Some("There is nothing to copy here".into());
            return None;
        };
        self.notice = Some(format!(
            "Copied {what}, if this terminal allows it (OSC 52)"
        ));
        let text = lines.iter().map(|line| printable(line)).join("\n");
        Some(Effect::Copy(text))
    }

    fn clip(&self) -> Option<Clip> {
        match (self.pane, &self.report().repair) {
            (Pane::Health, _) => self.clip_of_fix(),
            (Pane::Probes, _) => {
                let probe = *self.probes().get(self.cursor().selected)?;
                Some(Clip::new("the commands", probe.commands.clone()))
            }
            (Pane::Symbols, _) => self.selected_symbol().map(Clip::of_symbol),
            (Pane::Repair | Pane::Details, Some(repair)) => {
                let enter = shell_line(["cd", &repair.directory]);
                let lines = [enter].into_iter().chain(repair.commands.clone());
                Some(Clip::new("the repair's commands", lines.collect()))
            }
            (Pane::Output, _) => Some(Clip::new("the output", self.transcript.lines.clone())),
            (Pane::Repair | Pane::Machine | Pane::Details, _) => {
                let text = panes::content(self, 0..0).text;
                let lines = text.iter().map(|line| line.plain()).collect();
                Some(Clip::new("this pane", lines))
            }
        }
    }

    /// Each press takes the next fix of the selected finding.
    fn clip_of_fix(&self) -> Option<Clip> {
        let finding = self.selected_finding()?;
        if finding.fixes.is_empty() {
            return None;
        }
        let index = self.copies % finding.fixes.len();
        let fix = &finding.fixes[index];
        let lines = if fix.commands.is_empty() {
            let edit = fix.snippet.as_ref().unwrap_or(&fix.summary);
            edit.lines().map(String::from).collect()
        } else {
            fix.commands.clone()
        };
        let what = format!("fix {} of {}", index + 1, finding.fixes.len());
        Some(Clip { what, lines })
    }
}
