//! Compares the types in two declarations of a function.
//!
//! C linkage does not check types. If a caller and a definition disagree, `extern "C"` makes the
//! program link, and it then passes garbage.

use super::syntax::Word;
use crate::base::regex;

/// How a value is passed.
#[derive(Clone, Copy, PartialEq)]
enum Passing {
    /// This is a pointer, a reference or an array. It holds what it points to, if that is known.
    Address(Option<Number>),
    Value(Number),
}

#[derive(Clone, Copy, PartialEq)]
enum Number {
    Integer { bytes: u8 },
    Float,
    Double,
}

/// Tells whether two declarations, given by their names, are sure to have different types.
pub(super) fn disagree(one: Word, other: Word) -> bool {
    let (Some(ones), Some(others)) = (types_of(one), types_of(other)) else {
        return false;
    };
    let differ = |pair: (&Option<Passing>, &Option<Passing>)| match pair {
        (Some(Passing::Address(a)), Some(Passing::Address(b))) => {
            a.zip(*b).is_some_and(|(a, b)| a != b)
        }
        (Some(a), Some(b)) => a != b,
        _ => false,
    };
    // In C, `f()` says nothing about the parameters, so only the result is compared.
    let counts_differ = ones.len() != others.len() && ones.len().min(others.len()) > 1;
    counts_differ || ones.iter().zip(&others).any(differ)
}

/// Lists the result and then the parameters. A type with a name of its own is not known.
fn types_of(name: Word) -> Option<Vec<Option<Passing>>> {
    let text = &name.code.text;
    let result = text.get(name.statement_start()..name.start)?;
    let parameters = name.arguments()?.into_iter().map(|span| &text[span]);
    let parameters = parameters.map(|it| it.split('=').next().unwrap_or(it));
    let all = [result]
        .into_iter()
        .chain(parameters.filter(|it| *it != "void"));
    (!text[name.start..name.end_of_call()?].contains('<')).then(|| all.map(passing_of).collect())
}

fn passing_of(declaration: &str) -> Option<Passing> {
    let words = || regex!(r"\w+").find_iter(declaration).map(|it| it.as_str());
    let sizes = [
        ("double", Number::Double),
        ("float", Number::Float),
        ("char", Number::Integer { bytes: 1 }),
        ("short", Number::Integer { bytes: 2 }),
        ("long", Number::Integer { bytes: 8 }),
        ("size_t", Number::Integer { bytes: 8 }),
        ("int", Number::Integer { bytes: 4 }),
        ("unsigned", Number::Integer { bytes: 4 }),
    ];
    let known = sizes.iter().find(|(word, _)| words().any(|it| it == *word));
    let number = known.map(|(_, number)| *number);
    match declaration.contains(['*', '&', '[', '(']) {
        true => Some(Passing::Address(number)),
        false => number.map(Passing::Value),
    }
}
