//! The sections of the report, each a table.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process;
use std::time::Instant;

use crate::agree::Reference;
use crate::case::{Case, Form, Peer, Workload};
use crate::table::{Timings, figure, heading, row};
use crate::worker::{Worker, install_peers, target_folder};
use crate::{Fallible, Options, machine};

type Section = fn(&mut Bench) -> Fallible<()>;

/// In the order in which they run. `start` is first, since it needs processes that are cold.
pub const SECTIONS: [(&str, Section); 9] = [
    ("start", start),
    ("agree", agree),
    ("speed", speed),
    ("tenfold", tenfold),
    ("shapes", shapes),
    ("peak", peak),
    ("portable", portable),
    ("busy", busy),
    ("linear", linear),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Side {
    Ours(Form),
    Portable(Form),
    Peer(Peer),
}

/// One thing to time: who runs what, on how many threads.
type Entry = (Side, Case, usize);

pub struct Bench {
    options: Options,
    python: Option<PathBuf>,
    workers: HashMap<(Side, usize), Worker>,
    /// Peers that took over ten times as long as the other. They are left out of later sections.
    outrun: Vec<(Peer, Workload)>,
}

impl Bench {
    pub fn new(options: Options) -> Self {
        Self {
            python: options.python.clone(),
            options,
            workers: HashMap::new(),
            outrun: Vec::new(),
        }
    }

    fn python(&mut self) -> Fallible<PathBuf> {
        let python = self.python.take().map_or_else(install_peers, Ok)?;
        Ok(self.python.insert(python).clone())
    }

    fn worker(&mut self, side: Side, threads: usize) -> Fallible<&mut Worker> {
        let worker = match (self.workers.remove(&(side, threads)), side) {
            (Some(worker), _) => worker,
            (_, Side::Ours(form)) => Worker::ours(form, threads, false)?,
            (_, Side::Portable(form)) => Worker::ours(form, threads, true)?,
            (_, Side::Peer(peer)) => Worker::peer(peer, threads, &self.python()?)?,
        };
        Ok(self.workers.entry((side, threads)).or_insert(worker))
    }

    /// Times the entries of each group in turn, `turns` times a round. A round covers every group,
    /// so that the rounds of one group lie apart in time.
    fn race(&mut self, groups: &[Vec<Entry>], turns: usize) -> Fallible<HashMap<Entry, Timings>> {
        let (mut results, seconds) = (HashMap::<_, Timings>::new(), self.options.seconds);
        for round in 0..self.options.rounds {
            for group in groups {
                for &entry @ (side, case, threads) in group.iter().cycle().take(turns * group.len())
                {
                    let Timings(rounds) = results.entry(entry).or_default();
                    rounds.resize(round + 1, Vec::new());
                    rounds[round].push(self.worker(side, threads)?.time(case, seconds)?);
                }
            }
        }
        Ok(results)
    }

    /// The chosen workloads that the peers run too.
    fn cases(&self) -> Vec<Case> {
        let shared = |case: &Case| Workload::SHARED.contains(&case.workload);
        self.options.cases().filter(shared).collect()
    }

    /// Each case in the last form that it has: planned, unless only the eager tape runs it.
    fn fastest_forms(&self) -> Vec<(Case, Form)> {
        let last = |case| Some((case, self.options.forms(case).last()?));
        self.cases().into_iter().filter_map(last).collect()
    }

    /// A table of our forms against the peers.
    fn against_peers(
        &mut self,
        title: &str,
        cases: &[Case],
        turns: usize,
        target: Target,
    ) -> Fallible<()> {
        let mut groups = Vec::new();
        for (&case, &threads) in
            cases.iter().flat_map(|case| self.options.threads.iter().map(move |n| (case, n)))
        {
            let peers = Peer::BOTH
                .into_iter()
                .filter(|&peer| !self.outrun.contains(&(peer, case.workload)));
            let sides = self.options.forms(case).map(Side::Ours).chain(peers.map(Side::Peer));
            groups.push(sides.map(|side| (side, case, threads)).collect::<Vec<_>>());
        }
        let results = self.race(&groups, turns)?;

        let columns = [
            "Workload",
            "Threads",
            "Ours, µs",
            "PyTorch",
            "JAX",
            "Times PyTorch",
            "Times JAX",
            "Target",
        ];
        heading(title, &columns);
        for &entry @ (side, case, threads) in groups.iter().flatten() {
            let (Side::Ours(form), ours) = (side, &results[&entry]) else { continue };
            let of = |peer| results.get(&(Side::Peer(peer), case, threads));
            let time = |peer| of(peer).map_or(f64::INFINITY, Timings::median);
            let (faster, slower) = match time(Peer::Torch) < time(Peer::Jax) {
                true => (Peer::Torch, Peer::Jax),
                false => (Peer::Jax, Peer::Torch),
            };
            if time(slower) > 10.0 * time(faster) {
                self.outrun.push((slower, case.workload));
            }
            let verdict = target(case.workload, form, threads).and_then(|(ratio, peer)| {
                let peer = peer.unwrap_or(faster);
                Some(format!("{ratio} × {}: {}", peer.name(), of(peer)?.over(ours).at_least(ratio)))
            });
            let name = format!("{}, {}", case.label(), form.name());
            let mut cells = vec![name, threads.to_string(), figure(ours.median())];
            cells.extend(
                Peer::BOTH.map(|peer| of(peer).map(|t| figure(t.median())).unwrap_or_default()),
            );
            cells.extend(
                Peer::BOTH.map(|peer| of(peer).map(|t| t.over(ours).show()).unwrap_or_default()),
            );
            cells.push(verdict.unwrap_or_default());
            row(&cells);
        }
        Ok(())
    }

    /// Rows that each compare two of our own entries, with a limit on the second over the first.
    fn against_ourselves(&mut self, pairs: &[[Entry; 2]], limit: Option<f64>) -> Fallible<()> {
        let groups: Vec<_> = pairs.iter().map(|pair| pair.to_vec()).collect();
        let results = self.race(&groups, 2)?;
        for pair @ [(side, case, _), _] in pairs {
            let [first, second] = pair.map(|entry| &results[&entry]);
            let (Side::Ours(form), ratio) = (side, second.over(first)) else { continue };
            let name = format!("{}, {}", case.label(), form.name());
            let mut cells =
                vec![name, figure(first.median()), figure(second.median()), ratio.show()];
            cells.extend(limit.map(|limit| format!("{limit}: {}", ratio.at_most(limit))));
            row(&cells);
        }
        Ok(())
    }
}

type Target = fn(Workload, Form, usize) -> Option<(f64, Option<Peer>)>;

fn start(bench: &mut Bench) -> Fallible<()> {
    let (vae, threads) = (Workload::Vae.standard(), bench.options.threads[0]);
    bench.python()?;
    let columns = ["", "From launch, s", "From having the data, s", "Peak memory, MiB"];
    heading("The first step of `vae`, and its memory", &columns);
    let ours =
        bench.options.forms(vae).map(|form| (Side::Ours(form), format!("Ours, {}", form.name())));
    let sides: Vec<_> =
        ours.chain(Peer::BOTH.map(|peer| (Side::Peer(peer), peer.name().into()))).collect();
    for (side, name) in sides {
        let launch = Instant::now();
        let worker = bench.worker(side, threads)?;
        let first = worker.ask(format_args!("first {vae}"))?;
        let cold = launch.elapsed().as_secs_f64();
        worker.time(vae, 0.3)?;
        row(&[name, figure(cold), figure(first), figure(worker.peak_memory()?)]);
    }
    Ok(())
}

fn agree(bench: &mut Bench) -> Fallible<()> {
    let folder = target_folder()?.join(format!("peers-arrays-{}", process::id()));
    let columns = ["Workload", "PyTorch's loss", "Its gradient", "JAX's loss", "Its gradient"];
    heading("Relative differences on shared weights and noise", &columns);
    for case in bench.cases() {
        let reference = Reference::new(case)?;
        let mut cells = vec![case.label()];
        for peer in Peer::BOTH {
            let worker = bench.worker(Side::Peer(peer), bench.options.threads[0])?;
            cells.extend(
                reference.compare(peer, worker, &folder)?.map(|error| format!("{error:.0e}")),
            );
        }
        row(&cells);
    }
    Ok(())
}

fn speed(bench: &mut Bench) -> Fallible<()> {
    bench.against_peers("Speed", &bench.cases(), 3, Workload::target)
}

fn tenfold(bench: &mut Bench) -> Fallible<()> {
    let cases: Vec<_> = bench.cases().into_iter().map(Case::tenfold).collect();
    bench.against_peers("At ten times the size", &cases, 1, |_, _, _| None)
}

fn shapes(bench: &mut Bench) -> Fallible<()> {
    let cases = [(32, 400), (100, 400), (512, 400), (128, 32), (128, 100), (128, 512)]
        .map(|(size, hidden)| Case { workload: Workload::Vae, size, hidden });
    let target: Target = |_, form, _| (form == Form::Planned).then_some((1.0, Some(Peer::Jax)));
    bench.against_peers("`vae` at other shapes", &cases, 1, target)
}

fn peak(bench: &mut Bench) -> Fallible<()> {
    // Three products a layer, but the images need no gradient.
    let Case { size, hidden, .. } = Workload::Vae.standard();
    let flops = 2.0 * (size * hidden * (2 * 784 + 3 * (40 + 20 + 784))) as f64;
    heading(
        "The machine's limit",
        &["Threads", "Multiply-add peak, GFLOP/s", "Floor for `vae`, µs"],
    );
    for &threads in &bench.options.threads {
        let peak = machine::peak(threads);
        row(&[threads.to_string(), figure(peak), figure(1e-3 * flops / peak)]);
    }
    Ok(())
}

fn portable(bench: &mut Bench) -> Fallible<()> {
    let pair = |(case, form)| [Side::Ours(form), Side::Portable(form)].map(|side| (side, case, 1));
    let pairs: Vec<_> = bench.fastest_forms().into_iter().map(pair).collect();
    heading("The portable kernels, on one thread", &["Workload", "Best, µs", "Portable", "Ratio"]);
    bench.against_ourselves(&pairs, None)
}

fn busy(bench: &mut Bench) -> Fallible<()> {
    let threaded =
        |(case, _): &(Case, _)| !matches!(case.workload, Workload::Chain | Workload::Walk);
    let pair = |(case, form)| [1, 2].map(|threads| (Side::Ours(form), case, threads));
    let pairs: Vec<_> = bench.fastest_forms().into_iter().filter(threaded).map(pair).collect();
    heading("Beside a busy process", &["Workload", "One thread, µs", "Two", "Ratio", "At most"]);
    machine::while_busy(|| bench.against_ourselves(&pairs, Some(1.3)))
}

fn linear(bench: &mut Bench) -> Fallible<()> {
    let short = Workload::ScoreChain.standard();
    let pair = [short, short.tenfold()].map(|case| (Side::Ours(Form::Eager), case, 1));
    let columns = ["Workload", "10,000 sites, µs", "100,000", "Ratio", "At most"];
    heading("A long chain of score sites", &columns);
    bench.against_ourselves(&[pair], Some(15.0))
}
