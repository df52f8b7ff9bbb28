//! Whether the toolkit knows a build's GPU targets, and whether they give code for the GPU.

use itertools::Itertools;

use crate::base::text::some_of;
use crate::base::{Capability, PathBuf, Suffix, Target};
use crate::diagnose::cause::Cause;
use crate::diagnose::plan::refused_target;
use crate::diagnose::project::{Fault, ProjectFacts};
use crate::diagnose::remedy::{Change, CompileChange};
use crate::diagnose::{Diagnosis, Severity};
use crate::observe::binary::{Code, CodeKind, Fit, best_fit};
use crate::observe::command::{Argument, Command, targets};

/// Enough for what a project commonly builds for.
const TARGETS_SHOWN: usize = 8;

fn flags(facts: &ProjectFacts, command: &Command) -> Vec<Argument> {
    let mut flags = facts.all_arguments(command);
    flags.retain(|flag| command.is_nvcc() && targets::is_target_flag(flag));
    flags
}

fn named(facts: &ProjectFacts, command: &Command) -> Vec<Target> {
    flags(facts, command)
        .iter()
        .flat_map(targets::named_in)
        .sorted()
        .dedup()
        .collect()
}

/// `old` are the targets to be replaced, by their numbers.
pub(crate) fn retarget(facts: &ProjectFacts, old: Vec<String>) -> Change {
    Change::SetTargets {
        targets: vec![facts.choice.target],
        old,
        toolkit: None,
    }
}

fn add_target(facts: &ProjectFacts) -> Change {
    Change::recompile_all(CompileChange::SetTargets(vec![facts.choice.target]))
}

/// A target that the toolkit does not know, or a flag that names none.
pub(crate) fn refused(facts: &ProjectFacts, command: &Command) -> Option<Diagnosis> {
    let toolkit = facts.choice.toolkit;
    let mut unknown = named(facts, command);
    unknown.retain(|target| toolkit.builds_for(target.capability) == Some(false));
    if let Some(&first) = unknown.first() {
        let is_this_gpu = facts.choice.gpu == Some(first.capability);
        let diagnosis = Diagnosis::new(refused_target(first, toolkit.release(), is_this_gpu))
            .because(format!(
                "the build asks for {}",
                some_of(&unknown, TARGETS_SHOWN)
            ));
        return Some(diagnosis.remedy(retarget(
            facts,
            unknown.into_iter().map(Target::number).collect(),
        )));
    }
    let flag = flags(facts, command)
        .into_iter()
        .find(|flag| is_without_target(facts, flag))?;
    let cause = match flag.text().contains("native") {
        true => Cause::ArchUndetected,
        false => Cause::ArchMalformed { target: None },
    };
    let diagnosis = Diagnosis::new(cause).because(format!("nvcc is given {}", flag.text()));
    Some(diagnosis.remedy(retarget(facts, Vec::new())))
}

fn is_without_target(facts: &ProjectFacts, flag: &Argument) -> bool {
    let text = flag.text();
    // In a dry run, the shell has yet to expand these.
    let is_unexpanded = text.contains(['$', '`']);
    let is_detected = text.contains("native") && facts.has_real_gpu();
    let is_all = text.ends_with("all") || text.ends_with("all-major");
    let mut named = targets::named_in(flag).into_iter().peekable();
    named.peek().is_none() && !is_unexpanded && !is_detected && !is_all
}

/// Nothing where the flags leave it to nvcc, whose default has PTX.
fn codes(facts: &ProjectFacts, command: &Command) -> Option<Vec<Code>> {
    let mut codes = targets::codes(&flags(facts, command));
    if command.has(&["-cubin", "--cubin"]) {
        codes.retain(|code| code.kind == CodeKind::Cubin);
    }
    (!codes.is_empty()).then_some(codes)
}

fn covers(facts: &ProjectFacts, command: &Command, gpu: Capability) -> bool {
    codes(facts, command).is_none_or(|codes| best_fit(codes, gpu) != Fit::NotAtAll)
}

fn compiles_cuda(command: &&Command) -> bool {
    let has_cuda_source = command
        .sources()
        .any(|source| source.extension() == Some("cu"))
        || (command.value(&["-x"]) == Some("cu") && command.sources().next().is_some());
    command.is_nvcc() && has_cuda_source && !command.has(&["-M", "-MM", "-E"])
}

/// A source that gets no code for the GPU. One for a special or a later GPU is meant to be so.
pub(crate) fn uncovered(facts: &ProjectFacts, commands: &[Command]) -> Option<Fault> {
    let gpu = facts.choice.gpu?;
    let (fit, unfit): (Vec<&Command>, Vec<&Command>) = commands
        .iter()
        .filter(compiles_cuda)
        .partition(|command| covers(facts, command, gpu));
    let is_meant = |command: &Command| {
        let is_special = |target: &Target| target.suffix != Suffix::None || target.capability > gpu;
        let has_twin = fit
            .iter()
            .any(|other| other.sources().eq(command.sources()));
        !fit.is_empty() && (has_twin || named(facts, command).iter().all(is_special))
    };
    let step = unfit.into_iter().find(|command| !is_meant(command))?;
    let file = step
        .sources()
        .next()
        .map(|source| source.file_name().unwrap_or_default().to_owned());
    Some(Fault::at(step, no_code(facts, file, step)))
}

