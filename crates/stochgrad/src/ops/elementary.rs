//! Exponentials, logarithms and trigonometry. Each smooth function is a primitive: one built from
//! `max` and `abs` would have the wrong slope at exactly 0.

use super::arithmetic::Silenced;
use super::pointwise;
use crate::tape::{Inverse, Range, Trend, Undo};

pointwise! {
    /// `eˣ`.
    pub fn exp(x: Smooth) as Exp {
        const RANGE: Range = Range::Inside(0.0, f64::INFINITY);
        const TREND: Trend = Trend::Strict(|_, _, y| y.ln());
        const UNDO: Undo = |inverse, x| (inverse == Inverse::Ln).then_some(x);
        const NANOS: f32 = 0.6;
    }
    value = Num(x.0.exp());
    slopes(y) = [y];
}

pointwise! {
    /// `eˣ - 1`, accurate near 0.
    pub fn expm1(x: Smooth) as Expm1 {
        const NANOS: f32 = 0.8;
        const TREND: Trend = Trend::Strict(|_, _, y| y.log1p());
    }
    value = Num(x.0.exp_m1());
    slopes(_) = [x.exp()];
}

pointwise! {
    pub(super) fn plain_ln(x: Smooth) as Ln named "ln" {
        const NANOS: f32 = 0.8;
        const TREND: Trend = Trend::Strict(|_, _, y| y.exp());
    }
    value = Num(x.0.ln());
    slopes(_) = [x.recip()];
}

pointwise! {
    /// `ln(1 + x)`, accurate near 0.
    pub fn log1p(x: Smooth) as Log1p {
        const NANOS: f32 = 1.0;
        const TREND: Trend = Trend::Strict(|_, _, y| y.expm1());
    }
    value = Num(x.0.ln_1p());
    slopes(_) = [(x + 1.0).recip()];
}

pointwise! {
    /// The sine, of radians.
    pub fn sin(x: Smooth) as Sin {
        const RANGE: Range = Range::Between(-1.0, 1.0);
        const NANOS: f32 = 12.0;
    }
    value = x.map(f64::sin);
    slopes(_) = [x.cos()];
}

pointwise! {
    /// The cosine, of radians.
    pub fn cos(x: Smooth) as Cos {
        const RANGE: Range = Range::Between(-1.0, 1.0);
        const NANOS: f32 = 12.0;
    }
    value = x.map(f64::cos);
    slopes(_) = [-x.sin()];
}

pointwise! {
    /// The hyperbolic tangent.
    pub fn tanh(x: Smooth) as Tanh {
        const RANGE: Range = Range::Inside(-1.0, 1.0);
        const TREND: Trend = Trend::Strict(|_, _, y| y.atanh());
        const UNDO: Undo = |inverse, x| (inverse == Inverse::Atanh).then_some(x);
        const NANOS: f32 = 1.0;

        #[inline(always)]
        fn vjp_of_scalar(_: usize, x: [Num<f64>; 1], y: Num<f64>, g: Num<f64>) -> Num<f64> {
            if y.0.abs() < 0.9 { g * (-y * y + 1.0) } else { Self::vjp(0, x, y, g) }
        }
    }
    value = Num(x.0.tanh());
    adjoints(_, g) = [TanhVjp::of([x, g])];
}

pointwise! {
    /// `g (1 - tanh² x)`, in a form that keeps its digits where `tanh x` rounds to 1.
    fn tanh_vjp(x: Smooth, g: Smooth) as TanhVjp { const NANOS: f32 = 1.0; }
    value = g.times(LogisticDensity::of([x * 2.0]) * 4.0);
    adjoints(y, h) = [Silenced::of([h, y]).times(x.tanh() * -2.0), TanhVjp::of([x, h])];
}

pointwise! {
    /// `σ(x) = 1 / (1 + e⁻ˣ)`.
    pub fn sigmoid(x: Smooth) as Sigmoid {
        const RANGE: Range = Range::Inside(0.0, 1.0);
        const TREND: Trend = Trend::Strict(|_, _, y| y.logit());
        const UNDO: Undo = |inverse, x| match inverse {
            Inverse::Ln => Some(x.log_sigmoid()),
            Inverse::LnComplement => Some((-x).log_sigmoid()),
            _ => (inverse == Inverse::Logit).then_some(x),
        };
        const NANOS: f32 = 0.8;
    }
    value = Num(x.0.sigmoid());
    slopes(_) = [LogisticDensity::of([x])];
}

pointwise! {
    /// `σ(x) σ(-x)`, the slope of the sigmoid, accurate in both tails.
    pub(crate) fn logistic_density(x: Smooth) as LogisticDensity { const NANOS: f32 = 0.8; }
    value = {
        let tail = Num((-x.0.abs()).exp());
        tail / (tail + 1.0).square()
    };
    slopes(y) = [-y * (x * 0.5).tanh()];
}

pointwise! {
    /// `ln(1 + eˣ)`, accurate in both tails.
    pub fn softplus(x: Smooth) as Softplus {
        const RANGE: Range = Range::Inside(0.0, f64::INFINITY);
        const TREND: Trend = Trend::Strict(|_, _, y| y + (-(-y).expm1()).ln());
        const NANOS: f32 = 1.5;
    }
    value = Num(x.0.softplus());
    slopes(_) = [x.sigmoid()];
}

pointwise! {
    /// `ln σ(x)`, accurate in both tails.
    pub fn log_sigmoid(x: Smooth) as LogSigmoid {
        const NANOS: f32 = 1.5;
        const TREND: Trend = Trend::Strict(|_, _, y| y - (-y.expm1()).ln());
    }
    value = -Num((-x.0).softplus());
    slopes(_) = [(-x).sigmoid()];
}
