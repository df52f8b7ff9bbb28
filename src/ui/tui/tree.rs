//! Files, their members and their symbols as a list of rows, which stays quick with a million symbols.

use std::collections::BTreeSet;

use rayon::prelude::*;
use regex::Regex;

use crate::diagnose::listing::{File, Side, Symbol, SymbolStatus};
use crate::observe::binary::Role;

/// Searching fewer symbols than this costs less than handing them to another thread.
const SMALLEST_BATCH: usize = 4096;

/// Each has the index of its file, and of its symbol or its member's first symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Row {
    File(u32),
    Member(u32, u32),
    Symbol(u32, u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Shown {
    #[default]
    All,
    Missing,
    Exported,
    Device,
}

/// How the names begin that compilers, linkers and the C++ library make.
const OF_TOOLCHAIN: [&str; 16] = [
    "_",
    ".",
    "$",
    "std::",
    "void std::",
    "DW.",
    "fatbinData",
    "typeinfo ",
    "vtable ",
    "{vtable",
    "guard variable",
    "frame_dummy",
    "register_tm_clones",
    "deregister_tm_clones",
    "completed.",
    "data_start",
];

/// A file lists the compiler's own symbols first, and they are the least wanted.
fn rank(symbol: &Symbol) -> (bool, u8) {
    if symbol.role == Some(Role::Kernel) {
        return (false, 0);
    }
    let is_of_toolchain = OF_TOOLCHAIN
        .iter()
        .any(|start| symbol.readable().starts_with(start));
    let by_status = match symbol.status {
        SymbolStatus::Missing => 1,
        SymbolStatus::Exported => 2,
        SymbolStatus::Imported => 3,
        SymbolStatus::Local => 4,
    };
    (is_of_toolchain, by_status)
}

fn is_match(searcher: Option<&Regex>, symbol: &Symbol) -> bool {
    let Some(searcher) = searcher else {
        return true;
    };
    searcher.is_match(symbol.readable())
        || (symbol.demangled.is_some() && searcher.is_match(&symbol.name))
}

impl Shown {
    pub(super) fn next(self) -> Self {
        match self {
            Self::All => Self::Missing,
            Self::Missing => Self::Exported,
            Self::Exported => Self::Device,
            Self::Device => Self::All,
        }
    }

    fn admits(self, symbol: &Symbol) -> bool {
        match self {
            Self::All => true,
            Self::Missing => symbol.status == SymbolStatus::Missing,
            Self::Exported => symbol.status == SymbolStatus::Exported,
            Self::Device => symbol.side == Side::Device,
        }
    }
}

#[derive(Default)]
pub(super) struct Tree {
    pub rows: Vec<Row>,
    pub shown: Shown,
    pub matches: usize,
    folded: BTreeSet<Row>,
}

impl Tree {
    pub(super) fn rebuild(&mut self, files: &[File], searcher: Option<&Regex>) {
        self.rows.clear();
        self.matches = 0;
        // A search looks inside what is folded too.
        let unfolds_all = searcher.is_some();
        for (index, file) in (0..).zip(files) {
            let found = self.search(file, searcher);
            self.matches += found.iter().filter(|is_found| **is_found).count();
            self.rows.push(Row::File(index));
            if unfolds_all || !self.is_folded(Row::File(index)) {
                self.add_members(index, file, &found, unfolds_all);
            }
        }
    }

    /// For each of the file's symbols, whether it passes the filter and the search.
    fn search(&self, file: &File, searcher: Option<&Regex>) -> Vec<bool> {
        // Threads that share one regex contend for its cache, so each gets a clone.
        file.symbols
            .par_iter()
            .with_min_len(SMALLEST_BATCH)
            .map_with(searcher.cloned(), |searcher, symbol| {
                self.shown.admits(symbol) && is_match(searcher.as_ref(), symbol)
            })
            .collect()
    }

    fn add_members(&mut self, index: u32, file: &File, found: &[bool], unfolds_all: bool) {
        let mut start = 0;
        for member in file.symbols.chunk_by(|a, b| a.member == b.member) {
            let head = Row::Member(index, start as u32);
            let end = start + member.len();
            let mut listed: Vec<usize> = (start..end).filter(|symbol| found[*symbol]).collect();
            start = end;
            if member[0].member.is_some() && !listed.is_empty() {
                self.rows.push(head);
            }
            if unfolds_all || !self.is_folded(head) {
                listed.sort_by_cached_key(|symbol| rank(&file.symbols[*symbol]));
                let rows = listed
                    .iter()
                    .map(|symbol| Row::Symbol(index, *symbol as u32));
                self.rows.extend(rows);
            }
        }
    }

    pub(super) fn is_folded(&self, row: Row) -> bool {
        self.folded.contains(&row)
    }

    pub(super) fn toggle(&mut self, row: Row) {
        if !self.folded.remove(&row) {
            self.folded.insert(row);
        }
    }

    /// Unfolds a file and takes the filter off.
    pub(super) fn reveal(&mut self, file: usize) {
        self.shown = Shown::All;
        self.folded.retain(|row| match row {
            Row::File(index) | Row::Member(index, _) => *index as usize != file,
            Row::Symbol(..) => true,
        });
    }

    /// The row of a file's definition of `symbol`, or else of the file.
    pub(super) fn row_of(&self, files: &[File], file: usize, symbol: Option<&str>) -> usize {
        let is_it = |other: &Symbol| {
            Some(other.name.as_str()) == symbol && other.status == SymbolStatus::Exported
        };
        let place = files
            .get(file)
            .and_then(|file| file.symbols.iter().position(is_it));
        let wanted = place.map_or(Row::File(file as u32), |place| {
            Row::Symbol(file as u32, place as u32)
        });
        self.rows.iter().position(|row| *row == wanted).unwrap_or(0)
    }
}
