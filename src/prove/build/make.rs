//! What make would run, and which of a Makefile's variables hold what.

use std::time::Duration;

use super::files::BuildFile;
use super::project::Project;
use crate::base::text::capture;
use crate::base::{Path, PathBuf, regex};
use crate::diagnose::Diagnosis;
use crate::diagnose::remedy::{Change, LineEdit};
use crate::host::{Host, Job};
use crate::observe::command::Command;
use crate::observe::messages::Text;
use crate::prove::trial::guarding;

/// A dry run of a large recursive build takes seconds.
const DRY_RUN_DEADLINE: Duration = Duration::from_secs(60);

pub fn is_make(words: &[String]) -> bool {
    words
        .first()
        .is_some_and(|program| matches!(program.rsplit('/').next(), Some("make" | "gmake")))
}

/// What make would still run.
fn dry_run(project: &Project) -> Option<String> {
    if !project.is_plain_make() {
        return None;
    }
    let mut words = project.words.to_vec();
    words.extend(["--dry-run", "--print-directory", "--jobs=1"].map(String::from));
    let job = Job {
        words,
        deadline: DRY_RUN_DEADLINE,
        ..Job::default()
    };
    guarding::dry_run(
        &project.machine.host,
        guarding::zones_of(project.machine),
        job,
    )
}

/// The compiler commands among the recipes that make printed.
fn printed_commands(project: &Project, output: &str) -> Vec<Command> {
    let output = output.replace("\\\n", " ");
    let host = &project.machine.host;
    let mut directories: Vec<PathBuf> = vec![host.current_directory()];
    let mut commands = Vec::new();
    for line in output.lines() {
        if let Some(directory) =
            capture(regex!(r"^\S*make\S*: Entering directory [`'](.*)'$"), line)
        {
            directories.push(directory.into());
        } else if regex!(r"^\S*make\S*: Leaving directory").is_match(line) {
            directories.pop();
        } else if let Some(directory) = directories.last() {
            commands.extend(first_command(host, line, directory));
        }
    }
    commands
}

/// Nothing if only a shell could tell its words.
fn first_command(host: &Host, recipe: &str, directory: &Path) -> Option<Command> {
    if recipe.contains(['`', '$']) {
        return None;
    }
    let ends_a_command = |word: &String| ["&&", ";", "||", "|", ">"].contains(&word.as_str());
    let words: Vec<String> = shlex::split(recipe)?
        .into_iter()
        .take_while(|word| !ends_a_command(word))
        .collect();
    Command::parse(host, &words, directory)
        .ok()
        .filter(Command::has_inputs)
}

/// A compiler that does not exist never starts, so it is not seen as a step.
/// Its command is taken from what make printed, or for a silent recipe from a dry run.
pub fn command_without_program(project: &Project, output: &Text) -> Option<Command> {
    let has_lost_a_program = regex!(r"\] \S+ 127\b|Command not found").is_match(&output.flat);
    if !is_make(project.words) || !has_lost_a_program {
        return None;
    }
    let host = &project.machine.host;
    let is_the_lost_one = |command: &Command| {
        output.flat.contains(&format!("{}: ", command.program))
            && command.program_path(host).is_none()
            && command
                .sources()
                .all(|source| host.exists(command.directory.join(source)))
    };
    let find_in = |text: &str| {
        printed_commands(project, text)
            .into_iter()
            .find(is_the_lost_one)
    };
    find_in(&output.lines).or_else(|| find_in(&dry_run(project)?))
}

