//! A distribution as users hold it.

use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::Bound;
use crate::graph::Line;
use crate::tape::{Core, Distribution, Law, Link, Operand, Var};

const MOST_PARAMETERS: usize = 8;
const MOST_IID_AXES: usize = 4;

/// A family with its parameters: what `Normal::new` and its like return. It is a cheap `Copy` value.
///
/// Parameters are numbers or `Var`s, and broadcast together to the *batch shape*, along which draws
/// are independent. They are checked where the distribution is used, and blamed on the line that made
/// it.
pub struct Dist<'t, T = f64> {
    law: Law,
    parameters: [Operand<'t>; MOST_PARAMETERS],
    iid: [u32; MOST_IID_AXES],
    parameter_count: u8,
    iid_count: u8,
    overfull: bool,
    line: Line,
    width: PhantomData<T>,
}

impl<T> Clone for Dist<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Dist<'_, T> {}

impl<'t, T> AsRef<Dist<'t, T>> for Dist<'t, T> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<'t, T> Dist<'t, T> {
    /// Joins a family of your own to its parameters: `Dist::new(&Rayleigh, &[scale.into()])`.
    #[inline(always)]
    #[track_caller]
    pub fn new(family: &'static dyn Distribution, parameters: &[Operand<'t, T>]) -> Self {
        Self {
            law: Law::new(family),
            parameters: from_fn(|i| parameters.get(i).map_or(0.0.into(), |given| given.typed())),
            iid: [0; MOST_IID_AXES],
            parameter_count: parameters.len().min(MOST_PARAMETERS) as u8,
            iid_count: 0,
            overfull: parameters.len() > MOST_PARAMETERS,
            line: Location::caller(),
            width: PhantomData,
        }
    }

    /// The log of the density or mass at `x`, for each element of the batch.
    ///
    /// Outside the support a density gives `-inf`, and the edge counts as a jump unless `x` is known
    /// to lie inside. A value that a discrete distribution cannot take is an error. So are a value
    /// and parameters that broadcast to a shape that neither has.
    #[track_caller]
    pub fn log_prob(&self, x: Var<'t, T>) -> Var<'t, T> {
        let line = x.core.line();
        let result = self.with_bound(x.core, |bound| bound.log_prob(x.plain(), line));
        result.unwrap_or_else(|error| x.core.fail(error)).typed()
    }

    /// Independent copies, along new leading axes: a draw of `q.iid(&[5])` is five draws of `q`.
    #[must_use]
    pub fn iid(mut self, shape: &[usize]) -> Self {
        for &length in shape.iter().rev() {
            self.overfull |=
                usize::from(self.iid_count) == MOST_IID_AXES || u32::try_from(length).is_err();
            if !self.overfull {
                self.iid.rotate_right(1);
                (self.iid[0], self.iid_count) = (length as u32, self.iid_count + 1);
            }
        }
        self
    }

    /// The distribution of `shift + scale * x`. The scale is positive, or a number other than 0.
    #[must_use]
    pub fn affine(
        self,
        shift: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Self {
        let mut dist = self.transformed(None);
        match dist.parameters[usize::from(dist.parameter_count)..].first_chunk_mut() {
            Some(free) => {
                *free = [shift.into().typed(), scale.into().typed()];
                dist.parameter_count += 2;
            }
            None => dist.overfull = true,
        }
        dist
    }

    /// The distribution of `exp(x)`.
    #[must_use]
    pub fn exp(self) -> Self {
        self.transformed(Some(Link::Exp))
    }

    /// The distribution of `sigmoid(x)`.
    #[must_use]
    pub fn sigmoid(self) -> Self {
        self.transformed(Some(Link::Sigmoid))
    }

    /// The distribution of `tanh(x)`. Its own draws keep a finite `log_prob` where they round to ±1.
    #[must_use]
    pub fn tanh(self) -> Self {
        self.transformed(Some(Link::Tanh))
    }

    fn transformed(self, transform: Option<Link>) -> Self {
        match self.law.then(transform) {
            Some(law) => Self { law, ..self },
            None => Self { overfull: true, ..self },
        }
    }

    /// Puts the parameters on a tape, and checks them.
    pub(crate) fn bind<'c>(&self, core: &'c Core) -> Result<Bound<'c>> {
        self.with_bound(core, |bound| Ok(bound.clone()))
    }

    /// Runs `body` on what [`Self::bind`] returns, without the moves that a scalar site would feel.
    #[inline(always)]
    pub(crate) fn with_bound<'c, R>(
        &self,
        core: &'c Core,
        body: impl FnOnce(&Bound<'c>) -> Result<R>,
    ) -> Result<R> {
        let line = core.scope().line.unwrap_or(self.line);
        if self.overfull {
            return Err(overfull(self.law).at(line));
        }
        let mut bound = Bound::empty(core, self.law);
        let parameters = &self.parameters[..self.parameter_count.into()];
        bound.fill(parameters, &self.iid[..self.iid_count.into()], line)?;
        body(&bound)
    }
}

#[cold]
fn overfull(law: Law) -> Error {
    let message = format!(
        "{}: too large a distribution; expected at most {MOST_PARAMETERS} parameters, 4 transforms, and \
         {MOST_IID_AXES} `iid` axes, each shorter than 2^32",
        law.name()
    );
    Error::new(ErrorKind::Limit, message)
}

impl<T> fmt::Debug for Dist<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple(&self.law.name());
        self.parameters[..self.parameter_count.into()]
            .iter()
            .for_each(|parameter| _ = tuple.field(parameter));
        tuple.finish()
    }
}
