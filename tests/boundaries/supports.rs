//! A support that moves is refused with only those fixes that serve its site.

use stochgrad::prelude::*;

use crate::common::*;
use crate::{slopes, theta};

type Cost = fn(Var<'_>) -> Var<'_>;

/// A refusal of the `model`, at this `order` and with each of the `controls`, offers these fixes alone.
#[track_caller]
fn assert_offers(
    model: impl Fn(&Tape) -> Var<'_>,
    order: usize,
    controls: &[Controls],
    fixes: &[&str],
) {
    const ALL: [&str; 8] = [
        "`Pathwise`",
        "`Boundary`",
        "`Score`",
        "`Auto`",
        "pick",
        "theta * u",
        "first order",
        "as data",
    ];
    for controls in controls {
        let mut t = Tape::new(0);
        t.set_controls(controls.clone());
        t.cost(model(&t));
        let error =
            if order == 1 { t.backward().err() } else { t.hessian().err() }.expect("refused");
        let offered: Vec<_> = ALL.into_iter().filter(|fix| error.message().contains(fix)).collect();
        assert_eq!(offered, fixes, "{error}");
        assert!(
            error.message().contains("moves with") && error.location().file() == file!(),
            "{error}"
        );
    }
}

/// `Auto`, `Score`, `Pathwise` and `Boundary`.
fn choices() -> [Controls; 4] {
    let new = Controls::new;
    [
        new(),
        new().estimator("x", Score),
        new().estimator("x", Pathwise),
        new().estimator("x", Boundary),
    ]
}

fn mixture<'t>(t: &'t Tape, scale: Var<'t>) -> Dist<'t> {
    Mixture::logits(t.constant([0.0, 0.0]), Uniform::new(0.0, scale * t.constant([1.0, 3.0])))
}

fn uniform(t: &Tape) -> Var<'_> {
    t.sample("x", Uniform::new(0.0, theta(t)))
}

#[test]
fn a_site_with_no_path_is_split_or_scaled() {
    let fixes = ["pick", "theta * u"];
    assert_offers(|t| t.sample("x", mixture(t, theta(t))), 1, &choices(), &fixes);
    assert_offers(|t| t.sample("x", mixture(t, theta(t))), 2, &choices(), &fixes);
    assert_offers(
        |t| t.sample("x", ZeroInflated::probs(0.5, Uniform::new(0.0, theta(t)))),
        1,
        &choices(),
        &fixes,
    );

    // The mean is `θ`, and the chance of more than 0.1 is `1 - (0.1 / θ + 0.1 / 3θ) / 2`.
    let costs: [(Cost, f64); 2] = [(|x| x, 1.0), (|x| x.gt(0.1), 0.2 / 3.0 / 0.09)];
    for (f, slope) in costs {
        let split = |t: &Tape| {
            let k = t.sample("k", Categorical::logits(t.constant([0.0, 0.0])));
            let x = t.sample("x", Uniform::new(0.0, theta(t) * t.constant([1.0, 3.0])));
            Ok(t.cost(f(x).pick(-1, k)))
        };
        let scaled =
            |t: &Tape| Ok(t.cost(f(theta(t) * t.sample("u", mixture(t, t.constant(1.0))))));
        slopes(split, &["theta"], 2000).agrees_with(&[slope]).rejects(&[0.0]);
        slopes(scaled, &["theta"], 2000).agrees_with(&[slope]).rejects(&[0.0]);
    }
}

#[test]
fn a_site_with_a_path_is_told_the_estimator_that_serves_it() {
    let [auto, score, pathwise, boundary] = choices();
    assert_offers(uniform, 1, std::slice::from_ref(&score), &["`Pathwise`", "theta * u"]);
    let found = exact(|t| Ok(t.cost(uniform(t))), pathwise.clone(), |t| gradient(t, &["theta"]));
    assert_close(&found.mean, &[0.5], 1e-9);

    let step: fn(&Tape) -> Var<'_> = |t| uniform(t).gt(0.1);
    assert_offers(step, 1, &[score, pathwise], &["`Boundary`"]);
    assert_offers(step, 2, &choices(), &["`Boundary`", "first order"]);
    for controls in [boundary, auto] {
        let found = exact(|t| Ok(t.cost(step(t))), controls, |t| gradient(t, &["theta"]));
        assert_close(&found.mean, &[0.1 / 0.09], 1e-9);
    }
}

#[test]
fn a_read_a_short_path_and_a_count_each_have_their_own_fix() {
    let read: fn(&Tape) -> Var<'_> = |t| t.constant(uniform(t).item().unwrap());
    assert_offers(read, 1, &choices(), &["`Auto`"]);

    let shifted: fn(&Tape) -> Var<'_> =
        |t| t.sample("x", Gamma::new(theta(t) + 2.0, 1.0).affine(theta(t), 1.0));
    assert_offers(shifted, 2, &choices(), &["`Pathwise`", "theta * u", "first order"]);
    slopes(|t: &Tape| Ok(t.cost(shifted(t))), &["theta"], 2000).agrees_with(&[2.0]).rejects(&[1.0]);
    let t = Tape::new(0);
    t.cost(theta(&t) + t.sample("u", Gamma::new(theta(&t) + 2.0, 1.0)));
    t.hessian().unwrap();

    assert_offers(
        |t| t.sample("x", Binomial::new(t.param("n", 4.0), 0.5)),
        1,
        &choices(),
        &["as data"],
    );
}
