//! Finds the divisors that a continuous draw may bring to 0, and the matrices that it may make singular.
//! The tape takes `/`, `pow` and `solve` for smooth, so it sees neither the pole of `1 / z` nor the jump
//! of `z / |z|`.

use rustc_hash::{FxHashMap, FxHashSet};
use stochgrad_tensor::Result;

use super::definite::doubtful_factors;
use super::gates::find_reach;
use crate::analysis::live_sources;
use crate::dist::range_of;
use crate::graph::{Doubt, Flags, Interval, Lowering, NodeId};
use crate::tape::{Core, Known, MatrixRole, PointwiseOp, Pole, Recording, Rule, Var};

/// An op with a pole that a continuous draw may reach.
struct Suspect {
    op: NodeId,
    /// The input that the draw moves.
    input: NodeId,
    /// The node whose range can clear it.
    watched: NodeId,
    role: Option<MatrixRole>,
}

impl Suspect {
    fn new(core: &Core, op: NodeId, order: usize) -> Option<Self> {
        let (x, rule) = (core.var(op).inputs(), core.recording().rule(op)?);
        let (input, role) = match rule {
            Rule::Pointwise(rule) => (singular_input(rule, &x, order)?, None),
            Rule::General(rule) => (x[0], rule.facts().matrix),
        };
        // A factor is the `sqrt` of a matrix, so only its slope has a pole.
        let is_root = role == Some(MatrixRole::Factor);
        let is_moved = input.flags().has(Flags::LIVE) && input.flags().has(Flags::CONTINUOUS);
        let (input, watched) = (input.id, if is_root { op } else { input.id });
        (is_moved && (order > 1 || !is_root)).then_some(Self { op, input, watched, role })
    }

    fn may_be_singular(&self, watched: Known) -> bool {
        match self.role {
            None => watched.interval.holds_zero(),
            Some(MatrixRole::Inverse) => !watched.is_invertible,
            Some(_) => !watched.is_invertible && watched.diagonal.holds_zero(),
        }
    }
}

pub(super) fn find(core: &Core, lowering: &mut Lowering) -> Result<()> {
    if core.recording().model().poles.is_empty() {
        return Ok(());
    }
    let (poles, end) = (core.recording().model().poles.clone(), core.recording().model_end());
    let ops = poles.into_iter().filter(|&op| op < end);
    let mut suspects: Vec<_> =
        ops.filter_map(|op| Suspect::new(core, op, lowering.order)).collect();
    suspects.retain(|suspect| suspect.may_be_singular(core.var(suspect.watched).known()));
    if suspects.is_empty() {
        return Ok(());
    }
    find_reach(core, lowering)?;
    let (recording, resolution) = (core.recording(), &lowering.resolution);
    let sources = live_sources(&recording, |site| {
        resolution.decisions.get(site.index()).is_some_and(|decision| decision.open)
    });
    let ranges = by_draws_alone(&recording, suspects.iter().map(|suspect| suspect.watched));
    let is_triangle = |suspect: &&Suspect| {
        suspect.role == Some(MatrixRole::Inverse) && ranges[&suspect.watched].is_full_triangle()
    };
    let triangles = suspects.iter().filter(is_triangle).map(|suspect| suspect.watched);
    let (doubtful, mut lines) =
        (doubtful_factors(&recording, &ranges, triangles), FxHashSet::default());
    for suspect @ &Suspect { op, input, watched, role } in &suspects {
        let is_clear = is_triangle(&suspect) && !doubtful.contains(&watched);
        let is_pole =
            sources.of(input).is_some() && !is_clear && suspect.may_be_singular(ranges[&watched]);
        if is_pole && resolution.reach(op).matters() && lines.insert(recording.line(op)) {
            lowering.doubts.push((if role.is_some() { Doubt::Singular } else { Doubt::Pole }, op));
        }
    }
    Ok(())
}

/// The input at whose 0 an elementwise op, or one of its derivatives before this `order`, is infinite.
fn singular_input<'t>(rule: &PointwiseOp, x: &[Var<'t>], order: usize) -> Option<Var<'t>> {
    match rule.pole? {
        Pole::Divisor => Some(x[1]),
        Pole::Base(power) => {
            let Interval { low, high } =
                power.map_or_else(|| x[1].known().interval, |p| Interval::closed(p, p));
            let is_polynomial = low == high && low.at >= 0.0 && low.at.fract() == 0.0;
            let is_fixed = !x.get(1).is_some_and(|p| p.flags().has(Flags::RANDOM));
            // An exponent that is a parameter is the user's business, as a parameter's 0 is.
            let is_unknown = is_fixed && low.at == f64::NEG_INFINITY && high.at > 0.0;
            let least = if order == 1 { 0.0 } else { order as f64 };
            (low.at < least && !is_polynomial && !is_unknown).then_some(x[0])
        }
    }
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
        let sure = recording.known_range(id).unwrap_or(anything);
        let assumed = |sure: Interval| {
            let may_be_positive = sure.holds_zero() && sure.high.at > 0.0;
            match may_be_positive && recording.literal(id).is_none() {
                true => Interval::open(0.0, f64::INFINITY),
                false => sure,
            }
        };
        let own = if is_continuous(id) && !recording.inputs(id).is_empty() {
            range_of(recording, id, |input| *ranges.get(&input).unwrap_or(&anything))
        } else {
            // The diagonal of a constant matrix is known exactly.
            let is_exact = sure.is_constant && matches!(*recording.shape(id), [.., m, n] if m == n);
            let diagonal = if is_exact { sure.diagonal } else { assumed(sure.diagonal) };
            Known { interval: assumed(sure.interval), diagonal, ..sure }
        };
        ranges.insert(id, sure.meet(own));
    }
    ranges
}
