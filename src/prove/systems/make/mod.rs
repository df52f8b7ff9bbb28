//! Makefiles: which of their lines are live, and which variables the command line can set.

mod ask;
mod database;
mod syntax;
mod ways;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;

use self::database::{DryRun, Instance, Origin};
use self::syntax::{Assignment, Form, Syntax};
use super::{BuildFile, BuildSystem, Liveness, Need, Statement, Variable, View};
use crate::base::{PathBuf, regex};
use crate::diagnose::context::{self, Build};
use crate::observe::command::Command;
use crate::prove::recipe::Recipe;

pub(super) struct Make<'a> {
    view: View<'a>,
    own_runs: Vec<DryRun>,
    other_runs: Vec<DryRun>,
    /// A configure step runs first, so a dry run cannot tell what a change will do.
    is_configured: bool,
    /// The user's makefiles, and then the generated ones.
    makefiles: Vec<BuildFile>,
    written_by_user: usize,
    /// For each makefile, the indexes of the instances of make that read it.
    readers: OnceCell<HashMap<PathBuf, Vec<usize>>>,
    /// One for each makefile.
    syntax: OnceCell<Vec<Syntax>>,
    /// Each with the index of its makefile.
    live_assignments: OnceCell<Vec<(usize, Assignment)>>,
}

impl<'a> Make<'a> {
    /// `configured` are the files that a configure step writes, if there is one.
    pub(super) fn of(view: View<'a>, configured: Option<Vec<PathBuf>>) -> Option<Self> {
        let is_configured = configured.is_some();
        let own_runs = ask::of_own_calls(&view);
        let other_runs = ask::of_other_calls(&view, &own_runs);
        let instances = own_runs
            .iter()
            .chain(&other_runs)
            .flat_map(|run| &run.instances);
        let read = instances
            .flat_map(Instance::makefiles)
            .filter_map(|path| view.read(&path));
        let has_template =
            |file: &BuildFile| configured.iter().flatten().any(|path| *path == file.path);
        let (generated, mut makefiles): (Vec<_>, Vec<_>) = read
            .unique_by(|file| file.path.clone())
            .partition(|file| is_generated(&file.text) || has_template(file));
        let written_by_user = makefiles.len();
        makefiles.extend(generated);
        (!makefiles.is_empty()).then_some(Self {
            view,
            own_runs,
            other_runs,
            is_configured,
            makefiles,
            written_by_user,
            readers: OnceCell::new(),
            syntax: OnceCell::new(),
            live_assignments: OnceCell::new(),
        })
    }

    fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.own_runs
            .iter()
            .chain(&self.other_runs)
            .flat_map(|run| &run.instances)
    }

    fn instances_reading(&self, file: &BuildFile) -> impl Iterator<Item = &Instance> {
        let readers = self.readers.get_or_init(|| {
            let read = self.instances().enumerate().flat_map(|(index, instance)| {
                let paths = instance
                    .makefiles()
                    .filter_map(|path| self.view.host.resolve(path));
                paths.map(move |path| (path, index))
            });
            read.into_group_map()
        });
        let own = readers.get(&file.path).into_iter().flatten();
        own.filter_map(|index| self.instances().nth(*index))
    }

    fn is_recipe(&self, file: &BuildFile, statement: &Statement) -> bool {
        let first_line = file.line(*statement.lines.start()).trim();
        // A rule may have its recipe on its own line.
        let first_line = first_line
            .split_once(';')
            .filter(|_| !statement.text.starts_with('\t'))
            .map_or(first_line, |(_, rest)| rest.trim());
        self.instances_reading(file)
            .any(|instance| instance.recipe_lines.contains(first_line))
    }

    fn syntax(&self) -> &[Syntax] {
        self.syntax
            .get_or_init(|| self.makefiles.iter().map(Syntax::of).collect())
    }

    /// Those of one form in all makefiles, each with the index of its makefile.
    fn assignments(&self, form: Form) -> impl Iterator<Item = (usize, &Assignment)> {
        let files = self.syntax().iter().enumerate();
        files
            .flat_map(|(index, syntax)| syntax.assignments.iter().map(move |one| (index, one)))
            .filter(move |(_, one)| one.form == form)
    }

    /// Those that have a part in the value that make ends with.
    fn live_assignments(&self) -> &[(usize, Assignment)] {
        self.live_assignments.get_or_init(|| {
            let is_live = |(file, one): &(usize, &Assignment)| {
                self.instances_reading(&self.makefiles[*file])
                    .any(|instance| self.takes_effect(*file, one, instance))
            };
            let live = self.assignments(Form::Plain).filter(is_live);
            live.map(|(file, one)| (file, one.clone())).collect()
        })
    }

    /// make names only the last assignment. An earlier one counts if the later ones add, and its words are in the value.
    fn takes_effect(&self, file: usize, assignment: &Assignment, instance: &Instance) -> bool {
        let Some(value) = instance.variables.get(&assignment.name) else {
            return false;
        };
        let Origin::File { path, line, .. } = &value.origin else {
            return false;
        };
        let path = self.view.host.resolve(path);
        let is_last = |file: usize, one: &Assignment| {
            one.name == assignment.name
                && path.as_ref() == Some(&self.makefiles[file].path)
                && one.lines.contains(line)
        };
        let is_added_to = || {
            self.assignments(Form::Plain)
                .any(|(file, one)| one.adds && is_last(file, one))
        };
        let mut literal_words = assignment
            .value
            .split_whitespace()
            .filter(|word| !word.contains(['$', ')']));
        is_last(file, assignment)
            || (is_added_to() && literal_words.all(|word| value.text.contains(word)))
    }

    /// On the command line, a variable silences every line that sets it or adds to it, in every directory.
    fn can_override(&self, name: &str) -> bool {
        let own: Vec<&Assignment> = self
            .live_assignments()
            .iter()
            .map(|(_, one)| one)
            .filter(|one| one.name == name)
            .collect();
        let is_set_for_a_target = self
            .assignments(Form::ForOneTarget)
            .any(|(_, one)| one.name == name);
        // A directory that the build has yet to reach may have its own.
        let calls_make = regex!(r"(?m)^\t.*(?:\$[({]MAKE[)}]|\bmake )");
        let is_recursive = || {
            self.makefiles
                .iter()
                .any(|file| calls_make.is_match(&file.text))
        };
        let is_common = regex!(r"^(?:C|CXX|CPP|L)?FLAGS$|^(?:LD)?LIBS$|^INC").is_match(name);
        self.view
            .recipe
            .script
            .calls
            .iter()
            .any(ask::is_building_make)
            && own
                .iter()
                .all(|one| !one.adds && !one.is_override && one.value == own[0].value)
            && !is_set_for_a_target
            && !(is_common && is_recursive())
            && name != "LDFLAGS"
    }

    /// Its value as make ends with it, not yet expanded; empty if it has none.
    fn value_of(&self, name: &str) -> &str {
        let mut values = self
            .instances()
            .filter_map(|instance| instance.variables.get(name));
        values.next().map_or("", |value| value.text.trim())
    }
}

