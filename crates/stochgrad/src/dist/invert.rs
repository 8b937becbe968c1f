//! The quantiles of a family that has no formula for them: one op, which searches the family's CDF on a
//! tape of its own, and has the derivatives of an inverse function.

use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor, kernel};

use super::classes::batch_axes;
use super::transform::Map;
use super::{Instance, Mixture, ZeroInflated};
use crate::graph::{Alias, Axes, Kind, Precision, Smoothness, Value};
use crate::sweep::grad;
use crate::tape::{Core, Family, Op, Operand, SupportKind, Var};

impl<'t> Instance<'t> {
    /// The quantile at these log-odds, on the scale before the link, of a family with no transforms.
    pub(super) fn invert(&self, logit: Var<'t>) -> Option<Var<'t>> {
        self.core.scratch(|| self.logit_cdf(self.core.number(0.0)).map(drop))?;
        let (support, family) = (self.support(), self.family.clone());
        let op = Invert { family, kind: support.kind, smoothness: self.smoothness_of_quantile() };
        let shape = kernel::broadcast_shapes(&logit.dims(), &self.shape).ok()?;
        let found = logit.broadcast(&shape).apply(op, self.own());
        if support.kind.is_discrete() || self.family.rule.link().is_some() {
            return Some(found);
        }
        let at = |end: f64| logit.equals(end).alias(Alias::Hold);
        Some(
            at(f64::INFINITY)
                .either(support.high, at(f64::NEG_INFINITY).either(support.low, found)),
        )
    }

    /// A quantile jumps over a gap in the support, and rests on an atom.
    fn smoothness_of_quantile(&self) -> Smoothness {
        let rule = &*self.family.rule;
        if self.support().kind.is_discrete() {
            return Smoothness::Jump;
        }
        if let Some(mixture) = rule.downcast::<Mixture>() {
            let components = mixture.components.at(self.own());
            return if components.support().is_fixed() {
                components.smoothness_of_quantile()
            } else {
                Smoothness::Unknown
            };
        }
        let Some(inflated) = rule.downcast::<ZeroInflated>() else { return Smoothness::Smooth };
        let other = inflated.other.at(self.own());
        let support = other.support();
        let holds_zero = support.low.as_literal().is_some_and(|low| low <= 0.0)
            && support.high.as_literal().is_some_and(|high| high >= 0.0);
        let is_continuous = holds_zero && other.smoothness_of_quantile() != Smoothness::Unknown;
        if is_continuous { Smoothness::Kink } else { Smoothness::Unknown }
    }
}

/// Its inputs are the log-odds, in the shape of its value, and then the family's parameters.
struct Invert {
    family: Family,
    kind: SupportKind,
    smoothness: Smoothness,
}

impl Invert {
    /// The function that is inverted.
    fn logit_cdf<'t>(&self, p: &[Var<'t>], u: Var<'t>) -> Result<Var<'t>> {
        let operands: Vec<Operand<'t>> = p.iter().map(|&p| p.into()).collect();
        let q = Instance::shaped(u.core, self.family.clone(), &operands, &[], u.core.line())?;
        let x = self.family.rule.link().map_or(u, |link| Map::Link(link).forward(u));
        let odds = q.logit_cdf(x).ok_or_else(|| Error::new(ErrorKind::Unsupported, "no CDF"))?;
        let odds = odds.broadcast(&u.dims());
        u.core.status().map(|()| odds)
    }
}

impl Op for Invert {
    fn name(&self) -> &str {
        "quantile"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let core = Core::new(0, Precision::Double);
        let constant = |x: Tensor| core.leaf(Kind::Constant, Value::of(x), core.line());
        let p: Vec<_> = x[1..].iter().map(|p| constant(p.cast())).collect();
        let start = |goal: &T| Search::new(goal.to_f64(), self.kind.is_discrete());
        let mut searches: Vec<_> = x[0].as_slice().iter().map(start).collect();
        loop {
            let points = Tensor::from_fn(x[0].shape(), |i| searches[i].point)?;
            if searches.iter().all(|search| search.is_done) {
                return Ok(points.cast());
            }
            let odds = core.scratch(|| self.logit_cdf(&p, constant(points))?.peek())?;
            let pairs = searches.iter_mut().zip(odds.as_slice());
            pairs
                .filter(|(search, _)| !search.is_done)
                .for_each(|(search, &odds)| search.step(odds));
        }
    }

