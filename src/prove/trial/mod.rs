//! Runs a compiler's command so that it writes only to a scratch directory.

mod directory;
pub(crate) mod guarding;
mod redirect;

pub(crate) use directory::{Progress, TrialDir};
pub(crate) use redirect::NVCC_VARIABLES;
