//! What a sweep returns.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Index;
use std::panic::Location;
use std::sync::Arc;

use stochgrad_tensor::{Float, Result, Tensor};

use crate::graph::Line;
use crate::tape::Params;

/// One replicate's estimate of the gradient of the expected cost, by parameter name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gradients<T: Float = f64> {
    pub(crate) values: Params<T>,
    pub(crate) cost: f64,
    pub(crate) labels: Vec<Label>,
    pub(crate) notes: Vec<String>,
    /// The sites whose paths `Auto` passed over: each name once, with the line of the jump.
    pub(crate) scored: Vec<(Arc<str>, Line)>,
    pub(crate) fitted: BTreeSet<Arc<str>>,
}

impl<T: Float> Gradients<T> {
    /// The gradient of the parameter `name`, in its shape.
    #[track_caller]
    pub fn get(&self, name: &str) -> Result<&Tensor<T>> {
        self.values.get(name)
    }

    /// Each parameter's name and gradient, in the order of the names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor<T>)> {
        self.values.iter()
    }

    /// The sum of this replicate's costs.
    pub fn cost(&self) -> f64 {
        self.cost
    }

    /// Whether nothing in the model or its controls labels the estimate as biased.
    pub fn is_unbiased(&self) -> bool {
        self.labels.is_empty()
    }

    /// Each choice of the user's that may bias the estimate.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// Each choice of the user's that had no effect, such as a control for a site that was not drawn.
    /// None of them biases the estimate.
    pub fn notes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }

    /// Whether `name` belongs to a learned baseline or control variate. Its gradient is then that of
    /// the loss that fits it, since the expected cost does not depend on it.
    pub fn is_fitted(&self, name: &str) -> bool {
        self.fitted.contains(name)
    }
}

/// The gradient of a parameter.
///
/// # Panics
///
/// If this replicate declared no such parameter. [`Gradients::get`] returns an error instead.
impl<T: Float> Index<&str> for Gradients<T> {
    type Output = Tensor<T>;

    #[track_caller]
    fn index(&self, name: &str) -> &Tensor<T> {
        &self.values[name]
    }
}

/// Gradients from elsewhere, such as an average over replicates, for an optimiser to apply. Numbers
/// carry no labels, so these are labelled [`External`](LabelKind::External).
impl<T: Float> From<Params<T>> for Gradients<T> {
    #[track_caller]
    fn from(values: Params<T>) -> Self {
        let labels = vec![Label::new(LabelKind::External, "".into(), Location::caller().into())];
        Self { values, labels, ..Self::default() }
    }
}

impl<T: Float> fmt::Display for Gradients<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|(name, gradient)| writeln!(f, "d/d{name} = {gradient}"))?;
        self.labels.iter().try_for_each(|label| writeln!(f, "{label}"))?;
        self.scored.iter().try_for_each(|(site, line)| {
            writeln!(f, "note: {line}: site `{site}` has a path, but is scored, since that path meets this jump")
        })?;
        self.notes().try_for_each(|note| writeln!(f, "note: {note}"))
    }
}

/// One replicate's estimate of the Hessian of the expected cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Hessian<T: Float = f64> {
    pub(crate) gradients: Gradients<T>,
    /// In the order of the names.
    pub(crate) rows: Vec<Params<T>>,
}

impl<T: Float> Hessian<T> {
    /// The second derivatives in the parameters `row` and `column`. The block has the axes of the
    /// first, and then those of the second.
    #[track_caller]
    pub fn get(&self, row: &str, column: &str) -> Result<&Tensor<T>> {
        self.gradients.get(row)?;
        let place = self.gradients.iter().take_while(|&(name, _)| name != row).count();
        self.rows[place].get(column)
    }

    /// The gradient, from the same estimators, with the labels that hold for both.
    pub fn gradients(&self) -> &Gradients<T> {
        &self.gradients
    }
}

