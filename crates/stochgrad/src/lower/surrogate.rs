//! The surrogate of any order (DiCE: Foerster et al. 2018, with the baselines of Mao et al. 2019).
//!
//! With `box(u) = exp(u - stop_gradient(u))`, which is worth 1 and differentiates like `exp(u)`:
//! - a term `c` becomes `box(L) c`, where `L` sums the aligned `log_prob` of the score sites that are
//!   credited with it;
//! - a baseline `b` at a site with log-probability `l` adds `box(L') (1 - box(l)) b`, where `L'` covers
//!   the earlier sites that it depends on.

use stochgrad_tensor::{Float, Result};

use super::layout::{to_term, total};
use super::lower;
use super::score::whole_cost;
use crate::graph::{Alias, Cover, Derived, Line, Lowering, Role, Run, SetId, SiteId, Span};
use crate::tape::{Core, Tape, Var};

impl<T: Float> Tape<T> {
    /// A scalar whose value is the sum of the costs, and whose derivatives up to `order`, by
    /// [`Self::grad`], are unbiased for those of the expected cost. It seals the tape.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let a = t.param("a", 0.6);
    /// t.cost(3.0 * t.sample("b", Bernoulli::logits(a)));
    /// let slope = t.grad(t.surrogate(2)?, &[a])?[0];
    /// let curvature = t.grad(slope, &[a])?[0];
    /// assert!(t.grad(curvature, &[a]).is_err()); // past its order
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// Each order has its own gates: from the second on, a kink counts as a jump.
    #[track_caller]
    pub fn surrogate(&self, order: usize) -> Result<Var<'_, T>> {
        surrogate(&self.core, order, self.core.line()).map(Var::typed)
    }
}

pub(super) fn surrogate(core: &Core, order: usize, line: Line) -> Result<Var<'_>> {
    let lowering = lower(core, order, line)?;
    let surrogate =
        core.as_engine(line, || Surrogate::new(core, &lowering).build().alias(Alias::Identity));
    core.status()?;
    core.add_derived(Derived { node: surrogate.id, order, depth: 0 });
    Ok(surrogate)
}

struct Surrogate<'a, 't> {
    core: &'t Core,
    lowering: &'a Lowering,
    /// By site: `l - stop_gradient(l)`, if it has a score term.
    scores: Vec<Option<Var<'t>>>,
    /// Each block holds the sum of its members' scores.
    cover: Cover,
}

impl<'a, 't> Surrogate<'a, 't> {
    fn new(core: &'t Core, lowering: &'a Lowering) -> Self {
        let decisions = lowering.resolution.decisions.iter();
        let scores = decisions
            .map(|site| site.score.filter(|_| site.scored).map(|l| core.var(l).centered()))
            .collect();
        let mut cover = Cover::default();
        cover.restart(lowering.credit.terms.len() + lowering.additions.baselines.len());
        Self { core, lowering, scores, cover }
    }

    fn build(mut self) -> Var<'t> {
        let (core, Lowering { credit, additions, .. }) = (self.core, self.lowering);
        // Each box is written 1 + expm1, so that the costs keep their own value to the last bit.
        let mut sum = whole_cost(core).unwrap_or_else(|| core.number(0.0));
        for term in &credit.terms {
            let cost = core.var(term.node);
            if let Some(score) = self.score_of(term.sites, cost.rank()) {
                sum += term.factor.scale(score.expm1().times(cost).sum());
            }
        }
        let takes_all = (0..self.scores.len())
            .filter(|&site| core.recording().model().sites[site].total_credit);
        if let Some(score) = total(takes_all.filter_map(|site| Some(self.scores[site]?.sum()))) {
            sum += score.expm1().times(sum);
        }
        for &(site, baseline) in &additions.baselines {
            let Some(own) = self.scores[site.index()] else { continue };
            let earlier = self.score_of(credit.parents[site.index()], own.rank());
            let weight = earlier.map_or(own.expm1(), |earlier| earlier.exp() * own.expm1());
            sum -= weight.times(core.var(baseline).stop_gradient()).sum();
        }
        for seed in additions
            .seeds
            .iter()
            .filter(|seed| matches!(seed.role, Role::Correction(_) | Role::Boundary(_)))
        {
            let zero = core.var(seed.node).centered();
            sum += seed
                .weight
                .map_or(zero, |weight| zero.times(core.var(weight).stop_gradient()))
                .sum();
        }
        sum
    }

    /// `L - stop_gradient(L)` over a set of sites, to broadcast against a node of this rank.
    fn score_of(&mut self, sites: SetId, rank: usize) -> Option<Var<'t>> {
        let (core, credit) = (self.core, &self.lowering.credit);
        let of_run = |run: Run| {
            let (known, block) = (self.cover.blocks.len(), self.cover.block(run));
            for index in known..self.cover.blocks.len() {
                let (new, blocks) = (self.cover.blocks[index], &self.cover.blocks);
                let sum = match new.halves {
                    Some(halves) => {
                        total(halves.iter().filter_map(|&half| Some(core.var(blocks[half].sum?))))
                    }
                    None => total(
                        new.span
                            .members(&credit.classes)
                            .filter_map(|site| self.member(new.span, site)),
                    ),
                };
                self.cover.blocks[index].sum = sum.map(|sum| sum.id);
            }
            Some(to_term(core.var(self.cover.blocks[block].sum?), run.map, rank))
        };
        total(credit.set(sites).runs().filter_map(of_run))
    }

    /// One site's score, summed down to the axes that the span keeps.
    fn member(&self, span: Span, site: SiteId) -> Option<Var<'t>> {
        let score =
            self.scores[site.index()].filter(|_| !self.core.recording()[site].total_credit)?;
        let mut kept = score.dims();
        for (axis, length) in kept.iter_mut().enumerate() {
            *length = if axis < 8 && span.mask >> axis & 1 == 1 { *length } else { 1 };
        }
        Some(if span.mask == 0 { score.sum() } else { score.sum_to(&kept) })
    }
}
