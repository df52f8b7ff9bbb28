//! The symbols of gcc's LTO bytecode, which its ELF symbol table leaves out.
//!
//! gcc writes them for its linker plugin: a name, a COMDAT key, and a fixed part whose first byte is the kind.

use super::Elf;

/// The kind, the visibility, an 8-byte size and a 4-byte slot.
const FIXED_PART: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BytecodeUse {
    Defines,
    DefinesWeakly,
    Needs,
    NeedsWeakly,
}

impl Elf<'_> {
    /// What is damaged, and all after it, is left out.
    pub(crate) fn bytecode_symbols(&self) -> Vec<(String, BytecodeUse)> {
        let mut symbols = Vec::new();
        for section in self
            .sections_named(|name| name.starts_with(".gnu.lto_.symtab"))
            .flatten()
        {
            let mut rest = section.bytes;
            while let Some(symbol) = take_symbol(&mut rest) {
                symbols.push(symbol);
            }
        }
        symbols
    }
}

fn take_text<'b>(bytes: &mut &'b [u8]) -> Option<&'b [u8]> {
    let (text, rest) = bytes.split_at(memchr::memchr(0, bytes)?);
    *bytes = &rest[1..];
    Some(text)
}

fn take_symbol(bytes: &mut &[u8]) -> Option<(String, BytecodeUse)> {
    let name = String::from_utf8_lossy(take_text(bytes)?).into_owned();
    let _comdat_key = take_text(bytes)?;
    let usage = match bytes.split_off(..FIXED_PART)?[0] {
        0 => BytecodeUse::Defines,
        2 => BytecodeUse::Needs,
        3 => BytecodeUse::NeedsWeakly,
        // A weak or a common definition.
        _ => BytecodeUse::DefinesWeakly,
    };
    Some((name, usage))
}
