//! Runs a program of a few lanes. Its values are so small that making a tensor of each would take longer
//! than the arithmetic, so they lie at fixed places in one array. Only general ops get tensors.

mod rows;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, Operand};
use stochgrad_tensor::{Result, Tensor};

use self::rows::{Inlined, ROW, Row, Sources};
use super::machine::Leaves;
use super::program::{Action, Element, Id, Instruction, Program};
use crate::graph::{Domain, Key, Precision, Value};
use crate::tape::{Kernel, MOST_INPUTS};

/// With more lanes or elements, fused runs are quicker, since they stay in cache.
const MOST_LANES: usize = 32;
const MOST_ELEMENTS: usize = 1 << 18;

/// Where a value lies in the array: at the start of a row, and after all that it is computed from.
type Place = Range<usize>;

enum Code {
    /// Writes these rows.
    Inlined(Inlined, Sources, Range<u32>),
    /// Adds up `len` rows of an op's value, in the row `to`.
    Total {
        op: Inlined,
        x: Sources,
        len: u32,
        to: u32,
    },
    /// Its inputs start at these rows.
    Map(Kernel<f64>, [u32; MOST_INPUTS], Place),
    Within([f64; 2], Place),
    Check(Box<Domain>, Place),
    Copy(Place, usize),
    Broadcast(Box<Operand>, Place, Place),
    /// Adds up pieces as long as the second place.
    Sum(Place, Place),
    Product(Box<Product>),
    /// Runs this instruction on tensors.
    Alone(Id),
    FromTensor(Id, Place),
    ToTensor(Id, Place),
    Output(Place),
}

/// A small matrix times a column of rows.
struct Product {
    matrix: Place,
    strides: [usize; 2],
    column: Place,
    to: Place,
}

#[derive(Clone)]
pub(super) struct Arena {
    script: Arc<(Program, Vec<Code>)>,
    /// A tensor, for its alignment.
    elements: Tensor,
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
            && maps.map(Instruction::len).sum::<usize>() <= MOST_ELEMENTS
            && all.all(|instruction| instruction.precision == Precision::Double)
    }

    pub fn new(program: Program) -> Result<Self> {
        let (codes, elements) = writer::write(&program)?;
        let constant = |instruction: &Instruction| match &instruction.action {
            Action::Constant(value) => value.clone(),
            _ => Value::NOTHING,
        };
        let made = codes.iter().filter_map(|code| match code {
            Code::Alone(id) | Code::ToTensor(id, _) => Some(*id),
            _ => None,
        });
        let (tensors, made) = (program.instructions.iter().map(constant).collect(), made.collect());
        Ok(Self { script: Arc::new((program, codes)), elements: elements.into(), tensors, made })
    }

    /// Appends the elements of each output. Returns `None` as soon as a check or an op fails.
    pub fn run(
        &mut self,
        leaves: Leaves<'_>,
        replicates: &[Key],
        outputs: &mut Vec<f64>,
    ) -> Option<()> {
        let passed = kernel::vectorized(
            #[inline(always)]
            || self.follow(leaves, replicates, outputs),
        );
        self.made.iter().for_each(|&id| self.tensors[id] = Value::NOTHING);
        passed
    }

    #[inline(always)]
    fn follow(
        &mut self,
        leaves: Leaves<'_>,
        replicates: &[Key],
        outputs: &mut Vec<f64>,
    ) -> Option<()> {
        let ((program, codes), elements, tensors) =
            (&*self.script, self.elements.as_mut_slice(), &mut self.tensors);
        for code in codes {
            match code {
                Code::Inlined(op, x, to) => op.run(rows_mut(elements), x, to.clone()),
                Code::Total { op, x, len, to } => {
                    let rows = rows_mut(elements);
                    rows[*to as usize] = op.total(rows, x, *len);
                }
                Code::Map(kernel, starts, to) => {
                    let (earlier, out) = split(elements, to);
                    kernel(out, &starts.map(|start| &earlier[start as usize * ROW..]));
                }
                Code::Within(bounds, x) => rows::within(rows(elements, x), *bounds).then_some(())?,
                Code::Check(domain, x) => domain.all_hold(&elements[x.clone()]).then_some(())?,
                Code::Copy(from, to) => elements.copy_within(from.clone(), *to),
                Code::Broadcast(operand, from, to) => {
                    let (earlier, out) = split(elements, to);
                    operand.expand(&earlier[from.clone()], 0, out);
                }
                Code::Sum(from, to) => {
                    let (earlier, out) = split(elements, to);
                    rows::sum(rows(earlier, from), rows_mut(out));
                }
                Code::Product(product) => {
                    let Product { matrix, strides, column, to } = &**product;
                    let (earlier, out) = split(elements, to);
                    let (matrix, column) = (&earlier[matrix.clone()], rows(earlier, column));
                    rows::product(matrix, *strides, column, rows_mut(out));
                }
                Code::Alone(id) => {
                    tensors[*id] = alone(&program[*id], tensors, leaves, replicates).ok()?;
                }
                Code::FromTensor(id, to) => {
                    elements[to.clone()].copy_from_slice(f64::elements(&tensors[*id]));
                }
                Code::ToTensor(id, from) => {
                    let mut tensor = kernel::scratch(&program[*id].shape).ok()?;
                    tensor.as_mut_slice().copy_from_slice(&elements[from.clone()]);
                    tensors[*id] = Value::Double(tensor);
                }
                Code::Output(from) => outputs.extend_from_slice(&elements[from.clone()]),
            }
        }
        Some(())
    }
}

fn alone(
    instruction: &Instruction,
    tensors: &[Value],
    leaves: Leaves<'_>,
    replicates: &[Key],
) -> Result<Value> {
    let value = if let Action::Leaf(leaf) = &instruction.action {
        leaves(leaf, &instruction.shape)
    } else {
        let inputs = instruction.inputs.iter().map(|&x| tensors[x].clone());
        instruction.evaluate(&mut inputs.collect::<SmallVec<[_; 8]>>(), replicates)
    };
    Ok(value?.into_precision(Precision::Double))
}

/// All that lies before a place, and the place itself.
fn split<'a>(elements: &'a mut [f64], place: &Place) -> (&'a [f64], &'a mut [f64]) {
    let (earlier, rest) = elements.split_at_mut(place.start);
    (earlier, &mut rest[..place.len()])
}

fn rows<'a>(elements: &'a [f64], place: &Place) -> &'a [Row] {
    elements[place.clone()].as_chunks::<ROW>().0
}

fn rows_mut(elements: &mut [f64]) -> &mut [Row] {
    elements.as_chunks_mut().0
}
