//! Runs a schedule. It only notices that something has failed; the trace finds out what.

use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::program::{Action, Id, Instruction, Leaf, Program};
use super::schedule::{Step, Steps};
use crate::graph::{Key, Value};

/// Gives the present value of a leaf, which must have this shape.
pub(super) type Leaves<'a> = &'a dyn Fn(&Leaf, &[usize]) -> Result<Value>;

#[derive(Clone)]
pub(super) struct Machine {
    schedule: Arc<Steps>,
    registers: Registers,
}

/// Each instruction's value, among the scalars or the tensors. The buffers of tensors come from this
/// thread's pool, and go back to it.
#[derive(Clone)]
struct Registers {
    numbers: Vec<f64>,
    values: Vec<Value>,
}

impl Machine {
    pub fn new(program: Program) -> Result<Self> {
        let len = program.instructions.len();
        let mut registers =
            Registers { numbers: vec![0.0; len], values: vec![Value::NOTHING; len] };
        for (id, instruction) in program.instructions.iter().enumerate() {
            if let Action::Constant(value) = &instruction.action {
                registers.store(id, value.clone());
            }
        }
        Ok(Self { schedule: Arc::new(Steps::new(program)?), registers })
    }

    pub fn steps(&self) -> &Steps {
        &self.schedule
    }

    pub fn program(&self) -> &Program {
        &self.schedule.program
    }

    /// Appends the program's outputs to `outputs`, or returns `None` if a check or an op fails.
    pub fn run(
        &mut self,
        leaves: Leaves<'_>,
        replicates: &[Key],
        outputs: &mut Vec<Value>,
    ) -> Option<()> {
        let Self { schedule, registers } = self;
        let program = &schedule.program;
        for (step, done) in &schedule.steps {
            let Registers { numbers, values } = registers;
            let passed = match step {
                Step::Numbers(run) => run.run(numbers, replicates[0]),
                Step::Single(run) => run.run(numbers, values),
                Step::Double(run) => run.run(numbers, values),
                Step::Alone(id) => registers.run_alone(program, *id, done, leaves, replicates),
            };
            if passed.is_none() {
                registers.release(program, 0..program.instructions.len());
                return None;
            }
            done.iter().for_each(|&id| registers.values[id] = Value::NOTHING);
        }
        outputs.extend(program.outputs.iter().map(|&id| registers.load(program, id)));
        registers.release(program, program.outputs.iter().copied());
        Some(())
    }
}

impl Registers {
    fn run_alone(
        &mut self,
        program: &Program,
        id: Id,
        done: &[Id],
        leaves: Leaves<'_>,
        replicates: &[Key],
    ) -> Option<()> {
        let Instruction { action, inputs, shape, precision } = &program[id];
        let value = if let Action::Leaf(leaf) = action {
            leaves(leaf, shape).ok()?.into_precision(*precision)
        } else {
            // An input that nothing needs afterwards is handed over, so that its buffer can be reused.
            let is_last_use = |x: &Id| {
                inputs.len() <= 3
                    && done.contains(x)
                    && inputs.iter().filter(|&y| y == x).count() == 1
            };
            let input = |x: &Id| match is_last_use(x) {
                true => std::mem::replace(&mut self.values[*x], Value::NOTHING),
                false => self.load(program, *x),
            };
            let mut x: SmallVec<[Value; 8]> = inputs.iter().map(input).collect();
            program[id].evaluate(&mut x, replicates).ok()?
        };
        self.store(id, value);
        Some(())
    }

    fn store(&mut self, id: Id, value: Value) {
        match value.as_number() {
            Some(x) => self.numbers[id] = x,
            None => self.values[id] = value,
        }
    }

    fn load(&self, program: &Program, id: Id) -> Value {
        if program[id].shape.is_empty() {
            Value::scalar(self.numbers[id])
        } else {
            self.values[id].clone()
        }
    }

    fn release(&mut self, program: &Program, ids: impl Iterator<Item = Id>) {
        let computed = ids.filter(|&id| !matches!(program[id].action, Action::Constant(_)));
        computed.for_each(|id| self.values[id] = Value::NOTHING);
    }
}
