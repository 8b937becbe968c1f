//! Second derivatives of the expected cost.

use std::collections::BTreeMap;
use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::grad::grad;
use super::lower;
use super::surrogate::surrogate;
use crate::graph::{Kind, Line, Lowering, NodeId, Seed, Value};
use crate::sweep::{Gradients, Hessian};
use crate::tape::{Params, Tape, Var};

/// The most elements of parameters whose Hessian is formed whole.
const MOST_ELEMENTS: usize = 4096;

/// The gradient of the second-order surrogate, on the tape.
struct Slopes<'t, T: Float> {
    lowering: &'t Lowering,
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
        Slopes::with(self, self.core.line(), |slopes| {
            let gradients = slopes.sweep(&[Seed::cost(slopes.surrogate.id)])?;
            let rows = slopes.by_name.iter().map(|&(_, slope)| slopes.rows(slope, &gradients));
            Ok(Hessian { rows: rows.collect::<Result<_>>()?, gradients })
        })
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
        Slopes::with(self, self.core.line(), |slopes| {
            let part = |(name, slope): &(Arc<str>, _)| Some((*slope, vector.find(name)?.clone()));
            slopes.along(slopes.by_name.iter().filter_map(part))
        })
    }
}

impl<'t, T: Float> Slopes<'t, T> {
    /// Runs `body` on the slopes, which are then taken off the tape again.
    fn with<R>(
        tape: &Tape<T>,
        line: Line,
        body: impl FnOnce(&Slopes<'_, T>) -> Result<R>,
    ) -> Result<R> {
        let (core, lowering) = (&tape.core, &*lower(&tape.core, 2, line)?);
        let named = |(name, node): (&Arc<str>, NodeId)| (name.clone(), node);
        let params: BTreeMap<_, _> = core.recording().model().named_params().map(named).collect();
        let (names, nodes): (Vec<_>, Vec<_>) = params.into_iter().unzip();
        core.scratch(|| {
            let surrogate = surrogate(core, 2, line)?;
            let slopes = core.on_line(line, || grad(surrogate, &nodes))?;
            body(&Slopes {
                lowering,
                surrogate,
                by_name: names.into_iter().zip(slopes).collect(),
                tape,
                line,
            })
        })
    }

    /// The gradient of the sum of each slope times its part of a vector.
    fn along(&self, parts: impl Iterator<Item = (Var<'t>, Tensor<T>)>) -> Result<Gradients<T>> {
        let core = &self.tape.core;
        let seed = |(slope, part): (Var<'t>, Tensor<T>)| {
            let weight = core.leaf(Kind::Constant, Value::of(part), self.line);
            Seed { weight: Some(weight.id), ..Seed::cost(slope.id) }
        };
        core.scratch(|| self.sweep(&parts.map(seed).collect::<Vec<_>>()))
    }

    /// A parameter that only a derivative rule declares is none of the model's, and is left out.
    fn sweep(&self, seeds: &[Seed]) -> Result<Gradients<T>> {
        let mut gradients = self.tape.sweep(self.lowering, seeds)?;
        let is_own = |name: &str| self.by_name.binary_search_by_key(&name, |(own, _)| own).is_ok();
        gradients.values.retain(is_own);
        Ok(gradients)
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
