//! What compiled files export and miss, and who would provide the rest.

mod absent;
mod files;
mod near;
mod providers;
mod read;
mod resolve;
#[cfg(test)]
mod testing;
mod which;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use which::{Answer, which};

use crate::base::{Capability, PathBuf, Version};
use crate::observe::binary::{self, Binding, Code, Fit, Kind, Role, Visibility};
use crate::observe::inventory::Machine;
use crate::observe::provider::{NearMiss, Provider};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Side {
    #[default]
    Host,
    Device,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SymbolStatus {
    /// A link can use it.
    #[default]
    Exported,
    Local,
    /// Undefined, but weak, or defined by the given files, the libraries they name or the C library.
    Imported,
    Missing,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Symbol {
    /// As the file holds it.
    pub name: String,
    pub demangled: Option<String>,
    pub side: Side,
    pub member: Option<String>,
    pub status: SymbolStatus,
    pub binding: Option<Binding>,
    pub visibility: Option<Visibility>,
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    pub providers: Vec<Provider>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub near_misses: Vec<NearMiss>,
    /// Who defines an imported symbol, or what else is known of a missing one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Symbol {
    pub(crate) fn readable(&self) -> &str {
        self.demangled.as_deref().unwrap_or(&self.name)
    }

    fn import_from(&mut self, place: &str) {
        self.status = SymbolStatus::Imported;
        self.note = Some(format!("from {place}"));
    }
}

/// How many of a file's missing symbols one library has.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Share {
    /// Null for those that nothing provides.
    pub library: Option<String>,
    pub count: usize,
    pub flags: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct RunsOn {
    pub gpu: Capability,
    pub how: Fit,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct File {
    #[schemars(with = "String")]
    pub path: PathBuf,
    pub kind: Option<Kind>,
    pub cpu: Option<String>,
    pub soname: Option<String>,
    /// The libraries that it names.
    pub needed: Vec<String>,
    pub targets: Vec<Code>,
    /// Whether its device code still needs a device link.
    pub relocatable: bool,
    /// The CUDA version that built its device code.
    pub cuda: Option<Version>,
    pub runs_on: Option<RunsOn>,
    pub notes: Vec<String>,
    /// Parts that are cut short or damaged.
    pub problems: Vec<String>,
    pub missing_by_provider: Vec<Share>,
    pub symbols: Vec<Symbol>,
    #[serde(skip)]
    processor: Option<binary::Cpu>,
}

impl File {
    fn missing(&self) -> impl Iterator<Item = &Symbol> {
        self.symbols
            .iter()
            .filter(|symbol| symbol.status == SymbolStatus::Missing)
    }

    fn missing_mut(&mut self) -> impl Iterator<Item = &mut Symbol> {
        self.symbols
            .iter_mut()
            .filter(|symbol| symbol.status == SymbolStatus::Missing)
    }

    /// The file, with the member if it is an archive.
    fn place_of(&self, symbol: &Symbol) -> String {
        match &symbol.member {
            Some(member) => format!("{}({member})", self.path),
            None => self.path.to_string(),
        }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Filter {
    /// Only what a link can use
    #[arg(long)]
    pub exported: bool,
    /// Only what nothing given defines
    #[arg(long)]
    pub missing: bool,
    /// Only device code
    #[arg(long)]
    pub device: bool,
    /// Only host code, which spares unpacking the device code
    #[arg(long, conflicts_with = "device")]
    pub host: bool,
    /// Only names that hold TEXT, in any case and either spelling
    #[arg(long, value_name = "TEXT")]
    pub find: Option<String>,
    /// Only the GPU targets
    #[arg(long, conflicts_with_all = ["exported", "missing", "find", "host"])]
    pub targets: bool,
    /// The text's writer demangles each name as it goes, so that they are never all in memory.
    #[arg(skip)]
    pub leaves_mangled: bool,
}

/// Finds `text` in any case.
pub(crate) fn searcher(text: &str) -> Option<regex::Regex> {
    regex::RegexBuilder::new(&regex::escape(text))
        .case_insensitive(true)
        .build()
        .ok()
}

impl Filter {
    fn shows(&self, status: SymbolStatus) -> bool {
        match status {
            _ if !self.exported && !self.missing => true,
            SymbolStatus::Exported => self.exported,
            SymbolStatus::Missing => self.missing,
            SymbolStatus::Local | SymbolStatus::Imported => false,
        }
    }
}

/// Reads the files and resolves them against each other. An error comes with the file that it is about.
pub(crate) fn list(
    machine: &Machine,
    paths: &[PathBuf],
    filter: &Filter,
) -> Result<Vec<File>, (PathBuf, binary::Error)> {
    let read =
        |path: &PathBuf| read::file(machine, path, filter).map_err(|why| (path.clone(), why));
    let mut files = paths.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    if filter.shows(SymbolStatus::Missing) && !filter.targets {
        resolve::mark_imports(machine, &mut files);
        near::add_near_misses(&mut files);
        providers::add_providers(machine, &mut files);
    }
    let searcher = filter.find.as_deref().and_then(searcher);
    for file in &mut files {
        file.symbols.retain(|symbol| {
            filter.shows(symbol.status) && (!filter.device || symbol.side == Side::Device)
        });
        if !filter.leaves_mangled || searcher.is_some() {
            file.symbols
                .par_iter_mut()
                .for_each(|symbol| symbol.demangled = binary::names::demangled(&symbol.name));
        }
        if let Some(searcher) = &searcher {
            file.symbols.retain(|symbol| {
                searcher.is_match(&symbol.name) || searcher.is_match(symbol.readable())
            });
            if file.symbols.is_empty() {
                file.notes.push("no symbol matches".into());
            }
        }
    }
    Ok(files)
}
