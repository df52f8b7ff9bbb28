//! Runs things and applies remedies: trials, probes, and the user's build and program.

pub mod build;
mod compile;
mod echo;
pub mod fix;
pub mod link;
pub mod probe;
mod recipe;
mod repair;
pub mod run;
mod systems;
pub mod trial;

pub use repair::{Investigation, Repair};
