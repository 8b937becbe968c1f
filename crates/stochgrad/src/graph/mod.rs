//! Plain data: what a tape records, and what lowering finds out about it. Indices, no lifetimes.

mod averages;
mod axes;
mod domain;
mod lowering;
mod names;
mod node;
mod noise;
mod site;
mod site_set;
mod value;
mod ziggurat;

pub use axes::Axes;
pub use domain::{Domain, Parameter};
pub use node::Smoothness;
pub use noise::Rng;

pub(crate) use averages::Averages;
pub(crate) use axes::AxisMap;
pub(crate) use domain::{Check, element_name};
pub(crate) use lowering::*;
pub(crate) use names::{NameId, Names};
pub(crate) use node::{Edge, Flags, Kind, Line, Node, NodeId, Pass};
pub(crate) use noise::{Key, Random, Source};
pub(crate) use site::{Baseline, Cost, Read, Site, SiteId};
pub(crate) use site_set::{Classes, Run, SiteSet};
pub(crate) use value::{Value, with_tensor};
