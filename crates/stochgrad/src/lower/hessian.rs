//! Second derivatives of the expected cost.

use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::grad::grad;
use super::lower;
use super::surrogate::surrogate;
use crate::graph::{Line, Lowering, NodeId, Seed, Value};
use crate::sweep::{Gradients, Hessian};
use crate::tape::{Kind, Params, Tape, Var};

/// The most elements of parameters whose Hessian is formed whole.
const MOST_ELEMENTS: usize = 4096;

/// The gradient of the second-order surrogate, on the tape.
struct Slopes<'t, T: Float> {
    lowering: Arc<Lowering>,
    surrogate: Var<'t>,
    by_name: Vec<(Arc<str>, Var<'t>)>,
    tape: &'t Tape<T>,
    line: Line,
}

impl<T: Float> Tape<T> {
    /// One unbiased estimate of the Hessian of the expected cost, for up to 4,096 elements of
    /// parameters. It seals the tape.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let z = t.sample("z", Normal::new(t.param("mu", 1.0), 0.5));
    /// t.cost(z.square());
    /// assert_eq!(t.hessian()?.get("mu", "mu")?.item()?, 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn hessian(&self) -> Result<Hessian<T>> {
        let size: usize = self.declared_params().iter().map(|(_, value)| value.len()).sum();
        if size > MOST_ELEMENTS {
            let message = format!(
                "hessian: the parameters have {size} elements; expected at most {MOST_ELEMENTS}. Use `hessian_vector`"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let slopes = Slopes::of(self, self.core.line())?;
        let gradients = self.sweep(
            &slopes.lowering,
            &[Seed { node: slopes.surrogate.id, weight: None, site: None }],
        )?;
        let rows = slopes
            .by_name
            .iter()
            .map(|&(_, slope)| slopes.rows(slope, &gradients))
            .collect::<Result<_>>()?;
        Ok(Hessian { gradients, rows })
    }

    /// One unbiased estimate of the Hessian of the expected cost times `vector`, at about twice the
    /// cost of a gradient. A parameter that `vector` leaves out counts as 0. It seals the tape.
    #[track_caller]
    pub fn hessian_vector(&self, vector: &Params<T>) -> Result<Gradients<T>> {
        let declared = self.declared_params();
        for (name, part) in vector.iter() {
            let shape = declared.get(name)?.shape();
            if part.shape() != shape {
                let message = format!(
                    "hessian_vector: the part for `{name}` has shape {:?}; expected {shape:?}",
                    part.shape()
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        }
        let slopes = Slopes::of(self, self.core.line())?;
        slopes.along(
            slopes
                .by_name
                .iter()
                .filter_map(|(name, slope)| Some((*slope, vector.find(name)?.clone()))),
        )
    }
}

impl<'t, T: Float> Slopes<'t, T> {
    fn of(tape: &'t Tape<T>, line: Line) -> Result<Self> {
        let core = &tape.core;
        let (surrogate, lowering) = (surrogate(core, 2, line)?, lower(core, 2, line)?);
        let mut params: Vec<(Arc<str>, NodeId)> = {
            let recording = core.recording();
            recording
                .params
                .iter()
                .map(|&(name, node)| (recording.names[name].text.clone(), node))
                .collect()
        };
        params.sort();
        let (names, nodes): (Vec<_>, Vec<_>) = params.into_iter().unzip();
        let by_name = names.into_iter().zip(grad(core, surrogate.id, &nodes, line)?).collect();
        Ok(Self { lowering, surrogate, by_name, tape, line })
    }

    /// The gradient of the sum of each slope times its part of a vector.
    fn along(&self, parts: impl Iterator<Item = (Var<'t>, Tensor<T>)>) -> Result<Gradients<T>> {
        let (core, end) = (&self.tape.core, self.tape.core.recording().end());
        let weight = |part| Some(core.leaf(Kind::Constant, Value::of(part), self.line).id);
        let seeds: Vec<Seed> = parts
            .map(|(slope, part)| Seed { node: slope.id, weight: weight(part), site: None })
            .collect();
        let gradients = self.tape.sweep(&self.lowering, &seeds);
        core.recording_mut().truncate(end);
        gradients
    }

    /// The blocks in the rows of one parameter, by the names of `columns`.
    fn rows(&self, slope: Var<'t>, columns: &Gradients<T>) -> Result<Params<T>> {
        let shape = slope.dims();
        let mut blocks = vec![Vec::new(); columns.iter().len()];
        for row in 0..slope.stored().len() {
            let unit =
                Tensor::from_fn(&shape, |index| if index == row { T::ONE } else { T::ZERO })?;
            for (block, (_, part)) in
                blocks.iter_mut().zip(self.along([(slope, unit)].into_iter())?.iter())
            {
                block.extend_from_slice(part.as_slice());
            }
        }
        let block = |((name, column), block): ((&str, &Tensor<T>), _)| {
            Ok((name.to_owned(), Tensor::new(&[&shape, column.shape()].concat(), block)?))
        };
        columns.iter().zip(blocks).map(block).collect()
    }
}
