//! Routes through elementwise ops, by their inverses.

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::{Cell, Route, Search};
use crate::analysis::Fibres;
use crate::graph::{Flags, NodeId};
use crate::lower::chosen::take;
use crate::tape::{Invert, Linearity, PointwiseOp, Pole, Rule, Trend, Var};

/// Which root of an op a route goes on to.
#[derive(Clone, Copy, PartialEq)]
enum Root {
    Only,
    /// The negative one of an even op.
    Negative,
    /// A product is also 0 where its other factor is, whatever the size of this one.
    OfFactor,
}

impl<'t> Search<'_, 't> {
    pub(super) fn through_elementwise(
        &mut self,
        op: &'static PointwiseOp,
        y: Var<'t>,
        route: Route<'t>,
    ) -> Result<()> {
        let x = y.inputs();
        if op.linearity == Linearity::Product && x[0].id == x[1].id {
            let square = x[0].square();
            let Some(Rule::Pointwise(op)) = self.core.recording().rule(square.id) else {
                return self.core.status();
            };
            return self.through_elementwise(op, square, route);
        } else if matches!(op.trend, Trend::Even(_)) || matches!(op.pole, Some(Pole::Base(_))) {
            // There its slope is 0 or infinite, and so is that of the margin in a parameter.
            self.expect_nonzero(
                y,
                route.target,
                &route,
                "the value that a power or `abs` must take",
            )?;
        }
        match op.trend {
            Trend::Unknown => Err(self.blocked(y, "is not known to be monotone")),
            Trend::Extreme => self.through_extreme(y, route),
            Trend::Choice => self.through_choice(y, route),
            Trend::Even(invert) | Trend::Power(invert) => {
                let may_turn = x[0].known().interval.low.at < 0.0;
                if may_turn && route.has_held_noise() && !self.is_lenient {
                    return Err(self.blocked(y, "is not monotone"));
                }
                let roots = &[Root::Only, Root::Negative][..1 + usize::from(may_turn)];
                roots
                    .iter()
                    .try_for_each(|&root| self.undo(op, y, (0, invert, root), route.clone()))
            }
            Trend::Strict(invert) => {
                let fibres: SmallVec<[Fibres; 3]> = (0..x.len())
                    .map(|input| Fibres::new(&self.core.recording(), y.id, input))
                    .collect();
                // The inputs that could lead to a pivot, the one with the latest draw first.
                let order = |search: &Self, cell: &Cell| {
                    let at = |input: usize| fibres[input].start(cell.at);
                    let mut inputs: SmallVec<[usize; 3]> = (0..x.len())
                        .filter(|&input| search.is_noisy(x[input], at(input)))
                        .collect();
                    inputs.sort_by_key(|&input| {
                        usize::MAX - search.spans.of(x[input].id, at(input)).last
                    });
                    inputs
                };
                route.split(|cell| order(self, cell)).into_iter().try_for_each(|route| {
                    let inputs = order(self, &route.cells[0]);
                    self.first_of(inputs, |search, input| {
                        search.undo(op, y, (input, invert, Root::Only), route.clone())
                    })
                })
            }
        }
    }

    /// Goes on to one input of a monotone op, and holds the others.
    fn undo(
        &mut self,
        op: &'static PointwiseOp,
        y: Var<'t>,
        (input, invert, which): (usize, Invert, Root),
        mut route: Route<'t>,
    ) -> Result<()> {
        let (x, elements) = (y.inputs(), self.operands(y, &route));
        let mut values: SmallVec<[Var<'t>; 3]> = (0..x.len())
            .map(
                |other| {
                    if other == input { route.target } else { take(x[other], &elements[other]) }
                },
            )
            .collect();
        let factor = op.factors.get(input).copied().flatten();
        if let (Some(factor), Trend::Strict(_), Root::Only) = (factor, op.trend, which)
            && x[factor].flags().has(Flags::CONTINUOUS)
            && x[factor].known().interval.holds_zero()
        {
            self.through_factor((op, invert), y, (factor, &values), route.clone())?;
        }
        route.move_to(&elements[input]);
        // Where a factor is 0, its own noise is of no account.
        for other in
            (0..x.len()).filter(|&other| other != input && Some(other) != factor).chain(factor)
        {
            if Some(other) == factor {
                self.expect_slope(y, x[other], values[other], &route)?;
            }
            let held = elements[other].iter().map(|&at| {
                (
                    self.spans.of(x[other].id, at),
                    which != Root::OfFactor && self.is_noisy(x[other], at),
                )
            });
            self.hold(y, x[input], &mut route, held)?;
        }
        let root = invert(input, &values, route.target);
        values[input] = if which == Root::Negative { -root } else { root };
        if !matches!(op.trend, Trend::Strict(_)) {
            let ids: SmallVec<[NodeId; 3]> = values.iter().map(|x| x.id).collect();
            let reached = self.core.op(Rule::Pointwise(op), &ids, self.core.line());
            values[input] =
                reached.sign().equals(route.target.sign()).select(values[input], f64::NAN);
        }
        let (one, joint) = (self.core.number(1.0), route.target.broadcast(&values[input].dims()));
        if input >= op.passes {
            let slope = (op.vjp_on_tape)(input, &values, joint, one);
            (route.slope, route.error) =
                (route.slope * slope, (route.error + route.target.abs()) / slope.abs());
        } else {
            route.error += route.target.abs();
        }
        route.target = values[input];
        self.descend(x[input], route)
    }

    /// The second root of a product that may have to be 0. `values` are those of the inputs, by cell.
    fn through_factor(
        &mut self,
        (op, invert): (&'static PointwiseOp, Invert),
        y: Var<'t>,
        (factor, values): (usize, &[Var<'t>]),
        mut route: Route<'t>,
    ) -> Result<()> {
        // With that factor at 0, the op is worth its shift, if it has one.
        let shift = values.get(1).filter(|_| values.len() == 3);
        let product = shift.map_or(route.target, |&shift| route.target - shift);
        let may_be_zero =
            product.flags().has(Flags::RANDOM) || product.stored().numbers().any(|x| x == 0.0);
        if !may_be_zero || product.flags().has(Flags::CONTINUOUS) {
            return self.expect_nonzero(
                y,
                product,
                &route,
                "the value that a product of draws must take",
            );
        }
        route.share = product.select(0.0, route.share);
        self.undo(op, y, (factor, invert, Root::OfFactor), route)
    }
}
