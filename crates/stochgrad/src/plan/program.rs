//! A traced model and its backward pass as one list of instructions, with no gates left in it.

use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use crate::graph::{Check, Key, Random, Value, with_tensor};
use crate::tape::{Block, Kernels, MOST_INPUTS, Rule, Table};

/// An instruction's place in its program. Its inputs all have smaller places.
pub(super) type Id = usize;

/// The most operands of a [`Kernel`]: an op's inputs, its value and its adjoint.
pub(super) const MOST_OPERANDS: usize = MOST_INPUTS + 2;

pub(super) type Ids = SmallVec<[Id; MOST_OPERANDS]>;

#[derive(Clone)]
pub(super) struct Instruction {
    pub action: Action,
    pub inputs: Ids,
    pub shape: Shape,
    pub wide: bool,
}

#[derive(Clone)]
pub(super) enum Action {
    Constant(Value),
    Leaf(Leaf),
    Noise(Random),
    /// Its tensor inputs have its width, and broadcast to its shape.
    Map(Kernel),
    /// Has no value, and the shape of its input.
    Check(Check),
    Cast,
    Broadcast,
    Reshape,
    /// Undoes a broadcast from its shape.
    Sum,
    /// The product of two inputs, which the flags transpose, plus a third if there is one.
    Matmul([bool; 2]),
    /// An op of which nothing is known, so it may fail.
    Other(Rule),
    /// Noise with a last axis of replicates.
    NoiseInLanes(Random),
    /// Runs an instruction on each lane in turn. The flags mark the inputs that have lanes.
    EachLane(Box<Instruction>, Vec<bool>),
}

/// A value that a plan holds between runs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Leaf {
    Param(Arc<str>),
    Input(usize),
    Average(Key),
}

/// The value of an elementwise op, or the adjoint of one of its inputs.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    pub table: &'static Table,
    pub pull: Option<usize>,
}

impl Kernel {
    pub fn value(table: &'static Table) -> Self {
        Self { table, pull: None }
    }

    pub fn is(self, table: &'static Table) -> bool {
        self.pull.is_none() && std::ptr::eq(self.table, table)
    }

    pub fn block<T: Width>(self) -> Block<T> {
        let kernels = T::kernels(self.table);
        self.pull.map_or(kernels.value, |input| kernels.pull[input])
    }

    fn number(self, operands: &[&Value]) -> f64 {
        let arity = self.table.smoothness.len();
        let x = std::array::from_fn(|i| operands[i.min(arity - 1)].get(0));
        match self.pull {
            None => (self.table.number)(&x),
            Some(input) => self.table.pull_number[input](
                &x,
                operands[arity].get(0),
                operands[arity + 1].get(0),
            ),
        }
    }
}

/// A float, as the engine stores it.
pub(super) trait Width: Float {
    fn kernels(table: &Table) -> &Kernels<Self>;

    /// The elements of a value of this width.
    fn elements(value: &Value) -> &[Self];
}

macro_rules! width {
    ($($float:ty: $kernels:ident, $Variant:ident;)*) => {$(
        impl Width for $float {
            fn kernels(table: &Table) -> &Kernels<Self> {
                &table.$kernels
            }

            #[inline]
            fn elements(value: &Value) -> &[Self] {
                match value {
                    Value::$Variant(tensor) => tensor.as_slice(),
                    _ => unreachable!("the builder casts each tensor to the width of its user"),
                }
            }
        }
    )*};
}
width! {
    f32: single, Single;
    f64: double, Double;
}

impl Instruction {
    /// Whether its value differs between replicates even on the same inputs.
    pub fn draws(&self) -> bool {
        match &self.action {
            Action::Noise(_) | Action::NoiseInLanes(_) => true,
            Action::EachLane(inner, _) => inner.draws(),
            _ => false,
        }
    }

    /// Whether it runs even if nothing uses its value: it draws, or it may fail.
    pub fn is_kept(&self) -> bool {
        match &self.action {
            Action::Leaf(_) | Action::Check(_) | Action::Other(_) => true,
            Action::EachLane(inner, _) => inner.is_kept(),
            _ => self.draws(),
        }
    }

    /// The input whose buffer can become its own.
    pub fn heir_of(&self) -> Option<Id> {
        let place = match self.action {
            Action::Reshape => 0,
            Action::Matmul(_) => 2,
            _ => return None,
        };
        self.inputs.get(place).copied()
    }

