//! Threads, ranges, branches and limits.

use std::ops::Range;

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Comparison, Progress, Study};

use crate::{assert_near, assert_same_up_to_rounding, models, timeless};

fn quadratic(range: Range<u64>) -> Study<'static> {
    let study = Study::new(models::quadratic).estimator("x", Pathwise);
    study.estimator("x", Score.moving_average(0.99)).range(range).sampled()
}

fn merged(parts: impl IntoIterator<Item = Study<'static>>) -> Result<Comparison> {
    let saved = |study: Study<'_>| Comparison::from_json(&study.run()?.to_json());
    parts.into_iter().map(saved).reduce(|a, b| a?.merge(&b?)).unwrap()
}

#[test]
fn the_numbers_do_not_depend_on_the_thread_count() {
    let before = stochgrad::threads();
    let [one, two, five] = [1, 2, 5].map(|threads| {
        stochgrad::set_threads(threads);
        timeless(&quadratic(0..12_345).run().unwrap())
    });
    stochgrad::set_threads(before);
    assert_eq!(one, two);
    assert_eq!(one, five);
}

#[test]
fn disjoint_ranges_merge_into_their_union_in_any_order() {
    let parts = merged([11_000..12_000, 0..1, 777..11_000, 1..777].map(quadratic)).unwrap();
    assert_same_up_to_rounding(&parts, &quadratic(0..12_000).run().unwrap());
    assert!(parts.to_string().contains("Replicates 0..12000 of"));
}

#[test]
fn overlaps_and_mismatches_do_not_merge() {
    let other_model = Study::new(|t: &Tape| models::quadratic(t).map(|()| t.cost(1.0)));
    let other_model =
        other_model.estimator("x", Pathwise).estimator("x", Score.moving_average(0.99));
    let cases = [
        (quadratic(5..20), "both ran the replicates 5..10"),
        (quadratic(10..20).seed(1), "seeds are 0 and 1"),
        (quadratic(10..20).param("m", 2.0), "values of `m` are 1.0 and 2.0"),
        (quadratic(10..20).estimator("x", Score), "variants"),
        (other_model.range(10..20), "mean costs"),
    ];
    for (other, problem) in cases {
        let error = merged([quadratic(0..10), other]).unwrap_err();
        assert!(error.message().contains(problem), "{error}");
    }
}

#[test]
fn a_parameter_of_a_rare_branch_counts_as_zero_elsewhere() {
    let study =
        |range| Study::new(models::rare_branch).estimator("inner", Score).range(range).sampled();
    let whole = study(0..150_000).run().unwrap();
    assert_near(whole.get("inner: Score", "rare").unwrap().mean(), 1.0);
    assert!(study(0..3).run().unwrap().get("inner: Score", "rare").is_err());
    let parts = merged([0..3, 3..150_000].map(study)).unwrap();
    let [a, b] =
        [&whole, &parts].map(|found| found.get("inner: Score", "rare").unwrap().variance().value());
    assert!((a / b - 1.0).abs() < 1e-9);
}

#[test]
fn a_name_that_the_model_never_uses_is_an_error() {
    let study = || Study::new(models::quadratic);
    let error = study().estimator("y", Score).run().unwrap_err();
    assert!(
        error.message().contains("no site `y`") && error.message().contains("[`x`]"),
        "{error}"
    );
    assert_eq!(error.location().file(), file!());
    assert!(study().param("mu", 0.0).run().unwrap_err().message().contains("no parameter `mu`"));
    assert!(study().replicates(0).run().unwrap_err().message().contains("at least one"));
    assert!(
        study()
            .estimator("x", Score)
            .estimator("x", Score)
            .run()
            .unwrap_err()
            .message()
            .contains("distinct")
    );
}

