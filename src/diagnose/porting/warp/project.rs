//! Finds the functions that lead to an old warp function, and the names that they can see.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::families::Family;
use super::is_old_function;
use super::value::Value;
use crate::diagnose::porting::cxx::{
    EITHER, Expression, Form, Function, Outline, Parser, Program, Role, Signature, Tokens,
};

pub(super) struct Project<'p> {
    pub program: &'p Program<'p>,
    pub outline: Outline<'p>,
    /// A function's family has the index of one of its members. The other entries are empty.
    pub families: Vec<Family>,
    pub family_of_function: Vec<usize>,
    pub family_of_mention: FxHashMap<usize, usize>,
    pub has_kernels: bool,
    /// The compiler cannot be trusted with a mask in these families.
    pub callers_of_separate_waits: FxHashSet<usize>,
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
    pub(super) fn of(program: &'p Program<'p>) -> Self {
        let outline = Outline::of(program);
        let old_names = (0..program.tokens.len()).filter(|&it| is_old_function(program.text(it)));
        let mut project = Self {
            program,
            families: Vec::new(),
            family_of_function: Vec::new(),
            family_of_mention: FxHashMap::default(),
            has_kernels: outline.functions.iter().any(|it| it.role == Role::Kernel),
            callers_of_separate_waits: FxHashSet::default(),
            old_names: old_names.collect(),
            globals: FxHashMap::default(),
            fields: FxHashSet::default(),
            volatiles: FxHashSet::default(),
            outline,
        };
        project.find_families();
        project.add_functors();
        project.read_globals();
        project.callers_of_separate_waits = project.find_callers_of_separate_waits();
        project
    }

    pub(super) fn members(&self, family: usize) -> impl Iterator<Item = &Function> + Clone {
        let members = self.families[family].members.iter();
        members.map(|&member| &self.outline.functions[member])
    }

    /// Lists the signatures of a family's definitions, and then those of its prototypes.
    pub(super) fn signatures(&self, family: usize) -> impl Iterator<Item = &Signature> {
        let prototypes = self.families[family].prototypes.iter();
        let definitions = self.members(family).map(|function| &function.signature);
        definitions.chain(prototypes.map(|&it| &self.outline.prototypes[it]))
    }

    /// Lists the families whose functions hold these tokens, and all that lead to those.
    fn callers_of(&self, tokens: impl Iterator<Item = usize>) -> FxHashSet<usize> {
        let family_at = |token: usize| {
            let function = self.outline.function_at(token)?;
            Some(self.family_of_function[function])
        };
        reachable(tokens.filter_map(family_at), |family| {
            let mentions = self.families[family].mentions.iter().copied();
            mentions.filter_map(family_at).collect()
        })
    }

    /// Finds the families that lead to a `__noinline__` function in which lanes may wait for one
    /// another.
    ///
    /// CUDA 13.0's ptxas can assume that the lanes return from that call together, and then drops
    /// the wait from a later `_sync` function. On a GPU, even the right mask gives wrong results.
    fn find_callers_of_separate_waits(&self) -> FxHashSet<usize> {
        let program = self.program;
        let is_swap = |it: &usize| matches!(program.text(*it), "atomicCAS" | "atomicExch");
        let waiting = self.callers_of((0..program.tokens.len()).filter(is_swap));
        let members = waiting.into_iter().flat_map(|it| self.members(it));
        let is_separate = |it: &&Signature| {
            program
                .texts(it.tokens.clone())
                .any(|word| word.contains("noinline"))
        };
        let names = members.map(|it| &it.signature).filter(is_separate);
        self.callers_of(names.map(|it| it.name))
    }

    /// Lists the functions that lead to an old warp function, and all that those call.
    pub(super) fn functions_to_walk(&self) -> Vec<usize> {
        let callers = self.callers_of(self.old_names.iter().copied());
        let all = reachable(callers, |family| {
            let tokens = self.members(family).flat_map(|it| it.body.clone());
            let callees = tokens.filter_map(|token| self.family_of_mention.get(&token));
            callees.copied().collect()
        });
        let members = all.into_iter().flat_map(|it| &self.families[it].members);
        members.copied().sorted().collect()
    }

    /// Evaluates an expression of numbers and of names that `look_up` knows.
    pub(super) fn constant(
        &self,
        expression: &Expression,
        look_up: &dyn Fn(&str) -> Value,
    ) -> Value {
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

    pub(super) fn global(&self, name: &str) -> Value {
        self.globals.get(name).copied().unwrap_or(Value::Uniform)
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
