//! Gradients through draws: implicit ones, second derivatives, and the choice of estimator.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_tests::{assert_relative, assert_within};

use crate::{Family, assert_mean, numbers};

const N: usize = 40_000;

/// The parameter `name`, with a copy for each of `N` draws, so that each draw has its own gradient.
fn copies<'t>(t: &'t Tape, name: &str, value: f64) -> Var<'t> {
    t.param(name, vec![value; N])
}

/// The slopes of `f` of a draw that is fixed at `x`.
fn slopes_at(
    family: Family,
    params: &[f64],
    x: f64,
    f: for<'t> fn(Var<'t>) -> Var<'t>,
) -> Vec<f64> {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().fix("x", x));
    let all = t.param("p", params);
    let p: Vec<_> = (0..params.len()).map(|index| all.at(index)).collect();
    t.cost(f(t.sample_with("x", family(&p), Pathwise)));
    t.backward().unwrap()["p"].to_vec()
}

#[test]
fn implicit_gradients_of_gamma_beta_and_dirichlet_are_unbiased() -> Result<()> {
    let t = Tape::new(0);
    let g = t.sample("g", Gamma::new(copies(&t, "k", 0.7), copies(&t, "r", 1.3)));
    let y = t.sample("y", Beta::new(copies(&t, "a", 2.5), copies(&t, "b", 0.8)));
    let c = [copies(&t, "c0", 0.6), copies(&t, "c1", 1.5), copies(&t, "c2", 3.0)];
    let d = t.sample("d", Dirichlet::new(t.stack(-1, &c))).transpose();
    let cost = g.square() + g.ln() + y.square() + 10.0 * d.at(0) * d.at(1);
    t.cost(cost);
    assert_mean(&numbers(cost), 0.127_681_670_541);
    let gradients = t.backward()?;
    let exact = [
        ("k", 4.254_167_499_89),
        ("r", -1.852_526_172_05),
        ("a", 0.092_572_313_428_8),
        ("b", -0.330_260_667_544),
        ("c0", 0.378_009_780_829),
        ("c1", 0.088_713_734_541_4),
        ("c2", -0.104_150_296_317),
    ];
    exact.into_iter().for_each(|(name, slope)| assert_mean(gradients[name].as_slice(), slope));
    assert!(t.explain()?.sites().iter().all(|site| site.is_open()));
    Ok(())
}

#[test]
fn implicit_gradients_match_mpmath_point_by_point() {
    let gammas = [
        (0.7, 0.01, 0.069_223_148_176_3),
        (0.7, 0.9, 1.413_834_480_00),
        (0.7, 6.0, 3.019_985_420_30),
        (9.0, 8.5, 0.989_866_126_126),
        (100.0, 110.0, 1.050_160_621_25),
        (0.001, 5.0, 854.229_276_965_112_5),
    ];
    for (shape, x, slope) in gammas {
        assert_relative(&slopes_at(|p| Gamma::new(p[0], 1.0), &[shape], x, |x| x), &[slope], 1e-10);
    }
    let beta: Family = |p| Beta::new(p[0], p[1]);
    assert_relative(
        &slopes_at(beta, &[2.5, 0.8], 0.6, |x| x),
        &[0.126_640_936_004, -0.316_299_673_273],
        1e-10,
    );
    let far = slopes_at(beta, &[2.0, 1e4], 0.5f64.powi(11), |x| x);
    assert_relative(&far[..1], &[1.640_610_715_578_058_4e-4], 1e-10);
    // At this rate the draw is exp(-2000) in standard units, which no float holds.
    let tiny =
        slopes_at(|p| Gamma::new(p[0], (-700f64).exp()), &[0.001], (-700f64).exp(), |x| x.ln());
    assert_relative(&tiny, &[1_999_424.428_068_189_7 - 600.0 / 0.001], 1e-10);
}

