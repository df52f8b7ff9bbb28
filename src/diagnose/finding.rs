//! A diagnosis in words, as reports hold it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Area;

/// The gravest comes first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Severity {
    #[default]
    Error,
    Warning,
    Info,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Finding {
    pub id: String,
    pub severity: Severity,
    pub title: String,
    #[serde(default)]
    pub evidence: Vec<String>,
    /// Best first; four at most.
    #[serde(default)]
    pub fixes: Vec<Fix>,
    /// In a health report, the row that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub area: Option<Area>,
    /// Whether `--ignore` keeps it from affecting the exit status.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
}

/// The report's format promises no more.
pub(super) const MOST_FIXES: usize = 4;

impl Finding {
    pub(crate) fn area(&self) -> Area {
        self.area.unwrap_or_else(|| Area::of_id(&self.id))
    }

    pub(crate) fn is_of_requirement(&self) -> bool {
        self.id == super::cause::CauseId::RequirementUnmet.as_str()
    }

    pub(crate) fn is_problem(&self) -> bool {
        self.severity != Severity::Info
    }

    /// It takes the place of the last fix, if there is no room.
    pub(crate) fn add_last(&mut self, fix: Fix) {
        self.fixes.truncate(MOST_FIXES - 1);
        self.fixes.push(fix);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Fix {
    pub summary: String,
    /// Shell lines, quoted and ready to paste.
    pub commands: Vec<String>,
    /// An edit to a build file or a source.
    pub snippet: Option<String>,
    /// Where the snippet goes.
    pub snippet_for: Option<String>,
    /// Whether exactly this was run here and worked.
    pub verified: bool,
    /// What was seen when it was run.
    pub proof: Option<String>,
}

impl Fix {
    /// Whether its commands or its snippet have a blank such as `<toolkit>`, which the user must fill in.
    pub(crate) fn has_blank(&self) -> bool {
        let blank = crate::base::regex!(r"<[A-Za-z][^<>\n]*>");
        self.commands
            .iter()
            .chain(&self.snippet)
            .any(|text| blank.is_match(text))
    }
}

/// A check that found nothing wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Passed {
    pub title: String,
    #[serde(default)]
    pub evidence: Vec<String>,
    /// In a health report, the row that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub area: Option<Area>,
}
