//! Independent draws, taken together as one.

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::inner::{Inner, Wrapper};
use super::{Dist, Instance};
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Link, Noise, PathOrder, Support, SupportKind, Var};

impl<T> Dist<'_, T> {
    /// The same draws, with the last batch axis as part of one draw, so that `log_prob` sums over it. It
    /// makes the components of a [`Mixture`](super::Mixture) vectors of independent elements.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let centres = t.param("centres", [[0.0, 0.0, 0.0], [1.0, 2.0, 3.0]]);
    /// let clusters = Mixture::probs(t.constant([0.4, 0.6]), Normal::new(centres, 1.0).joint());
    /// assert_eq!((clusters.shape()?, clusters.event_rank()), (vec![3], 1));
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn joint(self) -> Self {
        self.wrapped(Wrapper::Joint, &[])
    }
}

pub(super) struct Joint(Inner);

impl Joint {
    pub fn of(parts: Inner) -> Self {
        Self(parts.within(1, &[]))
    }

    /// The sum over the parts of what each has. Parts that are alike may share one number.
    fn total<'t>(&self, p: &[Var<'t>], each: Var<'t>) -> Option<Var<'t>> {
        let [batch, _] = self.0.shapes(p).ok()?;
        Some((each + each.core.number(0.0).broadcast(&[*batch.last()?])).sum_axis(-1))
    }

    /// The parts, in a batch of this `shape`.
    fn parts<'t>(&self, p: &[Var<'t>], shape: &[usize]) -> Instance<'t> {
        let batch_rank = shape.len().saturating_sub(self.0.event_rank());
        Instance { shape: shape.into(), batch_rank, ..self.0.at(p) }
    }
}

impl Distribution for Joint {
    fn name(&self) -> &'static str {
        self.0.family.rule.name()
    }

    fn parameters(&self) -> &[Parameter] {
        &self.0.declared
    }

    fn event_rank(&self) -> usize {
        self.0.event_rank() + 1
    }

    fn shape(&self, p: &[Var<'_>]) -> Option<Result<Vec<usize>>> {
        Some(self.0.shapes(p).and_then(|shapes| match shapes[0][..] {
            [] => Err(Error::new(ErrorKind::Shape, "`joint` of one draw; expected a batch axis")),
            _ => Ok(shapes.concat()),
        }))
    }

    fn validate(&self, p: &[Var<'_>]) {
        self.0.at(p).validate();
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        let support = self.0.at(p).support();
        if support.kind.is_discrete() { Support::tuples(support.high) } else { support }
    }

    fn link(&self) -> Option<Link> {
        self.0.link()
    }

    fn needs_f64(&self) -> bool {
        self.0.family.rule.needs_f64()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        self.0.draw(&self.0.at(p), noise)
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        let parts = self.parts(p, &x.dims());
        let base = self.0.maps(&parts).rev().fold(x, |x, map| map.inverse(x));
        let path = parts.path_through(base.stop_gradient()).ok()?;
        let var = self.0.maps(&parts).fold(path.var, |u, map| map.forward(u));
        (path.order != PathOrder::None).then_some(Draw { var, ..path })
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let parts = self.0.at(p);
        let is_one_hot = parts.support().kind == SupportKind::OneHot;
        if is_one_hot { parts.density_in_hull(x) } else { parts.density(x) }.sum_axis(-1)
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.0.at(p).closed_form(|rule, p| rule.mode(p))
    }

    fn posterior<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let parts = self.0.at(p);
        parts.family.rule.posterior(parts.own(), parts.untransform(x).0)
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.0.at(p).closed_form(|rule, p| rule.mean(p))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.0.at(p).closed_form(|rule, p| rule.variance(p))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.total(p, self.0.at(p).closed_form(|rule, p| rule.entropy(p))?)
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.total(q, self.0.at(q).closed_kl(&other.downcast::<Self>()?.0.at(p))?)
    }
}
