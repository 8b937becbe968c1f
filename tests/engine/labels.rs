//! What may be wrong is labelled, and what did nothing is noted.

use stochgrad::inspect::LabelKind;
use stochgrad::prelude::*;

use crate::common::*;

type Cost = for<'t> fn(Var<'t>) -> Var<'t>;

/// The kinds of label on the Hessian of `cost` at `w`. Its gradient has none.
fn labels_at(w: [f64; 2], cost: Cost) -> Vec<LabelKind> {
    let t = Tape::new(0);
    t.cost(cost(t.param("w", w)));
    assert!(t.backward().unwrap().is_unbiased());
    let labels = t.hessian().unwrap().gradients().labels().to_vec();
    assert_eq!(t.hessian_vector(&Params::new().with("w", w)).unwrap().labels(), labels);
    assert_eq!(t.explain_order(2).unwrap().labels(), labels);
    assert!(labels.iter().all(|label| label.location().file() == file!()));
    labels.iter().map(|label| label.kind()).collect()
}

#[test]
fn a_hessian_exactly_on_a_kink_is_labelled() {
    let costs: [Cost; 9] = [
        |w| w.norm().square(),
        |w| w.abs().square(),
        |w| w.relu() + (-w.abs()).exp().log1p(),
        |w| w.square().relu(),
        |w| (w + 1e6).max(1e6).square(),
        |w| w.at(0).min(w.at(1)).square(),
        |w| w.max_axis(0).square(),
        |w| (w + 1.0).clamp(-1.0, 1.0).square(),
        |w| w.gt(0.0).select_continuous(w, w.expm1()),
    ];
    for (index, cost) in costs.into_iter().enumerate() {
        assert!(labels_at([0.0, 0.0], cost).contains(&LabelKind::Kink), "cost {index}");
        assert_eq!(labels_at([1e-3, -0.4], cost), [], "cost {index}");
    }
}

#[test]
fn a_value_that_rests_on_a_kink_is_not_labelled() {
    let costs: [Cost; 4] = [
        |w| w.norm(),
        |w| (w - 0.5).relu().relu().square(),
        |w| ((w + 1.0) * w.constant([0.0, 1.0])).abs().square(),
        |w| w.square() * w.constant(0.0).relu(),
    ];
    assert_eq!(costs.map(|cost| labels_at([0.0, 1.0], cost).len()), [0; 4]);
}

#[test]
fn gradients_from_plain_numbers_do_not_claim_to_be_unbiased() {
    let numbers: Params = Params::new().with("w", 1.0);
    let (gradients, line) = (Gradients::from(numbers.clone()), line!());
    let label = &gradients.labels()[0];
    assert_eq!((label.kind(), label.location().line()), (LabelKind::External, line));
    assert!(!gradients.is_unbiased());
    assert_eq!(gradients, Gradients::from(numbers));
}

/// The notes on a site `z` with a baseline, which every way to ask must give.
fn notes(controls: Controls) -> Vec<String> {
    let model = |t: &Tape| {
        let z = t.sample_with("z", Normal::new(t.param("m", 0.0), 1.0), Score);
        t.baseline(z, 1.0);
        Ok(t.cost(z.square() + t.sample("y", Normal::new(z, 1.0))))
    };
    let mut t = Tape::new(0);
    t.set_controls(controls);
    model(&t).unwrap();
    let gradients = t.backward().unwrap();
    assert!(gradients.is_unbiased());
    assert!(t.plan(model).unwrap().run().unwrap().notes().eq(gradients.notes()));
    for text in [gradients.to_string(), t.explain().unwrap().to_string()] {
        assert!(gradients.notes().all(|note| text.contains(note)), "{text}");
    }
    gradients.notes().map(String::from).collect()
}

#[test]
fn a_baseline_or_a_control_that_does_nothing_is_noted() {
    assert_eq!(notes(Controls::new().total_credit("z")), [""; 0]);
    let cases = [
        (Controls::new().estimator("z", Score.baseline(2.0)), "a baseline of its own"),
        (Controls::new().estimator("z", LeaveOneOut::new(2)), "replaces the score term"),
        (Controls::new().estimator("z", Pathwise), "is pathwise"),
        (Controls::new().total_credit("y"), "`total_credit` has no effect"),
        (Controls::new().estimator("Z", Score), "a site `Z`, which this run did not draw"),
        (Controls::new().fix("m", 1.0), "a site `m`, which this run did not draw"),
        (Controls::new().fix_at("z", 1, 0.0), "fix draw 1 of site `z`"),
    ];
    for (controls, words) in cases {
        let notes = notes(controls);
        assert!(notes.len() == 1 && notes[0].contains(words), "{notes:?}; expected {words}");
    }
}

#[test]
fn a_cost_that_is_kept_whole_keeps_the_baseline_inside_it() {
    // The estimate is c (b - 1/2), with c = b when whole, and c = y + b when split.
    let model = |is_whole: bool| {
        move |t: &Tape| {
            let y = t.sample("y", Normal::new(100.0, 1.0));
            let b = t.sample("b", Bernoulli::logits(t.param("l", 0.0)));
            let cost = (y + b).abs() - y.abs();
            Ok(t.cost(if is_whole { cost.keep_whole() } else { cost }))
        }
    };
    for (is_whole, variance) in [(true, 0.0625), (false, 2525.3125)] {
        let found = exact_gradient(model(is_whole), &["l"]);
        assert_close(&[found.mean[0], found.variance[0]], &[0.25, variance], 1e-5);
    }
}
