//! Plans: a model is traced once with its backward pass, and then replayed.
//!
//! 1. `trace` runs and lowers the model and records its sweep. `translate` turns those nodes into a
//!    `program`, which the `builder` simplifies, with the help of `stages` and `products`.
//! 2. `lanes` may widen that program to many replicates.
//! 3. `schedule` gathers elementwise instructions into runs, of `numbers` or `fused` over blocks with
//!    their `totals`, and the `machine` runs them. A program of few lanes runs in an `arena` instead.

mod arena;
mod builder;
mod dump;
mod fused;
mod lanes;
mod machine;
mod many;
mod numbers;
#[allow(clippy::module_inception)]
mod plan;
mod products;
mod program;
mod schedule;
mod stages;
mod step;
mod totals;
mod trace;
mod translate;

pub use many::Replicates;
pub use plan::Plan;
