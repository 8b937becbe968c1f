//! Whether a value is sure to lie inside a support, so that `log_prob` has no edge to cross.

use crate::graph::Flags;
use crate::tape::{Operand, Range, Support, SupportKind, Var};

pub(super) fn lies_inside(x: Var<'_>, support: &Support<'_>) -> bool {
    let (low, high) = (support.low.as_literal(), support.high.as_literal());
    if support.kind == SupportKind::Circle
        || (low, high) == (Some(f64::NEG_INFINITY), Some(f64::INFINITY))
    {
        return true;
    }
    let drawn = x.support_of_draw();
    match support.kind {
        SupportKind::OneHot => drawn.is_some_and(|own| own.kind == SupportKind::OneHot),
        SupportKind::Simplex => {
            let rule = x.core.recording().rule(x.id);
            rule.is_some_and(|rule| rule.range() == Range::Simplex(x.rank().wrapping_sub(1)))
                || drawn.is_some_and(|own| own.kind == SupportKind::Simplex)
        }
        SupportKind::Tallies | SupportKind::Arrangements => {
            drawn.is_some_and(|own| own.kind == support.kind && same_end(own.high, support.high))
        }
        kind if kind.is_discrete() && !x.flags().has(Flags::RANDOM) => false,
        kind => {
            let known = x.known();
            let shared = |own: Option<Operand<'_>>, end| own.is_some_and(|own| same_end(own, end));
            (known.is_whole || !kind.is_discrete())
                && (low.is_some_and(|low| low <= known.interval.low.at)
                    || shared(drawn.map(|own| own.low), support.low))
                && (high.is_some_and(|high| known.interval.high.at <= high)
                    || shared(drawn.map(|own| own.high), support.high))
        }
    }
}

fn same_end(a: Operand<'_>, b: Operand<'_>) -> bool {
    let is_one_number = a.as_literal().is_some() && a.as_literal() == b.as_literal();
    is_one_number || a.as_var().zip(b.as_var()).is_some_and(|(a, b)| a.is_same(b))
}
