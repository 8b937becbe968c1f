//! The reparameterization trick.

use crate::tape::{Bias, Estimator, Gate};

/// Writes the draw as `z = g(θ, ε)`, and differentiates `f(g(θ, ε), θ)`. Unbiased at every order.
///
/// It needs the cost to be continuous in the draw, and from the second order on free of kinks. Where
/// it is not, or the distribution has no path, asking for the gradient is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pathwise;

impl Estimator for Pathwise {
    fn name(&self) -> String {
        "Pathwise".into()
    }

    fn gate(&self) -> Gate {
        Gate::Pathwise
    }

    fn bias(&self) -> Bias {
        Bias::None
    }

    fn is_plain(&self) -> bool {
        true
    }
}
