//! Runs things and applies remedies: trials, probes, and the user's build and program.

pub(crate) mod build;
mod compile;
mod echo;
pub(crate) mod fix;
pub(crate) mod link;
pub(crate) mod probe;
mod recipe;
mod repair;
pub(crate) mod run;
mod systems;
pub(crate) mod trial;

pub(crate) use repair::{Investigation, Repair};
