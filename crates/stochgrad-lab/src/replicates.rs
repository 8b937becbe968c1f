//! A model's gradients over a range of replicates, in constant memory. Each chunk of the range gets a
//! new tape, or a copy of the plan, and its own accumulator.

use std::ops::Range;
use std::time::Instant;

use stochgrad::inspect::{Label, Refusal};
use stochgrad::{Controls, Gradients, Params, Plan, Result, Tape};

use crate::runner::{Merge, POLL_TIME, Runner, Work, chunk_size};

/// The most replicates that a plan runs between two looks at whether it is still wanted.
pub(crate) const BURST: u64 = 256;
/// Moving averages learn afresh for each block of this many replicates, from the `WARM_UP` before
/// it. So an estimate depends on the number of its replicate, and not on the range that was run.
pub(crate) const BLOCK: u64 = 2048;
const WARM_UP: u64 = 256;

pub(crate) type Model<'a> = dyn Fn(&Tape) -> Result<()> + Sync + 'a;

/// A summary of the gradients of some replicates.
pub(crate) trait Accumulator: Merge {
    /// Takes in the next few replicates: for each entry of the flat gradient, its value in each.
    fn add<'v>(&mut self, entries: impl Iterator<Item = &'v [f64]>);

    /// Learns that a chunk of so many replicates took one thread so long, by a plan or eagerly.
    fn timed(&mut self, replicates: u64, seconds: f64, is_planned: bool);
}

/// A model, and all that is set from outside it.
#[derive(Clone)]
pub(crate) struct Replicates<'a> {
    pub model: &'a Model<'a>,
    pub controls: Controls,
    /// The overrides of the model's parameters.
    pub params: Params,
    pub seed: u64,
    /// The words beside the progress bar.
    pub title: String,
    pub runner: &'a Runner,
    /// Whether a short run must be timed as a long one would be. Its chunks are then few, to fill a plan's lanes.
    pub is_trial: bool,
}

/// What the replicates so far have shown of a model. A branch may hide any of it from most of them.
#[derive(Clone, Default)]
pub(crate) struct Survey {
    /// The parameters, without those of learned baselines. A flat gradient lists their elements in
    /// this order, with zeros for those that its replicate did not declare.
    pub params: Params,
    pub labels: Vec<Label>,
    /// Whether the tape keeps a moving average from one replicate to the next.
    pub remembers: bool,
}

#[derive(Clone)]
struct Planned {
    plan: Plan,
    /// Whether each entry of its gradient is one of the survey's.
    studied: Vec<bool>,
    /// How many replicates it runs between two looks at whether it is still wanted.
    burst: u64,
}

impl<'a> Replicates<'a> {
    /// An empty tape with these controls and overrides.
    pub fn tape(&self) -> Tape {
        let mut tape = Tape::new(self.seed);
        tape.set_controls(self.controls.clone());
        tape.params_mut().clone_from(&self.params);
        tape
    }

    /// A tape on which the model has run one replicate.
    pub fn run(&self, replicate: u64) -> Result<Tape> {
        let mut tape = self.tape();
        tape.reset_to(replicate);
        (self.model)(&tape).map(|()| tape)
    }

    /// The flat gradients: by a plan where the model allows one, and otherwise eagerly. `empty` is told
    /// their length. If the replicates add to `survey` they are run again, so that all have its layout.
    pub fn gradients<A: Accumulator>(
        &self,
        range: Range<u64>,
        survey: &mut Survey,
        empty: impl Fn(usize) -> A + Sync,
    ) -> Result<A> {
        let first = self.run(0)?;
        let gradients = first.backward()?;
        survey.note(&first, &gradients);
        if let Some(planned) = self.plan(self.chunk_size(&range), survey, &gradients) {
            let work = |chunk| self.planned(&planned, chunk, survey.remembers, empty(survey.len()));
            match self.in_chunks(range.clone(), survey.remembers, Work::Plan, work) {
                // A late replicate has shown that the model has no one plan.
                Err(error) if Refusal::of(&error) == Some(Refusal::Plan) => {}
                outcome => return outcome,
            }
        }
        loop {
            let known = &*survey;
            let work = |chunk| self.eager(chunk, known, empty(known.len()));
            let (total, found) =
                self.in_chunks(range.clone(), known.remembers, Work::Model, work)?;
            let before = (survey.params.len(), survey.remembers);
            survey.merge(found);
            if before == (survey.params.len(), survey.remembers) {
                return Ok(total);
            }
        }
    }

    fn plan(&self, chunk_size: u64, survey: &Survey, first: &Gradients) -> Option<Planned> {
        let mut plan = self.tape().plan_checked(self.model).ok()?;
        let burst = if self.runner.is_hosted() { short_burst(&mut plan.clone())? } else { BURST };
        if !survey.remembers {
            // The lanes are built on first use. Here that is once for all clones, and is not timed.
            plan.run_many(0..chunk_size.min(burst), |_| ()).ok()?;
        }
        let entries = first.iter().map(|(name, value)| vec![!first.is_fitted(name); value.len()]);
        let studied: Vec<bool> = entries.flatten().collect();
        let is_whole = studied.iter().filter(|&&is| is).count() == survey.len();
        is_whole.then_some(Planned { plan, studied, burst })
    }

