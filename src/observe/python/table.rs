//! The format of assets/python.toml. Its paths are patterns, below the directory that holds the package.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::base::{Capability, Version, asset};

/// The CUDA release that the first of a library's `numbers` is for.
const FIRST_WITH_WHEELS: u32 = 11;
/// From this release, the wheels of the toolkit's own libraries have no -cu ending.
const FIRST_WITH_PLAIN_NAMES: u32 = 13;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables {
    packages: Vec<Row>,
    libraries: BTreeMap<String, NvidiaLibrary>,
    torch: Torch,
    jetson_indexes: BTreeMap<u32, String>,
}

/// What is particular to one package. An unknown extension has the defaults.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Row {
    pub label: String,
    /// The directory that is imported.
    pub module: String,
    /// The row counts only where nothing matches this.
    pub only_without: Option<String>,
    /// The builds that share the module's files. Where several are installed, the first is wanted.
    pub distributions: Vec<String>,
    /// Those of them that have no CUDA.
    pub cpu_builds: Vec<String>,
    /// Other distributions whose files it cannot do without.
    pub also_owns: Vec<String>,
    /// Its name in conda, if another.
    pub conda: Option<String>,
    /// Where its files state these. The first that matches counts.
    pub version: Vec<Statement>,
    pub cuda: Vec<Statement>,
    pub cudnn: Vec<Statement>,
    /// The files that an import loads, and those that the first use of a GPU does.
    pub at_import: Vec<String>,
    pub at_first_use: Vec<String>,
    /// The libraries that it opens by name at the first use of a GPU.
    pub opens: Vec<String>,
    /// Those that only some of its functions open. Their absence raises no alarm, and a fix brings them.
    pub also_uses: Vec<String>,
    pub device_code: Option<String>,
    pub variants: Option<Variants>,
    pub wheels: Wheels,
    pub preloads: Option<Preloads>,
    /// It also looks in CUDA_HOME and /usr/local/cuda, in the releases that preload.
    pub searches_toolkit: bool,
    /// The extras that bring NVIDIA's wheels.
    pub extras: Vec<String>,
    /// What a program must do so that those wheels are found.
    pub before_use: Option<String>,
    /// It needs PyTorch, which is loaded first.
    pub extends_torch: bool,
    /// It imports PyTorch if that is installed.
    pub imports_torch: bool,
    /// It refuses a PyTorch of another CUDA major version; before that release, of another minor one too.
    pub same_cuda_as_torch: bool,
    pub same_minor_before: Option<Version>,
    /// It refuses an older minor version of these libraries than its pin allows.
    pub refuses_older: Vec<String>,
    pub family: Option<Family>,
    /// What to install for each major version of CUDA. `{version}` is the one that is installed.
    pub builds: Vec<Build>,
    /// With this, the installer chooses a release that goes with the wheels of another package.
    pub any_release: Option<String>,
    /// The releases that need no cuDNN.
    pub without_cudnn: Option<String>,
    pub without_cuda: WithoutCuda,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Statement {
    pub file: String,
    /// Its first group is the value.
    pub pattern: String,
    /// The value where the file is there and nothing in it matches.
    pub otherwise: Option<String>,
}

/// Whether it looks for a library in other wheels when the loader finds none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Wheels {
    #[default]
    Never,
    Fallback,
}

/// The libraries that it loads from NVIDIA's wheels before the loader is asked; all, if none is named.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Preloads {
    pub since: Version,
    #[serde(default)]
    pub libraries: Vec<String>,
}

/// It holds a library for each release of CUDA, and takes the one for PyTorch's.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Variants {
    pub file: String,
    /// It chooses another, as in `124`.
    pub variable: String,
    pub any_minor_since: Version,
    /// For a release of CUDA and those after it, the first release of the package that suits.
    pub first_with: BTreeMap<Version, String>,
}

/// Distributions that work only in one and the same version, which the leader's pin must allow.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Family {
    pub leader: String,
    pub same_version: Vec<String>,
    /// The leader's extra that pins them all.
    pub extra: String,
    /// Before this release, nothing compares their versions.
    pub checked_since: Version,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Build {
    pub cuda: u32,
    pub requirement: String,
    pub since: Option<Version>,
    /// Whether the row's `extras` bring its libraries.
    #[serde(default)]
    pub takes_extras: bool,
}

/// How much a build for the CPU matters beside a GPU. Many install one on purpose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WithoutCuda {
    #[default]
    Info,
    Warning,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NvidiaLibrary {
    wheel: String,
    wheel_before_13: Option<String>,
    conda: String,
    #[serde(default)]
    numbers: Vec<String>,
    /// It is no part of a toolkit. Its wheels for all releases of CUDA share one directory.
    #[serde(default)]
    pub apart: bool,
    /// A Jetson has to take it from a wheel too.
    #[serde(default)]
    pub lacking_in_jetpack: bool,
}

impl NvidiaLibrary {
    pub(crate) fn wheel_for(&self, cuda: u32) -> String {
        if cuda >= FIRST_WITH_PLAIN_NAMES && !self.apart {
            return self.wheel.clone();
        }
        let name = self.wheel_before_13.as_ref().unwrap_or(&self.wheel);
        format!("{name}-cu{cuda}")
    }

