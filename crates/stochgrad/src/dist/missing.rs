//! A `log_prob` of missing data. A NaN in a value or a parameter gives a NaN there, which `select` can
//! mask. If it is not masked, the error is the one that the check would have given.

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::Instance;
use super::handle::Recipe;
use crate::graph::{Domain, DomainCheck, Flags, Line, Parameter};
use crate::tape::{Operand, Var};

impl<'t> Recipe<'t> {
    pub(super) fn log_prob<'x>(&self, x: Var<'x>, line: Line) -> Result<Var<'x>> {
        let (core, plain) = (x.core, || self.instance(x.core)?.log_prob(x, line));
        core.status()?;
        let log_prob = plain().and_then(|log_prob| core.status().map(|()| log_prob));
        match log_prob {
            Err(error) if error.kind() == ErrorKind::Domain => self.around_missing(x, line, error),
            log_prob => log_prob,
        }
    }

    /// With a harmless number in the place of each NaN. An error that is not about a NaN comes again.
    #[cold]
    fn around_missing<'x>(&self, x: Var<'x>, line: Line, error: Error) -> Result<Var<'x>> {
        let (core, family) = (x.core, self.family());
        let has_nan = |x: Var<'_>| x.stored().numbers().any(f64::is_nan);
        let mut operands = self.operands().iter().filter_map(|operand| operand.as_var());
        let are_numbers = family.rule.event_rank() == 0
            && family.rule.parameters().iter().all(|p| p.event_rank() == 0);
        if !(has_nan(x) || are_numbers && operands.any(has_nan)) {
            return Err(error);
        }
        core.defer(error.clone());
        let mut is_whole = x.equals(x);
        let mut p: SmallVec<[Operand<'x>; 4]> = SmallVec::new();
        for (index, &operand) in self.operands().iter().enumerate() {
            let (own, declared) = (core.own(operand), family.rule.parameters().get(index));
            p.push(match declared.filter(|_| are_numbers && has_nan(own)) {
                Some(declared) => {
                    is_whole *= own.equals(own);
                    own.equals(own).select(own, harmless(declared.domain())).into()
                }
                None => own.into(),
            });
        }
        let instance = self.instance_with(core, &p)?;
        if instance.shape.len() > instance.batch_rank {
            return Err(error);
        }
        let inside = instance.support().domain().map_or(x, |_| x.equals(x).select(x, 0.0));
        Ok(is_whole.select(instance.log_prob(inside, line)?, f64::NAN))
    }
}

impl<'t> Instance<'t> {
    /// Whether the data `x` has a NaN, which is then an error if it leaves the tape. This is for values
    /// that no domain limits, so that no check would find it.
    pub(super) fn note_missing(&self, x: Var<'t>) -> bool {
        if x.flags().has(Flags::RANDOM) || self.core.status().is_err() {
            return false;
        }
        let value = Parameter::new("value", Domain::Extended);
        let check = DomainCheck::of(x.id, self.family.rule.name(), &value, self.core.line());
        let outcome = check.run(&x.stored());
        outcome.map_err(|error| self.core.defer(error)).is_err()
    }
}

fn harmless(domain: Domain) -> f64 {
    match domain {
        Domain::Between(low, high) if (high - low).is_finite() => low.midpoint(high),
        Domain::Between(low, high) => 1.0_f64.max(low).min(high),
        _ => 1.0,
    }
}
