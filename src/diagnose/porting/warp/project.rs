//! Finds the functions that lead to an old warp function, and the names that they can see.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::is_old_function;
use super::value::Value;
use crate::diagnose::porting::cxx::{
    EITHER, Expression, Form, Function, Outline, Parser, Program, Role, Signature, Tokens,
};
use crate::diagnose::porting::groups::Groups;

/// Device functions that one call may mean. Without types, overloads cannot be told apart.
#[derive(Default)]
pub struct Family {
    pub members: Vec<usize>,
    /// These tokens name the family in code that may run on the device.
    pub mentions: Vec<usize>,
    /// These are indices into the outline's prototypes.
    pub prototypes: Vec<usize>,
}

pub struct Project<'p> {
    pub program: &'p Program<'p>,
    pub outline: Outline<'p>,
    /// A function's family has the index of one of its members. The other entries are empty.
    pub families: Vec<Family>,
    pub family_of_function: Vec<usize>,
    pub family_of_mention: FxHashMap<usize, usize>,
    pub has_kernels: bool,
    /// These tokens name an old warp function.
    pub old_names: Vec<usize>,
    /// These are the values of the names that are declared outside functions.
    pub globals: FxHashMap<&'p str, Value>,
    /// These are the words in the declarations of classes' fields.
    pub fields: FxHashSet<&'p str>,
    /// These are the words in the declarations of volatile globals and fields.
    pub volatiles: FxHashSet<&'p str>,
}

impl<'p> Project<'p> {
    pub fn of(program: &'p Program<'p>) -> Self {
        let outline = Outline::of(program);
        let old_names = (0..program.tokens.len()).filter(|&it| is_old_function(program.text(it)));
        let mut project = Self {
            program,
            families: Vec::new(),
            family_of_function: Vec::new(),
            family_of_mention: FxHashMap::default(),
            has_kernels: outline.functions.iter().any(|it| it.role == Role::Kernel),
            old_names: old_names.collect(),
            globals: FxHashMap::default(),
            fields: FxHashSet::default(),
            volatiles: FxHashSet::default(),
            outline,
        };
        project.find_families();
        project.read_globals();
        project
    }

    pub fn members(&self, family: usize) -> impl Iterator<Item = &Function> + Clone {
        let members = self.families[family].members.iter();
        members.map(|&member| &self.outline.functions[member])
    }

    /// Lists the signatures of a family's definitions, and then those of its prototypes.
    pub fn signatures(&self, family: usize) -> impl Iterator<Item = &Signature> {
        let prototypes = self.families[family].prototypes.iter();
        let definitions = self.members(family).map(|function| &function.signature);
        definitions.chain(prototypes.map(|&it| &self.outline.prototypes[it]))
    }

    /// Lists the functions that lead to an old warp function, and all that those call.
    pub fn functions_to_walk(&self) -> Vec<usize> {
        let family_at = |&token: &usize| {
            let function = self.outline.function_at(token)?;
            Some(self.family_of_function[function])
        };
        let callers = reachable(self.old_names.iter().filter_map(family_at), |family| {
            let mentions = self.families[family].mentions.iter();
            mentions.filter_map(family_at).collect()
        });
        let all = reachable(callers, |family| {
            let tokens = self.members(family).flat_map(|it| it.body.clone());
            let callees = tokens.filter_map(|token| self.family_of_mention.get(&token));
            callees.copied().collect()
        });
        let members = all.into_iter().flat_map(|it| &self.families[it].members);
        members.copied().sorted().collect()
    }

    /// Evaluates an expression of numbers and of names that `look_up` knows.
    pub fn constant(&self, expression: &Expression, look_up: &dyn Fn(&str) -> Value) -> Value {
        let of = |part: &Expression| self.constant(part, look_up);
        match &expression.form {
            Form::Literal(Some(number)) => Value::Constant(*number),
            Form::Name(name) => look_up(self.program.text(*name)),
            Form::Binary(left, operator, right) => match self.program.text(*operator) {
                EITHER => of(left).or(of(right)),
                operator => of(left).apply(operator, of(right)),
            },
            _ => Value::Uniform,
        }
    }

    pub fn global(&self, name: &str) -> Value {
        self.globals.get(name).copied().unwrap_or(Value::Uniform)
    }

    fn find_families(&mut self) {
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

    /// For a name and a file that holds it, this lists the device functions that it may mean.
    fn meanings_of_names(&self) -> FxHashMap<(&'p str, usize), Vec<usize>> {
        let (program, functions) = (self.program, &self.outline.functions);
        let mut by_name: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (index, function) in functions.iter().enumerate() {
            if matches!(function.role, Role::Device | Role::Implicit) {
                let name = program.text(function.signature.name);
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
    pub fn can_be_linked(&self, function: &Function) -> bool {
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
                // The host can still give a device function to a kernel as a template's argument.
                let launches = self.program.after_angles(token + 1).unwrap_or(token + 1);
                let is_passed = matches!(previous, "<" | "," | "&") && next != "(";
                self.program.text(launches) != "<<<" && (function.role != Role::Host || is_passed)
            }
            Some(function) if token == function.signature.name => false,
            _ => {
                is_called
                    || matches!(previous, "=" | "," | "{" | "(" | "<" | "::")
                    || self.is_addressed(token)
            }
        }
    }

    fn is_addressed(&self, token: usize) -> bool {
        self.program.text_before(token) == "&" && !self.program.is_word(token.wrapping_sub(2))
    }

    fn read_globals(&mut self) {
        let program = self.program;
        let words = |tokens: &Tokens| program.texts(tokens.clone());
        let (globals, fields) = (self.outline.globals.clone(), &self.outline.fields);
        let is_volatile = |tokens: &&Tokens| words(tokens).contains(&"volatile");
        let volatiles = globals.iter().chain(fields).filter(is_volatile);
        self.volatiles = volatiles.flat_map(words).collect();
        self.fields = fields.iter().flat_map(words).collect();
        let names = self.outline.compile_time_names.iter();
        self.globals = names.map(|&name| (name, Value::Uniform)).collect();
        let variables = globals
            .into_iter()
            .filter_map(|tokens| Parser::new(program, tokens).declaration());
        for variable in variables.flatten() {
            let value = match variable.initial {
                Some(initial) if variable.kind.is_const && variable.kind.is_integer => {
                    self.constant(&initial, &|name| self.global(name))
                }
                _ => Value::Uniform,
            };
            let known = self.globals.entry(program.text(variable.name)).or_default();
            *known = known.or(value);
        }
    }
}

fn reachable(
    start: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> Vec<usize>,
) -> FxHashSet<usize> {
    let mut waiting = start.into_iter().collect_vec();
    let mut seen = FxHashSet::default();
    while let Some(item) = waiting.pop() {
        if seen.insert(item) {
            waiting.extend(next(item));
        }
    }
    seen
}
