//! Variational fits beside NumPyro's: their times, and their distance from reference draws.

mod models;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use serde_json::Value;
use stochgrad::prelude::*;
use stochgrad_infer::{Fit, Posterior};

use self::models::MODELS;
use crate::Fallible;
use crate::case::{Peer, Rival};
use crate::install::PEERS;
use crate::race::{Bench, Side};
use crate::table::{Readings, figure, heading, row};

/// Those of the peer. Its 8 particles are our default too.
const STEPS: u64 = 10_000;

/// A model's data, and the moments of its reference draws by element, counted from 1.
struct Reference {
    data: Params,
    means: BTreeMap<String, f64>,
    sds: BTreeMap<String, f64>,
}

impl Reference {
    fn read(folder: &Path, name: &str) -> Fallible<Self> {
        let path = folder.join(name).with_extension("json");
        let text = fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        let (mut file, mut data) = (serde_json::from_slice::<Value>(&text)?, Params::new());
        for (name, value) in serde_json::from_value::<BTreeMap<String, Value>>(file["data"].take())?
        {
            match value.as_f64() {
                Some(number) => data.insert(name, number),
                None => data.insert(name, serde_json::from_value::<Vec<f64>>(value)?),
            }
        }
        let [means, sds] = ["mean", "sd"].map(|key| serde_json::from_value(file[key].take()));
        Ok(Self { data, means: means?, sds: sds? })
    }

    /// The worst miss of a mean, in standard deviations, and the lowest and highest ratio of those.
    fn misses(&self, posterior: &Posterior) -> Fallible<[f64; 3]> {
        let [mut worst, mut low, mut high] = [0.0, f64::INFINITY, 0.0];
        for ((element, mean), sd) in self.means.iter().zip(self.sds.values()) {
            let (name, index) =
                element.trim_end_matches(']').split_once('[').unwrap_or((element, "1"));
            let index = index.parse::<usize>()? - 1;
            let ratio = posterior.sd(name)?.as_slice()[index] / sd;
            worst = f64::max(worst, (posterior.mean(name)?.as_slice()[index] - mean).abs() / sd);
            (low, high) = (low.min(ratio), f64::max(high, ratio));
        }
        Ok([worst, low, high])
    }
}

/// Our side, in a process of its own. As the peer does, it prints a line once it has a first fit, and
/// then the seconds of a second one, and its misses. Those are of a fit with no setting at all.
pub fn serve(folder: &Path, name: &str) -> Fallible<()> {
    stochgrad::set_threads(1);
    let (_, model) = MODELS.iter().find(|(known, _)| *known == name).ok_or("no such posterior")?;
    let reference = Reference::read(folder, name)?;
    let by_default = Fit::new(|m| model(m, &reference.data));
    let fit = by_default.clone().steps(STEPS);
    fit.run()?;
    println!("fitted");
    let start = Instant::now();
    fit.run()?;
    let (warm, [worst, low, high]) = (start.elapsed(), reference.misses(&by_default.run()?)?);
    println!("{} {worst} {low} {high}", warm.as_secs_f64());
    Ok(())
}

/// The seconds from launch, and then the figures that the process prints.
fn measure(command: &mut Command) -> Fallible<Vec<f64>> {
    let launch = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines();
    let cold = lines.next().map(|_| launch.elapsed().as_secs_f64());
    let (figures, status) = (lines.next(), child.wait()?);
    let (cold, figures) = cold.zip(figures).ok_or(format!("{command:?}: {status}"))?;
    let figures = figures?.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok([vec![cold], figures].concat())
}

pub fn section(bench: &mut Bench) -> Fallible<()> {
    let Some(folder) = bench.options.posteriors.clone() else { return Ok(()) };
    let has_peer = bench.options.rivals.contains(&Rival::Peer(Peer::Jax));
    let python = has_peer.then(|| bench.program(Side::Peer(Peer::Jax))).transpose()?;
    let columns =
        ["Model", "", "Worst miss of a mean", "Standard deviations", "From launch, s", "Warm, s"];
    heading(
        "`posteriors`, on one thread",
        &[&columns[..], &["From launch, over ours", "Warm"]].concat(),
    );
    for (name, _) in MODELS {
        let mut sides = vec![("Ours", Command::new(env::current_exe()?), Vec::new())];
        sides[0].1.args(["--fit", name, "--posteriors"]).arg(&folder);
        if let Some(python) = &python {
            let mut command = Command::new(python);
            command.arg(Path::new(PEERS).join("posteriors.py")).arg(&folder).arg(name);
            sides.push(("NumPyro", command, Vec::new()));
        }
        for _ in 0..bench.options.rounds {
            for (_, command, rounds) in &mut sides {
                rounds.push(measure(command)?);
            }
        }
        let times = |rounds: &[Vec<f64>]| {
            [0, 1].map(|i| Readings(rounds.iter().map(|x| vec![x[i]]).collect()))
        };
        let [our_cold, our_warm] = times(&sides[0].2);
        for (side, _, rounds) in &sides {
            let ([cold, warm], first) = (times(rounds), &rounds[0]);
            row(&[
                name.into(),
                (*side).into(),
                format!("{:.2}", first[2]),
                format!("{:.2} to {:.2}", first[3], first[4]),
                figure(cold.median()),
                figure(warm.median()),
                cold.over(&our_cold),
                warm.over(&our_warm),
            ]);
        }
    }
    Ok(())
}
