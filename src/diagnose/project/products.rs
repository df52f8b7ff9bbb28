//! What the rules for a project may ask about the files that it has built already.

use itertools::Itertools;

use super::ProjectFacts;
use crate::base::{Capability, Path, PathBuf, Version};
use crate::observe::binary::{self, Binary, DeviceCode, Fit, best_fit};
use crate::observe::command::{Argument, Command};
use crate::observe::script::normal;

/// A larger input is some vendor's library, and no object of the project's.
const LARGEST_OWN_INPUT: u64 = 64 << 20;

/// What an object or archive that exists already was built with, and for.
pub(crate) struct Built {
    pub release: Option<Version>,
    /// Nothing without a GPU to judge by.
    pub fit: Option<Fit>,
    /// The file itself and, for an archive, the names of its members with device code.
    pub members: Vec<String>,
}

impl ProjectFacts<'_> {
    /// The objects, libraries and programs with kernels that lie in the project.
    pub(crate) fn earlier_products(&self) -> Vec<PathBuf> {
        let host = &self.machine.host;
        let depths = [
            "[!.]*",
            "[!.]*/*",
            "[!.]*/*/*",
            "[!.]*/*/*/*",
            "[!.]*/*/*/*/*",
        ];
        let files = depths
            .iter()
            .flat_map(|pattern| host.glob_in(self.top, pattern));
        let may_be_built = |file: &PathBuf| {
            let is_of_configure =
                file.as_str().contains("CompilerId") || file.extension() == Some("bin");
            (matches!(file.extension(), Some("o" | "a" | "so")) || host.is_program(file))
                && !is_of_configure
                && host.link_target(file).is_none()
                && self.toolkit_of(file).is_none()
        };
        files
            .filter(may_be_built)
            .filter(|file| self.built(file).is_some())
            .collect()
    }

    /// The objects and archives of the project's own that a link reads, where they exist.
    pub(crate) fn own_inputs(&self, link: &Command) -> Vec<PathBuf> {
        let directories: Vec<&str> = link
            .arguments
            .iter()
            .filter_map(Argument::library_directory)
            .collect();
        let mut inputs = Vec::new();
        for argument in &link.arguments {
            inputs.extend(argument.file().map(PathBuf::from));
            if let Some(name) = argument.library() {
                inputs.extend(
                    directories
                        .iter()
                        .map(|directory| format!("{directory}/lib{name}.a").into()),
                );
            }
        }
        let is_compiled = |path: &PathBuf| matches!(path.extension(), Some("o" | "a" | "obj"));
        let is_own = |path: &PathBuf| {
            path.starts_with(self.top) && self.exists(path) && self.toolkit_of(path).is_none()
        };
        let paths = inputs
            .into_iter()
            .filter(is_compiled)
            .map(|input| normal(&link.directory.join(input)));
        paths.filter(is_own).unique().collect()
    }

    /// Nothing for a file without kernels.
    pub(crate) fn built(&self, file: &Path) -> Option<Built> {
        let host = &self.machine.host;
        host.size(file).filter(|size| *size <= LARGEST_OWN_INPUT)?;
        let mut parts = Vec::new();
        let read = binary::inspect(host, file, |binary| {
            let Binary::Archive(archive) = &binary else {
                parts.push((String::new(), DeviceCode::with_symbols(&binary)));
                return Ok(());
            };
            for member in archive.members() {
                let code =
                    member.inspect(host, file, |object| Ok(DeviceCode::with_symbols(&object)));
                parts.push((member.name.to_string(), code.unwrap_or_default()));
            }
            Ok(())
        });
        read.ok()?;
        parts.retain(|(_, code)| {
            code.images
                .iter()
                .any(|image| !image.is_empty || image.is_relocatable)
        });
        let worst_fit = |gpu: Capability| {
            parts
                .iter()
                .map(|(_, code)| best_fit(code.codes(), gpu))
                .max()
        };
        (!parts.is_empty()).then(|| Built {
            release: parts
                .iter()
                .filter_map(|(_, code)| code.toolkit())
                .max()
                .map(|it| it.release()),
            fit: self.choice.gpu.and_then(worst_fit),
            members: parts
                .iter()
                .map(|(name, _)| name.clone())
                .filter(|name| !name.is_empty())
                .collect(),
        })
    }

    /// Whether the project has a source that an object of this name could be made of.
    pub(crate) fn has_source_for(&self, object: &str) -> bool {
        let name = object.rsplit('/').next().unwrap_or(object);
        let is_header = |file: &PathBuf| {
            file.extension()
                .is_some_and(|it| it.starts_with('h') || it == "cuh")
        };
        let sources = self.known.iter().filter(|file| !is_header(file));
        let mut stems = sources.filter_map(|file| file.file_stem());
        stems.any(|stem| name.contains(stem))
    }

    /// The objects that an archive was made of, where the project has their sources.
    pub(crate) fn objects_of(&self, archive: &Path) -> Vec<PathBuf> {
        let names = binary::inspect(&self.machine.host, archive, |binary| {
            Ok(match &binary {
                Binary::Archive(archive) => {
                    archive.members().map(|it| it.name.to_string()).collect()
                }
                _ => Vec::new(),
            })
        });
        let own = names
            .into_iter()
            .flatten()
            .filter(|name| self.has_source_for(name));
        own.flat_map(|name| self.objects_named(archive, &name))
            .collect()
    }

    /// The files of this name beside an archive, or below its directory or the one above.
    pub(crate) fn objects_named(&self, archive: &Path, name: &str) -> Vec<PathBuf> {
        let near = archive
            .ancestors()
            .skip(1)
            .take(2)
            .filter(|directory| directory.starts_with(self.top));
        let patterns =
            ["", "*/", "*/*/"].map(|depth| format!("{depth}{}", glob::Pattern::escape(name)));
        let places = near.cartesian_product(&patterns);
        places
            .flat_map(|(directory, pattern)| self.machine.host.glob_in(directory, pattern))
            .unique()
            .collect()
    }
}
