//! Chains of transforms, at their own draws, with every kind of argument.

use stochgrad::Dist;
use stochgrad::prelude::*;
use stochgrad_tests::{assert_within, cost_and_gradient};

use crate::{Family, INF, assert_mean, numbers};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Affine(f64, f64),
    Exp,
    Sigmoid,
    Tanh,
}
use Step::{Affine, Exp, Sigmoid, Tanh};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Argument {
    Literal,
    Tensor,
    Input,
    Param,
}

const ARGUMENTS: [Argument; 4] =
    [Argument::Literal, Argument::Tensor, Argument::Input, Argument::Param];
const DRAWS: usize = 6;

/// Declared afresh at each use. A shift of 0 and a negative scale stay plain numbers.
fn argument<'t, T: Float>(t: &'t Tape<T>, kind: Argument, name: &str, x: f64) -> Var<'t, T> {
    match kind {
        Argument::Tensor if x > 0.0 => t.constant(vec![x; DRAWS]),
        Argument::Input if x > 0.0 => t.input(name, x),
        Argument::Param if x > 0.0 => t.param(name, x),
        _ => t.constant(x),
    }
}

fn transformed<'t, T: Float>(
    t: &'t Tape<T>,
    base: Dist<'t, T>,
    steps: &[Step],
    kind: Argument,
) -> Dist<'t, T> {
    steps.iter().enumerate().fold(base, |dist, (i, step)| match *step {
        Affine(shift, scale) => dist.affine(
            argument(t, kind, &format!("shift{i}"), shift),
            argument(t, kind, &format!("scale{i}"), scale),
        ),
        Exp => dist.exp(),
        Sigmoid => dist.sigmoid(),
        Tanh => dist.tanh(),
    })
}

/// The change of variables, forwards from a draw of the family itself.
fn by_hand<'t, T: Float>(
    t: &'t Tape<T>,
    base: Dist<'t, T>,
    steps: &[Step],
    kind: Argument,
) -> Var<'t, T> {
    let mut u = t.sample("x", base);
    let mut log_prob = base.log_prob(u);
    let logistic = |u: Var<'t, T>| -u.softplus() - (-u).softplus();
    for (i, step) in steps.iter().enumerate() {
        let log_slope;
        (u, log_slope) = match *step {
            Affine(shift, scale) => {
                let shift = argument(t, kind, &format!("shift{i}"), shift);
                let scale = argument(t, kind, &format!("scale{i}"), scale);
                (shift + scale * u, scale.abs().ln())
            }
            Exp => (u.exp(), u),
            Sigmoid => (u.sigmoid(), logistic(u)),
            Tanh => (u.tanh(), logistic(2.0 * u) + 4f64.ln()),
        };
        log_prob -= log_slope;
    }
    log_prob
}

/// All chains of up to two steps, and a share of the longer ones that differs with `offset`.
fn chains(offset: usize) -> Vec<Vec<Step>> {
    let steps = [Affine(1.0, 2.0), Affine(0.0, 0.3), Affine(0.0, -1.5), Exp, Sigmoid, Tanh];
    let of_length = |(length, stride): (u32, usize)| {
        let chain =
            move |code: usize| (0..length).map(|i| steps[code / 6usize.pow(i) % 6]).collect();
        (offset % stride..6usize.pow(length)).step_by(stride).map(chain)
    };
    [(1, 1), (2, 1), (3, 7), (4, 97)].into_iter().flat_map(of_length).collect()
}

