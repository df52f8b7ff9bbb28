//! Just enough of C++'s syntax to tell a call from a declaration. All text here is blanked code.

use std::ops::Range;

use crate::base::regex;
use crate::observe::sources::{Code, Presence};

pub(super) type Span = Range<usize>;

/// No search for a bracket or for a statement's start looks at more bytes than this.
pub(super) const FARTHEST: usize = 20_000;

/// An identifier in a file.
#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub code: &'a Code<'a>,
    pub start: usize,
    pub text: &'a str,
}

pub(super) fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The identifier that a text ends with, or "".
pub(super) fn last_word(text: &str) -> &str {
    &text[text.trim_end_matches(is_word_character).len()..]
}

/// Every identifier of a file, whether or not its line is compiled.
pub(super) fn words<'a>(code: &'a Code<'a>) -> impl Iterator<Item = Word<'a>> {
    words_in(code, 0..code.text.len())
}

pub(super) fn words_in<'a>(
    code: &'a Code<'a>,
    span: Span,
) -> impl Iterator<Item = Word<'a>> + Clone {
    let mut next = span.start;
    code.text[span]
        .split(|c| !is_word_character(c))
        .filter_map(move |text| {
            let start = next;
            next += text.len() + 1;
            (!text.is_empty()).then_some(Word { code, start, text })
        })
}

/// The offset of the first bracket from `from` on that closes one which was opened before.
pub(super) fn closing(text: &str, from: usize, [open, close]: [u8; 2]) -> Option<usize> {
    let mut depth = 0;
    let distance = text[from..].bytes().take(FARTHEST).position(|byte| {
        depth += i32::from(byte == open) - i32::from(byte == close);
        depth < 0
    })?;
    Some(from + distance)
}

/// Whether an offset is outside all braces.
pub(super) fn is_at_file_scope(code: &Code, offset: usize) -> bool {
    let braces = code.text[..offset].match_indices(['{', '}']);
    let compiled = braces.filter(|(at, _)| code.presence_at(*at) != Presence::Never);
    compiled
        .map(|(_, brace)| if brace == "{" { 1 } else { -1 })
        .sum::<i32>()
        <= 0
}

/// Returns the offset of the bracket that is still open at `before`.
fn opening(text: &str, before: usize, [open, close]: [u8; 2]) -> Option<usize> {
    let mut depth = 0;
    let distance = text[..before]
        .bytes()
        .rev()
        .take(FARTHEST)
        .position(|byte| {
            depth += i32::from(byte == close) - i32::from(byte == open);
            depth < 0
        })?;
    Some(before - 1 - distance)
}

fn trimmed(text: &str, span: Span) -> Span {
    let inside = text[span.clone()].trim_start_matches(|c: char| c.is_whitespace() || c == '\\');
    let start = span.end - inside.len();
    start..start + inside.trim_end().len()
}

impl<'a> Word<'a> {
    pub(super) fn end(self) -> usize {
        self.start + self.text.len()
    }

    pub(super) fn before(self) -> &'a str {
        self.code.text[..self.start].trim_end()
    }

    /// Returns the last few bytes of `before`, for a pattern that would otherwise read all of it.
    pub(super) fn just_before(self) -> &'a str {
        let before = self.before();
        &before[before.len().saturating_sub(100)..]
    }

    pub(super) fn after(self) -> &'a str {
        self.code.text[self.end()..].trim_start()
    }

    /// The offset at which `after` begins.
    pub(super) fn next_offset(self) -> usize {
        self.code.text.len() - self.after().len()
    }

    pub(super) fn presence(self) -> Presence {
        self.code.presence_at(self.start)
    }

    /// The identifier that ends at an offset, white space aside. Its text is "" if there is none.
    fn ending_at(self, offset: usize) -> Self {
        let before = self.code.text[..offset].trim_end();
        let text = last_word(before);
        Self {
            start: before.len() - text.len(),
            text,
            ..self
        }
    }

    /// Returns the identifier right before this one. Its text is "" if there is none.
    pub(super) fn previous(self) -> Self {
        self.ending_at(self.start)
    }

    /// Returns the `f` of `f(a, word)`.
    pub(super) fn enclosing_call(self) -> Option<Self> {
        Some(self.ending_at(opening(&self.code.text, self.start, *b"()")?))
    }

    /// Tells whether what stands from this word to `last` is written to, or has its address taken.
    pub(super) fn is_written_through(self, last: Word) -> bool {
        let before = self.before().trim_end_matches(['(', ' ']);
        let is_addressed = before.ends_with('&') && !before.ends_with("&&");
        let is_changed = ["++", "--", ">>"].iter().any(|it| before.ends_with(it));
        let assignment = regex!(r"^[\s)]*(?:(?:[-+*/%|&^]|<<|>>)?=[^=]|\+\+|--)");
        is_addressed || is_changed || assignment.is_match(last.after())
    }

    /// The `cub` of `cub::Sum`.
    pub(super) fn qualifier(self) -> Option<Self> {
        let found = self.ending_at(self.before().strip_suffix("::")?.len());
        (!matches!(found.text, "" | "return" | "else")).then_some(found)
    }

    /// The `a` of `a.b`, `a->b` or `a[i].b`.
    pub(super) fn object(self) -> Option<Self> {
        let before = self.before();
        let object = before.strip_suffix('.').or(before.strip_suffix("->"))?;
        let mut end = object.trim_end().len();
        while self.code.text[..end].ends_with(']') {
            end = opening(&self.code.text, end - 1, *b"[]")?;
        }
        Some(self.ending_at(end))
    }

    /// Where the statement or declaration that holds this word begins.
    pub(super) fn statement_start(self) -> usize {
        let text = &self.code.text;
        let farthest = self.start.saturating_sub(FARTHEST);
        let after_statement = text[farthest..self.start]
            .rfind([';', '{', '}'])
            .map_or(farthest, |at| farthest + at + 1);
        let directive = self.code.directive_before(self.start);
        let after_directive = directive.map_or(0, |span| span.end.min(self.start));
        trimmed(text, after_statement.max(after_directive)..self.end()).start
    }

    /// The offset of the `)` that ends a call of this word.
    pub(super) fn end_of_call(self) -> Option<usize> {
        self.after().strip_prefix('(')?;
        closing(&self.code.text, self.next_offset() + 1, *b"()")
    }

    /// Nothing if the word is not called.
    pub(super) fn arguments(self) -> Option<Vec<Span>> {
        let (text, end) = (&self.code.text, self.end_of_call()?);
        let mut start = self.next_offset() + 1;
        let mut arguments = Vec::new();
        let mut depth = 0;
        for at in self.next_offset() + 1..end {
            match text.as_bytes()[at] {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth -= 1,
                b',' if depth == 0 => {
                    arguments.push(trimmed(text, start..at));
                    start = at + 1;
                }
                _ => {}
            }
        }
        arguments.push(trimmed(text, start..end));
        arguments.retain(|span| !span.is_empty());
        Some(arguments)
    }

    /// Whether this is where a macro, type, function or variable gets its name.
    pub(super) fn is_being_defined(self) -> bool {
        let (previous, after) = (self.previous(), self.after());
        if self.code.is_in_directive(previous.start) {
            return previous.text == "define";
        }
        match previous.text {
            "struct" | "class" | "union" | "enum" => after.starts_with(['{', ':']),
            "return" | "else" | "do" | "case" | "const" | "new" | "throw" => false,
            "" => self.before().ends_with('}') && after.starts_with(';'),
            _ => after.starts_with(['(', '=', ';', ',', '[', ')', '{']),
        }
    }
}
