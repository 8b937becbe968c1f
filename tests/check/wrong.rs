//! The classic wrong estimators. Each must fail, and the check must find the mean that it converges
//! to. Those means come from closed forms, evaluated with mpmath.

use stochgrad::extend::*;
use stochgrad_lab::{Check, Findings};

use crate::assert_fails;
use crate::planted::*;

/// It must fail at `cause`, with this mean in `entry`.
#[track_caller]
fn assert_mean(findings: Result<Findings>, cause: &str, entry: &str, mean: f64) {
    let findings = assert_fails(findings, cause);
    let found = findings.entries().iter().find(|found| found.name() == entry).unwrap();
    assert!((found.estimate() - mean).abs() <= found.margin() + 1e-8, "{findings}");
}

/// Sampling alone must fail it too.
#[track_caller]
fn assert_caught(
    check: Check<impl Fn(&Tape) -> Result<()> + Sync>,
    cause: &str,
    entry: &str,
    mean: f64,
) {
    assert_mean(check.run(), cause, entry, mean);
    assert_fails(check.max_runs(0).run(), "");
}

#[test]
fn a_parameter_in_the_cost_and_the_distribution_needs_each_term_once() {
    let model = |own: for<'t> fn(Var<'t>) -> Var<'t>| {
        Check::new(move |t: &Tape| {
            let theta = t.param("t", 0.7);
            let x = t.sample("x", Normal::new(theta, 0.8));
            t.cost(own(theta) * x.square() + own(theta).sin());
            Ok(())
        })
    };
    let cost_only = Claimed(Gate::Closed, |site| Ok(0.0 * score(site)));
    assert_caught(model(|t| t).estimator("x", cost_only), "site `x`", "d/dt", 1.89484218728);
    assert_caught(model(|t| t.stop_gradient()), "`stop_gradient`", "d/dt", 0.98);
    let both = Claimed(Gate::Pathwise, reinforce);
    assert_caught(model(|t| t).estimator("x", both), "site `x`", "d/dt", 3.85484218728);
}

#[test]
fn the_parent_of_a_score_site_must_not_be_detached() {
    let model = |t: &Tape| {
        let x = t.sample_with("x", Normal::new(t.param("m", 0.4), t.param("s", 0.9)), Pathwise);
        let b = t.sample("b", Bernoulli::logits(t.param("w", 1.5) * x.stop_gradient()));
        t.cost(3.0 * b + b * x + x.square());
        Ok(())
    };
    assert_caught(Check::new(model), "cut by the user", "d/dm", 1.40964229230);
}

#[test]
fn a_site_must_be_credited_through_later_sites() {
    let model = |t: &Tape| {
        let b1 = t.sample("b1", Bernoulli::logits(t.param("a", 0.3)));
        t.cost(5.0 + 10.0 * b1);
        t.cost(4.0 * t.sample("b2", Bernoulli::logits(t.param("t", -0.8) + 2.0 * held(b1))));
        Ok(())
    };
    assert_caught(Check::new(model), "site `b1`", "d/da", 2.44458311691);
}

#[test]
fn a_score_counts_once_however_many_paths_there_are() {
    let model = |t: &Tape| {
        let (b, w) = (t.sample("b", Bernoulli::logits(t.param("a", 0.6))), t.param("w", 1.3));
        t.cost((b + w) * (w * b - 2.0));
        Ok(())
    };
    let twice = Claimed(Gate::Closed, |site| Ok(2.0 * reinforce(site)?));
    assert_caught(Check::new(model).estimator("b", twice), "site `b`", "d/da", 0.452992796104);
}

#[test]
fn a_first_order_surrogate_gives_the_wrong_hessian() {
    let model = |t: &Tape| {
        let (a, w) = (t.param("a", 0.6), t.param("w", 1.3));
        let b = t.sample("b", Bernoulli::logits(held(a)));
        let (cost, log_prob) = ((b + w) * (w * b - 2.0), Bernoulli::logits(a).log_prob(b));
        t.cost(cost + held(cost) * (log_prob - held(log_prob)));
        Ok(())
    };
    Check::new(model).run().unwrap().expect_pass().unwrap();
    assert_caught(Check::new(model).order(2), "`peek`", "d²/da da", 0.448600197448);
}

