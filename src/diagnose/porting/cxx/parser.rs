//! Holds the parser's position. The grammar is in statements.rs, declarations.rs and expressions.rs.

use rustc_hash::FxHashSet;

use super::Program;
use super::tokens::Tokens;

/// No tree is deeper than this, so that nothing which walks one can overflow the stack.
const DEEPEST: usize = 120;

pub(crate) struct Parser<'p> {
    pub(super) program: &'p Program<'p>,
    pub(super) at: usize,
    pub(super) end: usize,
    /// These names are known to be variables, so they are not types or templates.
    pub(super) variables: FxHashSet<&'p str>,
    depth: usize,
}

impl<'p> Parser<'p> {
    pub(crate) fn new(program: &'p Program<'p>, tokens: Tokens) -> Self {
        Self {
            program,
            at: tokens.start,
            end: tokens.end,
            variables: FxHashSet::default(),
            depth: 0,
        }
    }

    /// Returns the next token's text, or "" at the end.
    pub(super) fn peek(&self) -> &'p str {
        self.text(self.at)
    }

    pub(super) fn text(&self, index: usize) -> &'p str {
        match index < self.end {
            true => self.program.text(index),
            false => "",
        }
    }

    pub(super) fn is_at_word(&self) -> bool {
        self.at < self.end && self.program.is_word(self.at)
    }

    /// Steps over the next token, and returns its index.
    pub(super) fn advance(&mut self) -> usize {
        self.at += 1;
        self.at - 1
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek() == text;
        self.at += usize::from(is_next);
        is_next
    }

    pub(super) fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    /// Steps over the bracketed group that comes next, and returns what is inside it.
    pub(super) fn skip_group(&mut self) -> Option<Tokens> {
        let closer = self.program.closer(self.at).filter(|it| *it < self.end)?;
        let inside = self.at + 1..closer;
        self.at = closer + 1;
        Some(inside)
    }

    /// Reads the group that `bracket` opens. `read` must use up all that is inside it.
    pub(super) fn inside<T>(
        &mut self,
        bracket: &str,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let inside = (self.peek() == bracket).then(|| self.skip_group())??;
        let outside = (self.at, self.end);
        (self.at, self.end) = (inside.start, inside.end);
        let found = read(self).filter(|_| self.at == self.end);
        (self.at, self.end) = outside;
        found
    }

    /// Reads one level further down the tree.
    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let depth = self.depth;
        let found = self.deepen().and_then(|()| read(self));
        self.depth = depth;
        found
    }

    /// Counts a level that a chain such as `a + b + c` adds. The enclosing `nested` takes it back.
    pub(super) fn deepen(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth <= DEEPEST).then_some(())
    }
}
