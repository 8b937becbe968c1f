//! Compares estimators. `run` measures them into the plain data of `record`, which `merge` joins and
//! `json` stores; `summary` turns it into figures, which `tables` and `page` show.

mod advice;
mod advisor;
mod json;
mod measurement;
mod merge;
mod moments;
mod page;
mod record;
mod reference;
mod run;
mod split;
mod summary;
mod tables;

use std::fmt;
use std::ops::Range;

use stochgrad::extend::Estimator;
use stochgrad::{Controls, Error, ErrorKind, IntoTensor, Params, Result, Tape};

pub use advice::Advice;
pub use advisor::Advisor;
pub use measurement::Measurement;
pub use record::Comparison;
pub use summary::Summary;

use crate::replicates::Model;
use crate::runner::{Progress, Runner};

/// Compares estimators of one model's gradient: their means, bias, variance and time.
///
/// All of them see the same noise. With none named, the model is studied as it is written.
///
/// ```
/// use stochgrad::prelude::*;
/// use stochgrad_lab::Study;
///
/// fn model(t: &Tape) -> Result<()> {
///     t.cost(t.sample("z", Normal::new(t.param("mu", 0.0), 1.0)).square());
///     Ok(())
/// }
///
/// let comparison = Study::new(model).estimator("z", Pathwise).estimator("z", Score).run()?;
/// println!("{comparison}");
/// let variance = comparison.get("z: Score", "mu")?.variance();
/// assert!((variance.value() - 15.0).abs() < 1e-6); // E[z⁶]
/// # Ok::<(), Error>(())
/// ```
pub struct Study<'a> {
    model: Box<Model<'a>>,
    variants: Vec<(String, Controls)>,
    params: Params,
    reference: Option<Params>,
    range: Range<u64>,
    /// The replicates to run here, if not all.
    part: Option<Range<u64>>,
    seed: u64,
    node_limit: usize,
    enumerates: bool,
    runner: Runner,
}

impl<'a> Study<'a> {
    /// A study of 100,000 replicates of seed 0.
    pub fn new(model: impl Fn(&Tape) -> Result<()> + Sync + 'a) -> Self {
        Self {
            model: Box::new(model),
            variants: Vec::new(),
            params: Params::new(),
            reference: None,
            range: 0..100_000,
            part: None,
            seed: 0,
            node_limit: crate::exact::NODE_LIMIT,
            enumerates: true,
            runner: Runner::default(),
        }
    }

    /// Adds a variant that uses `estimator` at the sites of this name. Its label is the two names, as
    /// in `z: Score`.
    #[must_use]
    pub fn estimator(self, site: &str, estimator: impl Estimator) -> Self {
        let label = format!("{site}: {}", estimator.name());
        self.variant(&label, Controls::new().estimator(site, estimator))
    }

    /// Adds a variant that makes any changes, such as several estimators or total credit.
    #[must_use]
    pub fn variant(mut self, label: &str, controls: Controls) -> Self {
        self.variants.push((label.to_owned(), controls));
        self
    }

    /// Studies the model at this value of a parameter, in place of its own.
    #[must_use]
    pub fn param(self, name: &str, value: impl IntoTensor<f64>) -> Self {
        Self { params: self.params.with(name, value), ..self }
    }

    /// Takes this as the true gradient of a parameter, in place of finite differences. Parameters that
    /// are not given then have no reference.
    #[must_use]
    pub fn reference(self, name: &str, gradient: impl IntoTensor<f64>) -> Self {
        Self { reference: Some(self.reference.unwrap_or_default().with(name, gradient)), ..self }
    }

    /// Runs the replicates `0..count`.
    #[must_use]
    pub fn replicates(self, count: u64) -> Self {
        self.range(0..count)
    }

    /// Runs these replicates. Studies of disjoint ranges [`merge`](Comparison::merge).
    #[must_use]
    pub fn range(self, range: Range<u64>) -> Self {
        Self { range, ..self }
    }

