//! What each pane shows: some rows of a list, and a text.

mod details;
pub(super) mod health;
mod machine;
pub(super) mod output;
pub(super) mod overview;
mod probes;
mod repair;
pub(super) mod stack;
mod symbols;

use std::ops::Range;

use super::state::{App, Pane};
use crate::ui::render::{Ink, Line};

#[derive(Default)]
pub(super) struct Content {
    pub list_title: String,
    pub rows: Vec<Line>,
    pub text_title: String,
    pub text: Vec<Line>,
}

/// Only the rows in `shown` are made.
pub(super) fn content(app: &App, shown: Range<usize>) -> Content {
    match app.pane {
        Pane::Overview => overview::content(app),
        Pane::Output => output::content(app, shown),
        Pane::Repair => repair::content(app),
        Pane::Health => health::content(app, shown),
        Pane::Machine => machine::content(app),
        Pane::Probes => probes::content(app, shown),
        Pane::Symbols => symbols::content(app, shown),
        Pane::Details => details::content(app),
    }
}

fn remark(text: &str) -> Vec<Line> {
    vec![Line::of(0, Ink::Faint, text)]
}

/// The lines that hold what is searched for.
fn searched(app: &App, mut lines: Vec<Line>) -> Vec<Line> {
    lines.retain(|line| app.matches(app.pane, [&line.plain()]));
    lines
}
