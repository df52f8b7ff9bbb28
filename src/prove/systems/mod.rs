//! One model of each build system, for `build` and `fix` alike: what it can tell of its settings, and how they are changed.

mod autotools;
mod cargo;
mod cmake;
mod make;
mod meson;
mod qmake;
mod scripts;
mod shell_links;

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

pub(super) use self::cmake::Cmake;
use super::recipe::Recipe;
use crate::base::text::capture;
use crate::base::{Path, PathBuf, Target, regex};
use crate::diagnose::context::{Build, BuildSystem as Name};
use crate::diagnose::project::{Choice, ProjectFacts};
use crate::diagnose::remedy::LineEdit;
use crate::host::Host;
use crate::host::guard::Zones;
use crate::host::trace::Started;
use crate::observe::command::Command;
use crate::observe::messages::Text;
use crate::observe::script::{Call, normal};

/// Nobody writes a larger build file by hand.
const LARGEST_FILE: u64 = 1 << 20;

/// The files in which configure steps remember their results, each with what it held before the run.
pub(super) type Configuration = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// A build tool or a script's interpreter, as a build ran it.
#[derive(Clone, Debug)]
pub(super) struct Invocation {
    pub call: Call,
    pub directory: PathBuf,
    /// What differs from the user's.
    pub environment: Vec<(String, String)>,
}

impl Invocation {
    pub(super) fn of(started: &Started) -> Option<Self> {
        let call = Call::new(started.words);
        let tools =
            regex!(r"^(?:g?make|cmake|ninja|meson|qmake.*|cargo|pip.*|python.*|(?:ba|da|z)?sh)$");
        let is_inner = |word: &String| {
            matches!(word.as_str(), "-E" | "-P") || regex!(r"^-\w*c$").is_match(word)
        };
        let is_wanted = tools.is_match(&call.program())
            && !call.arguments().iter().any(is_inner)
            && !started.directory.as_str().contains("CMakeFiles");
        is_wanted.then(|| Self {
            call,
            directory: started.directory.into(),
            environment: started.environment(),
        })
    }

    /// Whether the two are the same run of the same tool, but for their settings.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let plain = |one: &Self| {
            one.call
                .words()
                .into_iter()
                .filter(|word| !word.contains('='))
                .collect::<Vec<_>>()
        };
        self.directory == other.directory && plain(self) == plain(other)
    }
}

/// The project as it stands on disk under one recipe.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub host: &'a Host,
    pub top: &'a Path,
    /// The user's directory.
    pub start: &'a Path,
    pub recipe: &'a Recipe,
    pub invocations: &'a [Invocation],
    pub zones: &'a Zones,
    pub configuration: &'a Configuration,
}

impl View<'_> {
    /// The calls of the user's command and those that were seen, each with its directory.
    pub(super) fn calls(&self) -> Vec<(&Call, PathBuf)> {
        let seen = self
            .invocations
            .iter()
            .map(|seen| (&seen.call, seen.directory.clone()));
        self.recipe
            .script
            .with_directories(self.start)
            .into_iter()
            .chain(seen)
            .collect()
    }

    /// What a file of the configuration held before the run. Nothing if the user had no such file.
    pub(super) fn users_own(&self, file: &Path) -> Option<String> {
        let content = self.configuration.get(file)?.as_ref()?;
        Some(String::from_utf8_lossy(content).into_owned())
    }

    /// Nothing for a file that is absent, or too large to be written by hand.
    pub(super) fn read(&self, path: &Path) -> Option<BuildFile> {
        let path = self.host.resolve(normal(path))?;
        self.host.size(&path).filter(|size| *size <= LARGEST_FILE)?;
        let text = self.host.read_text(&path)?;
        Some(BuildFile::new(path, text))
    }

    /// The files of these names in a directory and below it, apart from those of build directories.
    fn read_below(&self, directory: &Path, names: &[&str]) -> Vec<BuildFile> {
        let patterns = ["", "*/", "*/*/", "*/*/*/"]
            .iter()
            .flat_map(|depth| names.iter().map(move |name| format!("{depth}{name}")));
        let is_generated = |path: &PathBuf| {
            let mut above = path.ancestors().take_while(|above| *above != directory);
            above.any(|above| {
                above.ends_with("CMakeFiles") || self.host.exists(above.join("CMakeCache.txt"))
            })
        };
        let paths = patterns.flat_map(|pattern| self.host.glob_in(directory, &pattern));
        paths
            .filter(|path| !is_generated(path))
            .filter_map(|path| self.read(&path))
            .collect()
    }

    /// Nothing if one of the lines cannot be edited.
    pub(super) fn edited(&self, recipe: &Recipe, lines: &[LineEdit]) -> Option<Recipe> {
        let edits = recipe
            .edits
            .with(self.host, self.top, lines, &self.recipe.edits)?;
        Some(recipe.changed(|recipe| recipe.edits = edits))
    }
}

