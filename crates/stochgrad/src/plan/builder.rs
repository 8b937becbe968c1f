//! Simplifies instructions as they are written: it folds constants, finds repeats, and looks through
//! broadcasts and transposes.

use std::any::{Any, TypeId};
use std::mem::{Discriminant, discriminant};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::{self, Shape};

use super::program::{Action, Id, Ids, Instruction, Leaf};
use super::stages;
use crate::graph::{DomainCheck, PointwiseId, Precision, Value};
use crate::ops::{Add, Broadcast, Matmul, Mul, Neg, Permute, Pointwise, Reshape, Sub, Sum, Times};
use crate::tape::{Op, PointwiseOp, Rule};

/// What makes two actions the same.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Number(u64),
    Leaf(Leaf),
    Map(PointwiseId),
    Op(TypeId, SmallVec<[usize; 4]>),
    /// A check of these bounds, as bits.
    Check(u64, u64, bool),
    Matmul([bool; 2]),
    Plain(Discriminant<Action>),
}

impl Identity {
    fn of(action: &Action) -> Option<Self> {
        Some(match action {
            Action::Constant(value) => Self::Number(value.as_number()?.to_bits()),
            Action::Leaf(leaf) => Self::Leaf(leaf.clone()),
            Action::Map(op) => Self::Map(op.id()),
            Action::Op(Rule::General(op)) => {
                Self::Op((&**op as &dyn Any).type_id(), op.facts().settings?)
            }
            Action::Check(check) if check.domain.event_rank() == 0 => {
                let (low, high, whole) = check.domain.range();
                Self::Check(low.to_bits(), high.to_bits(), whole)
            }
            Action::Matmul(transposed) => Self::Matmul(*transposed),
            Action::Cast | Action::Broadcast | Action::Reshape | Action::Sum => {
                Self::Plain(discriminant(action))
            }
            _ => return None,
        })
    }
}

#[derive(Default)]
pub(super) struct Builder {
    pub instructions: Vec<Instruction>,
    known: FxHashMap<(Identity, Ids, Shape, Precision), Id>,
}

