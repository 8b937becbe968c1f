//! Runs a program of a few lanes. Its values are so small that making a tensor of each would take longer
//! than the arithmetic, so they lie at fixed places in one array. Only general ops get tensors.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::{self, Operand, Shape};

use super::lanes::FEWEST_LANES;
use super::machine::Leaves;
use super::program::{Action, Element, Id, Instruction, Program};
use crate::graph::{Domain, Key, Precision, Value};
use crate::tape::{Kernel, MOST_INPUTS};

/// With more lanes or elements, fused runs are quicker, since they stay in cache.
const MOST_LANES: usize = 32;
const MOST_ELEMENTS: usize = 1 << 18;

/// Where a value lies in the array: after all that it is computed from.
type Place = Range<usize>;

enum Code {
    Map(Kernel<f64>, [usize; MOST_INPUTS], Place),
    Check(Box<Domain>, Place),
    Broadcast(Box<Operand>, Place, Place),
    /// Adds up rows as long as the second place.
    Sum(Place, Place),
    /// Runs this instruction on tensors.
    Alone(Id),
    FromTensor(Id, Place),
    ToTensor(Id, Place),
}

#[derive(Clone)]
pub(super) struct Arena {
    script: Arc<(Program, Vec<Code>)>,
    elements: Vec<f64>,
    /// By instruction.
    tensors: Vec<Value>,
    /// The instructions whose tensors a run makes.
    made: Vec<Id>,
}

impl Arena {
    pub fn suits(program: &Program, lanes: usize) -> bool {
        let mut all = program.instructions.iter();
        let maps = all.clone().filter(|instruction| matches!(instruction.action, Action::Map(_)));
        lanes <= MOST_LANES
            && maps.map(len).sum::<usize>() <= MOST_ELEMENTS
            && all.all(|instruction| instruction.precision == Precision::Double)
    }

    pub fn new(program: Program) -> Result<Self> {
        let mut writer = Writer {
            program: &program,
            codes: Vec::new(),
            elements: Vec::new(),
            places: FxHashMap::default(),
            has_tensor: vec![false; program.instructions.len()],
        };
        (0..program.instructions.len()).try_for_each(|id| writer.write(id))?;
        program.outputs.iter().try_for_each(|&id| writer.tensor(id))?;
        let Writer { codes, elements, .. } = writer;
        let constant = |instruction: &Instruction| match &instruction.action {
            Action::Constant(value) => value.clone(),
            _ => Value::NOTHING,
        };
        let made = codes.iter().filter_map(|code| match code {
            Code::Alone(id) | Code::ToTensor(id, _) => Some(*id),
            _ => None,
        });
        let (tensors, made) = (program.instructions.iter().map(constant).collect(), made.collect());
        Ok(Self { script: Arc::new((program, codes)), elements, tensors, made })
    }

    /// As [`Machine::run`](super::machine::Machine::run).
    pub fn run(
        &mut self,
        leaves: Leaves<'_>,
        replicates: &[Key],
        outputs: &mut Vec<Value>,
    ) -> Option<()> {
        let passed = self.follow(leaves, replicates);
        if passed.is_some() {
            outputs.extend(self.script.0.outputs.iter().map(|&id| self.tensors[id].clone()));
        }
        self.made.iter().for_each(|&id| self.tensors[id] = Value::NOTHING);
        passed
    }

    fn follow(&mut self, leaves: Leaves<'_>, replicates: &[Key]) -> Option<()> {
        let ((program, codes), elements, tensors) =
            (&*self.script, &mut self.elements[..], &mut self.tensors);
        for code in codes {
            match code {
                Code::Map(kernel, [a, b, c], to) => {
                    let (earlier, out) = split(elements, to);
                    kernel(out, &[&earlier[*a..], &earlier[*b..], &earlier[*c..]]);
                }
                Code::Check(domain, x) => domain.all_hold(&elements[x.clone()]).then_some(())?,
                Code::Broadcast(operand, from, to) => {
                    let (earlier, out) = split(elements, to);
                    operand.expand(&earlier[from.clone()], 0, out);
                }
                Code::Sum(from, to) => {
                    let (earlier, out) = split(elements, to);
                    sum_rows(&earlier[from.clone()], out);
                }
                Code::Alone(id) => {
                    let instruction = &program[*id];
                    let value = if let Action::Leaf(leaf) = &instruction.action {
                        leaves(leaf, &instruction.shape)
                    } else {
                        let inputs = instruction.inputs.iter().map(|&x| tensors[x].clone());
                        instruction.evaluate(&mut inputs.collect::<SmallVec<[_; 8]>>(), replicates)
                    };
                    tensors[*id] = value.ok()?.into_precision(Precision::Double);
                }
                Code::FromTensor(id, to) => {
                    elements[to.clone()].copy_from_slice(f64::elements(&tensors[*id]));
                }
                Code::ToTensor(id, from) => {
                    let mut tensor = kernel::scratch(&program[*id].shape).ok()?;
                    tensor.as_mut_slice().copy_from_slice(&elements[from.clone()]);
                    tensors[*id] = Value::Double(tensor);
                }
            }
        }
        Some(())
    }
}

