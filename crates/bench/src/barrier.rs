//! The time to a given standard error in the vega of a barrier option. The peers use the score.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use stochgrad::prelude::*;

use crate::Fallible;
use crate::case::{Peer, Rival};
use crate::install::PEERS;
use crate::race::{Bench, Side};
use crate::table::{Readings, figure, heading, row};

const STEPS: u32 = 50;
const PATHS: u64 = 200_000;

fn model(t: &Tape) -> Result<()> {
    let (sigma, dt) = (t.param("sigma", 0.25), 1.0 / f64::from(STEPS));
    let (drift, spread) = ((0.03 - sigma.square() / 2.0) * dt, sigma * dt.sqrt());
    let (mut price, mut alive) = (t.constant(100.0), t.constant(1.0));
    for _ in 0..STEPS {
        price *= (drift + spread * t.sample("z", Normal::new(0.0, 1.0))).exp();
        alive *= price.lt(130.0);
    }
    t.cost((-0.03_f64).exp() * alive * (price - 100.0).relu());
    Ok(())
}

/// The mean and the variance of one path's estimate, and its microseconds.
fn ours() -> Fallible<[f64; 3]> {
    stochgrad::set_threads(1);
    let (mut plan, mut sum, mut squares) = (Tape::new(0).plan(model)?, 0.0, 0.0);
    plan.run_many(0..1024, |_| ())?;
    let start = Instant::now();
    plan.run_many(0..PATHS, |block| {
        block.gradient().flatten().for_each(|x| (sum, squares) = (sum + x, squares + x * x));
    })?;
    let (count, seconds) = (PATHS as f64, start.elapsed().as_secs_f64());
    Ok([sum / count, squares / count - (sum / count).powi(2), 1e6 * seconds / count])
}

fn theirs(python: &Path, peer: Peer) -> Fallible<[f64; 3]> {
    let mut command = Command::new(python);
    command.arg(Path::new(PEERS).join("barrier.py")).arg(peer.name()).env("JAX_PLATFORMS", "cpu");
    let output = command.output()?;
    let text = String::from_utf8(output.stdout)?;
    let figures = text.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok(figures
        .try_into()
        .map_err(|_| format!("barrier.py: {}", String::from_utf8_lossy(&output.stderr)))?)
}

pub fn section(bench: &mut Bench) -> Fallible<()> {
    let is_chosen = |peer: &Peer| bench.options.rivals.contains(&Rival::Peer(*peer));
    let peers: Vec<Peer> = [Peer::Torch, Peer::Jax].into_iter().filter(is_chosen).collect();
    let mut rounds = vec![Vec::new(); 1 + peers.len()];
    for _ in 0..bench.options.rounds {
        rounds[0].push(ours()?);
        for (&peer, own) in peers.iter().zip(&mut rounds[1..]) {
            own.push(theirs(&bench.program(Side::Peer(peer))?, peer)?);
        }
    }
    let readings = |side: usize, of: fn(&[f64; 3]) -> f64| {
        Readings(rounds[side].iter().map(|own| vec![of(own)]).collect())
    };
    let columns = ["", "Mean", "Variance", "µs a path", "Time to a standard error, over ours"];
    heading("`barrier`, on one thread", &columns);
    for (side, name) in ["Ours"].into_iter().chain(peers.iter().map(|peer| peer.name())).enumerate()
    {
        let [mean, variance, _] = rounds[side][0];
        let ratio = readings(side, |own| own[1] * own[2]).over(&readings(0, |own| own[1] * own[2]));
        row(&[
            name.into(),
            format!("{mean:.2}"),
            figure(variance),
            figure(readings(side, |own| own[2]).median()),
            ratio,
        ]);
    }
    Ok(())
}
