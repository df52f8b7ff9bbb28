//! Builds that are programs: shell scripts, setup.py and Cargo's build.rs.

use std::convert::identity;

use itertools::Itertools;

use super::{BuildFile, BuildSystem, Need, Variable, View, cargo, shell_links, spellings};
use crate::base::text::shell_line;
use crate::base::{PathBuf, regex};
use crate::diagnose::project::Choice;
use crate::observe::command::Command;
use crate::observe::script::Call;
use crate::prove::recipe::Recipe;

/// What libraries such as PyTorch's and the cc crate read, where the script itself names none.
const USUAL_VARIABLES: [&str; 2] = ["CUDA_HOME", "CUDA_PATH"];

pub(super) struct Scripts<'a> {
    view: View<'a>,
    files: Vec<BuildFile>,
}

impl<'a> Scripts<'a> {
    pub(super) fn of(view: View<'a>) -> Self {
        let named = view.calls().into_iter().flat_map(|(call, directory)| {
            scripts_of(call)
                .into_iter()
                .map(move |name| directory.join(name))
        });
        let mut files: Vec<BuildFile> =
            named.unique().filter_map(|path| view.read(&path)).collect();
        let sourced: Vec<PathBuf> = files.iter().flat_map(sourced_by).collect();
        files.extend(sourced.iter().filter_map(|path| view.read(path)));
        let is_near = |file: &BuildFile| {
            file.path.starts_with(view.top)
                || view
                    .start
                    .parent()
                    .is_some_and(|above| file.path.parent() == Some(above))
        };
        files.retain(|file| is_near(file) && is_written_by_hand(file));
        Self {
            view,
            files: files
                .into_iter()
                .unique_by(|file| file.path.clone())
                .collect(),
        }
    }

    fn is_cargo(&self) -> bool {
        self.view
            .calls()
            .iter()
            .any(|(call, _)| call.program() == "cargo")
    }

    fn toolkit(&self, choice: &Choice, recipe: &Recipe) -> Vec<Recipe> {
        let read = regex!(
            r#"(?:\$\{?|["'])(CUDA_?(?:HOME|PATH|ROOT|DIR|INSTALL_PATH|TOOLKIT_ROOT_DIR))\b"#
        );
        let found = self
            .files
            .iter()
            .flat_map(|file| read.captures_iter(&file.text));
        let names: Vec<&str> = found
            .filter_map(|found| Some(found.get(1)?.as_str()))
            .unique()
            .collect();
        let exporting = |names: &[&str]| {
            recipe.changed(|recipe| {
                names
                    .iter()
                    .for_each(|name| recipe.export(name, &choice.toolkit.path))
            })
        };
        vec![exporting(&names), exporting(&USUAL_VARIABLES)]
    }

    /// A variable that a script reads for its target, in each spelling that it may want.
    fn target(&self, choice: &Choice, recipe: &Recipe) -> Vec<Recipe> {
        let read = regex!(
            r#"(?:\$\{|(?:var|environ|getenv|get)[(\[]["'])(\w*(?:COMPUTE_CAP|(?:CUDA|GPU)_?(?:ARCH|SM))\w*)"#
        );
        let found = self
            .files
            .iter()
            .flat_map(|file| read.captures_iter(&file.text));
        let settings = found
            .map(|found| found[1].to_owned())
            .unique()
            .cartesian_product(spellings(choice.target));
        settings
            .map(|(name, value)| recipe.changed(|recipe| recipe.export(&name, value)))
            .collect()
    }

    fn link(&self, step: &Command, words: &[String], recipe: &Recipe) -> Vec<Recipe> {
        let host = self.view.host;
        if self.is_cargo() {
            return Vec::from_iter(cargo::linking(self.view, &self.files, words, recipe));
        }
        if self
            .files
            .iter()
            .any(|file| file.path.ends_with("setup.py"))
        {
            // setuptools puts LDFLAGS before the objects, where --as-needed would drop a library.
            let flags = format!("-Wl,--no-as-needed {}", shell_line(words));
            return vec![recipe.changed(|recipe| recipe.append_flag(host, "LDFLAGS", &flags))];
        }
        let lines = shell_links::behind(step, &self.files);
        let edited = lines.iter().filter_map(|line| {
            self.view
                .edited(recipe, &[line.appending(&shell_line(words))])
        });
        own_link(step, words, recipe)
            .into_iter()
            .chain(edited)
            .collect()
    }
}

