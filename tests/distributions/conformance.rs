//! Every family passes the conformance suite in both widths, at ordinary and at extreme parameters.

use stochgrad::IntoTensor;
use stochgrad::prelude::*;
use stochgrad_lab::Conformance;
use stochgrad_tests::assert_plan_agrees;

use crate::{Family, INF};

/// What is wrong at these parameters, if anything.
fn faults<T: Float>(family: Family<T>, params: &[Tensor]) -> Option<String> {
    let named = ["a", "b", "c", "d"].iter().zip(params);
    let suite =
        named.fold(Conformance::of(family), |suite, (name, p)| suite.param(name, p.cast::<T>()));
    let fault = match suite.draws(20_000).run() {
        Ok(findings) => (!findings.passed()).then(|| findings.to_string())?,
        Err(error) => error.to_string(),
    };
    Some(format!(
        "{} at {:?}: {fault}",
        T::NAME,
        params.iter().map(Tensor::to_vec).collect::<Vec<_>>()
    ))
}

/// Tries each choice of which parameters are constants, since a plan folds those away.
fn assert_has_a_plan<T: Float>(family: Family<T>, params: &[Tensor]) {
    for constants in 0..1 << params.len() {
        // In `f64` a full block runs in lanes, and the two replicates that are left run alone.
        assert_plan_agrees(258, |t: &Tape<T>| {
            let leaf = |(i, p): (usize, &Tensor)| match constants >> i & 1 {
                0 => t.param(&format!("p{i}"), p.cast::<T>()),
                _ => t.constant(p.cast::<T>()),
            };
            let p: Vec<_> = params.iter().enumerate().map(leaf).collect();
            t.cost(t.param("w", 1.0) * t.sample("x", family(&p)).square());
            Ok(())
        });
    }
}

/// The cases after `f64:` have draws that lie too close together for `f32`.
macro_rules! conforms {
    ($($name:ident: $family:expr, $(($($p:expr),+)),+ $(, f64: $(($($wide:expr),+)),+)?;)*) => {$(
        #[test]
        fn $name() {
            let both = [$(vec![$(IntoTensor::<f64>::into_tensor($p)),+]),+];
            let wide: &[Vec<Tensor>] = &[$($(vec![$($wide.into_tensor()),+]),+)?];
            let in_f64 = both.iter().chain(wide).filter_map(|p| faults::<f64>($family, p));
            let all: Vec<_> = in_f64.chain(both.iter().filter_map(|p| faults::<f32>($family, p))).collect();
            assert!(all.is_empty(), "{}", all.join("\n"));
            assert_has_a_plan::<f64>($family, &both[0]);
            assert_has_a_plan::<f32>($family, &both[0]);
        }
    )*};
}

fn constant<'t, T: Float>(beside: Var<'t, T>, values: &[f64]) -> Var<'t, T> {
    beside.constant(Tensor::from(values.to_vec()).cast::<T>())
}

const CHOLESKY: [[f64; 3]; 3] = [[1.5, 0.0, 0.0], [-0.8, 0.6, 0.0], [0.3, 0.5, 2.0]];

