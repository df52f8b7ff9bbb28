//! Reads the shape of a kernel's blocks from its launches.
//!
//! `threadIdx.x / 32` is the same across a warp only if no warp spans two rows of the block.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::project::Project;
use super::value::Value;
use crate::diagnose::porting::cxx::{
    ASSIGNMENTS, EITHER, Expression, Form, Kind, Parser, Role, Statement, Variable,
};

/// What holds for every block that runs a function.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    /// Every warp lies within one row, because the block has one row or its rows are whole warps.
    pub has_warps_in_rows: bool,
    /// `blockDim.x` is a multiple of 32.
    pub has_whole_warps: bool,
}

impl Shape {
    /// This holds for a function until its first launch or call has been seen.
    pub(super) const IDEAL: Self = Self::new(true, true);
    pub(super) const UNKNOWN: Self = Self::new(false, false);

    const fn new(is_one_row: bool, has_whole_warps: bool) -> Self {
        Self {
            has_warps_in_rows: is_one_row || has_whole_warps,
            has_whole_warps,
        }
    }

    /// Keeps what holds for both shapes.
    pub(super) fn or(self, other: Self) -> Self {
        Self::new(
            self.has_warps_in_rows && other.has_warps_in_rows,
            self.has_whole_warps && other.has_whole_warps,
        )
    }
}

/// Returns the shapes of the kernels among `functions` that are named anywhere, by their names.
pub(super) fn shapes<'p>(project: &Project<'p>, functions: &[usize]) -> FxHashMap<&'p str, Shape> {
    let (program, outline) = (project.program, &project.outline);
    let functions = functions.iter().map(|&it| &outline.functions[it]);
    let kernels = functions.filter(|function| function.role == Role::Kernel);
    let names: FxHashSet<&str> = kernels.map(|it| program.text(it.signature.name)).collect();
    let definitions = outline.functions.iter().map(|it| &it.signature);
    let signatures = definitions.chain(&outline.prototypes);
    let declared: FxHashSet<usize> = signatures.map(|it| it.name).collect();

    let mut launchers = FxHashMap::default();
    let mut shapes = FxHashMap::default();
    let mentions = (0..program.tokens.len()).filter(|&it| names.contains(program.text(it)));
    for mention in mentions.filter(|it| !declared.contains(it)) {
        let launch = block_of_launch(project, mention).zip(outline.function_at(mention));
        let shape = launch.map_or(Shape::UNKNOWN, |(block, function)| {
            let launcher = launchers.entry(function);
            let launcher = launcher.or_insert_with(|| Launcher::of(project, function));
            launcher.shape(&block, true)
        });
        let known = shapes.entry(program.text(mention)).or_insert(shape);
        *known = known.or(shape);
    }
    shapes
}

/// Reads the `block` of `kernel<<<grid, block>>>`.
fn block_of_launch(project: &Project, kernel: usize) -> Option<Expression> {
    const LONGEST: usize = 200;
    let program = project.program;
    let opening = program.after_angles(kernel + 1).unwrap_or(kernel + 1);
    (program.text(opening) == "<<<").then_some(())?;
    let tokens = program.outermost(opening + 1..program.tokens.len());
    let mut ends = tokens
        .take(LONGEST)
        .filter(|&it| matches!(program.text(it), "," | ">>>"));
    let (comma, end) = ends.next_tuple()?;
    let block = Parser::new(program, comma + 1..end).assignment()?;
    let is_plain = program.text(comma) == "," && !program.texts(opening..comma).contains(&"<");
    (is_plain && block.tokens.end == end).then_some(block)
}

/// The variables of a function that launches a kernel.
struct Launcher<'a, 'p> {
    project: &'a Project<'p>,
    variables: FxHashMap<&'p str, Vec<Variable>>,
    /// These variables may no longer have the value that they were declared with.
    changed: FxHashSet<&'p str>,
    /// These variables are integers that keep their first value.
    constants: FxHashMap<&'p str, Value>,
}

impl<'a, 'p> Launcher<'a, 'p> {
    fn of(project: &'a Project<'p>, function: usize) -> Self {
        let (program, function) = (project.program, &project.outline.functions[function]);
        let parameters = Parser::new(program, function.signature.parameters.clone()).parameters();
        let mut variables = parameters.into_iter().flatten().collect_vec();
        variables.iter_mut().for_each(|it| it.initial = None);
        let body = Parser::new(program, function.body.clone()).body(&variables);
        collect_variables(body, &mut variables);
        let declared: FxHashSet<usize> = variables.iter().map(|it| it.name).collect();
        let mut launcher = Self {
            project,
            variables: FxHashMap::default(),
            changed: FxHashSet::default(),
            constants: FxHashMap::default(),
        };
        launcher.find_changes(function.body.clone().filter(|it| !declared.contains(it)));
        variables.into_iter().for_each(|it| launcher.declare(it));
        launcher
    }

