//! A traced model and its backward pass as one list of instructions, with no gates left in it.

use std::mem::replace;
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Float, Result, Tensor};

use crate::graph::{DomainCheck, Key, Precision, Random, Refusal, Value, with_tensor};
use crate::tape::{Kernel, PointwiseOp, Rule};

/// An instruction's place in its program. Its inputs all have smaller places.
pub(super) type Id = usize;

pub(super) type Ids = SmallVec<[Id; 4]>;

#[derive(Clone)]
pub(super) struct Instruction {
    pub action: Action,
    pub inputs: Ids,
    pub shape: Shape,
    pub precision: Precision,
}

#[derive(Clone)]
pub(super) enum Action {
    Constant(Value),
    Leaf(Leaf),
    Noise(Random),
    /// Its tensor inputs have its precision, and broadcast to its shape.
    Map(&'static PointwiseOp),
    /// Has no value, and the shape of its input.
    Check(DomainCheck),
    Cast,
    Broadcast,
    Reshape,
    /// Undoes a broadcast from its shape.
    Sum,
    /// The product of two inputs, which the flags transpose, plus a third if there is one.
    Matmul([bool; 2]),
    /// Any other op, of which only its facts are known.
    Op(Rule),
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

/// A float, as the engine stores it.
pub(super) trait Element: Float {
    fn kernel(op: &PointwiseOp) -> Kernel<Self>;

    /// The elements of a value of this precision.
    fn elements(value: &Value) -> &[Self];
}

macro_rules! element {
    ($($float:ty: $kernels:ident, $Variant:ident;)*) => {$(
        impl Element for $float {
            fn kernel(op: &PointwiseOp) -> Kernel<Self> {
                op.$kernels.value
            }

            #[inline]
            fn elements(value: &Value) -> &[Self] {
                match value {
                    Value::$Variant(tensor) => tensor.as_slice(),
                    _ => unreachable!("the builder casts each tensor to the precision of its user"),
                }
            }
        }
    )*};
}
element! {
    f32: single, Single;
    f64: double, Double;
}

impl Instruction {
    /// How many elements its value has.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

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
            Action::Leaf(_) | Action::Check(_) => true,
            Action::Op(rule) => rule.facts().can_fail,
            Action::EachLane(inner, _) => inner.is_kept(),
            _ => self.draws(),
        }
    }

    /// Its value, computed alone, perhaps in the buffer of an input. There is a key for each lane.
    pub fn evaluate(&self, x: &mut [Value], replicates: &[Key]) -> Result<Value> {
        let (shape, precision) = (&*self.shape, self.precision);
        let take = |x: &mut Value| replace(x, Value::NOTHING);
        match &self.action {
            Action::Constant(value) => Ok(value.clone()),
            Action::Leaf(_) => unreachable!("the machine loads leaves"),
            Action::Noise(random) => random.draw(replicates[0], shape, x, precision),
            Action::Map(op) => op.value(x, precision),
            Action::Check(check) => check.run(&x[0]).map(|()| Value::NOTHING),
            Action::Cast => Ok(take(&mut x[0]).into_precision(precision)),
            Action::Broadcast => Ok(x[0].broadcast(shape)?.into_precision(precision)),
            Action::Reshape => {
                let reshaped = with_tensor!(take(&mut x[0]), |x| x.reshape(shape).map(Value::of));
                Ok(reshaped?.into_precision(precision))
            }
            Action::Sum => take(&mut x[0]).sum_to(shape),
            Action::Matmul(transposed) => {
                let sum = x.get_mut(2).map(take);
                match precision {
                    Precision::Single => product::<f32>(x, *transposed, sum),
                    Precision::Double => product::<f64>(x, *transposed, sum),
                }
            }
            Action::Op(rule) => expect_shape(rule.name(), rule.value(x, precision)?, shape),
            Action::NoiseInLanes(random) => random.draw_lanes(replicates, shape),
            Action::EachLane(inner, has_lanes) => self.each_lane(inner, has_lanes, x, replicates),
        }
    }

    fn each_lane(
        &self,
        inner: &Self,
        has_lanes: &[bool],
        x: &[Value],
        replicates: &[Key],
    ) -> Result<Value> {
        let lanes = replicates.len();
        let mut out = kernel::scratch::<f64>(&self.shape)?;
        for lane in 0..lanes {
            let in_lane = |(x, &has_lanes): (&Value, &bool)| match x.shape().split_last() {
                Some((_, shape)) if has_lanes => {
                    Tensor::from_fn(shape, |i| f64::elements(x)[i * lanes + lane])
                        .map(Value::Double)
                }
                _ => Ok(x.clone()),
            };
            let mut parts: SmallVec<[Value; 4]> =
                x.iter().zip(has_lanes).map(in_lane).collect::<Result<_>>()?;
            let value = inner.evaluate(&mut parts, &replicates[lane..=lane])?;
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
    Err(Refusal::Plan.error(Location::caller().into(), message))
}

fn product<T: Float>(x: &[Value], [ta, tb]: [bool; 2], sum: Option<Value>) -> Result<Value> {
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
    /// By instruction, how often it is an input or an output.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.instructions.len()];
        let inputs = self.instructions.iter().flat_map(|instruction| &instruction.inputs);
        inputs.chain(&self.outputs).for_each(|&x| uses[x] += 1);
        uses
    }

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
