//! Guides of the user's own, and the negative ELBO as a plain model.

use stochgrad::prelude::*;
use stochgrad_infer::{Fit, Guide, Joint};
use stochgrad_lab::{Check, Verdict};

fn coin(m: &Joint) -> Result<()> {
    let b = m.latent("b", Bernoulli::probs(0.2));
    Ok(m.observe(Normal::new(2.0 * b, 1.0), 2.0))
}

#[test]
fn a_guide_of_ones_own_may_draw_a_discrete_latent() -> Result<()> {
    let guide = Guide::own(|g| {
        Ok(_ = g.latent_with("b", Bernoulli::logits(g.param("l", 0.0)), Enumerate::new()))
    });
    let posterior = Fit::new(coin).guide(guide).steps(1000).run()?;
    // The prior's log-odds, and a log-likelihood ratio of 2.
    assert!((posterior.params()["l"].item()? - (0.25f64.ln() + 2.0)).abs() < 0.05, "{posterior}");
    assert!(posterior.is_trusted(), "{posterior}");
    let refusal = Fit::new(coin).run().unwrap_err();
    assert!(
        refusal.message().contains("`b`") && refusal.message().contains("`Mixture`"),
        "{refusal}"
    );
    Ok(())
}

#[test]
fn a_guide_must_draw_the_latents_of_the_model_and_no_others() {
    let message = |guide| Fit::new(coin).guide(guide).run().unwrap_err().to_string();
    let (half, b) = (0.5, "b");
    for (found, expected) in [
        (message(Guide::own(|_| Ok(()))), "no draw for latent `b`"),
        (
            message(Guide::own(move |g| Ok(_ = g.latent(b, Bernoulli::probs(half).iid(&[2]))))),
            "has shape [2]",
        ),
        (
            message(Guide::own(move |g| {
                Ok(_ = [b, "c"].map(|name| g.latent(name, Bernoulli::probs(half))))
            })),
            "draws `c`",
        ),
    ] {
        assert!(found.contains(expected) && found.starts_with(file!()), "{found}");
    }
}

#[test]
fn the_negative_elbo_is_a_plain_model_for_the_checker_and_for_plans() -> Result<()> {
    let fit = Fit::new(|m| {
        let scale = m.latent("scale", LogNormal::new(0.0, 0.5));
        let mean = m.latent("mean", Uniform::new(-1.0, 1.0 + scale));
        Ok(m.observe(Normal::new(mean, 1.0 + scale), [0.3, 1.1]))
    });
    let findings =
        Check::new(fit.negative_elbo()?).max_runs(0).tolerance(0.3).max_draws(2000).run()?;
    assert_eq!(findings.verdict(), Verdict::Pass, "{findings}");
    let (posterior, mut total) = (fit.run()?, 0.0);
    let mut plan = Tape::new(5).plan_checked(posterior.negative_elbo())?;
    plan.run_costs(0..20_000, |block| total += block.costs().iter().sum::<f64>())?;
    assert!((total / 20_000.0 + posterior.elbo()).abs() < 0.02, "{total}\n{posterior}");
    Ok(())
}
