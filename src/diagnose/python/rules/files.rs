//! Files that one wheel overwrote or deleted from another.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{NAMES_SHOWN, for_wheel, pins, short};
use crate::base::Path;
use crate::base::text::some_of;
use crate::diagnose::cause::{Cause, WheelConflictCase};
use crate::diagnose::python::facts::{Imported, PythonFacts};
use crate::diagnose::remedy::{Change, WheelChange};
use crate::diagnose::{Diagnosis, Severity};
use crate::observe::python::{Distribution, NativeFile, Package, table};

/// Wheels that list different files under the same paths.
struct Clash<'a> {
    wheels: Vec<&'a Distribution>,
    files: Vec<&'a Path>,
    /// The one that the files on disk came from.
    winner: &'a Distribution,
}

impl<'a> Clash<'a> {
    fn around(facts: &PythonFacts<'a>, wheel: &'a Distribution) -> Option<Self> {
        let environment = facts.environment;
        let differs = |file: &&NativeFile| {
            let owners = environment.owners(&file.path).into_iter();
            let sizes = owners.filter_map(|owner| owner.file(&file.path)?.recorded_size);
            file.size.is_some() && !sizes.into_iter().all_equal()
        };
        let files = wheel.files.iter().filter(differs);
        let files = files.map(|file| file.path.as_path()).collect_vec();
        let owners = files.iter().flat_map(|file| environment.owners(file));
        Some(Self {
            winner: environment.owner(files.first()?)?,
            wheels: owners.unique_by(|owner| &owner.record).collect(),
            files,
        })
    }

    fn diagnosis(&self, facts: &PythonFacts, wanted: &Distribution) -> Diagnosis {
        let others = self.wheels.iter().copied().filter(|it| *it != wanted);
        let (other, case) = match self.winner == wanted {
            true => (others.clone().join(", "), Some(WheelConflictCase::Leftover)),
            false => (self.winner.to_string(), None),
        };
        let files = self.files.iter().map(|file| short(facts, file));
        let mut diagnosis = Diagnosis::new(Cause::WheelConflict {
            package: Some(wanted.to_string()),
            other: Some(other),
            file: None,
            case,
        })
        .because(format!("each lists {}", some_of(files, NAMES_SHOWN)))
        .because(format!("what is on disk is from {}", self.winner));
        for wheel in &self.wheels {
            if let Some((package, pin)) = facts.required_by(&wheel.name) {
                diagnosis = diagnosis.because(format!("{package} needs {pin}"));
            }
        }
        diagnosis.remedy(restore(facts, wanted, others))
    }
}

/// Uninstalling the others deletes the shared files, so the wanted one is installed after that.
fn restore<'a>(
    facts: &PythonFacts,
    wanted: &Distribution,
    others: impl Iterator<Item = &'a Distribution>,
) -> Change {
    let pin = facts.required_by(&wanted.name).map(|(_, pin)| pin);
    let unmet = pin.filter(|pin| !pin.is_met_by(&wanted.version));
    let change = WheelChange {
        uninstall: others.map(Distribution::exactly).collect(),
        reinstall: vec![unmet.map_or(wanted.exactly(), |pin| pin.to_string())],
        index: super::torch::index_of(wanted),
        ..WheelChange::default()
    };
    for_wheel(Some(wanted), change)
}

/// Among wheels that share files, the one that the environment has most use for.
fn most_wanted<'a>(
    facts: &PythonFacts,
    package: Option<&Package>,
    wheels: &[&'a Distribution],
    is_usable: impl Fn(&Distribution) -> bool,
) -> &'a Distribution {
    let packages = &facts.environment.packages;
    let merits = |wheel: &&&Distribution| {
        let mut askers = packages.iter();
        (
            facts.required_by(&wheel.name).map(|(by, _)| by.is_torch()),
            askers.any(|it| facts.pin(it, &wheel.name).is_some()),
            wheel.cuda_in_name().is_some() && wheel.cuda_in_name() == facts.cuda_at_hand(),
            is_usable(wheel),
            package.map(|package| Reverse(package.row.rank_of(&wheel.name))),
            wheel.files.iter().all(NativeFile::is_intact),
        )
    };
    wheels
        .iter()
        .max_by_key(merits)
        .expect("two wheels or more")
}

