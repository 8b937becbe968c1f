//! Routes through ops that are made of pieces: choices and extremes.

use rustc_hash::FxHashMap;
use stochgrad_tensor::Result;

use super::{MOST_CELLS, Route, Search};
use crate::analysis::Fibres;
use crate::graph::Flags;
use crate::lower::chosen::take;
use crate::tape::Var;

impl<'t> Search<'_, 't> {
    pub(super) fn through_choice(&mut self, y: Var<'t>, route: Route<'t>) -> Result<()> {
        let (x, elements) = (y.inputs(), self.operands(y, &route));
        let condition = take(x[0], &elements[0]);
        [1, 2].into_iter().try_for_each(|side| {
            let mut route = route.clone();
            route.move_to(&elements[side]);
            self.hold(
                y,
                x[side],
                &mut route,
                elements[0].iter().map(|&at| (self.spans.of(x[0].id, at), false)),
            )?;
            route.share = if side == 1 {
                condition.select(route.share, 0.0)
            } else {
                condition.select(0.0, route.share)
            };
            self.descend(x[side], route)
        })
    }

    pub(super) fn through_extreme(&mut self, y: Var<'t>, route: Route<'t>) -> Result<()> {
        let (x, elements) = (y.inputs(), self.operands(y, &route));
        if x.len() == 1 && route.has_held_noise() {
            return Err(self.blocked(y, "is flat on one side, where other draws move the margin"));
        }
        let has_rivals = x.iter().filter(|x| x.flags().has(Flags::CONTINUOUS)).count() > 1;
        x.iter().zip(elements).try_for_each(|(&x, elements)| {
            let mut route = route.clone();
            route.move_to(&elements);
            (self.pieces, route.may_rest) = (self.pieces + 1, true);
            route.cells.iter_mut().filter(|_| has_rivals).for_each(|cell| cell.piece = self.pieces);
            self.descend(x, route)
        })
    }

    pub(super) fn through_largest(&mut self, y: Var<'t>, route: Route<'t>) -> Result<()> {
        let fibres = Fibres::new(&self.core.recording(), y.id, 0);
        let lines: Vec<Vec<usize>> =
            route.cells.iter().map(|cell| fibres.line(cell.at).collect()).collect();
        let mut route = self.fan_out(y, &route, &lines)?;
        route.cells.iter_mut().zip(self.pieces + 1..).for_each(|(cell, piece)| cell.piece = piece);
        (self.pieces, route.may_rest) = (self.pieces + route.cells.len(), true);
        self.descend(y.inputs()[0], route)
    }

    /// With each cell repeated, once for each of the elements of its line.
    pub(super) fn fan_out(
        &self,
        y: Var<'t>,
        route: &Route<'t>,
        lines: &[Vec<usize>],
    ) -> Result<Route<'t>> {
        if lines.iter().map(Vec::len).sum::<usize>() > MOST_CELLS {
            return Err(self.blocked(y, &format!("has more than {MOST_CELLS} pieces")));
        }
        let places =
            lines.iter().enumerate().flat_map(|(place, line)| line.iter().map(move |_| place));
        let mut route = route.only(&places.collect::<Vec<_>>());
        route.move_to(lines.iter().flatten());
        Ok(route)
    }

    /// Pieces of an extreme that share a pivot could be one and the same, and would count twice.
    pub(super) fn expect_distinct_pieces(&self, margin: Var<'t>) -> Result<()> {
        let mut seen = FxHashMap::default();
        for roots in &self.roots {
            for cell in roots.cells.iter().filter(|cell| cell.piece > 0) {
                let earlier = seen.insert((cell.margin, roots.site, cell.at), cell.piece);
                if earlier.is_some_and(|earlier| earlier != cell.piece) {
                    return Err(self.blocked(
                        margin,
                        "takes an extreme of pieces that share their latest draw",
                    ));
                }
            }
        }
        Ok(())
    }
}
