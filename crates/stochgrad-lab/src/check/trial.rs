//! Replicates at one choice of steps, and what their tallies show.

use std::collections::BTreeMap;
use std::ops::Range;

use stochgrad::{Float, Result};

use super::difference::{Difference, Point, RATIO, finest_rung, stencil, step};
use super::findings::{CheckedEntry, Method};
use super::layout::Layout;
use super::sampled::Source;
use super::tally::Tally;
use crate::exact::epsilon;
use crate::runner::Merge;

/// Fewer draws than this, among which something happened, show nothing about it.
const FEW_EVENTS: f64 = 12.0;
/// A gap of this many standard errors convicts nothing, but is worth more draws.
const SUSPECT: f64 = 3.5;

/// A replicate's own slope is taken at a step that is finer by this power of the spacing of numbers.
const OWN_SLOPE: f64 = 0.29;

/// The places of a quotient's points, with their weights.
type Quotient = Vec<(usize, f64)>;

pub(super) struct Trial<'s, T: Float, S> {
    source: &'s S,
    layout: &'s Layout<T>,
    /// The true side, if it is known exactly.
    truth: Option<&'s [CheckedEntry]>,
    /// By coordinate, the rung of its finest step. Without them, only the estimator runs.
    rungs: Option<Vec<i32>>,
    /// The coordinates that leave the domain at every step, and so have none.
    at_edge: Vec<usize>,
    /// Where the cost is needed, with the parameters' own point first.
    points: Vec<Point>,
    /// By entry, the quotients at three steps, from fine to wide.
    stencils: Vec<[[Quotient; 2]; 3]>,
}

/// What the replicates have shown of one entry. The two finer steps give the inner difference, and the
/// two wider ones give the outer, which is there to confirm it.
#[derive(Clone, Copy)]
struct Sides {
    estimate: Tally,
    inner: Tally,
    /// The estimate less the inner difference.
    gap: Tally,
    /// The outer difference less the inner.
    drift: Tally,
    kink: Tally,
    /// The slope that the steps pass over, in the replicates where it is no jump's doing.
    missed: Tally,
    /// The size of the inner kink, and of the outer.
    roughness: [Tally; 2],
    /// The most that the steps changed each replicate's cost.
    change: Tally,
}

pub(super) struct Tallies {
    pub count: u64,
    entries: Vec<Sides>,
    /// The coordinates whose steps left the model's domain.
    pub outside: Vec<usize>,
}

impl Merge for Tallies {
    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.outside.extend(later.outside);
        for (own, later) in self.entries.iter_mut().zip(&later.entries) {
            own.estimate.merge(&later.estimate);
            own.inner.merge(&later.inner);
            own.gap.merge(&later.gap);
            own.drift.merge(&later.drift);
            own.kink.merge(&later.kink);
            own.missed.merge(&later.missed);
            own.change.merge(&later.change);
            own.roughness[0].merge(&later.roughness[0]);
            own.roughness[1].merge(&later.roughness[1]);
        }
    }
}

impl Tallies {
    /// How large a jump that no draw has met is taken to be: as large as the cost's own range. Draws in
    /// which nothing ever changed set no bound.
    fn unseen_jump(&self) -> f64 {
        let (cost, changes) =
            (self.entries[0].inner, self.entries.iter().map(|sides| sides.change));
        if cost.is_sparse(FEW_EVENTS) && changes.clone().all(|change| change.events() < FEW_EVENTS)
        {
            f64::INFINITY
        } else if cost.range() > 0.0 {
            cost.range()
        } else {
            changes.map(|change| change.peak()).fold(0.0, f64::max)
        }
    }
}

pub(super) struct Judgement {
    pub entries: Vec<CheckedEntry>,
    /// Coordinates, each with the number of rungs by which its step should narrow.
    pub too_wide: Vec<(usize, i32)>,
    /// Whether the two sides of some entry lie further apart than noise would usually put them.
    pub is_suspect: bool,
}

impl<'s, T: Float, S: Source<T>> Trial<'s, T, S> {
    pub fn new(source: &'s S, truth: Option<&'s [CheckedEntry]>, rungs: Option<Vec<i32>>) -> Self {
        Self::with_edges(source, truth, rungs, Vec::new())
    }

