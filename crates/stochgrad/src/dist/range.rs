//! Where the values of a node lie, in every replicate.
//!
//! Ranges start from supports and constants, and never from the present value of a parameter or an
//! input, which a plan may change. They are found on demand, and the tape keeps them.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Instance;
use crate::graph::{Alias, Domain, End, Flags, Interval, Kind, NodeId};
use crate::ops::{Mul, Pointwise};
use crate::tape::{
    Fan, Known, MatrixRole, PointwiseOp, Pole, Range, Recording, Rule, Support, SupportKind, Trend,
    Var,
};

impl<T> Var<'_, T> {
    /// The same value, which you declare to lie from `low` to `high` in every run. Each run checks
    /// that. The engine then sees no edge of a support, and no pole, outside those ends.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let z = t.sample("z", Normal::new(t.param("mu", 20.0), 1.0));
    /// t.cost(1.0 / z.within(1.0, f64::INFINITY));
    /// assert!(t.backward()?.is_unbiased());
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn within(self, low: f64, high: f64) -> Self {
        let x = self.plain().require("within", "value", Domain::Between(low, high));
        x.declared(x.known().meet(Known::between(Interval::closed(low, high)))).typed()
    }

    /// The same matrices, which you declare that no draw can make singular. The engine then sees no pole
    /// in a [`solve`](Self::solve) or a [`logdet`](Self::logdet) of them. Nothing checks this.
    #[track_caller]
    pub fn assume_invertible(self) -> Self {
        self.plain().declared(Known { is_invertible: true, ..self.plain().known() }).typed()
    }
}

impl<'t> Var<'t> {
    /// The same value, of which this is `known`.
    #[track_caller]
    fn declared(self, known: Known) -> Self {
        let declared = self.alias(Alias::Identity);
        if declared.id != NodeId::POISON {
            self.core.note_range(declared.id, known);
        }
        declared
    }

    /// What holds for all its values.
    pub(crate) fn known(self) -> Known {
        let core = self.core;
        let missing: Vec<NodeId> = {
            let recording = core.recording();
            if let Some(known) = recording.known_range(self.id) {
                return known;
            }
            let is_needed = |id, position: usize| {
                recording.known_range(recording.inputs(id)[position]).is_none()
                    && matches!(
                        recording.kind(id),
                        Kind::Pointwise(_) | Kind::Op(_) | Kind::Alias(_) | Kind::Shortcut(_)
                    )
                    && recording.model().site_of_draw(id).is_none()
            };
            recording.upstream([self.id], is_needed).collect()
        };
        let mut known = Known::NOTHING;
        for id in missing.into_iter().rev() {
            known = match core.var(id).support_of_draw() {
                Some(support) => Known::of_support(&support),
                None => {
                    let recording = core.recording();
                    range_of(&recording, id, |input| {
                        recording.known_range(input).unwrap_or(Known::NOTHING)
                    })
                }
            };
            core.note_range(id, known);
        }
        known
    }

    /// The support of the site whose draw this node is.
    pub(super) fn support_of_draw(self) -> Option<Support<'t>> {
        let site = self.core.recording().model().site_of_draw(self.id)?;
        Some(Instance::of_site(self.core, site).support())
    }
}

impl Known {
    const NOTHING: Self = Self::between(Interval::ALL);

    pub const fn between(interval: Interval) -> Self {
        Self {
            interval,
            is_whole: false,
            diagonal: interval,
            is_blank: [false; 2],
            is_constant: false,
            is_invertible: false,
        }
    }

    /// Whether its matrices are triangles with no 0 on the diagonal.
    pub fn is_full_triangle(self) -> bool {
        self.is_blank.contains(&true) && !self.diagonal.holds_zero()
    }

    /// The same, within the intervals of `other` too.
    pub fn meet(self, other: Self) -> Self {
        let interval = self.interval.meet(other.interval);
        Self { interval, diagonal: self.diagonal.meet(other.diagonal), ..self }
    }

