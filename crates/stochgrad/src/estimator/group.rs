//! The elements of a site that some cost mixes.

use super::MOST_EVALUATIONS;
use crate::extend::{Result, Site, Tensor, Var};

/// Splits a site's batch into groups, one for each index along its separate axes. No cost sees two
/// groups, so one evaluation can try a change in every group at once.
pub(super) struct Group<'a, 't> {
    site: &'a Site<'a, 't>,
    /// The batch shape, with 1 along each separate axis.
    shape: Vec<usize>,
}

impl<'a, 't> Group<'a, 't> {
    pub fn of(site: &'a Site<'a, 't>) -> Result<Self> {
        let axes = site.batch_shape().into_iter().zip(site.separate_axes()?);
        let shape = axes.map(|(length, is_separate)| if is_separate { 1 } else { length });
        Ok(Self { site, shape: shape.collect() })
    }

    /// How many elements each group has.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// A constant with `value(i)` at element `i` of every group.
    pub fn fill(&self, value: impl Fn(usize) -> usize) -> Result<Var<'t>> {
        Ok(self.site.draw().constant(Tensor::from_fn(&self.shape, |i| value(i) as f64)?))
    }

    /// 1 at this element of every group, and 0 elsewhere.
    pub fn mask(&self, element: usize) -> Result<Var<'t>> {
        self.fill(|i| usize::from(i == element))
    }

    /// The sum of `x` over each group, in the rank of the batch.
    pub fn sum(&self, x: Var<'t>) -> Var<'t> {
        let mixed = (0..self.shape.len()).filter(|&axis| self.shape[axis] != 1);
        mixed.fold(x, |x, axis| x.sum_axis(axis).unsqueeze(axis))
    }

    /// Refuses to change one element at a time, `changes` times each, if that is over the budget.
    pub fn expect_affordable(&self, changes: usize) -> Result<()> {
        // An empty batch takes as many steps as one element does.
        let evaluations = self.size().max(1).saturating_mul(changes).saturating_add(1);
        if evaluations <= MOST_EVALUATIONS {
            return Ok(());
        }
        Err(self.site.refuse(format!(
            "{evaluations} evaluations of the cost, {changes} for each of {} elements that it mixes \
             and 1 at the draw; expected at most {MOST_EVALUATIONS}. Choose `LeaveOneOut`",
            self.size()
        )))
    }
}
