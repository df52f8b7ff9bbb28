//! Follows each function, to learn which values differ between lanes and which lanes reach each call.
//!
//! The walk begins by assuming that all lanes agree on everything. It goes over the functions
//! again and again, and withdraws that assumption wherever the code says otherwise, until a whole
//! round teaches it nothing new. The trace of that last round is the result.

mod calls;
mod expressions;
mod loops;
mod statements;
mod variables;

use rustc_hash::{FxHashMap, FxHashSet};

use super::launches::{self, Shape};
use super::mask::{Mask, Spot, Trace};
use super::project::Project;
use super::reason::Reason;
use super::value::Value;
use crate::diagnose::porting::cxx::{
    DOUBT, Function, Parser, Program, Role, Statement, Type, Variable,
};
use variables::Scopes;

/// Real code settles in a fraction of these rounds. For code that does not, no mask is known.
const MOST_ROUNDS: usize = 60;

/// Something whose value the walk keeps track of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slot<'p> {
    /// This is the variable that is declared at a token.
    Variable(usize),
    /// This is a family's parameter at a position.
    Parameter(usize, usize),
    /// This is what a family returns.
    Result(usize),
    /// This varies if device code writes to a global or a member of this name.
    Memory(&'p str),
    /// This varies if a function may declare the name in a statement that is unreadable.
    Obscure(usize, &'p str),
    /// This varies if a function lets other code write to its variable of this name.
    Exposure(usize, &'p str),
    /// This varies if the lanes may leave the loop that starts at a token at different times.
    Rounds(usize),
}

/// What the rounds have learned so far.
#[derive(Default)]
struct Facts<'p> {
    values: FxHashMap<Slot<'p>, Value>,
    shapes: FxHashMap<usize, Shape>,
    has_changed: bool,
}

impl<'p> Facts<'p> {
    fn value(&self, slot: Slot<'p>) -> Value {
        self.values.get(&slot).copied().unwrap_or_default()
    }

    fn add(&mut self, slot: Slot<'p>, value: Value) {
        let known = self.values.entry(slot).or_default();
        self.has_changed |= known.or(value) != *known;
        *known = known.or(value);
    }

    fn shape(&self, family: usize) -> Shape {
        self.shapes.get(&family).copied().unwrap_or(Shape::IDEAL)
    }

    fn add_shape(&mut self, family: usize, shape: Shape) {
        let known = self.shape(family);
        self.has_changed |= known.or(shape) != known;
        self.shapes.insert(family, known.or(shape));
    }
}

/// A function, parsed.
struct Parsed {
    index: usize,
    /// Each parameter that has a name is given with its position.
    positions: Vec<usize>,
    parameters: Vec<Variable>,
    body: Statement,
}

/// For each family, this tells at which positions a function may write to its argument.
type Outputs = FxHashMap<usize, Vec<bool>>;

struct Walker<'w, 'p> {
    project: &'w Project<'p>,
    program: &'p Program<'p>,
    outputs: &'w Outputs,
    facts: &'w mut Facts<'p>,
    trace: &'w mut Trace,
    function: &'w Function,
    family: usize,
    scopes: Scopes<'p>,
    /// These lanes run the code that is being walked.
    mask: Mask,
    /// This number changes wherever the lanes may part. A variable that is assigned in a region
    /// other than that of its declaration is assigned by only some of the lanes that can see it.
    region: usize,
    regions_made: usize,
    /// This is the loop that a `break` would leave. It is `None` in a `switch`.
    innermost_loop: Option<usize>,
    /// A vote for a `?:` can go before this statement, as long as it has changed nothing yet.
    spot: Option<Spot>,
    /// This is the `}` of the innermost block.
    end_of_block: usize,
    barriers_seen: usize,
}

pub(super) fn trace(project: &Project) -> Trace {
    let functions = project.functions_to_walk();
    let parsed: Vec<Parsed> = functions.iter().map(|&it| parse(project, it)).collect();
    let outputs = outputs(project, &functions);
    let mut facts = first_facts(project, &functions);
    for _ in 0..MOST_ROUNDS {
        let mut trace = Trace::default();
        for function in &parsed {
            Walker::new(project, &outputs, &mut facts, &mut trace, function.index).run(function);
        }
        add_unknown_callers(project, &parsed, &trace, &mut facts);
        if !std::mem::take(&mut facts.has_changed) {
            return trace;
        }
    }
    Trace::default()
}

fn parameters(project: &Project, function: usize) -> Vec<Option<Variable>> {
    let tokens = &project.outline.functions[function].signature.parameters;
    Parser::new(project.program, tokens.clone()).parameters()
}

fn parse(project: &Project, index: usize) -> Parsed {
    let named = parameters(project, index).into_iter().enumerate();
    let (positions, parameters): (_, Vec<_>) = named.filter_map(|(at, it)| Some((at, it?))).unzip();
    let tokens = project.outline.functions[index].body.clone();
    Parsed {
        body: Parser::new(project.program, tokens).body(&parameters),
        index,
        positions,
        parameters,
    }
}

fn outputs(project: &Project, functions: &[usize]) -> Outputs {
    let mut outputs = Outputs::default();
    for &function in functions {
        let family = outputs
            .entry(project.family_of_function[function])
            .or_default();
        for (position, parameter) in parameters(project, function).into_iter().enumerate() {
            family.resize(family.len().max(position + 1), false);
            family[position] |= parameter.is_none_or(|it| it.kind.is_output());
        }
    }
    outputs
}

fn first_facts<'p>(project: &Project<'p>, functions: &[usize]) -> Facts<'p> {
    let shapes = launches::shapes(project, functions);
    let mut facts = Facts::default();
    for &name in &project.volatiles {
        facts.add(Slot::Memory(name), Value::Varying);
    }
    for &index in functions {
        let function = &project.outline.functions[index];
        if function.role == Role::Kernel {
            let shape = shapes.get(project.program.text(function.signature.name));
            facts.add_shape(index, shape.copied().unwrap_or(Shape::UNKNOWN));
        }
    }
    facts
}