    fn of_numbers(numbers: impl Iterator<Item = f64>) -> Self {
        let wider = |(low, high): (f64, f64), x: f64| (low.min(x), high.max(x));
        let (low, high) = numbers.fold((f64::NAN, f64::NAN), wider);
        if low <= high { Self::between(Interval::closed(low, high)) } else { Self::NOTHING }
    }

    fn on_diagonal(self) -> Self {
        Self { interval: self.diagonal, ..self }
    }

    fn of_support(support: &Support<'_>) -> Self {
        let low = support.low.as_literal().unwrap_or(f64::NEG_INFINITY);
        let high = support.high.as_literal().unwrap_or(f64::INFINITY);
        let is_whole = support.kind.is_discrete();
        let reaches_ends = is_whole || support.kind == SupportKind::Inflated;
        let interval =
            if reaches_ends { Interval::closed(low, high) } else { Interval::open(low, high) };
        Self { is_whole, ..Self::between(interval) }
    }

    fn either(self, other: Self) -> Self {
        let is_whole = self.is_whole && other.is_whole;
        Self { is_whole, ..Self::between(self.interval.hull(other.interval)) }
    }
}

/// What a node's op makes of what is known of its inputs.
pub(crate) fn range_of(
    recording: &Recording,
    id: NodeId,
    known: impl Fn(NodeId) -> Known,
) -> Known {
    if let Kind::Alias(_) | Kind::Shortcut(_) = recording.kind(id) {
        return known(recording.inputs(id)[0]);
    }
    let role = recording.rule(id).and_then(|rule| rule.facts().matrix);
    let all = match role {
        Some(MatrixRole::Diagonal) => known(recording.inputs(id)[0]).on_diagonal(),
        _ => of_elements(recording, id, &known),
    };
    let is_pure = |rule: Rule| {
        matches!(rule, Rule::Pointwise(_))
            || rule.range() == Range::Copies
            || rule.facts().settings.is_some()
    };
    let is_constant = recording.kind(id) == Kind::Constant
        || (recording.inputs(id).iter().all(|&input| known(input).is_constant)
            && !recording.flags(id).has(Flags::CONTINUOUS)
            && recording.rule(id).is_some_and(is_pure));
    let (diagonal, is_blank) = match *recording.shape(id) {
        [.., m, n] if m == n && is_constant => of_constant(recording, id, n),
        [.., m, n] if m == n => (
            of_diagonal(recording, id, role, &known),
            [0, 1].map(|side| n == 1 || is_blank(recording, id, side, role, &known)),
        ),
        _ => (all.interval, [false; 2]),
    };
    let interval = if recording.shape(id).ends_with(&[1, 1]) { diagonal } else { all.interval };
    Known {
        interval,
        diagonal,
        is_blank,
        is_constant,
        is_whole: all.is_whole,
        is_invertible: false,
    }
}

/// The `diagonal` of constant matrices with `n` rows and columns, and where each `is_blank`.
fn of_constant(recording: &Recording, id: NodeId, n: usize) -> (Interval, [bool; 2]) {
    let value = recording.value(id);
    let (rows, at) = (0..value.len() / n.max(1), |row, column| value.get(row * n + column));
    let is_blank = |columns: &dyn Fn(usize) -> std::ops::Range<usize>| {
        rows.clone().all(|row| columns(row % n).all(|column| at(row, column) == 0.0))
    };
    let diagonal = Known::of_numbers(rows.clone().map(|row| at(row, row % n))).interval;
    (diagonal, [is_blank(&|i| 0..i), is_blank(&|i| i + 1..n)])
}

/// The inputs of an op, each with whether the op transposes it if it keeps both its rows and columns apart.
fn orientations(recording: &Recording, id: NodeId) -> FxHashMap<NodeId, Option<bool>> {
    let (mut shapes, mut found) = (Vec::new(), FxHashMap::default());
    let last_two = |node| recording.shape(node).len().checked_sub(2).map(|rows| [rows, rows + 1]);
    for (position, &input) in
        recording.inputs(id).iter().enumerate().filter(|_| recording.rule(id).is_some())
    {
        let target = recording.axis_targets(id, position, &mut shapes);
        let own = last_two(input).zip(last_two(id)).and_then(|(from, [rows, columns])| {
            let to = [target(from[0])?, target(from[1])?];
            (to == [rows, columns] || to == [columns, rows]).then_some(to[0] == columns)
        });
        let all = found.entry(input).or_insert(own);
        *all = own.filter(|_| *all == own);
    }
    found
}

