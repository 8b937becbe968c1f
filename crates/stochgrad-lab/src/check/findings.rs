//! What a check found, and how it prints.

use std::fmt;

use stochgrad::{Error, ErrorKind, Result};

use crate::Table;
use crate::text::{number, printable};

/// The most entries that print.
const MOST_ROWS: usize = 12;

/// The outcome of a [`Check`](crate::Check).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// No bias was found, and any that is past the tolerance is ruled out.
    Pass,
    /// The gradient is wrong, a number is not finite, or a sampler disagrees with its density.
    Fail,
    /// No bias was found, but one past the tolerance could have been missed.
    Inconclusive,
}

/// How a [`Check`](crate::Check) found the means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// The model draws nothing, so central differences are enough.
    Differences,
    /// A sum over all outcomes.
    Enumeration,
    /// An integral over one or two continuous scalars, and a sum over the discrete draws.
    Quadrature,
    /// Monte Carlo, with differences on common noise.
    Sampling,
}

/// One number that a check compared: the cost, or an element of the gradient or the Hessian.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckedEntry {
    pub(super) name: String,
    pub(super) order: usize,
    pub(super) estimate: f64,
    pub(super) truth: f64,
    /// How far off `truth` may be by itself.
    pub(super) truth_error: f64,
    pub(super) margin: f64,
    /// At a kink, the derivatives from the two sides lie this far from `truth`. All between are right.
    pub(super) kink: f64,
    /// One of its coordinates cannot move, so there is nothing to compare.
    pub(super) is_pinned: bool,
}

impl CheckedEntry {
    /// Such as `cost`, `d/dw[1, 2]` or `d²/dmu dsigma`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The mean of the estimator.
    pub fn estimate(&self) -> f64 {
        self.estimate
    }

    /// What forward runs of the model give. It is 0 for an element that cannot move.
    pub fn truth(&self) -> f64 {
        self.truth
    }

    /// How far apart noise, the step's own error and events not yet drawn could put the two. It is
    /// infinite if no step was confirmed.
    pub fn margin(&self) -> f64 {
        self.margin
    }

    fn gap(&self) -> f64 {
        (self.estimate - self.truth).abs() - self.kink
    }

    pub(super) fn is_off(&self) -> bool {
        self.gap() > self.margin && !self.is_pinned
    }

    /// With a margin that covers the gap, for one that has another explanation than a bias.
    pub(super) fn excused(self) -> Self {
        Self { margin: self.margin.max(self.gap()), ..self }
    }

    /// The largest bias that these numbers leave possible.
    fn possible_bias(&self) -> f64 {
        if self.gap().is_nan() { f64::INFINITY } else { self.gap().max(0.0) + self.margin }
    }
}

/// What a [`Check`](crate::Check) found. It prints as a verdict, a table and the likely cause.
#[derive(Clone, PartialEq)]
pub struct Findings {
    method: Method,
    tolerance: f64,
    floor: f64,
    pub(super) entries: Vec<CheckedEntry>,
    pub(super) draws: u64,
    pub(super) draws_needed: Option<u64>,
    /// Each is a failure by itself.
    pub(super) faults: Vec<String>,
    pub(super) suspects: Vec<String>,
    pub(super) notes: Vec<String>,
}

impl Findings {
    pub(super) fn new(
        method: Method,
        entries: Vec<CheckedEntry>,
        (tolerance, floor): (f64, f64),
    ) -> Self {
        let (faults, suspects, notes) = Default::default();
        Self {
            method,
            tolerance,
            floor,
            entries,
            draws: 0,
            draws_needed: None,
            faults,
            suspects,
            notes,
        }
    }

