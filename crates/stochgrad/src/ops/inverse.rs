//! The inverses of squashing functions. Applied to the output of their own function they return the
//! value from before it, so `x.exp().ln()` is `x` even where `x.exp()` underflows.

use smallvec::SmallVec;
use stochgrad_tensor::kernel::broadcast_shapes;

use super::elementary::Ln;
use super::{Pointwise, pointwise};
use crate::graph::{Alias, Kind, NodeId};
use crate::tape::{Inverse, PointwiseOp, Rule, Trend, Var};

pointwise! {
    fn plain_logit(p: Smooth) as Logit named "logit" {
        const NANOS: f32 = 2.0;
        const TREND: Trend = Trend::Strict(|_, _, y| y.sigmoid());
    }
    value = p.ln() - Num((-p.0).ln_1p());
    slopes(_) = [(p * (-p + 1.0)).recip()];
}

pointwise! {
    fn plain_atanh(x: Smooth) as Atanh named "atanh" {
        const NANOS: f32 = 2.0;
        const TREND: Trend = Trend::Strict(|_, _, y| y.tanh());
    }
    value = Num(x.0.ln_1p() - (-x.0).ln_1p()) * 0.5;
    slopes(_) = [((x + 1.0) * (-x + 1.0)).recip()];
}

pointwise! {
    fn plain_ln_complement(p: Smooth) as LnComplement named "ln_complement" {
        const NANOS: f32 = 1.0;
        const TREND: Trend = Trend::Strict(|_, _, y| -y.expm1());
    }
    value = Num((-p.0).ln_1p());
    slopes(_) = [(p - 1.0).recip()];
}

pointwise! {
    /// `(x - shift) / scale`.
    pub(crate) fn standardize(x: Smooth, shift: Smooth, scale: Smooth) as Standardize
    value = (x - shift) / scale;
    slopes(y) = [scale.recip(), -scale.recip(), -y / scale];
}

impl<'t, T> Var<'t, T> {
    /// The natural logarithm. That of an `exp`, a `sigmoid` or a `softmax` is computed from their
    /// input, so it stays right where they round to 0.
    #[track_caller]
    pub fn ln(self) -> Self {
        self.plain().inverse(Ln::OP, Inverse::Ln).typed()
    }

    /// `ln(1 - p)`, right even where `p` is a `sigmoid` that has rounded to 1.
    #[track_caller]
    pub fn ln_complement(self) -> Self {
        self.plain().inverse(LnComplement::OP, Inverse::LnComplement).typed()
    }

    /// `ln(p / (1 - p))`, the inverse of `sigmoid`.
    #[track_caller]
    pub fn logit(self) -> Self {
        self.plain().inverse(Logit::OP, Inverse::Logit).typed()
    }

    /// The inverse of `tanh`.
    #[track_caller]
    pub fn atanh(self) -> Self {
        self.plain().inverse(Atanh::OP, Inverse::Atanh).typed()
    }
}

impl<'t> Var<'t> {
    /// The inverse of `affine`, which is exact if `self` is that very map of something.
    pub(crate) fn unaffine(self, shift: Self, scale: Self) -> Self {
        let same = |position: usize, argument| {
            let used = self.source().inputs()[position];
            let is_held = self.core.recording().kind(used.id) == Kind::Alias(Alias::Hold);
            used.is_same(argument) || (is_held && used.inputs()[0].is_same(argument))
        };
        let fits = |u: &Self| {
            let shape = u.dims();
            let spans = |x: Self| broadcast_shapes(&x.dims(), &shape).is_ok_and(|all| all == shape);
            [self, shift, scale].into_iter().all(spans)
        };
        let exact = self
            .undone(Inverse::Standardize)
            .filter(|u| same(1, shift) && same(2, scale) && fits(u));
        self.shortcut(Standardize::OP, &[shift.id, scale.id], exact)
    }

    /// The node whose value an exact inverse has found, so that a chain of inverses is exact too.
    fn source(self) -> Self {
        let is_exact = matches!(self.core.recording().kind(self.id), Kind::Shortcut(_));
        if is_exact { self.inputs()[0] } else { self }
    }

    /// This `inverse` of `self`, if the op that made it can give that from its own inputs.
    #[track_caller]
    pub(crate) fn undone(self, inverse: Inverse) -> Option<Self> {
        let source = self.source();
        let rule = self.core.recording().rule(source.id)?;
        let exact = self.core.on_line(self.core.line(), || rule.undo(inverse, &source.inputs()))?;
        let exact = self.core.own(exact.into());
        (exact.dims() == self.dims()).then_some(exact)
    }

    #[track_caller]
    fn inverse(self, op: &'static PointwiseOp, inverse: Inverse) -> Self {
        self.shortcut(op, &[], self.undone(inverse))
    }

    /// `op` of `self` and `others`, with the `exact` value if there is one.
    #[track_caller]
    fn shortcut(self, op: &'static PointwiseOp, others: &[NodeId], exact: Option<Self>) -> Self {
        let mut inputs = SmallVec::<[NodeId; 4]>::new();
        exact.iter().chain([&self]).for_each(|input| inputs.push(input.id));
        inputs.extend_from_slice(others);
        match exact {
            Some(_) => self.core.alias(Kind::Shortcut(op.id()), &inputs, self.core.line()),
            None => self.core.op(Rule::Pointwise(op), &inputs, self.core.line()),
        }
    }
}
