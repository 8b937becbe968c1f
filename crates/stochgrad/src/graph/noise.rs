//! Counter-based noise. Each element of each draw has its own stream, keyed by the seed, the
//! replicate, the site's name, its occurrence and the element's index. So a draw does not depend on
//! threads, on estimators, or on how many bits any other element used.

use std::convert::Infallible;
use std::sync::Arc;

use rand::TryRng;
use rand_distr::Distribution;
use smallvec::SmallVec;
use stochgrad_tensor::{Float, Result, Tensor, kernel};

use super::ziggurat::{ZIGGURAT, open_unit};
use super::{Precision, Value};

/// Steps between elements, and between the words of one element: odd, and far from any simple ratio.
const ELEMENT_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const WORD_STEP: u64 = 0xd1b5_4a32_d192_ed03;

/// The output function of SplitMix64 (Steele, Lea and Flood 2014): a bijection that scatters bits.
#[inline(always)]
fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Names a family of streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key(pub(super) u64);

impl Key {
    pub fn of_name(name: &str) -> Self {
        name.bytes().fold(Self(WORD_STEP), |key, byte| key.child(byte.into()))
    }

    pub fn of_seed(seed: u64) -> Self {
        Self(mix(seed))
    }

    /// The `index`-th family below this one.
    #[inline(always)]
    pub fn child(self, index: u64) -> Self {
        Self(mix(self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(ELEMENT_STEP))))
    }

    /// The family beneath one call for noise, whose children are calls again. Keys are paths of
    /// indices, so without a step that no byte, occurrence or call can be, its calls would be those
    /// of a name one byte longer.
    pub fn nested(self) -> Self {
        self.child(1 << 63)
    }

    /// The family that belongs to both a replicate and a site.
    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        Self(mix(self.0 ^ other.0))
    }

    #[inline(always)]
    pub fn stream(self, element: usize, mirrored: bool) -> Rng {
        let counter = self.0.wrapping_add((element as u64).wrapping_mul(ELEMENT_STEP));
        Rng { words: Words(counter), mirrored }
    }

    /// The streams from that of `first` on. It only adds: vectors are slow to multiply 64 bits.
    #[inline(always)]
    fn streams(self, first: usize, mirrored: bool) -> impl Iterator<Item = Rng> {
        let mut next = self.stream(first, mirrored).words.0;
        std::iter::repeat_with(move || {
            let words = Words(next);
            next = next.wrapping_add(ELEMENT_STEP);
            Rng { words, mirrored }
        })
    }
}

#[derive(Debug)]
struct Words(u64);

impl Words {
    #[inline(always)]
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(WORD_STEP);
        mix(self.0)
    }
}

impl TryRng for Words {
    type Error = Infallible;

    #[inline(always)]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.next() >> 32) as u32)
    }

    #[inline(always)]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.next())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

/// The stream of random numbers that belongs to one element of one draw.
#[derive(Debug)]
pub struct Rng {
    words: Words,
    mirrored: bool,
}

impl Rng {
    /// A uniform number, never 0 and never 1.
    #[inline(always)]
    pub fn uniform(&mut self) -> f64 {
        let bits = self.words.next();
        open_unit(if self.mirrored { !bits } else { bits })
    }

    /// A uniform number that stays below 1 in this precision.
    #[inline(always)]
    pub(crate) fn uniform_in(&mut self, precision: Precision) -> f64 {
        below_one(self.uniform(), precision)
    }

    /// A standard normal number.
    #[inline(always)]
    pub fn normal(&mut self) -> f64 {
        let x = ZIGGURAT.sample(|| self.words.next());
        if self.mirrored { -x } else { x }
    }

    /// Sixty-four random bits, for instance to seed a simulator's own generator.
    pub fn bits(&mut self) -> u64 {
        self.words.next()
    }

    #[inline(always)]
    pub(crate) fn sample<X>(&mut self, distribution: impl Distribution<X>) -> X {
        distribution.sample(&mut self.words)
    }
}

/// Keeps a uniform number below 1 once it is rounded to `f32`.
#[inline(always)]
fn below_one(u: f64, precision: Precision) -> f64 {
    const TOP: f64 = 1.0 - f32::EPSILON as f64 / 2.0;
    if precision == Precision::Double || u < TOP { u } else { TOP }
}

