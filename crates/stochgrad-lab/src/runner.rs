//! Runs numbered replicates on all cores, shows how far they have come, and stops when asked.
//!
//! A range is cut into chunks that do not depend on the number of threads, and their results merge in
//! order. So no figure depends on the threads either.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use stochgrad::{Error, ErrorKind, Result};

/// A run is cut into about this many chunks, unless they would be longer than `LONGEST_CHUNK`.
const CHUNKS: u64 = 64;
const LONGEST_CHUNK: u64 = 8192;
/// How often a host is polled.
pub(crate) const POLL_TIME: Duration = Duration::from_millis(50);

/// Follows a check, a study or a fit from another thread, and can stop it. Its clones are the same handle.
///
/// ```
/// use stochgrad::{ErrorKind, prelude::*};
/// use stochgrad_lab::{Progress, Study};
///
/// let model = |t: &Tape| Ok(t.cost(t.sample("z", Normal::new(t.param("mu", 0.0), 1.0))));
/// let progress = Progress::new();
/// let outcome = std::thread::scope(|scope| {
///     let study = scope.spawn(|| Study::new(model).replicates(1 << 50).progress(&progress).run());
///     while progress.done() == 0 {
///         std::thread::yield_now();
///     }
///     progress.cancel();
///     study.join().unwrap()
/// });
/// assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
/// ```
#[derive(Clone, Debug)]
pub struct Progress {
    counter: ProgressBar,
    is_cancelled: Arc<AtomicBool>,
    host: Option<Arc<Host>>,
}

/// The interpreter that a model is written for.
struct Host {
    thread: ThreadId,
    poll: Box<dyn Fn(&Progress) + Send + Sync>,
    polled: Mutex<Instant>,
    is_confined: AtomicBool,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("thread", &self.thread).finish_non_exhaustive()
    }
}

impl Progress {
    /// A handle that follows nothing yet.
    pub fn new() -> Self {
        Self { counter: ProgressBar::hidden(), is_cancelled: Arc::default(), host: None }
    }

    /// A handle for a model in an interpreted language, whose work is started from this thread.
    ///
    /// The model then runs on this thread alone, while its plans still use all cores. `poll` is called
    /// here about 20 times a second, and may [`cancel`](Self::cancel).
    pub fn hosted(poll: impl Fn(&Self) + Send + Sync + 'static) -> Self {
        let host = Host {
            thread: thread::current().id(),
            poll: Box::new(poll),
            polled: Mutex::new(Instant::now()),
            is_confined: AtomicBool::new(false),
        };
        Self { host: Some(Arc::new(host)), ..Self::new() }
    }

    /// From now on, keeps the plans of a [`hosted`](Self::hosted) model on its thread too, as they must
    /// be if an op is the host's.
    pub fn confine(&self) {
        self.host.iter().for_each(|host| host.is_confined.store(true, Ordering::Relaxed));
    }

    fn poll_if_due(&self) {
        let Some(host) = &self.host else { return };
        let polled = || host.polled.lock().unwrap_or_else(PoisonError::into_inner);
        if thread::current().id() == host.thread && polled().elapsed() >= POLL_TIME {
            *polled() = Instant::now();
            (host.poll)(self);
        }
    }

    /// A handle that also draws a bar on standard error, if that is a terminal.
    pub fn on_terminal() -> Self {
        Self { counter: terminal_bar(), ..Self::new() }
    }

    /// Starts to count a task of your own, which has `total` units of work.
    pub fn begin(&self, task: &str, total: u64) {
        self.counter.set_position(0);
        self.counter.set_length(total);
        self.counter.set_message(crate::text::printable(task));
    }

    /// Counts that many of the task's units as done. It is an error of kind [`ErrorKind::Cancelled`]
    /// once the work is no longer wanted.
    #[track_caller]
    pub fn reach(&self, done: u64) -> Result<()> {
        self.counter.set_position(done);
        self.expect_wanted()
    }

    #[track_caller]
    fn expect_wanted(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::new(ErrorKind::Cancelled, "stopped by `Progress::cancel`"));
        }
        Ok(())
    }

    /// What is being sampled: `check`, or a variant's label. Each task counts from 0.
    pub fn task(&self) -> String {
        self.counter.message()
    }

    /// How many of the task's replicates have been run.
    pub fn done(&self) -> u64 {
        self.counter.position()
    }

    /// How many replicates the task has.
    pub fn total(&self) -> u64 {
        self.counter.length().unwrap_or(0)
    }

    /// Ends the work within a few runs of the model, with an error of kind [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.poll_if_due();
        self.is_cancelled.load(Ordering::Relaxed)
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self::new()
    }
}