    /// Runs only this part of its replicates, as one task of many. The parts, [merged](Comparison::merge)
    /// in order, give the whole study. What needs finding only once, the true gradient and the exact
    /// moments, is left to the part that starts where the study does.
    #[must_use]
    pub fn part(self, part: Range<u64>) -> Self {
        Self { part: Some(part), ..self }
    }

    fn own_range(&self) -> Range<u64> {
        self.part.clone().unwrap_or(self.range.clone())
    }

    /// Sets the seed of the noise.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Stops a replicate that records more nodes than this; at first 2 million. It takes the place of
    /// the limit in each variant's controls.
    #[must_use]
    pub fn node_limit(self, node_limit: usize) -> Self {
        Self { node_limit, ..self }
    }

    /// Takes every mean and variance from the replicates, even where it could be had exactly.
    #[must_use]
    pub fn sampled(self) -> Self {
        Self { enumerates: false, ..self }
    }

    /// Reports to `progress`, which can also stop the study, in place of a bar on the terminal.
    #[must_use]
    pub fn progress(self, progress: &Progress) -> Self {
        Self { runner: Runner(Some(progress.clone())), ..self }
    }

    /// Runs each variant, on all cores.
    ///
    /// A model that fails by itself is an error, and so is a name that it never uses. A variant that
    /// the engine refuses becomes a row with the reason: see [`Comparison::refusals`].
    #[track_caller]
    pub fn run(&self) -> Result<Comparison> {
        let point = run::point(self, None, "")?;
        Ok(Comparison {
            seed: self.seed,
            ranges: vec![self.own_range()],
            sweep: None,
            points: vec![point],
        })
    }

    /// Runs one study for each value of something: a parameter, a temperature, a count of draws or a
    /// dimension. The studies must agree on their seed, their replicates and the number of variants.
    ///
    /// ```
    /// # use stochgrad::prelude::*;
    /// # use stochgrad_lab::Study;
    /// # fn model(t: &Tape) -> Result<()> {
    /// #     t.cost(t.sample("z", Normal::new(t.param("mu", 0.0), 1.0)).square());
    /// #     Ok(())
    /// # }
    /// let study = |mu| Study::new(model).param("mu", mu).estimator("z", Score).replicates(100);
    /// let sweep = Study::sweep("mu", [0.0, 1.0, 2.0], study)?;
    /// assert_eq!(sweep.totals().count(), 3);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sweep(
        name: &str,
        values: impl IntoIterator<Item = f64>,
        mut study: impl FnMut(f64) -> Self,
    ) -> Result<Comparison> {
        let (mut points, mut common) = (Vec::new(), None);
        for x in values {
            let study = study(x);
            let own = (study.seed, study.own_range(), study.variants.len());
            let first = common.get_or_insert_with(|| own.clone());
            if !x.is_finite() {
                return Err(misuse(format!("a sweep at {name} = {x}; expected a finite number")));
            } else if own != *first {
                return Err(misuse(format!(
                    "the study at {name} = {x} has the seed, replicates and number of variants {own:?}; \
                     expected {first:?}, as in the first"
                )));
            }
            let mut point = run::point(&study, Some(x), &format!("{name} = {x}, "))?;
            if !points.is_empty() {
                point.forget_draws();
            }
            points.push(point);
        }
        let Some((seed, range, _)) = common else {
            return Err(misuse(format!("a sweep over no values of {name}; expected at least one")));
        };
        Ok(Comparison { seed, ranges: vec![range], sweep: Some(name.to_owned()), points })
    }
}

impl fmt::Debug for Study<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variants, range, seed, .. } = self;
        let mut fields = f.debug_struct("Study");
        fields.field("variants", variants).field("range", range).field("seed", seed);
        fields.finish_non_exhaustive()
    }
}

#[track_caller]
fn misuse(message: String) -> Error {
    Error::new(ErrorKind::Usage, message)
}

/// The first few names, for an error that says what there is.
fn listed(names: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut names: Vec<_> = names.into_iter().take(13).map(|name| format!("`{name}`")).collect();
    names.iter_mut().skip(12).for_each(|last| *last = "...".into());
    format!("[{}]", names.join(", "))
}
