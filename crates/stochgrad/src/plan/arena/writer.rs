//! Gives each value its place, and writes the codes. A value moves between the array and a tensor only
//! once it is wanted there.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::{Operand, Shape};

use super::rows::{Inlined, ROW, Source, Sources};
use super::{Code, Place, Product};
use crate::ops::AddBack;
use crate::plan::builder::downcast;
use crate::plan::program::{Action, Element, Id, Instruction, Program};
use crate::tape::{MOST_INPUTS, Part};

/// A tensor with more elements is not worth copying here, for a product or a slice.
const SMALL: usize = 256;

/// The codes, and the array with its constants in place.
pub(super) fn write(program: &Program) -> Result<(Vec<Code>, Vec<f64>)> {
    let mut writer = Writer {
        program,
        summed: summed(program),
        codes: Vec::new(),
        elements: Vec::new(),
        places: FxHashMap::default(),
        has_tensor: vec![false; program.instructions.len()],
    };
    (0..program.instructions.len()).try_for_each(|id| writer.write(id))?;
    for &id in &program.outputs {
        let place = writer.own_place(id)?;
        writer.codes.push(Code::Output(place));
    }
    Ok((writer.codes, writer.elements))
}

struct Writer<'a> {
    program: &'a Program,
    summed: FxHashMap<Id, Inlined>,
    codes: Vec<Code>,
    elements: Vec<f64>,
    /// Of each value, in each shape to which it has been broadcast.
    places: FxHashMap<(Id, Shape), Place>,
    has_tensor: Vec<bool>,
}

impl Writer<'_> {
    fn write(&mut self, id: Id) -> Result<()> {
        let program = self.program;
        let instruction @ Instruction { action, inputs, shape, .. } = &program[id];
        let code = match action {
            Action::Constant(_) => {
                self.has_tensor[id] = true;
                return Ok(());
            }
            Action::Broadcast | Action::Reshape => return Ok(()),
            Action::Map(_) if self.summed.contains_key(&id) => return Ok(()),
            Action::Map(op) if let Some(op) = Inlined::of(op) => {
                Code::Inlined(op, self.sources(instruction)?, rows(&self.reserve(id, shape)))
            }
            Action::Map(op) => {
                let mut starts = [0; MOST_INPUTS];
                for (start, &x) in starts.iter_mut().zip(inputs) {
                    *start = rows(&self.place(x, shape)?).start;
                }
                Code::Map(f64::kernel(op), starts, self.reserve(id, shape))
            }
            Action::Check(check) if check.domain.event_rank() == 0 => {
                match (check.domain.range(), self.place(inputs[0], shape)?) {
                    ((low, high, false), x) if x.len().is_multiple_of(ROW) => {
                        Code::Within([low, high], x)
                    }
                    (_, x) => Code::Check(check.domain.into(), x),
                }
            }
            Action::Sum if let Some(&op) = self.summed.get(&inputs[0]) => {
                let terms = &program[inputs[0]];
                let (x, len) = (self.sources(terms)?, (terms.len() / ROW) as u32);
                Code::Total { op, x, len, to: rows(&self.reserve(id, shape)).start }
            }
            Action::Sum if sums_rows(program, instruction) => {
                Code::Sum(self.own_place(inputs[0])?, self.reserve(id, shape))
            }
            Action::Matmul([transposed, false])
                if let (&[a, b], &[height, ROW]) = (&inputs[..], &shape[..])
                    && let [depth, ROW] = program[b].shape[..]
                    && height * depth <= SMALL =>
            {
                let (matrix, column) = (self.own_place(a)?, self.own_place(b)?);
                let strides = if *transposed { [1, height] } else { [depth, 1] };
                let to = self.reserve(id, shape);
                Code::Product(Product { matrix, strides, column, to }.into())
            }
            Action::Op(rule)
                if let Some(part) = rule.facts().part
                    && let whole = &program[inputs[0]]
                    && let Some(within) = stretch(part, &whole.shape)
                    && (whole.len() <= SMALL
                        || self.places.contains_key(&(inputs[0], whole.shape.clone()))) =>
            {
                let place = inside(&self.own_place(inputs[0])?, &within);
                self.places.insert((id, shape.clone()), place);
                return Ok(());
            }
            Action::Op(rule)
                if let Some(AddBack(parts)) = downcast(rule)
                    && let Some(stretches) =
                        parts.iter().map(|&part| stretch(part, shape)).collect() =>
            {
                return self.add_back(id, stretches);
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

    /// Copies the whole, and adds each piece to its stretch of the copy.
    fn add_back(&mut self, id: Id, stretches: Vec<Range<usize>>) -> Result<()> {
        let Instruction { inputs, shape, .. } = &self.program[id];
        let (whole, to) = (self.own_place(inputs[0])?, self.reserve(id, shape));
        self.codes.push(Code::Copy(whole, to.start));
        for (within, pair) in stretches.iter().zip(inputs[1..].chunks(2)) {
            let (part, piece) = (inside(&to, within), self.own_place(pair[0])?);
            let sources = [&part, &piece, &piece].map(|x| Source { first: rows(x).start, step: 1 });
            self.codes.push(Code::Inlined(Inlined::Add, sources, rows(&part)));
        }
        Ok(())
    }

    fn reserve(&mut self, id: Id, shape: &Shape) -> Place {
        let place = self.elements.len()..self.elements.len() + shape.iter().product::<usize>();
        self.elements.resize(place.end.next_multiple_of(ROW), 0.0);
        self.places.insert((id, shape.clone()), place.clone());
        place
    }

    fn sources(&mut self, map: &Instruction) -> Result<Sources> {
        let mut sources = Sources::default();
        for (source, &x) in sources.iter_mut().zip(&map.inputs) {
            *source = self.source(x, &map.shape)?;
        }
        Ok(sources)
    }

    /// The rows of a value, broadcast to `shape`.
    fn source(&mut self, id: Id, shape: &Shape) -> Result<Source> {
        let x @ Instruction { action, inputs, shape: own, .. } = &self.program[id];
        if matches!(action, Action::Broadcast) {
            return self.source(inputs[0], shape);
        }
        let is_one_row = x.len() == 1 || (x.len() == ROW && own.last() == Some(&ROW));
        let row = own.iter().skip(1).map(|_| 1).chain([ROW]).collect();
        let place = self.place(id, if is_one_row { &row } else { shape })?;
        Ok(Source { first: rows(&place).start, step: (!is_one_row).into() })
    }

    fn own_place(&mut self, id: Id) -> Result<Place> {
        self.place(id, &self.program[id].shape)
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
                let (from, to) = (self.own_place(id)?, self.reserve(id, shape));
                let operand = Operand::new(own, shape)?.into();
                self.codes.push(Code::Broadcast(operand, from, to.clone()));
                Ok(to)
            }
            Action::Reshape => self.own_place(inputs[0]),
            _ => {
                let to = self.reserve(id, shape);
                self.codes.push(Code::FromTensor(id, to.clone()));
                Ok(to)
            }
        }
    }

    /// Sees to it that a value has a tensor.
    fn tensor(&mut self, id: Id) -> Result<()> {
        let Instruction { action, inputs, .. } = &self.program[id];
        let code = match action {
            _ if self.has_tensor[id] => return Ok(()),
            Action::Reshape | Action::Broadcast if self.has_tensor[inputs[0]] => Code::Alone(id),
            _ => Code::ToTensor(id, self.own_place(id)?),
        };
        self.codes.push(code);
        self.has_tensor[id] = true;
        Ok(())
    }
}

