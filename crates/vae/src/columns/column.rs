//! One column's likelihood, judged from its values.

use serde::{Deserialize, Serialize};

use super::number::{Link, Number};
use crate::data::{Kind, Rows};
use crate::{Error, Result};

/// The most values that numbers may take and be judged a category.
const FEW: usize = 12;
/// Above this mean a rounded Normal is as good as a Poisson, and can be narrower.
const SMALL_COUNTS: f64 = 12.0;
/// The nats for each value by which a logarithm must beat the plain numbers.
const CLEAR_GAIN: f64 = 0.25;

/// A choice among `atoms` and, as one more class, any other `number`. A category is atoms alone, a
/// measurement is a number alone, and an amount that is often 0 has both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub kind: Kind,
    /// Values that have a probability of their own, in ascending order.
    pub atoms: Vec<f64>,
    pub number: Option<Number>,
}

/// What a column makes of a value.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Missing,
    /// The likelihood cannot give it.
    Impossible,
    Atom(usize),
    Number(&'a Number),
}

impl Column {
    /// From column `c` of all of `parts`.
    pub fn fit(parts: &[&Rows], c: usize) -> Result<Self> {
        let cells = || parts.iter().flat_map(|&rows| (0..rows.len()).map(move |row| (rows, row)));
        let values = cells().map(|(rows, row)| rows.value(row, c) + 0.0);
        let mut sorted: Vec<_> = values.filter(|x| !x.is_nan()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let rows = parts[0];
        let refuse = |why| Err(Error::data(rows.path(), format!("{} {why}", rows.describe(c))));
        if sorted.is_empty() {
            return refuse("is empty; leave it out".into());
        }
        let kind = rows.stated(c).unwrap_or_else(|| judge(&sorted, rows.is_text(c)));
        let is_refused = |x: f64| match kind {
            Kind::Positive => x < 0.0,
            Kind::Count => !x.is_nan() && !is_count(x),
            _ => false,
        };
        if let Some((rows, row)) = cells().find(|(rows, row)| is_refused(rows.value(*row, c))) {
            let whole = if kind == Kind::Count { "whole " } else { "" };
            return Err(rows.fault(row, c, format!("{whole}numbers from 0, in a {kind} column")));
        }
        let column = match kind {
            Kind::Real => Self::of_numbers(kind, Link::Identity, &sorted),
            Kind::Positive => Self::of_numbers(kind, Link::Log, &sorted),
            Kind::Bounded => Self::of_numbers(kind, bounds(&sorted), &sorted),
            Kind::Count => {
                Self { kind, atoms: Vec::new(), number: Some(Number::fit(Link::Identity, &sorted)) }
            }
            Kind::Binary | Kind::Category => {
                Self { kind, atoms: runs(&sorted).map(|run| run[0]).collect(), number: None }
            }
        };
        match column.atoms.len() {
            count @ 3.. if kind == Kind::Binary => {
                refuse(format!("has {count} values; expected two, in a binary column"))
            }
            _ => Ok(column),
        }
    }

    fn of_numbers(kind: Kind, link: Link, sorted: &[f64]) -> Self {
        let (atoms, others) = split(link, sorted);
        Self { kind, atoms, number: (!others.is_empty()).then(|| Number::fit(link, &others)) }
    }

    /// How many logits the decoder gives for it.
    pub fn classes(&self) -> usize {
        if self.atoms.is_empty() {
            0
        } else {
            self.atoms.len() + usize::from(self.number.is_some())
        }
    }

    pub fn cell(&self, x: f64) -> Cell<'_> {
        match (self.atoms.binary_search_by(|atom| atom.total_cmp(&(x + 0.0))), &self.number) {
            _ if x.is_nan() => Cell::Missing,
            (Ok(class), _) => Cell::Atom(class),
            _ if self.kind == Kind::Count && !is_count(x) => Cell::Impossible,
            (_, Some(number)) if number.admits(x) => Cell::Number(number),
            _ => Cell::Impossible,
        }
    }
}

