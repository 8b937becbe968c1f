//! Runs of elementwise instructions of one shape. The whole run passes over one block before it
//! turns to the next, so what it needs only for itself never leaves the cache.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, BLOCK, Operand, Shape};
use stochgrad_tensor::{Result, Tensor};

use super::program::{Action, Element, Id, Program};
use super::totals::Total;
use crate::graph::{Domain, Value};
use crate::tape::{Kernel, MOST_INPUTS};

/// The most tensors that one run writes: a list of them fits on the stack.
pub(super) const MOST_OUTPUTS: usize = 16;
/// A run is shared among threads in parts of about this many nanoseconds, unless that makes too many.
const PART_NANOS: f32 = 8000.0;
const MOST_PARTS: usize = 32;

/// Where a block of a value lies.
#[derive(Clone, Copy)]
enum Place {
    /// In a tensor that was there before the run.
    Input(Id),
    /// In a [`Pattern`].
    Pattern {
        start: usize,
        period: usize,
    },
    Written(Target),
}

#[derive(Clone, Copy)]
enum Target {
    /// A tensor that outlives the run.
    Output(usize),
    /// A row of the working room.
    Row(usize),
}

/// One pass over a block.
enum Work<T> {
    Expand(Id, Box<Operand>, Target),
    Map(Kernel<T>, SmallVec<[Place; MOST_INPUTS]>, Target),
    Check(Domain, Place),
    /// Adds to the total of this number.
    Add(usize, Place),
}

/// An input whose broadcast repeats, as a bias or a scalar does. It is written out once, for a period
/// and a block, and every block is a slice of that.
struct Pattern {
    id: Id,
    /// None for a scalar.
    operand: Option<Operand>,
    place: Range<usize>,
}

pub(super) struct Fused<T> {
    shape: Shape,
    len: usize,
    /// How many elements make one task.
    part: usize,
    patterns: Vec<Pattern>,
    works: Vec<Work<T>>,
    outputs: Vec<Id>,
    /// Each with its place among the tallies of a part.
    totals: Vec<(Total, Range<usize>)>,
    rows: usize,
}

impl<T: Element> Fused<T> {
    /// `outputs` are the maps that are used after the run, in order.
    pub fn new(program: &Program, members: &[Id], outputs: Vec<Id>) -> Result<Self> {
        let shape = program[members[0]].shape.clone();
        let (len, (patterns, works, totals)) = (shape.iter().product(), Default::default());
        let mut run = Self { shape, len, part: 0, patterns, works, outputs, totals, rows: 0 };
        let uses = members.iter().flat_map(|&id| program[id].inputs.iter().map(move |&x| (x, id)));
        let last_user: FxHashMap<Id, Id> = uses.collect();
        let (mut places, mut free, mut nanos) = (FxHashMap::default(), Vec::new(), 0.0);
        for &id in members {
            let mut operands = SmallVec::<[Place; MOST_INPUTS]>::new();
            for &x in &program[id].inputs {
                let known = places.get(&x).copied();
                let place = known.map_or_else(|| run.fetch(x, &program[x].shape, &mut free), Ok)?;
                places.insert(x, place);
                operands.push(place);
            }
            let (work, cost) = match program[id].action {
                Action::Map(op) => {
                    let output = run.outputs.binary_search(&id);
                    let target = output.map_or_else(|_| run.row(&mut free), Target::Output);
                    places.insert(id, Place::Written(target));
                    (Work::Map(T::kernel(op), operands, target), op.nanos)
                }
                Action::Check(check) => (Work::Check(check.domain, operands[0]), 0.1),
                _ => {
                    run.totals.extend(Total::of(program, id).map(|total| (total, 0..0)));
                    (Work::Add(run.totals.len() - 1, operands[0]), 0.1)
                }
            };
            run.works.push(work);
            nanos += cost;
            for x in program[id].inputs.iter().filter(|x| last_user[x] == id) {
                if let Some(Place::Written(Target::Row(row))) = places.remove(x) {
                    free.push(row);
                }
            }
        }
        let worthwhile = (len as f32 * nanos / PART_NANOS) as usize;
        let parts = worthwhile.min(len / BLOCK).clamp(1, MOST_PARTS);
        let unit = run.totals.iter().map(|(total, _)| total.unit()).max().filter(|&unit| unit > 1);
        run.part = len.div_ceil(1 << parts.ilog2()).max(1).next_multiple_of(unit.unwrap_or(64));
        let mut end = 0;
        for (total, place) in &mut run.totals {
            *place = end..end + total.tallies(run.part);
            end = place.end;
        }
        Ok(run)
    }

