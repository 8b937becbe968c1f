//! The mean and variance of a gradient estimate, and the true gradient to hold them against.

use std::sync::Arc;

use stochgrad::extend::*;

pub type AnyEstimator = Arc<dyn Estimator>;

pub fn any(estimator: impl Estimator) -> AnyEstimator {
    Arc::new(estimator)
}

pub fn everywhere(estimator: impl Estimator) -> Controls {
    Controls::new().estimator_everywhere(estimator)
}

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The probability that a coin with this logit shows `b`.
pub fn chance(b: f64, logit: f64) -> f64 {
    sigmoid((2.0 * b - 1.0) * logit)
}

/// Every way that `n` coins can fall.
pub fn coins(n: usize) -> impl Iterator<Item = Vec<f64>> {
    (0..1 << n).map(move |bits: u32| (0..n).map(|i| f64::from(bits >> i & 1)).collect())
}

/// `E f(ε)` for a standard normal `ε`, by the trapezoid rule.
pub fn normal_mean(f: impl Fn(f64) -> f64) -> f64 {
    let density = |eps: f64| (-0.5 * eps * eps).exp() / std::f64::consts::TAU.sqrt();
    (-14..=14).map(|i| 0.5 * f64::from(i)).map(|eps| 0.5 * density(eps) * f(eps)).sum()
}

/// The gradient of `f`, by differences of the fourth order.
pub fn slopes(f: impl Fn(&[f64]) -> f64, at: &[f64]) -> Vec<f64> {
    let slope = |i: usize| {
        let moved = |step: f64| {
            let mut x = at.to_vec();
            x[i] += step;
            f(&x)
        };
        (8.0 * (moved(1e-3) - moved(-1e-3)) - (moved(2e-3) - moved(-2e-3))) / 12e-3
    };
    (0..at.len()).map(slope).collect()
}

/// The error of a model under an estimator, as text.
#[track_caller]
pub fn refusal(estimator: impl Estimator, model: impl Fn(&Tape) -> Result<()>) -> String {
    let (name, mut t) = (estimator.name(), Tape::new(0));
    t.set_controls(everywhere(estimator));
    model(&t).and_then(|()| t.backward()).expect_err(&name).to_string()
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no `{part}` in: {message}");
    }
}

/// Estimates with their probabilities. The parameters are in the order of their names.
pub struct Estimates {
    rows: Vec<(f64, Vec<f64>)>,
    /// Infinite if the rows are all the outcomes that there are.
    replicates: f64,
    label: String,
}

impl Estimates {
    pub fn sampled(controls: Controls, n: u32, model: impl Fn(&Tape) -> Result<()>) -> Self {
        let mut t = Tape::new(1);
        t.set_controls(controls);
        Self::on(&mut t, n, model)
    }

    pub fn on(t: &mut Tape, n: u32, model: impl Fn(&Tape) -> Result<()>) -> Self {
        let row = |_| {
            t.reset();
            (1.0 / f64::from(n), estimate(t, &model))
        };
        let rows = (0..n).map(row).collect();
        Self { rows, replicates: n.into(), label: t.explain().unwrap().to_string() }
    }

    /// Fixes each draw in turn, the estimator's own too, at each of its values. Counts stop at 40.
    pub fn summed(controls: Controls, model: impl Fn(&Tape) -> Result<()>) -> Self {
        let (mut rows, mut label, mut waiting) = (Vec::new(), String::new(), vec![(controls, 0)]);
        while let Some((controls, fixed)) = waiting.pop() {
            let mut t = Tape::new(0);
            t.set_controls(controls.clone());
            let (gradient, draws) = (estimate(&t, &model), t.draws().unwrap());
            let log_prob: f64 = draws[..fixed].iter().flat_map(|d| d.log_prob().to_vec()).sum();
            match draws.get(fixed) {
                _ if log_prob == f64::NEG_INFINITY => {}
                Some(draw) => waiting.extend(values(draw).into_iter().map(|value| {
                    (controls.clone().fix_at(draw.name(), draw.occurrence(), value), fixed + 1)
                })),
                None => {
                    rows.push((log_prob.exp(), gradient));
                    label = t.explain().unwrap().to_string();
                }
            }
        }
        assert!((rows.iter().map(|(p, _)| p).sum::<f64>() - 1.0).abs() < 1e-12);
        Self { rows, replicates: f64::INFINITY, label }
    }