/// Whether a node of square matrices is 0 on one `side` of the diagonal: 0 for below, and 1 for above.
fn is_blank(
    recording: &Recording,
    id: NodeId,
    side: usize,
    role: Option<MatrixRole>,
    known: &dyn Fn(NodeId) -> Known,
) -> bool {
    let (inputs, zero) = (recording.inputs(id), Interval::closed(0.0, 0.0));
    let has_side = |input, transposed: bool| known(input).is_blank[side ^ usize::from(transposed)];
    match role {
        Some(MatrixRole::Factor) => side == 1,
        Some(MatrixRole::DiagonalFrom(_, is_blank)) if is_blank[side] => true,
        Some(MatrixRole::Product([a, b])) => has_side(inputs[0], a) && has_side(inputs[1], b),
        _ if !inputs.iter().any(|&input| known(input).is_blank.contains(&true)) => false,
        _ => {
            let kept = orientations(recording, id);
            let source = |input| match kept.get(&input) {
                // One number that is broadcast lies on both sides.
                Some(&Some(transposed))
                    if has_side(input, transposed) && recording.shape(input).last() != Some(&1) =>
                {
                    Known::between(zero)
                }
                _ => known(input),
            };
            of_elements(recording, id, &source).interval.ends().iter().all(|end| end.at == 0.0)
        }
    }
}

/// Where the diagonal lies, for a node of square matrices.
fn of_diagonal(
    recording: &Recording,
    id: NodeId,
    role: Option<MatrixRole>,
    known: &dyn Fn(NodeId) -> Known,
) -> Interval {
    let (inputs, kept) = (recording.inputs(id), orientations(recording, id));
    // An op that keeps both rows and columns apart makes its diagonal of that of its input.
    let source = |input| match kept.get(&input) {
        Some(Some(_)) => known(input).on_diagonal(),
        _ => known(input),
    };
    match role {
        Some(MatrixRole::Diagonal) => known(inputs[0]).diagonal,
        Some(MatrixRole::DiagonalFrom(position, _)) => source(inputs[position]).interval,
        // Each run checks that it is positive. But a square or an `abs` can touch 0 and never fail that check.
        Some(MatrixRole::Factor) => match known(inputs[0]).diagonal.low {
            End { at: 0.0, is_open: false } if !known(inputs[0]).is_invertible => {
                Interval::closed(0.0, f64::INFINITY)
            }
            _ => Interval::open(0.0, f64::INFINITY),
        },
        // Each element is a sum of squares, one of which is from the diagonal of the factor.
        Some(MatrixRole::Product(transposed)) if is_gram(recording, inputs, transposed) => {
            let least = known(inputs[0]).diagonal.abs().low;
            let low = End { at: least.at * least.at, ..least };
            of_elements(recording, id, known).interval.meet(Interval { low, ..Interval::ALL })
        }
        Some(MatrixRole::Product(_))
            if (0..2).any(|side| is_blank(recording, id, side, role, known)) =>
        {
            at_corners(Mul::OP, &[0, 1].map(|side| known(inputs[side]).diagonal))
                .unwrap_or(Interval::ALL)
        }
        _ => of_elements(recording, id, &source).interval,
    }
}

/// Whether the product of these `factors` is `A Aᵀ` or `Aᵀ A`, for an `A` that is not empty.
pub(crate) fn is_gram(recording: &Recording, factors: &[NodeId], transposed: [bool; 2]) -> bool {
    let [(a, is_a_transposed), (b, is_b_transposed)] = [0, 1].map(|side| {
        match recording.rule(factors[side]).and_then(|rule| rule.facts().matrix) {
            Some(MatrixRole::Transpose) => (recording.inputs(factors[side])[0], !transposed[side]),
            _ => (factors[side], transposed[side]),
        }
    });
    a == b && is_a_transposed != is_b_transposed && !recording.shape(a).contains(&0)
}

