//! Each thread's pool of spare buffers, by which a loop reuses the memory of its last step.
//!
//! While a [`PoolLease`] lasts, the pool keeps all that the thread's own tensors give back. Without
//! one it keeps only so much. Either way, a sweep now and then frees the spares that have lain
//! unused since the sweep before.

use std::cell::RefCell;
use std::sync::Arc;

use crate::buffer::{LINE, Storage};

/// The bytes that a pool keeps without a lease, until a loop shows that it needs more.
const LEAST_ROOM: usize = 128 << 20;
/// The steps from one sweep to the next. Without a lease, each request counts as a step.
const SWEEP_STEPS: usize = 4096;

/// Keeps this thread's spare buffers for whatever runs step after step, such as a tape or a plan.
///
/// The thread's last lease frees them when it is dropped, so declare it after the fields that hold
/// tensors.
#[derive(Clone, Debug)]
pub struct PoolLease(Option<Arc<()>>);

impl PoolLease {
    /// A lease on this thread's pool.
    pub fn new() -> Self {
        Self(with_pool(|pool| pool.leases.clone()))
    }

    /// Tells the pool that a step is over, which is how its spares age. A lease that was sent to
    /// another thread now moves to that thread's pool.
    pub fn end_step(&mut self) {
        with_pool(|pool| {
            if !self.0.as_ref().is_some_and(|own| Arc::ptr_eq(own, &pool.leases)) {
                self.0 = Some(pool.leases.clone());
            }
            pool.end_step();
        });
    }
}

impl Default for PoolLease {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for PoolLease {
    fn drop(&mut self) {
        self.0 = None;
        release_spares();
    }
}

/// Frees this thread's spare buffers, unless a [`PoolLease`] still keeps them.
pub fn release_spares() {
    with_pool(|pool| {
        if pool.bytes > 0 && !pool.is_leased() {
            pool.classes.fill_with(Class::default);
            (pool.bytes, pool.room, pool.growth) = (0, LEAST_ROOM, 0);
        }
    });
}

/// Unshared storage with room for `bytes`, or `None` if memory has run out.
pub(crate) fn take(bytes: usize) -> Option<Arc<Storage>> {
    let (class, capacity) = size_class(bytes.min(isize::MAX as usize));
    let (spare, requests) =
        with_pool(|pool| (pool.take(class, capacity), pool.requests)).unwrap_or_default();
    spare.or_else(|| Storage::allocate(class, capacity, requests).map(Arc::new))
}

/// Keeps or frees storage that is unshared, and no view.
pub(crate) fn give(storage: Arc<Storage>) {
    with_pool(|pool| pool.give(storage));
}

/// Returns `None` while the thread is ending, when it has no pool.
fn with_pool<R>(f: impl FnOnce(&mut Pool) -> R) -> Option<R> {
    thread_local!(static POOL: RefCell<Pool> = RefCell::new(Pool { room: LEAST_ROOM, ..Pool::default() }));
    POOL.try_with(|pool| f(&mut pool.borrow_mut())).ok()
}

/// The class that holds `bytes`, and its capacity. There are four classes to each doubling.
fn size_class(bytes: usize) -> (usize, usize) {
    let lines = bytes.div_ceil(LINE);
    let shift = lines.max(4).ilog2() as usize - 2;
    let steps = lines.div_ceil(1 << shift);
    (4 * shift + steps, (steps << shift) * LINE)
}

/// The buffers of one capacity.
#[derive(Default)]
struct Class {
    /// The one that was used last is on top.
    spares: Vec<Arc<Storage>>,
    /// How many at the bottom have not been used since the last sweep.
    unused: usize,
    /// How many this thread has taken, and not given back.
    lent: usize,
    /// How many went back to the system, and have not been asked for since.
    freed: usize,
}

#[derive(Default)]
struct Pool {
    classes: Vec<Class>,
    /// Each lease holds a clone.
    leases: Arc<()>,
    /// What the spares take.
    bytes: usize,
    /// The most that they may take without a lease.
    room: usize,
    requests: u64,
    /// Steps since the last sweep.
    steps: usize,
    /// Bytes that were needed for the first time, since the last sweep.
    growth: usize,
}

impl Pool {
    fn is_leased(&self) -> bool {
        Arc::strong_count(&self.leases) > 1
    }

    /// The spare that was used last, and so is likeliest to be in cache.
    fn take(&mut self, class: usize, capacity: usize) -> Option<Arc<Storage>> {
        self.requests += 1;
        if !self.is_leased() {
            self.end_step();
        }
        let class = class_of(&mut self.classes, class);
        let spare = class.spares.pop();
        class.unused = class.unused.min(class.spares.len());
        class.lent += 1;
        match &spare {
            Some(spare) => self.bytes -= spare.footprint(),
            // Freeing this one was a mistake, so next time there is room for it.
            None if class.freed > 0 => {
                class.freed -= 1;
                self.room = self.room.saturating_add(capacity);
            }
            None => self.growth = self.growth.saturating_add(capacity),
        }
        spare
    }

    fn give(&mut self, storage: Arc<Storage>) {
        let (bytes, is_leased) = (self.bytes + storage.footprint(), self.is_leased());
        let class = class_of(&mut self.classes, storage.class);
        // A lease does not cover what other threads made: a feed of batches would pile up here.
        if bytes <= self.room || (is_leased && class.lent > 0) {
            class.spares.push(storage);
            self.bytes = bytes;
        } else {
            class.freed += 1;
        }
        class.lent = class.lent.saturating_sub(1);
    }

    fn end_step(&mut self) {
        self.steps += 1;
        // Much new memory suggests that the sizes have changed, and the old ones are dead weight.
        if self.steps >= SWEEP_STEPS || self.growth > LEAST_ROOM {
            self.sweep();
        }
    }

    #[cold]
    fn sweep(&mut self) {
        for class in &mut self.classes {
            let bytes: usize = class.spares.drain(..class.unused).map(|s| s.footprint()).sum();
            class.freed += class.unused;
            class.unused = class.spares.len();
            self.bytes -= bytes;
            self.room = LEAST_ROOM.max(self.room.saturating_sub(bytes));
        }
        (self.steps, self.growth) = (0, 0);
    }
}

fn class_of(classes: &mut Vec<Class>, class: usize) -> &mut Class {
    if class >= classes.len() {
        classes.resize_with(class + 1, Class::default);
    }
    &mut classes[class]
}
