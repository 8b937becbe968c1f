//! A plan gives the eager tape's numbers.

use stochgrad::extend::*;
use stochgrad_tests::{assert_plan_agrees, cost_and_gradient};

use crate::{autoencoder, chain, spread};

#[test]
fn a_scalar_chain_agrees_in_both_widths() {
    assert_plan_agrees::<f64>(300, chain);
    assert_plan_agrees::<f32>(30, chain);
}

#[test]
fn an_autoencoder_agrees_in_both_widths_at_ragged_sizes() {
    for (k, batch, pixels) in [(1, 1, 1), (2, 3, 5), (3, 37, 131), (2, 3, 1500)] {
        assert_plan_agrees::<f64>(20, |t| autoencoder(t, k, batch, pixels));
        assert_plan_agrees::<f32>(3, |t| autoencoder(t, k, batch, pixels));
    }
}

fn coins<T: Float>(t: &Tape<T>, estimator: impl Estimator) -> Result<()> {
    let b = t.sample_with("b", Bernoulli::logits(t.param("l", spread::<T>(&[2, 3]))), estimator);
    let z = t.sample("z", Normal::new(b.matmul(t.param("w", spread::<T>(&[3, 2]))), 0.5));
    t.cost((z - 0.3).square().sum_axis(1).sqrt());
    Ok(())
}

macro_rules! estimators {
    ($($name:ident: $estimator:expr,)*) => {$(
        #[test]
        fn $name() {
            assert_plan_agrees::<f64>(40, |t| coins(t, $estimator));
            assert_plan_agrees::<f32>(5, |t| coins(t, $estimator));
        }
    )*};
}

estimators! {
    the_score_agrees: Score,
    a_moving_average_agrees: Score.moving_average(0.7),
    leave_one_out_agrees: LeaveOneOut::new(3),
    enumeration_agrees: Enumerate::new(),
    the_measure_valued_estimator_agrees: MeasureValued::new(),
    disarm_agrees: DisArm,
    rebar_agrees: Rebar::new(0.5),
    relax_agrees_with_its_fitted_network: Relax::new("control"),
    straight_through_agrees_with_its_label: StraightThrough,
}

fn families<T: Float>(t: &Tape<T>) -> Result<()> {
    let p = t.param("p", spread::<T>(&[3]));
    let g = t.sample("g", Gamma::new(p.exp(), 2.0));
    let n = t.sample("n", Poisson::new(g.sum()));
    let c = t.sample("c", Categorical::logits(p * g));
    t.cost(p.gather(0, c) * n + t.sample("u", Beta::new(p.at(0).exp(), 2.0)));
    Ok(())
}

#[test]
fn samplers_with_parameters_agree_in_both_widths() {
    assert_plan_agrees::<f64>(50, families);
    assert_plan_agrees::<f32>(20, families);
}

#[test]
fn ops_along_axes_agree() {
    assert_plan_agrees(40, |t: &Tape| {
        let w = t.param("w", spread::<f64>(&[3, 4]));
        let z = t.sample("z", Normal::new(w, 1.0));
        let joined = t.concat(1, &[z.softmax(1), w, z.cumsum(0).roll(1, 1)]);
        t.cost(joined.logsumexp(0).sin() + z.max_axis(1).prod() + z.norm());
        t.cost(z.permute(&[1, 0]).reshape(&[2, 6]).log_softmax(0).at(1) * z.argmax(0).sum());
        Ok(())
    });
}

#[test]
fn products_agree_with_every_transposition() {
    assert_plan_agrees(20, |t: &Tape| {
        let (w, v) = (t.param("w", spread::<f64>(&[3, 2])), t.param("v", spread::<f64>(&[2])));
        let z = t.sample("z", Normal::new(w.broadcast(&[4, 3, 2]), 1.0));
        t.cost(z.matmul(w.transpose()).sin());
        t.cost(z.transpose().matmul(z).sin());
        t.cost(w.transpose().matmul(z.at(0).reshape(&[2, 3]).transpose()).sin());
        t.cost(z.matmul(v).sin() + v.matmul(v) + z.matmul(w.reshape(&[2, 3])).sin().sum());
        Ok(())
    });
}

