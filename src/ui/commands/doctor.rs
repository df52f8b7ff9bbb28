//! `cudoctor` with no command.

use crate::diagnose::context::Context;
use crate::diagnose::{Verdict, fold, health, python, rule, wording};
use crate::observe::inventory::Machine;
use crate::prove::probe::{self, Probe};
use crate::report::Report;

/// The health report. `update` gets what is known so far whenever a probe ends.
pub(crate) fn doctor(
    machine: &Machine,
    with_probes: bool,
    update: &(dyn Fn(Report) + Sync),
) -> Report {
    // The imports are modelled while the inventory waits for the driver.
    let (inventory, of_python) = std::thread::scope(|scope| {
        let of_python =
            scope.spawn(|| rule::run(&machine.host, "Python", || python::check(machine)));
        (machine.inventory(), of_python.join().unwrap_or_default())
    });
    let mut verdict = health::check(&inventory, &machine.host);
    verdict.append(of_python);
    let context = Context::of_machine(machine);
    let unknown = machine.host.take_unknown();
    let report = |verdict: Verdict, probes: Option<Vec<Probe>>| Report {
        findings: wording::findings(fold(verdict.diagnoses), &context),
        passed: verdict.passed,
        unknown: unknown.clone(),
        inventory: Some(inventory.clone()),
        probes,
        ..Report::of("doctor")
    };
    if !with_probes || !inventory.is_live() {
        return report(verdict, None);
    }
    let from_tables = verdict.clone();
    let progress = |probes: &[Probe]| update(report(from_tables.clone(), Some(probes.to_vec())));
    let probes = probe::run(machine, &inventory, &mut verdict, &progress);
    let mut report = report(verdict, Some(probes));
    report.unknown.extend(machine.host.take_unknown());
    report
}