fn sweep<T: Float>(tolerance: f64) {
    // At these parameters many draws round to an edge, their own or a transform's.
    let families: [(Family<T>, f64); 17] = [
        (|p| Normal::new(p[0], 0.5), 12.0),
        (|p| Normal::new(0.0, p[0]), 20.0),
        (|p| LogNormal::new(p[0], 3.0), -120.0),
        (|p| Laplace::new(p[0], 5.0), -20.0),
        (|p| Logistic::new(p[0], 2.0), 20.0),
        (|p| Gumbel::new(p[0], 2.0), -30.0),
        (|p| Cauchy::new(0.0, p[0]), 3.0),
        (|p| StudentT::new(p[0], 15.0, 1.0), 3.0),
        (|p| Uniform::new(p[0], 30.0), 20.0),
        (|p| Exponential::new(p[0]), 1e9),
        (|p| Weibull::new(1.0, p[0]), 0.3),
        (|p| Gamma::new(p[0], 1.0), 0.002),
        (|p| Beta::new(p[0], 0.02), 0.01),
        (|p| ContinuousBernoulli::logits(p[0]), -1e9),
        (|p| RelaxedBernoulli::logits(0.02, p[0]), 0.5),
        (|p| TruncatedNormal::new(p[0], 1.0, 0.0, INF), 20.0),
        (
            |p| {
                NormalMixture::new(
                    p[0].constant([0.0, 0.0]),
                    p[0].unsqueeze(-1) * p[0].constant([-1.0, 1.0]),
                    p[0].constant([1.0, 1.0]),
                )
            },
            20.0,
        ),
    ];
    let (mut misses, mut compared, mut overflows) = (Vec::new(), 0, 0);
    for (index, (family, at)) in families.into_iter().enumerate() {
        for (steps, kind) in
            chains(index).iter().flat_map(|steps| ARGUMENTS.map(|kind| (steps, kind)))
        {
            let affines = steps.iter().filter(|step| matches!(step, Affine(..))).count();
            if affines > 2 || (affines == 0 && kind != Argument::Literal) {
                continue;
            }
            let model = |t: &Tape<T>| {
                let base = family(&[t.param("p", vec![at; DRAWS])]);
                let x = t.sample("x", transformed(t, base, steps, kind));
                t.cost(transformed(t, base, steps, kind).log_prob(x));
                Ok(())
            };
            let t = Tape::<T>::seeded(0);
            t.cost(by_hand(&t, family(&[t.param("p", vec![at; DRAWS])]), steps, kind));
            let wanted = cost_and_gradient(&t.backward().unwrap());
            if !wanted.iter().all(|x| x.abs() < 1e30) {
                overflows += 1;
                continue;
            }
            let t = Tape::<T>::seeded(0);
            let planned = cost_and_gradient(t.plan(model).unwrap().run().unwrap());
            model(&t).unwrap();
            for found in [cost_and_gradient(&t.backward().unwrap()), planned] {
                let agree = |(got, want): (&f64, &f64)| {
                    (got - want).abs() <= tolerance * (1.0 + want.abs())
                };
                if found.len() != wanted.len() || !found.iter().zip(&wanted).all(agree) {
                    misses.push(format!(
                        "family {index}, {steps:?}, {kind:?}: {found:?}, not {wanted:?}"
                    ));
                }
            }
            compared += 1;
        }
    }
    println!("{compared} chains compared; {overflows} have a log-density beyond 1e30");
    assert!(
        misses.is_empty(),
        "{} misses\n{}",
        misses.len(),
        misses[..misses.len().min(20)].join("\n")
    );
    assert!(compared > 20 * overflows);
}

#[test]
fn every_chain_has_the_right_density_and_slopes_at_its_own_draws_in_f32() {
    sweep::<f32>(2e-3);
}

#[test]
fn every_chain_has_the_right_density_and_slopes_at_its_own_draws_in_f64() {
    sweep::<f64>(1e-9);
}

/// Most of these draws round to the shift.
#[test]
fn the_score_of_a_scale_sees_through_a_shift_that_is_an_input() -> Result<()> {
    fn check<T: Float>(estimator: impl stochgrad::extend::Estimator) -> Result<()> {
        let t = Tape::<T>::seeded(0);
        let q =
            Gamma::new(0.02, 1.0).affine(t.input("shift", 1.0), t.param("s", vec![2.0; 100_000]));
        let x = t.sample_with("x", q, estimator);
        // E[x] = 1 + 0.02 s, and the entropy is ln s and a constant.
        t.cost(100.0 * (x - 1.0) + 0.01 * q.log_prob(x) + 0.0 * x.floor());
        let slopes = t.backward()?["s"].cast().to_vec();
        assert_mean(&slopes, 2.0 - 0.005);
        assert_within(crate::mean(&slopes), 2.0, 0.5);
        Ok(())
    }
    check::<f32>(Auto)?;
    check::<f32>(Score)?;
    check::<f32>(LeaveOneOut::new(2))?;
    check::<f64>(LeaveOneOut::new(2))
}

