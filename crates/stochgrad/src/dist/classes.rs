//! The chances of several classes along the last axis, given as probabilities or as logits.

use std::hint::select_unpredictable;

use stochgrad_tensor::{Float, Result, Tensor, kernel};

use super::chance::Chance;
use crate::graph::{Axes, Domain, Parameter, Smoothness};
use crate::ops::pointwise;
use crate::tape::{Facts, Op, Var};

/// Up to so many classes, it is quickest to compare a draw with each.
const FEW_CLASSES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Classes(pub Chance);

pointwise! {
    /// `-p ln p` from the logarithm: 0 for a class that is masked.
    fn entropy_term(ln_p: Smooth) as EntropyTerm { const NANOS: f32 = 0.8; }
    value = ln_p.exp().times(-ln_p);
    slopes(y) = [y - ln_p.exp()];
}

impl Classes {
    pub const LOGITS: Parameter = Parameter::new("logits", Domain::Logits);
    pub const PROBS: Parameter = Parameter::new("probs", Domain::Simplex);

    pub fn parameters(self) -> &'static [Parameter] {
        match self.0 {
            Chance::Logits => &[Self::LOGITS],
            Chance::Probs => &[Self::PROBS],
        }
    }

    /// Probabilities are normalised too, since they need only sum to 1 up to rounding.
    pub fn log_probs(self, x: Var<'_>) -> Var<'_> {
        match self.0 {
            Chance::Logits => x.log_softmax(-1),
            Chance::Probs => x.ln() - x.sum_axis(-1).unsqueeze(-1).ln(),
        }
    }

    pub fn probs(self, x: Var<'_>) -> Var<'_> {
        match self.0 {
            Chance::Logits => x.softmax(-1),
            Chance::Probs => x / x.sum_axis(-1).unsqueeze(-1),
        }
    }

    /// The class at the quantile `u`, which is never a masked one.
    pub fn quantile<'t>(self, x: Var<'t>, u: Var<'t>) -> Var<'t> {
        let (below, classes) = (self.probs(x).cumsum(-1), count(x));
        let level = u * below.slice(-1, classes - 1..).sum_axis(-1);
        if classes <= FEW_CLASSES || level.stored().len() * classes == below.stored().len() {
            return below.lt(level.unsqueeze(-1)).sum_axis(-1);
        }
        below.apply(Bisect, &[level])
    }

    pub fn entropy(self, x: Var<'_>) -> Var<'_> {
        self.log_probs(x).entropy_term().sum_axis(-1)
    }

    pub fn kl<'t>(self, q: Var<'t>, other: Self, p: Var<'t>) -> Var<'t> {
        self.log_probs(q).deviance_of_logs(other.log_probs(p)).sum_axis(-1)
    }
}

/// How many elements of a rising line, along the last axis of the first input, are below the second. So
/// many draws from one table do not each pass over all of it.
struct Bisect;

impl Op for Bisect {
    fn name(&self) -> &str {
        "bisect"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let (table, levels) = (x[0].as_slice(), x[1]);
        let (batch, length) = x[0].shape().split_at(x[0].shape().len() - 1);
        let starts = Tensor::<f64>::from_fn(batch, |line| (line * length[0]) as f64)?;
        let count = |_, out: &mut [f64], x: &[&[f64]]| {
            for ((out, starts), levels) in
                out.chunks_mut(SEARCHES).zip(x[0].chunks(SEARCHES)).zip(x[1].chunks(SEARCHES))
            {
                bisect(table, length[0], starts, levels, out);
            }
        };
        Ok(kernel::map(levels.shape(), &[&starts, &levels.cast()], 8.0, &count)?.cast())
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Jump
    }

    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        if input == 0 {
            batch_axes(shapes[0].len() - 1, shapes[1].len())
        } else {
            Axes::elementwise()
        }
    }

    fn facts(&self) -> Facts {
        Facts::new().settings([]).never_fails()
    }
}

/// So many searches take each step together, so that none waits for its own last look-up.
const SEARCHES: usize = 64;

fn bisect<T: Float>(
    table: &[T],
    mut length: usize,
    starts: &[f64],
    levels: &[f64],
    out: &mut [f64],
) {
    let mut places = [0; SEARCHES];
    places.iter_mut().zip(starts).for_each(|(place, &start)| *place = start as i64 as usize);
    while length > 0 {
        let half = length.div_ceil(2);
        for (place, &level) in places.iter_mut().zip(levels) {
            let is_below = table[*place + half - 1].to_f64() < level;
            *place = select_unpredictable(is_below, *place + half, *place);
        }
        length /= 2;
    }
    for ((out, place), start) in out.iter_mut().zip(places).zip(starts) {
        *out = place as i64 as f64 - start;
    }
}

/// For an input whose first `own` axes broadcast to an output of this `rank`, and whose others are mixed.
pub(super) fn batch_axes(own: usize, rank: usize) -> Axes {
    Axes::new((0..own).map(|axis| (axis + rank).checked_sub(own)))
}

/// The length of the last axis.
pub(super) fn count(x: Var<'_>) -> usize {
    x.dims().last().copied().unwrap_or(1)
}

/// `0, 1, …` along the last axis of `x`.
pub(super) fn indices(x: Var<'_>) -> Var<'_> {
    x.constant((0..count(x)).map(|class| class as f64).collect::<Vec<_>>())
}
