//! Code that a change of the GPU target leaves out.

use std::collections::HashSet;
use std::ops::Range;

use crate::base::text::capture;
use crate::base::{Target, Version, regex};
use crate::diagnose::Diagnosis;
use crate::diagnose::cause::Cause;
use crate::observe::sources::{Build, Code, Presence, Sources};

/// A warning for each #if that chooses among GPU targets and has no branch for this one, or that leaves a function empty.
pub(crate) fn without_code_for(
    sources: &Sources,
    release: &Version,
    target: Target,
) -> Vec<Diagnosis> {
    let codes = sources.code(Some(Build {
        release,
        target: target.capability,
        includes_cuda_h: false,
    }));
    let lost_macros = macros_of_other_targets(&codes);
    let mut found = Vec::new();
    for code in &codes {
        let name = code.file.path.file_name().unwrap_or_default();
        let mut lines = lines_of_empty_choices(code, target);
        lines.extend(lines_of_empty_bodies(code, &lost_macros));
        for line in lines {
            let cause = Cause::NoBranchForTarget {
                place: Some(format!("{name}:{line}")),
                target: Some(target),
            };
            let seen = format!("{}:{line} tests only for other targets", code.file.path);
            found.push(Diagnosis::new(cause).warning().because(seen));
        }
    }
    found
}

/// Whether the branch that this directive opens is only for other GPU targets.
fn is_for_other_targets(code: &Code, directive: &Range<usize>) -> bool {
    code.text[directive.clone()].contains("__CUDA_ARCH__")
        && code.presence_at(directive.end + 1) == Presence::Never
}

/// The macros that are defined only in such branches.
fn macros_of_other_targets<'c>(codes: &'c [Code]) -> HashSet<&'c str> {
    let (mut lost, mut kept) = (HashSet::new(), HashSet::new());
    for code in codes {
        for (span, _) in code.directives() {
            let Some(name) = capture(regex!(r"^#\s*define\s+(\w+)"), &code.text[span.clone()])
            else {
                continue;
            };
            let opening = code
                .section_at(span.start)
                .start
                .checked_sub(1)
                .and_then(|end| code.directive_before(end));
            match opening.is_some_and(|opening| is_for_other_targets(code, &opening)) {
                true => lost.insert(name),
                false => kept.insert(name),
            };
        }
    }
    &lost - &kept
}

/// The lines of each #if that is all of a function's body, has no #else, and is left out for the target.
fn lines_of_empty_bodies(code: &Code, lost_macros: &HashSet<&str>) -> Vec<usize> {
    let one_macro = regex!(r"^#\s*if(?:def\s+|\s+defined[\s(]*|\s+)(\w+)[\s)]*$");
    let is_empty_body = |span: &Range<usize>| {
        let after = &code.text[code.section_at(span.end).end..];
        let tested = capture(one_macro, &code.text[span.clone()]);
        let before = code.text[..span.start].trim_end().strip_suffix('{');
        before.is_some_and(|head| head.trim_end().ends_with(')'))
            && regex!(r"\A#\s*endif\b.*\s*\}").is_match(after)
            && (is_for_other_targets(code, span)
                || tested.is_some_and(|name| lost_macros.contains(name)))
    };
    code.directives()
        .filter(|(span, keyword)| keyword.starts_with("if") && is_empty_body(span))
        .map(|(span, _)| code.line_at(span.start))
        .collect()
}

fn lines_of_empty_choices(code: &Code, target: Target) -> Vec<usize> {
    let one_target = regex!(
        r"^\s*#\s*(?:el)?if[\s(]+(?:defined[\s(]*__CUDA_ARCH__[\s)]*&&[\s(]*)?__CUDA_ARCH__\s*==\s*(\d+)[\s)]*$"
    );
    let own = (target.capability.0 * 10).to_string();
    // For each #if that is open: its line, and whether each of its branches is for another target.
    let mut open: Vec<(usize, Vec<bool>)> = Vec::new();
    let mut lines = Vec::new();
    for (span, keyword) in code.directives() {
        if keyword.starts_with("if") {
            open.push((code.line_at(span.start), Vec::new()));
        }
        if keyword == "endif" {
            // A lone branch is mostly a workaround for one GPU, which others do not need.
            let is_empty = |(_, branches): &(usize, Vec<bool>)| {
                branches.len() > 1 && !branches.contains(&false)
            };
            lines.extend(open.pop().filter(is_empty).map(|(line, _)| line));
        } else if (keyword.starts_with("if") || keyword.starts_with("el"))
            && let Some((_, branches)) = open.last_mut()
        {
            branches
                .push(capture(one_target, &code.text[span]).is_some_and(|number| number != own));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Capability;

    fn warnings(text: &str) -> usize {
        without_code_for(
            &Sources::of(&[("a.cu", text)]),
            &Version::new(13, 0),
            Capability(90).target(),
        )
        .len()
    }

    #[test]
    fn a_function_that_the_target_leaves_empty_is_reported() {
        let function =
            |test: &str, rest: &str| format!("void f() {{\n{test}\na();\n#endif\n{rest}}}\n");
        assert_eq!(warnings(&function("#if __CUDA_ARCH__ < 700", "")), 1);
        assert_eq!(warnings(&function("#if __CUDA_ARCH__ < 700", "b();")), 0);
        assert_eq!(warnings(&function("#if __CUDA_ARCH__ >= 700", "")), 0);
        let old = "#if __CUDA_ARCH__ < 700\n#define OLD 1\n#endif\n";
        assert_eq!(warnings(&format!("{old}{}", function("#ifdef OLD", ""))), 1);
        assert_eq!(
            warnings(&format!("{old}{}", function("#ifdef DEBUG", ""))),
            0
        );
    }

    #[test]
    fn only_a_choice_with_no_branch_for_the_target_is_reported() {
        let old = "#if __CUDA_ARCH__ == 350\na();\n#elif __CUDA_ARCH__ == 300\nb();\n";
        assert_eq!(warnings(&format!("{old}#endif\n")), 1);
        assert_eq!(warnings(&format!("{old}#else\nc();\n#endif\n")), 0);
        assert_eq!(
            warnings(&format!("{old}#elif __CUDA_ARCH__ == 900\nc();\n#endif\n")),
            0
        );
        assert_eq!(warnings("#if __CUDA_ARCH__ == 350\na();\n#endif\n"), 0);
    }
}
