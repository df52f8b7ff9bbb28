//! Checks that the source has room for a vote or for a new parameter.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::mask::{Condition, Mask, Spot};
use super::plan::{Failure, Plan};
use super::reason::Reason;
use crate::diagnose::porting::cxx::Place;
use crate::diagnose::porting::syntax::{last_word, words};

/// For the name of a function or a macro, this lists the places where it is called or declared.
type Mentions<'p> = FxHashMap<&'p str, Vec<Place>>;

impl<'p> Plan<'_, 'p> {
    /// Tells why a partial mask cannot be written, even if all of its inputs can.
    pub(super) fn failure_of(&self, mask: Mask, mentions: &Mentions) -> Option<Failure> {
        let program = self.project.program;
        let place_of = |token: usize| Place {
            file: program.tokens[token].file,
            offset: program.tokens[token].written.start,
        };
        let (is_possible, reason, place) = match mask {
            Mask::Full => return None,
            Mask::Unknown(reason, token) => (false, reason, place_of(token)),
            Mask::Taken(index) | Mask::Skipped(index) => {
                let branch = &self.trace.branches[index];
                let is_possible = self.can_vote(&branch.spot, Some(&branch.condition));
                (
                    is_possible,
                    Reason::NoPlaceForVote,
                    place_of(branch.spot.tokens.start),
                )
            }
            Mask::Looping(index) => {
                let it = &self.trace.loops[index];
                let is_possible = !it.thins_out() || self.can_vote(&it.spot, it.condition.as_ref());
                (
                    is_possible,
                    Reason::NoPlaceForVote,
                    place_of(it.spot.tokens.start),
                )
            }
            Mask::Callers(family) => {
                let name = self.project.outline.functions[family].signature.name;
                (
                    self.can_extend_family(family, mentions),
                    Reason::NoPlaceForParameter,
                    place_of(name),
                )
            }
            Mask::Users(index) => {
                let place = program.macros.definitions[index].name.place;
                (
                    self.can_extend_macro(index, mentions),
                    Reason::NoPlaceForParameter,
                    place,
                )
            }
            Mask::Argument(place) => {
                let is_call = program.codes[place.file].text[place.offset..].starts_with('(');
                (
                    is_call && self.inputs_of(mask).iter().all_equal(),
                    Reason::NoPlaceForParameter,
                    place,
                )
            }
        };
        // An unknown input explains more than this mask's own trouble does.
        let has_unknown_input = || {
            self.inputs_of(mask)
                .iter()
                .any(|it| matches!(it, Mask::Unknown(..)))
        };
        (!is_possible && !has_unknown_input()).then_some((reason, place))
    }

    /// A vote needs a statement and a condition that are written out, outside any macro.
    fn can_vote(&self, spot: &Spot, condition: Option<&Condition>) -> bool {
        let program = self.project.program;
        let first = &program.tokens[spot.tokens.start];
        let is_written_out = program.source_of(&spot.tokens).is_some() && !first.is_expanded;
        is_written_out
            && condition.is_none_or(|condition| {
                let opening = &program.tokens[condition.tokens.start - 1];
                let code = program.codes[first.file];
                let is_on_one_line =
                    code.line_at(first.written.start) == code.line_at(opening.written.start);
                let can_be_named = first.text != "if" || (!opening.is_expanded && is_on_one_line);
                program.source_of(&condition.tokens).is_some_and(|span| {
                    let has_directive = code
                        .directive_before(span.end)
                        .is_some_and(|it| it.start > span.start);
                    !has_directive && !condition.has_comma && opening.section == first.section
                }) && (condition.is_repeatable || can_be_named)
            })
    }

    /// A function can get a parameter only if every use of its name can be changed to match.
    fn can_extend_family(&self, family: usize, mentions: &Mentions) -> bool {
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
        let known = names.map(|name| program.tokens[name].place).collect();
        is_plain && self.are_all_mentions(program.text(signatures[0].name), &known, mentions)
    }

    fn can_extend_macro(&self, index: usize, mentions: &Mentions) -> bool {
        let definition = &self.project.program.macros.definitions[index];
        let uses = self
            .inputs_of(Mask::Users(index))
            .into_iter()
            .filter_map(|mask| match mask {
                Mask::Argument(opening) => Some(self.name_before(opening)),
                _ => None,
            });
        let known = uses.chain([definition.name.place]).collect();
        definition.parameters.is_some()
            && self.are_all_mentions(&definition.name.text, &known, mentions)
    }

    fn name_before(&self, opening: Place) -> Place {
        let before = self.project.program.codes[opening.file].text[..opening.offset].trim_end();
        Place {
            offset: before.len() - last_word(before).len(),
            ..opening
        }
    }

    /// Tells whether the `known` places are the only ones in their translation units to call a name.
    fn are_all_mentions(&self, name: &str, known: &FxHashSet<Place>, mentions: &Mentions) -> bool {
        let units = &self.project.program.units;
        let files = known.iter().map(|place| place.file).unique().collect_vec();
        let mut others = mentions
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
