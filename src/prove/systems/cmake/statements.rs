//! The commands in a CMake file.

use std::ops::Range;

use crate::base::regex;
use crate::prove::systems::{BuildFile, Statement};

/// The tokens of cmake-language(7) that matter here: comments, brackets, and pieces of arguments.
fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let token = regex!(r#"(?s)#?\[(=*)\[|#[^\r\n]*|[()]|"(?:\\.|[^"\\])*"|(?:\\.|[^\s()#"\\])+"#);
    let mut next = 0;
    std::iter::from_fn(move || {
        let found = token.captures_at(text, next)?;
        let mut bytes = found.get(0)?.range();
        // `[==[` and `#[==[` go on to the closing bracket with as many equals signs.
        if let Some(signs) = found.get(1) {
            let closing = format!("]{}]", signs.as_str());
            let length = text[bytes.end..].find(&closing);
            bytes.end = length.map_or(text.len(), |length| bytes.end + length + closing.len());
        }
        next = bytes.end;
        Some(bytes)
    })
}

pub(super) fn comments(file: &BuildFile) -> Vec<Range<usize>> {
    let is_comment = |token: &Range<usize>| file.text[token.clone()].starts_with('#');
    tokens(&file.text).filter(is_comment).collect()
}

/// Each command on one line, without comments.
pub(super) fn of(file: &BuildFile) -> Vec<Statement> {
    let mut statements = Vec::new();
    let (mut text, mut bytes, mut open_brackets) = (String::new(), 0..0, 0_usize);
    for token in tokens(&file.text) {
        let piece = &file.text[token.clone()];
        if piece.starts_with('#') {
            continue;
        }
        if text.is_empty() {
            bytes.start = token.start;
        } else if token.start > bytes.end {
            text.push(' ');
        }
        text.push_str(&piece.replace(['\r', '\n'], " "));
        bytes.end = token.end;
        match piece {
            "(" => open_brackets += 1,
            ")" if open_brackets > 1 => open_brackets -= 1,
            ")" => {
                open_brackets = 0;
                statements.push(Statement {
                    lines: file.lines_of(bytes.clone()),
                    text: std::mem::take(&mut text),
                });
            }
            _ => {}
        }
    }
    statements
}

/// A statement's command in lower case, and its arguments without their quotes.
pub(super) fn parts(statement: &Statement) -> (String, Vec<&str>) {
    let (command, rest) = statement.text.split_once('(').unwrap_or_default();
    let rest = rest.trim_end().strip_suffix(')').unwrap_or(rest);
    let arguments = regex!(r#""(?:\\.|[^"\\])*"|\S+"#).find_iter(rest);
    (
        command.trim().to_lowercase(),
        arguments
            .map(|word| word.as_str().trim_matches('"'))
            .collect(),
    )
}

/// Whether it lies in no `if`, loop, function or macro.
pub(super) fn is_unconditional(file: &BuildFile, statement: &Statement) -> bool {
    let above = of(file)
        .into_iter()
        .take_while(|other| other.lines != statement.lines);
    let depth = |other: Statement| match parts(&other).0.as_str() {
        "if" | "foreach" | "while" | "function" | "macro" => 1,
        "endif" | "endforeach" | "endwhile" | "endfunction" | "endmacro" => -1,
        _ => 0,
    };
    above.map(depth).sum::<i32>() == 0
}

/// A variable that `-D` can set, with the value that it has otherwise.
pub(super) struct Declaration {
    pub name: String,
    pub default: String,
    pub statement: Statement,
}

/// Options, cache entries, and what is set only `if(NOT DEFINED ...)`.
pub(super) fn declarations(file: &BuildFile) -> Vec<Declaration> {
    let statements = of(file);
    let mut declarations = Vec::new();
    // The conditions of the `if` blocks that are open.
    let mut conditions: Vec<Vec<&str>> = Vec::new();
    for statement in &statements {
        let (command, arguments) = parts(statement);
        if matches!(command.as_str(), "elseif" | "else" | "endif") {
            conditions.pop();
        }
        if matches!(command.as_str(), "if" | "elseif" | "else") {
            conditions.push(arguments.clone());
        }
        let Some((name, values)) = arguments.split_first() else {
            continue;
        };
        let is_guarded = conditions
            .iter()
            .any(|condition| condition.first() == Some(&"NOT") && condition.contains(name));
        let is_cached = values.contains(&"CACHE")
            && !values.contains(&"FORCE")
            && !values.contains(&"INTERNAL");
        let default = match command.as_str() {
            "option" => values.get(1).unwrap_or(&"OFF").to_string(),
            "set" if is_guarded || is_cached => values
                .split(|word| *word == "CACHE")
                .next()
                .unwrap_or_default()
                .join(";"),
            _ => continue,
        };
        declarations.push(Declaration {
            name: name.to_string(),
            default,
            statement: statement.clone(),
        });
    }
    declarations
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_or_a_text_of_many_lines_holds_no_command() {
        let text = "#[=[\nset(SM 20)\n]] ]=]\nmessage(\"a (\n# b\")\nset(SM 35) # was 20\n";
        let file = BuildFile::new("CMakeLists.txt".into(), text.into());
        let found: Vec<_> = of(&file)
            .into_iter()
            .map(|it| (it.lines, it.text))
            .collect();
        assert_eq!(
            found,
            [
                (4..=5, "message(\"a ( # b\")".into()),
                (6..=6, "set(SM 35)".into())
            ]
        );
        assert_eq!(
            file.split_at_comment(2, &comments(&file)),
            ("", "set(SM 20)")
        );
        assert_eq!(
            file.split_at_comment(6, &comments(&file)),
            ("set(SM 35) ", "# was 20")
        );
    }

    #[test]
    fn a_guard_holds_for_nested_blocks_but_not_for_its_else() {
        let text = "if(NOT DEFINED A)\nif(X)\nset(A 1)\nelse()\nset(A 2)\nendif()\nelse()\nset(A 3)\nendif()\nset(A 4)\n";
        let file = BuildFile::new("CMakeLists.txt".into(), text.into());
        let defaults: Vec<String> = declarations(&file)
            .into_iter()
            .map(|one| one.default)
            .collect();
        assert_eq!(defaults, ["1", "2"]);
    }

    #[test]
    fn only_what_the_command_line_can_set_is_a_declaration() {
        let text = "set(FIXED 1) # (\nset( GPUS \"3.5;5.2\"\n  CACHE STRING \"Targets (dotted)\" )\n\
            if(NOT DEFINED ARCH)\n  set(ARCH 35 50)\nendif()\noption(FAST \"Go # fast\")\n";
        let file = BuildFile::new("CMakeLists.txt".into(), text.into());
        let found = declarations(&file);
        let pairs: Vec<(&str, &str)> = found
            .iter()
            .map(|one| (one.name.as_str(), one.default.as_str()))
            .collect();
        assert_eq!(
            pairs,
            [("GPUS", "3.5;5.2"), ("ARCH", "35;50"), ("FAST", "OFF")]
        );
        assert_eq!(found[0].statement.lines, 2..=3);
        assert!(!is_unconditional(&file, &found[1].statement));
    }
}
