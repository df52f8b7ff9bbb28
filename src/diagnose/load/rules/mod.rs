//! From what a process would hold to diagnoses.

pub(super) mod gpu;
pub(super) mod libraries;
pub(super) mod mex;
pub(super) mod runtime;
pub(super) mod symbols;