/// Each family with a path, as a function of one number.
const CLOSED: [Family; 13] = [
    |p| Normal::new(p[0], p[0]),
    |p| LogNormal::new(p[0], p[0]),
    |p| Laplace::new(p[0], p[0]),
    |p| Logistic::new(p[0], p[0]),
    |p| Gumbel::new(p[0], p[0]),
    |p| Cauchy::new(p[0], p[0]),
    |p| Uniform::new(-p[0], 2.0 * p[0]),
    |p| Exponential::new(p[0]),
    |p| Weibull::new(p[0], 2.0 * p[0]),
    |p| ContinuousBernoulli::logits(9.0 * p[0] - 6.3),
    |p| {
        MultivariateNormal::new(
            times(p[0], [1.0, 2.0]),
            times(p[0].unsqueeze(-1), [[1.0, 0.0], [0.5, 2.0]]),
        )
    },
    |p| RelaxedBernoulli::logits(p[0], p[0].square()),
    |p| RelaxedCategorical::logits(p[0], times(p[0].square(), [1.0, 2.0, 0.0])),
];
const IMPLICIT: [Family; 7] = [
    |p| Gamma::new(p[0], p[0]),
    |p| Beta::new(p[0], p[0].square()),
    |p| Dirichlet::new(times(p[0], [1.0, 2.0, 0.5])),
    |p| StudentT::new(p[0], 0.0, 1.0),
    |p| VonMises::new(0.5, p[0]),
    |p| TruncatedNormal::new(p[0], p[0], 0.0, 2.0),
    |p| {
        NormalMixture::new(
            times(p[0], [1.0, -1.0]),
            times(p[0], [1.0, 2.0]),
            times(p[0], [1.0, 0.5]),
        )
    },
];

fn times<'t>(x: Var<'t>, by: impl stochgrad::IntoTensor<f64>) -> Var<'t> {
    x.unsqueeze(-1) * x.constant(by)
}

/// The derivative of this order of each of `N` costs in its own copy of the parameter.
fn derivatives(t: &Tape, family: Family, order: usize) -> Result<Vec<f64>> {
    let p = copies(t, "p", 0.7);
    t.cost((t.sample("x", family(&[p])) + 0.3).square().tanh());
    let derivative =
        (0..order).try_fold(t.surrogate(order)?, |y, _| t.grad(y.sum(), &[p]).map(|g| g[0]))?;
    Ok(numbers(derivative))
}

fn controlled(controls: Controls) -> Tape {
    let mut t = Tape::new(0);
    t.set_controls(controls);
    t
}

/// Asserts that two estimates from the same draws have the same mean.
#[track_caller]
fn assert_agree(a: &[f64], b: &[f64]) {
    assert_mean(&a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>(), 0.0);
}

#[test]
fn a_draw_that_is_fixed_has_the_gradient_that_it_had_when_drawn() -> Result<()> {
    for (index, family) in CLOSED.into_iter().chain(IMPLICIT).enumerate() {
        let pathwise = Controls::new().estimator("x", Pathwise);
        let free = controlled(pathwise.clone());
        let drawn = derivatives(&free, family, 1)?;
        let fixed = controlled(pathwise.fix("x", free.draws()?[0].value()));
        println!("family {index}");
        assert_agree(&drawn, &derivatives(&fixed, family, 1)?);
        assert!(free.explain()?.sites()[0].is_open() && fixed.explain()?.sites()[0].is_open());
    }
    Ok(())
}

#[test]
fn closed_paths_agree_with_the_score_at_the_second_order() -> Result<()> {
    let mut refused = Vec::new();
    for family in CLOSED {
        let t = controlled(Controls::new().estimator("x", Pathwise));
        let by_path = derivatives(&t, family, 2)?;
        match derivatives(&controlled(Controls::new().estimator("x", Score)), family, 2) {
            Ok(by_score) => assert_agree(&by_path, &by_score),
            Err(_) => refused.push(t.draws()?[0].distribution().to_owned()),
        }
    }
    // One has a kink, and the other a support that moves.
    assert_eq!(refused, ["Laplace", "Uniform"]);
    Ok(())
}

#[test]
fn a_second_derivative_through_an_implicit_draw_takes_the_score_or_is_an_error() -> Result<()> {
    for family in IMPLICIT {
        let t = Tape::new(0);
        derivatives(&t, family, 2)?;
        assert!(!t.explain_order(2)?.sites()[0].is_open());
        assert!(
            derivatives(&controlled(Controls::new().estimator("x", Pathwise)), family, 2).is_err()
        );
    }
    // E[x²] = k (k + 1), which curves by 2.
    let t = Tape::new(0);
    let k = copies(&t, "k", 2.0);
    t.cost(t.sample("x", Gamma::new(k, 1.0)).square());
    let slope = t.grad(t.surrogate(2)?, &[k])?[0];
    assert_mean(&numbers(t.grad(slope.sum(), &[k])?[0]), 2.0);
    Ok(())
}

