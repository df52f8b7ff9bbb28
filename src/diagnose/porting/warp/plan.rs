//! Decides which masks are the whole warp, which need a vote, and which cannot be written down.
//!
//! The masks form a graph: each is worked out from others, such as those of a function's callers.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::is_old_function;
use super::limits::Mentions;
use super::mask::{Mask, Trace};
use super::project::Project;
use super::reason::Reason;
use crate::diagnose::porting::cxx::{Function, Place, Role};

/// The reason why a mask cannot be written down, and the code that it is about.
pub(super) type Failure = (Reason, Place);

pub(super) struct Plan<'a, 'p> {
    pub project: &'a Project<'p>,
    pub trace: &'a Trace,
    /// For each place where an old warp function's name is written, these are its calls' masks.
    pub calls: FxHashMap<Place, Vec<Mask>>,
    /// For a function's callers, a macro's users or an argument, these are the masks that flow in.
    inputs: FxHashMap<Mask, Vec<Mask>>,
    /// These masks may lack some of the warp's lanes.
    partial: FxHashSet<Mask>,
    pub mentions: Mentions<'p>,
    pub failures: FxHashMap<Mask, Failure>,
}

impl<'a, 'p> Plan<'a, 'p> {
    pub(super) fn of(project: &'a Project<'p>, trace: &'a Trace) -> Self {
        let mut plan = Self {
            project,
            trace,
            calls: FxHashMap::default(),
            inputs: FxHashMap::default(),
            partial: FxHashSet::default(),
            mentions: Mentions::default(),
            failures: FxHashMap::default(),
        };
        plan.add_calls();
        let masks = plan.reachable(plan.calls.values().flatten().copied(), |_| true);
        let mut users: FxHashMap<Mask, Vec<Mask>> = FxHashMap::default();
        for &mask in &masks {
            for input in plan.inputs_of(mask) {
                users.entry(input).or_default().push(mask);
            }
        }
        let partial = masks.iter().filter(|it| plan.parts_lanes(**it));
        plan.partial = spread(partial.map(|&it| (it, ())).collect(), &users)
            .into_keys()
            .collect();
        let partial = masks
            .iter()
            .copied()
            .filter(|it| plan.is_partial(*it))
            .collect_vec();
        plan.mentions = plan.written_mentions(&partial);
        let failures = partial
            .iter()
            .filter_map(|&it| Some((it, plan.failure_of(it)?)));
        plan.failures = spread(failures.collect(), &users);
        plan
    }

    pub(super) fn is_partial(&self, mask: Mask) -> bool {
        self.partial.contains(&mask)
    }

    /// Lists these masks and all that they are worked out from, as far as `follows` allows.
    pub(super) fn reachable(
        &self,
        start: impl Iterator<Item = Mask>,
        follows: impl Fn(Mask) -> bool,
    ) -> Vec<Mask> {
        let mut waiting = start.collect_vec();
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        while let Some(mask) = waiting.pop() {
            if follows(mask) && seen.insert(mask) {
                found.push(mask);
                waiting.extend(self.inputs_of(mask));
            }
        }
        found
    }

    pub(super) fn inputs_of(&self, mask: Mask) -> Vec<Mask> {
        match mask {
            Mask::Taken(index) | Mask::Skipped(index) => vec![self.trace.branches[index].outer],
            Mask::Looping(index) => {
                let repetition = &self.trace.loops[index];
                let exits = repetition.exits.iter().map(|&exit| Mask::Skipped(exit));
                exits
                    .chain(repetition.lost)
                    .chain([repetition.outer])
                    .collect()
            }
            _ => self.inputs.get(&mask).cloned().unwrap_or_default(),
        }
    }

