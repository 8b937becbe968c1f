//! Where the gradient flows, and which part of it comes from which site.

use std::panic::Location;

use rustc_hash::FxHashMap;
use stochgrad_tensor::{Float, Result};

use crate::graph::{Alias, Edge, Kind, Line, NodeId, Role, Seed};
use crate::lower::lower;
use crate::sweep::{Adjoints, Gradients, Keep, Routes};
use crate::tape::{Recording, Tape};

/// The name that [`Tape::backward_part`] gives to the boundary terms, as if they were a site's.
pub const BOUNDARIES: &str = "(boundaries)";

/// One step of a model, as [`Tape::flow`] reports it.
#[derive(Clone, Debug)]
pub struct FlowNode {
    kind: FlowKind,
    name: String,
    line: Line,
    shape: Vec<usize>,
    inputs: Vec<(usize, bool)>,
    norms: [f64; 2],
    boundary_norm: f64,
    has_boundary_term: bool,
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
    pub fn line(&self) -> Line {
        self.line
    }

    /// That line, as Rust knows it.
    pub fn location(&self) -> &'static Location<'static> {
        self.line.location()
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

    /// The norm of the third part of its adjoint, which comes from boundary terms. Those are found on a
    /// rerun, so a node that depends on a pivot shows the adjoints of its copies.
    pub fn boundary_norm(&self) -> f64 {
        self.boundary_norm
    }

    /// Whether it is a jump that a parameter moves, and that has a boundary term.
    pub fn has_boundary_term(&self) -> bool {
        self.has_boundary_term
    }
}

impl<T: Float> Tape<T> {
    /// Some of the parts whose sum is [`Self::backward`]. `keep(None)` decides on the pathwise part:
    /// the costs' own gradient, through every open gate. `keep(Some(name))` decides on the score
    /// terms and corrections of the sites of that name, and is asked only if they have any. The boundary
    /// terms go by the name [`BOUNDARIES`].
    #[track_caller]
    pub fn backward_part(
        &self,
        mut keep: impl FnMut(Option<&str>) -> bool,
    ) -> Result<Gradients<T>> {
        let lowering = lower(&self.core, 1, self.core.line())?;
        let name = |site| self.core.recording().model().site_name(site).clone();
        let mut seeds = lowering.additions.seeds.clone();
        seeds.retain(|seed| match seed.role {
            Role::Boundary(_) => keep(Some(BOUNDARIES)),
            _ => keep(seed.site().map(name).as_deref()),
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
        let seeds = lowering.additions.seeds.iter().copied();
        let (boundaries, rest): (Vec<_>, Vec<_>) =
            seeds.partition(|seed| matches!(seed.role, Role::Boundary(_)));
        let (costs, sites): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|seed| seed.site().is_none());
        let parts = [sweep(&costs)?, sweep(&sites)?, sweep(&boundaries)?];

        let recording = self.core.recording();
        let mut copies = FxHashMap::<NodeId, Vec<NodeId>>::default();
        lowering
            .boundary_copies
            .iter()
            .for_each(|&(node, copy)| copies.entry(node).or_default().push(copy));
        let node = |kind, name: &str, line, id: NodeId, inputs| {
            let norm = |part: &Adjoints<'_>, id| {
                part.of(id).map(|adjoint| adjoint.numbers().fold(0.0, f64::hypot))
            };
            let (name, shape) = (name.to_owned(), recording.shape(id).to_vec());
            let norms = [norm(&parts[0], id)?, norm(&parts[1], id)?];
            let mut own = copies.get(&id).into_iter().flatten().chain([&id]);
            let boundary_norm =
                own.try_fold(0.0, |sum: f64, &node| norm(&parts[2], node).map(|x| sum.hypot(x)))?;
            let is_own =
                || lowering.boundaries.binary_search_by_key(&id, |&(jump, _)| jump).is_ok();
            let has_boundary_term = kind == FlowKind::Op && is_own();
            Ok(FlowNode {
                kind,
                name,
                line,
                shape,
                inputs,
                norms,
                boundary_norm,
                has_boundary_term,
            })
        };
        let (model, mut nodes) = (recording.model(), Vec::new());
        let mut places = vec![0; recording.model_end().index()];
        for id in shown(&recording).into_iter().rev() {
            let inputs = recording.inputs(id).iter().enumerate();
            let inputs: Vec<_> = inputs
                .filter_map(|(position, input)| {
                    Some((places[input.index()], is_live(&recording, id, position)?))
                })
                .collect();
            let rule = recording.rule(id);
            let (kind, name) = match recording.kind(id) {
                Kind::Param(name) => (FlowKind::Param, &*model.names[name].text),
                Kind::Input(name) => (FlowKind::Input, &*model.names[name].text),
                Kind::Sample(site) => (FlowKind::Site, &**model.site_name(site)),
                Kind::Alias(Alias::Stop) => (FlowKind::Stop, "stop_gradient"),
                Kind::Alias(_) | Kind::Shortcut(_) if !inputs.is_empty() => {
                    places[id.index()] = inputs[0].0;
                    continue;
                }
                _ => (FlowKind::Op, rule.as_ref().map_or("constant", |rule| rule.name())),
            };
            places[id.index()] = nodes.len();
            nodes.push(node(kind, name, recording.line(id), id, inputs)?);
        }
        let reads = (0..)
            .zip(&model.reads)
            .map(|(before, read)| ((before, true), FlowKind::Read, "read", read.line, read.node));
        let costs = model
            .costs
            .iter()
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
    pub fn has_moving_average(&self) -> bool {
        self.core.lowerings.borrow().iter().any(|found| !found.additions.updates.is_empty())
    }
}

/// Whether the edge to an input is live, unless the node's author would not see that input.
fn is_live(recording: &Recording, id: NodeId, position: usize) -> Option<bool> {
    match (recording.kind(id), recording.edge(recording.kind(id), position)) {
        (Kind::Sample(_), _) => (position > 0).then_some(true),
        (_, Edge::Held) => None,
        (_, edge) => Some(edge.is_live()),
    }
}

/// The parameters, the model's own sites, and all that a site, a read or a cost depends on, latest first.
fn shown(recording: &Recording) -> Vec<NodeId> {
    let model = recording.model();
    let roots = (model.params.iter().map(|&(_, node)| node))
        .chain(model.sites.iter().filter(|site| site.auxiliary.is_none()).map(|site| site.gate))
        .chain(model.reads.iter().map(|read| read.node))
        .chain(model.costs.iter().map(|cost| cost.node))
        .filter(|&root| root < recording.model_end());
    recording.upstream(roots, |id, position| is_live(recording, id, position).is_some()).collect()
}