#[test]
fn a_beta_log_density_curves_rightly_in_both_of_its_forms() -> Result<()> {
    let t = Tape::new(0);
    let (a, x) = (t.param("a", [2.0, 2001.0]), t.param("x", [0.25, 0.25]));
    let log_prob = Beta::new(a, t.constant([4.0, 6001.0])).log_prob(x);
    let curves = t.grad(t.grad(log_prob.sum(), &[x])?[0].sum(), &[a, x])?;
    // The slope in x is (a - 1)/x - (b - 1)/(1 - x).
    assert_relative(&numbers(curves[0]), &[4.0, 4.0], 1e-10);
    assert_relative(&numbers(curves[1]), &[1.0, 2000.0].map(|k| -k * (16.0 + 16.0 / 3.0)), 1e-10);
    Ok(())
}

#[test]
fn scoring_a_draw_under_its_own_distribution_keeps_it_pathwise() -> Result<()> {
    for family in CLOSED.into_iter().chain(IMPLICIT) {
        let t = Tape::new(0);
        let q = family(&[t.sample("upstream", LogNormal::new(t.param("p", 0.0), 0.1))]);
        t.cost(q.log_prob(t.sample("x", q)));
        let explanation = t.explain()?;
        // A mixture is scored for the sake of its weights, whatever the cost is.
        let is_mixture = t.draws()?[1].distribution() == "NormalMixture";
        let open: Vec<_> = explanation.sites().iter().map(|site| site.is_open()).collect();
        assert_eq!(open, [true, !is_mixture], "{explanation}");
    }
    Ok(())
}

#[test]
fn the_score_serves_the_location_of_an_angle_only_if_it_is_wrapped() {
    let slopes = |family: Family| {
        let t = Tape::new(0);
        t.cost(t.sample_with("x", family(&[copies(&t, "loc", 3.0)]), Score).sin());
        t.backward()
    };
    assert_eq!(slopes(|p| VonMises::new(p[0], 2.0)).unwrap_err().kind(), ErrorKind::Bias);
    // E sin x = sin(loc) I₁(2) / I₀(2).
    let wrapped = slopes(|p| VonMises::wrapped(p[0], 2.0)).unwrap();
    assert_mean(wrapped["loc"].as_slice(), 3f64.cos() * 0.697_774_657_964_008);
}

#[test]
fn auto_scores_a_mixture_whose_weights_get_a_gradient() -> Result<()> {
    for apart in [0.5, 6.0, 1e3] {
        let t = Tape::new(0);
        let logits = times(t.param("l", vec![0.0; 40_000]), [0.0, 1.0]);
        let (loc, scale) = (t.constant([-apart, apart]), t.constant([1.0, 1.0]));
        t.cost(t.sample("x", NormalMixture::new(logits, loc, scale)));
        // E[x] = apart (2 σ(l) - 1).
        let slopes = t.backward()?["l"].to_vec();
        assert_mean(&slopes, apart / 2.0);
        assert_within(crate::mean(&slopes), apart / 2.0, 0.01 * (1.0 + apart));
    }
    let t = Tape::new(0);
    let (even, loc) = (t.constant([1.0, 1.0]), t.param("loc", [-6.0, 6.0]));
    t.cost(t.sample("x", NormalMixture::new(even, loc, even)));
    assert!(t.explain()?.sites()[0].is_open());
    Ok(())
}

#[test]
fn a_mixture_keeps_its_path_if_an_earlier_site_needs_it() -> Result<()> {
    let t = Tape::new(0);
    let b = t.sample_with("b", Bernoulli::logits(t.param("l", 0.0)), StraightThrough);
    let (logits, one) = (t.param("logits", [0.0, 0.0]), t.constant([1.0, 1.0]));
    t.cost(t.sample("x", NormalMixture::new(logits, b * one, one)));
    assert_eq!(t.explain()?.sites()[1].estimator(), "Pathwise");
    Ok(())
}
