//! The machine: its name, its limit, and a load to put on it.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use std::{fs, thread};

use stochgrad_tensor::kernel::{isa, vectorized};

use crate::Fallible;

pub fn describe() -> Fallible<String> {
    let info = fs::read_to_string("/proc/cpuinfo")?;
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, name)| name);
    Ok(format!("{model}, {} cores, {:?} kernels", thread::available_parallelism()?, isa()))
}

/// The most GFLOP/s of `f32` multiply-adds that these threads reach.
pub fn peak(threads: usize) -> f64 {
    // Twelve registers of sums hide the latency: 48 lanes for NEON, 96 for AVX2, 192 for AVX-512.
    let loops = [multiply_adds::<48>, multiply_adds::<96>, multiply_adds::<192>];
    let rate = |run: fn()| {
        let start = Instant::now();
        thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(run)));
        2e-9 * (threads * MULTIPLY_ADDS) as f64 / start.elapsed().as_secs_f64()
    };
    loops.into_iter().cycle().take(9).map(rate).fold(0.0, f64::max)
}

const MULTIPLY_ADDS: usize = 192 * 5_000_000;

fn multiply_adds<const LANES: usize>() {
    black_box(vectorized(
        #[inline(always)]
        || {
            let (mut sums, a, b) = black_box(([1.0f32; LANES], 0.5, 0.25));
            for _ in 0..MULTIPLY_ADDS / LANES {
                for sum in &mut sums {
                    *sum = sum.mul_add(a, b);
                }
            }
            sums
        },
    ));
}

/// Runs `body` while this process keeps every core but one busy.
pub fn while_busy<R>(body: impl FnOnce() -> Fallible<R>) -> Fallible<R> {
    let (cores, done) = (thread::available_parallelism()?.get(), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 1..cores {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    spin_loop();
                }
            });
        }
        let result = body();
        done.store(true, Relaxed);
        result
    })
}
