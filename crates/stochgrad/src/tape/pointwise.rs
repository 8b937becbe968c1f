//! A built-in elementwise op, compiled into every form that the engine runs.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Float, Result};

use super::op::with_tensors;
use super::{Linearity, Margins, Pole, Range, Trend, Undo, Var};
use crate::graph::{Node, NodeId, PointwiseId, Precision, Smoothness, Value};

/// The most inputs that an elementwise op has.
pub(crate) const MOST_INPUTS: usize = 3;

/// Fills a block of the output from blocks of the inputs, all of one length.
pub(crate) type Kernel<T> = fn(&mut [T], &[&[T]]);

pub(crate) struct Kernels<T> {
    pub value: Kernel<T>,
    /// By input: its adjoint, from the op's inputs, then its value, then its adjoint.
    pub vjp: [Kernel<T>; MOST_INPUTS],
}

/// The columns that a sweep over scalars works on, by node.
pub(crate) struct Scalars<'a> {
    pub nodes: &'a [Node],
    pub values: &'a [f64],
    pub adjoints: &'a mut [f64],
}

/// The `Pointwise` trait says what the declared fields mean.
pub(crate) struct PointwiseOp {
    pub name: &'static str,
    pub smoothness: &'static [Smoothness],
    pub linearity: Linearity,
    pub range: Range,
    pub trend: Trend,
    pub factors: &'static [Option<usize>],
    pub pole: Option<Pole>,
    pub holds: Option<f64>,
    pub margins: Option<Margins>,
    pub undo: Undo,
    pub passes: usize,
    pub nanos: f32,
    pub number: fn(f64, f64, f64) -> f64,
    /// Adds to the adjoints of the inputs of a scalar node, given its value and its adjoint.
    pub vjp_numbers: fn(&mut Scalars<'_>, &[NodeId; MOST_INPUTS], f64, f64),
    pub single: Kernels<f32>,
    pub double: Kernels<f64>,
    /// The adjoint of one input, recorded on the tape.
    pub vjp_on_tape: for<'t> fn(usize, &[Var<'t>], Var<'t>, Var<'t>) -> Var<'t>,
    pub id: OnceLock<PointwiseId>,
}

/// A node has room for one byte of op, so each op is given a number when it is first recorded.
static BY_ID: [OnceLock<&'static PointwiseOp>; 256] = [const { OnceLock::new() }; 256];

impl PointwiseId {
    #[inline(always)]
    pub fn get(self) -> &'static PointwiseOp {
        BY_ID[usize::from(self.0)].get().expect("an op is listed before it has an id")
    }
}

impl PointwiseOp {
    #[inline(always)]
    pub fn id(&'static self) -> PointwiseId {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        *self.id.get_or_init(|| {
            let id = u8::try_from(COUNT.fetch_add(1, Relaxed)).expect("at most 256 are declared");
            BY_ID[usize::from(id)].get_or_init(|| self);
            PointwiseId(id)
        })
    }

    pub fn value(&self, inputs: &[Value], precision: Precision) -> Result<Value> {
        let mut numbers = [0.0; MOST_INPUTS];
        if inputs.iter().zip(&mut numbers).all(|(x, to)| x.as_number().map(|x| *to = x).is_some()) {
            let [a, b, c] = numbers;
            return Ok(Value::scalar(precision.round((self.number)(a, b, c))));
        }
        let mut shape = Shape::new();
        for input in inputs {
            shape = kernel::broadcast_shapes(&shape, input.shape())?;
        }
        match precision {
            Precision::Single => self.run(self.single.value, &shape, inputs),
            Precision::Double => self.run(self.double.value, &shape, inputs),
        }
    }

    /// The adjoint of `input`, in the output's shape, from the op's inputs, value and adjoint.
    pub fn vjp(&self, input: usize, operands: &[Value], precision: Precision) -> Result<Value> {
        let adjoint = &operands[operands.len() - 1];
        match precision {
            _ if input < self.passes => Ok(adjoint.clone()),
            Precision::Single => self.run(self.single.vjp[input], adjoint.shape(), operands),
            Precision::Double => self.run(self.double.vjp[input], adjoint.shape(), operands),
        }
    }

    fn run<T: Float>(&self, kernel: Kernel<T>, shape: &[usize], x: &[Value]) -> Result<Value> {
        with_tensors(x, &|x| kernel::map(shape, x, self.nanos, &|_, out, x| kernel(out, x)))
    }
}

impl PartialEq for PointwiseOp {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
