//! What a tape can tell about itself: its decisions, its draws, the flow of its gradient, and its nodes.

mod draws;
mod dump;
mod explain;
mod flow;
mod isolate;
mod marginal;
mod rounding;

pub use draws::DrawRecord;
pub use explain::{CreditedTerm, Explanation, SiteExplanation};
pub use flow::{BOUNDARIES, FlowKind, FlowNode};
pub use isolate::IsolatedOp;
pub use marginal::Marginal;

pub use crate::graph::Refusal;
pub use crate::sweep::{Label, LabelKind};