#[test]
fn an_element_must_be_credited_with_the_costs_that_it_is_mixed_into() {
    let model = |cost: for<'t> fn(Var<'t>, Var<'t>) -> Var<'t>| {
        Check::new(move |t: &Tape| {
            let b = t.sample("b", Bernoulli::logits(t.param("a", [-1.0, -0.3, 0.4, 1.2])));
            t.cost(cost(b, t.constant([1.0, 2.0, 3.0, 4.0])));
            Ok(())
        })
    };
    let centred = model(|b, w| w * (b - held(b.mean())).square());
    assert_caught(centred, "site `b`", "d/da[0]", -0.0215857729887);
    let transposed = model(|b, w| w * (b + 2.0 * b.apply(Shuffle([0, 2, 1, 3]), &[])).square());
    assert_caught(transposed, "site `b`", "d/da[1]", 1.65975002035);
    let rolled = model(|b, w| w * b - 3.0 * b.apply(Shuffle([3, 0, 1, 2]), &[]));
    assert_caught(rolled, "site `b`", "d/da[0]", 0.196611933241);
}

#[test]
fn rust_code_must_not_act_on_a_peek() {
    let branch = |t: &Tape| {
        let b = t.sample("b", Bernoulli::logits(t.param("a", 0.2))).peek()?.item()?;
        t.cost(if b == 1.0 { 3.0 } else { -1.0 });
        Ok(())
    };
    assert_caught(Check::new(branch), "`peek`", "d/da", 0.0);
}

#[test]
fn the_draw_that_ends_a_loop_must_be_scored() {
    let model = |t: &Tape| {
        let (a, mut n) = (t.param("a", -0.2), 0.0);
        while t.sample("b", Bernoulli::logits(held(a))).item()? == 1.0 {
            n += 1.0;
        }
        let log_prob = n * a.log_sigmoid();
        t.cost(0.5 * n * n * (1.0 + log_prob - held(log_prob)));
        Ok(())
    };
    assert_caught(Check::new(model), "`peek`", "d/da", 2.23604313945);
}

#[test]
fn a_path_must_not_cross_a_jump() {
    let model = |loc: [f64; 2], cost: for<'t> fn(Var<'t>) -> Var<'t>| {
        let model =
            move |t: &Tape| Ok(t.cost(cost(t.sample("x", Normal::new(t.param("m", loc), 0.4)))));
        Check::new(model).controls(Controls::new().force_pathwise("x"))
    };
    let step = model([0.2, 0.0], |x| x.at(0).gt(0.5) + x.at(0).square() / 2.0);
    assert_caught(step, "forced pathwise", "d/dm[0]", 0.2);
    assert_caught(model([0.8, 0.0], |x| x.floor()), "forced pathwise", "d/dm[0]", 0.0);
    assert_caught(
        model([0.3, 0.0], |x| 2.0 - 3.0 * x.argmax(0)),
        "forced pathwise",
        "d/dm[0]",
        0.0,
    );
}

#[test]
fn a_kink_hides_its_curvature_from_a_path() {
    let model = |t: &Tape| {
        let x = t.sample("x", Normal::new(t.param("m", 0.3), 0.8));
        t.cost(x * held(x.gt(0.0)));
        Ok(())
    };
    Check::new(model).run().unwrap().expect_pass().unwrap();
    assert_caught(Check::new(model).order(2), "passes with `Score`", "d²/dm dm", 0.0);
}

#[test]
fn a_score_misses_a_support_that_moves() {
    for (baseline, mean) in [(0.0, -0.5), (2.0, 0.833333333333)] {
        let model = |t: &Tape| {
            let high = t.param("t", 1.5);
            let (cost, log_prob) =
                (t.sample("x", Uniform::new(0.0, held(high))).square(), -high.ln());
            t.cost(cost + (cost - baseline) * (log_prob - held(log_prob)));
            Ok(())
        };
        assert_caught(Check::new(model), "`peek`", "d/dt", mean);
    }
}

