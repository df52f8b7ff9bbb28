//! Describes which lanes reach each call, in terms of the branches above it.

use rustc_hash::FxHashSet;

use super::reason::Reason;
use crate::diagnose::porting::cxx::{Place, Tokens};

/// A set of lanes. It may also name lanes that have left the kernel, since nothing waits for those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Mask {
    Full,
    /// The lanes are not known, because of the code at this token.
    Unknown(Reason, usize),
    /// These lanes call a function of the family with this index.
    Callers(usize),
    /// These lanes find the condition of the branch with this index true.
    Taken(usize),
    /// These lanes find the condition of the branch with this index false.
    Skipped(usize),
    /// These lanes are still in the loop with this index.
    Looping(usize),
    /// These lanes reach a use of the macro with this index.
    Users(usize),
    /// These lanes reach the call whose `(` is written here. A macro can make many calls of one.
    Argument(Place),
}

/// A statement before which a vote can be written.
#[derive(Clone)]
pub(super) struct Spot {
    pub tokens: Tokens,
    /// If this is false, the statement needs braces around it and its vote.
    pub is_in_block: bool,
}

/// A condition on which the lanes may disagree.
#[derive(Clone)]
pub(super) struct Condition {
    pub tokens: Tokens,
    /// It is a truth value that reads only the thread's own variables, so it can be evaluated twice.
    pub is_repeatable: bool,
    pub has_comma: bool,
}

/// An `if`, `?:`, `&&` or `||` at which the lanes may part.
pub(super) struct Branch {
    pub outer: Mask,
    pub spot: Spot,
    pub condition: Condition,
    /// If this is true, `outer` is a loop's mask, and the lanes that take the branch leave that loop.
    pub is_exit: bool,
}

pub(super) struct Repetition {
    pub outer: Mask,
    pub spot: Spot,
    /// A condition on which all lanes agree is not given.
    pub condition: Option<Condition>,
    /// These are the branches at which some lanes leave.
    pub exits: Vec<usize>,
    /// This is an unknown mask, if lanes can leave in a way that no vote follows.
    pub lost: Option<Mask>,
}

pub(super) struct Call {
    pub name: usize,
    pub opening: usize,
    /// An old warp function belongs to no family.
    pub family: Option<usize>,
    pub mask: Mask,
}

/// What the walk found in all of the functions.
#[derive(Default)]
pub(super) struct Trace {
    pub branches: Vec<Branch>,
    pub loops: Vec<Repetition>,
    pub calls: Vec<Call>,
    /// These tokens are known to name a variable, or the function in one of `calls`.
    pub understood: FxHashSet<usize>,
}

impl Repetition {
    /// Tells whether some lanes may leave the loop before others.
    pub(super) fn thins_out(&self) -> bool {
        self.condition.is_some() || !self.exits.is_empty() || self.lost.is_some()
    }
}
