//! Each rule gives faults whose remedies lead to the project's chosen toolkit.

pub mod absent;
pub mod branches;
pub mod commands;
pub mod messages;
pub mod sources;
pub mod targets;
