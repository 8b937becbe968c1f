//! What a sweep returns.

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
    pub(crate) fitted: Vec<Arc<str>>,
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

    /// Whether `name` belongs to a learned baseline or control variate. Its gradient is then that of
    /// the loss that fits it, since the expected cost does not depend on it.
    pub fn is_fitted(&self, name: &str) -> bool {
        self.fitted.iter().any(|fitted| **fitted == *name)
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

/// Gradients from elsewhere, such as an average over replicates, for an optimiser to apply.
impl<T: Float> From<Params<T>> for Gradients<T> {
    fn from(values: Params<T>) -> Self {
        Self { values, ..Self::default() }
    }
}

impl<T: Float> fmt::Display for Gradients<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|(name, gradient)| writeln!(f, "d/d{name} = {gradient}"))?;
        self.labels.iter().try_for_each(|label| writeln!(f, "{label}"))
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
#[derive(Clone, Debug, PartialEq, Eq)]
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
}

impl Label {
    /// The kind of choice.
    pub fn kind(&self) -> LabelKind {
        self.kind
    }

    /// The parameter that is cut, or else the site.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The line of the `stop_gradient`, or of the site.
    pub fn location(&self) -> &'static Location<'static> {
        self.line
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, estimator, line, .. } = self;
        write!(f, "{}:{}: ", line.file(), line.line())?;
        match self.kind {
            LabelKind::Cut => {
                write!(f, "the gradient of `{name}` is cut by the user, at this `stop_gradient`")
            }
            LabelKind::Biased => write!(f, "site `{name}` uses {estimator}, which is biased"),
            LabelKind::Forced => {
                write!(f, "site `{name}` is forced pathwise, which is biased across a jump")
            }
            LabelKind::Fixed => write!(f, "the draw of site `{name}` is fixed"),
        }
    }
}
