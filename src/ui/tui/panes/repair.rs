use super::{Content, searched};
use crate::ui::render::{Ink, Line, parts};
use crate::ui::tui::state::App;

pub(super) fn content(app: &App) -> Content {
    let Some(repair) = &app.report().repair else {
        return Content::default();
    };
    let mut lines = parts::repair(repair, true);
    if let Some(proof) = &repair.proof {
        lines.push(Line::default());
        lines.push(Line::of(0, Ink::Good, format!("verified: {proof}")));
    }
    for line in &mut lines {
        line.indent = line.indent.clamp(1, 2);
    }
    Content {
        text_title: "Changes".into(),
        text: searched(app, lines),
        ..Content::default()
    }
}
