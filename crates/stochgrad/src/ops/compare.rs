//! Jumps and kinks: comparisons, rounding, and functions made of pieces.

use smallvec::smallvec;
use stochgrad_tensor::ErrorKind;

use super::{Real, pointwise};
use crate::tape::{Margins, Operand, Range, Rule, Trend, Var};

const DIFFERENCE: Option<Margins> = Some(|x| smallvec![x[0] - x[1]]);

pointwise! {
    /// 1 where `self > other`, and 0 elsewhere. A jump.
    pub fn gt(x: Jump, other: Jump) as Gt {
        const RANGE: Range = Range::UNIT;
        const HOLDS: Option<f64> = Some(1.0);
        const MARGINS: Option<Margins> = DIFFERENCE;
    }
    value = Num::truth(x > other);
}

pointwise! {
    /// 1 where `self ≥ other`, and 0 elsewhere. A jump.
    pub fn ge(x: Jump, other: Jump) as Ge {
        const RANGE: Range = Range::UNIT;
        const HOLDS: Option<f64> = Some(1.0);
        const MARGINS: Option<Margins> = DIFFERENCE;
    }
    value = Num::truth(x >= other);
}

pointwise! {
    /// 1 where `self < other`, and 0 elsewhere. A jump.
    pub fn lt(x: Jump, other: Jump) as Lt {
        const RANGE: Range = Range::UNIT;
        const HOLDS: Option<f64> = Some(-1.0);
        const MARGINS: Option<Margins> = DIFFERENCE;
    }
    value = Num::truth(x < other);
}

pointwise! {
    /// 1 where `self ≤ other`, and 0 elsewhere. A jump.
    pub fn le(x: Jump, other: Jump) as Le {
        const RANGE: Range = Range::UNIT;
        const HOLDS: Option<f64> = Some(-1.0);
        const MARGINS: Option<Margins> = DIFFERENCE;
    }
    value = Num::truth(x <= other);
}

pointwise! {
    /// 1 where `self = other`, and 0 elsewhere. A jump.
    pub fn equals(x: Jump, other: Jump) as Eq { const RANGE: Range = Range::UNIT; }
    value = Num::truth(x == other);
}

pointwise! {
    /// 1 outside `[low, high]`: where a density drops to 0.
    pub(crate) fn outside(x: Jump, low: Jump, high: Jump) as Outside named "edge of a support in log_prob" {
        const MARGINS: Option<Margins> = Some(|x| smallvec![x[0] - x[1], x[0] - x[2]]);
    }
    value = Num::truth((x < low) | (x > high));
}

pointwise! {
    /// The largest whole number that is not above `x`. A jump.
    pub fn floor(x: Jump) as Floor
    value = Num(x.0.floor());
}

pointwise! {
    /// The nearest whole number, with halves rounded away from 0. A jump.
    pub fn round(x: Jump) as Round
    value = Num(x.0.round());
}

pointwise! {
    /// -1, 0 or 1. A jump.
    pub fn sign(x: Jump) as Sign {
        const RANGE: Range = Range::Between(-1.0, 1.0);
        const MARGINS: Option<Margins> = Some(|x| smallvec![x[0]]);
    }
    value = if x.0.is_nan() { x } else { Num::truth(x.0 > F::ZERO) - Num::truth(x.0 < F::ZERO) };
}

pointwise! {
    /// `a` where `self` is not 0, and `b` where it is. It jumps with `self`. The side that is not
    /// taken gets no gradient, even if it is NaN.
    pub fn select(condition: Jump, a: Smooth, b: Smooth) as Select {
        const RANGE: Range = Range::Copies;
        const TREND: Trend = Trend::Choice;
    }
    value = if condition.0 != F::ZERO { a } else { b };
    adjoints(_, g) = [g.lift(0.0), condition.select(g, g.lift(0.0)), condition.select(g.lift(0.0), g)];
}

