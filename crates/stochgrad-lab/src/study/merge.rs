//! Joins the studies of disjoint ranges of replicates.

use std::fmt::Debug;
use std::mem::take;

use stochgrad::Result;

use super::misuse;
use super::moments::Moments;
use super::record::{Comparison, Exactness, Measured, Outcome, Point};
use super::run::Details;
use crate::runner::Merge;

impl Comparison {
    /// The comparison that one study of both ranges would have given, up to rounding and timing.
    ///
    /// It is an error if the ranges overlap, or if the two differ in their seed, sweep, variants,
    /// parameters or costs.
    #[track_caller]
    pub fn merge(&self, other: &Self) -> Result<Self> {
        let mut ranges = [self.ranges.clone(), other.ranges.clone()].concat();
        ranges.sort_by_key(|range| range.start);
        let overlap = ranges.windows(2).find(|pair| pair[1].start < pair[0].end);
        let overlap = overlap.map(|pair| {
            format!(
                "both ran the replicates {:?}; expected disjoint ranges",
                pair[1].start..pair[0].end.min(pair[1].end)
            )
        });
        if let Some(problem) = self.expect_same(other).err().or(overlap) {
            return Err(misuse(format!("cannot merge two studies: {problem}")));
        }
        ranges.dedup_by(|later, earlier| {
            let touch = earlier.end == later.start;
            earlier.end = if touch { later.end } else { earlier.end };
            touch
        });
        let mut merged = Self { ranges, ..self.clone() };
        let counts = [self.replicates(), other.replicates()];
        merged
            .points
            .iter_mut()
            .zip(other.points.clone())
            .for_each(|(own, other)| own.join(other, counts));
        Ok(merged)
    }

    fn expect_same(&self, other: &Self) -> Result<(), String> {
        same("seeds", self.seed, other.seed)?;
        same("sweeps", &self.sweep, &other.sweep)?;
        let values = |study: &Self| Vec::from_iter(study.points.iter().filter_map(|point| point.x));
        same("swept values", values(self), values(other))?;
        self.points.iter().zip(&other.points).try_for_each(|(own, other)| own.expect_same(other))
    }
}

fn same<T: PartialEq + Debug>(what: &str, a: T, b: T) -> Result<(), String> {
    if a == b {
        Ok(())
    } else {
        Err(format!("their {what} are {a:?} and {b:?}; expected the same"))
    }
}

/// Machines of one cluster may round differently.
fn close(what: &str, a: f64, b: f64) -> Result<(), String> {
    let is_close = (a - b).abs() <= 1e-9 * a.abs() || (a.is_nan() && b.is_nan());
    if is_close { Ok(()) } else { same(what, a, b) }
}

impl Point {
    fn expect_same(&self, other: &Self) -> Result<(), String> {
        let labels = |point: &Self| Vec::from_iter(point.rows.iter().map(|row| row.label.clone()));
        same("variants", labels(self), labels(other))?;
        for (name, own) in &self.params {
            let Some(other) = other.params.get(name) else { continue };
            same(&format!("shapes of `{name}`"), &own.shape, &other.shape)?;
            let what = format!("values of `{name}`");
            own.value.0.iter().zip(&other.value.0).try_for_each(|(&a, &b)| close(&what, a, b))?;
        }
        close("models' mean costs on the same noise", self.fingerprint, other.fingerprint)?;
        for (row, other) in self.rows.iter().zip(&other.rows) {
            let (Some(own), Some(other)) = (row.measured(), other.measured()) else { continue };
            let [own, other] = [own, other].map(|measured| {
                Vec::from_iter(measured.sites.iter().map(|site| (&site.name, &site.estimator)))
            });
            same(&format!("estimators in `{}`", row.label), own, other)?;
        }
        Ok(())
    }

    fn join(&mut self, other: Self, counts: [u64; 2]) {
        self.params.extend(other.params);
        for (name, gradient) in other.reference.gradient {
            self.reference.gradient.entry(name).or_insert(gradient);
        }
        self.diagram = self.diagram.take().or(other.diagram);
        for (row, other) in self.rows.iter_mut().zip(other.rows) {
            match (&mut row.outcome, other.outcome) {
                (Outcome::Measured(own), Outcome::Measured(other)) => own.join(*other, counts),
                (Outcome::Measured(_), refused) => row.outcome = refused,
                (Outcome::Refused(_), _) => {}
            }
        }
    }
}

impl Measured {
    fn join(&mut self, mut other: Self, [own_count, other_count]: [u64; 2]) {
        // A parameter that a rare branch declares has a gradient of 0 in a range that never got there.
        let zeros = |count, length| vec![Moments::repeated(0.0, count); length];
        for (name, entries) in &other.moments {
            self.moments.entry(name.clone()).or_insert_with(|| zeros(own_count, entries.len()));
        }
        for (name, entries) in &mut self.moments {
            let others =
                other.moments.remove(name).unwrap_or_else(|| zeros(other_count, entries.len()));
            entries.iter_mut().zip(others).for_each(|(entry, other)| entry.merge(other));
        }
        if let (Exactness::Known(own), Exactness::Known(other)) = (&mut self.exact, other.exact) {
            own.extend(other);
        }
        other.biased.retain(|label| !self.biased.contains(label));
        self.biased.extend(other.biased);
        self.timing.merge(other.timing);
        let mut details = Details { split: take(&mut self.split), draws: take(&mut self.draws) };
        details.merge(Details { split: other.split, draws: other.draws });
        Details { split: self.split, draws: self.draws } = details;
    }
}
