//! The figures of a study are the true ones.

use stochgrad::prelude::*;
use stochgrad_lab::Study;

use crate::{assert_near, models};

/// Checks each variant's variances, both exact and sampled, and that its mean is `gradient`.
#[track_caller]
fn assert_variances<'a>(
    study: impl Fn() -> Study<'a>,
    gradient: &[(&str, f64)],
    variants: &[(&str, &[f64])],
) {
    for (study, is_exact) in [(study().replicates(10), true), (study().sampled(), false)] {
        let comparison = study.run().unwrap();
        for (label, variances) in variants {
            for (&(entry, slope), &variance) in gradient.iter().zip(*variances) {
                let summary = comparison.get(label, entry).unwrap();
                assert_eq!(summary.is_exact(), is_exact, "{comparison}");
                assert_near(summary.mean(), slope);
                assert_near(summary.bias().unwrap(), 0.0);
                assert_near(summary.variance(), variance);
                assert_near(summary.signal_to_noise(), slope.abs() / variance.sqrt());
                assert!(summary.is_settled() && !summary.is_biased());
            }
        }
    }
}

#[test]
fn pathwise_beats_score_on_a_quadratic() {
    let study = || {
        Study::new(models::quadratic)
            .estimator("x", Pathwise)
            .estimator("x", Score)
            .estimator("x", Score.baseline(2.5))
    };
    assert_variances(
        study,
        &[("m", 3.0), ("s", 1.0)],
        &[
            ("x: Pathwise", &[1.0, 11.0]),
            ("x: Score", &[55.5, 194.0]),
            ("x: Score, baseline 2.5", &[20.5, 104.0]),
        ],
    );
}

#[test]
fn score_beats_pathwise_on_a_fast_cosine() {
    assert_variances(
        || Study::new(models::cosine).estimator("x", Pathwise).estimator("x", Score),
        &[("m", -0.504551094748), ("s", -0.392318314681)],
        &[
            ("x: Pathwise", &[7.74740713706, 7.81640217593]),
            ("x: Score", &[1.75284923380, 3.75010754292]),
        ],
    );
}

fn credit<'a>(model: fn(&Tape) -> Result<()>, site: &str) -> Study<'a> {
    Study::new(model)
        .variant("own", Controls::new())
        .variant("total", Controls::new().total_credit(site))
}

#[test]
fn a_cost_before_a_draw_adds_variance_only_under_total_credit() {
    assert_variances(
        || credit(models::two_coins, "b2"),
        &[("t", 0.772884009171)],
        &[("own", &[0.786065688297]), ("total", &[31.4055138390])],
    );
}

#[test]
fn credit_by_element_beats_total_credit() {
    assert_variances(
        || credit(models::four_coins, "b"),
        &[
            ("a[0]", 0.117967159945),
            ("a[1]", 0.293349974029),
            ("a[2]", 0.432469342335),
            ("a[3]", 0.426946657552),
        ],
        &[
            ("own", &[0.0450421431743, 0.144687594379, 0.170482801431, 0.0910816396618]),
            ("total", &[4.01088474472, 4.71464737001, 3.52912805253, 1.51555706521]),
        ],
    );
}

#[test]
fn cost_to_go_beats_total_cost() {
    assert_variances(
        || credit(models::decisions, "a"),
        &[("t0", -0.347553992681), ("t1", -0.431077145971)],
        &[("own", &[2.04210178657, 0.584155141468]), ("total", &[3.50554378578, 0.882390663269])],
    );
}

fn coin(t: &Tape) -> Result<()> {
    t.cost((t.sample("b", Bernoulli::logits(t.param("a", -1.0))) - 0.45).square());
    Ok(())
}

#[test]
fn an_estimators_own_draws_are_summed_over() {
    assert_variances(
        || Study::new(coin).estimator("b", LeaveOneOut::new(2)),
        &[("a", 0.0196611933241)],
        &[("b: LeaveOneOut, 2 draws", &[0.000596497143278])],
    );
}

#[test]
fn a_biased_estimator_shows_its_bias_and_is_labelled_everywhere() {
    let comparison =
        Study::new(coin).estimator("b", StraightThrough).replicates(100).run().unwrap();
    let summary = comparison.get("b: StraightThrough", "a").unwrap();
    assert_near(summary.bias().unwrap(), -0.0711965543488 - 0.0196611933241);
    assert!(summary.is_biased() && comparison.to_json().contains("which is biased"));
    let (sources, page) = (comparison.sources().to_string(), comparison.report("").to_html());
    for output in [comparison.to_string(), comparison.to_csv(), sources, page] {
        assert!(output.contains("b: StraightThrough (biased)"), "{output}");
    }
}

#[test]
fn standard_errors_match_the_spread_over_seeds() {
    let figures = |seed| {
        let study = Study::new(models::cosine).estimator("x", Score).reference("m", 0.0).sampled();
        let comparison = study.seed(seed).range(20_000..21_000).run().unwrap();
        let summary = comparison.get("x: Score", "m").unwrap();
        [summary.mean(), summary.variance(), summary.signal_to_noise()]
    };
    let truths = [-0.504551094748, 1.75284923380, 0.504551094748 / 1.75284923380_f64.sqrt()];
    let runs: Vec<_> = (0..200).map(figures).collect();
    for (i, truth) in truths.into_iter().enumerate() {
        // The mean of 200 squares of standard normals is 1 ± 0.1.
        let squares = runs.iter().map(|run| ((run[i].value() - truth) / run[i].error()).powi(2));
        let mean = squares.sum::<f64>() / 200.0;
        assert!((0.6..1.45).contains(&mean), "figure {i}: {mean}");
    }
}

