//! What the guard must protect on this machine, and the guards for trials that are not whole builds.

use crate::base::{Path, PathBuf};
use crate::host::guard::{Guard, Zone, Zones};
use crate::host::{Host, Job};
use crate::observe::inventory::{Layout, Machine, Toolkit};

/// A toolkit's own files, in a directory that it shares with other software.
const PARTS_OF_TOOLKIT: [&str; 12] = [
    "targets",
    "nvvm",
    "bin/crt",
    "bin/nvcc*",
    "bin/nvlink",
    "bin/ptxas",
    "bin/fatbinary",
    "bin/cudafe++",
    "include/cuda*",
    "lib*/libcud*",
    "lib*/libcu[bfrs]*.so.*",
    "lib*/stubs",
];

/// The zones of every machine, and the toolkits of this one.
pub(crate) fn zones_of(machine: &Machine) -> Zones {
    let mut zones = Zones::of(&machine.host);
    for toolkit in machine.toolkits() {
        for part in own_parts(&machine.host, toolkit) {
            zones.add(part, Zone::Toolkit);
        }
        // Up to CUDA 11.5 the samples came with the toolkit, and people build them there.
        zones.add(toolkit.path.join("samples"), Zone::Saved);
    }
    zones
}

/// People install their own software into a conda environment or their home, which may hold a toolkit too.
fn own_parts(host: &Host, toolkit: &Toolkit) -> Vec<PathBuf> {
    let top = &toolkit.path;
    let is_home = |home: &PathBuf| [home.clone(), home.join(".local")].contains(top);
    let is_active = host
        .var("CONDA_PREFIX")
        .and_then(|prefix| host.resolve(prefix))
        .as_ref()
        == Some(top);
    let is_environment = is_active || host.exists(top.join("bin/python"));
    if toolkit.layout == Layout::Debian && top == Path::new("/usr") {
        Vec::new()
    } else if is_environment || host.homes().iter().any(is_home) {
        let parts = PARTS_OF_TOOLKIT
            .iter()
            .flat_map(|part| host.glob_in(top, part));
        parts.collect()
    } else {
        vec![top.clone()]
    }
}

/// Runs a job that holds make's dry run, and gives what it printed. The guard skips the recipes that
/// make would really run, and takes back what `$(shell ...)` writes. Without a guard nothing is run.
pub(crate) fn dry_run(host: &Host, zones: Zones, job: Job) -> Option<String> {
    let guard = Some(Guard::taking_back(host, zones)?.for_dry_run());
    Some(Job { guard, ..job }.run().output)
}
