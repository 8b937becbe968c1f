//! Jumps that move with a parameter. Expected values are from closed forms, quadrature or dynamic programming.

// `Ok(t.cost(x))` keeps a small model to one line.
#![allow(clippy::unit_arg)]

mod careless;
mod generated;
mod known;
mod refusals;
mod supports;

#[path = "../engine/common.rs"]
#[allow(dead_code)]
mod common;

use common::*;
use stochgrad::prelude::*;

/// The standard normal density at 0.3.
const PHI: f64 = 0.381387815460524;

fn noise<'t>(t: &'t Tape, name: &str) -> Var<'t> {
    t.sample(name, Normal::new(0.0, 1.0))
}

fn theta(t: &Tape) -> Var<'_> {
    t.param("theta", 0.3)
}

/// The mean gradient, which no label may doubt. The model's plan is held against its tape too.
fn slopes(model: impl Model, names: &[&str], draws: usize) -> Sampled {
    sampled(model, Controls::new(), draws, |t| {
        t.backward()
            .inspect(|found| assert!(found.is_unbiased(), "{found}"))
            .map(|found| flat(&found, names))
    })
}