/// Draws one number, given one element of each parameter.
type Sampler = dyn Fn(&[f64], &mut Rng) -> f64 + Send + Sync;

#[derive(Clone)]
pub(crate) enum Generator {
    Normal,
    Uniform,
    Function(fn(&[f64], &mut Rng) -> f64),
    Closure(Arc<Sampler>),
}

impl Generator {
    #[inline(always)]
    pub fn number(&self, rng: &mut Rng, parameters: &[f64], precision: Precision) -> f64 {
        match self {
            Self::Normal => rng.normal(),
            Self::Uniform => rng.uniform_in(precision),
            Self::Function(sampler) => sampler(parameters, rng),
            Self::Closure(sampler) => sampler(parameters, rng),
        }
    }
}

/// A node of noise, which any replicate can draw.
#[derive(Clone)]
pub(crate) struct Random {
    pub generator: Generator,
    pub key: Key,
    pub mirrored: bool,
}

impl Random {
    /// The draw of a scalar.
    #[inline(always)]
    pub fn number(&self, replicate: Key, parameters: &[f64], precision: Precision) -> f64 {
        let mut rng = replicate.join(self.key).stream(0, self.mirrored);
        precision.round(self.generator.number(&mut rng, parameters, precision))
    }

    pub fn draw(
        &self,
        replicate: Key,
        shape: &[usize],
        inputs: &[Value],
        precision: Precision,
    ) -> Result<Value> {
        if shape.is_empty() && inputs.is_empty() {
            return Ok(Value::scalar(self.number(replicate, &[], precision)));
        }
        let parameters: Option<SmallVec<[f64; 4]>> = inputs.iter().map(Value::as_number).collect();
        match (parameters.filter(|_| shape.is_empty()), precision) {
            (Some(parameters), _) => {
                Ok(Value::scalar(self.number(replicate, &parameters, precision)))
            }
            (None, Precision::Single) => self.fill::<f32>(replicate.join(self.key), shape, inputs),
            (None, Precision::Double) => self.fill::<f64>(replicate.join(self.key), shape, inputs),
        }
    }

    /// Draws without parameters for several replicates, which lie along the last axis of `shape`.
    pub fn draw_lanes(&self, replicates: &[Key], shape: &[usize]) -> Result<Value> {
        let mut out = kernel::scratch(shape)?;
        for (element, row) in out.as_mut_slice().chunks_mut(replicates.len()).enumerate() {
            let stream = |replicate: &Key| replicate.join(self.key).stream(element, self.mirrored);
            self.fill_from(replicates.iter().map(stream), row, &[]);
        }
        Ok(Value::Double(out))
    }

    fn fill<T: Float>(&self, key: Key, shape: &[usize], inputs: &[Value]) -> Result<Value> {
        let tensors: SmallVec<[Tensor<T>; 4]> = inputs.iter().map(|input| input.tensor()).collect();
        let tensors: SmallVec<[&Tensor<T>; 4]> = tensors.iter().collect();
        let nanos = if inputs.is_empty() { 2.0 } else { 30.0 };
        let block = |first: usize, out: &mut [T], inputs: &[&[T]]| {
            self.fill_from(key.streams(first, self.mirrored), out, inputs);
        };
        kernel::map(shape, &tensors, nanos, &block).map(Value::of)
    }

    /// Fills each element of `out` from the next of the `streams`.
    #[inline(always)]
    fn fill_from<T: Float>(
        &self,
        streams: impl Iterator<Item = Rng>,
        out: &mut [T],
        inputs: &[&[T]],
    ) {
        match &self.generator {
            Generator::Uniform => kernel::vectorized(
                #[inline(always)]
                || {
                    for (out, mut rng) in out.iter_mut().zip(streams) {
                        *out = T::from_f64(rng.uniform_in(Precision::of::<T>()));
                    }
                },
            ),
            Generator::Normal => fill_normal(streams, self.mirrored, out),
            sampler => {
                let mut parameters: SmallVec<[f64; 4]> = inputs.iter().map(|_| 0.0).collect();
                for (i, (out, mut rng)) in out.iter_mut().zip(streams).enumerate() {
                    for (parameter, input) in parameters.iter_mut().zip(inputs) {
                        *parameter = input[i].to_f64();
                    }
                    *out = T::from_f64(sampler.number(&mut rng, &parameters, Precision::Double));
                }
            }
        }
    }
}

