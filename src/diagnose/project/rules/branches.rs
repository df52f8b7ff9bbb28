//! Code that a change of the GPU target leaves out.

use crate::base::text::capture;
use crate::base::{Target, regex};
use crate::diagnose::Diagnosis;
use crate::diagnose::cause::Cause;
use crate::observe::sources::{Code, Sources};

/// A warning for each #if that chooses among GPU targets, and has no branch for this one.
pub(crate) fn without_code_for(sources: &Sources, target: Target) -> Vec<Diagnosis> {
    let mut found = Vec::new();
    for code in sources.code(None) {
        let name = code.file.path.file_name().unwrap_or_default();
        for line in lines_of_empty_choices(&code, target) {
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
        without_code_for(&Sources::of(&[("a.cu", text)]), Capability(90).target()).len()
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
