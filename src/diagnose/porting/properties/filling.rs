//! Finds the device that a cudaDeviceProp describes, where the code leaves no doubt about it.

use itertools::Itertools;

use crate::base::regex;
use crate::diagnose::porting::names::Names;
use crate::diagnose::porting::syntax::{FARTHEST, Span, Word, closing, words_in};

/// Returns the device's number in the call that filled the struct, if it means the same at the read.
///
/// The struct must be a local variable that one call fills and that is otherwise only read from,
/// so that nothing can refill it through a copy, a pointer or a reference.
pub(super) fn device_of<'a>(object: Word<'a>, field: Word, names: &Names) -> Option<&'a str> {
    let text = &object.code.text;
    let is_plain = text[object.end()..field.start].trim() == "." && object.object().is_none();
    let declaration = last_declaration(object, "cudaDeviceProp").filter(|_| is_plain)?;
    let block = declaration.end()..closing(text, declaration.start, *b"{}")?;
    let others = mentions(object, block.clone()).filter(|it| !it.after().starts_with('.'));
    let call = others.exactly_one().ok()?.enclosing_call()?;
    let [_, device] = call.arguments()?.try_into().ok()?;
    let device =
        words_in(object.code, device.clone()).find(|it| it.text == &text[device.clone()])?;

    let is_filled_first = call.text == "cudaGetDeviceProperties"
        && call.start < object.start
        && block.contains(&object.start)
        && always_runs(call, declaration);
    let is_number = device.text.starts_with(|c: char| c.is_ascii_digit());
    let is_sure = is_filled_first
        && !names.is_in_macro(object.text)
        && (is_number || (!names.is_in_macro(device.text) && keeps_value(device, block.end)));
    is_sure.then_some(device.text)
}

fn mentions<'a>(name: Word<'a>, span: Span) -> impl Iterator<Item = Word<'a>> {
    words_in(name.code, span).filter(move |it| it.text == name.text && it.object().is_none())
}

/// Finds the nearest `kind name` before a use of the name.
fn last_declaration<'a>(name: Word<'a>, kind: &str) -> Option<Word<'a>> {
    let earlier = mentions(name, name.start.saturating_sub(FARTHEST)..name.start);
    let declaration = earlier.filter(|it| it.previous().text == kind).last()?;
    let specifiers = name
        .code
        .text
        .get(declaration.statement_start()..declaration.start)?;
    let is_shared = regex!(r"static|extern").is_match(specifiers) && !specifiers.contains('(');
    (!is_shared && !name.code.is_in_directive(declaration.start)).then_some(declaration)
}

/// Tells whether a call is made once, in the block and the `#if` branch of a declaration.
fn always_runs(call: Word, declaration: Word) -> bool {
    let (code, text) = (call.code, &call.code.text);
    let lead = text.get(call.statement_start()..call.start).unwrap_or(")");
    let is_controlled = regex!(r"[)?]|&&|\|\||^(?:else|for|while|do)(?-u:\b)").is_match(lead);
    let is_in_loop_head = call.end_of_call().is_none_or(|end| {
        let rest = &text[call.statement_start().min(end)..];
        closing(rest, 0, *b"()").is_some()
    });
    !is_controlled
        && !is_in_loop_head
        && closing(text, call.start, *b"{}") == closing(text, declaration.start, *b"{}")
        && code.section_at(call.start) == code.section_at(declaration.start)
}

/// Tells whether a variable is a local `int` that nothing changes from this use of it up to `end`.
fn keeps_value(variable: Word, end: usize) -> bool {
    let Some(declaration) = last_declaration(variable, "int").filter(|it| is_local(*it, variable))
    else {
        return false;
    };
    let is_only_read_by = |call: Word| {
        regex!(r"^(?:f?printf|cudaSetDevice|cudaGetDevice\w+|cudaDeviceGet\w+|if)$")
            .is_match(call.text)
    };
    let may_escape = |word: &Word| {
        let is_argument =
            word.before().ends_with(['(', ',']) && word.after().starts_with([')', ',']);
        let is_bound = regex!(r"&\s*\w+\s*[={]$").is_match(word.just_before());
        let is_addressed =
            word.before().ends_with('&') && !word.before().ends_with("cudaGetDevice(&");
        is_bound
            || is_addressed
            || (is_argument && !word.enclosing_call().is_some_and(is_only_read_by))
    };
    let is_changed = |word: &Word| word.start > variable.start && word.is_written_through(*word);
    let has_lambda = variable.code.text[declaration.start..variable.start].contains("[&");
    !has_lambda
        && !mentions(variable, declaration.end()..end).any(|it| may_escape(&it) || is_changed(&it))
}

/// Tells whether a declaration is in the block of a use, or in the head of a block around it.
fn is_local(declaration: Word, used: Word) -> bool {
    let text = &used.code.text;
    match closing(text, declaration.start, *b"()").filter(|end| *end < used.start) {
        Some(end) => text[end + 1..]
            .trim_start()
            .strip_prefix('{')
            .is_some_and(|body| {
                closing(text, text.len() - body.len(), *b"{}").is_some_and(|end| used.start < end)
            }),
        None => closing(text, declaration.start, *b"{}") == closing(text, used.start, *b"{}"),
    }
}
