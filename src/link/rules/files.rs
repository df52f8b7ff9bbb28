//! Inputs that the linker cannot use: absent, damaged, unindexed or for another processor.

use super::Round;
use crate::base::{Path, PathBuf};
use crate::binary::Kind;
use crate::cause::{Cause, Diagnosis, Fact, Tag};
use crate::link::model::Input;
use crate::messages::Text;
use crate::provider::{LibraryFile, catalogue, cpu_of};
use crate::search::linker::library_name;
use crate::trial::Argument;

pub fn judge(round: &mut Round, text: &Text) {
    let model = round.model;
    if wrong_compiler(round) {
        return;
    }
    for input in model.inputs.iter().filter(|input| !input.is_source) {
        let is_made_here = round.plan.device_link.as_ref().is_some_and(|step| step.output() == input.word);
        let cpu = input.contents.as_ref().and_then(|contents| contents.cpu).filter(|cpu| Some(*cpu) != model.cpu);
        if is_made_here || (input.place.is_none() && !input.word.starts_with("-l")) {
            continue;
        }
        match (&input.path, &input.passed_over, &cpu) {
            (None, Some((path, cpu)), _) | (Some(path), _, Some(cpu)) => {
                wrong_cpu(round, input, path, &cpu.to_string())
            }
            // The linker has folders of its own, so what the driver added is lost only if the linker says so.
            (None, ..) if input.place.is_none() && !text.flat.contains(&format!("find {}", input.word)) => {}
            (Some(_), ..)
                if input.mode.only_static
                    && input.kind() == Some(Kind::SharedLibrary)
                    && text.flat.contains("static link") =>
            {
                library_not_found(round, input)
            }
            // nvlink ignores a library that it cannot find.
            (None, ..) if round.tried.only_device_links() && input.word.starts_with("-l") => {}
            (None, ..) if input.word.starts_with("-l") || library_name(input.word.as_ref()).is_some() => {
                library_not_found(round, input)
            }
            // What is passed on to the linker may be the value of an option that is not known here.
            (None, ..) if is_passed_on(round, input) && !is_missed(text, &input.word) => {}
            (None, ..) => file_not_found(round, input),
            _ => unusable(round, input),
        }
    }
}

fn is_passed_on(round: &Round, input: &Input) -> bool {
    round.tried.driver == crate::trial::Driver::Linker
        || round.argument(input).is_some_and(|argument| argument.file().is_none())
}

fn is_missed(text: &Text, word: &str) -> bool {
    [format!("find {word}"), format!("open {word}"), format!(" {word}: ")].iter().any(|said| text.flat.contains(said))
}

/// When all of the user's objects are for one other processor, it is the compiler that is wrong.
fn wrong_compiler(round: &mut Round) -> bool {
    let objects = round.model.inputs.iter().filter(|input| input.place.is_some() && input.kind() == Some(Kind::Object));
    let cpus = objects.filter_map(|input| input.contents.as_ref()?.cpu);
    let Some(cpu) =
        itertools::Itertools::all_equal_value(&mut { cpus }).ok().filter(|cpu| Some(*cpu) != round.model.cpu)
    else {
        return false;
    };
    let name = round.tried.program.rsplit('/').next().unwrap_or_default();
    let tool = name.split_once("-linux-gnu-").map_or(name, |(_, tool)| tool).replace("c++", "g++");
    let cross = format!("{cpu}-linux-gnu-{}", if round.tried.is_nvcc() { "g++" } else { &tool });
    if round.machine.host.which(&cross).is_none() || round.tried.is_nvcc() {
        return false;
    }
    round.plan.command.program = cross.clone();
    let found = Diagnosis::new(Cause::WrongCpu)
        .maybe(Fact::File, round.tried.arguments.iter().find_map(Argument::file))
        .fact(Fact::Found, cpu)
        .maybe(Fact::Cpu, round.model.cpu);
    round.raise_instead(
        found.because(format!("{name} links for another processor")).tag(Tag::Installed),
        Some(format!("Link with {cross}")),
    );
    true
}

