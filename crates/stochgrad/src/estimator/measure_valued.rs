//! The derivative of a density, as the difference of two densities.

use std::f64::consts::TAU;

use super::choice::Choice;
use super::group::Group;
use crate::extend::{
    Bias, Binomial, Categorical, Estimator, Exponential, Gate, Geometric, Normal, Poisson, Result,
    Site, SupportKind, Var,
};

/// Writes `∂q/∂θ` as `c (q⁺ - q⁻)`, for two distributions, and estimates the slope in `θ` by
/// `c (f(z⁺) - f(z⁻))`. Unbiased at the first order, whatever the cost does with the draw.
///
/// | Family | `θ` | `c` | `z⁺` | `z⁻` |
/// |---|---|---|---|---|
/// | Normal | `loc` | `1 / (scale √(2π))` | `loc + scale W`, with `W` Rayleigh | `loc - scale W` |
/// | Normal | `scale` | `1 / scale` | `loc + scale M`, with `M` two-sided Maxwell | `z` |
/// | Bernoulli | `p` | 1 | 1 | 0 |
/// | Poisson | `rate` | 1 | `z + 1` | `z` |
/// | Binomial | `n p` | `(n - z) / (n - n p)` | `z + 1` | `z` |
/// | Geometric | its mean `m` | `(z + 1) / (m + 1)` | `z + 1` | `z` |
/// | Categorical | `ln q(z⁺) - ln q(z)` | 1/2 | a second draw | `z` |
/// | Exponential | `1 / rate` | `rate` | `z` plus a second draw | `z` |
///
/// It changes one element at a time, but for those that no cost mixes. Each takes 1 evaluation of the
/// cost, or up to 3 for a Normal, and more than 10,000 in all are refused: see [`reruns`](Self::reruns). See Mohamed, Rosca, Figurnov
/// and Mnih (2020), "Monte Carlo gradient estimation in machine learning".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MeasureValued {
    is_independent: bool,
    reruns: Option<usize>,
}

impl MeasureValued {
    /// With `z⁺` and `z⁻` coupled through shared noise, which usually lowers the variance.
    pub fn new() -> Self {
        Self { is_independent: false, reruns: None }
    }

    /// With `z⁺` and `z⁻` drawn independently, for a Normal, a Poisson or an Exponential.
    #[must_use]
    pub fn independent(self) -> Self {
        Self { is_independent: true, ..self }
    }

    /// With only this many evaluations of the cost for all such sites of one shape together, so that a
    /// chain of any length takes linear time. Each tries one change in each row of a batch, chosen by
    /// chance. The variance is low where later draws move monotonically with their parameters.
    #[must_use]
    pub fn reruns(self, count: usize) -> Self {
        Self { reruns: Some(count), ..self }
    }

