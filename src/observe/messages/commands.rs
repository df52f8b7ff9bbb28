//! The link commands that a log quotes. They are read, never run.

use super::Text;
use crate::base::regex;
use crate::observe::command::{Argument, Command, ToolKind};

/// A joined log has no line ends to stop at, so a command is cut here.
const MOST_WORDS: usize = 20_000;

#[derive(Clone, Debug)]
pub(crate) struct QuotedCommand {
    pub command: Command,
    /// Where it is in the flat text.
    pub position: usize,
}

/// A command runs for as long as its words look like arguments, so wrapped and joined lines do not matter.
fn arguments<'t>(words: impl Iterator<Item = &'t str>) -> Vec<&'t str> {
    let mut taken: Vec<&str> = Vec::new();
    for word in words
        .filter(|word| *word != "\\")
        .map(|word| word.trim_start_matches(['"', '\'']))
        .take(MOST_WORDS)
    {
        let follows_option = taken
            .last()
            .is_some_and(|last| last.starts_with('-') && !last.starts_with("-l"));
        let is_message =
            word.ends_with(':') || word.contains(":(") || matches!(word, "&&" | ";" | "|");
        if is_message
            || is_tool(word) && !follows_option
            || !(word.starts_with(['-', '@']) || word.contains(['.', '/']) || follows_option)
        {
            break;
        }
        taken.push(word);
    }
    taken
}

fn tools() -> &'static regex::Regex {
    regex!(
        r"(?:^|[ '])((?:[^ ']*/)?(?:[a-z0-9_]+-){0,4}(?:gcc|g\+\+|c\+\+|cc|clang|clang\+\+|nvcc|gfortran|mpicc|mpicxx|mpic\+\+|mex|mexcuda)(?:-[0-9.]+)?) "
    )
}

fn is_tool(word: &str) -> bool {
    tools().is_match(&format!("{word} "))
}

/// Nothing if the words do not link. MATLAB's mex and mexcuda take files and `-l` as gcc and nvcc do.
fn link_command(program: &str, words: &[&str]) -> Option<Command> {
    let tool = match program.rsplit('/').next()? {
        "mexcuda" => ToolKind::Nvcc,
        _ => ToolKind::of(program).unwrap_or(ToolKind::Gcc),
    };
    let has_input = words
        .iter()
        .any(|word| !word.starts_with('-') && word.contains('.'));
    let has_option = words
        .iter()
        .any(|word| word.starts_with("-o") || word.starts_with("-l"));
    let unquoted = |word: &str| word.replace(['"', '\''], "");
    let arguments = Argument::group(tool, words.iter().map(|word| unquoted(word)));
    let command = Command::new(unquoted(program), tool, arguments, "".as_ref());
    (has_input && has_option && !command.only_compiles()).then_some(command)
}

pub(crate) fn commands(text: &Text) -> Vec<QuotedCommand> {
    let mut commands = Vec::new();
    let mut end = 0;
    for program in tools()
        .captures_iter(&text.flat)
        .filter_map(|found| found.get(1))
    {
        if program.start() < end {
            continue;
        }
        let words = arguments(text.flat[program.end()..].split_whitespace());
        end = program.end() + words.iter().map(|word| word.len() + 1).sum::<usize>();
        if let Some(command) = link_command(program.as_str(), &words) {
            commands.push(QuotedCommand {
                command,
                position: program.start(),
            });
        }
    }
    commands
}
