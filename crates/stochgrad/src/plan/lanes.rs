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
    if program.instructions.iter().any(|instruction| instruction.shape.len() > MOST_AXES) {
        return None;
    }
    let len = |id: Id| program[id].len();
    let varies = varying(program);
    let lens = || (0..varies.len()).filter(|&id| varies[id]).map(len);
    let elements =
        1 + lens().sum::<usize>() + program.outputs.iter().map(|&id| len(id)).sum::<usize>();
    let lanes = 1 << (MOST_ELEMENTS / elements).clamp(1, MOST_LANES).ilog2();
    if lens().all(|len| len <= LARGEST_VALUE) {
        (lanes >= FEWEST_LANES).then_some(lanes)
    } else {
        // A few lanes still share the time that each instruction takes to start.
        let is_mostly_small = elements <= LARGEST_VALUE * lens().count();
        (is_mostly_small && lanes >= FEWEST_LANES).then_some(FEWEST_LANES)
    }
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
            Action::Sum if let Some(sum) = self.builder.factored_sum(x[0], &shape)? => {
                return Ok(sum);
            }
            action @ (Action::Broadcast | Action::Reshape | Action::Sum) => action.clone(),
            Action::Matmul(transposed)
                if let Some(product) = self.matmul(instruction, *transposed, &shape)? =>
            {
                let addend = instruction.inputs.get(2).map(|&x| self.aligned(x));
                return addend.map_or(Ok(product), |addend| self.builder.add(addend, product));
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

    /// The product of the first two inputs, unless it is best taken lane by lane.
    fn matmul(
        &mut self,
        product: &Instruction,
        [ta, tb]: [bool; 2],
        shape: &[usize],
    ) -> Result<Option<Id>> {
        let ([a, b], lanes) = ([product.inputs[0], product.inputs[1]], self.lanes);
        let axes = &self.program[a].shape;
        let depth = axes[axes.len() - 1 - usize::from(ta)];
        // If one factor is the same in all lanes, those of the other are more columns.
        let (fixed, other, transposed, rows) =
            match (&*product.shape, self.varies[a], self.varies[b]) {
                (&[rows, columns], false, true) if depth > 1 && (!tb || columns == 1) => {
                    (a, b, ta, rows)
                }
                (&[1, columns], true, false) if depth > 1 => (b, a, !tb, columns),
                (axes, ..)
                    if depth == 1 || axes.iter().product::<usize>() * depth <= LARGEST_VALUE =>
                {
                    return self.products_summed(product, [ta, tb], shape).map(Some);
                }
                _ => return Ok(None),
            };
        let columns = self.program[other].len() / depth * lanes;
        let factors = [self.ids[fixed], self.builder.reshape(self.ids[other], &[depth, columns])];
        let wide = self.builder.push(
            Action::Matmul([transposed, false]),
            &factors,
            &[rows, columns],
            Double,
        );
        Ok(Some(self.builder.reshape(wide, shape)))
    }

    /// `c[i, j] = Σₖ a[i, k] b[k, j]`, as a product over the axes `[i, k, j]` and a sum.
    fn products_summed(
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
            }
            // A vector's elements stay in their order.
            if transposed[side] && axes[rows].min(axes[rows + 1]) > 1 {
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
        Ok(self.builder.reshape(sum, shape))
    }
}

fn with_lanes(shape: &[usize], lanes: usize) -> Shape {
    shape.iter().copied().chain([lanes]).collect()
}
