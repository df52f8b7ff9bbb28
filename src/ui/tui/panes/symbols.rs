use std::ops::Range;

use super::{Content, remark};
use crate::base::text::count;
use crate::ui::render::{Ink, Line, symbols};
use crate::ui::tui::state::App;
use crate::ui::tui::tree::Row;

fn row(app: &App, row: Row) -> Line {
    let fold = if app.tree.is_folded(row) {
        app.theme.pick("▸ ", "> ")
    } else {
        app.theme.pick("▾ ", "v ")
    };
    let symbol = |file: u32, place: u32| &app.files()[file as usize].symbols[place as usize];
    match row {
        Row::File(file) => {
            Line::of(0, Ink::Faint, fold).add(Ink::Strong, &app.files()[file as usize].path)
        }
        Row::Member(file, first) => Line::of(2, Ink::Faint, fold).add(
            Ink::Strong,
            symbol(file, first).member.as_deref().unwrap_or_default(),
        ),
        Row::Symbol(file, place) => {
            let symbol = symbol(file, place);
            let indent = if symbol.member.is_some() { 4 } else { 2 };
            symbols::row(symbol, indent)
        }
    }
}

pub(super) fn content(app: &App, shown: Range<usize>) -> Content {
    let text = match (
        app.selected_symbol(),
        app.tree.rows.get(app.cursor().selected),
    ) {
        (Some(symbol), _) => symbols::body(symbol),
        (_, Some(Row::File(file) | Row::Member(file, _))) => {
            symbols::head(&app.files()[*file as usize])
        }
        _ => remark(" Press o to open an object, a library or a program"),
    };
    Content {
        list_title: format!("{}: {}", count(app.tree.matches, "symbol"), app.tree.shown),
        rows: app.tree.rows[shown]
            .iter()
            .map(|shown| row(app, *shown))
            .collect(),
        text_title: "Details".into(),
        text,
    }
}
