use stochgrad::extend::*;
use stochgrad_lab::{Check, Method, Verdict};

use crate::planted::{Coin, Cube, HalfNormal};
use crate::{assert_fails, assert_passes};

fn mixed(t: &Tape) -> Result<()> {
    let x = t.sample("x", Normal::new(t.param("m", 0.4), t.param("s", 0.9)));
    let b = t.sample("b", Bernoulli::logits(t.param("w", 1.5) * x));
    t.cost(3.0 * b + b * x + x.square());
    Ok(())
}

/// A model of one site, with one parameter.
fn one_site(
    theta: f64,
    dist: for<'t> fn(Var<'t>) -> Dist<'t>,
    cost: for<'t> fn(Var<'t>) -> Var<'t>,
) -> Check<impl Fn(&Tape) -> Result<()> + Sync> {
    Check::new(move |t: &Tape| Ok(t.cost(cost(t.sample("x", dist(t.param("theta", theta)))))))
}

#[test]
fn a_mixed_model_passes_by_each_method_and_finds_the_true_derivatives() {
    let exact = assert_passes(Check::new(mixed).order(2).run(), Method::Quadrature);
    let sampled =
        assert_passes(Check::new(mixed).max_runs(0).tolerance(0.05).run(), Method::Sampling);
    let truth = [
        3.25865886358,
        2.27049819184,
        2.01609605492,
        0.215302492998,
        2.24010672769,
        -0.471590335748,
    ];
    for findings in [&exact, &sampled] {
        for (entry, truth) in findings.entries().iter().zip(truth).skip(1) {
            assert!((entry.truth() - truth).abs() < entry.margin(), "{findings}");
        }
    }
    assert!(exact.resolution() < 1e-4 && sampled.resolution() < 0.05 * 2.4, "{exact}{sampled}");
}

#[test]
fn a_parameter_of_a_rare_branch_is_checked_too() {
    let model = |error| {
        Check::new(move |t: &Tape| {
            if t.sample("b", Bernoulli::logits(t.param("a", -6.0))).item()? == 1.0 {
                t.cost(t.param("w", 3.0).apply(Cube(error), &[]));
            }
            Ok(())
        })
    };
    assert_eq!(assert_passes(model(1.0).order(2).run(), Method::Enumeration).entries().len(), 7);
    assert_fails(model(1.001).run(), "`cube`");
    assert_fails(model(2.0).max_runs(0).run(), "`cube`");
}

#[test]
fn an_infinite_support_is_summed() {
    let check = one_site(1.1, |t| Poisson::new(t.exp()), |n| (n - 2.0).square() + n.cos()).order(2);
    let findings = assert_passes(check.run(), Method::Enumeration);
    assert!((findings.entries()[2].estimate() - 28.9371283290).abs() < 1e-9);
}

#[test]
fn quadrature_serves_poles_jumps_kinks_and_moving_supports() {
    let passes = |findings| assert_passes(findings, Method::Quadrature);
    passes(one_site(0.7, |k| Gamma::new(k, 1.3), |g| g.square() + g.ln()).run());
    passes(one_site(0.8, |b| Beta::new(2.5, b), |y| y.square()).run());
    passes(one_site(0.8, |m| Normal::new(m, 0.4), |y| y.floor()).order(2).run());
    passes(one_site(0.3, |m| Normal::new(m, 0.8), |x| x.relu()).order(2).run());
    passes(one_site(1.5, |t| Uniform::new(0.0, t), |x| x.square()).order(2).run());
    passes(one_site(0.3, |m| Cauchy::new(m, 1.0), |x| x.tanh()).run());
    passes(one_site(1e-4, |s| Normal::new(0.0, s), |x| x.gt(1e-4)).run());
    passes(one_site(0.3, |m| Normal::new(m, 1.0).iid(&[2]), |x| x.prod().sin() + x.sum()).run());
}

#[test]
fn a_thousandth_is_caught_through_a_sample() {
    assert_fails(
        one_site(0.5, |m| Normal::new(m, 1.0), |x| x.apply(Cube(1.001), &[])).run(),
        "`cube`",
    );
}

#[test]
fn what_quadrature_cannot_settle_raises_no_alarm() {
    let checks = [
        one_site(0.05, |a| Beta::new(a, 0.05), |y| y),
        one_site(0.002, |k| Gamma::new(k, 1.0), |g| g),
        one_site(0.3, |m| Normal::new(m, 1.0), |x| x.gt(0.5) * x.lt(0.52)),
        one_site(0.3, |m| Normal::new(m, 1.0), |x| (50.0 * x).floor()),
        one_site(0.3, |m| Normal::new(m, 1.0).iid(&[2]), |x| x.norm().lt(1.0)),
    ];
    for check in checks {
        let findings = check.max_draws(50_000).run().unwrap();
        assert_ne!(findings.verdict(), Verdict::Fail, "{findings}");
    }
}

