//! Means and variances that are known in closed form, or by quadrature in 50 digits.

use stochgrad::prelude::*;

use crate::family::{unbiased_for_coins, with_discrete_noise};
use crate::measure::*;

/// The relaxations point the wrong way on it.
pub fn toy(t: &Tape) -> Result<()> {
    t.cost((t.sample("b", Bernoulli::logits(t.param("a", -1.0))) - 0.45).square());
    Ok(())
}

const TOY_SLOPE: f64 = 0.0196611933241;
const STRAIGHT_THROUGH_SLOPE: f64 = -0.0711965543488;

#[test]
fn discrete_noise_gives_the_toy_its_known_variances() {
    for (estimator, variance) in [
        (any(Score), 0.0149343650076),
        (any(LeaveOneOut::new(2)), 0.000596497143278),
        (any(DisArm), 0.000332111679357),
        (any(Enumerate::new()), 0.0),
        (any(Enumerate::each()), 0.0),
        (any(MeasureValued::new()), 0.0),
    ] {
        Estimates::summed(everywhere(estimator), toy)
            .has_mean(&[TOY_SLOPE])
            .has_variance(&[variance]);
    }
}

#[test]
fn arm_has_its_known_variance_on_the_toy() {
    Estimates::sampled(everywhere(Arm), 40_000, toy)
        .has_mean(&[TOY_SLOPE])
        .has_variance(&[0.000364532338264]);
}

#[test]
fn rebar_and_relax_hit_the_toy_at_any_temperature() {
    let rebars = [0.1, 0.5, 1.0, 10.0].map(|temperature| any(Rebar::new(temperature)));
    for estimator in rebars.into_iter().chain([any(Relax::new("control"))]) {
        Estimates::sampled(everywhere(estimator), 10_000, toy)
            .has_mean(&[TOY_SLOPE])
            .rejects(&[0.0]);
    }
}

#[test]
fn straight_through_has_its_known_bias() {
    Estimates::summed(everywhere(StraightThrough), toy).has_mean(&[STRAIGHT_THROUGH_SLOPE]);
}

#[test]
fn gumbel_softmax_has_its_known_bias() {
    for (temperature, mean) in
        [(1.0, -0.0145337373909), (0.5, -0.0116355633276), (0.1, 0.0107143672098)]
    {
        Estimates::sampled(everywhere(GumbelSoftmax::soft(temperature)), 40_000, toy)
            .has_mean(&[mean])
            .rejects(&[TOY_SLOPE]);
    }
}

#[test]
fn hard_gumbel_softmax_has_the_bias_that_its_integral_gives() {
    // At temperature 1, with z = a + ε: ∫ 2 (1[z > 0] - 0.45) σ'(z) σ'(z - a) dz.
    let density = |x: f64| sigmoid(x) * sigmoid(-x);
    let integrand = |z: f64| 2.0 * (f64::from(z > 0.0) - 0.45) * density(z) * density(z + 1.0);
    let mean: f64 = (-3000..3000).map(|i| 0.01 * integrand(0.01 * (f64::from(i) + 0.5))).sum();
    Estimates::sampled(everywhere(GumbelSoftmax::hard(1.0)), 20_000, toy)
        .has_mean(&[mean])
        .rejects(&[TOY_SLOPE]);
}

#[test]
fn a_one_hot_pair_is_relaxed_as_a_coin_is() {
    let pair = |t: &Tape| {
        let b = t.sample("b", OneHotCategorical::logits(t.param("a", [0.0, -1.0])));
        t.cost((b.at(1) - 0.45).square());
        Ok(())
    };
    Estimates::summed(everywhere(StraightThrough), pair)
        .has_mean(&[-STRAIGHT_THROUGH_SLOPE, STRAIGHT_THROUGH_SLOPE]);
    Estimates::sampled(everywhere(GumbelSoftmax::soft(0.5)), 20_000, pair)
        .has_mean(&[0.0116355633276, -0.0116355633276])
        .rejects(&[-TOY_SLOPE]);
}

#[test]
fn reinmax_is_the_trapezoid_rule() {
    Estimates::summed(everywhere(ReinMax), toy).has_mean(&[TOY_SLOPE]);
    // For b³, the mean of the slopes at 0 and 1 is 1.5, and the true change is 1.
    let cubic = |t: &Tape| {
        t.cost(t.sample("b", Bernoulli::logits(t.param("a", 0.0))).pow(3.0));
        Ok(())
    };
    Estimates::summed(everywhere(ReinMax), cubic).has_mean(&[1.5 * 0.25]);

    let (logits, values) = ([0.2, -0.5, 1.0], [1.0, -2.0, 0.5]);
    let quadratic = |t: &Tape| {
        let b = t.sample("b", OneHotCategorical::logits(t.param("l", logits)));
        t.cost((b * t.constant(values)).sum().square());
        Ok(())
    };
    let expected = |l: &[f64]| {
        (0..3).map(|i| l[i].exp() * values[i] * values[i]).sum::<f64>()
            / l.iter().map(|l| l.exp()).sum::<f64>()
    };
    Estimates::summed(everywhere(ReinMax), quadratic).has_mean(&slopes(expected, &logits));
}

