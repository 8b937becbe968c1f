//! What holds for every estimator.

use stochgrad::extend::*;
use stochgrad_lab::{Check, Verdict};

use crate::known_answers::toy;
use crate::measure::*;

pub fn with_discrete_noise() -> Vec<AnyEstimator> {
    vec![
        any(LeaveOneOut::new(2)),
        any(Enumerate::new()),
        any(Enumerate::each()),
        any(MeasureValued::new()),
        any(DisArm),
    ]
}

/// All those that re-run the cost.
pub fn unbiased_for_coins() -> Vec<AnyEstimator> {
    let others = [any(Arm), any(Antithetic), any(Rebar::new(0.5)), any(Relax::new("control"))];
    with_discrete_noise().into_iter().chain(others).collect()
}

pub fn biased() -> Vec<AnyEstimator> {
    vec![
        any(GumbelSoftmax::soft(1.0)),
        any(GumbelSoftmax::hard(1.0)),
        any(StraightThrough),
        any(ReinMax),
    ]
}

pub fn all() -> impl Iterator<Item = AnyEstimator> {
    unbiased_for_coins().into_iter().chain([any(Relax::new("control").black_box())]).chain(biased())
}

fn for_one_hot() -> impl Iterator<Item = AnyEstimator> {
    all().filter(|e| {
        !["Arm", "DisArm", "MeasureValued"].iter().any(|name| e.name().starts_with(name))
    })
}

