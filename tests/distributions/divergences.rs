//! Closed-form divergences and entropies, with their slopes, against sums and quadrature of `log_prob`.

use stochgrad::prelude::*;
use stochgrad_tests::{assert_relative, assert_within};

use crate::{Family, INF, assert_mean, each, numbers, value_and_slopes};

/// Nodes, each with its weight.
type Rule = Vec<(f64, f64)>;

/// The tanh-sinh rule between each two of `cuts`, which tames a singularity at a cut.
fn between(cuts: &[f64]) -> Rule {
    let piece = |ends: &[f64]| {
        let (low, width, step) = (ends[0], ends[1] - ends[0], 1.0 / 64.0);
        (-192..=192).map(move |k| {
            let s = f64::from(k) * step;
            let share = 1.0 / (1.0 + (-3.0 * s.sinh()).exp());
            (low + width * share, width * share * (1.0 - share) * 3.0 * s.cosh() * step)
        })
    };
    cuts.windows(2).flat_map(piece).collect()
}

fn up_to(most: u32) -> Rule {
    (0..=most).map(|k| (k.into(), 1.0)).collect()
}

/// `both` holds the parameters of `q`, and then those of `p`.
fn pair<'t>(family: Family, both: Var<'t>) -> [stochgrad::Dist<'t>; 2] {
    let both = each(both);
    let (q, p) = both.split_at(both.len() / 2);
    [family(q), family(p)]
}

/// A divergence and its slopes in `both`: in closed form, and by the `rule`.
fn both_ways(
    both: &[f64],
    rule: Rule,
    sides: &dyn for<'t> Fn(Var<'t>) -> [stochgrad::Dist<'t>; 2],
) -> [Vec<f64>; 2] {
    let (nodes, weights): (Vec<f64>, Vec<f64>) = rule.into_iter().unzip();
    let summed = value_and_slopes(both, |t, both| {
        let [q, p] = sides(both).map(|dist| dist.log_prob(t.constant(&*nodes)));
        t.constant(&*weights) * q.exp().times(q - p)
    });
    let closed = value_and_slopes(both, |t, both| {
        let [q, p] = sides(both);
        t.kl(q, p)
    });
    [closed, summed]
}

#[test]
fn divergences_between_unlike_families_match_quadrature() {
    let line = || between(&[-60.0, -5.0, 0.0, 5.0, 60.0]);
    let (half, unit) = (|| between(&[0.0, 1.0, 10.0, 1e4]), || between(&[0.0, 1.0]));
    let (normal, gamma): (Family, Family) =
        (|p| Normal::new(p[0], p[1]), |p| Gamma::new(p[0], p[1]));
    let truncated: Family = |p| TruncatedNormal::new(p[0], p[1], 0.0, 1.0);
    let beta: Family = |p| Beta::new(p[0], p[1]);
    let cases: [(Family, Family, Rule); 15] = [
        (|p| Laplace::new(0.0, p[1]), normal, line()),
        (|p| Gumbel::new(p[0], p[1]), normal, line()),
        (normal, |p| Laplace::new(0.0, p[1]), line()),
        (normal, |p| Gumbel::new(p[0], p[1]), line()),
        (gamma, normal, half()),
        (gamma, |p| HalfNormal::new(p[0]), half()),
        (gamma, |p| Exponential::new(p[0]), half()),
        (|p| Exponential::new(p[0]), gamma, half()),
        (|p| Weibull::new(p[0], p[1]), gamma, half()),
        (|p| LogNormal::new(p[0], 0.5 * p[1]), gamma, half()),
        (beta, gamma, unit()),
        (beta, |p| Uniform::new(-p[0], 1.0 + p[1]), unit()),
        (beta, |p| ContinuousBernoulli::logits(p[0]), unit()),
        (truncated, truncated, unit()),
        (truncated, |p| TruncatedNormal::new(p[0], p[1], -p[0], INF), unit()),
    ];
    for (index, (q, p, rule)) in cases.into_iter().enumerate() {
        let [closed, summed] = both_ways(&[1.5, 1.3, 0.7, 2.0], rule, &|both| {
            let both = each(both);
            [q(&both[..2]), p(&both[2..])]
        });
        println!("case {index}");
        assert_relative(&closed, &summed, 1e-8);
    }
}

