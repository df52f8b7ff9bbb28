//! Logs that are kept as JSON: a record on each line, or a Jupyter notebook.

use serde_json::Value;

/// Where a record has its text: Docker's logs, cargo, most loggers, journald, and Docker's builds.
const TEXT_FIELDS: [&str; 6] = [
    "/log",
    "/message/rendered",
    "/message",
    "/msg",
    "/MESSAGE",
    "/stream",
];
/// Docker cuts a longer line into records of this size.
const DOCKER_RECORD_SIZE: usize = 16 << 10;

/// The log with each record replaced by its text.
pub(super) fn unwrapped(log: &str) -> String {
    if let Some(cells) = of_notebook(log) {
        return cells;
    }
    let mut plain = String::with_capacity(log.len());
    for line in log.split_inclusive('\n') {
        let Some(text) = text_of(line) else {
            plain.push_str(line);
            continue;
        };
        plain.push_str(&text);
        if !text.ends_with('\n') && text.len() != DOCKER_RECORD_SIZE {
            plain.push('\n');
        }
    }
    plain
}

/// What its cells printed, and their tracebacks.
fn of_notebook(log: &str) -> Option<String> {
    if !log.starts_with('{') || !log.contains("\"nbformat\"") {
        return None;
    }
    let notebook: Value = serde_json::from_str(log).ok()?;
    let cells = notebook["cells"].as_array()?.iter();
    let outputs = cells
        .filter_map(|cell| cell["outputs"].as_array())
        .flatten();
    let lists = outputs.flat_map(|output| [&output["text"], &output["traceback"]]);
    let lines = lists
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(Value::as_str);
    Some(lines.map(|line| format!("{}\n", line.trim_end())).collect())
}

fn text_of(line: &str) -> Option<String> {
    if !line.starts_with('{') {
        return None;
    }
    let record: Value = serde_json::from_str(line).ok()?;
    let text = TEXT_FIELDS
        .iter()
        .find_map(|field| record.pointer(field)?.as_str())?;
    Some(text.to_owned())
}
