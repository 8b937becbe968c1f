use stochgrad::prelude::*;

/// The gradient is `[3, 1]`.
pub fn quadratic(t: &Tape) -> Result<()> {
    let x = t.sample("x", Normal::new(t.param("m", 1.0), t.param("s", 0.5)));
    t.cost((x + 0.5).square());
    Ok(())
}

pub fn cosine(t: &Tape) -> Result<()> {
    let x = t.sample("x", Normal::new(t.param("m", 0.3), t.param("s", 0.5)));
    t.cost((4.0 * x).cos());
    Ok(())
}

/// The first cost comes before the second coin.
pub fn two_coins(t: &Tape) -> Result<()> {
    let b1 = t.sample("b1", Bernoulli::logits(t.param("a", 0.3)));
    t.cost(5.0 + 10.0 * b1);
    t.cost(4.0 * t.sample("b2", Bernoulli::logits(t.param("t", -0.8) + 2.0 * b1)));
    Ok(())
}

pub fn four_coins(t: &Tape) -> Result<()> {
    let b = t.sample("b", Bernoulli::logits(t.param("a", [-1.0, -0.3, 0.4, 1.2])));
    t.cost(t.constant([1.0, 2.0, 3.0, 4.0]) * (b - 0.2).square());
    Ok(())
}

/// Three discounted steps in a world of two states and two actions.
pub fn decisions(t: &Tape) -> Result<()> {
    let (t0, t1, mut s) = (t.param("t0", -0.3), t.param("t1", 0.5), t.constant(0.0));
    for step in 0..3 {
        let a = t.sample("a", Bernoulli::logits(s.select(t1, t0)));
        t.cost(0.9_f64.powi(step) * s.select(a.select(-3.0, 0.0), a.select(2.0, 1.0)));
        s = t.sample("s", Bernoulli::probs(s.select(a.select(0.4, 0.7), a.select(0.8, 0.1))));
    }
    Ok(())
}

/// One replicate in a thousand declares `rare`, and draws `inner`.
pub fn rare_branch(t: &Tape) -> Result<()> {
    t.cost(t.param("usual", 1.0).square());
    if t.sample("b", Bernoulli::probs(t.constant(0.001))).item()? == 1.0 {
        t.cost(1000.0 * t.sample("inner", Bernoulli::probs(t.param("rare", 0.999))));
    }
    Ok(())
}