    /// Each copy keeps a sweep out of the history of what it copies.
    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        y: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        let u = y.alias(Alias::Identity);
        let mut weight = g.times(1.0 / grad(self.logit_cdf(&x[1..], u)?, &[], &[u.id])?[0]);
        if self.kind == SupportKind::Inflated {
            weight = y.equals(0.0).alias(Alias::Hold).either(0.0, weight);
        }
        if input == 0 {
            return Ok(weight);
        }
        let mut x = x.to_vec();
        x[input] = x[input].alias(Alias::Identity);
        Ok(-grad(weight.times(self.logit_cdf(&x[1..], y)?), &[], &[x[input].id])?[0])
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        self.smoothness
    }

    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        let event_rank = input.checked_sub(1).map_or(0, |index| self.family.event_rank_of(index));
        batch_axes(shapes[input].len().saturating_sub(event_rank), shapes[0].len())
    }
}

/// A search for the least point at which a rising function reaches a goal. It takes secant steps while
/// they pay, and otherwise halves the floats that are left, of which there are at most 2⁶⁴.
struct Search {
    goal: f64,
    is_discrete: bool,
    /// The function is below the goal at the first, and not at the second.
    bracket: [f64; 2],
    /// The two points that have missed the goal by least, each with its miss.
    nearest: [(f64, f64); 2],
    secants_left: u32,
    /// Where to look next, or the answer.
    point: f64,
    is_done: bool,
}

impl Search {
    fn new(goal: f64, is_discrete: bool) -> Self {
        let is_done = !is_discrete && !goal.is_finite();
        Self {
            goal,
            is_discrete,
            bracket: [if is_discrete { -1.0 } else { f64::NEG_INFINITY }, f64::INFINITY],
            nearest: [(f64::NAN, f64::INFINITY); 2],
            secants_left: if is_discrete { 0 } else { 60 },
            point: if is_done { goal } else { 0.0 },
            is_done,
        }
    }

    /// Takes in the function's value at [`Self::point`].
    fn step(&mut self, value: f64) {
        let miss = value - self.goal;
        if value.is_nan() {
            (self.point, self.is_done) = (value, true);
            return;
        }
        if !self.is_discrete && miss.abs() <= 1e-14 * (1.0 + self.goal.abs()) {
            self.is_done = true;
            return;
        }
        self.bracket[usize::from(value >= self.goal)] = self.point;
        let [best, second] = self.nearest;
        let has_paid = miss.abs() < 0.5 * best.1.abs() || second.1.is_infinite();
        if miss.abs() < best.1.abs() {
            self.nearest = [(self.point, miss), best];
        } else if miss.abs() < second.1.abs() {
            self.nearest[1] = (self.point, miss);
        }
        let [low, high] = self.bracket;
        // Log-odds that overflow this far out do not mark the end of the mass.
        if self.goal == f64::INFINITY && low > 2f64.powi(53) {
            (self.point, self.is_done) = (self.goal, true);
            return;
        }
        let is_inside = |x: &f64| low < *x && *x < high;
        let secant =
            Some(self.secant()).filter(|x| has_paid && self.secants_left > 0 && is_inside(x));
        self.secants_left -= u32::from(secant.is_some());
        let next = secant.or(Some(self.middle()).filter(is_inside));
        (self.point, self.is_done) = (next.unwrap_or(high), next.is_none());
    }

    /// It moves by one float at least, which closes the bracket at the end.
    fn secant(&self) -> f64 {
        let [(x, miss), (other, other_miss)] = self.nearest;
        match x - (x - other) * (miss / (miss - other_miss)) {
            same if same == x && miss < 0.0 => x.next_up(),
            same if same == x => x.next_down(),
            next => next,
        }
    }

    /// The bracket starts on either side of 0, so it lies on one side from the first step on.
    fn middle(&self) -> f64 {
        let [low, high] = self.bracket;
        let (sign, near, far) = if low < 0.0 { (-1.0, high.abs(), -low) } else { (1.0, low, high) };
        let middle = match far {
            f64::INFINITY => (near * near * 4.0).clamp(1.0, f64::MAX),
            _ => f64::from_bits(near.to_bits().midpoint(far.to_bits())),
        };
        if self.is_discrete { middle.floor().max(low + 1.0) } else { sign * middle }
    }
}
