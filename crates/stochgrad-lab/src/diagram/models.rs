//! The diagrams of some small models, for tests. Draws are fixed where a test checks a number.

use stochgrad::prelude::*;

use super::Diagram;

pub(crate) const HOSTILE: &str = "<script>\"&";

pub(crate) fn drawn(controls: Controls, model: impl FnOnce(&Tape) -> Result<()>) -> Diagram {
    let mut t = Tape::new(0);
    t.set_controls(controls);
    model(&t).and_then(|()| Diagram::of(&t)).unwrap()
}

pub(crate) fn mixed(name: &str) -> Diagram {
    drawn(Controls::new().fix(name, 0.0).fix("b", 1.0), |t| {
        let z = t.sample(name, Normal::new(t.param("mu", 0.5), 1.0));
        let b = t.sample("b", Bernoulli::logits(z));
        t.cost((z - 2.0).square() + 3.0 * b);
        Ok(())
    })
}

pub(crate) fn vae() -> Diagram {
    let t = Tape::<f32>::seeded(0);
    let x = t.input("x", Tensor::full(&[128, 784], 1.0).unwrap());
    let code = Mlp::new("encoder", &[784, 32, 40], Activation::Softplus).forward(x);
    let q = Normal::new(code.slice(1, 0..20), code.slice(1, 20..40).exp());
    let z = t.sample("z", q);
    let logits = Mlp::new("decoder", &[20, 32, 784], Activation::Softplus).forward(z);
    t.cost(-Bernoulli::logits(logits).log_prob(x).mean());
    t.cost(t.kl(q, Normal::new(0.0, 1.0)).mean());
    Diagram::of(&t).unwrap()
}

/// A policy acts on a state, which then moves at random; each step has a cost.
pub(crate) fn rollout(steps: usize) -> Diagram {
    drawn(Controls::new(), |t| {
        let (policy, drift) = (t.param("policy", -1.0), t.param("drift", 0.3));
        let mut state = t.constant(0.0);
        for step in 0..steps {
            let action = t.sample(&format!("a{step}"), Bernoulli::logits(policy * state));
            state = t.sample("s", Normal::new(0.5 * state + action * drift, 1.0));
            t.cost(state.square());
        }
        Ok(())
    })
}

pub(crate) fn branch() -> Diagram {
    drawn(Controls::new().fix("b", 1.0), |t| {
        let (logit, w) = (t.param("logit", 0.0), t.param("w", 3.0));
        let b = t.sample("b", Bernoulli::logits(logit));
        t.cost(w);
        if b.item()? == 1.0 {
            t.cost(w.square());
        }
        Ok(())
    })
}

pub(crate) fn jump() -> Diagram {
    drawn(Controls::new().fix("z", 1.0), |t| {
        t.cost(t.sample("z", Normal::new(t.param("mu", 0.25), 1.0)).gt(0.0));
        Ok(())
    })
}

pub(crate) fn cut() -> Diagram {
    drawn(Controls::new().force_pathwise("z"), |t| {
        let z = t.sample("z", Normal::new(t.param("mu", 0.0), 1.0));
        t.cost(z * t.param("w", 2.0).stop_gradient());
        Ok(())
    })
}

/// Every kind of node, joined at random, under names that do not fold.
pub(crate) fn tangle(seed: u64, size: usize) -> Diagram {
    let mut state = seed;
    let mut below = |n: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % n
    };
    drawn(Controls::new(), |t| {
        let mut vars = vec![t.param("first", 0.5)];
        for _ in 0..size {
            let name: String = (0..=below(9)).map(|_| char::from(b'a' + below(26) as u8)).collect();
            let (x, y) = (vars[below(vars.len())], vars[below(vars.len())]);
            let coin =
                || t.sample_with(&name, Bernoulli::logits(x), Score.baseline(name.len() as f64));
            vars.push(match below(10) {
                0 => t.param(&name, 1.0),
                1 => t.input(&name, 1.0),
                2 => t.sample_with(&name, Normal::new(x + y, 1.0), Pathwise),
                3 => coin(),
                4 => coin().gt(0.5),
                5 => t.constant(coin().item()?),
                6 => x.stop_gradient(),
                7 => {
                    t.cost(x);
                    continue;
                }
                _ => (x * y).tanh(),
            });
        }
        Ok(())
    })
}
