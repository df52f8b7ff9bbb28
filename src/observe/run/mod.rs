//! The logs that the loader and NVIDIA's driver write of a running program, when a variable asks them to.

pub(crate) mod driver_log;
pub(crate) mod loader_log;
