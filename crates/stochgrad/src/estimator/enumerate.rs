//! A sum over a site's values, in place of a draw.

use super::MOST_EVALUATIONS;
use super::group::Group;
use crate::extend::{Bias, Estimator, Gate, Result, Site, SupportKind, Tensor, Var};

/// `Σ f(z) ∇q(z)`, over every value of a site that has finitely many. Unbiased at the first order.
///
/// Elements that no cost mixes, such as the rows of a batch, are tried side by side. More than 10,000
/// evaluations of the cost are refused, with the count. Other sites keep their noise, so only a model
/// with one site has no variance left.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let b = t.sample_with("b", Bernoulli::logits(t.param("l", [0.0, 0.0])), Enumerate::new());
/// t.cost(b.prod());
/// assert!((t.backward()?["l"].to_vec()[0] - 0.125).abs() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Enumerate {
    one_at_a_time: bool,
}

impl Enumerate {
    /// All combinations of the `m` elements that the costs mix: `nᵐ` evaluations, for `n` values each.
    /// The costs' own gradient is summed over them too.
    pub fn new() -> Self {
        Self { one_at_a_time: false }
    }

    /// One element at a time, with the others at their draws: `1 + m (n - 1)` evaluations. The costs'
    /// own gradient is that at the draw. See Titsias and Lázaro-Gredilla (2015), "Local expectation
    /// gradients for black box variational inference".
    pub fn each() -> Self {
        Self { one_at_a_time: true }
    }
}

impl Estimator for Enumerate {
    fn name(&self) -> String {
        if self.one_at_a_time { "Enumerate, each" } else { "Enumerate" }.into()
    }

    fn gate(&self) -> Gate {
        Gate::Closed
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let (values, group) = (Values::of(site)?, Group::of(site)?);
        let sum = if self.one_at_a_time { one_at_a_time } else { jointly };
        sum(site, &values, &group).map(Some)
    }
}

fn jointly<'t>(site: &Site<'_, 't>, values: &Values<'t>, group: &Group<'_, 't>) -> Result<Var<'t>> {
    let (n, m) = (values.count, group.size());
    let count = u32::try_from(m).ok().and_then(|m| n.checked_pow(m));
    let Some(count) = count.filter(|&count| count <= MOST_EVALUATIONS) else {
        let count = count.map_or(String::new(), |count| format!(" = {count}"));
        return Err(site.refuse(format!(
            "{n}^{m}{count} combinations of the elements that the cost mixes; expected at most \
             {MOST_EVALUATIONS}. Choose `Enumerate::each()` or `LeaveOneOut`"
        )));
    };
    let mut sum = site.draw().constant(0.0);
    for combination in 0..count {
        let z = values.at(group.fill(|i| combination / n.pow(i as u32) % n)?);
        let (outcome, q) =
            (site.what_if(values.if_possible(site, z))?, group.sum(site.log_prob(z)).exp());
        outcome.average(q)?;
        sum += site.score_term(z, q.times(outcome.cost()));
    }
    Ok(sum)
}

fn one_at_a_time<'t>(
    site: &Site<'_, 't>,
    values: &Values<'t>,
    group: &Group<'_, 't>,
) -> Result<Var<'t>> {
    group.expect_affordable(values.count - 1)?;
    let term = |z, f| site.score_term(z, site.log_prob(z).exp().times(f));
    let (drawn, n) = (values.index(site.draw()), values.count as f64);
    let mut sum = term(site.draw(), site.outcome()?.cost());
    for step in 1..values.count {
        let next = drawn + step as f64;
        let next = next - n * next.ge(n);
        let mut f = site.draw().constant(0.0);
        for element in 0..group.size() {
            let mask = group.mask(element)?;
            f = mask.select(
                site.what_if(values.if_possible(site, values.at(mask.select(next, drawn))))?.cost(),
                f,
            );
        }
        sum += term(values.at(next), f);
    }
    Ok(sum)
}

/// The values that one element can take, numbered from 0.
struct Values<'t> {
    count: usize,
    /// `0, 1, 2, ...`, if the draws are one-hot.
    places: Option<Var<'t>>,
}

impl<'t> Values<'t> {
    fn of(site: &Site<'_, 't>) -> Result<Self> {
        let support = site.support();
        match (support.count(), support.kind(), site.shape().last()) {
            (Some(count), ..) => Ok(Self { count, places: None }),
            (_, SupportKind::OneHot, Some(&count)) => {
                let places = Tensor::from_fn(&[count], |place| place as f64)?;
                Ok(Self { count, places: Some(site.draw().constant(places)) })
            }
            (_, SupportKind::Counts, _) if support.high().number().is_none() => Err(site.refuse(
                "its largest value is on the tape; expected a plain number. Choose `LeaveOneOut`",
            )),
            (_, SupportKind::Tuples | SupportKind::Tallies | SupportKind::Arrangements, _) => {
                Err(site.refuse(
                    "its draws are arrays; expected numbers or one-hot vectors. Choose `LeaveOneOut`",
                ))
            }
            _ => Err(site.refuse(
                "it has infinitely many values; expected a finite support. Choose `LeaveOneOut` or \
                 `MeasureValued`",
            )),
        }
    }

    fn at(&self, index: Var<'t>) -> Var<'t> {
        self.places.map_or(index, |places| index.unsqueeze(-1).equals(places))
    }

    fn index(&self, value: Var<'t>) -> Var<'t> {
        if self.places.is_some() { value.argmax(-1) } else { value }
    }

    /// `z`, with the draw in the place of any element that has no chance. Its weight is 0, and it might
    /// break a domain.
    fn if_possible(&self, site: &Site<'_, 't>, z: Var<'t>) -> Var<'t> {
        let is_possible = site.log_prob(z).gt(f64::NEG_INFINITY);
        if self.places.is_some() { is_possible.unsqueeze(-1) } else { is_possible }
            .select(z, site.draw())
    }
}
