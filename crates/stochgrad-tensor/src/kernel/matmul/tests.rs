//! The raw kernels, on matrices that touch pages which may be neither read nor written; and the
//! choice among them.

use super::kernels::{Element, Kernels};
use super::lanes::Lanes;
use super::product::{Matrix, Product};
use super::route::Route;
use super::{dense, sparse};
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

    /// Zeros and small whole numbers, whose products and sums are exact, against one guard or the other.
    fn filled<T: Float>(&mut self, len: usize, at_end: bool, salt: usize) -> &mut [T] {
        // SAFETY: the middle of the mapping is open, zeroed at first, and borrowed with `self`.
        let all = unsafe {
            std::slice::from_raw_parts_mut(self.0.add(GUARD).cast(), ROOM / size_of::<T>())
        };
        let start = if at_end { all.len() - len } else { 0 };
        let part = &mut all[start..start + len];
        for (i, x) in part.iter_mut().enumerate() {
            let number = ((i + salt) * (i + 3) % 23) as f64 - 11.0;
            *x = T::from_f64(if (i * i + salt) % 7 < 3 { 0.0 } else { number });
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

/// `transposed` says that `run` writes the transpose of the product.
fn check<T: Float>(run: &dyn Fn(Product<T>), step: usize, transposed: bool) {
    let [mut left, mut right, mut output] = [(); 3].map(|()| Guarded::new());
    let shallow = (1..=18).flat_map(|m| (1..=67).map(move |n| (m, n, 1 + (m + 3 * n) % 19)));
    let deep = [(7, 131, 129), (13, 17, 257), (9, 65, 531), (sparse::MOST_ROWS, 97, 20)];
    for (rows, columns, depth) in shallow.chain(deep) {
        for case in 0..16 {
            let [transpose_a, transpose_b, add, at_end] = [1, 2, 4, 8].map(|bit| case & bit != 0);
            let a = &*left.filled::<T>(rows * depth, at_end, 1);
            let b = &*right.filled::<T>(depth * columns, at_end, 2);
            let out = output.filled::<T>(rows * columns, at_end, 3);
            let (a_down, a_across) = if transpose_a { (1, rows) } else { (depth, 1) };
            let (b_down, b_across) = if transpose_b { (1, depth) } else { (columns, 1) };
            let entry = |at: usize| {
                let (i, j) =
                    if transposed { (at % rows, at / rows) } else { (at / columns, at % columns) };
                let term = |k| a[i * a_down + k * a_across] * b[k * b_down + j * b_across];
                (0..depth).fold(if add { out[at] } else { T::ZERO }, |sum, k| sum + term(k))
            };
            let expected: Vec<T> = (0..out.len()).map(entry).collect();
            let a = Matrix { first: a.as_ptr(), down: a_down, across: a_across };
            let b = Matrix { first: b.as_ptr(), down: b_down, across: b_across };
            let (first, out_down) = (out.as_mut_ptr(), if transposed { rows } else { columns });
            run(Product { a, b, out: first, out_down, rows, columns, depth, step, add });
            assert_eq!(out, expected, "{rows} x {depth} x {columns}, case {case}");
        }
    }
}

/// The machine must have their instructions.
fn check_kernels<T: Float>(
    dense: unsafe fn(Product<T>),
    sparse: unsafe fn(Product<T>, bool),
    step: usize,
) {
    // SAFETY: `check` makes valid products, of few enough rows for the sparse kernel.
    unsafe {
        check(&|product| dense(product), step, false);
        for transposed in [false, true] {
            check(&|product| sparse(product, transposed), step, transposed);
        }
    }
}

#[test]
fn every_kernel_of_this_machine_is_exact_and_stays_in_bounds() {
    fn check_all<T: Float>(kernels: Kernels<T>) {
        check_kernels(kernels.dense, kernels.sparse, kernels.most_step);
    }
    let best = cap_isa(Isa::Avx512);
    for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512].into_iter().filter(|&isa| isa <= best) {
        check_all(f32::kernels(isa));
        check_all(f64::kernels(isa));
    }
}

#[test]
fn the_tiles_of_other_machines_are_exact_and_stay_in_bounds() {
    fn check_all<V: Lanes, const W: usize, const STEP: usize>() {
        // SAFETY: `check_kernels` gives valid products, and arrays need no instructions of their own.
        let dense = |p| unsafe { dense::multiply::<V, W, STEP>(p, dense::strip::<V, W>) };
        check_kernels(dense, sparse::multiply::<V, STEP>, STEP);
    }
    // AVX-512, NEON, and a machine with neither.
    check_all::<[f32; 16], 4, 128>();
    check_all::<[f64; 8], 4, 128>();
    check_all::<[f32; 4], 4, 256>();
    check_all::<[f64; 2], 4, 256>();
    check_all::<[f64; 4], 2, 256>();
}

#[test]
fn the_zeros_of_the_sparser_factor_are_skipped_where_that_pays() {
    let route = |[m, depth, n]: [usize; 3], [a, b]: [usize; 2]| {
        let one_in = |period: usize, len: usize| -> Vec<f32> {
            (0..len).map(|i| f32::from(i % period == 0)).collect()
        };
        let (a, b) = (one_in(a, m * depth), one_in(b, depth * n));
        Route::choose(&a, &b, [m, depth, n], 128, &f32::kernels(Isa::Portable))
    };
    let layer = [128, 784, 400];
    assert_eq!(route(layer, [1, 1]), Route::Dense);
    assert_eq!(route(layer, [8, 1]), Route::SparseLeft);
    assert_eq!(route(layer, [1, 8]), Route::SparseRight);
    assert_eq!(route(layer, [4, 100]), Route::SparseRight);
    assert_eq!(route(layer, [100, 4]), Route::SparseLeft);
    assert_eq!(route([8, 8, 8], [100, 100]), Route::Dense);
    assert_eq!(route([1000, 1000, 1], [100, 1]), Route::Dense);
}
