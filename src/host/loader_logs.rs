//! Where the loader writes its log for each process of a program under `run`.
//!
//! If the loader cannot open its log, it prints the log in the program's own output. So the files go
//! directly into /tmp, which exists after we have ended, on another node of a cluster, and for every user.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{AccessFlags, access};

use super::Host;
use crate::base::{Path, PathBuf};

const PREFIX: &str = "cudoctor-loader-";
/// The loader's log gets a descriptor above this one. Scripts seldom name a higher one.
const LAST_RESERVED: i32 = 31;

/// It removes the logs when it is dropped.
pub struct LoaderLogs<'a> {
    host: &'a Host,
    /// The loader adds a dot and each process's id to this.
    pub stem: PathBuf,
}

impl<'a> LoaderLogs<'a> {
    pub fn new(host: &'a Host) -> io::Result<Self> {
        let shared = access("/tmp", AccessFlags::W_OK).map(|()| "/tmp");
        let directory = shared.ok().or(host.var("TMPDIR")).unwrap_or("/tmp");
        // The name holds our own id, by which a later run knows that these logs are no longer needed.
        let prefix = format!("{PREFIX}{}-", std::process::id());
        let unique = tempfile::Builder::new()
            .prefix(&prefix)
            .tempfile_in(directory)?;
        let stem = Path::from_path(unique.path()).ok_or(io::ErrorKind::InvalidFilename)?;
        Ok(Self {
            host,
            stem: stem.into(),
        })
    }

    /// In the order of the processes' ids, which is mostly that of their starts.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.all();
        files.retain(|file| file.with_extension("") == self.stem);
        files.sort_by_key(|file| file.extension().and_then(|id| id.parse::<u32>().ok()));
        files
    }

    fn all(&self) -> Vec<PathBuf> {
        let directory = self.stem.parent().unwrap_or(&self.stem);
        self.host
            .list_matching(directory, |name| name.starts_with(PREFIX))
    }

    /// Whether a process that the program started is still running.
    pub fn has_living_writer(&self) -> bool {
        let is_ours = |process: &PathBuf| {
            let environment = fs::read(process.join("environ")).unwrap_or_default();
            memchr::memmem::find(&environment, self.stem.as_str().as_bytes()).is_some()
        };
        self.host
            .list_matching("/proc", |name| name.parse::<u32>().is_ok())
            .iter()
            .any(is_ours)
    }
}

impl Drop for LoaderLogs<'_> {
    /// A worker that outlived an earlier run has left its logs, which go now too.
    fn drop(&mut self) {
        let is_needed = |file: &PathBuf| {
            let owner = file
                .file_name()
                .and_then(|name| name.strip_prefix(PREFIX)?.split('-').next());
            file.with_extension("") != self.stem
                && owner.is_some_and(|id| Path::new("/proc").join(id).exists())
        };
        for file in self.all().iter().filter(|file| !is_needed(file)) {
            let _ = fs::remove_file(file);
        }
    }
}

/// The loader keeps its log open under the lowest free descriptor, and writes to that number until
/// the process ends. A script's `exec 3>results` would take it over. So the program inherits a
/// placeholder, which can be neither read nor written, for each low descriptor that it would not have.
pub(super) fn reserve_low_descriptors(command: &mut Command) -> io::Result<()> {
    let placeholder = File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open("/dev/null")?;
    // While these are open, the pipe by which a failed start is reported gets a high number and is not replaced.
    let spacers: Vec<File> = std::iter::repeat_with(|| placeholder.try_clone())
        .map_while(Result::ok)
        .take_while(|file| file.as_raw_fd() <= LAST_RESERVED)
        .collect();
    let reserve = move || {
        let _ = &spacers;
        for number in 3..=LAST_RESERVED {
            // SAFETY: these calls touch no memory. Those of our descriptors that they replace would be closed at exec.
            unsafe {
                if libc::fcntl(number, libc::F_GETFD) != 0 {
                    libc::dup2(placeholder.as_raw_fd(), number);
                    libc::fcntl(number, libc::F_SETFD, 0);
                }
            }
        }
        Ok(())
    };
    // SAFETY: fcntl and dup2 are async-signal-safe.
    unsafe { command.pre_exec(reserve) };
    Ok(())
}
