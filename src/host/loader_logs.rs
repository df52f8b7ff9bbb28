//! Where the loader writes its log for each process of a program under `run`.
//!
//! If the loader cannot open its log, it prints the log in the program's own output. So the files go
//! into /tmp, which exists after we have ended, on another node of a cluster, and for every user.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{AccessFlags, access, geteuid};

use super::Host;
use crate::base::{Path, PathBuf};

const PREFIX: &str = "cudoctor-loader-";
/// The loader's log gets a descriptor above this one. Scripts seldom name a higher one.
const LAST_RESERVED: i32 = 31;

/// It removes the logs when it is dropped.
pub(crate) struct LoaderLogs<'a> {
    host: &'a Host,
    /// This run's entry in the temporary directory.
    name: PathBuf,
    /// The loader adds a dot and each process's id to this.
    pub stem: PathBuf,
}

impl<'a> LoaderLogs<'a> {
    pub(crate) fn new(host: &'a Host) -> io::Result<Self> {
        let shared = access("/tmp", AccessFlags::W_OK).map(|()| "/tmp");
        let directory = shared.ok().or(host.var("TMPDIR")).unwrap_or("/tmp");
        // The name holds our own id, by which a later run knows that these logs are no longer needed.
        let prefix = format!("{PREFIX}{}-", std::process::id());
        let unique = tempfile::Builder::new()
            .prefix(&prefix)
            .tempfile_in(directory)?;
        let name = Path::from_path(unique.path())
            .ok_or(io::ErrorKind::InvalidFilename)?
            .to_owned();
        drop(unique);
        let stem = match geteuid().is_root() && make_shared_directory(&name).is_ok() {
            true => name.join("log"),
            false => name.clone(),
        };
        Ok(Self { host, name, stem })
    }

    /// In the order of the processes' ids, which is mostly that of their starts.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let mut files = self.host.list(self.stem.parent().unwrap_or(&self.stem));
        files.retain(|file| file.with_extension("") == self.stem);
        files.sort_by_key(|file| file.extension().and_then(|id| id.parse::<u32>().ok()));
        files
    }

    /// Whether a process that the program started is still running.
    pub(crate) fn has_living_writer(&self) -> bool {
        self.is_in_use(&self.name)
    }

    /// Whether any process has been told to write its log there.
    fn is_in_use(&self, name: &Path) -> bool {
        let names_it = |process: &PathBuf| {
            let environment = fs::read(process.join("environ")).unwrap_or_default();
            memchr::memmem::find(&environment, name.as_str().as_bytes()).is_some()
        };
        self.host
            .list_matching("/proc", |name| name.parse::<u32>().is_ok())
            .iter()
            .any(names_it)
    }
}

impl Drop for LoaderLogs<'_> {
    /// A worker that outlived an earlier run has left its logs, which go now too.
    fn drop(&mut self) {
        let directory = self.name.parent().unwrap_or(&self.name);
        for entry in self
            .host
            .list_matching(directory, |name| name.starts_with(PREFIX))
        {
            let owner = entry
                .file_name()
                .and_then(|name| name.strip_prefix(PREFIX)?.split('-').next());
            let is_running = owner.is_some_and(|id| Path::new("/proc").join(id).exists());
            let is_finished = entry.with_extension("") == self.name || !is_running;
            if is_finished && fs::remove_file(&entry).is_err() && !self.is_in_use(&entry) {
                let _ = fs::remove_dir_all(&entry);
            }
        }
    }
}

/// A process of root's may become another user and start a new program, which must then add to the
/// log that root has made. A default ACL lets everyone write each new file of this directory.
fn make_shared_directory(directory: &Path) -> io::Result<()> {
    // The kernel's form of an ACL is its version, and then a kind, the rights and an unused id for
    // the owner, the group and all others.
    let entries =
        [1_u16, 4, 32].map(|kind| [kind.to_le_bytes(), [6, 0], [255; 2], [255; 2]].concat());
    let acl = [2_u32.to_le_bytes().to_vec(), entries.concat()].concat();
    fs::create_dir(directory)?;
    xattr::set(directory, "system.posix_acl_default", &acl)
        .and_then(|()| fs::set_permissions(directory, fs::Permissions::from_mode(0o733)))
        .inspect_err(|_| drop(fs::remove_dir(directory)))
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
