//! A path across jumps, with what it misses added back.

use crate::tape::{Bias, Estimator, Gate};

/// Follows the draw's path across jumps too, and adds a boundary term for each. Unbiased at the first order.
///
/// A jump that flips where its margin `g` is 0 adds `q(z*) (dg/dθ) / |dg/dz| (c⁺ - c⁻)`. Here `z` is one
/// continuous draw beneath the margin, `q` its density, `z*` the value at which `g` is 0, and `c⁺` and
/// `c⁻` the costs on the two sides. See Lee, Yu and Yang (2018), "Reparameterization gradient for
/// non-differentiable models".
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let z = t.sample_with("z", Normal::new(t.param("mu", 0.0), 1.0), Boundary);
/// t.cost(z.gt(0.0));
/// assert!((t.backward()?["mu"].item()? - 0.398942).abs() < 1e-6); // with no variance
/// # Ok::<(), Error>(())
/// ```
///
/// A jump that a parameter moves without passing through a draw, as in `z.gt(theta)`, gets its boundary
/// term under any estimator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Boundary;

impl Estimator for Boundary {
    fn name(&self) -> String {
        "Boundary".into()
    }

    fn gate(&self) -> Gate {
        Gate::Boundary
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn is_plain(&self) -> bool {
        true
    }
}
