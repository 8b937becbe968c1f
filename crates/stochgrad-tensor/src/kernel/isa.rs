//! The choice of vector instructions, made at run time.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// An instruction set, from the least capable to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    /// What every machine of the target has: SSE2 on x86-64, NEON on AArch64.
    Portable = 1,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512 F, VL, DQ and BW.
    Avx512,
}

/// The [`Isa`] in use, or 0 before it is chosen. It never exceeds what the machine has.
static CHOSEN: AtomicU8 = AtomicU8::new(0);

/// The instruction set in use: the machine's best, unless [`cap_isa`] or the environment variable
/// `STOCHGRAD_ISA` (`portable`, `avx2` or `avx512`) caps it.
#[inline]
pub fn isa() -> Isa {
    match CHOSEN.load(Relaxed) {
        0 => choose(),
        1 => Isa::Portable,
        2 => Isa::Avx2,
        _ => Isa::Avx512,
    }
}

/// Uses the machine's best instruction set up to `cap` from now on, and returns it.
pub fn cap_isa(cap: Isa) -> Isa {
    let isa = cap.min(detect());
    CHOSEN.store(isa as u8, Relaxed);
    isa
}

#[cold]
fn choose() -> Isa {
    cap_isa(match std::env::var("STOCHGRAD_ISA").as_deref() {
        Ok("portable") => Isa::Portable,
        Ok("avx2") => Isa::Avx2,
        _ => Isa::Avx512,
    })
}

fn detect() -> Isa {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("fma") {
            let wide = has!("avx512f") && has!("avx512vl") && has!("avx512dq") && has!("avx512bw");
            return if wide { Isa::Avx512 } else { Isa::Avx2 };
        }
    }
    Isa::Portable
}

/// Runs `f`, compiled for the instruction set in use. Mark the closure `#[inline(always)]`, and
/// all that its loops call: whatever is not inlined is compiled for the baseline.
#[inline(always)]
pub fn vectorized<R>(f: impl FnOnce() -> R) -> R {
    match isa() {
        // SAFETY: `isa` names only what the machine has.
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => unsafe { with_avx512(f) },
        // SAFETY: likewise.
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => unsafe { with_avx2(f) },
        _ => f(),
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn with_avx2<R>(f: impl FnOnce() -> R) -> R {
    f()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,avx512f,avx512vl,avx512dq,avx512bw")]
fn with_avx512<R>(f: impl FnOnce() -> R) -> R {
    f()
}
