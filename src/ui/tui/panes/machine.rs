use super::{Content, searched, stack};
use crate::observe::inventory::Inventory;
use crate::ui::render::{Ink, Line, machine};
use crate::ui::tui::state::App;

fn text(app: &App, inventory: &Inventory) -> Vec<Line> {
    let variables = inventory
        .environment
        .iter()
        .map(|(name, value)| Line::of(2, Ink::Strong, format!("{name}=")).add(Ink::Plain, value));
    let sections = [
        (
            "What fits with what",
            stack::both(app.report(), inventory, app.theme),
        ),
        (
            "Inventory [where it was learnt]",
            machine::lines(inventory, true),
        ),
        ("Environment", variables.collect()),
    ];
    let mut lines = Vec::new();
    for (heading, body) in sections {
        if body.is_empty() {
            continue;
        }
        if !lines.is_empty() {
            lines.push(Line::default());
        }
        lines.push(Line::of(1, Ink::Strong, heading));
        lines.extend(body);
    }
    searched(app, lines)
}

pub(super) fn content(app: &App) -> Content {
    let inventory = app.report().inventory.as_ref();
    let text = inventory.map_or(Vec::new(), |inventory| text(app, inventory));
    Content {
        text_title: "Machine".into(),
        text,
        ..Content::default()
    }
}
