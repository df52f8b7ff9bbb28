//! The symbols and symbol versions that a process lacks, for rules that know who owns its files.

use super::facts::{LoadFacts, Symbols};
use super::rules::symbols::{is_through_rpath, undefined_symbols, unmet_version};
use crate::base::{PathBuf, regex};
use crate::diagnose::Diagnosis;
use crate::observe::inventory::Machine;
use crate::observe::process::Process;

/// The first thing that one file asks for in vain.
#[derive(Clone, Debug)]
pub(crate) struct Lack {
    pub needed_by: PathBuf,
    /// A symbol, or a version such as GLIBCXX_3.4.30.
    pub name: String,
    /// The loaded library that should have it, where that can be told.
    pub library: Option<PathBuf>,
    /// What `load` says of it, knowing nothing of owners.
    pub in_general: Diagnosis,
}

/// Those of the objects from `first` on. The driver's symbols are left to the checks of the driver.
pub(crate) fn lacks(machine: &Machine, process: &Process, first: usize) -> Vec<Lack> {
    let facts = LoadFacts::new(machine, process);
    facts.with_symbols_from(first, |symbols| {
        let versions = of_versions(process, symbols);
        if versions.is_empty() {
            of_symbols(&facts, symbols)
        } else {
            versions
        }
    })
}

fn of_versions(process: &Process, symbols: &Symbols) -> Vec<Lack> {
    let mut lacks = Vec::new();
    for unmet in symbols.unmet_versions() {
        let is_through_rpath = is_through_rpath(process, &unmet.library);
        lacks.push(Lack {
            needed_by: unmet.needed_by.clone(),
            name: unmet.version.clone(),
            library: Some(unmet.library.clone()),
            in_general: unmet_version(unmet, None, is_through_rpath),
        });
    }
    lacks
}

fn of_symbols(facts: &LoadFacts, symbols: &Symbols) -> Vec<Lack> {
    let mut lacks = Vec::new();
    for mut undefined in symbols.undefined() {
        undefined.retain(|it| !regex!("^(cu[A-Z]|nvml|_*Py)").is_match(&it.name));
        let Some(in_general) = undefined_symbols(facts, symbols, &undefined) else {
            continue;
        };
        let first = &undefined[0];
        lacks.push(Lack {
            needed_by: first.file.clone().unwrap_or_default().into(),
            name: first.name.clone(),
            library: symbols.library_meant_by(first),
            in_general,
        });
    }
    lacks
}
