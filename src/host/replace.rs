//! Replaces a file of the user's in one step, so that a failure leaves the old one whole.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::base::Path;

pub(crate) fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let existing = path.metadata().ok();
    // Renaming would replace a device, a read-only file or a dangling link, and not write to it. It would also
    // part a file from its other names, and take it from its owner.
    let writes_in_place = match &existing {
        Some(found) => {
            !found.is_file()
                || found.permissions().readonly()
                || found.nlink() > 1
                || found.uid() != nix::unistd::geteuid().as_raw()
        }
        None => path.is_symlink(),
    };
    if writes_in_place {
        return write(&mut File::create(path)?);
    }
    let real = path
        .canonicalize_utf8()
        .unwrap_or_else(|_| Path::new(".").join(path));
    let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
    let draft = tempfile::Builder::new()
        .prefix(".cudoctor-")
        .permissions(permissions)
        .tempfile_in(real.parent().unwrap_or(&real));
    let mut draft = draft.map_err(|why| match why.kind() {
        io::ErrorKind::NotFound => io::Error::other("its directory does not exist"),
        kind => kind.into(),
    })?;
    write(draft.as_file_mut())?;
    draft
        .persist(&real)
        .map(drop)
        .map_err(|failure| failure.error)
}
