//! The files that a repair changes, and the patch that says so.

use std::collections::BTreeMap;
use std::sync::Arc;

use similar::{DiffOp, TextDiff};

use super::patch;
use crate::base::secrets::holds_secret;
use crate::base::{Path, PathBuf};
use crate::diagnose::remedy::LineEdit;
use crate::host::Host;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EditedFile {
    pub original: Arc<[u8]>,
    pub content: Arc<[u8]>,
}

/// By each file's real path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Edits(pub BTreeMap<PathBuf, EditedFile>);

impl Edits {
    /// Nothing if a file lies outside `top`, or a line is not text. The lines are numbered as the
    /// files read under `seen_in`.
    pub fn with(
        &self,
        host: &Host,
        top: &Path,
        lines: &[LineEdit],
        seen_in: &Self,
    ) -> Option<Self> {
        let mut by_file: BTreeMap<PathBuf, Vec<&LineEdit>> = BTreeMap::new();
        for line in lines {
            let Some(path) = host
                .resolve(&line.file)
                .filter(|path| path.starts_with(top))
            else {
                tracing::info!("{} is not edited: it lies outside the project", line.file);
                return None;
            };
            by_file.entry(path).or_default().push(line);
        }
        let mut edits = self.clone();
        for (path, lines) in by_file {
            let mut file = self.file(host, &path)?;
            let seen = seen_in
                .0
                .get(&path)
                .map_or(&file.original, |seen| &seen.content);
            let mut texts = BTreeMap::new();
            for line in lines {
                texts.insert(
                    number_now(seen, &file.content, line.number)?,
                    line.text.as_str(),
                );
            }
            file.content = with_lines(&file.content, &texts)?.into();
            edits.0.insert(path, file);
        }
        edits.0.retain(|_, file| file.content != file.original);
        Some(edits)
    }

    fn file(&self, host: &Host, path: &Path) -> Option<EditedFile> {
        if let Some(edited) = self.0.get(path) {
            return Some(edited.clone());
        }
        let original: Arc<[u8]> = host.read_bytes(path).ok()?.into();
        Some(EditedFile {
            content: original.clone(),
            original,
        })
    }

    /// The lines that read otherwise than in `earlier`, numbered as in the user's own files.
    pub fn lines_since(&self, earlier: &Self, top: &Path) -> Vec<LineEdit> {
        let mut lines = Vec::new();
        for (path, file) in &self.0 {
            let known = earlier
                .0
                .get(path)
                .map(EditedFile::changed_lines)
                .unwrap_or_default();
            let mut changed = file.changed_lines();
            changed.retain(|line| !known.contains(line));
            let name = path.strip_prefix(top).unwrap_or(path);
            lines.extend(changed.into_iter().map(|(number, text)| LineEdit {
                file: name.to_string(),
                number,
                text,
            }));
        }
        lines
    }

    /// The patch for a report, which quotes no line around an edit that holds a secret or is not UTF-8.
    pub fn patch(&self, top: &Path) -> Option<String> {
        let may_quote = |line: &[u8]| str::from_utf8(line).is_ok_and(|line| !holds_secret(line));
        Some(String::from_utf8_lossy(&self.patch_quoting(top, may_quote)?).into_owned())
    }

    /// The patch for a file, which `git apply` takes whatever stands around an edit.
    pub fn patch_file(&self, top: &Path) -> Option<Vec<u8>> {
        self.patch_quoting(top, |_| true)
    }

    fn patch_quoting(&self, top: &Path, may_quote: fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        let of_each = self.0.iter().flat_map(|(path, file)| {
            patch::of(
                path.strip_prefix(top).unwrap_or(path),
                &file.original,
                &file.content,
                may_quote,
            )
        });
        Some(of_each.collect::<Vec<u8>>()).filter(|patch| !patch.is_empty())
    }
}

impl EditedFile {
    fn texts(&self) -> (String, String) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        (text(&self.original), text(&self.content))
    }

    /// Each run of changed lines: where it starts, and its new text.
    fn changed_lines(&self) -> Vec<(usize, String)> {
        let (old, new) = self.texts();
        let new_lines: Vec<&str> = new.lines().collect();
        let diff = TextDiff::from_lines(&old, &new);
        let changes = diff
            .ops()
            .iter()
            .filter(|op| !matches!(op, DiffOp::Equal { .. }));
        let text_of = |op: &DiffOp| new_lines.get(op.new_range()).unwrap_or_default().join("\n");
        changes
            .map(|op| (op.old_range().start + 1, text_of(op)))
            .collect()
    }
}

/// Where a line of `seen` stands in `now`; nothing if it has changed.
fn number_now(seen: &[u8], now: &[u8], number: usize) -> Option<usize> {
    if seen == now {
        return Some(number);
    }
    let (seen, now) = (String::from_utf8_lossy(seen), String::from_utf8_lossy(now));
    TextDiff::from_lines(&seen, &now)
        .ops()
        .iter()
        .find_map(|op| match *op {
            DiffOp::Equal {
                old_index,
                new_index,
                ..
            } if op.old_range().contains(&(number - 1)) => Some(number - old_index + new_index),
            _ => None,
        })
}

/// An empty text deletes its line. Every other byte stays, and new lines end as the file's do.
fn with_lines(content: &[u8], texts: &BTreeMap<usize, &str>) -> Option<Vec<u8>> {
    let mut edited = Vec::new();
    let mut ending = "\n";
    for (index, line) in content.split_inclusive(|byte| *byte == b'\n').enumerate() {
        let is_ended = line.ends_with(b"\n");
        if is_ended {
            ending = if line.ends_with(b"\r\n") {
                "\r\n"
            } else {
                "\n"
            };
        }
        match texts.get(&(index + 1)) {
            None => edited.extend(line),
            Some(_) if str::from_utf8(line).is_err() => return None,
            Some(&"") => {}
            Some(text) => {
                edited.extend(text.replace('\n', ending).bytes());
                edited.extend(if is_ended { ending } else { "" }.bytes());
            }
        }
    }
    Some(edited)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_and_foreign_bytes_are_kept() {
        let texts = BTreeMap::from([(2, "b1\nb2"), (3, ""), (4, "d1")]);
        let edited = with_lines(b"# caf\xe9\r\nb\r\nc\r\nd", &texts);
        assert_eq!(edited.as_deref(), Some(&b"# caf\xe9\r\nb1\r\nb2\r\nd1"[..]));
    }

    #[test]
    fn a_line_that_is_not_text_is_not_edited() {
        assert_eq!(with_lines(b"caf\xe9\n", &BTreeMap::from([(1, "x")])), None);
    }

    #[test]
    fn a_line_is_followed_past_an_earlier_edit() {
        assert_eq!(number_now(b"a\nb\nc\n", b"a\nnew\nb\nC\n", 2), Some(3));
        assert_eq!(number_now(b"a\nb\nc\n", b"a\nnew\nb\nC\n", 3), None);
    }
}
