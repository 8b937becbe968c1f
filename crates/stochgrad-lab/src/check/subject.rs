//! A model on a tape, held at one point, and what its runs have shown.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use stochgrad::inspect::{DrawRecord, IsolatedOp, Label, LabelKind};
use stochgrad::{Controls, Error, ErrorKind, Float, Params, Result, Tape};

use super::Settings;
use super::difference::Point;
use super::layout::Layout;
use super::sampled::Source;

/// How many replicates are run first, to meet most of the parameters and sites.
const TRIALS: u64 = 16;
/// The most sites, and the most labels, that are kept.
const MOST_SITES: usize = 64;

pub(super) type Model<'a, T> = dyn Fn(&Tape<T>) -> Result<()> + Sync + 'a;

/// What the runs so far have shown.
#[derive(Default)]
pub(super) struct Seen<T: Float> {
    pub labels: Vec<Label>,
    pub draws: Vec<DrawRecord>,
    /// The ops of the runs that brought a late parameter, whose branches may be rare.
    pub rare_ops: Vec<IsolatedOp>,
    /// The most that rounding moves a cost by.
    pub rounding: f64,
    /// Where a NaN or an infinity came from.
    pub not_finite: Option<Error>,
    /// Parameters that are not yet held, each with whether a baseline's loss fits it.
    new_params: Vec<(Params<T>, bool)>,
}

pub(super) struct Subject<'a, T: Float> {
    pub model: &'a Model<'a, T>,
    pub settings: &'a Settings<T>,
    /// The controls of the estimator's side.
    pub controls: Controls,
    /// The controls of the true side, under which no draw is relaxed.
    pub plain: Controls,
    declared: Params<T>,
    pub layout: Layout<T>,
    seen: RwLock<Seen<T>>,
}

impl<'a, T: Float> Subject<'a, T> {
    pub fn new(model: &'a Model<'a, T>, settings: &'a Settings<T>) -> Self {
        let controls = settings.controls.clone().node_limit(settings.node_limit);
        let plain = controls.clone().unrelaxed();
        Self {
            model,
            settings,
            controls,
            plain,
            declared: Params::new(),
            layout: Layout::new(settings),
            seen: RwLock::default(),
        }
    }

    pub fn seen(&self) -> RwLockReadGuard<'_, Seen<T>> {
        self.seen.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn seen_mut(&self) -> RwLockWriteGuard<'_, Seen<T>> {
        self.seen.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tape(&self, controls: &Controls) -> Tape<T> {
        let mut tape = Tape::seeded(self.settings.seed);
        tape.set_controls(controls.clone());
        tape.params_mut().clone_from(&self.layout.params);
        tape
    }

    /// Runs a few replicates, so that the engine can refuse the model.
    pub fn try_out(&self) -> Result<()> {
        let mut tape = self.tape(&self.controls);
        for replicate in 0..TRIALS {
            tape.reset_to(replicate);
            (self.model)(&tape)?;
            self.estimates(&tape)?;
            self.note_draws(&tape)?;
            let rounding = tape.cost_rounding()?.max(self.seen().rounding);
            self.seen_mut().rounding = rounding;
            self.note_labels(tape.backward()?.labels().iter());
            if self.is_deterministic() {
                break;
            }
        }
        Ok(())
    }

    pub fn is_deterministic(&self) -> bool {
        self.seen().draws.is_empty()
    }

    /// Keeps the first draw of each site.
    pub fn note_draws(&self, tape: &Tape<T>) -> Result<()> {
        let known = &mut self.seen_mut().draws;
        for draw in tape.draws()? {
            let is_same = |other: &DrawRecord| {
                other.name() == draw.name() && other.distribution() == draw.distribution()
            };
            let is_wanted =
                known.len() < MOST_SITES || self.controls.sites().any(|site| site == draw.name());
            if is_wanted && !known.iter().any(is_same) {
                known.push(draw);
            }
        }
        Ok(())
    }

    /// The estimator's number for each entry, from a tape that the model has run on.
    pub fn estimates(&self, tape: &Tape<T>) -> Result<Vec<f64>> {
        let gradients = tape.backward()?;
        if gradients.iter().any(|(name, _)| !self.declared.contains(name)) {
            if !self.declared.is_empty() {
                self.seen_mut().rare_ops.extend(tape.isolated_ops());
            }
            for fitted in [false, true] {
                let mut params = tape.declared_params();
                params.retain(|name| gradients.is_fitted(name) == fitted);
                self.seen_mut().new_params.push((params, fitted));
            }
            return Err(Error::new(ErrorKind::Usage, "Check: a new parameter"));
        }
        let hessian = (self.settings.order == 2).then(|| tape.hessian()).transpose()?;
        // A parameter that this replicate does not declare has no effect on it.
        let estimate = |entry: &Vec<usize>| {
            let at = |place: usize| &self.layout.coordinates[entry[place]];
            let found = match (entry.len(), &hessian) {
                (0, _) => return gradients.cost(),
                (2, Some(hessian)) => {
                    let index = at(0).index * self.layout.params[&at(1).name].len() + at(1).index;
                    hessian.get(&at(0).name, &at(1).name).map(|block| block.as_slice()[index])
                }
                _ => gradients.get(&at(0).name).map(|slope| slope.as_slice()[at(0).index]),
            };
            found.map_or(0.0, T::to_f64)
        };
        let estimates: Vec<f64> = self.layout.entries.iter().map(estimate).collect();
        if estimates.iter().any(|x| !x.is_finite()) && self.seen().not_finite.is_none() {
            self.seen_mut().not_finite = tape.expect_finite().err();
        }
        // The exact methods fix every draw. Those that the user fixed show in `try_out`.
        self.note_labels(
            gradients.labels().iter().filter(|label| label.kind() != LabelKind::Fixed),
        );
        Ok(estimates)
    }

