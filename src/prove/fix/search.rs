//! Cures one fault after another with one toolkit, and takes back a change that did not help.

use std::collections::{HashMap, VecDeque};
use std::io;

use itertools::Itertools;

use super::attempts::{self, Attempt, Attempts};
use super::examination;
use super::faults::Examiner;
use super::outcome::{Cure, Ending, Outcome};
use super::recipe::Recipe;
use super::refusals;
use super::settings::Settings;
use super::systems::{self, View};
use super::workspace::{Checkpoint, Workspace};
use crate::base::{PathBuf, regex};
use crate::diagnose::cause::CauseId;
use crate::diagnose::project::{Fault, branches, commands, follows_from, is_switch};
use crate::diagnose::remedy::Change;
use crate::observe::command::Command;
use crate::observe::script::normal;
use crate::observe::search::linker::library_name;
use crate::prove::build::run::Run;

/// For all toolkits together. A project that needs more has faults of a kind that `fix` cannot cure.
pub const MOST_BUILDS: usize = 25;
/// Those that make's dry run rejects cost no build, so they need a limit of their own.
const MOST_ATTEMPTS: usize = 300;

/// A cure, and what else could be tried in its place.
struct Step {
    cure: Cure,
    /// The recipe under which its faults were seen.
    seen_in: Recipe,
    untried: VecDeque<Attempt>,
    builds_before: usize,
    /// The project as it was before the change.
    checkpoint: Checkpoint,
}

pub struct Search<'s, 'w> {
    examiner: &'s Examiner<'s>,
    workspace: &'s mut Workspace<'w>,
    recipe: Recipe,
    steps: Vec<Step>,
    /// The faults for which every attempt has failed.
    given_up: Vec<Fault>,
    /// No recipe is built twice.
    built: HashMap<Recipe, Vec<Fault>>,
    /// What the last build printed.
    output: String,
    attempts: usize,
    /// Whether a build has tried to compile a CUDA source, or has looked for CUDA in vain.
    wants_kernels: bool,
}

impl<'s, 'w> Search<'s, 'w> {
    pub fn new(
        examiner: &'s Examiner<'s>,
        workspace: &'s mut Workspace<'w>,
        recipe: Recipe,
        output: &str,
    ) -> Self {
        Self {
            examiner,
            workspace,
            recipe,
            steps: Vec::new(),
            given_up: Vec::new(),
            built: HashMap::new(),
            output: output.into(),
            attempts: 0,
            wants_kernels: false,
        }
    }

    /// `faults` are those of the user's own build.
    pub fn run(mut self, mut faults: Vec<Fault>) -> io::Result<Outcome> {
        self.built.insert(self.recipe.clone(), faults.clone());
        let mut furthest: Option<Outcome> = None;
        loop {
            let here = self.outcome(Ending::Stuck(faults.clone()));
            let may_go_on = self.workspace.builds < MOST_BUILDS && self.attempts < MOST_ATTEMPTS;
            if !may_go_on || !self.respond_to(&faults)? {
                let best = furthest
                    .take()
                    .filter(|earlier| earlier.steps_done >= here.steps_done)
                    .unwrap_or(here);
                if !may_go_on || !self.doubt_last_change(&faults)? {
                    return Ok(best);
                }
                furthest = Some(best);
            }
            self.look_ahead()?;
            faults = match self.build_without_harm()? {
                Ending::Stuck(faults) => faults,
                works => return Ok(self.outcome(works)),
            };
        }
    }

    fn outcome(&self, mut ending: Ending) -> Outcome {
        // What is to be installed must suit the chosen toolkit.
        if let Ending::Stuck(faults) = &mut ending {
            for fault in faults {
                fault
                    .diagnosis
                    .context
                    .observe_toolkit(self.examiner.facts.choice.toolkit);
            }
        }
        Outcome {
            cures: self.steps.iter().map(|step| step.cure.clone()).collect(),
            recipe: self.recipe.clone(),
            steps_done: self.workspace.steps().len(),
            ending,
        }
    }