#[test]
fn the_biased_and_no_others_are_labelled() -> Result<()> {
    for estimator in all() {
        let (name, mut t) = (estimator.name(), Tape::new(0));
        t.set_controls(everywhere(estimator));
        toy(&t)?;
        let is_biased = biased().iter().any(|estimator| estimator.name() == name);
        assert_eq!(t.backward()?.is_unbiased(), !is_biased, "{name}");
        assert_eq!(
            t.explain()?.to_string().to_lowercase().contains(" biased"),
            is_biased,
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn the_checker_fails_the_biased_and_passes_the_rest() -> Result<()> {
    // ReinMax is right for the quadratic toy, so it gets a cubic.
    fn cubic(t: &Tape) -> Result<()> {
        t.cost(t.sample("b", Bernoulli::logits(t.param("a", -1.0))).pow(3.0));
        Ok(())
    }
    for estimator in all() {
        let name = estimator.name();
        let model = if name == "ReinMax" { cubic } else { toy };
        let is_biased = biased().iter().any(|estimator| estimator.name() == name);
        let findings = Check::new(model).estimator("b", estimator).floor(0.004).run()?;
        let expected = if is_biased { Verdict::Fail } else { Verdict::Pass };
        assert_eq!(findings.verdict(), expected, "{name}: {findings}");
    }
    Ok(())
}

#[test]
fn the_model_gets_the_same_draw_and_counts_its_cost_once() -> Result<()> {
    let run = |estimator: AnyEstimator| -> Result<_> {
        let t = Tape::new(5);
        let q = Bernoulli::logits(t.param("a", 0.2)).iid(&[40]);
        let b = t.sample_with("b", q, estimator);
        t.cost(b);
        assert!((t.backward()?.cost() - b.sum().item()?).abs() < 1e-12);
        Ok(b.round().value()?.to_vec())
    };
    for estimator in all() {
        assert_eq!(run(estimator)?, run(any(Score))?);
    }
    Ok(())
}

#[test]
fn the_surrogate_has_the_gradient_of_backward() -> Result<()> {
    for estimator in all() {
        let (name, t) = (estimator.name(), Tape::new(3));
        let a = t.param("a", [-1.0, 0.4]);
        let b = t.sample_with("b", Bernoulli::logits(a), estimator);
        t.cost(((a * b).sum() - 0.3).square());
        let recorded = t.grad(t.surrogate(1)?, &[a])?[0].value()?.to_vec();
        for (recorded, swept) in recorded.iter().zip(t.backward()?["a"].to_vec()) {
            assert!((recorded - swept).abs() < 1e-12, "{name}: {recorded} and {swept}");
        }
    }
    Ok(())
}

#[test]
fn a_sampled_kl_has_the_gradient_of_the_closed_form() {
    let logits = [-1.0, 0.7];
    let coin = |t: &Tape| {
        let (q, p) = (Bernoulli::logits(t.param("a", logits)), Bernoulli::logits(0.5));
        let b = t.sample("b", q);
        t.cost(q.log_prob(b) - p.log_prob(b));
        Ok(())
    };
    let one_hot = |t: &Tape| {
        let q = OneHotCategorical::logits(t.param("a", logits));
        let b = t.sample("b", q);
        t.cost(q.log_prob(b) - OneHotCategorical::logits(t.constant([0.5, 0.0])).log_prob(b));
        Ok(())
    };
    // The cost is linear in the draw, so only the Gumbel-softmax is off.
    let slope = |a: f64| sigmoid(a) * sigmoid(-a) * (a - 0.5);
    let difference = slope(logits[0] - logits[1]);
    let check = |estimator: AnyEstimator, model: &dyn Fn(&Tape) -> Result<()>, truth: [f64; 2]| {
        let estimates = Estimates::sampled(everywhere(estimator.clone()), 2_000, model);
        if estimator.name().starts_with("GumbelSoftmax") {
            assert!(estimates.mean(0) < 0.0 && estimates.variance(0).is_finite());
        } else {
            estimates.has_mean(&truth).rejects(&[0.0; 2]);
        }
    };
    all().for_each(|estimator| check(estimator, &coin, logits.map(slope)));
    for_one_hot().for_each(|estimator| check(estimator, &one_hot, [difference, -difference]));
}

/// Every gradient is finite, and that of each infinite logit is 0.
fn survives<T: Float>(estimator: AnyEstimator, logits: [f64; 4], is_one_hot: bool) -> Result<()> {
    let (name, mut t) = (estimator.name(), Tape::<T>::seeded(0));
    t.set_controls(everywhere(estimator));
    for _ in 0..50 {
        t.reset();
        let a = t.param("a", logits.map(T::from_f64).to_vec());
        let q = if is_one_hot { OneHotCategorical::logits(a) } else { Bernoulli::logits(a) };
        let b = t.sample("b", q);
        t.cost((t.param("w", T::from_f64(0.7)) * b.cumsum(0).sum() - 1.0).square());
        t.cost(q.log_prob(b));
        let gradients = t.backward()?;
        for (parameter, gradient) in gradients.iter() {
            assert!(
                gradient.to_vec().iter().all(|x| x.is_finite()),
                "{name}: {parameter} {gradient}"
            );
        }
        // ARM's estimate there is 0 only in the mean, since it sees the other elements change.
        let sure = logits.iter().zip(gradients["a"].to_vec()).filter(|(l, _)| l.is_infinite());
        assert!(name == "Arm" || sure.into_iter().all(|(_, slope)| slope == T::ZERO), "{name}");
    }
    Ok(())
}

#[test]
fn infinite_and_huge_logits_give_finite_gradients() -> Result<()> {
    let coins = all().map(|e| (e, [f64::INFINITY, f64::NEG_INFINITY, 200.0, 0.3], false));
    let one_hots = for_one_hot().map(|e| (e, [0.0, f64::NEG_INFINITY, -200.0, 0.3], true));
    for (estimator, logits, is_one_hot) in coins.chain(one_hots) {
        survives::<f64>(estimator.clone(), logits, is_one_hot)?;
        survives::<f32>(estimator, logits, is_one_hot)?;
    }
    Ok(())
}

/// A generator of all ones, or of all zeros, gives exponential noise no further out than these.
#[test]
fn gumbel_noise_is_finite_in_f32_at_the_ends_of_the_noise() -> Result<()> {
    let (least, most) = (2f64.powi(-54), 54.0 * 2f64.ln());
    for noise in [[least, least], [least, most], [most, least], [most, most]] {
        for (is_one_hot, logit) in [(false, 0.0), (false, 200.0), (true, 0.0), (true, 200.0)] {
            let mut t = Tape::<f32>::seeded(0);
            t.set_controls(Controls::new().fix("y/0", noise));
            let a = t.param("a", [0.0, logit]);
            let q = if is_one_hot { OneHotCategorical::logits(a) } else { Bernoulli::logits(a) };
            let y = t.sample_with("y", q, GumbelSoftmax::soft(1.0));
            t.cost(y.square());
            assert!(t.backward()?["a"].to_vec().iter().all(|x| x.is_finite()));
            let y = y.value()?.to_vec();
            assert!(y.iter().all(|y| (0.0..=1.0).contains(y)) && (logit == 0.0 || y[1] == 1.0));
        }
    }
    Ok(())
}

#[test]
fn different_estimators_mix_in_one_graph() {
    let model = |t: &Tape| {
        let (a, w) = (t.param("a", 0.3), t.param("w", 0.8));
        let x = t.sample_with("x", Normal::new(a, 0.5), Antithetic);
        let (b, c) = (t.sample("b", Bernoulli::logits(x)), t.sample("c", Bernoulli::logits(-w)));
        let y = t.sample_with("y", Normal::new(w, 1.0), MeasureValued::new());
        t.cost((w * b - 2.0 * c + 0.5 * y).square() + x * b);
        Ok(())
    };
    let expected = |p: &[f64]| {
        normal_mean(|eps| {
            let (x, w) = (p[0] + 0.5 * eps, p[1]);
            let cost = |b: f64, c: f64| (w * b - 2.0 * c + 0.5 * w).powi(2) + 0.25 + x * b;
            coins(2).map(|v| chance(v[0], x) * chance(v[1], -w) * cost(v[0], v[1])).sum()
        })
    };
    let (truth, estimators) = (slopes(expected, &[0.3, 0.8]), unbiased_for_coins());
    for (first, second) in estimators.iter().zip(estimators.iter().cycle().skip(4)) {
        let controls = Controls::new().estimator("b", first.clone()).estimator("c", second.clone());
        Estimates::sampled(controls, 3_000, model).has_mean(&truth).rejects(&[0.0]);
    }
}

#[test]
fn a_re_run_redraws_later_sites_on_their_own_noise() {
    let model = |t: &Tape| {
        let first = t.sample("first", Bernoulli::logits(t.param("a", 0.3)));
        let second = t.sample("second", Bernoulli::logits(t.param("t", -0.8) + 2.0 * first));
        t.cost(5.0 + 10.0 * first);
        t.cost(4.0 * second);
        Ok(())
    };
    for first in with_discrete_noise().into_iter().chain([any(Arm), any(Antithetic)]) {
        for second in [first.clone(), any(Rebar::new(0.5))] {
            let controls = everywhere(second).estimator("first", first.clone());
            Estimates::sampled(controls, 6_000, model)
                .has_mean(&[2.89291894148, 0.772884009171])
                .rejects(&[2.44458311691]);
        }
    }
}

#[test]
fn enumeration_tries_the_rows_of_a_batch_side_by_side() -> Result<()> {
    // Each row has E (w Σ b)² = 3 w², whose slope in a logit is w² (1 + 2 · 1) / 4.
    let t = Tape::new(0);
    let q = Bernoulli::logits(t.param("a", [0.0; 3])).iid(&[100]);
    let b = t.sample_with("b", q, Enumerate::new());
    t.cost((t.param("w", 2.0) * b.sum_axis(1)).square().mean());
    let gradients = t.backward()?;
    assert!(gradients["a"].to_vec().iter().all(|slope| (slope - 3.0).abs() < 1e-12));
    assert!((gradients["w"].item()? - 12.0).abs() < 1e-12);
    Ok(())
}

#[test]
fn enumeration_serves_counts_that_a_cost_mixes() {
    // E (n₀ n₁)² is the product of E n² = 3 p + 6 p².
    let model = |t: &Tape| {
        t.cost(t.sample("n", Binomial::probs(3, t.param("p", [0.2, 0.5]))).prod().square());
        Ok(())
    };
    let truth = [5.4 * 3.0, 0.84 * 9.0];
    Estimates::summed(everywhere(Enumerate::new()), model).has_mean(&truth).has_variance(&[0.0; 2]);
    Estimates::summed(everywhere(Enumerate::each()), model).has_mean(&truth);
}

#[test]
fn relax_lowers_its_variance_and_stays_unbiased() -> Result<()> {
    for estimator in [Relax::new("control"), Relax::new("control").black_box()] {
        let mut t = Tape::new(0);
        t.set_controls(everywhere(estimator));
        let before = Estimates::on(&mut t, 2_000, toy);
        let mut adam = Optimizer::adam(Schedule::cosine(0.03, 2_000)).only("control");
        for _ in 0..2_000 {
            adam.step(&mut t, toy)?;
        }
        let after = Estimates::on(&mut t, 4_000, toy);
        after.has_mean(&[0.0196611933241]).rejects(&[0.0]);
        let (before, after) = (before.variance(0), after.variance(0));
        assert!(3.0 * after < before, "from {before} to {after}");
    }
    Ok(())
}

#[test]
fn black_box_relax_serves_a_cost_in_plain_rust() {
    let model = |t: &Tape| {
        let b = t.sample("b", Bernoulli::logits(t.param("a", 0.0)));
        t.cost(if b.item()? == 1.0 { 3.0 } else { 0.0 });
        Ok(())
    };
    let mut t = Tape::new(0);
    t.set_controls(everywhere(Relax::new("control").black_box()));
    t.params_mut().insert("control.network_scale", 3.0);
    Estimates::on(&mut t, 3_000, model).has_mean(&[0.75]).rejects(&[0.5]);
}

/// A coin with `P(1) = exp(-rate)`, which the engine has never heard of.
struct Survival;

impl Distribution for Survival {
    fn name(&self) -> &'static str {
        "Survival"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("rate", Domain::Positive)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::binary()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(noise.uniform().lt((-p[0]).exp()))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        (1.0 - x) * (-(-p[0]).expm1()).ln() - x * p[0]
    }
}

#[test]
fn a_users_coin_gets_every_estimator() {
    let model = |t: &Tape| {
        t.cost(
            (t.sample("b", Dist::new(&Survival, &[t.param("rate", 0.8).into()])) + 1.0).square(),
        );
        Ok(())
    };
    for estimator in unbiased_for_coins().into_iter().chain([any(ReinMax)]) {
        Estimates::sampled(everywhere(estimator), 2_000, model)
            .has_mean(&[-3.0 * (-0.8f64).exp()])
            .rejects(&[0.0]);
    }
}
