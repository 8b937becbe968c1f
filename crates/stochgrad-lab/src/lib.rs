//! Tools to look at stochastic gradients: a [`Table`], a [`Plot`], a gradient-flow [`Diagram`],
//! and a [`Report`] that gathers them on one page.

mod check;
mod conformance;
mod diagram;
mod error;
mod exact;
mod plot;
mod replicates;
mod report;
mod study;
mod table;
mod text;

pub use check::{Check, CheckedEntry, Findings, Method, Verdict};
pub use conformance::{Conformance, Conformity};
pub use diagram::Diagram;
pub use exact::Exact;
pub use plot::Plot;
pub use report::Report;
pub use study::{Comparison, Measurement, Study, Summary};
pub use table::{Cell, Table};
