//! A tour of the refusals. Each model would give a wrong gradient in silence elsewhere; here it is an
//! error, and the fix that the error names is accepted.

use stochgrad::prelude::*;

/// Runs a model as first written, and then as fixed.
fn tour(title: &str, order: usize, model: fn(&Tape, bool) -> Result<()>) -> Result<()> {
    let (broken, fixed) = (Tape::new(0), Tape::new(0));
    let error =
        model(&broken, false).and_then(|()| broken.surrogate(order)).expect_err("a refusal");
    model(&fixed, true)?;
    println!("## {title}\n{error}\nFixed:\n{}\n", fixed.explain_order(order)?);
    Ok(())
}

fn main() -> Result<()> {
    tour("Rust code acts on a pathwise draw", 1, |t, fixed| {
        let q = Normal::new(t.param("mu", 0.0), 1.0);
        let z = if fixed { t.sample_with("z", q, Score) } else { t.sample("z", q) };
        t.cost(if z.item()? > 0.0 { 1.0 } else { 0.0 });
        Ok(())
    })?;

    tour("A loss is read before the gradient", 1, |t, fixed| {
        let loss = (t.param("w", 1.0) - t.sample("b", Bernoulli::probs(0.5))).square();
        t.cost(loss);
        let _logged = if fixed { loss.peek()? } else { loss.value()? };
        Ok(())
    })?;

    tour("Pathwise across a jump", 1, |t, fixed| {
        let q = Normal::new(t.param("mu", 0.0), 1.0);
        let z = if fixed { t.sample("z", q) } else { t.sample_with("z", q, Pathwise) };
        t.cost(z.floor() + z.square());
        Ok(())
    })?;

    tour("A Rust branch on a threshold that is a parameter", 1, |t, fixed| {
        let is_above = t.sample("z", Normal::new(0.0, 1.0)).gt(t.param("theta", 0.3));
        match fixed {
            false => t.cost(if is_above.item()? == 1.0 { 3.0 } else { 1.0 }),
            true => t.cost(is_above.select(3.0, 1.0)),
        }
        Ok(())
    })?;

    tour("The score of a support that moves", 1, |t, fixed| {
        let theta = t.param("theta", 1.5);
        t.cost(match fixed {
            false => t.sample_with("x", Uniform::new(0.0, theta), Score),
            true => theta * t.sample_with("u", Uniform::new(0.0, 1.0), Score),
        });
        Ok(())
    })?;

    tour("A stop_gradient after a draw", 1, |t, fixed| {
        let q = Normal::new(t.param("mu", 1.0), 1.0);
        let z = if fixed { t.sample_with("z", q, Pathwise) } else { t.sample("z", q) };
        t.cost(z * z.stop_gradient());
        Ok(())
    })?;

    tour("A baseline that has seen its draw", 1, |t, fixed| {
        let coin = Bernoulli::logits(t.param("l", 0.0));
        if fixed {
            t.cost(3.0 * t.sample_with("b", coin, LeaveOneOut::new(4)));
        } else {
            let b = t.sample("b", coin.iid(&[4]));
            t.cost((3.0 * b).mean());
            t.baseline(b, (0.75 * b).mean());
        }
        Ok(())
    })?;

    tour("A kink at second order", 2, |t, fixed| {
        let x = t.param("theta", 0.3) + t.sample("eps", Normal::new(0.0, 1.0));
        t.cost(if fixed { x.softplus() } else { x.relu() });
        Ok(())
    })
}
