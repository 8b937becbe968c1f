//! Many changes to draws, each worth a weight times a change in cost, estimated by a few reruns.
//!
//! One rerun for each change would take quadratic time on a chain. So each rerun tries one change in each
//! row of a batch, chosen by chance, and its term is divided by that chance. The choice is made by ops
//! and masks, so that a plan can replay it.

use rustc_hash::FxHashMap;
use stochgrad_tensor::kernel::Shape;
use stochgrad_tensor::{Result, Tensor};

use super::faults::Faults;
use super::layout::{to_site, total};
use super::rerun::Rerun;
use crate::dist::own_uniform;
use crate::graph::{AxisMap, Credit, Kind, NodeId, Precision, SiteClasses, SiteId, Value};
use crate::tape::{Core, Scope, Users, Var};

/// The share of the chance that is spread evenly, since weights depend on units.
const EVEN_SHARE: f64 = 0.2;

/// Runs `body` in `f64`, in which every index is exact.
pub(super) fn in_double<R>(core: &Core, body: impl FnOnce() -> R) -> R {
    core.within(Scope { precision: Precision::Double, ..core.scope() }, body)
}

pub(super) fn constant<'t>(
    core: &'t Core,
    shape: &[usize],
    number: impl Fn(usize) -> f64,
) -> Var<'t> {
    match Tensor::from_fn(shape, number) {
        Ok(numbers) => core.leaf(Kind::Constant, Value::of(numbers), core.line()),
        Err(error) => core.fail(error),
    }
}

/// These elements of `x`, counted in row-major order: as a vector, or as a number if one stands for all.
pub(super) fn take<'t>(x: Var<'t>, elements: &[usize]) -> Var<'t> {
    let length = x.stored().len();
    match elements {
        _ if length == 1 => x.reshape(&[]),
        &[only] => x.reshape(&[length]).at(only),
        _ if elements.iter().copied().eq(0..length) => x.reshape(&[length]),
        _ => {
            let indices = constant(x.core, &[elements.len()], |i| elements[i] as f64);
            x.reshape(&[length]).gather(0, indices)
        }
    }
}

/// Sites of one batch shape, whose draws a rerun may change.
///
/// Their *rows* are the slices along the axes that every term keeps apart. No term depends on two rows, so
/// one rerun can change a draw in each. A value for each row is a vector, or a number if there is one row.
pub(super) struct Batch<'a, 't> {
    core: &'t Core,
    users: &'a Users,
    credit: &'a Credit,
    /// By gate: the numbers of its elements.
    gates: FxHashMap<NodeId, Numbered<'t>>,
    firsts: FxHashMap<SiteId, usize>,
    downstream: Vec<NodeId>,
    terms: Vec<(usize, AxisMap)>,
    /// The batch shape, with 1 along each axis that is mixed.
    kept: Shape,
    /// By element of a site.
    rows: Vec<usize>,
}

/// A number for each element of a node, to compare with one that is chosen for its row.
pub(super) struct Numbered<'t> {
    pub numbers: Var<'t>,
    /// Each element's row, unless they are in order or all the same.
    rows: Option<Var<'t>>,
}

