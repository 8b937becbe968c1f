//! A built-in elementwise op, compiled into every form that the engine runs.

use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Float, Result, Tensor};

use super::{Range, Var};
use crate::graph::{Smoothness, Value};

/// The most inputs that an elementwise op has.
pub(crate) const MOST_INPUTS: usize = 3;

/// Fills a block of the output from blocks of the inputs, all of one length.
pub(crate) type Block<T> = fn(&mut [T], &[&[T]]);

pub(crate) struct Kernels<T> {
    pub value: Block<T>,
    /// By input: its adjoint, from the op's inputs, then its value, then its adjoint.
    pub pull: [Block<T>; MOST_INPUTS],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Linearity {
    None,
    /// In all inputs together, as `+`.
    Joint,
    /// In any one input, as `*`.
    Each,
    /// In the first input, as `/`.
    First,
}

pub(crate) type PullNumber = fn(&[f64; MOST_INPUTS], f64, f64) -> f64;

pub(crate) struct Table {
    pub name: &'static str,
    pub smoothness: &'static [Smoothness],
    pub linearity: Linearity,
    pub range: Range,
    /// How many leading inputs get the adjoint unchanged.
    pub passes: usize,
    /// Roughly the time an element, which decides when threads pay.
    pub nanos: f32,
    pub number: fn(&[f64; MOST_INPUTS]) -> f64,
    pub pull_number: [PullNumber; MOST_INPUTS],
    pub single: Kernels<f32>,
    pub double: Kernels<f64>,
    /// The adjoint of one input, recorded on the tape.
    pub record: for<'t> fn(usize, &[Var<'t>], Var<'t>, Var<'t>) -> Var<'t>,
}

impl Table {
    pub fn value(&self, inputs: &[&Value], wide: bool) -> Result<Value> {
        let mut numbers = [0.0; MOST_INPUTS];
        if inputs.iter().zip(&mut numbers).all(|(x, to)| x.as_number().map(|x| *to = x).is_some()) {
            return Ok(Value::number((self.number)(&numbers), wide));
        }
        let mut shape = Shape::new();
        for input in inputs {
            shape = kernel::broadcast_shapes(&shape, input.shape())?;
        }
        match wide {
            true => self.run(self.double.value, &shape, inputs),
            false => self.run(self.single.value, &shape, inputs),
        }
    }

    /// The adjoint of `input`, in the output's shape, from the op's inputs, value and adjoint.
    pub fn pull(&self, input: usize, operands: &[&Value], wide: bool) -> Result<Value> {
        let adjoint = operands[operands.len() - 1];
        match wide {
            _ if input < self.passes => Ok(adjoint.clone()),
            true => self.run(self.double.pull[input], adjoint.shape(), operands),
            false => self.run(self.single.pull[input], adjoint.shape(), operands),
        }
    }

    pub fn run<T: Float>(
        &self,
        block: Block<T>,
        shape: &[usize],
        inputs: &[&Value],
    ) -> Result<Value> {
        let tensors: SmallVec<[Tensor<T>; 5]> = inputs.iter().map(|input| input.tensor()).collect();
        let tensors: SmallVec<[&Tensor<T>; 5]> = tensors.iter().collect();
        kernel::map(shape, &tensors, self.nanos, &|_, out, inputs| block(out, inputs))
            .map(Value::of)
    }
}