#[test]
fn no_draw_is_in_its_own_leave_one_out_baseline() {
    let model = |t: &Tape| {
        t.cost(5.0 + 3.0 * t.sample("b", Bernoulli::logits(t.param("a", 0.4))));
        Ok(())
    };
    Estimates::summed(everywhere(LeaveOneOut::new(4)), model)
        .has_mean(&[0.720782237225])
        .has_variance(&[0.107647483336])
        .rejects(&[0.540586677918])
        .rejects(&[0.389353448094]);
}

#[test]
fn leave_one_out_averages_the_costs_own_gradient() {
    let model = |t: &Tape| {
        t.cost(t.param("w", 2.0) * t.sample("b", Bernoulli::probs(0.3)));
        Ok(())
    };
    Estimates::summed(everywhere(LeaveOneOut::new(4)), model)
        .has_mean(&[0.3])
        .has_variance(&[0.3 * 0.7 / 4.0]);
}

fn quadratic(t: &Tape) -> Result<()> {
    t.cost((t.sample("x", Normal::new(t.param("m", 1.0), t.param("s", 0.5))) + 0.5).square());
    Ok(())
}

#[test]
fn measure_valued_has_its_known_variances_for_a_normal() {
    for (estimator, variance) in [
        (MeasureValued::new(), [2.45915590262, 10.0]),
        (MeasureValued::new().independent(), [1.54788783749, 38.0]),
    ] {
        Estimates::sampled(everywhere(estimator), 30_000, quadratic)
            .has_mean(&[3.0, 1.0])
            .has_variance(&variance);
    }
}

#[test]
fn measure_valued_has_its_known_variance_for_a_poisson() {
    let model = |t: &Tape| {
        let n = t.sample("n", Poisson::new(t.param("t", 1.1).exp()));
        t.cost((n - 2.0).square() + n.cos());
        Ok(())
    };
    Estimates::summed(everywhere(MeasureValued::new()), model)
        .has_mean(&[8.95541124082])
        .has_variance(&[135.854019714]);
    Estimates::summed(everywhere(MeasureValued::new().independent()), model)
        .has_mean(&[8.95541124082]);
}

#[test]
fn measure_valued_crosses_a_jump_in_mixed_exponentials() {
    // P(x₀ < x₁) = r₀ / (r₀ + r₁).
    let model = |t: &Tape| {
        let x = t.sample("x", Exponential::new(t.param("r", [0.5, 1.5])));
        t.cost(x.at(0).lt(x.at(1)));
        Ok(())
    };
    for estimator in [MeasureValued::new(), MeasureValued::new().independent()] {
        Estimates::sampled(everywhere(estimator), 5_000, model)
            .has_mean(&[0.375, -0.125])
            .rejects(&[0.0, 0.0]);
    }
}

#[test]
fn measure_valued_changes_mixed_normals_one_at_a_time() {
    // Two rows of E (x₀ x₁)² = (m₀² + s²)(m₁² + s²).
    let model = |t: &Tape| {
        let q = Normal::new(t.param("m", [1.0, -0.5]), t.param("s", 0.5));
        t.cost(t.sample("x", q.iid(&[2])).prod_axis(1).square());
        Ok(())
    };
    Estimates::sampled(everywhere(MeasureValued::new()), 3_000, model).has_mean(&[2.0, -2.5, 3.5]);
}

#[test]
fn antithetic_noise_cancels_the_odd_part() {
    // The slopes are 3 + ε and 3ε + ε², and with the mirror image 3 and ε².
    Estimates::sampled(everywhere(Antithetic), 10_000, quadratic)
        .has_mean(&[3.0, 1.0])
        .has_variance(&[0.0, 2.0]);
}

#[test]
fn antithetic_noise_takes_the_score_across_a_jump() {
    // The estimate is |ε| / 2.
    let model = |t: &Tape| {
        t.cost(t.sample("x", Normal::new(t.param("m", 0.0), 1.0)).gt(0.0));
        Ok(())
    };
    let mean = std::f64::consts::TAU.sqrt().recip();
    Estimates::sampled(everywhere(Antithetic), 10_000, model)
        .has_mean(&[mean])
        .has_variance(&[0.25 - mean * mean]);
}

