//! Works out whether the lanes agree on an expression's value.

use super::{Slot, Walker, converted};
use crate::diagnose::porting::cxx::{EITHER, Expression, Form, Statement, Tokens};
use crate::diagnose::porting::warp::mask::{Branch, Condition, Mask};
use crate::diagnose::porting::warp::reason::Reason;
use crate::diagnose::porting::warp::value::Value::{self, *};

impl Walker<'_, '_> {
    pub(super) fn value(&mut self, expression: &Expression) -> Value {
        match &expression.form {
            Form::Literal(number) => number.map_or(Uniform, Constant),
            Form::Name(name) => self.value_of_name(*name),
            Form::Member(object, member) => self.member(object, *member),
            Form::Index(base, index) => self.element(base, index),
            Form::Call {
                callee,
                opening,
                arguments,
            } => self.call(callee, *opening, arguments),
            Form::Cast(kind, operand) => {
                if kind.is_reference && !kind.is_const {
                    self.expose(operand);
                }
                converted(self.value(operand), *kind)
            }
            Form::Unary(operator, operand) => self.unary(*operator, operand),
            Form::Binary(left, operator, right) => self.binary(left, *operator, right),
            Form::Assignment(target, operator, source) => {
                self.assignment(target, *operator, source)
            }
            Form::Choice(parts) => self.choice(parts),
            Form::List(items) => self.value_of_all(items),
            Form::Lambda(head, body) => self.lambda(head, body),
        }
    }

    pub(super) fn value_of_all(&mut self, items: &[Expression]) -> Value {
        items
            .iter()
            .fold(Uniform, |all, item| all.mixed(self.value(item)))
    }

    fn value_of_name(&mut self, token: usize) -> Value {
        if let Some(local) = self.local(token) {
            self.trace.understood.insert(token);
            return self.facts.value(Slot::Variable(local.token));
        }
        match self.program.text(token) {
            "threadIdx" | "this" => Varying,
            "warpSize" => Value::WARP_SIZE,
            "blockIdx" | "blockDim" | "gridDim" | "true" | "false" | "NULL" | "nullptr" => Uniform,
            name if self.may_differ(name) => Varying,
            name => self.project.global(name),
        }
    }

    /// A name that a function does not declare is a constant or a global, unless it is a member.
    fn may_differ(&self, name: &str) -> bool {
        let is_global = self.project.globals.contains_key(name);
        let may_be_member =
            self.function.is_method && (self.project.fields.contains(name) || !is_global);
        // A macro from another library may stand for the thread's index.
        let is_foreign = !is_global && names_a_thread(name);
        let slots = [Slot::Memory(name), Slot::Obscure(self.family, name)];
        may_be_member || is_foreign || slots.iter().any(|it| self.facts.values.contains_key(it))
    }

    fn member(&mut self, object: &Expression, member: usize) -> Value {
        let shape = self.facts.shape(self.family);
        let name = self.program.text(member);
        let built_in = match object.form {
            Form::Name(token) if self.local(token).is_none() => self.program.text(token),
            _ => "",
        };
        match (built_in, name) {
            ("threadIdx", "x") if shape.has_warps_in_rows => Consecutive,
            ("threadIdx", "y" | "z") if shape.has_warps_in_rows => Natural,
            ("blockDim", "x") if shape.has_whole_warps => Multiple,
            ("blockIdx" | "blockDim" | "gridDim", _) => Natural,
            _ => self
                .value(object)
                .mixed(self.facts.value(Slot::Memory(name))),
        }
    }

    /// The lanes read the same value from one address, unless each has its own copy of the array.
    fn element(&mut self, base: &Expression, index: &Expression) -> Value {
        let address = self.value(base).mixed(self.value(index));
        match self.local_under(base).map(|local| local.kind) {
            Some(kind) if !kind.is_pointer && !kind.is_shared && !kind.is_const => Varying,
            _ => address,
        }
    }

    fn unary(&mut self, operator: usize, operand: &Expression) -> Value {
        let value = self.value(operand);
        match self.program.text(operator) {
            "&" => {
                self.expose(operand);
                Varying
            }
            step @ ("++" | "--") => {
                let stepped = value.apply(&step[1..], Constant(1));
                self.assign(operand, stepped);
                value.or(stepped)
            }
            _ => value.blurred(),
        }
    }

    fn binary(&mut self, left: &Expression, operator: usize, right: &Expression) -> Value {
        let first = self.value(left);
        match self.program.text(operator) {
            "," => self.value(right),
            EITHER => first.or(self.value(right)),
            text @ ("&&" | "and" | "||" | "or") if first.differs() => {
                let [taken, skipped] = self.sides_of_operator(left);
                let mask = if matches!(text, "&&" | "and") {
                    taken
                } else {
                    skipped
                };
                self.guarded(mask, right);
                Varying
            }
            "&&" | "and" | "||" | "or" => first.mixed(self.value(right)),
            text => first.apply(text, self.value(right)),
        }
    }

