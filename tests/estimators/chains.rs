//! Measure-valued derivatives by chosen reruns.

use stochgrad::prelude::*;
use stochgrad_lab::{Check, Exact, Study};

fn walk(t: &Tape, steps: usize) -> Result<()> {
    let (p, mut x) = (t.param("p", 100.0), t.constant(0.0));
    for _ in 0..steps {
        x += 2.0 * t.sample("up", Bernoulli::probs((-x / p).exp())) - 1.0;
    }
    Ok(t.cost(x.square()))
}

#[test]
fn one_rerun_serves_a_walk_of_a_hundred_steps() {
    let study = Study::new(|t| walk(t, 100)).estimator("up", MeasureValued::new().reruns(1));
    let comparison = study.reference("p", 26.09309).sampled().range(10_000..50_000).run().unwrap();
    let summary = comparison.totals().next().unwrap();
    let (mean, variance) = (summary.mean(), summary.variance());
    println!("{comparison}");
    assert!(
        (mean.value() - 26.09309).abs() < 5.0 * mean.error() && mean.error() < 0.2,
        "{comparison}"
    );
    assert!(variance.value() < 500.0, "{comparison}");
}

#[test]
fn the_nodes_of_chosen_reruns_grow_linearly() {
    let nodes = |steps| {
        let mut t = Tape::new(0);
        t.set_controls(Controls::new().estimator("up", MeasureValued::new().reruns(2)));
        walk(&t, steps).and_then(|()| t.dump_lowering(1)).unwrap().lines().count()
    };
    assert!(nodes(1000) < 11 * nodes(100));
}

type Family = for<'t> fn(Var<'t>) -> Dist<'t>;

#[test]
fn counts_and_categories_have_exact_means() {
    let (p, q) = (1.0 / (1.0 + (-0.3_f64).exp()), 1.0 / (1.0 + 0.3_f64.exp()));
    // The slopes of E[z²] in the logit. The categories 0, 2 and 3 have logits a, 0 and 0.
    let share = 0.3_f64.exp() / (0.3_f64.exp() + 2.0);
    let families: [(Family, f64); 3] = [
        (|a| Binomial::logits(4, a), (4.0 + 24.0 * p) * p * q),
        (|a| Geometric::logits(a), -(q / p) * (1.0 + 4.0 * q / p)),
        (
            |a| {
                Categorical::logits(
                    a * a.constant([1.0, 0.0, 0.0, 0.0])
                        + a.constant([0.0, f64::NEG_INFINITY, 0.0, 0.0]),
                )
            },
            -6.5 * share * (1.0 - share),
        ),
    ];
    for (family, slope) in families {
        for estimator in [MeasureValued::new(), MeasureValued::new().reruns(1)] {
            let exact = Exact::new(|t| {
                Ok(t.cost(t.sample_with("z", family(t.param("a", 0.3)), estimator).square()))
            });
            let mean = exact.expectation(|t| Ok(t.backward()?["a"].to_vec())).unwrap();
            stochgrad_tests::assert_close(&mean, &[slope], 1e-7);
        }
    }
}

#[test]
fn rows_share_a_rerun_only_where_no_cost_mixes_them() {
    for mixes in [false, true] {
        let check = Check::new(|t| {
            let (a, estimator) = (t.param("a", [0.3, -0.5, 1.0]), MeasureValued::new().reruns(1));
            let first = t.sample_with("b", Bernoulli::logits(a), estimator);
            let x = first + t.sample_with("z", Normal::new(a * first, 1.0), estimator);
            Ok(t.cost(if mixes { x.sum().square() } else { x.square() }))
        });
        check.max_runs(0).tolerance(0.25).run().unwrap().expect_pass().unwrap();
    }
}

#[test]
fn a_change_of_weight_0_is_never_made_and_a_read_is_refused() {
    let (t, estimator) = (Tape::new(0), MeasureValued::new().reruns(1));
    let b = t.sample_with("b", Bernoulli::logits(t.param("a", f64::INFINITY)), estimator);
    t.cost(Normal::new(0.0, b).log_prob(t.constant(0.0)));
    assert_eq!(t.backward().unwrap()["a"].item(), Ok(0.0));

    let t = Tape::new(0);
    t.cost(t.sample_with("b", Bernoulli::logits(t.param("a", 0.0)), estimator).item().unwrap());
    assert!(t.backward().unwrap_err().message().contains("`select`"));
}
