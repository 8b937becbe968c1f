//! Tests a model's gradient against finite differences of its expected cost.
//!
//! The `subject` gives the two sides: the estimator's numbers, and costs from forward runs alone.
//! `summed` compares them exactly where [`Exact`](crate::Exact) can, and `sampled` where it cannot.
//! An `external` gradient is always sampled. Both take their steps from a `ladder`.

mod blame;
mod difference;
mod external;
mod findings;
mod ladder;
mod layout;
mod sampled;
mod sampler;
mod subject;
mod summed;
mod tally;
mod trial;
mod truth;

use std::fmt;

use stochgrad::extend::Estimator;
use stochgrad::{Controls, Error, ErrorKind, Float, Params, Result, Tape};

use crate::exact::NODE_LIMIT;
use crate::runner::{Progress, Runner};
pub use external::External;
pub use findings::{CheckedEntry, Findings, Method, Verdict};
use subject::{Model, Subject};

/// Tests the gradient of a model against finite differences of its expected cost.
///
/// ```
/// use stochgrad::prelude::*;
/// use stochgrad_lab::{Check, Verdict};
///
/// fn model(t: &Tape) -> Result<()> {
///     let z = t.sample("z", Normal::new(t.param("mu", 0.2), 0.4));
///     t.cost(z.gt(0.5) + z.square());
///     Ok(())
/// }
///
/// assert_eq!(Check::new(model).run()?.verdict(), Verdict::Pass);
/// let forced = Controls::new().force_pathwise("z");
/// assert_eq!(Check::new(model).controls(forced).run()?.verdict(), Verdict::Fail);
/// # Ok::<(), Error>(())
/// ```
///
/// It takes the sharpest [`Method`] that the model allows. The true side comes from forward runs
/// alone, so it shares no derivative with what it checks. [`Check::external`] tests a gradient from
/// any other library.
pub struct Check<M, T: Float = f64> {
    model: M,
    settings: Settings<T>,
}

#[derive(Clone, Debug)]
struct Settings<T: Float> {
    seed: u64,
    order: usize,
    controls: Controls,
    params: Params<T>,
    least_draws: u64,
    max_draws: u64,
    max_runs: u64,
    node_limit: usize,
    most_elements: usize,
    tolerance: Option<f64>,
    floor: Option<f64>,
    false_alarms: f64,
    runner: Runner,
}

impl<M: Fn(&Tape) -> Result<()> + Sync> Check<M> {
    /// For a model on a tape of `f64`.
    pub fn new(model: M) -> Self {
        Self::of(model)
    }
}

impl<T: Float, M: Fn(&Tape<T>) -> Result<()> + Sync> Check<M, T> {
    /// For a model on a tape of either width.
    pub fn of(model: M) -> Self {
        Self { model, settings: Settings::default() }
    }

    /// 1 checks the value and the gradient, and is the default. 2 checks the Hessian too.
    #[must_use]
    pub fn order(mut self, order: usize) -> Self {
        self.settings.order = order;
        self
    }

    /// Runs the model under these controls. They replace any that were set before.
    #[must_use]
    pub fn controls(mut self, controls: Controls) -> Self {
        self.settings.controls = controls;
        self
    }

    /// Uses `estimator` at every site of this name.
    #[must_use]
    pub fn estimator(mut self, site: &str, estimator: impl Estimator) -> Self {
        self.settings.controls = self.settings.controls.estimator(site, estimator);
        self
    }

    /// The most runs in one exact expectation. The default is 200,000, and 0 forces sampling.
    #[must_use]
    pub fn max_runs(mut self, runs: u64) -> Self {
        self.settings.max_runs = runs;
        self
    }

    /// Stops a run whose tape passes this many nodes. The default is 2 million.
    #[must_use]
    pub fn node_limit(mut self, nodes: usize) -> Self {
        self.settings.node_limit = nodes;
        self
    }

    /// Runs the check. A wrong gradient is a [`Verdict`]; an error is the engine's refusal of the model.
    #[track_caller]
    pub fn run(&self) -> Result<Findings> {
        self.settings.validate()?;
        let runner = &self.settings.runner;
        let model = |t: &Tape<T>| runner.expect_wanted().and_then(|()| (self.model)(t));
        let (subject, mut findings) = examine(&model, &self.settings)?;
        if let (Some(fault), Some(cause)) =
            (findings.faults.first_mut(), &subject.seen().not_finite)
        {
            *fault = cause.to_string();
        }
        subject.expect_controls_apply()?;
        findings.faults.extend(sampler::disagreements(&subject)?);
        if findings.verdict() == Verdict::Fail && findings.faults.is_empty() {
            findings.suspects = blame::suspects(&subject, &findings);
            if findings.suspects.is_empty() {
                findings.notes.push("No label, op or site was found to be the cause.".into());
            }
        }
        runner.expect_wanted().map(|()| findings)
    }
}

