//! What differs between two reports.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Report;
use crate::diagnose::Finding;
use crate::observe::inventory::Inventory;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Comparison {
    pub a: String,
    pub b: String,
    /// What can matter most comes first.
    pub differences: Vec<Difference>,
    /// The findings of B that A lacks.
    pub came: Vec<Finding>,
    pub went: Vec<Finding>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Difference {
    pub what: String,
    pub a: Option<String>,
    pub b: Option<String>,
    /// Why code that works on one may not on the other.
    pub matters: Option<String>,
}

fn listed<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> Option<String> {
    Some(items.into_iter().join(", ")).filter(|list| !list.is_empty())
}

/// One thing in which two machines can differ.
struct Aspect {
    what: &'static str,
    read: fn(&Inventory) -> Option<String>,
    /// Why code that works on one may not on the other.
    matters: Option<&'static str>,
}

const ASPECTS: [Aspect; 17] = [
    Aspect {
        what: "CPU",
        read: |inventory| inventory.system.architecture.clone(),
        matters: Some("objects and libraries must be rebuilt"),
    },
    Aspect {
        what: "compute capability",
        read: capabilities,
        matters: Some("each needs its own -arch"),
    },
    Aspect {
        what: "toolkit",
        read: toolkit,
        matters: Some("APIs, targets and cudadevrt differ"),
    },
    Aspect {
        what: "compiler",
        read: |inventory| inventory.host_compiler().map(|tool| tool.label()),
        matters: Some("nvcc accepts only some versions"),
    },
    Aspect {
        what: "board",
        read: board,
        matters: None,
    },
    Aspect {
        what: "CUDA that the driver supports",
        read: |inventory| listed(&inventory.driver.cuda),
        matters: Some("newer code does not run on an older driver"),
    },
    Aspect {
        what: "glibc",
        read: |inventory| listed(&inventory.system.glibc),
        matters: Some("a program needs the glibc that it was built with, or a later one"),
    },
    Aspect {
        what: "MATLAB",
        read: |inventory| listed(inventory.matlab.iter().map(|matlab| &matlab.release)),
        matters: Some("each release wants its own CUDA and gcc"),
    },
    Aspect {
        what: "cuDNN, TensorRT and NCCL",
        read: addons,
        matters: None,
    },
    Aspect {
        what: "L4T",
        read: |inventory| listed(&inventory.board.l4t),
        matters: None,
    },
    Aspect {
        what: "JetPack",
        read: |inventory| inventory.board.jetpack.clone(),
        matters: None,
    },
    Aspect {
        what: "GPU",
        read: |inventory| listed(inventory.gpus.iter().map(|gpu| &gpu.name)),
        matters: None,
    },
    Aspect {
        what: "driver",
        read: |inventory| listed(&inventory.driver.version),
        matters: None,
    },
    Aspect {
        what: "system",
        read: |inventory| inventory.system.os.clone(),
        matters: None,
    },
    Aspect {
        what: "other toolkits",
        read: other_toolkits,
        matters: None,
    },
    Aspect {
        what: "linkers and build tools",
        read: |inventory| listed(inventory.tools.iter().map(|tool| tool.label())),
        matters: None,
    },
    Aspect {
        what: "PyTorch and OpenCV",
        read: frameworks,
        matters: None,
    },
];

fn with_version(name: &str, version: Option<impl std::fmt::Display>) -> String {
    match version {
        Some(version) => format!("{name} {version}"),
        None => format!("{name} "),
    }
}

fn capabilities(inventory: &Inventory) -> Option<String> {
    let gpus = inventory.gpus.iter();
    listed(gpus.filter_map(|gpu| gpu.compute_capability).dedup())
}

fn toolkit(inventory: &Inventory) -> Option<String> {
    Some(with_version("CUDA", inventory.toolkit()?.version.as_ref()))
}

fn board(inventory: &Inventory) -> Option<String> {
    let board = &inventory.board;
    listed([board.name.clone().unwrap_or(board.kind.to_string())])
}

fn addons(inventory: &Inventory) -> Option<String> {
    let addons = inventory.libraries.iter();
    listed(addons.map(|addon| with_version(&addon.name, addon.version.as_ref())))
}

fn other_toolkits(inventory: &Inventory) -> Option<String> {
    let others = inventory.toolkits.iter().filter(|toolkit| !toolkit.in_use);
    listed(others.map(|toolkit| toolkit.label()))
}

fn frameworks(inventory: &Inventory) -> Option<String> {
    let frameworks = inventory.frameworks.iter();
    listed(frameworks.map(|found| with_version(&found.name, found.version.as_ref())))
}

pub(crate) fn compare((name_a, a): (&str, &Report), (name_b, b): (&str, &Report)) -> Comparison {
    let mut comparison = Comparison {
        a: name_a.into(),
        b: name_b.into(),
        differences: Vec::new(),
        came: findings_only_in(b, a),
        went: findings_only_in(a, b),
    };
    comparison.add_machines(a, b);
    comparison.add_python(a, b);
    comparison.add_probes(a, b);
    comparison.add_variables(a, b);
    comparison
}

/// Python, each of NVIDIA's wheels, and the CUDA that each package was built for.
fn python_parts(report: &Report) -> Option<BTreeMap<String, String>> {
    let inventory = report.inventory.as_ref()?;
    let python = inventory.python.as_ref()?;
    let mut parts = python.wheels.clone();
    parts.extend(
        python
            .version
            .iter()
            .map(|it| ("Python".into(), it.to_string())),
    );
    for framework in &inventory.frameworks {
        let what = format!("the CUDA of {}", framework.name);
        parts.extend(
            framework
                .cuda
                .iter()
                .map(|it| (what.clone(), it.to_string())),
        );
    }
    Some(parts)
}

impl Comparison {
    fn add_python(&mut self, a: &Report, b: &Report) {
        let Some((a, b)) = python_parts(a).zip(python_parts(b)) else {
            return;
        };
        for what in a.keys().chain(b.keys()).unique() {
            self.add_if_different(what, a.get(what).cloned(), b.get(what).cloned(), None);
        }
    }

    fn add_if_different(
        &mut self,
        what: &str,
        a: Option<String>,
        b: Option<String>,
        matters: Option<&str>,
    ) {
        if a != b {
            self.differences.push(Difference {
                what: what.into(),
                a,
                b,
                matters: matters.map(String::from),
            });
        }
    }

    fn add_machines(&mut self, a: &Report, b: &Report) {
        for aspect in &ASPECTS {
            let value = |report: &Report| report.inventory.as_ref().and_then(aspect.read);
            self.add_if_different(aspect.what, value(a), value(b), aspect.matters);
        }
    }

    fn add_probes(&mut self, a: &Report, b: &Report) {
        let (Some(a), Some(b)) = (&a.probes, &b.probes) else {
            return;
        };
        for name in a.iter().chain(b).map(|probe| &probe.name).unique() {
            let [in_a, in_b] = [a, b].map(|probes| {
                let probe = probes.iter().find(|probe| probe.name == *name)?;
                Some(probe.status.to_string())
            });
            self.add_if_different(&format!("probe {name}"), in_a, in_b, None);
        }
    }

    fn add_variables(&mut self, a: &Report, b: &Report) {
        let (Some(a), Some(b)) = (&a.inventory, &b.inventory) else {
            return;
        };
        // A machine that was read under a root has no environment to compare.
        if !a.is_live() || !b.is_live() {
            return;
        }
        for name in a.environment.keys().chain(b.environment.keys()).unique() {
            let value = |inventory: &Inventory| inventory.var(name).map(String::from);
            self.add_if_different(name, value(a), value(b), None);
        }
    }
}

fn findings_only_in(one: &Report, other: &Report) -> Vec<Finding> {
    let is_in_other = |finding: &Finding| {
        other
            .findings
            .iter()
            .any(|twin| twin.id == finding.id && twin.severity == finding.severity)
    };
    one.findings
        .iter()
        .filter(|finding| !is_in_other(finding))
        .cloned()
        .collect()
}
