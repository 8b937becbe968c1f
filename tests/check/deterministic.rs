use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Check, Method, Verdict};

use crate::planted::{Cube, FlatSquare};
use crate::{assert_fails, assert_passes};

type Function = for<'t> fn(Var<'t>) -> Var<'t>;

fn at(x: f64, f: Function) -> Check<impl Fn(&Tape) -> Result<()> + Sync> {
    Check::new(move |t: &Tape| Ok(t.cost(f(t.param("x", x)))))
}

fn cubes<T: Float>(t: &Tape<T>, error: f64) -> Result<()> {
    let w = t.param("w", Tensor::<f64>::new(&[2, 2], vec![0.5, -1.0, 2.0, 0.1])?.cast::<T>());
    t.cost(w.sin());
    t.cost(w.at(1).at(0).apply(Cube(error), &[]));
    Ok(())
}

#[test]
fn a_slope_that_is_off_by_a_thousandth_fails_by_element_and_op() {
    assert_passes(Check::new(|t| cubes(t, 1.0)).order(2).run(), Method::Differences);
    let text = assert_fails(Check::new(|t| cubes(t, 1.001)).run(), "`cube`").to_string();
    // 12 + cos 2, and then 0.012 more.
    assert!(text.contains("d/dw[1, 0] is 11.59585; finite differences give 11.58385"), "{text}");
    assert!(text.contains("deterministic.rs:"), "{text}");
}

#[test]
fn single_precision_gets_steps_of_its_own() {
    assert_passes(Check::of(|t: &Tape<f32>| cubes(t, 1.0)).order(2).run(), Method::Differences);
    assert_fails(Check::of(|t: &Tape<f32>| cubes(t, 1.001)).run(), "`cube`");
}

#[test]
fn a_wrong_curvature_fails_only_at_second_order() {
    assert_passes(at(0.7, |x| x.apply(FlatSquare, &[])).run(), Method::Differences);
    assert_fails(at(0.7, |x| x.apply(FlatSquare, &[])).order(2).run(), "`flat_square`");
}

#[test]
fn a_kink_raises_no_alarm_at_any_distance() {
    let kinks: [Function; 3] =
        [|x| (x - 1.0).relu(), |x| (x - 1.0).abs() + x.exp(), |x| x.square().max(x)];
    let distances = (0..=32).flat_map(|k| [-1.0, 1.0].map(|sign| sign * 0.31_f64.powi(k)));
    for distance in distances.chain([0.0]) {
        for f in kinks {
            assert_passes(at(1.0 + distance, f).run(), Method::Differences);
            let second = at(1.0 + distance, f).order(2).run().unwrap();
            assert_ne!(second.verdict(), Verdict::Fail, "at {distance:e}: {second}");
        }
    }
}

#[test]
fn a_kink_does_not_hide_a_wrong_slope_next_to_it() {
    assert_fails(at(1.0 + 1e-5, |x| (x - 1.0).abs() + x.apply(Cube(1.001), &[])).run(), "`cube`");
}

#[test]
fn the_step_follows_the_scale() {
    let cases: [(f64, Function); 8] = [
        (1e-9, |x| x.ln()),
        (1e-30, |x| x.sqrt()),
        (1e-9, |x| (x - 1.0).square()),
        (1e6, |x| x.sin()),
        (1e12, |x| x.square()),
        (0.3, |x| (1e4 * x).cos()),
        (0.3, |x| (x.square() + 1e6) - 1e6),
        (0.0, |x| (x / 1e-6).tanh()),
    ];
    for (x, f) in cases {
        assert_passes(at(x, f).run(), Method::Differences);
        let second = at(x, f).order(2).run().unwrap();
        assert_ne!(second.verdict(), Verdict::Fail, "at {x:e}: {second}");
    }
}

#[test]
fn a_point_on_a_jump_is_inconclusive() {
    assert_eq!(at(1.0, |x| x.floor()).run().unwrap().verdict(), Verdict::Inconclusive);
}

#[test]
fn a_number_that_is_not_finite_fails() {
    assert_fails(at(-1.0, |x| x.ln()).run(), "`ln`");
    assert_fails(at(0.0, |x| x.sqrt()).run(), "`sqrt`");
    assert_fails(at(1.0, |x| x + f64::NAN).run(), "not finite");
}

#[test]
fn a_network_is_held_at_its_first_weights_and_can_be_spot_checked() {
    let network = Mlp::new("net", &[3, 200, 2], Activation::Tanh);
    let check =
        Check::new(|t| Ok(t.cost(network.forward(t.constant([[0.3, -1.0, 0.5]])).square())));
    let check = check.seed(3).order(2);
    assert_eq!(check.run().unwrap_err().kind(), ErrorKind::Limit);
    let findings = assert_passes(check.spot_check(2).run(), Method::Differences);
    assert_eq!(findings.entries().len(), 1 + 8 + 64);
}

#[test]
fn a_setting_that_cannot_apply_is_an_error() {
    let square = || at(1.0, |x| x.square());
    let misnamed = Params::new().with("y", 2.0);
    for check in [
        square().order(3),
        square().tolerance(f64::NAN),
        square().estimator("z", Score),
        square().params(misnamed),
    ] {
        assert_eq!(check.run().unwrap_err().kind(), ErrorKind::Usage);
    }
}

#[test]
fn a_model_without_parameters_is_no_pass() {
    assert_eq!(Check::new(|t| Ok(t.cost(1.0))).run().unwrap().verdict(), Verdict::Inconclusive);
}
