//! CDFs and quantiles at the ends of a support, under gradients of draws, and in plans.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Check, Verdict};
use stochgrad_tests::{assert_close, assert_plan_agrees, assert_relative};

use crate::{Family, INF, assert_mean, each, numbers, value_and_slopes};

/// Families of two positive parameters, with the ends of their supports at `[0.7, 2.0]`.
const DENSITIES: [(Family, [f64; 2]); 20] = [
    (|p| Normal::new(p[0], p[1]), [-INF, INF]),
    (|p| Laplace::new(p[0], p[1]), [-INF, INF]),
    (|p| Gumbel::new(p[0], p[1]), [-INF, INF]),
    (|p| Cauchy::new(p[0], p[1]), [-INF, INF]),
    (|p| StudentT::new(3.0, p[0], p[1]), [-INF, INF]),
    (|p| LogNormal::new(p[0], p[1]), [0.0, INF]),
    (|p| Weibull::new(p[0], p[1]), [0.0, INF]),
    (|p| Gamma::new(0.7, p[0] * p[1]), [0.0, INF]),
    (|p| Exponential::new(p[0]).affine(0.0, p[1]), [0.0, INF]),
    (|p| HalfNormal::new(p[0] * p[1]), [0.0, INF]),
    (|p| HalfCauchy::new(p[0] * p[1]).affine(1.0, -1.0), [-INF, 1.0]),
    (|p| Beta::new(0.5, 6.0).affine(p[0], p[1]), [0.7, 2.7]),
    (|p| Uniform::new(p[0], p[1]), [0.7, 2.0]),
    (|p| TruncatedNormal::new(p[0], 1.0, -1.0, p[1]), [-1.0, 2.0]),
    (|p| ContinuousBernoulli::logits(p[0] * p[1]), [0.0, 1.0]),
    (|p| Logistic::new(p[0], 0.25 * p[1]).tanh(), [-1.0, 1.0]),
    (|p| VonMises::new(p[0] - 0.7, 2.0), [-std::f64::consts::PI, std::f64::consts::PI]),
    (|p| Mixture::logits(pair(p), Normal::new(pair(p), 0.5)), [-INF, INF]),
    (|p| Mixture::logits(pair(p), Gamma::new(2.0, pair(p))), [0.0, INF]),
    (|p| NormalMixture::new(pair(p), pair(p), pair(p)), [-INF, INF]),
];

const AT: [f64; 2] = [0.7, 2.0];

fn pair<'t>(p: &[Var<'t>]) -> Var<'t> {
    p[0].stack(-1, &p[1..])
}

#[test]
fn nine_scales_out_a_normal_tail_has_its_value_and_slope() {
    let found =
        value_and_slopes::<f64>(0.0, |t, m| Normal::new(m, 1.0).log_survival(t.constant(9.0)));
    assert_relative(&found, &[-43.628_149_11, 9.108_523_105], 1e-9);
}

#[test]
fn at_and_beyond_its_ends_a_cdf_is_flat_and_a_quantile_reaches_them() {
    for (index, (family, [low, high])) in DENSITIES.into_iter().enumerate() {
        println!("case {index}");
        let t = Tape::new(0);
        let q = family(&each(t.param("p", AT)));
        let (before, after) =
            (t.constant([-INF, low - 1.0, low]), t.constant([high, high + 1.0, INF]));
        assert_eq!([q.cdf(before), q.cdf(after)].map(numbers), [[0.0; 3], [1.0; 3]]);
        assert_eq!([q.log_cdf(before), q.log_survival(after)].map(numbers), [[-INF; 3]; 2]);
        assert_close(&numbers(q.quantile(t.constant([0.0, 1.0]))), &[low, high], 1e-15);
        assert!(q.cdf(t.constant(f64::NAN)).item().unwrap_err().message().contains("value = NaN"));
        t.cost(q.log_survival(before) + q.log_cdf(after) + q.cdf(before));
        assert_eq!(t.backward().unwrap()["p"].to_vec(), [0.0; 2]);
    }
}