fn is_count(x: f64) -> bool {
    x >= 0.0 && x.fract() == 0.0
}

fn runs(sorted: &[f64]) -> impl Iterator<Item = &[f64]> {
    sorted.chunk_by(|a, b| a == b)
}

fn judge(sorted: &[f64], is_text: bool) -> Kind {
    let (distinct, low, high) = (runs(sorted).count(), sorted[0], sorted[sorted.len() - 1]);
    // If even the rarest value recurs, a new one is unlikely (Good 1953).
    let is_closed =
        is_text || (2..=FEW).contains(&distinct) && runs(sorted).all(|run| run.len() > 2);
    let gain = |link: Link| {
        let (_, others) = split(link, sorted);
        if runs(&others).count() < 3 {
            0.0
        } else {
            link.fit(&others) - Link::Identity.fit(&others)
        }
    };
    // A few ones among many zeros may be the tail of a count, whose next value is 2.
    let is_rare = |run: &[f64]| run.len() < 10.min(sorted.len() / 100);
    let may_count = !is_text && runs(sorted).any(is_rare) && is_poisson(sorted);
    if distinct == 2 && is_closed && !may_count {
        Kind::Binary
    } else if !is_text && is_poisson(sorted) {
        Kind::Count
    } else if distinct == 2 && [low, high] == [0.0, 1.0] {
        Kind::Binary
    } else if is_closed {
        Kind::Category
    } else if low >= 0.0 && high <= 1.0 && high > 0.9 && gain(Link::Logit(0.0, 1.0)) > 0.0 {
        Kind::Bounded
    } else if low >= 0.0 && gain(Link::Log) > CLEAR_GAIN {
        Kind::Positive
    } else {
        Kind::Real
    }
}

/// Whether these are small counts whose shares are a Poisson's, to within what chance explains.
fn is_poisson(sorted: &[f64]) -> bool {
    let count = sorted.len() as f64;
    let mean = sorted.iter().sum::<f64>() / count;
    let variance = sorted.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
    let spread_fits = (0.7 * mean..=1.4 * mean).contains(&variance);
    if mean > SMALL_COUNTS || !spread_fits || !sorted.iter().all(|&x| is_count(x)) {
        return false;
    }
    let log_chance = |x: f64| (1..=x as u64).map(|k| (mean / k as f64).ln()).sum::<f64>() - mean;
    let term = |run: &[f64]| {
        let share = run.len() as f64 / count;
        share * (share.ln() - log_chance(run[0]))
    };
    // For a true Poisson, this divergence is about the number of values over twice the rows.
    runs(sorted).map(term).sum::<f64>() < 0.02 + 1.5 * runs(sorted).count() as f64 / count
}

/// Those of a share or a percentage, or else the column's own ends.
fn bounds(sorted: &[f64]) -> Link {
    match (sorted[0], sorted[sorted.len() - 1]) {
        (0.0.., ..=1.0) => Link::Logit(0.0, 1.0),
        (0.0.., ..=100.0) => Link::Logit(0.0, 100.0),
        (low, high) => Link::Logit(low, high),
    }
}

/// The atoms, and the other values. An atom lies on a bound, or is far commoner than its neighbours.
fn split(link: Link, sorted: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let runs: Vec<_> = runs(sorted).collect();
    let length = |i: usize| runs.get(i).map_or(0, |run| run.len());
    let (mut atoms, mut others) = (Vec::new(), Vec::new());
    for (i, run) in runs.iter().enumerate() {
        let neighbour = length(i.wrapping_sub(1)).max(length(i + 1));
        let is_common = run.len() >= 5.max(sorted.len() / 20) && run.len() < sorted.len();
        match is_common && run.len() > 4 * neighbour || !link.is_inside(run[0]) {
            true => atoms.push(run[0]),
            false => others.extend_from_slice(run),
        }
    }
    (atoms, others)
}
