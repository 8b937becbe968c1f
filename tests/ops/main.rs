//! Every op against finite differences, at first and second order and in both widths, over random
//! values and shapes.

// A model of one line reads best as `Ok(t.cost(..))`.
#![allow(clippy::unit_arg)]

mod arrays;
mod conv;
mod draws;
mod edges;
mod elementwise;
mod matrices;
mod pytorch;
mod strategies;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use stochgrad::prelude::*;
use stochgrad_lab::{Check, Verdict, strategy};

type Function<T, const N: usize> = for<'t> fn(&'t Tape<T>, [Var<'t, T>; N]) -> Var<'t, T>;

/// `name: inputs => |t, [x, ..]| expression;` is one test.
macro_rules! check_ops {
    ($($name:ident: $inputs:expr => $function:expr;)*) => {$(
        #[test]
        fn $name() {
            crate::check_op($inputs, $function, $function);
        }
    )*};
}
use check_ops;

fn config() -> Config {
    Config {
        cases: 32,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}

fn check_op<const N: usize>(
    inputs: impl Strategy<Value = [Tensor; N]>,
    wide: Function<f64, N>,
    narrow: Function<f32, N>,
) {
    let outcome = TestRunner::new(config()).run(&inputs, |inputs| {
        Check::new(|t| cost(t, &inputs, wide)).run()?.expect_pass()?;
        Check::new(|t| cost(t, &inputs, wide)).order(2).spot_check(4).run()?.expect_pass()?;
        // Rounding in f32 may leave a case unsettled, but never wrong.
        let findings = Check::of(|t| cost(t, &inputs, narrow)).run()?;
        prop_assert_ne!(findings.verdict(), Verdict::Fail, "{}", findings);
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{error}"));
}

/// Each output gets its own weight, and is bent, so that the adjoint is itself differentiated.
fn cost<T: Float, const N: usize>(
    t: &Tape<T>,
    inputs: &[Tensor; N],
    function: Function<T, N>,
) -> Result<()> {
    let y = function(t, std::array::from_fn(|i| t.param(&format!("x{i}"), inputs[i].cast::<T>())));
    let weights = Tensor::from_fn(&y.shape()?, |index| T::from_f64((index as f64).cos()))?;
    t.cost(t.constant(weights) * y * (1.0 + 0.1 * y));
    Ok(())
}

/// Tensors that broadcast together, with elements in these ranges.
fn within<const N: usize>(ranges: [std::ops::Range<f64>; N]) -> impl Strategy<Value = [Tensor; N]> {
    strategy::broadcastable(strategy::shape(), ranges)
}

fn real<const N: usize>() -> impl Strategy<Value = [Tensor; N]> {
    within(std::array::from_fn(|_| -3.0..3.0))
}

/// One tensor with this many axes.
fn ranked(ranks: std::ops::RangeInclusive<usize>) -> impl Strategy<Value = [Tensor; 1]> {
    [strategy::tensor(strategy::shape_in(ranks, 1..=3), -2.0..2.0)]
}
