//! A mixture of any family with the number 0.

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::Dist;
use super::chance::Chance;
use super::inner::{Inner, Wrapper, common};
use super::inside::lies_inside;
use crate::graph::{Parameter, Precision};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, SupportKind, Var};

/// 0 with some chance, and otherwise a draw from another distribution of numbers.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let visits = ZeroInflated::probs(0.25, Poisson::new(2.0));
/// let chance = visits.log_prob(t.constant(0.0)).exp().peek()?.item()?;
/// assert!((chance - (0.25 + 0.75 * f64::exp(-2.0))).abs() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
///
/// If the other has a density, `log_prob` is the log of a mass at 0, and of a density elsewhere. The
/// [`posterior`](Dist::posterior) has two classes: the added 0, and the other's draw. A draw has no path.
#[derive(Clone, Debug)]
pub struct ZeroInflated {
    pub(super) other: Inner,
    zero: Chance,
}

impl ZeroInflated {
    /// From the log-odds of the added 0, which may be infinite.
    #[track_caller]
    pub fn logits<'t, T>(logits: impl Into<Operand<'t, T>>, other: Dist<'t, T>) -> Dist<'t, T> {
        other.wrapped(Wrapper::ZeroInflatedByLogits, &[logits.into()])
    }

    /// From the chance of the added 0, between 0 and 1.
    #[track_caller]
    pub fn probs<'t, T>(probs: impl Into<Operand<'t, T>>, other: Dist<'t, T>) -> Dist<'t, T> {
        other.wrapped(Wrapper::ZeroInflatedByProbs, &[probs.into()])
    }

    pub(super) fn of(other: Inner, zero: Chance) -> Self {
        let own = if zero == Chance::Logits { Chance::LOGITS } else { Chance::PROBS };
        Self { other: other.within(0, &[own]), zero }
    }

    /// The log-probability of `x` together with the added 0, and together with the other's draw.
    fn log_joint<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> [Var<'t>; 2] {
        let (other, chance, is_zero) = (self.other.at(p), self.other.rest(p)[0], x.equals(0.0));
        let support = other.support();
        let is_inside = support.kind.is_discrete() || lies_inside(x, &support);
        let drawn =
            if is_inside { other.density(x) } else { other.density_or_nothing(x, &support) };
        // A density gives the single point 0 no mass.
        let has_atom = support.kind.is_discrete() || support.kind == SupportKind::Inflated;
        let drawn = if has_atom { drawn } else { is_zero.select(f64::NEG_INFINITY, drawn) };
        let added = is_zero.select(self.zero.log_success(chance), f64::NEG_INFINITY);
        [added, self.zero.log_failure(chance) + drawn]
    }
}

impl Distribution for ZeroInflated {
    fn name(&self) -> &'static str {
        "ZeroInflated"
    }

    fn parameters(&self) -> &[Parameter] {
        &self.other.declared
    }

    fn shape(&self, p: &[Var<'_>]) -> Option<Result<Vec<usize>>> {
        Some(self.other.shapes(p).and_then(|[batch, event]| {
            if !event.is_empty() || self.other.at(p).support().kind == SupportKind::Circle {
                let name = self.other.family.name();
                let message = format!("{name} draws arrays or angles; expected numbers on a line");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            Ok(common(&[&batch, &self.other.rest(p)[0].dims()])?.to_vec())
        }))
    }

    fn validate(&self, p: &[Var<'_>]) {
        self.other.at(p).validate();
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        let support = self.other.at(p).support();
        if support.kind.is_discrete() {
            return support;
        }
        let (low, high) = (support.low, support.high);
        let own = |end: Operand<'t>| p[0].core.own(end);
        let low: Operand<'t> =
            low.as_literal().map_or_else(|| own(low).min(0.0).into(), |end| end.min(0.0).into());
        let high: Operand<'t> =
            high.as_literal().map_or_else(|| own(high).max(0.0).into(), |end| end.max(0.0).into());
        Support::new(SupportKind::Inflated, low, high)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let (other, chance) = (self.other.at(p), self.other.rest(p)[0]);
        let is_added = noise.uniform().lt(self.zero.success(chance));
        let drawn = other.family.rule.draw(other.own(), noise).var;
        let drawn = other.chain().maps.iter().fold(drawn, |u, map| map.forward(u));
        if other.support().kind != SupportKind::Interval {
            return Draw::value(is_added.select(0.0, drawn));
        }
        // A draw that has rounded to 0 must not pass for the added one.
        let is_single = p[0].core.precision == Precision::Single;
        let least = if is_single { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let least = p[0].core.own(other.support().high).gt(0.0).select(least, -least);
        Draw::value(is_added.select(0.0, drawn.abs().lt(least.abs()).select(least, drawn)))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let [added, drawn] = self.log_joint(p, x);
        added.log_add(drawn)
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let (odds, chance) = (self.other.at(p).logit_cdf(x)?, self.other.rest(p)[0]);
        let side = |has_zero: Var<'t>, odds: Var<'t>| {
            let added = has_zero.select(self.zero.log_success(chance), f64::NEG_INFINITY);
            added.log_add(self.zero.log_failure(chance) + odds.log_sigmoid())
        };
        Some(side(x.ge(0.0), odds) - side(x.lt(0.0), -odds))
    }

    fn posterior<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let [added, drawn] = self.log_joint(p, x);
        Some(added.stack(-1, &[drawn]).softmax(-1))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let mean = self.other.at(p).closed_form(|rule, p| rule.mean(p))?;
        Some(self.zero.failure(self.other.rest(p)[0]) * mean)
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let (other, chance) = (self.other.at(p), self.other.rest(p)[0]);
        let mean = other.closed_form(|rule, p| rule.mean(p))?;
        let variance = other.closed_form(|rule, p| rule.variance(p))?;
        Some(self.zero.failure(chance) * (variance + self.zero.success(chance) * mean.square()))
    }
}
