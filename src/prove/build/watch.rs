//! Runs the build with its output passing through, and keeps that as a log.

use std::io;

use crate::diagnose::log::Log;
use crate::host::guard::Guard;
use crate::host::trace::{self, Watched};
use crate::host::{console, interrupt};
use crate::observe::command::ToolKind;
use crate::prove::echo::echoed;

/// It is told of each program that the build starts, which waits meanwhile.
pub type OnStart<'a> = &'a (dyn Fn(&trace::Started) + Sync);

/// Without `on_start`, the build is not traced.
pub fn run(
    words: &[String],
    on_start: Option<OnStart>,
    guard: Option<&Guard>,
) -> io::Result<(Watched, Log)> {
    interrupt::shield(|| run_and_echo(words, on_start, guard))
}

fn run_and_echo(
    words: &[String],
    on_start: Option<OnStart>,
    guard: Option<&Guard>,
) -> io::Result<(Watched, Log)> {
    let (pipe, output) = io::pipe()?;
    let is_step = |started: &trace::Started| {
        if let Some(on_start) = on_start {
            on_start(started);
        }
        started
            .words
            .first()
            .is_some_and(|program| ToolKind::of(program).is_some())
    };
    let (watched, log) = echoed(pipe.into(), || {
        trace::watch(words, output, on_start.is_some().then_some(&is_step), guard)
    });
    let watched = watched?;
    console::show_end(&watched.ending);
    Ok((watched, log))
}