/// The variable that this Makefile's nvcc recipes take their flags from; one for nvcc alone is preferred.
pub fn nvcc_variable(project: &Project) -> Option<String> {
    let runs_nvcc = regex!(r"^\t.*(?i:nvcc).* -(?:c|dc)\b|^\t.*(?i:nvcc).*\$<");
    let flags_variable = regex!(r"\$[({](\w*(?:FLAGS|OPTS|OPTIONS))[)}]");
    let recipes = project
        .files()
        .iter()
        .flat_map(|file| file.text.lines())
        .filter(|line| runs_nvcc.is_match(line));
    let names: Vec<String> = recipes
        .flat_map(|recipe| flags_variable.captures_iter(recipe))
        .map(|found| found[1].to_owned())
        .collect();
    let for_nvcc_alone = names
        .iter()
        .find(|name| name.contains("NV") || name.contains("CU"));
    for_nvcc_alone
        .or(names.iter().find(|name| *name == "FLAGS"))
        .cloned()
}

/// The variable that is set on a line, with its whole value, if the command line can take its place.
pub fn overridable_variable(file: &BuildFile, number: usize) -> Option<(&str, String)> {
    let lines: Vec<&str> = file.text.lines().collect();
    let is_continued = |index: usize| lines[index].ends_with('\\');
    let first = (0..number)
        .rev()
        .find(|index| *index == 0 || !is_continued(index - 1))?;
    let last = (first..lines.len()).find(|index| !is_continued(*index))?;
    let assignment = regex!(r"^ *(?:export +)?(\w+)\s*(?::|::|\?)?=(.*)").captures(lines[first])?;
    let name = assignment.get(1)?.as_str();

    // On the command line it would silence every later `+=`, which is how `make LDFLAGS=` loses libraries.
    let is_added_to = regex::Regex::new(&format!(r"(?m)^\s*{name}\s*\+="))
        .ok()?
        .is_match(&file.text);
    if is_added_to || name.starts_with("LD") {
        return None;
    }
    let parts = [&assignment[2]]
        .into_iter()
        .chain(lines[first + 1..=last].iter().copied());
    let parts: Vec<&str> = parts
        .map(|part| {
            part.split('#')
                .next()
                .unwrap_or_default()
                .trim_end_matches('\\')
                .trim()
        })
        .collect();
    Some((name, parts.join(" ")))
}

/// The recipe that links a target, or else the first that links anything.
fn link_recipe(files: &[BuildFile], target: &str) -> Option<LineEdit> {
    let is_link =
        |line: &str| line.contains("-o") && !regex!(r" -(?:c|dc|dlink|M+)(?: |$)").is_match(line);
    let mut first = None;
    for file in files {
        let mut rule = "";
        for (index, line) in file.text.lines().enumerate() {
            if !line.starts_with('\t') {
                rule = line;
            } else if is_link(line) {
                let recipe = LineEdit {
                    file: file.name.clone(),
                    number: index + 1,
                    text: line.into(),
                };
                if rule.starts_with(target) {
                    return Some(recipe);
                }
                first.get_or_insert(recipe);
            }
        }
    }
    first
}

/// Says where this Makefile's link takes libraries: in a variable that follows the objects, or only in the recipe.
pub fn place_libraries(project: &Project, diagnosis: &mut Diagnosis) {
    let flags = match diagnosis.remedies.first().map(|remedy| &remedy.change) {
        Some(
            Change::AddLibrary { flags, .. }
            | Change::MoveLibraries {
                libraries: flags, ..
            },
        ) if project.is_plain_make() => flags.join(" "),
        _ => return,
    };
    let Some(build) = diagnosis.context.build.get_mut() else {
        return;
    };
    let Some(mut recipe) =
        link_recipe(project.files(), build.target.as_deref().unwrap_or_default())
    else {
        return;
    };
    let after_the_objects =
        regex!(r"(?:\$[\^+<]|\.o|OBJ\w*[)}]).*\$[({](\w*(?:LIB|LDFLAGS|LFLAGS)\w*)[)}]");
    match capture(after_the_objects, &recipe.text) {
        Some(variable) => build.libraries_variable = Some(variable.into()),
        None => {
            recipe.text = format!("{} {flags}", recipe.text);
            diagnosis.prefer(Change::EditBuildFiles(vec![recipe]));
        }
    }
}
