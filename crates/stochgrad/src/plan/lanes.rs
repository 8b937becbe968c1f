//! Many replicates side by side. Each value that depends on noise gets a last axis, with a lane for
//! each replicate. The result is a program like any other, whose scalars have become vectors.

use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::Shape;

use super::builder::Builder;
use super::program::{Action, Id, Ids, Instruction, Program};

/// The most replicates in a block.
pub(super) const MOST_LANES: usize = 256;
/// With fewer, running the replicates in turn is as fast.
const FEWEST_LANES: usize = 16;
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
    for Instruction { action, inputs, .. } in &program.instructions {
        varies.push(matches!(action, Action::Noise(_)) || inputs.iter().any(|&x| varies[x]));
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
            let Instruction { action, shape, wide, .. } = instruction;
            widener.builder.push(action.clone(), &widener.inputs(instruction), shape, *wide)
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
            Action::Map(kernel) => {
                let x: Ids = instruction.inputs.iter().map(|&x| self.aligned(x)).collect();
                return self.builder.map(*kernel, &x, true);
            }
            Action::Noise(random) if x.is_empty() => Action::NoiseInLanes(*random),
            Action::Check(check) if check.domain.event_rank() == 0 => Action::Check(*check),
            action @ (Action::Broadcast | Action::Reshape | Action::Sum) => action.clone(),
            _ => {
                let has_lanes = instruction.inputs.iter().map(|&x| self.varies[x]).collect();
                Action::EachLane(Box::new(instruction.clone()), has_lanes)
            }
        };
        Ok(self.builder.push(action, &x, &shape, true))
    }
}

fn with_lanes(shape: &[usize], lanes: usize) -> Shape {
    shape.iter().copied().chain([lanes]).collect()
}
