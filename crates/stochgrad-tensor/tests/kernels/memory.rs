#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use stochgrad_tensor::kernel::{release_spares, scratch};
use stochgrad_tensor::{ErrorKind, Tensor, set_threads};

use crate::threads::workload;
use crate::{noise, settings};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<isize> = const { Cell::new(0) };
}

/// Counts what each thread allocates, and has no block of a gibibyte to give.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every block comes from the system allocator, and goes back to it.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= 1 << 30 {
            return std::ptr::null_mut();
        }
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES.set(BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn a_scalar_allocates_nothing() {
    assert_eq!(allocations(|| assert_eq!(Tensor::from(2.0).map(|x| x * x), 4.0.into())), 0);
}

#[test]
fn a_warm_loop_allocates_nothing() {
    let _settings = settings();
    set_threads(1);
    let (x, w) = (noise(&[130, 200], 1), noise(&[150, 200], 2));
    let step = || drop(workload(&x, &w));
    assert!(allocations(step) > 0);
    assert_eq!(allocations(|| (0..3).for_each(|_| step())), 0);
    set_threads(2);
}

#[test]
fn elements_start_on_a_cache_line_and_the_last_spare_is_used_first() {
    for len in (0..300).chain([5000, 100_000]) {
        let [first, last] = [(); 2].map(|()| Tensor::<f32>::zeros(&[len]).unwrap());
        let address = last.as_slice().as_ptr();
        assert_eq!(address.addr() % 64, 0);
        drop((first, last));
        assert_eq!(scratch::<f32>(&[len]).unwrap().as_slice().as_ptr(), address);
    }
}

#[test]
fn spares_are_capped_give_way_to_new_sizes_and_can_be_released() {
    let (before, mib) = (BYTES.get(), 1 << 20);
    drop([(); 160].map(|()| scratch::<f32>(&[1 << 18]).unwrap()));
    assert!((120 * mib..129 * mib).contains(&(BYTES.get() - before)));
    let step = || {
        drop(scratch::<f32>(&[1 << 19]));
        (0..1000).for_each(|_| drop(scratch::<f32>(&[1])));
    };
    (0..10).for_each(|_| step());
    assert_eq!(allocations(step), 0);
    release_spares();
    assert!(BYTES.get() - before < mib / 16);
}

#[test]
fn a_loop_that_needs_more_than_the_cap_stops_allocating() {
    let step = || drop([(); 160].map(|()| scratch::<f32>(&[1 << 18]).unwrap()));
    (0..3).for_each(|_| step());
    assert_eq!(allocations(step), 0);
}

#[test]
fn running_out_of_memory_is_an_error() {
    assert_eq!(Tensor::<f64>::zeros(&[1 << 28]).unwrap_err().kind(), ErrorKind::Limit);
}