/// The package's own wheels, and NVIDIA's that it takes a library from or would.
fn wheels_used_by<'a>(facts: &PythonFacts<'a>, import: &Imported) -> Vec<&'a Distribution> {
    let environment = facts.environment;
    let own = environment.distributions.iter();
    let own = own.filter(|wheel| import.package.comprises(wheel));
    let loaded = import.libraries.iter().filter_map(|it| it.path.as_deref());
    let loaded = loaded.flat_map(|path| environment.owners(path));
    let missed = import.missing.iter();
    let missed = missed.flat_map(|it| environment.files_named(&it.library.name));
    let nvidias = loaded.chain(missed.map(|(wheel, _)| wheel));
    let all = own.chain(nvidias.filter(|wheel| wheel.is_nvidias()));
    all.unique_by(|wheel| &wheel.record).collect()
}

pub(crate) fn check(facts: &PythonFacts, import: &Imported) -> Vec<Diagnosis> {
    let wheels = wheels_used_by(facts, import);
    let clashes = wheels
        .iter()
        .filter_map(|wheel| Clash::around(facts, wheel));
    let clashes = clashes.unique_by(|clash| &clash.winner.record);
    let overwritten = clashes.map(|clash| overwritten(facts, import, &clash));
    let lost = wheels.iter().filter_map(|wheel| lost(facts, import, wheel));
    lost.chain(overwritten).collect()
}

fn overwritten(facts: &PythonFacts, import: &Imported, clash: &Clash) -> Diagnosis {
    let package = import.package;
    let is_of_builds = !clash.winner.is_nvidias();
    let is_hit = match is_of_builds {
        true => import.has_fault() || package.row.cpu_builds.contains(&clash.winner.name),
        false => is_hit_by(facts, import, clash.winner),
    };
    // A build with CUDA that only lacks its libraries is still the one to keep.
    let is_hopeless = is_of_builds && is_hit && package.has_cuda != Some(true);
    let is_usable = |wheel: &Distribution| wheel != clash.winner || !is_hopeless;
    let wanted = most_wanted(facts, Some(package), &clash.wheels, is_usable);
    let has_one_version = clash.wheels.iter().map(|it| &it.version).all_equal();
    let severity = if wanted != clash.winner && is_hit {
        Severity::Error
    } else if is_of_builds && has_one_version && package.has_cuda != Some(true) {
        Severity::Info
    } else if is_of_builds || wanted != clash.winner {
        Severity::Warning
    } else {
        Severity::Info
    };
    let lacks = import.lacks.iter().take(1).filter(|_| is_hit);
    let seen = lacks.map(|lack| super::lacking::describe(facts, lack));
    clash
        .diagnosis(facts, wanted)
        .severity(severity)
        .because_all(seen)
}

/// Whether the import fails on a file of this wheel.
fn is_hit_by(facts: &PythonFacts, import: &Imported, wheel: &Distribution) -> bool {
    let is_its = |file: &Path| facts.environment.owner(file) == Some(wheel);
    let mut lacks = import.lacks.iter();
    let mut missing = import.missing.iter();
    let mut refused = pins::refusals(facts, import).into_iter();
    lacks.any(|lack| lack.library.as_deref().is_some_and(is_its) || is_its(&lack.needed_by))
        || missing.any(|it| is_its(it.library.needed_by.as_ref()))
        || refused.any(|refusal| is_its(&refusal.file))
}