/// The `interval` of a node, and whether it `is_whole`.
fn of_elements(recording: &Recording, id: NodeId, known: &dyn Fn(NodeId) -> Known) -> Known {
    let inputs = recording.inputs(id);
    let Some(rule) = recording.rule(id) else {
        return match recording.kind(id) {
            Kind::Constant => Known::of_numbers(recording.value(id).numbers()),
            _ => Known::NOTHING,
        };
    };
    let declared = match rule.range() {
        Range::Any => Known::NOTHING,
        Range::Between(low, high) => Known::between(Interval::closed(low, high)),
        Range::Inside(low, high) => Known::between(Interval::open(low, high)),
        Range::Simplex(_) => Known::between(Interval::open(0.0, 1.0)),
        Range::Copies => {
            let copied = recording.edges(id).filter(|(_, edge)| edge.is_live());
            copied.map(|(input, _)| known(input)).reduce(Known::either).unwrap_or(Known::NOTHING)
        }
    };
    let x: SmallVec<[Interval; 3]> = inputs.iter().take(3).map(|&x| known(x).interval).collect();
    let size = |node| recording.shape(node).iter().product::<usize>();
    let derived = match (&rule, rule.facts().fan) {
        (Rule::Pointwise(op), _) if *op == Mul::OP && inputs[0] == inputs[1] => {
            at_corners(op, &[x[0].abs(); 2])
        }
        (Rule::Pointwise(op), _) => elementwise(op, x),
        (_, Some(Fan::Sum)) => Some(x[0].summed(size(inputs[0]) / size(id).max(1))),
        (_, Some(Fan::Bins(axis))) => {
            Some(x[0].summed(recording.shape(inputs[0])[axis]).hull(Interval::closed(0.0, 0.0)))
        }
        (_, Some(Fan::Running(axis))) => Some(x[0].summed(recording.shape(id)[axis])),
        (_, Some(Fan::Product)) => at_corners(Mul::OP, &x).map(|term| term.summed(size(inputs[0]))),
        (_, Some(Fan::Window(terms))) => {
            let [fewest, most] = terms.bounds();
            at_corners(Mul::OP, &x).map(|term| term.summed(fewest).hull(term.summed(most)))
        }
        _ => None,
    };
    Known { interval: declared.interval.meet(derived.unwrap_or(Interval::ALL)), ..declared }
}

fn elementwise(op: &PointwiseOp, mut x: SmallVec<[Interval; 3]>) -> Option<Interval> {
    let is_even = |p: Interval| p.low == p.high && p.low.at % 2.0 == 0.0;
    match op.trend {
        Trend::Unknown | Trend::Choice => return None,
        Trend::Strict(_)
            if op.pole == Some(Pole::Divisor) && x[1].low.at < 0.0 && x[1].high.at > 0.0 =>
        {
            return None;
        }
        Trend::Even(_) => x[0] = x[0].abs(),
        Trend::Power(_) if is_even(x[1]) => x[0] = x[0].abs(),
        // Wherever a negative base has a power, the exponent is whole, and may be odd.
        Trend::Power(_) if x[0].low.at < 0.0 => return None,
        // Every positive power of 0 is 0, though the exponent's ends may be 0 and infinity.
        Trend::Power(_) if x[0].holds_zero() && x[1].high.at > 0.0 => {
            return at_corners(op, &x).map(|range| range.hull(Interval::closed(0.0, 0.0)));
        }
        _ => {}
    }
    at_corners(op, &x)
}

