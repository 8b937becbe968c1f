//! Models on which a careless rule for boundaries is silently wrong.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;

use crate::{PHI, noise, slopes, theta};

type Cost = for<'t> fn(&'t Tape) -> Var<'t>;

fn coin(t: &Tape) -> Var<'_> {
    t.sample("b", Bernoulli::probs(0.5))
}

fn density(x: f64) -> f64 {
    (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt()
}

#[test]
fn these_are_right() {
    let root = 0.3_f64.sqrt();
    let half = 0.5_f64.sqrt();
    // Φ(0.3) and Φ(0.3 / √2).
    let (below, below_half) = (0.617911422188953, 0.583997985713682);
    let cases: [(Cost, f64, f64); 19] = [
        (|t| ((noise(t, "e1") - theta(t)) * noise(t, "e2").exp()).gt(0.0), -PHI, 0.0),
        (|t| ((noise(t, "e1") - theta(t)).relu() / noise(t, "e2").exp() + 1.0).gt(1.0), -PHI, 0.0),
        (
            |t| ((noise(t, "e1") - theta(t)) * (noise(t, "e2") - theta(t))).lt(0.0),
            2.0 * PHI * (1.0 - 2.0 * below),
            PHI * (1.0 - 2.0 * below),
        ),
        (
            |t| {
                let e = noise(t, "e");
                (e * e).gt(theta(t))
            },
            -density(root) / root,
            0.0,
        ),
        (|t| (noise(t, "e") - theta(t)).relu().gt(0.0), -PHI, 0.0),
        (|t| noise(t, "e").min(theta(t)).ge(theta(t)), -PHI, 0.0),
        (
            |t| {
                let e = noise(t, "e");
                (e + 3.0 * e).gt(4.0 * theta(t))
            },
            -PHI,
            0.0,
        ),
        (
            |t| {
                let e = t.sample("e", Normal::new(0.0, 1.0).iid(&[2]));
                (e - e.mean()).gt(theta(t)).at(0)
            },
            -density(0.3 / half) / half,
            0.0,
        ),
        (|t| coin(t).select(noise(t, "e1"), noise(t, "e2")).gt(theta(t)), -PHI, 0.0),
        (
            |t| {
                let e = noise(t, "e");
                e.gt(theta(t)) * e.lt(theta(t))
            },
            0.0,
            PHI,
        ),
        (|t| (noise(t, "e1") * noise(t, "e2")).gt(theta(t)), -0.43686760, -0.400),
        (|t| noise(t, "e1").max(noise(t, "e2")).gt(theta(t)), -2.0 * PHI * below, -2.0 * PHI),
        (|t| noise(t, "e").square().gt(theta(t)), -density(root) / root, 0.0),
        (|t| noise(t, "e").abs().lt(theta(t)), 2.0 * PHI, PHI),
        (
            |t| (noise(t, "e1") + noise(t, "e2").relu()).gt(theta(t)),
            -PHI / 2.0 - half * density(0.3 * half) * below_half,
            0.0,
        ),
        (
            |t| (noise(t, "e1") + coin(t) * noise(t, "e2")).gt(theta(t)),
            -(PHI + half * density(0.3 * half)) / 2.0,
            -0.138,
        ),
        (
            |t| noise(t, "e").gt(theta(t) + t.constant([0.0, 0.0, 0.5, 1.0, -2.0])).sum(),
            -2.0 * PHI - density(0.8) - density(1.3) - density(1.7),
            0.0,
        ),
        (|t| (noise(t, "e") - theta(t)).sign(), -2.0 * PHI, 0.0),
        (
            |t| Uniform::new(-9.0, theta(t)).log_prob(noise(t, "e")).exp() * (theta(t) + 9.0),
            PHI,
            0.0,
        ),
    ];
    for (index, (cost, truth, careless)) in cases.into_iter().enumerate() {
        println!("case {index}");
        let draws = if careless == -0.400 { 40_000 } else { 4000 };
        slopes(move |t: &Tape| Ok(t.cost(cost(t))), &["theta"], draws)
            .agrees_with(&[truth])
            .rejects(&[careless]);
    }
}

#[test]
fn these_are_refused() {
    let cases: [(Cost, &str); 11] = [
        (|t| (noise(t, "e") - theta(t)).pow(3.0).gt(0.0), "beneath it"),
        (|t| (noise(t, "e") - theta(t)).relu().sqrt().gt(0.0), "beneath it"),
        (|t| t.stack(0, &[noise(t, "e"); 2]).max_axis(0).gt(theta(t)), "share their latest draw"),
        (
            |t| {
                let z = t.sample_with("z", Normal::new(0.0, theta(t)), Pathwise);
                let slope = t.grad(z.square(), &[theta(t)]).unwrap()[0];
                slope.gt(theta(t))
            },
            "inner gradient",
        ),
        (
            |t| {
                let e = noise(t, "e");
                (e + t.sample("b", Bernoulli::logits(3.0 * e))).gt(theta(t))
            },
            "more than one route",
        ),
        (
            |t| {
                let x = t.sample(
                    "x",
                    MultivariateNormal::new(
                        t.constant([0.0, 0.0]),
                        t.constant([[1.0, 0.0], [0.8, 0.6]]),
                    ),
                );
                (x.at(0) + x.at(1)).gt(theta(t))
            },
            "not independent",
        ),
        (|t| (noise(t, "e") / theta(t)).floor(), "no comparison"),
        (|t| noise(t, "e").sin().gt(theta(t)), "`sin`"),
        (
            |t| {
                let e = noise(t, "e");
                e.max(e).gt(theta(t))
            },
            "share their latest draw",
        ),
        (|t| (coin(t) * noise(t, "e1") + coin(t) * noise(t, "e2")).gt(theta(t)), "may be 0"),
        (
            |t| {
                let z = t.sample_with("z", Normal::new(theta(t), 1.0).iid(&[2]), Boundary);
                let log_w = Normal::new(0.0, 1.0).log_prob(z)
                    - Normal::new(theta(t), 1.0).log_prob(z)
                    + 2.0 * z.gt(0.0);
                log_w.log_mean_exp(0, Weighting::Dreg)
            },
            "whole path",
        ),
    ];
    for (cost, words) in cases {
        let t = Tape::new(0);
        t.cost(cost(&t));
        let error = t.backward().unwrap_err();
        assert!(error.kind() == ErrorKind::Bias && error.message().contains(words), "{error}");
    }
}

/// Against the checker's own differences.
#[test]
fn these_pass_the_check() {
    fn pair(t: &Tape) -> Var<'_> {
        t.sample("e", Normal::new(0.0, 1.0).iid(&[2]))
    }
    let cases: [Cost; 6] = [
        // The cost mixes the rows, and then the margins do.
        |t| pair(t).gt(theta(t) + t.constant([0.0, 0.2])).sum().square(),
        |t| t.sample("e", Normal::new(0.0, 1.0).iid(&[2, 2])).cumsum(0).gt(theta(t)).sum(),
        |t| (noise(t, "e").abs() - 0.2).abs().gt(theta(t)),
        |t| noise(t, "e").abs().abs().gt(theta(t)),
        |t| (noise(t, "e1") + coin(t).select(noise(t, "e2"), 0.0)).gt(theta(t)),
        |t| t.sample("x", Exponential::new(1.0)).gt(theta(t) - coin(t)),
    ];
    for cost in cases {
        let check = stochgrad_lab::Check::new(|t| Ok(t.cost(cost(t))));
        check.max_runs(0).tolerance(0.2).run().unwrap().expect_pass().unwrap();
    }
}