    /// Hands `visit` the tape of each replicate, just after the model has run. With `remembers`,
    /// moving averages are warmed up first, and `visit` must take a gradient to keep them learning.
    pub fn tapes<A: Merge>(
        &self,
        range: Range<u64>,
        remembers: bool,
        empty: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, &Tape) -> Result<()> + Sync,
    ) -> Result<A> {
        self.in_chunks(range, remembers, Work::Model, |chunk| {
            let mut total = empty();
            self.each(chunk, remembers, |tape| visit(&mut total, tape)).map(|_| total)
        })
    }

    fn eager<A: Accumulator>(
        &self,
        chunk: Range<u64>,
        known: &Survey,
        mut total: A,
    ) -> Result<(A, Survey)> {
        let (mut found, mut flat) = (known.clone(), Vec::new());
        self.each(chunk.clone(), known.remembers, |tape| {
            let gradients = tape.backward()?;
            found.note(tape, &gradients);
            known.flatten(&gradients, &mut flat)?;
            total.add(flat.chunks(1));
            Ok(())
        })
        .map(|seconds| total.timed(chunk.end - chunk.start, seconds, false))?;
        Ok((total, found))
    }

    /// Visits each replicate, and gives the seconds that they took.
    fn each(
        &self,
        chunk: Range<u64>,
        remembers: bool,
        mut visit: impl FnMut(&Tape) -> Result<()>,
    ) -> Result<f64> {
        let mut tape = self.tape();
        for replicate in warm_up(&chunk, remembers) {
            tape.reset_to(replicate);
            (self.model)(&tape)?;
            tape.backward()?;
        }
        let start = Instant::now();
        for replicate in chunk {
            tape.reset_to(replicate);
            (self.model)(&tape)?;
            visit(&tape)?;
        }
        Ok(start.elapsed().as_secs_f64())
    }

    fn planned<A: Accumulator>(
        &self,
        planned: &Planned,
        chunk: Range<u64>,
        remembers: bool,
        mut total: A,
    ) -> Result<A> {
        let Planned { mut plan, studied, burst } = planned.clone();
        for replicate in warm_up(&chunk, remembers) {
            self.runner.expect_wanted()?;
            plan.reset_to(replicate);
            plan.run()?;
        }
        let start = Instant::now();
        for first in chunk.clone().step_by(burst as usize) {
            self.runner.expect_wanted()?;
            plan.run_many(first..chunk.end.min(first.saturating_add(burst)), |block| {
                let entries = block.gradient().zip(&studied);
                total.add(entries.filter_map(|(entry, &is)| is.then_some(entry)));
            })?;
        }
        total.timed(chunk.end - chunk.start, start.elapsed().as_secs_f64(), true);
        Ok(total)
    }

    fn in_chunks<A: Merge>(
        &self,
        range: Range<u64>,
        remembers: bool,
        kind: Work,
        work: impl Fn(Range<u64>) -> Result<A> + Sync,
    ) -> Result<A> {
        let size = if remembers { BLOCK } else { self.chunk_size(&range) };
        self.runner.in_chunks(&self.title, range, size, kind, work)
    }

    fn chunk_size(&self, range: &Range<u64>) -> u64 {
        let half = if self.is_trial { (range.end - range.start) / 2 } else { 1 };
        chunk_size(range).max(1 << half.clamp(1, BURST).ilog2())
    }
}

/// A burst of a few polls' time, so that a host can stop a large model promptly.
fn short_burst(plan: &mut Plan) -> Option<u64> {
    plan.run().ok()?;
    let start = Instant::now();
    plan.run().ok()?;
    Some(((4 * POLL_TIME).div_duration_f64(start.elapsed()) as u64).clamp(1, BURST))
}

/// The replicates that moving averages learn from before a chunk.
fn warm_up(chunk: &Range<u64>, remembers: bool) -> impl Iterator<Item = u64> + use<> {
    let (start, count) = (chunk.start, if remembers { chunk.start % BLOCK + WARM_UP } else { 0 });
    (1..=count).rev().map(move |back| start.wrapping_sub(back))
}

impl Survey {
    /// The length of a flat gradient.
    pub fn len(&self) -> usize {
        self.params.iter().map(|(_, value)| value.len()).sum()
    }

    /// Writes the flat form of `gradients` into `flat`.
    pub fn flatten(&self, gradients: &Gradients, flat: &mut Vec<f64>) -> Result<()> {
        flat.clear();
        let mut declared = gradients.iter().peekable();
        for (name, value) in self.params.iter() {
            while declared.next_if(|&(other, _)| other < name).is_some() {}
            match declared.next_if(|&(other, _)| other == name && !gradients.is_fitted(name)) {
                None => flat.resize(flat.len() + value.len(), 0.0),
                Some((_, found)) if found.shape() == value.shape() => flat.extend(found.as_slice()),
                Some((_, found)) => {
                    let (found, shape) = (found.shape(), value.shape());
                    let message = format!(
                        "parameter `{name}` has shape {found:?} in one replicate; expected {shape:?}, as in another"
                    );
                    return Err(stochgrad::Error::new(stochgrad::ErrorKind::Shape, message));
                }
            }
        }
        Ok(())
    }

    /// Takes in what one replicate shows.
    fn note(&mut self, tape: &Tape, gradients: &Gradients) {
        let is_new = |name: &str| !self.params.contains(name) && !gradients.is_fitted(name);
        let mut params = Params::new();
        if gradients.iter().any(|(name, _)| is_new(name)) {
            params = tape.declared_params();
            params.retain(is_new);
        }
        let labels = gradients.labels().to_vec();
        self.merge(Self { params, labels, remembers: tape.has_moving_average() });
    }
}

impl Merge for Survey {
    fn merge(&mut self, later: Self) {
        for (name, value) in later.params.iter() {
            if !self.params.contains(name) {
                self.params.insert(name, value.clone());
            }
        }
        // One label for each kind and line, however many names a loop makes there.
        for label in later.labels {
            let key = |label: &Label| (label.kind(), label.line());
            if !self.labels.iter().any(|known| key(known) == key(&label)) {
                self.labels.push(label);
            }
        }
        self.remembers |= later.remembers;
    }
}