/// Every unbiased estimator finds the gradient of this cost of four coins, and enumeration is exact.
fn four_coins(cost: for<'t> fn(Var<'t>) -> Var<'t>, gradient: [f64; 4], wrong: [f64; 4]) {
    let model = |t: &Tape| {
        t.cost(cost(t.sample("b", Bernoulli::logits(t.param("a", [-1.0, -0.3, 0.4, 1.2])))));
        Ok(())
    };
    for estimator in with_discrete_noise() {
        Estimates::summed(everywhere(estimator), model).has_mean(&gradient);
    }
    for estimator in unbiased_for_coins() {
        Estimates::sampled(everywhere(estimator), 2_000, model).has_mean(&gradient).rejects(&wrong);
    }
    Estimates::summed(everywhere(Enumerate::new()), model).has_variance(&[0.0; 4]);
}

fn weighted(x: Var<'_>) -> Var<'_> {
    x.constant([1.0, 2.0, 3.0, 4.0]) * x
}

#[test]
fn separate_costs_have_their_gradient() {
    let gradient = [0.117967159945, 0.293349974029, 0.432469342335, 0.426946657552];
    four_coins(|b| weighted((b - 0.2).square()), gradient, [0.0; 4]);
}

#[test]
fn costs_mixed_by_a_mean_have_their_gradient() {
    let gradient = [-0.0768872779537, -0.130910677599, -0.0811681725867, 0.0350541693450];
    let own_cost_only = [-0.0215857729887, -0.0249629579727, 0.00999445081738, 0.0551864405942];
    four_coins(|b| weighted((b - b.mean()).square()), gradient, own_cost_only);
}

#[test]
fn costs_mixed_by_a_transpose_have_their_gradient() {
    fn cost(b: Var<'_>) -> Var<'_> {
        let b = b.reshape(&[2, 2]);
        b.constant([[1.0, 2.0], [3.0, 4.0]]) * (b + 2.0 * b.transpose()).square()
    }
    let gradient = [1.76950739917, 6.34949985609, 4.68776336849, 6.40419986329];
    four_coins(cost, gradient, [1.76950739917, 1.65975002035, 1.94771933643, 6.40419986329]);
}

#[test]
fn costs_mixed_by_a_roll_have_their_gradient() {
    let gradient = [-0.393223866483, -0.244458311691, 0.0, 0.177894440647];
    let own_cost_only = [0.196611933241, 0.488916623381, 0.720782237225, 0.711577762587];
    four_coins(|b| weighted(b) - 3.0 * b.roll(0, 1), gradient, own_cost_only);
}

#[test]
fn a_mixture_has_its_gradient_by_index_and_one_hot() {
    let gradient = [
        [0.619570451120, -0.0925736723342, -0.526996778786],
        [-1.07465457923, -0.133414417675, 1.19584387504],
    ];
    let model = |t: &Tape, is_one_hot: bool| {
        let logits = t.param("l", [0.2, -0.5, 1.0]);
        let tables = [t.param("m", [-1.0, 0.5, 2.0]), t.constant([0.5, 1.0, 0.25])];
        let [loc, scale] = if is_one_hot {
            let k = t.sample("k", OneHotCategorical::logits(logits));
            tables.map(|table| (table * k).sum())
        } else {
            let k = t.sample("k", Categorical::logits(logits));
            tables.map(|table| table.gather(0, k))
        };
        t.cost((t.sample("x", Normal::new(loc, scale)) - 1.0).square());
        Ok(())
    };
    let general =
        [any(Enumerate::new()), any(Enumerate::each()), any(LeaveOneOut::new(3)), any(Antithetic)];
    let relaxed = [any(Rebar::new(0.5)), any(Relax::new("control"))];
    let cases = general.into_iter().flat_map(|e| [(e.clone(), false), (e, true)]);
    for (estimator, is_one_hot) in cases.chain(relaxed.map(|e| (e, true))) {
        let controls = Controls::new().estimator("k", estimator);
        Estimates::sampled(controls, 3_000, |t| model(t, is_one_hot))
            .has_mean(gradient.as_flattened())
            .rejects(&[1.14182049043, 0.166768022093, 0.635292058613]);
    }
}

#[test]
fn two_sites_that_average_one_term_give_no_draw_a_negative_weight() -> Result<()> {
    let mut t = Tape::new(0);
    for _ in 0..200 {
        let coin = Bernoulli::logits(t.param("l", 0.0));
        let [a, b] = ["a", "b"].map(|name| t.sample_with(name, coin, LeaveOneOut::new(4)));
        t.cost(t.param("w", 1.0) * a * b);
        let average = t.backward()?["w"].item()?;
        assert!((0.0..=1.0).contains(&average), "{average} is no average of zeros and ones");
        t.reset();
    }
    Ok(())
}
