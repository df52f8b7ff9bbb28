//! Gives the old warp functions, such as `__shfl_down` and `__ballot`, the masks that sm_70 needs.
//!
//! Before sm_70, the lanes of a warp ran in step, so a warp function worked on exactly the lanes
//! that the program's branches sent to it. The mask must name those same lanes. No fixed mask does
//! that: `__activemask()` misses lanes that are late, and `0xffffffff` waits for lanes that never come.
//!
//! The work has four steps:
//!
//! 1. `project` finds the functions that matter, and `launches` the shapes of their blocks.
//! 2. `walk` follows each function, learns which values differ between lanes, and notes the
//!    `Mask` that holds at each call.
//! 3. `plan` decides which masks are the whole warp, and `limits` which others can be written.
//! 4. `rewrite` writes the parameters and arguments, and `votes` the votes.

mod families;
mod functors;
mod launches;
mod layout;
mod limits;
mod mask;
mod names;
mod plan;
mod project;
mod reason;
mod rewrite;
mod value;
mod votes;
mod walk;

use rustc_hash::FxHashMap;

use super::cxx::{Place, Program};
use super::ports::Left;
use super::splice::FileSplice;
use crate::observe::sources::{Code, Headers};

const OLD_FUNCTIONS: &[&str] = &[
    "__shfl",
    "__shfl_up",
    "__shfl_down",
    "__shfl_xor",
    "__ballot",
    "__any",
    "__all",
];

pub(super) fn is_old_function(name: &str) -> bool {
    OLD_FUNCTIONS.contains(&name)
}

pub(super) enum Outcome {
    /// Every lane reaches the call, and these splices give it the full mask.
    Whole(Vec<FileSplice>),
    /// The call is ported by `Ports::votes`.
    Voted,
    Left(Left),
}

#[derive(Default)]
pub(super) struct Ports {
    by_name: FxHashMap<Place, Outcome>,
    /// Calls can share votes and parameters, so these splices are made together or not at all.
    pub votes: Vec<FileSplice>,
}

impl Ports {
    /// Returns the outcome for the warp function whose name is written at an offset of a file.
    pub(super) fn outcome(&self, file: usize, offset: usize) -> Option<&Outcome> {
        self.by_name.get(&Place { file, offset })
    }
}

/// Works out the port of every old warp function in a project's files.
pub(super) fn ports<'a>(codes: Vec<&'a Code<'a>>) -> Ports {
    let headers = Headers::among(codes.iter().map(|code| code.file.path.as_path()));
    let program = Program::read(codes, &headers);
    let project = project::Project::of(&program);
    let trace = walk::trace(&project);
    rewrite::ports(&plan::Plan::of(&project, &trace))
}

#[cfg(test)]
mod tests;