impl Builder {
    pub fn push(
        &mut self,
        action: Action,
        inputs: &[Id],
        shape: &[usize],
        precision: Precision,
    ) -> Id {
        let instruction =
            Instruction { action, inputs: inputs.into(), shape: shape.into(), precision };
        if let Some(value) = self.fold(&instruction) {
            return self.constant(value, precision);
        }
        let fresh = self.instructions.len();
        let id = Identity::of(&instruction.action).map_or(fresh, |identity| {
            *self.known.entry((identity, inputs.into(), shape.into(), precision)).or_insert(fresh)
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
        let inputs = instruction.inputs.iter().map(|&input| self.as_constant(input).cloned());
        instruction.evaluate(&mut inputs.collect::<Option<SmallVec<[_; 5]>>>()?, &[]).ok()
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

    /// How many elements a value has before any broadcast.
    pub fn len(&self, id: Id) -> usize {
        self.instructions[self.unbroadcast(id)].len()
    }

    pub fn constant(&mut self, value: Value, precision: Precision) -> Id {
        let shape = Shape::from_slice(value.shape());
        self.push(Action::Constant(value), &[], &shape, precision)
    }

    /// Any op of the tape. Those that rearrange or multiply become actions that others can see through.
    pub fn op(
        &mut self,
        rule: Rule,
        x: &[Id],
        shape: &[usize],
        precision: Precision,
    ) -> Result<Id> {
        if let Rule::Pointwise(op) = rule {
            return self.map(op, x, precision);
        }
        let x: Ids = x.iter().map(|&x| self.cast(x, precision)).collect();
        Ok(if let Some(sum) = downcast::<Sum>(&rule) {
            let sum = self.sum_to(x[0], &sum.kept);
            self.reshape(sum, shape)
        } else if let Some(matmul) = downcast::<Matmul>(&rule) {
            self.matmul([x[0], x[1]], matmul.transposed, shape)
        } else if downcast::<Reshape>(&rule).is_some() {
            self.reshape(x[0], shape)
        } else if downcast::<Broadcast>(&rule).is_some() {
            self.broadcast(x[0], shape)
        } else {
            self.push(Action::Op(rule), &x, shape, precision)
        })
    }

    pub fn cast(&mut self, x: Id, precision: Precision) -> Id {
        if self.instructions[x].precision == precision {
            return x;
        }
        self.push(Action::Cast, &[x], &self.shape(x).clone(), precision)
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

    /// The sum of `x`, if it has a factor that all its terms share, which then comes after the sum.
    pub fn factored_sum(&mut self, x: Id, shape: &[usize]) -> Result<Option<Id>> {
        let precision = self.instructions[x].precision;
        let Some(&[a, b]) = self.operands(Mul::OP, x, precision) else { return Ok(None) };
        if self.shape(a) != self.shape(x) || **self.shape(b) != *shape || self.len(x) == 0 {
            return Ok(None);
        }
        let sum = self.sum_to(a, shape);
        self.map(Mul::OP, &[sum, b], precision).map(Some)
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
            _ => self.push(action, &[x], shape, from.precision),
        }
    }

    /// An elementwise instruction. It runs before any broadcast of its inputs, on fewer elements.
    pub fn map(
        &mut self,
        op: &'static PointwiseOp,
        inputs: &[Id],
        precision: Precision,
    ) -> Result<Id> {
        let shape = self.joint_shape(inputs)?;
        if let Some(value) = stages::write(self, op, inputs, precision)? {
            return Ok(self.broadcast(value, &shape));
        }
        let source = |&x: &Id| {
            let x = self.unbroadcast(x);
            if shape.is_empty() { x } else { self.cast(x, precision) }
        };
        let inputs: Ids = inputs.iter().map(source).collect();
        let value = match self.shorter(op, &inputs, precision)? {
            Some(value) => value,
            None => self.push(Action::Map(op), &inputs, &self.joint_shape(&inputs)?, precision),
        };
        Ok(self.broadcast(value, &shape))
    }

    /// The same value without a factor of 1 or -1, or with a negation dropped or moved to fewer
    /// elements. A cost that is minus a log-density leaves many.
    fn shorter(&mut self, op: &PointwiseOp, x: &[Id], precision: Precision) -> Result<Option<Id>> {
        let other_than = |factor| {
            let is_factor =
                |x: &Id| self.as_constant(*x).and_then(Value::as_number) == Some(factor);
            x.iter()
                .position(is_factor)
                .filter(|_| op == Mul::OP || op == Times::OP)
                .map(|at| x[1 - at])
        };
        let negated = |at: usize| self.operands(Neg::OP, x[at], precision).map(|x| x[0]);
        Ok(Some(if let Some(other) = other_than(1.0) {
            self.cast(other, precision)
        } else if let Some(other) = other_than(-1.0) {
            self.map(Neg::OP, &[other], precision)?
        } else if op == Neg::OP
            && let Some(inner) = negated(0)
        {
            self.cast(inner, precision)
        } else if op == Neg::OP
            && let Some(&[a, b]) = self.operands(Mul::OP, x[0], precision)
            && self.len(b) < self.len(a)
        {
            let b = self.map(Neg::OP, &[b], precision)?;
            self.map(Mul::OP, &[a, b], precision)?
        } else if op == Add::OP
            && let Some(inner) = negated(1)
        {
            self.map(Sub::OP, &[x[0], inner], precision)?
        } else {
            return Ok(None);
        }))
    }

    /// The inputs of `x`, if it is this op at this precision.
    fn operands(&self, of: &PointwiseOp, x: Id, precision: Precision) -> Option<&[Id]> {
        let Instruction { action, inputs, precision: own, .. } = &self.instructions[x];
        (matches!(action, Action::Map(op) if *op == of) && *own == precision).then_some(inputs)
    }

    /// A check of single elements looks only at those that a broadcast repeats.
    pub fn check(&mut self, check: DomainCheck, x: Id) {
        let is_elementwise = check.domain.event_rank() == 0;
        let x = if is_elementwise { self.unbroadcast(x) } else { x };
        self.push(
            Action::Check(check),
            &[x],
            &self.shape(x).clone(),
            self.instructions[x].precision,
        );
    }

    fn unbroadcast(&self, x: Id) -> Id {
        let Instruction { action, inputs, .. } = &self.instructions[x];
        if matches!(action, Action::Broadcast) { inputs[0] } else { x }
    }

    pub fn add(&mut self, a: Id, b: Id) -> Result<Id> {
        self.map(Add::OP, &[a, b], Precision::Double)
    }

    fn joint_shape(&self, inputs: &[Id]) -> Result<Shape> {
        inputs
            .iter()
            .try_fold(Shape::new(), |all, &x| kernel::broadcast_shapes(&all, self.shape(x)))
    }

    fn matmul(&mut self, mut x: [Id; 2], mut transposed: [bool; 2], shape: &[usize]) -> Id {
        for (x, transposed) in x.iter_mut().zip(&mut transposed) {
            if let Instruction { action: Action::Op(rule), inputs, .. } = &self.instructions[*x]
                && downcast(rule).is_some_and(Permute::is_transpose)
                && self.instructions[inputs[0]].precision == self.instructions[*x].precision
            {
                (*x, *transposed) = (inputs[0], !*transposed);
            }
        }
        self.push(Action::Matmul(transposed), &x, shape, self.instructions[x[0]].precision)
    }
}

pub(super) fn downcast<O: Op>(rule: &Rule) -> Option<&O> {
    let Rule::General(op) = rule else { return None };
    (&**op as &dyn Any).downcast_ref()
}