#[test]
fn a_jump_in_large_units_is_still_chosen() {
    // The small threshold has a weight of 10⁻⁶ beside five of about 1.
    let model = |t: &Tape| {
        let others =
            noise(t, "e2").gt(t.param("b", 0.0) + t.constant([0.0, 0.1, 0.2, 0.3, 0.4])).sum();
        Ok(t.cost((1e6 * noise(t, "e1")).gt(1e6 * theta(t)) + others))
    };
    slopes(model, &["theta"], 5000).agrees_with(&[-PHI]).rejects(&[0.0]);
}

#[test]
fn a_linear_map_whose_elements_take_each_others_pivots_is_refused() {
    // Both sums take their last draw twice, and the second takes the first's too.
    let model = |t: &Tape| {
        let e = t.sample("e", Normal::new(0.0, 1.0).iid(&[2])).cumsum(0);
        Ok(t.cost((e + e).gt(2.0 * theta(t))))
    };
    let t = Tape::new(0);
    let error = model(&t).and_then(|()| t.backward()).unwrap_err();
    assert!(error.message().contains("more than one route"), "{error}");
}

#[test]
fn a_forced_path_gets_no_boundary_term_and_is_labelled() {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().force_pathwise("z"));
    let z = t.sample("z", Normal::new(theta(&t), 1.0));
    t.cost(z.gt(0.0) + noise(&t, "e").gt(t.param("b", 0.3)));
    let gradients = t.backward().unwrap();
    assert!(!gradients.is_unbiased());
    crate::common::assert_close(
        &crate::common::flat(&gradients, &["theta", "b"]),
        &[0.0, -PHI],
        1e-9,
    );
}