    fn with_edges(
        source: &'s S,
        truth: Option<&'s [CheckedEntry]>,
        rungs: Option<Vec<i32>>,
        at_edge: Vec<usize>,
    ) -> Self {
        let (layout, mut places, mut points) = (source.layout(), BTreeMap::new(), Vec::new());
        let mut place = |(point, weight): (Point, f64)| {
            let place = places.entry(point).or_insert_with_key(|point| {
                points.push(point.clone());
                points.len() - 1
            });
            (*place, weight)
        };
        let mut stencils = Vec::new();
        if let Some(rungs) = &rungs {
            let is_stuck = |entry: &[usize]| {
                layout.is_pinned(entry) || entry.iter().any(|i| at_edge.contains(i))
            };
            stencils.extend(layout.entries.iter().map(|entry| match is_stuck(entry) {
                true => Default::default(),
                false => [0, 1, 2].map(|wider| {
                    stencil(entry, |i| step::<T>(layout.coordinates[i].value, rungs[i] - wider))
                        .map(|terms| terms.into_iter().map(&mut place).collect())
                }),
            }));
        }
        Self { source, layout, truth, rungs, at_edge, points, stencils }
    }

    pub fn has_steps(&self) -> bool {
        self.rungs.is_some()
    }

    /// With these coordinates' steps narrowed by so many rungs, unless none can be.
    pub fn narrowed(&self, by: impl Iterator<Item = (usize, i32)>) -> Option<Self> {
        let before = self.rungs.as_ref()?;
        let mut rungs = before.clone();
        for (i, count) in by {
            let finest = finest_rung::<T>(self.layout.coordinates[i].value);
            rungs[i] = rungs[i].max(finest.min(before[i] + count));
        }
        (rungs != *before)
            .then(|| Self::with_edges(self.source, self.truth, Some(rungs), self.at_edge.clone()))
    }

    /// With narrower steps for these coordinates, whose steps left the domain, or else with none.
    pub fn kept_inside(&self, outside: &[usize]) -> Self {
        self.narrowed(outside.iter().map(|&i| (i, 1))).unwrap_or_else(|| {
            let at_edge = [&self.at_edge, outside].concat();
            Self::with_edges(self.source, self.truth, self.rungs.clone(), at_edge)
        })
    }

    pub fn has_edges(&self) -> bool {
        !self.at_edge.is_empty()
    }

    /// By how much one replicate's own slope differs from the `inner` difference, if by more than the
    /// `roughness` that a jump or a kink within the step would show. A wave or a bump that is far
    /// narrower than the step shows in no other way, and only some replicates may have one.
    fn missed_slope(
        &self,
        i: usize,
        [center, inner, roughness]: [f64; 3],
        mut cost: impl FnMut(&Point) -> Result<f64>,
    ) -> Result<f64> {
        let (value, rung) =
            (self.layout.coordinates[i].value, self.rungs.as_ref().map_or(0, |all| all[i]));
        let finer = epsilon::<T>().powf(-OWN_SLOPE).log(RATIO) as i32;
        let h = step::<T>(value, finest_rung::<T>(value).min(rung + finer));
        let rounding = 16.0 * epsilon::<T>() * (center.abs() + (value * inner).abs()) / h;
        // A jump can lie within this step too, but only on one side.
        let mut least = f64::INFINITY;
        for h in [h, -h] {
            let missed = (cost(&Point::default().moved(i, h))? - center) / h - inner;
            let is_clear = missed.abs() > 4.0 * roughness + rounding + 0.01 * inner.abs();
            if !is_clear || !missed.is_finite() {
                return Ok(0.0);
            }
            least = if missed.abs() < least.abs() { missed } else { least };
        }
        // Many small jumps also make a smooth difference, but between them the slope stays as it is.
        for far in [1.0, -1.0 / RATIO, RATIO.sqrt(), -RATIO].map(|x| x * step::<T>(value, rung)) {
            let [from, to] = [far, far + h].map(|offset| Point::default().moved(i, offset));
            if ((cost(&to)? - cost(&from)?) / h - inner - least).abs() > 0.1 * least.abs() {
                return Ok(least);
            }
        }
        Ok(0.0)
    }

    pub fn empty(&self) -> Tallies {
        let none = Tally::EMPTY;
        let sides = Sides {
            estimate: none,
            inner: none,
            gap: none,
            drift: none,
            kink: none,
            missed: none,
            roughness: [none; 2],
            change: none,
        };
        let entries = vec![sides; self.layout.entries.len()];
        Tallies { count: 0, entries, outside: Vec::new() }
    }

