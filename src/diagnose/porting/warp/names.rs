//! Chooses names for the new variables and parameters, which hide none that the code already uses.

use rustc_hash::{FxHashMap, FxHashSet};

use super::mask::Mask;
use super::plan::Plan;

pub(super) const FULL: &str = "0xffffffff";
const FOR_MASKS: &[&str] = &["mask", "lanes", "lane_mask"];
const FOR_CONDITIONS: &[&str] = &["taken", "is_taken"];

/// The code in which a new name must be the only one of its spelling.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Family(usize),
    Macro(usize),
}

pub(super) struct Names<'a, 'p> {
    plan: &'a Plan<'a, 'p>,
    of_masks: FxHashMap<Mask, String>,
    old_words: FxHashMap<Scope, FxHashSet<&'p str>>,
    /// This is the last number that was tried after each stem, as in `mask2`.
    numbers: FxHashMap<(Scope, &'static str), usize>,
}

impl<'a, 'p> Names<'a, 'p> {
    pub(super) fn new(plan: &'a Plan<'a, 'p>) -> Self {
        Self {
            plan,
            of_masks: FxHashMap::default(),
            old_words: FxHashMap::default(),
            numbers: FxHashMap::default(),
        }
    }

    /// Returns the text that stands for a mask in the source.
    pub(super) fn of(&mut self, mask: Mask) -> String {
        let trace = self.plan.trace;
        let scope = match mask {
            _ if !self.plan.is_partial(mask) => return FULL.into(),
            _ if self.of_masks.contains_key(&mask) => return self.of_masks[&mask].clone(),
            Mask::Callers(family) => Scope::Family(family),
            Mask::Users(index) => Scope::Macro(index),
            Mask::Taken(index) | Mask::Skipped(index) => {
                self.scope_at(trace.branches[index].spot.tokens.start)
            }
            Mask::Looping(index) if trace.loops[index].thins_out() => {
                self.scope_at(trace.loops[index].spot.tokens.start)
            }
            // Any other mask is the same as the one that it comes from.
            _ => return self.of(self.plan.inputs_of(mask)[0]),
        };
        let name = self.fresh(scope, FOR_MASKS);
        self.of_masks.insert(mask, name.clone());
        name
    }

    /// Returns a name for the value of a condition in the function that holds a token.
    pub(super) fn for_condition(&mut self, token: usize) -> String {
        self.fresh(self.scope_at(token), FOR_CONDITIONS)
    }

    fn scope_at(&self, token: usize) -> Scope {
        let project = self.plan.project;
        let function = project.outline.function_at(token).unwrap_or_default();
        Scope::Family(project.family_of_function[function])
    }

    fn fresh(&mut self, scope: Scope, stems: &[&'static str]) -> String {
        if !self.old_words.contains_key(&scope) {
            self.old_words.insert(scope, self.words_in(scope));
        }
        let (words, macros) = (&self.old_words[&scope], &self.plan.project.program.macros);
        let is_free = |name: &str| !words.contains(name) && !macros.defines(name);
        let stem = stems.iter().find(|stem| is_free(stem)).unwrap_or(&stems[0]);
        let number = self.numbers.entry((scope, stem)).or_default();
        loop {
            *number += 1;
            let name = match *number {
                1 => stem.to_string(),
                number => format!("{stem}{number}"),
            };
            if is_free(&name) {
                return name;
            }
        }
    }

    fn words_in(&self, scope: Scope) -> FxHashSet<&'p str> {
        let (project, program) = (self.plan.project, self.plan.project.program);
        match scope {
            Scope::Family(family) => {
                let signatures = project.signatures(family).map(|it| it.tokens.clone());
                let bodies = project.members(family).map(|it| it.body.clone());
                signatures
                    .chain(bodies)
                    .flat_map(|it| program.texts(it))
                    .collect()
            }
            Scope::Macro(index) => {
                let definition = &program.macros.definitions[index];
                let tokens = definition
                    .parameters
                    .iter()
                    .flatten()
                    .chain(&definition.body);
                tokens.map(|token| &*token.text).collect()
            }
        }
    }
}