impl<'t> Numbered<'t> {
    /// A value for each row, at each element of the node.
    pub fn spread(&self, by_row: Var<'t>) -> Var<'t> {
        match self.rows {
            _ if by_row.rank() == 0 => by_row,
            Some(rows) => by_row.gather(0, rows),
            None => by_row.reshape(&self.numbers.dims()),
        }
    }

    /// 1 at the element of each row that has the `chosen` number.
    pub fn mask(&self, chosen: Var<'t>) -> Var<'t> {
        self.numbers.equals(self.spread(chosen))
    }
}

impl<'a, 't> Batch<'a, 't> {
    pub fn new(
        core: &'t Core,
        (users, credit): (&'a Users, &'a Credit),
        sites: &[SiteId],
    ) -> Result<Self> {
        let recording = core.recording();
        let shape = Shape::from_slice(recording.batch_shape(sites[0]));
        let downstream = users.downstream(sites.iter().map(|&site| recording[site].gate));
        let who = || {
            format!("a rerun from {} runs what depends on it", Faults(&recording).site(sites[0]))
        };
        Faults(&recording).expect_noise(&downstream, who)?;
        drop(recording);

        let class = credit.classes.alone(sites[0], &shape).class;
        let alignment = |node: NodeId| {
            let runs = credit.set(credit.of_node.of(node)).runs();
            let own = runs.filter(|run| run.class == class || run.class == SiteClasses::ALL);
            own.map(|run| run.map).reduce(AxisMap::meet).unwrap_or(AxisMap::NONE)
        };
        let terms = downstream.iter().flat_map(|&node| {
            users.of[node.index()].terms.iter().map(move |&term| (term as usize, alignment(node)))
        });
        let terms: Vec<_> = terms.collect();
        // What a term keeps apart, so does each node on the way to it.
        let mask = terms.iter().fold(u8::MAX, |mask, (_, map)| mask & map.mask());
        let terms = terms.into_iter().map(|(term, map)| (term, map.only(mask))).collect();
        let is_kept = |axis: usize| axis < 8 && mask >> axis & 1 == 1;
        let kept: Shape = (0..shape.len()).map(|a| if is_kept(a) { shape[a] } else { 1 }).collect();
        let rows = Value::of(Tensor::from_fn(&kept, |row| row as f64)?).broadcast(&shape)?;
        let rows: Vec<usize> = rows.numbers().map(|row| row as usize).collect();

        let (gates, firsts) = Default::default();
        let mut batch = Self { core, users, credit, gates, firsts, downstream, terms, kept, rows };
        let row_indices = batch.numbered(&shape, |i| Some((i, batch.rows[i]))).rows;
        for (place, &site) in sites.iter().enumerate() {
            let first = place * batch.rows.len();
            let numbers = constant(core, &shape, |i| (first + i) as f64);
            batch
                .gates
                .insert(core.recording()[site].gate, Numbered { numbers, rows: row_indices });
            batch.firsts.insert(site, first);
        }
        Ok(batch)
    }

    pub fn row_count(&self) -> usize {
        self.kept.iter().product()
    }

    /// The row of an element of any of its sites.
    pub fn row(&self, element: usize) -> usize {
        self.rows[element]
    }

    /// The number by which [`Self::rerun`] knows this element of this site.
    pub fn number(&self, site: SiteId, element: usize) -> usize {
        self.firsts[&site] + element
    }

    /// For a node of this shape, whose elements each have a number and a row, or are never chosen.
    pub fn numbered(
        &self,
        shape: &[usize],
        element: impl Fn(usize) -> Option<(usize, usize)>,
    ) -> Numbered<'t> {
        let numbers =
            constant(self.core, shape, |i| element(i).map_or(f64::INFINITY, |own| own.0 as f64));
        let (count, row) = (self.row_count(), |i| element(i).map_or(0, |(_, row)| row));
        let is_plain = count == 1 || (0..shape.iter().product()).map(row).eq(0..count);
        Numbered {
            numbers,
            rows: (!is_plain).then(|| constant(self.core, shape, |i| row(i) as f64)),
        }
    }

    /// Runs the model again. In each row, the element with the `chosen` number is replaced: `draw` gives
    /// what goes beneath a gate, from the site, its elements and the mask of the chosen ones.
    /// `edit` may then change the copy of any other node.
    pub fn rerun(
        &self,
        chosen: Var<'t>,
        draw: impl Fn(SiteId, &Numbered<'t>, Var<'t>) -> Var<'t>,
        edit: impl Fn(NodeId, Var<'t>) -> Var<'t>,
    ) -> Result<Rerun<'_, 't>> {
        let core = self.core;
        Rerun::new(core, self.users, &self.downstream, |node, inputs| {
            let site = core.recording().node(node).as_gate();
            let Some((site, elements)) = site.zip(self.gates.get(&node)) else {
                return edit(node, core.copy(node, inputs));
            };
            let mask = elements.mask(chosen);
            inputs[0] = mask.select(draw(site, elements, mask), core.var(inputs[0])).id;
            core.copy(node, inputs)
        })
    }

    /// For each row, the sum of the terms that its draws can change.
    pub fn cost(&self, value_of: impl Fn(NodeId) -> Var<'t>) -> Var<'t> {
        let parts = self.terms.iter().map(|&(index, map)| {
            let term = &self.credit.terms[index];
            term.factor.scale(to_site(value_of(term.node), map, self.kept.len()))
        });
        let sum = total(parts).unwrap_or_else(|| self.core.number(0.0));
        match self.row_count() {
            1 => sum.reshape(&[]),
            count => sum.broadcast(&self.kept).reshape(&[count]),
        }
    }
}

/// The changes of a batch, laid out in a table with a column for each row.
pub(super) struct Lottery<'t> {
    core: &'t Core,
    shape: Shape,
    /// For each cell, the index of its change. The cells that are left over have the one after the last.
    cells: Vec<usize>,
    count: usize,
}

/// One rerun's choice for each row.
pub(super) struct Ticket<'t> {
    place: Var<'t>,
    /// What makes up for its chance.
    pub factor: Var<'t>,
}

impl<'t> Ticket<'t> {
    /// For each row, what a table holds for the change that was chosen.
    pub fn of(&self, table: Var<'t>) -> Var<'t> {
        table.pick(0, self.place)
    }
}

impl<'t> Lottery<'t> {
    /// For changes that lie in these rows.
    pub fn new(batch: &Batch<'_, 't>, rows: impl Iterator<Item = usize>) -> Self {
        let width = batch.row_count();
        let (mut filled, mut places) = (vec![0; width], Vec::new());
        for row in rows {
            places.push(filled[row] * width + row);
            filled[row] += 1;
        }
        let depth = filled.into_iter().fold(0, usize::max);
        let mut cells = vec![places.len(); depth * width];
        places.iter().enumerate().for_each(|(change, &cell)| cells[cell] = change);
        let shape = if width == 1 { [depth][..].into() } else { [depth, width][..].into() };
        Self { core: batch.core, shape, cells, count: places.len() }
    }