    pub fn run(&self, chunk: Range<u64>) -> Result<Tallies> {
        let (mut estimator, mut cost_at) = (self.source.estimator(), self.source.cost());
        let (mut costs, mut tallies) = (vec![0.0; self.points.len()], self.empty());
        for replicate in chunk {
            let estimates = estimator(replicate)?;
            for (cost, point) in costs.iter_mut().zip(&self.points) {
                *cost = cost_at(replicate, point)?;
                if !cost.is_finite() && estimates[0].is_finite() {
                    tallies.outside.extend(point.offsets().map(|(coordinate, _)| coordinate));
                }
            }
            if !tallies.outside.is_empty() {
                break;
            }
            tallies.count += 1;
            for (sides, estimate) in tallies.entries.iter_mut().zip(&estimates) {
                sides.estimate.add(*estimate);
            }
            let quotient =
                |terms: &Quotient| terms.iter().map(|&(place, weight)| weight * costs[place]).sum();
            let entries = self.layout.entries.iter().zip(&self.stencils);
            for ((sides, estimate), (entry, stencil)) in
                tallies.entries.iter_mut().zip(estimates).zip(entries)
            {
                let [fine, middle, wide] =
                    stencil.each_ref().map(|two| two.each_ref().map(quotient));
                let (inner, outer) = (Difference::of(fine, middle), Difference::of(middle, wide));
                let changes =
                    stencil.iter().flatten().flatten().map(|&(place, _)| costs[place] - costs[0]);
                sides.change.add(changes.map(f64::abs).fold(0.0, f64::max));
                sides.inner.add(inner.value);
                sides.gap.add(estimate - inner.value);
                sides.drift.add(outer.value - inner.value);
                sides.kink.add(inner.kink);
                sides.roughness[0].add(inner.kink.abs());
                sides.roughness[1].add(outer.kink.abs());
                let roughness = inner.kink.abs() + (outer.value - inner.value).abs();
                sides.missed.add(match (&entry[..], stencil[0][0].is_empty()) {
                    (&[i], false) => {
                        let known = [costs[0], inner.value, roughness];
                        self.missed_slope(i, known, |point| cost_at(replicate, point))?
                    }
                    _ => 0.0,
                });
            }
        }
        Ok(tallies)
    }

    pub fn judge(&self, tallies: &Tallies, z: f64) -> Judgement {
        let layout = self.layout;
        let evidence = |index: usize| {
            let rungs = self.rungs.as_ref()?;
            Some(Evidence::new(self.source, rungs, tallies, index, z))
        };
        let evidence: Vec<_> = (0..layout.entries.len()).map(evidence).collect();
        let truths = |index: usize| match self.truth {
            Some(truth) => truth[index].clone(),
            None => {
                layout.entry(&layout.entries[index], 0.0, tallies.entries[index].inner.mean, 0.0)
            }
        };
        let goals = layout.findings(Method::Sampling, (0..evidence.len()).map(truths).collect());
        let allowed = [0, 1, 2].map(|order| goals.allowed(order));
        let mut judgement =
            Judgement { entries: Vec::new(), too_wide: Vec::new(), is_suspect: false };
        for (index, (entry, sides)) in layout.entries.iter().zip(&tallies.entries).enumerate() {
            let estimate = sides.estimate.mean;
            let mut paired = None;
            if entry.iter().any(|i| self.at_edge.contains(i)) {
                paired = Some(layout.entry(entry, estimate, f64::NAN, f64::INFINITY));
            } else if let Some(evidence) =
                evidence[index].as_ref().filter(|_| !layout.is_pinned(entry))
            {
                let narrowing = evidence.narrowing(allowed[entry.len()]);
                judgement.too_wide.extend(entry.iter().filter_map(|&i| Some((i, narrowing?))));
                let is_confirmed = narrowing.is_none() && !evidence.is_saturated;
                let doubt = if is_confirmed { 0.0 } else { f64::INFINITY };
                let found =
                    layout.entry(entry, estimate, sides.inner.mean, evidence.margin + doubt);
                judgement.is_suspect |= evidence.is_suspect && self.truth.is_none();
                paired = Some(CheckedEntry { truth_error: evidence.truth_error + doubt, ..found });
            }
            judgement.entries.push(match (self.truth.map(|truth| &truth[index]), paired) {
                (Some(truth), paired) => {
                    let margin = truth.margin + sides.estimate.margin(z);
                    let found = layout.entry(entry, estimate, truth.truth, margin);
                    let found = CheckedEntry { kink: truth.kink, ..found };
                    judgement.is_suspect |= found.is_off();
                    if paired.is_some_and(|paired| paired.is_off()) {
                        found
                    } else {
                        found.excused()
                    }
                }
                (None, Some(paired)) => paired,
                (None, None) => layout.entry(entry, estimate, 0.0, 0.0),
            });
        }
        judgement
    }

