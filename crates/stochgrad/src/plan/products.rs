//! Folds a product into the sum that is its only user. Most such sums gather an adjoint.

use super::program::{Action, Instruction, Program};
use crate::ops::{Add, Mul, MulAdd, Pointwise, Square, Times, pointwise};

pointwise! {
    pub(super) fn times_add(a: Jump, sum: Jump, b: Jump) as TimesAdd
    value = sum + a.times(b);
}

pub(super) fn fold_products(mut program: Program) -> Program {
    let uses = program.uses();
    for id in 0..uses.len() {
        let add = &program[id];
        if !matches!(add.action, Action::Map(op) if op == Add::OP) {
            continue;
        }
        let fold = |[sum, product]: [usize; 2]| {
            let Instruction { action, inputs, shape, precision } = &program[product];
            if uses[product] != 1 || (shape, *precision) != (&add.shape, add.precision) {
                return None;
            }
            // A square's one input is both factors.
            let (a, b) = (*inputs.first()?, *inputs.last()?);
            let map = |op| (Action::Map(op), [a, sum, b]);
            match action {
                Action::Map(op) if *op == Mul::OP || *op == Square::OP => Some(map(MulAdd::OP)),
                Action::Map(op) if *op == Times::OP => Some(map(TimesAdd::OP)),
                Action::Matmul(_) if inputs.len() == 2 && program[sum].shape == *shape => {
                    Some((action.clone(), [a, b, sum]))
                }
                _ => None,
            }
        };
        // The later of the two is tried first, since it moves the least.
        let (early, late) = (add.inputs[0].min(add.inputs[1]), add.inputs[0].max(add.inputs[1]));
        if let Some((action, inputs)) = fold([early, late]).or_else(|| fold([late, early])) {
            let add = &mut program.instructions[id];
            (add.action, add.inputs) = (action, inputs[..].into());
        }
    }
    Program::pruned(&program.instructions, &program.outputs)
}