    /// The most changes in one row.
    pub fn depth(&self) -> usize {
        self.shape[0]
    }

    /// The table of a number for each change. No element has the number of a cell that is left over.
    pub fn numbers(&self, numbers: impl Iterator<Item = usize>) -> Var<'t> {
        let numbers: Vec<usize> = numbers.collect();
        constant(self.core, &self.shape, |cell| {
            numbers.get(self.cells[cell]).map_or(-1.0, |&n| n as f64)
        })
    }

    /// The table of some values, each for so many changes in turn.
    pub fn table(&self, parts: impl Iterator<Item = (Var<'t>, usize)>) -> Var<'t> {
        let padding = (self.cells.len() > self.count).then(|| (self.core.number(0.0), 1));
        let vector = |(part, count): (Var<'t>, usize)| match part.stored().len() == count {
            true => part.reshape(&[count]),
            false => part.broadcast(&[count]),
        };
        let parts: Vec<_> = parts.chain(padding).map(vector).collect();
        let all = if parts.len() == 1 { parts[0] } else { parts[0].concat(0, &parts[1..]) };
        take(all, &self.cells).broadcast(&[self.cells.len()]).reshape(&self.shape)
    }

    /// The choices of so many `reruns`, by a table of weights and the noise of this `name`. A change of
    /// weight 0 is never chosen by chance.
    pub fn tickets(&self, weights: Var<'t>, reruns: usize, name: &str) -> Result<Vec<Ticket<'t>>> {
        let (core, depth) = (self.core, self.depth());
        if depth <= reruns {
            let each =
                |place| Ticket { place: core.number(place as f64), factor: core.number(1.0) };
            return Ok((0..depth).map(each).collect());
        }
        let share = |x: Var<'t>| x.times(1.0 / x.sum_axis(0));
        let chances =
            (1.0 - EVEN_SHARE) * share(weights.abs()) + EVEN_SHARE * share(weights.abs().gt(0.0));
        let below = chances.cumsum(0);
        // One point in each equal part of the chances, so that the reruns seldom repeat each other.
        let (shift, part) =
            (own_uniform(core, name, &self.shape[1..])?, below.at(depth - 1) / reruns as f64);
        let ticket = |rerun: usize| {
            let place = below.le((shift + rerun as f64) * part).sum_axis(0).min((depth - 1) as f64);
            let chance = chances.pick(0, place);
            Ticket { place, factor: chance.gt(0.0).times(1.0 / (reruns as f64 * chance)) }
        };
        Ok((0..reruns).map(ticket).collect())
    }
}

/// Splits `items` by a key, in the order in which the keys first occur.
pub(super) fn grouped<T, K: std::hash::Hash + Eq>(
    items: Vec<T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut places, mut groups) = (FxHashMap::default(), Vec::<Vec<T>>::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}