    fn view(&self) -> View<'_> {
        self.workspace.view(&self.recipe)
    }

    fn planned(&self) -> Option<Vec<Command>> {
        systems::of(self.view())
            .iter()
            .find_map(|system| system.preview())
    }

    /// A change that would do harm is given up at once, so that it is never shown even as a partial repair.
    fn build_without_harm(&mut self) -> io::Result<Ending> {
        loop {
            if let Some(known) = self.built.get(&self.recipe) {
                return Ok(Ending::Stuck(known.clone()));
            }
            let run = self.build()?;
            match self.harmful_step(&run) {
                Some(index) => self.retry(index)?,
                None => return self.examine(&run),
            }
        }
    }

    /// The step that has pointed a write of the build at the toolkit, or has removed a file that the
    /// build cannot make.
    fn harmful_step(&mut self, run: &Run) -> Option<usize> {
        let facts = &self.examiner.facts;
        let is_switch = |step: &Step| matches!(step.cure.change, Change::SwitchToolkit(_));
        let switch = self.steps.iter().position(is_switch);
        if switch.is_some() && refusals::has_touched(run, facts.choice.toolkit) {
            return switch;
        }
        let is_missed = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default();
            let as_library = library_name(file).map(|name| format!("-l{name}"));
            let is_named = run.output.flat.contains(name)
                || as_library.is_some_and(|it| run.output.flat.contains(&it));
            let is_begun = run
                .failed_command()
                .is_some_and(|step| normal(&step.output_path()) == *file);
            let is_awaited = run.failed_command().is_some_and(Command::only_compiles);
            !facts.exists(file) && (run.has_succeeded() || (is_named && !is_begun && !is_awaited))
        };
        let (index, lost) = self.steps.iter().enumerate().find_map(|(index, step)| {
            let removed = step.cure.after.stale.difference(&step.cure.before.stale);
            let lost: Vec<PathBuf> = removed.filter(|file| is_missed(file)).cloned().collect();
            (matches!(step.cure.change, Change::Rebuild(_)) && !lost.is_empty())
                .then_some((index, lost))
        })?;
        // The other files may be the project's own.
        let step = &mut self.steps[index];
        let recipe = step
            .cure
            .after
            .changed(|it| it.stale.retain(|file| !lost.contains(file)));
        if recipe != step.cure.before {
            let change = step.cure.change.clone();
            step.untried.push_front(Attempt { change, recipe });
        }
        Some(index)
    }

    fn build(&mut self) -> io::Result<Run> {
        let changes = self
            .steps
            .iter()
            .filter(|step| step.builds_before == self.workspace.builds);
        let changes = changes.map(|step| step.cure.goal()).unique().join("; ");
        (self.examiner.progress)(&format!("build {}: {changes}", self.workspace.builds + 1));
        let run = self.workspace.build(&self.recipe)?;
        self.output.clone_from(&run.output.lines);
        Ok(run)
    }

    fn examine(&mut self, run: &Run) -> io::Result<Ending> {
        let mut ending = examination::examine(self.examiner, self.workspace, &self.recipe, run)?;
        if let Ending::Works(_) = ending
            && let Some(loss) = examination::loss(
                self.examiner,
                self.workspace,
                &self.recipe,
                run,
                self.wants_kernels,
            )
        {
            ending = Ending::Stuck(vec![loss]);
        }
        let is_retargeting = |step: &Step| {
            matches!(
                step.cure.change,
                Change::SetTargets { .. } | Change::RemoveTargets { .. }
            )
        };
        if let Ending::Works(results) = &mut ending
            && self.steps.iter().any(is_retargeting)
        {
            let facts = &self.examiner.facts;
            let warnings = branches::without_code_for(&facts.sources(None), facts.choice.target);
            results.verdict.diagnoses.extend(warnings);
        }
        if let Ending::Stuck(faults) = &ending {
            self.built.insert(self.recipe.clone(), faults.clone());
        }
        Ok(ending)
    }

    /// Cures what the build's coming commands show, which saves a build for each fault.
    fn look_ahead(&mut self) -> io::Result<()> {
        while self.attempts < MOST_ATTEMPTS
            && let Some(planned) = self.planned()
        {
            let faults =
                commands::audit_planned(&self.examiner.facts, &planned, &self.workspace.steps());
            // One at a time, since a cure may change what the others should be.
            let first = faults
                .into_iter()
                .find(|fault| !self.has_given_up(fault) && !self.removes_cause_of(fault));
            match first {
                Some(fault) => drop(self.respond_to(&[fault])?),
                None => break,
            }
        }
        Ok(())
    }

    /// A stale file is still there in a dry run, and goes when the build starts.
    fn removes_cause_of(&self, fault: &Fault) -> bool {
        let Some(Change::Rebuild(files)) = fault.changes().next() else {
            return false;
        };
        files.iter().all(|file| self.recipe.stale.contains(file))
    }

    fn has_given_up(&self, fault: &Fault) -> bool {
        self.given_up.iter().any(|other| other.is_same(fault))
    }

    /// False if nothing was changed.
    fn respond_to(&mut self, faults: &[Fault]) -> io::Result<bool> {
        let has_failed = |step: &Step| {
            step.cure
                .faults
                .iter()
                .any(|old| faults.iter().any(|new| old.is_same(new)))
        };
        if let Some(index) = self.steps.iter().position(has_failed) {
            tracing::info!(
                "\"{}\" did not cure its fault",
                self.steps[index].cure.goal()
            );
            self.retry(index)?;
            return Ok(true);
        }
        let (seen_in, first_new) = (self.recipe.clone(), self.steps.len());
        for fault in faults {
            self.cure(fault.clone(), &seen_in, first_new)?;
        }
        Ok(self.steps.len() > first_new)
    }

    /// A failure that no rule explains may come of the last change. False if that has no alternative.
    fn doubt_last_change(&mut self, faults: &[Fault]) -> io::Result<bool> {
        let is_unexplained = faults.iter().any(|fault| {
            matches!(
                fault.diagnosis.id(),
                CauseId::BuildFailed | CauseId::UnknownOption
            )
        });
        let latest = self.steps.last().map(|step| step.builds_before);
        let is_doubtful =
            |step: &Step| Some(step.builds_before) == latest && !step.untried.is_empty();
        match self
            .steps
            .iter()
            .rposition(is_doubtful)
            .filter(|_| is_unexplained && self.may_come_of_a_change(faults))
        {
            Some(index) => self.retry(index).map(|()| true),
            None => Ok(false),
        }
    }

    /// An error on a line of a source is the source's own, unless the compiler's flags for it changed its meaning.
    fn may_come_of_a_change(&self, faults: &[Fault]) -> bool {
        let changes_meaning = |step: &Step| {
            matches!(
                step.cure.change,
                Change::SetStandard(_) | Change::EditSources(_) | Change::Recompile { .. }
            )
        };
        let is_in_source = faults
            .iter()
            .flat_map(|fault| &fault.diagnosis.evidence)
            .any(|line| {
                regex!(r"\.(?:cu|cuh|c|cc|cpp|h|hpp)(?:\(\d+\)|:\d+:\d+): ").is_match(line)
            });
        !is_in_source || self.steps.last().is_some_and(changes_meaning)
    }

    /// Puts the next attempt in a step's place, and cures the faults of the later steps anew.
    fn retry(&mut self, index: usize) -> io::Result<()> {
        let mut later = self.steps.split_off(index);
        let step = later.remove(0);
        self.workspace.go_back_to(&step.checkpoint)?;
        self.recipe = step.cure.before.clone();
        self.take_step(step.cure.faults, step.seen_in, step.untried)?;
        let first_new = self.steps.len();
        for step in later {
            // One that only the abandoned change brought about will be seen again if it is still there.
            for fault in step
                .cure
                .faults
                .into_iter()
                .filter(|fault| !fault.is_follow_up)
            {
                self.cure(fault, &step.seen_in, first_new)?;
            }
        }
        Ok(())
    }

    /// The steps from `first_new` on belong to the same round, so one of them may cure this fault too.
    fn cure(&mut self, mut fault: Fault, seen_in: &Recipe, first_new: usize) -> io::Result<()> {
        if self.has_given_up(&fault) {
            return Ok(());
        }
        self.wants_kernels |= fault.diagnosis.id() == CauseId::CudaDisabled
            || is_switch(&fault)
            || fault
                .step
                .iter()
                .flat_map(Command::sources)
                .any(|source| source.extension() == Some("cu"));
        let earlier = self.steps.iter().flat_map(|step| {
            step.cure
                .faults
                .iter()
                .map(|fault| (fault, &step.cure.change))
        });
        fault.is_follow_up |= earlier
            .into_iter()
            .any(|(cured, change)| follows_from(&self.examiner.facts, &fault, cured, change));
        let has_same_cure = |step: &&mut Step| fault.changes().next() == Some(&step.cure.change);
        if let Some(step) = self.steps[first_new..].iter_mut().find(has_same_cure) {
            step.cure.faults.push(fault);
            return Ok(());
        }
        let attempts = self.attempts_for(&fault, seen_in);
        let given_up = self.given_up.len();
        self.take_step(vec![fault], seen_in.clone(), attempts.into())?;
        // Another cure has changed its step since, so it gets a second chance if the next build shows it.
        if *seen_in != self.recipe {
            self.given_up.truncate(given_up);
        }
        Ok(())
    }

    fn attempts_for(&self, fault: &Fault, seen_in: &Recipe) -> Vec<Attempt> {
        if fault.changes().next().is_none() {
            return Vec::new();
        }
        let (view, done) = (self.view(), self.workspace.steps());
        let systems = systems::of(view);
        let planned = systems
            .iter()
            .find_map(|system| system.preview())
            .unwrap_or_default();
        let commands = fault
            .step
            .iter()
            .chain(&planned)
            .chain(&done)
            .map(|step| step.words().join(" "));
        let evidence = commands
            .chain([self.output.clone()])
            .chain(fault.diagnosis.evidence.clone())
            .join("\n");
        let settings = Settings {
            view,
            systems: &systems,
            evidence,
        };
        Attempts {
            settings,
            facts: &self.examiner.facts,
            done: &done,
        }
        .for_fault(fault, seen_in)
    }

    /// Takes the first attempt that reaches the faults' step, or gives up on them.
    fn take_step(
        &mut self,
        faults: Vec<Fault>,
        seen_in: Recipe,
        mut untried: VecDeque<Attempt>,
    ) -> io::Result<()> {
        let (before, checkpoint) = (self.recipe.clone(), self.workspace.checkpoint()?);
        let planned_before = if untried.is_empty() {
            None
        } else {
            self.planned_like(&faults[0])
        };
        while let Some(Attempt { change, recipe }) = untried.pop_front() {
            self.attempts += 1;
            self.recipe = recipe;
            self.workspace.enter(&self.recipe)?;
            let works_through_commands = !matches!(change, Change::EditSources(_))
                && self.recipe.has_environment_of(&before);
            if works_through_commands
                && planned_before.is_some()
                && self.planned_like(&faults[0]) == planned_before
            {
                tracing::info!("a change is passed over: make would run the same command");
                continue;
            }
            self.workspace.remove_results(|step| {
                faults[0].is_in_result_of(step)
                    || attempts::bears_on(&change, step, &self.examiner.facts)
            })?;
            let cure = Cure {
                faults,
                change,
                before,
                after: self.recipe.clone(),
            };
            tracing::info!(
                "for {}: {}",
                cure.faults[0].diagnosis.id().as_str(),
                cure.goal()
            );
            self.steps.push(Step {
                cure,
                seen_in,
                untried,
                builds_before: self.workspace.builds,
                checkpoint,
            });
            return Ok(());
        }
        self.given_up.extend(faults);
        self.recipe = before;
        self.workspace.go_back_to(&checkpoint)
    }

    /// The coming command that makes what a fault's step does.
    fn planned_like(&self, fault: &Fault) -> Option<Vec<Command>> {
        let output = fault.step.as_ref()?.output_path();
        let mut planned = self.planned()?;
        planned.retain(|step| step.output_path() == output);
        Some(planned).filter(|planned| !planned.is_empty())
    }
}
