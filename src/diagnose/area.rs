//! The parts of a machine that the health report has a row for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Area {
    Board,
    Driver,
    Toolkit,
    Compiler,
    Libraries,
    Python,
    Containers,
    Matlab,
    Probes,
}

/// The first row whose text begins a finding's id gives its area.
const BY_ID: [(&str, Area); 15] = [
    ("driver.container-runtime", Area::Containers),
    ("jetson.ssh-environment", Area::Matlab),
    ("jetson.l4t-mismatch", Area::Toolkit),
    ("jetson.", Area::Board),
    ("system.", Area::Board),
    ("driver.", Area::Driver),
    ("gpu.", Area::Driver),
    ("toolkit.", Area::Toolkit),
    ("arch.", Area::Toolkit),
    ("compiler.", Area::Compiler),
    ("cudnn.", Area::Libraries),
    ("tensorrt.", Area::Libraries),
    ("loader.", Area::Libraries),
    ("python.", Area::Python),
    ("matlab.", Area::Matlab),
];

impl Area {
    /// For a finding that names no area, because it comes from a probe's output or from an older report.
    pub(crate) fn of_id(id: &str) -> Self {
        let row = BY_ID.iter().find(|(start, _)| id.starts_with(start));
        row.map_or(Self::Probes, |(_, area)| *area)
    }
}
