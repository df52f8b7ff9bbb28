//! Runs the user's program as a shell would, with its input and signals. Only its output comes through us.

use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{OutputFlags, tcgetattr};
use nix::unistd::Pid;
use signal_hook::iterator::Signals;

use super::{Ending, console, interrupt, loader_logs};

/// The two ends of the way that a program's output takes.
pub(crate) struct OutputChannel {
    pub ours: OwnedFd,
    pub programs: OwnedFd,
}

impl OutputChannel {
    /// On a terminal it is one too, or the program would hold its output back and drop its progress bars.
    pub(crate) fn new() -> io::Result<Self> {
        if io::stderr().is_terminal()
            && let Ok(terminal) = Self::terminal()
        {
            return Ok(terminal);
        }
        let (reader, writer) = io::pipe()?;
        Ok(Self {
            ours: reader.into(),
            programs: writer.into(),
        })
    }

    fn terminal() -> nix::Result<Self> {
        let mut settings = tcgetattr(io::stderr())?;
        // Our own terminal turns the line ends.
        settings.output_flags.remove(OutputFlags::OPOST);
        let mut size = Winsize {
            ws_row: 0,
            ws_col: 0,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // SAFETY: this request writes one Winsize.
        unsafe { libc::ioctl(io::stderr().as_raw_fd(), libc::TIOCGWINSZ, &mut size) };
        let pair = openpty(&size, &settings)?;
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        Ok(Self {
            ours: pair.master,
            programs: pair.slave,
        })
    }
}

/// It has no deadline. Whatever signal comes meanwhile is the program's to act on.
pub(crate) fn run(
    words: &[String],
    variables: &[(&str, String)],
    output: OwnedFd,
) -> io::Result<Ending> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables.iter().cloned());
    command.stdin(console::input());
    command.stdout(output.try_clone()?).stderr(output);
    loader_logs::reserve_low_descriptors(&mut command)?;
    // Job schedulers send these, to have a program save its work.
    let mut requests = Signals::new([libc::SIGUSR1, libc::SIGUSR2])?;
    let stopper = requests.handle();
    let ending = interrupt::leave_to_program(|| {
        let mut child = command.spawn()?;
        drop(command);
        let pid = Pid::from_raw(child.id() as i32);
        interrupt::set_first_process(Some(pid));
        std::thread::spawn(move || {
            for number in requests.forever() {
                let _ = kill(pid, Signal::try_from(number).ok());
            }
        });
        let status = child.wait();
        interrupt::set_first_process(None);
        status.map(Ending::from)
    });
    stopper.close();
    ending.inspect(|ending| ending.log(words))
}
