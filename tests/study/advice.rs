//! Advice, where the best estimator wins by far more than any noise in its time.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Advisor, Progress, Study};

use crate::{assert_near, models};

#[test]
fn advice_finds_an_estimator_with_no_variance_and_prints_its_code() {
    let advice = Advisor::new(models::four_coins).seconds(2.0).run().unwrap();
    let [("b", code)] = advice.choices().collect::<Vec<_>>()[..] else { panic!("{advice}") };
    assert!(
        advice.to_string().contains(&format!(".estimator(\"b\", {code})"))
            && !advice.is_within_noise()
    );
    let comparison = Study::new(models::four_coins)
        .variant("advised", advice.controls())
        .replicates(10)
        .run()
        .unwrap();
    assert_near(comparison.get("advised", "a[0]").unwrap().mean(), 0.117967159945);
    assert!(comparison.totals().all(|total| total.variance().value() < 1e-20), "{advice}");
}

#[test]
fn advice_replaces_what_is_biased_or_refused() {
    let biased = |t: &Tape| {
        Ok(t.cost(t.sample_with("z", Bernoulli::logits(t.param("a", 0.0)), StraightThrough)))
    };
    let refused = |t: &Tape| Ok(t.cost(t.sample("z", Normal::new(t.param("a", 0.0), 1.0)).item()?));
    for model in [biased as fn(&Tape) -> Result<()>, refused] {
        let (advice, mut t) = (Advisor::new(model).seconds(0.3).run().unwrap(), Tape::new(0));
        t.set_controls(advice.controls());
        assert!(
            model(&t).and_then(|()| t.backward()).unwrap().is_unbiased() && advice.gain().is_none()
        );
    }
}

#[test]
fn a_site_that_an_inner_gradient_crosses_is_left_alone() {
    let model = |t: &Tape| {
        let theta = t.param("theta", 0.3);
        Ok(t.cost(
            t.estimate(t.sample("z", Normal::new(theta, 1.0)).square(), &[theta])?[0].square(),
        ))
    };
    let advice = Advisor::new(model).seconds(0.3).run().unwrap();
    assert!(
        advice.choices().next().is_none() && advice.to_string().contains("`z` stays"),
        "{advice}"
    );
    let comparison = Study::new(model)
        .estimator("z", Score)
        .estimator("z", Pathwise)
        .replicates(10)
        .run()
        .unwrap();
    assert_eq!(comparison.refusals().map(|(label, _)| label).collect::<Vec<_>>(), ["z: Score"]);
}

#[test]
fn a_bad_budget_and_a_cancelled_search_are_errors() {
    let advisor = || Advisor::new(models::quadratic);
    assert!(advisor().seconds(f64::NAN).run().unwrap_err().message().contains("positive"));
    let progress = Progress::new();
    progress.cancel();
    assert_eq!(advisor().progress(&progress).run().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_report_opens_with_its_ranking_and_gives_boundary_terms_their_share() {
    let model = |t: &Tape| {
        let (theta, b) = (t.param("theta", 0.3), t.sample("b", Bernoulli::probs(0.5)));
        Ok(t.cost(b * t.sample("e", Normal::new(0.0, 1.0)).gt(theta)))
    };
    let study = Study::new(model).estimator("b", Score).estimator("b", StraightThrough);
    let comparison = study.replicates(100).run().unwrap();
    assert_eq!(comparison.get("b: Score", "theta").unwrap().share("boundaries"), Some(1.0));
    let page = comparison.report("").to_html();
    let places = ["only unbiased variant", "(biased) b: Straight", "<table", "boundary term"];
    assert!(places.map(|words| page.find(words).unwrap()).is_sorted());
}
