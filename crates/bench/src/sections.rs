//! The sections of the report, each a table.

use std::process;
use std::time::Instant;

use crate::agree::Reference;
use crate::case::{Case, Form, Peer, Rival, Workload};
use crate::install::target_folder;
use crate::race::{Bench, Entry, Side};
use crate::table::{Readings, figure, heading, row};
use crate::{Fallible, barrier, machine};

type Section = fn(&mut Bench) -> Fallible<()>;

/// In the order in which they run.
pub const SECTIONS: &[(&str, Section)] = &[
    ("start", start),
    ("agree", agree),
    ("speed", speed),
    ("tenfold", tenfold),
    ("shapes", shapes),
    ("peak", peak),
    ("portable", portable),
    ("busy", busy),
    ("growth", growth),
    ("barrier", barrier::section),
    #[cfg(feature = "unreleased")]
    ("posteriors", crate::posteriors::section),
];

fn label(case: Case, form: Form) -> String {
    format!("{}, {}", case.label(), form.name())
}

impl Bench {
    fn cases(&self) -> Vec<Case> {
        self.options.cases(&Workload::SHARED)
    }

    /// Each case in the last form that it has: planned, unless only the eager tape runs it.
    fn fastest_forms(&self) -> Vec<(Case, Form)> {
        let last = |case| Some((case, self.options.forms(case).last()?));
        self.cases().into_iter().filter_map(last).collect()
    }

    /// The chosen peers that are still timed on a workload.
    fn peers(&self, workload: Workload) -> Vec<Peer> {
        let runs = |peer: &Peer| {
            Workload::SHARED.contains(&workload)
                && self.options.rivals.contains(&Rival::Peer(*peer))
                && !self.outrun.contains(&(*peer, workload))
        };
        [Peer::Torch, Peer::Jax].into_iter().filter(runs).collect()
    }

    /// All who run a case, with each of our forms next to the release's.
    fn sides(&self, case: Case) -> Vec<Side> {
        let mut sides = Vec::new();
        // The release's memory for `resample` grows with the square of its size.
        let fits =
            case.workload != Workload::Resample || case.size <= Workload::Resample.standard().size;
        let has_release =
            fits && case.workload.is_released() && self.options.rivals.contains(&Rival::Release);
        for form in self.options.forms(case) {
            sides.push(Side::Ours(form));
            sides.extend(has_release.then_some(Side::Release(form)));
        }
        sides.extend(self.peers(case.workload).into_iter().map(Side::Peer));
        sides
    }

    /// A table of our forms against the release and the peers.
    fn against_rivals(&mut self, title: &str, cases: &[Case], turns: usize) -> Fallible<()> {
        if cases.is_empty() {
            return Ok(());
        }
        let mut groups = Vec::<Vec<_>>::new();
        for &case in cases {
            for &threads in &self.options.threads {
                groups
                    .push(self.sides(case).into_iter().map(|side| (side, case, threads)).collect());
            }
        }
        let results = self.race(&groups, turns)?;

        let rivals = &self.options.rivals;
        let ratios: Vec<_> =
            rivals.iter().map(|rival| format!("{} / ours", rival.name())).collect();
        let mut columns = vec!["Workload", "Threads", "Ours, µs"];
        columns.extend(rivals.iter().map(|rival| rival.name()));
        columns.extend(ratios.iter().map(String::as_str));
        heading(title, &columns);
        for &entry @ (side, case, threads) in groups.iter().flatten() {
            let (Side::Ours(form), ours) = (side, &results[&entry]) else { continue };
            let of = |rival| results.get(&(Side::of(rival, form), case, threads));
            let theirs = || rivals.iter().map(|&rival| of(rival));
            let mut cells = vec![label(case, form), threads.to_string(), figure(ours.median())];
            cells.extend(theirs().map(|t| t.map(|t| figure(t.median())).unwrap_or_default()));
            cells.extend(theirs().map(|t| t.map(|t| t.over(ours)).unwrap_or_default()));
            row(&cells);
            for (peer, other) in [(Peer::Torch, Peer::Jax), (Peer::Jax, Peer::Torch)] {
                if let (Some(own), Some(others)) = (of(Rival::Peer(peer)), of(Rival::Peer(other)))
                    && own.median() > 10.0 * others.median()
                {
                    self.outrun.push((peer, case.workload));
                }
            }
        }
        Ok(())
    }

    /// Rows that each compare two of our own entries.
    fn against_ourselves(&mut self, pairs: &[[Entry; 2]]) -> Fallible<()> {
        let groups: Vec<_> = pairs.iter().map(|pair| pair.to_vec()).collect();
        let results = self.race(&groups, 2)?;
        for pair @ [(side, case, _), _] in pairs {
            let [first, second] = pair.map(|entry| &results[&entry]);
            let (&Side::Ours(form), ratio) = (side, second.over(first)) else { continue };
            row(&[label(*case, form), figure(first.median()), figure(second.median()), ratio]);
        }
        Ok(())
    }
}

