//! Checks that the source has room for a vote or for a new parameter.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::mask::{Condition, Mask, Spot};
use super::plan::{Failure, Plan};
use super::reason::Reason;
use crate::diagnose::porting::cxx::Place;
use crate::diagnose::porting::syntax::{Word, last_word, words};
use crate::observe::sources::Presence;

/// For the name of a function or a macro, this lists the places where it is called or declared.
pub(super) type Mentions<'p> = FxHashMap<&'p str, Vec<Place>>;

impl<'p> Plan<'_, 'p> {
    /// Tells why a partial mask cannot be written, even if all of its inputs can.
    pub(super) fn failure_of(&self, mask: Mask) -> Option<Failure> {
        let failure = match mask {
            Mask::Unknown(reason, token) => return Some((reason, self.place_of(token))),
            Mask::Taken(index) | Mask::Skipped(index) => {
                let branch = &self.trace.branches[index];
                self.failure_of_vote(&branch.spot, Some(&branch.condition))
            }
            Mask::Looping(index) => {
                let it = Some(&self.trace.loops[index]).filter(|it| it.thins_out())?;
                self.failure_of_vote(&it.spot, it.condition.as_ref())
            }
            _ => self
                .obstacle_to_passing(mask)
                .map(|place| (Reason::NoPlaceForParameter, place)),
        };
        // An unknown input explains more than this mask's own trouble does.
        failure.filter(|_| {
            !self
                .inputs_of(mask)
                .iter()
                .any(|it| matches!(it, Mask::Unknown(..)))
        })
    }

    fn place_of(&self, token: usize) -> Place {
        let token = &self.project.program.tokens[token];
        Place {
            file: token.file,
            offset: token.written.start,
        }
    }

    /// Returns the function, macro or call that cannot take a mask.
    fn obstacle_to_passing(&self, mask: Mask) -> Option<Place> {
        let (program, outline) = (self.project.program, &self.project.outline);
        match mask {
            Mask::Callers(family) if !self.can_extend_family(family) => {
                Some(self.place_of(outline.functions[family].signature.name))
            }
            Mask::Users(index) if !self.can_extend_macro(index) => {
                Some(program.macros.definitions[index].name.place)
            }
            Mask::Argument(place) => {
                let is_call = program.codes[place.file].text[place.offset..].starts_with('(');
                let has_one_mask = self.inputs_of(mask).iter().all_equal();
                (!is_call || !has_one_mask).then_some(place)
            }
            _ => None,
        }
    }

    /// A vote needs a statement and a condition that are written out, outside any macro.
    fn failure_of_vote(&self, spot: &Spot, condition: Option<&Condition>) -> Option<Failure> {
        let program = self.project.program;
        let is_possible = program.source_of(&spot.tokens).is_some()
            && !program.tokens[spot.tokens.start].is_expanded
            && condition.is_none_or(|it| self.can_be_voted_on(spot, it));
        (!is_possible).then(|| (Reason::NoPlaceForVote, self.place_of(spot.tokens.start)))
    }

    fn can_be_voted_on(&self, spot: &Spot, condition: &Condition) -> bool {
        let program = self.project.program;
        let Some(span) = program.source_of(&condition.tokens) else {
            return false;
        };
        let (first, opening) = (
            &program.tokens[spot.tokens.start],
            &program.tokens[condition.tokens.start - 1],
        );
        let code = program.codes[first.file];
        let has_directive = code
            .directive_before(span.end)
            .is_some_and(|it| it.start > span.start);
        // To store the condition of an `if` in a variable, one splice must replace the `if (`.
        let is_on_one_line =
            code.line_at(first.written.start) == code.line_at(opening.written.start);
        let can_be_stored = first.text != "if" || (!opening.is_expanded && is_on_one_line);
        !has_directive
            && !condition.has_comma
            && opening.section == first.section
            && (condition.is_repeatable || can_be_stored)
    }

    /// A function can get a parameter only if every use of its name can be changed to match.
    fn can_extend_family(&self, family: usize) -> bool {
        let (project, program) = (self.project, self.project.program);
        let signatures = project.signatures(family).collect_vec();
        let is_plain = signatures.iter().all(|signature| {
            let mut specifiers = program.texts(signature.tokens.start..signature.name);
            // A function with C linkage would still link with a caller that passes no mask.
            !program.tokens[signature.parameters.start - 1].is_expanded
                && !specifiers.any(|it| it == "virtual" || it.starts_with('"'))
        });
        let names = signatures.iter().map(|it| it.name);
        let names = names.chain(project.families[family].mentions.iter().copied());
        let places = names.map(|name| program.tokens[name].place);
        let known = places.chain(self.dormant_definitions(family)).collect();
        is_plain && self.are_all_mentions(program.text(signatures[0].name), &known)
    }

    /// Finds the names of a family's definitions for other GPUs, under an `#if` that is not taken.
    /// They must get the new parameter as well, so that the calls still fit them.
    pub(super) fn dormant_definitions(&self, family: usize) -> Vec<Place> {
        let program = self.project.program;
        let name = &program.tokens[self.project.outline.functions[family].signature.name];
        let code = program.codes[name.file];
        let is_dormant = |place: &&Place| {
            let word = Word {
                code,
                start: place.offset,
                text: &name.text,
            };
            place.file == name.file
                && word.presence() == Presence::Never
                && word.after().starts_with('(')
                && !code.is_in_directive(word.start)
                && code.text[word.statement_start()..word.start].contains("__device__")
        };
        let mentions = self.mentions.get(&*name.text).into_iter().flatten();
        mentions.filter(is_dormant).copied().collect()
    }

    fn can_extend_macro(&self, index: usize) -> bool {
        let definition = &self.project.program.macros.definitions[index];
        let uses = self
            .inputs_of(Mask::Users(index))
            .into_iter()
            .filter_map(|mask| match mask {
                Mask::Argument(opening) => Some(self.name_before(opening)),
                _ => None,
            });
        let known = uses.chain([definition.name.place]).collect();
        definition.parameters.is_some() && self.are_all_mentions(&definition.name.text, &known)
    }

    fn name_before(&self, opening: Place) -> Place {
        let before = self.project.program.codes[opening.file].text[..opening.offset].trim_end();
        Place {
            offset: before.len() - last_word(before).len(),
            ..opening
        }
    }

    /// Tells whether the `known` places are the only ones in their translation units to call a name.
    fn are_all_mentions(&self, name: &str, known: &FxHashSet<Place>) -> bool {
        let units = &self.project.program.units;
        let files = known.iter().map(|place| place.file).unique().collect_vec();
        let mut others = self
            .mentions
            .get(name)
            .into_iter()
            .flatten()
            .filter(|it| !known.contains(it));
        !others.any(|other| {
            files
                .iter()
                .any(|&file| units.are_together(file, other.file))
        })
    }

    /// Finds where these masks' functions and macros are called, even in code that is not compiled.
    pub(super) fn written_mentions(&self, masks: &[Mask]) -> Mentions<'p> {
        let (program, outline) = (self.project.program, &self.project.outline);
        let names = masks.iter().filter_map(|mask| match *mask {
            Mask::Callers(family) => Some(program.text(outline.functions[family].signature.name)),
            Mask::Users(index) => Some(&*program.macros.definitions[index].name.text),
            _ => None,
        });
        let mut mentions: Mentions = names.map(|name| (name, Vec::new())).collect();
        if mentions.is_empty() {
            return mentions;
        }
        for (file, code) in program.codes.iter().enumerate() {
            for word in words(code) {
                if let Some(places) = mentions.get_mut(word.text)
                    && word.after().starts_with(['(', '<'])
                {
                    places.push(Place {
                        file,
                        offset: word.start,
                    });
                }
            }
        }
        mentions
    }
}
