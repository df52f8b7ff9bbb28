//! Finds the shell line behind a link, in a Makefile's recipes or in a script, and adds to it.

use std::cmp::Reverse;

use super::{BuildFile, Statement};
use crate::base::regex;
use crate::base::text::shell_line;
use crate::diagnose::remedy::LineEdit;
use crate::observe::command::Command;
use crate::observe::process::Hosting;

pub(super) struct LinkLine<'f> {
    pub file: &'f BuildFile,
    pub statement: Statement,
}

/// The statements that may have run this link, the likeliest first.
pub(super) fn behind<'f>(step: &Command, files: &'f [BuildFile]) -> Vec<LinkLine<'f>> {
    let statements = files.iter().flat_map(|file| {
        file.statements()
            .into_iter()
            .map(move |statement| LinkLine { file, statement })
    });
    let mut lines: Vec<(usize, LinkLine)> = statements
        .filter_map(|line| Some((line.likeness(step)?, line)))
        .collect();
    lines.sort_by_key(|(likeness, line)| {
        Reverse((line.file.path.parent() == Some(&step.directory), *likeness))
    });
    lines.into_iter().map(|(_, line)| line).collect()
}

impl LinkLine<'_> {
    /// How many words it shares with the step; nothing if it is no link, or has a flag that the step lacks.
    fn likeness(&self, step: &Command) -> Option<usize> {
        let text = self.statement.text.trim();
        // mkoctfile runs the link itself, with other words than it is given.
        if regex!(r"(?i)^[^#]*\bmkoctfile\b").is_match(text) && !text.contains(" -c ") {
            let output = step.output_path();
            let is_named = output.file_stem().is_some_and(|stem| text.contains(stem));
            return Hosting::of(&output).map(|_| usize::from(is_named));
        }
        let is_link = regex!(r"\s-o\s?\S").is_match(text)
            && !regex!(r"^(?:#|@?echo\b)|\s-(?:c|dc|dlink|ptx|cubin|fatbin|M+)(?:\s|$)")
                .is_match(text);
        let own_call = text.rsplit("&&").find(|call| call.contains(" -o"))?;
        let literal = own_call
            .split_whitespace()
            .filter(|word| !word.contains(['$', '"', '\'', '`', '\\', ')', ';']));
        let (shared, others): (Vec<&str>, Vec<&str>) =
            literal.partition(|word| step.words().any(|own| own == word));
        // An earlier cure may have added libraries or a device link's object.
        let has_other_flag = others.iter().any(|word| {
            regex!(r"^-[^olL]|\.(?:o|cu|c|cpp)$").is_match(word)
                && !word.contains('*')
                && !word.contains("device_link")
        });
        (is_link && !has_other_flag).then_some(shared.len())
    }

    /// The words go before anything that ends the call.
    pub(super) fn appending(&self, words: &str) -> LineEdit {
        let number = *self.statement.lines.end();
        let line = self.file.line(number).trim_end();
        let after_output = line.find(" -o").unwrap_or(0);
        let end = regex!(r"\s*(?:&&|\|\||;|\d?>|\||\s#)")
            .find_at(line, after_output)
            .map_or(line.len(), |end| end.start());
        self.file
            .edit(number, format!("{} {words}{}", &line[..end], &line[end..]))
    }

    /// The edits that run a device link first, and link its object. `escape` makes shell text fit the file.
    pub(super) fn with_device_link(
        &self,
        device_link: &Command,
        escape: fn(String) -> String,
    ) -> Vec<LineEdit> {
        let mut edits = vec![self.appending(&escape(shell_line([device_link.output()])))];
        let first = *self.statement.lines.start();
        let line = match edits[0].number == first {
            true => edits.remove(0).text,
            false => self.file.line(first).to_owned(),
        };
        let indent = &line[..line.len() - line.trim_start().len()];
        let call = escape(shell_line(device_link.words()));
        edits.push(self.file.edit(first, format!("{indent}{call}\n{line}")));
        edits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_go_to_the_end_of_the_link_that_ran() {
        let text = "g++ -c main.cpp -o main.o\ng++ -g main.o -o app\ng++ main.o \\\n  -o app && echo done\n";
        let files = [BuildFile::new("/work/build.sh".into(), text.into())];
        let lines = behind(&Command::from_line("g++ main.o -o app"), &files);
        let edits: Vec<(usize, String)> = lines
            .iter()
            .map(|line| line.appending("-lcudart"))
            .map(|edit| (edit.number, edit.text))
            .collect();
        assert_eq!(edits, [(4, "  -o app -lcudart && echo done".into())]);
    }
}
