//! Models as their fields write them, with known gradients.

use stochgrad::inspect::BOUNDARIES;
use stochgrad::prelude::*;

use crate::common::*;
use crate::{PHI, noise, slopes, theta};

#[test]
fn one_threshold_has_its_density_as_slope_and_no_variance() {
    let model = |t: &Tape| Ok(t.cost(noise(t, "e").gt(theta(t))));
    let found = exact_gradient(model, &["theta"]);
    assert_close(&[found.mean[0], found.variance[0]], &[-PHI, 0.0], 1e-10);

    let t = Tape::<f32>::seeded(0);
    t.cost(t.sample("e", Normal::new(0.0, 1.0)).gt(t.param("theta", 0.3)));
    assert_close(&flat(&t.backward().unwrap(), &["theta"]), &[-PHI], 1e-5);
}

#[test]
fn the_greeks_of_a_digital_option() {
    let model = |t: &Tape| {
        let (spot, sigma, strike) =
            (t.param("spot", 100.0), t.param("sigma", 0.25), t.param("strike", 105.0));
        let price = spot * (0.03 - sigma.square() / 2.0 + sigma * noise(t, "e")).exp();
        Ok(t.cost((-0.03_f64).exp() * price.gt(strike)))
    };
    let found = exact_gradient(model, &["spot", "sigma", "strike"]).mean;
    assert_close(&found, &[0.01517893751, -0.07565082778, -0.01445613096], 1e-9);
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Loop,
    /// A loop over the rows of one site.
    Rows,
    Product,
    Maximum,
    RunningMaximum,
}

/// An up-and-out call, for a batch of paths.
fn barrier(t: &Tape, form: Form, steps: usize, paths: &[usize]) -> Result<()> {
    let (spot, sigma) = (t.param("spot", 100.0), t.param("sigma", 0.25));
    let (barrier, strike, dt) =
        (t.param("barrier", 130.0), t.param("strike", 100.0), 1.0 / steps as f64);
    let (drift, spread) = ((0.03 - sigma.square() / 2.0) * dt, sigma * dt.sqrt());
    let all = || t.sample("e", Normal::new(0.0, 1.0).iid(&[&[steps], paths].concat()));
    let (last, alive) = if let Form::Product | Form::Maximum = form {
        let prices = spot * (drift + spread * all()).cumsum(0).exp();
        let alive = match form {
            Form::Product => prices.lt(barrier).prod_axis(0),
            _ => prices.max_axis(0).lt(barrier),
        };
        (prices.at(steps - 1), alive)
    } else {
        let rows = matches!(form, Form::Rows).then(all);
        let (mut price, mut alive, mut highest) = (spot, t.constant(1.0), spot);
        for step in 0..steps {
            let e = rows.map_or_else(
                || t.sample("e", Normal::new(0.0, 1.0).iid(paths)),
                |rows| rows.at(step),
            );
            price *= (drift + spread * e).exp();
            match form {
                Form::RunningMaximum => highest = highest.max(price),
                _ => alive *= price.lt(barrier),
            }
        }
        (price, if let Form::RunningMaximum = form { highest.lt(barrier) } else { alive })
    };
    Ok(t.cost(((-0.03_f64).exp() * (last - strike).relu() * alive).mean()))
}

const GREEKS: [&str; 4] = ["spot", "sigma", "barrier", "strike"];

#[test]
fn the_greeks_of_a_barrier_option_however_it_is_written() {
    use Form::*;
    for form in [Loop, Rows, Product, Maximum, RunningMaximum] {
        for (paths, draws) in [(&[][..], 1500), (&[100], 100)] {
            slopes(|t: &Tape| barrier(t, form, 4, paths), &GREEKS, draws)
                .agrees_with(&[0.056119, -15.8907, 0.215868, -0.300061])
                .rejects(&[0.056119, -15.8907, 0.0, -0.300061]);
        }
        slopes(|t: &Tape| barrier(t, form, 50, &[200]), &GREEKS, 40)
            .agrees_with(&[0.013321, -17.2154, 0.198589, -0.244943])
            .rejects(&[0.013321, 4.7, 0.198589, -0.244943]);
    }
}

#[test]
fn a_barrier_of_fifty_steps_has_a_quarter_of_the_scores_variance() {
    let mut plan = Tape::new(2).plan(|t| barrier(t, Form::Loop, 50, &[])).unwrap();
    let (mut sum, mut squares, count) = (0.0, 0.0, 20_000);
    plan.run_many(0..count, |block| {
        for x in block.gradient().nth(1).unwrap() {
            (sum, squares) = (sum + x, squares + x * x);
        }
    })
    .unwrap();
    let variance = squares / count as f64 - (sum / count as f64).powi(2);
    println!("variance {variance}");
    assert!(variance < 17_000.0, "{variance}");
}

