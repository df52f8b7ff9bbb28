//! Meson: its options, and its search for CUDA.

use serde_json::Value;

use super::{BuildFile, BuildSystem, Need, Variable, View, build_directory, first_build_call};
use crate::base::secrets::holds_secret;
use crate::base::text::{capture, shell_line};
use crate::base::{Path, PathBuf, regex};
use crate::diagnose::context::{self, Build};
use crate::diagnose::project::{Choice, ProjectFacts};
use crate::observe::command::Command;
use crate::observe::script::{Call, normal, relative};
use crate::prove::recipe::Recipe;

const RECONFIGURE: &str = "--reconfigure";
const WIPE: &str = "--wipe";
/// Without this file, Meson takes the directory for new.
const STATE: &str = "meson-private/coredata.dat";
/// It holds the options and the machine files that the user gave on the command line.
const USERS_OPTIONS: &str = "meson-private/cmd_line.txt";
const ALL_OPTIONS: &str = "meson-info/intro-buildoptions.json";
/// It names the compiler for each group of sources.
const TARGETS: &str = "meson-info/intro-targets.json";
/// Each language's variable for its compiler, and the compiler that Meson takes without it.
const HOST_COMPILERS: [(&str, &str, &str); 2] = [("c", "CC", "cc"), ("cpp", "CXX", "c++")];

pub(super) struct Meson<'a> {
    view: View<'a>,
    source: PathBuf,
    build: PathBuf,
    files: Vec<BuildFile>,
}

fn is_setup(call: &Call) -> bool {
    let other_commands =
        regex!("^(?:compile|test|install|configure|introspect|dist|--internal|--version)$");
    call.program() == "meson"
        && call
            .arguments()
            .first()
            .is_some_and(|word| !other_commands.is_match(word))
}

