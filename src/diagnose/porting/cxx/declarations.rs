//! Parses the declarations of variables and parameters.

use super::Program;
use super::parser::Parser;
use super::tokens::Tokens;
use super::tree::{Expression, Form, Type, Variable};

const INTEGERS: &[&str] = &[
    "int",
    "unsigned",
    "signed",
    "long",
    "auto",
    "size_t",
    "ptrdiff_t",
    "uint",
    "ulong",
    "int32_t",
    "uint32_t",
    "int64_t",
    "uint64_t",
];
const OTHER_BUILT_IN: &[&str] = &[
    "void", "bool", "char", "short", "float", "double", "half", "uchar", "ushort", "int8_t",
    "uint8_t", "int16_t", "uint16_t",
];
const QUALIFIERS: &[&str] = &[
    "const",
    "constexpr",
    "volatile",
    "static",
    "extern",
    "register",
    "inline",
    "typename",
    "struct",
    "__restrict__",
    "__restrict",
    "__shared__",
    "__constant__",
    "__device__",
    "__host__",
    "__global__",
    "__forceinline__",
    "__inline__",
    "__noinline__",
];
/// Parentheses follow these words, though they name no function.
pub(super) const ATTRIBUTES: &[&str] = &[
    "__attribute__",
    "__align__",
    "alignas",
    "__launch_bounds__",
    "__declspec",
    "decltype",
    "noexcept",
    "throw",
    "_Pragma",
];

pub(super) fn is_built_in_type(word: &str) -> bool {
    INTEGERS.contains(&word) || OTHER_BUILT_IN.contains(&word)
}

/// Tells whether a word can only be a part of a type, or a qualifier of a function.
pub(super) fn is_specifier(word: &str) -> bool {
    is_built_in_type(word) || QUALIFIERS.contains(&word)
}

impl Type {
    /// Reads a type from its tokens. Those inside a template's arguments are passed over.
    pub(crate) fn of(program: &Program, tokens: Tokens) -> Self {
        let mut kind = Self::default();
        let mut is_narrow = false;
        let mut index = tokens.start;
        while index < tokens.end {
            let word = program.text(index);
            kind.is_integer |= INTEGERS.contains(&word);
            is_narrow |= OTHER_BUILT_IN.contains(&word);
            kind.is_const |= matches!(word, "const" | "constexpr") && !kind.is_pointer;
            kind.is_pointer |= word == "*";
            kind.is_reference |= matches!(word, "&" | "&&");
            kind.is_shared |= word == "__shared__";
            kind.is_volatile |= word == "volatile";
            index = program.after_angles(index).unwrap_or(program.after(index));
        }
        kind.is_built_in = kind.is_integer || is_narrow;
        kind.is_integer &= !is_narrow && !kind.is_pointer;
        kind
    }
}

impl Parser<'_> {
    pub(super) fn is_at_declaration(&self) -> bool {
        !self.variables.contains(self.peek()) && self.first_declared_name().is_some()
    }

    /// Finds the name in `const a::b<c> *name`. An expression never has two names in a row.
    fn first_declared_name(&self) -> Option<usize> {
        let (mut index, mut names) = (self.at, 0);
        loop {
            let text = self.text(index);
            if ATTRIBUTES.contains(&text) {
                names += 1;
                index = self.program.after(index + 1);
            } else if index < self.end && self.program.is_word(index) {
                names += usize::from(self.program.text_before(index) != "::" || names == 0);
                let ends_name = ["=", ";", ",", "(", "[", "{", ""].contains(&self.text(index + 1));
                if ends_name {
                    let is_declared = names > 1 && !is_specifier(text);
                    return (is_declared && self.program.text_before(index) != "::")
                        .then_some(index);
                }
                index = self.program.after_angles(index + 1).unwrap_or(index + 1);
            } else if text == "::" || (names > 0 && matches!(text, "*" | "&" | "&&")) {
                index += 1;
            } else {
                return None;
            }
        }
    }

    /// Reads `int a = 1, *b`, without the `;`.
    pub(crate) fn declaration(&mut self) -> Option<Vec<Variable>> {
        let name = self.first_declared_name()?;
        let mut before_name = (self.at..name).rev().take_while(|&index| {
            matches!(
                self.text(index),
                "*" | "&" | "&&" | "const" | "__restrict__"
            )
        });
        let first_mark = before_name.by_ref().filter(|&it| !self.program.is_word(it));
        let specifiers = self.at..first_mark.last().unwrap_or(name);
        let base = Type::of(self.program, specifiers.clone());
        self.at = specifiers.end;
        let mut variables = vec![self.declarator(base, &specifiers)?];
        while self.eat(",") {
            variables.push(self.declarator(base, &specifiers)?);
        }
        Some(variables)
    }

    fn declarator(&mut self, mut kind: Type, specifiers: &Tokens) -> Option<Variable> {
        while matches!(self.peek(), "*" | "&" | "&&") || QUALIFIERS.contains(&self.peek()) {
            kind.is_pointer |= self.peek() == "*";
            kind.is_reference |= self.peek().starts_with('&');
            self.advance();
        }
        let name = self.is_at_word().then(|| self.advance())?;
        self.variables.insert(self.text(name));
        while self.peek() == "[" {
            kind.is_array = true;
            self.skip_group()?;
        }
        kind.is_integer &= !kind.is_pointer && !kind.is_array;
        let initial = match self.peek() {
            "=" => {
                self.advance();
                Some(self.assignment()?)
            }
            bracket @ ("(" | "{") => {
                let start = self.at;
                let form = Form::List(self.inside(bracket, Self::list)?);
                let tokens = start..self.at;
                Some(Expression { tokens, form })
            }
            _ => None,
        };
        Some(Variable {
            name,
            kind,
            specifiers: specifiers.clone(),
            initial,
        })
    }

    /// Reads a list of parameters. One that has no name, or cannot be read, is `None`.
    pub(crate) fn parameters(mut self) -> Vec<Option<Variable>> {
        let (mut parameters, end) = (Vec::new(), self.end);
        while self.at < end {
            let mut comma = self.at;
            while comma < end && self.program.text(comma) != "," {
                let after_angles = self.program.after_angles(comma);
                comma = after_angles.unwrap_or(self.program.after(comma));
            }
            self.end = comma.min(end);
            parameters.push(self.declaration().and_then(|mut found| found.pop()));
            self.at = comma + 1;
        }
        parameters
    }
}
