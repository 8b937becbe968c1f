//! Simplifies instructions as they are written: it folds constants, finds repeats, and looks through
//! broadcasts and transposes.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::{self, Shape};

use super::program::{Action, Id, Ids, Instruction, Kernel, Leaf};
use super::stages;
use crate::graph::{Check, Value};
use crate::ops::{Add, Mul, Permute, Tabled, Times};
use crate::tape::Rule;

/// What makes two actions the same.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Number(u64),
    Leaf(Leaf),
    Map(usize, Option<usize>),
    /// A check of these bounds, as bits.
    Check(u64, u64, bool),
    Matmul([bool; 2]),
    Plain(std::mem::Discriminant<Action>),
}

impl Identity {
    fn of(action: &Action) -> Option<Self> {
        Some(match action {
            Action::Constant(value) => Self::Number(value.as_number()?.to_bits()),
            Action::Leaf(leaf) => Self::Leaf(leaf.clone()),
            Action::Map(kernel) => Self::Map(std::ptr::from_ref(kernel.table).addr(), kernel.pull),
            Action::Check(check) if check.domain.event_rank() == 0 => {
                let (low, high, whole) = check.domain.range();
                Self::Check(low.to_bits(), high.to_bits(), whole)
            }
            Action::Matmul(transposed) => Self::Matmul(*transposed),
            Action::Cast | Action::Broadcast | Action::Reshape | Action::Sum => {
                Self::Plain(std::mem::discriminant(action))
            }
            _ => return None,
        })
    }
}

#[derive(Default)]
pub(super) struct Builder {
    pub instructions: Vec<Instruction>,
    known: FxHashMap<(Identity, Ids, Shape, bool), Id>,
}

impl Builder {
    pub fn push(&mut self, action: Action, inputs: &[Id], shape: &[usize], wide: bool) -> Id {
        let instruction = Instruction { action, inputs: inputs.into(), shape: shape.into(), wide };
        if let Some(value) = self.fold(&instruction) {
            return self.constant(value, wide);
        }
        let fresh = self.instructions.len();
        let id = Identity::of(&instruction.action).map_or(fresh, |identity| {
            *self.known.entry((identity, inputs.into(), shape.into(), wide)).or_insert(fresh)
        });
        if id == fresh {
            self.instructions.push(instruction);
        }
        id
    }

    /// The value of an instruction that no run can change. A broadcast stays, since it is smaller.
    fn fold(&self, instruction: &Instruction) -> Option<Value> {
        let never = instruction.draws() || matches!(instruction.action, Action::Broadcast);
        if never || instruction.inputs.is_empty() {
            return None;
        }
        let inputs = instruction.inputs.iter().map(|&input| self.as_constant(input));
        instruction.evaluate(&inputs.collect::<Option<SmallVec<[_; 5]>>>()?, None, &[]).ok()
    }

    fn as_constant(&self, id: Id) -> Option<&Value> {
        match &self.instructions[id].action {
            Action::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub fn shape(&self, id: Id) -> &Shape {
        &self.instructions[id].shape
    }

    pub fn constant(&mut self, value: Value, wide: bool) -> Id {
        let shape = Shape::from_slice(value.shape());
        self.push(Action::Constant(value), &[], &shape, wide)
    }

    pub fn number(&mut self, x: f64, wide: bool) -> Id {
        self.constant(Value::number(x, wide), wide)
    }

    pub fn cast(&mut self, x: Id, wide: bool) -> Id {
        if self.instructions[x].wide == wide {
            return x;
        }
        self.push(Action::Cast, &[x], &self.shape(x).clone(), wide)
    }

    pub fn broadcast(&mut self, x: Id, shape: &[usize]) -> Id {
        self.rearrange(Action::Broadcast, x, shape)
    }

    pub fn reshape(&mut self, x: Id, shape: &[usize]) -> Id {
        self.rearrange(Action::Reshape, x, shape)
    }

    pub fn sum_to(&mut self, x: Id, shape: &[usize]) -> Id {
        self.rearrange(Action::Sum, x, shape)
    }

    fn rearrange(&mut self, mut action: Action, x: Id, shape: &[usize]) -> Id {
        let from = &self.instructions[x];
        if *from.shape == *shape {
            return x;
        }
        if from.shape.iter().product::<usize>() == shape.iter().product() {
            action = Action::Reshape;
        }
        match (&action, &from.action) {
            (Action::Reshape, Action::Reshape) | (Action::Broadcast, Action::Broadcast) => {
                self.rearrange(action, from.inputs[0], shape)
            }
            (Action::Reshape, Action::Broadcast) if self.shape(from.inputs[0]).is_empty() => {
                self.broadcast(from.inputs[0], shape)
            }
            _ => self.push(action, &[x], shape, from.wide),
        }
    }

    /// An elementwise instruction. It runs before any broadcast of its inputs, on fewer elements.
    pub fn map(&mut self, kernel: Kernel, inputs: &[Id], wide: bool) -> Result<Id> {
        let shape = self.joint_shape(inputs)?;
        if let Some(value) = stages::write(self, kernel, inputs, wide)? {
            return Ok(self.broadcast(value, &shape));
        }
        let source = |&x: &Id| {
            let x = self.unbroadcast(x);
            if shape.is_empty() { x } else { self.cast(x, wide) }
        };
        let inputs: Ids = inputs.iter().map(source).collect();
        let is_product = kernel.is(Mul::table()) || kernel.is(Times::table());
        let is_one = |x: &Id| self.as_constant(*x).and_then(Value::as_number) == Some(1.0);
        let value = match inputs.iter().position(is_one).filter(|_| is_product) {
            Some(one) => self.cast(inputs[1 - one], wide),
            None => self.push(Action::Map(kernel), &inputs, &self.joint_shape(&inputs)?, wide),
        };
        Ok(self.broadcast(value, &shape))
    }

    /// A check of single elements looks only at those that a broadcast repeats.
    pub fn check(&mut self, check: Check, x: Id) {
        let is_elementwise = check.domain.event_rank() == 0;
        let x = if is_elementwise { self.unbroadcast(x) } else { x };
        self.push(Action::Check(check), &[x], &self.shape(x).clone(), self.instructions[x].wide);
    }

    fn unbroadcast(&self, x: Id) -> Id {
        let Instruction { action, inputs, .. } = &self.instructions[x];
        if matches!(action, Action::Broadcast) { inputs[0] } else { x }
    }

    pub fn add(&mut self, a: Id, b: Id, wide: bool) -> Result<Id> {
        self.map(Kernel::value(Add::table()), &[a, b], wide)
    }

    fn joint_shape(&self, inputs: &[Id]) -> Result<Shape> {
        inputs
            .iter()
            .try_fold(Shape::new(), |all, &x| kernel::broadcast_shapes(&all, self.shape(x)))
    }

    pub fn matmul(&mut self, mut x: [Id; 2], mut transposed: [bool; 2], shape: &[usize]) -> Id {
        for (x, transposed) in x.iter_mut().zip(&mut transposed) {
            if let Instruction { action: Action::Other(rule), inputs, .. } = &self.instructions[*x]
                && is_transpose(rule)
                && self.instructions[inputs[0]].wide == self.instructions[*x].wide
            {
                (*x, *transposed) = (inputs[0], !*transposed);
            }
        }
        self.push(Action::Matmul(transposed), &x, shape, self.instructions[x[0]].wide)
    }
}

fn is_transpose(rule: &Rule) -> bool {
    rule.downcast::<Permute>().is_some_and(Permute::is_transpose)
}
