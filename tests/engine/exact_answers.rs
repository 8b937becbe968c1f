//! Small stochastic graphs whose gradients, Hessians and variances are known, from mpmath.

use stochgrad::prelude::*;

use crate::common::*;

/// The tolerance of a sum over outcomes, and of quadrature.
const SUM: f64 = 1e-10;
const QUADRATURE: f64 = 1e-7;

fn score() -> Controls {
    Controls::new().estimator_everywhere(Score)
}

#[test]
fn a_parameter_in_both_the_cost_and_the_distribution_gets_both_parts_once() {
    let model = |t: &Tape| {
        let theta = t.param("t", 0.7);
        t.cost(theta * t.sample("x", Normal::new(theta, 0.8)).square() + theta.sin());
        Ok(())
    };
    for controls in [Controls::new(), score()] {
        assert_close(
            &exact(model, controls.clone(), |t| gradient(t, &["t"])).mean,
            &[2.87484218728],
            QUADRATURE,
        );
        assert_close(
            &exact(model, controls.clone(), |t| hessian(t, &["t"])).mean,
            &[3.55578231276],
            QUADRATURE,
        );
        sampled(model, controls, 20_000, |t| gradient(t, &["t"]))
            .agrees_with(&[2.87484218728])
            .rejects(&[1.89484218728])
            .rejects(&[0.98])
            .rejects(&[3.85484218728]);
    }
    // With x = t + 0.8 e, the estimates are polynomials in e, whose variances follow from its moments.
    assert_close(&exact_gradient(model, &["t"]).variance, &[5.8368], QUADRATURE);
    assert_close(
        &exact(model, score(), |t| gradient(t, &["t"])).variance,
        &[17.5552265625],
        QUADRATURE,
    );
}

#[test]
fn a_quadratic_cost_has_its_known_variances() {
    let model = |t: &Tape| {
        t.cost((t.sample("x", Normal::new(t.param("m", 1.0), t.param("s", 0.5))) + 0.5).square());
        Ok(())
    };
    let with = |baseline| Controls::new().estimator("x", Score.baseline(baseline));
    let cases =
        [(Controls::new(), [1.0, 11.0]), (score(), [55.5, 194.0]), (with(2.5), [20.5, 104.0])];
    for (controls, variance) in cases {
        let found = exact(model, controls.clone(), |t| gradient(t, &["m", "s"]));
        assert_close(&found.mean, &[3.0, 1.0], QUADRATURE);
        assert_close(&found.variance, &variance, QUADRATURE);
        assert_close(
            &exact(model, controls.clone(), |t| hessian(t, &["m", "s"])).mean,
            &[2.0, 0.0, 0.0, 2.0],
            QUADRATURE,
        );
        let squared_miss = |t: &Tape| {
            gradient(t, &["m", "s"]).map(|g| vec![(g[0] - 3.0).powi(2), (g[1] - 1.0).powi(2)])
        };
        sampled(model, controls, 40_000, squared_miss)
            .agrees_with(&variance)
            .rejects(&variance.map(|v| 1.4 * v));
    }
    assert_close(&exact(model, with(3.0), |t| gradient(t, &["m"])).variance, &[19.5], QUADRATURE);
    assert_close(&exact(model, with(3.5), |t| gradient(t, &["s"])).variance, &[96.0], QUADRATURE);
}

#[test]
fn the_score_beats_the_path_on_a_fast_cosine() {
    let model = |t: &Tape| {
        t.cost((4.0 * t.sample("x", Normal::new(t.param("m", 0.3), t.param("s", 0.5)))).cos());
        Ok(())
    };
    for (controls, variance) in [
        (Controls::new(), [7.74740713706, 7.81640217593]),
        (score(), [1.75284923380, 3.75010754292]),
    ] {
        let found = exact(model, controls.clone(), |t| gradient(t, &["m", "s"]));
        assert_close(&found.mean, &[-0.504551094748, -0.392318314681], QUADRATURE);
        assert_close(&found.variance, &variance, QUADRATURE);
        let expected = [-0.784636629361, 4.03640875798, 4.03640875798, 2.35390988808];
        assert_close(
            &exact(model, controls, |t| hessian(t, &["m", "s"])).mean,
            &expected,
            QUADRATURE,
        );
    }
}

