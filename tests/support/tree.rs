//! Describes every file below a directory, so that a test can see whether anything has changed.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) type Tree = BTreeMap<PathBuf, String>;

/// Each path with its content, kind, mode, owner, time, extended attributes, and its other hard links.
pub(crate) fn of(top: &Path) -> Tree {
    let mut first_names = BTreeMap::new();
    let walk = walkdir::WalkDir::new(top).sort_by_file_name();
    let describe = |path: PathBuf| {
        let found = fs::symlink_metadata(&path).unwrap();
        let mut content = DefaultHasher::new();
        found
            .is_file()
            .then(|| fs::read(&path).ok())
            .hash(&mut content);
        let names = xattr::list(&path).into_iter().flatten();
        let attributes: BTreeMap<_, _> = names
            .map(|name| (name.clone(), xattr::get(&path, name).ok()))
            .collect();
        let description = format!(
            "mode {:o}, owner {}:{}, time {}.{}, content {:x}, target {:?}, attributes {attributes:?}, first name {:?}",
            found.mode(),
            found.uid(),
            found.gid(),
            found.mtime(),
            found.mtime_nsec(),
            content.finish(),
            fs::read_link(&path).ok(),
            first_names.entry(found.ino()).or_insert(path.clone()),
        );
        (path, description)
    };
    walk.into_iter()
        .flatten()
        .map(|entry| entry.into_path())
        .map(describe)
        .collect()
}

#[track_caller]
pub(crate) fn assert_unchanged(before: &Tree, top: &Path, case: &str) {
    let now = of(top);
    for path in before.keys().chain(now.keys()) {
        assert_eq!(
            now.get(path),
            before.get(path),
            "{}: {case}",
            path.display()
        );
    }
}