    fn add_calls(&mut self) {
        let (project, trace) = (self.project, self.trace);
        let tokens = &project.program.tokens;
        for call in &trace.calls {
            let opening = &tokens[call.opening];
            let argument = self.add_argument(opening.place, opening.expansion, call.mask);
            match call.family {
                Some(family) => self.add_input(Mask::Callers(family), argument),
                None => self
                    .calls
                    .entry(tokens[call.name].place)
                    .or_default()
                    .push(argument),
            }
        }
        for &name in project
            .old_names
            .iter()
            .filter(|it| !trace.understood.contains(it))
        {
            let calls = self.calls.entry(tokens[name].place).or_default();
            calls.push(Mask::Unknown(Reason::Unreadable, name));
        }
        for family in 0..project.families.len() {
            self.add_overloaded_calls(family);
            if let Some(token) = self.unknown_caller(family) {
                self.add_input(
                    Mask::Callers(family),
                    Mask::Unknown(Reason::UnknownCallers, token),
                );
            }
        }
    }

    /// A project's own `__shfl` that calls `__shfl` is an overload, so its calls may mean either.
    fn add_overloaded_calls(&mut self, family: usize) {
        let (project, program) = (self.project, self.project.program);
        let mentions = &project.families[family].mentions;
        let is_inside = |token: &&usize| {
            let function = project.outline.function_at(**token);
            function.is_some_and(|it| project.family_of_function[it] == family)
        };
        if mentions
            .iter()
            .find(is_inside)
            .is_some_and(|&it| is_old_function(program.text(it)))
        {
            let overload = project.outline.functions[family].signature.name;
            for &mention in mentions {
                let calls = self.calls.entry(program.tokens[mention].place).or_default();
                calls.push(Mask::Unknown(Reason::Overloaded, overload));
            }
        }
    }

    fn add_input(&mut self, mask: Mask, input: Mask) {
        self.inputs.entry(mask).or_default().push(input);
    }

    /// Notes the mask for a `(`. If that is in a macro, the mask is passed in by the macro's users.
    fn add_argument(&mut self, opening: Place, mut expansion: Option<usize>, mask: Mask) -> Mask {
        let first = Mask::Argument(opening);
        let mut receiver = first;
        while let Some(used) = expansion.map(|it| &self.project.program.expansions[it]) {
            let users = Mask::Users(used.definition);
            self.add_input(receiver, users);
            receiver = users;
            let Some((place, outer)) = used.opening else {
                break;
            };
            receiver = Mask::Argument(place);
            self.add_input(users, receiver);
            expansion = outer;
        }
        self.add_input(receiver, mask);
        first
    }

    /// Returns a token that shows that a family may be called in a way which the walk did not see.
    fn unknown_caller(&self, family: usize) -> Option<usize> {
        let mentions = &self.project.families[family].mentions;
        let missed = mentions
            .iter()
            .find(|it| !self.trace.understood.contains(it));
        let (program, mut members) = (self.project.program, self.project.members(family));
        let is_open = |function: &&Function| match function.role {
            // Where a macro of the same name is not defined, its uses are calls of the function.
            _ if program
                .macros
                .defines(program.text(function.signature.name)) =>
            {
                true
            }
            Role::Device => mentions.is_empty() && self.is_for_other_projects(family, function),
            _ => true,
        };
        missed
            .copied()
            .or_else(|| Some(members.find(is_open)?.signature.name))
    }

    /// A function that nothing calls never runs, unless the project is a library of such functions.
    fn is_for_other_projects(&self, family: usize, function: &Function) -> bool {
        let is_announced =
            !self.project.families[family].prototypes.is_empty() && !function.is_method;
        !self.project.has_kernels || (is_announced && self.project.can_be_linked(function))
    }

    fn parts_lanes(&self, mask: Mask) -> bool {
        match mask {
            Mask::Unknown(..) | Mask::Taken(_) | Mask::Skipped(_) => true,
            Mask::Looping(index) => self.trace.loops[index].thins_out(),
            _ => false,
        }
    }
}

/// Passes a mark from each marked mask on to all of the masks that are worked out from it.
fn spread<T: Copy>(
    mut waiting: Vec<(Mask, T)>,
    users: &FxHashMap<Mask, Vec<Mask>>,
) -> FxHashMap<Mask, T> {
    let mut marks: FxHashMap<Mask, T> = waiting.iter().copied().collect();
    while let Some((mask, mark)) = waiting.pop() {
        for &user in users.get(&mask).into_iter().flatten() {
            marks.entry(user).or_insert_with(|| {
                waiting.push((user, mark));
                mark
            });
        }
    }
    marks
}
