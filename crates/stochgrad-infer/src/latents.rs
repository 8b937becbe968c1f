//! Where the latents of a run get their values.

use std::ops::Range;

use stochgrad::Line;
use stochgrad::extend::*;

use crate::guide::Proposed;
use crate::joint::{Joint, Prior};
use crate::straighten::Straight;

/// What a run of the model meets, in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub latents: Vec<Latent>,
    /// The latents' free values, one after another, in a run that chose them itself.
    pub start: Vec<f64>,
    /// How many elements each observation has that no subsample scales.
    pub observed: Vec<usize>,
    /// The most rows that one row of a subsample stands for, or 0 if there is no subsample.
    pub thinning: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Latent {
    pub name: String,
    pub line: Line,
    pub shape: Vec<usize>,
    /// Its place among the free values.
    pub place: Range<usize>,
    /// How many finite bounds each of its elements has, if it lies in an interval.
    pub bounds: usize,
    pub straight: Option<Straight>,
}

impl Layout {
    /// How many free values there are.
    pub fn len(&self) -> usize {
        self.latents.last().map_or(0, |last| last.place.end)
    }

    /// The latent that has this free value.
    pub fn owner(&self, free: usize) -> &Latent {
        &self.latents[self.latents.partition_point(|latent| latent.place.end <= free)]
    }
}

/// A place from which to look for the posterior.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    /// Free values that are uniform within this distance of 0.
    Within(f64),
    /// A draw from each prior that is not flat.
    Prior,
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'t> {
    Start(Start),
    /// One vector of all free values.
    Free(Var<'t>),
    Proposed(&'t Proposed),
}

const SAME_LATENTS: &str = "expected the same latents, in the same shapes, in every run";

impl<'t> Source<'t> {
    /// The value of the model's next latent. A map from the real line adds its Jacobian to the joint.
    pub fn value(
        self,
        m: &'t Joint<'_>,
        name: &str,
        shape: &[usize],
        prior: Prior<'t>,
    ) -> Result<Var<'t>> {
        let (count, end) = (m.met.borrow().latents.len(), m.met.borrow().len());
        let meet = |place, constraint: Constraint<'_>| {
            let (name, line, shape) = (name.into(), m.line(), shape.into());
            let bounds = constraint.bounds().into_iter().flatten().count();
            m.met.borrow_mut().latents.push(Latent {
                name,
                line,
                shape,
                place,
                bounds,
                straight: None,
            });
        };
        let mapped = || {
            let constraint = constraint(m, name, prior)?;
            let shape = constraint.free_shape(shape).map_err(|error| error.on_line(m.line()))?;
            // An overflow is left for the tensor's own limit to refuse.
            let len = shape.iter().fold(1, |len: usize, &axis| len.saturating_mul(axis));
            Result::Ok((constraint, shape, end..end.saturating_add(len)))
        };
        let (constraint, free) = match self {
            Self::Proposed(proposed) => {
                let value = proposed.take(m, name, shape)?;
                if let Prior::Flat(constraint) = prior {
                    let what =
                        "the free value of the guide's draw, which is NaN outside the constraint,";
                    constraint.free(value).require("flat", what, Domain::Extended);
                }
                return Ok(value);
            }
            Self::Start(start) => {
                let (constraint, shape, place) = mapped()?;
                let free = match (start, prior) {
                    (Start::Prior, Prior::Given(prior)) => {
                        constraint.free(m.sample("start", prior))
                    }
                    (Start::Prior, Prior::Flat(_)) => spread(m, 2.0, &shape),
                    (Start::Within(reach), _) => spread(m, reach, &shape),
                };
                let free = free.peek()?.map(|u| if u.is_finite() { u } else { 0.0 });
                m.met.borrow_mut().start.extend(free.as_slice());
                meet(place, constraint);
                (constraint, m.constant(free))
            }
            Self::Free(all) => {
                let (constraint, free_shape, place) = mapped()?;
                let known = m.expected.and_then(|layout| layout.latents.get(count));
                if !known.is_some_and(|known| known.name == name && known.shape == shape) {
                    let first = known
                        .map_or("none".into(), |x| format!("`{}` of shape {:?}", x.name, x.shape));
                    let message = format!(
                        "latent `{name}` of shape {shape:?}, where the first run had {first}; \
                         {SAME_LATENTS}. With a subsample, give a latent all rows, and `take` from it"
                    );
                    return Err(m.error(ErrorKind::Usage, message));
                }
                meet(place.clone(), constraint);
                let free = if shape.is_empty() { all.at(place.start) } else { all.slice(0, place) };
                let free = free.reshape(&free_shape);
                let straight = known.and_then(|known| known.straight.as_ref());
                let straight =
                    straight.map(|map| map.free(free)).inspect(|&(_, slope)| m.factor(slope));
                (constraint, straight.map_or(free, |(free, _)| free))
            }
        };
        m.factor(constraint.log_jacobian(free));
        Ok(constraint.constrain(free))
    }

    /// An error if the guide has a value that the model did not ask for.
    pub fn expect_used(self, met: &Layout, expected: Option<&Layout>) -> Result<()> {
        match (self, expected.and_then(|layout| layout.latents.get(met.latents.len()))) {
            (Self::Proposed(proposed), _) => proposed.expect_taken(),
            (Self::Free(_), Some(Latent { name, line, .. })) => {
                let message = format!("a run had no latent `{name}`; {SAME_LATENTS}");
                Err(Error::new(ErrorKind::Usage, message).on_line(*line))
            }
            _ => Ok(()),
        }
    }
}

fn spread<'t>(t: &'t Tape, reach: f64, shape: &[usize]) -> Var<'t> {
    reach * t.sample("start", Uniform::new(t.constant(-1.0).broadcast(shape), 1.0))
}

fn constraint<'t>(m: &Joint<'_>, name: &str, prior: Prior<'t>) -> Result<Constraint<'t>> {
    let prior = match prior {
        Prior::Flat(constraint) => return Ok(constraint),
        Prior::Given(prior) => prior,
    };
    let support = prior.support()?;
    match support.kind() {
        SupportKind::Interval | SupportKind::Circle => Ok(Constraint::interval(support.low(), support.high())),
        SupportKind::Simplex => Ok(Constraint::simplex()),
        _ => Err(m.error(
            ErrorKind::Unsupported,
            format!(
                "latent `{name}` has the prior {}, which no smooth map takes to the real line; expected \
                 a continuous one. Sum it out, by `Mixture`, `HiddenMarkov` or a `factor` of a \
                 `logsumexp`, or draw it in a guide of your own",
                prior.name()
            ),
        )),
    }
}
