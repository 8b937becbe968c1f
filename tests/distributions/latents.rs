//! Families that hold a latent class or a count: what they sum out, and the gradients through them.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Check, Verdict};
use stochgrad_tests::{assert_close, assert_plan_agrees};

use crate::{INF, assert_mean, numbers};

/// `k` is a Poisson of rate `r / 4`, so `E k² = r / 4 + r² / 16`.
#[test]
fn a_thinned_count_has_an_unbiased_gradient_in_each_row() -> Result<()> {
    let t = Tape::new(0);
    let n = t.sample("n", Poisson::new(t.param("rate", vec![3.0; 100_000])));
    t.cost(t.sample("k", Binomial::new(n, 0.25)).square());
    let gradients = t.backward()?;
    assert!(gradients.is_unbiased());
    let slopes = gradients["rate"].as_slice();
    assert_mean(slopes, 0.625);
    // A row that was credited with the costs of the others would be thousands of times as noisy.
    assert!(slopes.iter().map(|slope| slope * slope).sum::<f64>() < 20.0 * slopes.len() as f64);
    Ok(())
}

#[test]
fn a_count_beyond_its_trials_has_no_mass_and_makes_no_nan() -> Result<()> {
    let models: [Model; 4] = [
        |t| Binomial::new(t.input("n", 4.0), t.param("p", 0.3)).log_prob(t.constant(5.0)),
        |t| Binomial::new(t.constant([9.0, 4.0]), t.param("p", 0.3)).log_prob(t.constant(7.0)),
        |t| {
            Multinomial::logits(t.input("n", 4.0), t.param("p", [0.0; 3]))
                .log_prob(t.constant([5.0, 0.0, 1.0]))
        },
        |t| {
            Multinomial::logits(t.input("n", 4.0), t.param("p", [0.0; 3]))
                .log_prob(t.constant([1.0; 3]))
        },
    ];
    for model in models {
        let t = Tape::new(0);
        let log_prob = model(&t);
        assert_eq!(log_prob.sum().peek()?.item()?, -INF);
        assert!(!t.dump().contains("NaN"), "{}", t.dump());
        t.cost(-log_prob);
        assert!(t.backward()?["p"].as_slice().iter().all(|slope| slope.is_finite()));
        let error = t.expect_finite().unwrap_err().to_string();
        assert!(
            ["latents.rs", "`log_prob`", "= -inf", "mass"].iter().all(|word| error.contains(word)),
            "{error}"
        );
    }
    // A density's formula may be NaN beyond its support, but that is masked.
    let t = Tape::new(0);
    t.cost(-Gamma::new(t.param("a", 2.0), 1.0).log_prob(t.constant([1.0, -1.0])));
    assert!(t.expect_finite().unwrap_err().message().starts_with("`log_prob`: value[1] = -inf"));
    Ok(())
}

type Model = for<'t> fn(&'t Tape) -> Var<'t>;

/// They hang on a coin, so that a plan has lanes to fill, and the checker little to sum over.
fn means(t: &Tape) -> Var<'_> {
    t.param("means", [-1.0, 1.5]) + t.sample("shift", Bernoulli::probs(0.3))
}

fn chain(t: &Tape, steps: usize) -> stochgrad::Dist<'_> {
    let transitions = t.param("transitions", [[1.0, -1.0], [0.0, 0.5]]);
    let means = means(t);
    HiddenMarkov::logits(
        steps,
        t.param("initial", [0.3, -0.5]),
        transitions,
        Normal::new(means, 0.8),
    )
}

fn mixture(t: &Tape) -> stochgrad::Dist<'_> {
    let components = Normal::new(means(t), t.param("scales", [0.5, 1.0]));
    Mixture::logits(t.param("logits", [0.3, -0.5]), components)
}

const Y: [f64; 3] = [0.3, -1.2, 2.0];

#[test]
fn gradients_pass_the_checker_at_both_orders_and_plans_agree() {
    let models: [Model; 9] = [
        |t| chain(t, 3).log_prob(t.constant(Y)),
        |t| chain(t, 3).posterior(t.constant(Y)).square(),
        |t| chain(t, 1).log_prob(t.constant([[0.3], [2.0]])),
        |t| mixture(t).log_prob(t.constant(Y)),
        |t| mixture(t).posterior(t.constant(Y)).square(),
        |t| t.sample("x", Multinomial::logits(3.0, t.param("l", Y))).square(),
        |t| {
            t.constant(Y)
                .gather(0, t.sample("x", PlackettLuce::logits(2, t.param("l", Y))))
                .cumsum(0)
        },
        |t| t.param("y", Y).gather(0, t.sample("x", Subsample::new(3, 2))).sum().square(),
        |t| {
            t.sample(
                "x",
                ZeroInflated::logits(t.param("l", 0.3), Binomial::logits(3, t.param("p", 0.5))),
            )
            .square()
        },
    ];
    for (index, cost) in models.into_iter().enumerate() {
        println!("case {index}");
        let model = |t: &Tape| {
            t.cost(cost(t));
            Ok(())
        };
        for order in [1, 2] {
            let findings =
                Check::new(model).order(order).max_runs(1000).max_draws(1000).run().unwrap();
            assert_eq!(findings.verdict(), Verdict::Pass, "{findings}");
        }
        assert_plan_agrees(20, model);
    }
}

