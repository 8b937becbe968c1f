//! Which terms are credited to which sites, along which axes, and at what cost in time.

use stochgrad::prelude::*;

use crate::common::*;

/// The aligned axes of each term that is credited to the site `b`.
fn credited(t: &Tape) -> Vec<Vec<(usize, usize)>> {
    t.explain().unwrap().site("b").unwrap().terms().map(|term| term.axes().to_vec()).collect()
}

fn coins<'t>(t: &'t Tape, shape: &[usize]) -> Var<'t> {
    t.sample("b", Bernoulli::logits(t.param("a", Tensor::<f64>::zeros(shape).unwrap())))
}

#[test]
fn each_op_keeps_the_axes_that_it_should() {
    type Case = (for<'t> fn(&'t Tape, Var<'t>) -> Var<'t>, &'static [(usize, usize)]);
    let cases: [Case; 12] = [
        (|_, b| b, &[(0, 0), (1, 1)]),
        (|_, b| b.transpose(), &[(0, 1), (1, 0)]),
        (|_, b| b * b.transpose(), &[]),
        (|_, b| b.sum_axis(0), &[(1, 0)]),
        (|_, b| b.softmax(1), &[(0, 0)]),
        (|_, b| b.reshape(&[3, 1, 3]), &[(0, 0), (1, 2)]),
        (|_, b| b.reshape(&[9]), &[]),
        (|t, b| b.matmul(t.constant([[1.0; 3]; 3])), &[(0, 0)]),
        (|t, b| t.constant([[1.0; 3]; 3]).matmul(b), &[(1, 1)]),
        (|t, b| t.constant([[1.0; 4]; 2]).gather(0, b), &[(0, 0), (1, 1)]),
        (|t, b| t.sample("z", Normal::new(b, 1.0).iid(&[3])), &[(0, 1), (1, 2)]),
        (|t, b| t.sample("k", OneHotCategorical::logits(b)), &[(0, 0)]),
    ];
    for (index, (op, axes)) in cases.into_iter().enumerate() {
        let t = Tape::new(0);
        t.cost(op(&t, coins(&t, &[3, 3])).exp());
        assert_eq!(credited(&t), [axes], "case {index}");
    }
}

#[test]
fn a_cost_is_split_through_its_linear_tail() {
    let t = Tape::new(0);
    let (b, other) = (coins(&t, &[4]), t.sample("other", Bernoulli::probs(0.5)));
    t.cost(-(t.input("weight", 0.5) * (b.exp() - b.cumsum(0).exp() + other + 7.0)).mean());
    assert_eq!(credited(&t), [vec![], vec![(0, 0)]]);
}

#[test]
fn a_read_loses_every_axis_but_only_for_later_costs() {
    let t = Tape::new(0);
    let b = coins(&t, &[4]);
    t.cost(b.exp());
    b.value().unwrap();
    t.cost(b.exp());
    assert_eq!(credited(&t), [vec![(0, 0)], vec![]]);
}

#[test]
fn a_scale_that_is_a_parameter_or_a_broadcast_is_carried_through_the_split() {
    let model = |t: &Tape| {
        let (b, w) = (t.sample("b", Bernoulli::logits(t.param("a", 0.0))), t.param("w", 2.0));
        Ok(t.cost((b + t.constant([1.0, 2.0, 3.0])) * w / (w + 2.0) + (b + b)))
    };
    // The expected cost is (3 p + 6) w / (w + 2) + 6 p.
    assert_close(&exact_gradient(model, &["a", "w"]).mean, &[7.5 / 4.0, 7.5 / 8.0], 1e-10);
    assert_close(
        &exact_hessian(model, &["a", "w"]),
        &[0.0, 3.0 / 32.0, 3.0 / 32.0, -7.5 / 16.0],
        1e-10,
    );
}

#[test]
fn an_infinite_cost_does_not_spoil_a_site_that_it_does_not_depend_on() {
    let t = Tape::new(0);
    for site in 0..40 {
        let b = t.sample("b", Bernoulli::logits(t.param(&format!("a{site}"), 0.0)));
        t.cost((b + if site == 20 { f64::INFINITY } else { 1.0 }).exp());
    }
    let gradients = t.backward().unwrap();
    assert!(gradients.iter().all(|(name, g)| g.item().unwrap().is_finite() == (name != "a20")));
}

/// Each site of a long chain gets exactly its cost-to-go, by `backward` and by the surrogate.
#[test]
fn a_long_chain_gets_cost_to_go() {
    let t = Tape::new(5);
    let a = t.param("a", 0.2);
    let (mut state, mut steps) = (t.constant([0.0, 0.0]), Vec::new());
    for _ in 0..300 {
        let logits = a + 0.5 * state;
        state = t.sample("b", Bernoulli::logits(logits));
        t.cost(state.exp());
        steps.push((state.peek().unwrap().to_vec(), logits.sigmoid().peek().unwrap().to_vec()));
    }
    let (mut to_go, mut expected) = ([0.0; 2], 0.0);
    for (b, p) in steps.iter().rev() {
        for row in 0..2 {
            to_go[row] += b[row].exp();
            expected += to_go[row] * (b[row] - p[row]);
        }
    }
    let by_surrogate = t.grad(t.surrogate(1).unwrap(), &[a]).unwrap()[0].item().unwrap();
    assert_close(&[gradient(&t, &["a"]).unwrap()[0], by_surrogate], &[expected; 2], 1e-10);
}

#[test]
fn lowering_a_chain_adds_a_bounded_number_of_nodes_a_site() {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().node_limit(40 * 20_000));
    let (a, mut state, mut total) = (t.param("a", 0.2), t.constant(0.0), t.constant(0.0));
    for _ in 0..20_000 {
        state = t.sample("b", Bernoulli::logits(a + state));
        total += state;
        t.cost(total);
    }
    assert!(t.backward().is_ok() && t.surrogate(2).is_ok());
}

#[test]
fn sites_of_many_shapes_and_with_many_gaps_are_each_scored_once() {
    // More runs and shapes than a set can hold. A term that is worth 1 gives each site its plain score.
    let t = Tape::new(2);
    let draws: Vec<_> = (0..90)
        .map(|i| {
            t.sample("b", Bernoulli::logits(t.param(&format!("a{i}"), 0.0)).iid(&[1 + i % 30]))
        })
        .collect();
    t.cost(draws.iter().step_by(2).fold(t.constant(1.0), |one, b| one.max(b.max_axis(0))));
    let gradients = t.backward().unwrap();
    for (i, b) in draws.iter().enumerate().step_by(2) {
        assert_close(
            &flat(&gradients, &[&format!("a{i}")]),
            &[(*b - 0.5).sum().item().unwrap()],
            1e-12,
        );
    }
}

#[test]
fn the_table_names_each_estimator_its_reason_and_its_terms() {
    let t = Tape::new(0);
    let z = t.sample("z", Normal::new(t.param("m", [0.0, 1.0]), 1.0));
    let ((), line) = (t.cost(z.gt(0.0)), line!());
    let expected = format!(
        "z     Normal [2]    Score      its path meets the jump of `gt` at credit.rs:{line}  `gt` at credit.rs:{line}, along axis 0"
    );
    let table = t.explain().unwrap().to_string();
    assert_eq!(table.lines().skip(1).collect::<Vec<_>>(), [&expected, "The estimate is unbiased."]);
}
