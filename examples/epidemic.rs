//! An SIR epidemic in many villages at once: how the number who fall ill moves with the contact rate.

use stochgrad::prelude::*;

const PEOPLE: usize = 20;
const DAYS: usize = 12;
const VILLAGES: usize = 2000;
const RECOVERY: f64 = 0.25;
const CONTACT: f64 = 0.6;

fn ever_ill(t: &Tape) -> Result<()> {
    let contact = t.param("contact", CONTACT);
    let mut ill = t.constant(1.0).broadcast(&[VILLAGES]);
    let mut well = PEOPLE as f64 - ill;
    for _ in 0..DAYS {
        let chance = -(-contact * ill / PEOPLE as f64).expm1();
        let caught =
            t.sample_with("caught", Binomial::new(well, chance), Score.moving_average(0.9));
        let healed = t.sample("healed", Binomial::new(ill, RECOVERY));
        (well, ill) = (well - caught, ill + caught - healed);
        t.cost(caught.mean());
    }
    Ok(())
}

/// The expected number of new cases, by dynamic programming over the numbers of the well and the ill.
fn exact(contact: f64) -> f64 {
    let mass = |n: usize, k: usize, p: f64| {
        let ways: f64 = (0..k).map(|i| (n - i) as f64 / (i + 1) as f64).product();
        ways * p.powi(k as i32) * (1.0 - p).powi((n - k) as i32)
    };
    let earlier = |later: [[f64; PEOPLE + 1]; PEOPLE], _| {
        let mut now = [[0.0; PEOPLE + 1]; PEOPLE];
        for (well, ill) in
            (0..PEOPLE).flat_map(|well| (1..=PEOPLE - well).map(move |ill| (well, ill)))
        {
            let chance = -(-contact * ill as f64 / PEOPLE as f64).exp_m1();
            for (caught, healed) in (0..=well).flat_map(|k| (0..=ill).map(move |j| (k, j))) {
                let cases = caught as f64 + later[well - caught][ill + caught - healed];
                now[well][ill] += mass(well, caught, chance) * mass(ill, healed, RECOVERY) * cases;
            }
        }
        now
    };
    (0..DAYS).fold([[0.0; PEOPLE + 1]; PEOPLE], earlier)[PEOPLE - 1][1]
}

fn main() -> Result<()> {
    let (mut plan, mut cases, mut slopes) = (Tape::new(0).plan(ever_ill)?, 0.0, Vec::new());
    for _ in 0..50 {
        let gradients = plan.run()?;
        cases += gradients.cost() / 50.0;
        slopes.push(gradients["contact"].item()?);
    }
    let slope = slopes.iter().sum::<f64>() / 50.0;
    let error = (slopes.iter().map(|x| (x - slope).powi(2)).sum::<f64>() / (50.0 * 49.0)).sqrt();
    let difference = (exact(CONTACT + 1e-5) - exact(CONTACT - 1e-5)) / 2e-5;
    println!("new cases   {cases:5.2}          exact {:5.2}", exact(CONTACT));
    println!("slope       {slope:5.2} ± {error:.2}   exact {difference:5.2}");
    Ok(())
}
