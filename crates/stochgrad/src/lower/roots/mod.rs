//! Finds where a margin is 0, by undoing the ops between it and one continuous draw, its *pivot*.
//!
//! A [`Route`] carries some elements of the margin down the tape, with the value that the present node
//! must take. All else is held, and must not depend on the pivot, so that the root is exact. Where an op
//! is made of pieces, each gets a route. Some of their roots are then no roots of the whole, but there
//! the jump does not flip, and their terms come out as 0.

mod elementwise;
mod pieces;
mod pivot;
mod sums;

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::chosen::{grouped, take};
use crate::analysis::{DrawSpan, Fibres, Spans};
use crate::graph::{Domain, Flags, Kind, Resolution, SiteId};
use crate::tape::{Core, Fan, Linearity, Rule, Var};

/// The most ops between a margin and its pivot, and the most that one search may visit.
const DEEPEST: usize = 300;
const MOST_STEPS: usize = 5000;
/// The most elements that the pieces of a sum or an extreme may come to.
const MOST_CELLS: usize = 1 << 22;

/// The start of the error of a run that no boundary term serves.
pub(super) const NOT_SERVED: &str = "no boundary term serves this run; trace a plan again if a parameter or an input has changed, or add noise to the margin";

/// The roots of some elements of a margin, in elements of one site. Each `Var` is a number, or has one
/// for each of the `cells`.
pub(super) struct Roots<'t> {
    pub site: SiteId,
    pub cells: Vec<Cell>,
    /// The value at the gate. Where there is no root it is the draw's own, with a weight of 0.
    pub value: Var<'t>,
    /// How far to either side the jump is sure to have flipped.
    pub clearance: Var<'t>,
    /// `q(z*) / (dg/dz)`, times this pivot's share of the term.
    pub weight: Var<'t>,
    /// Whether the margin may stay at 0 on one side, as that of `relu(x) > 0` does.
    pub may_rest: bool,
}

/// One element of the margin, on its way.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub margin: usize,
    /// The element of the present node.
    pub at: usize,
    /// The draws that nothing held depends on.
    free: DrawSpan,
    /// Whether something held moves the margin continuously with a draw. This route must then have a
    /// slope wherever the margin is 0, or it would miss that part of the boundary.
    has_held_noise: bool,
    /// The latest piece of an extreme that it has entered.
    piece: usize,
}

#[derive(Clone)]
struct Route<'t> {
    cells: Vec<Cell>,
    target: Var<'t>,
    /// Of the margin in the present node.
    slope: Var<'t>,
    /// The rounding error so far, in the units of the present node and of the spacing of numbers.
    error: Var<'t>,
    share: Var<'t>,
    may_rest: bool,
    depth: usize,
}

impl Route<'_> {
    /// With these of its cells, in this order.
    fn only(&self, places: &[usize]) -> Self {
        let [target, slope, error, share] =
            [self.target, self.slope, self.error, self.share].map(|x| take(x, places));
        let cells = places.iter().map(|&place| self.cells[place]).collect();
        Self { cells, target, slope, error, share, ..*self }
    }

    /// Its parts, by what `key` says of each cell.
    fn split<K: std::hash::Hash + Eq>(self, key: impl Fn(&Cell) -> K) -> Vec<Self> {
        let first = self.cells.first().map(&key);
        if self.cells.iter().all(|cell| Some(key(cell)) == first) {
            return vec![self];
        }
        let groups = grouped((0..self.cells.len()).collect(), |&place| key(&self.cells[place]));
        groups.iter().map(|places| self.only(places)).collect()
    }

    fn elements(&self) -> Vec<usize> {
        self.cells.iter().map(|cell| cell.at).collect()
    }

    /// Takes each cell to one of these elements of the next node.
    fn move_to<'e>(&mut self, elements: impl IntoIterator<Item = &'e usize>) {
        self.cells.iter_mut().zip(elements).for_each(|(cell, &at)| cell.at = at);
    }

    fn has_held_noise(&self) -> bool {
        self.cells.iter().any(|cell| cell.has_held_noise)
    }
}

