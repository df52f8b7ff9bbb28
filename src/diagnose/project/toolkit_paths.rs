//! Finds the paths in a text that lead into another toolkit, or to none, and points them at the chosen one.

use crate::base::{Path, PathBuf, regex};
use crate::observe::inventory::{Layout, Machine, Toolkit};

pub(crate) struct ToolkitPaths<'a> {
    pub machine: &'a Machine,
    pub chosen: &'a Toolkit,
}

impl ToolkitPaths<'_> {
    /// The text with each such path replaced by its twin in the chosen toolkit. `before` leads up to the
    /// text in its statement, and `evidence` holds the build's commands and messages.
    pub(crate) fn rewrite(&self, before: &str, text: &str, evidence: &str) -> String {
        // A path that follows a variable, as in $(ROOT)/cuda, is not absolute.
        let path = regex!(r#"(^|[\s=:,;("'\[]|-[IL]|:-)(/[\w.+/-]*[\w/])([._-]?\$)?"#);
        let replaced = path.replace_all(text, |found: &regex::Captures| {
            let ends_in_variable = found.get(3).is_some();
            let lead = format!(
                "{before}{}{}",
                &text[..found.get_match().start()],
                &found[1]
            );
            let path = Path::new(&found[2]);
            match self.twin(path) {
                Some(twin)
                    if !ends_in_variable && self.is_meant_as_toolkit(path, &lead, evidence) =>
                {
                    format!("{}{twin}", &found[1])
                }
                _ => found[0].to_owned(),
            }
        });
        replaced.into_owned()
    }

    /// A directory named `cuda` that does not exist may be one for results, which the build has yet to make.
    /// Pointing that at the toolkit would have `make clean` remove the toolkit, so there must be some sign.
    fn is_meant_as_toolkit(&self, path: &Path, lead: &str, evidence: &str) -> bool {
        let Some(top) = self
            .foreign_top(path)
            .filter(|top| !self.machine.host.exists(top))
        else {
            return true;
        };
        let is_usual =
            regex!(r"(?i)^/(?:usr(?:/local|/lib)?|opt(?:/nvidia)?)/cuda[^/]*(?:/[0-9.]+)?/?$")
                .is_match(top.as_str());
        let is_named_for_it = regex!(concat!(
            r"(?i)(?:\b(?:cuda|nvcc|cudatoolkit)_?(?:toolkit_?|install_?)?(?:home|path|root|dir|top|base|prefix|inc\w*|lib\w*)?(?:_?dir|_?path)?",
            r#"|--with-cuda[\w-]*)(?::\w+)?["']?(?:\s*[:?+]*=|\s|:-)[\s"'(]*$|(?:-[IL]|-isystem) ?$|_directories\s*\([^)]*$"#
        ));
        let reads_from_it =
            ["-I", "-I ", "-L", "-L ", "-isystem "].map(|option| format!("{option}{top}"));
        is_usual
            || path.ends_with("bin/nvcc")
            || is_named_for_it.is_match(lead)
            || evidence.contains(top.join("bin/nvcc").as_str())
            || reads_from_it.iter().any(|flag| evidence.contains(flag))
    }

    /// Nothing for a path that is the chosen toolkit's already, or none of any toolkit's.
    pub(crate) fn twin(&self, path: &Path) -> Option<PathBuf> {
        if path.ends_with("bin/nvcc") && !self.is_chosen(path) {
            return self.chosen.nvcc.clone();
        }
        let rest = path.strip_prefix(self.foreign_top(path)?).ok()?.as_str();
        // A cross build's libraries have no twin among the host's.
        let is_for_arm = regex!(r"^targets/(?:aarch64|sbsa)").is_match(rest);
        if is_for_arm && self.machine.architecture() != Some("aarch64") {
            return Some(self.chosen.path.join(rest)).filter(|twin| self.machine.host.exists(twin));
        }
        let rest = regex!(r"^targets/[\w-]+/?").replace(rest, "");
        let twin = match rest.trim_end_matches('/') {
            "" => self.chosen.path.clone(),
            "include" => self.chosen.include.clone()?,
            "lib" | "lib64" => self.chosen.library_directories.first()?.clone(),
            "lib/stubs" | "lib64/stubs" => self.chosen.stubs.clone()?,
            other => self.part_named(other)?,
        };
        // A build file may add to the path with no slash of its own.
        Some(if path.as_str().ends_with('/') {
            twin.join("")
        } else {
            twin
        })
    }

    fn part_named(&self, rest: &str) -> Option<PathBuf> {
        let mut places = vec![self.chosen.path.join(rest)];
        if let Some((_, file)) = rest.split_once('/') {
            let directories = self
                .chosen
                .library_directories
                .iter()
                .chain(&self.chosen.include);
            places.extend(directories.map(|directory| directory.join(file)));
        }
        places
            .into_iter()
            .find(|place| self.machine.host.exists(place))
    }

    /// Whether a path leads into another toolkit than the chosen one, be that installed or not.
    pub(crate) fn is_of_other(&self, path: &Path) -> bool {
        let is_other = path.ends_with("bin/nvcc")
            || self.foreign_top(path).is_some()
            || self.machine.toolkit_of(path).is_some();
        is_other && !self.is_chosen(path)
    }

    pub(crate) fn is_chosen(&self, path: &Path) -> bool {
        let real = self.machine.host.resolve(path);
        real.is_some_and(|real| self.chosen.owns(&real))
    }

    /// The top of the other toolkit that a path lies in, be that installed or not.
    pub(crate) fn foreign_top<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_installed = |top: &Path| {
            let real = self.machine.host.resolve(top);
            let mut others = self.machine.toolkits().iter();
            others.any(|other| {
                other.layout != Layout::Debian
                    && other.path != self.chosen.path
                    && Some(&other.path) == real.as_ref()
            })
        };
        let is_lost = |top: &Path| {
            let name = regex!(r"(?i)/cuda(?:-?toolkit)?(?:[-_/]?v?[0-9][0-9.]*)?$");
            name.is_match(top.as_str().trim_end_matches('/')) && !self.machine.host.exists(top)
        };
        path.ancestors()
            .find(|top| is_installed(top) || is_lost(top))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_into_another_toolkit_change() {
        let machine = Machine::with(vec![Toolkit::of_release("12.8")], Vec::new(), None);
        let chosen = Toolkit {
            path: "/opt/new".into(),
            ..Toolkit::of_release("13.0")
        };
        let paths = ToolkitPaths {
            machine: &machine,
            chosen: &chosen,
        };
        assert_eq!(
            paths.rewrite(
                "",
                "TOP = /usr/local/cuda-8.0 -L/opt/cuda/lib64 $(SRC)/cuda /opt/boost/lib",
                ""
            ),
            "TOP = /opt/new -L/usr/local/cuda-13.0/lib64 $(SRC)/cuda /opt/boost/lib"
        );
        assert_eq!(
            paths.rewrite("", "/usr/local/cuda-$(V)", ""),
            "/usr/local/cuda-$(V)"
        );
        let away = "/absent/ana/cuda";
        assert_eq!(
            paths.rewrite("RESULTS=", away, "rm -r /absent/ana/cuda"),
            away
        );
        assert_eq!(paths.rewrite("CUDA_OUTPUT_DIR=", away, ""), away);
        assert_eq!(paths.rewrite("CUDA_HOME=", away, ""), "/opt/new");
        assert_eq!(
            paths.rewrite("SDK=", away, "g++ -I/absent/ana/cuda/include"),
            "/opt/new"
        );
    }
}