/// A usable library of this name: the project's own, or else the likeliest toolkit's or the machine's.
fn find_library(round: &Round, name: &str, exact: Option<&str>, only_static: bool) -> Option<PathBuf> {
    let (host, folder) = (&round.machine.host, &round.tried.folder);
    let suits = |path: &Path| {
        let is_named = exact.map_or(library_name(path) == Some(name), |file| path.file_name() == Some(file));
        is_named
            && (!only_static || path.extension() == Some("a"))
            && cpu_of(host, &folder.join(path)).is_some_and(|cpu| round.model.cpu.is_none_or(|own| own == cpu))
    };
    let given = round.tried.arguments.iter().filter_map(Argument::library_folder);
    let versioned = given.flat_map(|given| {
        host.list(folder.join(given))
            .into_iter()
            .map(move |file| Path::new(given).join(file.file_name().unwrap_or_default()))
    });
    let shelved = || {
        let files = LibraryFile::on(host, &super::libraries::shelves(round), &|file| file.contains(name));
        let mut named: Vec<PathBuf> = files.into_iter().map(|file| file.path).filter(|path| suits(path)).collect();
        let first = named.first()?.parent()?.to_owned();
        named.retain(|path| path.parent() == Some(&first));
        named.into_iter().min_by_key(|path| path.extension() == Some("a"))
    };
    let nearby = || round.likeliest(round.context.nearby().called(suits)).cloned();
    // A project's copy of a toolkit's library may be of any version, or a test's double.
    let is_toolkits = catalogue::library_named(name).is_some_and(|library| !library.is_apart);
    let elsewhere = || if is_toolkits { shelved().or_else(nearby) } else { nearby().or_else(shelved) };
    round.likeliest(versioned.filter(|path| suits(path))).or_else(elsewhere)
}

/// Makes the command take `found` for this input, and says how.
fn take(round: &mut Round, input: &Input, found: &Path) -> String {
    let (folder, file) =
        (found.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref()), found.file_name().unwrap_or_default());
    let is_searched = round.is_searched(&round.tried.folder.join(folder));
    let is_plain = input.word.starts_with("-l:") || file.ends_with(".so") || file.ends_with(".a");
    // A -L of another toolkit would also take nvcc's own runtime from there.
    let would_mix =
        round.tried.is_nvcc() && is_plain && round.machine.toolkit_of(found).is_some() && input.place.is_some();
    if !input.word.starts_with("-l") || would_mix {
        round.replace(input, [Argument::new(found)]);
        return format!("Link {found} in place of {}", input.word);
    }
    let is_added =
        round.plan.command.arguments.iter().any(|argument| argument.library_folder() == Some(folder.as_str()));
    if is_plain && is_added {
        return format!("Add -L{folder}, which holds {file}");
    }
    let flags = (!is_searched && !is_added).then(|| format!("-L{folder}")).into_iter();
    let flags: Vec<String> = flags.chain([if is_plain { input.word.clone() } else { format!("-l:{file}") }]).collect();
    match round.argument(input).filter(|argument| argument.library().is_some_and(|name| !name.contains(','))) {
        Some(_) => round.replace(input, flags.iter().map(Argument::new)),
        None => round.plan.command.append(&flags[..1]),
    }
    if is_plain {
        format!("Add -L{folder}, which holds {file}")
    } else {
        format!("Write {} in place of {}: there is no unversioned file", flags.join(" "), input.word)
    }
}

/// A static link of a library that is there only as a shared one, or whose static form has another name.
fn only_shared(round: &mut Round, input: &Input, name: &str) -> bool {
    let Some(shared) = find_library(round, name, None, false).filter(|path| path.extension() != Some("a")) else {
        return false;
    };
    let twin =
        [format!("{name}_static"), name.into()].into_iter().find_map(|name| find_library(round, &name, None, true));
    let advice = match twin {
        Some(twin)
            if input.word.starts_with("-l") && round.is_searched(&round.tried.folder.join(twin.with_file_name(""))) =>
        {
            let flag = format!("-l{}", library_name(&twin).unwrap_or(name));
            round.replace(input, [Argument::new(&flag)]);
            Some(format!("Write {flag} in place of {}", input.word))
        }
        Some(twin) => {
            round.replace(input, [Argument::new(&twin)]);
            Some(format!("Link {twin} in place of {}", input.word))
        }
        None if round.tried.has(&["-static"]) => None,
        None => round.argument(input).map(|own| {
            round
                .replace(input, [round.tried.for_linker("-Bdynamic"), own.clone(), round.tried.for_linker("-Bstatic")]);
            format!("Put -Bdynamic before {}", input.word)
        }),
    };
    let why = format!("-static or -Bstatic is in force there, and {shared} is a shared library");
    let diagnosis = Diagnosis::new(Cause::LibraryNotFound)
        .fact(Fact::Library, format!("a static form of {}", input.word))
        .because(why);
    let diagnosis = diagnosis.only_advising("only-shared").tag(Tag::Installed);
    round.raise_instead(diagnosis, advice);
    true
}

