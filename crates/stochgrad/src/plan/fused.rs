//! Runs of elementwise instructions of one shape. The whole run passes over one block before it
//! turns to the next, so what it needs only for itself never leaves the cache.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, BLOCK, Operand, Shape};
use stochgrad_tensor::{Result, Tensor};

use super::program::{Action, Id, MOST_OPERANDS, Program, Width};
use crate::graph::{Domain, Value};
use crate::tape::Block;

/// The most tensors that one run writes: a list of them fits on the stack.
pub(super) const MOST_OUTPUTS: usize = 16;

/// Where a block of a value lies.
#[derive(Clone, Copy)]
enum Place {
    /// In a tensor that was there before the run.
    Input(Id),
    /// In a tensor that the run writes.
    Output(usize),
    /// In a row of the working room.
    Row(usize),
}

/// What fills one block.
enum Work<T> {
    Fill(Id),
    Expand(Id, Box<Operand>),
    Map(Block<T>, SmallVec<[Place; MOST_OPERANDS]>),
    Check(Domain, Place),
}

pub(super) struct Fused<T> {
    shape: Shape,
    works: Vec<(Work<T>, Place)>,
    outputs: Vec<Id>,
    rows: usize,
    nanos: f32,
}

impl<T: Width> Fused<T> {
    /// `outputs` are the members that are used after the run, in order.
    pub fn new(program: &Program, members: &[Id], outputs: Vec<Id>) -> Result<Self> {
        let shape = program[members[0]].shape.clone();
        let len: usize = shape.iter().product();
        let mut fused = Self { shape, works: Vec::new(), outputs, rows: 0, nanos: 0.0 };
        let uses = members.iter().flat_map(|&id| program[id].inputs.iter().map(move |&x| (x, id)));
        let last_user: FxHashMap<Id, Id> = uses.collect();
        let (mut places, mut free) = (FxHashMap::default(), Vec::new());
        for &id in members {
            let mut operands = SmallVec::<[Place; MOST_OPERANDS]>::new();
            for &x in &program[id].inputs {
                let (from, known) = (&program[x].shape, places.get(&x).copied());
                let place = match known {
                    Some(place) => place,
                    None if from.is_empty() => fused.write(Work::Fill(x), &mut free),
                    None if from.iter().product::<usize>() == len => Place::Input(x),
                    None => {
                        let operand = Box::new(Operand::new(from, &fused.shape)?);
                        fused.write(Work::Expand(x, operand), &mut free)
                    }
                };
                places.insert(x, place);
                operands.push(place);
            }
            let work = match program[id].action {
                Action::Map(kernel) => {
                    fused.nanos += kernel.table.nanos;
                    Work::Map(kernel.block(), operands)
                }
                Action::Check(check) => Work::Check(check.domain, operands[0]),
                _ => unreachable!("only maps and checks are fused"),
            };
            if let Ok(output) = fused.outputs.binary_search(&id) {
                fused.works.push((work, Place::Output(output)));
                places.insert(id, Place::Output(output));
            } else {
                places.insert(id, fused.write(work, &mut free));
            }
            let is_done = |x: &&Id| last_user.get(x).is_none_or(|&user| user == id);
            for x in program[id].inputs.iter().chain([&id]).filter(is_done) {
                if let Some(Place::Row(row)) = places.remove(x) {
                    free.push(row);
                }
            }
        }
        Ok(fused)
    }

    /// Adds work that writes to a free row: the one that was used last, and so is likeliest in cache.
    fn write(&mut self, work: Work<T>, free: &mut Vec<usize>) -> Place {
        let row = free.pop().unwrap_or(self.rows);
        self.rows = self.rows.max(row + 1);
        self.nanos += 0.05;
        self.works.push((work, Place::Row(row)));
        Place::Row(row)
    }