#[test]
fn a_product_with_one_factor_for_all_lanes_agrees_in_few_lanes_and_in_many() {
    for (replicates, rows) in [(8, 5), (20, 400), (100, 30)] {
        assert_plan_agrees(replicates, |t: &Tape| {
            let (x, w) =
                (t.constant(spread::<f64>(&[rows, 3])), t.param("w", spread::<f64>(&[3, 3])));
            let z = t.sample("z", Normal::new(w, 1.0));
            let (v, scale) = (z.at(0), z.at(1).at(1).exp());
            t.cost(Normal::new(x.matmul(v), scale).log_prob(x.sum_axis(1)).mean());
            t.cost(
                w.matmul(z).sin() + w.transpose().matmul(z).cos() + w.matmul_transposed(z).sin(),
            );
            t.cost(v.matmul(w).sin() + v.unsqueeze(0).matmul_transposed(w).cos().at(0));
            t.cost(v.unsqueeze(1).matmul(w.slice(0, ..1)).sin());
            Ok(())
        });
    }
}

/// An axis of 8 could be taken for the lanes, and any other leaves part of a row of them empty.
#[test]
fn slices_sums_and_shared_factors_agree_at_every_length_in_few_lanes() {
    let lengths = [1, 3, 8, 16];
    for (replicates, n) in [8, 16, 32].into_iter().flat_map(|count| lengths.map(|n| (count, n))) {
        for m in lengths {
            assert_plan_agrees(replicates, |t: &Tape| {
                let (w, v) = (t.param("w", spread(&[n, m])), t.param("v", spread(&[m])));
                let scale = t.sample("s", LogNormal::new(t.param("s", 0.1), 0.3));
                let z = t.sample("z", Normal::new(w, v.exp()));
                for x in [w, z] {
                    t.cost(Normal::new(x * v, scale).log_prob(v.square() + 1.0));
                    t.cost(-(x * v.sin()).sum_axis(0).sin() - (x * scale).sum().cos());
                    t.cost((x * x.at(0)).sum_axis(0) * (x.square() + v).sum_axis(1).mean());
                    t.cost(x.at(n - 1).sin() * x.slice(0, n / 2..).cos() * x.slice(1, ..1).at(0));
                    t.cost((x.slice(0, ..0) * (scale * f64::INFINITY)).sum());
                    t.cost(w.matmul(x.at(0)).sin().sum() * x.sum_axis(1).matmul(w).cos());
                }
                Ok(())
            });
        }
    }
}

#[test]
fn a_shared_scale_whose_reciprocal_overflows_agrees() {
    for scale in [1e-310, 5e-309, 6e-309] {
        assert_plan_agrees(8, |t: &Tape| {
            let (loc, coin) = (t.param("loc", [0.0; 3]), t.sample("coin", Bernoulli::probs(0.5)));
            let x = t.constant(0.0);
            t.cost(Normal::new(loc, scale).log_prob(x));
            Ok(t.cost(Normal::new(loc, scale * (1.0 + coin)).log_prob(x)))
        });
    }
}

