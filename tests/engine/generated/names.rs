//! Sites whose names look alike draw independently. A sum over outcomes assumes that, so only real draws
//! can show it.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use stochgrad::prelude::*;

use super::share_of;

const BITS: usize = 256;

/// A way to flip a fair coin.
#[derive(Clone, Copy, Debug)]
enum Coin {
    OneHot,
    Index,
    Bernoulli,
    Normal,
}

impl Coin {
    fn flip(self, t: &Tape, name: &str) -> Vec<u64> {
        let even = t.constant([0.0, 0.0]);
        let heads = match self {
            Self::OneHot => {
                t.sample(name, OneHotCategorical::logits(even).iid(&[BITS])).slice(1, ..1)
            }
            Self::Index => t.sample(name, Categorical::logits(even).iid(&[BITS])),
            Self::Bernoulli => t.sample(name, Bernoulli::probs(0.5).iid(&[BITS])),
            Self::Normal => t.sample(name, Normal::new(0.0, 1.0).iid(&[BITS])),
        };
        let word = |flips: &[f64]| flips.iter().fold(0, |word, &x| word << 1 | u64::from(x > 0.0));
        heads.peek().unwrap().as_slice().chunks(64).map(word).collect()
    }
}

/// By name, a coin and how often it is drawn. The stem is drawn past the codes of `/` and of the digits,
/// and each other name is the stem and a little more.
fn sites() -> impl Strategy<Value = BTreeMap<String, (Coin, usize)>> {
    use Coin::*;
    let coin = || select(vec![OneHot, OneHot, Index, Bernoulli, Normal]);
    let ends =
        vec!["0", "1", "2", "00", "01", "10", "/", "/0", "/1", ".0", "0/0", "[0]", " ", "\0"];
    let others = prop::collection::vec((select(ends), coin(), 1..4usize), 2..8);
    let stem = (select(vec!["z", "z0", "z/", "x.z"]), coin(), 48..64usize);
    (stem, others).prop_map(|((stem, coin, count), others)| {
        let named = |(end, coin, count)| (format!("{stem}{end}"), (coin, count));
        others.into_iter().chain([("", coin, count)]).map(named).collect()
    })
}

#[test]
fn no_two_draws_under_names_that_look_alike_are_correlated() {
    share_of(60, (sites(), any::<u64>()), |(sites, seed)| {
        let (mut t, mut draws) = (Tape::new(*seed), Vec::new());
        for replicate in 0..2 {
            for (name, &(coin, count)) in sites {
                draws.extend((0..count).map(|i| ((replicate, name, i), coin.flip(&t, name))));
            }
            t.reset();
        }
        let (mut squares, mut pairs) = (0.0, 0.0f64);
        for (place, (first, a)) in draws.iter().enumerate() {
            for (second, b) in &draws[..place] {
                let unlike: u32 = a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones()).sum();
                let z = (2.0 * f64::from(unlike) - BITS as f64) / (BITS as f64).sqrt();
                // Shared noise gives 16 standard errors, and chance gives 7.5 once in 10¹³ pairs.
                prop_assert!(z.abs() < 7.5, "{first:?} and {second:?}: {z} standard errors");
                (squares, pairs) = (squares + z * z, pairs + 1.0);
            }
        }
        // Weak ties between many pairs would raise the mean square, which is 1 with a variance of 2.
        prop_assert!((squares / pairs - 1.0).abs() < 6.0 * (2.0 / pairs).sqrt());
        Ok(true)
    });
}