    /// Where that wheel puts it, below site-packages.
    pub(crate) fn directory_for(&self, cuda: u32) -> String {
        let name = self.wheel_for(cuda);
        let Some((name, _)) = name.rsplit_once("-cu1") else {
            return format!("nvidia/cu{cuda}/lib");
        };
        match name.strip_prefix("nvidia-") {
            // cuDSS has the layout of CUDA 13's wheels in every release.
            Some("cudss") => format!("nvidia/cu{cuda}/lib"),
            Some(own) => format!("nvidia/{}/lib", own.replace('-', "_")),
            None => format!("{name}/lib"),
        }
    }

    /// Whether a distribution is this library's wheel, for whichever CUDA.
    pub(crate) fn is_wheel(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&self.wheel);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("-cu1"))
    }

    pub(crate) fn number_in(&self, cuda: u32) -> Option<&str> {
        let number = self
            .numbers
            .get(cuda.checked_sub(FIRST_WITH_WHEELS)? as usize)?;
        Some(number.as_str()).filter(|number| !number.is_empty())
    }

    /// The major version of CUDA that a soname stands for, if only one has it.
    pub(crate) fn cuda_with(&self, soname: &str) -> Option<u32> {
        let (_, number) = soname.split_once(".so.").filter(|_| !self.apart)?;
        let releases = (FIRST_WITH_WHEELS..).zip(&self.numbers);
        let matching = releases.filter(|(_, own)| *own == number);
        let only = itertools::Itertools::exactly_one(matching).ok();
        only.map(|(cuda, _)| cuda)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Torch {
    /// Oldest first.
    pub releases: Vec<TorchRelease>,
    pub builds: Vec<TorchBuild>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TorchRelease {
    pub version: Version,
    /// That of its wheel on PyPI.
    pub cuda: Version,
    pub with: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TorchBuild {
    pub cuda: Version,
    pub from: Version,
    pub to: Version,
    pub targets: Vec<Capability>,
}

fn tables() -> &'static Tables {
    asset!(Tables, "python.toml")
}

pub(crate) fn rows() -> &'static [Row] {
    &tables().packages
}

pub(crate) fn torch() -> &'static Torch {
    &tables().torch
}

pub(crate) fn torch_release(version: &Version) -> Option<&'static TorchRelease> {
    torch().releases.iter().find(|it| it.version == *version)
}

pub(crate) fn jetson_index(l4t: &Version) -> Option<&'static str> {
    Some(tables().jetson_indexes.get(&l4t.major())?)
}

/// `cublas` for libcublas.so.12, and `cudnn` for libcudnn_ops.so.9 or libcudnn-463fd6d5.so.8.
pub(crate) fn library_name(file_name: &str) -> &str {
    let name = file_name.strip_prefix("lib").unwrap_or(file_name);
    name.split(['.', '_', '-']).next().unwrap_or(name)
}

/// By its name, or by that of one of its files.
pub(crate) fn library(name: &str) -> Option<&'static NvidiaLibrary> {
    tables().libraries.get(library_name(name))
}

pub(crate) fn library_of_wheel(name: &str) -> Option<&'static NvidiaLibrary> {
    tables().libraries.values().find(|it| it.is_wheel(name))
}

/// What conda calls the package that has this name on PyPI.
pub(crate) fn conda_name(name: &str) -> &str {
    let row = rows().iter().find(|row| row.rank_of(name).is_some());
    let of_library = library_of_wheel(name).map(|library| &library.conda);
    let known = row.and_then(|row| row.conda.as_ref()).or(of_library);
    known.map_or(name, String::as_str)
}

/// A pattern has at most one `*`.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    }
}

pub(super) fn names_distribution(name: &str) -> bool {
    let leads = |row: &Row| row.family.as_ref().is_some_and(|it| it.leader == name);
    name == "cuda-toolkit"
        || rows()
            .iter()
            .any(|row| leads(row) || row.rank_of(name).is_some())
}

impl Row {
    /// A distribution's place among its builds.
    pub(crate) fn rank_of(&self, name: &str) -> Option<usize> {
        self.distributions.iter().position(|it| matches(it, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheels_name_follows_the_release_of_cuda() {
        let wheel = |file, cuda| library(file).unwrap().wheel_for(cuda);
        assert_eq!(wheel("libcublasLt.so.12", 12), "nvidia-cublas-cu12");
        assert_eq!(wheel("libcublas.so.13", 13), "nvidia-cublas");
        assert_eq!(wheel("libcudnn_ops.so.9", 13), "nvidia-cudnn-cu13");
    }

    #[test]
    fn a_soname_tells_the_release_only_if_no_other_has_it() {
        let cuda = |file| library(file).unwrap().cuda_with(file);
        assert_eq!(cuda("libcufft.so.11"), Some(12));
        assert_eq!(cuda("libcusparse.so.12"), None);
        assert_eq!(cuda("libcudnn.so.8"), None);
    }

    #[test]
    fn every_row_has_valid_patterns_and_known_libraries() {
        for row in rows() {
            for statement in row.version.iter().chain(&row.cuda).chain(&row.cudnn) {
                assert!(
                    regex::Regex::new(&statement.pattern).is_ok(),
                    "{}",
                    row.label
                );
            }
            for name in row
                .opens
                .iter()
                .chain(&row.also_uses)
                .chain(&row.refuses_older)
            {
                assert!(library(name).is_some(), "{name}");
            }
        }
    }
}