/// Assumes the worst about the arguments of calls that the walk did not see.
fn add_unknown_callers(project: &Project, parsed: &[Parsed], trace: &Trace, facts: &mut Facts) {
    let walked: FxHashSet<usize> = parsed.iter().map(|it| it.index).collect();
    let is_missed = |mention: &usize| {
        let function = project.outline.function_at(*mention);
        !trace.understood.contains(mention) && function.is_none_or(|it| walked.contains(&it))
    };
    let mut has_missed_calls = FxHashMap::default();
    for function in parsed {
        let family = project.family_of_function[function.index];
        let mentions = &project.families[family].mentions;
        let entry = has_missed_calls.entry(family);
        let is_missed = *entry.or_insert_with(|| mentions.iter().any(is_missed));
        if is_missed || project.outline.functions[function.index].role == Role::Implicit {
            facts.add_shape(family, Shape::UNKNOWN);
            for &position in &function.positions {
                facts.add(Slot::Parameter(family, position), Value::Varying);
            }
        }
    }
}

impl<'w, 'p> Walker<'w, 'p> {
    fn new(
        project: &'w Project<'p>,
        outputs: &'w Outputs,
        facts: &'w mut Facts<'p>,
        trace: &'w mut Trace,
        index: usize,
    ) -> Self {
        let (function, family) = (
            &project.outline.functions[index],
            project.family_of_function[index],
        );
        Self {
            project,
            program: project.program,
            outputs,
            facts,
            trace,
            function,
            family,
            scopes: Scopes::default(),
            mask: match function.role {
                _ if project.callers_of_separate_waits.contains(&family) => {
                    Mask::Unknown(Reason::SeparateWait, function.signature.name)
                }
                Role::Kernel => Mask::Full,
                _ => Mask::Callers(family),
            },
            region: 0,
            regions_made: 0,
            innermost_loop: None,
            spot: None,
            end_of_block: function.body.end - 1,
            barriers_seen: 0,
        }
    }

    fn run(mut self, parsed: &Parsed) {
        let signature = &self.function.signature;
        let mut texts = self
            .program
            .texts(signature.tokens.start..self.function.body.end);
        if texts.any(|text| text == DOUBT) {
            return self.facts.add(Slot::Result(self.family), Value::Varying);
        }
        // A parameter that could not be read must not pass for a global.
        self.obscure(signature.parameters.clone().filter({
            let program = self.program;
            |&it| matches!(program.text(it + 1), "," | ")" | "[" | "=")
        }));
        for (&position, parameter) in parsed.positions.iter().zip(&parsed.parameters) {
            let value = self.value_of_parameter(position, parameter);
            self.declare_parameter(parameter, value);
        }
        if self.statement(&parsed.body, false).partial.returns {
            self.facts.add(Slot::Result(self.family), Value::Varying);
        }
    }

    fn value_of_parameter(&mut self, position: usize, parameter: &Variable) -> Value {
        let is_uncalled = self.project.families[self.family].mentions.is_empty();
        if self.function.role == Role::Kernel || is_uncalled {
            return Value::Uniform;
        }
        let default = parameter.initial.as_ref().map(|it| self.value(it));
        let passed = self.facts.value(Slot::Parameter(self.family, position));
        passed.or(default.unwrap_or_default())
    }

    fn add_result(&mut self, value: Value) {
        let signature = &self.function.signature;
        let kind = Type::of(self.program, signature.tokens.start..signature.name);
        self.facts
            .add(Slot::Result(self.family), converted(value, kind));
    }

    fn enter_new_region(&mut self) {
        self.regions_made += 1;
        self.region = self.regions_made;
    }

    /// Walks code that only the lanes in `mask` run.
    fn apart<T>(&mut self, mask: Mask, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outside = (self.mask, self.region);
        self.mask = mask;
        self.enter_new_region();
        let result = walk(self);
        (self.mask, self.region) = outside;
        result
    }

    /// From here on, it is not known which lanes are running.
    fn lose_track(&mut self, reason: Reason, token: usize) {
        self.mask = Mask::Unknown(reason, token);
        self.enter_new_region();
    }
}

/// Describes a value after its conversion to a type.
fn converted(value: Value, kind: Type) -> Value {
    match kind {
        Type {
            is_volatile: true, ..
        } => Value::Varying,
        Type {
            is_integer: true, ..
        } => value,
        _ => value.blurred(),
    }
}
