//! What is wrong, and what would cure it.
//!
//! A rule looks at evidence and returns a [`Diagnosis`]: a typed cause, and [`remedy::Change`]s that
//! may cure it. Rules neither touch the machine nor apply anything. [`wording`] then spells each
//! diagnosis for a [`context::Context`].

pub mod cause;
pub mod classify;
pub mod compile;
pub mod context;
mod diagnosis;
mod fault;
mod finding;
pub mod health;
pub mod link;
pub mod listing;
pub mod load;
pub mod log;
pub mod package;
pub mod plan;
pub mod porting;
pub mod project;
pub mod python;
pub mod remedy;
pub mod rule;
pub mod run;
pub mod signatures;
pub mod wording;

pub use diagnosis::{Diagnosis, Verdict, fold};
pub use fault::Fault;
pub use finding::{Finding, Fix, Passed, Severity};
