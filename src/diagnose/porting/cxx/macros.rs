//! Expands the macros that a project defines itself.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::declarations::is_specifier;
use super::tokens::{self, EITHER, Place, Token};
use super::units::Units;
use crate::diagnose::porting::syntax::Span;
use crate::observe::sources::{Code, Presence};

/// A file may take this many steps to expand, and `STEPS_PER_TOKEN` more for each of its tokens.
const STEPS: usize = 1_000_000;
const STEPS_PER_TOKEN: usize = 50;

pub(crate) struct Macro<'a> {
    pub name: Token<'a>,
    /// A macro that is defined without parentheses has none.
    pub parameters: Option<Vec<Token<'a>>>,
    pub body: Vec<Token<'a>>,
    /// This is false under an `#if` whose outcome is not known.
    is_certain: bool,
    /// This is where the `#if` branch that holds the definition ends.
    end_of_section: usize,
    /// This is true for an `#undef`.
    is_removal: bool,
}

/// One use of a macro.
pub(crate) struct Expansion {
    pub definition: usize,
    /// This is the `(` of the use, with the expansion that it is itself a part of.
    pub opening: Option<(Place, Option<usize>)>,
    parent: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Macros<'a> {
    pub definitions: Vec<Macro<'a>>,
    by_name: FxHashMap<String, Vec<usize>>,
}

impl<'a> Macros<'a> {
    pub(crate) fn of(codes: &[&'a Code<'a>]) -> Self {
        let mut macros = Self::default();
        for (file, code) in codes.iter().enumerate() {
            let directives = code.directives();
            for (span, _) in directives.filter(|(_, word)| matches!(*word, "define" | "undef")) {
                if let Some(found) = Macro::read(code, file, span) {
                    let namesakes = macros.by_name.entry(found.name.text.to_string());
                    namesakes.or_default().push(macros.definitions.len());
                    macros.definitions.push(found);
                }
            }
        }
        macros
    }

    pub(crate) fn defines(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Returns a file's tokens with their macros expanded, or nothing if that fails or takes too long.
    pub(crate) fn expand(
        &self,
        mut tokens: Vec<Token<'a>>,
        file: usize,
        units: &Units,
        expansions: &mut Vec<Expansion>,
    ) -> Option<Vec<Token<'a>>> {
        tokens.reverse();
        let mut expander = Expander {
            macros: self,
            units,
            file,
            expansions,
            steps_left: STEPS + STEPS_PER_TOKEN * tokens.len(),
            waiting: tokens,
        };
        let mut expanded = Vec::new();
        while let Some(token) = expander.waiting.pop() {
            match expander.definitions_for(&token)?[..] {
                [] => expanded.push(token),
                ref definitions => expander.replace(&token, definitions)?,
            }
        }
        Some(expanded)
    }
}

impl<'a> Macro<'a> {
    fn read(code: &'a Code<'a>, file: usize, directive: Span) -> Option<Self> {
        let presence = code.presence_at(directive.start);
        let end_of_section = code.section_at(directive.start).end;
        let mut rest = tokens::of_span(code, file, directive).into_iter().skip(1);
        let (keyword, name) = (rest.next()?, rest.next()?);
        let parameters = code.text[name.written.end..].starts_with('(').then(|| {
            let list = rest.by_ref().skip(1).take_while(|token| token.text != ")");
            list.filter(|token| token.text != ",").collect()
        });
        (presence != Presence::Never).then(|| Self {
            name,
            parameters,
            body: rest.collect(),
            is_certain: presence == Presence::Always,
            end_of_section,
            is_removal: keyword.text == "undef",
        })
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.body.iter().map(|token| &*token.text)
    }

    fn is_expression(&self) -> bool {
        const OF_STATEMENTS: &[&str] = &[
            ";", "{", "}", "if", "else", "for", "while", "do", "return", "break", "continue",
            "goto", "switch", "case", "asm",
        ];
        !self.texts().any(|text| OF_STATEMENTS.contains(&text))
    }