    /// Arranges to read an input of the shape `from`.
    fn fetch(&mut self, id: Id, from: &[usize], free: &mut Vec<usize>) -> Result<Place> {
        let period: usize = from.iter().product();
        if period == self.len && !from.is_empty() {
            return Ok(Place::Input(id));
        }
        let operand = Operand::new(from, &self.shape)?;
        let leading = from.iter().take_while(|&&length| length == 1).count();
        let repeats = self.shape.ends_with(&from[leading..]) && period + BLOCK < self.len / 2;
        if repeats || from.is_empty() {
            let start = self.patterns.last().map_or(0, |last| last.place.end.next_multiple_of(16));
            let place = start..start + self.len.min(period - 1 + BLOCK);
            self.patterns.push(Pattern {
                id,
                operand: (!from.is_empty()).then_some(operand),
                place,
            });
            return Ok(Place::Pattern { start, period });
        }
        let row = self.row(free);
        self.works.push(Work::Expand(id, Box::new(operand), row));
        Ok(Place::Written(row))
    }

    /// A free row: the one that was used last, and so is likeliest to be in cache.
    fn row(&mut self, free: &mut Vec<usize>) -> Target {
        let row = free.pop().unwrap_or(self.rows);
        self.rows = self.rows.max(row + 1);
        Target::Row(row)
    }

    /// Returns `None` if a check fails.
    pub fn run(&self, numbers: &[f64], values: &mut [Value]) -> Option<()> {
        let mut outputs = SmallVec::<[Tensor<T>; MOST_OUTPUTS]>::new();
        for _ in &self.outputs {
            outputs.push(kernel::scratch(&self.shape).ok()?);
        }
        let mut patterns = room::<T>(self.patterns.last().map_or(0, |last| last.place.end))?;
        for Pattern { id, operand, place } in &self.patterns {
            let out = &mut patterns.as_mut_slice()[place.clone()];
            match operand {
                Some(operand) => operand.expand(T::elements(&values[*id]), 0, out),
                None => out.fill(T::from_f64(numbers[*id])),
            }
        }
        let stride = self.totals.last().map_or(1, |(_, place)| place.end);
        let mut tallies = room::<f64>(stride * self.len.div_ceil(self.part))?;
        let tasks = tallies.as_mut_slice().chunks_mut(stride);
        let passed = AtomicBool::new(true);
        share(tasks, &mut outputs, self.part, &|first, tallies, outputs| {
            if self.run_part(values, patterns.as_slice(), first, tallies, outputs).is_none() {
                passed.store(false, Relaxed);
            }
        });
        for (&id, output) in self.outputs.iter().zip(outputs) {
            values[id] = Value::of(output);
        }
        for (total, place) in &self.totals {
            let parts = tallies.as_mut_slice().chunks_mut(stride);
            values[total.id] =
                total.finish::<T>(parts.map(|part| &mut part[place.clone()])).ok()?;
        }
        passed.into_inner().then_some(())
    }

