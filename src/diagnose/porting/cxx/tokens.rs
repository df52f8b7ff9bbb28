//! Splits a file's code into tokens.

use std::borrow::Cow;
use std::ops::Range;

use crate::diagnose::porting::syntax::Span;
use crate::observe::sources::{Code, Presence};

/// A range of indices into the program's tokens.
pub(crate) type Tokens = Range<usize>;

/// This made-up operator joins the alternatives of a macro that has several definitions.
pub(crate) const EITHER: &str = "@";
/// This made-up token marks a function whose braces depend on an `#if`.
pub(crate) const DOUBT: &str = "@@";

/// The longer operators come first, so that the first match is the longest.
const OPERATORS: &[&str] = &[
    "<<<", ">>>", "<<=", ">>=", "...", "::", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=",
    "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "##",
];

/// A byte in one of the program's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Place {
    pub file: usize,
    pub offset: usize,
}

#[derive(Clone)]
pub(crate) struct Token<'a> {
    pub text: Cow<'a, str>,
    /// This is where the token is spelled, which may be in a macro's definition.
    pub place: Place,
    /// This is the file whose code the token is part of.
    pub file: usize,
    /// In that file, this is the token itself, or the whole use of the macro that produced it.
    pub written: Span,
    /// Two tokens of a file have the same section if the same `#if` branch holds both.
    pub section: usize,
    /// This is the use of a macro whose definition holds the token.
    pub expansion: Option<usize>,
    /// This is true for the tokens of a macro's definition, and for those of its arguments.
    pub is_expanded: bool,
}

/// Returns the tokens of the lines that may be compiled, without the directives.
pub(super) fn of_file<'a>(code: &'a Code<'a>, file: usize) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    let (mut depth, mut depths_at_ifs) = (0, Vec::new());
    let mut start = 0;
    for (directive, keyword) in code.directives() {
        let part = of_live_span(code, file, start..directive.start);
        depth += part.iter().map(change_of_depth).sum::<isize>();
        tokens.extend(part);
        start = directive.end;
        match (keyword, depths_at_ifs.last()) {
            ("if" | "ifdef" | "ifndef", _) => depths_at_ifs.push(depth),
            ("endif", _) => drop(depths_at_ifs.pop()),
            ("else" | "elif", Some(&outside)) if is_live(code, start + 1) => {
                balance_braces(&mut tokens, depth - outside);
                depth = outside;
            }
            _ => {}
        }
    }
    tokens.extend(of_live_span(code, file, start..code.text.len()));
    tokens
}

fn is_live(code: &Code, offset: usize) -> bool {
    code.presence_at(offset) != Presence::Never
}

fn of_live_span<'a>(code: &'a Code<'a>, file: usize, span: Span) -> Vec<Token<'a>> {
    match is_live(code, span.end) {
        true => of_span(code, file, span),
        false => Vec::new(),
    }
}

fn change_of_depth(token: &Token) -> isize {
    isize::from(token.text == "{") - isize::from(token.text == "}")
}

/// Undoes the braces that one branch of an `#if` left open, since the next branch opens its own.
fn balance_braces(tokens: &mut Vec<Token>, left_open: isize) {
    let Some(last) = tokens.last().filter(|_| left_open != 0).cloned() else {
        return;
    };
    let brace = if left_open > 0 { "}" } else { "{" };
    let braces = std::iter::repeat_n(brace, left_open.unsigned_abs());
    let texts = [DOUBT].into_iter().chain(braces).chain([DOUBT]);
    tokens.extend(texts.map(|text| last.spelled(text)));
}

/// Returns the tokens of a span that no directive interrupts.
pub(super) fn of_span<'a>(code: &'a Code<'a>, file: usize, span: Span) -> Vec<Token<'a>> {
    let section = code.section_at(span.end).start;
    let mut tokens = Vec::new();
    let mut offset = span.start;
    while offset < span.end {
        let rest = &code.text[offset..span.end];
        let text = &rest[..length_of_token(rest)];
        if !text.starts_with(|c: char| c.is_whitespace() || c == '\\') {
            tokens.push(Token {
                text: text.into(),
                place: Place { file, offset },
                file,
                written: offset..offset + text.len(),
                section,
                expansion: None,
                is_expanded: false,
            });
        }
        offset += text.len();
    }
    tokens
}

fn length_of_token(text: &str) -> usize {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let bytes = text.as_bytes();
    let run_from = |start: usize, belongs: &dyn Fn(usize) -> bool| {
        let end = (start..bytes.len()).find(|&at| !belongs(at));
        end.unwrap_or(bytes.len())
    };
    match *bytes {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => run_from(1, &|at| match bytes[at] {
            b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E' | b'p' | b'P'),
            byte => is_in_word(byte) || byte == b'.' || byte == b'\'',
        }),
        [first, ..] if is_in_word(first) => run_from(1, &|at| is_in_word(bytes[at])),
        [b' ', ..] => run_from(1, &|at| bytes[at] == b' '),
        // The inside of a literal has been blanked.
        [quote @ (b'"' | b'\''), ..] => {
            let end = run_from(1, &|at| bytes[at] == b' ');
            end + usize::from(bytes.get(end) == Some(&quote))
        }
        _ => OPERATORS
            .iter()
            .find(|operator| text.starts_with(**operator))
            .map_or(1, |operator| operator.len()),
    }
}

impl<'a> Token<'a> {
    /// Returns a made-up token at the same place, which no edit may touch.
    pub(crate) fn spelled(&self, text: impl Into<Cow<'a, str>>) -> Self {
        Self {
            text: text.into(),
            is_expanded: true,
            ..self.clone()
        }
    }
}
