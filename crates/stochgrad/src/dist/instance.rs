//! A distribution whose parameters are on a tape and have passed their checks.

use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::inside::lies_inside;
use crate::graph::{Alias, Domain, DomainCheck, Line, Parameter, Precision, SiteId};
use crate::tape::{Core, Family, Operand, Support, SupportKind, Var};

#[derive(Clone)]
pub(crate) struct Instance<'t> {
    pub core: &'t Core,
    pub family: Family,
    /// The family's, then a shift and a scale for each affine transform.
    pub parameters: SmallVec<[Var<'t>; 4]>,
    /// The shape of a draw: the batch axes, then the event axis, if any.
    pub shape: Shape,
    pub batch_rank: usize,
}

impl Family {
    /// How many parameters follow the family's own.
    #[inline]
    fn affine_parameters(&self) -> usize {
        2 * self.transforms().iter().filter(|link| link.is_none()).count()
    }
}

impl<'t> Instance<'t> {
    /// Puts the parameters on the tape, and checks them.
    pub(super) fn new(
        core: &'t Core,
        family: Family,
        operands: &[Operand<'_>],
        iid: &[u32],
        line: Line,
    ) -> Result<Self> {
        let mut new =
            Self { core, family, parameters: SmallVec::new(), shape: Shape::new(), batch_rank: 0 };
        let rule = new.family.rule.clone();
        let (owner, declared) = (rule.name(), rule.parameters());
        core.as_rule(line, new.precision(), || {
            operands.iter().for_each(|&operand| new.parameters.push(core.own(operand)));
            core.status()?;
            let shaped = new.find_shape(declared, iid);
            shaped.map_err(|error| error.context(new.family.name()).on_line(line))?;
            for (value, parameter) in new.parameters.iter().zip(declared) {
                core.check(DomainCheck::of(value.id, owner, parameter, line));
            }
            rule.validate(new.own());
            if !new.family.transforms().is_empty() {
                new.validate_transforms();
            }
            core.status()
        })?;
        Ok(new)
    }

    /// The distribution that a site was drawn from.
    pub fn of_site(core: &'t Core, site: SiteId) -> Self {
        let site = &core.recording()[site];
        let (gate, family) = (core.var(site.gate), site.family.clone());
        let parameters = SmallVec::from_slice(&gate.inputs()[1..]);
        Self { core, family, parameters, shape: gate.dims(), batch_rank: site.batch_rank.into() }
    }

    /// The family's own parameters.
    #[inline]
    pub fn own(&self) -> &[Var<'t>] {
        &self.parameters[..self.parameters.len() - self.family.affine_parameters()]
    }

    pub fn batch(&self) -> &[usize] {
        &self.shape[..self.batch_rank]
    }

    /// The precision in which the family's formulas run.
    pub fn precision(&self) -> Precision {
        if self.family.rule.needs_f64() { Precision::Double } else { self.core.precision }
    }

    fn find_shape(&mut self, declared: &[Parameter], iid: &[u32]) -> Result<()> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Shape, message));
        let count = declared.len() + self.family.affine_parameters();
        if self.parameters.len() != count {
            return refuse(format!("{} parameters; expected {count}", self.parameters.len()));
        }
        let (recording, draw_rank, mut event) =
            (self.core.recording(), self.family.rule.event_rank(), None);
        for (index, parameter) in self.parameters.iter().enumerate() {
            let shape = recording.shape(parameter.id);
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
                self.family.name(),
                &*shape,
                &*self.shape,
            );
            return Err(Error::new(ErrorKind::Shape, message).on_line(line));
        }
        Ok(self.core.on_line(line, || {
            let support = self.support();
            if lies_inside(x, &support) {
                return self.density(x);
            }
            match support.domain() {
                Some(domain) => self.density(x.require(self.family.rule.name(), "value", domain)),
                None => {
                    let outside = x.outside(support.low, support.high);
                    let outside = if event.is_empty() { outside } else { outside.sum_axis(-1) };
                    let log_prob = outside.select(f64::NEG_INFINITY, self.density(x));
                    self.core.note_edge(log_prob.id);
                    log_prob
                }
            }
        }))
    }

    /// The log-density at an `x` that is inside the support.
    pub fn density(&self, x: Var<'t>) -> Var<'t> {
        let log_prob = self.core.as_rule(self.core.line(), self.precision(), || {
            let (base, log_jacobian) = self.untransform(x);
            let reads = self.core.rule_reads();
            let log_prob = self.core.own(self.family.rule.log_prob(self.own(), base).into());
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
            Err(error) => self.core.fail(error.on_line(self.core.line())),
        }
    }

    /// The result of one of the family's formulas, in the precision of the code that asked for it.
    #[inline]
    pub fn finish(&self, result: Var<'t>) -> Var<'t> {
        let result = self.core.own(result.into());
        if result.precision() == self.core.scope().precision {
            result
        } else {
            result.alias(Alias::Identity)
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