conforms! {
    normal: |p| Normal::new(p[0], p[1]), (0.3, 1.7), (0.0, 1e-12), (-1e9, 1e8);
    log_normal: |p| LogNormal::new(p[0], p[1]), (0.3, 0.8), (0.0, 0.01), (-20.0, 2.0);
    laplace: |p| Laplace::new(p[0], p[1]), (0.5, 1.3), (0.0, 1e-10), (1e9, 1e9);
    logistic: |p| Logistic::new(p[0], p[1]), (0.5, 1.3), (0.0, 1e-10), (1e9, 1e9);
    gumbel: |p| Gumbel::new(p[0], p[1]), (0.5, 1.3), (0.0, 1e-10), (1e9, 1e9);
    cauchy: |p| Cauchy::new(p[0], p[1]), (0.5, 1.3), (0.0, 1e-10), (1e9, 1e9);
    uniform: |p| Uniform::new(p[0], p[1]), (-0.5, 2.0), (0.0, 1.0), (0.0, 1e-9), (-1e12, 1e12);
    exponential: |p| Exponential::new(p[0]), (1.3), (1e-12), (1e12);
    weibull: |p| Weibull::new(p[0], p[1]), (1.3, 1.0), (2.0, 0.4), (1e-6, 50.0);
    continuous_bernoulli: |p| ContinuousBernoulli::logits(p[0]), (0.0), (1e-6), (0.24), (-2.0), (30.0), (-1e4), f64: (1e4);
    multivariate_normal: |p| MultivariateNormal::new(p[0], p[1]), ([0.5, -1.0, 2.0], CHOLESKY),
        ([0.0, 0.0], [[1e-6, 0.0], [1e6, 1e5]]), ([1.0], [[2.0]]);
    gamma: |p| Gamma::new(p[0], p[1]), (0.7, 1.3), (1.0, 1e-6), (9.0, 1e6), (1e-3, 1.0), (1e4, 0.1), f64: (1e12, 1.0);
    beta: |p| Beta::new(p[0], p[1]), (2.5, 0.8), (1.0, 1.0), (1e-3, 1e-2), (2.0, 1e4), (1e4, 2e4), f64: (1e10, 1e10);
    dirichlet: |p| Dirichlet::new(p[0]), ([0.6, 1.5, 3.0]), ([0.3, 4.0]), ([1e-2, 1e-2, 1e-2]), ([1e3, 2e3, 5e2]);
    student_t: |p| StudentT::new(p[0], p[1], p[2]), (5.0, 0.5, 1.3), (1.0, 0.0, 1e-6), (0.5, 0.0, 1.0), (1e6, 0.0, 1e6);
    von_mises: |p| VonMises::new(p[0], p[1]), (0.5, 2.0), (-9.0, 1e-9), (0.0, 0.0), (0.0, 1e4), f64: (0.0, 1e12);
    wrapped_von_mises: |p| VonMises::wrapped(p[0], p[1]), (3.0, 2.0), (-9.0, 0.1);
    truncated_normal: |p| TruncatedNormal::new(p[0], p[1], p[2], p[3]), (0.5, 1.3, -1.0, 2.0), (0.0, 1.0, 0.0, INF),
        (0.0, 1.0, -INF, -5.0), (0.0, 1.0, -INF, INF), (0.0, 1.0, 10.0, 11.0), f64: (0.0, 1.0, 40.0, 41.0), (0.0, 1.0, 2.0, 2.01);
    normal_mixture: |p| NormalMixture::new(p[0], p[1], p[2]), ([0.3, -0.5], [-1.0, 1.5], [0.5, 1.0]),
        ([0.0, -INF, 1.0], [0.0, 9.0, 0.0], [1e-2, 1.0, 1e2]);
    bernoulli: |p| Bernoulli::logits(p[0]), (0.0), (-4.0), (20.0), (-INF);
    bernoulli_by_probs: |p| Bernoulli::probs(p[0]), (0.3), (1e-9);
    categorical: |p| Categorical::logits(p[0]), ([0.3, -1.0, 1.0]), ([-INF, 0.0, 1.0, -INF]), ([0.0, -120.0]), ([2.0]);
    categorical_by_probs: |p| Categorical::probs(p[0]), ([0.2, 0.5, 0.3]);
    one_hot_categorical: |p| OneHotCategorical::logits(p[0]), ([0.3, -1.0, 1.0]), ([-INF, 0.0, 1.0, -INF]), ([1e4, 1e4]);
    one_hot_categorical_by_probs: |p| OneHotCategorical::probs(p[0]), ([0.2, 0.5, 0.3]);
    binomial: |p| Binomial::probs(10, p[0]), (0.3), (0.99), (1e-12);
    large_binomial: |p| Binomial::logits(4_000_000, p[0]), (-7.0), (0.1), (-14.0), f64: (14.0);
    huge_binomial: |p| Binomial::logits(1 << 53, p[0]), (-36.0), (-25.0), f64: (-20.0), (-1.0);
    poisson: |p| Poisson::new(p[0]), (3.0), (1e-20), (13.0), (1e3), (1e6), f64: (9e13), (1e15);
    geometric: |p| Geometric::logits(p[0]), (-0.5), (20.0), (-7.0), (-37.0);
    geometric_by_probs: |p| Geometric::probs(p[0]), (0.3);
    negative_binomial: |p| NegativeBinomial::logits(p[0], p[1]), (2.5, -0.5), (0.01, -3.0), (1e4, 0.0), (1e15, 33.0);
    negative_binomial_by_probs: |p| NegativeBinomial::probs(p[0], p[1]), (2.5, 0.3);
    relaxed_bernoulli: |p| RelaxedBernoulli::logits(p[0], p[1]), (0.7, 0.5), (0.05, -4.0), (100.0, 20.0);
    relaxed_categorical: |p| RelaxedCategorical::logits(p[0], p[1]), (0.7, [0.3, -1.0, 1.0]), (0.05, [0.0, 0.0, 0.0]), (2.0, [0.0, 9.0]);
    half_normal: |p| HalfNormal::new(p[0]), (1.3), (1e-10), (1e9);
    half_cauchy: |p| HalfCauchy::new(p[0]), (1.3), (1e-10), (1e9);
    binomial_of_a_count_on_the_tape: |p| Binomial::from_logits(constant(p[0], &[3.0, 4.0]).sum(), p[0]), (0.3), (-20.0);
    multinomial: |p| Multinomial::logits(6.0, p[0]), ([0.3, -1.0, 1.0]), ([-INF, 0.0, -INF, 1.0, 0.5]), ([0.0, -120.0]), ([2.0]);
    large_multinomial: |p| Multinomial::logits(1e6, p[0]), ([-11.0, 0.0, -12.0]);
    multinomial_by_probs: |p| Multinomial::probs(3.0, p[0]), ([0.2, 0.5, 0.3]);
    plackett_luce: |p| PlackettLuce::logits(3, p[0]), ([0.3, -1.0, 1.0, 0.0, 0.5]), ([0.3, -1.0, 1.0]), ([-INF, 0.0, 900.0, -INF, 1.0, 0.5]);
    plackett_luce_by_probs: |p| PlackettLuce::probs(1, p[0]), ([0.2, 0.5, 0.3]);
    subsample: |p| Subsample::new(6, 3).iid(&p[0].shape().unwrap()), (0.0);
    permutation: |p| Subsample::new(4, 4).iid(&p[0].shape().unwrap()), (0.0);
    mixture: |p| Mixture::logits(p[0], Laplace::new(p[1], p[2])), ([0.3, -0.5], [-1.0, 1.5], [0.5, 1.0]), ([0.0, -INF, 1.0], [0.0, 9.0, 0.0], [1e-2, 1.0, 1e2]);
    mixture_with_a_link: |p| Mixture::probs(p[0], Gamma::new(p[1], 1.0)), ([0.3, 0.7], [0.8, 9.0]), ([0.5, 0.5], [1e-3, 2.0]);
    mixture_of_many: |p| Mixture::logits(p[0], Beta::new(p[1], 2.0)), ([0.0; 9], [1e-3, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    mixture_of_counts: |p| Mixture::logits(p[0], Poisson::new(p[1])), ([0.3, -0.5], [2.0, 40.0]);
    mixture_of_unequal_binomials: |p| Mixture::logits(p[0], Binomial::new(constant(p[0], &[3.0, 8.0]), p[1])), ([0.3, -0.5], [0.7, 0.4]);
    mixture_of_transforms: |p| Mixture::logits(p[0], Normal::new(p[1], 1.0).affine(0.0, -0.5).exp()).affine(1.0, 2.0), ([0.3, -0.5], [-1.0, 1.5]);
    mixture_of_angles: |p| Mixture::logits(p[0], VonMises::new(p[1], p[2])), ([0.3, -0.5], [3.0, -7.0], [2.0, 0.5]);
    mixture_of_simplices: |p| Mixture::logits(p[0], Dirichlet::new(p[1])), ([0.3, -0.5], [[0.6, 1.5, 3.0], [5.0, 1.0, 2.0]]);
    mixture_of_one_hot_vectors: |p| Mixture::logits(p[0], OneHotCategorical::logits(p[1])), ([0.3, -0.5], [[0.6, 1.5, 0.0], [2.0, -1.0, 0.0]]);
    mixture_of_joint_draws: |p| Mixture::logits(p[0], Normal::new(p[1], 0.7).joint()), ([0.3, -0.5], [[0.0, 1.0, 2.0], [1.0, -1.0, 0.0]]);
    mixture_of_mixtures: |p| Mixture::logits(p[0], Mixture::logits(p[1], Normal::new(p[2], 1.0))), ([0.3, -0.5], [[0.0, 1.0], [1.0, -1.0]], [[-3.0, 0.0], [1.0, 4.0]]);
    joint_draws: |p| Gamma::new(p[0], p[1]).joint(), ([0.7, 3.0], [1.0, 2.0]);
    joint_coins: |p| Bernoulli::logits(p[0]).joint(), ([0.7, -1.0, 0.0]);
    zero_inflated: |p| ZeroInflated::logits(p[0], Poisson::new(p[1])), (-0.5, 3.0), (-INF, 0.5), (5.0, 1e3);
    zero_inflated_by_probs: |p| ZeroInflated::probs(p[0], NegativeBinomial::logits(p[1], -0.5)), (0.3, 2.5);
    hidden_markov: |p| HiddenMarkov::logits(3, p[0], p[1], Normal::new(p[2], 0.8)), ([0.3, -0.5], [[1.0, -1.0], [0.0, 0.5]], [-1.0, 1.5]),
        ([0.0, -INF], [[0.0, -1.0], [-INF, 0.0]], [0.0, 2.0]);
    hidden_markov_of_counts: |p| HiddenMarkov::probs(3, p[0], p[1], Poisson::new(p[2])), ([0.3, 0.7], [[0.9, 0.1], [0.4, 0.6]], [0.3, 2.5]);
    hidden_markov_of_vectors: |p| HiddenMarkov::logits(2, p[0], p[1], Normal::new(p[2], 1.0).joint()), ([0.3, -0.5], [[1.0, -1.0], [0.0, 0.5]], [[0.0, 1.0], [2.0, -1.0]]);
    hidden_markov_of_positive_vectors: |p| HiddenMarkov::logits(2, p[0], p[1], Exponential::new(p[2]).joint()), ([0.3, -0.5], [[1.0, -1.0], [0.0, 0.5]], [[0.5, 1.0], [2.0, 4.0]]);
    exp_of_a_draw: |p| Logistic::new(p[0], p[1]).exp(), (0.5, 0.3), (-200.0, 20.0);
    sigmoid_of_a_draw: |p| Normal::new(p[0], p[1]).sigmoid(), (0.5, 1.3), (40.0, 30.0);
    tanh_of_a_draw: |p| Normal::new(p[0], p[1]).tanh(), (0.5, 1.3), (10.0, 1.0);
    affine_map_of_a_draw: |p| Gamma::new(p[0], 1.0).affine(p[1], p[2]), (3.0, -1.0, 2.0);
    flipped_draw: |p| Exponential::new(p[0]).affine(1.0, -2.0), (1.3);
    chain_of_transforms: |p| Normal::new(p[0], 1.0).affine(0.2, p[1]).tanh().affine(3.0, 2.0), (0.3, 0.6);
    transformed_vector: |p| MultivariateNormal::new(p[0], p[1]).sigmoid(), ([0.5, -1.0, 2.0], CHOLESKY);
}
