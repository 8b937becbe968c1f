//! Draws whose derivative is implicit: `dx/dθ = -(∂F/∂θ) / q(x)` (Figurnov, Mohamed and Mnih 2018).

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor, kernel};

use crate::graph::{Alias, Axes, Kind, Smoothness};
use crate::tape::{Draw, Facts, Op, PathOrder, Var};

/// Fills a block with `dx/dθ` for one parameter, given blocks of the draw and of each parameter.
pub(super) type Slope = fn(&mut [f64], &[&[f64]]);

/// Roughly the time of a slope, an element.
const NANOS: f32 = 60.0;

/// The draw `x`, which moves with each of `parameters` by its slope. A slope is computed only when a
/// gradient needs it.
pub(super) fn implicit<'t>(
    x: Var<'t>,
    parameters: &[Var<'t>],
    slopes: &'static [Slope],
) -> Var<'t> {
    x.stop_gradient().apply(Implicit(slopes), parameters)
}

/// A path that runs through an [`implicit`] draw, and so has one derivative.
pub(super) fn first_order(path: Var<'_>) -> Draw<'_> {
    Draw { var: path, order: PathOrder::First }
}

impl<'t> Draw<'t> {
    /// The value of `x` with the first derivative of `path`, which broadcasts to its shape. A second
    /// derivative then takes the score function, or is an error.
    #[track_caller]
    pub fn first_order(x: Var<'t>, path: Var<'t>) -> Self {
        let inputs = [x.id, x.core.own(path.into()).broadcast(&x.dims()).id];
        first_order(x.core.alias(Kind::Alias(Alias::Through), &inputs, x.core.line()))
    }
}

/// A [`Slope`] from its value at one element.
pub(super) fn each<const N: usize>(out: &mut [f64], x: &[&[f64]], slope: fn([f64; N]) -> f64) {
    for (i, out) in out.iter_mut().enumerate() {
        *out = slope(std::array::from_fn(|k| x[k][i]));
    }
}

struct Implicit(&'static [Slope]);

impl Op for Implicit {
    fn name(&self) -> &str {
        "implicit draw"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Ok(x[0].clone())
    }

    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        Ok(match input {
            0 => g,
            _ => g.times(x[0].apply(ImplicitSlope(self.0[input - 1], FIRST_ORDER), &x[1..])),
        })
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::elementwise()
    }

    fn facts(&self) -> Facts {
        Facts::new().never_fails().takes_lanes()
    }
}

const FIRST_ORDER: &str = "it has no derivative, since this draw's path serves the first order alone. `Relax` at \
                           an earlier site needs one to train its control variate: choose `Rebar` or `LeaveOneOut` there";

/// A [`Slope`] of each element, in `f64`.
pub(super) fn mapped<T: Float>(slope: Slope, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
    let wide: SmallVec<[Tensor; 4]> = x.iter().map(|x| x.cast()).collect();
    let wide: SmallVec<[&Tensor; 4]> = wide.iter().collect();
    Ok(kernel::map(x[0].shape(), &wide, NANOS, &|_, out, x| slope(out, x))?.cast())
}

/// Asking for its derivative is an error with this message, not a silent 0.
pub(super) struct ImplicitSlope(pub Slope, pub &'static str);

impl Op for ImplicitSlope {
    fn name(&self) -> &str {
        "slope of an implicit draw"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        mapped(self.0, x)
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], _: Var<'t>, _: Var<'t>) -> Result<Var<'t>> {
        Err(Error::new(ErrorKind::Unsupported, self.1))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::elementwise()
    }
}
