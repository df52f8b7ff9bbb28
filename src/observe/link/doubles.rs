//! Files that only stand in for the real code, told by their names.

use heck::ToSnakeCase;

use crate::base::Path;

/// These may also be joined to another word, as in `mocksolver`.
const DOUBLE: [&str; 5] = ["mock", "fake", "stub", "dummy", "noop"];
const TEST: [&str; 6] = ["test", "tests", "testing", "unittest", "unittests", "gtest"];
const BACKUP: [&str; 4] = ["bak", "backup", "old", "orig"];

/// The words of `MockSolver.o`, `libsolver_stub.a` and the directories that the project chose.
fn words(path: &Path) -> Vec<String> {
    // Of a full path only the file and its directory are the project's own choice.
    let own_parts = if path.is_absolute() { 2 } else { usize::MAX };
    let mut words = Vec::new();
    for part in path.iter().rev().take(own_parts) {
        let name = part.strip_prefix("lib").unwrap_or(part).to_snake_case();
        words.extend(
            name.split(|letter: char| !letter.is_alphabetic())
                .map(String::from),
        );
    }
    words
}

fn has_any(path: &Path, known: &[&str]) -> bool {
    words(path)
        .iter()
        .any(|word| known.contains(&word.as_str()))
}

/// Whether a file, or a symbol, calls itself a mock or the like.
pub(crate) fn is_named_as_double(path: &Path) -> bool {
    let marks = |word: &str| {
        let word = word.trim_end_matches('s');
        // gmock is the library that makes mocks, and is none itself.
        word != "gmock"
            && DOUBLE
                .iter()
                .any(|mark| word.starts_with(mark) || word.ends_with(mark))
    };
    words(path).iter().any(|word| marks(word))
}

pub(crate) fn is_of_a_test(path: &Path) -> bool {
    has_any(path, &TEST)
}

/// Whether any other file that would do is to be preferred.
pub(crate) fn is_second_choice(path: &Path) -> bool {
    is_named_as_double(path) || is_of_a_test(path) || has_any(path, &BACKUP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_is_told_in_any_spelling() {
        for name in [
            "solver_stub.o",
            "MockSolver.o",
            "libfakecuda.a",
            "mocks/solver.o",
            "gpuStubs.o",
            "a-dummy2.o",
        ] {
            assert!(is_named_as_double(name.as_ref()), "{name}");
        }
        for name in [
            "solver.o",
            "libgmock.a",
            "tests/helpers.o",
            "/home/stub/project/lib/solver.o",
        ] {
            assert!(!is_named_as_double(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn a_word_inside_another_marks_no_test_or_backup() {
        assert!(is_second_choice("SolverTest.o".as_ref()));
        assert!(!is_second_choice("latest/threshold.o".as_ref()));
    }
}
