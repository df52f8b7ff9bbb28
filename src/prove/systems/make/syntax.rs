//! What a makefile says, as makefile-lossless parses it.

use std::ops::{Range, RangeInclusive};

use makefile_lossless::{Makefile, MakefileVariant, TextRange, VariableDefinition};

use crate::prove::systems::BuildFile;

/// A statement that gives a variable its value, or adds to it.
#[derive(Clone)]
pub(super) struct Assignment {
    pub lines: RangeInclusive<usize>,
    pub name: String,
    pub value: String,
    /// It adds, by `+=` or by naming the variable itself.
    pub adds: bool,
    pub is_override: bool,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Plain,
    /// As in `debug: FLAGS += -G`.
    ForOneTarget,
    /// From `define` to `endef`.
    Block,
}

pub(super) struct Syntax {
    pub assignments: Vec<Assignment>,
    /// In bytes of the file.
    pub comments: Vec<Range<usize>>,
}

impl Syntax {
    /// What cannot be parsed is left out, and so is never edited.
    pub(super) fn of(file: &BuildFile) -> Self {
        let tree = Makefile::parse_with_variant(&file.text, MakefileVariant::GNUMake).tree();
        let definitions = tree.variable_definitions();
        Self {
            assignments: definitions.filter_map(|it| assignment(file, &it)).collect(),
            comments: tree.comment_ranges().map(bytes).collect(),
        }
    }
}

fn bytes(range: TextRange) -> Range<usize> {
    range.into()
}

fn assignment(file: &BuildFile, definition: &VariableDefinition) -> Option<Assignment> {
    let form = if definition.is_define() {
        Form::Block
    } else if definition.is_target_specific() {
        Form::ForOneTarget
    } else {
        Form::Plain
    };
    // `export NAME` has no operator, and assigns nothing.
    let operator = definition.assignment_operator();
    if operator.is_none() && form != Form::Block {
        return None;
    }
    let name = definition.name()?;
    let value = definition
        .value_for(MakefileVariant::GNUMake)
        .unwrap_or_default();
    let names_itself = [format!("$({name})"), format!("${{{name}}}")]
        .iter()
        .any(|reference| value.contains(reference));
    Some(Assignment {
        lines: file.lines_of(bytes(definition.text_range())),
        adds: operator.as_deref() == Some("+=") || names_itself,
        is_override: definition.is_override(),
        value: value.trim().into(),
        name,
        form,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_is_no_assignment_and_a_comment_is_no_value() {
        let text = "export SM ?= 35 # Kepler\nFLAGS := $(FLAGS) \\\n  -O2\nexport FLAGS\n\
            debug: FLAGS += -G\napp:\n\tSM=20 ./build\ndefine RULE\nSM = 10\nendef\n";
        let file = BuildFile::new("Makefile".into(), text.into());
        let syntax = Syntax::of(&file);
        let found: Vec<_> = (syntax.assignments.iter())
            .map(|it| (it.lines.clone(), it.value.as_str(), it.adds, it.form))
            .collect();
        assert_eq!(
            found,
            [
                (1..=1, "35", false, Form::Plain),
                (2..=3, "$(FLAGS) -O2", true, Form::Plain),
                (5..=5, "-G", true, Form::ForOneTarget),
                (8..=10, "SM = 10", false, Form::Block),
            ]
        );
        assert_eq!(&text[syntax.comments[0].clone()], "# Kepler");
    }
}