    fn run_part(
        &self,
        values: &[Value],
        patterns: &[T],
        start: usize,
        tallies: &mut [f64],
        outputs: &mut [&mut [T]],
    ) -> Option<()> {
        let (width, len) = (BLOCK.min(self.len), self.part.min(self.len - start));
        let mut rows = room::<T>(self.rows * width)?;
        let rows = rows.as_mut_slice();
        tallies.fill(0.0);
        for offset in (0..len).step_by(BLOCK) {
            let (first, n) = (start + offset, BLOCK.min(len - offset));
            for work in &self.works {
                let target = match work {
                    Work::Expand(.., target) | Work::Map(.., target) => Some(*target),
                    Work::Check(..) | Work::Add(..) => None,
                };
                // What is written is taken out of its list, so that all the rest can be read.
                let mut taken: &mut [T] = &mut [];
                let (out, rows) = match target {
                    Some(Target::Row(row)) => OtherRows::beside(rows, width, row),
                    Some(Target::Output(output)) => {
                        taken = std::mem::take(&mut outputs[output]);
                        (&mut taken[offset..], OtherRows::all(rows, width))
                    }
                    None => (&mut [][..], OtherRows::all(rows, width)),
                };
                let read = |place: Place| match place {
                    Place::Input(id) => &T::elements(&values[id])[first..][..n],
                    Place::Pattern { start, period: 1 } => &patterns[start..][..n],
                    Place::Pattern { start, period } => &patterns[start + first % period..][..n],
                    Place::Written(Target::Output(output)) => &outputs[output][offset..][..n],
                    Place::Written(Target::Row(row)) => &rows.get(row)[..n],
                };
                match work {
                    Work::Expand(id, operand, _) => {
                        operand.expand(T::elements(&values[*id]), first, &mut out[..n])
                    }
                    Work::Map(kernel, places, _) => {
                        let mut operands: [&[T]; MOST_INPUTS] = Default::default();
                        operands.iter_mut().zip(places).for_each(|(x, &place)| *x = read(place));
                        kernel(&mut out[..n], &operands);
                    }
                    Work::Check(domain, place) => domain.all_hold(read(*place)).then_some(())?,
                    Work::Add(total, x) => {
                        let (total, place) = &self.totals[*total];
                        total.add(&mut tallies[place.clone()], first, offset, read(*x));
                    }
                }
                if let Some(Target::Output(output)) = target {
                    outputs[output] = taken;
                }
            }
        }
        Some(())
    }
}

/// The rows of the working room that can be read while one is written.
struct OtherRows<'a, T> {
    below: &'a [T],
    above: &'a [T],
    written: usize,
    width: usize,
}

impl<'a, T> OtherRows<'a, T> {
    fn all(rows: &'a [T], width: usize) -> Self {
        Self { below: rows, above: &[], written: usize::MAX, width }
    }

    /// The row `written`, and the others.
    fn beside(rows: &'a mut [T], width: usize, written: usize) -> (&'a mut [T], Self) {
        let (below, rest) = rows.split_at_mut(written * width);
        let (row, above) = rest.split_at_mut(width);
        (row, Self { below, above, written, width })
    }

    fn get(&self, row: usize) -> &'a [T] {
        match row < self.written {
            true => &self.below[row * self.width..],
            false => &self.above[(row - self.written - 1) * self.width..],
        }
    }
}

/// Working room from the pool.
fn room<T: Element>(len: usize) -> Option<Tensor<T>> {
    kernel::scratch(&[len]).ok()
}

type Task<'a, T> = &'a (dyn Fn(usize, &mut [f64], &mut [&mut [T]]) + Sync);

/// Calls `task(first index, its tallies, its part of each tensor)` for each part, in parallel.
fn share<T: Element>(
    tallies: std::slice::ChunksMut<'_, f64>,
    tensors: &mut [Tensor<T>],
    part: usize,
    task: Task<'_, T>,
) {
    let chunks = tensors.iter_mut().map(|tensor| tensor.as_mut_slice().chunks_mut(part));
    let (tasks, chunks) = (tallies.len(), chunks.collect::<SmallVec<[_; MOST_OUTPUTS]>>());
    let left = Mutex::new((tallies.enumerate().peekable(), chunks));
    kernel::parallel(tasks, &|wanted| {
        let mut guard = left.lock().unwrap_or_else(PoisonError::into_inner);
        let (tallies, chunks) = &mut *guard;
        // The pool hands out tasks from both ends, and each end stays in one thread's cache.
        let front = tallies.peek().is_some_and(|&(index, _)| wanted <= index);
        let Some((index, tallies)) = (if front { tallies.next() } else { tallies.next_back() })
        else {
            return;
        };
        let parts = chunks.iter_mut().filter_map(|c| if front { c.next() } else { c.next_back() });
        let mut parts: SmallVec<[_; MOST_OUTPUTS]> = parts.collect();
        drop(guard);
        task(index * part, tallies, &mut parts);
    });
}
