//! A Hessian through a discrete draw. Differentiating the usual surrogate, `cost + cost * log_prob`,
//! twice gives 0.449 for the first entry here, where the truth is -0.066.

use stochgrad::prelude::*;

const DRAWS: usize = 20_000;

fn model(t: &Tape) -> Result<()> {
    let (a, w) = (t.param("a", 0.6), t.param("w", 1.3));
    let b = t.sample("b", Bernoulli::logits(a));
    t.cost((b + w) * (w * b - 2.0));
    Ok(())
}

fn main() -> Result<()> {
    // J = p (1 + w)(w - 2) - 2 (1 - p) w, with p = σ(a).
    let (p, w) = (1.0 / (1.0 + (-0.6f64).exp()), 1.3);
    let slope = p * (1.0 - p);
    let entries = [
        ("a", "a", slope * (1.0 - 2.0 * p) * (w * w + w - 2.0)),
        ("a", "w", slope * (2.0 * w + 1.0)),
        ("w", "w", 2.0 * p),
    ];

    let (mut t, mut sums) = (Tape::new(0), [0.0; 3]);
    for _ in 0..DRAWS {
        model(&t)?;
        let hessian = t.hessian()?;
        for (sum, (row, column, _)) in sums.iter_mut().zip(entries) {
            *sum += hessian.get(row, column)?.item()?;
        }
        t.reset();
    }
    for (sum, (row, column, exact)) in sums.into_iter().zip(entries) {
        println!("d²J / d{row} d{column} = {:+.3}   exact {exact:+.3}", sum / DRAWS as f64);
    }

    // A product with a vector costs about two gradients, however many parameters there are.
    model(&t)?;
    print!("one draw of H [1, 0]:\n{}", t.hessian_vector(&Params::new().with("a", 1.0))?);
    Ok(())
}
