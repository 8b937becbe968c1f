//! The tests that every distribution must pass.

mod chart;
mod fit;
mod points;
mod subject;
mod trials;

use std::fmt;

use stochgrad::{Dist, Error, ErrorKind, Float, IntoTensor, Result, Tensor, Var};

use crate::Table;

type Family<'a, T> = dyn for<'t> Fn(&[Var<'t, T>]) -> Dist<'t, T> + 'a;

/// A test fails beyond this many standard errors: by chance, once in two million.
const LIMIT: f64 = 5.0;

const DRAWS: std::ops::RangeInclusive<usize> = 1_000..=10_000_000;

/// Tests that a distribution's sampler, `log_prob`, gradients and moments agree with each other.
///
/// ```
/// use stochgrad::prelude::*;
/// use stochgrad_lab::Conformance;
///
/// let findings =
///     Conformance::new(|p| Gamma::new(p[0], p[1])).param("shape", 0.5).param("rate", 2.0).run()?;
/// assert!(findings.passed(), "{findings}");
/// # Ok::<(), Error>(())
/// ```
///
/// | Test | What must hold |
/// |---|---|
/// | `finite` | `log_prob` of each own draw is finite, and so is its gradient |
/// | `mass` | the density sums to 1 |
/// | `draws` | the draws follow the density |
/// | `score` | the score has mean 0, in each parameter that does not move the support |
/// | `pathwise` | the pathwise gradient of a smooth cost equals its score gradient |
/// | `mean`, `variance`, `entropy`, `mode` | each closed form that is declared is right |
/// | `cdf`, `quantile` | at three levels, they undo each other and agree with the draws |
///
/// For a number, the reference is a sum or a quadrature of the density, and `draws` is a chi-square
/// test. A real vector is compared with draws of a known density, which has power up to about ten
/// elements. An array of whole numbers must have values that are likely enough to come twice.
/// A test that does not apply is left out.
pub struct Conformance<'a, T: Float = f64> {
    family: Box<Family<'a, T>>,
    params: Vec<(String, Tensor<T>)>,
    draws: usize,
    seed: u64,
}

impl<'a> Conformance<'a> {
    /// Tests in `f64`. `family` makes the distribution from its parameters, in the order of
    /// [`param`](Self::param). Each comes with one more leading axis, which it must keep.
    pub fn new(family: impl for<'t> Fn(&[Var<'t>]) -> Dist<'t> + 'a) -> Self {
        Self::of(family)
    }
}

impl<'a, T: Float> Conformance<'a, T> {
    /// Tests in either width: `Conformance::<f32>::of(family)`.
    pub fn of(family: impl for<'t> Fn(&[Var<'t, T>]) -> Dist<'t, T> + 'a) -> Self {
        Self { family: Box::new(family), params: Vec::new(), draws: 100_000, seed: 0 }
    }

    /// The next parameter, of one distribution and not of a batch.
    #[must_use]
    pub fn param(mut self, name: &str, value: impl IntoTensor<T>) -> Self {
        self.params.push((name.into(), value.into_tensor()));
        self
    }

    /// How many draws to take, from a thousand to ten million. The default is 100,000.
    #[must_use]
    pub fn draws(self, draws: usize) -> Self {
        Self { draws, ..self }
    }

    /// The seed of the draws. The default is 0.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs the tests. A test that fails is a finding; an error is one that the tape raised.
    #[track_caller]
    pub fn run(&self) -> Result<Conformity> {
        let usage = |problem| Err(Error::new(ErrorKind::Usage, format!("Conformance: {problem}")));
        if !DRAWS.contains(&self.draws) {
            return usage(format!("{} draws; expected {DRAWS:?}", self.draws));
        }
        if self.params.is_empty() {
            return usage("no parameter; expected `param` for each of the family's".into());
        }
        trials::run(self)
    }
}

impl<T: Float> fmt::Debug for Conformance<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conformance").field("params", &self.params).finish_non_exhaustive()
    }
}

/// What a [`Conformance`] found. It prints as a table.
#[derive(Clone, Debug)]
pub struct Conformity {
    distribution: String,
    findings: Vec<Finding>,
}

#[derive(Clone, Debug)]
struct Finding {
    test: String,
    found: f64,
    expected: f64,
    /// The standard error of their difference, with what quadrature and rounding may add.
    error: f64,
}

impl Finding {
    fn new(test: impl Into<String>, found: f64, expected: f64, error: f64) -> Self {
        Self { test: test.into(), found, expected, error }
    }

    fn passed(&self) -> bool {
        self.error.is_finite() && (self.found - self.expected).abs() <= LIMIT * self.error
    }
}

impl Conformity {
    /// Whether every test passed.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }

    /// The name of each test that ran, such as `draws` or `pathwise: scale`.
    pub fn tests(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().map(|finding| &*finding.test)
    }

    /// The name of each test that failed.
    pub fn failures(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().filter(|finding| !finding.passed()).map(|finding| &*finding.test)
    }

    /// A row for each test.
    pub fn table(&self) -> Table {
        let header = Table::new(["test", "found", "expected", "allowed", "verdict"]);
        self.findings.iter().fold(header, |table, finding| {
            let Finding { test, found, expected, error } = finding;
            let [found, expected, allowed] = [*found, *expected, LIMIT * error].map(Into::into);
            let verdict = if finding.passed() { "pass" } else { "FAIL" };
            table.row([test.into(), found, expected, allowed, verdict.into()])
        })
    }
}

impl fmt::Display for Conformity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.passed() { "conforms" } else { "does not conform" };
        write!(f, "{} {verdict}\n{}", self.distribution, self.table())
    }
}