#[test]
fn a_score_term_flows_on_through_a_pathwise_parent() {
    let model = |t: &Tape| {
        let x = t.sample("x", Normal::new(t.param("m", 0.4), t.param("s", 0.9)));
        let b = t.sample("b", Bernoulli::logits(t.param("w", 1.5) * x));
        t.cost(3.0 * b + b * x + x.square());
        Ok(())
    };
    let (names, truth) = (["m", "s", "w"], [2.27049819184, 2.01609605492, 0.215302492998]);
    assert_close(&exact_gradient(model, &names).mean, &truth, QUADRATURE);
    let expected = [
        [2.24010672769, -0.471590335748, 0.314099122834],
        [-0.471590335748, 2.21226711685, -0.0990335272556],
        [0.314099122834, -0.0990335272556, -0.180972202009],
    ];
    assert_close(&exact_hessian(model, &names), expected.as_flattened(), QUADRATURE);
    sampled(model, Controls::new(), 10_000, |t| gradient(t, &names))
        .agrees_with(&truth)
        .rejects(&[1.40964229230, 2.03986118860, truth[2]]);
}

#[test]
fn credit_passes_through_a_pathwise_child() {
    let model = |t: &Tape| {
        let b = t.sample("b", Bernoulli::logits(t.param("a", -0.4)));
        t.cost(
            t.sample("x", Normal::new(t.param("m", -0.3) + 2.0 * b, t.param("s", 0.6) * (1.0 + b)))
                .square(),
        );
        Ok(())
    };
    let names = ["a", "m", "s"];
    assert_close(
        &exact_gradient(model, &names).mean,
        &[0.932211693477, 1.00524935955, 2.64472442360],
        QUADRATURE,
    );
    let expected = [
        [0.183995581517, 0.961042982966, 0.864938684670],
        [0.961042982966, 2.0, 0.0],
        [0.864938684670, 0.0, 4.40787403933],
    ];
    assert_close(&exact_hessian(model, &names), expected.as_flattened(), QUADRATURE);
}

#[test]
fn a_cost_upstream_of_a_site_is_not_credited_to_it() {
    let model = |t: &Tape| {
        let b1 = t.sample("b1", Bernoulli::logits(t.param("a", 0.3)));
        t.cost(5.0 + 10.0 * b1);
        t.cost(4.0 * t.sample("b2", Bernoulli::logits(t.param("t", -0.8) + 2.0 * b1)));
        Ok(())
    };
    for (controls, variance) in
        [(Controls::new(), 0.786065688297), (Controls::new().total_credit("b2"), 31.4055138390)]
    {
        let found = exact(model, controls.clone(), |t| gradient(t, &["a", "t"]));
        assert_close(&found.mean, &[2.89291894148, 0.772884009171], SUM);
        assert_close(&found.variance[1..], &[variance], SUM);
        let expected = [-0.430712333871, -0.0352169145838, -0.0352169145838, -0.0811763192061];
        assert_close(&exact(model, controls, |t| hessian(t, &["a", "t"])).mean, &expected, SUM);
    }
}

#[test]
fn a_draw_that_is_used_twice_is_scored_once() {
    let model = |t: &Tape| {
        let (b, w) = (t.sample("b", Bernoulli::logits(t.param("a", 0.6))), t.param("w", 1.3));
        t.cost((b + w) * (w * b - 2.0));
        Ok(())
    };
    assert_close(
        &exact(model, Controls::new(), |t| Ok(vec![t.total_cost()?])).mean,
        &[-1.96080025684],
        SUM,
    );
    assert_close(&exact_gradient(model, &["a", "w"]).mean, &[0.226496398052, 0.324362702413], SUM);
    assert_close(
        &exact_hessian(model, &["a", "w"]),
        &[-0.0659812574274, 0.823623265644, 0.823623265644, 1.29131261245],
        SUM,
    );
}

