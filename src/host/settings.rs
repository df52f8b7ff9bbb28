//! Lines of the shell that the user has accepted while cudoctor runs.
//!
//! A start-up file is read only by new shells. So that the next check sees what those will, these lines are also
//! applied to the environment that cudoctor looks at and gives to its children.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::RwLock;

use crate::base::regex;

/// Each variable with its new value.
type Changes = BTreeMap<String, String>;

static CHANGES: RwLock<Changes> = RwLock::new(BTreeMap::new());

pub(super) fn changes() -> Changes {
    CHANGES.read().expect("a sound lock").clone()
}

/// From now on, the environment is the one that cudoctor was started with, after these `export` lines.
pub(crate) fn apply(lines: &[String]) -> std::io::Result<()> {
    let script = lines.join("\n");
    let printed = Command::new("/bin/sh")
        .args(["-c", &format!("{script}\nexec /usr/bin/env -0")])
        .output()?
        .stdout;
    let printed = String::from_utf8_lossy(&printed);
    let after: BTreeMap<&str, &str> = printed
        .split('\0')
        .filter_map(|it| it.split_once('='))
        .collect();
    let names = regex!(r"(?m)^export (\w+)").captures_iter(&script);
    let with_value = |name: &str| Some((name.to_owned(), after.get(name)?.to_string()));
    *CHANGES.write().expect("a sound lock") =
        names.filter_map(|found| with_value(&found[1])).collect();
    Ok(())
}
