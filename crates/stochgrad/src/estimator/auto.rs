//! The default estimator.

use stochgrad_tensor::Float;

use crate::dist::{Dist, sample_with};
use crate::tape::{Bias, Estimator, Gate, Shared, Tape, Var};

/// [`Pathwise`](super::Pathwise) where that is unbiased, and [`Score`](super::Score) elsewhere.
/// Unbiased at every order.
///
/// It decides when a gradient is asked for, from what lies downstream of the site; the first row that
/// fits holds. [`Tape::explain`] gives its reason.
///
/// | The site | becomes |
/// |---|---|
/// | has no reparameterization | score |
/// | has a live path to a read | an error: choose `Score`, or `peek` |
/// | has a live path to a jump | score |
/// | has a live path to a `stop_gradient` that a cost depends on | an error: choose |
/// | has a read that depends on it | score |
/// | is a mixture whose weights get a gradient | score |
/// | otherwise | pathwise |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Auto;

impl Estimator for Auto {
    fn name(&self) -> String {
        "Auto".into()
    }

    fn gate(&self) -> Gate {
        Gate::Auto
    }

    fn bias(&self) -> Bias {
        Bias::None
    }

    fn is_plain(&self) -> bool {
        true
    }
}

impl<T: Float> Tape<T> {
    /// Draws from `dist`, and leaves the choice of estimator to [`Auto`]. A name that is repeated is a
    /// new draw. The noise is keyed by the seed, the replicate, the name and its occurrence.
    #[track_caller]
    pub fn sample<'t>(&'t self, name: &str, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        sample_with(&self.core, name, dist.as_ref(), Shared::Static(&Auto)).typed()
    }
}