/// Images are often slimmed by hand, so only a file that the import needs counts.
fn lost(facts: &PythonFacts, import: &Imported, wheel: &Distribution) -> Option<Diagnosis> {
    let package = import.package;
    let is_missed = |file: &NativeFile| {
        let mut names = import.missing.iter().map(|it| it.library.name.as_str());
        names.any(|name| name == file.name() || name == file.path)
    };
    let is_entry = |file: &NativeFile| {
        let mut patterns = package
            .row
            .at_import
            .iter()
            .chain(&package.row.at_first_use);
        let is_module = !file.name().starts_with("lib") && !wheel.is_nvidias();
        is_module || patterns.any(|it| table::matches(it, &short(facts, &file.path)))
    };
    let is_lost = |file: &&NativeFile| match file.size {
        None => is_missed(file) || (package.comprises(wheel) && is_entry(file)),
        Some(_) => {
            is_missed(file)
                && !facts
                    .environment
                    .owner(&file.path)
                    .is_some_and(|it| it.file(&file.path).is_some_and(NativeFile::is_intact))
        }
    };
    let file = wheel.files.iter().find(is_lost)?;
    let owners = facts.environment.owners(&file.path);
    let wanted = most_wanted(facts, Some(package), &owners, |_| true);
    let (case, seen) = match file.size {
        None => (
            WheelConflictCase::Deleted,
            "uninstalling another wheel with the same files deletes it",
        ),
        Some(_) => (
            WheelConflictCase::Damaged,
            "its size is not the one recorded, as after a full disk",
        ),
    };
    let diagnosis = Diagnosis::new(Cause::WheelConflict {
        package: Some(wanted.to_string()),
        other: None,
        file: Some(file.name().into()),
        case: Some(case),
    });
    let others = owners.iter().copied().filter(|owner| *owner != wanted);
    Some(
        diagnosis
            .because(format!("{package} needs {}", file.path))
            .because(seen)
            .remedy(restore(facts, wanted, others)),
    )
}

/// Clashes among NVIDIA's wheels that no package here was seen to use.
pub(crate) fn unused(facts: &PythonFacts) -> Vec<Diagnosis> {
    let imports = facts.imports.iter();
    let used = imports
        .flat_map(|it| wheels_used_by(facts, it))
        .collect_vec();
    let wheels = facts.environment.nvidia_wheels();
    let unused = wheels.filter(|wheel| !used.iter().any(|it| it.record == wheel.record));
    let clashes = unused.filter_map(|wheel| Clash::around(facts, wheel));
    let describe = |clash: Clash| {
        let wanted = most_wanted(facts, None, &clash.wheels, |_| true);
        clash.diagnosis(facts, wanted).severity(Severity::Info)
    };
    clashes.map(describe).collect()
}

#[cfg(test)]
mod tests {
    use crate::diagnose::python::testing::TestPython;
    use crate::observe::python::Stage;

    const NCCL: &str = "nvidia/nccl/lib/libnccl.so.2";

    fn torch_with_nccl() -> TestPython {
        let python = TestPython::torch("2.5.1", "12.4").requiring("nvidia-nccl-cu12==2.21.5");
        python.wheel("nvidia-nccl-cu12 2.21.5").holding(NCCL)
    }

    #[test]
    fn an_overwritten_wheel_is_installed_again_after_the_other_is_gone() {
        assert!(torch_with_nccl().loading(NCCL).is_healthy());
        let python = torch_with_nccl()
            .wheel("nvidia-nccl-cu11 2.14.3")
            .holding(NCCL);
        let remedy = "pip uninstall -y nvidia-nccl-cu11; pip install --force-reinstall --no-deps nvidia-nccl-cu12==2.21.5";
        assert_eq!(
            python.clone().loading(NCCL).findings(),
            ["warning python.wheel-conflict", remedy]
        );
        assert_eq!(
            python.lacking("ncclCommRegister", NCCL).findings(),
            ["error python.wheel-conflict", remedy]
        );
    }

    #[test]
    fn a_deleted_file_counts_only_if_the_import_needs_it() {
        let python = torch_with_nccl().with_size(NCCL, None);
        assert!(python.is_healthy());
        assert_eq!(
            python
                .missing("libnccl.so.2", Stage::Import, None)
                .findings(),
            [
                "error python.wheel-conflict deleted",
                "pip install --force-reinstall --no-deps nvidia-nccl-cu12==2.21.5"
            ]
        );
    }
}
