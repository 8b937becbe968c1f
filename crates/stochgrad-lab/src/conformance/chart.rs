//! Coordinates in which a support has no edge. The tape keeps the value from before a draw's link, so
//! the coordinate of a draw stays right where the draw itself has rounded to 0 or 1.

use stochgrad::extend::SupportKind;
use stochgrad::inspect::DrawRecord;
use stochgrad::{Error, ErrorKind, Float, Result, Tape, Tensor, Var};

const INFINITY: f64 = f64::INFINITY;
const NEG_INFINITY: f64 = f64::NEG_INFINITY;

/// Coordinates have shape `[rows, dimension]`, whatever the shape of a draw.
pub(super) struct Chart {
    space: Space,
    /// The shape of a draw.
    event: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Space {
    /// Itself, a logarithm or a logit, by which ends are finite.
    Interval(f64, f64),
    /// The logarithms of the ratios to the last element.
    Simplex,
    /// Itself, up to this bound.
    Counts(f64),
    /// The index of the 1.
    OneHot,
    /// Themselves: whole numbers, which lie in no order.
    Tuples,
}

impl Chart {
    pub fn of(draw: &DrawRecord) -> Result<Self> {
        let [low, high] = draw.bounds().map(Tensor::as_slice);
        let event = draw.value().shape().to_vec();
        let is_box = [low, high].iter().all(|ends| ends.iter().all(|&end| end == ends[0]));
        let space = match draw.support() {
            SupportKind::Interval | SupportKind::Circle if is_box && !low.is_empty() => {
                Space::Interval(low[0], high[0])
            }
            SupportKind::Simplex if matches!(event[..], [length] if length > 1) => Space::Simplex,
            SupportKind::OneHot => Space::OneHot,
            SupportKind::Binary | SupportKind::Counts if event.is_empty() => Space::Counts(high[0]),
            kind if kind.is_discrete() && !low.is_empty() => Space::Tuples,
            _ => {
                let message = format!(
                    "Conformance: cannot test the support of {}; expected whole numbers, a simplex, \
                     or real numbers with a density, which all have the same bounds",
                    draw.distribution()
                );
                return Err(Error::new(ErrorKind::Unsupported, message).on_line(draw.line()));
            }
        };
        Ok(Self { space, event })
    }

    /// Whether coordinates are arrays of whole numbers, only some of which may be possible.
    pub fn has_tuples(&self) -> bool {
        matches!(self.space, Space::Tuples)
    }

    /// Whether a coordinate falls as its value rises.
    pub fn falls(&self) -> bool {
        matches!(self.space, Space::Interval(NEG_INFINITY, high) if high < INFINITY)
    }

    /// The largest coordinate, if coordinates are whole numbers from 0.
    pub fn most(&self) -> Option<f64> {
        match self.space {
            Space::Counts(most) => Some(most),
            Space::OneHot => Some(self.last() as f64),
            Space::Interval(..) | Space::Simplex | Space::Tuples => None,
        }
    }

    fn last(&self) -> usize {
        self.event.last().map_or(0, |length| length - 1)
    }

    fn classes<'t, T: Float>(&self, beside: Var<'t, T>) -> Var<'t, T> {
        beside.constant((0..=self.last()).map(|class| class as f64).collect::<Vec<_>>())
    }

    pub fn coordinates<'t, T: Float>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let u = match self.space {
            Space::Interval(NEG_INFINITY, INFINITY) | Space::Counts(_) | Space::Tuples => x,
            Space::Interval(0.0, INFINITY) => x.ln(),
            Space::Interval(0.0, 1.0) => x.logit(),
            Space::Interval(-1.0, 1.0) => 2.0 * x.atanh(),
            Space::Interval(low, INFINITY) => (x - low).ln(),
            Space::Interval(NEG_INFINITY, high) => (high - x).ln(),
            Space::Interval(low, high) => (x - low).ln() - (high - x).ln(),
            Space::Simplex => x.ln().slice(-1, ..self.last()) - x.ln().slice(-1, self.last()..),
            Space::OneHot => (x * self.classes(x)).sum_axis(-1).unsqueeze(-1),
        };
        if self.event.len() == 1 { u } else { by_rows(u, &[self.event.iter().product()]) }
    }

    /// The value at the coordinates `u`, and `ln |dx/du|` for each row.
    pub fn value<'t, T: Float>(&self, t: &'t Tape<T>, u: Var<'t, T>) -> (Var<'t, T>, Var<'t, T>) {
        let u = if self.event.len() == 1 { u } else { by_rows(u, &self.event) };
        let (flat, logistic) = (u.times(0.0), u.log_sigmoid() + (-u).log_sigmoid());
        let (x, log_slope) = match self.space {
            Space::Interval(NEG_INFINITY, INFINITY) | Space::Counts(_) | Space::Tuples => (u, flat),
            Space::Interval(0.0, INFINITY) => (u.exp(), u),
            Space::Interval(0.0, 1.0) => (u.sigmoid(), logistic),
            Space::Interval(-1.0, 1.0) => ((0.5 * u).tanh(), logistic + 2f64.ln()),
            Space::Interval(low, INFINITY) => (low + u.exp(), u),
            Space::Interval(NEG_INFINITY, high) => (high - u.exp(), u),
            Space::Interval(low, high) => {
                ((low + (high - low) * u.sigmoid()).min(high), logistic + (high - low).ln())
            }
            Space::Simplex => {
                let x = t.concat(-1, &[u, flat.slice(-1, ..1)]).softmax(-1);
                (x, x.ln())
            }
            Space::OneHot => (u.equals(self.classes(u)), flat),
        };
        (x, self.event.iter().fold(log_slope, |sum, _| sum.sum_axis(-1)))
    }
}

/// `x`, with each row in this `shape`.
fn by_rows<'t, T: Float>(x: Var<'t, T>, shape: &[usize]) -> Var<'t, T> {
    x.shape().map_or(x, |own| x.reshape(&[&own[..1], shape].concat()))
}
