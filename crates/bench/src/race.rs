//! Starts each side's process when it is first needed, and times the sides in turn.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;

use crate::case::{Case, Form, Peer, Rival, Workload};
use crate::table::Readings;
use crate::worker::Worker;
use crate::{Fallible, Options, install};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Ours(Form),
    Portable(Form),
    Release(Form),
    Peer(Peer),
}

impl Side {
    /// The side against which our `form` is set.
    pub fn of(rival: Rival, form: Form) -> Self {
        match rival {
            Rival::Release => Self::Release(form),
            Rival::Peer(peer) => Self::Peer(peer),
        }
    }
}

/// One thing to time: who runs what, on how many threads.
pub type Entry = (Side, Case, usize);

pub struct Bench {
    pub options: Options,
    /// Peers that took over ten times as long as the other. They are left out of later sections.
    pub outrun: Vec<(Peer, Workload)>,
    python: Option<PathBuf>,
    release: Option<PathBuf>,
    workers: HashMap<(Side, usize), Worker>,
}

impl Bench {
    pub fn new(options: Options) -> Self {
        let (python, workers) = (options.python.clone(), HashMap::new());
        Self { options, outrun: Vec::new(), python, release: None, workers }
    }

    /// The program that runs a side, installed or built if need be.
    pub fn program(&mut self, side: Side) -> Fallible<PathBuf> {
        let (known, install): (_, fn() -> _) = match side {
            Side::Ours(_) | Side::Portable(_) => return Ok(env::current_exe()?),
            Side::Release(_) => (&mut self.release, install::release),
            Side::Peer(_) => (&mut self.python, install::peers),
        };
        let program = known.take().map_or_else(install, Ok)?;
        Ok(known.insert(program).clone())
    }

    /// A process that has run nothing yet.
    pub fn launch(&mut self, side: Side, threads: usize) -> Fallible<Worker> {
        let (program, mnist) = (self.program(side)?, self.options.mnist.as_deref());
        match side {
            Side::Ours(form) | Side::Release(form) => {
                Worker::stochgrad(&program, form, threads, false, mnist)
            }
            Side::Portable(form) => Worker::stochgrad(&program, form, threads, true, mnist),
            Side::Peer(peer) => Worker::peer(peer, threads, &program, mnist),
        }
    }

    /// The process that a side keeps from section to section.
    pub fn worker(&mut self, side: Side, threads: usize) -> Fallible<&mut Worker> {
        let running = self.workers.remove(&(side, threads));
        let worker = running.map_or_else(|| self.launch(side, threads), Ok)?;
        Ok(self.workers.entry((side, threads)).or_insert(worker))
    }

    /// Times the entries of each group in turn, `turns` times a round. A round covers every group,
    /// so that the rounds of one group lie apart in time.
    pub fn race(
        &mut self,
        groups: &[Vec<Entry>],
        turns: usize,
    ) -> Fallible<HashMap<Entry, Readings>> {
        // Nothing is built between two timings that will be compared.
        groups.iter().flatten().try_for_each(|&(side, ..)| self.program(side).map(drop))?;
        let (mut results, seconds) = (HashMap::<_, Readings>::new(), self.options.seconds);
        for round in 0..self.options.rounds {
            for group in groups {
                for &entry @ (side, case, threads) in group.iter().cycle().take(turns * group.len())
                {
                    let Readings(rounds) = results.entry(entry).or_default();
                    rounds.resize(round + 1, Vec::new());
                    rounds[round].push(self.worker(side, threads)?.time(case, seconds)?);
                }
            }
        }
        Ok(results)
    }
}
