//! A distribution whose parameters are on a tape and have passed their checks.

use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::inside::lies_inside;
use crate::graph::{Check, Domain, Flags, Line, Parameter, Pass, SiteId};
use crate::tape::{Core, Law, Operand, Scope, Support, SupportKind, Var};

#[derive(Clone)]
pub(crate) struct Bound<'t> {
    pub core: &'t Core,
    pub law: Law,
    /// The family's, then a shift and a scale for each affine transform.
    pub parameters: SmallVec<[Var<'t>; 4]>,
    /// The shape of a draw: the batch axes, then the event axis, if any.
    pub shape: Shape,
    pub batch_rank: usize,
}

impl Law {
    /// How many parameters follow the family's own.
    #[inline]
    fn affine_parameters(&self) -> usize {
        2 * self.transforms().iter().filter(|link| link.is_none()).count()
    }

    /// How many trailing axes of a parameter belong to one draw.
    pub fn event_rank_of(&self, parameter: usize) -> usize {
        self.rule.parameters().get(parameter).map_or(self.rule.event_rank(), |own| own.event_rank())
    }
}

impl<'t> Bound<'t> {
    #[inline(always)]
    pub(super) fn empty(core: &'t Core, law: Law) -> Self {
        Self { core, law, parameters: SmallVec::new(), shape: Shape::new(), batch_rank: 0 }
    }

