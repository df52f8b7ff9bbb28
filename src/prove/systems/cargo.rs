//! How a link that Cargo runs is given further words.

use itertools::Itertools;

use super::{BuildFile, View};
use crate::base::{Path, regex};
use crate::prove::recipe::Recipe;

/// Cargo takes its flags from only one place. RUSTFLAGS would silence those of the project's own
/// configuration, so a project that has any gets a line in its build script.
pub(super) fn linking(
    view: View,
    scripts: &[BuildFile],
    words: &[String],
    recipe: &Recipe,
) -> Option<Recipe> {
    let is_in_force = recipe.variable(view.host, "RUSTFLAGS").is_some();
    let is_outranked = recipe.script.to_string().contains("RUSTFLAGS=")
        || view.host.var("CARGO_ENCODED_RUSTFLAGS").is_some();
    if !is_outranked && (is_in_force || !has_own_flags(view)) {
        let flags = words
            .iter()
            .map(|word| format!("-Clink-arg={word}"))
            .join(" ");
        return Some(recipe.changed(|recipe| recipe.append_flag(view.host, "RUSTFLAGS", &flags)));
    }
    let script = scripts
        .iter()
        .find(|file| file.path.ends_with("build.rs"))?;
    let start_of_main = regex!(r"\bfn main\(\)[^{]*\{");
    let (line, number, start) = script
        .text
        .lines()
        .zip(1..)
        .find_map(|(line, number)| Some((line, number, start_of_main.find(line)?)))?;
    let (head, rest) = line.split_at(start.end());
    let printed = |word: &String| {
        format!(
            "cargo:rustc-link-arg={}",
            word.replace('{', "{{").replace('}', "}}")
        )
    };
    let calls = words
        .iter()
        .map(|word| format!("\n    println!({:?});", printed(word)))
        .join("");
    view.edited(
        recipe,
        &[script.edit(number, format!("{head}{calls}{rest}"))],
    )
}

/// Whether a configuration file, a variable or the command gives Cargo `rustflags`.
fn has_own_flags(view: View) -> bool {
    let host = view.host;
    let home = host
        .var("CARGO_HOME")
        .map(Into::into)
        .or_else(|| Some(Path::new(host.var("HOME")?).join(".cargo")));
    let calls = view.calls();
    let above = calls
        .iter()
        .flat_map(|(_, directory)| directory.ancestors())
        .map(|it| it.join(".cargo"));
    let mut files = above
        .chain(home)
        .unique()
        .flat_map(|directory| ["config.toml", "config"].map(|name| directory.join(name)));
    files.any(|file| {
        host.read_text(file)
            .is_some_and(|text| text.contains("rustflags"))
    }) || host
        .vars()
        .keys()
        .any(|name| name.starts_with("CARGO_") && name.ends_with("_RUSTFLAGS"))
        || view.recipe.script.to_string().contains("--config")
}
