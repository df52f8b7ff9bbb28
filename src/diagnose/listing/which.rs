//! Which library defines a symbol that a person typed.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::absent;
use super::files;
use super::near::MOST_NEAR_MISSES;
use crate::observe::binary::names;
use crate::observe::inventory::Machine;
use crate::observe::link::Reader;
use crate::observe::messages::Stage;
use crate::observe::provider::{self, Libraries, LibraryFile, NearMiss, Provider, catalogue};

/// A name of the C library is in dozens of libraries. So many fit on a screen.
const MOST_PROVIDERS: usize = 10;
/// A common word such as `init` is in hundreds of libraries, and each comparison demangles.
const ENOUGH_NEAR_MISSES: usize = 20;
/// So that one library's overloads do not crowd out the others'.
const NEAR_MISSES_PER_LIBRARY: usize = 2;

/// A provider of one symbol. With no provider at all, it has no flags and says what is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Answer {
    pub symbol: String,
    #[serde(flatten)]
    pub provider: Provider,
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub near_misses: Vec<NearMiss>,
}

impl Answer {
    pub(crate) fn is_about_a_file(&self) -> bool {
        files::is_file_name(&self.symbol)
    }
}

#[derive(Default)]
struct Matches<'l> {
    exact: Vec<&'l LibraryFile>,
    /// Empty if there is an exact one.
    near: Vec<NearMiss>,
}

pub(crate) fn which(machine: &Machine, typed: &[String]) -> Vec<Answer> {
    let own_cpu = ["/bin/sh", "/usr/bin/env"]
        .iter()
        .find_map(|program| provider::cpu_of(&machine.host, program.as_ref()));
    let libraries = Libraries::of(machine, own_cpu);
    let wanted: Vec<&str> = typed
        .iter()
        .map(|name| names::unquoted(name))
        .unique()
        .collect();
    let mut defining = libraries.defining(&wanted);

    let mut answers = Vec::new();
    for name in wanted {
        if files::is_file_name(name) {
            answers.extend(files::answers(machine, name));
            continue;
        }
        let matches = match defining.remove(name) {
            Some(exact) => Matches {
                exact,
                near: Vec::new(),
            },
            None => by_spelling(&libraries, name),
        };
        let providers = if matches.exact.is_empty() {
            in_place_of_a_definition(machine, &libraries, name)
        } else {
            libraries.providers(&matches.exact)
        };
        for provider in providers.into_iter().take(MOST_PROVIDERS) {
            answers.push(Answer {
                symbol: name.into(),
                provider,
                note: absent::remark(name, &libraries),
                near_misses: matches.near.clone(),
            });
        }
    }
    answers
}

/// The library to install, or else those that define another version of the name, or else an empty provider.
fn in_place_of_a_definition(machine: &Machine, libraries: &Libraries, name: &str) -> Vec<Provider> {
    let on_device = device_runtimes_defining(machine, name);
    if !on_device.is_empty() {
        return on_device;
    }
    if let Some(library) = absent::library_to_add(name, Stage::Link, libraries) {
        return vec![Provider::absent(library, machine)];
    }
    let versions = absent::other_versions(name);
    let defining = libraries.defining(&versions.iter().map(String::as_str).collect_vec());
    match versions
        .iter()
        .find_map(|version| defining.get(version.as_str()))
    {
        Some(files) if catalogue::removal(name).is_none() => libraries.providers(files),
        _ => vec![Provider::default()],
    }
}

/// An archive's index lists no device function, so the members of cudadevrt are read.
fn device_runtimes_defining(machine: &Machine, name: &str) -> Vec<Provider> {
    let reader = Reader::new(&machine.host);
    let defines_it = |provider: &Provider| {
        let contents = provider
            .path
            .as_ref()
            .and_then(|path| reader.read(path, true).ok());
        contents.is_some_and(|contents| {
            contents
                .units
                .iter()
                .any(|unit| unit.defines_on_device(name))
        })
    };
    // Unpacking them takes a moment, and all their functions are named so.
    let toolkits = machine
        .toolkits()
        .iter()
        .filter(|_| name.contains("cuda") && catalogue::removal(name).is_none());
    toolkits
        .filter_map(|toolkit| Provider::in_toolkit(&machine.host, toolkit, "cudadevrt"))
        .filter(defines_it)
        .collect()
}

/// The libraries that define a name as it was typed: demangled in full, or without its parameters.
fn by_spelling<'l>(libraries: &'l Libraries, wanted: &str) -> Matches<'l> {
    let mut matches = Matches::default();
    for (file, defined) in libraries.containing(&mangled_part(wanted)) {
        if defined.iter().any(|name| is_spelled(name, wanted)) {
            matches.exact.push(file);
        } else if matches.near.len() < ENOUGH_NEAR_MISSES {
            let near = defined.into_iter().filter_map(|name| {
                Some(NearMiss {
                    difference: provider::difference(wanted, &name)?,
                    name,
                    place: file.path.to_string(),
                })
            });
            matches.near.extend(near.take(NEAR_MISSES_PER_LIBRARY));
        }
    }
    provider::rank(wanted, &mut matches.exact);
    let nearest = matches
        .near
        .into_iter()
        .sorted_by_key(|near| near.difference)
        .unique_by(|near| near.name.clone());
    let near = if matches.exact.is_empty() {
        nearest.take(MOST_NEAR_MISSES).collect()
    } else {
        Vec::new()
    };
    Matches {
        exact: matches.exact,
        near,
    }
}

/// Text that every mangled form of a name holds.
fn mangled_part(wanted: &str) -> String {
    match wanted.strip_prefix("operator") {
        Some(operator) if operator.contains("new") => "_Zn".into(),
        Some(_) => "_Zd".into(),
        None => provider::unversioned(&names::identifier(wanted)).into(),
    }
}

fn is_spelled(defined: &str, typed: &str) -> bool {
    let plain = |name: &str| {
        names::readable(name)
            .replace("[abi:cxx11]", "")
            .replace(' ', "")
    };
    let lacks_parameters = typed.contains("::") && !typed.contains('(');
    plain(defined) == plain(typed)
        || (lacks_parameters && names::base_name(defined) == names::base_name(typed))
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestRoot;
    use super::*;

    fn answer(typed: &str) -> Answer {
        let root = TestRoot::new()
            .with_archive("/usr/lib/libmesh.a", &["_ZN4mesh4fillEi"])
            .with_archive("/usr/lib/libcublas_static.a", &["cublasSgemm_v2"]);
        which(&root.machine(), &[typed.into()]).remove(0)
    }

    #[test]
    fn a_name_is_found_mangled_or_demangled_or_without_its_parameters() {
        for typed in ["_ZN4mesh4fillEi", "mesh::fill(int)", "mesh::fill"] {
            assert_eq!(answer(typed).provider.flags, ["-lmesh"], "{typed}");
        }
    }

    #[test]
    fn another_signature_is_a_near_miss_and_no_provider() {
        let found = answer("mesh::fill(float)");
        assert_eq!(found.provider, Provider::default());
        assert_eq!(
            found.near_misses[0].to_string(),
            "/usr/lib/libmesh.a defines mesh::fill(int), but it has another signature"
        );
    }

    #[test]
    fn an_undefined_name_leads_to_its_versioned_twin_or_else_to_a_package() {
        let (twin, absent) = (
            answer("cublasSgemm").provider,
            answer("cufftPlan1d").provider,
        );
        assert_eq!(twin.path, Some("/usr/lib/libcublas_static.a".into()));
        assert_eq!(
            (absent.path, absent.package),
            (None, Some("libcufft-dev".into()))
        );
    }
}