#[test]
fn shares_are_covariances_with_the_whole() {
    // The pathwise part is 2x, of variance 4. Each coin's is k b (b - 1/2), of variance k²/16.
    let model = |t: &Tape| {
        let w = t.param("w", 0.0);
        t.cost(t.sample("x", Normal::new(w, 1.0)).square());
        t.cost(8.0 * t.sample("b1", Bernoulli::logits(w)));
        t.cost(16.0 * t.sample("b2", Bernoulli::logits(w)));
        Ok(())
    };
    let comparison = Study::new(model).replicates(10_000).run().unwrap();
    let summary = comparison.get("as written", "w").unwrap();
    for (part, variance) in [("pathwise", 4.0), ("site b1", 4.0), ("site b2", 16.0)] {
        assert!(
            (summary.share(part).unwrap() - variance / 24.0).abs() < 0.02,
            "{}",
            comparison.sources()
        );
    }
}

#[test]
fn a_part_that_cancels_noise_has_a_negative_share() {
    // The parts are -b and 4b (b - 1/2) = 2b, so the whole is b.
    let model = |t: &Tape| {
        let w = t.param("w", 0.0);
        t.cost((4.0 - w) * t.sample("b", Bernoulli::logits(w)));
        Ok(())
    };
    let comparison = Study::new(model).replicates(1000).run().unwrap();
    let summary = comparison.get("as written", "w").unwrap();
    assert!((summary.share("pathwise").unwrap() + 1.0).abs() < 1e-9);
    assert!((summary.share("site b").unwrap() - 2.0).abs() < 1e-9);
}

#[test]
fn an_infinite_variance_is_flagged() {
    // The slope is u^(-2/3), whose mean is 3 and whose square has none.
    let model = |t: &Tape| {
        let u = t.sample("u", Uniform::new(0.0, 1.0));
        t.cost(t.param("w", 1.0) * (u.ln() * (-2.0 / 3.0)).exp());
        Ok(())
    };
    let comparison = Study::new(model).run().unwrap();
    assert!(!comparison.get("as written", "w").unwrap().is_settled(), "{comparison}");
    assert!(
        comparison.to_string().contains("has not settled")
            && comparison.to_csv().contains("unsettled")
    );
}

#[test]
fn a_moving_average_is_studied_once_it_has_learned() {
    // With a cost of 100 + x, the variance is 10,002 with no baseline and 2 with the mean. The
    // average's own variance, (1 - 0.9) / (1 + 0.9), adds to that.
    let model = |t: &Tape| {
        t.cost(100.0 + t.sample("x", Normal::new(t.param("m", 0.0), 1.0)));
        Ok(())
    };
    let comparison = Study::new(model).estimator("x", Score.moving_average(0.9)).run().unwrap();
    assert_near(comparison.totals().next().unwrap().variance(), 2.0 + 0.1 / 1.9);
}

#[test]
fn a_sweep_follows_the_known_curves() {
    let study = |k: f64| {
        let model = move |t: &Tape| {
            t.cost((t.sample("x", Normal::new(t.param("m", 1.0), 1.0)) - k).square());
            Ok(())
        };
        Study::new(model)
            .estimator("x", Score)
            .estimator("x", MeasureValued::new())
            .replicates(20_000)
    };
    let sweep = Study::sweep("k", [-3.0, 0.0, 3.0], study).unwrap();
    for k in [-3.0, 0.0, 3.0_f64] {
        let (d2, point) = ((1.0 - k).powi(2), sweep.at(k).unwrap());
        let variance = |label| point.get(label, "m").unwrap().variance();
        assert_near(variance("x: Score"), d2 * d2 + 14.0 * d2 + 15.0);
        assert_near(
            variance("x: MeasureValued, coupled"),
            4.0 * d2 * (4.0 / std::f64::consts::PI - 1.0),
        );
    }
    assert!(sweep.to_csv().starts_with("k,estimator,entry,mean,mean_se,"));
    assert!(sweep.report("").to_html().contains("Against k"));
}

#[test]
fn the_true_gradient_is_not_misled_by_a_wave_or_a_narrow_bump() {
    use std::f64::consts::{PI, TAU};
    type Cost = for<'t> fn(Var<'t>) -> Var<'t>;
    let wave = TAU * (0.2 * PI).cos() * (-0.02 * PI * PI).exp();
    let cases: [(f64, f64, Cost, f64); 2] = [
        (10.1, 0.1, |z| (TAU * z).sin(), wave),
        (100.0, 0.5, |z| (z - 100.0) * (-(z - 100.0).square() / 2.0).exp(), 1.25_f64.powf(-1.5)),
    ];
    for ((m, sd, cost, slope), count) in cases.into_iter().flat_map(|case| [(case, 1), (case, 3)]) {
        let model = |t: &Tape| {
            t.cost(cost(t.sample("z", Normal::new(t.param("m", m), sd).iid(&[count]))));
            Ok(())
        };
        let comparison = Study::new(model).replicates(16_000).run().unwrap();
        let summary = comparison.get("as written", "m").unwrap();
        assert_near(summary.mean(), count as f64 * slope);
        assert_near(summary.bias().unwrap(), 0.0);
    }
}
