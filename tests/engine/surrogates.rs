//! Surrogates, their orders, and derivatives that are recorded on the tape.

use stochgrad::ErrorKind::{Bias, Usage};
use stochgrad::prelude::*;

use crate::common::*;

fn coin_cost(t: &Tape) -> Var<'_> {
    let a = t.param("a", 0.4);
    t.cost(3.0 * t.sample_with("b", Bernoulli::logits(a), Score.baseline(1.0)));
    a
}

#[test]
fn a_surrogate_is_unbiased_to_the_fourth_order() {
    let derivatives = |t: &Tape| {
        let (a, mut y) = (t.param("a", 0.4), t.surrogate(4)?);
        (0..5)
            .map(|order| {
                if order == 0 {
                    y.item()
                } else {
                    t.grad(y, &[a]).and_then(|g| {
                        y = g[0];
                        y.item()
                    })
                }
            })
            .collect()
    };
    let p = 1.0 / (1.0 + (-0.4f64).exp());
    let (v, d) = (p * (1.0 - p), 1.0 - 2.0 * p);
    let truth = [p, v, v * d, v * (1.0 - 6.0 * v), v * d * (1.0 - 12.0 * v)].map(|x| 3.0 * x);
    assert_close(
        &exact(|t: &Tape| Ok(_ = coin_cost(t)), Controls::new(), derivatives).mean,
        &truth,
        1e-10,
    );
}

#[test]
fn a_derivative_past_the_order_is_refused() {
    let t = Tape::new(0);
    let a = coin_cost(&t);
    let slope = t.grad(t.surrogate(1).unwrap(), &[a]).unwrap()[0];
    assert_refused_here(t.grad(2.0 * slope, &[a]), Bias, &["surrogate(2)"]);
}

#[test]
fn a_nonlinear_function_of_a_surrogate_is_refused() {
    let t = Tape::new(0);
    let a = coin_cost(&t);
    let (first, second) = (t.surrogate(1).unwrap(), t.surrogate(2).unwrap());
    assert_refused_here(
        t.grad((first - 0.2).square(), &[a]),
        Bias,
        &["`square`", "two independent draws"],
    );
    assert_refused_here(t.grad(first * first, &[a]), Bias, &["not linear"]);
    assert_refused_here(t.grad(first + second, &[a]), Bias, &["different orders"]);
    assert!(t.grad(2.0 * first + a.square(), &[a]).is_ok());
}

#[test]
fn a_sealed_tape_takes_no_more_samples_or_costs() {
    let t = Tape::new(0);
    coin_cost(&t);
    let ((), line) = (t.cost(t.surrogate(1).unwrap()), line!());
    assert_refused(t.backward(), Usage, line, &["sealed", "surrogate", "`reset`"]);

    let t = Tape::new(0);
    t.backward().unwrap();
    assert_refused_here(t.sample("z", Normal::new(0.0, 1.0)).item(), Usage, &["sealed"]);
}

#[test]
fn each_surrogate_keeps_its_own_gates() {
    let t = Tape::new(3);
    let m = t.param("m", 5.0);
    let z = t.sample("z", Normal::new(m, 1.0));
    t.cost(z.relu());
    let (first, second) = (t.surrogate(1).unwrap(), t.surrogate(2).unwrap());
    let z = z.item().unwrap();
    let slopes = [first, second].map(|y| t.grad(y, &[m]).unwrap()[0].item().unwrap());
    assert_close(&slopes, &[1.0, z * (z - 5.0)], 1e-12);
}

#[test]
fn a_plain_derivative_does_not_cross_a_gate_or_seal_the_tape() {
    let t = Tape::new(0);
    let m = t.param("m", 1.0);
    let z = t.sample("z", Normal::new(m, 1.0));
    assert_refused_here(t.grad(z.square(), &[m]), Bias, &["site `z`", "surrogate"]);
    assert_refused_here(t.grad(z.gt(0.0), &[m]), Bias, &["site `z`"]);
    t.cost(t.grad(z.square() * z, &[z]).unwrap()[0]);
    assert_close(&gradient(&t, &["m"]).unwrap(), &[6.0 * z.item().unwrap()], 1e-12);
}

