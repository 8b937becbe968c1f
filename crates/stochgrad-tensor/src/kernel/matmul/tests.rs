//! The raw kernels, on matrices that touch pages which may be neither read nor written.

use super::lanes::Element;
use super::tile::{Matrix, Product, multiply};
use crate::Float;
use crate::kernel::{Isa, cap_isa};

/// A multiple of every common page size.
const GUARD: usize = 1 << 16;
const ROOM: usize = 8 * GUARD;

/// Memory between two guard pages.
struct Guarded(*mut libc::c_void);

impl Guarded {
    fn new() -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a fresh mapping, of which only the middle is opened.
        unsafe {
            let map =
                libc::mmap(std::ptr::null_mut(), ROOM + 2 * GUARD, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(map, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(map.add(GUARD), ROOM, libc::PROT_READ | libc::PROT_WRITE), 0);
            Self(map)
        }
    }

    /// Small whole numbers, whose products and sums are exact, against one guard or the other.
    fn filled<T: Float>(&mut self, len: usize, at_end: bool, salt: usize) -> &mut [T] {
        // SAFETY: the middle of the mapping is open, zeroed at first, and borrowed with `self`.
        let all = unsafe {
            std::slice::from_raw_parts_mut(self.0.add(GUARD).cast(), ROOM / size_of::<T>())
        };
        let start = if at_end { all.len() - len } else { 0 };
        let part = &mut all[start..start + len];
        for (i, x) in part.iter_mut().enumerate() {
            *x = T::from_f64(((i + salt) * (i + 3) % 23) as f64 - 11.0);
        }
        part
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        unsafe { libc::munmap(self.0, ROOM + 2 * GUARD) };
    }
}

fn check<T: Float>(run: unsafe fn(Product<T>)) {
    let [mut left, mut right, mut output] = [(); 3].map(|()| Guarded::new());
    let shallow = (1..=14).flat_map(|m| (1..=67).map(move |n| (m, n, 1 + (m + 3 * n) % 19)));
    for (rows, columns, depth) in shallow.chain([(7, 131, 129), (13, 17, 257), (9, 65, 531)]) {
        for case in 0..16 {
            let [transpose_a, transpose_b, add, at_end] = [1, 2, 4, 8].map(|bit| case & bit != 0);
            let a = &*left.filled::<T>(rows * depth, at_end, 1);
            let b = &*right.filled::<T>(depth * columns, at_end, 2);
            let out = output.filled::<T>(rows * columns, at_end, 3);
            let (a_down, a_across) = if transpose_a { (1, rows) } else { (depth, 1) };
            let (b_down, b_across) = if transpose_b { (1, depth) } else { (columns, 1) };
            let entry = |at: usize| {
                let (i, j) = (at / columns, at % columns);
                let term = |k| a[i * a_down + k * a_across] * b[k * b_down + j * b_across];
                (0..depth).fold(if add { out[at] } else { T::ZERO }, |sum, k| sum + term(k))
            };
            let expected: Vec<T> = (0..out.len()).map(entry).collect();
            let a = Matrix { first: a.as_ptr(), down: a_down, across: a_across };
            let b = Matrix { first: b.as_ptr(), down: b_down, across: b_across };
            let (first, out_down) = (out.as_mut_ptr(), columns);
            // SAFETY: the three slices have these sizes, and the machine has the instructions.
            unsafe { run(Product { a, b, out: first, out_down, rows, columns, depth, add }) };
            assert_eq!(out, expected, "{rows} x {depth} x {columns}, case {case}");
        }
    }
}

#[test]
fn every_kernel_of_this_machine_is_exact_and_stays_in_bounds() {
    let best = cap_isa(Isa::Avx512);
    for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512].into_iter().filter(|&isa| isa <= best) {
        check(f32::kernel(isa).run);
        check(f64::kernel(isa).run);
    }
}

#[test]
fn the_tiles_of_other_machines_are_exact_and_stay_in_bounds() {
    // AVX-512, NEON, and a machine with neither.
    check(multiply::<[f32; 16], 4>);
    check(multiply::<[f64; 8], 4>);
    check(multiply::<[f32; 4], 4>);
    check(multiply::<[f64; 2], 4>);
    check(multiply::<[f64; 4], 2>);
}
