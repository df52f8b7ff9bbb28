//! What the repair loop needs to know of the thing that it repairs.

use std::io;

use crate::diagnose::Fault;
use crate::diagnose::remedy::Change;

/// One way to make a change, as the setup that the next trial would get.
#[derive(Clone)]
pub(crate) struct Attempt<Setup> {
    pub change: Change,
    pub setup: Setup,
}

/// A change that the loop has made, with the faults that it is to fix.
#[derive(Clone)]
pub(crate) struct Cure<Setup> {
    /// The user's own faults.
    pub faults: Vec<Fault>,
    /// Those that only an earlier change has caused.
    pub follow_ups: Vec<Fault>,
    pub change: Change,
    pub before: Setup,
    pub after: Setup,
    /// How many trials the loop had run when it made the change.
    pub round: usize,
}

impl<Setup> Cure<Setup> {
    pub(crate) fn all_faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().chain(&self.follow_ups)
    }
}

/// How a trial has ended.
pub(crate) enum Trial<Setup, Proof> {
    Works(Proof),
    Fails(Vec<Fault>),
    /// The cure with this index does harm. `instead` is a milder setup for it, which is tried first.
    Harms {
        cure: usize,
        instead: Option<Setup>,
    },
}

/// A repair that works, less one of its parts.
pub(crate) struct Reduction<Setup> {
    /// That part in words, such as "Add -lm".
    pub part: String,
    /// The round in which that part was added.
    pub round: usize,
    /// Each has its `before` and `after` without the part. The cure that had nothing else is gone.
    pub cures: Vec<Cure<Setup>>,
}

impl<Setup> Reduction<Setup> {
    /// Notes that a whole cure is gone, and gives its faults to the later cure that has fixed them too.
    /// If there is none, they did no harm, and are not reported.
    pub(crate) fn inherit(&mut self, dropped: &Cure<Setup>) {
        let has_failed_alone = self.cures.iter().all(|cure| cure.round != dropped.round);
        let is_same = |fault: &Fault| dropped.faults.iter().any(|it| it.is_same_fault(fault));
        // The best heir has met the same fault again. The next best was taken for a mere follow-up.
        let likeliness = |cure: &Cure<Setup>| match cure {
            _ if cure.round < dropped.round => None,
            _ if cure.all_faults().any(is_same) => Some(0),
            _ if cure.faults.is_empty() => Some(1),
            _ => has_failed_alone.then_some(2),
        };
        let heirs = self
            .cures
            .iter_mut()
            .filter(|cure| likeliness(cure).is_some());
        if let Some(heir) = heirs.min_by_key(|cure| likeliness(cure)) {
            heir.faults.retain(|fault| !is_same(fault));
            heir.faults.splice(0..0, dropped.faults.iter().cloned());
        }
    }
}

/// Something that can be repaired: a compile, a link, a probe or a project.
///
/// The first three methods are all that a simple subject needs.
pub(crate) trait Subject {
    /// All that one trial is run with, such as a command, or the settings and edits of a project.
    type Setup: Clone + PartialEq;
    /// What is known of a trial that works.
    type Proof;

    /// The ways to fix a fault, the best first. Each starts from `now`. The fault was found under `seen_in`.
    fn attempts(
        &mut self,
        fault: &Fault,
        now: &Self::Setup,
        seen_in: &Self::Setup,
    ) -> Vec<Attempt<Self::Setup>>;

    /// Runs one trial. `news` tells the user what is different about it.
    fn run(
        &mut self,
        setup: &Self::Setup,
        cures: &[Cure<Self::Setup>],
        news: &str,
    ) -> io::Result<Trial<Self::Setup, Self::Proof>>;

    fn has_trials_left(&self) -> bool;

    /// A change as the user reads it while its trial runs.
    fn in_words(change: &Change) -> String {
        super::in_words(change)
    }

    /// Whether a fault is only another side of one that is cured, or comes of that cure.
    fn follows_from(&self, _fault: &Fault, _cure: &Cure<Self::Setup>) -> bool {
        false
    }

    /// Makes changes that were worked out one by one fit together.
    fn settle(&mut self, _setup: &mut Self::Setup) -> io::Result<()> {
        Ok(())
    }

    /// The faults that the next trial would meet, where that can be seen without running it.
    fn foresee(&mut self, _setup: &Self::Setup) -> Vec<Fault> {
        Vec::new()
    }

    /// Takes the next attempt that is worth a trial.
    fn next_attempt(
        &mut self,
        _fault: &Fault,
        _now: &Self::Setup,
        untried: &mut dyn Iterator<Item = Attempt<Self::Setup>>,
    ) -> io::Result<Option<Attempt<Self::Setup>>> {
        Ok(untried.next())
    }

    /// Whether faults that nothing can fix may come of the newest cure, so that its alternative is worth a trial.
    fn may_come_of(&self, _faults: &[Fault], _newest: &Cure<Self::Setup>) -> bool {
        false
    }

    /// How far the last trial got. Of two failures, the one that got further is reported.
    fn progress(&self) -> usize {
        0
    }

    /// The smaller repairs that might work as well as this one. `start` is the user's own setup.
    fn reductions(
        &self,
        _start: &Self::Setup,
        _cures: &[Cure<Self::Setup>],
    ) -> Vec<Reduction<Self::Setup>> {
        Vec::new()
    }

    /// Runs the trial of a smaller repair, of which only success matters.
    fn run_reduced(
        &mut self,
        setup: &Self::Setup,
        reduction: &Reduction<Self::Setup>,
        news: &str,
    ) -> io::Result<Option<Self::Proof>> {
        Ok(match self.run(setup, &reduction.cures, news)? {
            Trial::Works(proof) => Some(proof),
            Trial::Fails(_) | Trial::Harms { .. } => None,
        })
    }

    /// The files that its trials leave behind, if they leave any.
    fn files(&mut self) -> Option<&mut dyn Files<Self::Setup>> {
        None
    }
}

/// The files of a subject whose trials build on each other's results.
pub(crate) trait Files<Setup> {
    /// Remembers the files as they are now, and gives a number for that state.
    fn mark(&mut self) -> io::Result<usize>;

    fn go_back_to(&mut self, mark: usize) -> io::Result<()>;

    /// Makes a cure's edits, and removes the results that it outdates.
    fn prepare_for(&mut self, cure: &Cure<Setup>) -> io::Result<()>;
}
