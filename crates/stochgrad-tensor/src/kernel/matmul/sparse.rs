//! One block of a product whose left factor is mostly zeros, on one thread.
//!
//! Each row of that factor becomes a list of the places where it is not zero. A row of the output
//! is then a weighted sum of those rows alone of a packed panel of the right factor.
//!
//! The result is that of the dense kernel, so the choice between the two shows only in the time.
//! The same terms are added in the same order, less those that are zero; and where the panel holds
//! an infinity or a NaN, which a zero does not silence, no term is left out. Only a sum that has
//! underflowed to zero may differ, in its sign.

use std::mem::MaybeUninit;
use std::slice;

use super::lanes::Lanes;
use super::prefetch::Prefetcher;
use super::product::{MOST_STEP, Matrix, Panel, Product, pack};
use crate::Float;
use crate::kernel::Math;

/// The vectors in a row of the panel. More would hide the latency of a multiply-add better, but
/// push more of the panel out of the first-level cache.
pub(super) const VECTORS: usize = 6;
/// The rows that are written out together. Transposed, they fill whole cache lines.
pub(super) const ROWS: usize = 16;
/// The most rows of a block.
pub(super) const MOST_ROWS: usize = 17 * ROWS;

/// Computes a product, or writes its transpose if `transposed`.
///
/// # Safety
/// The product is valid, but for the shape of a transposed `out`, and has at most [`MOST_ROWS`]
/// rows. `STEP` is at least its step. The machine has the instructions of `V`.
#[inline(always)]
pub(super) unsafe fn multiply<V: Lanes, const STEP: usize>(p: Product<V::T>, transposed: bool) {
    let mut room = Panel::<V, VECTORS, STEP>::EMPTY;
    let mut lists = Lists { places: MaybeUninit::uninit(), lengths: [0; MOST_ROWS] };
    let (panel, width) = (room.rows(), VECTORS * V::LEN);
    // SAFETY: `i`, `j` and `k` stay within the product. `pack` fills the first `depth` rows of the
    // panel, and every place in a list is below `depth`.
    unsafe {
        let mut sums = [[V::splat(Float::ZERO); VECTORS]; ROWS];
        for k in (0..p.depth).step_by(p.step) {
            let (a, depth) = (p.a.from(0, k), p.step_at(k));
            lists.fill(a, p.rows, depth);
            for j in (0..p.columns).step_by(width) {
                let columns = width.min(p.columns - j);
                pack::<V, VECTORS>(p.b.from(k, j), depth, columns, panel.cast());
                let every_place = &EVERY_PLACE[..depth];
                // A row of zeros times the panel is NaN wherever a column is not finite.
                let zeros = Matrix { first: &V::T::ZERO, down: 0, across: 0 };
                let zero_row = [weighted_sum(zeros, every_place, panel)];
                let zeros_vanish =
                    !elements(&zero_row).iter().fold(false, |any, x| any | x.is_nan());
                for first in (0..p.rows).step_by(ROWS) {
                    let rows = ROWS.min(p.rows - first);
                    let (corner, [out_rows, out_columns]) = match transposed {
                        true => (j * p.out_down + first, [columns, rows]),
                        false => (first * p.out_down + j, [rows, columns]),
                    };
                    let out = p.out.add(corner);
                    let tile = Matrix { first: out.cast_const(), down: p.out_down, across: 1 };
                    let mut next_out = Prefetcher::new(tile, out_rows, out_columns, ROWS);
                    for (sum, i) in sums.iter_mut().zip(first..p.rows) {
                        next_out.fetch_share();
                        let places = if zeros_vanish { lists.get(i) } else { every_place };
                        *sum = weighted_sum(a.from(i, 0), places, panel);
                    }
                    let add = p.add || k > 0;
                    if transposed {
                        write_transposed(&sums, [rows, columns], out, p.out_down, add);
                    } else {
                        write::<V>(elements(&sums), width, [rows, columns], out, p.out_down, add);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn elements<V: Lanes>(rows: &[[V; VECTORS]]) -> &[V::T] {
    // SAFETY: a vector is laid out as the array of its elements.
    unsafe { slice::from_raw_parts(rows.as_ptr().cast(), rows.len() * VECTORS * V::LEN) }
}

/// `Σ weights[0, k] panel[k]`, over the `k` in `places`.
///
/// # Safety
/// Those weights and rows may be read, and the machine has the instructions of `V`.
#[inline(always)]
unsafe fn weighted_sum<V: Lanes>(
    weights: Matrix<V::T>,
    places: &[u8],
    panel: *const [V; VECTORS],
) -> [V; VECTORS] {
    // SAFETY: the caller vouches for all of it.
    unsafe {
        let mut sums = [V::splat(Float::ZERO); VECTORS];
        for &k in places {
            let weight = V::splat(*weights.from(0, k.into()).first);
            for (sum, &b) in sums.iter_mut().zip(&*panel.add(k.into())) {
                *sum = weight.mul_add(b, *sum);
            }
        }
        sums
    }
}

/// Writes or adds the first `rows` by `columns` of `sums`, whose rows are `width` long.
///
/// # Safety
/// Nothing else uses that much of `out`, and the machine has the instructions of `V`.
#[inline(always)]
unsafe fn write<V: Lanes>(
    sums: &[V::T],
    width: usize,
    [rows, columns]: [usize; 2],
    out: *mut V::T,
    out_down: usize,
    add: bool,
) {
    for (i, sums) in sums.chunks_exact(width).take(rows).enumerate() {
        // SAFETY: the row is below `rows`, and each element below `columns`, which is at most `width`.
        unsafe {
            let out = out.add(i * out_down);
            for j in (0..width).step_by(V::LEN) {
                if j + V::LEN <= columns {
                    let sum = V::load(sums.as_ptr().add(j));
                    (if add { V::load(out.add(j)).add(sum) } else { sum }).store(out.add(j));
                }
            }
            for (j, &sum) in sums.iter().enumerate().take(columns).skip(columns / V::LEN * V::LEN) {
                *out.add(j) = if add { *out.add(j) + sum } else { sum };
            }
        }
    }
}

/// As [`write`], to `columns` by `rows` of `out`.
#[inline(always)]
unsafe fn write_transposed<V: Lanes>(
    sums: &[[V; VECTORS]; ROWS],
    [rows, columns]: [usize; 2],
    out: *mut V::T,
    out_down: usize,
    add: bool,
) {
    let (mut room, width) = (MaybeUninit::<[[V; VECTORS]; ROWS]>::uninit(), VECTORS * V::LEN);
    let (from, to) = (sums.as_ptr().cast::<V::T>(), room.as_mut_ptr().cast::<V::T>());
    // SAFETY: the squares tile both arrays, so they fill the room. The caller vouches for the rest.
    unsafe {
        for j in (0..width).step_by(V::SQUARE) {
            for i in (0..ROWS).step_by(V::SQUARE) {
                V::transpose(from.add(i * width + j), width, to.add(j * ROWS + i), ROWS);
            }
        }
        write::<V>(elements(room.assume_init_ref()), ROWS, [columns, rows], out, out_down, add);
    }
}

/// The list of a row that has no zero.
static EVERY_PLACE: [u8; MOST_STEP] = {
    let (mut places, mut k) = ([0; MOST_STEP], 0);
    while k < MOST_STEP {
        places[k] = k as u8;
        k += 1;
    }
    places
};

/// For each byte, the places of its set bits, one to a byte from the lowest on.
static SET_BITS: [u64; 256] = {
    let (mut table, mut byte) = ([0; 256], 1usize);
    while byte < 256 {
        table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
        byte += 1;
    }
    table
};

/// For each row of one step of the left factor, the places where it is not zero.
struct Lists {
    places: MaybeUninit<[[u8; MOST_STEP]; MOST_ROWS]>,
    lengths: [usize; MOST_ROWS],
}

impl Lists {
    /// Eight elements at a time become the bits of a byte, which a table turns into places. No
    /// branch depends on the data.
    ///
    /// # Safety
    /// `rows` by `depth` of `a` may be read, and `depth` is at most [`MOST_STEP`].
    #[inline(always)]
    unsafe fn fill<T: Float>(&mut self, a: Matrix<T>, rows: usize, depth: usize) {
        let lists = self.places.as_mut_ptr().cast::<[u8; MOST_STEP]>();
        let append = |i: usize, length: &mut usize, k: usize, bits: u8| {
            let places = SET_BITS[usize::from(bits)] + k as u64 * 0x0101_0101_0101_0101;
            // SAFETY: `k` is a multiple of 8 below `MOST_STEP`, and a list has at most `k` places
            // before it, so the list has room for 8 more.
            unsafe {
                lists.add(i).cast::<u8>().add(*length).cast::<[u8; 8]>().write(places.to_le_bytes())
            };
            *length += bits.count_ones() as usize;
        };
        let lengths = &mut self.lengths[..rows];
        if a.across == 1 {
            let mut flags = [0; MOST_STEP];
            for (i, length) in lengths.iter_mut().enumerate() {
                // SAFETY: the caller vouches for the row.
                let row = unsafe { slice::from_raw_parts(a.from(i, 0).first, depth) };
                flags.iter_mut().zip(row).for_each(|(flag, &x)| *flag = u8::from(x != T::ZERO));
                let mut count = 0;
                for (group, &flags) in flags.as_chunks().0[..depth.div_ceil(8)].iter().enumerate() {
                    // The product gathers the lowest bit of each byte in its highest byte.
                    let bits = u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
                    append(i, &mut count, 8 * group, bits as u8);
                }
                *length = count;
            }
        } else {
            lengths.fill(0);
            for k in (0..depth).step_by(8) {
                let mut bytes = [0u32; MOST_ROWS];
                for bit in 0..8.min(depth - k) {
                    // SAFETY: the caller vouches for the column, whose stride is 1.
                    let column = unsafe { slice::from_raw_parts(a.from(0, k + bit).first, rows) };
                    for (bits, &x) in bytes.iter_mut().zip(column) {
                        *bits |= u32::from(x != T::ZERO) << bit;
                    }
                }
                for (i, (length, &bits)) in lengths.iter_mut().zip(&bytes).enumerate() {
                    append(i, length, k, bits as u8);
                }
            }
        }
    }

    #[inline(always)]
    fn get(&self, row: usize) -> &[u8] {
        let length = self.lengths[row];
        // SAFETY: the row exists, and `fill` has written as many places as its length says.
        unsafe {
            slice::from_raw_parts(self.places.as_ptr().cast::<u8>().add(row * MOST_STEP), length)
        }
    }
}