    fn assignment(&mut self, target: &Expression, operator: usize, source: &Expression) -> Value {
        let (new, old) = (self.value(source), self.value(target));
        let value = match self.program.text(operator).trim_end_matches('=') {
            "" => new,
            operator => old.apply(operator, new),
        };
        self.assign(target, value);
        value.blurred()
    }

    fn choice(&mut self, [condition, first, second]: &[Expression; 3]) -> Value {
        if !self.value(condition).differs() {
            return self.value(first).or(self.value(second));
        }
        let [taken, skipped] = self.sides_of_operator(condition);
        self.guarded(taken, first);
        self.guarded(skipped, second);
        Varying
    }

    /// Returns the lanes that find the condition of a `?:`, `&&` or `||` true, and the others.
    fn sides_of_operator(&mut self, condition: &Expression) -> [Mask; 2] {
        let (token, condition) = (condition.tokens.end, self.condition(condition));
        let Some(spot) = self.spot.clone().filter(|_| condition.is_repeatable) else {
            return [Mask::Unknown(Reason::Operator, token); 2];
        };
        let index = self.trace.branches.len();
        self.trace.branches.push(Branch {
            outer: self.mask,
            spot,
            condition,
            is_exit: false,
        });
        [Mask::Taken(index), Mask::Skipped(index)]
    }

    /// Walks an operand that only some lanes evaluate. A vote for it cannot precede the statement.
    fn guarded(&mut self, mask: Mask, operand: &Expression) {
        let spot = self
            .spot
            .take()
            .filter(|_| self.reads_only_registers(operand));
        self.apart(mask, |walker| walker.value(operand));
        self.spot = spot;
    }

    fn lambda(&mut self, head: &Tokens, body: &Statement) -> Value {
        self.spot = None;
        // The lambda may run at any time, and its parameters may hide variables of the same names.
        self.spoil(head.start..body.tokens.end);
        let outer_loop = self.innermost_loop.take();
        let mask = Mask::Unknown(Reason::Lambda, head.start);
        self.apart(mask, |walker| walker.statement(body, false));
        self.innermost_loop = outer_loop;
        Varying
    }

    pub(super) fn condition(&self, expression: &Expression) -> Condition {
        const TRUTH_OPERATORS: &[&str] = &["!", "&&", "||", "==", "!=", "<", "<=", ">", ">="];
        let operator = match expression.form {
            Form::Unary(operator, _) | Form::Binary(_, operator, _) => self.program.text(operator),
            _ => "",
        };
        // A vote takes an `int`, which would lose the upper half of a wider value.
        let is_truth = TRUTH_OPERATORS.contains(&operator)
            || matches!(expression.form, Form::Name(name) if self.local(name).is_some_and(|it| {
                self.program.text_before(it.token) == "bool"
            }));
        Condition {
            tokens: expression.tokens.clone(),
            is_repeatable: is_truth && self.reads_only_registers(expression),
            has_comma: operator == ",",
        }
    }

    /// Tells whether an expression has no side effects, and reads nothing that other threads write.
    fn reads_only_registers(&self, expression: &Expression) -> bool {
        match &expression.form {
            Form::Literal(_) => true,
            Form::Name(name) => self.is_register(*name),
            Form::Member(object, member) => {
                self.program.text_before(*member) == "." && self.reads_only_registers(object)
            }
            Form::Cast(kind, operand) => kind.is_built_in && self.reads_only_registers(operand),
            Form::Unary(operator, operand) => {
                matches!(self.program.text(*operator), "!" | "-" | "~")
                    && self.reads_only_registers(operand)
            }
            Form::Binary(left, _, right) => {
                self.reads_only_registers(left) && self.reads_only_registers(right)
            }
            _ => false,
        }
    }

    fn is_register(&self, token: usize) -> bool {
        let Some(local) = self.local(token) else {
            let name = self.program.text(token);
            return matches!(
                name,
                "threadIdx" | "blockIdx" | "blockDim" | "gridDim" | "warpSize"
            ) || !self.may_differ(name);
        };
        let is_static = self.program.text_before(local.token.wrapping_sub(1)) == "static";
        !(local.kind.is_reference || local.kind.is_shared || local.kind.is_volatile || is_static)
    }
}

/// An unknown name is nearly always a constant from `-D` or a library, unless it says otherwise.
fn names_a_thread(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = [
        "threadid",
        "thread_id",
        "lane",
        "tid",
        "warpid",
        "warp_id",
        "rank",
    ];
    words.iter().any(|word| name.contains(word))
}
