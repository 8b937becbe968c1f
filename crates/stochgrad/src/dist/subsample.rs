//! Rows chosen at random, without replacement.

use stochgrad_tensor::Result;
use stochgrad_tensor::special::{lgamma, log_beta};

use super::Dist;
use super::arrangement::{self, expect_enough, length, repeats, shuffle};
use crate::graph::{Domain, Parameter};
use crate::tape::{Distribution, Draw, Noise, Support, Var};

/// A vector of `size` distinct indices below `rows`, each such vector as likely as any other.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let y = t.constant([0.5, 1.5, -0.2, 0.9, 1.1, 0.4]);
/// let batch = y.gather(0, t.sample("rows", Subsample::new(6, 2)));
/// t.cost((6.0 / 2.0) * (batch - t.param("mu", 0.0)).square()); // unbiased for the sum over all rows
/// assert!(t.backward()?.is_unbiased());
/// # Ok::<(), Error>(())
/// ```
///
/// The time of a draw grows with `size`, and not with `rows`. A plan draws afresh on each run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Subsample;

impl Subsample {
    /// `size` is at most `rows`, which on an `f32` tape is at most 2²⁴.
    #[track_caller]
    pub fn new<'t, T>(rows: usize, size: usize) -> Dist<'t, T> {
        Dist::new(&Self, &[(rows as f64).into(), (size as f64).into()])
    }
}

/// `ln(rows! / (rows - size)!)`.
fn log_outcomes(p: &[Var<'_>]) -> f64 {
    let [rows, size] = [p[0], p[1]].map(|p| length(p) as f64);
    if size == 0.0 || rows == 1.0 { 0.0 } else { lgamma(size) - log_beta(rows - size + 1.0, size) }
}

impl Distribution for Subsample {
    fn name(&self) -> &'static str {
        "Subsample"
    }

    fn parameters(&self) -> &[Parameter] {
        const WHOLE: Domain = Domain::Count(f64::INFINITY);
        const { &[Parameter::new("rows", WHOLE), Parameter::new("size", WHOLE)] }
    }

    fn event_rank(&self) -> usize {
        1
    }

    fn shape(&self, p: &[Var<'_>]) -> Option<Result<Vec<usize>>> {
        Some(expect_enough(p[1], "size", length(p[0])).map(|()| vec![length(p[1])]))
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        arrangement::support(length(p[0]))
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(shuffle(noise.uniform(), length(p[0])))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        repeats(x).select(f64::NEG_INFINITY, -log_outcomes(p))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(0.5 * (p[0] - 1.0))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some((p[0].square() - 1.0) / 12.0)
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].core.number(log_outcomes(p)))
    }

    /// For as many rows.
    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        q[0].is_same(p[0]).then(|| q[0].core.number(0.0))
    }
}
