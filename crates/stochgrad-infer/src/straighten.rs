//! Another map for a bounded value that lies on a thin ridge.
//!
//! A positive slope on raw years is tied to its intercept along a line. The logarithm bends that line, and
//! a normal guide then covers only the short piece of it that is nearly straight. So such a value is fitted
//! again, through a map that is linear except near its bounds.

use stochgrad::extend::*;

use crate::gaussian::Gaussian;
use crate::latents::Layout;

/// The way from the guide's centre to the nearer bound, over the width of the map's corner there.
const SHARPNESS: f64 = 30.0;
/// A ridge is this many times as long as it is wide, or more.
const THIN: f64 = 3.0;
/// Over one standard deviation, the usual map bends it by this share of its width, or more.
const BENT: f64 = 0.1;

/// A map from `v` to the usual free value `u` of one latent, under which the latent is linear in `v`.
#[derive(Clone, Debug)]
pub(crate) struct Straight {
    /// 1 for each element that takes it.
    mask: Tensor,
    /// The `u` at which `v` is 0.
    centre: Tensor,
    has_two_bounds: bool,
}

impl Straight {
    /// `u`, and `ln du/dv`.
    pub fn free<'t>(&self, v: Var<'t>) -> (Var<'t>, Var<'t>) {
        let (mask, centre) = (v.constant(&self.mask), v.constant(&self.centre));
        // The logarithm of the distance to a bound, and its slope.
        let side = |x: Var<'t>| (x.softplus().ln(), x.sigmoid() / x.softplus());
        let own = mask * v;
        let (u, slope) = if self.has_two_bounds {
            let [below, above] = [centre, -centre].map(|x| SHARPNESS * x.relu().exp());
            let (low, high) = (side(below + own), side(above - own));
            (low.0 - high.0, low.1 + high.1)
        } else {
            let (distance, slope) = side(SHARPNESS + own);
            (centre + distance - SHARPNESS.ln(), slope)
        };
        (mask.select(u, v), mask * slope.ln())
    }
}

/// The same starts, with a straight map for each value that `guide` has on a bent ridge, if there is one.
pub(crate) fn straightened(starts: &[Layout], guide: &Gaussian) -> Result<Option<Vec<Layout>>> {
    let is_bent =
        |(length, width): (f64, f64)| length > THIN * width && length * length / 2.0 > BENT * width;
    let bent: Vec<bool> = guide.spreads()?.into_iter().map(is_bent).collect();
    let (mut starts, mut has_any) = (starts.to_vec(), false);
    starts.retain(|start| start.len() == bent.len());
    for Layout { latents, start, .. } in &mut starts {
        for latent in
            latents.iter_mut().filter(|x| x.bounds > 0 && bent[x.place.clone()].contains(&true))
        {
            let (first, centres) = (latent.place.start, guide.centre.as_slice());
            let mask = Tensor::from_fn(&latent.shape, |i| f64::from(bent[first + i]))?;
            let centre =
                Tensor::from_fn(&latent.shape, |i| centres[first + i] * mask.as_slice()[i])?;
            latent.place.clone().filter(|&i| bent[i]).for_each(|i| start[i] = 0.0);
            latent.straight = Some(Straight { mask, centre, has_two_bounds: latent.bounds == 2 });
            has_any = true;
        }
    }
    Ok(has_any.then_some(starts))
}
