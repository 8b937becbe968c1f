//! Transformed distributions, against the families that they equal.

use stochgrad::prelude::*;
use stochgrad_tests::assert_relative;

use crate::{Family, INF, assert_mean, numbers, value_and_slopes};

#[test]
fn a_transform_has_the_density_and_slopes_of_the_family_that_it_equals() {
    let pairs: [[Family; 2]; 7] = [
        [|p| Normal::new(0.0, 1.0).affine(p[0], p[1]), |p| Normal::new(p[0], p[1])],
        [
            |p| Normal::new(p[0], p[1]).affine(1.0, -2.0),
            |p| Normal::new(1.0 - 2.0 * p[0], 2.0 * p[1]),
        ],
        [|p| Normal::new(p[0], p[1]).exp(), |p| LogNormal::new(p[0], p[1])],
        [|p| Gamma::new(p[0], 1.0).affine(0.0, 1.0 / p[1]), |p| Gamma::new(p[0], p[1])],
        [
            |p| Gumbel::new(-p[0].ln(), 1.0 / p[1]).affine(0.0, -1.0).exp(),
            |p| Weibull::new(p[0], p[1]),
        ],
        [
            |p| Logistic::new(p[1] / p[0], 1.0 / p[0]).sigmoid(),
            |p| RelaxedBernoulli::logits(p[0], p[1]),
        ],
        [
            |p| Normal::new(p[0], p[1]).tanh().affine(0.5, 0.5),
            |p| Normal::new(2.0 * p[0], 2.0 * p[1]).sigmoid(),
        ],
    ];
    for pair in pairs {
        let [transformed, plain] = pair.map(|family| {
            value_and_slopes([0.7, 1.3, 0.4], |_, p| family(&[p.at(0), p.at(1)]).log_prob(p.at(2)))
        });
        assert_relative(&transformed, &plain, 1e-12);
    }
}

#[test]
fn a_transform_moves_the_support() {
    let t = Tape::new(0);
    let flipped = Exponential::new(1.0).affine(1.0, -2.0).log_prob(t.constant([-1.0, 1.5]));
    assert_relative(&numbers(flipped), &[-1.0 - 2f64.ln(), -INF], 1e-12);
    let squashed = Uniform::new(0.0, 1.0).exp().log_prob(t.constant([0.9, 2.0, 2.8]));
    assert_relative(&numbers(squashed), &[-INF, -(2f64.ln()), -INF], 1e-12);
}

#[test]
fn the_score_refuses_a_shift_that_moves_an_edge_but_serves_a_scale_that_does_not() {
    let slopes = |family: Family| {
        let t = Tape::new(0);
        t.cost(t.sample_with("x", family(&[t.param("p", vec![2.0; 40_000])]), Score));
        t.backward()
    };
    assert!(slopes(|p| Exponential::new(1.0).affine(p[0], 1.0)).is_err());
    assert_mean(slopes(|p| Exponential::new(1.0).affine(0.0, p[0])).unwrap()["p"].as_slice(), 1.0);
}

/// Many of these draws round to an edge, where `log_prob` cannot be had from the rounded value.
#[test]
fn further_draws_are_scored_before_they_round() {
    let cases: [(Family<f32>, f64, f64); 3] = [
        // The slope of E[tanh(a + 10 x)] for a standard Cauchy x, by quadrature.
        (|p| Cauchy::new(p[0], 10.0).tanh(), 0.0, 0.063_155),
        (|p| Beta::new(0.1, p[0]), 0.1, -2.5),
        (|p| Gamma::new(p[0], 1.0), 0.005, 1.0),
    ];
    for (family, at, slope) in cases {
        let t = Tape::<f32>::seeded(0);
        let p = t.param("p", vec![at; 100_000]);
        t.cost(t.sample_with("x", family(&[p]), LeaveOneOut::new(2)));
        assert_mean(&t.backward().unwrap()["p"].cast().to_vec(), slope);
    }
}
