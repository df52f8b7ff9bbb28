//! Tells a GPU target in a build file from any other number that reads the same.

use std::collections::HashSet;

use crate::base::text::capture;
use crate::base::{Target, regex};

/// What the build files show of where they keep targets.
pub(super) struct TargetNumbers {
    /// The variables whose values end up after `sm_` or `compute_`.
    variables: HashSet<String>,
    /// The variables whose values become macros of the program. Such a name may only sound like a target.
    constants: HashSet<String>,
}

impl TargetNumbers {
    pub(super) fn of<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let after_prefix = regex!(r#"(?:\b(?:sm|compute)_|CUDA_ARCHITECTURES\s+"?)\$+[({]?(\w+)"#);
        let loop_over =
            regex!(r"\bfor(?:each)?[ (]+(\w+)(?:, *| +(?:in|IN LISTS) +| +)\$?[({]?([A-Za-z_]\w*)");
        let as_macro = regex!(r#"(?:^|[\s"'=])-D ?(\w+)=\$+[({]?(\w+)"#);
        let (mut variables, mut constants) = (HashSet::new(), HashSet::new());
        for text in texts {
            let macros = as_macro
                .captures_iter(text)
                .filter(|found| !regex!("(?i)cmake|arch").is_match(&found[1]));
            constants.extend(macros.map(|found| found[2].to_owned()));
            let direct = after_prefix.captures_iter(text);
            variables.extend(direct.map(|found| found[1].to_owned()));
            for found in loop_over.captures_iter(text) {
                if variables.contains(&found[1]) {
                    variables.insert(found[2].to_owned());
                }
            }
        }
        Self {
            variables,
            constants,
        }
    }

    /// The text with `new` for each target that `is_old`. `before` is what leads up to the text in its statement.
    pub(super) fn replace_where(
        &self,
        before: &str,
        text: &str,
        is_old: impl Fn(Target) -> bool,
        new: Target,
    ) -> String {
        if is_row_of_table(&format!("{before}{text}")) {
            return text.into();
        }
        replace_numbers(
            text,
            |start, target| is_old(target) && self.is_target(&format!("{before}{start}")),
            new,
        )
    }

    /// Whether a number that follows this start of a line is a target.
    fn is_target(&self, before: &str) -> bool {
        let is_in_macro = regex!(r#"(?:^|[\s"'=])-D ?\S*$"#).is_match(before)
            && !before.contains("-DCMAKE_")
            && !regex!(r"\bcmake ").is_match(before);
        if is_in_macro || before.contains('#') {
            return false;
        }
        if regex!(r"(?:^|[^\w/.])(?:sm|compute|lto)_$").is_match(before) {
            return true;
        }
        let owner_of_list = regex!(concat!(
            r#"(?:-D)?([A-Za-z_]\w*)(?::STRING)?(?:\s*[:?+]*=|\s+in\s|,|\s)[\s"'(\[]*"#,
            r#"(?:[0-9.]+[af]?(?:-real|-virtual|\+PTX)?[\s;,"']+)*$"#
        ));
        capture(owner_of_list, before).is_some_and(|name| {
            self.variables.contains(name)
                || (is_named_for_targets(name) && !self.constants.contains(name))
        })
    }
}

/// A line that gives an architecture's name with its number states a fact, which an edit would make false.
fn is_row_of_table(line: &str) -> bool {
    let name = regex!(
        r"(?i)(?:fermi|kepler|maxwell|pascal|volta|turing|ampere|ada|hopper|blackwell)_?(\d{2,3})\b"
    );
    capture(name, line).is_some_and(|number| line.matches(number).count() > 1)
}

/// `9.0` for sm_90.
pub(super) fn dotted(target: Target) -> String {
    format!(
        "{}.{}",
        target.capability.major(),
        target.capability.minor()
    )
}

/// Replaces each number, with or without a dot, that `is_old` given the text before it.
pub(super) fn replace_numbers(
    text: &str,
    is_old: impl Fn(&str, Target) -> bool,
    new: Target,
) -> String {
    let replaced = regex!(r"[0-9][\w./]*").replace_all(text, |found: &regex::Captures| {
        let number = found.get_match();
        let is_well_formed = regex!(r"^[1-9][0-9]?\.?[0-9][af]?$").is_match(number.as_str());
        let target = format!("sm_{}", number.as_str().replace('.', ""))
            .parse()
            .ok()
            .filter(|_| is_well_formed);
        match target.filter(|target| is_old(&text[..number.start()], *target)) {
            Some(_) if number.as_str().contains('.') => dotted(new),
            Some(_) => new.number(),
            None => number.as_str().to_owned(),
        }
    });
    if replaced == text {
        text.into()
    } else {
        without_repeats(&replaced, new)
    }
}

/// The new target may be in the list already.
fn without_repeats(text: &str, new: Target) -> String {
    let number = new.number();
    let gencode = format!("-gencode[= ]+arch=compute_{number},code=");
    let items = [
        format!("{gencode}sm_{number}"),
        format!("{gencode}compute_{number}"),
        format!("{number}-real"),
        format!(r#""{}""#, regex::escape(&dotted(new))),
        regex::escape(&dotted(new)),
        number,
    ];
    items.iter().fold(text.to_owned(), |mut text, item| {
        // Only other targets may stand between the two, since anything else may start another list.
        let other = r#"(?:[\s;]+(?:"?[0-9][0-9.]*[af]?(?:-real|-virtual|\+PTX)?"?|-gencode[= ]+arch=\w+,code=\w+))"#;
        let pattern = format!(r#"((?:^|[\s"'(;=]){item}{other}*?)[\s;]+{item}($|[\s"');])"#);
        let repeated = regex::Regex::new(&pattern).expect("a valid pattern");
        while repeated.is_match(&text) {
            text = repeated.replace(&text, "$1$2").into_owned();
        }
        text
    })
}

/// The whole name must say so: SM_COUNT and SEARCH_DEPTH hold no target.
fn is_named_for_targets(name: &str) -> bool {
    regex!(concat!(
        r"(?i)^(?:\w*(?:cuda|gpu|nvcc)_?|(?:nv|target|default)_?)?",
        r"(?:arch(?:s|es|itectures?)?|sms?|gencodes?|compute|c?cc?ap|(?:compute_?)?cap(?:s|ability|abilities)?)",
        r"(?:_?(?:list|bin|ptx|ver|version|arch))?$"
    ))
    .is_match(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(line: &str) -> String {
        let rest = "$(foreach g,$(CHIPS),-gencode arch=compute_$(g),code=sm_$(g))";
        from_50_to_90(&TargetNumbers::of([rest]), line)
    }

    fn from_50_to_90(numbers: &TargetNumbers, line: &str) -> String {
        numbers.replace_where(
            "",
            line,
            |old| old.number() == "50",
            crate::base::Capability(90).target(),
        )
    }

    #[test]
    fn a_target_changes_in_each_of_its_spellings() {
        for line in [
            "FLAGS = -gencode arch=compute_50,code=[sm_50,compute_50]",
            "SMS ?= 35 50 80",
            "CHIPS := 50",
            "set(CMAKE_CUDA_ARCHITECTURES \"35-real;50-virtual\")",
            "set_target_properties(app PROPERTIES CUDA_ARCHITECTURES 50)",
            "cmake -B out -DCMAKE_CUDA_ARCHITECTURES=50",
            "export CUDAARCHS=50",
        ] {
            assert_eq!(rewritten(line), line.replace("50", "90"));
        }
    }

    #[test]
    fn a_target_that_the_list_has_already_is_named_once() {
        assert_eq!(rewritten("SMS ?= 50 80 90"), "SMS ?= 90 80");
        assert_eq!(
            rewritten("set(CMAKE_CUDA_ARCHITECTURES \"90;72;50\")"),
            "set(CMAKE_CUDA_ARCHITECTURES \"90;72\")"
        );
    }

    #[test]
    fn a_variable_that_only_becomes_a_macro_is_no_target() {
        let numbers = TargetNumbers::of(["nvcc -arch=sm_$(SM) -DCAP=$(CAP) -DSM=$(SM) a.cu"]);
        assert_eq!(from_50_to_90(&numbers, "CAP = 50"), "CAP = 50");
        assert_eq!(from_50_to_90(&numbers, "SM = 50"), "SM = 90");
    }

    #[test]
    fn other_numbers_stay() {
        for line in [
            "SEARCH_DEPTH = 50",
            "SM_COUNT = 50",
            "check_cuda_arch(MAXWELL50 sm_50)",
            "NUM_SMS = 50",
            "COMPUTE_STEPS := 50",
            "ARCH = 150 500",
            "FLAGS = -arch=sm_80 -DARCH=50 -DNAME=sm_50 -maxrregcount 50",
            "\tnvcc -arch=sm_80 kernel_sm_50.cu -o out/sm_50/k.o # not sm_50",
        ] {
            assert_eq!(rewritten(line), line);
        }
        assert_eq!(
            rewritten("F = -arch=sm_50 -DROUNDS=50 --limit 50 50"),
            "F = -arch=sm_90 -DROUNDS=50 --limit 50 50"
        );
    }
}
