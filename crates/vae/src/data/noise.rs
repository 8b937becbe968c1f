//! Seeded randomness that is the same on every platform.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

/// The "epoch" whose shuffle picks the held-out rows. Training never reaches it.
pub(super) const SPLIT: u64 = u64::MAX;
/// `2⁶⁴ / φ`, the step of SplitMix64's counter.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The indices `0..count` in an order that depends only on `seed` and `epoch`, so a resumed run
/// needs no stored generator.
pub fn shuffled(count: usize, seed: u64, epoch: u64) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(word(word(seed, 0), epoch)));
    order
}

/// The key of the bits that binarize one row, or hide some of its cells, in one epoch.
pub(crate) fn row_key(seed: u64, epoch: u64, row: usize) -> u64 {
    word(word(word(seed, 1), epoch), row as u64)
}

/// Fills `out` with uniform 16-bit integers, four from each word of `key`'s stream.
pub(super) fn fill_uniform(key: u64, out: &mut [[u16; 4]]) {
    let mut counter = key;
    for four in out {
        // Wang Yi's wyrand: one wide multiplication a word, with no chain between words.
        counter = counter.wrapping_add(0xa076_1d64_78bd_642f);
        let product = u128::from(counter) * u128::from(counter ^ 0xe703_7ed1_a0b4_28db);
        let bits = (product >> 64) as u64 ^ product as u64;
        *four = [0, 16, 32, 48].map(|shift| (bits >> shift) as u16);
    }
}

/// Word number `counter` of the SplitMix64 stream that starts at `key`.
fn word(key: u64, counter: u64) -> u64 {
    let z = key.wrapping_add(counter.wrapping_add(1).wrapping_mul(GOLDEN));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