#[test]
fn two_thresholds_on_a_draw_that_moves_too() {
    for estimator in [Controls::new(), Controls::new().estimator("z", Boundary)] {
        let model = |t: &Tape| {
            let (z, a, b) = (
                t.sample("z", Normal::new(t.param("m", 0.2), 1.0)),
                t.param("a", -0.5),
                t.param("b", 0.9),
            );
            Ok(t.cost(z.gt(a) + 2.0 * z.gt(b) + z * z.gt(a) * z.lt(b)))
        };
        let found = exact(model, estimator, |t| gradient(t, &["m", "a", "b"])).mean;
        assert_close(&found, &[1.015678989, -0.1561269667, -0.3434793267], 1e-7);
    }
}

#[test]
fn jumps_that_share_a_boundary_share_its_change() {
    let twice = |t: &Tape| {
        let e = noise(t, "e");
        Ok(t.cost(e.gt(theta(t)) * e.gt(theta(t))))
    };
    assert_close(&exact_gradient(twice, &["theta"]).mean, &[-PHI], 1e-9);
    let apart = |t: &Tape| {
        let e = noise(t, "e");
        Ok(t.cost(
            5.0 * e.gt(0.3) + e.gt(t.param("a", 0.3)) + 2.0 * e.gt(t.param("b", 0.3)) + e.gt(0.3),
        ))
    };
    assert_close(&exact_gradient(apart, &["a", "b"]).mean, &[-PHI, -2.0 * PHI], 1e-9);
}

#[test]
fn pivots_of_other_families() {
    for controls in [Controls::new(), Controls::new().estimator("x", Boundary)] {
        let gamma = |t: &Tape| {
            Ok(t.cost(t.sample("x", Gamma::new(t.param("k", 3.0), 1.0)).gt(t.param("q", 3.0))))
        };
        let found = exact(gamma, controls, |t| gradient(t, &["k", "q"])).mean;
        assert_close(&found, &[0.2368182321, -0.2240418077], 1e-7);
    }
    let inverse = |t: &Tape| {
        let u = t.sample("u", Uniform::new(0.0, 1.0));
        Ok(t.cost((-(1.0 - u).ln() / t.param("r", 2.0)).gt(0.5)))
    };
    assert_close(&exact_gradient(inverse, &["r"]).mean, &[-0.1839397206], 1e-9);
}

#[test]
fn auto_crosses_a_jump_where_the_support_moves() {
    let uniform =
        |t: &Tape| Ok(t.cost(t.sample("u", Uniform::new(0.0, t.param("theta", 0.5))).gt(0.1)));
    assert_close(&exact_gradient(uniform, &["theta"]).mean, &[0.4], 1e-9);
    let t = Tape::new(0);
    uniform(&t).unwrap();
    assert_eq!(estimator_of(&t, "u"), "Boundary");

    // The density at 0 is exp(2 cos 0.3) / (2π I₀(2)).
    let angle = |t: &Tape| Ok(t.cost(t.sample("a", VonMises::new(theta(t), 2.0)).gt(0.0)));
    let density = (2.0 * 0.3_f64.cos()).exp() / (std::f64::consts::TAU * 2.279585302336067);
    slopes(angle, &["theta"], 10).agrees_with(&[density]);
}

fn inventory(t: &Tape, periods: usize, rows: &[usize]) -> Result<()> {
    let (low, high) = (t.param("s", 1.5), t.param("S", 5.0));
    let mut stock = high;
    for _ in 0..periods {
        stock -= t.sample("demand", Gamma::new(2.0, 1.0).iid(rows));
        t.cost(((stock - 1.0).square() + 3.0 * stock.lt(low)).mean());
        stock = stock.lt(low).select(high, stock);
    }
    Ok(())
}

#[test]
fn a_reorder_point() {
    for (rows, draws) in [(&[][..], 2000), (&[100], 200)] {
        slopes(|t: &Tape| inventory(t, 3, rows), &["s", "S"], draws)
            .agrees_with(&[1.15145, 5.56634])
            .rejects(&[0.0, 5.56634]);
    }
    slopes(|t: &Tape| inventory(t, 50, &[500]), &["s", "S"], 60)
        .agrees_with(&[10.99958, 73.35342])
        .rejects(&[0.0, 73.35342]);
}

