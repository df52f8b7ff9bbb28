//! Shows a command's output as it comes, and keeps it as a log.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::poll::{PollFd, PollFlags, poll};

use crate::diagnose::log::{self, Log};
use crate::host::{console, interrupt};

/// Copies what it reads to the console. It ends with the command, even if a daemon keeps the pipe open.
/// After a signal it reads on, since make may still be cleaning up when the shell above it has died.
struct Echo<'a> {
    source: File,
    has_ended: &'a AtomicBool,
}

impl Read for Echo<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let has_ended = self.has_ended.load(Ordering::Acquire) && !interrupt::is_interrupted();
            if poll(
                &mut [PollFd::new(self.source.as_fd(), PollFlags::POLLIN)],
                if has_ended { 0_u8 } else { 100 },
            ) == Ok(1)
            {
                let size = match self.source.read(buffer) {
                    // This is how a pseudo-terminal ends.
                    Err(error) if error.raw_os_error() == Some(libc::EIO) => 0,
                    result => result?,
                };
                console::show(&buffer[..size]);
                return Ok(size);
            }
            if has_ended {
                return Ok(0);
            }
        }
    }
}

/// `command` runs something that writes to the other end of `source`.
pub(super) fn echoed<T>(source: OwnedFd, command: impl FnOnce() -> T) -> (T, Log) {
    let has_ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut echo = Echo {
                source: source.into(),
                has_ended: &has_ended,
            };
            let log = log::read(&mut echo);
            let _ = io::copy(&mut echo, &mut io::sink());
            log.ok()
        });
        let result = command();
        has_ended.store(true, Ordering::Release);
        let log = reader.join().ok().flatten().unwrap_or(Log {
            text: String::new(),
            is_prefiltered: false,
        });
        (result, log)
    })
}
