//! Any sequence of calls gives a value or an error, and never a panic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stochgrad::ErrorKind::{Domain, Limit, Shape, Usage};
use stochgrad::prelude::*;

use crate::common::*;

#[test]
fn the_first_error_sticks_with_its_line() {
    let mut t = Tape::new(0);
    let scale = t.param("s", [[1.0, 1.0], [1.0, -0.2]]);
    let (z, line) = (t.sample("z", Normal::new(0.0, scale)), line!());
    t.cost(z + t.constant([1.0; 3]).sum_axis(4));
    let expected =
        format!("{}:{line}: Normal: scale[1, 1] = -0.2; expected positive and finite", file!());
    for error in [
        z.item().err(),
        scale.peek().err(),
        t.backward().err(),
        t.surrogate(1).err(),
        t.grad(z, &[z]).err(),
    ] {
        assert_eq!(error.unwrap().to_string(), expected);
    }
    t.reset();
    assert!(t.backward().is_ok());
}

#[test]
fn errors_name_the_shapes_the_axis_or_the_tape() {
    let fresh = |formula: crate::axes::Formula| {
        let t = Tape::new(0);
        formula(&t, t.param("x", [1.0, 2.0])).peek()
    };
    assert_refused(fresh(|t, x| x + t.constant([1.0; 3])), Shape, line!(), &["add", "[2]", "[3]"]);
    assert_refused_here(
        fresh(|t, x| x.matmul(t.constant([[1.0; 2]; 3]))),
        Shape,
        &["matmul", "[2]", "[3, 2]"],
    );
    assert_refused_here(fresh(|_, x| x.softmax(1)), Shape, &["softmax", "axis 1", "[2]"]);
    assert_refused_here(fresh(|_, x| x.gather(0, x)), Domain, &["index[1] = 2"]);
    assert_refused_here(fresh(|_, x| x.broadcast(&[1 << 40, 2])), Limit, &["broadcast"]);
    assert_refused_here(fresh(|t, _| t.param("x", 1.0)), Shape, &["`x`", "[2]"]);
    assert_refused_here(
        fresh(|_, x| Bernoulli::logits(2.0).log_prob(x / 4.0)),
        Domain,
        &["value[0] = 0.25", "0 or 1"],
    );
    let (t, other) = (Tape::new(0), Tape::new(0));
    assert_refused_here((t.constant(1.0) + other.constant(1.0)).item(), Usage, &["another tape"]);
    assert!(other.backward().is_err());
}

#[test]
fn a_model_that_never_ends_is_stopped() {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().node_limit(1000));
    let error = std::iter::repeat_with(|| t.sample("b", Bernoulli::probs(1.0)).item())
        .find_map(Result::err);
    assert_eq!(error.unwrap().kind(), Limit);
}

