//! A diagnosis in words, as reports hold it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Finding {
    pub id: String,
    pub severity: Severity,
    pub title: String,
    #[serde(default)]
    pub evidence: Vec<String>,
    /// Best first; four at most.
    #[serde(default)]
    pub fixes: Vec<Fix>,
}

/// The report's format promises no more.
pub(super) const MOST_FIXES: usize = 4;

impl Finding {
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

/// A check that found nothing wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Passed {
    pub title: String,
    #[serde(default)]
    pub evidence: Vec<String>,
}
