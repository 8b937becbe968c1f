//! Costs whose differences mislead: waves that fit a step, features narrower than one, and rare events.

use std::f64::consts::{PI, TAU};

use stochgrad::prelude::*;
use stochgrad_lab::{Check, Findings, Method, Verdict};

use crate::planted::held;
use crate::{assert_fails, assert_passes};

type Cost<T = f64> = for<'t> fn(Var<'t, T>) -> Var<'t, T>;

/// The cost of `count` draws from `N(m, sd)`. Three are sampled, and one is integrated.
fn normal<T: Float>(
    count: usize,
    (m, sd): (f64, f64),
    cost: Cost<T>,
) -> Check<impl Fn(&Tape<T>) -> Result<()> + Sync, T> {
    Check::of(move |t: &Tape<T>| {
        Ok(t.cost(cost(t.sample("z", Normal::new(t.param("m", m), sd).iid(&[count])))))
    })
}

fn forced() -> Controls {
    Controls::new().force_pathwise("z")
}

#[track_caller]
fn assert_slope(findings: &Findings, slope: f64) {
    let entry = &findings.entries()[1];
    assert!((entry.truth() - slope).abs() <= entry.margin(), "expected {slope}: {findings}");
}

fn density(x: f64) -> f64 {
    (-x * x / 2.0).exp() / TAU.sqrt()
}

#[test]
fn a_wave_whose_period_is_a_power_of_two_passes() {
    let slope = TAU * (0.2 * PI).cos() * (-0.02 * PI * PI).exp();
    for (count, method) in [(3, Method::Sampling), (1, Method::Quadrature)] {
        for m in [10.1, 1e6 + 0.1] {
            let findings =
                assert_passes(normal::<f64>(count, (m, 0.1), |z| (TAU * z).sin()).run(), method);
            assert_slope(&findings, count as f64 * slope);
        }
    }
    let wave = |z| normal::<f32>(3, (z, 0.1), |z| (TAU * z).sin());
    assert_passes(wave(10.1).run(), Method::Sampling);
    assert_passes(
        normal::<f64>(3, (10.1, 0.1), |z| (TAU * z).sin()).order(2).tolerance(0.1).run(),
        Method::Sampling,
    );
}

#[test]
fn a_fast_wave_in_the_parameter_passes_beside_noise_and_beside_jumps() {
    for (frequency, has_jumps) in [(50.0, false), (5000.0, false), (50.0, true)] {
        let model = |t: &Tape| {
            let x = t.param("x", 0.3);
            t.cost(
                (frequency * x).sin() + t.sample("z", Normal::new(x, 0.1).iid(&[3])).square().sum(),
            );
            if has_jumps {
                t.cost(t.sample("b", Bernoulli::logits(x - 0.3)));
            }
            Ok(())
        };
        let slope = frequency * (0.3 * frequency).cos() + 1.8 + 0.25 * f64::from(has_jumps);
        assert_slope(&assert_passes(Check::new(model).run(), Method::Sampling), slope);
    }
}

