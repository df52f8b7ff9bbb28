//! Where `scripts/tools` has put the toolkits.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
    let answer = Command::new(super::in_project("scripts/tools"))
        .arg("--where")
        .output()
        .unwrap();
    String::from_utf8(answer.stdout).unwrap().trim().into()
});

const TOOLKITS: [(u32, &str, &str); 3] = [
    (13, "wheels/nvidia/cu13", "lib"),
    (12, "cuda12", "targets/x86_64-linux/lib"),
    (11, "cuda11", "lib64"),
];

pub(crate) fn cache() -> &'static Path {
    &CACHE
}

pub(crate) fn toolkit(major: u32) -> PathBuf {
    let top = CACHE.join(TOOLKITS.iter().find(|(own, ..)| *own == major).unwrap().1);
    assert!(
        top.exists(),
        "CUDA {major} is not installed; run the tests with tests/run, or .ci/run for all"
    );
    top
}

pub(crate) fn variables() -> Vec<(String, String)> {
    let mut variables = vec![(
        "CUOBJDUMP".into(),
        CACHE.join("cuda12/bin/cuobjdump").display().to_string(),
    )];
    let mut tops = Vec::new();
    for (major, top, libraries) in TOOLKITS {
        let top = CACHE.join(top);
        variables.push((
            format!("NVCC{major}"),
            top.join("bin/nvcc").display().to_string(),
        ));
        variables.push((
            format!("LIB{major}"),
            top.join(libraries).display().to_string(),
        ));
        if top.exists() {
            tops.push(top.display().to_string());
        }
    }
    variables.push(("CUDOCTOR_TOOLKITS".into(), tops.join(":")));
    variables
}