    fn splits<'t>(&self, site: &Site<'_, 't>) -> Result<Vec<Split<'t>>> {
        let (z, p) = (site.draw(), site.parameters());
        if site.support().kind() == SupportKind::Binary {
            // One of the two values is the draw. In the logit, `c` is `p (1 - p)`.
            let coin = Choice::coin(site)?;
            let c = -coin.towards_draw() * coin.logits.sigmoid() * (-coin.logits).sigmoid();
            return Ok(vec![Split { theta: coin.logits, c, plus: 1.0 - z, minus: None }]);
        }
        let start = || if self.is_independent { site.redraw() } else { z };
        let one = z.constant(1.0);
        match site.family().and_then(|family| Some((family, family.mean(p)?))) {
            Some((family, loc)) if family.downcast::<Normal>().is_some() => {
                let scale = p[1];
                let chi_squared = || site.sample(Exponential::new(0.5).iid(&site.shape()));
                let w = chi_squared().sqrt();
                let other = if self.is_independent { chi_squared().sqrt() } else { w };
                // A Maxwell draw times a uniform one is normal. This is the first, given the product.
                let eps = (start() - loc) / scale;
                let m = (2.0 * eps.ge(0.0) - 1.0) * (eps.square() + chi_squared()).sqrt();
                let (plus, minus) = (loc + scale * w, Some(loc - scale * other));
                Ok(vec![
                    Split { theta: loc, c: one / (scale * TAU.sqrt()), plus, minus },
                    Split { theta: scale, c: one / scale, plus: loc + scale * m, minus: None },
                ])
            }
            Some((family, rate)) if family.downcast::<Poisson>().is_some() => {
                Ok(vec![Split { theta: rate, c: one, plus: start() + 1.0, minus: None }])
            }
            Some((family, mean)) if family.downcast::<Exponential>().is_some() => {
                let plus = start() + site.redraw();
                Ok(vec![Split { theta: mean, c: one / mean, plus, minus: None }])
            }
            Some((family, mean)) if family.downcast::<Binomial>().is_some() => {
                let c = (p[0] - z).times(1.0 / (p[0] - mean));
                Ok(vec![Split { theta: mean, c, plus: (z + 1.0).min(p[0]), minus: None }])
            }
            Some((family, mean)) if family.downcast::<Geometric>().is_some() => {
                Ok(vec![Split { theta: mean, c: (z + 1.0) / (mean + 1.0), plus: z + 1.0, minus: None }])
            }
            Some((family, _)) if family.downcast::<Categorical>().is_some() => {
                let plus = site.redraw();
                let theta = site.log_prob(plus) - site.log_prob(z);
                Ok(vec![Split { theta, c: 0.5 * (1.0 - plus.equals(z)), plus, minus: None }])
            }
            _ => Err(site.refuse(
                "expected a Normal, a Bernoulli, a Binomial, a Categorical, a Geometric, a Poisson or an \
                 Exponential, with no transform. Choose `Auto` or `LeaveOneOut`",
            )),
        }
    }
}

/// `∂q/∂θ = c (q⁺ - q⁻)`, with a draw from each side.
struct Split<'t> {
    theta: Var<'t>,
    c: Var<'t>,
    plus: Var<'t>,
    /// Absent if it is the model's own draw.
    minus: Option<Var<'t>>,
}

impl Estimator for MeasureValued {
    fn name(&self) -> String {
        let reruns = match self.reruns {
            None => String::new(),
            Some(1) => ", 1 rerun".into(),
            Some(count) => format!(", {count} reruns"),
        };
        format!(
            "MeasureValued, {}{reruns}",
            if self.is_independent { "independent" } else { "coupled" }
        )
    }

    fn gate(&self) -> Gate {
        Gate::Closed
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let mut splits = self.splits(site)?;
        splits.retain(|split| site.moves(split.theta));
        if let Some(reruns) = self.reruns {
            for Split { theta, c, plus, minus } in splits {
                site.propose(theta, c, plus, reruns)?;
                minus.map_or(Ok(()), |minus| site.propose(theta, -c, minus, reruns))?;
            }
            return Ok(None);
        }
        let group = Group::of(site)?;
        group.expect_affordable(splits.iter().map(|split| 1 + split.minus.iter().len()).sum())?;
        let (z, at_draw) = (site.draw(), site.outcome()?.cost());
        // For each element, the cost if it alone had taken its part of `value`.
        let f = |value| {
            (0..group.size()).try_fold(at_draw, |f, element| -> Result<_> {
                let mask = group.mask(element)?;
                Ok(mask.select(site.what_if(mask.select(value, z))?.cost(), f))
            })
        };
        let mut sum = z.constant(0.0);
        for Split { theta, c, plus, minus } in splits {
            // A value of weight 0 may be impossible, and break a domain.
            let change = f(c.select(plus, z))? - minus.map_or(Ok(at_draw), f)?;
            sum += c.times(change).stop_gradient().times(theta);
        }
        Ok(Some(sum))
    }
}
