//! Exponentials, logarithms and trigonometry. Each smooth function is a primitive: one built from
//! `max` and `abs` would have the wrong slope at exactly 0.

use super::pointwise;
use crate::tape::Range;

pointwise! {
    /// `eˣ`.
    pub fn exp(x: Smooth) as Exp {
        const RANGE: Range = Range::POSITIVE;
        const NANOS: f32 = 0.6;
    }
    value = Num(x.0.exp());
    slopes(y) = [y];
}

pointwise! {
    /// `eˣ - 1`, accurate near 0.
    pub fn expm1(x: Smooth) as Expm1 { const NANOS: f32 = 0.8; }
    value = Num(x.0.exp_m1());
    slopes(_) = [x.exp()];
}

pointwise! {
    pub(super) fn plain_ln(x: Smooth) as Ln named "ln" { const NANOS: f32 = 0.8; }
    value = Num(x.0.ln());
    slopes(_) = [x.recip()];
}

pointwise! {
    /// `ln(1 + x)`, accurate near 0.
    pub fn log1p(x: Smooth) as Log1p { const NANOS: f32 = 1.0; }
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
        const RANGE: Range = Range::Between(-1.0, 1.0);
        const NANOS: f32 = 1.0;
    }
    value = Num(x.0.tanh());
    // Not 1 - y², which loses all its digits once y rounds to 1.
    slopes(_) = [LogisticDensity::of([x * 2.0]) * 4.0];
}

pointwise! {
    /// `σ(x) = 1 / (1 + e⁻ˣ)`.
    pub fn sigmoid(x: Smooth) as Sigmoid {
        const RANGE: Range = Range::UNIT;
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
        const RANGE: Range = Range::POSITIVE;
        const NANOS: f32 = 1.5;
    }
    value = Num(x.0.softplus());
    slopes(_) = [x.sigmoid()];
}

pointwise! {
    /// `ln σ(x)`, accurate in both tails.
    pub fn log_sigmoid(x: Smooth) as LogSigmoid { const NANOS: f32 = 1.5; }
    value = -Num((-x.0).softplus());
    slopes(_) = [(-x).sigmoid()];
}
