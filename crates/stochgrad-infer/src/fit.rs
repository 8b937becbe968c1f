//! The settings of a fit, and its stages in order.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use stochgrad::Line;
use stochgrad::extend::*;
use stochgrad_lab::Progress;

use crate::climb::{Climb, climb};
use crate::elbo::{Elbo, Family};
use crate::gaussian::Gaussian;
use crate::guide::{Choice, Guide, Program, Proposed};
use crate::joint::{Joint, Model, Purpose};
use crate::latents::{Layout, Source};
use crate::posterior::Posterior;
use crate::search::{search, starts};
use crate::straighten::straightened;

/// The most free values for which the default guide is full-rank, and the most that one may have.
const FULL_RANK_BY_DEFAULT: usize = 500;
const FULL_RANK_LIMIT: usize = 4096;
const MOST_STEPS: u64 = 100_000_000;
const MOST_PARTICLES: u64 = 1_000_000;

/// A guide, its steps, and the free value in which another mode differs most.
type Fitted<'m> = (Elbo<'m>, Climb, Option<usize>);

/// Fits a guide to the posterior of a joint model. The same seed gives the same fit.
#[derive(Clone)]
pub struct Fit<'m> {
    model: Arc<Model<'m>>,
    guide: Guide<'m>,
    settings: Settings,
    progress: Option<Progress>,
    line: Line,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub steps: u64,
    pub particles: u64,
    pub rate: f64,
    pub seed: u64,
}

impl<'m> Fit<'m> {
    /// A fit of `model`, which must meet the same latents in every run.
    #[track_caller]
    pub fn new(model: impl Fn(&Joint<'_>) -> Result<()> + Send + Sync + 'm) -> Self {
        Self {
            model: Arc::new(model),
            guide: Guide::default(),
            settings: Settings { steps: 4000, particles: 8, rate: 0.05, seed: 0 },
            progress: None,
            line: Location::caller().into(),
        }
    }

    /// The family to fit.
    #[must_use]
    pub fn guide(self, guide: Guide<'m>) -> Self {
        Self { guide, ..self }
    }

    /// How many steps Adam takes: 4,000 by default.
    #[must_use]
    pub fn steps(self, steps: u64) -> Self {
        Self { settings: Settings { steps, ..self.settings }, ..self }
    }

    /// How many draws of the guide each step averages: 8 by default.
    #[must_use]
    pub fn particles(self, particles: u64) -> Self {
        Self { settings: Settings { particles, ..self.settings }, ..self }
    }

    /// Adam's first rate, which falls to 0 along a cosine: 0.05 by default. For a normal guide it counts
    /// in the guide's own standard deviations.
    #[must_use]
    pub fn rate(self, rate: f64) -> Self {
        Self { settings: Settings { rate, ..self.settings }, ..self }
    }

    /// The seed of all noise: 0 by default.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { settings: Settings { seed, ..self.settings }, ..self }
    }

    /// Reports to `progress`, which can also cancel the fit, in place of a bar on the terminal.
    #[must_use]
    pub fn progress(self, progress: &Progress) -> Self {
        Self { progress: Some(progress.clone()), ..self }
    }

    /// Blames `line`, such as one of a script, for the settings and for a normal guide's own nodes.
    #[must_use]
    pub fn on_line(self, line: Line) -> Self {
        Self { line, ..self }
    }