fn four_coins(t: &Tape) -> (Var<'_>, Var<'_>) {
    (
        t.sample("b", Bernoulli::logits(t.param("a", [-1.0, -0.3, 0.4, 1.2]))),
        t.constant([1.0, 2.0, 3.0, 4.0]),
    )
}

/// Checks the mean, and gives the variances with inferred credit and with the total cost.
#[track_caller]
fn variances(model: impl Model, truth: [f64; 4]) -> [Vec<f64>; 2] {
    let found = [Controls::new(), Controls::new().total_credit("b")]
        .map(|controls| exact(model, controls, |t| gradient(t, &["a"])));
    found.iter().for_each(|found| assert_close(&found.mean, &truth, SUM));
    found.map(|found| found.variance)
}

#[test]
fn independent_elements_get_their_own_costs_with_no_hint() {
    let model = |t: &Tape| {
        let (b, weights) = four_coins(t);
        t.cost((weights * (b - 0.2).square()).sum());
        Ok(())
    };
    let [inferred, total] =
        variances(model, [0.117967159945, 0.293349974029, 0.432469342335, 0.426946657552]);
    assert_close(
        &inferred,
        &[0.0450421431743, 0.144687594379, 0.170482801431, 0.0910816396618],
        SUM,
    );
    assert_close(&total, &[4.01088474472, 4.71464737001, 3.52912805253, 1.51555706521], SUM);
}

#[test]
fn a_batch_mean_mixes_the_elements() {
    let model = |t: &Tape| {
        let (b, weights) = four_coins(t);
        t.cost(weights * (b - b.mean()).square());
        Ok(())
    };
    for variance in
        variances(model, [-0.0768872779537, -0.130910677599, -0.0811681725867, 0.0350541693450])
    {
        assert_close(
            &variance,
            &[0.766292940095, 1.00859078376, 1.12856937941, 0.740687784520],
            SUM,
        );
    }
}

#[test]
fn a_transpose_mixes_a_square() {
    let model = |t: &Tape| {
        let b = t.sample("b", Bernoulli::logits(t.param("a", [[-1.0, -0.3], [0.4, 1.2]])));
        t.cost(t.constant([[1.0, 2.0], [3.0, 4.0]]) * (b + 2.0 * b.transpose()).square());
        Ok(())
    };
    for variance in variances(model, [1.76950739917, 6.34949985609, 4.68776336849, 6.40419986329]) {
        assert_close(&variance, &[629.652457977, 746.418319063, 555.868894847, 196.028182040], SUM);
    }
}

#[test]
fn a_roll_mixes_its_axis() {
    let model = |t: &Tape| {
        let (b, weights) = four_coins(t);
        t.cost(weights * b - 3.0 * b.roll(0, 1));
        Ok(())
    };
    let [inferred, total] =
        variances(model, [-0.393223866483, -0.244458311691, 0.0, 0.177894440647]);
    assert_close(&inferred, &[10.37225510, 8.70152821, 5.96678600, 3.45835674], 1e-8);
    assert_close(&total, &[0.329295330183, 0.264636147569, 0.299555308805, 0.278703478343], SUM);
}

#[test]
fn constant_costs_behind_rust_branches_are_credited() {
    let model = |t: &Tape| {
        if t.sample("b1", Bernoulli::logits(t.param("a", 0.2))).item()? == 1.0 {
            t.cost(3.0);
            if t.sample("b2", Bernoulli::logits(t.param("t", -0.5))).item()? == 1.0 {
                t.cost(2.0);
            }
        } else {
            t.cost(-1.0);
        }
        Ok(())
    };
    assert_close(&exact_gradient(model, &["a", "t"]).mean, &[1.17696143565, 0.258426060926], SUM);
    assert_close(
        &exact_hessian(model, &["a", "t"]),
        &[-0.117305386042, 0.116334626837, 0.116334626837, 0.0632933651723],
        SUM,
    );
}