/// What is monotone in each input is largest and least where all of them are at an end.
fn at_corners(op: &PointwiseOp, x: &[Interval]) -> Option<Interval> {
    let corner = |choice: usize| {
        let ends: SmallVec<[End; 3]> =
            x.iter().enumerate().map(|(i, x)| x.ends()[choice >> i & 1]).collect();
        let is_flat = |&factor: &usize| ends[factor] == End { at: 0.0, is_open: false };
        // An infinite end stands for finite numbers, which a factor of exactly 0 silences.
        let is_silenced = |i: usize| op.factors.get(i).is_some_and(|of| of.iter().any(is_flat));
        let number = |i: usize| match ends.get(i) {
            Some(end) if end.at.is_infinite() && is_silenced(i) => end.at.signum(),
            end => end.map_or(0.0, |end| end.at),
        };
        let at = (op.number)(number(0), number(1), number(2));
        let is_open = if let Trend::Extreme = op.trend {
            let mut sources = ends.iter().filter(|end| end.at == at).peekable();
            sources.peek().is_some() && sources.all(|end| end.is_open)
        } else {
            ends.iter().any(|end| end.is_open) && !op.factors.iter().flatten().any(is_flat)
        };
        End { at, is_open }
    };
    let corners: SmallVec<[End; 8]> = (0..1 << x.len()).map(corner).collect();
    // A function of one input is NaN only outside its domain, whose edge then lies between the ends.
    let leaves_domain = x.len() == 1 && corners.iter().any(|end| end.at.is_nan());
    Interval::around(corners).filter(|_| !leaves_domain)
}

#[cfg(test)]
mod tests {
    use stochgrad_tensor::Tensor;

    use crate::graph::{Interval, Key};
    use crate::tape::{Tape, Var};

