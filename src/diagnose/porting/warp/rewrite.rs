//! Writes the masks into the source, as the arguments and parameters of functions and macros.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::mask::Mask;
use super::names::{FULL, Names};
use super::plan::{Failure, Plan};
use super::reason::Reason;
use super::{FileSplice, Outcome, Ports, is_old_function, votes};
use crate::diagnose::porting::cxx::{Place, Program};
use crate::diagnose::porting::splice::Splice;
use crate::diagnose::porting::syntax::{is_word_character, words};

pub(super) fn ports(plan: &Plan) -> Ports {
    let program = plan.project.program;
    let mut by_name = FxHashMap::default();
    let (mut votes, mut arguments) = (Vec::new(), Vec::new());
    for (&name, masks) in &plan.calls {
        let outcome = if let Some((reason, place)) = failure(plan, name, masks) {
            let code = program.codes[place.file];
            let place = format!("{}:{}", code.file.path, code.line_at(place.offset));
            Outcome::Left(reason.explained(&place))
        } else if masks.iter().any(|mask| plan.is_partial(*mask)) {
            votes.push(add_sync(program, name));
            arguments.extend(masks);
            Outcome::Voted
        } else {
            let full = openings(masks).map(|opening| first_in_list(program, opening, FULL));
            Outcome::Whole(full.chain([add_sync(program, name)]).collect())
        };
        by_name.insert(name, outcome);
    }
    for (file, code) in program.codes.iter().enumerate() {
        if program.is_cut_short(file) {
            let left = || Outcome::Left(Reason::Unreadable.explained(code.file.path.as_str()));
            let names = words(code).filter(|word| is_old_function(word.text));
            by_name.extend(names.map(|word| {
                (
                    Place {
                        file,
                        offset: word.start,
                    },
                    left(),
                )
            }));
        }
    }
    votes.extend(of_partial_masks(plan, arguments));
    Ports { by_name, votes }
}

fn failure(plan: &Plan, name: Place, masks: &[Mask]) -> Option<Failure> {
    let is_cut_short = plan.project.program.is_cut_short(name.file);
    let of_masks = masks.iter().find_map(|mask| plan.failures.get(mask));
    of_masks
        .copied()
        .or(is_cut_short.then_some((Reason::Unreadable, name)))
}

fn openings(masks: &[Mask]) -> impl Iterator<Item = Place> {
    masks.iter().unique().filter_map(|mask| match mask {
        Mask::Argument(opening) => Some(*opening),
        _ => None,
    })
}

fn add_sync(program: &Program, name: Place) -> FileSplice {
    let rest = &program.codes[name.file].text[name.offset..];
    let length = rest.len() - rest.trim_start_matches(is_word_character).len();
    (name.file, Splice::insert(name.offset + length, "_sync"))
}

/// Makes `item` the first of the arguments or parameters after a `(`.
fn first_in_list(program: &Program, opening: Place, item: &str) -> FileSplice {
    let code = program.codes[opening.file];
    let start = opening.offset + 1;
    let rest = code.text[start..].trim_start();
    let first = code.text.len() - rest.len();
    let is_void = rest
        .strip_prefix("void")
        .is_some_and(|it| it.trim_start().starts_with(')'));
    let splice = if is_void {
        Splice::replace(first..first + "void".len(), item)
    } else if rest.starts_with(')') {
        Splice::insert(start, item)
    } else if code.line_at(first) > code.line_at(start) {
        Splice::insert(start, format!("{item},"))
    } else {
        let spaces = code.file.text[start..].bytes().take_while(|it| *it == b' ');
        Splice::insert(start + spaces.count(), format!("{item}, "))
    };
    (opening.file, splice)
}

/// Writes these arguments, and every vote and parameter that they depend on.
fn of_partial_masks(plan: &Plan, mut arguments: Vec<Mask>) -> Vec<FileSplice> {
    let (project, program) = (plan.project, plan.project.program);
    let needed = plan.reachable(arguments.iter().copied(), |mask| plan.is_partial(mask));
    let mut names = Names::new(plan);
    let mut splices = Vec::new();
    for &mask in &needed {
        match mask {
            Mask::Callers(family) => {
                let parameter = format!("unsigned {}", names.of(mask));
                for signature in project.signatures(family) {
                    let opening = program.tokens[signature.parameters.start - 1].place;
                    splices.push(first_in_list(program, opening, &parameter));
                }
                for name in plan.dormant_definitions(family) {
                    let distance = program.codes[name.file].text[name.offset..].find('(');
                    let opening = Place {
                        offset: name.offset + distance.unwrap_or_default(),
                        ..name
                    };
                    splices.push(first_in_list(program, opening, "unsigned"));
                }
            }
            Mask::Users(index) => {
                let name = &program.macros.definitions[index].name;
                let opening = Place {
                    offset: name.written.end,
                    ..name.place
                };
                splices.push(first_in_list(program, opening, &names.of(mask)));
            }
            _ => continue,
        }
        arguments.extend(plan.inputs_of(mask));
    }
    splices.extend(votes::write(plan, &needed, &mut names));
    for opening in openings(&arguments) {
        splices.push(first_in_list(
            program,
            opening,
            &names.of(Mask::Argument(opening)),
        ));
    }
    splices
}
