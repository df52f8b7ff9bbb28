//! Works out which files the compiler reads together.

use rustc_hash::FxHashSet;

use crate::observe::sources::{Code, Headers};

/// For each file, this lists the translation units that hold it, by the index of their main file.
pub(crate) struct Units(Vec<Vec<usize>>);

impl Units {
    pub(crate) fn of(codes: &[&Code], headers: &Headers) -> Self {
        let included_by = |code: &&Code| -> Vec<usize> {
            let includes = code.includes();
            includes.iter().filter_map(|it| headers.find(it)).collect()
        };
        let includes: Vec<Vec<usize>> = codes.iter().map(included_by).collect();
        let included: FxHashSet<usize> = includes.iter().flatten().copied().collect();
        let is_main = |file: &usize| !codes[*file].file.is_header() || !included.contains(file);
        let mut units = vec![Vec::new(); codes.len()];
        for main in (0..codes.len()).filter(is_main) {
            let mut waiting = vec![main];
            while let Some(file) = waiting.pop() {
                if units[file].last() != Some(&main) {
                    units[file].push(main);
                    waiting.extend(&includes[file]);
                }
            }
        }
        Self(units)
    }

    /// Tells whether some translation unit holds both files.
    pub(crate) fn are_together(&self, one: usize, other: usize) -> bool {
        let holds_other = |main| self.0[other].binary_search(main).is_ok();
        one == other || self.0[one].iter().any(holds_other)
    }
}
