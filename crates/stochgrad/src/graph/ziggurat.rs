//! Normal numbers by the ziggurat of Marsaglia and Tsang (2000).
//!
//! It is `rand_distr`'s sampler up to rounding. That one cannot be split: here the first try, which
//! succeeds 98.5 times in 100, has no branch, so a whole block can take it in vector registers.

use std::sync::LazyLock;

use stochgrad_tensor::kernel::Math;

const LAYERS: usize = 256;
/// Where the tail starts, and the area of each layer under `exp(-x²/2)`.
const TAIL: f64 = 3.654_152_885_361_009;
const AREA: f64 = 0.004_928_673_233_974_655;

/// Layer `i` is `widths[i]` wide, and reaches from `heights[i]` up to `heights[i + 1]`.
pub(super) struct Ziggurat {
    widths: [f64; LAYERS + 1],
    heights: [f64; LAYERS + 1],
}

pub(super) static ZIGGURAT: LazyLock<Ziggurat> = LazyLock::new(|| {
    let mut widths = [0.0; LAYERS + 1];
    (widths[0], widths[1]) = (AREA / density(TAIL), TAIL);
    for i in 1..LAYERS - 1 {
        widths[i + 1] = (-2.0 * Math::ln(AREA / widths[i] + density(widths[i]))).sqrt();
    }
    Ziggurat { widths, heights: widths.map(density) }
});

fn density(x: f64) -> f64 {
    Math::exp(-0.5 * x * x)
}

/// The midpoint of one of 2⁵² equal cells of (0, 1).
#[inline(always)]
pub(super) fn open_unit(bits: u64) -> f64 {
    f64::from_bits(1f64.to_bits() | bits >> 12) - (1.0 - f64::EPSILON / 2.0)
}

impl Ziggurat {
    /// A point of a random layer, and whether it is sure to lie under the curve.
    #[inline(always)]
    pub fn attempt(&self, bits: u64) -> (f64, bool) {
        let layer = bits as usize % LAYERS;
        let x = (f64::from_bits(2f64.to_bits() | bits >> 12) - 3.0) * self.widths[layer];
        (x, x.abs() < self.widths[layer + 1])
    }

    #[inline(always)]
    pub fn sample(&self, mut word: impl FnMut() -> u64) -> f64 {
        loop {
            let bits = word();
            let (layer, (x, is_sure)) = (bits as usize % LAYERS, self.attempt(bits));
            if is_sure {
                return x;
            }
            if layer == 0 {
                return tail(&mut word).copysign(x);
            }
            let (low, high) = (self.heights[layer], self.heights[layer + 1]);
            if high + (low - high) * open_unit(word()) < density(x) {
                return x;
            }
        }
    }
}

#[inline(always)]
fn tail(mut word: impl FnMut() -> u64) -> f64 {
    loop {
        let mut exponential = || -Math::ln(open_unit(word()));
        let excess = exponential() / TAIL;
        if 2.0 * exponential() >= excess * excess {
            return TAIL + excess;
        }
    }
}