#[test]
fn a_chain_that_forgets_its_state_is_a_mixture() {
    for states in [1, 2, 3, 4, 5, 6, 9, 17] {
        let t = Tape::new(0);
        let logits = t.constant((0..states).map(|k| (k as f64).sin()).collect::<Vec<_>>());
        let emissions = Normal::new(3.0 * logits, 0.7);
        let y = t.sample("y", Normal::new(0.0, 2.0).iid(&[2, 700]));
        let chain =
            HiddenMarkov::logits(700, logits, logits.broadcast(&[states, states]), emissions);
        let mixture = Mixture::logits(logits, emissions);
        assert_close(
            &numbers(chain.log_prob(y)),
            &numbers(mixture.log_prob(y).sum_axis(-1)),
            1e-12,
        );
        assert_close(&numbers(chain.posterior(y)), &numbers(mixture.posterior(y)), 1e-12);
    }
}

#[test]
fn an_impossible_sequence_has_no_evidence_and_no_posterior() {
    let t = Tape::new(0);
    let stay = t.constant([[1.0, 0.0], [0.0, 1.0]]);
    let q = HiddenMarkov::probs(2, t.constant([0.25, 0.75]), stay, Categorical::probs(stay));
    let y = t.constant([[0.0, 0.0], [0.0, 1.0]]);
    assert_close(&numbers(q.log_prob(y)), &[0.25f64.ln(), -INF], 1e-15);
    assert_close(&numbers(q.posterior(y)), &[1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0], 1e-15);
}

#[test]
fn a_step_that_was_not_seen_adds_nothing_to_the_evidence() {
    let t = Tape::new(0);
    let (initial, moves) = (t.constant([0.3, -0.5]), t.constant([[1.0, -1.0], [0.0, 0.5]]));
    let emissions = Normal::new(t.constant([-1.0, 1.5]), 0.8);
    let seen = emissions.log_prob(t.constant(Y).unsqueeze(1).broadcast(&[3, 2])).pad(0, 0, 2, 0.0);
    let whole = HiddenMarkov::logits(3, initial, moves, emissions);
    let evidence = HiddenMarkov::log_evidence(initial, moves, seen);
    assert_close(&numbers(evidence), &numbers(whole.log_prob(t.constant(Y))), 1e-14);
    let marginals = HiddenMarkov::marginals(initial, moves, seen).slice(0, ..3);
    assert_close(&numbers(marginals), &numbers(whole.posterior(t.constant(Y))), 1e-14);
}

#[test]
fn a_zero_beside_a_density_has_its_own_chance() {
    let t = Tape::new(0);
    let q = ZeroInflated::probs(0.3, Gamma::new(1e-3, 1.0));
    let x = t.sample("x", q.iid(&[20_000]));
    assert_mean(&numbers(x.equals(0.0)), 0.3);
    assert_eq!(numbers(q.posterior(t.constant([0.0, 2.0]))), [1.0, 0.0, 0.0, 1.0]);
}

#[test]
fn a_missing_observation_is_an_error_that_names_its_index_unless_it_is_masked() {
    const GAPPED: [f64; 3] = [1.0, f64::NAN, 2.0];
    let families: [for<'t> fn(&'t Tape) -> stochgrad::Dist<'t>; 7] = [
        |t| Uniform::new(0.0, t.param("high", 3.0)),
        mixture,
        |t| Mixture::logits(t.param("l", [0.3, -0.5]), Poisson::new(t.param("r", [1.0, 5.0]))),
        |t| ZeroInflated::logits(t.param("l", 0.3), Poisson::new(t.param("r", 2.0))),
        |t| HalfNormal::new(t.param("s", 2.0)),
        |t| Binomial::new(t.constant([3.0, 4.0, 5.0]), t.param("p", 0.5)),
        |t| chain(t, 3),
    ];
    for family in families {
        let t = Tape::new(0);
        let q = family(&t);
        t.cost(q.log_prob(t.constant(GAPPED)));
        let error = t.backward().unwrap_err();
        assert!(error.message().contains("[1] = NaN"), "{q:?}: {error}");
        if q.event_rank() == 0 {
            let t = Tape::new(0);
            let y = t.constant(GAPPED);
            t.cost(y.equals(y).select(family(&t).log_prob(y), 0.0));
            let gradients = t.backward().unwrap();
            assert!(gradients.iter().flat_map(|(_, slopes)| slopes.to_vec()).all(f64::is_finite));
        }
    }
}

#[test]
fn parts_that_do_not_fit_are_refused() {
    let t = Tape::new(0);
    let (two, three) = (t.constant([0.0; 2]), t.constant([0.0; 3]));
    let cases = [
        (Mixture::logits(two, Normal::new(three, 1.0)), "logits has 2 classes"),
        (HiddenMarkov::logits(4, two, three, Normal::new(two, 1.0)), "ends in [2, 2]"),
        (PlackettLuce::logits(3, two), "k = 3; expected at most the 2"),
        (Subsample::new(2, 3), "size = 3; expected at most the 2"),
    ];
    for (q, words) in cases {
        let error = q.shape().unwrap_err();
        assert!(error.kind() == ErrorKind::Shape && error.message().contains(words), "{error}");
    }
}
