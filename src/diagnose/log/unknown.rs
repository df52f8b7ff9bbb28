//! A log that no rule explains: its real first error, and what a forum would ask for next.

use super::asides::Asides;
use crate::base::text::count;
use crate::diagnose::Diagnosis;
use crate::diagnose::cause::{Cause, LogUnrecognisedCase};
use crate::diagnose::context::Context;
use crate::observe::messages::{Record, Text, Tool};

/// Enough to show a fault and what follows from it.
const ERRORS_SHOWN: usize = 3;

/// Nothing if the log has no error. make and pip only say that something else failed, so they count last.
pub(super) fn failure(text: &Text) -> Option<Diagnosis> {
    let records = text.records();
    let asides = Asides::of(text);
    let counts = |it: &&Record| it.is_error() && asides.excuse(it.start).is_none();
    let (own, passed_on): (Vec<&Record>, Vec<&Record>) = records
        .iter()
        .filter(counts)
        .partition(|it| it.tool != Tool::Driver);
    let first = own
        .iter()
        .find(|it| it.tool != Tool::Other)
        .or(own.first())
        .or(passed_on.first())?;
    let case = match first.tool {
        Tool::Configure => LogUnrecognisedCase::Configure,
        Tool::Compiler => LogUnrecognisedCase::Compile,
        Tool::Linker => LogUnrecognisedCase::Link,
        Tool::Driver => LogUnrecognisedCase::OnlyTheEnd,
        Tool::Python => LogUnrecognisedCase::InPython,
        Tool::Matlab => LogUnrecognisedCase::InMatlab,
        Tool::Other => LogUnrecognisedCase::Failure,
    };
    let later = own
        .iter()
        .filter(|it| it.start != first.start)
        .take(ERRORS_SHOWN - 1);
    let cause = Cause::LogUnrecognised {
        command: first.command.map(String::from),
        file: first.file.map(String::from),
        case: Some(case),
    };
    let mut diagnosis = Diagnosis::new(cause)
        .warning()
        .because(first.message)
        .because_all(first.step.map(|step| format!("in the step: {step}")))
        .because_all(later.map(|it| it.message));
    diagnosis.context = Context::of_log(text);
    Some(diagnosis)
}

pub(super) fn nothing(text: &Text) -> Diagnosis {
    let records = text.records();
    let warning = records.iter().find(|it| it.is_warning());
    let cause = Cause::LogUnrecognised {
        command: None,
        file: None,
        case: warning.map(|_| LogUnrecognisedCase::OnlyWarnings),
    };
    let lines = count(text.lines.lines().count(), "line");
    let mut diagnosis = Diagnosis::new(cause)
        .warning()
        .because(format!("no error message in {lines}"))
        .because_all(warning.map(|it| it.message));
    diagnosis.context = Context::of_log(text);
    diagnosis
}
