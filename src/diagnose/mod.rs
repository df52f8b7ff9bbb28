//! What is wrong, and what would cure it.
//!
//! A rule looks at evidence and returns a [`Diagnosis`]: a typed cause, and [`remedy::Change`]s that
//! may cure it. Rules neither touch the machine nor apply anything. [`wording`] then spells each
//! diagnosis for a [`context::Context`].

mod area;
pub(crate) mod cause;
pub(crate) mod classify;
pub(crate) mod compile;
pub(crate) mod context;
mod diagnosis;
mod fault;
mod finding;
pub(crate) mod health;
pub(crate) mod link;
pub(crate) mod listing;
pub(crate) mod load;
pub(crate) mod log;
pub(crate) mod package;
pub(crate) mod plan;
pub(crate) mod porting;
pub(crate) mod project;
pub(crate) mod python;
pub(crate) mod remedy;
pub(crate) mod rule;
pub(crate) mod run;
pub(crate) mod signatures;
pub(crate) mod wording;

pub(crate) use area::Area;
pub(crate) use diagnosis::{Diagnosis, Verdict, fold};
pub(crate) use fault::Fault;
pub(crate) use finding::{Finding, Fix, Passed, Severity};