    /// Its value, computed alone. `spare` is the input that [`Self::heir_of`] names, if it could be
    /// moved out of `x`. There is a key for each lane.
    pub fn evaluate(
        &self,
        x: &[&Value],
        spare: Option<Value>,
        replicates: &[Key],
    ) -> Result<Value> {
        let (shape, wide) = (&*self.shape, self.wide);
        let owned = |place: usize| spare.or_else(|| x.get(place).copied().cloned());
        match &self.action {
            Action::Constant(value) => Ok(value.clone()),
            Action::Leaf(_) => unreachable!("the machine loads leaves"),
            Action::Noise(random) => random.draw(replicates[0], shape, x, wide),
            Action::Map(kernel) if shape.is_empty() => Ok(Value::number(kernel.number(x), wide)),
            Action::Map(kernel) if wide => kernel.table.run(kernel.block::<f64>(), shape, x),
            Action::Map(kernel) => kernel.table.run(kernel.block::<f32>(), shape, x),
            Action::Check(check) => check.run(x[0]).map(|()| Value::NOTHING),
            Action::Cast => Ok(x[0].clone().into_width(wide)),
            Action::Broadcast => Ok(x[0].broadcast(shape)?.into_width(wide)),
            Action::Reshape => {
                let reshaped = with_tensor!(owned(0).unwrap_or(Value::NOTHING), |x| x
                    .reshape(shape)
                    .map(Value::of));
                Ok(reshaped?.into_width(wide))
            }
            Action::Sum => x[0].clone().sum_to(shape),
            Action::Matmul(transposed) if wide => product::<f64>(x, *transposed, owned(2)),
            Action::Matmul(transposed) => product::<f32>(x, *transposed, owned(2)),
            Action::Other(rule) => {
                rule.value(x, wide).and_then(|value| expect_shape(rule.name(), value, shape))
            }
            Action::NoiseInLanes(random) => random.draw_lanes(replicates, shape),
            Action::EachLane(inner, has_lanes) => self.each_lane(inner, has_lanes, x, replicates),
        }
    }

    fn each_lane(
        &self,
        inner: &Self,
        has_lanes: &[bool],
        x: &[&Value],
        replicates: &[Key],
    ) -> Result<Value> {
        let lanes = replicates.len();
        let mut out = kernel::scratch::<f64>(&self.shape)?;
        let mut parts: SmallVec<[Value; 4]> = x.iter().map(|&x| x.clone()).collect();
        for lane in 0..lanes {
            for ((part, x), _) in parts.iter_mut().zip(x).zip(has_lanes).filter(|(_, has)| **has) {
                let (shape, x) = (&x.shape()[..x.shape().len() - 1], f64::elements(x));
                *part = Value::Double(Tensor::from_fn(shape, |i| x[i * lanes + lane])?);
            }
            let parts: SmallVec<[&Value; 4]> = parts.iter().collect();
            let value = inner.evaluate(&parts, None, &replicates[lane..=lane])?;
            let column = out.as_mut_slice().iter_mut().skip(lane).step_by(lanes);
            column.zip(f64::elements(&value)).for_each(|(to, &from)| *to = from);
        }
        Ok(Value::Double(out))
    }
}

/// Refuses a value whose shape is not the one that was traced: the rest of the plan has that one
/// built in, as the divisor of a mean, say.
pub(super) fn expect_shape(op: &str, value: Value, traced: &[usize]) -> Result<Value> {
    if value.shape() == traced {
        return Ok(value);
    }
    let message = format!(
        "{op}: a value of shape {:?}; expected {traced:?}, as when the plan was traced. Pad it to \
         one shape and mask the rest, or use the eager tape",
        value.shape()
    );
    Err(Error::new(ErrorKind::Unsupported, message))
}

fn product<T: Float>(x: &[&Value], [ta, tb]: [bool; 2], sum: Option<Value>) -> Result<Value> {
    let (a, b) = (x[0].tensor::<T>(), x[1].tensor());
    let Some(mut sum) = sum.map(|sum| sum.tensor()) else {
        return kernel::matmul(&a, &b, ta, tb).map(Value::of);
    };
    kernel::matmul_add(&mut sum, &a, &b, ta, tb).map(|()| Value::of(sum))
}

#[derive(Clone)]
pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    pub outputs: Vec<Id>,
}

impl Program {
    /// Drops each instruction that no output needs, unless it [is kept](Instruction::is_kept).
    pub fn pruned(instructions: &[Instruction], outputs: &[Id]) -> Self {
        let mut needed: Vec<bool> = instructions.iter().map(Instruction::is_kept).collect();
        outputs.iter().for_each(|&output| needed[output] = true);
        for (id, instruction) in instructions.iter().enumerate().rev() {
            if needed[id] {
                instruction.inputs.iter().for_each(|&input| needed[input] = true);
            }
        }
        let (mut places, mut kept) = (vec![0; needed.len()], Vec::new());
        for (id, instruction) in instructions.iter().enumerate().filter(|&(id, _)| needed[id]) {
            places[id] = kept.len();
            let inputs = instruction.inputs.iter().map(|&input| places[input]).collect();
            kept.push(Instruction { inputs, ..instruction.clone() });
        }
        Self { instructions: kept, outputs: outputs.iter().map(|&output| places[output]).collect() }
    }
}

impl std::ops::Index<Id> for Program {
    type Output = Instruction;

    fn index(&self, id: Id) -> &Instruction {
        &self.instructions[id]
    }
}
