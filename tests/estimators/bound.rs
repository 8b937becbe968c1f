//! The importance-weighted bound: plain, DReG and VIMCO.

use stochgrad::prelude::*;

use crate::measure::*;

const DATA: [f64; 2] = [1.4, -0.6];
const ALL: [Weighting; 3] = [Weighting::Plain, Weighting::Dreg, Weighting::Vimco];

fn log_normal(x: f64, loc: f64, scale: f64) -> f64 {
    -0.5 * ((x - loc) / scale).powi(2) - (scale * std::f64::consts::TAU.sqrt()).ln()
}

fn log_mean_exp(log_w: &[f64]) -> f64 {
    (log_w.iter().map(|x| x.exp()).sum::<f64>() / log_w.len() as f64).ln()
}

/// `z ~ N(0, 1)` and `x ~ N(w z, 1)`, with the proposal `N(m x, s)`, and `k` draws for each of `DATA`.
fn gaussian(t: &Tape, k: usize, weighting: Weighting) -> Var<'_> {
    let x = t.constant(DATA);
    let q = Normal::new(t.param("m", 0.1) * x, t.param("s", 0.9));
    let z = t.sample("z", q.iid(&[k]));
    let likelihood = Normal::new(t.param("w", 1.2) * z, 1.0).log_prob(x);
    let log_w = Normal::new(0.0, 1.0).log_prob(z) + likelihood - q.log_prob(z);
    t.cost(-log_w.log_mean_exp(0, weighting).mean());
    z
}

fn gaussian_log_weight(p: &[f64], x: f64, z: f64) -> f64 {
    log_normal(z, 0.0, 1.0) + log_normal(x, p[2] * z, 1.0) - log_normal(z, p[0] * x, p[1])
}

#[test]
fn a_batch_of_gaussian_bounds_has_the_gradient_of_its_integral() {
    let expected = |p: &[f64]| {
        let bound = |x: f64| {
            let log_w = |eps: f64| gaussian_log_weight(p, x, p[0] * x + p[1] * eps);
            normal_mean(|a| normal_mean(|b| log_mean_exp(&[log_w(a), log_w(b)])))
        };
        -0.5 * (bound(DATA[0]) + bound(DATA[1]))
    };
    let truth = slopes(expected, &[0.1, 0.9, 1.2]);
    for weighting in ALL {
        for estimator in [any(Auto), any(Score), any(Antithetic), any(LeaveOneOut::new(2))] {
            let model = |t: &Tape| gaussian(t, 2, weighting).shape().map(drop);
            Estimates::sampled(everywhere(estimator), 3_000, model)
                .has_mean(&truth)
                .rejects(&[0.0]);
        }
    }
}

/// `Σ w̃² (∂ ln w / ∂z) ∇z` for the proposal, and `Σ w̃ ∇ln w` for the model.
#[test]
fn dreg_is_the_published_formula_draw_by_draw() -> Result<()> {
    let (m, s, w) = (0.1, 0.9, 1.2);
    for (seed, k) in [(0, 1), (1, 2), (2, 5), (3, 50)] {
        let t = Tape::new(seed);
        let draws = gaussian(&t, k, Weighting::Dreg);
        let (gradients, draws) = (t.backward()?, draws.value()?.to_vec());
        let mut expected = [0.0; 3];
        for (column, x) in DATA.into_iter().enumerate() {
            let draws = || draws.iter().skip(column).step_by(2).copied();
            let weight = |z| gaussian_log_weight(&[m, s, w], x, z).exp();
            let total: f64 = draws().map(weight).sum();
            for z in draws() {
                let (share, eps) = (weight(z) / total, (z - m * x) / s);
                let slope = -z + w * (x - w * z) + eps / s;
                expected[0] -= 0.5 * share * share * slope * x;
                expected[1] -= 0.5 * share * share * slope * eps;
                expected[2] -= 0.5 * share * z * (x - w * z);
            }
        }
        for (name, expected) in ["m", "s", "w"].into_iter().zip(expected) {
            assert!((gradients[name].item()? - expected).abs() < 1e-12, "{name} at k = {k}");
        }
    }
    Ok(())
}