impl BuildSystem for Make<'_> {
    fn describe(&self, failed: Option<&Command>, build: &mut Build) {
        if !self.own_runs.is_empty() || build.systems.is_empty() {
            build.systems.push(context::BuildSystem::Make);
        }
        build.nvcc_variable = ways::nvcc_variable(self);
        build.libraries_variable = failed.and_then(|link| ways::libraries_variable(self, link));
    }

    fn files(&self) -> &[BuildFile] {
        &self.makefiles[..self.written_by_user]
    }

    fn comments(&self, file: &BuildFile) -> Vec<Range<usize>> {
        let mut files = self.makefiles.iter().zip(self.syntax());
        let own = files.find(|(known, _)| known.path == file.path);
        own.map_or(Vec::new(), |(_, syntax)| syntax.comments.clone())
    }

    fn liveness(&self, file: &BuildFile, statement: &Statement) -> Liveness {
        let holds_it = |index: usize, one: &Assignment| {
            self.makefiles[index].path == file.path && one.lines.contains(statement.lines.start())
        };
        let is_in = |form| {
            self.assignments(form)
                .any(|(index, one)| holds_it(index, one))
        };
        let is_macro_or_include =
            regex!(r"^\s*(?:\$[({](?:foreach|eval)|[-s]?include\s)").is_match(&statement.text);
        if self
            .live_assignments()
            .iter()
            .any(|(index, one)| holds_it(*index, one))
        {
            Liveness::Live
        } else if is_macro_or_include
            || is_in(Form::ForOneTarget)
            || is_in(Form::Block)
            || self.is_recipe(file, statement)
        {
            // Whether its rule is among those that this build needs, only the commands tell.
            Liveness::Unknown
        } else {
            Liveness::Dead
        }
    }

    fn variables(&self) -> Vec<Variable> {
        let variable = |(file, one): &(usize, Assignment)| Variable {
            name: one.name.clone(),
            value: one.value.clone(),
            origin: Some((self.makefiles[*file].path.clone(), one.lines.clone())),
        };
        self.live_assignments()
            .iter()
            .filter(|(_, one)| self.can_override(&one.name))
            .map(variable)
            .collect()
    }

    fn set(&self, recipe: &mut Recipe, name: &str, value: &str) {
        recipe.script.set_on(ask::is_building_make, name, value);
    }

    fn ways(&self, need: Need, recipe: &Recipe) -> Vec<Recipe> {
        ways::of(self, need, recipe)
    }

    fn preview(&self) -> Option<Vec<Command>> {
        let commands = self
            .own_runs
            .iter()
            .flat_map(|run| ask::commands(&self.view, run));
        (!self.is_configured && !self.own_runs.is_empty()).then(|| commands.collect())
    }
}

/// What CMake, qmake or configure wrote is not the user's to change. Each names itself at the very top.
fn is_generated(text: &str) -> bool {
    let notice = regex!(r"^#.*(?:CMAKE generated|[Gg]enerated (?:by|from))");
    text.lines().take(3).any(|line| notice.is_match(line))
}
