//! The pool of worker threads.
//!
//! One job runs at a time. Its caller claims tasks from the front and the workers from the back,
//! so a thread tends to meet the same part of a tensor, still in its cache, from job to job.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const MAX_THREADS: usize = 256;
/// How long a worker looks for another job before it sleeps.
const SPIN_TIME: Duration = Duration::from_micros(500);
/// The least work, in nanoseconds, that is worth handing to another thread.
const TASK_NANOS: f32 = 5000.0;

/// 0 until it is first set or read.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static WORKERS: AtomicUsize = AtomicUsize::new(0);
/// The running job, or null.
static JOB: AtomicPtr<Job<'static>> = AtomicPtr::new(std::ptr::null_mut());
/// The range of unclaimed tasks: its start in the low half, its end in the high half.
static UNCLAIMED: AtomicU64 = AtomicU64::new(0);
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
static SLEEPERS: AtomicUsize = AtomicUsize::new(0);
/// Held by a worker from its last look for tasks until it sleeps, so that it misses no job.
static SLEEP_LOCK: Mutex<()> = Mutex::new(());
static JOB_READY: Condvar = Condvar::new();

/// Sets how many threads the kernels use, the caller's included, within 1 to 256.
///
/// It may be called at any time. No result depends on it.
pub fn set_threads(n: usize) {
    THREADS.store(n.clamp(1, MAX_THREADS), Relaxed);
}

/// How many threads the kernels use. At first, as many as the machine can run at once.
pub fn threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let cores = thread::available_parallelism().map_or(1, |n| n.get().min(MAX_THREADS));
        let _ = THREADS.compare_exchange(0, cores, Relaxed, Relaxed);
    }
    THREADS.load(Relaxed)
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn run(&self, task: usize) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| (self.task)(task))) {
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    }
}

/// Calls `f(0)` to `f(tasks - 1)`, once each, on this thread and on whichever workers turn up.
///
/// While the pool is busy, as it is inside a task, they all run on this thread. A panic in a task
/// is resumed here.
pub fn parallel(tasks: usize, f: &(dyn Fn(usize) + Sync)) {
    let job = Job { task: f, panic: Mutex::new(None) };
    let address = (&raw const job).cast_mut().cast();
    let shared = (2..=u32::MAX as usize).contains(&tasks)
        && threads() > 1
        && JOB.load(Relaxed).is_null()
        && JOB.compare_exchange(std::ptr::null_mut(), address, SeqCst, Relaxed).is_ok();
    if !shared {
        return (0..tasks).for_each(f);
    }
    UNFINISHED.store(tasks, Relaxed);
    UNCLAIMED.store((tasks as u64) << 32, SeqCst);
    wake_workers();
    let mut finished = 0;
    while let Some(task) = claim(End::Front) {
        job.run(task);
        finished += 1;
    }
    while UNFINISHED.load(SeqCst) > finished {
        pause(|| UNFINISHED.load(Relaxed) == finished);
    }
    JOB.store(std::ptr::null_mut(), SeqCst);
    if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(payload);
    }
}

/// Calls `f(i, the i-th chunk of data)` for every chunk, in parallel. The last may be short.
pub fn parallel_chunks<T: Send>(
    data: &mut [T],
    chunk: usize,
    f: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    parallel_zip([data], chunk, &|i, [data]| f(i, data));
}

/// [`parallel_chunks`] over several slices in step, as far as the shortest goes.
pub(crate) fn parallel_zip<T: Send, const N: usize>(
    slices: [&mut [T]; N],
    chunk: usize,
    f: &(dyn Fn(usize, [&mut [T]; N]) + Sync),
) {
    let (len, chunk) = (slices.iter().map(|s| s.len()).min().unwrap_or(0), chunk.max(1));
    let firsts = slices.map(|s| AtomicPtr::new(s.as_mut_ptr()));
    parallel(len.div_ceil(chunk), &|i| {
        let (start, len) = (i * chunk, chunk.min(len - i * chunk));
        // SAFETY: the slices stay borrowed until `parallel` returns, the chunk lies within each,
        // and no other task has this `i`.
        let part = |p: &AtomicPtr<T>| unsafe {
            std::slice::from_raw_parts_mut(p.load(Relaxed).add(start), len)
        };
        f(i, firsts.each_ref().map(part));
    });
}

/// How many of `items`, each of which takes `nanos_each`, make one task. At least 1.
pub(crate) fn grain(items: usize, nanos_each: f32) -> usize {
    let worthwhile = (items as f32 * nanos_each / TASK_NANOS) as usize;
    if worthwhile < 2 {
        return items.max(1);
    }
    // Several tasks a thread even out the load, and equal shares leave none waiting at the end.
    let threads = threads();
    let tasks =
        if worthwhile < threads { worthwhile } else { threads * (worthwhile / threads).min(8) };
    items.div_ceil(tasks)
}

#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

fn bounds(range: u64) -> (usize, usize) {
    (range as u32 as usize, (range >> 32) as usize)
}

fn has_tasks() -> bool {
    let (start, end) = bounds(UNCLAIMED.load(SeqCst));
    start < end
}

fn claim(from: End) -> Option<usize> {
    let shrink = |range| {
        let (start, end) = bounds(range);
        (start < end).then(|| match from {
            End::Front => range + 1,
            End::Back => range - (1 << 32),
        })
    };
    let (start, end) = bounds(UNCLAIMED.fetch_update(SeqCst, SeqCst, shrink).ok()?);
    Some(match from {
        End::Front => start,
        End::Back => end - 1,
    })
}

/// Spins for a few microseconds or until `ready`; failing that, offers the core to others.
fn pause(ready: impl Fn() -> bool) {
    for _ in 0..256 {
        if ready() {
            return;
        }
        std::hint::spin_loop();
    }
    thread::yield_now();
}

/// Starts the workers that are missing, and wakes those that sleep.
fn wake_workers() {
    while WORKERS.load(SeqCst) + 1 < threads() {
        WORKERS.fetch_add(1, SeqCst);
        if thread::Builder::new().name("stochgrad".into()).spawn(work).is_err() {
            // The system allows no more threads, so make do with those that it gave.
            set_threads(WORKERS.fetch_sub(1, SeqCst));
        }
    }
    if SLEEPERS.load(SeqCst) > 0 {
        drop(SLEEP_LOCK.lock());
        JOB_READY.notify_all();
    }
}

/// A worker's life, which ends when there are too many.
fn work() {
    while WORKERS.fetch_update(SeqCst, SeqCst, |n| (n >= threads()).then(|| n - 1)).is_err() {
        while let Some(task) = claim(End::Back) {
            // SAFETY: a job is published before its tasks are, and its caller keeps it alive and
            // published until all of them are counted as finished, which this one is not yet.
            unsafe { &*JOB.load(SeqCst) }.run(task);
            UNFINISHED.fetch_sub(1, SeqCst);
        }
        let idle = Instant::now();
        while !has_tasks() && idle.elapsed() < SPIN_TIME {
            pause(has_tasks);
        }
        if !has_tasks() {
            sleep();
        }
    }
}

fn sleep() {
    let guard = SLEEP_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    SLEEPERS.fetch_add(1, SeqCst);
    // A caller that published after this check sees the sleeper, and wakes it once it has the lock.
    if !has_tasks() {
        drop(JOB_READY.wait(guard));
    }
    SLEEPERS.fetch_sub(1, SeqCst);
}
