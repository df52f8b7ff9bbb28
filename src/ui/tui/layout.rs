//! Where each part of the screen is.

use ratatui::layout::{Constraint, Layout, Position, Rect};

use super::panes;
use super::state::{App, Pane};

/// From this width a long list and its text stand side by side.
const WIDE: u16 = 100;
/// The list's largest share in percent: most of the pane for symbols, whose details are short.
const SYMBOLS_SHARE: u16 = 66;
/// Elsewhere the text holds the fix, and gets the larger part.
const SHARE_BESIDE_TEXT: u16 = 42;
const SHARE_ABOVE_TEXT: u16 = 38;
/// A list is not shrunk below this many rows; one of twice as many counts as long.
const FEW_ROWS: usize = 3;
/// A frame takes one cell on each side.
const FRAME: u16 = 2;

pub(super) struct Areas {
    pub header: Rect,
    pub tabs: Rect,
    pub body: Rect,
    pub list: Rect,
    pub text: Rect,
    pub footer: Rect,
}

pub(super) fn areas(app: &App) -> Areas {
    let screen = app.size;
    let [header, tabs, body, footer] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
    ])
    .areas(screen);
    let rows = app.row_count();
    let split = |first| [first, Constraint::Fill(1)];
    let share = |percent| split(Constraint::Percentage(percent));
    let [list, text] = match app.pane {
        Pane::Repair | Pane::Machine | Pane::Details => [Rect::default(), body],
        Pane::Output if rows == 0 => [Rect::default(), body],
        Pane::Symbols => Layout::vertical(share(SYMBOLS_SHARE)).areas(body),
        Pane::Health | Pane::Probes if screen.width >= WIDE && rows > 2 * FEW_ROWS => {
            Layout::horizontal(share(SHARE_BESIDE_TEXT)).areas(body)
        }
        _ => Layout::vertical(split(Constraint::Length(list_height(app, body)))).areas(body),
    };
    Areas {
        header,
        tabs,
        body,
        list,
        text,
        footer,
    }
}

/// A list above its text has no blank row, and gives way to the longest finding.
fn list_height(app: &App, body: Rect) -> u16 {
    let share = u32::from(body.height) * u32::from(SHARE_ABOVE_TEXT) / 100;
    let mut rows = (share as usize).saturating_sub(FRAME.into());
    if app.pane == Pane::Health {
        let longest = panes::health::longest_finding(app, inner_width(body));
        rows = rows.min(inner_height(body).saturating_sub(longest + usize::from(FRAME)));
    }
    rows.max(FEW_ROWS).min(app.row_count().max(1)) as u16 + FRAME
}

pub(super) fn inner_height(area: Rect) -> usize {
    area.height.saturating_sub(FRAME).into()
}

pub(super) fn inner_width(area: Rect) -> u16 {
    area.width.saturating_sub(FRAME)
}

/// The rows of a list that are on screen, with the selected one near the middle.
pub(super) fn window(selected: usize, count: usize, area: Rect) -> std::ops::Range<usize> {
    let height = inner_height(area);
    let start = selected
        .saturating_sub(height / 2)
        .min(count.saturating_sub(height));
    start..(start + height).min(count)
}

pub(super) fn row_at(app: &App, place: Position) -> Option<usize> {
    let list = areas(app).list;
    if !list.contains(place) {
        return None;
    }
    let below_frame = place.y.checked_sub(list.y + 1)?;
    window(app.cursor().selected, app.row_count(), list).nth(below_frame.into())
}

pub(super) fn tab_labels(app: &App) -> impl Iterator<Item = (Pane, String)> {
    (1..)
        .zip(app.panes())
        .map(|(number, (pane, name))| (pane, format!(" {number} {name} ")))
}

pub(super) fn tab_at(app: &App, place: Position) -> Option<usize> {
    if !areas(app).tabs.contains(place) {
        return None;
    }
    let mut end = 0;
    for (index, (_, label)) in tab_labels(app).enumerate() {
        end += label.len();
        if usize::from(place.x) < end {
            return Some(index);
        }
    }
    None
}
