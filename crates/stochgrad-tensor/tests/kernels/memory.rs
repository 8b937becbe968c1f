#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use stochgrad_tensor::kernel::{PoolLease, release_spares, scratch};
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
fn a_warm_loop_of_views_allocates_nothing() {
    let step = || {
        let x = scratch::<f64>(&[6, 100]).unwrap();
        drop((x.clone().reshape(&[600]), x.clone().reshape(&[1, 2, 3, 4, 25]), x));
    };
    (0..2).for_each(|_| step());
    assert_eq!(allocations(|| (0..3).for_each(|_| step())), 0);
}

/// Holds `COUNT` buffers of `mib` MiB at once, and then lets them go.
fn step_of<const COUNT: usize>(lease: &mut PoolLease, mib: usize) {
    drop([(); COUNT].map(|()| scratch::<f32>(&[mib << 18]).unwrap()));
    lease.end_step();
}

/// The MiB that this thread has allocated and not freed.
fn held() -> isize {
    BYTES.get() >> 20
}

#[test]
fn a_wide_loop_reuses_its_memory_from_the_second_step_on() {
    let mut lease = PoolLease::new();
    step_of::<40>(&mut lease, 4);
    assert_eq!(allocations(|| (0..10_000).for_each(|_| step_of::<40>(&mut lease, 4))), 0);
}

#[test]
fn the_memory_of_wide_steps_goes_back_during_narrow_ones() {
    // Steps with no tensor, with small ones, and with fewer of the wide size.
    let narrow: [(fn(&mut PoolLease), _); 3] = [
        (PoolLease::end_step, 0),
        (|lease| step_of::<3>(lease, 1), 3),
        (|lease| step_of::<2>(lease, 4), 8),
    ];
    for (step, needed) in narrow {
        let mut lease = PoolLease::new();
        (0..3).for_each(|_| step_of::<40>(&mut lease, 4));
        assert_eq!(held(), 160);
        (0..10_000).for_each(|_| step(&mut lease));
        assert_eq!(held(), needed);
    }
}

#[test]
fn steps_that_keep_growing_do_not_pile_up() {
    let mut lease = PoolLease::new();
    for mib in [16, 20, 24, 28] {
        step_of::<9>(&mut lease, mib);
        assert_eq!(held(), 9 * mib as isize);
    }
}

#[test]
fn two_wide_loops_that_take_turns_stop_allocating() {
    let mut leases = [(PoolLease::new(), 4), (PoolLease::new(), 5)];
    let mut turn = || leases.iter_mut().for_each(|(lease, mib)| step_of::<40>(lease, *mib));
    (0..2).for_each(|_| turn());
    assert_eq!(allocations(|| (0..3).for_each(|_| turn())), 0);
}

#[test]
fn the_pool_is_emptied_only_when_its_last_lease_ends() {
    let mut training = PoolLease::new();
    step_of::<4>(&mut training, 1);
    step_of::<1>(&mut PoolLease::new(), 2);
    release_spares();
    assert_eq!(allocations(|| step_of::<4>(&mut training, 1)), 0);
    drop(training);
    assert_eq!(held(), 0);
}

#[test]
fn a_lease_moves_to_the_thread_that_steps_it() {
    let mut training = PoolLease::new();
    let elsewhere = std::thread::spawn(move || {
        step_of::<4>(&mut training, 1);
        drop(PoolLease::new());
        allocations(|| step_of::<4>(&mut training, 1))
    });
    assert_eq!(elsewhere.join().unwrap(), 0);
}

#[test]
fn tensors_from_another_thread_do_not_pile_up() {
    let _lease = PoolLease::new();
    let batches = std::thread::spawn(|| [(); 160].map(|()| scratch::<f32>(&[1 << 18]).unwrap()));
    drop(batches.join().unwrap());
    // This thread has freed what it did not keep.
    assert!(held() <= -32, "{}", held());
}

#[test]
fn running_out_of_memory_is_an_error() {
    assert_eq!(Tensor::<f64>::zeros(&[1 << 28]).unwrap_err().kind(), ErrorKind::Limit);
}
