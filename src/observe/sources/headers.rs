//! Which of a project's files an #include means, when the compiler's search path is not known.

use camino::Utf8Component;
use rustc_hash::FxHashMap;

use super::Include;
use crate::base::{Path, PathBuf};

pub struct Headers<'a> {
    by_file_name: FxHashMap<&'a str, Vec<(usize, PathBuf)>>,
}

impl<'a> Headers<'a> {
    pub fn among(paths: impl Iterator<Item = &'a Path>) -> Self {
        let mut by_file_name: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (place, path) in paths.enumerate() {
            let name = path.file_name().unwrap_or_default();
            by_file_name
                .entry(name)
                .or_default()
                .push((place, normalised(path)));
        }
        Self { by_file_name }
    }

    /// The place of the file beside the includer, else of the nearest whose path ends the same.
    pub fn find(&self, include: &Include) -> Option<usize> {
        let header = Path::new(&include.header);
        let candidates = self.by_file_name.get(header.file_name()?)?;
        let beside = normalised(&include.file.parent()?.join(header));
        let suffix: PathBuf = normalised(header)
            .iter()
            .skip_while(|part| *part == "..")
            .collect();
        let nearness = |path: &Path| {
            let shared = path.iter().zip(&include.file).take_while(|(a, b)| a == b);
            (path == beside, shared.count())
        };
        let matching = candidates
            .iter()
            .filter(|(_, path)| path.ends_with(&suffix));
        Some(matching.rev().max_by_key(|(_, path)| nearness(path))?.0)
    }
}

/// Without `.`, and without `..` where there is a directory to leave.
pub(super) fn normalised(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        match part {
            Utf8Component::CurDir => {}
            Utf8Component::ParentDir if result.file_name().is_some() => {
                result.pop();
            }
            _ => result.push(part),
        }
    }
    result
}
