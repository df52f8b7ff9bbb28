//! Runs one rule, so that `-v` tells what it found and a bug in it costs that rule alone.

use super::{Diagnosis, Verdict};
use crate::host::Host;

/// What a rule returns.
pub(crate) trait Conclusion: Default {
    fn diagnoses(&self) -> Vec<&Diagnosis>;
}

impl Conclusion for Verdict {
    fn diagnoses(&self) -> Vec<&Diagnosis> {
        self.diagnoses.iter().collect()
    }
}

impl<T: AsRef<Diagnosis>> Conclusion for Vec<T> {
    fn diagnoses(&self) -> Vec<&Diagnosis> {
        self.iter().map(T::as_ref).collect()
    }
}

impl AsRef<Diagnosis> for Diagnosis {
    fn as_ref(&self) -> &Diagnosis {
        self
    }
}

/// A rule that panics concludes nothing, and `host` lists it as unknown. `subject` is what it checks.
pub(crate) fn run<T: Conclusion>(host: &Host, subject: &str, rule: impl FnOnce() -> T) -> T {
    let conclusion = host
        .guarded(&format!("the check of {subject}"), rule)
        .unwrap_or_default();
    let diagnoses = conclusion.diagnoses();
    if diagnoses.is_empty() {
        tracing::debug!("the check of {subject} found nothing");
    }
    for diagnosis in diagnoses {
        tracing::info!("the check of {subject} found {}", diagnosis.id().as_str());
    }
    conclusion
}

/// The same for a rule that also tells what passed.
pub(crate) fn run_with_verdict(
    host: &Host,
    subject: &str,
    rule: impl FnOnce(&mut Verdict),
) -> Verdict {
    run(host, subject, || {
        let mut verdict = Verdict::default();
        rule(&mut verdict);
        verdict
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_that_panics_is_listed_as_unknown() {
        let host = Host::default();
        let found: Vec<Diagnosis> = run(&host, "the driver", || panic!("a bug"));
        assert!(found.is_empty());
        assert_eq!(host.take_unknown()[0].what, "the check of the driver");
    }
}