    /// Puts the parameters of an empty one on the tape, and checks them.
    pub(super) fn fill(&mut self, operands: &[Operand<'_>], iid: &[u32], line: Line) -> Result<()> {
        let (core, rule) = (self.core, self.law.rule);
        let (owner, declared) = (rule.name(), rule.parameters());
        core.within(self.scope(line), || {
            for &operand in operands {
                self.parameters.push(core.own(operand));
            }
            if !(iid.is_empty() && self.is_scalar(declared)) {
                core.status()?;
                self.find_shape(declared, iid).map_err(|error| {
                    let message = format!("{}: {}", self.law.name(), error.message());
                    Error::new(error.kind(), message).at(line)
                })?;
            }
            for (value, parameter) in self.parameters.iter().zip(declared) {
                let (name, domain) = (parameter.name(), parameter.domain());
                core.check(Check { node: value.id, owner, name, domain, line });
            }
            rule.validate(&self.parameters[..declared.len()]);
            if !self.law.transforms().is_empty() {
                self.validate_transforms();
            }
            core.status()
        })
    }

    /// The distribution that a site was drawn from.
    #[inline(always)]
    pub fn of_site(core: &'t Core, site: SiteId) -> Self {
        let recording = core.recording();
        let (site, gate) = (&recording[site], &recording[recording[site].gate]);
        let mut bound = Self { batch_rank: site.batch_rank, ..Self::empty(core, site.law) };
        gate.inputs[1..].iter().for_each(|&input| bound.parameters.push(core.var(input)));
        gate.value.shape().iter().for_each(|&length| bound.shape.push(length));
        bound
    }

    /// The family's own parameters.
    #[inline]
    pub fn own(&self) -> &[Var<'t>] {
        &self.parameters[..self.parameters.len() - self.law.affine_parameters()]
    }

    pub fn batch(&self) -> &[usize] {
        &self.shape[..self.batch_rank]
    }

    /// The scope in which the family's formulas run.
    #[inline]
    pub fn scope(&self, line: Line) -> Scope {
        Scope {
            line: Some(line),
            wide: self.core.wide || self.law.rule.needs_f64(),
            ..self.core.scope()
        }
    }

    /// Whether the family, untransformed, has just the numbers that it needs to draw one number.
    #[inline(always)]
    fn is_scalar(&self, declared: &[Parameter]) -> bool {
        let recording = self.core.recording();
        let is_number = |(value, own): (&Var<'_>, &Parameter)| {
            own.event_rank() == 0 && recording[value.id].value.as_number().is_some()
        };
        recording.error.is_none()
            && self.law.transforms().is_empty()
            && self.parameters.len() == declared.len()
            && self.parameters.iter().zip(declared).all(is_number)
            && self.law.rule.event_rank() == 0
    }

    #[inline(never)]
    fn find_shape(&mut self, declared: &[Parameter], iid: &[u32]) -> Result<()> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Shape, message));
        let count = declared.len() + self.law.affine_parameters();
        if self.parameters.len() != count {
            return refuse(format!("{} parameters; expected {count}", self.parameters.len()));
        }
        let (recording, draw_rank, mut event) =
            (self.core.recording(), self.law.rule.event_rank(), None);
        for (index, parameter) in self.parameters.iter().enumerate() {
            let shape = recording[parameter.id].value.shape();
            let event_rank = declared.get(index).map_or(draw_rank, Parameter::event_rank);
            let (batch, own_event) = shape.split_at(shape.len().saturating_sub(event_rank));
            if let Some(own) = declared.get(index).filter(|_| event_rank > 0) {
                let length = *event.get_or_insert(shape.last().copied().unwrap_or(1).max(1));
                if own_event.len() < event_rank || own_event.iter().any(|&found| found != length) {
                    let expected = vec![length; event_rank];
                    return refuse(format!(
                        "{} has shape {shape:?}; expected one that ends in {expected:?}",
                        own.name()
                    ));
                }
            }
            if !batch.is_empty() {
                self.shape = kernel::broadcast_shapes(&self.shape, batch)?;
            }
        }
        iid.iter().rev().for_each(|&length| self.shape.insert(0, length as usize));
        self.batch_rank = self.shape.len();
        match (draw_rank, event) {
            (0, _) => Ok(()),
            (1, Some(length)) => {
                self.shape.push(length);
                Ok(())
            }
            (rank, _) => {
                refuse(format!("event rank {rank}; expected 0, or 1 with a vector parameter"))
            }
        }
    }

    /// `log_prob` as users get it: with the shapes checked, and the edges of the support.
    pub fn log_prob(&self, x: Var<'t>, line: Line) -> Result<Var<'t>> {
        let shape = x.dims();
        let event = &self.shape[self.batch_rank..];
        let joint = kernel::broadcast_shapes(&shape, &self.shape).ok();
        if !shape.ends_with(event)
            || !joint.is_some_and(|joint| joint == shape || joint == self.shape)
        {
            let message = format!(
                "{}: log_prob of a value of shape {:?} under draws of shape {:?}; expected one to broadcast to the \
                 other. To score every pair, `broadcast` the value first",
                self.law.name(),
                &*shape,
                &*self.shape,
            );
            return Err(Error::new(ErrorKind::Shape, message).at(line));
        }
        Ok(self.core.within(Scope { line: Some(line), ..self.core.scope() }, || {
            let support = self.support();
            if lies_inside(x, &support) {
                return self.density(x);
            }
            match support.domain() {
                Some(domain) => self.density(x.require(self.law.rule.name(), "value", domain)),
                None => {
                    let outside = x.outside(support.low, support.high);
                    let outside = if event.is_empty() { outside } else { outside.sum_axis(-1) };
                    outside.select(f64::NEG_INFINITY, self.density(x))
                }
            }
        }))
    }

    /// The log-density at an `x` that is inside the support.
    pub fn density(&self, x: Var<'t>) -> Var<'t> {
        let log_prob = self.core.within(self.scope(self.core.line()), || {
            let (base, log_jacobian) = self.untransform(x);
            let reads = self.core.reads_so_far();
            let log_prob = self.core.own(self.law.rule.log_prob(self.own(), base).into());
            let log_prob = log_prob.given_reads(reads);
            log_jacobian.map_or(log_prob, |log_jacobian| log_prob.stretched(log_jacobian))
        });
        if self.shape.is_empty() && x.rank() == 0 && log_prob.rank() == 0 {
            return self.finish(log_prob);
        }
        let shape = x.dims();
        let batch = &shape[..shape.len().saturating_sub(self.shape.len() - self.batch_rank)];
        match kernel::broadcast_shapes(batch, self.batch()) {
            Ok(joint) => self.finish(log_prob).broadcast(&joint),
            Err(error) => self.core.fail(error.at(self.core.line())),
        }
    }

    /// The result of one of the family's formulas, in the width of the code that asked for it.
    #[inline]
    pub fn finish(&self, result: Var<'t>) -> Var<'t> {
        let result = self.core.own(result.into());
        if result.flags().has(Flags::WIDE) == self.core.scope().wide {
            result
        } else {
            result.pass(Pass::Identity)
        }
    }
}

impl Support<'_> {
    /// For a support that has no edge to cross by degrees, the domain that values must be in.
    pub(super) fn domain(&self) -> Option<Domain> {
        match self.kind {
            SupportKind::Interval | SupportKind::Circle => None,
            SupportKind::Simplex => Some(Domain::Simplex),
            SupportKind::OneHot => Some(Domain::OneHot),
            SupportKind::Binary | SupportKind::Counts => {
                Some(Domain::Count(self.high.as_literal().unwrap_or(f64::INFINITY)))
            }
        }
    }
}
