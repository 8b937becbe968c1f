//! Tails, quantiles and the composite families, with their slopes, against a table from mpmath.

use stochgrad::Dist;
use stochgrad::prelude::*;

use crate::{each, numbers, rows, value_and_slopes};

const TABLE: &str = include_str!("../oracle/families.csv");

/// The distribution that a row names, and the value that it is asked about.
fn subject<'t>(name: &str, inputs: Var<'t>) -> (Dist<'t>, Var<'t>) {
    let p = each(inputs);
    let (last, part) = (p[p.len() - 1], |start: usize, end: usize| inputs.slice(0, start..end));
    let chain = |emissions| {
        let moves = part(3, 12).reshape(&[3, 3]);
        (HiddenMarkov::logits(p.len() - 15, part(0, 3), moves, emissions), part(15, p.len()))
    };
    let dist = match name {
        "Normal" => Normal::new(p[0], p[1]),
        "LogNormal" => LogNormal::new(p[0], p[1]),
        "HalfNormal" => HalfNormal::new(p[0]),
        "Laplace" => Laplace::new(p[0], p[1]),
        "Logistic" => Logistic::new(p[0], p[1]),
        "Gumbel" => Gumbel::new(p[0], p[1]),
        "Cauchy" => Cauchy::new(p[0], p[1]),
        "HalfCauchy" => HalfCauchy::new(p[0]),
        "Uniform" => Uniform::new(p[0], p[1]),
        "Exponential" => Exponential::new(p[0]),
        "Weibull" => Weibull::new(p[0], p[1]),
        "ContinuousBernoulli" => ContinuousBernoulli::logits(p[0]),
        "RelaxedBernoulli" => RelaxedBernoulli::logits(p[0], p[1]),
        "Gamma" => Gamma::new(p[0], p[1]),
        "flipped Gamma" => Gamma::new(p[0], 1.0).affine(p[1], -2.0),
        "Beta" => Beta::new(p[0], p[1]),
        "StudentT" => StudentT::new(p[0], p[1], p[2]),
        "VonMises" => VonMises::new(p[0], p[1]),
        "TruncatedNormal" => TruncatedNormal::new(p[0], p[1], p[2], p[3]),
        "NormalMixture" => NormalMixture::new(part(0, 2), part(2, 4), part(4, 6)),
        "Bernoulli" => Bernoulli::logits(p[0]),
        "Categorical" => Categorical::logits(part(0, 4)),
        "Geometric" => Geometric::logits(p[0]),
        "Poisson" => Poisson::new(p[0]),
        "Binomial" => Binomial::from_logits(p[1], p[0]),
        "NegativeBinomial" => NegativeBinomial::logits(p[0], p[1]),
        "Mixture of Normal" => Mixture::logits(part(0, 2), Normal::new(part(2, 4), part(4, 6))),
        "Mixture of Gamma" => Mixture::logits(part(0, 2), Gamma::new(part(2, 4), 1.0)),
        "Mixture of Poisson" => Mixture::logits(part(0, 2), Poisson::new(part(2, 4))),
        "Mixture of Exponential" => Mixture::logits(part(0, 10), Exponential::new(part(10, 20))),
        "ZeroInflated of Poisson" => ZeroInflated::logits(p[0], Poisson::new(p[1])),
        "ZeroInflated of Exponential" => ZeroInflated::logits(p[0], Exponential::new(p[1])),
        "HiddenMarkov of Normal" => return chain(Normal::new(part(12, 15), 1.0)),
        "HiddenMarkov of Poisson" => return chain(Poisson::new(part(12, 15))),
        "PlackettLuce" => return (PlackettLuce::logits(p.len() - 5, part(0, 5)), part(5, p.len())),
        "Multinomial" => {
            let x = part(p.len() / 2, p.len());
            return (Multinomial::logits(x.sum(), part(0, p.len() / 2)), x);
        }
        "Subsample" => {
            let [rows, size] = [0, 1].map(|i| numbers(p[i])[0] as usize);
            let x: Vec<f64> = (0..size).map(|row| row as f64).collect();
            return (Subsample::new(rows, size), inputs.constant(x));
        }
        _ => panic!("an unknown distribution, {name}"),
    };
    (dist, last)
}

type Question<'a> = &'a dyn for<'t> Fn(Dist<'t>, Var<'t>) -> Var<'t>;