    /// The negative ELBO of the unfitted guide, as a plain model for a check, a study, a diagram, a plan
    /// or a loop of your own. A normal guide starts as a standard one, and its site is `guide`.
    pub fn negative_elbo(
        &self,
    ) -> Result<impl Fn(&Tape) -> Result<()> + Clone + Send + Sync + use<'m>> {
        let mut elbo = match &self.guide.0 {
            Choice::Own(program) => self.with_own(program)?,
            _ => {
                let layout = starts(&*self.model, self.settings.seed, 1)?.remove(0);
                let guide = Gaussian::new(
                    &layout.start,
                    &vec![0.0; layout.len()],
                    self.is_full_rank(&layout)?,
                )?;
                self.elbo(Family::Gaussian(guide), layout, Params::new())
            }
        };
        elbo.choose_route(self.settings.seed)?;
        Ok(elbo.into_model())
    }

    /// Runs the fit, on the calling thread.
    pub fn run(&self) -> Result<Posterior<'m>> {
        self.validate()?;
        let progress = self.progress.clone().unwrap_or_else(Progress::on_terminal);
        let (elbo, climb, rival) = match &self.guide.0 {
            Choice::Own(program) => {
                let mut elbo = self.with_own(program)?;
                let climb = climb(&mut elbo, self.settings, &progress)?;
                (elbo, climb, None)
            }
            _ => self.best_normal(&progress)?,
        };
        Posterior::new(elbo, climb, self.settings, rival, &progress)
    }

    /// The normal guide on the usual maps, or on straight ones if those are needed and do better.
    fn best_normal(&self, progress: &Progress) -> Result<Fitted<'m>> {
        let starts = starts(&*self.model, self.settings.seed, usize::MAX)?;
        let first = self.normal(&starts, progress)?;
        let Family::Gaussian(guide) = &first.0.family else { return Ok(first) };
        let second = straightened(&starts, guide)
            .and_then(|starts| starts.map(|starts| self.normal(&starts, progress)).transpose());
        match second {
            Ok(Some(second)) if second.1.height() > first.1.height() => Ok(second),
            // The ends of a bent ridge can pass for two modes.
            Ok(Some((.., rival))) => Ok((first.0, first.1, rival)),
            // A straight map is flat beyond a bound, where a draw may round onto it.
            Err(error) if error.kind() != ErrorKind::Domain => Err(error),
            _ => Ok(first),
        }
    }

    fn normal(&self, starts: &[Layout], progress: &Progress) -> Result<Fitted<'m>> {
        let (Settings { steps, seed, .. }, layout) = (self.settings, &starts[0]);
        let is_full_rank = self.is_full_rank(layout)?;
        let found = search(&*self.model, starts, seed, steps, progress)?;
        let guide = Gaussian::new(&found.centre, &found.log_scale, is_full_rank)?;
        let mut elbo = self.elbo(Family::Gaussian(guide), layout.clone(), found.params);
        let climb = climb(&mut elbo, self.settings, progress)?;
        Ok((elbo, climb, found.rival))
    }

    fn elbo(&self, family: Family<'m>, layout: Layout, params: Params) -> Elbo<'m> {
        Elbo { model: self.model.clone(), family, layout, params, line: self.line }
    }

    fn with_own(&self, program: &Arc<Program<'m>>) -> Result<Elbo<'m>> {
        let t = Tape::new(self.settings.seed);
        let proposed = Proposed::by(&**program, &t, Purpose::Weigh)?;
        let (_, layout) =
            Joint::run(&*self.model, &t, Source::Proposed(&proposed), Purpose::Weigh, None)?;
        Ok(self.elbo(Family::Own(program.clone()), layout, Params::new()))
    }

    fn is_full_rank(&self, layout: &Layout) -> Result<bool> {
        let refuse = |kind, message: String| Err(Error::new(kind, message).on_line(self.line));
        match (&self.guide.0, layout.len()) {
            (_, 0) => refuse(
                ErrorKind::Usage,
                "the model has no unknown; expected a `latent` or a `flat`".into(),
            ),
            (Choice::FullRank, len) if len > FULL_RANK_LIMIT => refuse(
                ErrorKind::Limit,
                format!(
                    "a full-rank guide for {len} free values; expected at most {FULL_RANK_LIMIT}. Take a mean-field one"
                ),
            ),
            (Choice::FullRank, _) => Ok(true),
            (Choice::BySize, len) => Ok(len <= FULL_RANK_BY_DEFAULT),
            _ => Ok(false),
        }
    }

    fn validate(&self) -> Result<()> {
        let Settings { steps, particles, rate, .. } = self.settings;
        let problem = if !(1..=MOST_STEPS).contains(&steps) {
            format!("steps = {steps}; expected from 1 to {MOST_STEPS}")
        } else if !(1..=MOST_PARTICLES).contains(&particles) {
            format!("particles = {particles}; expected from 1 to {MOST_PARTICLES}")
        } else if !(rate > 0.0 && rate.is_finite()) {
            format!("rate = {rate}; expected positive and finite")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Domain, format!("Fit: {problem}")).on_line(self.line))
    }
}

impl fmt::Debug for Fit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fit")
            .field("guide", &self.guide)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
