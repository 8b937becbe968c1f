//! The ELBO and expectation maximization on a linear-Gaussian model, where everything is exact.
//!
//! Each E step closes the bound on the evidence, and each M step raises the bound and opens a new gap.

use stochgrad_lab::Plot;
use vae::linear::{LinearGaussian, Posterior};

const DATA: [f64; 4] = [-1.2, 0.3, 1.4, 2.9];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut model = LinearGaussian::new(0.4, -1.0, 0.7)?;
    let mut q = [Posterior::PRIOR; 4];
    let (mut evidence, mut bound) = (Vec::new(), Vec::new());

    println!("step      ln p(x)  =      ELBO  + KL(q ‖ posterior)");
    for half_step in 0..=16 {
        let name = match half_step {
            0 => "start",
            _ if half_step % 2 == 1 => {
                q = DATA.map(|x| model.posterior(x));
                "E"
            }
            _ => {
                model = model.m_step(&DATA, &q)?;
                "M"
            }
        };
        let split = model.split(&DATA, &q)?;
        println!(
            "{name:<6} {:>10.5}  = {:>9.5}  + {:.5}",
            split.evidence(),
            split.elbo(),
            split.gap()
        );
        evidence.push((f64::from(half_step) / 2.0, split.evidence()));
        bound.push((f64::from(half_step) / 2.0, split.elbo()));
    }

    let best = model.maximum_likelihood(&DATA)?;
    let most = best.split(&DATA, &q)?.evidence();
    println!(
        "\nEM has w = {:.3}, b = {:.3}; the optimum is w = {:.3}, b = {:.3}",
        model.weight(),
        model.bias(),
        best.weight(),
        best.bias()
    );

    Plot::new("The bound closes on the evidence", "iteration: an E step, then an M step", "nats")
        .line("evidence, ln p(x)", evidence.split_off(1))
        .line("ELBO", bound.split_off(1))
        .reference("maximum likelihood", [(0.5, most), (8.0, most)])
        .save("target/em.svg")?;
    println!("wrote target/em.svg");
    Ok(())
}