#[test]
fn a_refused_estimator_is_a_row_with_its_reason() {
    let study = Study::new(models::four_coins).estimator("b", Pathwise).estimator("b", Score);
    let comparison = study.replicates(100).run().unwrap();
    let [(label, reason)] = comparison.refusals().collect::<Vec<_>>()[..] else {
        panic!("{comparison}")
    };
    assert!(label == "b: Pathwise" && reason.contains("models.rs"), "{reason}");
    assert!(comparison.to_string().contains(reason) && comparison.to_csv().contains("refused"));
    assert!(comparison.get(label, "a").unwrap_err().message().contains(reason));
    assert!(comparison.get("b: Score", "a").is_ok());
}

#[test]
fn a_model_too_large_to_enumerate_is_sampled_and_says_so() {
    let model = |t: &Tape| {
        t.cost(t.sample("b", Bernoulli::logits(t.param("a", 0.0)).iid(&[64])));
        Ok(())
    };
    let comparison = Study::new(model).replicates(20_000).run().unwrap();
    let summary = comparison.get("as written", "a").unwrap();
    assert!(!summary.is_exact() && comparison.to_string().contains("Sampled, not exact"));
    assert_near(summary.variance(), 64.0 / 16.0);
    assert_near(summary.bias().unwrap(), 0.0);
}

#[test]
fn a_model_that_never_ends_is_stopped() {
    let model = |t: &Tape| {
        while t.sample("b", Bernoulli::probs(t.constant(1.0))).item()? == 1.0 {}
        Ok(())
    };
    let error = Study::new(model).run().unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.message().contains("2000000"), "{error}");
}

#[test]
fn a_learned_baseline_is_no_entry_of_the_gradient() {
    let model = |t: &Tape| {
        let b = t.sample("b", Bernoulli::logits(t.param("a", 0.0)));
        t.learned_baseline(b, t.param("critic", 1.0), "critic");
        t.cost(3.0 * b);
        Ok(())
    };
    let comparison = Study::new(model).replicates(100).run().unwrap();
    assert!(!comparison.to_csv().contains("critic"));
    assert_near(comparison.totals().next().unwrap().mean(), 0.75);
}

#[test]
#[should_panic]
fn a_panic_in_the_model_reaches_the_caller() {
    let model = |t: &Tape| {
        assert!(t.replicate() < 500);
        models::rare_branch(t)
    };
    _ = Study::new(model).run();
}

#[test]
fn a_plan_gives_the_numbers_of_the_eager_tape() {
    let run = |varies: bool| {
        let model = move |t: &Tape| {
            // A constant that differs between replicates rules out a plan.
            let varying = t.constant(if varies { t.replicate() as f64 } else { 1.0 });
            t.cost(varying);
            models::four_coins(t).and_then(|()| models::quadratic(t))
        };
        let study = Study::new(model)
            .variant("plain", Controls::new())
            .estimator("x", MeasureValued::new());
        let study =
            study.estimator("b", LeaveOneOut::new(3)).estimator("x", Score.moving_average(0.9));
        study.reference("m", 3.0).sampled().range(100..3000).run().unwrap()
    };
    let (planned, eager) = (run(false), run(true));
    assert!(
        !planned.to_string().contains("eager") && eager.to_string().contains("eager"),
        "{planned}"
    );
    assert_same_up_to_rounding(&planned, &eager);
}

fn fails_late(t: &Tape) -> Result<()> {
    if t.replicate() == 700 {
        return Err(Error::new(ErrorKind::Usage, "the data ran out"));
    }
    models::rare_branch(t)
}

#[test]
fn a_late_error_of_the_model_is_no_refusal_of_a_variant() {
    let error = Study::new(fails_late).estimator("b", Score).run().unwrap_err();
    assert_eq!(error.message(), "the data ran out");
}

#[test]
fn progress_counts_a_studys_replicates_and_a_cancelled_one_gives_no_figures() {
    let progress = Progress::new();
    let study =
        Study::new(models::quadratic).reference("m", 3.0).replicates(500).progress(&progress);
    study.run().unwrap();
    assert_eq!((&*progress.task(), progress.done(), progress.total()), ("as written", 500, 500));
    progress.cancel();
    assert_eq!(study.run().unwrap_err().kind(), ErrorKind::Cancelled);
}
