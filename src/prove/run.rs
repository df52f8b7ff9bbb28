//! Runs the user's program with the loader's and the driver's logs switched on, and collects them.

use std::io;

use super::echo::echoed;
use crate::base::{Path, PathBuf};
use crate::diagnose::log::Log;
use crate::diagnose::run::Record;
use crate::host::loader_logs::LoaderLogs;
use crate::host::program::{self, OutputChannel};
use crate::host::{Host, Scratch, console, interrupt};
use crate::observe::messages::Text;
use crate::observe::run::driver_log::{self, DriverLog, FailedCall};
use crate::observe::run::loader_log::LoaderLog;

const DRIVER_LOG: &str = "CUDA_LOG_FILE";

/// Where the driver writes. A place that the user has chosen stays as it is.
enum Destination {
    /// With the start of the file as it was before, and its length then.
    File {
        path: PathBuf,
        start: String,
        length: u64,
    },
    Output,
}

impl Destination {
    /// A log's first line has its time, so it shows whether the file has been begun anew.
    const START: u64 = 64;

    fn choose(host: &Host, scratch: &Scratch) -> Self {
        let path = match host.var(DRIVER_LOG) {
            Some("stdout" | "stderr") => return Self::Output,
            Some(own) => own.into(),
            None => scratch.path().join("driver"),
        };
        Self::File {
            start: host.read_start(&path, Self::START).unwrap_or_default(),
            length: host.size(&path).unwrap_or_default(),
            path,
        }
    }

    /// The calls that failed in this run, and the reason if the log could not be read to its end.
    fn read(&self, host: &Host, output: &Log) -> (Vec<FailedCall>, Option<String>) {
        let Self::File {
            path,
            start,
            length,
        } = self
        else {
            let why = format!(
                "{DRIVER_LOG} sends the driver's log to the output, which was too long to keep"
            );
            return (
                driver_log::parse(&output.text),
                output.is_prefiltered.then_some(why),
            );
        };
        let is_continued = host.size(path) >= Some(*length)
            && host
                .read_start(path, Self::START)
                .is_some_and(|now| now.starts_with(start));
        let mut log = DriverLog::default();
        let read = host.read_lines(path, if is_continued { *length } else { 0 }, |line| {
            log.read_line(line)
        });
        // The driver makes the file only when it has something to write.
        let is_unwritten = |why: &io::Error| {
            why.kind() == io::ErrorKind::NotFound
                && path.parent().is_some_and(|it| it == "" || it.is_dir())
        };
        let error = read.err().filter(|why| !is_unwritten(why));
        (
            log.calls,
            error.map(|why| format!("the driver's log {path} could not be read: {why}")),
        )
    }
}

pub(crate) fn watch(host: &Host, words: &[String]) -> io::Result<Record> {
    let (scratch, loader_logs) = (Scratch::new()?, LoaderLogs::new(host)?);
    let destination = Destination::choose(host, &scratch);
    let mut variables = Vec::new();
    if let Destination::File { path, .. } = &destination {
        variables.push((DRIVER_LOG, path.to_string()));
    }
    if host.var("LD_DEBUG").is_none() {
        variables.push(("LD_DEBUG", "files,libs".into()));
        variables.push(("LD_DEBUG_OUTPUT", loader_logs.stem.to_string()));
    }
    let channel = OutputChannel::new()?;
    let (ending, log) = echoed(channel.ours, || {
        program::run(words, &variables, channel.programs)
    });
    let ending = ending?;
    console::show_end(&ending);
    let is_running = loader_logs.has_living_writer();
    let (calls, unread) = destination.read(host, &log);
    let still_running =
        || "the command has ended, but a process that it started is still running".into();
    Ok(Record {
        words: words.to_vec(),
        was_interrupted: interrupt::has_ended_program(&ending),
        ending,
        calls,
        why_calls_may_be_missing: unread.or_else(|| is_running.then(still_running)),
        output: Text::new(&log.text),
        processes: loader_logs
            .files()
            .iter()
            .filter_map(|file| read_loader_log(host, file))
            .collect(),
    })
}

fn read_loader_log(host: &Host, file: &Path) -> Option<LoaderLog> {
    let mut log = LoaderLog::default();
    host.read_lines(file, 0, |line| log.read_line(line)).ok()?;
    Some(log)
}