#[test]
fn a_log_prob_needs_its_normaliser() {
    let model = |t: &Tape| {
        let coin =
            Dist::new(&Coin { eager: 0.0, is_normalised: false }, &[t.param("a", 0.0).into()]);
        t.cost(3.0 * t.sample("b", coin));
        Ok(())
    };
    assert_caught(Check::new(model), "site `b`", "d/da", 1.5);
}

#[test]
fn a_policy_needs_the_costs_to_come_with_their_discounts() {
    // Each step's score is weighted by the costs from that step on, with these two discounts.
    let model = |outer: f64, inner: f64| {
        Check::new(move |t: &Tape| {
            let (policy, mut state) = (t.param("t", [-0.3, 0.5]), 0);
            let mut scores = t.constant(0.0);
            for step in 0..3 {
                let logit = policy.at(state);
                let action = t.sample("a", Bernoulli::logits(held(logit)));
                let (log_prob, action) =
                    (Bernoulli::logits(logit).log_prob(action), action.item()? as usize);
                scores = inner * scores + outer.powi(step) * (log_prob - held(log_prob));
                t.cost([[1.0, 2.0], [0.0, -3.0]][state][action] * (0.9_f64.powi(step) + scores));
                let next = Bernoulli::probs([[0.1, 0.8], [0.7, 0.4]][state][action]);
                state = t.sample("s", next).item()? as usize;
            }
            Ok(())
        })
    };
    model(0.9, 0.9).run().unwrap().expect_pass().unwrap();
    assert_caught(model(0.9, 0.0), "`peek`", "d/dt[0]", 0.487064689536);
    assert_mean(model(1.0, 0.9).run(), "`peek`", "d/dt[0]", -0.337536294541);
}

#[test]
fn a_relaxation_is_compared_with_the_discrete_model() {
    let model = |t: &Tape| {
        t.cost((t.sample("b", Bernoulli::logits(t.param("a", -1.0))) - 0.45).square());
        Ok(())
    };
    let straight = Check::new(model).estimator("b", StraightThrough);
    assert_caught(straight, "which is biased", "d/da", -0.0711965543488);
    for (temperature, mean) in
        [(1.0, -0.0145337373909), (0.5, -0.0116355633276), (0.1, 0.0107143672098)]
    {
        let relaxed = Check::new(model).estimator("b", GumbelSoftmax::soft(temperature));
        assert_mean(relaxed.run(), "which is biased", "d/da", mean);
    }
}

#[test]
fn a_baseline_must_not_see_its_own_draw() {
    let model = |t: &Tape| {
        t.cost((5.0 + 3.0 * t.sample("b", Bernoulli::logits(t.param("a", 0.4)).iid(&[4]))).mean());
        Ok(())
    };
    fn advantages<'a, 't>(site: &'a Site<'a, 't>) -> Result<Var<'t>> {
        let costs = site.outcome()?.cost().stop_gradient();
        Ok(costs - costs.mean())
    }
    let batch_mean = Claimed(Gate::Closed, |site| Ok(advantages(site)? * score(site)));
    assert_caught(Check::new(model).estimator("b", batch_mean), "site `b`", "d/da", 0.540586677918);
    let updated_first = Claimed(Gate::Closed, |site| Ok(0.95 * reinforce(site)?));
    assert_mean(
        Check::new(model).estimator("b", updated_first).run(),
        "site `b`",
        "d/da",
        0.684743125363,
    );
    let whitened = Claimed(Gate::Closed, |site| {
        let advantages = advantages(site)?;
        Ok(advantages / (advantages.square().mean().sqrt() + 1e-30) * score(site) / 4.0)
    });
    assert_caught(Check::new(model).estimator("b", whitened), "site `b`", "d/da", 0.389353448094);
}