/// All elements take the ziggurat's first try together, in passes that are short enough to overlap
/// many elements. The few that fail start over, one by one.
#[inline(always)]
fn fill_normal<T: Float>(mut streams: impl Iterator<Item = Rng>, mirrored: bool, out: &mut [T]) {
    const BATCH: usize = u64::BITS as usize;
    let (ziggurat, sign) = (&*ZIGGURAT, if mirrored { -1.0 } else { 1.0 });
    kernel::vectorized(
        #[inline(always)]
        move || {
            let (mut counters, mut words) = ([0; BATCH], [0; BATCH]);
            for out in out.chunks_mut(BATCH) {
                for (counter, rng) in counters[..out.len()].iter_mut().zip(&mut streams) {
                    *counter = rng.words.0;
                }
                for (word, &counter) in words.iter_mut().zip(&counters[..out.len()]) {
                    *word = Words(counter).next();
                }
                let mut failed = 0u64;
                for (i, (out, &word)) in out.iter_mut().zip(&words).enumerate() {
                    let (x, is_sure) = ziggurat.attempt(word);
                    *out = T::from_f64(sign * x);
                    failed |= u64::from(!is_sure) << i;
                }
                while failed != 0 {
                    let i = failed.trailing_zeros() as usize;
                    out[i] = T::from_f64(Rng { words: Words(counters[i]), mirrored }.normal());
                    failed &= failed - 1;
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_bits_give_finite_gumbel_noise_in_both_widths() {
        for bits in [0, u64::MAX] {
            let u = open_unit(bits);
            assert!((-(-u.ln()).ln()).is_finite());
            assert!((-(-(below_one(u, Precision::Single) as f32).ln()).ln()).is_finite());
        }
    }

    #[test]
    fn a_block_of_normals_is_what_rand_distr_makes_of_the_same_bits() {
        let (key, mut block) = (Key::of_seed(1), vec![0.0; 100_003]);
        fill_normal(key.streams(0, false), false, &mut block);
        for (i, &x) in block.iter().enumerate() {
            let expected: f64 = key.stream(i, false).sample(rand_distr::StandardNormal);
            assert!((x - expected).abs() < 1e-9, "{x}; expected {expected}");
            assert_eq!(x, -key.stream(i, true).normal());
        }
        assert!(block.iter().any(|&x| x > 3.7) && block.iter().any(|&x| x < -3.7));
    }

    /// A name, an occurrence and a call are one path of small numbers, and so is a longer name.
    #[test]
    fn no_two_calls_for_noise_share_a_stream() {
        let bytes = ["\0", "\u{1}", "0", "1"];
        let mut names = vec![String::new(), "z".to_owned()];
        for shorter in 0..2 * (1 + 4 + 16 + 64) {
            names.extend(bytes.map(|byte| format!("{}{byte}", names[shorter])));
        }
        let mut keys = Vec::new();
        for (name, occurrence) in names.iter().flat_map(|name| (0..50).map(move |n| (name, n))) {
            for call in (0..3).map(|call| Key::of_name(name).child(occurrence).child(call)) {
                let nested = (0..3).map(|index| call.nested().child(index));
                let deeper = nested.clone().flat_map(|key| [0, 1].map(|i| key.nested().child(i)));
                keys.extend([call].into_iter().chain(nested).chain(deeper).map(|key| key.0));
            }
        }
        let count = keys.len();
        keys.sort_unstable();
        keys.dedup();
        assert!(count > 1_000_000 && keys.len() == count, "{} of {count} differ", keys.len());
    }

    #[test]
    fn mirrored_uniforms_sum_to_one() {
        let key = Key::of_seed(3);
        assert_eq!(key.stream(5, false).uniform() + key.stream(5, true).uniform(), 1.0);
    }
}
