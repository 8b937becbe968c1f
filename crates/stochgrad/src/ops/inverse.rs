//! The inverses of squashing functions. Applied to the output of their own function they return the
//! value from before it, so `x.exp().ln()` is `x` even where `x.exp()` underflows.

use stochgrad_tensor::kernel::broadcast_shapes;

use super::elementary::{Exp, Ln, Sigmoid, Tanh};
use super::{MulAdd, Softmax, Tabled, pointwise};
use crate::graph::{NodeId, Pass};
use crate::tape::{Kind, Rule, Table, Var};

pointwise! {
    fn plain_logit(p: Smooth) as Logit named "logit" { const NANOS: f32 = 2.0; }
    value = p.ln() - Num((-p.0).ln_1p());
    slopes(_) = [(p * (-p + 1.0)).recip()];
}

pointwise! {
    fn plain_atanh(x: Smooth) as Atanh named "atanh" { const NANOS: f32 = 2.0; }
    value = Num(x.0.ln_1p() - (-x.0).ln_1p()) * 0.5;
    slopes(_) = [((x + 1.0) * (-x + 1.0)).recip()];
}

pointwise! {
    fn plain_ln_complement(p: Smooth) as LnComplement named "ln_complement" { const NANOS: f32 = 1.0; }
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
        ln(self.plain()).typed()
    }

    /// `ln(1 - p)`, right even where `p` is a `sigmoid` that has rounded to 1.
    #[track_caller]
    pub fn ln_complement(self) -> Self {
        let precise = self.plain().input_of(Sigmoid::table()).map(|u| (-u).log_sigmoid());
        self.plain().inverse(LnComplement::table(), &[], precise).typed()
    }

    /// `ln(p / (1 - p))`, the inverse of `sigmoid`.
    #[track_caller]
    pub fn logit(self) -> Self {
        self.plain().inverse(Logit::table(), &[], self.plain().input_of(Sigmoid::table())).typed()
    }

    /// The inverse of `tanh`.
    #[track_caller]
    pub fn atanh(self) -> Self {
        self.plain().inverse(Atanh::table(), &[], self.plain().input_of(Tanh::table())).typed()
    }
}

#[track_caller]
fn ln(x: Var<'_>) -> Var<'_> {
    let softmax_axis = x.core.recording()[x.id]
        .rule()
        .and_then(|rule| rule.downcast::<Softmax>().map(|op| op.axis));
    let precise = match (x.input_of(Exp::table()), x.input_of(Sigmoid::table()), softmax_axis) {
        (Some(u), ..) => Some(u),
        (_, Some(u), _) => Some(u.log_sigmoid()),
        (.., Some(axis)) => Some(x.input(0).log_softmax(axis)),
        _ => None,
    };
    x.inverse(Ln::table(), &[], precise)
}

impl<'t> Var<'t> {
    /// The inverse of `affine`, which is exact if `self` is that very map of something.
    pub(crate) fn unaffine(self, shift: Self, scale: Self) -> Self {
        let same = |position, argument| {
            let used = self.source().input(position);
            let is_held = matches!(self.core.recording()[used.id].kind, Kind::Pass(Pass::Hold));
            used.is_same(argument) || (is_held && used.input(0).is_same(argument))
        };
        let fits = |u: &Self| {
            let shape = u.dims();
            let spans = |x: Self| broadcast_shapes(&x.dims(), &shape).is_ok_and(|all| all == shape);
            [self, shift, scale].into_iter().all(spans)
        };
        let precise =
            self.input_of(MulAdd::table()).filter(|u| same(1, shift) && same(2, scale) && fits(u));
        self.inverse(Standardize::table(), &[shift.id, scale.id], precise)
    }

    /// The node whose value an exact inverse has found, so that a chain of inverses is exact too.
    fn source(self) -> Self {
        let is_exact = matches!(self.core.recording()[self.id].kind, Kind::Shortcut(_));
        if is_exact { self.input(0) } else { self }
    }

    fn input(self, position: usize) -> Self {
        self.core.var(self.core.recording()[self.id].inputs[position])
    }

    /// The first input, if this node is that op.
    pub(crate) fn input_of(self, op: &'static Table) -> Option<Self> {
        let source = self.source();
        let is_op = self.core.recording()[source.id].rule().is_some_and(|rule| rule.is(op));
        is_op.then(|| source.input(0))
    }

    #[track_caller]
    fn inverse(self, op: &'static Table, others: &[NodeId], precise: Option<Self>) -> Self {
        let mut inputs = smallvec::SmallVec::<[NodeId; 4]>::new();
        inputs.extend(precise.map(|precise| precise.id));
        inputs.push(self.id);
        inputs.extend_from_slice(others);
        match precise {
            Some(_) => {
                self.core.pass(Kind::Shortcut(Rule::Pointwise(op)), &inputs, self.core.line())
            }
            None => self.core.op(Rule::Pointwise(op), &inputs, self.core.line()),
        }
    }
}