    /// Returns the arguments that a name in the body stands for, if the name is a parameter.
    fn arguments_for<'t>(
        &self,
        name: &str,
        all: &'t [Vec<Token<'a>>],
    ) -> Option<&'t [Vec<Token<'a>>]> {
        let parameters = self.parameters.as_ref()?;
        let name = if name == "__VA_ARGS__" { "..." } else { name };
        let position = parameters.iter().position(|it| it.text == name)?;
        let is_variadic = parameters[position..]
            .iter()
            .take(2)
            .any(|it| it.text == "...")
            && (name == "..." || !self.texts().contains(&"__VA_ARGS__"));
        let end = if is_variadic { all.len() } else { position + 1 };
        Some(all.get(position..end).unwrap_or_default())
    }
}

struct Expander<'a, 'm> {
    macros: &'m Macros<'a>,
    units: &'m Units,
    file: usize,
    expansions: &'m mut Vec<Expansion>,
    /// The next token to read is the last.
    waiting: Vec<Token<'a>>,
    steps_left: usize,
}

/// The parenthesised part of a macro's use.
struct Arguments<'a> {
    opening: Token<'a>,
    list: Vec<Vec<Token<'a>>>,
    end: usize,
}

impl<'a> Expander<'a, '_> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    /// Lists the definitions that may replace a token here.
    fn definitions_for(&mut self, token: &Token) -> Option<Vec<usize>> {
        let Some(namesakes) = self.macros.by_name.get(&*token.text) else {
            return Some(Vec::new());
        };
        let all = &self.macros.definitions;
        let enclosing = std::iter::successors(token.expansion, |&it| self.expansions[it].parent);
        let names = enclosing.map(|it| &all[self.expansions[it].definition].name.text);
        let names = names.collect_vec();
        self.spend(namesakes.len() + names.len())?;
        if names.contains(&&token.text) {
            return Some(Vec::new());
        }
        let is_called = self.waiting.last().is_some_and(|next| next.text == "(");
        let mut found = self.in_force(namesakes, token.written.start);
        found.retain(|&it| !all[it].is_removal && (is_called || all[it].parameters.is_none()));
        Some(found)
    }

    /// A definition earlier in the same file, which is sure to be read, hides all before it.
    fn in_force(&self, namesakes: &[usize], offset: usize) -> Vec<usize> {
        let all = &self.macros.definitions;
        let mut found = Vec::new();
        for &index in namesakes.iter().rev() {
            let place = all[index].name.place;
            if place.file == self.file && place.offset < offset {
                found.push(index);
                if all[index].is_certain && offset < all[index].end_of_section {
                    return found;
                }
            }
        }
        found.extend(namesakes.iter().filter(|&&index| {
            let file = all[index].name.place.file;
            file != self.file && self.units.are_together(file, self.file)
        }));
        found
    }

    fn replace(&mut self, name: &Token<'a>, definitions: &[usize]) -> Option<()> {
        let all = &self.macros.definitions;
        let takes_arguments = definitions.iter().any(|&it| all[it].parameters.is_some());
        let arguments = match takes_arguments {
            true => Some(self.take_arguments()?),
            false => None,
        };
        let mut alternatives = Vec::new();
        for &definition in definitions {
            let body = self.substitute(definition, name, arguments.as_ref())?;
            alternatives.push((&all[definition], body));
        }
        let end = arguments.map_or(name.written.end, |it| it.end.max(name.written.end));
        let tokens = joined(name, alternatives);
        self.waiting
            .extend(tokens.into_iter().rev().map(|token| Token {
                file: self.file,
                written: name.written.start..end,
                section: name.section,
                is_expanded: true,
                ..token
            }));
        Some(())
    }

    fn take_arguments(&mut self) -> Option<Arguments<'a>> {
        let opening = self.waiting.pop()?;
        let (mut list, mut depth) = (vec![Vec::new()], 0);
        loop {
            let token = self.waiting.pop()?;
            match &*token.text {
                ")" if depth == 0 => {
                    let end = token.written.end;
                    return Some(Arguments { opening, list, end });
                }
                "," if depth == 0 => list.push(Vec::new()),
                text => {
                    depth += i32::from(text == "(") - i32::from(text == ")");
                    list.last_mut()?.push(token);
                }
            }
        }
    }

    /// Returns a macro's body with the arguments in place of its parameters.
    fn substitute(
        &mut self,
        index: usize,
        name: &Token,
        arguments: Option<&Arguments<'a>>,
    ) -> Option<Vec<Token<'a>>> {
        let definition = &self.macros.definitions[index];
        let expansion = Some(self.expansions.len());
        self.expansions.push(Expansion {
            definition: index,
            opening: arguments.map(|it| (it.opening.place, it.opening.expansion)),
            parent: name.expansion,
        });
        let list = arguments.map_or(&[][..], |it| &it.list);
        let cost_of_lookup = definition.parameters.as_ref().map_or(0, Vec::len) / 8;
        let (mut body, mut previous) = (Vec::new(), "");
        for token in &definition.body {
            let part = match (previous, definition.arguments_for(&token.text, list)) {
                _ if matches!(&*token.text, "#" | "##") => Vec::new(),
                ("#", _) => vec![token.spelled("\"\"")],
                (_, Some(arguments)) => arguments.join(&token.spelled(",")),
                (_, None) => vec![Token {
                    expansion,
                    ..token.clone()
                }],
            };
            self.spend(1 + cost_of_lookup + part.len())?;
            self.append(&mut body, part, previous == "##")?;
            previous = &token.text;
        }
        Some(body)
    }

    fn append(
        &mut self,
        body: &mut Vec<Token<'a>>,
        part: Vec<Token<'a>>,
        pastes: bool,
    ) -> Option<()> {
        let mut part = part.into_iter();
        if pastes
            && let Some(left) = body.last_mut().filter(|left| left.text != ",")
            && let Some(right) = part.next()
        {
            let text = self.text_to_paste(left)? + &self.text_to_paste(&right)?;
            self.spend(text.len())?;
            left.text = text.into();
        }
        body.extend(part);
        Some(())
    }

    /// An argument that an outer macro has passed on is expanded before it is pasted.
    fn text_to_paste(&mut self, token: &Token) -> Option<String> {
        let all = &self.macros.definitions;
        Some(match self.definitions_for(token)?[..] {
            [only] if token.is_expanded && all[only].body.len() == 1 => all[only].texts().collect(),
            _ => token.text.to_string(),
        })
    }
}