    /// Pass, fail or inconclusive.
    pub fn verdict(&self) -> Verdict {
        let allowed = [0, 1, 2].map(|order| self.allowed(order));
        let is_cleared = |entry: &CheckedEntry| entry.possible_bias() <= allowed[entry.order];
        if !self.faults.is_empty() || self.entries.iter().any(CheckedEntry::is_off) {
            Verdict::Fail
        } else if self.derivatives().next().is_some() && self.derivatives().all(is_cleared) {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }

    /// An error with these findings as its text, unless they are a pass. It suits `?` in a test.
    #[track_caller]
    pub fn expect_pass(&self) -> Result<()> {
        match self.verdict() {
            Verdict::Pass => Ok(()),
            _ => Err(Error::new(ErrorKind::Bias, self.to_string())),
        }
    }

    /// How the means were found.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The smallest bias that is ruled out in every derivative.
    pub fn resolution(&self) -> f64 {
        self.derivatives().map(CheckedEntry::possible_bias).fold(0.0, f64::max)
    }

    /// How many replicates were sampled. The exact methods take none.
    pub fn draws(&self) -> u64 {
        self.draws
    }

    /// If sampling was inconclusive, about how many draws would settle it.
    pub fn draws_needed(&self) -> Option<u64> {
        self.draws_needed.filter(|_| self.faults.is_empty())
    }

    /// The cost, then the gradient, then the Hessian.
    pub fn entries(&self) -> &[CheckedEntry] {
        &self.entries
    }

    /// After a failure, what is most likely at fault: a label, an op or a site, with its line.
    pub fn suspects(&self) -> impl Iterator<Item = &str> {
        self.faults.iter().chain(&self.suspects).map(String::as_str)
    }

    pub(super) fn derivatives(&self) -> impl Iterator<Item = &CheckedEntry> {
        self.entries.iter().filter(|entry| entry.order > 0 && !entry.is_pinned)
    }

    /// The bias that a pass must rule out in the entries of this order.
    pub(super) fn allowed(&self, order: usize) -> f64 {
        let peers = self.entries.iter().filter(|entry| entry.order == order);
        peers
            .map(|entry| self.tolerance * (entry.truth.abs() + entry.kink))
            .fold(self.floor, f64::max)
    }

    /// The places of the entries, the worst first: wrong slopes, other wrong entries, unsure ones.
    pub(super) fn ranking(&self) -> Vec<usize> {
        let key = |entry: &CheckedEntry| {
            let is_wrong = entry.is_off() || !entry.estimate.is_finite();
            (
                is_wrong,
                is_wrong && entry.order == 1,
                entry.order > 0 && !entry.is_pinned,
                entry.possible_bias().to_bits(),
            )
        };
        let mut places: Vec<usize> = (0..self.entries.len()).collect();
        places.sort_by_key(|&place| std::cmp::Reverse(key(&self.entries[place])));
        places
    }

    fn headline(&self, worst: &CheckedEntry) -> String {
        let (name, resolution) = (printable(&worst.name), number(self.resolution(), 2));
        let goal = format!(
            "{}% of the largest entry, or {} if that is more",
            100.0 * self.tolerance,
            self.floor
        );
        match (self.verdict(), self.draws_needed()) {
            (Verdict::Pass, _) => {
                format!("A bias of {resolution} would have been caught. The goal was {goal}.")
            }
            (Verdict::Fail, _) if worst.is_off() => {
                let [estimate, truth] = [worst.estimate, worst.truth].map(|x| number(x, 7));
                format!(
                    "{name} is {estimate}; finite differences give {truth} ± {}.",
                    number(worst.margin, 2)
                )
            }
            (Verdict::Fail, _) => "The model has a fault.".into(),
            (_, Some(draws)) => format!(
                "A bias of {resolution} is still possible, and the goal is {goal}. About {} draws would settle it: see `max_draws`.",
                number(draws as f64, 2)
            ),
            _ if self.derivatives().next().is_none() => "Nothing was compared.".into(),
            _ => format!(
                "No step gives a sharp difference for {name}. It may sit on a jump, a pole or the edge of a domain, drown in rounding, or rest on an event that is too rare."
            ),
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = match self.method {
            Method::Differences => "central differences".into(),
            Method::Enumeration => "a sum over all outcomes".into(),
            Method::Quadrature => "quadrature".into(),
            Method::Sampling => format!("sampling {} draws", self.draws),
        };
        let mut shown = self.ranking();
        writeln!(
            f,
            "{:?}, by {method}. {}",
            self.verdict(),
            self.headline(&self.entries[shown[0]])
        )?;
        shown.truncate(MOST_ROWS);
        shown.sort_unstable();
        let row = |table: Table, entry: &CheckedEntry| {
            let remark = if entry.is_off() {
                "wrong"
            } else if entry.is_pinned {
                "cannot move"
            } else if entry.kink > 0.0 {
                "at a kink"
            } else {
                ""
            };
            let [estimate, truth, margin] =
                [entry.estimate, entry.truth, entry.margin + entry.kink].map(Into::into);
            table.row([entry.name().into(), estimate, truth, margin, remark.into()])
        };
        let table = Table::new(["entry", "estimator", "truth", "margin"]);
        write!(f, "{}", shown.iter().map(|&place| &self.entries[place]).fold(table, row))?;
        if self.entries.len() > MOST_ROWS {
            writeln!(f, "... and {} more entries", self.entries.len() - MOST_ROWS)?;
        }
        self.suspects()
            .try_for_each(|suspect| writeln!(f, "Likely cause: {}", printable(suspect)))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{}", printable(note)))
    }
}

/// The same as `Display`, since a failed assertion prints this form.
impl fmt::Debug for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