    pub fn mean(&self, i: usize) -> f64 {
        self.rows.iter().map(|(p, gradient)| p * gradient[i]).sum()
    }

    pub fn variance(&self, i: usize) -> f64 {
        self.central_moment(i, 2)
    }

    fn central_moment(&self, i: usize, power: i32) -> f64 {
        let mean = self.mean(i);
        self.rows.iter().map(|(p, gradient)| p * (gradient[i] - mean).powi(power)).sum()
    }

    /// 4.5 standard errors, and 1e-10 for rounding.
    fn tolerance(&self, variance: f64) -> f64 {
        4.5 * (variance.max(0.0) / self.replicates).sqrt() + 1e-10
    }

    #[track_caller]
    pub fn has_mean(&self, expected: &[f64]) -> &Self {
        assert_eq!(self.rows[0].1.len(), expected.len());
        for (i, expected) in expected.iter().enumerate() {
            let (found, tolerance) = (self.mean(i), self.tolerance(self.variance(i)));
            let agrees = (found - expected).abs() <= tolerance;
            assert!(agrees, "mean {i} is {found} ± {tolerance}, not {expected}\n{}", self.label);
        }
        self
    }

    #[track_caller]
    pub fn has_variance(&self, expected: &[f64]) -> &Self {
        for (i, expected) in expected.iter().enumerate() {
            let found = self.variance(i);
            let tolerance = self.tolerance(self.central_moment(i, 4) - found * found);
            let agrees = (found - expected).abs() <= tolerance + 1e-11 * expected;
            assert!(
                agrees,
                "variance {i} is {found} ± {tolerance}, not {expected}\n{}",
                self.label
            );
        }
        self
    }

    /// Shows that the test could tell a known wrong answer from the right one.
    #[track_caller]
    pub fn rejects(&self, wrong: &[f64]) -> &Self {
        let differs = |(i, wrong): (usize, &f64)| {
            (self.mean(i) - wrong).abs() > self.tolerance(self.variance(i))
        };
        assert!(wrong.iter().enumerate().any(differs), "{wrong:?} would pass\n{}", self.label);
        self
    }
}

fn estimate(t: &Tape, model: impl Fn(&Tape) -> Result<()>) -> Vec<f64> {
    let gradients = model(t).and_then(|()| t.backward()).unwrap();
    let mut named: Vec<_> =
        gradients.iter().filter(|(name, _)| !gradients.is_fitted(name)).collect();
    named.sort_by_key(|&(name, _)| name);
    named.into_iter().flat_map(|(_, gradient)| gradient.to_vec()).collect()
}

fn values(draw: &stochgrad::inspect::DrawRecord) -> Vec<Tensor> {
    assert!(draw.support().is_discrete(), "{} cannot be summed over", draw.name());
    let (shape, elements) = (draw.value().shape(), draw.log_prob().to_vec().len() as u32);
    let is_one_hot = draw.support() == SupportKind::OneHot;
    let most = draw.bounds()[1].to_vec()[0].min(40.0) as usize;
    let n = if is_one_hot { shape[shape.len() - 1] } else { most + 1 };
    let value = |code: usize| {
        let digit = |element: usize| code / n.pow(element as u32) % n;
        let at = |i| if is_one_hot { usize::from(digit(i / n) == i % n) } else { digit(i) };
        Tensor::from_fn(shape, |i| at(i) as f64).unwrap()
    };
    (0..n.pow(elements)).map(value).collect()
}
