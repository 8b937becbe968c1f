//! What the families of the form `loc + scale * eps` share.

use crate::graph::{Domain, Parameter};
use crate::tape::{Draw, Var};

pub(super) const LOC: Parameter = Parameter::new("loc", Domain::Real);
pub(super) const SCALE: Parameter = Parameter::new("scale", Domain::Positive);

/// The path through `x`, along which `eps = (x - loc) / scale` stays still.
pub(super) fn path_through<'t>(loc: Var<'t>, scale: Var<'t>, x: Var<'t>) -> Draw<'t> {
    Draw::path(x.standardize(loc, scale).stop_gradient().affine(loc, scale))
}
