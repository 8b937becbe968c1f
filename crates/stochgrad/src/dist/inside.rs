//! Whether a value is sure to lie inside a support, so that `log_prob` has no edge to cross.

use smallvec::SmallVec;

use super::Bound;
use crate::graph::{NodeId, SiteId};
use crate::ops::{Add, Div, Mul, PATIENCE, Softmax, Tabled};
use crate::tape::{Core, Kind, Operand, Range, Support, SupportKind, Var};

pub(super) fn lies_inside(x: Var<'_>, support: &Support<'_>) -> bool {
    let core = x.core;
    let (low, high) = (support.low.as_literal(), support.high.as_literal());
    if support.kind == SupportKind::Circle
        || (low, high) == (Some(f64::NEG_INFINITY), Some(f64::INFINITY))
    {
        return true;
    }
    let drawn = support_of_draw(core, x.id);
    match support.kind {
        SupportKind::OneHot => drawn.is_some_and(|own| own.kind == SupportKind::OneHot),
        SupportKind::Simplex => {
            let along_last = |op: &Softmax| op.axis + 1 == x.rank();
            core.recording()[x.id].rule().and_then(|rule| rule.downcast()).is_some_and(along_last)
                || drawn.is_some_and(|own| own.kind == SupportKind::Simplex)
        }
        kind => {
            let known = Known::of(core, x.id, &mut { PATIENCE });
            let shared = |own: Option<Operand<'_>>, end| own.is_some_and(|own| same_end(own, end));
            (known.whole || !kind.is_discrete())
                && (low.is_some_and(|low| low <= known.low)
                    || shared(drawn.map(|own| own.low), support.low))
                && (high.is_some_and(|high| known.high <= high)
                    || shared(drawn.map(|own| own.high), support.high))
        }
    }
}

/// The support of the site whose draw this node is.
fn support_of_draw(core: &Core, node: NodeId) -> Option<Support<'_>> {
    let site = {
        let recording = core.recording();
        // A relaxed draw may depend on its estimator's own draws, which come after its site.
        let mut sites = (0..=recording[node].last_site?.index()).rev().map(SiteId::new);
        sites
            .find(|&site| recording[site].draw == node || recording[site].auxiliary.is_none())
            .filter(|&site| recording[site].draw == node)?
    };
    Some(Bound::of_site(core, site).support())
}

fn same_end(a: Operand<'_>, b: Operand<'_>) -> bool {
    a.as_var().zip(b.as_var()).is_some_and(|(a, b)| a.is_same(b))
}

/// What holds for every element of a node, in every replicate.
#[derive(Clone, Copy)]
struct Known {
    low: f64,
    high: f64,
    /// It is a copy of a discrete draw, or of a relaxed stand-in for one.
    whole: bool,
}

impl Known {
    const NOTHING: Self = Self::between(f64::NEG_INFINITY, f64::INFINITY);

    const fn between(low: f64, high: f64) -> Self {
        Self { low, high, whole: false }
    }

    fn of(core: &Core, id: NodeId, patience: &mut u32) -> Self {
        let Some(left) = patience.checked_sub(1) else { return Self::NOTHING };
        *patience = left;
        if let Some(support) = support_of_draw(core, id) {
            let low = support.low.as_literal().unwrap_or(f64::NEG_INFINITY);
            let high = support.high.as_literal().unwrap_or(f64::INFINITY);
            return Self { low, high, whole: support.kind.is_discrete() };
        }
        let node = core.recording()[id].clone();
        let mut input = |position: usize| Self::of(core, node.inputs[position], patience);
        let rule = match &node.kind {
            Kind::Constant => {
                return node.as_literal().map_or(Self::NOTHING, |x| Self::between(x, x));
            }
            Kind::Pass(_) => return input(0),
            Kind::Op(rule) => rule,
            _ => return Self::NOTHING,
        };
        match rule.range() {
            Range::Between(low, high) => Self::between(low, high),
            Range::Copies => {
                let copied = (0..node.inputs.len())
                    .filter(|&i| core.recording().edge(&node.kind, i).is_live());
                let copied: SmallVec<[usize; 4]> = copied.collect();
                copied.into_iter().map(input).reduce(Self::either).unwrap_or(Self::NOTHING)
            }
            Range::Any if rule.is(Add::table()) => {
                let (a, b) = (input(0), input(1));
                Self::between(a.low + b.low, a.high + b.high)
            }
            Range::Any if rule.is(Mul::table()) || rule.is(Div::table()) => {
                match (input(0), input(1)) {
                    (a, b) if a.low >= 0.0 && b.low >= 0.0 && rule.is(Mul::table()) => {
                        Self::between(a.low * b.low, a.high * b.high)
                    }
                    (a, b) if a.low >= 0.0 && b.low >= 0.0 => Self::between(0.0, f64::INFINITY),
                    _ => Self::NOTHING,
                }
            }
            Range::Any => Self::NOTHING,
        }
    }

    fn either(self, other: Self) -> Self {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        // `min` and `max` would hide a NaN, which stands for a bound that is not known.
        let is_known = !(self.low + other.low).is_nan() && !(self.high + other.high).is_nan();
        if is_known { Self { low, high, whole: self.whole && other.whole } } else { Self::NOTHING }
    }
}
