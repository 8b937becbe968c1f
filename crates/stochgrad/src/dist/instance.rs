//! A distribution whose parameters are on a tape and have passed their checks.

use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::arrangement::repeats;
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
        let new = Self::shaped(core, family, operands, iid, line)?;
        core.as_rule(line, new.precision(), || {
            let rule = &new.family.rule;
            for (value, parameter) in new.parameters.iter().zip(rule.parameters()) {
                core.check(DomainCheck::of(value.id, rule.name(), parameter, line));
            }
            new.validate();
        });
        core.status().map(|()| new)
    }

    /// Puts the parameters on the tape, and checks their shapes.
    #[inline]
    pub(super) fn shaped(
        core: &'t Core,
        family: Family,
        operands: &[Operand<'_>],
        iid: &[u32],
        line: Line,
    ) -> Result<Self> {
        let mut new =
            Self { core, family, parameters: SmallVec::new(), shape: Shape::new(), batch_rank: 0 };
        core.as_rule(line, new.precision(), || {
            operands.iter().for_each(|&operand| new.parameters.push(core.own(operand)));
            core.status()?;
            new.find_shape(iid).map_err(|error| error.context(new.family.name()).on_line(line))
        })?;
        Ok(new)
    }

    /// Checks what ties the parameters together.
    #[inline]
    pub(super) fn validate(&self) {
        self.family.rule.validate(self.own());
        if !self.family.transforms().is_empty() {
            self.validate_transforms();
        }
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

    /// The axes of one draw.
    pub fn event(&self) -> &[usize] {
        &self.shape[self.batch_rank..]
    }

    fn find_shape(&mut self, iid: &[u32]) -> Result<()> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Shape, message));
        let (declared, draw_rank) = (self.family.rule.parameters(), self.family.rule.event_rank());
        let count = declared.len() + self.family.affine_parameters();
        if self.parameters.len() != count {
            return refuse(format!("{} parameters; expected {count}", self.parameters.len()));
        }
        let (mut event, mut known) = (Shape::new(), 0);
        if let Some(shape) = self.family.rule.shape(self.own()).transpose()? {
            let Some(batch_rank) = shape.len().checked_sub(draw_rank) else {
                return refuse(format!(
                    "draws of shape {shape:?}; expected {draw_rank} event axes"
                ));
            };
            (self.shape, event) = (shape[..batch_rank].into(), shape[batch_rank..].into());
            known = declared.len();
        }
        let (recording, mut length) = (self.core.recording(), None);
        for (index, parameter) in self.parameters.iter().enumerate().skip(known) {
            let shape = recording.shape(parameter.id);
            let event_rank = declared.get(index).map_or(draw_rank, Parameter::event_rank);
            let (batch, own_event) = shape.split_at(shape.len().saturating_sub(event_rank));
            if let Some(own) = declared.get(index).filter(|_| event_rank > 0) {
                let length = *length.get_or_insert(shape.last().copied().unwrap_or(1).max(1));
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
        event.extend(length.filter(|_| draw_rank > 0));
        if event.len() != draw_rank {
            return refuse(format!(
                "event rank {draw_rank}; expected 0, or 1 with a vector parameter, or a `shape`"
            ));
        }
        iid.iter().rev().for_each(|&length| self.shape.insert(0, length as usize));
        self.batch_rank = self.shape.len();
        self.shape.extend(event);
        Ok(())
    }

    /// Refuses a value that the function of this name would pair with every element of the batch, and
    /// otherwise gives the shape that both broadcast to.
    pub(super) fn expect_value(&self, function: &str, x: Var<'t>, line: Line) -> Result<Shape> {
        let shape = x.dims();
        let joint = kernel::broadcast_shapes(&shape, &self.shape).ok();
        if let Some(joint) = joint.filter(|joint| *joint == shape || *joint == self.shape)
            && shape.ends_with(self.event())
        {
            return Ok(joint);
        }
        let message = format!(
            "{}: {function} of a value of shape {:?} under draws of shape {:?}; expected one to broadcast to the \
             other. To score every pair, `broadcast` the value first",
            self.family.name(),
            &*shape,
            &*self.shape,
        );
        Err(Error::new(ErrorKind::Shape, message).on_line(line))
    }

    /// `log_prob` as users get it: with the shapes checked, and the edges of the support.
    pub fn log_prob(&self, x: Var<'t>, line: Line) -> Result<Var<'t>> {
        self.expect_value("log_prob", x, line)?;
        Ok(self.core.on_line(line, || {
            let support = self.support();
            let has_gaps = support.domain().is_none() && self.note_missing(x);
            let log_prob = if lies_inside(x, &support) {
                self.density(x)
            } else {
                self.require_possible(x, "value", &support);
                if support.has_edge() {
                    self.density_or_nothing(x, &support)
                } else {
                    self.density(x)
                }
            };
            // A density need not look at its value, as a uniform one does not.
            if has_gaps && self.event().is_empty() {
                x.equals(x).select(log_prob, f64::NAN)
            } else {
                log_prob
            }
        }))
    }

    /// The log-density, and `-inf` beyond the bounds of the support.
    pub(super) fn density_or_nothing(&self, x: Var<'t>, support: &Support<'t>) -> Var<'t> {
        let outside = match self.event() {
            [] => x.outside(support.low, support.high),
            [_] => x.outside(support.low, support.high).sum_axis(-1),
            // `false_edges` finds the comparison beneath one sum.
            event => {
                let flat = |x: Var<'t>| {
                    let shape = kernel::broadcast_shapes(&x.dims(), event).unwrap_or(event.into());
                    let batch = &shape[..shape.len() - event.len()];
                    x.broadcast(&shape).reshape(&[batch, &[event.iter().product()]].concat())
                };
                let [low, high] = [support.low, support.high].map(|end| flat(self.core.own(end)));
                flat(x).outside(low, high).sum_axis(-1)
            }
        };
        let log_prob = outside.select(f64::NEG_INFINITY, self.density(x));
        self.core.note_edge(log_prob.id);
        log_prob
    }

    /// Fails the tape at an `x` that the family could not take, whatever its parameters were.
    pub(super) fn require_possible(&self, x: Var<'t>, name: &'static str, support: &Support<'t>) {
        let (owner, none) = (self.family.rule.name(), Domain::Between(0.0, 0.0));
        let Some(domain) = support.domain() else { return };
        x.require(owner, name, domain);
        self.core.as_rule(self.core.line(), self.precision(), || {
            match (support.kind, support.high.as_literal()) {
                (SupportKind::Tallies, Some(n)) => {
                    x.sum_axis(-1).require(owner, "the sum of the value", Domain::Between(n, n));
                }
                (SupportKind::Arrangements, _) => {
                    _ = repeats(x).require(owner, "the number of repeats in the value", none);
                }
                _ => {}
            }
        });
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
    /// The domain that values must be in, if anything but the bounds limits them.
    pub(super) fn domain(&self) -> Option<Domain> {
        match self.kind {
            SupportKind::Simplex => Some(Domain::Simplex),
            SupportKind::OneHot => Some(Domain::OneHot),
            kind if kind.is_discrete() => {
                Some(Domain::Count(self.high.as_literal().unwrap_or(f64::INFINITY)))
            }
            _ => None,
        }
    }

    /// Whether a value in its [domain](Self::domain) may lie beyond a bound.
    pub(super) fn has_edge(&self) -> bool {
        self.domain().is_none() || self.high.as_literal().is_none()
    }

    /// Whether both bounds are plain numbers.
    pub(super) fn is_fixed(&self) -> bool {
        self.low.as_literal().is_some() && self.high.as_literal().is_some()
    }
}
