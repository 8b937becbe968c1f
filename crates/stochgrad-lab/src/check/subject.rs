//! The model under test, held at one point, and the numbers to compare there.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use stochgrad::estimator::Score;
use stochgrad::inspect::{DrawRecord, IsolatedOp, Label, LabelKind};
use stochgrad::{Controls, Error, ErrorKind, Float, Params, Result, Tape};

use super::Settings;
use super::difference::Point;
use super::findings::{CheckedEntry, Findings, Method};
use crate::exact::epsilon;

const MOST_ENTRIES: usize = 20_000;
/// How many replicates are run first, to meet most of the parameters and sites.
const TRIALS: u64 = 16;
/// The most sites, and the most labels, that are kept.
const MOST_SITES: usize = 64;

pub(super) type Model<'a, T> = dyn Fn(&Tape<T>) -> Result<()> + Sync + 'a;

/// One number of a parameter.
pub(super) struct Coordinate {
    pub name: String,
    pub index: usize,
    pub value: f64,
}

/// What the runs so far have shown.
#[derive(Default)]
pub(super) struct Seen<T: Float> {
    pub labels: Vec<Label>,
    pub draws: Vec<DrawRecord>,
    /// The ops of the runs that brought a late parameter, whose branches may be rare.
    pub rare_ops: Vec<IsolatedOp>,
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
    /// The user's overrides, and each parameter that a run has declared.
    pub params: Params<T>,
    declared: Params<T>,
    pub coordinates: Vec<Coordinate>,
    /// The coordinates of each derivative: none for the value, one for a slope, two for a curvature.
    pub entries: Vec<Vec<usize>>,
    seen: RwLock<Seen<T>>,
}

impl<'a, T: Float> Subject<'a, T> {
    pub fn new(model: &'a Model<'a, T>, settings: &'a Settings<T>) -> Self {
        let controls = settings.controls.clone().node_limit(settings.node_limit);
        let everywhere = controls.clone().estimator_everywhere(Score);
        let plain = controls.sites().fold(everywhere, |plain, site| plain.estimator(site, Score));
        Self {
            model,
            settings,
            controls,
            plain,
            params: settings.params.clone(),
            declared: Params::new(),
            coordinates: Vec::new(),
            entries: vec![Vec::new()],
            seen: RwLock::default(),
        }
    }

    pub fn seen(&self) -> RwLockReadGuard<'_, Seen<T>> {
        self.seen.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn seen_mut(&self) -> RwLockWriteGuard<'_, Seen<T>> {
        self.seen.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tape(&self, controls: &Controls, params: Params<T>) -> Tape<T> {
        let mut tape = Tape::seeded(self.settings.seed);
        tape.set_controls(controls.clone());
        *tape.params_mut() = params;
        tape
    }