#[test]
fn a_scored_draw_may_be_read_where_an_earlier_draw_moves_its_edge() -> Result<()> {
    let mut t = Tape::new(0);
    let mut slopes = Vec::new();
    for _ in 0..4000 {
        let z = t.sample("z", Normal::new(t.param("mu", 0.0), 1.0));
        t.cost(t.sample_with("x", Exponential::new(1.0).affine(z, 1.0), Score).item()?);
        slopes.push(t.backward()?["mu"].item()?);
        t.reset();
    }
    assert_mean(&slopes, 1.0);
    Ok(())
}

#[test]
fn a_forced_path_through_a_moving_edge_crosses_a_jump() -> Result<()> {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().force_pathwise("x"));
    let x = t.sample("x", Exponential::new(1.0).affine(t.param("shift", 0.5), 2.0));
    t.cost(3.0 * x + x.floor());
    assert_eq!(t.backward()?["shift"].item()?, 3.0);
    Ok(())
}

#[test]
fn the_slope_in_a_draw_itself_runs_through_every_inverse() -> Result<()> {
    let t = Tape::new(0);
    let shift = t.param("shift", 1.0);
    let q = Normal::new(0.0, 1.0).exp().affine(shift, 2.0);
    let x = t.sample_with("x", q, Pathwise);
    let slope = numbers(t.grad(q.log_prob(x), &[x])?[0])[0];
    let above = numbers(x)[0] - 1.0;
    assert_within(slope, -(1.0 + (above / 2.0).ln()) / above, 1e-12);
    Ok(())
}

#[test]
fn a_chain_that_both_sides_share_changes_no_divergence() -> Result<()> {
    let steps = [Tanh, Affine(1.0, 2.0), Exp, Affine(0.0, 0.3)];
    for kind in ARGUMENTS {
        let model = |t: &Tape| {
            let sides = [Normal::new(t.param("loc", 1.0), 1.0), Normal::new(0.0, 2.0)];
            let [q, p] = sides.map(|base| transformed(t, base, &steps, kind));
            t.cost(t.kl(q, p).mean());
            Ok(())
        };
        let mut plan = Tape::new(0).plan(model)?;
        if kind == Argument::Input {
            plan.set_input("shift1", 5.0)?;
        }
        let found = cost_and_gradient(plan.run()?);
        assert_within(found[0], 2f64.ln() - 0.25, 1e-14);
        assert_within(found[1], 0.25, 1e-14);
        assert!(found[2..].iter().all(|&slope| slope == 0.0));
    }
    Ok(())
}

#[test]
fn a_divergence_is_refused_under_arguments_that_are_only_equal_for_now() {
    let pairs: [for<'t> fn(&'t Tape) -> [Var<'t>; 2]; 5] = [
        |t| [t.input("a", 1.0), t.input("b", 1.0)],
        |t| [t.input("a", 1.0), t.constant(1.0)],
        |t| [t.param("a", 1.0), t.param("b", 1.0)],
        |t| [t.param("a", 1.0), t.param("a", 1.0).stop_gradient()],
        |t| [t.constant([1.0, 1.0]), t.constant([1.0, 1.5])],
    ];
    for pair in pairs {
        let t = Tape::new(0);
        let [q, p] = pair(&t).map(|shift| Normal::new(0.0, 1.0).tanh().affine(shift, 2.0));
        assert!(t.kl(q, p).peek().unwrap_err().message().contains("no closed form"));
    }
}
