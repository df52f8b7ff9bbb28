//! Puts new statements before an old one, with the indentation and braces that a person would use.

use std::collections::BTreeMap;

use super::FileSplice;
use super::mask::Spot;
use crate::diagnose::porting::cxx::{Place, Program};
use crate::diagnose::porting::splice::Splice;
use crate::diagnose::porting::syntax::Span;
use crate::observe::sources::Code;

/// Collects insertions. The statements must be given in the order of their tokens.
pub(super) struct Layout<'p> {
    program: &'p Program<'p>,
    insertions: BTreeMap<Place, String>,
    /// These statements have been moved one level to the right. Each is given by its end.
    shifted: Vec<usize>,
}

impl<'p> Layout<'p> {
    pub(super) fn new(program: &'p Program<'p>) -> Self {
        Self {
            program,
            insertions: BTreeMap::new(),
            shifted: Vec::new(),
        }
    }

    pub(super) fn into_splices(self) -> impl Iterator<Item = FileSplice> {
        let insertions = self.insertions.into_iter();
        insertions.map(|(place, text)| (place.file, Splice::insert(place.offset, text)))
    }

    pub(super) fn insert(&mut self, file: usize, offset: usize, text: &str) {
        *self.insertions.entry(Place { file, offset }).or_default() += text;
    }

    /// Puts `statements` before a spot. It returns the white space that separates statements there.
    pub(super) fn precede(&mut self, spot: &Spot, statements: &[String]) -> String {
        let file = self.program.tokens[spot.tokens.start].file;
        let code = self.program.codes[file];
        let span = self.program.source_of(&spot.tokens).unwrap_or_default();
        self.shifted.retain(|end| *end > spot.tokens.start);
        let starts_line = code.text[line_of(code, span.start).start..span.start]
            .trim_start()
            .is_empty();
        let mut separator = match starts_line {
            true => self.new_line(code, span.start),
            false => " ".to_owned(),
        };
        let mut start = if starts_line {
            above_pragmas(code, span.start)
        } else {
            span.start
        };
        let has_braces = spot.is_in_block || (starts_line && self.brace_after_head(spot, &span));
        if !has_braces {
            separator = self.brace_in_place(spot, &span);
            start = span.start;
        }
        let lines: String = statements
            .iter()
            .map(|it| format!("{it}{separator}"))
            .collect();
        if start == span.start {
            self.insert(file, start, &lines);
        } else {
            let indent = separator.trim_start_matches('\n');
            self.insert(
                file,
                start,
                &format!("{indent}{}", lines.trim_end_matches(indent)),
            );
        }
        separator
    }

    /// Opens a brace at the end of the `if (...)` or `else` on the line above, if there is one.
    fn brace_after_head(&mut self, spot: &Spot, span: &Span) -> bool {
        let (first, head) = (
            &self.program.tokens[spot.tokens.start],
            &self.program.tokens[spot.tokens.start - 1],
        );
        let is_head = matches!(&*head.text, ")" | "else" | "do" | ":");
        if !is_head || head.is_expanded || head.section != first.section {
            return false;
        }
        let closing = self.new_line(self.program.codes[head.file], head.written.start);
        self.insert(head.file, head.written.end, " {");
        self.close(head.file, span.end, &closing);
        true
    }

    /// Puts braces around a statement where it stands, as after the `else` of `else if`.
    fn brace_in_place(&mut self, spot: &Spot, span: &Span) -> String {
        let file = self.program.tokens[spot.tokens.start].file;
        let code = self.program.codes[file];
        let (first, last) = (code.line_at(span.start), code.line_at(span.end));
        let (mut inside, mut outside) = (" ".to_owned(), " ".to_owned());
        if first < last {
            outside = self.new_line(code, span.start);
            self.shifted.push(spot.tokens.end);
            inside = self.new_line(code, span.start);
        }
        for line in (first + 1..=last).filter(|&line| can_be_indented(code, line)) {
            let line = code.span_of_line(line);
            let first = line.end - code.file.text[line].trim_start().len();
            self.insert(file, first, step_of_indent(&outside));
        }
        self.insert(file, span.start, &format!("{{{inside}"));
        self.close(file, span.end, &outside);
        inside
    }

    /// A brace that is added later belongs to an inner statement, so it comes first.
    fn close(&mut self, file: usize, end: usize, space: &str) {
        let code = self.program.codes[file];
        let line_end = line_of(code, end).end.max(end);
        let has_comment = code.file.text[end..line_end].trim_start().starts_with("//");
        let offset = if has_comment && space != " " {
            line_end
        } else {
            end
        };
        let text = self.insertions.entry(Place { file, offset }).or_default();
        text.insert_str(0, &format!("{space}}}"));
    }

    /// Returns a line break, and the indentation of the line that holds an offset.
    fn new_line(&self, code: &Code, offset: usize) -> String {
        let line = &code.file.text[line_of(code, offset)];
        let indent = &line[..line.len() - line.trim_start_matches([' ', '\t']).len()];
        format!(
            "\n{}{indent}",
            step_of_indent(indent).repeat(self.shifted.len())
        )
    }
}

fn line_of(code: &Code, offset: usize) -> Span {
    code.span_of_line(code.line_at(offset))
}

fn step_of_indent(indent: &str) -> &'static str {
    if indent.contains('\t') { "\t" } else { "    " }
}

/// A line that continues a string must stay as it is, and so should a directive at the margin.
fn can_be_indented(code: &Code, line: usize) -> bool {
    let span = code.span_of_line(line);
    let (written, blanked) = (
        code.file.text[span.clone()].trim_start(),
        code.text[span].trim_start(),
    );
    let starts_with_code =
        written.bytes().next() == blanked.bytes().next() || written.starts_with("//");
    let is_continued = code.file.text[code.span_of_line(line - 1)].ends_with('\\');
    starts_with_code
        && !written.is_empty()
        && !code.text[code.span_of_line(line)].starts_with('#')
        && !is_continued
}

/// A `#pragma unroll` must stay right above its loop, so new statements go above the pragma.
fn above_pragmas(code: &Code, statement: usize) -> usize {
    let mut start = statement;
    while let Some(directive) = code.directive_before(start.saturating_sub(1))
        && directive.end < start
        && code.text[directive.end..start].trim_start().is_empty()
        && code.text[directive.start + 1..]
            .trim_start()
            .starts_with("pragma")
    {
        start = line_of(code, directive.start).start;
    }
    start
}