    fn find_changes(&mut self, tokens: impl Iterator<Item = usize>) {
        let program = self.project.program;
        let mut is_in_launch = false;
        for token in tokens {
            match program.text(token) {
                "<<<" => is_in_launch = true,
                ">>>" | ";" => is_in_launch = false,
                _ => {}
            }
            let has_member = program.text(token + 1) == ".";
            let next = program.text(token + if has_member { 3 } else { 1 });
            let previous = program.text_before(token);
            let is_passed = matches!(previous, "(" | ",") && matches!(next, ")" | ",");
            let is_written = ASSIGNMENTS.contains(&next)
                || [previous, next].iter().any(|it| matches!(*it, "++" | "--"))
                || matches!(previous, "&" | ">>")
                || (previous == "=" && program.text(token.wrapping_sub(3)) == "&");
            if is_written || (is_passed && !is_in_launch) {
                self.changed.insert(program.text(token));
            }
        }
    }

    fn declare(&mut self, variable: Variable) {
        let name = self.project.program.text(variable.name);
        let value = match self.lasting_value(&variable) {
            Some(initial) if variable.kind.is_integer => self.number(initial),
            _ => Value::Uniform,
        };
        let known = self.constants.entry(name).or_default();
        *known = known.or(value);
        self.variables.entry(name).or_default().push(variable);
    }

    fn lasting_value<'v>(&self, variable: &'v Variable) -> Option<&'v Expression> {
        let name = self.project.program.text(variable.name);
        let lasts = variable.kind.is_const || !self.changed.contains(name);
        variable
            .initial
            .as_ref()
            .filter(|_| lasts && !variable.kind.is_reference)
    }

    fn number(&self, expression: &Expression) -> Value {
        let look_up = |name: &str| match self.constants.get(name) {
            Some(value) => *value,
            None if self.project.fields.contains(name) => Value::Uniform,
            None => self.project.global(name),
        };
        self.project.constant(expression, &look_up)
    }

    /// `follows_names` is false once a variable has been followed to its value.
    fn shape(&self, block: &Expression, follows_names: bool) -> Shape {
        const MOST_NAMESAKES: usize = 20;
        let program = self.project.program;
        match &block.form {
            Form::Call {
                callee, arguments, ..
            } if program.text(callee.tokens.start) == "dim3" => self.shape_of_sizes(arguments),
            Form::List(sizes) => self.shape_of_sizes(sizes),
            Form::Binary(one, operator, other) if program.text(*operator) == EITHER => self
                .shape(one, follows_names)
                .or(self.shape(other, follows_names)),
            Form::Name(name) => match self.variables.get(program.text(*name)) {
                Some(all) if follows_names && all.len() <= MOST_NAMESAKES => {
                    let shapes = all.iter().map(|it| self.shape_of_variable(it));
                    shapes.fold(Shape::IDEAL, Shape::or)
                }
                _ => Shape::new(
                    self.number(block).is_natural(),
                    self.number(block).is_multiple(),
                ),
            },
            Form::Literal(_) | Form::Binary(..) => {
                Shape::new(true, self.number(block).is_multiple())
            }
            _ => Shape::UNKNOWN,
        }
    }

    fn shape_of_variable(&self, variable: &Variable) -> Shape {
        let program = self.project.program;
        let is_auto = program.texts(variable.specifiers.clone()).contains(&"auto");
        let value = self.lasting_value(variable);
        if variable.kind.is_integer && !is_auto {
            return Shape::new(true, value.is_some_and(|it| self.number(it).is_multiple()));
        }
        value.map_or(Shape::UNKNOWN, |value| self.shape(value, false))
    }

    fn shape_of_sizes(&self, sizes: &[Expression]) -> Shape {
        let is_one = |size: &Expression| self.number(size) == Value::Constant(1);
        match sizes {
            [] => Shape::UNKNOWN,
            // A single argument may be another `dim3`.
            [only] if !self.is_integer_variable(only) => self.shape(only, false),
            [width, others @ ..] => {
                Shape::new(others.iter().all(is_one), self.number(width).is_multiple())
            }
        }
    }

    fn is_integer_variable(&self, expression: &Expression) -> bool {
        let program = self.project.program;
        let Form::Name(name) = expression.form else {
            return false;
        };
        let namesakes = self.variables.get(program.text(name)).map(Vec::as_slice);
        matches!(namesakes, Some([only])
            if only.kind.is_integer && !program.texts(only.specifiers.clone()).contains(&"auto"))
    }
}

fn collect_variables(statement: Statement, found: &mut Vec<Variable>) {
    let inner = match statement.kind {
        Kind::Declaration(variables) => return found.extend(variables),
        Kind::Block(statements) | Kind::Switch(_, statements) => statements,
        Kind::If(branch) => [branch.then].into_iter().chain(branch.otherwise).collect(),
        Kind::Loop(repeated) => repeated.start.into_iter().chain([repeated.body]).collect(),
        _ => return,
    };
    for statement in inner {
        collect_variables(statement, found);
    }
}
