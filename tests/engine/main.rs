//! The tape, its ops and the rules of lowering, against exact answers.

// `Ok(t.cost(x))` keeps a small model to one line.
#![allow(clippy::unit_arg)]

mod accepted;
mod architecture;
mod axes;
mod common;
mod constraints;
mod credit;
mod exact_answers;
mod families;
mod generated;
mod growth;
mod hosting;
mod inner;
mod labels;
mod misuse;
mod numerics;
mod optimizers;
mod ordinary;
mod refusals;
mod replays;
mod rules;
mod surrogates;
mod training;
