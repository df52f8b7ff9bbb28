//! Reads a project's functions as statements and expressions, with the project's macros expanded.
//!
//! The reader has no compiler's help, so it does not know every type. It marks what it cannot
//! read, and the analysis that uses it must assume the worst of such code.

mod declarations;
mod expressions;
mod macros;
mod outline;
mod parser;
mod statements;
mod tokens;
mod tree;
mod units;

use rustc_hash::FxHashSet;

pub(super) use expressions::ASSIGNMENTS;
pub(super) use macros::{Expansion, Macros};
pub(super) use outline::{Function, Outline, Role, Signature};
pub(super) use parser::Parser;
pub(super) use tokens::{DOUBT, EITHER, Place, Token, Tokens};
pub(super) use tree::*;
pub(super) use units::Units;

use super::syntax::Span;
use crate::observe::sources::{Code, Headers};

/// All of a project's C++ and CUDA files, as one list of tokens.
pub(super) struct Program<'a> {
    pub codes: Vec<&'a Code<'a>>,
    pub units: Units,
    pub macros: Macros<'a>,
    pub tokens: Vec<Token<'a>>,
    pub expansions: Vec<Expansion>,
    /// The files whose macros expand to more than can be read in good time.
    unread: FxHashSet<usize>,
    /// For each opening bracket, this holds the index of the bracket that closes it.
    closers: Vec<Option<usize>>,
}

impl<'a> Program<'a> {
    /// `headers` must list the same files as `codes`, in the same order.
    pub(super) fn read(codes: Vec<&'a Code<'a>>, headers: &Headers) -> Self {
        let mut program = Self {
            units: Units::of(&codes, headers),
            macros: Macros::of(&codes),
            codes,
            tokens: Vec::new(),
            expansions: Vec::new(),
            unread: FxHashSet::default(),
            closers: Vec::new(),
        };
        for file in 0..program.codes.len() {
            if !program.codes[file].file.is_c() {
                program.read_file(file);
            }
        }
        program
    }

    fn read_file(&mut self, file: usize) {
        let written = tokens::of_file(self.codes[file], file);
        let expanded = self
            .macros
            .expand(written, file, &self.units, &mut self.expansions);
        let Some(tokens) = expanded else {
            self.unread.insert(file);
            return;
        };
        let first = self.tokens.len();
        self.tokens.extend(tokens);
        self.closers.resize(self.tokens.len(), None);
        let mut open: [Vec<usize>; 3] = Default::default();
        for (index, token) in self.tokens.iter().enumerate().skip(first) {
            if let Some(kind) = ["(", "[", "{"].iter().position(|it| *it == token.text) {
                open[kind].push(index);
            } else if let Some(kind) = [")", "]", "}"].iter().position(|it| *it == token.text)
                && let Some(opening) = open[kind].pop()
            {
                self.closers[opening] = Some(index);
            }
        }
    }

    /// Tells whether a file that is compiled together with this one could not be read.
    pub(super) fn is_cut_short(&self, file: usize) -> bool {
        let mut unread = self.unread.iter();
        unread.any(|&other| self.units.are_together(file, other))
    }

    /// Returns a token's text, or "" for an index that is out of range.
    pub(super) fn text(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| &token.text)
    }

    pub(super) fn text_before(&self, index: usize) -> &str {
        self.text(index.wrapping_sub(1))
    }

    pub(super) fn texts(&self, tokens: Tokens) -> impl Iterator<Item = &str> + Clone {
        tokens.map(|index| self.text(index))
    }

    pub(super) fn is_word(&self, index: usize) -> bool {
        self.text(index)
            .starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
    }

    /// Returns the index of the bracket that closes the one at `opening`.
    fn closer(&self, opening: usize) -> Option<usize> {
        *self.closers.get(opening)?
    }

    /// Returns the index after a token, or after the whole group if the token opens one.
    pub(super) fn after(&self, index: usize) -> usize {
        self.closer(index).unwrap_or(index) + 1
    }

    /// Lists the tokens of a range that are outside all brackets, and the opening brackets.
    pub(super) fn outermost(&self, tokens: Tokens) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(tokens.start), |&index| Some(self.after(index)))
            .take_while(move |index| *index < tokens.end)
    }

    /// Returns the index after the `>` that matches the `<` at `opening`.
    pub(super) fn after_angles(&self, opening: usize) -> Option<usize> {
        const LONGEST: usize = 200;
        if self.text(opening) != "<" {
            return None;
        }
        let mut depth = 0;
        for index in self.outermost(opening..self.tokens.len()).take(LONGEST) {
            match self.text(index) {
                "<" => depth += 1,
                closers @ (">" | ">>" | ">>>") if closers.len() <= depth => depth -= closers.len(),
                ";" | "{" | "}" | ")" | "]" | "&&" | "||" | "?" => return None,
                _ => {}
            }
            if depth == 0 {
                return Some(index + 1);
            }
        }
        None
    }

    /// Returns where some tokens are written, unless a macro produces them together with others.
    pub(super) fn source_of(&self, tokens: &Tokens) -> Option<Span> {
        let first = self.tokens.get(tokens.start)?;
        let last = self.tokens.get(tokens.end.checked_sub(1)?)?;
        let shares_macro = |neighbour: usize, token: &Token| {
            self.tokens.get(neighbour).is_some_and(|other| {
                other.file == token.file
                    && other.written.start < token.written.end
                    && token.written.start < other.written.end
            })
        };
        let is_whole = !shares_macro(tokens.start.wrapping_sub(1), first)
            && !shares_macro(tokens.end, last)
            && first.section == last.section
            && first.written.start < last.written.end;
        is_whole.then_some(first.written.start..last.written.end)
    }
}
