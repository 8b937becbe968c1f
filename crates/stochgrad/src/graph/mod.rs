//! Plain data: what a tape records, and what lowering finds out about it. Indices, no lifetimes.

mod averages;
mod axes;
mod cover;
mod domain;
mod interval;
mod lowering;
mod names;
mod node;
mod nodes;
mod noise;
mod reach;
mod refusal;
mod shared;
mod site_set;
mod value;
mod walk;
mod ziggurat;

pub use axes::Axes;
pub use domain::{Domain, Parameter};
pub use node::Smoothness;
pub use noise::Rng;
pub use refusal::Refusal;

pub(crate) use averages::Averages;
pub(crate) use axes::AxisMap;
pub(crate) use cover::{Cover, Span};
pub(crate) use domain::{DomainCheck, element_name};
pub(crate) use interval::{End, Interval};
pub(crate) use lowering::*;
pub(crate) use names::{Name, NameId, Names};
pub(crate) use node::{Alias, Edge, Flags, Kind, NodeId, PointwiseId, SiteId};
pub(crate) use nodes::{Graph, GraphLengths, Node, with_room};
pub(crate) use noise::{Generator, Key, Random};
pub(crate) use reach::{Mark, Reach};
pub(crate) use shared::Shared;
pub(crate) use site_set::{Run, SiteClasses, SiteSet};
pub(crate) use stochgrad_tensor::Line;
pub(crate) use value::{Precision, Value, with_tensor};
pub(crate) use walk::{Backward, ByNode};