/// What one chunk leaves behind.
pub(crate) trait Merge: Send {
    /// Takes in the replicates that follow its own.
    fn merge(&mut self, later: Self);
}

impl<A: Merge, B: Merge> Merge for (A, B) {
    fn merge(&mut self, later: Self) {
        self.0.merge(later.0);
        self.1.merge(later.1);
    }
}

/// What a chunk runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    Model,
    Plan,
}

/// It reports to the user's [`Progress`], or without one to a bar on the terminal.
#[derive(Clone, Debug, Default)]
pub(crate) struct Runner(pub Option<Progress>);

impl Runner {
    /// An error once the user has cancelled. Each run of a model asks first.
    #[track_caller]
    pub fn expect_wanted(&self) -> Result<()> {
        match &self.0 {
            Some(progress) => progress.expect_wanted(),
            None => Ok(()),
        }
    }

    /// Whether the model is a host's, which wants to be polled.
    pub fn is_hosted(&self) -> bool {
        self.host().is_some()
    }

    fn host(&self) -> Option<&Host> {
        self.0.as_ref()?.host.as_deref()
    }

    /// Deals chunks of `size` to the threads in turn, and merges them in the same turn. The error is
    /// that of the first replicate that has one.
    pub fn in_chunks<A: Merge>(
        &self,
        task: &str,
        range: Range<u64>,
        size: u64,
        kind: Work,
        work: impl Fn(Range<u64>) -> Result<A> + Sync,
    ) -> Result<A> {
        if range.is_empty() {
            return work(range.start..range.start);
        }
        let places = range.start / size..range.end.div_ceil(size);
        let chunk = |i: u64| range.start.max(i * size)..range.end.min(size.saturating_mul(i + 1));
        let threads = (places.end - places.start).min(stochgrad::threads() as u64);
        let counter = self.counter(task, range.end - range.start);
        let merged = |results: &mut dyn Iterator<Item = Result<A>>| {
            let mut total: Option<A> = None;
            for (place, done) in places.clone().zip(results) {
                match (&mut total, done?) {
                    (Some(total), later) => total.merge(later),
                    (None, first) => total = Some(first),
                }
                counter.set_position(chunk(place).end - range.start);
            }
            total.map_or_else(|| work(range.start..range.start), Ok)
        };
        let stays = |host: &Host| kind == Work::Model || host.is_confined.load(Ordering::Relaxed);
        if self.host().is_some_and(stays) {
            return merged(&mut places.clone().map(chunk).map(&work));
        }
        thread::scope(|scope| {
            let spawn = |thread: u64| {
                let (sender, receiver) = sync_channel(2);
                let own = (places.start + thread..places.end).step_by(threads as usize);
                let results = own.map(chunk).map(&work);
                scope.spawn(move || results.map(|done| sender.send(done)).all(|sent| sent.is_ok()));
                receiver
            };
            let receivers: Vec<_> = (0..threads).map(spawn).collect();
            // A channel closes early only if the model panics, which the scope then passes on.
            merged(&mut receivers.iter().cycle().map_while(|receiver| self.wait(receiver)))
        })
    }

    /// The next result of a thread. A host is polled meanwhile.
    fn wait<A>(&self, receiver: &Receiver<A>) -> Option<A> {
        loop {
            self.0.iter().for_each(Progress::poll_if_due);
            match receiver.recv_timeout(POLL_TIME) {
                Err(RecvTimeoutError::Timeout) => {}
                outcome => return outcome.ok(),
            }
        }
    }

    fn counter(&self, task: &str, length: u64) -> ProgressBar {
        let progress = self.0.clone().unwrap_or_else(Progress::on_terminal);
        progress.begin(task, length);
        progress.counter
    }
}

/// A power of two, so that a plan's lanes come out full.
pub(crate) fn chunk_size(range: &Range<u64>) -> u64 {
    (range.end.saturating_sub(range.start) / CHUNKS).min(LONGEST_CHUNK).next_power_of_two()
}

/// It draws on standard error, and only if that is a terminal.
fn terminal_bar() -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left");
    ProgressBar::no_length()
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}