#[test]
fn a_derivative_in_an_input_is_checked_as_one_in_a_parameter() {
    let t = Tape::new(0);
    let threshold = t.input("threshold", 0.3);
    let (step, line) = (t.sample("z", Normal::new(0.0, 1.0)).gt(threshold), line!());
    t.cost(step);
    assert_refused(t.grad(t.surrogate(1).unwrap(), &[threshold]), Bias, line, &["`threshold`"]);
}

#[test]
fn a_derivative_at_the_output_of_exp_sees_the_ln_that_follows() {
    let t = Tape::new(0);
    let u = t.param("u", 0.5);
    let x = u.exp();
    let slopes = t.grad(x.ln(), &[x, u]).unwrap();
    assert_close(
        &[slopes[0].item().unwrap(), slopes[1].item().unwrap()],
        &[(-0.5f64).exp(), 1.0],
        1e-12,
    );
}

#[test]
fn a_hessian_vector_product_is_the_hessian_times_the_vector() {
    let t = Tape::new(0);
    let (x, y) = (t.param("x", [1.0, 2.0]), t.param("y", 3.0));
    t.cost(x.prod() * y.square());
    let hessian = t.hessian().unwrap();
    assert_eq!(hessian.get("x", "x"), Ok(&Tensor::from([[0.0, 9.0], [9.0, 0.0]])));
    assert_eq!(hessian.get("y", "x"), Ok(&Tensor::from([12.0, 6.0])));
    let product = t.hessian_vector(&Params::new().with("x", [1.0, -1.0]).with("y", 2.0)).unwrap();
    assert_eq!(flat(&product, &["x", "y"]), [15.0, 21.0, 14.0]);
}

#[test]
fn an_implicit_path_gives_way_to_the_score_at_second_order() {
    let model = |t: &Tape| Ok(t.cost(t.sample("g", Gamma::new(t.param("k", 2.5), 2.0)).square()));
    sampled(model, Controls::new(), 40_000, |t| hessian(t, &["k"]))
        .agrees_with(&[0.5])
        .rejects(&[0.0]);

    let t = Tape::new(0);
    let (g, line) = (t.sample_with("g", Gamma::new(t.param("k", 2.5), 2.0), Pathwise), line!());
    t.cost(g.square());
    assert_refused(t.hessian(), Bias, line, &["order 1", "`Score`"]);
}

#[test]
fn a_baseline_is_credited_to_earlier_sites_so_it_helps_at_second_order() {
    // The cost is 10 whatever is drawn, and the second site's baseline knows it. With the first site's
    // box on that baseline, the cross term of the Hessian is exactly 0 on every draw.
    for through_a_read in [false, true] {
        let model = move |t: &Tape| {
            let first = t.sample("first", Bernoulli::logits(t.param("a", 0.3)));
            let first = if through_a_read { t.constant(first.item()?) } else { first };
            let coin = Bernoulli::logits(t.param("b", -0.2) + 0.0 * first);
            Ok(t.cost(t.sample_with("second", coin, Score.baseline(10.0)).max(10.0)))
        };
        let moments = exact(model, Controls::new(), |t| hessian(t, &["a", "b"]));
        assert_close(&moments.variance[1..], &[0.0; 3], 1e-10);
    }
}

#[test]
fn a_baseline_gets_no_derivative_of_any_order() {
    let t = Tape::new(0);
    let b = t.sample("b", Bernoulli::logits(t.param("a", 0.3)));
    t.baseline(b, t.param("guess", 2.0));
    t.cost(b);
    assert_close(&hessian(&t, &["a", "guess"]).unwrap()[1..], &[0.0; 3], 0.0);
}