#[test]
fn a_run_that_shows_a_boundary_with_no_root_or_two_is_an_error() {
    let cases: [(Cost, &str); 2] = [
        (|t| (noise(t, "e") - theta(t) - 9.0).sqrt().lt(1.0), "domain"),
        (
            |t| {
                let x = noise(t, "e") + theta(t);
                t.stack(0, &[x, x, noise(t, "e")]).argmax(0)
            },
            "two candidates",
        ),
    ];
    for (cost, words) in cases {
        let t = Tape::new(0);
        t.cost(cost(&t));
        assert!(t.backward().unwrap_err().message().contains(words));
    }
}

#[test]
fn a_mask_that_ties_with_the_edge_of_a_support() {
    // The slope is 3 φ(θ) - Φ(θ).
    let model = |t: &Tape| {
        let z = noise(t, "e") + theta(t);
        Ok(t.cost(z.gt(0.0).select(Exponential::new(1.0).log_prob(z), -3.0)))
    };
    slopes(model, &["theta"], 2000)
        .agrees_with(&[3.0 * PHI - 0.617911422188953])
        .rejects(&[-0.618]);
}

#[test]
fn a_linear_classifier_under_noise() {
    let check = stochgrad_lab::Check::new(|t| {
        let x = t.sample("x", Normal::new(0.3, 1.0).iid(&[20, 2]));
        let scores = x.matmul(t.param("w", [[0.5, -0.2, 0.1], [0.9, 0.2, -0.6]]));
        Ok(t.cost(scores.argmax(1).square().mean()))
    });
    check.tolerance(0.2).run().unwrap().expect_pass().unwrap();
}

#[test]
fn an_edge_that_is_no_jump_gets_no_term() {
    let model = |t: &Tape| {
        let positive = (noise(t, "e1").sin() + theta(t)).exp() * t.input("x", 1.0);
        t.cost(Exponential::new(1.0).log_prob(positive) + positive);
        Ok(t.cost(noise(t, "e2").gt(theta(t))))
    };
    slopes(model, &["theta"], 10).agrees_with(&[-PHI]);
}

#[test]
fn no_root_counts_twice() {
    let cases: [(Cost, f64); 2] = [
        (|t| (noise(t, "e").abs() * t.input("w", 1.0)).abs().gt(theta(t)), -2.0 * PHI),
        (
            |t| {
                let e = noise(t, "e");
                coin(t).select(e, e).gt(theta(t))
            },
            -PHI,
        ),
    ];
    for (cost, slope) in cases {
        slopes(move |t: &Tape| Ok(t.cost(cost(t))), &["theta"], 10).agrees_with(&[slope]);
    }
}

#[test]
fn a_draw_that_an_inner_gradient_has_followed_is_no_pivot() {
    let t = Tape::new(0);
    let sigma = t.param("sigma", 1.0);
    let z = t.sample_with("z", Normal::new(0.0, sigma), Pathwise);
    t.cost(t.grad(z.square(), &[sigma]).unwrap()[0] * z.stop_gradient().gt(theta(&t)));
    assert!(t.backward().unwrap_err().message().contains("followed by an inner gradient"));
}
