//! Tensors and kernels, against their definitions.

mod arrays;
mod conv;
mod math;
mod memory;
mod sparse;
mod tensor;
mod threads;

use std::sync::{Mutex, MutexGuard, PoisonError};

use stochgrad_tensor::kernel::{Isa, cap_isa};
use stochgrad_tensor::{Float, Tensor};

/// Held by a test that sets the instruction set or the thread count, which are global.
fn settings() -> MutexGuard<'static, ()> {
    static SETTINGS: Mutex<()> = Mutex::new(());
    SETTINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `test` under each instruction set that the machine has.
fn on_every_isa(mut test: impl FnMut()) {
    let _settings = settings();
    for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512] {
        if cap_isa(isa) == isa {
            test();
        }
    }
}

/// Well-mixed bits (SplitMix64's output function).
fn mix(i: usize) -> u64 {
    let z = (i as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

/// A number from -1 to 1.
fn spread(i: usize) -> f64 {
    mix(i) as i64 as f64 / i64::MAX as f64
}

fn noise<T: Float>(shape: &[usize], seed: usize) -> Tensor<T> {
    Tensor::from_fn(shape, |i| T::from_f64(spread(i + (seed << 24)))).unwrap()
}

/// Small whole numbers, whose sums and products are exact in any order.
fn whole<T: Float>(shape: &[usize], seed: usize) -> Tensor<T> {
    noise(shape, seed).map(|x| (9.0 * x).round())
}