impl<'a> Meson<'a> {
    pub(super) fn of(view: View<'a>) -> Option<Self> {
        let is_build =
            |directory: &PathBuf| view.host.is_directory(directory.join("meson-private"));
        let mut places = Vec::new();
        for (call, directory) in view.calls() {
            if is_setup(call) {
                places.extend(
                    call.arguments()
                        .iter()
                        .map(|word| normal(&directory.join(word))),
                );
            }
            if matches!(call.program().as_str(), "meson" | "ninja") {
                places.extend([build_directory(call, &directory), directory]);
            }
        }
        let build = places.iter().find(|place| is_build(place))?.clone();
        let info = view
            .host
            .read_text(build.join("meson-info/meson-info.json"))
            .unwrap_or_default();
        places.splice(
            0..0,
            capture(regex!(r#""source": "([^"]+)""#), &info).map(PathBuf::from),
        );
        let source = places
            .into_iter()
            .find(|place| view.host.exists(place.join("meson.build")))?;
        let files = view.read_below(
            &source,
            &["meson.build", "meson_options.txt", "meson.options"],
        );
        Some(Self {
            view,
            source,
            build,
            files,
        })
    }

    /// Meson looks for headers and libraries directly below CUDA_PATH, and on x86 only in lib64.
    fn toolkit(choice: &Choice, recipe: &mut Recipe) {
        let toolkit = choice.toolkit;
        let platform = toolkit.include.as_deref().and_then(Path::parent);
        recipe.export("CUDA_PATH", platform.unwrap_or(&toolkit.path));
        if let Some(libraries) = toolkit
            .library_directories
            .first()
            .filter(|it| !it.ends_with("lib64"))
        {
            recipe.prepend("LIBRARY_PATH", libraries);
        }
    }

    fn is_set_up_by_user(&self) -> bool {
        self.view.users_own(&self.build.join(STATE)).is_some()
    }

    /// The options such as `cpp_args` that have flags, from the command line, a machine file or the environment.
    fn flags(&self) -> Vec<(String, String)> {
        let path = self.build.join(ALL_OPTIONS);
        let text = self
            .view
            .users_own(&path)
            .or_else(|| self.view.host.read_text(&path));
        let options: Vec<Value> =
            serde_json::from_str(&text.unwrap_or_default()).unwrap_or_default();
        let with_flags = |option: &Value| {
            let name = option["name"]
                .as_str()
                .filter(|name| regex!(r"^(?:c|cpp|cuda)_(?:link_)?args$").is_match(name))?;
            Some((name.to_owned(), shell_line(words_in(&option["value"]))))
                .filter(|(_, flags)| !flags.is_empty())
        };
        options.iter().filter_map(with_flags).collect()
    }

    fn given(recipe: &Recipe, name: &str) -> Option<String> {
        let mut setups = recipe.script.calls.iter().filter(|call| is_setup(call));
        setups.find_map(|call| call.value(&[&format!("-D{name}")]))
    }

    /// Adds to an option that holds flags. Nothing if that would put a password into the report.
    fn adding(&self, recipe: &Recipe, name: &str, flags: &str) -> Option<Recipe> {
        let remembered = self.flags().into_iter().find(|(known, _)| known == name);
        let old = match (Self::given(recipe, name), remembered) {
            (Some(given), _) => given,
            (None, Some((_, old))) => Some(old).filter(|old| !holds_secret(old))?,
            (None, None) => String::new(),
        };
        Some(recipe.changed(|recipe| self.set(recipe, name, format!("{old} {flags}").trim())))
    }

    /// `--wipe` gives Meson the user's options and machine files again, but not what their environment held.
    fn repeat_environment(&self, recipe: &mut Recipe) {
        let read = |name: &str| {
            self.view
                .users_own(&self.build.join(name))
                .unwrap_or_default()
        };
        let remembered = read(USERS_OPTIONS);
        let named = regex!(r"'(/[^']+)'").captures_iter(&remembered);
        let machine_files: String = named
            .filter_map(|found| self.view.host.read_text(&found[1]))
            .collect();
        for (name, flags) in self.flags() {
            let is_remembered = flags
                .split_whitespace()
                .all(|flag| machine_files.contains(&format!("'{flag}'")))
                || remembered
                    .lines()
                    .any(|line| line.starts_with(&format!("{name} =")));
            if !is_remembered && Self::given(recipe, &name).is_none() {
                self.set(recipe, &name, &flags);
                recipe.users_own.insert(format!("-D{name}"));
            }
        }
        let targets: Vec<Value> = serde_json::from_str(&read(TARGETS)).unwrap_or_default();
        for (language, variable, default) in HOST_COMPILERS {
            let mut groups = targets
                .iter()
                .filter_map(|target| target["target_sources"].as_array())
                .flatten();
            let group = groups.find(|group| group["language"] == language);
            let compiler = group
                .map(|group| words_in(&group["compiler"]))
                .unwrap_or_default();
            let is_default = compiler.last().is_none_or(|program| *program == default);
            if !is_default
                && !remembered.contains("cross_file")
                && recipe.variable(self.view.host, variable).is_none()
            {
                recipe.export(variable, shell_line(compiler));
                recipe.users_own.insert(variable.into());
            }
        }
    }
}

fn words_in(list: &Value) -> Vec<&str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

impl BuildSystem for Meson<'_> {
    fn describe(&self, _: Option<&Command>, build: &mut Build) {
        build.systems = vec![context::BuildSystem::Meson];
    }

    fn files(&self) -> &[BuildFile] {
        &self.files
    }

    fn variables(&self) -> Vec<Variable> {
        let option = regex!(r"option\(\s*'([\w-]+)'[^)]*?\bvalue\s*:\s*('[^']*'|\[[^\]]*\]|\w+)");
        let mut variables = Vec::new();
        for file in &self.files {
            for found in option.captures_iter(&file.text) {
                let line_at = |offset: usize| file.text[..offset].matches('\n').count() + 1;
                let lines = line_at(found.get_match().start())..=line_at(found.get_match().end());
                let value = found[2].trim_matches('\'').to_owned();
                variables.push(Variable {
                    name: found[1].into(),
                    value,
                    origin: Some((file.path.clone(), lines)),
                });
            }
        }
        variables
    }

    fn set(&self, recipe: &mut Recipe, name: &str, value: &str) {
        for call in recipe.script.calls.iter_mut().filter(|call| is_setup(call)) {
            call.set(&format!("-D{name}"), value);
        }
    }

    fn ways(&self, need: Need, recipe: &Recipe) -> Vec<Recipe> {
        let adding = |name: &str, flags: &str| self.adding(recipe, name, flags);
        match need {
            Need::Toolkit(choice) => vec![recipe.changed(|recipe| Self::toolkit(choice, recipe))],
            Need::HostFlag(flag) => ["cpp_args", "c_args"]
                .iter()
                .filter_map(|name| adding(name, flag))
                .collect(),
            Need::Link { step, words } => {
                let languages: &[&str] = if step.is_nvcc() {
                    &["cuda"]
                } else {
                    &["cpp", "c"]
                };
                languages
                    .iter()
                    .filter_map(|language| {
                        adding(&format!("{language}_link_args"), &words.join(" "))
                    })
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn configuration(&self) -> Vec<PathBuf> {
        [USERS_OPTIONS, STATE, ALL_OPTIONS, TARGETS]
            .map(|name| self.build.join(name))
            .into()
    }

    fn directory_configured_by_script(&self) -> Option<&Path> {
        let is_seen = self
            .view
            .invocations
            .iter()
            .any(|seen| is_setup(&seen.call));
        (is_seen && !self.view.recipe.script.calls.iter().any(is_setup)).then_some(&self.build)
    }

    /// On a directory that is set up already, a plain `meson setup` changes nothing.
    fn prepare(&self, recipe: &mut Recipe) {
        if !self.view.calls().iter().any(|(call, _)| is_setup(call)) {
            let Some((index, directory)) = first_build_call(&self.view) else {
                return;
            };
            let (build, source) = (
                relative(&self.build, &directory),
                relative(&self.source, &directory),
            );
            recipe.script.insert(
                index,
                Call::new(["meson", "setup", build.as_str(), source.as_str()]),
            );
        }
        for call in recipe.script.calls.iter_mut().filter(|call| is_setup(call)) {
            let is_repeated = call
                .arguments()
                .iter()
                .any(|word| word == WIPE || word == RECONFIGURE);
            if self.is_set_up_by_user() && !is_repeated {
                call.push(RECONFIGURE);
            }
        }
    }

    /// Meson looks for its compilers only once, so it must start again from the user's options.
    fn forget_toolchain(&self, _: &ProjectFacts, recipe: &mut Recipe) {
        if !self.is_set_up_by_user() || self.flags().iter().any(|(_, flags)| holds_secret(flags)) {
            return;
        }
        for call in recipe.script.calls.iter_mut().filter(|call| is_setup(call)) {
            if let Some(index) = call.words().iter().position(|word| word == RECONFIGURE) {
                call.replace(index, &[WIPE.into()]);
            }
        }
        self.repeat_environment(recipe);
    }
}
