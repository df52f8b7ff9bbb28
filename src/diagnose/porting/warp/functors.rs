//! Finds the calls of an `operator()`, in the one pattern where all of them can be seen.
//!
//! The host fills an object and gives it to a kernel, and that kernel calls it:
//! `__global__ void run(const Job job) { job(); }`. An object that goes anywhere else may be
//! called by a template or a library.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnose::porting::cxx::{Function, Outline, Program, Role};

/// A class that is named more often than this does not follow the pattern.
const MOST_MENTIONS: usize = 20;

/// Lists each `operator()` that follows the pattern, with the tokens that call it.
pub(super) fn calls(program: &Program, outline: &Outline) -> Vec<(usize, Vec<usize>)> {
    let functions = outline.functions.iter().enumerate();
    let operators = functions.filter(|(_, it)| {
        program
            .texts(it.signature.name..it.signature.name + 3)
            .eq(["operator", "(", ")"])
    });
    let by_class = operators
        .filter_map(|(index, it)| Some((it.class?, index)))
        .into_group_map();
    let mut mentions: FxHashMap<&str, Vec<usize>> = by_class
        .keys()
        .map(|&it| (program.text(it), Vec::new()))
        .collect();
    for (index, token) in program.tokens.iter().enumerate() {
        mentions
            .entry(&token.text)
            .and_modify(|all| all.push(index));
    }
    // A method can call its own object, or give it away.
    let uses_itself = |it: &&Function| {
        let mut words = it.body.clone();
        words.any(|at| {
            matches!(program.text(at), "this" | "operator") && program.text(at + 1) != "->"
        })
    };
    let methods = outline.functions.iter().filter(uses_itself);
    let open: FxHashSet<usize> = methods.filter_map(|it| it.class).collect();
    let classes = by_class
        .into_iter()
        .sorted()
        .filter(|(class, _)| !open.contains(class));
    let found = classes.filter_map(|(class, operators)| {
        let operator = operators.into_iter().exactly_one().ok()?;
        let mentions =
            Some(&mentions[program.text(class)]).filter(|it| it.len() <= MOST_MENTIONS)?;
        let others = mentions.iter().copied().filter(|&it| it != class);
        Some((operator, calls_of_objects(program, outline, others)?))
    });
    found.filter(|(_, calls)| !calls.is_empty()).collect()
}

/// Each mention of the class must declare a kernel's parameter, or a variable of the host.
fn calls_of_objects(
    program: &Program,
    outline: &Outline,
    mentions: impl Iterator<Item = usize>,
) -> Option<Vec<usize>> {
    let (mut calls, mut kernels, mut launched) = (Vec::new(), Vec::new(), Vec::new());
    for mention in mentions {
        let function = &outline.functions[outline.function_at(mention)?];
        let object = program.is_word(mention + 1).then_some(mention + 1)?;
        let uses =
            (object + 1..function.body.end).filter(|&it| program.text(it) == program.text(object));
        let mut uses = uses.filter(|&it| program.text(it + 1) != ".");
        let is_parameter = function.signature.parameters.contains(&object);
        match function.role {
            Role::Kernel if is_parameter && uses.clone().all(|it| program.text(it + 1) == "(") => {
                kernels.push(program.text(function.signature.name));
                calls.extend(uses);
            }
            Role::Host if program.text(object + 1) == ";" => {
                uses.try_for_each(|it| kernel_given(program, it).map(|name| launched.push(name)))?;
            }
            _ => return None,
        }
    }
    launched
        .iter()
        .all(|it| kernels.contains(it))
        .then_some(calls)
}

/// Returns the `kernel` of `kernel<<<grid, block>>>(object)`.
fn kernel_given<'p>(program: &'p Program, object: usize) -> Option<&'p str> {
    const LONGEST: usize = 100;
    let earlier = (1..object).rev().take(LONGEST);
    let mut statement = earlier.take_while(|&it| !matches!(program.text(it), ";" | "{" | "}"));
    let launch = statement.find(|&it| program.text(it) == "<<<")?;
    Some(program.text(launch - 1))
}
