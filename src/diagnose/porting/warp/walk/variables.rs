//! Keeps track of variables: their scopes, and what is stored in them.

use rustc_hash::FxHashMap;

use super::{Slot, Walker, converted};
use crate::diagnose::porting::cxx::{Expression, Form, Type, Variable};
use crate::diagnose::porting::warp::value::Value;

#[derive(Clone, Copy)]
pub(super) struct Local {
    /// This is the token of its declaration.
    pub token: usize,
    pub kind: Type,
    pub is_parameter: bool,
    region: usize,
    depth: usize,
}

#[derive(Default)]
pub(super) struct Scopes<'p> {
    /// The innermost variable of each name is the last.
    by_name: FxHashMap<&'p str, Vec<Local>>,
    declared: Vec<&'p str>,
    depth: usize,
}

/// The variable through which an expression reaches what it names.
struct Access {
    name: usize,
    /// The expression goes through a subscript or a pointer.
    is_indirect: bool,
    /// This is the `data` of `p.data[i]`.
    indexed_member: Option<usize>,
}

impl<'p> Walker<'_, 'p> {
    pub(super) fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let count = self.scopes.declared.len();
        self.scopes.depth += 1;
        let result = walk(self);
        self.scopes.depth -= 1;
        for name in self.scopes.declared.drain(count..) {
            self.scopes.by_name.entry(name).or_default().pop();
        }
        result
    }

    /// Returns the variable of this function that a token names.
    pub(super) fn local(&self, name: usize) -> Option<Local> {
        let is_qualified = matches!(self.program.text_before(name), "::" | "." | "->");
        let namesakes = self.scopes.by_name.get(self.program.text(name))?;
        namesakes.last().copied().filter(|_| !is_qualified)
    }

    fn bind(&mut self, token: usize, kind: Type, is_parameter: bool, value: Value) {
        let name = self.program.text(token);
        self.trace.understood.insert(token);
        // Two branches of an #if can each declare the name. Both declarations are one variable.
        let twin = self.local(token).filter(|it| it.depth == self.scopes.depth);
        let local = twin.unwrap_or(Local {
            token,
            kind,
            is_parameter,
            region: self.region,
            depth: self.scopes.depth,
        });
        self.scopes.by_name.entry(name).or_default().push(local);
        self.scopes.declared.push(name);
        self.facts
            .add(Slot::Variable(local.token), converted(value, kind));
    }

    pub(super) fn declare_parameter(&mut self, parameter: &Variable, value: Value) {
        let mut kind = parameter.kind;
        kind.is_pointer |= std::mem::take(&mut kind.is_array);
        self.bind(parameter.name, kind, true, value);
    }

    pub(super) fn declare(&mut self, variable: &Variable) {
        let kind = variable.kind;
        let initial = variable.initial.as_ref();
        let mut value = initial.map_or(Value::Unset, |it| self.value(it));
        if kind.is_shared {
            value = Value::Uniform;
        } else if kind.is_reference && !kind.is_fixed() {
            initial.into_iter().for_each(|it| self.expose(it));
            value = Value::Varying;
        } else if (kind.is_array && !kind.is_const) || self.may_be_constructed(variable) {
            value = Value::Varying;
        }
        if let Some(Form::List(arguments)) =
            initial.map(|it| &it.form).filter(|_| !kind.is_built_in)
        {
            arguments.iter().for_each(|it| self.expose(it));
        }
        self.spot = None;
        self.bind(variable.name, kind, false, value);
    }

    /// A constructor may read the thread's index.
    fn may_be_constructed(&self, variable: &Variable) -> bool {
        let mut words = self.program.texts(variable.specifiers.clone());
        let is_copied = self.program.text(variable.name + 1) == "="
            && !words.any(|word| self.project.outline.classes.contains(word));
        !variable.kind.is_built_in && !variable.kind.is_pointer && !is_copied
    }

    /// Makes the `i` of `for (i = 0; ...)` a variable of the loop, and returns the outer `i`.
    /// The loop's rounds then do not depend on what other code stores in `i`.
    pub(super) fn declare_counter(&mut self, start: &Expression) -> Option<(Local, usize)> {
        let Form::Assignment(target, operator, initial) = &start.form else {
            return None;
        };
        let Form::Name(name) = target.form else {
            return None;
        };
        let outer = self.local(name)?;
        let is_own = outer.kind.is_integer && !outer.kind.is_shared && !outer.kind.is_reference;
        let is_exposed = self.facts.value(self.exposure_of(outer.token)).differs();
        (is_own && !is_exposed && self.program.text(*operator) == "=").then(|| {
            let value = self.value(initial);
            self.bind(name, outer.kind, false, value);
            (outer, name)
        })
    }

    /// This slot varies if other code may have a pointer or a reference to a variable.
    fn exposure_of(&self, declaration: usize) -> Slot<'p> {
        Slot::Exposure(self.family, self.program.text(declaration))
    }

    pub(super) fn assign_local(&mut self, local: Local, value: Value) {
        let value = match local.region == self.region {
            true => converted(value, local.kind),
            false => Value::Varying,
        };
        self.facts.add(Slot::Variable(local.token), value);
    }

    pub(super) fn assign(&mut self, target: &Expression, value: Value) {
        self.spot = None;
        let Some(access) = self.access(target) else {
            return self.spoil(target.tokens.clone());
        };
        match self.local(access.name) {
            // All lanes read the same value from one place in shared memory, whoever wrote it.
            Some(local) if local.kind.is_shared => {}
            Some(local) if !access.is_indirect => match target.form {
                Form::Name(_) => self.assign_local(local, value),
                _ => self.assign_local(local, value.blurred()),
            },
            _ => self.unsettle(&access),
        }
    }

    /// Notes that other code may write to what an expression names or points to.
    pub(super) fn expose(&mut self, target: &Expression) {
        if let Form::Choice(parts) = &target.form {
            return parts[1..].iter().for_each(|part| self.expose(part));
        }
        let Some(access) = self.access(target) else {
            return;
        };
        let kind = self.local(access.name).map(|local| local.kind);
        let is_constant = match kind {
            Some(kind) => kind.is_fixed() || (kind.is_const && access.is_indirect),
            None => {
                let name = self.program.text(access.name);
                self.project.global(name).is_natural()
                    || self.project.outline.compile_time_names.contains(name)
            }
        };
        if !is_constant {
            self.unsettle(&access);
        }
    }

    fn unsettle(&mut self, access: &Access) {
        let slot = match (self.local(access.name), access.indexed_member) {
            // A store to `p.data[i]` leaves `p.count` as it was.
            (Some(local), Some(member)) if local.is_parameter => {
                Slot::Memory(self.program.text(member))
            }
            (Some(local), _) => {
                self.facts
                    .add(self.exposure_of(local.token), Value::Varying);
                Slot::Variable(local.token)
            }
            (None, _) => Slot::Memory(self.program.text(access.name)),
        };
        self.facts.add(slot, Value::Varying);
    }

    /// Assumes that code which cannot be read changes every variable that it names.
    pub(super) fn spoil(&mut self, tokens: impl Iterator<Item = usize> + Clone) {
        for token in tokens.clone() {
            if let Some(local) = self.local(token).filter(|it| !it.kind.is_fixed()) {
                self.facts
                    .add(self.exposure_of(local.token), Value::Varying);
                self.facts.add(Slot::Variable(local.token), Value::Varying);
            }
        }
        self.obscure(tokens);
    }

    /// Notes that these tokens may declare variables which the walk does not know.
    pub(super) fn obscure(&mut self, tokens: impl Iterator<Item = usize>) {
        for token in tokens.filter(|&it| self.program.is_word(it)) {
            let slot = Slot::Obscure(self.family, self.program.text(token));
            self.facts.add(slot, Value::Varying);
        }
    }

    /// Returns the variable of this function that an expression is a part of, or points from.
    pub(super) fn local_under(&self, expression: &Expression) -> Option<Local> {
        self.local(self.access(expression)?.name)
    }

    fn access(&self, mut expression: &Expression) -> Option<Access> {
        let (mut is_indirect, mut indexed_member) = (false, None);
        loop {
            expression = match &expression.form {
                &Form::Name(name) => {
                    return Some(Access {
                        name,
                        is_indirect,
                        indexed_member,
                    });
                }
                Form::Member(object, member) => {
                    indexed_member = indexed_member.or(is_indirect.then_some(*member));
                    is_indirect |= self.program.text_before(*member) == "->";
                    object
                }
                Form::Index(base, _) => {
                    is_indirect = true;
                    base
                }
                Form::Unary(operator, operand) => {
                    match self.program.text(*operator) {
                        "*" => is_indirect = true,
                        "&" | "++" | "--" => {}
                        _ => return None,
                    }
                    operand
                }
                Form::Cast(kind, operand) if kind.is_pointer || kind.is_reference => operand,
                Form::Binary(base, ..) if self.may_be_address(base) => base,
                _ => return None,
            };
        }
    }

    /// A sum such as `n + 1` is a new value, but `p + 1` still points into what `p` does.
    fn may_be_address(&self, base: &Expression) -> bool {
        let Form::Name(name) = base.form else {
            return true;
        };
        let kind = self.local(name).map(|local| local.kind);
        kind.is_none_or(|kind| kind.is_pointer || kind.is_array || !kind.is_built_in)
    }
}
