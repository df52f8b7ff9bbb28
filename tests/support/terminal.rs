//! The binary in a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, ExitStatus};

use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::Sandbox;

/// Each frame ends by hiding the cursor.
const END_OF_FRAME: &[u8] = b"\x1b[?25l";
/// Only so that a broken program fails the test and does not hang it.
const PATIENCE_MS: u16 = 60_000;

pub(crate) struct Terminal {
    master: File,
    slave: OwnedFd,
    pub child: Child,
    parser: vt100::Parser,
    pub raw: Vec<u8>,
}

impl Terminal {
    /// Returns once the TUI has drawn its first frame.
    pub(crate) fn start(sandbox: &Sandbox, arguments: &str, size: (u16, u16)) -> Self {
        let mut terminal = Self::start_plain(sandbox, arguments, size);
        terminal.next_frame();
        terminal
    }

    pub(crate) fn start_plain(
        sandbox: &Sandbox,
        arguments: &str,
        (width, height): (u16, u16),
    ) -> Self {
        let pair = openpty(
            &Winsize {
                ws_col: width,
                ws_row: height,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
            None,
        )
        .unwrap();
        let mut command = sandbox.command(&format!("exec \"$CUDOCTOR\" {arguments}"));
        let end = || pair.slave.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end());
        // SAFETY: both calls are async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let child = command.spawn().unwrap();
        Self {
            master: pair.master.into(),
            slave: pair.slave,
            child,
            parser: vt100::Parser::new(height.try_into().unwrap(), width.try_into().unwrap(), 0),
            raw: Vec::new(),
        }
    }

    fn read(&mut self, patience: u16) -> bool {
        let is_ready = poll(
            &mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)],
            patience,
        ) == Ok(1);
        if is_ready {
            let mut chunk = [0; 1 << 16];
            let size = self.master.read(&mut chunk).unwrap();
            self.parser.process(&chunk[..size]);
            self.raw.extend(&chunk[..size]);
        }
        is_ready
    }

    fn next_frame(&mut self) {
        loop {
            assert!(
                self.read(PATIENCE_MS),
                "nothing more was drawn after:\n{}",
                self.screen()
            );
            if self.raw.ends_with(END_OF_FRAME) {
                return;
            }
        }
    }

    pub(crate) fn screen(&self) -> String {
        let rows = self
            .parser
            .screen()
            .rows(0, u16::MAX)
            .map(|row| row.trim_end().to_owned());
        rows.collect::<Vec<_>>().join("\n")
    }

    /// For keys after which no frame is drawn.
    pub(crate) fn type_text(&mut self, bytes: &str) {
        self.master.write_all(bytes.as_bytes()).unwrap();
    }

    pub(crate) fn send(&mut self, bytes: &str) -> &mut Self {
        self.type_text(bytes);
        self.next_frame();
        self
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        keys.chars()
            .fold(self, |terminal, key| terminal.send(&key.to_string()))
    }

    pub(crate) fn wait_for(&mut self, text: &str) -> &mut Self {
        while !self.screen().contains(text) {
            self.next_frame();
        }
        self
    }

    /// Until the spinner in the header has gone.
    pub(crate) fn wait_until_idle(&mut self) -> &mut Self {
        let is_spinner = |c: char| ('\u{2801}'..='\u{28ff}').contains(&c);
        while self.screen().contains(is_spinner) {
            self.next_frame();
        }
        self
    }

    pub(crate) fn is_coloured(&self, text: &str) -> bool {
        let screen = self.screen();
        let (row, line) = (0..)
            .zip(screen.lines())
            .find(|(_, line)| line.contains(text))
            .unwrap();
        let column = line[..line.find(text).unwrap()].chars().count();
        let cell = self.parser.screen().cell(row, column as u16).unwrap();
        cell.fgcolor() != vt100::Color::Default
    }

    /// For plain text, which has no frames.
    pub(crate) fn wait_for_line(&mut self, text: &str) {
        while !self.screen().contains(text) {
            assert!(self.read(PATIENCE_MS), "no {text} in:\n{}", self.screen());
        }
    }

    /// Waits for the end, and checks that the terminal is as it was found.
    pub(crate) fn finish(self, keys: &str) -> ExitStatus {
        self.finish_with_text(keys, "")
    }

    /// The same, and that `text` is left on the ordinary screen.
    pub(crate) fn finish_with_text(mut self, keys: &str, text: &str) -> ExitStatus {
        self.master.write_all(keys.as_bytes()).unwrap();
        let status = loop {
            let status = self.child.try_wait().unwrap();
            if let (false, Some(status)) = (self.read(20), status) {
                break status;
            }
        };
        assert!(
            self.screen().contains(text),
            "no {text} in:\n{}",
            self.screen()
        );
        let screen = self.parser.screen();
        assert!(
            !screen.alternate_screen()
                && !screen.hide_cursor()
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
        );
        assert!(
            tcgetattr(&self.slave)
                .or(tcgetattr(&self.master))
                .unwrap()
                .local_flags
                .contains(LocalFlags::ICANON | LocalFlags::ECHO)
        );
        status
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
