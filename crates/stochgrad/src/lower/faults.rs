//! The words of each refusal: the line, the site, why no answer would be right, and a fix.

use rustc_hash::FxHashSet;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::place;
use crate::graph::{Edge, Flags, Line, Mark, NodeId, Reach, SiteId};
use crate::tape::{Kind, Recording};

pub(super) struct Faults<'r>(pub &'r Recording);

fn biased(line: Line, message: String) -> Error {
    Error::new(ErrorKind::Bias, message).at(line)
}

impl Faults<'_> {
    /// A site with its line.
    pub fn site(&self, site: SiteId) -> String {
        format!("site `{}` ({})", self.0.site_name(site), place(self.0[site].line))
    }

    fn is_kink(&self, node: NodeId) -> bool {
        let node = &self.0[node];
        (0..node.inputs.len()).any(|input| self.0.edge(&node.kind, input) == Edge::Kink)
    }

    /// The witness of a jump, in words.
    pub fn jump(&self, node: NodeId) -> String {
        match self.0[node].kind {
            Kind::Sample(site) => {
                format!("the edge of the support of site `{}`", self.0.site_name(site))
            }
            _ if self.is_kink(node) => format!("the kink of {}", self.0.describe(node)),
            _ => format!("the jump of {}", self.0.describe(node)),
        }
    }

    /// Refuses a gradient in `source` if a live path takes it to a read or to a random jump.
    #[inline]
    pub fn expect_differentiable(&self, source: NodeId, reach: &Reach, order: usize) -> Result<()> {
        match (reach.get(Mark::Read), reach.node(Mark::RandomJump)) {
            (None, None) => Ok(()),
            (Some(read), _) => Err(self.source_is_read(source, read as usize)),
            (None, Some(jump)) => Err(self.source_moves_jump(source, jump, order)),
        }
    }

    fn source_is_read(&self, source: NodeId, read: usize) -> Error {
        let message = format!(
            "this read hands Rust code a number that moves with {}. No gradient can follow it there, so \
             whatever that code does with it would be missing from the gradient. Only to print it, use \
             `peek`, or read it after `backward`; to branch on it, read a comparison, as in `x.gt(0.0).item()`",
            self.0.describe(source)
        );
        biased(self.0.reads[read].line, message)
    }

    fn source_moves_jump(&self, source: NodeId, jump: NodeId, order: usize) -> Error {
        if (0..self.0[jump].inputs.len()).any(|input| self.0[jump].is_black_box_in(input)) {
            return self.source_enters_black_box(source, jump);
        }
        let (source, line) = (self.0.describe(source), self.0[jump].line);
        if let Kind::Sample(site) = self.0[jump].kind {
            let message = format!(
                "the support of site `{}` ({}) moves with {source}, and its gate is closed. The score function \
                 misses the mass that crosses the edge. Choose `Pathwise` and keep jumps and reads off the draw's \
                 path, or draw from a fixed support and move the draw afterwards, as in `theta * u` for `u` from \
                 `Uniform::new(0.0, 1.0)`",
                self.0.site_name(site),
                self.0[site].law.name(),
            );
            return biased(line, message);
        }
        let fix = match self.is_kink(jump) {
            true => format!(
                "A kink counts as a jump at order {order}. Use a smooth function, such as `softplus` for `relu`, or \
                 stay at the first order"
            ),
            false => "Move the parameter into the distribution and compare the draw with a number: for `z > theta`, \
                      draw `d` from `Normal::new(mu - theta, sigma)` and use `d.gt(0.0)`. If the two sides of a \
                      `select` meet, use `select_continuous`"
                .into(),
        };
        let message = format!(
            "{} moves with {source}, and also depends on {}. The chance of crossing it changes with the \
             parameter, and neither a path nor a score sees that. {fix}",
            self.jump(jump),
            self.continuous_cause(jump),
        );
        biased(line, message)
    }

    pub fn source_enters_black_box(&self, source: NodeId, op: NodeId) -> Error {
        let message = format!(
            "an input of {} moves with {}, and the op declares no smoothness, so its slope would be missing from \
             the gradient. Give it `Op::derivative` and `Op::smoothness`; declare `Smoothness::Jump` if it is flat \
             between jumps; or feed it a draw whose distribution holds the parameter",
            self.0.describe(op),
            self.0.describe(source),
        );
        biased(self.0[op].line, message)
    }

    /// The continuous draw that a node depends on, by edges or else through a read.
    fn continuous_cause(&self, node: NodeId) -> String {
        let recording = self.0;
        let is_continuous = |node: &NodeId| recording[*node].flags.has(Flags::CONTINUOUS);
        let search = |from: NodeId| {
            let (mut stack, mut seen) = (vec![from], FxHashSet::default());
            while let Some(node) = stack.pop() {
                match recording[node].kind {
                    Kind::Sample(site) if recording[site].path_order > 0 => return Some(site),
                    Kind::Sample(site)
                        if !recording[node].inputs[1..].iter().any(is_continuous) =>
                    {
                        return Some(site);
                    }
                    Kind::Sample(_) => stack.extend(
                        recording[node].inputs[1..].iter().filter(|&&input| seen.insert(input)),
                    ),
                    _ => stack.extend(
                        recording[node]
                            .inputs
                            .iter()
                            .filter(|&input| is_continuous(input) && seen.insert(*input)),
                    ),
                }
            }
            None
        };
        let by_read = || {
            let read = recording.reads.iter().find(|read| is_continuous(&read.node))?;
            Some(format!(
                "the draw of {}, through the read at {}",
                self.site(search(read.node)?),
                place(read.line)
            ))
        };
        let by_edges = search(node).map(|site| format!("the draw of {}", self.site(site)));
        by_edges.or_else(by_read).unwrap_or_else(|| "continuous noise".into())
    }

    pub fn draw_is_read(&self, site: SiteId, read: usize) -> Error {
        let message = format!(
            "this read hands Rust code a number that moves with the draw of {}, and a pathwise gradient cannot \
             follow it there. If Rust code acts on this value, choose `Score`, as in `sample_with(\"{}\", dist, \
             Score)`; only to print it, use `peek`",
            self.site(site),
            self.0.site_name(site),
        );
        biased(self.0.reads[read].line, message)
    }

    pub fn path_jumps(&self, site: SiteId, jump: NodeId, order: usize) -> Error {
        let order = if self.is_kink(jump) { format!(" at order {order}") } else { String::new() };
        let message = format!(
            "the draw of {} is pathwise, and runs into {}. A pathwise gradient{order} misses the chance of crossing \
             it. Choose `Score` or `Auto` for the site, or use a smooth function here",
            self.site(site),
            self.jump(jump),
        );
        biased(self.0[jump].line, message)
    }

    pub fn draw_is_cut(&self, site: SiteId, cut: NodeId) -> Error {
        let message = format!(
            "this `stop_gradient` cuts a path from the draw of {}, so the two estimators would answer different \
             questions. Choose with `sample_with`: `Pathwise` honours the cut and is labelled so, and `Score` gives \
             the true gradient of the expected cost",
            self.site(site),
        );
        biased(self.0[cut].line, message)
    }

    pub fn no_path(&self, site: SiteId, order: usize) -> Error {
        let (record, name) = (&self.0[site], self.0.site_name(site));
        let problem = match record.path_order {
            0 => "has no reparameterization, so no gradient can run through its draw".into(),
            known => format!(
                "has a path that is right only to order {known}, and order {order} was asked for"
            ),
        };
        biased(
            record.line,
            format!("site `{name}` ({}) {problem}. Choose `Score` or `Auto`", record.law.name()),
        )
    }

    pub fn order_not_served(&self, site: SiteId, served: usize, order: usize) -> Error {
        let message = format!(
            "site `{}` uses {}, which serves derivatives up to order {served}, and order {order} was asked for. \
             Choose `Score` or `Auto`, which serve any order",
            self.0.site_name(site),
            self.0[site].estimator.name(),
        );
        biased(self.0[site].line, message)
    }

    pub fn fixed_without_path(&self, site: SiteId, order: usize) -> Error {
        let message = format!(
            "the draw of site `{}` is fixed, and {} knows no path of order {order} through a given value; expected \
             `Distribution::path_through`, or `Score`",
            self.0.site_name(site),
            self.0[site].law.name(),
        );
        Error::new(ErrorKind::Unsupported, message).at(self.0[site].line)
    }

    /// Refuses a gradient down the path from a site's value, if that path ends before the costs do.
    /// One that must be `exact` may not be cut by the user either.
    pub fn expect_smooth_for_relaxed(
        &self,
        site: SiteId,
        reach: &Reach,
        exact: bool,
    ) -> Result<()> {
        let ends = [
            reach.node(Mark::Jump).map(|jump| (jump, self.jump(jump))),
            reach
                .node(Mark::Closed)
                .map(|gate| (gate, format!("the closed gate of {}", self.0.describe(gate)))),
            reach.node(Mark::Cut).filter(|_| exact).map(|cut| (cut, "a `stop_gradient`".into())),
        ];
        let Some((node, end)) = ends.into_iter().flatten().next() else { return Ok(()) };
        let message = format!(
            "{} differentiates the cost in the value of {}, and that path ends at {end}, so the derivative would \
             miss all that lies beyond. Choose `Score` or `LeaveOneOut` for the site, which need no path",
            self.0[site].estimator.name(),
            self.site(site),
        );
        Err(biased(self.0[node].line, message))
    }

    pub fn what_if_is_read(&self, site: SiteId, read: usize) -> Error {
        let message = format!(
            "this read depends on {}, whose estimator, {}, needs the cost at other values of the draw. The tape \
             cannot tell what Rust code would have done with them. Choose `Score`, or branch on the tape with \
             `select`; only to print it, use `peek`",
            self.site(site),
            self.0[site].estimator.name(),
        );
        biased(self.0.reads[read].line, message)
    }

    pub fn baseline_sees_draw(&self, site: SiteId, line: Line, read: Option<usize>) -> Error {
        let through = read.map_or(String::new(), |read| {
            format!(", through the read at {}", place(self.0.reads[read].line))
        });
        let message = format!(
            "this baseline depends on the draw of {} that it is subtracted from{through}, which would shrink or tilt \
             the gradient. Compute it from what comes before the draw, and set it before the draw is read; for a mean \
             over several draws, choose `LeaveOneOut`",
            self.site(site),
        );
        biased(line, message)
    }
}
