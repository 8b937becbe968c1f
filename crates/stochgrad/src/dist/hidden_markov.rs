//! A hidden Markov model, with emissions of any family.

use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor, kernel};

use super::arrangement::length;
use super::chance::Chance;
use super::classes::{Classes, count};
use super::inner::{Inner, Wrapper, common, split_classes};
use super::trellis::Trellis;
use super::{Dist, Instance};
use crate::graph::{Axes, Domain, Parameter, Precision, Smoothness};
use crate::tape::{Distribution, Draw, Facts, Link, Noise, Op, Operand, Support, Var};

/// A sequence of `steps` emissions, each from the distribution that a hidden Markov chain is in.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let (initial, transitions) = (t.constant([0.5, 0.5]), t.constant([[0.9, 0.1], [0.2, 0.8]]));
/// let emissions = Normal::new(t.param("means", [0.0, 5.0]), 1.0);
/// let model = HiddenMarkov::probs(4, initial, transitions, emissions);
/// let y = t.constant([0.3, -0.1, 4.6, 5.2]);
/// t.cost(-model.log_prob(y)); // the states are summed out
/// assert_eq!(model.posterior(y).argmax(-1).peek()?.to_vec(), [0.0, 0.0, 1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// The states lie along the last axis of `initial`, and along the last batch axis of `emissions`. Row `i`
/// of `transitions` is the distribution of the state after `i`. All their earlier axes are the batch, and
/// a draw has the shape `[batch.., steps, emission..]`. It has no path.
#[derive(Clone, Debug)]
pub struct HiddenMarkov {
    emissions: Inner,
    chances: Classes,
}

impl HiddenMarkov {
    /// From log-probabilities, each vector of them up to a constant. `-inf` forbids a start or a move.
    #[track_caller]
    pub fn logits<'t, T>(
        steps: usize,
        initial: impl Into<Operand<'t, T>>,
        transitions: impl Into<Operand<'t, T>>,
        emissions: Dist<'t, T>,
    ) -> Dist<'t, T> {
        let own = [(steps as f64).into(), initial.into(), transitions.into()];
        emissions.wrapped(Wrapper::HiddenMarkovOfLogits, &own)
    }

    /// From probabilities, each vector of which sums to 1.
    #[track_caller]
    pub fn probs<'t, T>(
        steps: usize,
        initial: impl Into<Operand<'t, T>>,
        transitions: impl Into<Operand<'t, T>>,
        emissions: Dist<'t, T>,
    ) -> Dist<'t, T> {
        let own = [(steps as f64).into(), initial.into(), transitions.into()];
        emissions.wrapped(Wrapper::HiddenMarkovOfProbs, &own)
    }

    /// `log_prob`, given the log-likelihood of each step in each state, of shape `[.., steps, states]`.
    /// It serves emissions that change from step to step. A row of zeros is a step that was not seen,
    /// or that pads a short sequence. `initial` and `transitions` are [logits](Self::logits).
    #[track_caller]
    pub fn log_evidence<'t, T>(
        initial: Var<'t, T>,
        transitions: Var<'t, T>,
        log_likelihoods: Var<'t, T>,
    ) -> Var<'t, T> {
        of_logits([initial, transitions, log_likelihoods].map(Var::plain), Trellis::log_evidence)
            .typed()
    }

    /// The [`posterior`](Dist::posterior) of each state at each step, from the arguments of
    /// [`log_evidence`](Self::log_evidence).
    #[track_caller]
    pub fn marginals<'t, T>(
        initial: Var<'t, T>,
        transitions: Var<'t, T>,
        log_likelihoods: Var<'t, T>,
    ) -> Var<'t, T> {
        of_logits([initial, transitions, log_likelihoods].map(Var::plain), Trellis::marginals)
            .typed()
    }

    pub(super) fn of(emissions: Inner, chance: Chance) -> Self {
        let chances = Classes(chance);
        let domain = chances.parameters()[0].domain();
        let own = [
            Parameter::new("steps", Domain::Count(f64::INFINITY)),
            Parameter::new("initial", domain),
            Parameter::new("transitions", domain).widened(1),
        ];
        Self { emissions: emissions.within(1, &own), chances }
    }

    /// The number of steps, `initial` and `transitions`.
    fn chain<'t>(&self, p: &[Var<'t>]) -> (usize, Var<'t>, Var<'t>) {
        let own = self.emissions.rest(p);
        (length(own[0]), own[1], own[2])
    }

    /// The emissions, with room for the steps before the axis of the states.
    fn in_time<'t>(&self, p: &[Var<'t>]) -> Instance<'t> {
        self.emissions.changed(p, |own, axis| if axis > 0 { own.unsqueeze(axis) } else { own })
    }

    fn given<'t>(&self, p: &[Var<'t>], x: Var<'t>, query: fn(Trellis<'t>) -> Var<'t>) -> Var<'t> {
        let (_, initial, transitions) = self.chain(p);
        let seen = self.in_time(p).density_in_hull(self.emissions.spread(x));
        let [initial, transitions] = [initial, transitions].map(|x| self.chances.log_probs(x));
        Trellis::new(initial, transitions, seen).map_or_else(|error| x.fail(error), query)
    }
}