#[test]
fn the_slope_of_a_cdf_is_the_density_and_that_of_a_quantile_its_reciprocal() {
    for (index, (family, _)) in DENSITIES.into_iter().enumerate() {
        println!("case {index}");
        let t = Tape::new(0);
        let (q, levels) = (family(&each(t.constant(AT))), [0.01, 0.5, 0.8]);
        let x = q.quantile(t.param("levels", levels));
        let density = q.log_prob(x).exp().peek().unwrap();
        let cdf = q.cdf(t.param("x", x.peek().unwrap()));
        assert_relative(&numbers(cdf), &levels, 1e-10);
        t.cost(cdf + t.constant(&density) * x);
        let gradients = t.backward().unwrap();
        assert_relative(&gradients["x"].to_vec(), density.as_slice(), 1e-9);
        assert_relative(&gradients["levels"].to_vec(), &[1.0; 3], 1e-9);
    }
}

#[test]
fn second_derivatives_pass_the_checker_and_plans_agree() {
    for (index, (family, _)) in DENSITIES.into_iter().enumerate() {
        println!("case {index}");
        let model = |t: &Tape| {
            let q = family(&each(t.param("p", AT)));
            let x = t.param("x", 0.9);
            t.cost(
                q.log_cdf(x) + 2.0 * q.log_survival(x) + q.quantile(t.param("levels", [0.2, 0.7])),
            );
            Ok(())
        };
        let findings = Check::new(model).order(2).run().unwrap();
        assert_eq!(findings.verdict(), Verdict::Pass, "{findings}");
        assert_plan_agrees(10, |t: &Tape| {
            let q = family(&each(t.param("p", AT)));
            let u = t.sample("u", Beta::new(t.param("a", 5.0), 5.0).iid(&[2]));
            t.cost(q.quantile(u) + q.cdf(u));
            Ok(())
        });
    }
}

#[test]
fn a_second_derivative_in_a_shape_is_refused() {
    let t = Tape::new(0);
    t.cost(Gamma::new(t.param("shape", 2.0), 1.0).log_cdf(t.constant(1.0)));
    let error = t.hessian().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.message().contains("first derivative"),
        "{error}"
    );
}

/// `E Φ(z) = Φ(m / √2)` for `z ~ N(m, 1)`.
#[test]
fn a_draw_keeps_its_path_through_a_cdf() -> Result<()> {
    let t = Tape::new(0);
    let z = t.sample("z", Normal::new(t.param("m", vec![1.0; 20_000]), 1.0));
    t.cost(Normal::new(0.0, 1.0).cdf(z) + 0.0 * Exponential::new(1.0).cdf(z));
    let slope = (-0.25f64).exp() / (4.0 * std::f64::consts::PI).sqrt();
    assert_mean(t.backward()?["m"].as_slice(), slope);
    assert!(t.explain()?.sites()[0].is_open());
    Ok(())
}

#[test]
fn a_draw_that_rounds_to_an_end_keeps_its_level() {
    let t = Tape::<f32>::seeded(0);
    for q in [Gamma::new(1e-4, 1.0), Beta::new(1e-3, 1e-3), Normal::new(0.0, 300.0).tanh()] {
        let levels = q.cdf(t.sample("x", q.iid(&[2000])));
        assert_mean(&numbers((levels - 0.5).square()), 1.0 / 12.0);
        assert_close(&numbers(q.cdf(q.quantile(t.constant([0.1, 0.7])))), &[0.1, 0.7], 1e-5);
    }
}

