//! Samplers at extreme parameters, draws that round onto an edge, and draws pinned to a seed.

use std::sync::mpsc;
use std::time::Duration;

use stochgrad::Dist;
use stochgrad::prelude::*;
use stochgrad_tests::{assert_relative, assert_within};

use crate::{Family, mean, numbers, value_and_slopes};

const N: usize = 20_000;

/// The mean of `f` over `N` draws.
fn mean_of<'t, T: Float>(t: &'t Tape<T>, dist: Dist<'t, T>, f: impl Fn(f64) -> f64) -> f64 {
    mean(&numbers(t.sample("x", dist.iid(&[N]))).into_iter().map(f).collect::<Vec<_>>())
}

fn own_log_probs<'t>(t: &'t Tape<f32>, dist: Dist<'t, f32>) -> Vec<f64> {
    numbers(dist.log_prob(t.sample("x", dist.iid(&[N]))))
}

#[test]
fn a_dirichlet_of_tiny_concentrations_lies_near_a_corner() {
    let t = Tape::new(0);
    let share = 3.0 * mean_of(&t, Dirichlet::new(t.constant([0.001; 3])), |x| f64::from(x > 0.99));
    assert_within(share, 0.990_855_054_347_941_5, 0.004);
    let found = value_and_slopes::<f32>([1e-37, 2.0, 3.0], |t, alpha| {
        t.sample("x", Dirichlet::new(alpha)).square()
    });
    assert!(found.iter().all(|x| x.is_finite()), "{found:?}");
}

#[test]
fn the_logarithm_of_a_gamma_draw_survives_underflow() {
    let found = value_and_slopes::<f64>(0.001, |t, shape| {
        t.sample("x", Gamma::new(shape, 1.0).iid(&[N])).ln().mean()
    });
    assert_within(found[0] / 1e3, -1.000_575_571_931_810_3, 0.04);
    assert_within(found[1] / 1e6, 1.000_001_642_533_196, 0.04);
}

#[test]
fn continuous_samplers_keep_their_law_at_extremes() {
    let (single, double) = (Tape::<f32>::seeded(0), Tape::new(0));
    assert_within(mean_of(&single, VonMises::new(0.0, 1e-9), f64::cos), 5e-10, 0.025);
    assert_within(mean_of(&double, VonMises::new(0.0, 1e18), |x| 1e18 * x * x), 1.0, 0.05);
    let far = TruncatedNormal::new(0.0, 1.0, 10.0, 11.0);
    assert_within(mean_of(&single, far, |x| x), 10.098_068_374_933_02, 0.004);
}

#[test]
fn discrete_samplers_keep_their_law_at_extremes() {
    assert_within(mean_of(&Tape::<f32>::seeded(0), Poisson::new(1000.0), |x| x), 1000.0, 1.2);
    let t = Tape::new(0);
    assert_within(mean_of(&t, Poisson::new(1e16), |x| (x - 1e16).powi(2) / 1e16), 1.0, 0.05);
    assert_within(mean_of(&t, Geometric::probs(5e-17), |x| 5e-17 * x), 1.0, 0.04);
    assert_within(mean_of(&t, Binomial::probs(1 << 32, 1e-10), |x| x), 0.429_496_729_6, 0.025);
}

#[test]
fn a_draw_that_rounds_onto_an_edge_keeps_its_log_prob() {
    let t = Tape::seeded(0);
    assert_within(
        mean(&own_log_probs(&t, RelaxedBernoulli::logits(0.05, -4.0))),
        75.733_177_730_118_68,
        1.2,
    );
    assert_within(
        mean(&own_log_probs(&t, Normal::new(10.0, 1.0).tanh())),
        17.194_767_136_135_383,
        0.08,
    );
    let relaxed = own_log_probs(&t, RelaxedCategorical::logits(0.05, t.constant([0.0; 10])));
    assert!(relaxed.iter().all(|x| x.is_finite()));
    assert_eq!(own_log_probs(&t, Uniform::new(10_000.0, 10_001.0)), [0.0; N]);
}

