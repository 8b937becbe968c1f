//! Finds the divisors that a continuous draw may bring to 0. The tape takes `/` and `pow` for smooth, so
//! it sees neither the pole of `1 / z` nor the jump of `z / |z|`.

use rustc_hash::{FxHashMap, FxHashSet};
use stochgrad_tensor::Result;

use super::gates::find_reach;
use crate::analysis::live_sources;
use crate::dist::range_of;
use crate::graph::{Doubt, Flags, Interval, Lowering, NodeId};
use crate::tape::{Core, Known, Pole, Recording, Rule};

pub(super) fn find(core: &Core, lowering: &mut Lowering) -> Result<()> {
    if core.recording().model().poles.is_empty() {
        return Ok(());
    }
    let (poles, end) = (core.recording().model().poles.clone(), core.recording().model_end());
    let bases = poles.into_iter().filter(|&op| op < end);
    let mut suspects: Vec<_> =
        bases.filter_map(|op| Some((op, singular_input(core, op, lowering.order)?))).collect();
    suspects.retain(|&(_, base)| core.var(base).known().interval.holds_zero());
    if suspects.is_empty() {
        return Ok(());
    }
    find_reach(core, lowering)?;
    let (recording, resolution) = (core.recording(), &lowering.resolution);
    let sources = live_sources(&recording, |site| {
        resolution.decisions.get(site.index()).is_some_and(|decision| decision.open)
    });
    let ranges = by_draws_alone(&recording, suspects.iter().map(|&(_, base)| base));
    let mut lines = FxHashSet::default();
    for (op, base) in suspects {
        let is_pole = sources.of(base).is_some() && ranges[&base].interval.holds_zero();
        if is_pole && resolution.reach(op).matters() && lines.insert(recording.line(op)) {
            lowering.doubts.push((Doubt::Pole, op));
        }
    }
    Ok(())
}

/// The input at whose 0 the op, or one of its derivatives before this `order`, is infinite, if that
/// input is live and a continuous draw moves it.
fn singular_input(core: &Core, op: NodeId, order: usize) -> Option<NodeId> {
    let (x, rule) = (core.var(op).inputs(), core.recording().rule(op));
    let Some(Rule::Pointwise(rule)) = rule else { return None };
    let base = match rule.pole? {
        Pole::Divisor => x[1],
        Pole::Base(power) => {
            let Interval { low, high } =
                power.map_or_else(|| x[1].known().interval, |p| Interval::closed(p, p));
            let is_polynomial = low == high && low.at >= 0.0 && low.at.fract() == 0.0;
            let is_fixed = !x.get(1).is_some_and(|p| p.flags().has(Flags::RANDOM));
            // An exponent that is a parameter is the user's business, as a parameter's 0 is.
            let is_unknown = is_fixed && low.at == f64::NEG_INFINITY && high.at > 0.0;
            let least = if order == 1 { 0.0 } else { order as f64 };
            (low.at < least && !is_polynomial && !is_unknown).then_some(x[0])?
        }
    };
    (base.flags().has(Flags::LIVE) && base.flags().has(Flags::CONTINUOUS)).then_some(base.id)
}

/// The ranges beneath the `bases` if whatever no continuous draw moves, and may be 0, is taken for
/// positive. Then a parameter that only shifts or scales a safe divisor brings no label.
fn by_draws_alone(
    recording: &Recording,
    bases: impl Iterator<Item = NodeId>,
) -> FxHashMap<NodeId, Known> {
    let is_continuous = |node| recording.flags(node).has(Flags::CONTINUOUS);
    let follows = |id, position: usize| {
        is_continuous(id) && recording.known_range(recording.inputs(id)[position]).is_some()
    };
    let nodes: Vec<NodeId> = recording.upstream(bases, follows).collect();
    let mut ranges = FxHashMap::<NodeId, Known>::default();
    for id in nodes.into_iter().rev() {
        let anything = Known::between(Interval::ALL);
        let sure = recording.known_range(id).unwrap_or(anything).interval;
        let interval = if is_continuous(id) && !recording.inputs(id).is_empty() {
            range_of(recording, id, |input| *ranges.get(&input).unwrap_or(&anything)).interval
        } else if sure.holds_zero() && sure.high.at > 0.0 && recording.literal(id).is_none() {
            Interval::open(0.0, f64::INFINITY)
        } else {
            sure
        };
        ranges.insert(id, Known::between(sure.meet(interval)));
    }
    ranges
}
