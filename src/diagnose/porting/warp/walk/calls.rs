//! Follows calls: of the project's own functions, of CUDA's, and of those that are not known.

use super::{Slot, Walker};
use crate::base::regex;
use crate::diagnose::porting::cxx::{Expression, Form};
use crate::diagnose::porting::warp::is_old_function;
use crate::diagnose::porting::warp::mask::{Call, Mask};
use crate::diagnose::porting::warp::reason::Reason;
use crate::diagnose::porting::warp::value::Value::{self, *};

impl Walker<'_, '_> {
    pub(super) fn call(
        &mut self,
        callee: &Expression,
        opening: usize,
        arguments: &[Expression],
    ) -> Value {
        let (name, object) = match &callee.form {
            Form::Name(name) if self.local(*name).is_none() => (*name, None),
            Form::Name(name) if self.is_functor(*name) => (*name, Some(callee)),
            Form::Member(object, name) => (*name, Some(&**object)),
            _ => return self.unknown_call(Some(callee), arguments),
        };
        let text = self.program.text(name);
        match self.project.family_of_mention.get(&name) {
            Some(&family) => self.own_call(name, opening, family, object, arguments),
            None if object.is_some() => self.unknown_call(object, arguments),
            None if is_old_function(text) => {
                let value = self.built_in_call(text, arguments);
                self.note_call(name, opening, None);
                value
            }
            None if is_built_in(text) => self.built_in_call(text, arguments),
            // A template's parameter is called like this to convert a value.
            None if self.project.outline.compile_time_names.contains(text)
                && arguments.len() == 1 =>
            {
                self.value_of_all(arguments)
            }
            // A macro from another library may evaluate its arguments for only some of the lanes.
            None if text == text.to_uppercase() => {
                let mask = Mask::Unknown(Reason::Unreadable, name);
                self.spot = None;
                self.apart(mask, |walker| walker.unknown_call(None, arguments))
            }
            None => self.unknown_call(None, arguments),
        }
    }

    /// Tells whether a variable is an object whose `operator()` is known to be called here.
    fn is_functor(&self, variable: usize) -> bool {
        let family = self.project.family_of_mention.get(&variable);
        family.is_some_and(|&it| {
            self.program
                .text(self.project.outline.functions[it].signature.name)
                == "operator"
        })
    }

    fn note_call(&mut self, name: usize, opening: usize, family: Option<usize>) {
        self.trace.understood.insert(name);
        self.trace.calls.push(Call {
            name,
            opening,
            family,
            mask: self.mask,
        });
    }

    fn unknown_call(&mut self, object: Option<&Expression>, arguments: &[Expression]) -> Value {
        for operand in object.into_iter().chain(arguments) {
            self.value(operand);
            self.expose(operand);
        }
        self.spot = None;
        Varying
    }

    fn own_call(
        &mut self,
        name: usize,
        opening: usize,
        family: usize,
        object: Option<&Expression>,
        arguments: &[Expression],
    ) -> Value {
        let outputs = self.outputs.get(&family).map_or(&[][..], Vec::as_slice);
        let mut operands = Uniform;
        for (position, argument) in arguments.iter().enumerate() {
            let value = self.value(argument);
            operands = operands.mixed(value);
            self.facts.add(Slot::Parameter(family, position), value);
            if outputs.get(position).is_none_or(|is_output| *is_output) {
                self.expose(argument);
            }
        }
        self.unknown_call(object, &[]);
        self.facts.add_shape(family, self.facts.shape(self.family));
        self.note_call(name, opening, Some(family));
        let result = self.facts.value(Slot::Result(family));
        // The call may also mean a library's function or method of the same name.
        match object {
            Some(_) => Varying,
            None if is_built_in(self.program.text(name)) => result.mixed(operands),
            None => result,
        }
    }

    fn built_in_call(&mut self, name: &str, arguments: &[Expression]) -> Value {
        let values: Vec<Value> = arguments.iter().map(|it| self.value(it)).collect();
        let operands = values.iter().fold(Uniform, |all, value| all.mixed(*value));
        if is_pure(name) {
            return operands;
        }
        self.spot = None;
        self.barriers_seen += usize::from(name.starts_with("__syncthreads"));
        if let Some(address) = arguments.first().filter(|_| name.starts_with("atomic")) {
            self.expose(address);
        }
        match (name, &values[..]) {
            ("__ballot" | "__any" | "__all", _) => Uniform,
            ("__syncthreads_and" | "__syncthreads_or" | "__syncthreads_count", _) => Uniform,
            ("__ballot_sync" | "__any_sync" | "__all_sync", [mask, _]) => mask.blurred(),
            // All lanes get the same value if they ask the same lane.
            ("__shfl", [_, lane] | [_, lane, Constant(32)]) => lane.blurred(),
            ("__shfl_sync", [mask, _, lane] | [mask, _, lane, Constant(32)]) => mask.mixed(*lane),
            ("__shfl" | "__shfl_sync", [.., Unset]) => Unset,
            _ => Varying,
        }
    }
}

/// These functions take their arguments by value.
fn is_built_in(name: &str) -> bool {
    let prefixes = [
        "atomic", "__shfl", "__ballot", "__any", "__all", "__sync", "tex1D", "tex2D", "tex3D",
    ];
    is_pure(name)
        || matches!(name, "printf" | "assert")
        || prefixes.iter().any(|it| name.starts_with(it))
}

/// These functions give the same result for the same arguments, and change nothing.
fn is_pure(name: &str) -> bool {
    regex!(concat!(
        r"^(?:u?(?:ll)?(?:min|max)|l{0,2}abs|make_[a-z]+[1-4]|isnan|isinf|isfinite|",
        r"(?:__)?(?:fmin|fmax|fabs|r?sqrt|exp2?|log2?|log10|pow|sin|cos|tanh?|floor|ceil|round|rint|trunc|fmod|fma)f?|",
        r"__(?:popc|ffs|clz|brev)(?:ll)?|__u?mul(?:24|hi)|__ldg|__fdividef|__[a-z]+(?:_as_|2)[a-z]+(?:_r[nzud])?)$"
    ))
    .is_match(name)
}
