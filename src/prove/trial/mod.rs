//! Runs a compiler's command so that it writes only to a scratch directory.

mod directory;
pub mod guarding;
mod redirect;

pub use directory::{Progress, TrialDir};
pub use redirect::NVCC_VARIABLES;
