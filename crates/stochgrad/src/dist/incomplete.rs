//! CDFs that are special functions, as ops. Their slope in a shape follows from how a draw moves with it,
//! and has no derivative of its own.

use stochgrad_tensor::{Float, Result, Tensor};

use super::implicit::{ImplicitSlope, Slope, mapped};
use super::inner::common;
use crate::graph::{Alias, Axes, Smoothness};
use crate::tape::{Draw, Facts, Op, Var};

/// The log-odds of a CDF. Each of these functions takes a point, and then the shapes.
pub(super) struct Incomplete {
    pub name: &'static str,
    pub odds: Slope,
    /// The slope of `odds` in the point.
    pub slope: Slope,
    pub log_density: for<'t> fn(&[Var<'t>]) -> Var<'t>,
    /// By shape, how the point of a quantile moves with it.
    pub draw_slopes: &'static [Slope],
}

impl Incomplete {
    pub fn at<'t>(&'static self, point: Var<'t>, shapes: &[Var<'t>]) -> Var<'t> {
        let joint = shapes.iter().try_fold(point.dims(), |all, x| common(&[&all, &x.dims()]));
        joint
            .map_or_else(|error| point.fail(error), |all| point.broadcast(&all).apply(self, shapes))
    }
}

impl Op for &'static Incomplete {
    fn name(&self) -> &str {
        self.name
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        mapped(self.odds, x)
    }

    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        y: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        let of = |slope| x[0].apply(ImplicitSlope(slope, FIRST_ORDER), &x[1..]);
        // The slope is `q / (F (1 - F))`. Far out those cancel, so they give only its derivatives.
        let formula = ((self.log_density)(x) - y.logistic_log_prob()).exp();
        let g = g.times(Draw::first_order(of(self.slope).alias(Alias::Hold), formula).var);
        Ok(if input == 0 { g } else { -g.times(of(self.draw_slopes[input - 1])) })
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::elementwise()
    }

    fn facts(&self) -> Facts {
        Facts::along([std::ptr::from_ref::<Incomplete>(self).addr()])
    }
}

const FIRST_ORDER: &str = "a CDF or a quantile has only a first derivative in a shape, a concentration, \
                           `df` or `r`; expected that parameter as a constant";
