//! The eight schools (Rubin 1981): what coaching does to test scores, in a hierarchy.

use stochgrad::prelude::*;
use stochgrad_infer::{Fit, Joint};

const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];

fn schools(m: &Joint) -> Result<()> {
    let mu = m.latent("mu", Normal::new(0.0, 5.0));
    let tau = m.latent("tau", HalfCauchy::new(5.0));
    let u = m.latent("u", Normal::new(0.0, 1.0).iid(&[8]));
    m.observe(Normal::new(m.record("theta", mu + tau * u), m.constant(ERRORS)), EFFECTS);
    Ok(())
}

/// The same posterior, in the shape of a funnel that no normal guide fits.
fn centred(m: &Joint) -> Result<()> {
    let mu = m.latent("mu", Normal::new(0.0, 5.0));
    let tau = m.latent("tau", HalfCauchy::new(5.0));
    let theta = m.latent("theta", Normal::new(mu, tau).iid(&[8]));
    m.observe(Normal::new(theta, m.constant(ERRORS)), EFFECTS);
    Ok(())
}

fn main() -> Result<()> {
    let posterior = Fit::new(schools).run()?;
    println!("{posterior}\n");
    println!("posteriordb's reference draws have mu = 4.41 ± 3.31 and tau = 3.60 ± 3.20.\n");
    posterior.report().save("target/eight_schools.html")?;
    println!("The report is target/eight_schools.html. The centred form:");
    Fit::new(centred).run()?.warnings().for_each(|warning| println!("warning: {warning}"));
    Ok(())
}