fn len(instruction: &Instruction) -> usize {
    instruction.shape.iter().product()
}

/// All that lies before a place, and the place itself.
fn split<'a>(elements: &'a mut [f64], place: &Place) -> (&'a [f64], &'a mut [f64]) {
    let (earlier, rest) = elements.split_at_mut(place.start);
    (earlier, &mut rest[..place.len()])
}

/// The rows are a whole number of the fewest lanes long.
fn sum_rows(rows: &[f64], out: &mut [f64]) {
    let (rows, sums) = (rows.as_chunks::<FEWEST_LANES>().0, out.as_chunks_mut::<FEWEST_LANES>().0);
    let width = sums.len();
    for (column, out) in sums.iter_mut().enumerate() {
        let mut sum = [0.0; FEWEST_LANES];
        for row in rows.chunks_exact(width) {
            (0..FEWEST_LANES).for_each(|lane| sum[lane] += row[column][lane]);
        }
        *out = sum;
    }
}

/// Writes the codes. It moves a value between the array and a tensor only once it is wanted there.
struct Writer<'a> {
    program: &'a Program,
    codes: Vec<Code>,
    elements: Vec<f64>,
    /// Of each value, in each shape to which it has been broadcast.
    places: FxHashMap<(Id, Shape), Place>,
    has_tensor: Vec<bool>,
}

impl Writer<'_> {
    fn write(&mut self, id: Id) -> Result<()> {
        let instruction @ Instruction { action, inputs, shape, .. } = &self.program[id];
        let code = match action {
            Action::Constant(_) => {
                self.has_tensor[id] = true;
                return Ok(());
            }
            Action::Broadcast | Action::Reshape => return Ok(()),
            Action::Map(op) => {
                let mut starts = [0; MOST_INPUTS];
                for (start, &x) in starts.iter_mut().zip(inputs) {
                    *start = self.place(x, shape)?.start;
                }
                Code::Map(f64::kernel(op), starts, self.reserve(id, shape))
            }
            Action::Check(check) if check.domain.event_rank() == 0 => {
                Code::Check(check.domain.into(), self.place(inputs[0], shape)?)
            }
            Action::Sum if self.sums_rows(instruction) => {
                let from = self.place(inputs[0], &self.program[inputs[0]].shape)?;
                Code::Sum(from, self.reserve(id, shape))
            }
            _ => {
                inputs.iter().try_for_each(|&x| self.tensor(x))?;
                self.has_tensor[id] = true;
                Code::Alone(id)
            }
        };
        self.codes.push(code);
        Ok(())
    }

    fn sums_rows(&self, sum: &Instruction) -> bool {
        let row = &sum.shape[sum.shape.iter().take_while(|&&length| length == 1).count()..];
        len(sum).is_multiple_of(FEWEST_LANES) && self.program[sum.inputs[0]].shape.ends_with(row)
    }

    fn reserve(&mut self, id: Id, shape: &Shape) -> Place {
        let place = self.elements.len()..self.elements.len() + shape.iter().product::<usize>();
        self.elements.resize(place.end, 0.0);
        self.places.insert((id, shape.clone()), place.clone());
        place
    }

    /// Where a value lies, broadcast to `shape`.
    fn place(&mut self, id: Id, shape: &Shape) -> Result<Place> {
        if let Some(known) = self.places.get(&(id, shape.clone())) {
            return Ok(known.clone());
        }
        let Instruction { action, inputs, shape: own, .. } = &self.program[id];
        match action {
            Action::Broadcast => self.place(inputs[0], shape),
            Action::Constant(value) => {
                let to = self.reserve(id, shape);
                let out = &mut self.elements[to.clone()];
                Operand::new(own, shape)?.expand(value.tensor::<f64>().as_slice(), 0, out);
                Ok(to)
            }
            _ if own != shape => {
                let (from, to) = (self.place(id, own)?, self.reserve(id, shape));
                self.codes.push(Code::Broadcast(
                    Operand::new(own, shape)?.into(),
                    from,
                    to.clone(),
                ));
                Ok(to)
            }
            Action::Reshape => self.place(inputs[0], &self.program[inputs[0]].shape),
            _ => {
                let to = self.reserve(id, shape);
                self.codes.push(Code::FromTensor(id, to.clone()));
                Ok(to)
            }
        }
    }

    /// Sees to it that a value has a tensor.
    fn tensor(&mut self, id: Id) -> Result<()> {
        let Instruction { action, inputs, shape, .. } = &self.program[id];
        let code = match action {
            _ if self.has_tensor[id] => return Ok(()),
            Action::Reshape | Action::Broadcast if self.has_tensor[inputs[0]] => Code::Alone(id),
            _ => Code::ToTensor(id, self.place(id, shape)?),
        };
        self.codes.push(code);
        self.has_tensor[id] = true;
        Ok(())
    }
}
