//! `cudoctor doctor`, which is also what `cudoctor` does with no command.

use crate::diagnose::context::Context;
use crate::diagnose::health::requirements::{self, Requirement};
use crate::diagnose::{Area, Verdict, fold, health, python, rule, wording};
use crate::observe::inventory::Machine;
use crate::prove::probe::{self, Probe};
use crate::report::{Report, Summary};

#[derive(clap::Args, Clone, Default)]
pub(crate) struct DoctorOptions {
    /// Skip the probes: only inventory and checks
    #[arg(long)]
    pub no_probes: bool,
    /// Report an error unless the machine has this, as in 'cuda>=12.2' or tensorrt; may be repeated
    ///
    /// The names are gpu, driver, cuda, jetpack, l4t, gcc, cmake, cudnn, tensorrt, nccl, opencv, torch and matlab.
    /// Put it in quotes, or the shell takes the > for a redirection.
    #[arg(long, value_name = "NAME[>=VERSION]")]
    pub require: Vec<Requirement>,
}

/// The health report. `update` gets what is known so far whenever a probe ends.
pub(crate) fn doctor(
    machine: &Machine,
    options: &DoctorOptions,
    update: &(dyn Fn(Report) + Sync),
) -> Report {
    // The imports are modelled while the inventory waits for the driver.
    let (inventory, of_python) = std::thread::scope(|scope| {
        let of_python =
            scope.spawn(|| rule::run(&machine.host, "Python", || python::check(machine)));
        (machine.inventory(), of_python.join().unwrap_or_default())
    });
    let mut verdict = health::check(&inventory, &machine.host);
    verdict.append(of_python.in_area(Area::Python));
    let of_requirements = requirements::check(&inventory, &verdict, &options.require);
    verdict.append(of_requirements);
    let context = Context::of_machine(machine);
    let unknown = machine.host.take_unknown();
    let report = |mut verdict: Verdict, probes: Option<Vec<Probe>>| {
        for diagnosis in &mut verdict.diagnoses {
            diagnosis
                .area
                .get_or_insert(Area::of_id(diagnosis.cause.id().as_str()));
        }
        // The checks that have no area by now are the probes' own.
        let verdict = verdict.in_area(Area::Probes);
        let mut report = Report {
            findings: wording::findings(fold(verdict.diagnoses), &context),
            passed: verdict.passed,
            unknown: unknown.clone(),
            inventory: Some(inventory.clone()),
            probes,
            ..Report::of("doctor")
        };
        report.summary = Summary::of(&report);
        report
    };
    if options.no_probes || !inventory.is_live() {
        return report(verdict, None);
    }
    let from_tables = verdict.clone();
    let progress = |probes: &[Probe]| update(report(from_tables.clone(), Some(probes.to_vec())));
    let probes = probe::run(machine, &inventory, &mut verdict, &progress);
    let mut report = report(verdict, Some(probes));
    report.unknown.extend(machine.host.take_unknown());
    report
}