    fn note_labels<'l>(&self, labels: impl Iterator<Item = &'l Label>) {
        for label in labels {
            let is_new =
                |seen: &Seen<T>| seen.labels.len() < MOST_SITES && !seen.labels.contains(label);
            if is_new(&self.seen()) {
                let seen = &mut *self.seen_mut();
                seen.labels.extend(is_new(seen).then(|| label.clone()));
            }
        }
    }

    /// Holds the parameters that runs have come upon, and says whether there were any.
    pub fn adopt_new_params(&mut self) -> Result<bool> {
        let found = std::mem::take(&mut self.seen_mut().new_params);
        for (params, is_fitted) in &found {
            for (name, value) in params.iter() {
                if self.declared.contains(name) {
                    continue;
                }
                self.declared.insert(name, value);
                match is_fitted {
                    true => self.layout.params.insert(name, value),
                    false => self.layout.add(name, value),
                }
            }
        }
        if found.is_empty() {
            return Ok(false);
        }
        self.layout.list_entries()?;
        Ok(true)
    }

    /// Finds the coordinates that cannot move. The draws must have been noted.
    pub fn pin(&mut self) -> Result<()> {
        let replicates = if self.is_deterministic() { 1 } else { TRIALS };
        let pinned = self.layout.find_pinned(replicates, self.cost())?;
        self.layout.pin(&pinned);
        Ok(())
    }

    /// Refuses a name that matched nothing, since the check then tested something else than was meant.
    #[track_caller]
    pub fn expect_controls_apply(&self) -> Result<()> {
        let seen = self.seen();
        let is_drawn = |site: &&str| seen.draws.iter().any(|draw| draw.name() == *site);
        if let Some(site) = self.controls.sites().find(|site| !is_drawn(site)) {
            let names: Vec<_> =
                seen.draws.iter().take(12).map(|draw| format!("`{}`", draw.name())).collect();
            let message = format!(
                "Check: no run drew a site `{site}`; expected one of [{}]",
                names.join(", ")
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        for (name, _) in self.settings.params.iter() {
            self.declared.get(name)?;
        }
        Ok(())
    }

    /// Whether the controls name a site that no run has drawn yet.
    fn awaits_a_site(&self) -> bool {
        self.controls.sites().any(|site| self.seen().draws.iter().all(|draw| draw.name() != site))
    }
}

impl<T: Float> Source<T> for Subject<'_, T> {
    fn layout(&self) -> &Layout<T> {
        &self.layout
    }

    fn estimator(&self) -> impl FnMut(u64) -> Result<Vec<f64>> {
        let (mut tape, awaits_a_site) = (self.tape(&self.controls), self.awaits_a_site());
        move |replicate| {
            tape.reset_to(replicate);
            (self.model)(&tape)?;
            let estimates = self.estimates(&tape)?;
            if awaits_a_site {
                self.note_draws(&tape)?;
            }
            Ok(estimates)
        }
    }

    fn cost(&self) -> impl FnMut(u64, &Point) -> Result<f64> {
        let mut tape = self.tape(&self.plain);
        move |replicate, point| {
            // A step may leave a domain, or make a loop endless. At the parameters, neither is its doing.
            let is_outside = |error: &Error| {
                matches!(error.kind(), ErrorKind::Domain | ErrorKind::Limit)
                    && *point != Point::default()
            };
            tape.reset_to(replicate);
            self.layout.shift(tape.params_mut(), point, 1.0);
            // A model may unwrap the error that a step out of its domain has caused.
            let cost = match catch_unwind(AssertUnwindSafe(|| (self.model)(&tape))) {
                Ok(outcome) => outcome.and_then(|()| tape.total_cost()),
                Err(_) if tape.total_cost().is_err_and(|error| is_outside(&error)) => Ok(f64::NAN),
                Err(panic) => resume_unwind(panic),
            };
            tape.reset_to(replicate);
            self.layout.shift(tape.params_mut(), point, 0.0);
            match cost {
                Err(error) if is_outside(&error) => Ok(f64::NAN),
                cost => cost,
            }
        }
    }

    fn may_be_discrete(&self) -> bool {
        self.seen().draws.iter().any(|draw| draw.support().is_discrete())
    }
}
