//! How the run in a log ended. What it looked for in vain, and then did without, is no error.

use crate::base::regex;
use crate::diagnose::cause::CauseId;
use crate::diagnose::{Diagnosis, Severity, signatures};
use crate::observe::messages::{self, Text};

/// What a build or a program may look for and go on without. Any other fault harms even a run that ends well.
const MAY_BE_OPTIONAL: [CauseId; 9] = [
    CauseId::ToolkitNotFound,
    CauseId::ToolkitNotOnPath,
    CauseId::HeaderNotFound,
    CauseId::LibraryNotFound,
    CauseId::LoaderLibraryNotFound,
    CauseId::DriverMissing,
    CauseId::MissingInContainer,
    CauseId::DriverTooOld,
    CauseId::PythonCpuBuild,
];

/// The line that says that the run succeeded, if nothing stopped it and no complaint follows.
pub(super) fn final_success(text: &Text) -> Option<&str> {
    let stopped = regex!(concat!(
        r"\*\*\* |CMake Error|errors occurred|FAILED|build stopped|Traceback|configure: error",
        r"|error while loading shared|(?:exit (?:code|status):?|returned) [1-9]|NOT complete"
    ));
    let succeeded = regex!(concat!(
        r"(?m)^.*(?:Built target|Build files have been written|config\.status: creating",
        r"|(?i:(?:completed|finished|built) successfully|build (?:succeeded|successful))",
        r"|Successfully (?:built|installed|tagged)|Finished .* target\(s\)|Build targets in project",
        r"|Result = PASS|100% tests passed|[0-9]+ passed.* in [0-9]|\[ +PASSED +\]|Test PASSED",
        r"|(?i:exit(?:ed with)? (?:code|status):? 0$)).*$"
    ));
    if stopped.is_match(&text.lines) {
        return None;
    }
    let line = succeeded.find_iter(&text.lines).last()?;
    let rest = Text::new(&text.lines[line.start()..]);
    let is_quiet_after = messages::first_errors(&rest, 1).is_empty()
        && signatures::recognise(&rest).is_empty()
        && messages::undefined(&rest).is_empty();
    is_quiet_after.then(|| line.as_str().trim())
}

/// Makes a warning of an error that the run outlived.
pub(super) fn excuse(diagnosis: &mut Diagnosis, success: &str) {
    if diagnosis.is_error() && MAY_BE_OPTIONAL.contains(&diagnosis.id()) {
        diagnosis.severity = Severity::Warning;
        diagnosis.evidence.push(format!(
            "this matters only if CUDA was wanted, as the run went on without it: {success}"
        ));
    }
}