fn library_not_found(round: &mut Round, input: &Input) {
    let word = input.word.as_str();
    let name = input.library_name().or(library_name(word.as_ref())).unwrap_or(word);
    let exact = word.strip_prefix("-l:").or(Path::new(word).file_name().filter(|_| !word.starts_with("-l")));
    let only_static = input.mode.only_static && (word.starts_with("-l") || input.path.is_some());
    if only_static && only_shared(round, input, name) {
        return;
    }
    let found = find_library(round, name, exact, only_static)
        .or_else(|| find_library(round, name, None, only_static).filter(|_| !word.starts_with("-l")));
    let given = round.tried.arguments.iter().filter_map(Argument::library_folder);
    let lost = given
        .filter(|given| !round.machine.host.exists(round.tried.folder.join(given)))
        .map(|given| format!("-L{given} names a folder that does not exist"));
    let seen = if word.starts_with("-l") {
        format!("no folder that the linker searches holds the file for {word}")
    } else {
        format!("{word} does not exist")
    };
    let diagnosis = Diagnosis::new(Cause::LibraryNotFound).fact(Fact::Library, word).because(seen).because_all(lost);
    let is_follow_up = round.was_added(input) || round.has_changed_toolchain();
    if let Some(found) = found {
        let before = round.plan.command.clone();
        let advice = take(round, input, &found);
        let folder = found.parent().map(Path::as_str);
        let mut earlier = round.faults.iter_mut().filter(|_| round.plan.command == before);
        if let Some(same) = earlier.find(|fault| fault.diagnosis.get(Fact::Folder) == folder) {
            return same.diagnosis.evidence.push(format!("{word} is not found either, and is in the same folder"));
        }
        let diagnosis = diagnosis
            .maybe(Fact::Folder, found.parent().filter(|folder| *folder != "").or(Some(".".as_ref())))
            .tag(Tag::Installed)
            .because(format!("{found} exists"));
        let is_renamed = !advice.starts_with("Add -L");
        round.raise_instead(diagnosis.tag_if(Tag::Placed, is_renamed), Some(advice)).is_follow_up = is_follow_up;
        return;
    }
    let lower = name.to_lowercase();
    if round.argument(input).is_some_and(|own| own.library() == Some(name))
        && find_library(round, &lower, None, only_static).is_some()
    {
        round.replace(input, [Argument::new(format!("-l{lower}"))]);
        let advice = format!("Write -l{lower} in place of {word}: the name is in lower case");
        round.raise_instead(diagnosis.tag(Tag::Installed).tag(Tag::Placed), Some(advice));
        return;
    }
    let removal = catalogue::removal(&format!("lib{name}")).map(|removal| format!("lib{name} was {removal}"));
    let package = catalogue::library_named(name).and_then(|library| library.package.as_ref());
    let diagnosis = diagnosis
        .because("no toolkit or folder on this machine has it")
        .because_all(removal.as_ref())
        .maybe(Fact::Package, package);
    // Perhaps nothing needs it, or another library has its symbols now.
    // A shared library would link without what it needs, and a whole archive is there for its own sake.
    let is_defined = |name: &String| round.model.inputs.iter().any(|other| other.defines(name));
    let objects = round.model.users_code().filter(|part| part.input.kind() != Some(Kind::SharedLibrary));
    let hides_needs = round.tried.makes_shared_library() && !objects.flat_map(|part| &part.unit.needs).all(is_defined);
    let can_drop = (removal.is_some() || !(input.mode.whole_archive || hides_needs))
        && round
            .argument(input)
            .is_some_and(|argument| argument.file().is_some() || argument.library() == word.strip_prefix("-l"));
    if can_drop {
        round.replace(input, []);
    }
    round
        .raise_instead(diagnosis.tag_if(Tag::Placed, can_drop), can_drop.then(|| format!("Take {word} off the link")))
        .is_guess = true;
}

