//! Matches the names in device code with the functions that they may mean.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::functors;
use super::project::Project;
use crate::diagnose::porting::cxx::{Function, Role};
use crate::diagnose::porting::groups::Groups;

/// Device functions that one call may mean. Without types, overloads cannot be told apart.
#[derive(Default)]
pub(super) struct Family {
    pub members: Vec<usize>,
    /// These tokens name the family in code that may run on the device.
    pub mentions: Vec<usize>,
    /// These are indices into the outline's prototypes.
    pub prototypes: Vec<usize>,
}

impl<'p> Project<'p> {
    pub(super) fn find_families(&mut self) {
        let meanings = self.meanings_of_names();
        let mut groups = Groups::of_one_each(self.outline.functions.len());
        for (&one, &other) in meanings.values().flat_map(|it| it.iter().tuple_windows()) {
            groups.unite(one, other);
        }
        let count = self.outline.functions.len();
        self.family_of_function = (0..count).map(|function| groups.leader(function)).collect();
        self.families.resize_with(count, Family::default);
        for (function, &family) in self.family_of_function.iter().enumerate() {
            self.families[family].members.push(function);
        }
        let prototypes = self.outline.prototypes.iter().enumerate();
        let prototypes: FxHashMap<usize, usize> = prototypes.map(|(i, it)| (it.name, i)).collect();
        for (index, token) in self.program.tokens.iter().enumerate() {
            let Some(functions) = meanings.get(&(&*token.text, token.file)) else {
                continue;
            };
            let family = self.family_of_function[functions[0]];
            if let Some(&prototype) = prototypes.get(&index) {
                self.families[family].prototypes.push(prototype);
            } else if self.may_be_use(index) {
                self.families[family].mentions.push(index);
                self.family_of_mention.insert(index, family);
            }
        }
    }

    pub(super) fn add_functors(&mut self) {
        for (operator, calls) in functors::calls(self.program, &self.outline) {
            self.outline.functions[operator].role = Role::Device;
            self.family_of_mention
                .extend(calls.iter().map(|&call| (call, operator)));
            self.families[operator].mentions = calls;
        }
    }

    /// For a name and a file that holds it, this lists the device functions that it may mean.
    fn meanings_of_names(&self) -> FxHashMap<(&'p str, usize), Vec<usize>> {
        let (program, functions) = (self.program, &self.outline.functions);
        let mut by_name: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (index, function) in functions.iter().enumerate() {
            let name = program.text(function.signature.name);
            if matches!(function.role, Role::Device | Role::Implicit) && name != "operator" {
                by_name.entry(name).or_default().push(index);
            }
        }
        let mut meanings = FxHashMap::default();
        for token in &program.tokens {
            if let Some(namesakes) = by_name.get(&*token.text) {
                let entry = meanings.entry((&*token.text, token.file));
                entry.or_insert_with(|| self.visible_from(token.file, namesakes));
            }
        }
        meanings.retain(|_, functions| !functions.is_empty());
        meanings
    }

    /// A file sees the functions of its own translation unit, and those that can be linked to it.
    fn visible_from(&self, file: usize, namesakes: &[usize]) -> Vec<usize> {
        let (program, functions) = (self.program, &self.outline.functions);
        let is_in_unit = |name: usize| program.units.are_together(program.tokens[name].file, file);
        let is_near = |it: &usize| is_in_unit(functions[*it].signature.name);
        let (near, mut far): (Vec<usize>, Vec<usize>) =
            namesakes.iter().copied().partition(is_near);
        far.retain(|&it| self.can_be_linked(&functions[it]));
        if !near.is_empty() && !far.is_empty() {
            let name = program.text(functions[near[0]].signature.name);
            let mut prototypes = self.outline.prototypes.iter();
            if !prototypes.any(|it| program.text(it.name) == name && is_in_unit(it.name)) {
                return near;
            }
        }
        [near, far].concat()
    }

    /// Tells whether a file that does not include a function's definition can call it.
    pub(super) fn can_be_linked(&self, function: &Function) -> bool {
        const LOCAL: &[&str] = &["inline", "__inline__", "__inline", "__forceinline__"];
        let signature = &function.signature;
        let mut specifiers = self.program.texts(signature.tokens.start..signature.name);
        !specifiers.any(|it| LOCAL.contains(&it) || (it == "static" && !function.is_method))
    }

    /// Tells whether device code may call a function, or take its address, through this token.
    fn may_be_use(&self, token: usize) -> bool {
        let (previous, next) = (
            self.program.text_before(token),
            self.program.text(token + 1),
        );
        let is_called = matches!(next, "(" | "<");
        let function = self.outline.function_at(token);
        match function.map(|it| &self.outline.functions[it]) {
            _ if matches!(previous, "." | "->") && !is_called => false,
            Some(function) if token >= function.body.start => {
                let after_name = self.program.after_angles(token + 1).unwrap_or(token + 1);
                self.program.text(after_name) != "<<<"
                    && (function.role != Role::Host || self.is_given_to_kernel(token))
            }
            Some(function) if token == function.signature.name => false,
            _ => {
                is_called
                    || matches!(previous, "=" | "," | "{" | "(" | "<" | "::")
                    || self.is_addressed(token)
            }
        }
    }

    /// The host can give a device function to a kernel, as in `kernel<function><<<1, 32>>>()`.
    fn is_given_to_kernel(&self, token: usize) -> bool {
        const LONGEST: usize = 40;
        let following = self.program.texts(token..token + LONGEST);
        let mut arguments = following.take_while(|it| !matches!(*it, ";" | "(" | ")"));
        arguments.contains("<<<")
    }

    fn is_addressed(&self, token: usize) -> bool {
        self.program.text_before(token) == "&" && !self.program.is_word(token.wrapping_sub(2))
    }
}
