//! Vectors of distinct indices: how they are drawn, and what their densities ask of them.

use rustc_hash::{FxHashMap, FxHashSet};
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor, kernel};

use crate::graph::{Axes, Precision, Smoothness};
use crate::tape::{Facts, Op, Operand, Support, SupportKind, Var};

/// The vectors of distinct indices below `count`.
pub(super) fn support<'t>(count: usize) -> Support<'t> {
    Support::new(SupportKind::Arrangements, 0.0, count as f64 - 1.0)
}

/// A length that a constructor took as a `usize`, and keeps as a parameter.
pub(super) fn length(parameter: Var<'_>) -> usize {
    Operand::from(parameter).as_literal().map_or(0, |length| length as usize)
}

/// Refuses to take more than there are, or indices that the tape would round.
pub(super) fn expect_enough(taken: Var<'_>, name: &str, count: usize) -> Result<()> {
    let digits = if taken.core.precision == Precision::Single { 24 } else { 53 };
    let message = match length(taken) {
        _ if count as u64 > 1 << digits => {
            format!(
                "{count} to choose from; expected at most 2^{digits}, which this tape can index"
            )
        }
        taken if taken > count => {
            format!("{name} = {taken}; expected at most the {count} to choose from")
        }
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Shape, message))
}

/// Distinct indices below `count`, one for each uniform number along the last axis.
pub(super) fn shuffle(uniforms: Var<'_>, count: usize) -> Var<'_> {
    along_last(uniforms, Job::Shuffle(count))
}

/// For each index below `count`, whether the last axis holds it.
pub(super) fn members(indices: Var<'_>, count: usize) -> Var<'_> {
    along_last(indices, Job::Members(count))
}

/// How many indices along the last axis equal an earlier one.
pub(super) fn repeats(indices: Var<'_>) -> Var<'_> {
    along_last(indices, Job::Repeats).sum_axis(-1)
}

fn along_last(x: Var<'_>, job: Job) -> Var<'_> {
    x.with_axis("arrangement", -1, |x, axis| x.apply(Arrange { axis, job }, &[]))
}

struct Arrange {
    axis: usize,
    job: Job,
}

#[derive(Clone, Copy)]
enum Job {
    Shuffle(usize),
    Members(usize),
    Repeats,
}

impl Job {
    fn run<T: Float>(self, line: &[T], out: &mut [T]) {
        let (numbers, whole) = (line.iter().map(|x| x.to_f64()), |n: usize| T::from_f64(n as f64));
        match self {
            // The first steps of Fisher and Yates's shuffle, keeping only the places that it has changed.
            Self::Shuffle(count) => {
                let mut moved = FxHashMap::with_capacity_and_hasher(line.len(), Default::default());
                for (step, (u, out)) in numbers.zip(out).enumerate() {
                    let place = (step + (u * (count - step) as f64) as usize).min(count - 1);
                    let displaced = moved.get(&step).copied().unwrap_or(step);
                    *out = whole(moved.insert(place, displaced).unwrap_or(place));
                }
            }
            Self::Members(count) => {
                out.fill(T::ZERO);
                numbers.map(|x| x as usize).filter(|&i| i < count).for_each(|i| out[i] = T::ONE);
            }
            Self::Repeats => {
                let distinct: FxHashSet<usize> = numbers.map(|x| x as usize).collect();
                out[0] = whole(line.len() - distinct.len());
            }
        }
    }
}

impl Op for Arrange {
    fn name(&self) -> &str {
        match self.job {
            Job::Shuffle(_) => "shuffle",
            Job::Members(_) => "members",
            Job::Repeats => "repeats",
        }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let length = match self.job {
            Job::Members(length) => length,
            Job::Shuffle(_) => x[0].shape()[self.axis],
            Job::Repeats => 1,
        };
        kernel::along(x[0], self.axis, length, &|line, out| self.job.run(line, out))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Jump
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts::along(match self.job {
            Job::Shuffle(count) => [self.axis, 0, count],
            Job::Members(count) => [self.axis, 1, count],
            Job::Repeats => [self.axis, 2, 0],
        })
    }
}
