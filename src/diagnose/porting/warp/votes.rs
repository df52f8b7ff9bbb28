//! Writes the votes that find out which lanes take a branch, or stay in a loop.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::FileSplice;
use super::layout::Layout;
use super::mask::{Condition, Mask, Spot};
use super::names::{FULL, Names};
use super::plan::Plan;
use crate::diagnose::porting::cxx::Program;
use crate::diagnose::porting::splice::Splice;
use crate::diagnose::porting::syntax::Span;

/// The branches and the loop whose votes go before one statement.
struct Votes<'a> {
    spot: &'a Spot,
    branches: Vec<usize>,
    repetition: Option<usize>,
}

struct Writer<'w, 'a, 'p> {
    plan: &'a Plan<'a, 'p>,
    program: &'p Program<'p>,
    needed: FxHashSet<Mask>,
    names: &'w mut Names<'a, 'p>,
    layout: Layout<'p>,
    replacements: Vec<FileSplice>,
}

pub(super) fn write<'a, 'p>(
    plan: &'a Plan<'a, 'p>,
    needed: &[Mask],
    names: &mut Names<'a, 'p>,
) -> Vec<FileSplice> {
    let mut writer = Writer {
        plan,
        program: plan.project.program,
        needed: needed.iter().copied().collect(),
        names,
        layout: Layout::new(plan.project.program),
        replacements: Vec::new(),
    };
    for votes in by_statement(plan, needed).into_values() {
        writer.write(votes);
    }
    writer
        .layout
        .into_splices()
        .chain(writer.replacements)
        .collect()
}

fn by_statement<'a>(plan: &Plan<'a, '_>, needed: &[Mask]) -> BTreeMap<usize, Votes<'a>> {
    let mut all = BTreeMap::new();
    for &mask in needed {
        let (spot, branch, repetition) = match mask {
            Mask::Taken(index) | Mask::Skipped(index) => {
                (&plan.trace.branches[index].spot, Some(index), None)
            }
            Mask::Looping(index) if plan.trace.loops[index].thins_out() => {
                (&plan.trace.loops[index].spot, None, Some(index))
            }
            _ => continue,
        };
        let votes = all.entry(spot.tokens.start).or_insert(Votes {
            spot,
            branches: Vec::new(),
            repetition,
        });
        votes.branches.extend(branch);
    }
    all
}

impl Writer<'_, '_, '_> {
    fn write(&mut self, votes: Votes) {
        let mut statements = Vec::new();
        if let Some(index) = votes.repetition {
            statements = self.for_loop(index);
        }
        for index in votes.branches.into_iter().sorted().dedup() {
            let condition = &self.plan.trace.branches[index].condition;
            // Only an `if` can have such a condition, and its own vote is the statement's last.
            if !condition.is_repeatable {
                return self.with_named_condition(index, &statements);
            }
            statements.extend(self.for_branch(index, &self.text_of(condition)));
        }
        self.layout.precede(votes.spot, &statements);
    }

    /// Turns `if (f())` into `bool taken = f();`, the vote, and `if (taken)`.
    fn with_named_condition(&mut self, index: usize, earlier: &[String]) {
        let branch = &self.plan.trace.branches[index];
        let keyword = &self.program.tokens[branch.spot.tokens.start];
        let (file, span) = self.source_of(&branch.condition);
        let name = self.names.for_condition(branch.spot.tokens.start);
        let separator = self.layout.precede(&branch.spot, earlier);
        let opening = self.program.tokens[branch.condition.tokens.start - 1]
            .written
            .end;
        let head = Splice::replace(keyword.written.start..opening, format!("bool {name} = "));
        self.replacements.push((file, head));
        let votes = self.for_branch(index, &name).join(&separator);
        self.layout.insert(
            file,
            span.end,
            &format!(";{separator}{votes}{separator}if ({name}"),
        );
    }

    fn for_branch(&mut self, index: usize, condition: &str) -> Vec<String> {
        let branch = &self.plan.trace.branches[index];
        let outer = self.names.of(branch.outer);
        let (taken, skipped) = (Mask::Taken(index), Mask::Skipped(index));
        let mut statements = Vec::new();
        let mut others = format!("__ballot_sync({outer}, {})", negated(condition));
        if self.needed.contains(&taken) {
            let name = self.names.of(taken);
            statements.push(format!(
                "unsigned {name} = __ballot_sync({outer}, {condition});"
            ));
            others = match outer == FULL {
                true => format!("~{name}"),
                false => format!("{outer} & ~{name}"),
            };
        }
        if self.needed.contains(&skipped) {
            statements.push(match branch.is_exit {
                true => format!("{outer} = {others};"),
                false => format!("unsigned {} = {others};", self.names.of(skipped)),
            });
        }
        statements
    }

    /// The loop's mask starts as the lanes that reach it, and each test of the condition narrows it.
    fn for_loop(&mut self, index: usize) -> Vec<String> {
        let repetition = &self.plan.trace.loops[index];
        let outer = self.names.of(repetition.outer);
        let mask = self.names.of(Mask::Looping(index));
        let mut statements = vec![format!("unsigned {mask} = {outer};")];
        if let Some(condition) = &repetition.condition {
            let (file, span) = self.source_of(condition);
            let vote = format!("{mask} = __ballot_sync({mask}, ");
            if condition.is_repeatable {
                self.layout.insert(
                    file,
                    span.start,
                    &format!("{vote}{}), ", self.text_of(condition)),
                );
            } else {
                let name = self.names.for_condition(repetition.spot.tokens.start);
                statements.push(format!("bool {name};"));
                self.layout.insert(file, span.start, &format!("{name} = ("));
                self.layout
                    .insert(file, span.end, &format!("), {vote}{name}), {name}"));
            }
        }
        statements
    }

    fn source_of(&self, condition: &Condition) -> (usize, Span) {
        let span = self
            .program
            .source_of(&condition.tokens)
            .unwrap_or_default();
        (self.program.tokens[condition.tokens.start].file, span)
    }

    /// Returns a condition on one line, without its comments.
    fn text_of(&self, condition: &Condition) -> String {
        let (file, span) = self.source_of(condition);
        let code = self.program.codes[file];
        let pieces = self.program.tokens[condition.tokens.clone()]
            .iter()
            .map(|it| it.written.clone());
        let (mut text, mut copied) = (String::new(), span.start);
        for piece in pieces.dedup() {
            if piece.start > copied {
                text.push(' ');
            }
            text += &code.file.text[piece.start.max(copied).min(piece.end)..piece.end];
            copied = piece.end.max(copied);
        }
        text
    }
}

fn negated(condition: &str) -> String {
    match condition
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        true => format!("!{condition}"),
        false => format!("!({condition})"),
    }
}
