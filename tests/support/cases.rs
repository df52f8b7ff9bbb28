//! The cases that are kept as data, in tests/cases.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::in_project;

/// An entry of links.toml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Link {
    pub name: String,
    pub build: String,
    pub link: String,
    pub causes: Vec<String>,
    #[serde(default)]
    pub needs_source_change: bool,
    #[serde(default)]
    pub needs_all_tools: bool,
    /// Its kernels stay in a shared library, or wait for the driver to link them.
    #[serde(default)]
    pub has_no_kernel_of_its_own: bool,
}

/// An entry of logs.toml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Log {
    pub name: String,
    pub causes: Vec<Vec<String>>,
    pub fix_mentions: Vec<String>,
    pub text: String,
}

/// An entry of faults.toml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fault {
    pub name: String,
    #[serde(default)]
    pub before: String,
    pub step: String,
    pub id: String,
    pub cure: String,
}

pub(crate) fn faults() -> Vec<Fault> {
    read("faults")
}

pub(crate) fn links() -> Vec<Link> {
    read("links")
}

pub(crate) fn logs() -> Vec<Log> {
    read("logs")
}

fn read<Case: DeserializeOwned>(kind: &str) -> Vec<Case> {
    let text = std::fs::read_to_string(in_project(&format!("tests/cases/{kind}.toml"))).unwrap();
    let file: toml::Table = text.parse().unwrap();
    file[kind].clone().try_into().unwrap()
}

/// An entry of projects.toml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Project {
    pub name: String,
    pub cuda: u32,
    pub command: String,
    pub causes: Vec<String>,
    pub output: Option<String>,
    #[serde(default)]
    pub files: std::collections::BTreeMap<String, String>,
    #[serde(default)]
    pub before: String,
    #[serde(default)]
    pub check: String,
    #[serde(default)]
    pub needs_all_tools: bool,
}

pub(crate) fn projects() -> Vec<Project> {
    read("projects")
}
