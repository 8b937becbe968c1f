//! Running a range of replicates, in lanes where that pays.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use stochgrad_tensor::{Float, Result};

use super::Plan;
use super::arena::Arena;
use super::lanes::{self, FEWEST_LANES, MOST_LANES};
use super::machine::Machine;
use super::program::{Element, Program};
use crate::graph::{Key, Value};

/// The results of some consecutive replicates. See [`Plan::run_many`].
#[derive(Clone, Debug, Default)]
pub struct Replicates {
    first: u64,
    len: usize,
    /// The costs and then each element of the gradient, in rows of `stride`.
    rows: Vec<f64>,
    stride: usize,
}

impl Replicates {
    /// Their numbers. There is at least one.
    pub fn range(&self) -> Range<u64> {
        self.first..self.first + self.len as u64
    }

    /// The total cost of each.
    pub fn costs(&self) -> &[f64] {
        &self.rows[..self.len]
    }

    /// For each element of the flat gradient, its value in each replicate. Parameters come in the
    /// order of their names, and their elements row by row.
    pub fn gradient(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.rows.chunks_exact(self.stride).skip(1).map(|row| &row[..self.len])
    }
}

/// A program, and its versions in lanes once they are asked for.
#[derive(Clone)]
pub(super) struct Batcher {
    pub machine: Machine,
    /// The most lanes that suit the program, if any do.
    lanes: Option<usize>,
    /// By the number of lanes, which is a power of two.
    widened: BTreeMap<usize, Widened>,
    keys: Vec<Key>,
    outputs: Vec<Value>,
    block: Replicates,
}

#[derive(Clone)]
enum Widened {
    Few(Arena),
    Many(Machine),
}

impl Batcher {
    pub fn new(machine: Machine) -> Self {
        let (lanes, (widened, keys, outputs, block)) =
            (lanes::count(machine.program()), Default::default());
        Self { machine, lanes, widened, keys, outputs, block }
    }
}

impl<T: Float> Plan<T> {
    /// Runs each of these replicates, and shows `visit` their results in order, a block at a time.
    ///
    /// The results are those of [`run`](Self::run). A small `f64` model with no moving average runs
    /// hundreds of replicates side by side in vector registers. It uses one thread, so give each
    /// thread a clone of the plan. On an error, `visit` has seen all replicates before the one at fault.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let mut plan = Tape::new(7).plan(|t| {
    ///     t.cost(t.sample("z", Normal::new(t.param("mu", 0.5), 1.0)).square());
    ///     Ok(())
    /// })?;
    /// let mut total = 0.0;
    /// plan.run_many(0..100_000, |block| total += block.gradient().flatten().sum::<f64>())?;
    /// assert!((total / 100_000.0 - 1.0).abs() < 0.03); // d/dmu (mu² + 1)
    /// # Ok::<(), Error>(())
    /// ```
    pub fn run_many(
        &mut self,
        replicates: Range<u64>,
        mut visit: impl FnMut(&Replicates),
    ) -> Result<()> {
        self.many(replicates, true, &mut visit)
    }

    /// [`run_many`](Self::run_many) on the model alone: the blocks hold costs and no gradient, and
    /// moving averages stay as they are.
    pub fn run_costs(
        &mut self,
        replicates: Range<u64>,
        mut visit: impl FnMut(&Replicates),
    ) -> Result<()> {
        self.many(replicates, false, &mut visit)
    }

    fn many(
        &mut self,
        range: Range<u64>,
        whole: bool,
        visit: &mut dyn FnMut(&Replicates),
    ) -> Result<()> {
        // Each replicate's moving averages depend on the one before it.
        let are_independent = !whole || self.updates.is_empty();
        let lanes = self.batcher(whole).lanes.filter(|_| size_of::<T>() == 8 && are_independent);
        self.reset_to(range.start);
        while self.replicate() < range.end {
            let first = self.replicate();
            let len = (range.end - first).min(lanes.unwrap_or(MOST_LANES) as u64) as usize;
            // The end of a long range keeps its lanes, to spare compiling the program again.
            let wanted = lanes.map(|most| (range.end - range.start).min(most as u64) as usize);
            let filled = wanted.map(usize::next_power_of_two);
            let filled = filled.filter(|&lanes| lanes >= FEWEST_LANES && len > lanes / 16);
            if filled.map_or(Ok(false), |lanes| self.side_by_side(whole, lanes, len))? {
                visit(&self.batcher(whole).block);
                continue;
            }
            for _ in 0..len {
                visit(self.alone(whole)?);
            }
        }
        Ok(())
    }

    fn batcher(&mut self, whole: bool) -> &mut Batcher {
        if whole { &mut self.whole } else { &mut self.forward }
    }

    /// Fills the block with the next `len` replicates, and says whether they all passed.
    fn side_by_side(&mut self, whole: bool, lanes: usize, len: usize) -> Result<bool> {
        let (state, first) = (&self.state, self.state.replicate);
        let Batcher { machine, widened, keys, outputs, block, .. } =
            if whole { &mut self.whole } else { &mut self.forward };
        let widened = match widened.entry(lanes) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(widened) => {
                let Program { instructions, outputs } = machine.program();
                let count = outputs.len().min(1 + self.gradients.values.len());
                let program = Program::pruned(instructions, &outputs[..count]);
                widened.insert(match lanes::widen(&program, lanes)? {
                    program if Arena::suits(&program, lanes) => Widened::Few(Arena::new(program)?),
                    program => Widened::Many(Machine::new(program)?),
                })
            }
        };
        // Spare lanes repeat the last replicate, so that they fail only if it does.
        keys.clear();
        keys.extend((0..lanes).map(|lane| state.key(first + lane.min(len - 1) as u64)));
        block.rows.clear();
        let passed = match widened {
            Widened::Few(arena) => arena.run(&state.leaves(first), keys, &mut block.rows),
            Widened::Many(machine) => machine.run(&state.leaves(first), keys, outputs),
        };
        if passed.is_none() {
            return Ok(false);
        }
        (block.first, block.len, block.stride) = (first, len, lanes);
        outputs.drain(..).for_each(|rows| block.rows.extend_from_slice(f64::elements(&rows)));
        self.state.replicate += len as u64;
        Ok(true)
    }

    /// A block of the next replicate alone.
    fn alone(&mut self, whole: bool) -> Result<&Replicates> {
        let first = self.replicate();
        let cost = if whole { self.run()?.cost() } else { self.cost()? };
        let block = if whole { &mut self.whole.block } else { &mut self.forward.block };
        (block.first, block.len, block.stride) = (first, 1, 1);
        block.rows.clear();
        block.rows.push(cost);
        for (_, gradient) in self.gradients.iter().filter(|_| whole) {
            block.rows.extend(gradient.as_slice().iter().map(|x| x.to_f64()));
        }
        Ok(block)
    }

    fn cost(&mut self) -> Result<f64> {
        let (replicate, state) = (self.state.advance(), &self.state);
        let (leaves, key) = (state.leaves(replicate), state.key(replicate));
        let Batcher { machine, outputs, .. } = &mut self.forward;
        match machine.run(&leaves, &[key], outputs).and_then(|()| outputs.pop()) {
            Some(cost) => Ok(cost.get(0)),
            None => self.with_trace(|trace| {
                let end = trace.tape.core.recording().model_end();
                trace.replay(&leaves, key, end)?;
                trace.tape.total_cost()
            }),
        }
    }
}