/// What is wrong with the answer to a `question`, if it is not within 1e-8 of the `wanted` value and
/// slopes, or within this `rounding`. A slope that all but vanishes beside the others is held to theirs.
fn misses(
    name: &str,
    inputs: &[f64],
    wanted: &[f64],
    rounding: f64,
    question: Question,
) -> Vec<String> {
    // An input that has no slope in the table is data.
    let (live, data) = inputs.split_at(wanted.len() - 1);
    let found = value_and_slopes(live, |t, live| {
        let parts = [live, t.constant(data)];
        let (dist, x) = subject(name, t.concat(0, &parts));
        question(dist, x)
    });
    let size = |i: usize| if live[i] == 0.0 || live[i].is_infinite() { 1.0 } else { live[i].abs() };
    let largest = (0..live.len()).map(|i| (wanted[i + 1] * size(i)).abs()).fold(0.0, f64::max);
    let miss = |(column, (got, want)): (usize, (&f64, &f64))| {
        let floor = column.checked_sub(1).map_or(0.0, |i| 1e-5 * largest / size(i));
        let is_near = got == want
            || (got - want).abs() <= (1e-8 * want.abs().max(floor)).max(rounding).max(1e-138);
        (!is_near).then(|| format!("{name}{inputs:?}, column {column}: got {got:e}, want {want:e}"))
    };
    found.iter().zip(wanted).enumerate().filter_map(miss).collect()
}

/// Holds each row of this function, of which there are at least so many.
fn hold(function: &str, least_rows: usize, check: impl Fn(&str, &[f64], &[f64]) -> Vec<String>) {
    let own = |(name, inputs, wanted): (&str, Vec<f64>, Vec<f64>)| {
        Some(check(name.strip_prefix(function)?.strip_prefix(": ")?, &inputs, &wanted))
    };
    let found: Vec<_> = rows(TABLE).filter_map(own).collect();
    let misses = found.concat();
    assert!(
        misses.is_empty() && found.len() >= least_rows,
        "{} rows\n{}",
        found.len(),
        misses.join("\n")
    );
}

#[test]
fn log_probs_match_the_table() {
    hold("log_prob", 100, |name, inputs, wanted| {
        misses(name, inputs, wanted, 1e-20, &|q, x| q.log_prob(x))
    });
}

/// The table has the first component of a mixture, and state 1 at step 1 of a chain.
#[test]
fn posteriors_match_the_table() {
    hold("posterior", 20, |name, inputs, wanted| {
        misses(name, inputs, wanted, 1e-15 * wanted[0], &|q, x| match q.event_rank() {
            0 => q.posterior(x).at(0),
            _ => q.posterior(x).at(1).at(1),
        })
    });
}

#[test]
fn both_tails_match_the_table() {
    hold("log_cdf", 340, |name, inputs, wanted| {
        misses(name, inputs, wanted, 0.0, &|q, x| q.log_cdf(x))
    });
    hold("log_survival", 340, |name, inputs, wanted| {
        misses(name, inputs, wanted, 0.0, &|q, x| q.log_survival(x))
    });
}

/// Each quantile is asked for at the level of a row, by its smaller tail. It must be that row's `x`, and
/// move so that the tail stays as it is.
#[test]
fn quantiles_invert_the_table() {
    for (function, sign) in [("log_cdf", 1.0), ("log_survival", -1.0)] {
        hold(function, 340, |name, inputs, tail| {
            let logit = sign * (tail[0] - (-tail[0].exp()).ln_1p());
            let (x, in_x) = (inputs[inputs.len() - 1], tail[tail.len() - 1]);
            let is_discrete = tail.len() <= inputs.len();
            // The 13 digits of the table must tell `x` to 1e-9, and a count from the next one.
            let is_told = if is_discrete { x < 1e9 } else { (in_x * x / tail[0]).abs() > 1e-3 };
            if tail[0] > -2f64.ln() || !is_told {
                return Vec::new();
            }
            let logit = if is_discrete { logit - 1e-9 * logit.abs() } else { logit };
            let slope = |slope: &f64| if is_discrete { 0.0 } else { -slope / in_x };
            let mut wanted: Vec<f64> = [x].into_iter().chain(tail[1..].iter().map(slope)).collect();
            // So near to 1, the next float has other slopes.
            wanted.truncate(if 0.999 < x && x < 1.0 { 1 } else { inputs.len() });
            misses(name, inputs, &wanted, 0.0, &|q, x| q.quantile(x.constant(logit).sigmoid()))
        });
    }
}
