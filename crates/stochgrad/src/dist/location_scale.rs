//! What the families of the form `loc + scale * eps` share.

use crate::graph::{Domain, Parameter};
use crate::tape::{Draw, Var};

pub(super) const LOC: Parameter = Parameter::new("loc", Domain::Real);
pub(super) const SCALE: Parameter = Parameter::new("scale", Domain::Positive);

/// The path through `x`, along which `eps = (x - loc) / scale` stays still.
pub(super) fn path_through<'t>(loc: Var<'t>, scale: Var<'t>, x: Var<'t>) -> Draw<'t> {
    Draw::path(x.standardize(loc, scale).stop_gradient().affine(loc, scale))
}

/// The members of [`Distribution`](crate::tape::Distribution) that follow from a name and from the
/// way to draw `eps`.
macro_rules! location_scale {
    ($name:literal, |$noise:ident| $eps:expr) => {
        fn name(&self) -> &'static str {
            $name
        }

        fn parameters(&self) -> &[$crate::graph::Parameter] {
            &[super::location_scale::LOC, super::location_scale::SCALE]
        }

        fn support<'t>(&self, _: &[Var<'t>]) -> $crate::tape::Support<'t> {
            $crate::tape::Support::real()
        }

        fn draw<'t>(
            &self,
            p: &[Var<'t>],
            $noise: &$crate::tape::Noise<'t>,
        ) -> $crate::tape::Draw<'t> {
            $crate::tape::Draw::path($eps.affine(p[0], p[1]))
        }

        fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<$crate::tape::Draw<'t>> {
            Some(super::location_scale::path_through(p[0], p[1], x))
        }
    };
}
pub(super) use location_scale;