fn counts_step_at_their_masses<T: Float>(tolerance: f64) {
    let t = Tape::<T>::seeded(0);
    let halves = t.constant([0.5, 0.5]);
    let families = [
        Bernoulli::probs(0.3),
        Categorical::probs(t.constant([0.125, 0.25, 0.5, 0.125])),
        Binomial::probs(4, 0.5),
        Binomial::new(t.input("n", 3.0), 0.7),
        Poisson::new(2.5),
        Geometric::probs(0.5),
        NegativeBinomial::probs(2.5, 0.4),
        ZeroInflated::probs(0.2, Poisson::new(2.5)),
        Mixture::probs(halves, Binomial::new(t.constant([1.0, 6.0]), 0.5)),
    ];
    for q in families {
        println!("{q:?}");
        let most = numbers(q.quantile(t.constant(1.0)))[0];
        let high = q.support().unwrap().high();
        assert_eq!(most, high.number().unwrap_or_else(|| numbers(high.var().unwrap())[0]));
        let k: Vec<f64> = (0..=most.min(8.0) as u32).map(f64::from).collect();
        let x = t.constant(k.clone());
        let sums = numbers(q.log_prob(x).exp().cumsum(0));
        assert_close(&numbers(q.cdf(x)), &sums, tolerance);
        assert_close(&numbers(q.cdf(x + 0.75)), &sums, tolerance);
        assert_eq!(numbers(q.cdf(t.constant([-INF, -0.5, most, INF]))), [0.0, 0.0, 1.0, 1.0]);
        assert_eq!(numbers(q.quantile(q.cdf(x))), k);
        assert_eq!(numbers(q.quantile(t.constant(q.cdf(x).peek().unwrap()))), k);
        assert_eq!(numbers(q.quantile(q.cdf(x - 1.0) * 1.0001)), k);
    }
}

#[test]
fn a_discrete_cdf_sums_the_masses_and_its_quantile_undoes_it() {
    counts_step_at_their_masses::<f64>(1e-13);
    counts_step_at_their_masses::<f32>(1e-6);
}

#[test]
fn a_quantile_rests_on_an_atom_and_skips_a_gap() {
    let found = value_and_slopes::<f64>([0.25, 2.0], |t, p| {
        ZeroInflated::probs(p.at(0), Exponential::new(p.at(1)))
            .quantile(t.constant([0.0, 0.2, 0.625]))
    });
    let x = 2f64.ln() / 2.0;
    assert_relative(&found, &[x, -1.0 / 1.5, -x / 2.0], 1e-12);

    let t = Tape::new(0);
    let lows = t.constant([0.0, 3.0]);
    let q = Mixture::probs(t.constant([0.5, 0.5]), Uniform::new(lows, lows + 1.0));
    assert_close(&numbers(q.quantile(t.constant([0.25, 0.75]))), &[0.5, 3.5], 1e-12);
    // A path would miss the jump over the gap.
    t.cost(q.quantile(t.sample("u", Beta::new(t.param("a", 2.0), 2.0))));
    assert!(!t.explain().unwrap().sites()[0].is_open());
}

#[test]
fn a_level_outside_the_unit_interval_is_an_error_with_its_index() {
    let t = Tape::new(0);
    let error = Gamma::new(2.0, 1.0).quantile(t.constant([0.5, 1.5])).peek().unwrap_err();
    assert!(error.message().contains("level[1] = 1.5; expected from 0.0 to 1.0"), "{error}");
}

#[test]
fn a_batch_has_the_quantiles_of_its_elements() {
    let t = Tape::new(0);
    let (shapes, levels) = (t.constant([0.5, 2.0, 30.0]), t.constant([[0.1; 3], [0.9; 3]]));
    let alone = |level: f64| {
        each(shapes).into_iter().map(move |a| Gamma::new(a, 1.0).quantile(a.constant(level)))
    };
    let expected: Vec<f64> = [0.1, 0.9].into_iter().flat_map(alone).flat_map(numbers).collect();
    assert_eq!(numbers(Gamma::new(shapes, 1.0).quantile(levels)), expected);
    assert_eq!(Normal::new(0.0, 1.0).iid(&[4]).cdf(t.constant(0.0)).shape().unwrap(), [4]);
}