#[test]
fn the_draw_that_ends_a_loop_is_scored() {
    let model = |t: &Tape| {
        let (a, mut n) = (t.param("a", -0.2), 0.0);
        while t.sample("go", Bernoulli::logits(a)).item()? == 1.0 {
            n += 1.0;
        }
        t.cost(t.param("w", 0.5) * (n * n));
        Ok(())
    };
    let (names, truth) = (["a", "w"], [1.75000546861, 2.15937084515]);
    assert_close(&exact_gradient(model, &names).mean, &truth, SUM);
    assert_close(
        &exact_hessian(model, &names),
        &[3.09064556068, 3.50001093722, 3.50001093722, 0.0],
        SUM,
    );
    sampled(model, Controls::new(), 100_000, |t| gradient(t, &names))
        .agrees_with(&truth)
        .rejects(&[2.23604313945, truth[1]]);
}

#[test]
fn a_step_a_floor_and_an_argmax_close_their_gates() {
    let model = |t: &Tape| {
        let x = t.sample("x", Normal::new(t.param("m1", 0.2), 0.4));
        t.cost(x.gt(0.5) + x.square() / 2.0);
        t.cost(t.sample("y", Normal::new(t.param("m2", 0.8), 0.4)).floor());
        let z = t.sample("z", Normal::new(t.param("m3", 0.3) * t.constant([1.0, 0.0]), 0.4));
        t.cost(t.constant([2.0, -1.0]).gather(0, z.argmax(0)));
        Ok(())
    };
    let (slopes, wrong) = (|t: &Tape| gradient(t, &["m1", "m2", "m3"]), [0.2, 0.0, 0.0]);
    sampled(model, Controls::new(), 20_000, slopes)
        .agrees_with(&[0.952843580387, 1.02626058284, 1.83816151790])
        .rejects(&wrong);
    let forced = Controls::new().force_pathwise("x").force_pathwise("y").force_pathwise("z");
    let labelled = |t: &Tape| {
        assert_eq!(t.backward()?.labels().len(), 3);
        slopes(t)
    };
    sampled(model, forced, 2_000, labelled).agrees_with(&wrong);
}

#[test]
fn kinks_are_pathwise_at_first_order_and_scored_at_second() {
    let model = |t: &Tape| {
        let s = t.param("s", 0.8);
        t.cost(
            t.sample("x", Normal::new(t.param("m1", 0.3), s)).relu()
                + t.sample("y", Normal::new(t.param("m2", -0.5), s)).abs(),
        );
        Ok(())
    };
    let names = ["m1", "m2", "s"];
    let t = Tape::new(0);
    model(&t).unwrap();
    assert!(t.explain().unwrap().sites().iter().all(|site| site.is_open()));
    sampled(model, Controls::new(), 10_000, |t| gradient(t, &names)).agrees_with(&[
        0.646169766673,
        -0.468028941903,
        1.02817703097,
    ]);
    let expected = [
        [0.464818867337, 0.0, -0.174307075251],
        [0.0, 0.820402421376, 0.512751513360],
        [-0.174307075251, 0.512751513360, 0.385834849069],
    ];
    sampled(model, Controls::new(), 20_000, |t| hessian(t, &names))
        .agrees_with(expected.as_flattened())
        .rejects(&[0.0; 9]);
}

#[test]
fn a_support_that_moves_is_right_by_its_path() {
    let model = |t: &Tape| {
        t.cost(t.sample("x", Uniform::new(0.0, t.param("t", 1.5))).square());
        Ok(())
    };
    assert_close(&exact_gradient(model, &["t"]).mean, &[1.0], QUADRATURE);
    assert_close(&exact_hessian(model, &["t"]), &[2.0 / 3.0], QUADRATURE);
}

