//! Tools for stochastic gradients. [`Check`] tests a model's gradient, [`Study`] compares its
//! estimators, [`Advisor`] chooses among them, and [`Diagram`] draws where it flows. A [`Report`] gathers such a diagram, and any
//! [`Table`] or [`Plot`], on one page. A [`Snapshot`] saves what a model has learned.

mod check;
mod conformance;
mod diagram;
mod error;
mod exact;
mod plot;
mod replicates;
mod report;
mod runner;
mod snapshot;
#[cfg(feature = "proptest")]
pub mod strategy;
mod study;
mod table;
mod text;

pub use check::{Check, CheckedEntry, External, Findings, Method, Verdict};
pub use conformance::{Conformance, Conformity};
pub use diagram::Diagram;
pub use exact::Exact;
pub use plot::Plot;
pub use report::Report;
pub use runner::Progress;
pub use snapshot::Snapshot;
pub use study::{Advice, Advisor, Comparison, Measurement, Study, Summary};
pub use table::{Cell, Table};
