//! The normal guides, on the free values.
//!
//! A draw is `centre + axes · U w`, where `w ~ Normal(loc, exp(log_scale))`, and `U` is the identity plus
//! the `mixing` below its diagonal. Only those three are parameters. The *frame*, `centre` and `axes`, is
//! an input, which now and then takes over what they have learned. So they always count in the guide's
//! own standard deviations, and one learning rate serves data in any units.

use stochgrad::extend::*;

use crate::joint::Purpose;

pub(crate) const SITE: &str = "guide";
pub(crate) const LOC: &str = "guide.loc";
pub(crate) const LOG_SCALE: &str = "guide.log_scale";
const MIXING: &str = "guide.mixing";
pub(crate) const PARAMS: [&str; 3] = [LOC, LOG_SCALE, MIXING];

/// How the gradient crosses the guide's draw. A fit takes the first that the engine accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// For a subsample. A mirrored draw on the same rows keeps their noise out of the guide's spread.
    Antithetic,
    Pathwise,
    Boundary,
    Score,
}

#[derive(Clone, Debug)]
pub(crate) struct Gaussian {
    pub route: Route,
    pub centre: Tensor,
    /// A lower-triangular matrix, or the diagonal alone of a mean-field guide.
    axes: Tensor,
    /// `ln det axes`.
    log_volume: f64,
}

impl Gaussian {
    pub fn new(centre: &[f64], log_scale: &[f64], is_full_rank: bool) -> Result<Self> {
        let t = Tape::new(0);
        let scale = t.constant(log_scale).exp();
        let axes = if is_full_rank { scale.diag_embed() } else { scale }.peek()?;
        Ok(Self {
            route: Route::Pathwise,
            centre: centre.into(),
            axes,
            log_volume: log_scale.iter().sum(),
        })
    }

    pub fn is_full_rank(&self) -> bool {
        self.axes.shape().len() == 2
    }

    pub fn inputs(&self) -> [(&'static str, Tensor); 3] {
        let Self { centre, axes, log_volume, .. } = self.clone();
        [("guide.centre", centre), ("guide.axes", axes), ("guide.log_volume", log_volume.into())]
    }

    /// Draws the free values, and makes their log-density a cost.
    pub fn draw<'t>(&self, t: &'t Tape, purpose: Purpose) -> Result<Var<'t>> {
        let [centre, axes, log_volume] = self.inputs().map(|(name, value)| t.input(name, value));
        let (loc, log_scale, mixing) = self.params(t)?;
        let (w, log_density) = match (self.route, mixing) {
            // A score must see every parameter, so none may act after its draw.
            (Route::Score, _) => {
                let q = match mixing {
                    Some(mixing) => {
                        MultivariateNormal::new(mixed(mixing, loc), factor(mixing, log_scale))
                    }
                    None => Normal::new(loc, log_scale.exp()),
                };
                let w = t.sample_with(SITE, q, Score.moving_average(0.9));
                (w, q.log_prob(w))
            }
            (route, _) => {
                let q = Normal::new(loc, log_scale.exp());
                let w = match route {
                    Route::Antithetic => t.sample_with(SITE, q, Antithetic),
                    Route::Boundary => t.sample_with(SITE, q, Boundary),
                    _ => t.sample_with(SITE, q, Pathwise),
                };
                (mixing.map_or(w, |mixing| mixed(mixing, w)), q.log_prob(w))
            }
        };
        if purpose != Purpose::Draw {
            t.cost(log_density);
            t.cost(-log_volume);
        }
        Ok(centre + if self.is_full_rank() { axes.matmul(w) } else { axes * w })
    }

    /// Moves what `params` have learned into the frame, and sets them to 0. The guide stays the same.
    pub fn absorb(&mut self, t: &mut Tape, params: &mut Params) -> Result<()> {
        t.reset();
        t.params_mut().clone_from(params);
        let (axes, (loc, log_scale, mixing)) = (t.constant(&self.axes), self.params(t)?);
        let (shift, axes) = match mixing {
            Some(mixing) => {
                (axes.matmul(mixed(mixing, loc)), axes.matmul(factor(mixing, log_scale)))
            }
            None => (axes * loc, axes * log_scale.exp()),
        };
        self.centre = (t.constant(&self.centre) + shift).peek()?;
        self.axes = axes.peek()?;
        self.log_volume += log_scale.sum().peek()?.item()?;
        for name in PARAMS {
            params.get_mut(name).into_iter().for_each(|x| x.as_mut_slice().fill(0.0));
        }
        Ok(())
    }

    /// Each free value's standard deviation, and what is left of it when all the others are known.
    pub fn spreads(&self) -> Result<Vec<(f64, f64)>> {
        if !self.is_full_rank() {
            return Ok(self.axes.as_slice().iter().map(|&scale| (scale, scale)).collect());
        }
        let t = Tape::new(0);
        let (axes, ones) = (t.constant(&self.axes), t.constant(self.centre.map(|_| 1.0)));
        let precisions = axes.solve_lower(ones.diag_embed()).square().sum_axis(0).peek()?.to_vec();
        let variances = axes.square().sum_axis(1).peek()?.to_vec();
        Ok(variances
            .iter()
            .zip(precisions)
            .map(|(x, precision)| (x.sqrt(), precision.sqrt().recip()))
            .collect())
    }

    /// The first free value whose place or spread has run off towards infinity.
    pub fn runaway(&self) -> Option<usize> {
        let len = self.centre.len();
        let rows = self.axes.as_slice().chunks((self.axes.len() / len.max(1)).max(1));
        let is_tame = |x: &f64| x.abs() < 1e30;
        rows.zip(self.centre.as_slice())
            .position(|(row, centre)| !(is_tame(centre) && row.iter().all(is_tame)))
    }

    fn params<'t>(&self, t: &'t Tape) -> Result<(Var<'t>, Var<'t>, Option<Var<'t>>)> {
        let (len, zeros) = (self.centre.len(), Tensor::zeros(self.centre.shape())?);
        // Adam moves all of a row's elements at the same rate, so their steps are made to add up to one.
        let damping = |i: usize| f64::from(i % len < i / len) / (len as f64).sqrt();
        let damped = |damping: Tensor| t.param(MIXING, damping.map(|_| 0.0)) * t.constant(damping);
        let mixing = self
            .is_full_rank()
            .then(|| Tensor::from_fn(&[len, len], damping).map(damped))
            .transpose()?;
        Ok((t.param(LOC, &zeros), t.param(LOG_SCALE, zeros), mixing))
    }
}

/// `U w`.
fn mixed<'t>(mixing: Var<'t>, w: Var<'t>) -> Var<'t> {
    w + mixing.matmul(w)
}

/// `U diag(scale)`, the Cholesky factor of the covariance of `U w`.
fn factor<'t>(mixing: Var<'t>, log_scale: Var<'t>) -> Var<'t> {
    let scale = log_scale.exp();
    scale.diag_embed() + mixing * scale
}
