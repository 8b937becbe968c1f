//! Which edges a sweep follows.

use stochgrad_tensor::{Error, ErrorKind, Result, kernel};

use crate::graph::{Decision, Flags, Line, NodeId, SiteId};
use crate::tape::{Kind, Node, Recording, Rule, Var};

#[derive(Clone, Copy, PartialEq)]
enum Want {
    No,
    /// A target has a live path to the node.
    OnRoute,
    Target,
}

/// The live paths from some targets, with each gate as one lowering has set it.
pub(crate) struct Routes<'a> {
    gates: &'a [Decision],
    /// No node before this one is wanted.
    pub start: usize,
    /// By node, from `start`. Without it, the targets are the parameters.
    wants: Option<Vec<Want>>,
}

impl<'a> Routes<'a> {
    /// The routes to the parameters. The flags of the nodes overstate them, past closed gates. That
    /// only costs time, unless a rule has read such a draw, which no route may cross.
    pub fn to_params(recording: &Recording, gates: &'a [Decision]) -> Self {
        if recording.rule_reads.is_empty() {
            return Self { gates, start: 0, wants: None };
        }
        let params: Vec<NodeId> = recording.params.iter().map(|&(_, node)| node).collect();
        Self::to_nodes(recording, gates, &params, NodeId(recording.end().0 - 1))
    }

    /// The routes to `targets`, for a sweep whose seeds are no later than `last`.
    pub fn to_nodes(
        recording: &Recording,
        gates: &'a [Decision],
        targets: &[NodeId],
        last: NodeId,
    ) -> Self {
        let end = last.index() + 1;
        let start = targets.iter().map(|target| target.index()).fold(end, usize::min);
        let mut wants = vec![Want::No; end - start];
        for target in targets.iter().filter(|&&target| target <= last) {
            wants[target.index() - start] = Want::Target;
        }
        let mut routes = Self { gates, start, wants: Some(wants) };
        for (place, node) in recording.nodes[start..end].iter().enumerate() {
            let on_route =
                (0..node.inputs.len()).any(|input| routes.carries(recording, node, input));
            if let Some(want @ Want::No) =
                routes.wants.as_mut().map(|wants| &mut wants[place]).filter(|_| on_route)
            {
                *want = Want::OnRoute;
            }
        }
        routes
    }

    #[inline]
    pub fn is_open(&self, recording: &Recording, site: SiteId) -> bool {
        let decided = || self.gates.get(site.index()).is_some_and(|decision| decision.open);
        recording[site].auxiliary.unwrap_or_else(decided)
    }

    #[inline]
    fn want(&self, id: NodeId, node: &Node) -> Want {
        match &self.wants {
            None if node.flags.has(Flags::LIVE) => Want::OnRoute,
            None => Want::No,
            Some(wants) => *wants.get(id.index().wrapping_sub(self.start)).unwrap_or(&Want::No),
        }
    }

    #[inline]
    pub fn wants(&self, recording: &Recording, id: NodeId) -> bool {
        self.wants_node(id, &recording[id])
    }

    #[inline]
    pub fn wants_node(&self, id: NodeId, node: &Node) -> bool {
        self.want(id, node) != Want::No
    }

    /// Whether a target lies among the nodes that this shortcut, and those it builds on, pass over.
    fn skips_a_target<'r>(&self, recording: &'r Recording, mut shortcut: &'r Node) -> bool {
        let is_target = |id: NodeId| self.want(id, &recording[id]) == Want::Target;
        while self.wants.is_some() {
            let skipped = shortcut.inputs[1];
            shortcut = &recording[skipped];
            match shortcut.kind {
                Kind::Shortcut(_) if is_target(skipped) || is_target(shortcut.inputs[0]) => {
                    return true;
                }
                Kind::Shortcut(_) => {}
                _ => return is_target(skipped),
            }
        }
        false
    }

    /// Whether the adjoint of `node` goes on to this input.
    #[inline]
    pub fn carries(&self, recording: &Recording, node: &Node, input: usize) -> bool {
        self.wants(recording, node.inputs[input])
            && match &node.kind {
                Kind::Sample(site) => input == 0 && self.is_open(recording, *site),
                Kind::Shortcut(_) => (input > 0) == self.skips_a_target(recording, node),
                kind => recording.edge(kind, input).is_live(),
            }
    }
}

/// The adjoint of one input of a node of this kind, on the tape, in the shape of that input.
pub(crate) fn derivative<'t>(
    kind: &Kind,
    input: usize,
    x: &[Var<'t>],
    y: Var<'t>,
    g: Var<'t>,
) -> Result<Var<'t>> {
    let (line, reads) = (y.core.line(), y.core.reads_so_far());
    let (rule, adjoint) = match kind {
        Kind::Op(rule) => (rule, rule.derivative(input, x, y, g)),
        Kind::Shortcut(rule) if input > 0 => (rule, rule.derivative(input - 1, &x[1..], y, g)),
        _ => return Ok(g),
    };
    let adjoint = y.core.own(adjoint.map_err(|error| error.at(line))?.into());
    y.core.status()?;
    expect_shape(rule, input, &adjoint.dims(), &x[input].dims(), line)?;
    Ok(adjoint.sum_to(&x[input].dims()).given_reads(reads))
}

fn expect_shape(
    rule: &Rule,
    input: usize,
    found: &[usize],
    shape: &[usize],
    line: Line,
) -> Result<()> {
    if found == shape || kernel::broadcast_shapes(found, shape).is_ok_and(|joint| *joint == *found)
    {
        return Ok(());
    }
    let message = format!(
        "{}: the derivative for input {input} has shape {found:?}; expected {shape:?}, or a shape that it broadcasts to",
        rule.name()
    );
    Err(Error::new(ErrorKind::Shape, message).at(line))
}
