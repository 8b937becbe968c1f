//! Densities and divergences where a careless formula gives NaN, overflows or cancels. The expected
//! values are exact, or from mpmath at 50 digits.

use stochgrad::prelude::*;
use stochgrad_tests::{assert_relative, assert_within};

use crate::{INF, numbers, value_and_slopes};

const DOUBLE: f64 = 1e-9;
const SINGLE: f64 = 1e-4;

#[test]
fn a_masked_class_adds_no_entropy_and_gets_no_gradient() {
    for weight in [1.0, 3.0] {
        let found = value_and_slopes::<f64>([0.0, 1.0, -INF], |t, l| {
            weight * t.entropy(Categorical::logits(l))
        });
        let want =
            [0.582_203_108_888_218, 0.196_611_933_241_481_85, -0.196_611_933_241_481_85, 0.0];
        assert_relative(&found, &want.map(|x| weight * x), DOUBLE);
    }
}

#[test]
fn a_class_that_both_sides_mask_adds_no_divergence() {
    let found = value_and_slopes::<f64>([0.0, 1.0, -INF], |t, l| {
        t.kl(Categorical::logits(l), Categorical::logits(t.constant([1.0, 0.0, -INF])))
    });
    assert_relative(
        &found,
        &[0.462_117_157_260_009_76, -0.393_223_866_482_963_7, 0.393_223_866_482_963_7, 0.0],
        DOUBLE,
    );
}

#[test]
fn a_sure_outcome_scores_zero_and_an_impossible_one_minus_infinity() {
    let sure = value_and_slopes::<f64>(INF, |t, l| Bernoulli::logits(l).log_prob(t.constant(1.0)));
    assert_eq!(sure, [0.0, 0.0]);
    let t = Tape::new(0);
    let never = [
        Bernoulli::probs(0.0),
        Binomial::probs(3, 0.0),
        Binomial::logits(3, -INF),
        Poisson::new(0.0),
        Geometric::probs(1.0),
        NegativeBinomial::probs(2.0, 1.0),
        Categorical::probs(t.constant([1.0, 0.0])),
    ];
    for dist in never {
        assert_eq!(numbers(dist.log_prob(t.constant([1.0, 0.0]))), [-INF, 0.0], "{dist:?}");
        assert_eq!(numbers(t.sample("x", dist.iid(&[100]))), [0.0; 100], "{dist:?}");
    }
}

#[test]
fn a_density_at_the_edge_of_its_support_is_its_limit() {
    let t = Tape::new(0);
    let cases = [
        (Gamma::new(1.0, 2.0), 2f64.ln()),
        (Gamma::new(2.0, 2.0), -INF),
        (Gamma::new(0.5, 2.0), INF),
        (Beta::new(1.0, 3.0), 3f64.ln()),
        (Beta::new(2.0, 3.0), -INF),
        (Weibull::new(0.5, 1.0), 2f64.ln()),
        (LogNormal::new(0.0, 1.0), -INF),
        (Normal::new(0.0, 1.0).sigmoid(), -INF),
    ];
    for (dist, limit) in cases {
        assert_relative(&numbers(dist.log_prob(t.constant([0.0, -1.0]))), &[limit, -INF], DOUBLE);
    }
}

#[test]
fn a_logit_of_zero_is_no_kink() {
    let binomial =
        value_and_slopes::<f64>(0.0, |t, l| Binomial::logits(10, l).log_prob(t.constant(3.0)));
    assert_relative(&binomial, &[-2.143_980_062_817_407, -2.0], DOUBLE);
    let grey = value_and_slopes::<f64>(0.0, |t, l| {
        ContinuousBernoulli::logits(l).log_prob(t.constant(0.25))
    });
    assert_eq!(grey, [0.0, -0.25]);
}

#[test]
fn large_logits_do_not_saturate_a_mass() {
    let found = value_and_slopes::<f32>(20.0, |t, l| {
        Bernoulli::probs(l.sigmoid()).log_prob(t.constant(0.0))
    });
    assert_relative(&found, &[-20.000_000_002_061_154, -0.999_999_997_938_846_4], SINGLE);
    let found =
        value_and_slopes::<f32>(100.0, |t, l| Binomial::logits(5, l).log_prob(t.constant(4.0)));
    assert_relative(&found, &[-98.390_562_087_565_9, -1.0], SINGLE);
    let found = value_and_slopes::<f32>(-6.0, |_, x| Gumbel::new(0.0, 1.0).log_prob(x));
    assert_relative(&found, &[-397.428_793_492_735_1, 402.428_793_492_735_1], SINGLE);
}

