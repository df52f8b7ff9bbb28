//! The symbols and device code of one file.

use std::collections::BTreeSet;

use itertools::Itertools;
use rayon::prelude::*;

use super::{File, Filter, RunsOn, Side, Symbol, SymbolStatus};
use crate::base::text::some_of;
use crate::base::{Path, Target};
use crate::observe::binary::{
    self, Archive, Binary, Binding, Code, DeviceCode, Elf, Error, Script, best_fit,
};
use crate::observe::inventory::Machine;
use crate::observe::search::linker;

/// glibc's scripts are one deep. This only ends a script that names itself.
const DEEPEST_SCRIPT: usize = 4;

struct Reader<'a> {
    machine: &'a Machine,
    filter: &'a Filter,
    file: File,
    codes: BTreeSet<Code>,
    /// Of each object that has device code, what can run now or after a device link.
    effective: BTreeSet<BTreeSet<Code>>,
    bytecode: Vec<String>,
}

pub(super) fn file(machine: &Machine, path: &Path, filter: &Filter) -> binary::Result<File> {
    let (codes, effective, bytecode) = Default::default();
    let mut reader = Reader {
        machine,
        filter,
        file: File {
            path: path.to_owned(),
            ..File::default()
        },
        codes,
        effective,
        bytecode,
    };
    reader.read_path(path, None, 0)?;
    let mut file = reader.file;
    file.cpu = file.processor.map(|cpu| cpu.to_string());
    file.targets = reader.codes.into_iter().collect();
    if !file.targets.is_empty() {
        file.runs_on = machine.capability().and_then(|gpu| {
            // An archive runs only as well as its worst member.
            Some(RunsOn {
                gpu,
                how: reader
                    .effective
                    .into_iter()
                    .map(|codes| best_fit(codes, gpu))
                    .max()?,
            })
        });
    }
    if !reader.bytecode.is_empty() {
        file.notes.push(format!(
            "{} only LTO bytecode, whose symbols only the compiler can read",
            match reader.bytecode.concat().is_empty() {
                true => "it holds".into(),
                false => format!("{} hold", some_of(&reader.bytecode, 4)),
            }
        ));
    }
    Ok(file)
}