#[test]
fn no_sampler_hangs_or_gives_nan_at_the_ends_of_its_domain() {
    const FAMILIES: [Family; 13] = [
        |p| Gamma::new(p[0], p[1]),
        |p| Beta::new(p[0], p[1]),
        |p| Weibull::new(p[0], p[1]),
        |p| StudentT::new(p[0], 0.0, p[1]),
        |p| VonMises::new(p[0], p[1]),
        |p| VonMises::wrapped(p[0], p[1]),
        |p| TruncatedNormal::new(0.0, p[0], p[1], crate::INF),
        |p| Dirichlet::new(p[0] * p[0].constant([1.0, 1.0])),
        |p| ContinuousBernoulli::logits(p[0] - p[1]),
        |p| Poisson::new(p[0]),
        |p| Geometric::logits(p[0].ln() - p[1].ln()),
        |p| NegativeBinomial::logits(p[0], p[1].ln()),
        |p| Binomial::logits(1 << 53, p[0].ln() - p[1].ln()),
    ];
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let values = [5e-324, 1e-300, 1e-17, 1e-8, 1.0, 1e8, 1e19, 1e300, f64::MAX];
        let mut faults = Vec::new();
        for (family, a) in FAMILIES.into_iter().flat_map(|family| values.map(|a| (family, a))) {
            for b in values {
                let t = Tape::new(0);
                let dist = family(&[t.constant(a), t.constant(b)]);
                if numbers(t.sample("x", dist.iid(&[200]))).iter().any(|x| x.is_nan()) {
                    faults
                        .push(format!("{} at {a:e}, {b:e}", t.draws().unwrap()[0].distribution()));
                }
            }
        }
        sender.send(faults)
    });
    assert_eq!(receiver.recv_timeout(Duration::from_secs(300)).unwrap(), [""; 0]);
}

/// These record what the samplers gave, so that a change to anyone's seeded results is noticed. The
/// conformance tests show that the laws are right.
#[test]
fn a_seed_pins_the_draws_in_both_widths() {
    fn check<T: Float>(tolerance: f64) {
        let t = Tape::<T>::seeded(7);
        let (vector, factor) = (t.constant([0.5, 1.5]), t.constant([[1.0, 0.0], [0.5, 2.0]]));
        let pins = [
            (Normal::new(0.0, 1.0), 21.799_516),
            (LogNormal::new(0.0, 1.0), 34.293_885),
            (Laplace::new(0.0, 1.0), -35.516_988),
            (Logistic::new(0.0, 1.0), 23.259_108),
            (Gumbel::new(0.0, 1.0), 19.671_605),
            (Cauchy::new(0.0, 1.0), -67.472_771),
            (Uniform::new(0.0, 1.0), 21.460_111),
            (Exponential::new(2.0), 8.104_024),
            (Weibull::new(1.0, 2.0), 27.960_301),
            (ContinuousBernoulli::logits(1.0), 22.323_900),
            (MultivariateNormal::new(vector, factor), 105.614_787),
            (Gamma::new(vector, 1.0), 107.364_283),
            (Beta::new(0.5, 2.0), 5.818_389),
            (Dirichlet::new(vector), 70.455_844),
            (StudentT::new(3.0, 0.0, 1.0), -8.851_773),
            (VonMises::new(0.0, 2.0), 10.328_232),
            (TruncatedNormal::new(0.0, 1.0, 1.0, 2.0), 48.310_781),
            (NormalMixture::new(vector, vector, vector), 38.892_914),
            (Bernoulli::logits(0.0), 18.0),
            (Categorical::logits(vector), 32.0),
            (OneHotCategorical::logits(vector), 69.0),
            (Binomial::logits(100, -3.0 * vector), 1339.0),
            (Poisson::new(10.0 * vector), 1301.0),
            (Geometric::probs(0.125), 245.0),
            (NegativeBinomial::probs(2.5, 0.25), 333.0),
            (RelaxedBernoulli::logits(0.5, 1.0), 24.787_325),
            (RelaxedCategorical::logits(0.5, vector), 68.677_205),
        ];
        for (dist, pin) in pins {
            let draws = numbers(t.sample("x", dist.iid(&[8])));
            let digest = draws.iter().zip(1..).map(|(x, place)| x * f64::from(place)).sum();
            assert_relative(&[digest], &[pin], tolerance);
        }
    }
    check::<f64>(1e-5);
    check::<f32>(1e-4);
}