#[test]
fn two_levels_of_normals_have_the_gradient_of_their_integral() {
    let expected = |p: &[f64]| {
        let log_w = |a: f64, b: f64| {
            let y = p[0] + 0.9 * a;
            let z = p[1] * y + 0.8 * b;
            let log_p = log_normal(y, 0.0, 1.0) + log_normal(z, y, 1.0) + log_normal(1.4, z, 1.0);
            log_p - log_normal(y, p[0], 0.9) - log_normal(z, p[1] * y, 0.8)
        };
        let one = |f: &dyn Fn(f64) -> f64| normal_mean(|a| normal_mean(|b| f(log_w(a, b))));
        one(&|first| one(&|second| log_mean_exp(&[first, second])))
    };
    let truth = slopes(expected, &[-0.3, 0.2]);
    for weighting in ALL {
        for [upper, lower] in [[false, false], [true, false], [true, true]] {
            let choose = |is_scored| if is_scored { any(Score) } else { any(Auto) };
            let model = |t: &Tape| {
                let q_y = Normal::new(t.param("a", -0.3), 0.9);
                let y = t.sample_with("y", q_y.iid(&[2]), choose(upper));
                let q_z = Normal::new(t.param("b", 0.2) * y, 0.8);
                let z = t.sample_with("z", q_z, choose(lower));
                let log_p = Normal::new(0.0, 1.0).log_prob(y)
                    + Normal::new(y, 1.0).log_prob(z)
                    + Normal::new(z, 1.0).log_prob(t.constant(1.4));
                t.cost((log_p - q_y.log_prob(y) - q_z.log_prob(z)).log_mean_exp(0, weighting));
                Ok(())
            };
            Estimates::sampled(Controls::new(), 6_000, model).has_mean(&truth).rejects(&[0.0]);
        }
    }
}

/// Two levels of coins, with two draws for each of `DATA`, along the last axis.
fn belief_net(t: &Tape, weighting: Weighting) -> Result<()> {
    let x = t.constant(DATA).unsqueeze(1).broadcast(&[2, 2]);
    let q_b = Bernoulli::logits(t.param("a", 0.4) * x);
    let b = t.sample("b", q_b);
    let q_c = Bernoulli::logits(t.param("b", -0.7) + b);
    let c = t.sample("c", q_c);
    let likelihood = Normal::new(t.param("w", 1.2) * c - b, 1.0).log_prob(x);
    let log_w = likelihood - 5.0 - q_b.log_prob(b) - q_c.log_prob(c);
    t.cost(-log_w.log_mean_exp(1, weighting));
    Ok(())
}

#[test]
fn vimco_has_the_gradient_of_the_sum_over_outcomes_and_less_variance() {
    let expected = |p: &[f64]| {
        let term = |x: f64, v: &[f64]| {
            let q = |v: &[f64]| chance(v[0], p[0] * x) * chance(v[1], p[1] + v[0]);
            let log_w = |v: &[f64]| log_normal(x, p[2] * v[1] - v[0], 1.0) - 5.0 - q(v).ln();
            -q(&v[..2]) * q(&v[2..]) * log_mean_exp(&[log_w(&v[..2]), log_w(&v[2..])])
        };
        coins(4).map(|v| term(DATA[0], &v) + term(DATA[1], &v)).sum()
    };
    let truth = slopes(expected, &[0.4, -0.7, 1.2]);
    let [plain, _, vimco] = ALL.map(|weighting| {
        Estimates::summed(Controls::new(), |t| belief_net(t, weighting))
            .has_mean(&truth)
            .variance(0)
    });
    assert!(10.0 * vimco < plain, "{vimco} and {plain}");
}

#[test]
fn vimco_is_the_published_formula_draw_by_draw() -> Result<()> {
    let t = Tape::new(2);
    let (logit, scores) = (0.4, [0.3, -1.0, 2.0, 0.5]);
    let q = Bernoulli::logits(t.param("a", logit));
    let b = t.sample("b", q.iid(&[4]));
    let log_w = t.constant(scores) * b - q.log_prob(b);
    t.cost(log_w.log_mean_exp(0, Weighting::Vimco));
    let found = t.backward()?["a"].item()?;
    let (b, log_w) = (b.value()?.to_vec(), log_w.value()?.to_vec());
    let term = |i: usize| {
        let mut without = log_w.clone();
        without[i] = (log_w.iter().sum::<f64>() - log_w[i]) / 3.0;
        let share = (log_w[i] - log_mean_exp(&log_w)).exp() / 4.0;
        (log_mean_exp(&log_w) - log_mean_exp(&without) - share) * (b[i] - sigmoid(logit))
    };
    assert!((found - (0..4).map(term).sum::<f64>()).abs() < 1e-12);
    Ok(())
}

/// The error for the cost that `cost` makes of `k` draws.
fn refused(k: usize, cost: impl for<'t> Fn(&'t Tape, Var<'t>) -> Var<'t>) -> String {
    let t = Tape::new(0);
    t.cost(cost(&t, t.sample("z", Normal::new(t.param("m", 0.3), 1.0).iid(&[k]))));
    let message = t.backward().unwrap_err().to_string();
    assert_mentions(&message, &["bound.rs", "log_mean_exp", "`Weighting::Plain`"]);
    message
}