impl Reader<'_> {
    fn read_path(&mut self, path: &Path, label: Option<&str>, depth: usize) -> binary::Result<()> {
        binary::inspect(&self.machine.host, path, |binary| {
            self.file.kind = self.file.kind.or(Some(binary.kind()));
            match binary {
                Binary::Archive(archive) => self.read_archive(&archive, path, label),
                Binary::Script(script) => self.read_script(script, path, depth)?,
                object => self.read_object(&object, label)?,
            }
            Ok(())
        })
    }

    fn read_archive(&mut self, archive: &Archive, path: &Path, label: Option<&str>) {
        for member in archive.members() {
            let name = match label {
                Some(label) => format!("{label}({})", member.name),
                None => member.name.clone(),
            };
            let result = member.inspect(&self.machine.host, path, |binary| {
                self.read_object(&binary, Some(&name))
            });
            self.note(&name, result);
        }
        let has_exports = self
            .file
            .symbols
            .iter()
            .any(|symbol| symbol.status == SymbolStatus::Exported);
        if has_exports && archive.index().is_none() {
            self.file
                .notes
                .push("it has no symbol index, which GNU ld needs; ranlib adds one".into());
        }
        if archive.is_thin() {
            self.file
                .notes
                .push("it is a thin archive: its members are files beside it".into());
        }
    }

    fn read_script(&mut self, script: Script, path: &Path, depth: usize) -> binary::Result<()> {
        if depth >= DEEPEST_SCRIPT {
            return Err(Error::PastLimit(format!(
                "linker scripts name each other over {DEEPEST_SCRIPT} deep"
            )));
        }
        let host = &self.machine.host;
        let directories: Vec<_> = [path.with_file_name("")]
            .into_iter()
            .chain(self.machine.loader().defaults.clone())
            .collect();
        for name in script.inputs.iter().map(|input| &input.name).unique() {
            let flag = name
                .strip_prefix("-l")
                .map_or(format!(":{name}"), String::from);
            let found = linker::candidates(host, &flag, &directories, false)
                .into_iter()
                .next();
            let result = self.read_path(
                found.as_deref().unwrap_or(name.as_ref()),
                Some(name),
                depth + 1,
            );
            self.note(name, result);
        }
        self.file.needed = script.inputs.into_iter().map(|input| input.name).collect();
        Ok(())
    }

    /// One bad member does not hide the others.
    fn note(&mut self, name: &str, result: binary::Result<()>) {
        match result {
            Err(why @ Error::Foreign(_)) => self.file.notes.push(format!("{name}: {why}")),
            Err(why) => self.file.problems.push(format!("{name}: {why}")),
            Ok(()) => {}
        }
    }

    fn read_object(&mut self, binary: &Binary, member: Option<&str>) -> binary::Result<()> {
        let filter = self.filter;
        let elf = match binary {
            Binary::Elf(elf) if binary.kind() != binary::Kind::Cubin => Some(elf),
            _ => None,
        };
        if let Some(elf) = elf {
            self.file.processor = self.file.processor.or(Some(elf.cpu()));
            if member.is_none() {
                let dynamic = elf.dynamic();
                (self.file.soname, self.file.needed) = (dynamic.soname, dynamic.needed);
            }
            if !elf.has_sections() {
                self.file
                    .notes
                    .push("its section table was removed, so its symbols cannot be read".into());
            }
            if !filter.targets {
                self.read_host(elf, member)?;
            }
        }
        if binary.kind() == binary::Kind::Bitcode
            || elf.is_some_and(|elf| !filter.targets && elf.holds_only_bytecode())
        {
            self.bytecode.push(member.unwrap_or_default().into());
        }
        let is_linked = elf.is_some_and(Elf::is_linked);
        // No link can take device symbols from a linked file, and none is missing there, so these filters show none.
        let needs_none = filter.targets
            || filter.host
            || (is_linked && filter.missing && !filter.exported && !filter.device);
        let mut code = if needs_none {
            DeviceCode::outline(binary)
        } else {
            DeviceCode::with_symbols(binary)
        };
        match code.problem.take() {
            Some(why) if code.images.is_empty() && elf.is_none() => return Err(why),
            Some(why) => self.note(member.unwrap_or("its device code"), Err(why)),
            None => {}
        }
        self.read_device(&code, is_linked, member);
        Ok(())
    }

    fn read_host(&mut self, elf: &Elf, member: Option<&str>) -> binary::Result<()> {
        let shows_locals = self.filter.shows(SymbolStatus::Local) || self.filter.missing;
        let mut symbols = elf.symbols()?;
        if shows_locals {
            let is_dynamic: rustc_hash::FxHashSet<&str> =
                symbols.iter().map(|symbol| symbol.name).collect();
            let rest = elf.unstripped_symbols()?.into_iter().filter(|symbol| {
                symbol.is_defined
                    && !is_dynamic.contains(symbol.name.split('@').next().unwrap_or_default())
            });
            symbols.extend(rest.map(binary::Symbol::localised).collect::<Vec<_>>());
        }
        let describe = |symbol: binary::Symbol| Symbol {
            name: symbol.name.to_owned(),
            member: member.map(String::from),
            status: match symbol {
                _ if symbol.is_exported() => SymbolStatus::Exported,
                _ if symbol.is_defined => SymbolStatus::Local,
                _ if symbol.is_required() => SymbolStatus::Missing,
                _ => SymbolStatus::Imported,
            },
            binding: Some(symbol.binding),
            visibility: Some(symbol.visibility),
            version: symbol.version.map(String::from),
            ..Symbol::default()
        };
        // `$x` and `$d` only mark code and data on Arm.
        let named = symbols
            .into_par_iter()
            .with_min_len(1024)
            .filter(|symbol| !symbol.name.starts_with('$') && !symbol.name.starts_with(".L"));
        self.file.symbols.par_extend(named.map(describe));
        Ok(())
    }

    fn note_what_runs(&mut self, code: &DeviceCode, is_linked: bool) {
        let runs: BTreeSet<Code> = match is_linked {
            true => code.with_kernels().map(|image| image.code).collect(),
            false => code.codes(),
        };
        let is_left_out =
            |target: &Target| code.runnable().all(|image| image.code.target != *target);
        let left_out = code
            .relocatable()
            .map(|image| image.code.target)
            .filter(is_left_out)
            .sorted()
            .dedup()
            .join(", ");
        if is_linked && !left_out.is_empty() {
            self.file.notes.push(format!(
                "its code for {left_out} is relocatable and was not device-linked, so it cannot run"
            ));
        } else if runs.is_empty() && !code.images.is_empty() {
            self.file.notes.push(
                "its fatbin holds no kernel, so these targets do not say where it runs".into(),
            );
        }
        if !runs.is_empty() {
            self.effective.insert(runs);
        }
    }

    fn read_device(&mut self, code: &DeviceCode, is_linked: bool, member: Option<&str>) {
        self.codes.extend(code.codes());
        self.note_what_runs(code, is_linked);
        self.file.relocatable |= code.effective(is_linked).any(|image| image.is_relocatable);
        self.file.cuda = self.file.cuda.take().max(code.toolkit());
        let symbols = code
            .effective(is_linked)
            .flat_map(|image| &image.symbols)
            .filter(|_| !self.filter.targets && !self.filter.host);
        let describe = |symbol: &binary::DeviceSymbol| Symbol {
            name: symbol.name.clone(),
            side: Side::Device,
            member: member.map(String::from),
            status: match symbol {
                _ if symbol.is_exported() => SymbolStatus::Exported,
                _ if symbol.is_defined => SymbolStatus::Local,
                _ if symbol.is_left_to_driver() || symbol.binding == Binding::Weak => {
                    SymbolStatus::Imported
                }
                _ => SymbolStatus::Missing,
            },
            binding: Some(symbol.binding),
            role: Some(symbol.role),
            ..Symbol::default()
        };
        self.file.symbols.extend(
            symbols
                .sorted_by_key(|symbol| !symbol.is_defined)
                .unique_by(|symbol| &symbol.name)
                .map(describe),
        );
    }
}