#[derive(Clone, Debug)]
pub(super) struct BuildFile {
    pub path: PathBuf,
    pub text: String,
    /// The byte at which each line begins.
    line_starts: Vec<usize>,
}

impl BuildFile {
    pub(super) fn new(path: PathBuf, text: String) -> Self {
        let after_line_ends = text.match_indices('\n').map(|(at, _)| at + 1);
        Self {
            line_starts: std::iter::once(0).chain(after_line_ends).collect(),
            path,
            text,
        }
    }

    pub(super) fn line(&self, number: usize) -> &str {
        let rest = self
            .line_starts
            .get(number - 1)
            .map(|start| &self.text[*start..]);
        rest.and_then(|rest| rest.lines().next())
            .unwrap_or_default()
    }

    /// The numbers of the lines that these bytes lie in.
    pub(super) fn lines_of(&self, bytes: Range<usize>) -> RangeInclusive<usize> {
        let number = |byte: usize| self.line_starts.partition_point(|start| *start <= byte);
        number(bytes.start)..=number(bytes.end.saturating_sub(1).max(bytes.start))
    }

    /// A line's code, and what follows from its first comment on. `comments` are in the order of the file.
    pub(super) fn split_at_comment(
        &self,
        number: usize,
        comments: &[Range<usize>],
    ) -> (&str, &str) {
        let (line, start) = (self.line(number), self.line_starts[number - 1]);
        let next = comments.get(comments.partition_point(|comment| comment.end <= start));
        let length = next.map_or(line.len(), |comment| comment.start.saturating_sub(start));
        line.split_at(length.min(line.len()))
    }

    pub(super) fn edit(&self, number: usize, text: String) -> LineEdit {
        LineEdit {
            file: self.path.to_string(),
            number,
            text,
        }
    }

    /// The edit that adds lines at its end.
    fn appending(&self, lines: &str) -> LineEdit {
        let last = self.text.lines().count().max(1);
        self.edit(last, format!("{}\n{lines}", self.line(last)))
    }

    /// Its lines, with those that end in a backslash joined to the next.
    pub(super) fn statements(&self) -> Vec<Statement> {
        let mut statements: Vec<Statement> = Vec::new();
        let mut is_continued = false;
        for (line, number) in self.text.lines().zip(1..) {
            let text = line.strip_suffix('\\').unwrap_or(line);
            match statements.last_mut().filter(|_| is_continued) {
                Some(open) => {
                    open.lines = *open.lines.start()..=number;
                    open.text = format!("{} {}", open.text.trim_end(), text.trim_start());
                }
                None => statements.push(Statement {
                    lines: number..=number,
                    text: text.into(),
                }),
            }
            is_continued = line.ends_with('\\');
        }
        statements
    }
}

/// One command or assignment of a build file, on one line.
#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub lines: RangeInclusive<usize>,
    pub text: String,
}

/// A value that the build's command can set without any edit.
#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub name: String,
    pub value: String,
    /// The lines that give it that value.
    pub origin: Option<(PathBuf, RangeInclusive<usize>)>,
}

/// Whether a line of a build file has a part in this build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Liveness {
    Live,
    Dead,
    /// The build tool does not tell, so the build's commands must.
    Unknown,
}

