//! A file's symbols as lines.

use itertools::Itertools;

use super::{Ink, Line};
use crate::base::text::{shell_line, some_of};
use crate::diagnose::listing::{File, Side, Symbol, SymbolStatus};
use crate::observe::binary::{Binding, Fit, Role, Visibility, names};

/// Enough for every CUDA library that one file is likely to use.
const PROVIDERS_SHOWN: usize = 12;

const PADDING: &str = "         ";

fn status_ink(status: SymbolStatus) -> Ink {
    match status {
        SymbolStatus::Exported => Ink::Good,
        SymbolStatus::Missing => Ink::Error,
        SymbolStatus::Local | SymbolStatus::Imported => Ink::Faint,
    }
}

pub(crate) fn head(file: &File) -> Vec<Line> {
    let kind = file.kind.map(|kind| kind.to_string());
    let about = [&kind, &file.cpu, &file.soname]
        .into_iter()
        .flatten()
        .join(", ");
    let title = Line::of(0, Ink::Strong, &file.path).add(Ink::Faint, format!("  {about}"));
    let mut lines = vec![title];
    let mut add = |label: &str, ink, text: &str| {
        if !text.is_empty() {
            lines.push(Line::of(2, Ink::Strong, format!("{label:9}")).add(ink, text));
        }
    };
    add("targets", Ink::Plain, &targets(file));
    if let Some(runs) = &file.runs_on {
        let (ink, how) = describe_fit(runs.how);
        add("runs", ink, &format!("on {} {how}", runs.gpu.target()));
    }
    add("needs", Ink::Plain, &file.needed.join(", "));
    add("missing", Ink::Plain, &missing_counts(file));
    add("link", Ink::Code, &link_flags(file));
    for note in &file.notes {
        add("note", Ink::Warning, note);
    }
    for problem in &file.problems {
        add("problem", Ink::Error, problem);
    }
    lines
}

fn targets(file: &File) -> String {
    if file.targets.is_empty() {
        return "no device code".into();
    }
    let mut text = file.targets.iter().join(", ");
    if let Some(cuda) = &file.cuda {
        text += &format!("; built by CUDA {cuda}");
    }
    if file.relocatable {
        text += "; relocatable, so it needs a device link";
    }
    text
}

fn describe_fit(fit: Fit) -> (Ink, &'static str) {
    match fit {
        Fit::Native => (Ink::Good, "natively"),
        Fit::Jit => (Ink::Good, "by JIT: the driver compiles its PTX"),
        Fit::Unpromised => (
            Ink::Warning,
            "only as desktop code, which NVIDIA does not promise",
        ),
        Fit::NotAtAll => (Ink::Error, "not at all"),
    }
}

fn missing_counts(file: &File) -> String {
    let shares = file.missing_by_provider.iter();
    let counts = shares.map(|share| match &share.library {
        Some(library) => format!("{} from {library}", share.count),
        None => format!("{} not defined by any library found", share.count),
    });
    some_of(counts, PROVIDERS_SHOWN)
}

fn link_flags(file: &File) -> String {
    let shares = file.missing_by_provider.iter();
    shell_line(shares.flat_map(|share| &share.flags).unique())
}

pub(crate) fn side(symbol: &Symbol) -> &'static str {
    if symbol.role == Some(Role::Kernel) {
        "kernel"
    } else {
        symbol.side.into()
    }
}

/// What is unusual about a symbol, and who has it.
pub(crate) fn remarks(symbol: &Symbol) -> Vec<&str> {
    let binding = match symbol.binding {
        Some(Binding::Weak) => Some("weak"),
        Some(Binding::Unique) => Some("unique"),
        Some(Binding::Global | Binding::Local) | None => None,
    };
    let visibility = match symbol.visibility {
        Some(Visibility::Hidden) => Some("hidden"),
        Some(Visibility::Protected) => Some("protected"),
        Some(Visibility::Default) | None => None,
    };
    let flag = symbol
        .providers
        .first()
        .and_then(|provider| provider.flags.iter().find(|flag| flag.starts_with("-l")));
    [
        symbol.version.as_deref(),
        binding,
        visibility,
        flag.map(String::as_str),
        symbol.note.as_deref(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The pieces of a symbol's row, which are given to `add` in turn.
pub(crate) fn row_pieces(symbol: &Symbol, mut add: impl FnMut(Ink, &str)) {
    let pad = |text: &str, width: usize| &PADDING[..width.saturating_sub(text.len())];
    let (status, side): (&str, &str) = (symbol.status.into(), side(symbol));
    add(status_ink(symbol.status), status);
    add(Ink::Plain, pad(status, 9));
    add(Ink::Faint, side);
    add(Ink::Plain, pad(side, 7));
    let demangled_now = match symbol.demangled {
        Some(_) => None,
        None => names::demangled(&symbol.name),
    };
    add(
        Ink::Plain,
        demangled_now.as_deref().unwrap_or(symbol.readable()),
    );
    for (index, remark) in remarks(symbol).into_iter().enumerate() {
        add(Ink::Faint, if index == 0 { "  " } else { ", " });
        add(Ink::Faint, remark);
    }
}

pub(crate) fn row(symbol: &Symbol, indent: usize) -> Line {
    let mut line = Line::at(indent);
    row_pieces(symbol, |ink, text| {
        line = std::mem::take(&mut line).add(ink, text)
    });
    line
}

/// Everything about one symbol.
pub(crate) fn body(symbol: &Symbol) -> Vec<Line> {
    let mut lines = vec![Line::of(0, Ink::Strong, symbol.readable())];
    if symbol.demangled.is_some() {
        lines.push(Line::of(0, Ink::Faint, &symbol.name));
    }
    if let Some(note) = &symbol.note {
        lines.push(Line::of(0, Ink::Plain, note));
    }
    for provider in &symbol.providers {
        let place = match &provider.path {
            Some(path) => path.to_string(),
            None => {
                let source = provider.package.as_deref().unwrap_or(&provider.library);
                format!("not installed; see {source}")
            }
        };
        lines.push(
            Line::of(0, Ink::Code, shell_line(&provider.flags))
                .add(Ink::Faint, format!("  {place}")),
        );
    }
    if symbol.status == SymbolStatus::Missing && symbol.providers.is_empty() {
        let looked = if symbol.side == Side::Device {
            "no given file has it as relocatable device code"
        } else {
            "no library on this machine defines it"
        };
        lines.push(Line::of(0, Ink::Warning, looked));
    }
    lines.extend(
        symbol
            .near_misses
            .iter()
            .map(|near| Line::of(0, Ink::Warning, near.to_string())),
    );
    lines
}
