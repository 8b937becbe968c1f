//! Gradients that were computed without a tape.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Check, Method, Verdict};

use crate::assert_passes;
use crate::generated::Stream;

fn point() -> Params {
    Params::new().with("mu", [0.5, -1.0]).with("sigma", 0.05)
}

/// `Σ z²`, with `z ~ N(mu, sigma)`.
fn cost(p: &Params, seed: u64) -> Result<f64> {
    let (sigma, mut noise) = (p["sigma"].item()?, Stream(seed));
    if sigma <= 0.0 {
        return Err(Error::new(ErrorKind::Domain, "sigma is not positive"));
    }
    Ok(p["mu"].as_slice().iter().map(|mu| (mu + sigma * noise.normal()).powi(2)).sum())
}

fn pathwise(p: &Params, seed: u64) -> Result<Params> {
    let (sigma, mut noise) = (p["sigma"].item()?, Stream(seed));
    let e = [noise.normal(), noise.normal()];
    let slopes = [0, 1].map(|i| 2.0 * (p["mu"].as_slice()[i] + sigma * e[i]));
    Ok(Params::new().with("mu", slopes).with("sigma", slopes[0] * e[0] + slopes[1] * e[1]))
}

#[test]
fn a_right_gradient_passes_and_the_true_slopes_are_found() {
    let findings = assert_passes(Check::external(cost, pathwise, point()).run(), Method::Sampling);
    // The sides share their noise, so each alone has a standard error of up to √5 · 2 / √n.
    let slack = 4.5 * 20.0_f64.sqrt() / (findings.draws() as f64).sqrt();
    for (entry, slope) in findings.entries()[1..].iter().zip([1.0, -2.0, 0.2]) {
        assert!((entry.truth() - slope).abs() < slack, "{findings}");
    }
}

#[test]
fn a_wrong_element_fails_by_name_and_no_cause_is_made_up() {
    let gradient = |p: &Params, seed| {
        let mut gradient = pathwise(p, seed)?;
        gradient.get_mut("mu").unwrap().as_mut_slice()[1] *= 1.03;
        Ok(gradient)
    };
    let findings = Check::external(cost, gradient, point()).run().unwrap();
    assert!(findings.to_string().starts_with("Fail"), "{findings}");
    assert!(findings.to_string().contains("d/dmu[1] is -2.0"), "{findings}");
    assert_eq!(findings.suspects().count(), 0);
}

#[test]
fn a_score_passes_for_a_coin_and_a_straight_through_gradient_fails() {
    let chance = |p: &Params<f32>| 1.0 / (1.0 + (-f64::from(p["a"].as_slice()[0])).exp());
    let coin = |p: &Params<f32>, seed| f64::from(Stream(seed).uniform() < chance(p));
    let verdict = |slope: fn(f64, f64) -> f64| {
        let cost = |p: &Params<f32>, seed| Ok(coin(p, seed).powi(3));
        let gradient =
            |p: &Params<f32>, seed| Ok(Params::new().with("a", slope(coin(p, seed), chance(p))));
        let check = Check::external(cost, gradient, Params::new().with("a", -1.5));
        check.tolerance(0.1).run().unwrap().verdict()
    };
    assert_eq!(verdict(|b, p| b.powi(3) * (b - p)), Verdict::Pass);
    assert_eq!(verdict(|b, p| 3.0 * b * b * p * (1.0 - p)), Verdict::Fail);
}

#[test]
fn a_cost_without_noise_passes_though_a_parameter_is_unused() {
    let cost = |p: &Params, _| Ok(p["x"].item()?.exp());
    let gradient = |p: &Params, _| Ok(Params::new().with("x", p["x"].item()?.exp()).with("y", 0.0));
    let params = Params::new().with("x", 0.7).with("y", 2.0);
    assert_passes(Check::external(cost, gradient, params).run(), Method::Sampling);
}

#[test]
fn an_error_from_either_function_comes_out_as_itself() {
    for kind in [ErrorKind::Usage, ErrorKind::Limit, ErrorKind::Unsupported] {
        let own = Error::new(kind, "the device is lost");
        for last in [0, 10, 100, 3000] {
            let calls = AtomicU64::new(0);
            let call =
                || if calls.fetch_add(1, Relaxed) == last { Err(own.clone()) } else { Ok(()) };
            let of_cost = Check::external(|p, s| call().and(cost(p, s)), pathwise, point()).run();
            calls.store(0, Relaxed);
            let of_gradient =
                Check::external(cost, |p, s| call().and(pathwise(p, s)), point()).run();
            for error in [of_cost.unwrap_err(), of_gradient.unwrap_err()] {
                assert_eq!((error.kind(), error.to_string()), (kind, own.to_string()));
            }
        }
    }
    let outside = Check::external(cost, pathwise, point().with("sigma", -1.0)).run().unwrap_err();
    assert_eq!(outside.message(), "sigma is not positive");
}

#[test]
fn a_gradient_that_is_not_like_the_parameters_is_an_error() {
    let cases = [
        (Params::new().with("mu", [0.0, 0.0]), "nothing for `sigma`"),
        (point().with("mu", [[0.0, 0.0]]), "shape [1, 2] for `mu`; expected [2]"),
        (point().with("tau", 0.0), "`tau`; expected only the parameters [`mu`, `sigma`]"),
    ];
    for (gradient, message) in cases {
        let error = Check::external(cost, |_, _| Ok(gradient.clone()), point()).run().unwrap_err();
        assert!(error.message().contains(message), "{error}");
        assert!(error.location().file().ends_with("check/external.rs"), "{error}");
        assert!(!error.location().file().contains("src"), "{error}");
    }
}

#[test]
fn a_cost_that_ignores_its_seed_is_an_error() {
    let calls = AtomicU64::new(0);
    let unseeded = |p: &Params, _| cost(p, calls.fetch_add(1, Relaxed));
    let error = Check::external(unseeded, pathwise, point()).run().unwrap_err();
    assert!(error.message().contains("expected all its noise to come from the seed"), "{error}");
}

#[test]
fn a_gradient_that_is_not_finite_fails_and_no_parameter_is_no_pass() {
    let broken = |p: &Params, seed| Ok(pathwise(p, seed)?.with("sigma", f64::NAN));
    crate::assert_fails(Check::external(cost, broken, point()).run(), "d/dsigma is NaN");
    let empty = Check::external(|_: &Params, _| Ok(1.0), |_, _| Ok(Params::new()), Params::new());
    assert_eq!(empty.run().unwrap().verdict(), Verdict::Inconclusive);
}
