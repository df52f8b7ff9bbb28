//! The commands in a CMake file.

use crate::base::regex;
use crate::prove::systems::{BuildFile, Statement};

/// Each command on one line, without comments.
pub fn of(file: &BuildFile) -> Vec<Statement> {
    let mut statements: Vec<Statement> = Vec::new();
    let mut open_brackets = 0;
    for (line, number) in file.text.lines().zip(1..) {
        let code = regex!(r#"^(?:"(?:\\.|[^"\\])*"|[^#])*"#)
            .find(line)
            .map_or("", |code| code.as_str())
            .trim();
        match statements.last_mut().filter(|_| open_brackets > 0) {
            Some(open) => {
                open.lines = *open.lines.start()..=number;
                open.text = format!("{} {code}", open.text);
            }
            None if code.is_empty() => continue,
            None => statements.push(Statement {
                lines: number..=number,
                text: code.into(),
            }),
        }
        let unquoted = regex!(r#""(?:\\.|[^"\\])*""#).replace_all(code, "");
        open_brackets = (open_brackets + unquoted.matches('(').count())
            .saturating_sub(unquoted.matches(')').count());
    }
    statements
}

/// A statement's command in lower case, and its arguments without their quotes.
pub fn parts(statement: &Statement) -> (String, Vec<&str>) {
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
pub fn is_unconditional(file: &BuildFile, statement: &Statement) -> bool {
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
pub struct Declaration {
    pub name: String,
    pub default: String,
    pub statement: Statement,
}

/// Options, cache entries, and what is set only `if(NOT DEFINED ...)`.
pub fn declarations(file: &BuildFile) -> Vec<Declaration> {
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
    fn a_guard_holds_for_nested_blocks_but_not_for_its_else() {
        let text = "if(NOT DEFINED A)\nif(X)\nset(A 1)\nelse()\nset(A 2)\nendif()\nelse()\nset(A 3)\nendif()\nset(A 4)\n";
        let file = BuildFile {
            path: "CMakeLists.txt".into(),
            text: text.into(),
        };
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
        let file = BuildFile {
            path: "CMakeLists.txt".into(),
            text: text.into(),
        };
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