    type Function = for<'t> fn([Var<'t>; 3]) -> Var<'t>;

    #[rustfmt::skip]
    const OPS: &[Function] = &[
        |[x, y, _]| x + y, |[x, y, _]| x - y, |[x, y, _]| x * y, |[x, y, _]| x / y, |[x, ..]| -x,
        |[x, ..]| x * x, |[x, y, _]| x.times(y), |[x, y, z]| x.affine(y, z), |[x, ..]| x.square(),
        |[x, ..]| x.sqrt(), |[x, y, _]| x.pow(y), |[x, ..]| x.pow(-2.0), |[x, ..]| x.pow(3.0),
        |[x, ..]| x.pow(-1.0), |[x, ..]| x.pow(0.0), |[x, ..]| x.exp(), |[x, ..]| x.expm1(), |[x, ..]| x.ln(),
        |[x, ..]| x.log1p(), |[x, ..]| x.ln_complement(), |[x, ..]| x.logit(), |[x, ..]| x.atanh(),
        |[x, ..]| x.sin(), |[x, ..]| x.cos(), |[x, ..]| x.tanh(), |[x, ..]| x.sigmoid(),
        |[x, ..]| x.softplus(), |[x, ..]| x.log_sigmoid(), |[x, ..]| x.erf(), |[x, ..]| x.lgamma(),
        |[x, ..]| x.digamma(), |[x, y, _]| x.gt(y), |[x, y, _]| x.le(y), |[x, y, _]| x.equals(y),
        |[x, ..]| x.floor(), |[x, ..]| x.round(), |[x, ..]| x.sign(), |[x, y, z]| x.select(y, z),
        |[x, y, z]| x.gt(0.0).select_continuous(y, z), |[x, ..]| x.relu(), |[x, ..]| x.abs(),
        |[x, y, _]| x.max(y), |[x, y, _]| x.min(y), |[x, y, z]| x.clamp(y, z), |[x, ..]| x.sum(),
        |[x, ..]| x.mean_axis(0), |[x, ..]| x.cumsum(1), |[x, ..]| x.prod_axis(0), |[x, ..]| x.norm(),
        |[x, ..]| x.max_axis(0), |[x, ..]| x.min_axis(1), |[x, ..]| x.argmax(0), |[x, y, _]| x.matmul(y),
        |[x, ..]| x.softmax(0), |[x, ..]| x.log_softmax(0), |[x, ..]| x.logsumexp(0),
        |[x, y, _]| x.concat(0, &[y]), |[x, ..]| x.transpose().roll(0, 1), |[x, y, _]| x.pick(0, y.gt(0.0)),
        |[x, ..]| x.erfc(), |[x, ..]| x.sort(0), |[x, ..]| x.argsort(1), |[x, ..]| x.top_k(0, 3).0,
        |[x, ..]| x.tril(0), |[x, ..]| x.tril(-1), |[x, ..]| x.triu(1), |[x, ..]| x.diagonal(),
        |[x, ..]| x.at(0).diag_embed(), |[x, y, _]| x.scatter_add(0, y.gt(0.0), y), |[x, y, _]| x.stack(1, &[y, y]),
        |[x, y, _]| x.tril(-1) + y.diagonal().diag_embed(), |[x, ..]| x.slice(0, 1..).pad(0, 0, 1, 7.0),
        |[x, y, _]| x.tril(-1).stack(0, &[y.triu(1)]).sum_axis(0), |[x, ..]| x.tril(-1).roll(1, 1),
        |[x, ..]| x.matmul_transposed(x), |[x, ..]| x.transpose().matmul(x), |[x, ..]| x.matmul(x),
        |[x, y, _]| x * y.triu(1) + y, |[x, y, _]| x.tril(0).matmul(y.tril(0)), |[x, ..]| x.triu(0).transpose(),
        |[x, y, _]| x.tril(0).matmul_transposed(y.triu(0)), |[x, y, _]| x.tril(0).matmul_transposed(y.tril(0)),
        |[x, y, _]| x.tril(0) + y.slice(0, ..1).slice(1, ..1), |[x, ..]| x.tril(1), |[x, ..]| x.triu(-1),
        |[x, ..]| x * x.constant([[2.0, 0.0, 0.0], [1.0, 3.0, 0.0], [0.0, -1.0, 0.5]]).transpose(),
    ];

    /// Each input lies between two of some awkward ends, and is often on one of them.
    #[test]
    fn no_value_of_an_op_or_of_two_in_turn_falls_outside_its_range() {
        const ENDS: [f64; 9] =
            [f64::NEG_INFINITY, -3.0, -1.0, -0.25, 0.0, 0.5, 1.0, 2.0, f64::INFINITY];
        for case in 0..200 * OPS.len() {
            let (t, mut rng) = (Tape::new(0), Key::of_seed(case as u64).stream(0, false));
            let mut pick = |count: usize| rng.bits() as usize % count;
            let mut x = [(); 3].map(|()| {
                let first = pick(8);
                let (low, high) =
                    (ENDS[first], ENDS[(first + pick(5) + usize::from(first == 0)).min(8)]);
                let (from, to) = (low.max(-5.0), high.min(5.0));
                let values =
                    (0..9).map(|_| from + (to - from) * pick(5) as f64 / 4.0).collect::<Vec<_>>();
                t.input("x", Tensor::new(&[3, 3], values).unwrap()).within(low, high)
            });
            for (step, op) in [case % OPS.len(), pick(OPS.len())].into_iter().enumerate() {
                let y = OPS[op](x);
                let (range, values) = (y.known().interval, y.peek().unwrap());
                if y.dims().ends_with(&[3, 3]) {
                    for (side, is_blank) in
                        [y.tril(-1), y.triu(1)].into_iter().zip(y.known().is_blank)
                    {
                        let is_filled = side.stored().numbers().any(|x| x != 0.0 && x.is_finite());
                        assert!(!(is_blank && is_filled), "case {case}, op {op}");
                    }
                    let Interval { low, high } = y.known().diagonal;
                    for value in y.diagonal().stored().numbers().filter(|value| value.is_finite()) {
                        let slack = 1e-12 * value.abs();
                        assert!(low.at - slack <= value && value <= high.at + slack, "case {case}");
                    }
                }
                for &value in values.as_slice().iter().filter(|value| value.is_finite()) {
                    let slack = 1e-12 * value.abs();
                    let is_inside = range.low.at - slack <= value && value <= range.high.at + slack;
                    assert!(is_inside, "case {case}, op {op}: {value} in {range:?}");
                    // Ordinary inputs give no underflow, so a 0 is a true one.
                    assert!(
                        value != 0.0 || range.holds_zero() || step > 0,
                        "case {case}, op {op}: {range:?}"
                    );
                }
                if y.dims()[..] != [3, 3]
                    || values.as_slice().iter().any(|value| !value.is_finite())
                {
                    break;
                }
                x[pick(2)] = y;
            }
        }
    }
}
