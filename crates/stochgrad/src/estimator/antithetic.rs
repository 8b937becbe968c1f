//! A draw and its mirror image.

use crate::extend::{Bias, Estimator, Gate, Result, Site, Var};

/// The mean of [`Auto`](super::Auto)'s estimate at the draw and at its mirror image: `-ε` for normal
/// noise, and `1 - u` for uniform noise. Unbiased at the first order.
///
/// It cancels the part of the estimate that is odd in the noise, for 2 evaluations of the cost. Both
/// lie in one replicate, so replicates stay independent and standard errors stay valid. A rejection
/// sampler has no mirror image, and gains nothing.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// t.cost(t.sample_with("z", Normal::new(t.param("mu", 1.5), 1.0), Antithetic).square());
/// assert!((t.backward()?["mu"].item()? - 3.0).abs() < 1e-12); // (mu + ε) + (mu - ε)
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Antithetic;

impl Estimator for Antithetic {
    fn name(&self) -> String {
        "Antithetic".into()
    }

    fn gate(&self) -> Gate {
        Gate::Auto
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let (z, mirrored) = (site.draw(), site.mirrored());
        let (real, other) = (site.outcome()?, site.what_if(mirrored)?);
        other.average(z.constant(0.5))?;
        // A closed gate has the engine's score term at the real draw. Half of it moves to the other.
        Ok((!site.is_open()).then(|| {
            site.score_term(mirrored, 0.5 * other.cost()) - site.score_term(z, 0.5 * real.cost())
        }))
    }
}