#[test]
fn a_count_has_the_chain_rule_through_its_rate() {
    let model = |t: &Tape| {
        let n = t.sample("n", Poisson::new(t.param("t", 1.1).exp()));
        // One term, as the published variance has it.
        t.cost(((n - 2.0).square() + n.cos()).max(-9.0));
        Ok(())
    };
    let found = exact_gradient(model, &["t"]);
    assert_close(&[found.mean[0], found.variance[0]], &[8.95541124082, 1146.70740670], SUM);
    assert_close(&exact_hessian(model, &["t"]), &[28.9371283290], SUM);
}

#[test]
fn credit_passes_through_an_index() {
    let model = |t: &Tape| {
        let k = t.sample("k", Categorical::logits(t.param("l", [0.2, -0.5, 1.0])));
        let (loc, scale) = (t.param("m", [-1.0, 0.5, 2.0]), t.constant([0.5, 1.0, 0.25]));
        t.cost((t.sample("x", Normal::new(loc.gather(0, k), scale.gather(0, k))) - 1.0).square());
        Ok(())
    };
    let slopes = |t: &Tape| {
        gradient(t, &["l", "m"]).inspect(|g| assert!(g[..3].iter().sum::<f64>().abs() < 1e-9))
    };
    let truth = [
        0.619570451120,
        -0.0925736723342,
        -0.526996778786,
        -1.07465457923,
        -0.133414417675,
        1.19584387504,
    ];
    assert_close(&exact(model, Controls::new(), slopes).mean, &truth, QUADRATURE);
}

#[test]
fn a_decision_process_gets_cost_to_go_on_the_tape_and_in_rust() {
    const COSTS: [[f64; 2]; 2] = [[1.0, 2.0], [0.0, -3.0]];
    const MOVES: [[f64; 2]; 2] = [[0.1, 0.8], [0.7, 0.4]];
    let in_rust = |t: &Tape| {
        let (policy, mut s) = ([t.param("t0", -0.3), t.param("t1", 0.5)], 0);
        for step in 0..3 {
            let a = t.sample("a", Bernoulli::logits(policy[s])).item()? as usize;
            t.cost(0.9f64.powi(step) * COSTS[s][a]);
            s = t.sample("s", Bernoulli::probs(MOVES[s][a])).item()? as usize;
        }
        Ok(())
    };
    let on_tape = |t: &Tape| {
        let (policy, mut s) =
            (t.stack(0, &[t.param("t0", -0.3), t.param("t1", 0.5)]), t.constant(0.0));
        for step in 0..3 {
            let a = t.sample("a", Bernoulli::logits(policy.gather(0, s)));
            t.cost(0.9f64.powi(step) * t.constant(COSTS).gather(0, s).gather(0, a));
            s = t.sample("s", Bernoulli::probs(t.constant(MOVES).gather(0, s).gather(0, a)));
        }
        Ok(())
    };
    for model in [in_rust as fn(&Tape) -> Result<()>, on_tape] {
        let cases = [
            (Controls::new(), [2.04210178657, 0.584155141468]),
            (Controls::new().total_credit("a"), [3.50554378578, 0.882390663269]),
        ];
        for (controls, variance) in cases {
            let found = exact(model, controls.clone(), |t| gradient(t, &["t0", "t1"]));
            assert_close(&found.mean, &[-0.347553992681, -0.431077145971], SUM);
            assert_close(&found.variance, &variance, SUM);
            let expected = [-0.0194568597255, -0.140957103929, -0.140957103929, 0.137617196251];
            assert_close(
                &exact(model, controls, |t| hessian(t, &["t0", "t1"])).mean,
                &expected,
                SUM,
            );
        }
    }
}

/// The ELBO of a linear-Gaussian model, with or without the score that is inside `ln q`.
fn elbo(t: &Tape, m: f64, l: f64, stick_the_landing: bool) {
    let (m, scale) = (t.param("m", m), t.param("l", l).exp());
    let z = t.sample_with("z", Normal::new(m, scale), Pathwise);
    let q = if stick_the_landing {
        Normal::new(m.stop_gradient(), scale.stop_gradient())
    } else {
        Normal::new(m, scale)
    };
    let likelihood = Normal::new(t.param("w", 1.2) * z + t.param("b", 0.1), 0.7);
    t.cost(
        likelihood.log_prob(t.constant(1.4)) + Normal::new(0.0, 1.0).log_prob(z) - q.log_prob(z),
    );
}

