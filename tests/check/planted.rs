//! Ops, distributions and estimators with mistakes in them.

use stochgrad::extend::*;

/// `x³`, whose slope is multiplied by this number.
pub struct Cube(pub f64);

impl Op for Cube {
    fn name(&self) -> &str {
        "cube"
    }
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Ok(x[0].map(|x| x.powi(3)))
    }
    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.times(3.0 * self.0 * x[0].square()))
    }
    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }
}

/// `x²`, with the right slope but no curvature.
pub struct FlatSquare;

impl Op for FlatSquare {
    fn name(&self) -> &str {
        "flat_square"
    }
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Ok(x[0].map(|x| x * x))
    }
    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.times(2.0 * x[0].constant(x[0].peek()?)))
    }
    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }
}

/// Reorders four elements, and claims to keep each in its place.
pub struct Shuffle(pub [usize; 4]);

impl Op for Shuffle {
    fn name(&self) -> &str {
        "shuffle"
    }
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Tensor::from_fn(&[4], |i| x[0].as_slice()[self.0[i]])
    }
    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::elementwise()
    }
}

/// A half-normal distribution, drawn by rejection from an exponential.
pub enum HalfNormal {
    Right,
    /// Its sampler is 10% too wide.
    TooWide,
    /// It offers the accepted proposal as a path, though acceptance moves with the scale.
    NaivePath,
}

/// Proposes from Exponential(1), whatever the scale, so a draw jumps as the scale moves.
fn by_rejection(scale: f64, rng: &mut Rng) -> f64 {
    loop {
        let x = -rng.uniform().ln();
        if rng.uniform().ln() < -(x / scale - scale).powi(2) / 2.0 {
            return x;
        }
    }
}

impl Distribution for HalfNormal {
    fn name(&self) -> &'static str {
        "HalfNormal"
    }
    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("scale", Domain::Positive)] }
    }
    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }
    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let x = noise.each(p, |p, rng| by_rejection(p[0], rng));
        match self {
            Self::Right => Draw::value(x),
            Self::TooWide => Draw::value(1.1 * x),
            Self::NaivePath => Draw::path(x),
        }
    }
    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        -(x / p[0]).square() / 2.0 - p[0].ln() + (2.0 / std::f64::consts::PI).ln() / 2.0
    }
    fn cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        matches!(self, Self::Right).then(|| (x / p[0] / 2.0_f64.sqrt()).erf())
    }
}

/// A coin with these logits, whose sampler is this much too eager, and whose `log_prob` may lack its
/// normaliser's gradient.
pub struct Coin {
    pub eager: f64,
    pub is_normalised: bool,
}

impl Distribution for Coin {
    fn name(&self) -> &'static str {
        "Coin"
    }
    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("logit", Domain::Real)] }
    }
    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::binary()
    }
    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(noise.uniform().lt(p[0].sigmoid() + self.eager))
    }
    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let normaliser = p[0].softplus();
        x * p[0] - if self.is_normalised { normaliser } else { held(normaliser) }
    }
}

/// The value of `x`, hidden from the tape.
pub fn held(x: Var<'_>) -> Var<'_> {
    x.constant(x.peek().unwrap())
}

type Correction = for<'a, 't> fn(&'a Site<'a, 't>) -> Result<Var<'t>>;

/// An estimator that claims to be unbiased, with this gate and this correction.
pub struct Claimed(pub Gate, pub Correction);

impl Estimator for Claimed {
    fn name(&self) -> String {
        "Claimed".into()
    }
    fn gate(&self) -> Gate {
        self.0
    }
    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }
    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        self.1(site).map(Some)
    }
}

/// The log-probability of the site's draw.
pub fn score<'t>(site: &Site<'_, 't>) -> Var<'t> {
    site.log_prob(site.draw().stop_gradient())
}

/// The usual score term.
pub fn reinforce<'a, 't>(site: &'a Site<'a, 't>) -> Result<Var<'t>> {
    Ok(site.outcome()?.cost().stop_gradient() * score(site))
}