fn start(bench: &mut Bench) -> Fallible<()> {
    let columns = ["", "From launch, s", "From having the data, s", "Peak memory, MiB"];
    for case in bench.options.cases(&[Workload::Vae, Workload::Gp]) {
        let sides = bench.sides(case);
        sides.iter().try_for_each(|&side| bench.program(side).map(drop))?;
        heading(&format!("The first step of {}, and its memory", case.label()), &columns);
        for side in sides {
            let name = match side {
                Side::Ours(form) | Side::Portable(form) => format!("Ours, {}", form.name()),
                Side::Release(form) => format!("Release, {}", form.name()),
                Side::Peer(peer) => peer.name().into(),
            };
            let launch = Instant::now();
            let mut worker = bench.launch(side, bench.options.threads[0])?;
            let first = worker.ask(format_args!("first {case}"))?;
            let cold = launch.elapsed().as_secs_f64();
            worker.time(case, 0.3)?;
            row(&[name, figure(cold), figure(first), figure(worker.peak_memory()?)]);
        }
    }
    Ok(())
}

fn agree(bench: &mut Bench) -> Fallible<()> {
    let folder = target_folder()?.join(format!("peers-arrays-{}", process::id()));
    let mut cases = bench.cases();
    cases.retain(|case| !bench.peers(case.workload).is_empty());
    if !cases.is_empty() {
        let columns = ["Workload", "Peer", "Loss", "Gradient"];
        heading("Relative differences on shared weights and noise", &columns);
    }
    for case in cases {
        let reference = Reference::new(case, bench.options.mnist.as_deref())?;
        for peer in bench.peers(case.workload) {
            let worker = bench.worker(Side::Peer(peer), bench.options.threads[0])?;
            let errors = reference.compare(peer, worker, &folder)?;
            let [loss, gradient] = errors.map(|error| format!("{error:.0e}"));
            row(&[case.label(), peer.name().into(), loss, gradient]);
        }
    }
    Ok(())
}

fn speed(bench: &mut Bench) -> Fallible<()> {
    bench.against_rivals("Speed", &bench.cases(), 3)
}

fn tenfold(bench: &mut Bench) -> Fallible<()> {
    let mut cases: Vec<_> = bench.cases().into_iter().map(Case::tenfold).collect();
    // Ten times the points would be a thousand times the work.
    cases.retain(|case| case.workload != Workload::Gp);
    bench.against_rivals("At ten times the size", &cases, 1)
}

fn shapes(bench: &mut Bench) -> Fallible<()> {
    let cases = [(32, 400), (100, 400), (512, 400), (128, 32), (128, 100), (128, 512)]
        .map(|(size, hidden)| Case { workload: Workload::Vae, size, hidden });
    bench.against_rivals("`vae` at other shapes", &cases, 1)
}

fn peak(bench: &mut Bench) -> Fallible<()> {
    // Three products a layer, but the images need no gradient.
    let Case { size, hidden, .. } = Workload::Vae.standard();
    let flops = 2.0 * (size * hidden * (2 * 784 + 3 * (40 + 20 + 784))) as f64;
    heading(
        "The machine's limit",
        &["Threads", "Multiply-add peak, GFLOP/s", "Floor for `vae` in dense products, µs"],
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
    bench.against_ourselves(&pairs)
}

fn busy(bench: &mut Bench) -> Fallible<()> {
    let threaded = |(case, _): &(Case, _)| {
        !matches!(case.workload, Workload::Chain | Workload::Walk | Workload::Hmm)
    };
    let pair = |(case, form)| [1, 2].map(|threads| (Side::Ours(form), case, threads));
    let pairs: Vec<_> = bench.fastest_forms().into_iter().filter(threaded).map(pair).collect();
    heading("Beside a busy process", &["Workload", "One thread, µs", "Two", "Ratio"]);
    machine::while_busy(|| bench.against_ourselves(&pairs))
}

fn growth(bench: &mut Bench) -> Fallible<()> {
    let columns = [
        "Workload",
        "Size",
        "A step, µs",
        "At ten times",
        "Ratio",
        "Of the first step",
        "Peak memory, MiB",
        "At ten times",
        "Ratio",
    ];
    heading("Growth, on one thread", &columns);
    for case in bench.options.cases(&Workload::GROWTH) {
        for form in bench.options.forms(case).collect::<Vec<_>>() {
            let mut costs = <[Costs; 2]>::default();
            for _ in 0..bench.options.rounds {
                costs[0].measure(bench, case, form)?;
                costs[1].measure(bench, case.tenfold(), form)?;
            }
            let [small, large] = costs;
            row(&[
                label(case.workload.standard(), form),
                case.size.to_string(),
                figure(small.step.median()),
                figure(large.step.median()),
                large.step.over(&small.step),
                large.first.over(&small.first),
                figure(small.memory.median()),
                figure(large.memory.median()),
                large.memory.over(&small.memory),
            ]);
        }
    }
    Ok(())
}

/// What a case takes in a process of its own.
#[derive(Default)]
struct Costs {
    /// Setting up, which includes any planning, and the first step.
    first: Readings,
    step: Readings,
    /// Beyond what the process held when it had started.
    memory: Readings,
}

impl Costs {
    fn measure(&mut self, bench: &mut Bench, case: Case, form: Form) -> Fallible<()> {
        let mut worker = bench.launch(Side::Ours(form), 1)?;
        let idle = worker.peak_memory()?;
        self.first.0.push(vec![worker.ask(format_args!("first {case}"))?]);
        self.step.0.push(vec![worker.time(case, bench.options.seconds)?]);
        self.memory.0.push(vec![worker.peak_memory()? - idle]);
        Ok(())
    }
}