#[test]
fn weights_that_share_a_draw_are_refused() {
    for weighting in [Weighting::Dreg, Weighting::Vimco] {
        let mixed = refused(3, |_, z| (z - z.mean()).log_mean_exp(0, weighting));
        assert_mentions(&mixed, &["more than its own draw", "`z`"]);
        let shared = refused(3, |t, z| {
            (z * t.sample("once", Normal::new(t.param("m", 0.3), 1.0))).log_mean_exp(0, weighting)
        });
        assert_mentions(&shared, &["more than its own draw", "`once`"]);
    }
}

#[test]
fn weights_that_share_a_draw_through_a_read_are_refused() -> Result<()> {
    let t = Tape::new(0);
    let b = t.sample("b", Bernoulli::logits(t.param("l", 0.3)).iid(&[3]));
    t.cost((b * b.sum().item()?).log_mean_exp(0, Weighting::Vimco));
    assert_mentions(&t.backward().unwrap_err().to_string(), &["more than its own draw", "`b`"]);
    Ok(())
}

#[test]
fn a_function_of_the_bound_is_refused() {
    for weighting in [Weighting::Dreg, Weighting::Vimco] {
        let message = refused(3, |_, z| z.log_mean_exp(0, weighting).square());
        assert_mentions(&message, &["a cost of its own"]);
    }
}

#[test]
fn vimco_of_one_draw_is_refused() {
    assert_mentions(&refused(1, |_, z| z.log_mean_exp(0, Weighting::Vimco)), &["at least 2"]);
}

#[test]
fn dreg_without_a_whole_path_or_a_fixed_support_is_refused() {
    let closed = refused(3, |t, z| {
        (z + t.sample("b", Bernoulli::logits(z))).log_mean_exp(0, Weighting::Dreg)
    });
    assert_mentions(&closed, &["the whole path"]);
    let moving = refused(3, |t, _| {
        t.sample("u", Uniform::new(0.0, t.param("m", 0.3)).iid(&[3]))
            .log_mean_exp(0, Weighting::Dreg)
    });
    assert_mentions(&moving, &["support moves"]);
}

#[test]
fn dreg_of_a_relaxed_draw_is_refused() {
    let message = refused(3, |t, _| {
        let q = Bernoulli::logits(t.param("m", 0.3)).iid(&[3]);
        t.sample_with("y", q, GumbelSoftmax::soft(0.5)).log_mean_exp(0, Weighting::Dreg)
    });
    assert_mentions(&message, &["relaxed"]);
}

#[test]
fn only_the_plain_bound_has_a_second_order() {
    for weighting in ALL {
        let t = Tape::new(0);
        gaussian(&t, 2, weighting);
        match t.surrogate(2) {
            Ok(_) => assert_eq!(weighting, Weighting::Plain),
            Err(error) => assert_mentions(&error.to_string(), &["first order alone"]),
        }
    }
}

/// The setting of Rainforth et al. (2018), with the encoder's bias `b` near its best value, 0.
#[test]
fn more_draws_weaken_the_plain_signal_and_strengthen_dregs() {
    let measure = |k: usize, weighting| {
        let estimates = Estimates::sampled(Controls::new(), 500, |t| {
            let q = Normal::new(0.5 + t.param("b", [0.05; 20]), (2.0f64 / 3.0).sqrt());
            let z = t.sample("z", q.iid(&[k]));
            let log_p = Normal::new(0.0, 1.0).log_prob(z) + Normal::new(1.0, 1.0).log_prob(z);
            t.cost(-(log_p - q.log_prob(z)).sum_axis(1).log_mean_exp(0, weighting));
            Ok(())
        });
        let average =
            |of: fn(&Estimates, usize) -> f64| (0..20).map(|i| of(&estimates, i) / 20.0).sum();
        [average(Estimates::mean), f64::sqrt(average(Estimates::variance))]
    };
    // The two share one mean, which only DReG can measure in so few replicates.
    let [few, many] = [20, 200].map(|k| {
        let ([signal, noise], [_, plain]) =
            (measure(k, Weighting::Dreg), measure(k, Weighting::Plain));
        [signal / plain, signal / noise]
    });
    for (i, power) in [-0.5, 0.5].into_iter().enumerate() {
        let found = (many[i] / few[i]).log10();
        assert!((found - power).abs() < 0.15, "a power of {found}, not {power}");
    }
}
