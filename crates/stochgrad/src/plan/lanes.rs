//! Many replicates side by side. Each value that depends on noise gets a last axis, with a lane for
//! each replicate. The result is a program like any other, whose scalars have become vectors.

use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::Shape;

use super::builder::Builder;
use super::program::{Action, Id, Ids, Instruction, Program};
use crate::graph::{Precision::Double, Shared};
use crate::ops::{Mul, Permute, Pointwise};
use crate::tape::Rule;

/// The most replicates in a block.
pub(super) const MOST_LANES: usize = 256;
/// With fewer, running the replicates in turn is as fast.
pub(super) const FEWEST_LANES: usize = 8;
/// The most elements in all the values of a block.
const MOST_ELEMENTS: usize = 1 << 22;
/// A larger value fills the vector registers by itself.
const LARGEST_VALUE: usize = 256;
/// Leaves room for more axes, under the limit of a tensor.
const MOST_AXES: usize = 8;

/// How many lanes suit a program, if it is small enough for any.
pub(super) fn count(program: &Program) -> Option<usize> {
    let mut elements = 1;
    for (instruction, varies) in program.instructions.iter().zip(varying(program)) {
        let len: usize = instruction.shape.iter().product();
        if instruction.shape.len() > MOST_AXES || (varies && len > LARGEST_VALUE) {
            return None;
        }
        elements += usize::from(varies) * len;
    }
    elements += program
        .outputs
        .iter()
        .map(|&id| program[id].shape.iter().product::<usize>())
        .sum::<usize>();
    let lanes = 1 << (MOST_ELEMENTS / elements).clamp(1, MOST_LANES).ilog2();
    (lanes >= FEWEST_LANES).then_some(lanes)
}

/// By instruction, whether it depends on noise.
fn varying(program: &Program) -> Vec<bool> {
    let mut varies = Vec::new();
    for instruction in &program.instructions {
        varies.push(instruction.draws() || instruction.inputs.iter().any(|&x| varies[x]));
    }
    varies
}

/// The program that runs `lanes` replicates of an `f64` program. All its outputs have lanes.
pub(super) fn widen(program: &Program, lanes: usize) -> Result<Program> {
    let mut widener = Widener {
        program,
        lanes,
        varies: varying(program),
        builder: Builder::default(),
        ids: vec![],
    };
    for (id, instruction) in program.instructions.iter().enumerate() {
        let id = if widener.varies[id] {
            widener.widen(instruction)?
        } else {
            let Instruction { action, shape, precision, .. } = instruction;
            widener.builder.push(action.clone(), &widener.inputs(instruction), shape, *precision)
        };
        widener.ids.push(id);
    }
    let outputs: Vec<Id> = program.outputs.iter().map(|&output| widener.filled(output)).collect();
    Ok(Program::pruned(&widener.builder.instructions, &outputs))
}

struct Widener<'a> {
    program: &'a Program,
    lanes: usize,
    varies: Vec<bool>,
    builder: Builder,
    /// By instruction of the program, its place in the builder.
    ids: Vec<Id>,
}

impl Widener<'_> {
    fn inputs(&self, instruction: &Instruction) -> Ids {
        instruction.inputs.iter().map(|&x| self.ids[x]).collect()
    }

    /// A value that broadcasts against those with lanes.
    fn aligned(&mut self, id: Id) -> Id {
        match &*self.program[id].shape {
            shape if shape.is_empty() || self.varies[id] => self.ids[id],
            shape => self.builder.reshape(self.ids[id], &with_lanes(shape, 1)),
        }
    }

    /// A value with lanes, whether or not they differ.
    fn filled(&mut self, id: Id) -> Id {
        let aligned = self.aligned(id);
        self.builder.broadcast(aligned, &with_lanes(&self.program[id].shape, self.lanes))
    }

    fn widen(&mut self, instruction: &Instruction) -> Result<Id> {
        let (shape, x) = (with_lanes(&instruction.shape, self.lanes), self.inputs(instruction));
        let action = match &instruction.action {
            Action::Map(op) => {
                let x: Ids = instruction.inputs.iter().map(|&x| self.aligned(x)).collect();
                return self.builder.map(op, &x, Double);
            }
            Action::Noise(random) if x.is_empty() => Action::NoiseInLanes(random.clone()),
            Action::Check(check) if check.domain.event_rank() == 0 => Action::Check(*check),
            action @ (Action::Broadcast | Action::Reshape | Action::Sum) => action.clone(),
            Action::Matmul(transposed) if self.multiplications(instruction) <= LARGEST_VALUE => {
                return self.matmul(instruction, *transposed, &shape);
            }
            Action::Op(rule) if rule.facts().takes_lanes => {
                // A table to look up may be large, and it broadcasts against its index.
                let table = rule.facts().part.and(instruction.inputs.first());
                let with_lanes =
                    |x: &Id| if table == Some(x) { self.aligned(*x) } else { self.filled(*x) };
                let x: Ids = instruction.inputs.iter().map(with_lanes).collect();
                return Ok(self.builder.push(instruction.action.clone(), &x, &shape, Double));
            }
            _ => {
                let has_lanes = instruction.inputs.iter().map(|&x| self.varies[x]).collect();
                Action::EachLane(Box::new(instruction.clone()), has_lanes)
            }
        };
        Ok(self.builder.push(action, &x, &shape, Double))
    }

    /// A bound on the multiplications in a matrix product.
    fn multiplications(&self, product: &Instruction) -> usize {
        let depth = self.program[product.inputs[0]].shape.iter().rev().take(2).max();
        product.shape.iter().chain(depth).fold(1, |count, &length| count.saturating_mul(length))
    }

    /// `c[i, j] = Σₖ a[i, k] b[k, j]`, as a product over the axes `[i, k, j]` and a sum.
    fn matmul(
        &mut self,
        product: &Instruction,
        transposed: [bool; 2],
        shape: &[usize],
    ) -> Result<Id> {
        let mut factors = [0; 2];
        for (side, factor) in factors.iter_mut().enumerate() {
            let mut x = self.aligned(product.inputs[side]);
            let mut axes = self.builder.shape(x).clone();
            let rows = axes.len() - 3;
            if transposed[side] {
                axes.swap(rows, rows + 1);
                let order = (0..rows).chain([rows + 1, rows, rows + 2]).collect();
                let rule = Rule::General(Shared::new(Box::new(Permute(order))));
                x = self.builder.push(Action::Op(rule), &[x], &axes, Double);
            }
            axes.insert([rows + 2, rows][side], 1);
            *factor = self.builder.reshape(x, &axes);
        }
        let terms = self.builder.map(Mul::OP, &factors, Double)?;
        let mut kept = Shape::from_slice(shape);
        kept.insert(shape.len() - 2, 1);
        let sum = self.builder.sum_to(terms, &kept);
        let sum = self.builder.reshape(sum, shape);
        let addend = product.inputs.get(2).map(|&x| self.aligned(x));
        addend.map_or(Ok(sum), |addend| self.builder.add(addend, sum))
    }
}

fn with_lanes(shape: &[usize], lanes: usize) -> Shape {
    shape.iter().copied().chain([lanes]).collect()
}