pub(super) struct Search<'a, 't> {
    core: &'t Core,
    spans: &'a Spans,
    resolution: &'a Resolution,
    /// Whether it takes routes whose slope may be 0 at some draws, for want of any other.
    is_lenient: bool,
    steps: usize,
    pieces: usize,
    roots: Vec<Roots<'t>>,
}

impl<'a, 't> Search<'a, 't> {
    /// All the roots of `margin`. The error's message says what stands in the way.
    pub fn roots(
        margin: Var<'t>,
        spans: &'a Spans,
        resolution: &'a Resolution,
    ) -> Result<Vec<Roots<'t>>> {
        let core = margin.core;
        let cell =
            |at| Cell { margin: at, at, free: DrawSpan::ALL, has_held_noise: false, piece: 0 };
        let (cells, zero, one) =
            ((0..margin.stored().len()).map(cell).collect(), core.number(0.0), core.number(1.0));
        let route = Route {
            cells,
            target: zero,
            slope: one,
            error: zero,
            share: one,
            may_rest: false,
            depth: 0,
        };
        let mut search = Self {
            core,
            spans,
            resolution,
            is_lenient: false,
            steps: 0,
            pieces: 0,
            roots: Vec::new(),
        };
        search.first_of([false, true], |search, is_lenient| {
            (search.is_lenient, search.steps) = (is_lenient, 0);
            search.descend(margin, route.clone())?;
            search.expect_distinct_pieces(margin)
        })?;
        Ok(search.roots)
    }

    /// Tries each way until one serves. The error is that of the first.
    fn first_of<W>(
        &mut self,
        ways: impl IntoIterator<Item = W>,
        mut go: impl FnMut(&mut Self, W) -> Result<()>,
    ) -> Result<()> {
        let (core, count, mut first) = (self.core, self.roots.len(), None);
        for way in ways {
            let Err(error) = core.attempt(|| go(self, way)) else { return Ok(()) };
            self.roots.truncate(count);
            first.get_or_insert(error);
        }
        first.map_or(Ok(()), Err)
    }

    fn blocked(&self, y: Var<'t>, why: &str) -> Error {
        let recording = self.core.recording();
        let message = format!("{} at {} {why}", recording.describe(y.id), recording.line(y.id));
        Error::new(ErrorKind::Bias, message)
    }

    /// Whether an element of `x` varies continuously with a draw.
    fn is_noisy(&self, x: Var<'t>, element: usize) -> bool {
        x.flags().has(Flags::CONTINUOUS) && !self.spans.of(x.id, element).is_empty()
    }

    fn descend(&mut self, y: Var<'t>, mut route: Route<'t>) -> Result<()> {
        self.core.status()?;
        (self.steps, route.depth) = (self.steps + 1, route.depth + 1);
        if self.steps > MOST_STEPS || route.depth > DEEPEST {
            return Err(self.blocked(
                y,
                &format!("lies more than {DEEPEST} ops beneath the jump, or among too many routes"),
            ));
        }
        for route in route.split(|cell| self.is_noisy(y, cell.at)) {
            match route.cells.first() {
                Some(cell) if self.is_noisy(y, cell.at) => self.cross(y, route)?,
                _ if route.has_held_noise() => {
                    return Err(self.blocked(y, "holds no draw where others move the margin"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A sum whose terms share their draws has no route through any one term, but may be linear as a whole.
    fn cross(&mut self, y: Var<'t>, route: Route<'t>) -> Result<()> {
        let is_sum = match self.core.recording().rule(y.id) {
            Some(Rule::Pointwise(op)) => matches!(op.linearity, Linearity::Sum([_, _])),
            rule => matches!(
                rule.and_then(|rule| rule.facts().fan),
                Some(Fan::Sum | Fan::Running(_) | Fan::Product | Fan::Window(_))
            ),
        };
        if !is_sum {
            return self.step(y, route);
        }
        self.first_of([Self::step, Self::through_linear_map], |search, way| {
            way(search, y, route.clone())
        })
    }

    fn step(&mut self, y: Var<'t>, route: Route<'t>) -> Result<()> {
        let (kind, rule) = (self.core.recording().kind(y.id), self.core.recording().rule(y.id));
        match (kind, &rule, self.spans.sources(y.id)) {
            (Kind::Sample(site), ..) => self.arrive(site, route),
            (Kind::Alias(_) | Kind::Shortcut(_), ..) => self.descend(y.inputs()[0], route),
            (_, Some(Rule::Pointwise(op)), _) => self.through_elementwise(op, y, route),
            (.., Some(sources)) => {
                route.split(|cell| sources[cell.at].0).into_iter().try_for_each(|mut route| {
                    let input = self.core.recording().inputs(y.id)[sources[route.cells[0].at].0];
                    route.cells.iter_mut().for_each(|cell| cell.at = sources[cell.at].1);
                    self.descend(self.core.var(input), route)
                })
            }
            (_, Some(rule), _) => match rule.facts().fan {
                Some(Fan::Largest) => self.through_largest(y, route),
                Some(fan @ (Fan::Sum | Fan::Running(_) | Fan::Product)) => self.through_sum(fan, y, route),
                Some(fan @ Fan::Window(terms)) => {
                    // Windows that meet the padding hold fewer terms than the others.
                    let alike = route.split(|cell| terms.of(cell.at).len());
                    alike.into_iter().try_for_each(|route| self.through_sum(fan, y, route))
                }
                _ => Err(self.blocked(y, "is not known to be monotone")),
            },
            _ => Err(self.blocked(y, "may hold a draw that cannot be replaced: one that Rust code has read, or that an inner gradient has followed")),
        }
    }

    /// By input of an elementwise op, and then by cell: the element that it takes.
    fn operands(&self, y: Var<'t>, route: &Route<'t>) -> SmallVec<[Vec<usize>; 3]> {
        let recording = self.core.recording();
        let elements = |position| {
            let fibres = Fibres::new(&recording, y.id, position);
            route.cells.iter().map(|cell| fibres.start(cell.at)).collect()
        };
        (0..recording.inputs(y.id).len()).map(elements).collect()
    }

    /// Holds, for each cell, something that depends on a span of draws, continuously or not.
    fn hold(
        &self,
        y: Var<'t>,
        moving: Var<'t>,
        route: &mut Route<'t>,
        held: impl Iterator<Item = (DrawSpan, bool)>,
    ) -> Result<()> {
        for (cell, (span, is_noisy)) in route.cells.iter_mut().zip(held) {
            let own = self.spans.of(moving.id, cell.at);
            cell.free = cell.free.meet(own).beside(span);
            cell.has_held_noise |= is_noisy;
            if cell.free.is_empty() && own.last > 0 {
                return Err(self.blocked(y, "takes the same draw by more than one route"));
            }
        }
        Ok(())
    }

    /// Makes sure that a factor is not 0, unless the margin would then hold no noise at all.
    fn expect_slope(
        &self,
        y: Var<'t>,
        factor: Var<'t>,
        values: Var<'t>,
        route: &Route<'t>,
    ) -> Result<()> {
        if !route.has_held_noise() || !factor.known().interval.holds_zero() {
            return Ok(());
        }
        let is_allowed = match factor.flags().has(Flags::CONTINUOUS) {
            true => self.is_lenient,
            false => !factor.flags().has(Flags::RANDOM),
        };
        if !is_allowed {
            return Err(
                self.blocked(y, "has a factor that may be 0, where other draws move the margin")
            );
        }
        self.expect_nonzero(
            y,
            values,
            route,
            "a factor of the pivot, where other draws move the margin",
        )
    }

    /// Refuses a route if `x`, which is `what` it says, is 0 at a cell that has a share. A plan checks
    /// that on every run.
    fn expect_nonzero(
        &self,
        y: Var<'t>,
        x: Var<'t>,
        route: &Route<'t>,
        what: &'static str,
    ) -> Result<()> {
        let is_literal = |x: Var<'t>| self.core.recording().literal(x.id).is_some_and(|x| x != 0.0);
        if is_literal(x) {
            return Ok(());
        }
        let is_clear = (x.equals(0.0) * route.share).select(0.0, 1.0);
        if is_clear.stored().numbers().any(|is_clear| is_clear == 0.0) {
            return Err(self.blocked(
                y,
                &format!("cannot be undone where this is 0: {what}. Compare what lies beneath it"),
            ));
        }
        is_clear.require(NOT_SERVED, what, Domain::Positive);
        Ok(())
    }
}