    /// Returns `None` if a check fails.
    pub fn run(&self, numbers: &[f64], values: &mut [Value]) -> Option<()> {
        let mut outputs = SmallVec::<[Tensor<T>; MOST_OUTPUTS]>::new();
        for _ in &self.outputs {
            outputs.push(kernel::scratch(&self.shape).ok()?);
        }
        let len: usize = self.shape.iter().product();
        let chunk = BLOCK * kernel::grain(len.div_ceil(BLOCK), self.nanos * BLOCK as f32);
        let passed = AtomicBool::new(true);
        share(&mut outputs, len, chunk, &|first, parts| {
            if self.run_part(numbers, values, first..len.min(first + chunk), parts).is_none() {
                passed.store(false, Relaxed);
            }
        });
        for (&id, output) in self.outputs.iter().zip(outputs) {
            values[id] = Value::of(output);
        }
        passed.into_inner().then_some(())
    }

    fn run_part(
        &self,
        numbers: &[f64],
        values: &[Value],
        part: std::ops::Range<usize>,
        outputs: &mut [&mut [T]],
    ) -> Option<()> {
        let width = BLOCK.min(self.shape.iter().product());
        let mut room = kernel::scratch::<T>(&[self.rows, width]).ok()?;
        let room = room.as_mut_slice();
        for first in part.clone().step_by(BLOCK) {
            let (n, offset) = (BLOCK.min(part.end - first), first - part.start);
            for (work, to) in &self.works {
                // What is written is taken out of its list, so that all the rest can be read.
                let (mut taken, mut above): (&mut [T], &mut [T]) = (&mut [], &mut []);
                let (below, out) = match *to {
                    Place::Row(row) => {
                        let (below, rest) = room.split_at_mut(row * width);
                        let out;
                        (out, above) = rest.split_at_mut(width);
                        (below, &mut out[..n])
                    }
                    Place::Output(output) | Place::Input(output) => {
                        taken = std::mem::take(&mut outputs[output]);
                        (&mut *room, &mut taken[offset..][..n])
                    }
                };
                let read = |place: Place| match place {
                    Place::Input(id) => &T::elements(&values[id])[first..][..n],
                    Place::Output(output) => &outputs[output][offset..][..n],
                    Place::Row(row) if row * width < below.len() => &below[row * width..][..n],
                    Place::Row(row) => &above[(row - 1) * width - below.len()..][..n],
                };
                match work {
                    Work::Fill(id) => out.fill(T::from_f64(numbers[*id])),
                    Work::Expand(id, operand) => {
                        operand.expand(T::elements(&values[*id]), first, out);
                    }
                    Work::Map(block, places) => {
                        let mut operands: [&[T]; MOST_OPERANDS] = Default::default();
                        operands.iter_mut().zip(places).for_each(|(x, &place)| *x = read(place));
                        block(out, &operands);
                    }
                    Work::Check(domain, place) => domain.all_hold(read(*place)).then_some(())?,
                }
                if let Place::Output(output) = *to {
                    outputs[output] = taken;
                }
            }
        }
        Some(())
    }
}

type Task<'a, T> = &'a (dyn Fn(usize, &mut [&mut [T]]) + Sync);

/// Calls `task(first index, that chunk of each tensor)` for each chunk of `0..len`, in parallel.
fn share<T: Width>(tensors: &mut [Tensor<T>], len: usize, chunk: usize, task: Task<'_, T>) {
    let chunks = tensors.iter_mut().map(|tensor| tensor.as_mut_slice().chunks_mut(chunk));
    let tasks = len.div_ceil(chunk);
    let left = Mutex::new((0..tasks, chunks.collect::<SmallVec<[_; MOST_OUTPUTS]>>()));
    kernel::parallel(tasks, &|wanted| {
        let mut guard = left.lock().unwrap_or_else(PoisonError::into_inner);
        let (indices, chunks) = &mut *guard;
        // The pool hands out tasks from both ends, and each end stays in one thread's cache.
        let front = wanted <= indices.start;
        let index = if front { indices.next() } else { indices.next_back() }.unwrap_or_default();
        let parts = chunks.iter_mut().filter_map(|c| if front { c.next() } else { c.next_back() });
        let mut parts: SmallVec<[_; MOST_OUTPUTS]> = parts.collect();
        drop(guard);
        task(index * chunk, &mut parts);
    });
}
