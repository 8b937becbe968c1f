//! The storage behind a tensor, and each thread's pool of spare buffers.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::Float;
use crate::shape::Shape;

/// Bytes in a cache line, to which all elements are aligned.
const LINE: usize = 64;
const PAGE: usize = 4096;
/// The bytes that one thread keeps as spares, until a loop shows that it needs more.
const SPARE_BYTES: usize = 128 << 20;
/// A size that none of this many requests asked for has gone out of use.
const STALE: u64 = 4096;

/// A shape and its elements, shared between clones. The last owner hands it to the pool.
#[derive(Clone)]
pub(crate) struct Buffer(ManuallyDrop<Arc<Storage>>);

struct Storage {
    shape: Shape,
    /// Bytes in use, from `words[start]` on.
    bytes: usize,
    start: usize,
    class: usize,
    words: Box<[u64]>,
}

impl Buffer {
    /// A buffer of `bytes` bytes, with arbitrary contents, or `None` if memory has run out.
    pub(crate) fn new(shape: &[usize], bytes: usize) -> Option<Self> {
        let (class, capacity) = size_class(bytes.min(isize::MAX as usize));
        let (spare, clock) =
            SPARES.try_with(|s| s.borrow_mut().take(class, capacity)).unwrap_or((None, 0));
        let mut buffer = Self(ManuallyDrop::new(match spare {
            Some(storage) => storage,
            None => Arc::new(Storage::allocate(class, capacity, clock)?),
        }));
        let storage = buffer.storage_mut();
        storage.bytes = bytes;
        storage.set_shape(shape);
        Some(buffer)
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub(crate) fn set_shape(&mut self, shape: &[usize]) {
        self.storage_mut().set_shape(shape);
    }

    #[inline]
    pub(crate) fn elements<T: Float>(&self) -> &[T] {
        let first = self.0.words[self.0.start..].as_ptr();
        // SAFETY: `bytes` initialised bytes follow `start`, since the size class holds them. `T`
        // is `f32` or `f64`, for which a word is aligned and any bits are valid.
        unsafe { std::slice::from_raw_parts(first.cast(), self.0.bytes / size_of::<T>()) }
    }

    #[inline]
    pub(crate) fn elements_mut<T: Float>(&mut self) -> &mut [T] {
        let storage = self.storage_mut();
        let first = storage.words[storage.start..].as_mut_ptr();
        // SAFETY: as in `elements`, and the storage is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(first.cast(), storage.bytes / size_of::<T>()) }
    }

    /// The storage, copied first if it is shared.
    #[inline]
    fn storage_mut(&mut self) -> &mut Storage {
        if Arc::strong_count(&self.0) > 1 {
            self.unshare();
        }
        Arc::get_mut(&mut self.0).expect("a buffer that was just unshared has one owner")
    }

    #[cold]
    fn unshare(&mut self) {
        let mut copy = Self::new(self.shape(), self.0.bytes).unwrap_or_else(|| out_of_memory());
        copy.elements_mut::<f32>().copy_from_slice(self.elements());
        *self = copy;
    }
}

/// Ends the process as `Vec::clone` would, for the copies that have no way to return an error.
pub(crate) fn out_of_memory() -> ! {
    std::alloc::handle_alloc_error(Layout::new::<Storage>())
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let storage = unsafe { ManuallyDrop::take(&mut self.0) };
        if Arc::strong_count(&storage) == 1 {
            // While the thread is ending there is no pool, and the storage is freed.
            let _ = SPARES.try_with(|s| s.borrow_mut().keep(storage));
        }
    }
}

impl Storage {
    fn allocate(class: usize, capacity: usize, clock: u64) -> Option<Self> {
        // Large blocks all start at one offset in a page, so a loop over several of them would
        // fight for the same cache sets. Each gets an offset of its own.
        let period = if capacity >= 8 * PAGE { PAGE } else { LINE };
        let offset = (clock % 64) as usize * 11 * LINE;
        let len = (capacity + period) / 8;
        let layout = Layout::array::<u64>(len).ok()?;
        // SAFETY: the layout is not empty.
        let first = std::ptr::NonNull::new(unsafe { alloc_zeroed(layout) })?.as_ptr();
        // SAFETY: the global allocator gave `len` zeroed words, with the layout of such a box.
        let words = unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(first.cast(), len)) };
        let start = offset.wrapping_sub(first.addr()) % period / 8;
        Some(Self { shape: Shape::new(), bytes: 0, start, class, words })
    }

    fn set_shape(&mut self, shape: &[usize]) {
        self.shape.clear();
        self.shape.extend(shape.iter().copied());
    }

    fn footprint(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.words)
    }
}

/// The class that holds `bytes`, and its capacity. There are four classes to each doubling.
fn size_class(bytes: usize) -> (usize, usize) {
    let lines = bytes.div_ceil(LINE);
    let shift = lines.max(4).ilog2() as usize - 2;
    let steps = lines.div_ceil(1 << shift);
    (4 * shift + steps, (steps << shift) * LINE)
}

#[derive(Default)]
struct Class {
    stack: Vec<Arc<Storage>>,
    last_request: u64,
    /// Buffers that were freed for want of room.
    turned_away: usize,
}

struct Spares {
    classes: Vec<Class>,
    bytes: usize,
    room: usize,
    /// Requests so far.
    clock: u64,
}

thread_local! {
    static SPARES: RefCell<Spares> =
        const { RefCell::new(Spares { classes: Vec::new(), bytes: 0, room: SPARE_BYTES, clock: 0 }) };
}

impl Spares {
    fn class(&mut self, class: usize) -> &mut Class {
        if class >= self.classes.len() {
            self.classes.resize_with(class + 1, Class::default);
        }
        &mut self.classes[class]
    }

    /// The spare that was used last, and so is likeliest to be in cache; and the clock.
    fn take(&mut self, class: usize, capacity: usize) -> (Option<Arc<Storage>>, u64) {
        self.clock += 1;
        self.class(class).last_request = self.clock;
        let class = &mut self.classes[class];
        let spare = class.stack.pop();
        match &spare {
            Some(spare) => self.bytes -= spare.footprint(),
            // A buffer that was freed is wanted again, so next time it is kept.
            None if class.turned_away > 0 => {
                class.turned_away -= 1;
                self.room = self.room.saturating_add(capacity);
            }
            None => {}
        }
        (spare, self.clock)
    }

    fn keep(&mut self, storage: Arc<Storage>) {
        let bytes = storage.footprint();
        if self.bytes + bytes > self.room {
            self.release(STALE);
        }
        if self.bytes + bytes <= self.room {
            self.bytes += bytes;
            self.class(storage.class).stack.push(storage);
        } else {
            self.class(storage.class).turned_away += 1;
        }
    }

    /// Frees the classes that none of the last `age` requests asked for.
    fn release(&mut self, age: u64) {
        for class in self.classes.iter_mut().filter(|c| self.clock - c.last_request >= age) {
            let freed: usize = class.stack.drain(..).map(|s| s.footprint()).sum();
            class.turned_away = 0;
            self.bytes -= freed;
            self.room = SPARE_BYTES.max(self.room - freed);
        }
    }
}

/// Frees this thread's spare buffers.
pub fn release_spares() {
    let _ = SPARES.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        if spares.bytes > 0 {
            spares.release(0);
        }
    });
}
