//! The overview of a health report: a verdict in one sentence, and a row for each area.

mod gpu_coder;
mod rows;
mod verdict;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::Report;
use crate::diagnose::{Area, Finding, Severity};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Summary {
    /// Whether CUDA works on this machine, in one sentence.
    pub verdict: String,
    pub areas: Vec<AreaRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct AreaRow {
    pub id: Area,
    pub status: AreaStatus,
    /// What the machine has of it, with the versions.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum AreaStatus {
    Ok,
    Warning,
    Error,
    /// It could not be checked.
    Unknown,
    /// It is not installed, and that is no fault.
    Absent,
}

impl Summary {
    /// Nothing for a report without an inventory. It needs only what JSON keeps, so older reports get one too.
    pub(crate) fn of(report: &Report) -> Option<Self> {
        let inventory = report.inventory.as_ref()?;
        let row = |area: &Area| {
            let (status, text) = rows::of(*area, inventory, report);
            // A finding outranks what the inventory alone suggests, so that no row contradicts one.
            let status = match report.findings_in(*area).map(|it| it.severity).min() {
                Some(Severity::Error) => AreaStatus::Error,
                Some(Severity::Warning) if status != AreaStatus::Error => AreaStatus::Warning,
                _ => status,
            };
            AreaRow {
                id: *area,
                status,
                text,
            }
        };
        Some(Self {
            verdict: verdict::of(inventory, report),
            areas: Area::VARIANTS.iter().map(row).collect(),
        })
    }

    /// The rows that are worth their room. Most machines have neither Docker nor MATLAB.
    pub(crate) fn shown(&self) -> impl Iterator<Item = &AreaRow> {
        self.areas.iter().filter(|row| {
            row.status != AreaStatus::Absent
                || !matches!(row.id, Area::Containers | Area::Matlab)
                || row.text != rows::NOT_INSTALLED
        })
    }
}

impl Report {
    pub(crate) fn findings_in(&self, area: Area) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |it| it.area() == area)
    }

    /// The errors of the machine itself. A requirement that is not met breaks nothing.
    fn errors_in(&self, area: Area) -> impl Iterator<Item = &Finding> {
        self.findings_in(area)
            .filter(|it| it.severity == Severity::Error && !it.is_of_requirement())
    }

    fn has_error_in(&self, areas: &[Area]) -> bool {
        areas
            .iter()
            .any(|area| self.errors_in(*area).next().is_some())
    }
}
