//! The point at which a gradient is checked, and the numbers to compare there.

use stochgrad::{Error, ErrorKind, Float, Params, Result, Tensor};

use super::Settings;
use super::difference::{Point, finest_rung, step};
use super::findings::{CheckedEntry, Findings, Method};
use crate::exact::epsilon;

const MOST_ENTRIES: usize = 20_000;
/// The most coordinates that a note names.
const MOST_NAMES: usize = 12;

/// One number of a parameter.
pub(super) struct Coordinate {
    pub name: String,
    pub index: usize,
    pub value: f64,
    /// It is infinite, or leaves the model's domain in both directions, so it has no derivative.
    pub is_pinned: bool,
}

pub(super) struct Layout<T: Float> {
    pub settings: Settings<T>,
    /// The user's overrides, and each parameter that was added.
    pub params: Params<T>,
    pub coordinates: Vec<Coordinate>,
    /// The coordinates of each derivative: none for the value, one for a slope, two for a curvature.
    pub entries: Vec<Vec<usize>>,
    is_spot_checked: bool,
}

impl<T: Float> Layout<T> {
    pub fn new(settings: &Settings<T>) -> Self {
        Self {
            settings: settings.clone(),
            params: settings.params.clone(),
            coordinates: Vec::new(),
            entries: vec![Vec::new()],
            is_spot_checked: false,
        }
    }

    /// Adds a parameter's elements to those that are checked.
    pub fn add(&mut self, name: &str, value: &Tensor<T>) {
        self.params.insert(name, value);
        let count = value.len().min(self.settings.most_elements);
        self.is_spot_checked |= count < value.len();
        let (stride, seed) = (value.len() / count.max(1), self.settings.seed as usize);
        let indices = (0..count).map(|i| i * stride + seed.wrapping_add(i) % stride);
        self.coordinates.extend(indices.map(|index| Coordinate {
            name: name.to_owned(),
            index,
            value: value.as_slice()[index].to_f64(),
            is_pinned: false,
        }));
    }

    /// Lists the entries of the coordinates so far.
    #[track_caller]
    pub fn list_entries(&mut self) -> Result<()> {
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
        Ok(())
    }

    /// The coordinates that cannot move, by the costs of the first few replicates.
    pub fn find_pinned(
        &self,
        replicates: u64,
        mut cost: impl FnMut(u64, &Point) -> Result<f64>,
    ) -> Result<Vec<usize>> {
        let mut pinned: Vec<bool> =
            self.coordinates.iter().map(|at| !at.value.is_finite()).collect();
        for replicate in 0..replicates {
            if !cost(replicate, &Point::default())?.is_finite() {
                continue;
            }
            for (i, at) in self.coordinates.iter().enumerate() {
                let h = step::<T>(at.value, finest_rung::<T>(at.value));
                let mut leaves =
                    |h| cost(replicate, &Point::default().moved(i, h)).map(f64::is_nan);
                pinned[i] = pinned[i] || leaves(h)? && leaves(-h)?;
            }
        }
        Ok((0..pinned.len()).filter(|&i| pinned[i]).collect())
    }

    pub fn pin(&mut self, coordinates: &[usize]) {
        coordinates.iter().for_each(|&i| self.coordinates[i].is_pinned = true);
    }

    pub fn is_pinned(&self, entry: &[usize]) -> bool {
        entry.iter().any(|&i| self.coordinates[i].is_pinned)
    }

    /// Whether there is no derivative to compare.
    pub fn is_empty(&self) -> bool {
        self.coordinates.iter().all(|at| at.is_pinned)
    }

    /// Moves `params` this `share` of the way from the parameters' own values to `point`.
    pub fn shift(&self, params: &mut Params<T>, point: &Point, share: f64) {
        for (coordinate, offset) in point.offsets() {
            let Coordinate { name, index, value, .. } = &self.coordinates[coordinate];
            let moved = if share == 0.0 { *value } else { value + share * offset };
            if let Some(tensor) = params.get_mut(name) {
                tensor.as_mut_slice()[*index] = T::from_f64(moved);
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
        let is_pinned = self.is_pinned(entry);
        let (truth, margin) = if is_pinned { (0.0, 0.0) } else { (truth, margin) };
        let rounding =
            epsilon::<T>().sqrt().clamp(1e-7, 2e-4) * truth.abs() + 64.0 * epsilon::<T>();
        let margin = margin + rounding.max(0.0);
        let (order, truth_error) = (entry.len(), margin);
        CheckedEntry { name, order, estimate, truth, truth_error, margin, kink: 0.0, is_pinned }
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
            let fault = format!("{} is {}; expected a finite number", entry.name, entry.estimate);
            findings.faults.push(fault);
        }
        let notes = &mut findings.notes;
        if self.is_spot_checked {
            let most = self.settings.most_elements;
            notes.push(format!("Only {most} elements of each parameter were checked."));
        }
        if self.coordinates.is_empty() {
            notes.push("The model declares no parameter, so there is no gradient to check.".into());
        }
        let pinned: Vec<usize> =
            (0..self.coordinates.len()).filter(|&i| self.is_pinned(&[i])).collect();
        if !pinned.is_empty() {
            let names: Vec<String> =
                pinned.iter().take(MOST_NAMES).map(|&i| self.name(i)).collect();
            let rest = match pinned.len() - names.len() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            notes.push(format!(
                "Not checked, since they cannot move within the model's domain: {}{rest}.",
                names.join(", ")
            ));
        }
        findings
    }
}