/// For a link that is a call of the user's own command.
fn own_link(step: &Command, words: &[String], recipe: &Recipe) -> Option<Recipe> {
    let is_it = |call: &Call| {
        call.arguments().iter().eq(step.words().skip(1)) || call.program() == "mkoctfile"
    };
    let index = recipe.script.calls.iter().rposition(is_it)?;
    Some(recipe.changed(|recipe| {
        words
            .iter()
            .for_each(|word| recipe.script.calls[index].push(word))
    }))
}

/// The files that a call may run as scripts.
fn scripts_of(call: &Call) -> Vec<String> {
    let arguments = call.arguments();
    match call.program().as_str() {
        "cargo" => vec!["build.rs".into()],
        name if name.starts_with("pip")
            || name == "uv"
            || arguments.starts_with(&["-m".into()]) =>
        {
            vec!["setup.py".into()]
        }
        name if regex!(r"^(?:python.*|(?:ba|da|z)?sh|\.|source)$").is_match(name) => {
            Vec::from_iter(arguments.into_iter().find(|word| !word.starts_with('-')))
        }
        _ => Vec::from_iter(
            call.words()
                .into_iter()
                .nth(call.program_index())
                .filter(|path| path.contains('/')),
        ),
    }
}

fn sourced_by(script: &BuildFile) -> Vec<PathBuf> {
    let sourcing = regex!(r#"(?m)^\s*(?:\.|source)\s+"?(?:\$\S*/)?([\w./-]+)"#);
    sourcing
        .captures_iter(&script.text)
        .map(|found| script.path.with_file_name(&found[1]))
        .collect()
}

fn is_written_by_hand(file: &BuildFile) -> bool {
    let of_autotools = regex!(r"^(?:config\.\w+|libtool|depcomp|missing|install-sh|compile)$");
    let is_generated = file
        .text
        .lines()
        .take(5)
        .any(|line| regex!("^#.* [Gg]enerated (?:by|from|auto)").is_match(line));
    !is_generated
        && !file.text.contains('\0')
        && !of_autotools.is_match(file.path.file_name().unwrap_or_default())
}

impl BuildSystem for Scripts<'_> {
    fn files(&self) -> &[BuildFile] {
        &self.files
    }

    /// Those that a shell script gives a default, as in `${TOOLKIT:-/opt/cuda}`, and that are not set.
    fn variables(&self) -> Vec<Variable> {
        let with_default = regex!(r#"(?m)^[^#\n]*?\$\{([A-Za-z_]\w*):?[-=]"?([^${}"\n]+)"?\}"#);
        let mut variables = Vec::new();
        for file in &self.files {
            variables.extend(
                with_default
                    .captures_iter(&file.text)
                    .map(|found| Variable {
                        name: found[1].into(),
                        value: found[2].into(),
                        origin: Some((file.path.clone(), file.lines_of(found.get_match().range()))),
                    }),
            );
        }
        variables.retain(|it| {
            self.view
                .recipe
                .variable(self.view.host, &it.name)
                .is_none()
        });
        variables
    }

    fn set(&self, recipe: &mut Recipe, name: &str, value: &str) {
        recipe.export(name, value);
    }

    fn ways(&self, need: Need, recipe: &Recipe) -> Vec<Recipe> {
        let host = self.view.host;
        let uses = |library: &str| self.files.iter().any(|file| file.text.contains(library));
        match need {
            Need::Toolkit(choice) => self.toolkit(choice, recipe),
            Need::Target(choice) if uses("cpp_extension") => {
                let list = &choice.torch_arch;
                vec![recipe.changed(|recipe| recipe.export("TORCH_CUDA_ARCH_LIST", list))]
            }
            Need::Target(choice) => self.target(choice, recipe),
            // The cc crate gives nvcc its CXX.
            Need::HostCompiler(compiler) if self.is_cargo() => {
                vec![recipe.changed(|recipe| recipe.export("CXX", compiler))]
            }
            Need::HostFlag(flag) if uses("setup(") => {
                vec![recipe.changed(|recipe| recipe.append_flag(host, "CPPFLAGS", flag))]
            }
            Need::Link { step, words } => self.link(step, words, recipe),
            Need::DeviceLink { step, device_link } => {
                let lines = shell_links::behind(step, &self.files);
                lines
                    .iter()
                    .filter_map(|line| {
                        self.view
                            .edited(recipe, &line.with_device_link(device_link, identity))
                    })
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}
