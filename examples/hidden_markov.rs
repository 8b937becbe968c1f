//! Counts from a quiet and a busy regime. The fit sums the regimes out, and then recovers them.

use stochgrad::Dist;
use stochgrad::prelude::*;
use stochgrad_infer::{Fit, Joint};

const DAYS: usize = 300;
const MOVES: [[f64; 2]; 2] = [[0.95, 0.05], [0.15, 0.85]];
const RATES: [f64; 2] = [3.0, 10.0];

fn regimes<'t>(moves: Var<'t>, rates: Var<'t>) -> Dist<'t> {
    HiddenMarkov::probs(DAYS, moves.constant([0.5, 0.5]), moves, Poisson::new(rates))
}

fn main() -> Result<()> {
    let world = Tape::new(1);
    let counts =
        world.sample("counts", regimes(world.constant(MOVES), world.constant(RATES))).value()?;

    let model = |m: &Joint| {
        let moves = m.latent("moves", Dirichlet::new(m.constant([[1.0; 2]; 2])));
        let rates = m.flat("rates", Constraint::positive_ordered(), &[2]);
        m.factor(Exponential::new(0.1).log_prob(rates));
        m.observe(regimes(moves, rates), &counts);
        m.record(
            "busy share",
            regimes(moves, rates).posterior(m.constant(&counts)).mean_axis(0).at(1),
        );
        Ok(())
    };
    println!("{}\n", Fit::new(model).steps(1000).run()?);
    println!("true moves {MOVES:?}, rates {RATES:?}; in the long run, 0.25 of the days are busy");
    Ok(())
}
