use super::{Content, searched};
use crate::ui::render::parts;
use crate::ui::tui::state::App;

pub(super) fn content(app: &App) -> Content {
    let (title, lines) = parts::details(app.report()).unwrap_or_default();
    Content {
        text_title: title.into(),
        text: searched(app, lines),
        ..Content::default()
    }
}
