//! `link` for Octave's mkoctfile. Its links succeed whatever is missing, so the result is judged as Octave would load it.

use std::io;

use crate::base::text::shell_line;
use crate::base::{Path, PathBuf};
use crate::diagnose::cause::Cause;
use crate::diagnose::remedy::Change;
use crate::diagnose::{Diagnosis, load, log};
use crate::observe::inventory::Machine;
use crate::observe::messages::{self, Text};
use crate::prove::repair::in_words;
use crate::prove::trial::TrialDir;
use crate::prove::{Investigation, Repair};

/// Enough to show what stops a link.
const ERRORS_SHOWN: usize = 4;
const PROOF: &str =
    "it links, and Octave would find each of its libraries and symbols; it was not run";

pub fn is_mkoctfile(words: &[String]) -> bool {
    let program = words.first().and_then(|word| word.rsplit('/').next());
    program.is_some_and(|name| name.starts_with("mkoctfile"))
}

pub fn investigate(
    machine: &Machine,
    trial_dir: &mut TrialDir,
    words: &[String],
) -> io::Result<Investigation> {
    let mut words = words.to_vec();
    let mut cured: Vec<(Diagnosis, Change)> = Vec::new();
    let mut description = "the command as it is".to_owned();
    while trial_dir.begin_trial(&description) {
        let Some(fault) = first_fault(machine, trial_dir, &words)? else {
            return Ok(conclude(machine, &words, cured, None));
        };
        let is_new =
            |(change, _): &(Change, Vec<String>)| cured.iter().all(|(_, tried)| tried != change);
        let Some((change, flags)) = fault
            .remedies
            .iter()
            .filter_map(|remedy| for_command(&remedy.change))
            .find(is_new)
        else {
            return Ok(conclude(machine, &words, cured, Some(fault)));
        };
        description = in_words(&change);
        words.extend(flags);
        cured.push((fault, change));
    }
    let unfinished = Diagnosis::new(Cause::LinkUnexplained { symbol: None })
        .because("the limit on trials was reached");
    Ok(conclude(machine, &words, cured, Some(unfinished)))
}

/// A change that the command itself can make, with the words that it adds.
fn for_command(change: &Change) -> Option<(Change, Vec<String>)> {
    match change {
        Change::AddLibrary { flags, .. } => Some((change.clone(), flags.clone())),
        Change::PrependLoaderPath(directory) => {
            let run_path = Change::AddRunPath {
                directory: directory.clone(),
                is_inherited: false,
            };
            Some((run_path, vec![format!("-Wl,-rpath,{directory}")]))
        }
        _ => None,
    }
}

fn first_fault(
    machine: &Machine,
    trial_dir: &mut TrialDir,
    words: &[String],
) -> io::Result<Option<Diagnosis>> {
    let directory = trial_dir.new_directory()?;
    let output = directory.join(output_name(words));
    // The last -o counts.
    let redirected = [words, &["-o".into(), output.to_string()]].concat();
    let outcome = TrialDir::try_job(&trial_dir.job(redirected, &machine.host.current_directory()))?;
    let in_users_words = |text: &str| text.replace(&format!("{directory}/"), "");
    if !outcome.succeeded() {
        let printed = Text::new(&in_users_words(&outcome.output));
        let explained = log::diagnose(&printed, &machine.host, Some(machine))
            .into_iter()
            .find(Diagnosis::is_error);
        let unexplained = || {
            Diagnosis::new(Cause::LinkUnexplained { symbol: None })
                .because_all(messages::first_errors(&printed, ERRORS_SHOWN))
        };
        return Ok(Some(explained.unwrap_or_else(unexplained)));
    }
    let seen = load::examine_as(machine, &output, &output_name(words)).map_err(io::Error::other)?;
    Ok(seen
        .verdict
        .diagnoses
        .into_iter()
        .find(|found| found.is_error() && !found.id().is_of_driver()))
}

fn output_name(words: &[String]) -> PathBuf {
    let named = words
        .windows(2)
        .rfind(|pair| pair[0] == "-o" || pair[0] == "--output")
        .map(|pair| &pair[1]);
    let first_input = words.iter().skip(1).find(|word| !word.starts_with('-'));
    let stem = named
        .or(first_input)
        .and_then(|name| Path::new(name).file_stem());
    let ending = if words.iter().any(|word| word == "--mex") {
        "mex"
    } else {
        "oct"
    };
    format!("{}.{ending}", stem.unwrap_or("output")).into()
}

fn conclude(
    machine: &Machine,
    words: &[String],
    cured: Vec<(Diagnosis, Change)>,
    left: Option<Diagnosis>,
) -> Investigation {
    let mut found = Investigation::default();
    let repair = Repair {
        directory: machine.host.current_directory().to_string(),
        commands: vec![shell_line(words)],
        verified: left.is_none(),
        changes: cured.iter().map(|(_, change)| in_words(change)).collect(),
        proof: left.is_none().then(|| PROOF.into()),
        patch: None,
    };
    for (diagnosis, change) in cured {
        let mut diagnosis = Diagnosis {
            remedies: Vec::new(),
            ..diagnosis
        }
        .remedy(change.clone());
        repair.attach_to(&mut diagnosis, &change);
        found.verdict.raise(diagnosis);
    }
    found.verdict.diagnoses.extend(left);
    if found.verdict.diagnoses.is_empty() {
        found.verdict.pass("The command links", [PROOF]);
    }
    found.repair = Some(repair).filter(|repair| !repair.changes.is_empty());
    found
}
