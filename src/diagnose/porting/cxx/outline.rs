//! Finds a program's functions, and the declarations that stand outside them.

use rustc_hash::FxHashSet;

use super::Program;
use super::declarations::ATTRIBUTES;
use super::tokens::Tokens;

/// No real declaration has more tokens and bracketed groups than this before its body.
const LONGEST_HEAD: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Kernel,
    /// Other device code calls this function by its name.
    Device,
    /// Device code can run this function without naming it, as it can a constructor or an operator.
    Implicit,
    Host,
}

/// The part of a definition or a prototype that comes before the body.
pub(crate) struct Signature {
    pub tokens: Tokens,
    pub name: usize,
    /// These are the tokens between the parentheses.
    pub parameters: Tokens,
}

pub(crate) struct Function {
    pub signature: Signature,
    /// The body includes its braces.
    pub body: Tokens,
    pub role: Role,
    pub is_method: bool,
    /// This is the name of the class whose braces hold the function.
    pub class: Option<usize>,
}

/// A class whose closing brace has not been reached.
struct Class {
    name: Option<usize>,
    end: usize,
}

#[derive(Default)]
pub(crate) struct Outline<'p> {
    /// The functions are in the order of their tokens.
    pub functions: Vec<Function>,
    pub prototypes: Vec<Signature>,
    /// These declare global variables, and the static members of classes.
    pub globals: Vec<Tokens>,
    /// These declare the members of which each object has its own.
    pub fields: Vec<Tokens>,
    /// These are the words in the heads of templates and in enumerations.
    pub compile_time_names: FxHashSet<&'p str>,
    pub classes: FxHashSet<&'p str>,
}

impl<'p> Outline<'p> {
    pub(crate) fn of(program: &'p Program<'p>) -> Self {
        let mut outline = Self::default();
        let mut classes: Vec<Class> = Vec::new();
        let (mut start, mut index, mut length) = (0, 0, 0);
        while index < program.tokens.len() {
            if program.tokens[index].file != program.tokens[start].file || length > LONGEST_HEAD {
                (start, length) = (index, 0);
            }
            while classes.pop_if(|class| class.end < index).is_some() {}
            let is_in_class = !classes.is_empty();
            let next = match program.text(index) {
                "{" => outline.open(program, start..index, &mut classes),
                ";" => Some(outline.declare(program, start..index, is_in_class)),
                "}" => Some(index + 1),
                _ => None,
            };
            (start, index, length) = match next {
                Some(next) => (next, next, 0),
                None => (start, program.after(index), length + 1),
            };
        }
        outline
    }

    /// Returns the function whose signature or body holds a token.
    pub(crate) fn function_at(&self, token: usize) -> Option<usize> {
        let index = self.functions.partition_point(|it| it.body.end <= token);
        (self.functions.get(index)?.signature.tokens.start <= token).then_some(index)
    }

    /// Reads the head of a `{`. It returns where the next declaration starts, if this one has ended.
    fn open(
        &mut self,
        program: &'p Program,
        head: Tokens,
        classes: &mut Vec<Class>,
    ) -> Option<usize> {
        let (brace, end) = (head.end, program.after(head.end));
        let words = self.outside_templates(program, head.clone());
        let has = |word: &str| words.iter().position(|&it| program.text(it) == word);
        if let Some(signature) = signature(program, head, &words) {
            let initialises_member = has(":").is_some_and(|at| words[at] > signature.name)
                && !matches!(program.text_before(brace), ")" | "}");
            if initialises_member {
                return None;
            }
            self.define(program, signature, brace..end, classes.last());
            return Some(end);
        }
        if has("enum").is_some() {
            self.compile_time_names.extend(program.texts(brace..end));
            return Some(end);
        }
        let class = has("struct").or(has("class")).or(has("union"));
        if let Some(keyword) = class.filter(|_| has("=").is_none()) {
            let mut names = words[keyword + 1..].iter().copied();
            let name =
                names.find(|&it| program.is_word(it) && !ATTRIBUTES.contains(&program.text(it)));
            self.classes.extend(name.map(|it| program.text(it)));
            classes.push(Class { name, end: end - 1 });
            return Some(brace + 1);
        }
        let is_linkage = program.text_before(brace).starts_with('"');
        (has("namespace").is_some() || is_linkage).then_some(brace + 1)
    }

    fn declare(&mut self, program: &'p Program, tokens: Tokens, is_in_class: bool) -> usize {
        let next = tokens.end + 1;
        let words = self.outside_templates(program, tokens.clone());
        let is_static = words.iter().any(|&it| program.text(it) == "static");
        match signature(program, tokens.clone(), &words) {
            Some(signature) => self.prototypes.push(signature),
            None if is_in_class && !is_static => self.fields.push(tokens),
            None => self.globals.push(tokens),
        }
        next
    }

    /// Lists the outermost tokens of a head, without what is between angle brackets.
    fn outside_templates(&mut self, program: &'p Program, head: Tokens) -> Vec<usize> {
        let (mut words, mut index) = (Vec::new(), head.start);
        while index < head.end {
            let previous = program.text_before(index);
            let after_angles = program.after_angles(index);
            match after_angles.filter(|_| previous != "operator") {
                Some(after) => {
                    if previous == "template" {
                        self.compile_time_names.extend(program.texts(index..after));
                    }
                    index = after;
                }
                None => {
                    words.push(index);
                    index = program.after(index);
                }
            }
        }
        words
    }

    fn define(
        &mut self,
        program: &Program,
        signature: Signature,
        body: Tokens,
        class: Option<&Class>,
    ) {
        let is_qualified = program.text_before(signature.name) == "::";
        self.functions.push(Function {
            role: self.role(program, &signature, &body),
            is_method: class.is_some() || is_qualified,
            class: class.and_then(|it| it.name),
            signature,
            body,
        });
    }

    fn role(&self, program: &Program, signature: &Signature, body: &Tokens) -> Role {
        let name = program.text(signature.name);
        let specifiers = program.texts(signature.tokens.start..signature.name);
        let has = |word: &str| specifiers.clone().any(|it| it == word);
        // A macro from another library may stand for `__device__`, or for a whole signature.
        let is_macro = |word: &str| word.len() > 3 && word == word.to_uppercase();
        let is_in_doubt = is_macro(name) || specifiers.clone().any(is_macro);
        let is_named = !has("operator") && name != "operator" && !self.classes.contains(name);
        match (has("__global__"), has("__device__")) {
            (true, _) => Role::Kernel,
            (_, true) if is_named => Role::Device,
            (_, true) => Role::Implicit,
            _ if is_in_doubt || has("constexpr") => Role::Implicit,
            _ if program.texts(body.clone()).any(|it| it == "__device__") => Role::Implicit,
            _ => Role::Host,
        }
    }
}

/// The parameters are in the last parentheses before a constructor's `:` or a trailing `->`.
fn signature(program: &Program, tokens: Tokens, words: &[usize]) -> Option<Signature> {
    let operator = words.iter().find(|&&it| program.text(it) == "operator");
    let mut found = None;
    for pair in words.windows(2) {
        let (previous, index) = (pair[0], pair[1]);
        match program.text(index) {
            "=" if operator.is_none() => break,
            ":" | "->" if found.is_some() => break,
            "(" if ATTRIBUTES.contains(&program.text(previous)) => {}
            "(" if operator.is_some() || program.is_word(previous) => {
                found = Some((operator.copied().unwrap_or(previous), index));
            }
            _ => {}
        }
    }
    let (name, opening) = found?;
    Some(Signature {
        tokens,
        name,
        parameters: opening + 1..program.closer(opening)?,
    })
}
