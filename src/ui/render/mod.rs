//! A report as text, JSON or Markdown.

mod details;
mod line;
pub(crate) mod machine;
mod markdown;
pub(crate) mod parts;
mod paths;
pub(crate) mod symbols;
mod text;

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;

pub(crate) use line::{Ink, Line};

use crate::base::Path;
use crate::report::{Document, Redactor, Report};

/// The size of a pipe's buffer, so that a long listing takes few system calls.
const BUFFER_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
    Markdown,
}

impl Format {
    pub(crate) fn of_file(path: &Path) -> Self {
        match path.extension().map(str::to_lowercase).as_deref() {
            Some("json") => Self::Json,
            Some("md" | "markdown") => Self::Markdown,
            _ => Self::Text,
        }
    }
}

/// How reports are written, whatever their format.
#[derive(Clone, Default)]
pub(crate) struct Writer {
    /// Unless the user says, only Markdown is redacted.
    pub redacts: Option<bool>,
    pub redactor: Redactor,
    pub has_colour: bool,
}

impl Writer {
    pub(crate) fn write(
        &self,
        out: &mut dyn Write,
        document: &Document,
        format: Format,
    ) -> io::Result<()> {
        let is_redacted =
            self.redacts.unwrap_or(format == Format::Markdown) && document.report.checks.is_none();
        let redactor = is_redacted.then_some(&self.redactor);
        let whole = || match redactor {
            Some(redactor) => redactor.redact(document).map(Cow::Owned),
            None => Ok(Cow::Borrowed(document)),
        };
        let mut out = BufWriter::with_capacity(BUFFER_SIZE, out);
        match format {
            Format::Text => text::write(&mut out, &whole()?.report, self.has_colour)?,
            Format::Json => whole()?.write_json(&mut out)?,
            Format::Markdown => markdown::write(&mut out, &document.report, redactor)?,
        }
        out.flush()
    }

    /// What is worth keeping of a report that has been seen in the TUI.
    pub(crate) fn write_findings(&self, out: &mut dyn Write, report: &Report) -> io::Result<()> {
        let mut document = Document::from(report.without_files());
        if self.redacts == Some(true) {
            document = self.redactor.redact(&document)?;
        }
        text::write_findings(out, &document.report, self.has_colour)
    }

    /// Replaces the file in one step, so that a failure leaves an existing one intact.
    pub(crate) fn save(&self, path: &Path, document: &Document, format: Format) -> io::Result<()> {
        let plain = Self {
            has_colour: false,
            ..self.clone()
        };
        let existing = path.metadata().ok();
        // Renaming would replace a device, a read-only file or a dangling link, not write to it.
        let writes_in_place = match &existing {
            Some(found) => !found.is_file() || found.permissions().readonly(),
            None => path.is_symlink(),
        };
        if writes_in_place {
            return plain.write(&mut std::fs::File::create(path)?, document, format);
        }
        let real = path
            .canonicalize_utf8()
            .unwrap_or_else(|_| Path::new(".").join(path));
        let permissions = existing.map_or(std::fs::Permissions::from_mode(0o666), |found| {
            found.permissions()
        });
        let draft = tempfile::Builder::new()
            .prefix(".cudoctor-")
            .permissions(permissions)
            .tempfile_in(real.parent().unwrap_or(&real));
        let mut draft = draft.map_err(|why| match why.kind() {
            io::ErrorKind::NotFound => io::Error::other("its directory does not exist"),
            kind => kind.into(),
        })?;
        plain.write(draft.as_file_mut(), document, format)?;
        draft
            .persist(&real)
            .map(drop)
            .map_err(|failure| failure.error)
    }
}
