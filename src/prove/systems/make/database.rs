//! What make itself says, under `--dry-run --print-data-base`, of its variables, files and commands.

use std::collections::{HashMap, HashSet};

use crate::base::text::capture;
use crate::base::{Path, PathBuf, regex};
use crate::observe::script::normal;

#[derive(Debug, PartialEq)]
pub(super) enum Origin {
    /// The last line that set it or added to it.
    File {
        path: PathBuf,
        line: usize,
        is_override: bool,
    },
    CommandLine,
    /// The environment, or make's own defaults.
    Elsewhere,
}

#[derive(Debug)]
pub(super) struct Value {
    pub text: String,
    pub origin: Origin,
}

/// One make process, of which a recursive build has several.
#[derive(Debug, Default)]
pub(super) struct Instance {
    pub directory: PathBuf,
    pub variables: HashMap<String, Value>,
    /// Every line of a recipe that is not in a dead branch, trimmed.
    pub recipe_lines: HashSet<String>,
}

#[derive(Debug, Default)]
pub(super) struct DryRun {
    pub instances: Vec<Instance>,
    /// The shell lines that make would run, each with its directory.
    pub lines: Vec<(PathBuf, String)>,
}

impl DryRun {
    pub(super) fn read(output: &str, start: &Path) -> Self {
        let mut dry_run = Self::default();
        let mut directories = vec![start.to_owned()];
        let mut lines = output.lines();
        while let Some(line) = lines.next() {
            if line.starts_with("# Make data base") {
                let database: Vec<&str> = lines
                    .by_ref()
                    .take_while(|line| !line.starts_with("# Finished Make data base"))
                    .collect();
                dry_run.instances.push(Instance::read(&database));
            } else if let Some(entered) = capture(
                regex!(r"^(?:# )?\S*make\S*: Entering directory [`'](.*)'$"),
                line,
            ) {
                directories.push(entered.into());
            } else if regex!(r"^(?:# )?\S*make\S*: Leaving directory").is_match(line) {
                directories.pop();
            } else if let Some(directory) = directories.last().filter(|_| !line.starts_with('#')) {
                dry_run.add_line(directory, line);
            }
        }
        // A make ends, and prints its database, after those that it started.
        dry_run.instances.reverse();
        dry_run
    }

    fn add_line(&mut self, directory: &Path, line: &str) {
        match self.lines.last_mut() {
            Some((_, open)) if open.ends_with('\\') => *open = format!("{open}\n{line}"),
            _ => self.lines.push((directory.into(), line.into())),
        }
    }
}

impl Instance {
    fn read(database: &[&str]) -> Self {
        let directory = database
            .iter()
            .find_map(|line| line.strip_prefix("CURDIR := "));
        let mut instance = Self {
            directory: directory.unwrap_or_default().into(),
            ..Self::default()
        };
        let end = database
            .iter()
            .position(|line| line.starts_with("# variable set hash-table"));
        let (variables, rules) = database.split_at(end.unwrap_or(0));
        for pair in variables.windows(2) {
            if let Some(found) = regex!(r"^([\w.-]+) :?= ?(.*)").captures(pair[1])
                && pair[0].starts_with('#')
            {
                let value = Value {
                    text: found[2].into(),
                    origin: instance.origin(pair[0]),
                };
                instance.variables.insert(found[1].into(), value);
            }
        }
        let recipes = rules.iter().filter(|line| line.starts_with('\t'));
        instance.recipe_lines = recipes.map(|line| line.trim().to_owned()).collect();
        instance
    }

    fn origin(&self, comment: &str) -> Origin {
        match regex!(r"\(from [`'](.*)', line (\d+)\)").captures(comment) {
            Some(found) => Origin::File {
                path: normal(&self.directory.join(&found[1])),
                line: found[2].parse().unwrap_or_default(),
                is_override: comment.contains("override"),
            },
            None if comment.contains("command line") => Origin::CommandLine,
            None => Origin::Elsewhere,
        }
    }

    /// The makefiles that it read, without the dependency lists that compilers write.
    pub(super) fn makefiles(&self) -> impl Iterator<Item = PathBuf> {
        let list = self
            .variables
            .get("MAKEFILE_LIST")
            .map_or("", |list| &list.text);
        let names = list
            .split_whitespace()
            .filter(|name| !regex!(r"\.(?:d|dep|Po|Plo)$").is_match(name));
        names.map(|name| normal(&self.directory.join(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_and_variables_are_told_apart() {
        let output = "# GNU Make 4.3\nmake: Entering directory '/work/lib'\nnvcc -c \\\n  a.cu\n\n\
            # Make data base, printed on Monday\n# makefile\nCURDIR := /work/lib\n\
            # makefile (from '../rules.mk', line 4)\nARCH = sm_35\n# command line\nDEBUG = 1\n\
            # variable set hash-table stats:\na.o: a.cu\n\t$(NVCC) -c $<\n# Finished Make data base on Monday\n";
        let dry_run = DryRun::read(output, "/work".as_ref());
        assert_eq!(
            dry_run.lines[0],
            ("/work/lib".into(), "nvcc -c \\\n  a.cu".into())
        );
        let instance = &dry_run.instances[0];
        let origin = Origin::File {
            path: "/work/rules.mk".into(),
            line: 4,
            is_override: false,
        };
        assert_eq!(instance.variables["ARCH"].origin, origin);
        assert_eq!(instance.variables["DEBUG"].origin, Origin::CommandLine);
        assert!(instance.recipe_lines.contains("$(NVCC) -c $<"));
    }
}
