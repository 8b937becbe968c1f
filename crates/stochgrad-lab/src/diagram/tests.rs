use stochgrad::prelude::*;

use super::models::{self, HOSTILE, drawn};
use super::*;
use crate::report::tests::texts;

/// The lowered view's gradient routes, each as `from -Route-> to label`, with `|` if blocked.
fn routes(diagram: &Diagram) -> Vec<String> {
    let scene = &diagram.scenes[1];
    let name = |card: usize| scene.cards[card].lines[0].text.split(' ').next().unwrap();
    let mut routes = Vec::new();
    for wire in &scene.wires {
        for strand in wire.strands.iter().filter(|strand| strand.route.is_gradient()) {
            let (from, to, route) = (name(wire.target), name(wire.source), strand.route);
            let head = if strand.blocked { '|' } else { '>' };
            let label = strand.label.as_deref().unwrap_or_default();
            routes.push(format!("{from} -{route:?}-{head} {to} {label}").trim().to_owned());
        }
    }
    routes
}

fn shows(diagram: &Diagram, text: &str) -> bool {
    texts(&diagram.to_svg()).iter().any(|line| line == text)
}

fn titles(diagram: &Diagram) -> Vec<String> {
    diagram.scenes[0].cards.iter().map(|card| card.lines[0].text.clone()).collect()
}

#[test]
fn an_open_gate_passes_both_gradients_and_a_closed_gate_starts_a_score_route() {
    // At z = 0 and b = 1 the cost's slope is 2(z - 2), and the score term is 3b (b - sigmoid(z)).
    let diagram = models::mixed("z");
    let expected = [
        "z -Pathwise-> mu 4.00",
        "z -Score-> mu 1.50",
        "b -Score-> z 1.50",
        "cost -Pathwise-> z 4.00",
        "cost -Pathwise-| b",
        "cost -Score-> b credit",
    ];
    assert_eq!(routes(&diagram), expected);
    for text in ["z ~ Normal", "z = f(mu, ε)", "noise", "path ends: closed gate"] {
        assert!(shows(&diagram, text), "{text}");
    }
}

#[test]
fn parameters_fold_by_prefix_into_one_norm() {
    let diagram = drawn(Controls::new(), |t| {
        t.cost(3.0 * t.param("net.w", [1.0, 2.0]) + 2.0 * t.param("net.b", 0.0));
        Ok(())
    });
    assert_eq!(titles(&diagram), ["net ×2", "cost"]);
    // The gradient is [3, 3] and 4, of norm √34.
    assert_eq!(routes(&diagram), ["cost -Pathwise-> net 5.83"]);
}

#[test]
fn a_vae_and_a_long_loop_each_fit_a_screen() {
    let (vae, rollout) = (models::vae(), models::rollout(1000));
    assert_eq!(titles(&vae), ["x", "encoder ×4", "z ~ Normal", "decoder ×4", "cost", "cost"]);
    assert_eq!(titles(&rollout)[2..], ["a# ~ Bernoulli ×1000", "s ~ Normal ×1000", "cost ×1000"]);
    for diagram in [vae, rollout] {
        let [written, lowered] = svg::panels(&diagram.scenes);
        assert!(written.width + lowered.width < 1200.0 && written.height < 700.0);
    }
}

#[test]
fn a_chain_of_a_hundred_thousand_sites_folds() {
    assert!(shows(&models::rollout(50_000), "cost ×50000"));
}

#[test]
fn a_branch_credits_only_the_cost_after_the_read() {
    let diagram = models::branch();
    let scene = &diagram.scenes[1];
    let credit = |wire: &&scene::Wire| wire.labels().iter().any(|label| label.text == "credit");
    let credited: Vec<_> = scene.wires.iter().filter(credit).map(|wire| wire.target).collect();
    assert_eq!(titles(&diagram), ["logit", "w", "b ~ Bernoulli", "cost", "read", "cost"]);
    assert_eq!(credited, [5]);
    assert!(shows(&diagram, "path ends: a read"));
}

#[test]
fn a_jump_ends_the_path_but_not_the_credit() {
    let diagram = models::jump();
    let expected = ["z -Score-> mu 0.750", "cost -Score-> z credit", "cost -Pathwise-| gt"];
    assert_eq!(routes(&diagram), expected);
    assert!(shows(&diagram, "path ends: a jump"));
}

#[test]
fn no_route_passes_stop_gradient_and_bias_is_labelled() {
    let diagram = models::cut();
    let expected =
        ["z -Pathwise-> mu 2.00", "cost -Pathwise-> z 2.00", "cost -Pathwise-| stop_gradient"];
    assert_eq!(routes(&diagram), expected);
    assert!(shows(&diagram, "path ends: stop_gradient") && shows(&diagram, "BIASED"));
}

#[test]
fn a_jump_that_nothing_uses_is_left_out() {
    let diagram = drawn(Controls::new(), |t| {
        let w = t.param("w", 1.0);
        t.cost(w);
        w.gt(0.0).peek().map(drop)
    });
    assert_eq!(titles(&diagram), ["w", "cost"]);
}

#[test]
fn sites_on_one_line_fold_only_if_treated_alike() {
    let diagram = drawn(Controls::new().estimator("w", Score), |t| {
        ["u", "v", "w"].into_iter().for_each(|name| _ = t.sample(name, Normal::new(0.0, 1.0)));
        Ok(())
    });
    assert_eq!(titles(&diagram), ["u, … ~ Normal ×2", "w ~ Normal"]);
}

#[test]
fn a_graph_too_large_is_cut_down_with_a_note() {
    let diagram = models::tangle(1, 5000);
    assert!(diagram.scenes[0].cards.len() <= 42 && diagram.scenes[0].wires.len() <= MOST_LINKS);
    let Scene { cards, wires, .. } = &diagram.scenes[0];
    let mut costs = (0..cards.len()).filter(|&card| cards[card].look == scene::Look::Cost);
    assert!(costs.all(|cost| wires.iter().any(|wire| wire.target == cost)));
    let text = texts(&diagram.to_svg()).join(" ");
    assert!(text.contains("Cut down to fit") && text.contains("Only 40 of"));
}

#[test]
fn cards_and_labels_never_overlap() {
    let tangles = (0..80).map(|seed| models::tangle(seed, seed as usize));
    for diagram in tangles.chain([Diagram::of(&Tape::new(0)).unwrap()]) {
        let layout = layout::place(&diagram.scenes);
        let labels = layout.tracks.iter().map(|track| track.label);
        let boxes: Vec<_> = layout.cards.iter().copied().chain(labels).collect();
        for (i, a) in boxes.iter().enumerate() {
            for b in &boxes[..i] {
                let beside = (a.x - b.x).abs() >= (a.width + b.width) / 2.0;
                assert!(beside || a.top() > b.bottom() || b.top() > a.bottom(), "{a:?} {b:?}");
            }
        }
    }
}

#[test]
fn names_stay_text_in_svg_and_dot() {
    assert!(shows(&models::mixed(HOSTILE), "<script>\"& ~ Normal"));
    let dot = models::mixed("\"&lt;\\N\0").to_dot();
    assert!(dot.contains(r#"[label="\"&amp;lt;\\N  ~ Normal\nmodels.rs:"#), "{dot}");
}