#[track_caller]
fn of_logits<'t>(given: [Var<'t>; 3], query: fn(Trellis<'t>) -> Var<'t>) -> Var<'t> {
    let (core, line) = (given[0].core, given[0].core.line());
    let result = core.on_line(line, || {
        let [initial, transitions, seen] = given.map(|x| core.own(x.into()));
        core.status()?;
        let (_, states) = batch_and_states(initial, transitions)?;
        if seen.rank() < 2 || count(seen) != states {
            let shape = seen.dims();
            let message =
                format!("log_likelihoods has shape {shape:?}; expected [.., steps, {states}]");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        initial.require("HiddenMarkov", "initial", Domain::Logits);
        transitions.require("HiddenMarkov", "transitions", Domain::Logits);
        Trellis::new(initial.log_softmax(-1), transitions.log_softmax(-1), seen).map(query)
    });
    result.unwrap_or_else(|error| core.fail(error.context("HiddenMarkov").on_line(line)))
}

fn batch_and_states(initial: Var<'_>, transitions: Var<'_>) -> Result<(kernel::Shape, usize)> {
    let (starts, states) = split_classes("initial", initial, 1)?;
    match transitions.dims().strip_suffix(&[states, states]) {
        Some(moves) => Ok((common(&[&starts, moves])?, states)),
        None => {
            let shape = transitions.dims();
            let message = format!(
                "transitions has shape {shape:?}; expected one that ends in [{states}, {states}]"
            );
            Err(Error::new(ErrorKind::Shape, message))
        }
    }
}

impl Distribution for HiddenMarkov {
    fn name(&self) -> &'static str {
        "HiddenMarkov"
    }

    fn parameters(&self) -> &[Parameter] {
        &self.emissions.declared
    }

    fn event_rank(&self) -> usize {
        self.emissions.event_rank() + 1
    }

    fn shape(&self, p: &[Var<'_>]) -> Option<Result<Vec<usize>>> {
        let (steps, initial, transitions) = self.chain(p);
        Some(batch_and_states(initial, transitions).and_then(|(own, states)| {
            let [batch, event] = self.emissions.shapes_given(p, "initial", states)?;
            Ok([&common(&[&own, &batch])?[..], &[steps], &event].concat())
        }))
    }

    fn validate(&self, p: &[Var<'_>]) {
        self.emissions.at(p).validate();
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        let hull = self.emissions.hull(&self.in_time(p));
        if hull.kind.is_discrete() { Support::tuples(hull.high) } else { hull }
    }

    fn link(&self) -> Option<Link> {
        self.emissions.link()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let (_, initial, transitions) = self.chain(p);
        let (core, states) = (initial.core, count(initial));
        let sequences = &noise.shape()[..noise.shape().len() - self.emissions.event_rank()];
        let batch = &sequences[..sequences.len() - 1];
        let path = core.as_rule(core.line(), Precision::Double, || {
            let below = |x, event: &[usize]| {
                let below = self.chances.probs(x).cumsum(-1).broadcast(&[batch, event].concat());
                below.reshape(&[batch, &[event.iter().product()]].concat())
            };
            let rest = [below(transitions, &[states; 2]), noise.reshaped(sequences).uniform()];
            below(initial, &[states])
                .concat(-1, &rest)
                .apply(Walk { axis: batch.len(), states }, &[])
        });
        Draw::value(self.emissions.draw_given(&self.in_time(p), (path, states), noise))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        self.given(p, x, Trellis::log_evidence)
    }

    fn posterior<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(self.given(p, x, Trellis::marginals))
    }
}

/// The states of a chain. Each line along `axis` holds the running sums of the initial probabilities, then
/// those of each row of transitions, and then a uniform number for each step.
struct Walk {
    axis: usize,
    states: usize,
}

impl Op for Walk {
    fn name(&self) -> &str {
        "Markov chain"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let (states, tables) = (self.states, self.states * (self.states + 1));
        kernel::along(x[0], self.axis, x[0].shape()[self.axis] - tables, &|line, out| {
            let mut row = &line[..states];
            for (out, &u) in out.iter_mut().zip(&line[tables..]) {
                let level = u * row[states - 1];
                let state = row[..states - 1].partition_point(|&below| below < level);
                (*out, row) = (T::from_f64(state as f64), &line[(state + 1) * states..][..states]);
            }
        })
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Jump
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts::along([self.axis, self.states])
    }
}
