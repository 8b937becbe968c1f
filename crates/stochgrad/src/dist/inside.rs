//! Whether a value is sure to lie inside a support, so that `log_prob` has no edge to cross.

use super::Instance;
use crate::graph::Kind;
use crate::ops::PATIENCE;
use crate::tape::{Interval, Operand, Range, Rule, Support, SupportKind, Var};

pub(super) fn lies_inside(x: Var<'_>, support: &Support<'_>) -> bool {
    let (low, high) = (support.low.as_literal(), support.high.as_literal());
    if support.kind == SupportKind::Circle
        || (low, high) == (Some(f64::NEG_INFINITY), Some(f64::INFINITY))
    {
        return true;
    }
    let drawn = support_of_draw(x);
    match support.kind {
        SupportKind::OneHot => drawn.is_some_and(|own| own.kind == SupportKind::OneHot),
        SupportKind::Simplex => {
            let rule = x.core.recording().rule(x.id);
            rule.is_some_and(|rule| rule.range() == Range::Simplex(x.rank().wrapping_sub(1)))
                || drawn.is_some_and(|own| own.kind == SupportKind::Simplex)
        }
        kind => {
            let known = Known::of(x, &mut { PATIENCE });
            let shared = |own: Option<Operand<'_>>, end| own.is_some_and(|own| same_end(own, end));
            (known.whole || !kind.is_discrete())
                && (low.is_some_and(|low| low <= known.ends[0])
                    || shared(drawn.map(|own| own.low), support.low))
                && (high.is_some_and(|high| known.ends[1] <= high)
                    || shared(drawn.map(|own| own.high), support.high))
        }
    }
}

/// The support of the site whose draw this node is.
fn support_of_draw(x: Var<'_>) -> Option<Support<'_>> {
    let site = x.core.recording().model().site_of_draw(x.id)?;
    Some(Instance::of_site(x.core, site).support())
}

fn same_end(a: Operand<'_>, b: Operand<'_>) -> bool {
    a.as_var().zip(b.as_var()).is_some_and(|(a, b)| a.is_same(b))
}

/// What holds for every element of a node, in every replicate.
#[derive(Clone, Copy)]
struct Known {
    ends: Interval,
    /// It is a copy of a discrete draw, or of a relaxed stand-in for one.
    whole: bool,
}

impl Known {
    const NOTHING: Self = Self::between([f64::NEG_INFINITY, f64::INFINITY]);

    const fn between(ends: Interval) -> Self {
        Self { ends, whole: false }
    }

    fn of(x: Var<'_>, patience: &mut u32) -> Self {
        let Some(left) = patience.checked_sub(1) else { return Self::NOTHING };
        *patience = left;
        if let Some(support) = support_of_draw(x) {
            let low = support.low.as_literal().unwrap_or(f64::NEG_INFINITY);
            let high = support.high.as_literal().unwrap_or(f64::INFINITY);
            return Self { ends: [low, high], whole: support.kind.is_discrete() };
        } else if let Some(number) = Operand::from(x).as_literal() {
            return Self::between([number; 2]);
        }
        let (kind, rule) = (x.core.recording().kind(x.id), x.core.recording().rule(x.id));
        let inputs = x.inputs();
        let mut input = |position: usize| Self::of(inputs[position], patience);
        let known = match (rule.as_ref().map(Rule::range), rule) {
            (None, _) => matches!(kind, Kind::Alias(_)).then(|| input(0)),
            (Some(Range::Between(low, high)), _) => Some(Self::between([low, high])),
            (Some(Range::Simplex(_)), _) => Some(Self::between([0.0, 1.0])),
            (Some(Range::Copies), _) => {
                let is_copied =
                    |&position: &usize| x.core.recording().edge(kind, position).is_live();
                (0..inputs.len()).filter(is_copied).map(input).reduce(Self::either)
            }
            (_, Some(Rule::Pointwise(op))) => op
                .interval
                .and_then(|combine| combine(input(0).ends, input(1).ends))
                .map(Self::between),
            _ => None,
        };
        known.unwrap_or(Self::NOTHING)
    }

    fn either(self, other: Self) -> Self {
        let ([a, b], [c, d]) = (self.ends, other.ends);
        // `min` and `max` would hide a NaN, which stands for an end that is not known.
        match (a + c).is_nan() || (b + d).is_nan() {
            true => Self::NOTHING,
            false => Self { ends: [a.min(c), b.max(d)], whole: self.whole && other.whole },
        }
    }
}
