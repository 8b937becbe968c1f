//! A plan as text.

use stochgrad_tensor::Float;

use super::Plan;
use super::program::{Action, Id, Leaf};
use super::schedule::Step;

impl<T: Float> Plan<T> {
    /// Its instructions as text, one a line, by the steps that run them. The text is for people, and
    /// may change.
    pub fn dump(&self) -> String {
        let (steps, program) = (self.whole.machine.steps(), self.whole.machine.program());
        let operand = |&id: &Id| match &program[id].action {
            Action::Constant(value) if value.shape().is_empty() => format!(" {}", value.get(0)),
            Action::Constant(value) => format!(" constant{:?}", value.shape()),
            _ => format!(" ${id}"),
        };
        let mut text = String::new();
        for ((step, _), members) in steps.steps.iter().zip(&steps.groups) {
            let (title, indent) = match step {
                Step::Alone(_) => ("", ""),
                Step::Numbers(_) => ("in registers:\n", "  "),
                Step::Single(_) | Step::Double(_) => ("fused:\n", "  "),
            };
            text += title;
            for (id, instruction) in members.iter().map(|&id| (id, &program[id])) {
                let inputs: String = instruction.inputs.iter().map(operand).collect();
                let shape = match &*instruction.shape {
                    [] => String::new(),
                    shape => format!(" : {shape:?}"),
                };
                text +=
                    &format!("{indent}${id} = {}{inputs}{shape}\n", self.name(&instruction.action));
            }
        }
        let gradients = self.gradients.iter().map(|(name, _)| format!("gradient {name:?}"));
        for (name, output) in ["cost".into()].into_iter().chain(gradients).zip(&program.outputs) {
            text += &format!("{name} ={}\n", operand(output));
        }
        text
    }

    fn name(&self, action: &Action) -> String {
        match action {
            Action::Constant(_) => "constant".into(),
            Action::Leaf(Leaf::Param(name)) => format!("param {name:?}"),
            Action::Leaf(Leaf::Input(input)) => format!("input {:?}", self.state.inputs[*input].0),
            Action::Leaf(Leaf::Average(_)) => "moving_average".into(),
            Action::Noise(_) | Action::NoiseInLanes(_) => "noise".into(),
            Action::Map(op) => op.name.into(),
            Action::Check(check) => format!("check {:?}", check.domain),
            Action::Cast => "cast".into(),
            Action::Broadcast => "broadcast".into(),
            Action::Reshape => "reshape".into(),
            Action::Sum => "sum".into(),
            Action::Matmul(_) => "matmul".into(),
            Action::Op(rule) => rule.name().escape_debug().to_string(),
            Action::EachLane(inner, _) => self.name(&inner.action),
        }
    }
}
