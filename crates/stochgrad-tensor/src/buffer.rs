//! The storage behind a tensor.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::shape::Shape;
use crate::{Float, pool};

/// Bytes in a cache line, to which all elements are aligned.
pub(crate) const LINE: usize = 64;
const PAGE: usize = 4096;

/// A shape and its elements, shared between clones. The last owner hands it to the pool.
#[derive(Clone)]
pub(crate) struct Buffer(ManuallyDrop<Arc<Storage>>);

pub(crate) struct Storage {
    shape: Shape,
    /// For a view, the buffer whose elements it shows. That one is never a view itself.
    base: Option<Buffer>,
    /// Bytes in use, from `words[start]` on.
    bytes: usize,
    start: usize,
    pub class: usize,
    words: Box<[u64]>,
}

impl Buffer {
    /// A buffer of `bytes` bytes, with arbitrary contents, or `None` if memory has run out.
    pub(crate) fn new(shape: &[usize], bytes: usize) -> Option<Self> {
        let mut buffer = Self(ManuallyDrop::new(pool::take(bytes)?));
        let storage = buffer.storage_mut();
        storage.bytes = bytes;
        storage.set_shape(shape);
        Some(buffer)
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// Changes the shape for this owner alone, and moves no element.
    pub(crate) fn reshape(&mut self, shape: &[usize]) {
        if let Some(storage) = Arc::get_mut(&mut self.0) {
            return storage.set_shape(shape);
        }
        let mut view = Self::new(shape, 0).unwrap_or_else(|| out_of_memory());
        view.storage_mut().base = Some(self.base().clone());
        *self = view;
    }

    /// The buffer that holds the elements.
    #[inline]
    fn base(&self) -> &Self {
        self.0.base.as_ref().unwrap_or(self)
    }

    #[inline]
    pub(crate) fn elements<T: Float>(&self) -> &[T] {
        let storage = &self.base().0;
        let first = storage.words[storage.start..].as_ptr();
        // SAFETY: `bytes` initialised bytes follow `start`, since the size class holds them. `T`
        // is `f32` or `f64`, for which a word is aligned and any bits are valid.
        unsafe { std::slice::from_raw_parts(first.cast(), storage.bytes / size_of::<T>()) }
    }

    #[inline]
    pub(crate) fn elements_mut<T: Float>(&mut self) -> &mut [T] {
        let storage = self.storage_mut();
        let first = storage.words[storage.start..].as_mut_ptr();
        // SAFETY: as in `elements`, and the storage is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(first.cast(), storage.bytes / size_of::<T>()) }
    }

    /// Storage that holds the elements, and that nothing else shares.
    #[inline]
    fn storage_mut(&mut self) -> &mut Storage {
        if self.is_shared() || self.0.base.is_some() {
            self.unshare();
        }
        Arc::get_mut(&mut self.0).expect("a buffer that was just unshared has one owner")
    }

    #[inline]
    fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    #[cold]
    fn unshare(&mut self) {
        // A view that has outlived every other owner of its base takes the base over.
        if let Some(view) = Arc::get_mut(&mut self.0)
            && let Some(mut base) = view.base.take_if(|base| !base.is_shared())
        {
            base.reshape(&view.shape);
            *self = base;
            return;
        }
        let elements = self.elements::<f32>();
        let mut copy =
            Self::new(self.shape(), size_of_val(elements)).unwrap_or_else(|| out_of_memory());
        copy.elements_mut().copy_from_slice(elements);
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
        let mut storage = unsafe { ManuallyDrop::take(&mut self.0) };
        if Arc::strong_count(&storage) == 1 {
            if storage.base.is_some()
                && let Some(view) = Arc::get_mut(&mut storage)
            {
                view.base = None;
            }
            pool::give(storage);
        }
    }
}

impl Storage {
    /// Fresh memory from the system. `serial` differs from one call to the next.
    pub(crate) fn allocate(class: usize, capacity: usize, serial: u64) -> Option<Self> {
        // Large blocks all start at one offset in a page, so a loop over several of them would
        // fight for the same cache sets. Each gets an offset of its own.
        let period = if capacity >= 8 * PAGE { PAGE } else { LINE };
        let offset = (serial % 64) as usize * 11 * LINE;
        let len = (capacity + period) / 8;
        let layout = Layout::array::<u64>(len).ok()?;
        // SAFETY: the layout is not empty.
        let first = std::ptr::NonNull::new(unsafe { alloc_zeroed(layout) })?.as_ptr();
        // SAFETY: the global allocator gave `len` zeroed words, with the layout of such a box.
        let words = unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(first.cast(), len)) };
        let start = offset.wrapping_sub(first.addr()) % period / 8;
        Some(Self { shape: Shape::new(), base: None, bytes: 0, start, class, words })
    }

    fn set_shape(&mut self, shape: &[usize]) {
        self.shape.clear();
        self.shape.extend(shape.iter().copied());
    }

    pub(crate) fn footprint(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.words)
    }
}