#[test]
fn divergences_and_their_slopes_match_quadrature() {
    let line = || between(&[-60.0, -5.0, -0.4, 0.5, 5.0, 60.0]);
    let (half, unit) = (|| between(&[0.0, 1.0, 10.0, 1e4]), || between(&[0.0, 1.0]));
    let cases: [(Family, &[f64], Rule); 22] = [
        (|p| HalfNormal::new(p[0]), &[0.5, 1.3], half()),
        (|p| HalfCauchy::new(p[0]), &[0.5, 1.3], between(&[0.0, 1e2, 1e6, 1e12])),
        (|p| NegativeBinomial::logits(2.5, p[0]), &[0.3, -0.6], up_to(200)),
        (|p| Normal::new(p[0], p[1]), &[0.5, 1.3, -0.4, 0.8], line()),
        (|p| Laplace::new(p[0], p[1]), &[0.5, 1.3, -0.4, 0.8], line()),
        (|p| Gumbel::new(p[0], p[1]), &[0.5, 1.3, -0.4, 0.8], line()),
        (
            |p| Cauchy::new(p[0], p[1]),
            &[0.5, 1.3, -0.4, 0.8],
            between(&[-1e12, -1e6, -1e2, 0.0, 1e2, 1e6, 1e12]),
        ),
        (|p| LogNormal::new(p[0], p[1]), &[0.5, 0.7, -0.4, 0.8], half()),
        (|p| Normal::new(p[0], p[1]).sigmoid(), &[0.5, 1.3, -0.4, 0.8], unit()),
        (|p| Exponential::new(p[0]), &[0.5, 1.3], half()),
        (|p| Weibull::new(p[0], p[1]), &[0.5, 1.3, 2.0, 0.8], half()),
        (|p| Gamma::new(p[0], p[1]), &[2.5, 1.3, 0.7, 0.8], half()),
        (|p| Beta::new(p[0], p[1]), &[2.5, 1.3, 0.7, 4.0], unit()),
        (|p| ContinuousBernoulli::logits(p[0]), &[0.1, -3.0], unit()),
        (|p| Uniform::new(p[0], 1.0), &[0.0, -2.0], unit()),
        (
            |p| VonMises::new(p[0], p[1]),
            &[0.5, 1.3, -2.0, 4.0],
            between(&[0.0, std::f64::consts::TAU]),
        ),
        (|p| Bernoulli::logits(p[0]), &[0.5, -1.3], up_to(1)),
        (|p| Binomial::probs(7, p[0]), &[0.5, 0.2], up_to(7)),
        (|p| Categorical::logits(p[0] * p[0].constant([0.0, 1.0, -0.5])), &[0.5, -1.3], up_to(2)),
        (|p| Poisson::new(p[0]), &[3.0, 0.4], up_to(60)),
        (|p| Geometric::probs(p[0]), &[0.3, 0.6], up_to(200)),
        (|p| Geometric::logits(p[0]), &[0.3, -0.6], up_to(200)),
    ];
    for (index, (family, both, rule)) in cases.into_iter().enumerate() {
        let [closed, summed] = both_ways(both, rule, &|both| pair(family, both));
        // A quadrature on fixed nodes does not see the edge of `q` move.
        let compared = if both == [0.0, -2.0] { 1 } else { closed.len() };
        println!("case {index}");
        assert_relative(&closed[..compared], &summed[..compared], 1e-8);
    }
}

#[test]
fn divergences_of_vectors_match_the_mean_log_ratio() {
    let t = Tape::new(0);
    let (a, b) = (t.constant([0.6, 1.5, 3.0]), t.constant([2.0, 0.4, 1.0]));
    let l = t.constant([[1.5, 0.0, 0.0], [-0.8, 0.6, 0.0], [0.3, 0.5, 2.0]]);
    let m = t.constant([[1.0, 0.0, 0.0], [0.4, 2.0, 0.0], [-1.0, 0.2, 1.2]]);
    let pairs = [
        [Dirichlet::new(a), Dirichlet::new(b)],
        [MultivariateNormal::new(a, l), MultivariateNormal::new(b, m)],
        [Multinomial::logits(5.0, a), Multinomial::probs(5.0, b / 3.4)],
        [Gamma::new(a, 1.0).joint(), Gamma::new(b, 2.0).joint()],
        [OneHotCategorical::logits(a), OneHotCategorical::probs(b / 3.4)],
    ];
    for [q, p] in pairs {
        let x = t.sample("x", q.iid(&[100_000]));
        assert_mean(&numbers(q.log_prob(x) - p.log_prob(x)), numbers(t.kl(q, p))[0]);
        assert_within(numbers(t.kl(q, q))[0], 0.0, 1e-14);
    }
}

#[test]
fn a_divergence_is_infinite_where_only_the_first_has_mass() {
    let t = Tape::new(0);
    let classes = |probs: [f64; 2]| Categorical::probs(t.constant(probs));
    let pairs = [
        [Uniform::new(0.0, 2.0), Uniform::new(0.0, 1.0)],
        [Normal::new(0.0, 1.0), HalfNormal::new(1.0)],
        [Poisson::new(1.0), Poisson::new(0.0)],
        [classes([0.5, 0.5]), classes([1.0, 0.0])],
    ];
    for [q, p] in pairs {
        assert_eq!(numbers(t.kl(q, p)), [INF]);
        assert!(numbers(t.kl(p, q))[0].is_finite());
    }
}

#[test]
fn the_divergence_of_laplaces_curves_where_their_locations_meet() {
    let t = Tape::new(0);
    t.cost(t.kl(Laplace::new(t.param("loc", 0.0), 0.5), Laplace::new(0.0, 4.0)));
    // The curvature of E|x| / 4 is twice the density at 0, over 4.
    assert_relative(&t.hessian().unwrap().get("loc", "loc").unwrap().to_vec(), &[0.5], 1e-12);
}
