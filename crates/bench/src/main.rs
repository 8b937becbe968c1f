//! Times stochgrad beside its release, PyTorch and JAX, and prints the tables of `docs/performance.md`.

mod agree;
mod barrier;
mod case;
mod images;
mod install;
mod machine;
mod models;
mod ours;
#[cfg(feature = "unreleased")]
mod posteriors;
mod race;
mod sections;
mod table;
#[cfg(feature = "unreleased")]
mod unreleased;
mod worker;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use case::{Case, Form, Rival, Workload};
use lexopt::prelude::*;
use race::Bench;
use sections::SECTIONS;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
Usage: cargo run --release -p stochgrad-bench -- [WORKLOAD...] [OPTIONS]

Workloads: vae vae-mnist iwae sbn conv chain chain-many walk gamma gp hmm resample
Of growth: score-chain hessian-vector indexing classes learned-baselines late-baselines reorder reorder-rows

  --only A,B      sections to run: start agree speed tenfold shapes peak portable busy growth barrier posteriors
  --against A,B   the other sides [release,pytorch,jax]; `release` alone needs no Python
  --mnist FOLDER  the folder of train-images-idx3-ubyte.gz, without which vae-mnist is left out
  --posteriors F  the folder of the reference posteriors, without which that section is left out
  --python PATH   a Python that has the peers, instead of installing them under target/
  --threads A,B   thread counts [1,2]
  --rounds N      rounds [3]
  --seconds S     the length of one timing [0.15]
  --ours          time only stochgrad, once and in this process, for tuning and profiling
  --form FORM     only eager, or only planned
  --size N        another batch size, chain length or number of draws
  --hidden N      another width of the hidden layers";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Report,
    Ours,
    /// Our side of a report, in a process of its own.
    Serve,
    Help,
}

struct Options {
    mode: Mode,
    /// Empty if none was named.
    workloads: Vec<Workload>,
    sections: Vec<String>,
    rivals: Vec<Rival>,
    mnist: Option<PathBuf>,
    posteriors: Option<PathBuf>,
    /// The one posterior that this process is to fit, for a report.
    fit: Option<String>,
    python: Option<PathBuf>,
    threads: Vec<usize>,
    rounds: usize,
    seconds: f64,
    form: Option<Form>,
    size: Option<usize>,
    hidden: Option<usize>,
}

impl Options {
    fn parse() -> Fallible<Self> {
        let mut options = Self {
            mode: Mode::Report,
            workloads: Vec::new(),
            sections: SECTIONS.iter().map(|&(name, _)| name.to_owned()).collect(),
            rivals: Rival::ALL.to_vec(),
            mnist: None,
            posteriors: None,
            fit: None,
            python: None,
            threads: vec![1, 2],
            rounds: 3,
            seconds: 0.15,
            form: None,
            size: None,
            hidden: None,
        };
        let count = |text: &str| text.parse().map(NonZeroUsize::get);
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Value(name) => options.workloads.push(name.parse()?),
                Long("only") => {
                    options.sections =
                        parser.value()?.string()?.split(',').map(Into::into).collect();
                }
                Long("against") => {
                    let rivals = |text: &str| text.split(',').map(str::parse).collect();
                    options.rivals = parser.value()?.parse_with(rivals)?;
                }
                Long("mnist") => options.mnist = Some(parser.value()?.into()),
                Long("posteriors") => options.posteriors = Some(parser.value()?.into()),
                Long("fit") => options.fit = Some(parser.value()?.string()?),
                Long("python") => options.python = Some(parser.value()?.into()),
                Long("threads") => {
                    let counts = |text: &str| text.split(',').map(count).collect();
                    options.threads = parser.value()?.parse_with(counts)?;
                }
                Long("rounds") => options.rounds = parser.value()?.parse_with(count)?,
                Long("seconds") => options.seconds = parser.value()?.parse()?,
                Long("form") => options.form = Some(parser.value()?.parse()?),
                Long("size") => options.size = Some(parser.value()?.parse_with(count)?),
                Long("hidden") => options.hidden = Some(parser.value()?.parse_with(count)?),
                Long("ours") => options.mode = Mode::Ours,
                Long("serve") => options.mode = Mode::Serve,
                Long("help") | Short('h') => options.mode = Mode::Help,
                _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
            }
        }
        if !(0.0..=3600.0).contains(&options.seconds) {
            return Err(format!("--seconds {}; expected 0 to 3600", options.seconds).into());
        }
        let is_unknown = |name: &&String| SECTIONS.iter().all(|(known, _)| known != name);
        if let Some(name) = options.sections.iter().find(is_unknown) {
            return Err(format!("--only: no section `{name}`; see --help").into());
        }
        if options.mnist.is_some() || options.workloads.contains(&Workload::VaeMnist) {
            images::open_mnist(options.mnist.as_deref())?;
        }
        Ok(options)
    }

    /// The workloads that were named, or else those of `usual` that can run.
    fn cases(&self, usual: &[Workload]) -> Vec<Case> {
        let workloads = if self.workloads.is_empty() { usual } else { &self.workloads };
        let can_run = |&&workload: &&_| workload != Workload::VaeMnist || self.mnist.is_some();
        let case = |&workload: &Workload| {
            let Case { size, hidden, .. } = workload.standard();
            let hidden = self.hidden.filter(|_| workload.trains()).unwrap_or(hidden);
            Case { workload, size: self.size.unwrap_or(size), hidden }
        };
        workloads.iter().filter(can_run).map(case).collect()
    }

    fn forms(&self, case: Case) -> impl Iterator<Item = Form> {
        case.workload
            .forms()
            .iter()
            .copied()
            .filter(|&form| self.form.is_none_or(|only| only == form))
    }
}

fn time_ours(options: &Options) -> Fallible<()> {
    table::heading("stochgrad alone", &["Workload", "Threads", "µs"]);
    for case in options.cases(&Workload::SHARED) {
        for form in options.forms(case) {
            for &threads in &options.threads {
                stochgrad::set_threads(threads);
                let mut step = ours::warm(case, form, options.mnist.as_deref())?;
                let micros = ours::median_micros(&mut step, options.seconds)?;
                let name = format!("{}, {}", case.label(), form.name());
                table::row(&[name, threads.to_string(), table::figure(micros)]);
            }
        }
    }
    Ok(())
}

fn report(options: Options) -> Fallible<()> {
    println!(
        "{}. A ratio is the median of {} rounds; its brackets hold the lowest and the highest.",
        machine::describe()?,
        options.rounds
    );
    let chosen = options.sections.clone();
    let mut bench = Bench::new(options);
    let mut sections =
        SECTIONS.iter().filter(|(name, _)| chosen.iter().any(|chosen| chosen == name));
    sections.try_for_each(|(_, section)| section(&mut bench))
}

fn run() -> Fallible<()> {
    let options = Options::parse()?;
    #[cfg(feature = "unreleased")]
    if let (Some(folder), Some(name)) = (&options.posteriors, &options.fit) {
        return posteriors::serve(folder, name);
    }
    match options.mode {
        Mode::Help => println!("{USAGE}"),
        _ if cfg!(debug_assertions) => return Err("a debug build; expected --release".into()),
        Mode::Report => report(options)?,
        Mode::Ours => time_ours(&options)?,
        Mode::Serve => {
            stochgrad::set_threads(options.threads[0]);
            ours::serve(options.form.unwrap_or(Form::Eager), options.mnist.as_deref())?;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
