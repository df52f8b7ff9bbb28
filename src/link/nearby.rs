//! The project's own files that are not on the link, among which a missing one may be.

use std::collections::VecDeque;
use std::rc::Rc;

use itertools::Itertools;

use super::contents::{Contents, Reader};
use super::model::Model;
use crate::base::{Path, PathBuf};
use crate::binary::{Kind, names};
use crate::host::Host;
use crate::inventory::Machine;
use crate::search::linker::library_name;
use crate::trial::{Argument, Command};

const DEEPEST_FOLDER: usize = 5;
const MOST_FOLDERS: usize = 2000;
const MOST_FILES: usize = 4000;

pub struct Nearby {
    /// As the command would name them, nearest first.
    files: Vec<PathBuf>,
    folder: PathBuf,
}

pub struct Candidate {
    pub path: PathBuf,
    pub contents: Rc<Contents>,
}

/// Whether its path marks a file as a test's double or a backup.
pub fn looks_like_stand_in(file: &Path) -> bool {
    let words =
        crate::base::regex!(r"(?i)(?:^|[^a-z]|lib)(?:g?tests?|g?mocks?|fakes?|dummy|bak|backup|old|orig)(?:$|[^a-z])");
    // Of a full path only the end is the project's own choice.
    file.iter().rev().take(if file.is_absolute() { 2 } else { usize::MAX }).any(|part| words.is_match(part))
}

impl Nearby {
    /// Below the command's folder, and below the folders of its inputs and of its own `-L`.
    pub fn of(machine: &Machine, command: &Command) -> Self {
        let host = &machine.host;
        let of_inputs = command.arguments.iter().filter_map(|argument| argument.file()?.parent());
        let named = of_inputs.chain(command.arguments.iter().filter_map(Argument::library_folder).map(Path::new));
        let is_projects = |folder: &PathBuf| {
            let real = host.resolve(command.folder.join(folder)).unwrap_or_default();
            let is_system =
                real.starts_with("/usr") && !real.starts_with("/usr/src") && !real.starts_with("/usr/local/src");
            real != "/" && !is_system && !machine.toolkits().iter().any(|toolkit| toolkit.owns(&real))
        };
        let tops = [PathBuf::new()].into_iter().chain(named.map(Path::to_owned));
        let mut waiting: VecDeque<(PathBuf, usize)> = tops.map(|folder| (folder, 0)).collect();
        let (mut seen, mut files) = (std::collections::HashSet::new(), Vec::new());
        while let Some((folder, depth)) =
            waiting.pop_front().filter(|_| seen.len() < MOST_FOLDERS && files.len() < MOST_FILES)
        {
            if !is_projects(&folder) || !seen.insert(host.resolve(command.folder.join(&folder))) {
                continue;
            }
            for entry in
                host.list_matching(command.folder.join(&folder), |name| !name.starts_with('.') || name == ".libs")
            {
                let path = folder.join(entry.file_name().unwrap_or_default());
                if path.extension() == Some("o")
                    || library_name(&path).is_some()
                    || Argument::new(&path).source().is_some()
                {
                    files.push(path);
                } else if depth < DEEPEST_FOLDER && host.is_folder(&entry) {
                    waiting.push_back((path, depth + 1));
                }
            }
        }
        Self { files, folder: command.folder.clone() }
    }

    /// The objects and libraries that are for the link's processor and not on it.
    pub fn unlinked(&self, reader: &Reader, model: &Model, command: &Command) -> Vec<Candidate> {
        let host = reader.host;
        let linked =
            model.inputs.iter().filter_map(|input| input.path.clone()).chain([self.folder.join(command.output())]);
        let linked: std::collections::HashSet<PathBuf> = linked.filter_map(|path| host.resolve(path)).collect();
        let compiled = self.files.iter().filter(|path| Argument::new(path).source().is_none());
        let unlinked =
            compiled.filter(|path| host.resolve(self.folder.join(path)).is_some_and(|real| !linked.contains(&real)));
        let read = |path: &PathBuf| {
            Some(Candidate { path: path.clone(), contents: reader.read(&self.folder.join(path), true).ok()? })
        };
        let suits = |found: &Candidate| {
            found.contents.kind != Kind::Program && (found.contents.cpu == model.cpu || model.cpu.is_none())
        };
        unlinked.unique_by(|path| host.resolve(self.folder.join(path))).filter_map(read).filter(suits).collect()
    }

    pub fn called(&self, is_wanted: impl Fn(&Path) -> bool) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(move |path| is_wanted(path))
    }

    /// A source file that seems to define a function, and the line.
    pub fn source_defining(&self, host: &Host, symbol: &str) -> Option<(&PathBuf, usize)> {
        let name = names::identifier(symbol);
        let definition = regex::Regex::new(&format!(
            r"(?m)^[\w:<>,*&\x22 ]*[ *&:]{}\s*\([^;{{)]*\)\s*(?:const\s*)?\{{",
            regex::escape(&name)
        ))
        .ok()?;
        let sources = self.files.iter().filter(|path| Argument::new(path).source().is_some());
        sources.sorted_by_key(|path| (looks_like_stand_in(path), path.extension() != Some("cu"))).find_map(|path| {
            let text = host.read_start(self.folder.join(path), 1 << 20).filter(|text| text.contains(&name))?;
            Some((path, text[..definition.find(&text)?.start()].matches('\n').count() + 1))
        })
    }
}
