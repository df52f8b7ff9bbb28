//! Ports a read of a field that cudaDeviceProp has lost.

mod filling;
mod helper;

pub(super) use helper::{HELPER, Helper};

use super::names::Names;
use super::ports::{Left, Port};
use super::splice::Splice;
use super::syntax::Word;

pub(super) fn port(object: Word, field: Word, names: &Names, helper: &mut Helper) -> Port {
    let whole = start_of_chain(object).ok_or_else(|| {
        Left::because("cudoctor cannot tell where the struct's expression begins")
    })?;
    if whole.is_written_through(field) {
        return Err(Left::because(
            "the field is written here, or its address is taken",
        ));
    }
    if field.text == "deviceOverlap" {
        return Ok(vec![
            Splice::insert(whole.start, "("),
            Splice::replace(field.start..field.end(), "asyncEngineCount > 0 ? 1 : 0)"),
        ]);
    }
    let attribute = attribute_for(field.text).ok_or_else(Left::default)?;
    if let Some(device) = filling::device_of(object, field, names) {
        return Ok(vec![query_in_place(object, field, attribute, device)]);
    }
    if names.receives_device_properties {
        return Err(Left::because(
            "the struct may have come from a file or from another machine",
        ));
    }
    let is_pointer = field.before().ends_with("->");
    let access = field.before().len() - if is_pointer { 2 } else { 1 };
    let call = format!("{HELPER}({}", if is_pointer { "*" } else { "" });
    let mut splices = helper.definition_for(whole, names)?;
    splices.push(Splice::insert(whole.start, call));
    splices.push(Splice::replace(
        access..field.end(),
        format!(", {attribute})"),
    ));
    Ok(splices)
}

/// Returns the `a` of `a::b.c[i]->d`. It gives nothing if the chain begins with a call or brackets.
fn start_of_chain(mut word: Word) -> Option<Word> {
    const LONGEST: usize = 20;
    for _ in 0..LONGEST {
        match word.object().or(word.qualifier()) {
            _ if word.text.is_empty() => break,
            Some(outer) => word = outer,
            None => return (!word.before().ends_with("::")).then_some(word),
        }
    }
    None
}

/// Either form is one expression, so it fits wherever the field stood. C's is a GNU extension.
fn query_in_place(object: Word, field: Word, attribute: &str, device: &str) -> Splice {
    let query =
        format!("int queried = 0; cudaDeviceGetAttribute(&queried, {attribute}, {device});");
    let expression = if field.code.file.is_c() {
        format!("({{ {query} queried; }})")
    } else if object.before().ends_with('[') {
        // `[[` would open an attribute.
        format!("([&] {{ {query} return queried; }}())")
    } else {
        format!("[&] {{ {query} return queried; }}()")
    };
    Splice::replace(object.start..field.end(), expression)
}

pub(super) fn attribute_for(field: &str) -> Option<&'static str> {
    Some(match field {
        "clockRate" => "cudaDevAttrClockRate",
        "memoryClockRate" => "cudaDevAttrMemoryClockRate",
        "computeMode" => "cudaDevAttrComputeMode",
        "kernelExecTimeoutEnabled" => "cudaDevAttrKernelExecTimeout",
        "singleToDoublePrecisionPerfRatio" => "cudaDevAttrSingleToDoublePrecisionPerfRatio",
        "maxTexture1DLinear" => "cudaDevAttrMaxTexture1DLinearWidth",
        _ => return None,
    })
}
