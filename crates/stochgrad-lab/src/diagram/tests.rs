use super::graph::{Edge, Graph};
use super::models::{self, HOSTILE};
use super::*;
use crate::report::tests::texts;

/// The lowered view's gradient routes, each as `from -Route-> to label`, with `|` if blocked.
fn routes(graph: &Graph) -> Vec<String> {
    let scene = &Diagram::new(graph).scenes[1];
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

fn shows(graph: &Graph, text: &str) -> bool {
    texts(&Diagram::new(graph).to_svg()).iter().any(|line| line == text)
}

fn titles(graph: &Graph) -> Vec<String> {
    Diagram::new(graph).scenes[0].cards.iter().map(|card| card.lines[0].text.clone()).collect()
}

#[test]
fn an_open_gate_passes_both_gradients_and_a_closed_gate_starts_a_score_route() {
    let graph = models::mixed("z");
    let expected = [
        "z -Pathwise-> mu 2.41",
        "z -Score-> mu 1.27",
        "b -Score-> z 1.27",
        "cost -Pathwise-> z 2.41",
        "cost -Pathwise-| b",
        "cost -Score-> b credit",
    ];
    assert_eq!(routes(&graph), expected);
    for text in ["z ~ Normal", "z = f(mu, ε)", "noise", "path ends: closed gate"] {
        assert!(shows(&graph, text), "{text}");
    }
}

#[test]
fn parameters_fold_by_prefix_into_one_norm() {
    let graph = models::vae();
    assert_eq!(titles(&graph), ["x", "encoder ×4", "z ~ Normal", "decoder ×4", "cost", "cost"]);
    // Two weights of norm 4 and two biases of norm 3 make √50.
    assert!(routes(&graph).contains(&"cost -Pathwise-> decoder 7.07".to_owned()));
    assert!(routes(&graph).contains(&"z -Pathwise-> encoder 7.07 in all".to_owned()));
}

#[test]
fn a_vae_and_a_long_loop_each_fit_a_screen() {
    let rollout = models::rollout(1000);
    assert_eq!(titles(&rollout)[2..], ["a# ~ Bernoulli ×1000", "s ~ Normal ×1000", "cost ×1000"]);
    for graph in [models::vae(), rollout] {
        let [written, lowered] = svg::panels(&Diagram::new(&graph).scenes);
        assert!(written.width + lowered.width < 1200.0 && written.height < 700.0);
    }
}

#[test]
fn a_chain_of_a_hundred_thousand_sites_folds() {
    assert!(shows(&models::rollout(50_000), "cost ×50000"));
}

#[test]
fn a_branch_credits_only_the_cost_after_the_read() {
    let graph = models::branch();
    let scene = &Diagram::new(&graph).scenes[1];
    let credit = |wire: &&scene::Wire| wire.labels().iter().any(|label| label.text == "credit");
    let credited = scene.wires.iter().filter(credit).map(|w| &scene.cards[w.target].lines[1].text);
    assert_eq!(credited.collect::<Vec<_>>(), ["model.rs:6"]);
    assert!(shows(&graph, "path ends: a read"));
}

#[test]
fn a_jump_ends_the_path_but_not_the_credit() {
    let graph = models::jump();
    let expected = ["z -Score-> mu 0.730", "cost -Score-> z credit", "cost -Pathwise-| gt"];
    assert_eq!(routes(&graph), expected);
    assert!(shows(&graph, "path ends: a jump"));
}

#[test]
fn no_route_passes_stop_gradient_and_bias_is_labelled() {
    let graph = models::stopped();
    let expected =
        ["b -Pathwise-> logit 0.600", "cost -Pathwise-> b 2.41", "cost -Pathwise-| stop_gradient"];
    assert_eq!(routes(&graph), expected);
    assert!(shows(&graph, "path ends: stop_gradient") && shows(&graph, "BIASED"));
}

#[test]
fn a_jump_that_nothing_uses_is_left_out() {
    let mut graph = models::mixed("z");
    graph.op("gt", Edge::Jump, &[0]);
    assert_eq!(titles(&graph), titles(&models::mixed("z")));
}

#[test]
fn sites_on_one_line_fold_only_if_treated_alike() {
    let mut graph = Graph::default();
    for site in [["u", "Normal", ""], ["v", "Normal", ""], ["w", "Normal", "chosen"]] {
        graph.site(1, site, &[]);
    }
    assert_eq!(titles(&graph), ["u, … ~ Normal ×2", "w ~ Normal"]);
}

#[test]
fn a_graph_too_large_is_cut_down_with_a_note() {
    let diagram = Diagram::new(&models::tangle(1, 5000));
    assert!(diagram.scenes[0].cards.len() <= 42 && diagram.scenes[0].wires.len() <= MOST_LINKS);
    let Scene { cards, wires, .. } = &diagram.scenes[0];
    let mut costs = (0..cards.len()).filter(|&card| cards[card].look == scene::Look::Cost);
    assert!(costs.all(|cost| wires.iter().any(|wire| wire.target == cost)));
    let text = texts(&diagram.to_svg()).join(" ");
    assert!(text.contains("Cut down to fit") && text.contains("Only 40 of"));
}

#[test]
fn cards_and_labels_never_overlap() {
    let tangles = (0..80).map(|seed| models::tangle(seed, seed as u32));
    for graph in tangles.chain([Graph::default()]) {
        let layout = layout::place(&Diagram::new(&graph).scenes);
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
    let dot = Diagram::new(&models::mixed("\"&lt;\\N\0")).to_dot();
    assert!(dot.contains(r#"[label="\"&amp;lt;\\N  ~ Normal\nmodel.rs:2", "#), "{dot}");
}