/// What a build is to do, for which each system has a way of its own.
#[derive(Clone, Copy)]
pub(super) enum Need<'a> {
    Toolkit(&'a Choice<'a>),
    Target(&'a Choice<'a>),
    HostCompiler(&'a Path),
    Standard(u32),
    SeparateCompilation,
    /// A name and its value, which only CMake knows.
    CmakeOption(&'a str, &'a str),
    /// For what the host's compiler compiles.
    HostFlag(&'a str),
    /// These words at the end of a link.
    Link {
        step: &'a Command,
        words: &'a [String],
    },
    DeviceLink {
        step: &'a Command,
        device_link: &'a Command,
    },
}

pub(super) trait BuildSystem {
    /// Those that the user wrote, the main one first.
    fn files(&self) -> &[BuildFile];

    /// Fills in its name, and what an example of an edit must know of this project. `failed` is the step that failed.
    fn describe(&self, _failed: Option<&Command>, _build: &mut Build) {}

    /// The statements of one of its files.
    fn statements(&self, file: &BuildFile) -> Vec<Statement> {
        file.statements()
    }

    /// The bytes of one of its files that are comments, which no edit touches.
    fn comments(&self, _file: &BuildFile) -> Vec<Range<usize>> {
        Vec::new()
    }

    fn liveness(&self, _file: &BuildFile, _statement: &Statement) -> Liveness {
        Liveness::Unknown
    }

    fn variables(&self) -> Vec<Variable> {
        Vec::new()
    }

    /// Gives one of its variables another value.
    fn set(&self, _recipe: &mut Recipe, _name: &str, _value: &str) {}

    /// The recipes that may meet a need, best first.
    fn ways(&self, need: Need, recipe: &Recipe) -> Vec<Recipe>;

    /// The files in which a configure step remembers its results.
    fn configuration(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The build directory, if a script configures it and not the user's own command.
    fn directory_configured_by_script(&self) -> Option<&Path> {
        None
    }

    /// Gives the recipe a configure step, so that later changes take effect.
    fn prepare(&self, _recipe: &mut Recipe) {}

    /// Makes the recipe's configure step look for its compilers and for CUDA again. The user's options stay.
    fn forget_toolchain(&self, _facts: &ProjectFacts, _recipe: &mut Recipe) {}

    /// The compiles and links that the next build would run, where the tool can say so.
    fn preview(&self) -> Option<Vec<Command>> {
        None
    }
}

pub(super) type Systems<'a> = Vec<Box<dyn BuildSystem + 'a>>;

/// Every system that has a part in the build: generators first, then make, then scripts.
pub(super) fn of(view: View) -> Systems {
    let mut systems: Systems = Vec::new();
    if let Some(cmake) = cmake::Cmake::of(view) {
        systems.push(Box::new(cmake));
    } else if let Some(meson) = meson::Meson::of(view) {
        systems.push(Box::new(meson));
    } else if let Some(qmake) = qmake::Qmake::of(view) {
        systems.push(Box::new(qmake));
    } else {
        let autotools = autotools::Autotools::of(view);
        let make = make::Make::of(view, autotools.as_ref().map(|it| it.outputs()));
        systems.extend(autotools.map(|it| Box::new(it) as Box<dyn BuildSystem>));
        systems.extend(make.map(|it| Box::new(it) as Box<dyn BuildSystem>));
    }
    systems.push(Box::new(scripts::Scripts::of(view)));
    systems
}

/// The compiles and links that the next build would run, where its tool can say so.
pub(super) fn preview(view: View) -> Option<Vec<Command>> {
    of(view).iter().find_map(|system| system.preview())
}

/// The view's recipe as every change starts from it.
pub(super) fn prepared(view: View) -> Recipe {
    view.recipe
        .changed(|recipe| of(view).iter().for_each(|system| system.prepare(recipe)))
}

/// The build system and its names for things, with which advice is spelled.
pub(super) fn describe(view: View, output: &Text, failed: Option<&Command>) -> Build {
    let mut build = Build::of_log(output);
    if let Some(step) = failed {
        let of_cmake =
            capture(regex!(r"CMakeFiles/([\w.+-]+)\.dir"), &step.line()).map(String::from);
        let linked = (!step.only_compiles()).then(|| step.output());
        build.target = of_cmake.or(linked).or(build.target);
    }
    if view.recipe.script.to_string().contains("_rtw.mk") {
        if !build.is_generated_by_matlab() {
            build.systems = vec![Name::GpuCoder];
        }
        return build;
    }
    for system in of(view) {
        system.describe(failed, &mut build);
    }
    // For a script too, a Makefile's plain flags are the nearest thing.
    if build.systems.is_empty() {
        build.systems.push(Name::Make);
    }
    build
}

/// `86`, `sm_86` and `8.6`, for a setting that does not say which form it takes.
fn spellings(target: Target) -> [String; 3] {
    [
        target.number(),
        target.to_string(),
        target.capability.to_string(),
    ]
}

/// Where a configure step must go in a command that has none: before its first call of a build tool.
fn first_build_call(view: &View) -> Option<(usize, PathBuf)> {
    let calls = view.recipe.script.with_directories(view.start);
    let builds = |call: &Call| regex!(r"^(?:g?make|ninja|cmake|meson)$").is_match(&call.program());
    let index = calls.iter().position(|(call, _)| builds(call))?;
    Some((index, calls[index].1.clone()))
}

/// The directory in which a call of make, ninja, CMake or Meson builds.
fn build_directory(call: &Call, directory: &Path) -> PathBuf {
    let named = match call.program().as_str() {
        "cmake" => call.value(&["-B", "--build"]),
        _ => call.value(&["-C", "--directory"]),
    };
    normal(&directory.join(named.unwrap_or_default()))
}