/// Makes one list of tokens that stands for each definition that a macro may have.
fn joined<'a>(name: &Token<'a>, mut all: Vec<(&Macro, Vec<Token<'a>>)>) -> Vec<Token<'a>> {
    let are_types = all.iter().all(|(it, _)| it.texts().all(is_specifier));
    if are_types {
        return all.into_iter().flat_map(|(_, body)| body).collect();
    }
    let are_expressions = all.iter().all(|(it, _)| it.is_expression());
    all.retain(|(_, body)| !(are_expressions && body.is_empty()));
    if let [(only, body)] = &all[..] {
        let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        let has_name = |text: &str| text.starts_with(|c: char| c.is_alphabetic() || c == '_');
        // A `-D` option may give another number to a macro that only has a default.
        if only.is_certain || only.texts().any(has_name) || !only.texts().any(is_number) {
            return body.clone();
        }
        all.push((only, vec![name.spelled("1")]));
    }
    let bodies = all.into_iter().map(|(_, body)| body).collect_vec();
    let mut tokens = bodies.join(&name.spelled(EITHER));
    if !tokens.is_empty() {
        // No statement begins with the operator, so the parser will mark this one as unreadable.
        let marker = (!are_expressions).then(|| name.spelled(EITHER));
        tokens.splice(0..0, marker.into_iter().chain([name.spelled("(")]));
        tokens.push(name.spelled(")"));
    }
    tokens
}
