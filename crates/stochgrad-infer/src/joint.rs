//! The handle on which a model is written.

use std::cell::RefCell;
use std::fmt;
use std::ops::Deref;

use stochgrad::extend::*;
use stochgrad::{Dist, Handle};

use crate::latents::{Layout, Source};

pub(crate) type Model<'m> = dyn Fn(&Joint<'_>) -> Result<()> + Send + Sync + 'm;
/// The latents and records of one run, in order.
pub(crate) type Named<'t> = Vec<(String, Var<'t>)>;

/// What a run of the model is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// An estimate of the log-density, from subsamples.
    Estimate,
    /// The log-density itself, from all rows.
    Weigh,
    /// The latents and records alone.
    Draw,
}

/// One run of a joint model. Each statement adds to the log-density, whose negative is the tape's cost.
///
/// It is also its [`Tape`], so `m.constant(x)` is data, and `m.param(name, x)` a value that the fit
/// optimises. `m.sample` draws from a prior that the fit leaves as it is: use it for predictions.
pub struct Joint<'t> {
    tape: &'t Tape,
    pub(crate) source: Source<'t>,
    pub(crate) purpose: Purpose,
    /// What the first run met, unless this is that run.
    pub(crate) expected: Option<&'t Layout>,
    pub(crate) met: RefCell<Layout>,
    named: RefCell<Vec<(String, Handle)>>,
}

impl<'t> Joint<'t> {
    /// Runs `model`, and gives what it named and what it met.
    pub(crate) fn run<'a: 't>(
        model: &Model<'_>,
        tape: &'a Tape,
        source: Source<'t>,
        purpose: Purpose,
        expected: Option<&'t Layout>,
    ) -> Result<(Named<'a>, Layout)> {
        let (met, named) = Default::default();
        let joint = Self { tape, source, purpose, expected, met, named };
        model(&joint)?;
        tape.total_cost()?;
        let met = joint.met.into_inner();
        source.expect_used(&met, expected)?;
        let named = joint.named.into_inner().into_iter();
        let named = named.map(|(name, handle)| Ok((name, tape.recall(handle)?)));
        Ok((named.collect::<Result<_>>()?, met))
    }

    /// The tape that the model is recorded on.
    pub fn tape(&self) -> &'t Tape {
        self.tape
    }

    /// An unknown with this prior. The guide maps it to the real line by the prior's support, whose
    /// bounds may depend on earlier latents. The values of a name that is repeated are stacked.
    #[track_caller]
    pub fn latent<'a>(&'a self, name: &str, prior: impl AsRef<Dist<'a>>) -> Var<'a> {
        let prior = *prior.as_ref();
        self.statement(|| {
            let value = self.source.value(self, name, &prior.shape()?, Prior::Given(prior))?;
            self.factor(prior.log_prob(value));
            Ok(self.record(name, value))
        })
    }

    /// An unknown of this shape, whose prior is flat inside `constraint`. To give it a density there,
    /// as an ordered vector needs, add a [`factor`](Self::factor).
    #[track_caller]
    pub fn flat<'a>(&'a self, name: &str, constraint: Constraint<'a>, shape: &[usize]) -> Var<'a> {
        self.statement(|| {
            let value = self.source.value(self, name, shape, Prior::Flat(constraint))?;
            Ok(self.record(name, value))
        })
    }

    /// Adds the sum of the elements of `log_density` to the joint's.
    #[track_caller]
    pub fn factor<'a>(&'a self, log_density: Var<'a>) {
        if self.purpose != Purpose::Draw {
            self.tape.cost(-log_density.sum());
        }
    }

    /// Keeps `value` among the posterior's draws, and hands it back.
    #[track_caller]
    pub fn record<'a>(&'a self, name: &str, value: Var<'a>) -> Var<'a> {
        self.named.borrow_mut().push((name.into(), value.handle()));
        value
    }

    /// Runs `body` on the caller's line, and makes its error the tape's.
    #[track_caller]
    pub(crate) fn statement<'a>(&'a self, body: impl FnOnce() -> Result<Var<'a>>) -> Var<'a> {
        let line = self.tape.line();
        self.tape.on_line(line, body).unwrap_or_else(|error| self.tape.constant(0.0).fail(error))
    }

    /// An error at the line of the present statement.
    pub(crate) fn error(&self, kind: ErrorKind, message: String) -> Error {
        Error::new(kind, message).on_line(self.tape.line())
    }
}

/// What a model says of a latent.
#[derive(Clone, Copy)]
pub(crate) enum Prior<'t> {
    Given(Dist<'t>),
    Flat(Constraint<'t>),
}

impl Deref for Joint<'_> {
    type Target = Tape;

    fn deref(&self) -> &Tape {
        self.tape
    }
}

impl fmt::Debug for Joint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Joint").field("tape", self.tape).finish_non_exhaustive()
    }
}