/// A choice of the user's under which an estimate may be biased.
#[derive(Clone, Debug, Eq)]
pub struct Label {
    pub(crate) kind: LabelKind,
    pub(crate) name: Arc<str>,
    pub(crate) estimator: String,
    pub(crate) line: Line,
}

/// The kinds of [`Label`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LabelKind {
    /// A `stop_gradient` cuts a path from a parameter.
    Cut,
    /// A site has a biased estimator.
    Biased,
    /// A site is forced pathwise.
    Forced,
    /// A site's draw is fixed, so the estimate is one outcome, not a random one.
    Fixed,
    /// A second derivative was asked for exactly on a kink, where the chain rule does not hold.
    Kink,
    /// The gradients were made from plain numbers, of whose bias nothing is known.
    External,
    /// A continuous draw may bring a divisor, or the base of a power, to 0.
    Pole,
    /// A value has left the support of a `log_prob`, so the cost is not finite.
    Edge,
    /// [`Controls::plain_backprop`](crate::Controls::plain_backprop) let a jump, a read or a draw with no
    /// path through.
    Backprop,
    /// A continuous draw may make a matrix singular, where a solve or a log-determinant has a pole.
    Singular,
}

/// External gradients are equal if their numbers are, wherever they were made.
impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.name, &self.estimator) == (other.kind, &other.name, &other.estimator)
            && (self.line == other.line || self.kind == LabelKind::External)
    }
}

impl Label {
    pub(crate) fn new(kind: LabelKind, name: Arc<str>, line: Line) -> Self {
        Self { kind, name, estimator: String::new(), line }
    }

    /// The kind of choice.
    pub fn kind(&self) -> LabelKind {
        self.kind
    }

    /// The parameter that is cut, the site, or the op at fault.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The line of the `stop_gradient`, of the op, or of the site.
    pub fn line(&self) -> Line {
        self.line
    }

    /// That line, as Rust knows it.
    pub fn location(&self) -> &'static Location<'static> {
        self.line.location()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, estimator, line, .. } = self;
        write!(f, "{line}: ")?;
        match self.kind {
            LabelKind::Cut => {
                write!(f, "the gradient of `{name}` is cut by the user, at this `stop_gradient`")
            }
            LabelKind::Biased => write!(f, "site `{name}` uses {estimator}, which is biased"),
            LabelKind::Forced => {
                write!(f, "site `{name}` is forced pathwise, which is biased across a jump")
            }
            LabelKind::Fixed => write!(f, "the draw of site `{name}` is fixed"),
            LabelKind::Kink => write!(
                f,
                "the input of `{name}` sits exactly on its kink, so second derivatives may be wrong. \
                 Move the parameter off it, or use a smooth form, as `w.square().sum()` for \
                 `w.norm().square()`"
            ),
            LabelKind::Pole => write!(
                f,
                "a draw may bring the divisor or the base of `{name}` to 0, where the gradient misses a pole, a jump \
                 or a kink. Write `sign` or `abs` if that is what is meant; keep it from 0, as with `softplus` or \
                 `exp`; or declare with `within` that it stays clear"
            ),
            LabelKind::Singular => write!(
                f,
                "a draw may make the matrix of `{name}` singular, where the gradient misses a pole. For a \
                 covariance `k`, add a positive diagonal and take the factor, `l = (k + jitter.diag_embed()).cholesky()`, \
                 then `l.cholesky_solve(b)` or `2.0 * l.logdet()`. Build a triangle as \
                 `a.tril(-1) + d.exp().diag_embed()`. Or declare with `assume_invertible`, on the matrix that `{name}` \
                 takes, that it stays clear"
            ),
            LabelKind::Edge => write!(
                f,
                "a value has left the support of this `log_prob`, so the expected cost is infinite, and has no \
                 gradient. Keep the value inside, as with `exp` or `sigmoid`"
            ),
            LabelKind::Backprop => {
                write!(f, "plain backpropagation misses how the expected cost moves through {name}")
            }
            LabelKind::External => {
                write!(f, "these gradients were made from plain numbers, which carry no labels")
            }
        }
    }
}
