//! Runs a schedule. It only notices that something has failed; the trace finds out what.

use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::program::{Action, Id, Leaf, Program, reshape};
use super::schedule::{Schedule, Step};
use crate::graph::{Key, Value};

/// Gives the present value of a leaf, which must have this shape.
pub(super) type Leaves<'a> = &'a dyn Fn(&Leaf, &[usize]) -> Result<Value>;

#[derive(Clone)]
pub(super) struct Machine {
    schedule: Arc<Schedule>,
    /// The scalars, by instruction.
    numbers: Vec<f64>,
    /// The tensors, by instruction. Their buffers come from this thread's pool, and go back to it.
    values: Vec<Value>,
}

impl Machine {
    pub fn new(program: Program) -> Result<Self> {
        let len = program.instructions.len();
        let schedule = Arc::new(Schedule::new(program)?);
        let (numbers, values) = (vec![0.0; len], vec![Value::NOTHING; len]);
        let mut machine = Self { schedule: schedule.clone(), numbers, values };
        for (id, instruction) in schedule.program.instructions.iter().enumerate() {
            if let Action::Constant(value) = &instruction.action {
                store(&mut machine.numbers, &mut machine.values, id, value.clone());
            }
        }
        Ok(machine)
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
        let Self { schedule, numbers, values } = self;
        let program = &schedule.program;
        let passed = schedule.steps.iter().try_for_each(|(step, done)| {
            match step {
                Step::Numbers(run) => run.run(numbers, replicates[0])?,
                Step::Single(run) => run.run(numbers, values)?,
                Step::Double(run) => run.run(numbers, values)?,
                &Step::Alone(id) => {
                    let (instruction, inputs) = (&program[id], &program[id].inputs);
                    inputs.iter().for_each(|&x| load(program, numbers, values, x));
                    let value = match &instruction.action {
                        Action::Leaf(leaf) => leaves(leaf, &instruction.shape)
                            .map(|value| value.into_width(instruction.wide)),
                        Action::Reshape if done.contains(&inputs[0]) => {
                            let x = std::mem::replace(&mut values[inputs[0]], Value::NOTHING);
                            reshape(x, &instruction.shape)
                        }
                        _ => {
                            let x: SmallVec<[_; 8]> = inputs.iter().map(|&x| &values[x]).collect();
                            instruction.evaluate(&x, replicates)
                        }
                    };
                    // A user's op may change its shape with its values, and then only a tape can go on.
                    let fits = |value: &Value| {
                        !matches!(instruction.action, Action::Other(_))
                            || *value.shape() == *instruction.shape
                    };
                    store(numbers, values, id, value.ok().filter(fits)?);
                }
            }
            done.iter().for_each(|&id| values[id] = Value::NOTHING);
            Some(())
        });
        let is_constant = |id: Id| matches!(program[id].action, Action::Constant(_));
        let mut held = program.outputs.iter().copied();
        let mut all = 0..values.len();
        let held: &mut dyn Iterator<Item = Id> =
            if passed.is_some() { &mut held } else { &mut all };
        for &id in program.outputs.iter().filter(|_| passed.is_some()) {
            load(program, numbers, values, id);
            outputs.push(values[id].clone());
        }
        held.filter(|&id| !is_constant(id)).for_each(|id| values[id] = Value::NOTHING);
        passed
    }
}

#[inline]
fn store(numbers: &mut [f64], values: &mut [Value], id: Id, value: Value) {
    match value.as_number() {
        Some(x) => numbers[id] = x,
        None => values[id] = value,
    }
}

/// Makes a scalar readable among the tensors.
#[inline]
fn load(program: &Program, numbers: &[f64], values: &mut [Value], id: Id) {
    if program[id].shape.is_empty() {
        values[id] = Value::number(numbers[id], true);
    }
}
