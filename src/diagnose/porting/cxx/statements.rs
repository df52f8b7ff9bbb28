//! Parses statements.

use super::parser::Parser;
use super::tree::{Expression, If, Kind, Loop, Statement, Variable};

impl Parser<'_> {
    /// Reads a function's body, in which the parameters are known as variables.
    pub(crate) fn body(mut self, parameters: &[Variable]) -> Statement {
        let names = parameters.iter().map(|it| self.program.text(it.name));
        self.variables.extend(names);
        self.statement()
    }

    pub(super) fn statement(&mut self) -> Statement {
        let start = self.at;
        let kind = self.nested(Self::kind_of_statement).unwrap_or_else(|| {
            self.at = self.end_of_unreadable(start);
            Kind::Unreadable
        });
        Statement {
            tokens: start..self.at,
            kind,
        }
    }

    /// An unreadable statement ends at a `;` or a block, unless what follows may still belong to it.
    /// A part that was cut off would seem to run for all lanes.
    fn end_of_unreadable(&self, start: usize) -> usize {
        let (mut has_do, may_branch) = (false, !self.text(start).contains("asm"));
        for index in self.program.outermost(start..self.end) {
            let (text, after) = (self.text(index), self.program.after(index).min(self.end));
            has_do |= text == "do";
            let goes_on = match self.text(after) {
                "else" => may_branch,
                "while" => has_do,
                "{" | "" => false,
                _ => text == "{" && !self.program.is_word(after),
            };
            // What the parser has already passed is never read again.
            if matches!(text, ";" | "{") && !goes_on && after >= self.at {
                return after;
            }
        }
        self.end.max(start)
    }

    fn kind_of_statement(&mut self) -> Option<Kind> {
        let simple = match self.peek() {
            "{" => return self.block().map(Kind::Block),
            "if" => return self.if_statement(),
            "for" => return self.for_loop(),
            "while" => return self.while_loop(),
            "do" => return self.do_loop(),
            "switch" => return self.switch(),
            "case" | "default" => return self.skip_through(":", Kind::Case),
            "goto" => return self.skip_through(";", Kind::Goto),
            "typedef" | "using" | "static_assert" => return self.skip_through(";", Kind::Empty),
            "_Pragma" => return self.pragma(),
            "" | "else" | "asm" | "__asm__" | "__asm" | "try" | "catch" => return None,
            _ if self.is_at_word() && self.text(self.at + 1) == ":" => {
                return self.skip_through(":", Kind::Goto);
            }
            ";" => Kind::Empty,
            "break" => self.keyword(Kind::Break),
            "continue" => self.keyword(Kind::Continue),
            "return" => {
                self.advance();
                Kind::Return(self.expression_before(";")?)
            }
            _ if self.is_at_declaration() => Kind::Declaration(self.declaration()?),
            _ => Kind::Expression(self.expression()?),
        };
        self.expect(";").map(|()| simple)
    }

    fn keyword(&mut self, kind: Kind) -> Kind {
        self.advance();
        kind
    }

    fn skip_through(&mut self, last: &str, kind: Kind) -> Option<Kind> {
        while ![last, ";", ""].contains(&self.peek()) {
            self.at = self.program.after(self.at).min(self.end);
        }
        self.expect(last).map(|()| kind)
    }

    fn pragma(&mut self) -> Option<Kind> {
        self.advance();
        self.skip_group()?;
        self.nested(Self::kind_of_statement)
    }

    fn block(&mut self) -> Option<Vec<Statement>> {
        self.inside("{", |parser| {
            let mut statements = Vec::new();
            while parser.at < parser.end {
                statements.push(parser.statement());
            }
            Some(statements)
        })
    }

    /// Reads an expression unless `end` comes first. The outer `None` is a failure.
    fn expression_before(&mut self, end: &str) -> Option<Option<Expression>> {
        match self.peek() == end {
            true => Some(None),
            false => self.expression().map(Some),
        }
    }

    /// Reads the statement that an `if` or a loop controls. A label there would hide the real one.
    fn controlled(&mut self) -> Option<Statement> {
        let statement = self.statement();
        if matches!(statement.kind, Kind::Case | Kind::Goto)
            && self.program.text_before(self.at) == ":"
        {
            return None;
        }
        Some(statement)
    }

    fn if_statement(&mut self) -> Option<Kind> {
        self.advance();
        let is_constexpr = self.eat("constexpr");
        let condition = self.inside("(", Self::expression)?;
        let then = self.controlled()?;
        let otherwise = match self.eat("else") {
            true => Some(self.controlled()?),
            false => None,
        };
        Some(Kind::If(Box::new(If {
            condition,
            is_constexpr,
            then,
            otherwise,
        })))
    }

    fn for_loop(&mut self) -> Option<Kind> {
        self.advance();
        let (start, condition, step) = self.inside("(", |parser| {
            let start = parser.statement();
            let condition = parser.expression_before(";")?;
            parser.expect(";")?;
            Some((start, condition, parser.expression_before("")?))
        })?;
        Some(Kind::Loop(Box::new(Loop {
            start: Some(start),
            condition,
            step,
            body: self.controlled()?,
        })))
    }

    fn while_loop(&mut self) -> Option<Kind> {
        self.advance();
        let condition = self.inside("(", Self::expression)?;
        Some(plain_loop(condition, self.controlled()?))
    }

    fn do_loop(&mut self) -> Option<Kind> {
        self.advance();
        let body = self.controlled()?;
        self.expect("while")?;
        let condition = self.inside("(", Self::expression)?;
        self.expect(";")?;
        Some(plain_loop(condition, body))
    }

    fn switch(&mut self) -> Option<Kind> {
        self.advance();
        let subject = self.inside("(", Self::expression)?;
        Some(Kind::Switch(subject, self.block()?))
    }
}

fn plain_loop(condition: Expression, body: Statement) -> Kind {
    Kind::Loop(Box::new(Loop {
        start: None,
        condition: Some(condition),
        step: None,
        body,
    }))
}