#[test]
fn a_rejection_sampler_passes_though_its_draws_jump() {
    let right = one_site(0.9, |s| Dist::new(&HalfNormal::Right, &[s.into()]), |x| x.square());
    assert_passes(right.run(), Method::Quadrature);
    assert_passes(right.max_runs(0).tolerance(0.05).run(), Method::Sampling);
    let naive = one_site(0.9, |s| Dist::new(&HalfNormal::NaivePath, &[s.into()]), |x| x.square());
    assert_fails(naive.run(), "site `x`");
}

#[test]
fn a_sampler_that_disagrees_with_its_density_fails_by_name() {
    let wide = one_site(0.9, |s| Dist::new(&HalfNormal::TooWide, &[s.into()]), |x| x.square());
    assert_fails(wide.run(), "the sampler of site `x` (HalfNormal) disagrees");
    let eager = one_site(
        0.0,
        |l| Dist::new(&Coin { eager: 0.02, is_normalised: true }, &[l.into()]),
        |b| b,
    );
    assert_fails(eager.run(), "the sampler of site `x` (Coin) disagrees");
}

#[test]
fn estimators_with_draws_or_memory_of_their_own_pass() {
    let coin = || one_site(-1.0, |a| Bernoulli::logits(a), |b| (b - 0.45).square());
    assert_passes(coin().estimator("x", LeaveOneOut::new(3)).run(), Method::Enumeration);
    assert_passes(coin().estimator("x", Score.moving_average(0.9)).run(), Method::Enumeration);
    assert_passes(coin().estimator("x", Rebar::new(0.5)).run(), Method::Quadrature);
}

#[test]
fn the_parameters_of_a_learned_baseline_are_left_out() {
    let model = |t: &Tape| {
        let b = t.sample("b", Bernoulli::logits(t.param("a", -1.0)));
        t.learned_baseline(b, t.param("critic", 0.1), "critic");
        t.cost(5.0 + 3.0 * b);
        Ok(())
    };
    assert_eq!(assert_passes(Check::new(model).run(), Method::Enumeration).entries().len(), 2);
}

#[test]
fn an_estimator_that_needs_its_noise_is_sampled_against_the_exact_truth() {
    let check = one_site(1.0, |m| Normal::new(m, 0.5), |x| x.exp()).estimator("x", Antithetic);
    let findings = assert_passes(check.run(), Method::Sampling);
    assert!((findings.entries()[1].truth() - 1.125_f64.exp()).abs() < 1e-7);
    assert!(findings.to_string().contains("only the estimator was sampled"), "{findings}");
}

#[test]
fn a_model_that_is_too_large_to_enumerate_is_sampled_and_says_so() {
    let check = one_site(0.3, |a| Bernoulli::logits(a).iid(&[64]), |b| b.sum());
    let findings = assert_passes(check.run(), Method::Sampling);
    assert!(findings.to_string().contains("Not exact: the outcomes take more than"), "{findings}");
}

#[test]
fn a_noisy_model_on_a_small_budget_is_inconclusive_and_says_what_would_settle_it() {
    let noisy = || {
        one_site(0.3, |a| Bernoulli::logits(a), |b| (b + 1.0).square()).max_runs(0).tolerance(0.1)
    };
    let findings = noisy().max_draws(500).run().unwrap();
    assert_eq!((findings.verdict(), findings.draws()), (Verdict::Inconclusive, 500));
    assert!(findings.expect_pass().is_err());
    let needed = findings.draws_needed().unwrap();
    let settled = assert_passes(noisy().max_draws(needed).run(), Method::Sampling);
    assert!(settled.draws() > needed / 16, "{findings}{settled}");
    assert_eq!(noisy().max_draws(0).run().unwrap().verdict(), Verdict::Inconclusive);
}

#[test]
fn a_cost_that_is_sometimes_nan_fails_by_each_method() {
    let check = one_site(3.0, |m| Normal::new(m, 1.0), |x| x.ln());
    assert_fails(check.run(), "`ln`");
    assert_fails(check.max_runs(0).run(), "`ln`");
}

#[test]
fn a_model_that_never_ends_or_that_the_engine_refuses_is_an_error() {
    let endless = |t: &Tape| loop {
        t.sample("b", Bernoulli::logits(t.param("a", 0.0))).item()?;
    };
    let error = Check::new(endless).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.message().contains("2000000 nodes"), "{error}");
    let jump = one_site(0.0, |m| Normal::new(m, 1.0), |x| x.floor()).estimator("x", Pathwise);
    assert_eq!(jump.run().unwrap_err().kind(), ErrorKind::Bias);
}

#[test]
fn false_alarms_over_a_thousand_seeds_stay_within_the_stated_rate() {
    let models = [
        || one_site(0.3, |m| Normal::new(m, 1.0), |x| x.gt(2.5) + x.exp()),
        || one_site(-7.0, |a| Bernoulli::logits(a), |b| 100.0 - 90.0 * b),
    ];
    for model in models {
        let fails = |&seed: &u64| {
            let check = model().seed(seed).max_runs(0).max_draws(300);
            check.run().unwrap().verdict() == Verdict::Fail
        };
        // At a rate of 0.001, four or more have a probability of 2%.
        assert!((0..1000).filter(fails).count() <= 3);
    }
}