#[test]
fn tanh_and_the_bernoulli_keep_their_digits_in_the_tails() -> Result<()> {
    let sizes = [0.0, 1e-300, 1e-9, 0.3, 5.0, 19.0, 40.0, 300.0, 800.0, f64::INFINITY];
    for x in sizes.into_iter().flat_map(|x| [x, -x]) {
        for op in 0..3 {
            let model = |t: &Tape| {
                let (x, outcome) = (t.param("x", [x, x]), t.constant(f64::from(op % 2)));
                t.cost(if op == 2 { x.tanh() } else { Bernoulli::logits(x).log_prob(outcome) });
                Ok(())
            };
            let t = Tape::new(0);
            model(&t)?;
            for (a, b) in cost_and_gradient(t.plan(model)?.run()?)
                .into_iter()
                .zip(cost_and_gradient(&t.backward()?))
            {
                assert!(a == b || (a / b - 1.0).abs() < 2e-15, "op {op} at {x}: {a}; expected {b}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_look_up_in_a_large_table_agrees() {
    assert_plan_agrees(40, |t: &Tape| {
        let n = t.sample("n", Poisson::new(t.param("rate", [3.0, 9.0])));
        t.cost(t.input("table", spread::<f64>(&[500, 2])).gather(0, n));
        Ok(())
    });
}

#[test]
fn sums_of_long_rows_and_columns_agree() {
    for shape in [[40, 33, 35], [3, 50, 1100], [33, 1, 64]] {
        assert_plan_agrees(2, |t: &Tape| {
            let [last, two] =
                [2, 1].map(|axis| t.param(&format!("from {axis}"), spread::<f64>(&shape[axis..])));
            let first = t.param("first", spread::<f64>(&[shape[0], 1, 1]));
            let y = (t.sample("z", Normal::new(last + first, 1.0).iid(&[1])) * two).tanh();
            t.cost((y - y.mean_axis(3).unsqueeze(3)).square().sum_axis(1).sqrt());
            Ok(())
        });
    }
}

#[test]
fn many_parameters_agree() {
    assert_plan_agrees(20, |t: &Tape| {
        let z = t.sample("z", Normal::new(t.constant([0.0, 1.0]), 1.0));
        for i in 0..70 {
            t.cost((t.param(&format!("p{i}"), [0.1, 0.01 * f64::from(i)]) * z).sin());
        }
        Ok(())
    });
}

#[test]
fn graphs_with_nothing_in_them_agree() {
    assert_plan_agrees(20, |_: &Tape| Ok(()));
    assert_plan_agrees(20, |t: &Tape| {
        t.param("unused", [1.0, 2.0]);
        t.cost(t.sample("z", Normal::new(t.param("empty", spread::<f64>(&[0, 2])), 1.0)).sin());
        t.cost(t.param("linear", [1.0, 2.0]) + 3.0);
        Ok(())
    });
}

#[test]
fn a_learned_baseline_and_a_cut_agree() {
    assert_plan_agrees(30, |t: &Tape| {
        let l = t.param("l", [0.3, -0.2]);
        let b = t.sample("b", Bernoulli::logits(l));
        t.learned_baseline(b, t.param("guess.w", 0.4) * l, "guess");
        t.cost((b - l.stop_gradient()).square());
        Ok(())
    });
}

/// `x` to a power, with a derivative that does not silence an infinite slope.
struct Power(f64);

impl Op for Power {
    fn name(&self) -> &str {
        "power"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Ok(x[0].map(|x| x.powf(self.0)))
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g * self.0 * x[0].apply(Self(self.0 - 1.0), &[]))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }
}

#[test]
fn two_ops_of_one_type_stay_apart() {
    assert_plan_agrees(30, |t: &Tape| {
        let z = t.sample("z", Normal::new(t.param("mu", [0.5, 1.0]), 1.0));
        t.cost(z.apply(Power(2.0), &[]) + z.apply(Power(3.0), &[]));
        Ok(())
    });
}

#[test]
fn an_adjoint_of_zero_silences_an_added_op_on_a_scalar() {
    assert_plan_agrees(30, |t: &Tape| {
        let x = t.param("x", 0.2) + t.sample("b", Bernoulli::probs(0.5)) - 1.0;
        t.cost(x.gt(0.0).select(x.apply(Power(0.5), &[]), x));
        Ok(())
    });
}

#[test]
fn no_result_depends_on_the_number_of_threads() {
    let plan = Tape::<f32>::seeded(1).plan(|t| autoencoder(t, 5, 61, 700)).unwrap();
    let [one, two, five] = [1, 2, 5].map(|threads| {
        stochgrad::set_threads(threads);
        cost_and_gradient(plan.clone().run().unwrap())
    });
    assert!(one == two && one == five);
}