#[test]
fn the_nodes_of_lowering_grow_linearly_with_the_jumps() {
    let nodes = |periods| {
        let t = Tape::new(0);
        inventory(&t, periods, &[]).unwrap();
        t.dump_lowering(1).unwrap().lines().count()
    };
    assert!(nodes(500) < 11 * nodes(50));
}

#[test]
fn a_half_space_with_a_weight_of_0() {
    type Dot = for<'t> fn(Var<'t>, Var<'t>) -> Var<'t>;
    let forms: [Dot; 3] =
        [|w, x| (w * x).sum(), |w, x| w.matmul(x), |w, x| w.at(0) * x.at(0) + w.at(1) * x.at(1)];
    for dot in forms {
        let model = move |t: &Tape| {
            let x = t.sample("x", Normal::new(t.constant([1.0, -0.5]), 1.0));
            Ok(t.cost(dot(t.param("w", [0.8, 0.0]), x).gt(t.param("b", 0.3))))
        };
        slopes(model, &["w", "b"], 2000)
            .agrees_with(&[0.153825454, -0.2051006053, -0.4102012107])
            .rejects(&[0.153825454, 0.0, -0.4102012107]);
    }
}

#[test]
fn a_plan_follows_weights_that_become_0() {
    let model = |t: &Tape| {
        let x = t.sample("x", Normal::new(0.0, 1.0).iid(&[2]));
        Ok(t.cost((t.param("w", [0.0, 1.0]) * x).sum().gt(theta(t))))
    };
    let mut plan = Tape::new(0).plan(model).unwrap();
    plan.params_mut().insert("w", [1.0, 0.0]);
    assert_close(&flat(plan.run().unwrap(), &["theta"]), &[-PHI], 1e-9);
}

#[test]
fn gumbel_max() {
    let model = |t: &Tape| {
        let scores =
            t.param("l", [0.6, 0.1, -0.7]) + t.sample("g", Gumbel::new(0.0, 1.0).iid(&[50, 3]));
        Ok(t.cost(t.constant([0.0, 1.0, 4.0]).gather(0, scores.argmax(1)).mean()))
    };
    slopes(model, &["l"], 400)
        .agrees_with(&[-0.4805204078, 0.03133330211, 0.4491871057])
        .rejects(&[0.0; 3]);
}

#[test]
fn a_jump_may_guard_a_domain() {
    let model = |t: &Tape| {
        let x = noise(t, "e") - theta(t);
        Ok(t.cost(x.gt(0.0).select(1.0 + x.pow(1.5), 0.0)))
    };
    stochgrad_lab::Check::new(model).run().unwrap().expect_pass().unwrap();
}

#[test]
fn boundary_terms_work_beside_other_estimators_and_through_later_draws() {
    // The coin's logit jumps from 0 to 2, and the first coin shifts the threshold by 1.
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let shifted = (-0.5 * 1.3_f64.powi(2)).exp() / std::f64::consts::TAU.sqrt();
    let slope = -(PHI + shifted) / 2.0 * (sigmoid(2.0) - 0.5);
    let model = |t: &Tape| {
        let shift = t.sample("first", Bernoulli::logits(t.param("l", 0.0)));
        let step = noise(t, "e").gt(theta(t) + shift);
        Ok(t.cost(t.sample("b", Bernoulli::logits(2.0 * step))))
    };
    let all = [
        Controls::new(),
        Controls::new().estimator("first", Enumerate::new()).estimator("b", LeaveOneOut::new(2)),
        Controls::new()
            .estimator("first", MeasureValued::new().reruns(1))
            .estimator("e", Score.moving_average(0.9)),
    ];
    for controls in all {
        sampled(model, controls, 3000, |t| gradient(t, &["theta"]))
            .agrees_with(&[slope])
            .rejects(&[0.0])
            .rejects(&[2.0 * slope]);
    }
}

#[test]
fn boundary_terms_are_a_third_route() {
    let t = Tape::new(0);
    let (step, line) = (noise(&t, "e").gt(theta(&t)), line!());
    t.cost(step + 2.0 * theta(&t));
    let part = |name| flat(&t.backward_part(|part| part == name).unwrap(), &["theta"])[0];
    assert_close(&[part(None), part(Some("e")), part(Some(BOUNDARIES))], &[2.0, 0.0, -PHI], 1e-9);
    let explanation = t.explain().unwrap();
    assert_eq!(explanation.sites()[0].boundaries()[0].number(), line);
    assert!(explanation.to_string().contains("boundary term"));
    let slope = t.grad(t.surrogate(1).unwrap(), &[theta(&t)]).unwrap()[0];
    assert_close(&[slope.item().unwrap()], &[2.0 - PHI], 1e-9);
}
