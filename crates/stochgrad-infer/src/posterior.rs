//! A finished fit.

use std::fmt;

use stochgrad::Line;
use stochgrad::extend::*;
use stochgrad_lab::{Progress, Table};

use crate::climb::Climb;
use crate::draws::{draws, log_weights};
use crate::elbo::{Elbo, Family};
use crate::fit::Settings;
use crate::summary::{Summary, summarize, table};
use crate::weights::Weights;

/// The draws behind the table, unless they would have more than `SUMMARY_ELEMENTS`.
const SUMMARY_DRAWS: usize = 4000;
const SUMMARY_ELEMENTS: usize = 1 << 24;

/// A fitted guide: its draws, their table, and whether to trust them. It prints as all of that.
#[derive(Clone)]
pub struct Posterior<'m> {
    pub(crate) objective: Elbo<'m>,
    pub(crate) settings: Settings,
    curve: Vec<f64>,
    elbo: f64,
    pareto_k: f64,
    is_settled: bool,
    warnings: Vec<String>,
    /// The line for which the guide was scored.
    scored: Option<Line>,
    pub(crate) summaries: Vec<Summary>,
    /// The draws that were summarised.
    pub(crate) draws: Params,
}

impl<'m> Posterior<'m> {
    pub(crate) fn new(
        objective: Elbo<'m>,
        climb: Climb,
        settings: Settings,
        rival: Option<usize>,
        progress: &Progress,
    ) -> Result<Self> {
        let weights = Weights::of(&log_weights(&objective, settings, progress)?);
        let Weights { elbo, pareto_k, .. } = weights;
        let mut warnings = Vec::from_iter(rival.map(|free| {
            let name = &objective.layout.owner(free).name;
            format!(
                "the posterior has another mode, about as high, with another `{name}`, and the guide covers \
                 one. If they differ only in labels, order the components"
            )
        }));
        if let Some(why) = &climb.unsettled {
            warnings.push(format!("the fit has not settled: {why}"));
        } else if !elbo.is_finite() {
            warnings
                .push(format!("the ELBO is {elbo}: the guide has draws that the model rules out"));
        } else if let Some(why) = weights.complaint() {
            let fix = remedy(&objective, settings);
            warnings.push(format!("the guide misses part of the posterior: {why}. {fix}"));
        }
        warnings.extend(
            climb.labels.iter().map(|label| format!("the gradient may be biased: {label}")),
        );
        let count = |width: usize| (SUMMARY_ELEMENTS / width.max(1)).clamp(100, SUMMARY_DRAWS);
        let (names, draws) = draws(&objective, settings.seed, &count, progress)?;
        let (summaries, is_settled) = (summarize(&names, &draws)?, climb.unsettled.is_none());
        Ok(Self {
            objective,
            settings,
            curve: climb.curve,
            elbo,
            pareto_k,
            is_settled,
            warnings,
            scored: climb.scored,
            summaries,
            draws,
        })
    }

    /// `count` draws of each latent and record, along a first axis. They are the same at each call.
    pub fn draws(&self, count: usize) -> Result<Params> {
        Ok(draws(&self.objective, self.settings.seed, &|_| count, &Progress::new())?.1)
    }

    /// The mean of a latent or a record, over the table's draws.
    #[track_caller]
    pub fn mean(&self, name: &str) -> Result<&Tensor> {
        Ok(&self.summary(name)?.mean)
    }

    /// Its standard deviation.
    #[track_caller]
    pub fn sd(&self, name: &str) -> Result<&Tensor> {
        Ok(&self.summary(name)?.sd)
    }

    /// The mean, the standard deviation and three quantiles of each element, over 4,000 draws.
    pub fn table(&self) -> Table {
        table(&self.summaries, usize::MAX)
    }

    /// The fitted guide's ELBO: a lower bound on the log-evidence, estimated on fresh draws and all rows.
    pub fn elbo(&self) -> f64 {
        self.elbo
    }

    /// Each step's estimate of the ELBO.
    pub fn curve(&self) -> &[f64] {
        &self.curve
    }

    /// The shape of the tail of the importance weights. Below 0.5 the guide is close to the posterior,
    /// and above 0.7 it misses some of it (Yao, Vehtari, Simpson and Gelman 2018). Its standard error is about 0.1.
    pub fn pareto_k(&self) -> f64 {
        self.pareto_k
    }

    /// Whether the last fifth of the steps had gradients that were mere noise, and little enough of it.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Whether there is no [warning](Self::warnings). A mode that the search did not meet stays unseen.
    pub fn is_trusted(&self) -> bool {
        self.warnings.is_empty()
    }

    /// Each reason not to trust the fit, with what to try.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// What the model's parameters have learned, and those of your own guide.
    pub fn params(&self) -> Params {
        let mut params = self.objective.params.clone();
        if let Family::Gaussian(_) = self.objective.family {
            params.retain(|name| !crate::gaussian::PARAMS.contains(&name));
        }
        params
    }

    /// [`Fit::negative_elbo`](crate::Fit::negative_elbo), with parameters that start at the fit.
    pub fn negative_elbo(&self) -> impl Fn(&Tape) -> Result<()> + Clone + Send + Sync + use<'m> {
        self.objective.clone().into_model()
    }

    #[track_caller]
    fn summary(&self, name: &str) -> Result<&Summary> {
        let Some(summary) = self.summaries.iter().find(|summary| summary.name == name) else {
            let names: Vec<_> =
                self.summaries.iter().take(12).map(|x| format!("`{}`", x.name)).collect();
            let message =
                format!("no latent or record `{name}`; expected one of [{}]", names.join(", "));
            return Err(Error::new(ErrorKind::Usage, message));
        };
        Ok(summary)
    }

    /// What was fitted and how, and its figures.
    pub(crate) fn headline(&self) -> String {
        let Settings { steps, particles, .. } = self.settings;
        let guide = match &self.objective.family {
            Family::Gaussian(guide) if guide.is_full_rank() => "A full-rank guide",
            Family::Gaussian(_) => "A mean-field guide",
            Family::Own(_) => "Your own guide",
        };
        let scored =
            self.scored.map(|line| format!(", by the score function, since no path passes {line}"));
        let (elbo, k, scored) = (self.elbo, self.pareto_k, scored.unwrap_or_default());
        let verdict = if self.is_trusted() {
            "It has settled, with no warning"
        } else {
            "It is not to be trusted"
        };
        format!(
            "{guide}, after {steps} steps of {particles} particles{scored}: ELBO {elbo:.2}, Pareto k {k:.2}. {verdict}."
        )
    }
}

/// What to try for a guide that has settled, and is still unlike the posterior.
fn remedy(objective: &Elbo<'_>, Settings { steps, particles, .. }: Settings) -> String {
    let len = objective.layout.len() as u64;
    let wider = match &objective.family {
        Family::Gaussian(guide) if !guide.is_full_rank() => "a full-rank guide",
        // The noise that is left in so many correlations adds up.
        Family::Gaussian(_) if 4 * len * len > steps * particles => "more steps or particles",
        _ => "a guide of another shape",
    };
    format!("Write any hierarchy in its non-centred form, centre any covariate, or try {wider}")
}

impl fmt::Display for Posterior<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", table(&self.summaries, 20), self.headline())?;
        self.warnings().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}

impl fmt::Debug for Posterior<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
