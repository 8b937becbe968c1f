//! The estimators, and the importance-weighted bound.

// `Ok(t.cost(x))` keeps a small model to one line.
#![allow(clippy::unit_arg)]

mod bound;
mod chains;
mod family;
mod known_answers;
mod measure;
mod refusals;