pointwise! {
    /// `a` where `margin > 0`, and `b` elsewhere, for pieces that meet where it is 0.
    fn piecewise(margin: Kink, a: Smooth, b: Smooth) as Piecewise named "select_continuous"
    value = if margin.0 > F::ZERO { a } else { b };
    adjoints(_, g) = [
        g.times(g.lift(0.0)),
        margin.above(g.lift(0.0)).select(g, g.lift(0.0)),
        margin.above(g.lift(0.0)).select(g.lift(0.0), g),
    ];
}

pointwise! {
    /// `max(x, 0)`, with slope 0 at 0. A kink.
    pub fn relu(x: Kink) as Relu {
        const RANGE: Range = Range::POSITIVE;
        const TREND: Trend = Trend::Extreme;
    }
    value = if x.0 < F::ZERO { Num(F::ZERO) } else { x };
    adjoints(_, g) = [x.lift(0.0).at_least(x).select(g.lift(0.0), g)];
}

pointwise! {
    /// `|x|`, with slope 0 at 0. A kink.
    pub fn abs(x: Kink) as Abs {
        const RANGE: Range = Range::POSITIVE;
        const TREND: Trend = Trend::Even(|_, _, y| y);
    }
    value = Num(x.0.abs());
    slopes(_) = [x.sign()];
}

pointwise! {
    /// The larger of the two, element by element. A tie shares the gradient. A kink.
    pub fn max(x: Kink, other: Kink) as Max {
        const RANGE: Range = Range::Copies;
        const TREND: Trend = Trend::Extreme;
    }
    value = if (x > other) | x.0.is_nan() { x } else { other };
    slopes(_) = [share(x, other), share(other, x)];
}

pointwise! {
    /// The smaller of the two, element by element. A tie shares the gradient. A kink.
    pub fn min(x: Kink, other: Kink) as Min {
        const RANGE: Range = Range::Copies;
        const TREND: Trend = Trend::Extreme;
    }
    value = if (x < other) | x.0.is_nan() { x } else { other };
    slopes(_) = [share(other, x), share(x, other)];
}

pointwise! {
    /// `x` held between `low` and `high`. At a bound the gradient goes to `x`. A kink.
    pub fn clamp(x: Kink, low: Kink, high: Kink) as Clamp {
        const TREND: Trend = Trend::Extreme;
    }
    value = {
        let raised = if x < low { low } else { x };
        if raised > high { high } else { raised }
    };
    slopes(_) = [
        x.at_least(low) * high.at_least(x),
        low.above(x) * high.at_least(low),
        low.above(x).select(low, x).above(high),
    ];
}

/// The slope of `max(a, b)` in `a`: 1, ½ or 0.
#[inline(always)]
fn share<R: Real>(a: R, b: R) -> R {
    a.above(b) + a.equals(b) * 0.5
}

impl<'t, T> Var<'t, T> {
    /// [`select`](Self::select), on your word that `a` and `b` are equal where the comparison `self`
    /// flips, as in `x.gt(0.0).select_continuous(x, x.expm1())`. It then counts as a kink, not a jump,
    /// and draws that pass through it keep their pathwise gradients.
    #[track_caller]
    pub fn select_continuous(
        self,
        a: impl Into<Operand<'t, T>>,
        b: impl Into<Operand<'t, T>>,
    ) -> Self {
        match margin(self.plain()) {
            Some(margin) => margin.typed().piecewise(a, b),
            None => {
                let found = self.core.recording().describe(self.id);
                let message = format!(
                    "select_continuous: the condition is {found}; expected `gt`, `ge`, `lt` or `le`"
                );
                self.core.refuse(ErrorKind::Usage, message).typed()
            }
        }
    }
}

/// By how much a comparison holds.
#[track_caller]
fn margin(comparison: Var<'_>) -> Option<Var<'_>> {
    let Some(Rule::Pointwise(op)) = comparison.core.recording().rule(comparison.id) else {
        return None;
    };
    let (sign, x) = (op.holds?, comparison.inputs());
    Some(if sign > 0.0 { x[0] - x[1] } else { x[1] - x[0] })
}