#[test]
fn the_elbo_of_a_linear_gaussian_model_has_its_closed_form() {
    let (model, names) = (|t: &Tape| Ok(elbo(t, 0.3, -0.4, false)), ["m", "l", "w", "b"]);
    assert_close(
        &exact(model, Controls::new(), |t| Ok(vec![t.total_cost()?])).mean,
        &[-2.29379920227],
        QUADRATURE,
    );
    assert_close(
        &exact_gradient(model, &names).mean,
        &[2.00204081633, -0.769805919890, -0.524887259063, 1.91836734694],
        QUADRATURE,
    );
    let expected = [
        [-3.93877551020, 0.0, 1.18367346939, -2.44897959184],
        [0.0, -3.53961183978, -2.20079492629, 0.0],
        [1.18367346939, -2.20079492629, -1.10067135534, -0.612244897959],
        [-2.44897959184, 0.0, -0.612244897959, -2.04081632653],
    ];
    assert_close(&exact_hessian(model, &names), expected.as_flattened(), QUADRATURE);
    for (sticks, variance) in [(false, 3.93877551020), (true, 0.0)] {
        let at_posterior = |t: &Tape| Ok(elbo(t, 0.808290155440, 0.503871025524f64.ln(), sticks));
        assert_close(
            &exact(at_posterior, Controls::new(), |t| Ok(vec![1.0 + gradient(t, &["m"])?[0]]))
                .variance,
            &[variance],
            QUADRATURE,
        );
    }
}

#[test]
fn a_coin_with_a_nearly_flat_cost_has_its_score_variance() {
    let model = |t: &Tape| {
        Ok(t.cost((t.sample("b", Bernoulli::logits(t.param("a", -1.0))) - 0.45).square()))
    };
    let found = exact_gradient(model, &["a"]);
    assert_close(&[found.mean[0], found.variance[0]], &[0.0196611933241, 0.0149343650076], SUM);
    assert_close(&exact_hessian(model, &["a"]), &[0.00908577476729], SUM);
}

#[test]
fn the_square_of_an_expectation_is_a_product_of_two_draws() {
    let model = |t: &Tape| {
        let coin = Bernoulli::logits(t.param("a", -0.6));
        Ok(t.cost((t.sample("b", coin) - 0.2) * (t.sample("b", coin) - 0.2)))
    };
    assert_close(&exact_gradient(model, &["a"]).mean, &[0.0706228094988], SUM);
    assert_close(&exact_hessian(model, &["a"]), &[0.125257772496], SUM);
}

#[test]
fn baselines_that_have_not_seen_their_draw_keep_the_mean() {
    let by_hand = |t: &Tape| {
        let draws = [(); 4].map(|()| t.sample("b", Bernoulli::logits(t.param("a", 0.4))));
        for (k, &b) in draws.iter().enumerate() {
            t.cost((5.0 + 3.0 * b) / 4.0);
            t.baseline(
                b,
                3.0 * (draws[(k + 1) % 4] + draws[(k + 2) % 4] + draws[(k + 3) % 4]) / 12.0,
            );
        }
        Ok(())
    };
    let found = exact_gradient(by_hand, &["a"]);
    assert_close(&[found.mean[0], found.variance[0]], &[0.720782237225, 0.107647483336], SUM);

    let model =
        |t: &Tape| Ok(t.cost(5.0 + 3.0 * t.sample("b", Bernoulli::logits(t.param("a", 0.4)))));
    let moving = Controls::new().estimator("b", Score.moving_average(0.95));
    sampled(model, moving, 20_000, |t| gradient(t, &["a"]))
        .agrees_with(&[0.720782237225])
        .rejects(&[0.684743125363]);
}
