//! Checks a model's gradient, and then two mistakes that a check catches.

use stochgrad::prelude::*;
use stochgrad_lab::{Check, Verdict};

/// A bid is made with some noise. It is paid if it wins, and the lot is then worth 2 or nothing.
fn auction(t: &Tape) -> Result<()> {
    let bid = t.sample("bid", Normal::new(t.param("mean", 0.8), t.param("spread", 0.3)));
    let is_sound = t.sample("is_sound", Bernoulli::logits(t.param("care", 1.0)));
    t.cost(bid.gt(1.0) * (bid - 2.0 * is_sound));
    Ok(())
}

fn main() -> Result<()> {
    // One continuous scalar and a coin: both sides are integrated, with no Monte Carlo error.
    let findings = Check::new(auction).run()?;
    println!("{findings}");
    assert_eq!(findings.verdict(), Verdict::Pass);

    // The reparameterization trick cannot see that a higher bid wins more often.
    let forced = Controls::new().force_pathwise("bid");
    println!("{}", Check::new(auction).controls(forced).run()?);

    // A straight-through coin is compared with the real coin, through a cost that is not linear in it.
    let regret = |t: &Tape| {
        t.cost((t.sample("b", Bernoulli::logits(t.param("a", -1.0))) - 0.45).square());
        Ok(())
    };
    println!("{}", Check::new(regret).estimator("b", StraightThrough).run()?);

    // A larger model is sampled, as this one is when told to. Too few draws settle nothing.
    println!("{}", Check::new(auction).max_runs(0).max_draws(10_000).run()?);
    Ok(())
}
