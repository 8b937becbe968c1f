//! The words of each refusal: the line, the site, why no answer would be right, and a fix.

use stochgrad_tensor::{Error, ErrorKind, Result};

use crate::graph::{Edge, Flags, Kind, Line, Mark, NodeId, Reach, Refusal, SiteId};
use crate::tape::{Inner, PathOrder, Recording};

pub(crate) struct Faults<'r>(pub &'r Recording);

impl Faults<'_> {
    /// A site with its line.
    pub fn site(&self, site: SiteId) -> String {
        format!("site `{}` ({})", self.0.model().site_name(site), self.0[site].line)
    }

    fn is_kink(&self, node: NodeId) -> bool {
        self.0.edges(node).any(|(_, edge)| edge == Edge::Kink)
    }

    /// The witness of a jump, in words.
    pub fn jump(&self, node: NodeId) -> String {
        match self.0.kind(node) {
            Kind::Sample(site) => {
                format!("the edge of the support of site `{}`", self.0.model().site_name(site))
            }
            _ if self.is_kink(node) => format!("the kink of {}", self.0.describe(node)),
            _ => format!("the jump of {}", self.0.describe(node)),
        }
    }

    /// Refuses a gradient in `source` if a live path takes it to a read or to a random jump.
    /// `all` has the reach of each node.
    #[inline]
    pub fn expect_differentiable(
        &self,
        source: NodeId,
        reach: &Reach,
        all: &[Reach],
        order: usize,
    ) -> Result<()> {
        match (reach.get(Mark::Read), reach.node(Mark::RandomJump)) {
            (None, None) => Ok(()),
            (Some(read), _) => Err(self.source_is_read(source, read)),
            (None, Some(jump)) => Err(self.source_moves_jump(source, jump, all, order)),
        }
    }

    fn source_is_read(&self, source: NodeId, read: u32) -> Error {
        let message = format!(
            "this read hands Rust code a number that moves with {}. No gradient can follow it there, so \
             whatever that code does with it would be missing from the gradient. Only to print it, use \
             `peek`, or read it after `backward`; to branch on it, read a comparison, as in `x.gt(0.0).item()`",
            self.0.describe(source)
        );
        Refusal::Read.error(self.0.model().reads[read as usize].line, message)
    }

    fn source_moves_jump(
        &self,
        source: NodeId,
        jump: NodeId,
        all: &[Reach],
        order: usize,
    ) -> Error {
        if (0..self.0.inputs(jump).len()).any(|input| self.0.is_black_box(jump, input)) {
            return self.source_enters_black_box(source, jump);
        }
        match self.0.kind(jump) {
            Kind::Sample(site) => self.source_moves_support(source, site, all, order),
            _ if self.is_kink(jump) => self.moving_jump(source, jump, format!(
                "A kink counts as a jump at order {order}. Use a smooth function, such as `softplus` for `relu`, or \
                 stay at the first order"
            )),
            _ => self.no_boundary_term(source, jump, "those serve only the first derivative of the expected cost in a parameter"),
        }
    }

    fn moving_jump(&self, source: NodeId, jump: NodeId, fix: String) -> Error {
        let message = format!(
            "{} moves with {}, and also depends on {}. The chance of crossing it changes with the \
             parameter, and neither a path nor a score sees that. {fix}",
            self.jump(jump),
            self.0.describe(source),
            self.continuous_cause(jump),
        );
        Refusal::MovingJump.error(self.0.line(jump), message)
    }

    pub fn no_boundary_term(&self, source: NodeId, jump: NodeId, why: &str) -> Error {
        self.moving_jump(source, jump, format!(
            "No boundary term can make up for it, since {why}. Otherwise move the parameter into a distribution: for \
             `x > theta`, draw `d` from `Normal::new(x - theta, sigma)`, with the noise that `x` had or a little more, \
             and use `d.gt(0.0)`. If the two sides of a `select` meet, use `select_continuous`"
        ))
    }

    pub fn source_moves_support(
        &self,
        source: NodeId,
        site: SiteId,
        all: &[Reach],
        order: usize,
    ) -> Error {
        Refusal::MovingJump.error(self.0[site].line, self.moving_support(source, site, all, order))
    }

    /// Why no score serves a site, and the fixes that are left for it.
    pub fn moving_support(
        &self,
        source: NodeId,
        site: SiteId,
        all: &[Reach],
        order: usize,
    ) -> String {
        const SHIFT: &str = "if the parameter only shifts or scales the draw, draw `u` from a fixed support and write \
                             `theta + u` or `theta * u`";
        let record = &self.0[site];
        let reach = all.get(record.gate.index()).unwrap_or(&Reach::NOTHING);
        let jump = reach.node(Mark::Jump);
        let fix = if !self.0.flags(record.gate).has(Flags::CONTINUOUS) {
            "A count has no slope: give the bound as data, or draw it at a site that is scored"
                .into()
        } else if record.path == PathOrder::None {
            format!(
                "It has no path either. For a mixture, draw the class `k` and the components `x` at two sites, and \
                 pick last, as in `f(x).pick(-1, k)`. Or, {SHIFT}"
            )
        } else if let Some(read) = reach.get(Mark::Read).or(jump.and(reach.get(Mark::Seen))) {
            format!(
                "No path can follow its draw into the read at {}. Branch on the tape with `select`, or only print it \
                 with `peek`, and leave the site to `Auto`",
                self.0.model().reads[read as usize].line
            )
        } else if let Some(jump) = jump {
            let fix = match order {
                1 => "Choose `Boundary` for the site",
                _ => "Stay at the first order, and choose `Boundary` for the site",
            };
            format!("Its path runs into {}. {fix}", self.jump(jump))
        } else if !record.path.serves(order) {
            format!(
                "Its path is right only to order 1. Stay at the first order, and choose `Pathwise`. Or, {SHIFT}"
            )
        } else if reach.get(Mark::CutCost).is_some() {
            "Choose `Pathwise`, which honours the `stop_gradient` on its path and is labelled so"
                .into()
        } else {
            format!("Choose `Pathwise` for the site. Or, {SHIFT}")
        };
        let family = record.family.name();
        let angle = if family == "VonMises" {
            ". Or draw the angle from `VonMises::wrapped`, whose support is fixed"
        } else {
            ""
        };
        format!(
            "the support of site `{}` ({family}) moves with {}, so a score would miss the mass that crosses the \
             edge. {fix}{angle}",
            self.0.model().site_name(site),
            self.0.describe(source),
        )
    }

    pub fn no_path_through_root(&self, site: SiteId) -> Error {
        let message = format!(
            "a boundary term needs the path of site `{}` through a given value, and {} knows none; expected \
             `Distribution::path_through` or `cdf`, or choose `Score`",
            self.0.model().site_name(site),
            self.0[site].family.name(),
        );
        Error::new(ErrorKind::Unsupported, message).on_line(self.0[site].line)
    }

    /// Refuses a rerun through these nodes if it must draw again at a site that is fixed. `who` says what runs it.
    pub fn expect_noise(&self, rerun: &[NodeId], who: impl Fn() -> String) -> Result<()> {
        let is_redrawn = |gate: NodeId| {
            self.0.inputs(gate).iter().any(|input| rerun.binary_search(input).is_ok())
        };
        let mut sites = rerun.iter().filter_map(|&node| self.0.node(node).as_gate());
        let Some(site) =
            sites.find(|&site| self.0[site].fixed.is_some() && is_redrawn(self.0[site].gate))
        else {
            return Ok(());
        };
        let message = format!(
            "{} on the same noise, but the draw of {} is fixed and has none",
            who(),
            self.site(site)
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    pub fn source_enters_black_box(&self, source: NodeId, op: NodeId) -> Error {
        let message = format!(
            "an input of {} moves with {}, and the op declares no smoothness, so its slope would be missing from \
             the gradient. Give it `Op::derivative` and `Op::smoothness`; declare `Smoothness::Jump` if it is flat \
             between jumps; or feed it a draw whose distribution holds the parameter",
            self.0.describe(op),
            self.0.describe(source),
        );
        Refusal::BlackBox.error(self.0.line(op), message)
    }

    /// The continuous draw that a node depends on, by edges or else through a read.
    fn continuous_cause(&self, node: NodeId) -> String {
        let recording = self.0;
        let is_continuous = |node: &NodeId| recording.flags(*node).has(Flags::CONTINUOUS);
        let site_of = |id: NodeId| recording.node(id).as_gate();
        let follows = |id, position| is_continuous(&recording.inputs(id)[position]);
        let search = |from: NodeId| recording.upstream([from], follows).find_map(site_of);
        let by_read = || {
            let read = recording.model().reads.iter().find(|read| is_continuous(&read.node))?;
            Some(format!(
                "the draw of {}, through the read at {}",
                self.site(search(read.node)?),
                read.line
            ))
        };
        let by_edges = search(node).map(|site| format!("the draw of {}", self.site(site)));
        by_edges.or_else(by_read).unwrap_or_else(|| "continuous noise".into())
    }

    pub fn draw_is_read(&self, site: SiteId, read: u32) -> Error {
        let message = format!(
            "this read hands Rust code a number that moves with the draw of {}, and a pathwise gradient cannot \
             follow it there. If Rust code acts on this value, choose `Score`, as in `sample_with(\"{}\", dist, \
             Score)`; only to print it, use `peek`",
            self.site(site),
            self.0.model().site_name(site),
        );
        Refusal::Read.error(self.0.model().reads[read as usize].line, message)
    }

    pub fn path_jumps(&self, site: SiteId, jump: NodeId, order: usize) -> Error {
        let order = if self.is_kink(jump) { format!(" at order {order}") } else { String::new() };
        let fix = match self.0[site].inner {
            Inner::Followed => {
                "An inner gradient has followed that path, so it must stay open. Choose `Score` for the site"
            }
            _ if order.is_empty() => "Choose `Boundary`, `Score` or `Auto` for the site",
            _ => "Choose `Score` or `Auto` for the site",
        };
        let message = format!(
            "the draw of {} is pathwise, and runs into {}. A pathwise gradient{order} misses the chance of crossing \
             it. {fix}, or use a smooth function here",
            self.site(site),
            self.jump(jump),
        );
        Refusal::Jump.error(self.0.line(jump), message)
    }

    pub fn draw_is_cut(&self, site: SiteId, cut: NodeId) -> Error {
        let message = format!(
            "this `stop_gradient` cuts a path from the draw of {}, so the two estimators would answer different \
             questions. Choose with `sample_with`: `Pathwise` honours the cut and is labelled so, and `Score` gives \
             the true gradient of the expected cost",
            self.site(site),
        );
        Refusal::Cut.error(self.0.line(cut), message)
    }

    pub fn grad_crosses(&self, site: SiteId, is_pathwise: bool, line: Line) -> Error {
        let problem = match is_pathwise {
            true => {
                "whose path is right only to order 1, and so cannot be differentiated again. Choose `Score` for the site"
            }
            false => {
                "whose gate is not decided. Choose with `sample_with`: `Pathwise` follows the draw, and `Score` \
                      holds it still. For the derivative of an expectation, use `estimate`, or declare the costs and \
                      differentiate `surrogate(order)`"
            }
        };
        Refusal::Grad.error(
            line,
            format!("grad: the derivative crosses the draw of {}, {problem}", self.site(site)),
        )
    }

    pub fn no_path(&self, site: SiteId, order: usize) -> Error {
        let (record, name) = (&self.0[site], self.0.model().site_name(site));
        let problem = match record.path {
            PathOrder::None => {
                "has no reparameterization, so no gradient can run through its draw".into()
            }
            _ => {
                format!("has a path that is right only to order 1, and order {order} was asked for")
            }
        };
        Refusal::Order.error(
            record.line,
            format!("site `{name}` ({}) {problem}. Choose `Score` or `Auto`", record.family.name()),
        )
    }

    pub fn order_not_served(&self, site: SiteId, served: u32, order: usize) -> Error {
        let message = format!(
            "site `{}` uses {}, which serves derivatives up to order {served}, and order {order} was asked for. \
             Choose `Score` or `Auto`, which serve any order",
            self.0.model().site_name(site),
            self.0[site].estimator.name(),
        );
        Refusal::Order.error(self.0[site].line, message)
    }

    pub fn fixed_without_path(&self, site: SiteId, order: usize) -> Error {
        let message = format!(
            "the draw of site `{}` is fixed, and {} knows no path of order {order} through a given value; expected \
             `Distribution::path_through`, or `Score`",
            self.0.model().site_name(site),
            self.0[site].family.name(),
        );
        Error::new(ErrorKind::Unsupported, message).on_line(self.0[site].line)
    }

    /// What ends a path, in words, if it is one of these `ends`.
    pub fn end_of_path(&self, reach: &Reach, ends: &[Mark]) -> Option<(NodeId, String)> {
        let (mark, node) = ends.iter().find_map(|&mark| Some((mark, reach.node(mark)?)))?;
        let words = match mark {
            Mark::Jump => self.jump(node),
            Mark::Closed => format!("the closed gate of {}", self.0.describe(node)),
            _ => "a `stop_gradient`".into(),
        };
        Some((node, words))
    }

    /// Refuses a gradient down the path from a site's value, if one of these `ends` comes before the costs.
    pub fn expect_whole_path(&self, site: SiteId, reach: &Reach, ends: &[Mark]) -> Result<()> {
        let Some((node, end)) = self.end_of_path(reach, ends) else { return Ok(()) };
        let message = format!(
            "{} differentiates the cost in the value of {}, and that path ends at {end}, so the derivative would \
             miss all that lies beyond. Choose `Score` or `LeaveOneOut` for the site, which need no path",
            self.0[site].estimator.name(),
            self.site(site),
        );
        Err(Refusal::Jump.error(self.0.line(node), message))
    }

    pub fn what_if_is_read(&self, site: SiteId, read: u32) -> Error {
        let message = format!(
            "this read depends on {}, whose estimator, {}, needs the cost at other values of the draw. The tape \
             cannot tell what Rust code would have done with them. Choose `Score`, or branch on the tape with \
             `select`; only to print it, use `peek`",
            self.site(site),
            self.0[site].estimator.name(),
        );
        Refusal::Read.error(self.0.model().reads[read as usize].line, message)
    }

    pub fn baseline_sees_draw(&self, site: SiteId, line: Line, read: Option<u32>) -> Error {
        let through = read.map_or(String::new(), |read| {
            format!(", through the read at {}", self.0.model().reads[read as usize].line)
        });
        let message = format!(
            "this baseline depends on the draw of {} that it is subtracted from{through}, which would shrink or tilt \
             the gradient. Compute it from what comes before the draw, and set it before the draw is read; for a mean \
             over several draws, choose `LeaveOneOut`",
            self.site(site),
        );
        Refusal::Baseline.error(line, message)
    }
}
