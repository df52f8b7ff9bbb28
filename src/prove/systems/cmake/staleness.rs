//! What CMake's cache remembers of nvcc, where that is no longer right.

use super::{Cmake, cache};
use crate::base::Path;
use crate::diagnose::Diagnosis;
use crate::diagnose::cause::Cause;
use crate::observe::inventory::{Machine, Selection};

const NVCC_ENTRIES: [&str; 3] = [
    "CMAKE_CUDA_COMPILER",
    "CUDA_NVCC_EXECUTABLE",
    "CUDAToolkit_NVCC_EXECUTABLE",
];

impl Cmake<'_> {
    fn cached_nvcc(&self) -> Option<&str> {
        let mut values = NVCC_ENTRIES.iter().filter_map(|name| self.cache.get(name));
        values.find(|value| !value.is_empty() && !value.ends_with("NOTFOUND"))
    }

    /// The entry by which a search for nvcc is remembered as failed, unless an option has CUDA off.
    pub(crate) fn failed_search_for_cuda(&self) -> Option<String> {
        if self.cache.has_cuda_switched_off() || self.cached_nvcc().is_some() {
            return None;
        }
        NVCC_ENTRIES.iter().find_map(|name| {
            let value = self.cache.get(name).filter(|it| it.ends_with("NOTFOUND"))?;
            Some(format!(
                "{} has {name}={value}",
                self.build.join(cache::FILE)
            ))
        })
    }

    /// Whether the cache holds another nvcc than a new configure would take.
    pub(crate) fn staleness(&self, machine: &Machine, has_succeeded: bool) -> Option<Diagnosis> {
        let cached = self.cached_nvcc()?;
        let is_gone = !machine.host.exists(cached);
        // A toolkit that is only the machine's default says nothing of what the user wants.
        let current = machine
            .toolkit()
            .filter(|toolkit| is_gone || toolkit.selected_by != Some(Selection::Default))?;
        let is_current = machine
            .toolkit_of(cached.as_ref())
            .is_some_and(|toolkit| toolkit.path == current.path);
        if is_current || self.is_chosen_by_user(cached) {
            return None;
        }
        let remark = match is_gone {
            true => ", which no longer exists",
            false => "; if you chose that, nothing is wrong",
        };
        let cause = Cause::StaleCache {
            cached: Some(cached.into()),
            current: current.nvcc.as_ref().map(ToString::to_string),
            case: None,
        };
        let stale = Diagnosis::new(cause).because(format!(
            "{} names {cached}{remark}",
            self.build.join(cache::FILE)
        ));
        Some(stale.error_if(is_gone && !has_succeeded))
    }

    /// Whether the command or a build file names that nvcc, or its toolkit.
    fn is_chosen_by_user(&self, nvcc: &str) -> bool {
        let top = Path::new(nvcc)
            .ancestors()
            .nth(2)
            .filter(|top| *top != "/usr");
        let top = top.map_or(nvcc, Path::as_str);
        self.view.recipe.script.to_string().contains(nvcc)
            || self.files.iter().any(|file| file.text.contains(top))
    }
}
