//! Everything that one replicate has put on a tape.

use std::mem::{forget, take};
use std::ops::Index;
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::{Error, Result};

use super::{Law, Rule, SharedEstimator};
use crate::graph::{
    self, Check, Cost, Derived, Edge, Flags, Key, Lowering, NameId, Names, NodeId, Pass, Read,
    SiteId, Smoothness, Value,
};

pub(crate) type Node = graph::Node<Rule>;
pub(crate) type Kind = graph::Kind<Rule>;
pub(crate) type SiteRecord = graph::Site<Law, SharedEstimator>;

#[derive(Default)]
pub(crate) struct Recording {
    pub nodes: Vec<Node>,
    /// No node from here on owns memory.
    pub owners_end: usize,
    pub names: Names,
    pub params: Vec<(NameId, NodeId)>,
    pub sites: Vec<SiteRecord>,
    pub costs: Vec<Cost>,
    pub reads: Vec<Read>,
    /// What the rules of ops, distributions and estimators read, each with the tape's length then.
    pub rule_reads: Vec<(Read, NodeId)>,
    /// Each with the tape's length when it ran.
    pub checks: Vec<(Check, NodeId)>,
    /// The importance-weighted bounds that ask for more than the plain gradient.
    pub bounds: Vec<NodeId>,
    /// The kinds of edge that occur, so that lowering can skip what cannot apply.
    pub edges: u8,
    /// `CONTINUOUS` once a read has depended on a continuous site: any later constant may hold it.
    pub after_reads: Flags,
    pub error: Option<Error>,
    /// Where a gradient was first asked for, and where the model's own nodes end.
    pub sealed: Option<(graph::Line, NodeId)>,
    pub lowerings: Vec<Arc<Lowering>>,
    /// In tape order.
    pub derived: Vec<Derived>,
}

impl Recording {
    /// Empties the recording, but for the poison node, and keeps its memory.
    pub fn clear(&mut self) {
        self.names.reset(self.nodes.len());
        // The nodes of a scalar model own no memory, and their destructors would only take time.
        self.nodes.drain(take(&mut self.owners_end).min(self.nodes.len())..).for_each(forget);
        self.nodes.clear();
        self.nodes.push(Node {
            kind: Kind::Constant,
            inputs: SmallVec::new(),
            value: Value::number(f64::NAN, true),
            line: Location::caller(),
            last_site: None,
            flags: Flags::NONE,
        });
        self.params.clear();
        self.sites.clear();
        self.costs.clear();
        self.reads.clear();
        self.rule_reads.clear();
        self.checks.clear();
        self.bounds.clear();
        self.lowerings.clear();
        self.derived.clear();
        (self.edges, self.after_reads, self.error, self.sealed) = (0, Flags::NONE, None, None);
    }

    /// The id that the next node will get.
    #[inline]
    pub fn end(&self) -> NodeId {
        NodeId(self.nodes.len() as u32)
    }

    /// Forgets the nodes from `end` on, which nothing may refer to.
    pub fn truncate(&mut self, end: NodeId) {
        self.nodes.truncate(end.index());
        while self.checks.pop_if(|(check, _)| check.node >= end).is_some() {}
        while self.rule_reads.pop_if(|(_, at)| *at > end).is_some() {}
    }

    #[inline]
    pub fn status(&self) -> Result<()> {
        self.error.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub fn site_name(&self, site: SiteId) -> &Arc<str> {
        &self.names[self[site].name].text
    }

    #[inline]
    pub fn batch_shape(&self, site: SiteId) -> &[usize] {
        &self[self[site].gate].value.shape()[..self[site].batch_rank]
    }

    /// How a node of this kind hangs on its `input`. A gate counts as open if it has a path.
    #[inline]
    pub fn edge(&self, kind: &Kind, input: usize) -> Edge {
        match kind {
            Kind::Op(rule) => rule.smoothness(input).into(),
            Kind::Shortcut(_) | Kind::Pass(Pass::Identity) => Edge::Smooth,
            Kind::Pass(Pass::Stop) => Edge::Stop,
            Kind::Pass(Pass::Through) if input == 1 => Edge::Smooth,
            Kind::Sample(site) if input == 0 && self[*site].path_order > 0 => Edge::Smooth,
            _ => Edge::Held,
        }
    }

    /// A node's name in errors and diagrams.
    pub fn describe(&self, node: NodeId) -> String {
        match &self[node].kind {
            Kind::Constant => "a constant".into(),
            Kind::Param(name) => format!("parameter `{}`", self.names[*name].text),
            Kind::Input(name) => format!("input `{}`", self.names[*name].text),
            Kind::Average(_) => "a moving average".into(),
            Kind::Random(_) => "noise".into(),
            Kind::Op(rule) | Kind::Shortcut(rule) => format!("`{}`", rule.name()),
            Kind::Pass(Pass::Stop | Pass::Hold) => "`stop_gradient`".into(),
            Kind::Pass(_) => self.describe(self[node].inputs[0]),
            Kind::Sample(site) => format!("site `{}`", self.site_name(*site)),
        }
    }
}

impl Node {
    #[inline(always)]
    pub fn owns_memory(&self) -> bool {
        let is_general = matches!(self.kind, Kind::Op(Rule::General(_)) | Kind::Shortcut(_));
        is_general | self.inputs.spilled() | self.value.as_number().is_none()
    }

    /// The value that this node takes on other inputs, or in another replicate.
    pub fn recompute(&self, inputs: &[&Value], replicate: Key) -> Result<Value> {
        let wide = self.flags.has(Flags::WIDE);
        let value = match &self.kind {
            Kind::Op(rule) => rule.value(inputs, wide),
            Kind::Random(random) => random.draw(replicate, self.value.shape(), inputs, wide),
            Kind::Pass(_) | Kind::Shortcut(_) | Kind::Sample(_) => {
                Ok(inputs[0].clone().into_width(wide))
            }
            Kind::Constant | Kind::Param(_) | Kind::Input(_) | Kind::Average(_) => {
                Ok(self.value.clone())
            }
        };
        value.map_err(|error| error.at(self.line))
    }

    pub fn rule(&self) -> Option<&Rule> {
        match &self.kind {
            Kind::Op(rule) => Some(rule),
            _ => None,
        }
    }

    /// Whether nothing is known of how it moves with this input.
    pub fn is_black_box_in(&self, input: usize) -> bool {
        self.rule().is_some_and(|rule| rule.smoothness(input) == Smoothness::Unknown)
    }

    /// Its value, if it is a scalar constant.
    pub fn as_literal(&self) -> Option<f64> {
        matches!(self.kind, Kind::Constant).then(|| self.value.as_number())?
    }
}

impl Index<NodeId> for Recording {
    type Output = Node;
    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Index<SiteId> for Recording {
    type Output = SiteRecord;
    #[inline]
    fn index(&self, id: SiteId) -> &SiteRecord {
        &self.sites[id.index()]
    }
}