    pub fn describe(&self, tallies: &Tallies) -> &'static str {
        match self.truth {
            Some(_) => "The true side is exact; only the estimator was sampled.",
            None if tallies.count > 0 && tallies.unseen_jump().is_infinite() => {
                "The cost hardly ever changed, between draws or over a step, so the draws show nothing."
            }
            None => {
                "Both sides were sampled on common noise; a margin is that of their difference."
            }
        }
    }
}

/// What one entry's tallies say of its gap and of its steps.
struct Evidence {
    /// How far apart the two sides of a right estimator can lie, if the steps serve.
    margin: f64,
    truth_error: f64,
    /// The part of the steps' own error that noise cannot explain.
    step_error: f64,
    /// Whether the cost is as rough over the inner steps as over the outer. Then it has a feature that
    /// is narrower than both, whose slope could be anything.
    is_saturated: bool,
    /// About how many draws showed roughness.
    rough_draws: f64,
    /// Whether the two sides disagree, and the steps among themselves by enough to be the cause.
    may_explain_gap: bool,
    is_suspect: bool,
}

impl Evidence {
    fn new<T: Float>(
        source: &impl Source<T>,
        rungs: &[i32],
        tallies: &Tallies,
        index: usize,
        z: f64,
    ) -> Self {
        let (layout, cost) = (source.layout(), tallies.entries[0].inner);
        let Sides { estimate, inner, gap, drift, kink, missed, roughness, change } =
            &tallies.entries[index];
        let entry = &layout.entries[index];
        let value = |i: usize| layout.coordinates[i].value;
        let volume: f64 = entry.iter().map(|&i| step::<T>(value(i), rungs[i])).product();
        let rounding = 16.0 * epsilon::<T>() * (cost.peak() + change.peak()) / volume;

        // An event that is rarer than this may not have happened yet.
        let unseen = z * z / 2.0 / tallies.count as f64;
        let jumps = unseen * tallies.unseen_jump() / (2.0 * volume);
        let bias = drift.mean.abs() / 2.0 + kink.beyond_noise(z) + missed.mean.abs() + rounding;
        let mut margin = gap.margin(z) + bias + jumps;
        // A score weighs the whole cost. Until a rare outcome is drawn, the others lack its share.
        if source.may_be_discrete() && gap.mean.abs() > margin {
            margin += estimate.peak().min(unseen * cost.peak() / volume);
        }

        // In units of cost, roughness falls as `h` over jumps, and as `h⁴` on a smooth curve.
        let [fine, wide] = roughness;
        let is_level = fine.mean > 0.8 * RATIO.powi(entry.len() as i32) * wide.mean;
        let is_everywhere = fine.events() > tallies.count as f64 / 50.0;
        let lever = entry.iter().map(|&i| value(i).abs() / step::<T>(value(i), rungs[i]));
        let shaken = epsilon::<T>() * lever.sum::<f64>() * change.peak() / volume;
        let is_rounding = fine.peak() <= 4.0 * (rounding + shaken)
            || is_everywhere && fine.peak() * volume <= 1e-6 * cost.peak();

        let step_error =
            drift.beyond_noise(z) / 2.0 + kink.beyond_noise(z) + missed.beyond_noise(z);
        // Past a kink of the expected cost, the steps can agree far better than they serve.
        let shown = |own: &Tally| {
            if own.mean.abs() > 3.0 * own.standard_error() { own.mean.abs() } else { 0.0 }
        };
        let may_explain_gap =
            gap.mean.abs() > margin && shown(drift) + shown(kink) > gap.mean.abs() / 10.0;
        Self {
            may_explain_gap,
            margin,
            truth_error: inner.margin(1.0) + step_error + rounding + jumps / (z * z),
            step_error: step_error - rounding,
            is_saturated: is_level && !is_rounding,
            rough_draws: fine.events(),
            is_suspect: gap.mean.abs() > SUSPECT * gap.standard_error() + bias,
        }
    }

    /// By how many rungs the step should narrow, if at all.
    fn narrowing(&self, allowed: f64) -> Option<i32> {
        let excess = self.step_error / (allowed / 3.0);
        if self.is_saturated && self.rough_draws >= FEW_EVENTS {
            Some(2)
        } else if self.may_explain_gap && excess <= 1.0 {
            Some(1)
        } else {
            (excess > 1.0).then(|| (excess.log(RATIO) / 3.0).ceil().clamp(1.0, 3.0) as i32)
        }
    }
}
