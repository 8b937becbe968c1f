use std::panic::catch_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use stochgrad_tensor::kernel::{self, parallel, parallel_chunks};
use stochgrad_tensor::{Tensor, set_threads, threads};

use crate::arrays::STEP;
use crate::{noise, settings};

/// Calls every threaded kernel, at sizes that it shares out.
pub fn workload(x: &Tensor<f32>, w: &Tensor<f32>) -> [Tensor<f32>; 7] {
    let y = kernel::matmul(x, w, false, true).unwrap();
    let bias = kernel::sum_to(&y, &y.shape()[1..]).unwrap();
    let y = kernel::map(y.shape(), &[&y, &bias], 2.0, &|first, out, xs| {
        out.iter_mut().enumerate().for_each(|(i, y)| *y = xs[0][i] * xs[1][i] + first as f32);
    });
    let y = y.unwrap();
    let mut gradient = kernel::matmul(&y, x, true, false).unwrap();
    kernel::add_assign(&mut gradient, w);
    let (mut w, mut mean, mut square) = (w.clone(), w.clone(), w.map(f64::abs));
    let g = gradient.as_slice();
    kernel::adam(&STEP, w.as_mut_slice(), g, mean.as_mut_slice(), square.as_mut_slice());
    let lines = kernel::along(&y, 0, 1, &|line, out| out[0] = line.iter().sum()).unwrap();
    let rows = kernel::sum_to(&w, &[w.shape()[0], 1]).unwrap();
    let total = kernel::sum_to(&w, &[]).unwrap();
    [kernel::matmul(&y, &w, false, false).unwrap(), lines, rows, total, gradient, mean, square]
}

#[test]
fn no_result_depends_on_the_thread_count() {
    let _settings = settings();
    let (x, w) = (noise(&[290, 531], 1), noise(&[403, 531], 2));
    set_threads(1);
    let alone = workload(&x, &w);
    for n in [2, 3, 7, 2] {
        set_threads(n);
        assert!(workload(&x, &w) == alone, "{n} threads");
    }
}

#[test]
fn every_task_runs_once_under_nesting_concurrency_and_resizing() {
    let _settings = settings();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for round in 0..3000 {
                    if round % 100 == 0 {
                        set_threads(1 + round / 100 % 4);
                    }
                    let mut counts = vec![0; round % 50];
                    parallel_chunks(&mut counts, 3, &|i, chunk| {
                        parallel_chunks(chunk, 1, &|j, one| one[0] += 1 + 3 * i + j);
                    });
                    assert!(counts.into_iter().eq(1..=round % 50));
                }
            });
        }
    });
}

#[test]
fn a_panic_reaches_the_caller_and_the_pool_lives_on() {
    let _settings = settings();
    set_threads(2);
    for bad in [0, 9] {
        let task = |i| {
            std::thread::sleep(Duration::from_micros(200));
            assert!(i != bad, "planted");
        };
        let payload = catch_unwind(|| parallel(10, &task)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"planted"));
    }
    let sum = AtomicUsize::new(0);
    parallel(10, &|i| _ = sum.fetch_add(i, Relaxed));
    assert_eq!(sum.into_inner(), 45);
}

#[test]
fn a_sleeping_worker_wakes_for_a_job() {
    let _settings = settings();
    set_threads(2);
    let helped = (0..500).any(|_| {
        std::thread::sleep(Duration::from_millis(5));
        let (caller, helpers) = (std::thread::current().id(), AtomicUsize::new(0));
        parallel(8, &|_| {
            std::thread::sleep(Duration::from_millis(1));
            helpers.fetch_add(usize::from(std::thread::current().id() != caller), Relaxed);
        });
        helpers.into_inner() > 0
    });
    assert!(helped);
}

#[test]
fn absurd_thread_counts_are_clamped() {
    let _settings = settings();
    set_threads(0);
    assert_eq!(threads(), 1);
    set_threads(usize::MAX);
    assert_eq!(threads(), 256);
    set_threads(2);
}
