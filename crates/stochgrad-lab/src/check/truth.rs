//! The true side alone, for a study to measure bias against.

use stochgrad::{Result, Tape};

use super::findings::{CheckedEntry, Findings, Method};
use super::subject::Subject;
use super::{Check, sampled, summed};
use crate::exact::obstacle;
use crate::runner::Runner;

/// One element of the true gradient.
pub(crate) struct Slope {
    pub param: String,
    pub value: f64,
    /// Its standard error, together with a bound on the step's own error.
    pub error: f64,
}

impl<M: Fn(&Tape) -> Result<()> + Sync> Check<M> {
    /// How many replicates were sampled, if any, and the differences, each parameter's in its own order.
    pub(crate) fn true_gradient(mut self, runner: &Runner) -> Result<(u64, Vec<Slope>)> {
        // A verdict can be had from fewer draws than a sharp true side can.
        self.settings.least_draws = self.settings.max_draws;
        self.settings.runner = runner.clone();
        let (subject, findings) = super::examine_by(&self.model, &self.settings, true_side)?;
        let slope = |(entry, found): (&Vec<usize>, &CheckedEntry)| {
            let param = subject.layout.coordinates[*entry.first()?].name.clone();
            Some(Slope { param, value: found.truth, error: found.truth_error })
        };
        let slopes =
            subject.layout.entries.iter().zip(&findings.entries).filter_map(slope).collect();
        Ok((findings.draws, slopes))
    }
}

fn true_side(subject: &Subject<'_, f64>) -> Result<Findings> {
    let is_sharp = |entry: &CheckedEntry| entry.margin <= 1e-4 * entry.truth.abs().max(1.0);
    match summed::true_side(subject) {
        Ok(entries) if subject.is_deterministic() || entries.iter().all(is_sharp) => {
            Ok(subject.layout.findings(Method::Enumeration, entries))
        }
        Err(error) if obstacle(&error).is_none() => Err(error),
        _ => sampled::compare(subject, None),
    }
}