const NUMBERS: [f64; 12] =
    [0.0, 1.0, 1.0, 0.5, 0.5, 2.0, -1.0, 1e300, 1e-320, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
const SHAPES: [&[usize]; 14] = [
    &[],
    &[],
    &[2],
    &[2],
    &[1],
    &[2, 2],
    &[2, 2],
    &[2, 1],
    &[2, 2, 2],
    &[0],
    &[2, 0],
    &[0, 2],
    &[1 << 33, 1 << 33],
    &[1; 17],
];
const AXES: [i64; 8] = [0, 0, -1, -1, 1, 2, -3, i64::MIN];

fn distribution<'t, T: Float>(code: usize, x: Var<'t, T>, y: Var<'t, T>) -> Dist<'t, T> {
    let positive = if code.is_multiple_of(3) { y } else { y.exp() };
    let all = crate::families::all(x, positive);
    let dist = all[code % all.len()];
    match code / 64 % 12 {
        0 => dist.iid(SHAPES[code % SHAPES.len()]),
        1 => dist.exp(),
        2 => dist.affine(x, positive).tanh(),
        3 => dist.sigmoid().affine(1.0, -2.0),
        _ => dist,
    }
}

/// Makes one call, chosen by `codes`, and gives the `Var` that it made, if any.
fn call<'t, T: Float>(
    t: &'t Tape<T>,
    vars: &[Var<'t, T>],
    [what, i, j, k]: [usize; 4],
) -> Option<Var<'t, T>> {
    let (x, y) = (vars[vars.len() - 1 - i % vars.len().min(4)], vars[j % vars.len()]);
    let (shape, axis, number) =
        (SHAPES[k % SHAPES.len()], AXES[k % AXES.len()], NUMBERS[j % NUMBERS.len()]);
    let tensor = || Tensor::full(shape, T::from_f64(number)).ok();
    let weighting = [Weighting::Plain, Weighting::Dreg, Weighting::Vimco][j % 3];
    let estimators = crate::families::estimators(number);
    Some(match what % 56 {
        0 | 1 => t.param(["a", "b", "c.w", ""][i % 4], tensor()?),
        2 => t.input("x", tensor()?),
        3 => x + y,
        4 => x * y / number,
        5 => x.pow(y).ln(),
        6 => x.gt(y).select_continuous(x, y),
        7 => x.select(y, number).clamp(number, y),
        8 => x.matmul(y),
        9 => x.reshape(shape),
        10 => x.broadcast(shape),
        11 => x.permute(shape),
        12 => x.transpose(),
        13 => x.unsqueeze(axis),
        14 => x.slice(axis, i % 3..=[0, 1, usize::MAX][j % 3]),
        15 => x.at(j % 3),
        16 => x.roll(axis, [1, -1, isize::MIN][j % 3]),
        17 => t.concat(axis, &[x, y][..j % 3]),
        18 => t.stack(axis, &[x, y][..j % 3]),
        19 => x.gather(axis, y),
        20 => x.pick(axis, y),
        21 => x.mean_axis(axis),
        22 => x.prod_axis(axis) + x.prod(),
        23 => x.min_axis(axis),
        24 => x.argmax(axis),
        25 => x.cumsum(axis).norm(),
        26 => x.softmax(axis).ln(),
        27 => x.logsumexp(axis).mean(),
        28 => x.log_mean_exp(axis, weighting),
        29 => x.lgamma().digamma().stop_gradient(),
        30 => Mlp::new("c", shape, Activation::Relu).forward(x),
        31..=34 => t.sample("z", distribution(k, x, y)),
        35..=39 => {
            t.sample_with("z", distribution(k, x, y), estimators[i % estimators.len()].clone())
        }
        40 => distribution(k, x, y).log_prob(y),
        41 => t.kl(distribution(k, x, y), distribution(k + j % 2, y, x)),
        42 => [t.mean(distribution(k, x, y)), t.variance(distribution(k, x, y))][j % 2],
        43 => t.entropy(distribution(k, x, y)),
        44 => t.surrogate(j % 3).ok()?,
        45 => t.grad(x, &[y, x]).ok()?[0],
        46 => return (t.baseline(x, y), None).1,
        47 => return (t.learned_baseline(x, y, "c"), None).1,
        48 => return (x.item(), x.value(), format!("{x} {x:?}"), None).3,
        _ => return (t.cost(x), None).1,
    })
}

/// Makes the calls and asks everything of the tape. Says whether it got a gradient.
fn abuse<T: Float>(calls: &[[usize; 4]], control: usize) -> bool {
    let (mut t, other) = (Tape::<T>::seeded(0), Tape::seeded(0));
    let controls = Controls::new().node_limit(100_000);
    t.set_controls(match control % 8 {
        0 => controls.fix("z", NUMBERS[control / 8 % NUMBERS.len()]),
        1 => controls.total_credit("z"),
        2 => controls.force_pathwise("z"),
        _ => controls,
    });
    let model = |t: &Tape<T>| {
        let mut vars = vec![t.param("p", 0.3), t.param("q", [0.3, 0.7])];
        vars.extend(control.is_multiple_of(61).then(|| other.constant(1.0)));
        for &codes in calls {
            vars.extend(call(t, &vars, codes));
        }
        Ok(t.cost(vars[vars.len() - 1]))
    };
    if let Ok(mut plan) = t.plan(model) {
        let _ = (plan.run().is_ok(), plan.run_many(0..3, |_| ()));
    }
    t.reset();
    let _ = model(&t);
    let _ =
        (t.draws(), t.explain().map(|table| table.to_string()), t.expect_finite(), t.total_cost());
    let answered = t.backward().is_ok();
    let _ =
        (t.hessian(), t.hessian_vector(&Params::new().with("p", 1.0)), t.draws(), format!("{t:?}"));
    t.reset();
    answered
}

#[test]
fn no_sequence_of_calls_panics() {
    let cases = std::env::var("CASES").map_or(6000, |cases| cases.parse().unwrap());
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let answered = std::cell::Cell::new(0);
    let inputs =
        (prop::collection::vec(prop::array::uniform4(0..100_000usize), 1..8), 0..1000usize);
    let test = |(calls, control): (Vec<_>, _)| {
        answered.set(
            answered.get()
                + u32::from(abuse::<f64>(&calls, control) & abuse::<f32>(&calls, control)),
        );
        Ok(())
    };
    proptest::test_runner::TestRunner::new(config).run(&inputs, test).unwrap();
    assert!(
        answered.get() > cases / 10,
        "only {} sequences got as far as a gradient",
        answered.get()
    );
}