#[test]
fn the_unlikely_outcome_of_a_large_logit_scores_minus_that_logit() {
    fn sweep<T: Float>() {
        for size in [20.0, 40.0, 90.0, 110.0, 750.0, 1e4] {
            for (sign, unlikely) in [(1.0, 0.0), (-1.0, 1.0)] {
                let families: [crate::Family<T>; 3] = [
                    |p| Bernoulli::logits(p[0]),
                    |p| Binomial::logits(1, p[0]),
                    |p| Categorical::logits(p[0] * p[0].constant([0.0, 1.0])),
                ];
                for family in families {
                    let found = value_and_slopes::<T>(sign * size, |t, l| {
                        family(&[l]).log_prob(t.constant(unlikely))
                    });
                    assert_relative(&found, &[-size, -sign], 1e-6);
                }
            }
        }
    }
    sweep::<f32>();
    sweep::<f64>();
}

#[test]
fn large_logits_do_not_saturate_a_divergence() {
    let sure_q =
        value_and_slopes::<f32>(25.0, |t, l| t.kl(Bernoulli::logits(l), Bernoulli::logits(0.0)));
    assert_within(sure_q[0], 0.693_147_180_198_858_8, 1e-6);
    assert_within(sure_q[1], 3.471_985_966_144_568e-10, 1e-6);
    let sure_p =
        value_and_slopes::<f32>(20.0, |t, l| t.kl(Bernoulli::logits(0.0), Bernoulli::logits(l)));
    assert_relative(&sure_p, &[9.306_852_821_501_208, 0.499_999_997_938_846_4], SINGLE);

    let t = Tape::<f32>::seeded(0);
    let [even, far] = [[0.0, 0.0], [0.0, -120.0]].map(|l| Categorical::logits(t.constant(l)));
    assert_relative(&numbers(t.kl(even, far)), &[59.306_852_819_44], SINGLE);
    let grey = t.kl(ContinuousBernoulli::logits(-300.0), ContinuousBernoulli::logits(25.0));
    assert_relative(&numbers(grey), &[26.401_573_316_440_78], SINGLE);
}

#[test]
fn large_counts_and_degrees_of_freedom_do_not_cancel() {
    let t = Tape::<f32>::seeded(0);
    let binomial = Binomial::logits(4_000_000, -7.0).log_prob(t.constant(3700.0));
    assert_relative(&numbers(binomial), &[-5.451_899_695_745_702], SINGLE);
    let t = Tape::new(0);
    let waiting = NegativeBinomial::logits(1e15, 33.0).log_prob(t.constant(5.0));
    assert_relative(&numbers(waiting), &[-1.752_495_913_332_019_5], DOUBLE);
    let student = StudentT::new(1e15, 0.0, 1.0).log_prob(t.constant(1.0));
    assert_relative(&numbers(student), &[-1.418_938_533_204_673_2], DOUBLE);
}

#[test]
fn a_normal_truncated_far_in_either_tail_keeps_its_density() {
    for (low, sign) in [(40.0, 1.0), (-41.0, -1.0)] {
        let found = value_and_slopes::<f64>(0.0, |t, loc| {
            TruncatedNormal::new(loc, 1.0, low, low + 1.0).log_prob(t.constant(low + 0.5))
        });
        assert_relative(&found, &[-16.435_496_519_450_885, sign * 0.475_031_152_792_736_3], DOUBLE);
    }
}

#[test]
fn a_sharp_or_flat_von_mises_keeps_its_density() {
    let sharp =
        value_and_slopes::<f64>(1000.0, |t, k| VonMises::new(0.0, k).log_prob(t.constant(0.0)));
    assert_relative(&sharp, &[2.534_814_043_721_19, 5.001_251_251_957_198e-4], DOUBLE);
    let flat = value_and_slopes::<f32>(0.5f64.powi(20), |t, k| {
        VonMises::new(0.0, k).log_prob(t.constant(0.0))
    });
    assert_relative(&flat, &[-1.837_876_112_735_256_5, 0.999_999_523_162_841_8], SINGLE);
}

#[test]
fn the_divergence_of_close_normals_keeps_its_digits() {
    let t = Tape::<f32>::seeded(0);
    let kl = t.kl(Normal::new(0.0, t.constant([1.0 + 0.5f64.powi(13)])), Normal::new(0.0, 1.0));
    assert_within(numbers(kl)[0], 1.490_055_491_955_220_5e-8, 1e-10);
}

#[test]
fn a_grey_pixel_has_a_continuous_bernoulli_density() {
    let t = Tape::<f32>::seeded(0);
    let log_prob = ContinuousBernoulli::logits(2.0).log_prob(t.constant(0.25));
    assert_relative(&numbers(log_prob), &[-0.661_439_361_571_195_6], SINGLE);
}

#[test]
fn the_moments_of_a_half_normal_have_their_curvature() -> Result<()> {
    for (low, high) in [(0.0, INF), (-INF, 0.0)] {
        let t = Tape::new(0);
        let half = TruncatedNormal::new(0.0, t.param("scale", 2.0), low, high);
        // scale² (1 - 2/π) + ln scale, and a constant.
        t.cost(t.variance(half) + t.entropy(half));
        let curvature = 2.0 - 4.0 / std::f64::consts::PI - 0.25;
        assert_relative(&t.hessian()?.get("scale", "scale")?.to_vec(), &[curvature], DOUBLE);
    }
    Ok(())
}
