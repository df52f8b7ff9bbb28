//! Parses expressions.

use super::declarations::{is_built_in_type, is_specifier};
use super::parser::Parser;
use super::tokens::{EITHER, Tokens};
use super::tree::{Expression, Form, Type};

/// The binary operators are listed from the loosest binding to the tightest.
const LEVELS: &[&[&str]] = &[
    &[EITHER],
    &["||", "or"],
    &["&&", "and"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
pub(crate) const ASSIGNMENTS: &[&str] = &[
    "=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=",
];

impl Parser<'_> {
    fn since(&self, start: usize, form: Form) -> Expression {
        Expression {
            tokens: start..self.at,
            form,
        }
    }

    pub(super) fn expression(&mut self) -> Option<Expression> {
        self.nested(|parser| {
            let start = parser.at;
            let mut left = parser.assignment()?;
            while parser.peek() == "," {
                parser.deepen()?;
                let comma = parser.advance();
                let form = Form::Binary(left.into(), comma, parser.assignment()?.into());
                left = parser.since(start, form);
            }
            Some(left)
        })
    }

    /// Reads expressions that commas separate, up to the end of their brackets.
    pub(super) fn list(&mut self) -> Option<Vec<Expression>> {
        let mut items = Vec::new();
        while self.at < self.end {
            items.push(self.assignment()?);
            if !self.eat(",") {
                break;
            }
        }
        Some(items)
    }

    /// Reads an expression that has no comma outside its brackets.
    pub(crate) fn assignment(&mut self) -> Option<Expression> {
        self.nested(|parser| {
            let start = parser.at;
            let left = parser.binary(0)?;
            let form = if parser.eat("?") {
                let first = parser.expression()?;
                parser.expect(":")?;
                Form::Choice(Box::new([left, first, parser.assignment()?]))
            } else if ASSIGNMENTS.contains(&parser.peek()) {
                let operator = parser.advance();
                Form::Assignment(left.into(), operator, parser.assignment()?.into())
            } else {
                return Some(left);
            };
            Some(parser.since(start, form))
        })
    }

    fn binary(&mut self, loosest: usize) -> Option<Expression> {
        let start = self.at;
        let mut left = self.unary()?;
        while let Some(level) = LEVELS.iter().position(|it| it.contains(&self.peek()))
            && level >= loosest
        {
            self.deepen()?;
            let operator = self.advance();
            let right = self.nested(|parser| parser.binary(level + 1))?;
            left = self.since(start, Form::Binary(left.into(), operator, right.into()));
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        let start = self.at;
        let form = match self.peek() {
            "+" | "-" | "!" | "not" | "~" | "*" | "&" | "++" | "--" => {
                Form::Unary(self.advance(), self.nested(Self::unary)?.into())
            }
            "sizeof" | "alignof" => {
                self.advance();
                if self.peek() == "(" {
                    self.skip_group()?;
                } else {
                    self.nested(Self::unary)?;
                }
                Form::Literal(None)
            }
            "(" if self.is_at_cast() => {
                let kind = Type::of(self.program, self.skip_group()?);
                Form::Cast(kind, self.nested(Self::unary)?.into())
            }
            _ => return self.postfix(),
        };
        Some(self.since(start, form))
    }

    fn is_at_cast(&self) -> bool {
        let Some(closer) = self.program.closer(self.at) else {
            return false;
        };
        let (first, last, next) = (self.text(self.at + 1), self.text(closer - 1), closer + 1);
        let is_in_type = |index: usize| {
            self.program.is_word(index) || matches!(self.text(index), "::" | "*" | "&")
        };
        if matches!(last, "*" | "&") || (is_specifier(first) && self.text(self.at + 2) != "(") {
            return true;
        }
        let is_type_name = (self.at + 1..closer).all(is_in_type)
            && !(self.at + 1..closer).any(|it| matches!(self.text(it), "*" | "&"))
            && !self.variables.contains(first);
        let starts_operand = self
            .text(next)
            .starts_with(|c: char| c.is_ascii_alphanumeric() || "_(~".contains(c));
        is_type_name && (starts_operand || self.text(next) == "&")
    }

    fn postfix(&mut self) -> Option<Expression> {
        let start = self.at;
        let mut operand = self.primary()?;
        loop {
            let (opening, is_name) = (self.at, matches!(operand.form, Form::Name(_)));
            let form = match self.peek() {
                bracket @ ("(" | "{") if bracket == "(" || is_name => Form::Call {
                    callee: operand.into(),
                    opening,
                    arguments: self.inside(bracket, Self::list)?,
                },
                "[" => Form::Index(operand.into(), self.inside("[", Self::expression)?.into()),
                "." | "->" => {
                    self.advance();
                    Form::Member(operand.into(), self.name()?)
                }
                "++" | "--" => Form::Unary(self.advance(), operand.into()),
                _ => return Some(operand),
            };
            self.deepen()?;
            operand = self.since(start, form);
        }
    }

    fn primary(&mut self) -> Option<Expression> {
        let start = self.at;
        let form = match self.peek() {
            "(" => self.inside("(", Self::expression)?.form,
            "{" => Form::List(self.inside("{", Self::list)?),
            "[" => self.lambda()?,
            "static_cast" | "reinterpret_cast" | "const_cast" => {
                self.at = self.program.after_angles(start + 1)?;
                self.cast_to(start + 2..self.at - 1)?
            }
            word if is_built_in_type(word) => {
                self.advance();
                self.cast_to(start..start + 1)?
            }
            text if text.starts_with(['"', '\'']) => {
                self.advance();
                while self.peek().starts_with('"') {
                    self.advance();
                }
                Form::Literal(None)
            }
            text if text
                .trim_start_matches('.')
                .starts_with(|c: char| c.is_ascii_digit()) =>
            {
                self.advance();
                Form::Literal(integer(text))
            }
            _ => Form::Name(self.name()?),
        };
        Some(self.since(start, form))
    }

    fn cast_to(&mut self, kind: Tokens) -> Option<Form> {
        let operand = self.inside("(", Self::expression)?;
        Some(Form::Cast(Type::of(self.program, kind), operand.into()))
    }

    fn lambda(&mut self) -> Option<Form> {
        let start = self.at;
        while !matches!(self.peek(), "{" | ";" | "") {
            self.at = self.program.after(self.at).min(self.end);
        }
        let head = start..self.at;
        (self.peek() == "{").then(|| Form::Lambda(head, self.statement().into()))
    }

    /// Reads a name such as `a::b<c>::d<e>`, and returns its last part.
    fn name(&mut self) -> Option<usize> {
        self.eat("::");
        loop {
            let _ = self.eat("template") || self.eat("typename");
            let name = self.is_at_word().then(|| self.advance())?;
            self.at = self.after_template_arguments(name).unwrap_or(self.at);
            if !self.eat("::") {
                return Some(name);
            }
        }
    }

    /// In `a < b > (c)`, the `<` opens a template's arguments unless `a` is a variable.
    fn after_template_arguments(&self, name: usize) -> Option<usize> {
        let is_coordinate = matches!(self.text(name), "x" | "y" | "z" | "w");
        if is_coordinate || self.variables.contains(self.text(name)) {
            return None;
        }
        let after = self.program.after_angles(name + 1)?;
        matches!(self.text(after), "(" | "::" | "{").then_some(after)
    }
}

fn integer(literal: &str) -> Option<i64> {
    let digits = literal.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hexadecimal) => i64::from_str_radix(hexadecimal, 16).ok(),
        None if digits.starts_with('0') => i64::from_str_radix(digits, 8).ok(),
        None => digits.parse().ok(),
    }
}
