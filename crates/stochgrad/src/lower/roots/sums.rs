//! Routes through sums, products of matrices, convolutions, and whatever is linear in one site.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::{Cell, DEEPEST, MOST_CELLS, Route, Search};
use crate::analysis::{DrawSpan, Fibres};
use crate::graph::{Flags, Kind, NodeId};
use crate::lower::chosen::{constant, take};
use crate::tape::{Fan, Rule, Var};

/// Which terms of a sum to pivot on.
#[derive(Clone, Copy, PartialEq)]
enum Pick {
    All,
    Last,
    First,
}

/// One term of a sum: its element, that of its factor, and the draws of the terms around it.
struct Term {
    at: usize,
    factor: usize,
    before: DrawSpan,
    after: DrawSpan,
    has_noisy_others: bool,
}

impl<'t> Search<'_, 't> {
    /// Any term of a sum that has a draw to itself can lead to a pivot. If all can, they share the
    /// boundary term by the squares of their factors. Otherwise the last or the first takes it whole.
    pub(super) fn through_sum(&mut self, fan: Fan, y: Var<'t>, route: Route<'t>) -> Result<()> {
        let x = y.inputs();
        let noisy = (0..x.len()).rev().filter(|&input| x[input].flags().has(Flags::CONTINUOUS));
        let picks = if let Fan::Running(_) = fan {
            &[Pick::Last][..]
        } else {
            &[Pick::All, Pick::Last, Pick::First]
        };
        let ways = picks.iter().flat_map(|&pick| noisy.clone().map(move |input| (input, pick)));
        self.first_of(ways, |search, (input, pick)| {
            search.through_terms(fan, y, (input, pick), &route)
        })
    }

    fn through_terms(
        &mut self,
        fan: Fan,
        y: Var<'t>,
        (input, pick): (usize, Pick),
        route: &Route<'t>,
    ) -> Result<()> {
        let has_factors = matches!(fan, Fan::Product | Fan::Window(_));
        let (x, factors) = (y.inputs()[input], has_factors.then(|| y.inputs()[1 - input]));
        let terms: Vec<Vec<Term>> = self.terms(fan, y, (input, pick), route)?;
        let lines: Vec<Vec<usize>> =
            terms.iter().map(|line| line.iter().map(|term| term.at).collect()).collect();
        let (outer, sums) = (route, route.elements());
        let mut route = self.fan_out(y, route, &lines)?;
        let owners: Vec<usize> =
            (0..lines.len()).flat_map(|cell| lines[cell].iter().map(move |_| cell)).collect();
        let all = || terms.iter().flatten();
        let factor = factors
            .map(|factors| take(factors, &all().map(|term| term.factor).collect::<Vec<_>>()));
        if pick == Pick::All {
            let fixed =
                factor.filter(|factor| !factor.flags().has(Flags::RANDOM | Flags::CONTINUOUS));
            let gain =
                take(self.gain(x), &route.elements()) * fixed.unwrap_or(self.core.number(1.0));
            let squares =
                gain.square().broadcast(&[owners.len()]).reshape(&[lines.len(), lines[0].len()]);
            let total = squares.sum_keeping(1);
            let (mut outer, is_noisy) =
                (outer.clone(), factors.is_some_and(|x| x.flags().has(Flags::CONTINUOUS)));
            outer.cells.iter_mut().for_each(|cell| cell.has_held_noise |= is_noisy);
            self.expect_slope(y, total, total.reshape(&[lines.len()]), &outer)?;
            route.share *= squares.times(1.0 / total).reshape(&[owners.len()]);
        }
        self.hold(y, x, &mut route, all().map(|term| (term.before, term.has_noisy_others)))?;
        self.hold(y, x, &mut route, all().map(|term| (term.after, false)))?;
        if let Some((factors, factor)) = factors.zip(factor) {
            self.expect_slope(y, factors, factor, &route)?;
            if factors.flags().has(Flags::CONTINUOUS) && !all().any(|term| term.has_noisy_others) {
                self.expect_nonzero(
                    y,
                    route.target,
                    &route,
                    "the value that a product of draws must take",
                )?;
            }
            let held = all().map(|term| {
                (self.spans.of(factors.id, term.factor), self.is_noisy(factors, term.factor))
            });
            self.hold(y, x, &mut route, held)?;
        }
        let sums: Vec<usize> = owners.iter().map(|&cell| sums[cell]).collect();
        let sizes: SmallVec<[NodeId; 2]> = y.inputs().iter().map(|x| x.abs().id).collect();
        let mut change = route.target - take(y, &sums);
        route.error += route.target.abs() + take(self.core.copy(y.id, &sizes), &sums);
        if let Some(factor) = factor {
            (change, route.error, route.slope) =
                (change / factor, route.error / factor.abs(), route.slope * factor);
        }
        route.target = take(x, &route.elements()) + change;
        self.descend(x, route)
    }

    /// For each cell, the terms of its sum that `pick` chooses. All cells get equally many.
    fn terms(
        &self,
        fan: Fan,
        y: Var<'t>,
        (input, pick): (usize, Pick),
        route: &Route<'t>,
    ) -> Result<Vec<Vec<Term>>> {
        let (x, recording) = (y.inputs(), self.core.recording());
        if let Fan::Running(axis) = fan {
            let shape = recording.shape(y.id);
            let stride: usize = shape[axis + 1..].iter().product();
            let last = |&Cell { at, .. }: &Cell| {
                let before = if !(at / stride).is_multiple_of(shape[axis]) {
                    self.spans.of(y.id, at - stride)
                } else {
                    DrawSpan::NONE
                };
                vec![Term {
                    at,
                    factor: 0,
                    before,
                    after: DrawSpan::NONE,
                    has_noisy_others: !before.is_empty(),
                }]
            };
            return Ok(route.cells.iter().map(last).collect());
        }
        let fibres: Vec<Fibres> =
            (0..x.len()).map(|input| Fibres::new(&recording, y.id, input)).collect();
        let other = x.len() - 1 - input;
        let pairs = |at| -> Vec<(usize, usize)> {
            match fan {
                Fan::Window(terms) => terms.of(at).map(|pair| (pair[input], pair[other])).collect(),
                _ => fibres[input].line(at).zip(fibres[other].line(at)).collect(),
            }
        };
        let length = route.cells.first().map_or(0, |cell| pairs(cell.at).len());
        if pick == Pick::All && route.cells.len() * length > MOST_CELLS {
            return Err(self.blocked(y, &format!("has more than {MOST_CELLS} pieces")));
        }
        let line = |cell: &Cell| {
            let pairs = pairs(cell.at);
            let span = |&(at, factor): &(usize, usize)| {
                self.spans.of(x[input].id, at).hull(self.spans.of(x[other].id, factor))
            };
            let mut after = vec![DrawSpan::NONE; length];
            (1..length).rev().for_each(|k| after[k - 1] = after[k].hull(span(&pairs[k])));
            let mut before = DrawSpan::NONE;
            let terms = pairs.iter().zip(after).map(|(pair, after)| {
                let has_noisy_others = !before.hull(after).is_empty();
                let term = Term { at: pair.0, factor: pair.1, before, after, has_noisy_others };
                before = before.hull(span(pair));
                term
            });
            let mut noisy: Vec<Term> =
                terms.filter(|term| self.is_noisy(x[input], term.at)).collect();
            match pick {
                Pick::All => noisy,
                Pick::Last => noisy.pop().into_iter().collect(),
                Pick::First => noisy.into_iter().take(1).collect(),
            }
        };
        let terms: Vec<Vec<Term>> = route.cells.iter().map(line).collect();
        match terms.iter().all(|line| !line.is_empty() && line.len() == terms[0].len()) {
            true => Ok(terms),
            false => Err(self.blocked(y, "has sums that hold unlike numbers of draws")),
        }
    }

    /// For each element of `x`, the product of the fixed factors between it and its draws, as far as
    /// those are plain to see. It only shares a term out among pivots, and is no function of their draws.
    fn gain(&self, x: Var<'t>) -> Var<'t> {
        let (mut gain, mut y) = (self.core.number(1.0), x);
        for _ in 0..8 {
            let Some(Rule::Pointwise(op)) = self.core.recording().rule(y.id) else { break };
            let inputs = y.inputs();
            let mut noisy =
                (0..inputs.len()).filter(|&input| inputs[input].flags().has(Flags::CONTINUOUS));
            let (Some(input), None) = (noisy.next(), noisy.next()) else { break };
            if let Some(&Some(factor)) = op.factors.get(input)
                && !inputs[factor].flags().has(Flags::RANDOM)
            {
                gain *= inputs[factor];
            }
            y = inputs[input];
        }
        gain.broadcast(&x.dims())
    }

    /// Goes straight to each cell's latest draw, if `y` is linear in that site, by however many routes.
    pub(super) fn through_linear_map(&mut self, y: Var<'t>, mut route: Route<'t>) -> Result<()> {
        let (core, elements) = (self.core, route.elements());
        let spans: Vec<DrawSpan> = elements.iter().map(|&at| self.spans.of(y.id, at)).collect();
        let mut pivots: Vec<usize> = spans.iter().map(|span| span.last).collect();
        pivots.sort_unstable();
        pivots.dedup();
        let refusal = || self.blocked(y, "is not linear in one site, with a draw for each element");
        let site = self.spans.site_of(pivots[0]).ok_or_else(refusal)?;
        let (first, gate) = (self.spans.number(site, 0), core.var(core.recording()[site].gate));
        // One pass finds all the slopes, so no cell may depend on the pivot of another.
        let has_one =
            |span: &DrawSpan| pivots[pivots.partition_point(|&own| own < span.first)] == span.last;
        if self.spans.site_of(pivots[pivots.len() - 1]) != Some(site) || !spans.iter().all(has_one)
        {
            return Err(refusal());
        }
        let step =
            constant(core, &gate.dims(), |i| pivots.binary_search(&(first + i)).is_ok().into());
        let slopes = self.linear_part(y, gate, step).ok_or_else(refusal)?;
        let slope = take(slopes, &elements);
        for (cell, span) in route.cells.iter_mut().zip(spans) {
            cell.has_held_noise |= span.first < span.last;
            cell.at = span.last - first;
        }
        self.expect_slope(y, slopes, slope, &route)?;
        let (sum, drawn) = (take(y, &elements), take(gate, &route.elements()));
        route.error = (route.error + route.target.abs() + sum.abs()) / slope.abs() + drawn.abs();
        (route.target, route.slope) = (drawn + (route.target - sum) / slope, route.slope * slope);
        self.descend(gate, route)
    }

    /// What `y` gains when `x` gains `step`, if every route between them is linear.
    fn linear_part(&self, y: Var<'t>, x: Var<'t>, step: Var<'t>) -> Option<Var<'t>> {
        let (core, recording) = (self.core, self.core.recording());
        let between =
            recording.upstream([y.id], |id, position| recording.inputs(id)[position] > x.id);
        let between: Vec<NodeId> = between.take(DEEPEST).collect();
        drop(recording);
        (between.len() < DEEPEST).then_some(())?;
        let mut gains = FxHashMap::from_iter([(x.id, step)]);
        for node in between.into_iter().rev().map(|id| core.var(id)) {
            let (inputs, kind) = (node.inputs(), core.recording().kind(node.id));
            let varying: Vec<bool> =
                inputs.iter().map(|input| gains.contains_key(&input.id)).collect();
            if !varying.contains(&true) {
                continue;
            } else if let Kind::Alias(_) | Kind::Shortcut(_) = kind {
                gains.insert(node.id, *gains.get(&inputs[0].id)?);
                continue;
            }
            let rule = core.recording().rule(node.id).filter(|rule| rule.is_linear(&varying))?;
            // What is added gains nothing, and a factor stays.
            let adds = rule.is_linear(&vec![true; inputs.len()]);
            let gain = |input: &Var<'t>| match gains.get(&input.id) {
                Some(gain) => gain.id,
                None if adds => input.zeros().id,
                None => input.id,
            };
            let ids: Vec<NodeId> = inputs.iter().map(gain).collect();
            gains.insert(node.id, core.op(rule, &ids, core.line()));
        }
        gains.get(&y.id).copied()
    }
}
