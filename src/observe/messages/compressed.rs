//! Text that was compressed, as rotated logs and the downloads of CI services are.

/// How a file begins, its format, and the command that prints what it holds.
const FORMATS: [(&[u8], &str, &str); 6] = [
    (b"\x1f\x8b", "gzip", "zcat"),
    (b"\xfd7zXZ", "xz", "xzcat"),
    (b"\x28\xb5\x2f\xfd", "zstd", "zstdcat"),
    (b"BZh", "bzip2", "bzcat"),
    (b"\x04\x22\x4d\x18", "lz4", "lz4cat"),
    (b"PK\x03\x04", "zip", "unzip -p"),
];

#[derive(Debug, thiserror::Error)]
#[error(
    "it is compressed with {format}; pipe it in with `{printer} FILE |`, and give - as its name"
)]
pub(crate) struct Compressed {
    format: &'static str,
    printer: &'static str,
}

pub(crate) fn refuse_compressed(start: &[u8]) -> Result<(), Compressed> {
    match FORMATS.iter().find(|(magic, ..)| start.starts_with(magic)) {
        Some(&(_, format, printer)) => Err(Compressed { format, printer }),
        None => Ok(()),
    }
}