impl<M, T: Float> Check<M, T> {
    /// The seed of the draws, and of layers' first weights. The default is 0.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Checks at these values, in place of those that the model gives to `param`.
    #[must_use]
    pub fn params(mut self, params: Params<T>) -> Self {
        self.settings.params = params;
        self
    }

    /// The most replicates to sample. The default is 10⁷.
    #[must_use]
    pub fn max_draws(mut self, draws: u64) -> Self {
        self.settings.max_draws = draws;
        self
    }

    /// Checks only this many elements of each parameter, spread over it by the seed. Each element
    /// costs seven runs of the model for each draw, so a network needs this.
    #[must_use]
    pub fn spot_check(mut self, elements: usize) -> Self {
        self.settings.most_elements = elements;
        self
    }

    /// The bias that a pass must rule out, as a share of the largest entry. The default is 0.02 for
    /// sampling and for `f32`, and otherwise 0.0005.
    #[must_use]
    pub fn tolerance(mut self, share: f64) -> Self {
        self.settings.tolerance = Some(share);
        self
    }

    /// A bias that a pass need not rule out, however small the entries are. The default is 0.001 for
    /// sampling and for `f32`, and otherwise 0.00001.
    #[must_use]
    pub fn floor(mut self, bias: f64) -> Self {
        self.settings.floor = Some(bias);
        self
    }

    /// How often a right model may fail, over all entries and all looks. The default is 0.001.
    #[must_use]
    pub fn false_alarms(mut self, rate: f64) -> Self {
        self.settings.false_alarms = rate;
        self
    }

    /// Reports to `progress`, which can also stop the check, in place of a bar on the terminal.
    #[must_use]
    pub fn progress(mut self, progress: &Progress) -> Self {
        self.settings.runner = Runner(Some(progress.clone()));
        self
    }
}

impl<M, T: Float> fmt::Debug for Check<M, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Check").field(&self.settings).finish()
    }
}

impl<T: Float> Default for Settings<T> {
    fn default() -> Self {
        Self {
            seed: 0,
            order: 1,
            controls: Controls::new(),
            params: Params::new(),
            least_draws: sampled::LEAST_DRAWS,
            max_draws: 10_000_000,
            max_runs: 200_000,
            node_limit: NODE_LIMIT,
            most_elements: usize::MAX,
            tolerance: None,
            floor: None,
            false_alarms: 1e-3,
            runner: Runner::default(),
        }
    }
}

impl<T: Float> Settings<T> {
    #[track_caller]
    fn validate(&self) -> Result<()> {
        let is_size = |x: Option<f64>| x.is_none_or(|x| x >= 0.0 && x.is_finite());
        let (tolerance, floor, rate) = (self.tolerance, self.floor, self.false_alarms);
        let rules = [
            ("order", self.order as f64, matches!(self.order, 1 | 2), "1 or 2"),
            ("spot_check", 0.0, self.most_elements > 0, "at least 1"),
            ("tolerance", tolerance.unwrap_or(0.0), is_size(tolerance), "finite and not negative"),
            ("floor", floor.unwrap_or(0.0), is_size(floor), "finite and not negative"),
            ("false_alarms", rate, rate > 0.0 && rate < 1.0, "between 0 and 1"),
        ];
        match rules.into_iter().find(|&(_, _, holds, _)| !holds) {
            None => Ok(()),
            Some((name, value, _, expected)) => Err(Error::new(
                ErrorKind::Usage,
                format!("Check: {name} = {value}; expected {expected}"),
            )),
        }
    }
}

fn examine<'a, T: Float>(
    model: &'a Model<'a, T>,
    settings: &'a Settings<T>,
) -> Result<(Subject<'a, T>, Findings)> {
    examine_by(model, settings, compare)
}

/// Compares the two sides. A branch may declare a new parameter at any time, and then it starts again.
fn examine_by<'a, T: Float>(
    model: &'a Model<'a, T>,
    settings: &'a Settings<T>,
    compare: fn(&Subject<'_, T>) -> Result<Findings>,
) -> Result<(Subject<'a, T>, Findings)> {
    let mut subject = Subject::new(model, settings);
    loop {
        let findings =
            subject.try_out().and_then(|()| subject.pin()).and_then(|()| compare(&subject));
        if !subject.adopt_new_params()? {
            return Ok((subject, findings?));
        }
    }
}

fn compare<T: Float>(subject: &Subject<'_, T>) -> Result<Findings> {
    match summed::compare(subject)? {
        summed::Attempt::Settled(findings) => Ok(findings),
        summed::Attempt::Declined { truth, why } => {
            let mut findings = sampled::compare(subject, truth.as_deref())?;
            findings.notes.push(why);
            Ok(findings)
        }
    }
}
