//! Where the gradient flows, and which part of it comes from which site.

use std::panic::Location;

use stochgrad_tensor::{Float, Result};

use super::lower;
use crate::graph::{Edge, Line, NodeId, Pass, Seed};
use crate::sweep::{Adjoints, Gradients, Keep, Routes};
use crate::tape::{Kind, Recording, Tape};

/// One step of a model, as [`Tape::flow`] reports it.
#[derive(Clone, Debug)]
pub struct FlowNode {
    kind: FlowKind,
    name: String,
    line: Line,
    shape: Vec<usize>,
    inputs: Vec<(usize, bool)>,
    norms: [f64; 2],
}

/// The kinds of [`FlowNode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FlowKind {
    /// A parameter.
    Param,
    /// A named input.
    Input,
    /// An op, or a constant.
    Op,
    /// A `stop_gradient`.
    Stop,
    /// A site, whose inputs are its distribution's parameters.
    Site,
    /// A value that was handed to Rust code.
    Read,
    /// A declared cost.
    Cost,
}

impl FlowNode {
    /// What it is.
    pub fn kind(&self) -> FlowKind {
        self.kind
    }

    /// The name of the parameter, input, op or site.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The line that made it.
    pub fn location(&self) -> &'static Location<'static> {
        self.line
    }

    /// The shape of its value.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The places of its inputs, all earlier, each with whether a derivative can flow to it.
    pub fn inputs(&self) -> &[(usize, bool)] {
        &self.inputs
    }

    /// The norms of the two parts of its adjoint: the pathwise part, and that of all the sites. See
    /// [`Tape::backward_part`].
    pub fn norms(&self) -> [f64; 2] {
        self.norms
    }
}

impl<T: Float> Tape<T> {
    /// Some of the parts whose sum is [`Self::backward`]. `keep(None)` decides on the pathwise part:
    /// the costs' own gradient, through every open gate. `keep(Some(name))` decides on the score
    /// terms and corrections of the sites of that name, and is asked only if they have any.
    #[track_caller]
    pub fn backward_part(
        &self,
        mut keep: impl FnMut(Option<&str>) -> bool,
    ) -> Result<Gradients<T>> {
        let lowering = lower(&self.core, 1, self.core.line())?;
        let mut seeds = lowering.seeds.clone();
        seeds.retain(|seed| {
            keep(seed.site.map(|site| self.core.recording().site_name(site).clone()).as_deref())
        });
        self.sweep(&lowering, &seeds)
    }

    /// The model's graph, without what lies beneath its gates, and the gradient at each node. The sites
    /// come in the order of [`Self::explain`]; the reads and costs come last, in their own order. It
    /// seals the tape.
    #[track_caller]
    pub fn flow(&self) -> Result<Vec<FlowNode>> {
        let lowering = lower(&self.core, 1, self.core.line())?;
        let routes = Routes::to_params(&self.core.recording(), &lowering.resolution.decisions);
        let sweep = |seeds: &[Seed]| Adjoints::sweep(&self.core, &routes, seeds, Keep::All);
        let (costs, sites): (Vec<_>, Vec<_>) =
            lowering.seeds.iter().copied().partition(|seed| seed.site.is_none());
        let parts = [sweep(&costs)?, sweep(&sites)?];

        let recording = self.core.recording();
        let node = |kind, name: &str, line, id: NodeId, inputs| {
            let norm = |part: &Adjoints| {
                part.of(&recording, id).map(|adjoint| adjoint.numbers().fold(0.0, f64::hypot))
            };
            let (name, shape) = (name.to_owned(), recording[id].value.shape().to_vec());
            let norms = [norm(&parts[0])?, norm(&parts[1])?];
            Ok(FlowNode { kind, name, line, shape, inputs, norms })
        };
        let shown = shown(&recording);
        let (mut nodes, mut places) = (Vec::new(), vec![0; shown.len()]);
        for index in (0..shown.len()).filter(|&index| shown[index]) {
            let id = NodeId(index as u32);
            let inputs = inputs(&recording, id).map(|(input, live)| (places[input.index()], live));
            let inputs: Vec<_> = inputs.collect();
            let (kind, name) = match &recording[id].kind {
                Kind::Param(name) => (FlowKind::Param, &*recording.names[*name].text),
                Kind::Input(name) => (FlowKind::Input, &*recording.names[*name].text),
                Kind::Sample(site) => (FlowKind::Site, &**recording.site_name(*site)),
                Kind::Op(rule) => (FlowKind::Op, rule.name()),
                Kind::Pass(Pass::Stop) => (FlowKind::Stop, "stop_gradient"),
                Kind::Pass(_) | Kind::Shortcut(_) if !inputs.is_empty() => {
                    places[index] = inputs[0].0;
                    continue;
                }
                _ => (FlowKind::Op, "constant"),
            };
            places[index] = nodes.len();
            nodes.push(node(kind, name, recording[id].line, id, inputs)?);
        }
        let reads = (recording.reads.iter().enumerate())
            .map(|(before, read)| ((before, true), FlowKind::Read, "read", read.line, read.node));
        let costs = (recording.costs.iter())
            .map(|cost| ((cost.reads_before, false), FlowKind::Cost, "cost", cost.line, cost.node));
        let mut ends: Vec<_> = reads.chain(costs).collect();
        ends.sort_by_key(|end| end.0);
        for (_, kind, name, line, id) in ends {
            let input = (places[id.index()], kind == FlowKind::Cost);
            nodes.push(node(kind, name, line, id, vec![input])?);
        }
        Ok(nodes)
    }

    /// Whether a moving average will learn from this replicate, once its gradient has been taken.
    #[doc(hidden)]
    pub fn has_moving_average(&self) -> bool {
        self.core.recording().lowerings.iter().any(|found| !found.additions.updates.is_empty())
    }
}

/// The inputs of a node as its author sees them, each with whether its edge is live.
fn inputs(recording: &Recording, id: NodeId) -> impl Iterator<Item = (NodeId, bool)> {
    let node = &recording[id];
    node.inputs.iter().enumerate().filter_map(move |(position, &input)| {
        match (&node.kind, recording.edge(&node.kind, position)) {
            (Kind::Sample(_), _) => (position > 0).then_some((input, true)),
            (_, Edge::Held) => None,
            (_, edge) => Some((input, edge.is_live())),
        }
    })
}

/// By node: the parameters, the model's own sites, and all that a site, a read or a cost depends on.
fn shown(recording: &Recording) -> Vec<bool> {
    let mut shown = vec![false; recording.model_end().index()];
    let roots = (recording.params.iter().map(|&(_, node)| node))
        .chain(recording.sites.iter().filter(|site| site.auxiliary.is_none()).map(|site| site.gate))
        .chain(recording.reads.iter().map(|read| read.node))
        .chain(recording.costs.iter().map(|cost| cost.node));
    roots.filter(|&root| root < recording.model_end()).for_each(|root| shown[root.index()] = true);
    for index in (0..shown.len()).rev() {
        if shown[index] {
            inputs(recording, NodeId(index as u32))
                .for_each(|(input, _)| shown[input.index()] = true);
        }
    }
    shown
}
