//! Divergences and the truncated normal where their terms cancel, against a table from mpmath.

use stochgrad::Dist;
use stochgrad::prelude::*;
use stochgrad_tests::assert_within;

use crate::{each, numbers, rows, value_and_slopes};

/// The rounding error that is left in a slope which all but vanishes beside the terms that make it.
fn rounding(name: &str, input: f64, value: f64) -> f64 {
    match name {
        "Beta" | "Dirichlet" => 1e-14 / input,
        "Categorical" => 1e-16 * value,
        _ => 0.0,
    }
}

/// Holds each row that `compute` knows to a relative error of 1e-8.
fn hold(least_rows: usize, compute: impl Fn(&str, &[f64]) -> Option<Vec<f64>>) {
    let (mut misses, mut count, mut worst) = (Vec::new(), 0, 0f64);
    for (name, inputs, wanted) in rows(include_str!("../oracle/closed_forms.csv")) {
        let Some(found) = compute(name, &inputs) else { continue };
        assert_eq!(found.len(), wanted.len());
        count += 1;
        for (column, (got, want)) in found.iter().zip(&wanted).enumerate() {
            let floor = column.checked_sub(1).map_or(0.0, |i| rounding(name, inputs[i], wanted[0]));
            let size = want.abs().max(1e8 * floor).max(1e-130);
            let error = (got - want).abs() / size;
            worst = worst.max(error);
            if error.is_nan() || error > 1e-8 {
                misses
                    .push(format!("{name}{inputs:?}, column {column}: got {got:e}, want {want:e}"));
            }
        }
    }
    println!("{count} rows; the worst relative error is {worst:.1e}");
    assert!(misses.is_empty() && count >= least_rows, "{count} rows\n{}", misses.join("\n"));
}

fn family<'t, T: Float>(name: &str, p: Var<'t, T>) -> Dist<'t, T> {
    let x = each(p);
    match name {
        "Normal" => Normal::new(x[0], x[1]),
        "Laplace" => Laplace::new(x[0], x[1]),
        "Cauchy" => Cauchy::new(x[0], x[1]),
        "Gumbel" => Gumbel::new(x[0], x[1]),
        "Weibull" => Weibull::new(x[0], x[1]),
        "Exponential" => Exponential::new(x[0]),
        "Poisson" => Poisson::new(x[0]),
        "Gamma" => Gamma::new(x[0], x[1]),
        "Beta" => Beta::new(x[0], x[1]),
        "Dirichlet" => Dirichlet::new(p),
        "VonMises" => VonMises::new(x[0], x[1]),
        "ContinuousBernoulli" => ContinuousBernoulli::logits(x[0]),
        "Bernoulli" => Bernoulli::logits(x[0]),
        "Binomial" => Binomial::logits(10_000_000_000, x[0]),
        "Geometric" => Geometric::logits(x[0]),
        "Categorical" => Categorical::logits(x[0] * p.constant([1.0, 0.0, -1.0])),
        "MultivariateNormal" => {
            MultivariateNormal::new(p, p * p.constant([[1.0, 0.0], [0.7, 1.0]]))
        }
        _ => panic!("an unknown distribution, {name}"),
    }
}

fn is_divergence(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

#[test]
fn divergences_and_their_slopes_keep_their_digits_at_extreme_ratios() {
    let compute = |name: &str, both: &[f64]| {
        let half = both.len() / 2;
        is_divergence(name).then(|| {
            value_and_slopes::<f64>(both, |t, both| {
                t.kl(family(name, both.slice(0, ..half)), family(name, both.slice(0, half..)))
            })
        })
    };
    hold(400, compute);
}

const PARAMETERS: [(&str, &[f64]); 17] = [
    ("Normal", &[0.3, 1.7]),
    ("Laplace", &[0.3, 1.7]),
    ("Cauchy", &[0.3, 1.7]),
    ("Gumbel", &[0.3, 1.7]),
    ("Weibull", &[0.3, 1.7]),
    ("Exponential", &[0.3]),
    ("Poisson", &[30.0]),
    ("Gamma", &[3.3, 1.7]),
    ("Beta", &[0.3, 1.7]),
    ("Dirichlet", &[0.3, 1.7, 40.0]),
    ("VonMises", &[0.3, 1.7]),
    ("ContinuousBernoulli", &[0.3]),
    ("Bernoulli", &[0.3]),
    ("Binomial", &[0.3]),
    ("Geometric", &[0.3]),
    ("Categorical", &[0.3]),
    ("MultivariateNormal", &[0.3, 1.7]),
];

#[test]
fn no_divergence_rounds_below_zero() {
    fn sweep<T: Float>() {
        for (name, p) in PARAMETERS {
            for step in 0..120 {
                let t = Tape::<T>::seeded(0);
                let change = (-0.7f64).powi(step) * 0.01;
                let moved = |(i, p): (i32, &f64)| p * (1.0 + change * f64::from(i));
                let q: Vec<_> = (1..).zip(p).map(moved).collect();
                let kl = numbers(t.kl(family(name, t.constant(q)), family(name, t.constant(p))))[0];
                assert!(kl >= 0.0, "{name} in {}, moved by {change:e}: {kl:e}", T::NAME);
            }
        }
    }
    sweep::<f32>();
    sweep::<f64>();
}

#[test]
fn a_divergence_is_flat_and_has_the_fisher_curvature_where_its_sides_meet() -> Result<()> {
    let (coin, trigamma_2) = (0.25, std::f64::consts::PI.powi(2) / 6.0 - 1.0);
    // The Fisher information in the first parameter.
    let cases: [(&str, &[f64], f64); 14] = [
        ("Normal", &[0.3, 2.0], 0.25),
        ("Laplace", &[0.3, 2.0], 0.25),
        ("Cauchy", &[0.3, 2.0], 0.125),
        ("Gumbel", &[0.3, 2.0], 0.25),
        ("Weibull", &[2.0, 3.0], 2.25),
        ("Exponential", &[2.0], 0.25),
        ("Poisson", &[2.0], 0.5),
        ("Gamma", &[2.0, 3.0], trigamma_2),
        ("Beta", &[20.0, 1.0], 1.0 / 400.0),
        ("Dirichlet", &[2.0, 1.0, 1.0], 1.0 / 4.0 + 1.0 / 9.0),
        ("ContinuousBernoulli", &[0.0], 1.0 / 12.0),
        ("Bernoulli", &[0.0], coin),
        ("Geometric", &[0.0], 0.5),
        ("Categorical", &[0.0], 2.0 / 3.0),
    ];
    for ((name, at, information), side) in cases.into_iter().flat_map(|case| [(case, 0), (case, 1)])
    {
        let t = Tape::new(0);
        let sides = [t.param("p", at), t.constant(at)].map(|p| family(name, p));
        t.cost(t.kl(sides[side], sides[1 - side]));
        let hessian = t.hessian()?;
        assert!(hessian.gradients().is_unbiased(), "{name}");
        println!("{name}");
        hessian.gradients()["p"]
            .to_vec()
            .iter()
            .for_each(|&slope| assert_within(slope, 0.0, 1e-14));
        assert_within(hessian.get("p", "p")?.to_vec()[0], information, 1e-12);
    }
    Ok(())
}

fn truncated<'t>(p: &[Var<'t>]) -> Dist<'t> {
    TruncatedNormal::new(p[0], p[1], p[2], p[3])
}