fn file_not_found(round: &mut Round, input: &Input) {
    let name = Path::new(&input.word).file_name();
    // CMake compiles a source once for each target, with that target's own flags.
    let is_moved = |path: &Path| path.file_name() == name && !path.as_str().contains(".dir/");
    let moved = round.likeliest(round.context.nearby().called(is_moved)).cloned();
    let advice = moved.map(|moved| take(round, input, &moved));
    let lost = Diagnosis::new(Cause::MissingObject).fact(Fact::File, &input.word);
    round.raise(
        lost.because(format!("the command names {}, and there is no such file in {}", input.word, round.tried.folder)),
        advice,
    );
}

fn wrong_cpu(round: &mut Round, input: &Input, path: &Path, cpu: &str) {
    let twin = || {
        round.unlinked().iter().find(|other| other.path.file_name() == path.file_name()).map(|other| other.path.clone())
    };
    let right =
        input.library_name().and_then(|name| find_library(round, name, None, input.mode.only_static)).or_else(twin);
    let advice = match right {
        None if input.units().iter().any(|unit| unit.is_device_link()) && input.kind() == Some(Kind::Object) => {
            super::device_link::add(round, true).map(|_| "Run the device link with the cross compiler as -ccbin".into())
        }
        right => right.map(|right| take(round, input, &right)),
    };
    let shown = if input.word.starts_with("-l") { path.as_str() } else { &input.word };
    let found = Diagnosis::new(Cause::WrongCpu)
        .fact(Fact::File, shown)
        .fact(Fact::Found, cpu)
        .maybe(Fact::Cpu, round.model.cpu);
    let found = found
        .tag_if(Tag::Installed, !input.word.starts_with("-l") || advice.is_some())
        .because(format!("the ELF header of {shown} says {cpu}"));
    let is_follow_up = round.tried.program != round.context.original.program;
    round.raise_instead(found, advice).is_follow_up = is_follow_up;
}

fn unusable(round: &mut Round, input: &Input) {
    let Some(path) = input.path.as_ref().filter(|_| input.place.is_some()) else { return };
    if let Some(problem) =
        input.problem.as_ref().filter(|_| path.extension() == Some("o") || library_name(path).is_some())
    {
        let damaged = Diagnosis::new(Cause::StaleObject).fact(Fact::File, input.name()).tag(Tag::Damaged);
        round.raise(damaged.because(format!("{} cannot be read: {problem}", input.name())), None);
    }
    let Some(contents) = input.contents.as_ref().filter(|contents| contents.kind == Kind::Archive) else { return };
    let mut defined = contents.units.iter().filter(|unit| !unit.is_bytecode).flat_map(|unit| &unit.strong);
    let unlisted = defined.find(|name| contents.index.as_ref().is_none_or(|index| !index.contains(*name)));
    // lld and mold read the members themselves.
    let needs_index = !matches!(round.tried.other_linker(), Some("lld" | "mold"));
    if let Some(name) = unlisted.filter(|_| needs_index && !round.tried.only_device_links()) {
        let own = round.argument(input).filter(|argument| argument.library().is_some());
        let word = own.map_or(input.word.clone(), |argument| argument.words.concat());
        // A thin archive's copy would not find its members, so no index can be tried.
        round.plan.reindexed.extend((!contents.is_thin).then(|| (word, path.clone())));
        let shown = path.strip_prefix(&round.tried.folder).unwrap_or(path);
        let unindexed = Diagnosis::new(Cause::ArchiveIndex)
            .fact(Fact::File, shown)
            .because(format!("a member defines {name}, and no index lists it"));
        round.raise(unindexed, (!contents.is_thin).then(|| format!("ran ranlib on {shown}")));
    }
}
