//! Means and variances of estimates, exact or sampled, and comparisons with known answers.

use proptest::test_runner::{Config, RngSeed, TestRunner};
use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::Exact;
pub use stochgrad_tests::*;

/// Over this many, the plan of each model is held against the tape.
pub const REPLICATES: u64 = 24;

pub trait Model: Fn(&Tape) -> Result<()> + Sync + Copy {}
impl<M: Fn(&Tape) -> Result<()> + Sync + Copy> Model for M {}

/// The gradients of `names`, flat. A parameter that a branch left out has gradient 0.
pub fn flat<T: Float>(gradients: &Gradients<T>, names: &[&str]) -> Vec<f64> {
    let entries = |name: &&str| gradients.get(name).map_or(vec![0.0], |g| g.cast::<f64>().to_vec());
    names.iter().flat_map(entries).collect()
}

pub fn gradient(t: &Tape, names: &[&str]) -> Result<Vec<f64>> {
    Ok(flat(&t.backward()?, names))
}

/// The Hessian in scalar parameters, row by row.
pub fn hessian(t: &Tape, names: &[&str]) -> Result<Vec<f64>> {
    let hessian = t.hessian()?;
    let entry = |row, column| hessian.get(row, column).and_then(Tensor::item).unwrap_or(0.0);
    Ok(names.iter().flat_map(|row| names.iter().map(|column| entry(row, column))).collect())
}

pub struct Moments {
    pub mean: Vec<f64>,
    pub variance: Vec<f64>,
}

/// By summing over all outcomes, and by quadrature.
pub fn exact(
    model: impl Model,
    controls: Controls,
    of: impl Fn(&Tape) -> Result<Vec<f64>> + Sync,
) -> Moments {
    compare_plan(REPLICATES, &controls, &model);
    let with_squares =
        |t: &Tape| of(t).map(|x| x.iter().copied().chain(x.iter().map(|x| x * x)).collect());
    let mut mean = Exact::new(model).controls(controls).expectation(with_squares).unwrap();
    let squares = mean.split_off(mean.len() / 2);
    Moments {
        variance: squares.iter().zip(&mean).map(|(square, mean)| square - mean * mean).collect(),
        mean,
    }
}

pub fn exact_gradient(model: impl Model, names: &[&str]) -> Moments {
    exact(model, Controls::new(), |t| gradient(t, names))
}

pub fn exact_hessian(model: impl Model, names: &[&str]) -> Vec<f64> {
    exact(model, Controls::new(), |t| hessian(t, names)).mean
}

/// The mean of some real draws, with its standard errors.
pub struct Sampled {
    mean: Vec<f64>,
    error: Vec<f64>,
}

pub fn sampled(
    model: impl Model,
    controls: Controls,
    draws: usize,
    of: impl Fn(&Tape) -> Result<Vec<f64>>,
) -> Sampled {
    compare_plan(REPLICATES, &controls, &model);
    let (mut t, mut sums, n) = (Tape::new(1), Vec::new(), draws as f64);
    t.set_controls(controls);
    for _ in 0..draws {
        model(&t).unwrap();
        let x = of(&t).unwrap();
        sums.resize(x.len(), (0.0, 0.0));
        sums.iter_mut().zip(x).for_each(|(sum, x)| *sum = (sum.0 + x, sum.1 + x * x));
        t.reset();
    }
    let error =
        |(sum, squares): &(f64, f64)| ((squares / n - (sum / n).powi(2)).max(0.0) / n).sqrt();
    Sampled {
        mean: sums.iter().map(|sum| sum.0 / n).collect(),
        error: sums.iter().map(error).collect(),
    }
}

impl Sampled {
    fn misses(&self, values: &[f64]) -> bool {
        assert_eq!(self.mean.len(), values.len());
        (0..values.len()).any(|i| (self.mean[i] - values[i]).abs() > 5.0 * self.error[i] + 1e-9)
    }

    /// Every entry is within five standard errors.
    #[track_caller]
    pub fn agrees_with(self, truth: &[f64]) -> Self {
        assert!(!self.misses(truth), "{:?} ± {:?}, expected {truth:?}", self.mean, self.error);
        self
    }

    /// There were enough draws to tell the mean from a known wrong answer.
    #[track_caller]
    pub fn rejects(self, wrong: &[f64]) -> Self {
        assert!(self.misses(wrong), "{:?} ± {:?} could be {wrong:?}", self.mean, self.error);
        self
    }
}

/// The error is of this kind, blames this line of the calling file, and says these things.
#[track_caller]
pub fn assert_refused<R>(result: Result<R>, kind: ErrorKind, line: u32, words: &[&str]) {
    let Err(error) = result else { panic!("accepted") };
    let place = (error.location().file(), error.location().line());
    assert_eq!(
        (error.kind(), place),
        (kind, (std::panic::Location::caller().file(), line)),
        "{error}"
    );
    assert!(words.iter().all(|word| error.message().contains(word)), "{error}\nexpected {words:?}");
}

/// The same, for the call that is the first argument. The formatter may have moved it down a line.
#[track_caller]
pub fn assert_refused_here<R>(result: Result<R>, kind: ErrorKind, words: &[&str]) {
    let here = std::panic::Location::caller().line();
    let is_wrapped = result.as_ref().is_err_and(|error| error.location().line() == here + 1);
    assert_refused(result, kind, here + u32::from(is_wrapped), words);
}

pub fn estimator_of(t: &Tape, site: &str) -> String {
    t.explain().unwrap().site(site).unwrap().estimator().to_owned()
}

/// A seeded runner of `usual` generated graphs, or as many as `GRAPHS` says.
pub fn graph_runner(usual: u32) -> TestRunner {
    let cases = std::env::var("GRAPHS").map_or(usual, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Default::default()
    };
    TestRunner::new(config)
}