fn sums_rows(program: &Program, sum: &Instruction) -> bool {
    let piece = &sum.shape[sum.shape.iter().take_while(|&&length| length == 1).count()..];
    sum.len().is_multiple_of(ROW) && program[sum.inputs[0]].shape.ends_with(piece)
}

/// The inlined ops that serve for nothing but a sum of one row.
fn summed(program: &Program) -> FxHashMap<Id, Inlined> {
    let uses = program.uses();
    let sums = program.instructions.iter().filter(|&sum| {
        matches!(sum.action, Action::Sum) && sum.len() == ROW && sums_rows(program, sum)
    });
    let inlined = |x: Id| match program[x].action {
        Action::Map(op) if uses[x] == 1 => Some((x, Inlined::of(op)?)),
        _ => None,
    };
    sums.filter_map(|sum| inlined(sum.inputs[0])).collect()
}

/// The rows that a place touches. What is left of the last belongs to no other value.
fn rows(place: &Place) -> Range<u32> {
    (place.start / ROW) as u32..place.end.div_ceil(ROW) as u32
}

/// The elements of a part, if they are whole rows that lie side by side.
fn stretch(part: Part, whole: &[usize]) -> Option<Range<usize>> {
    let Part::Slice { axis, start, end } = part else { return None };
    let unit: usize = whole[axis + 1..].iter().product();
    (whole[..axis].iter().all(|&length| length == 1) && unit.is_multiple_of(ROW))
        .then_some(start * unit..end * unit)
}

fn inside(place: &Place, within: &Range<usize>) -> Place {
    place.start + within.start..place.start + within.end
}