    /// Runs a few replicates, so that the engine can refuse the model.
    pub fn try_out(&self) -> Result<()> {
        let mut tape = self.tape(&self.controls, self.params.clone());
        for replicate in 0..TRIALS {
            tape.reset_to(replicate);
            (self.model)(&tape)?;
            self.estimates(&tape)?;
            self.note_draws(&tape)?;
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
            let at = |place: usize| &self.coordinates[entry[place]];
            let found = match (entry.len(), &hessian) {
                (0, _) => return gradients.cost(),
                (2, Some(hessian)) => {
                    let index = at(0).index * self.params[&at(1).name].len() + at(1).index;
                    hessian.get(&at(0).name, &at(1).name).map(|block| block.as_slice()[index])
                }
                _ => gradients.get(&at(0).name).map(|slope| slope.as_slice()[at(0).index]),
            };
            found.map_or(0.0, T::to_f64)
        };
        let estimates: Vec<f64> = self.entries.iter().map(estimate).collect();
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
                self.params.insert(name, value);
                let count =
                    if *is_fitted { 0 } else { value.len().min(self.settings.most_elements) };
                let stride = value.len() / count.max(1);
                let indices = (0..count)
                    .map(|i| i * stride + (self.settings.seed as usize).wrapping_add(i) % stride);
                self.coordinates.extend(indices.map(|index| Coordinate {
                    name: name.to_owned(),
                    index,
                    value: value.as_slice()[index].to_f64(),
                }));
            }
        }
        let count = self.coordinates.len();
        let rows = if self.settings.order == 2 { count } else { 0 };
        let entries = count.saturating_mul(1 + rows);
        if entries > MOST_ENTRIES {
            let message = format!(
                "Check: {entries} derivatives to compare; expected at most {MOST_ENTRIES}. Use `spot_check`"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let slopes = (0..count).map(|i| vec![i]);
        let curvatures = (0..rows).flat_map(|i| (0..count).map(move |j| vec![i, j]));
        self.entries = [Vec::new()].into_iter().chain(slopes).chain(curvatures).collect();
        Ok(!found.is_empty())
    }

    /// Moves `params` this `share` of the way from the parameters' own values to `point`.
    pub fn shift(&self, params: &mut Params<T>, point: &Point, share: f64) {
        for (coordinate, offset) in point.offsets() {
            let Coordinate { name, index, value } = &self.coordinates[coordinate];
            if let Some(tensor) = params.get_mut(name) {
                tensor.as_mut_slice()[*index] = T::from_f64(value + share * offset);
            }
        }
    }

    /// `w[1, 2]`, or the bare name of a scalar.
    fn name(&self, coordinate: usize) -> String {
        let Coordinate { name, index, .. } = &self.coordinates[coordinate];
        let shape = self.params[name].shape();
        let place = |axis: usize| index / shape[axis + 1..].iter().product::<usize>() % shape[axis];
        let places: Vec<usize> = (0..shape.len()).map(place).collect();
        if places.is_empty() { name.clone() } else { format!("{name}{places:?}") }
    }

    /// An entry whose sides agree unless they differ by more than `margin` and the estimator's rounding.
    pub fn entry(&self, entry: &[usize], estimate: f64, truth: f64, margin: f64) -> CheckedEntry {
        let by: Vec<String> = entry.iter().map(|&i| format!("d{}", self.name(i))).collect();
        let name = match by.len() {
            0 => "cost".to_owned(),
            1 => format!("d/{}", by[0]),
            _ => format!("d²/{}", by.join(" ")),
        };
        let rounding =
            epsilon::<T>().sqrt().clamp(1e-7, 2e-4) * truth.abs() + 64.0 * epsilon::<T>();
        let margin = margin + rounding.max(0.0);
        let (order, truth_error) = (entry.len(), margin);
        CheckedEntry { name, order, estimate, truth, truth_error, margin, doubt: 0.0, kink: 0.0 }
    }

    /// The share of the largest entry, and the absolute floor, that a pass must rule out.
    pub fn tolerances(&self, is_sampled: bool) -> (f64, f64) {
        let is_rough = is_sampled || size_of::<T>() == 4;
        let (tolerance, floor) = if is_rough { (0.02, 1e-3) } else { (5e-4, 1e-5) };
        (self.settings.tolerance.unwrap_or(tolerance), self.settings.floor.unwrap_or(floor))
    }

    pub fn findings(&self, method: Method, entries: Vec<CheckedEntry>) -> Findings {
        let mut findings =
            Findings::new(method, entries, self.tolerances(method == Method::Sampling));
        if let Some(entry) = findings.entries.iter().find(|entry| !entry.estimate.is_finite()) {
            let fallback =
                || format!("{} is {}; expected a finite number", entry.name, entry.estimate);
            let fault = self.seen().not_finite.as_ref().map_or_else(fallback, Error::to_string);
            findings.faults.push(fault);
        }
        let most = self.settings.most_elements;
        if self.declared.iter().any(|(_, value)| value.len() > most) {
            findings.notes.push(format!("Only {most} elements of each parameter were checked."));
        }
        if self.coordinates.is_empty() {
            findings
                .notes
                .push("The model declares no parameter, so there is no gradient to check.".into());
        }
        findings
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
    pub fn awaits_a_site(&self) -> bool {
        self.controls.sites().any(|site| self.seen().draws.iter().all(|draw| draw.name() != site))
    }
}