/// `step` is a compile with the targets at fault.
pub(crate) fn no_code(facts: &ProjectFacts, file: Option<String>, step: &Command) -> Diagnosis {
    let present = named(facts, step);
    let cause = Cause::NoKernelImage {
        file,
        gpu: facts.choice.gpu.map(Capability::target),
        case: None,
    };
    let mut diagnosis = Diagnosis::new(cause);
    let Some(newest) = present.last() else {
        return diagnosis
            .because("nvcc is given no target")
            .remedy(add_target(facts));
    };
    diagnosis = diagnosis.because(format!(
        "it is built for {}",
        some_of(&present, TARGETS_SHOWN)
    ));
    // One target is a setting for the user's card; a list is meant for many, and only gains this one.
    let mut changes = vec![retarget(facts, vec![newest.number()]), add_target(facts)];
    if present.len() > 1 {
        changes.reverse();
    }
    diagnosis.remedies(changes)
}

/// What an earlier build made with no code for the GPU. It must be made again before its commands can be seen.
pub(crate) fn stale_products(facts: &ProjectFacts, products: &[PathBuf]) -> Option<Diagnosis> {
    let is_unfit = |file: &&PathBuf| {
        facts
            .built(file)
            .is_some_and(|built| built.fit == Some(Fit::NotAtAll))
    };
    let stale: Vec<_> = products.iter().filter(is_unfit).cloned().collect();
    let named = stale.iter().min_by_key(|file| file.extension().is_some())?;
    let file = Some(named.strip_prefix(facts.top).unwrap_or(named).to_string());
    let cause = Cause::NoKernelImage {
        file,
        gpu: facts.choice.gpu.map(Capability::target),
        case: None,
    };
    Some(
        Diagnosis::new(cause)
            .because("it is left from an earlier build")
            .remedy(Change::Rebuild(stale)),
    )
}

/// A device link keeps only the code for its own targets, and drops the rest without failing.
pub(crate) fn dropped_by_device_link(facts: &ProjectFacts, commands: &[Command]) -> Option<Fault> {
    let is_relocatable = |command: &&Command| {
        let arguments = facts.all_arguments(command);
        arguments.iter().any(|argument| {
            argument.is(&["-dc", "--device-c"])
                || argument.value(&["-rdc", "--relocatable-device-code"]) == Some("true")
        })
    };
    let compile = commands.iter().filter(compiles_cuda).find(is_relocatable)?;
    let compiled_for = named(facts, compile);
    let wanted = *compiled_for
        .iter()
        .find(|target| **target == facts.choice.target)
        .or(compiled_for.last())?;
    let default = if facts.choice.toolkit.release()?.major() >= 13 {
        75
    } else {
        52
    };
    if wanted.capability == Capability(default) {
        return None;
    }
    let link = commands.iter().find(|command| {
        let takes_objects = command
            .arguments
            .iter()
            .filter_map(Argument::file)
            .any(|file| matches!(file.extension(), Some("o" | "a")));
        let is_device_link = command.only_device_links() || command.directory == compile.directory;
        command.is_nvcc()
            && !command.only_compiles()
            && takes_objects
            && is_device_link
            && flags(facts, command).is_empty()
    })?;
    if !link.only_device_links() && !names_output_of(link, compile) {
        return None;
    }
    let cause = Cause::ArchMismatch {
        file: None,
        target: None,
        case: None,
    };
    let seen = format!(
        "the code is compiled for {wanted}, and the device link of {} is given no target",
        link.output()
    );
    let remedy = Change::recompile_all(CompileChange::SetTargets(vec![wanted]));
    Some(Fault::at(
        link,
        Diagnosis::new(cause).because(seen).remedy(remedy),
    ))
}

fn names_output_of(link: &Command, compile: &Command) -> bool {
    let mut files = link.arguments.iter().filter_map(Argument::file);
    files.any(|file| link.directory.join(file) == compile.output_path())
}

/// For code that needs a later target than the oldest that a compile asks for.
pub(crate) fn raise(facts: &ProjectFacts, step: &Command) -> Vec<Change> {
    let mut older = named(facts, step);
    if older.is_empty() {
        return vec![add_target(facts)];
    }
    older.retain(|target| *target < facts.choice.target);
    let oldest = older.first().map(|target| vec![target.number()]);
    Vec::from_iter(oldest.map(|old| retarget(facts, old)))
}

/// What a linked file's lack of code for the GPU means, where the targets of the build's steps looked right.
pub(crate) fn judge_linked(facts: &ProjectFacts, found: Diagnosis, done: &[Command]) -> Fault {
    let compiles: Vec<&Command> = done.iter().filter(compiles_cuda).collect();
    let is_unfit = |step: &&Command| {
        facts
            .choice
            .gpu
            .is_some_and(|gpu| !covers(facts, step, gpu))
    };
    if compiles.iter().any(is_unfit) {
        let meant = found
            .severity(Severity::Info)
            .because("the build makes a program for each of several GPUs");
        return meant.into();
    }
    // A device link keeps machine code alone, so PTX for an older GPU no longer helps.
    match (&found.cause, compiles.first()) {
        (
            Cause::NoKernelImage {
                file, case: None, ..
            },
            Some(step),
        ) => Fault::at(*step, no_code(facts, file.clone(), step)),
        _ => found.into(),
    }
}