#[test]
fn a_truncated_normal_keeps_its_digits_on_intervals_that_are_narrow_or_far_out() {
    let compute = |name: &str, inputs: &[f64]| {
        let mut t = Tape::new(0);
        if name == "draw" {
            t.set_controls(Controls::new().fix("x", inputs[4]));
        }
        let p = each(t.param("p", inputs));
        t.cost(match name {
            "mean" => t.mean(truncated(&p)),
            "variance" => t.variance(truncated(&p)),
            "entropy" => t.entropy(truncated(&p)),
            "log_prob" => truncated(&p).log_prob(p[4]),
            "cdf" => truncated(&p).cdf(p[4]),
            "draw" => t.sample_with("x", truncated(&p), Pathwise),
            _ => return None,
        });
        let gradients = t.backward().unwrap();
        Some([vec![gradients.cost()], gradients["p"].to_vec()].concat())
    };
    hold(250, compute);
}

/// One seed gives the same quantiles on any interval, and a flat density on `[0, 1]` shows them.
#[test]
fn truncated_normal_draws_lie_at_their_quantiles() {
    let draws = |p: [f64; 4]| {
        let t = Tape::new(0);
        numbers(t.sample("x", TruncatedNormal::new(p[0], p[1], p[2], p[3]).iid(&[1000])))
    };
    let quantiles = draws([0.0, 1e30, 0.0, 1.0]);
    // This far out the density is exponential, to within 1e-9.
    for (rate, width) in [(1e5, f64::INFINITY), (1e5, 1e-6), (1e7, 1.0), (3.0, 1e-6)] {
        let above = draws([-rate, 1.0, 0.0, width]);
        let below = draws([rate, 1.0, -width, 0.0]);
        let depth = |share: f64| -(share * (-rate * width).exp_m1()).ln_1p() / rate;
        for (i, &u) in quantiles.iter().enumerate() {
            assert_within(above[i] / depth(u), 1.0, 1e-8);
            assert_within(-below[i] / depth(1.0 - u), 1.0, 1e-8);
        }
    }
}

/// This far out, `x` is exponential with the rate `-loc`, to within 1e-9.
#[test]
fn a_truncated_normal_has_its_curvature_far_out_and_on_its_bound() -> Result<()> {
    let t = Tape::new(0);
    let (loc, high) = (t.param("loc", [-1e5, 0.0]), t.param("high", [f64::INFINITY; 2]));
    t.cost(t.mean(TruncatedNormal::new(loc, 1.0, 0.0, high)));
    let hessian = t.hessian()?;
    assert!(hessian.gradients().is_unbiased());
    // The curvature of the mean is the third cumulant.
    let (found, pi) = (hessian.get("loc", "loc")?.to_vec(), std::f64::consts::PI);
    assert_within(found[0] / 2e-15, 1.0, 1e-8);
    assert_within(found[3], (2.0 / pi).sqrt() * (4.0 / pi - 1.0), 1e-12);
    assert_eq!(hessian.get("high", "high")?.to_vec(), [0.0; 4]);
    Ok(())
}

#[test]
fn a_normal_truncated_narrowly_around_its_mode_is_uniform() {
    for low in [0.0, -3e-7, -5e-7] {
        let t = Tape::new(0);
        let q = TruncatedNormal::new(0.0, 1.0, low, low + 1e-6);
        assert_within(numbers(t.mean(q))[0], low + 5e-7, 1e-17);
        assert_within(numbers(t.variance(q))[0] * 12e12, 1.0, 1e-11);
        assert_within(numbers(t.entropy(q))[0], 1e-6f64.ln(), 1e-11);
        assert_within(numbers(q.log_prob(t.constant(1e-7)))[0], 1e6f64.ln(), 1e-11);
    }
}