#[test]
fn an_odd_bump_far_from_the_origin_passes_and_its_loss_fails() {
    fn bump(z: Var<'_>) -> Var<'_> {
        (z - 100.0) * (-(z - 100.0).square() / 2.0).exp()
    }
    for (count, method) in [(3, Method::Sampling), (1, Method::Quadrature)] {
        let findings = assert_passes(normal(count, (100.0, 0.5), bump).run(), method);
        assert_slope(&findings, count as f64 / 1.25_f64.powf(1.5));
        let cut = normal::<f64>(count, (100.0, 0.5), |z| bump(z.stop_gradient()));
        assert_fails(cut.estimator("z", Pathwise).run(), "cut");
    }
}

#[test]
fn a_bump_without_draws_is_found_at_any_width() {
    for (center, width) in [(100.0, 1e-3), (1e6, 1.0), (0.0, 1e-6), (1e3, 1e-6)] {
        let check = |is_cut: bool| {
            Check::new(move |t: &Tape| {
                let x = t.param("x", center);
                let d = (if is_cut { x.stop_gradient() } else { x } - center) / width;
                Ok(t.cost(d * (-d.square() / 2.0).exp()))
            })
        };
        assert_slope(&assert_passes(check(false).run(), Method::Differences), 1.0 / width);
        assert_fails(check(true).run(), "cut");
    }
}

#[test]
fn a_path_across_a_square_wave_fails() {
    let square: Cost = |z| (z - z.floor()).lt(0.5);
    // The density where the wave rises, less that where it falls.
    let edge =
        |k: i32| (density((f64::from(k) - 0.1) / 0.1) - density((f64::from(k) + 0.4) / 0.1)) / 0.1;
    for count in [3, 1] {
        let findings =
            assert_fails(normal(count, (10.1, 0.1), square).controls(forced()).run(), "forced");
        assert_slope(&findings, count as f64 * (-1..=1).map(edge).sum::<f64>());
    }
    let narrow = normal::<f32>(3, (10.1, 0.1), |z| (z - z.floor()).lt(0.5));
    assert_fails(narrow.controls(forced()).run(), "forced");
}

#[test]
fn a_path_across_a_window_that_few_draws_reach_fails() {
    for count in [3, 1] {
        let check = normal::<f64>(count, (2020.0, 1.0), |z| z.gt(2023.0) * z.lt(2026.0));
        let findings = assert_fails(check.controls(forced()).run(), "forced");
        assert_slope(&findings, count as f64 * (density(3.0) - density(6.0)));
    }
}

#[test]
fn a_window_between_the_nodes_of_quadrature_is_found() {
    let check = normal::<f64>(1, (0.3, 1.0), |z| z + 100.0 * z.gt(1.11) * z.lt(1.13));
    let findings = assert_fails(check.controls(forced()).run(), "forced");
    assert_slope(&findings, 1.0 + 100.0 * (density(0.81) - density(0.83)));
}

#[test]
fn a_jump_in_a_very_wide_draw_is_seen_beside_a_trend() {
    let check = normal::<f64>(3, (0.0, 1e6), |z| z + 1e6 * z.gt(0.0));
    let findings = assert_fails(check.controls(forced()).run(), "forced");
    assert_slope(&findings, 3.0 * (1.0 + density(0.0)));
}

#[test]
fn a_payoff_that_has_not_been_drawn_convicts_nothing() {
    let costs: [Cost; 2] = [|z| (z - 3.5).relu(), |z| z + 100.0 * (z - 3.5).relu()];
    for (cost, seed) in costs.into_iter().flat_map(|cost| (0..4).map(move |seed| (cost, seed))) {
        let check = normal(1, (0.0, 1.0), cost).estimator("z", Antithetic).max_draws(5000);
        let findings = check.seed(seed).run().unwrap();
        assert_ne!(findings.verdict(), Verdict::Fail, "{findings}");
    }
    let blind = normal::<f64>(1, (0.0, 1.0), |z| z + held(z).relu());
    assert_fails(blind.estimator("z", Antithetic).max_draws(5000).run(), "");
}

#[test]
fn draws_in_which_nothing_happened_are_no_pass() {
    let check = normal::<f64>(3, (0.0, 1.0), |z| 1e9 * z.gt(5.5) * z.lt(5.5001)).controls(forced());
    let findings = check.max_draws(5000).run().unwrap();
    assert_eq!(findings.verdict(), Verdict::Inconclusive, "{findings}");
}

#[test]
fn a_large_entry_does_not_excuse_a_small_one_that_is_plainly_wrong() {
    for large in [1e3, 1e6] {
        let model = |t: &Tape| {
            let z = t.sample("z", Normal::new(t.param("m", 0.3), 1.0).iid(&[3]));
            Ok(t.cost((z / z.abs()).sum() + large * t.param("w", 1.0)))
        };
        let findings = Check::new(model).controls(forced()).run().unwrap();
        assert_eq!(findings.verdict(), Verdict::Fail, "{findings}");
        assert_slope(&findings, 6.0 * density(0.3));
        for entry in findings.entries() {
            let is_apart = (entry.estimate() - entry.truth()).abs() > entry.margin();
            assert_eq!(is_apart, entry.name() == "d/dm", "{findings}");
        }
    }
}

#[test]
fn elements_that_cannot_move_are_named_and_the_rest_are_checked() {
    let gaussian = |t: &Tape| {
        let factor = t.param("l", [[1.0, 0.0], [0.5, 0.8]]);
        Ok(t.cost(
            t.sample("z", MultivariateNormal::new(t.param("m", [0.3, -0.2]), factor)).square(),
        ))
    };
    let text =
        assert_passes(Check::new(gaussian).tolerance(0.05).run(), Method::Sampling).to_string();
    assert!(text.contains("cannot move within the model's domain: l[0, 1]."), "{text}");

    let masked = Check::new(|t: &Tape| {
        let logits = t.param("a", [0.2, f64::NEG_INFINITY, -0.4]);
        Ok(t.cost(t.sample("k", Categorical::logits(logits))))
    });
    let text = assert_passes(masked.run(), Method::Enumeration).to_string();
    assert!(text.contains("domain: a[1]."), "{text}");
    assert_passes(masked.max_runs(0).tolerance(0.1).run(), Method::Sampling);
}

#[test]
fn a_model_without_a_peek_is_not_blamed_for_one() {
    // A path crosses the jump, and the offset makes `Score` too noisy to show a cure.
    let model = |t: &Tape| {
        let z = t.sample("z", Normal::new(t.param("m", 0.3), 1.0).iid(&[3]));
        Ok(t.cost((z / z.abs()).sum() + 1e6))
    };
    let findings = Check::new(model).max_draws(10_000).run().unwrap();
    assert_eq!(findings.verdict(), Verdict::Fail, "{findings}");
    assert!(!findings.to_string().contains("peek"), "{findings}");
}

#[test]
fn a_fast_wave_in_a_minority_of_the_replicates_is_seen() {
    for (chance, frequency) in [(0.3, 300.0), (0.1, 1e5)] {
        let verdict = |is_cut: bool| {
            let check = Check::new(|t| {
                let m = t.param("m", 0.0);
                let z = t.sample("z", Normal::new(0.0, 1.0).iid(&[3])).mean();
                let wave = (m * frequency).sin() / frequency;
                let wave = if is_cut { wave.stop_gradient() } else { wave };
                Ok(t.cost(m + 0.1 * z + t.sample("b", Bernoulli::probs(chance)) * wave))
            });
            check.max_draws(50_000).run().unwrap().verdict()
        };
        assert_ne!(verdict(false), Verdict::Fail);
        assert_ne!(verdict(true), Verdict::Pass);
    }
}

#[test]
fn the_stairs_of_terms_that_cancel_are_not_taken_for_the_slope() {
    for (offset, i) in [1e7, 1e8, 1e9, 1e10].into_iter().flat_map(|c| (1..20).map(move |i| (c, i)))
    {
        let verdict = |is_cut: bool| {
            let check = Check::new(|t| {
                let m = t.param("m", 0.07 * f64::from(i));
                let square = if is_cut { m.square().stop_gradient() } else { m.square() };
                t.cost(t.sample("b", Bernoulli::logits(m)));
                Ok(t.cost((square + offset) - offset))
            });
            check.run().unwrap().verdict()
        };
        assert_ne!(verdict(false), Verdict::Fail);
        assert_eq!(verdict(true), Verdict::Fail);
    }
    let variance = Check::of(|t: &Tape<f32>| {
        let x = t.param("m", 0.5) * t.constant([-1.0, 0.0, 1.0]) + 100.0;
        Ok(t.cost(x.square().mean() - x.mean().square()))
    });
    assert_ne!(variance.run().unwrap().verdict(), Verdict::Fail);
}

#[test]
fn a_parameter_on_the_edge_of_its_domain_is_named_and_the_others_are_still_checked() {
    let findings = |slope: f64| {
        let check = Check::new(|t| {
            let (z, w) = (t.sample("z", Normal::new(0.0, 1.0).iid(&[3])), t.param("w", 1.0));
            t.cost(z.sum() + t.sample("k", Poisson::new(t.param("m", 0.0))));
            Ok(t.cost(slope * w + (1.0 - slope) * w.stop_gradient()))
        });
        check.run().unwrap()
    };
    let open = findings(1.0);
    assert!(
        open.verdict() == Verdict::Inconclusive && open.to_string().contains("for d/dm"),
        "{open}"
    );
    assert_eq!(findings(3.0).verdict(), Verdict::Fail);
}

#[test]
fn a_biased_site_that_the_wrong_parameter_cannot_reach_is_not_blamed() {
    let check = Check::new(|t| {
        let z = t.sample("z", Normal::new(t.param("a", 0.3), 1.0));
        let b = t.sample_with("b", Bernoulli::logits(t.param("w", 0.0)), StraightThrough);
        Ok(t.cost(z / z.abs() + b))
    });
    let findings = check.run().unwrap();
    assert_eq!(findings.verdict(), Verdict::Fail);
    assert!(findings.suspects().all(|cause| !cause.contains("StraightThrough")), "{findings}");
}

#[test]
fn a_loose_tolerance_does_not_let_a_step_cross_a_kink_of_the_expected_cost() {
    // The chance that an exponential draw passes `x` has a kink at 0.
    for seed in 0..4 {
        let check = Check::new(|t| {
            let shift = t.sample("b", Bernoulli::probs(0.5)) - t.param("theta", 0.3);
            Ok(t.cost(t.sample("x", Exponential::new(1.0)).gt(-shift)))
        });
        assert_ne!(
            check.max_runs(0).tolerance(0.2).seed(seed).run().unwrap().verdict(),
            Verdict::Fail
        );
    }
}
