//! Distributions, one a file. Each constructor returns a [`Dist`].

mod bind;
mod chance;
mod handle;
mod inside;
mod location_scale;
mod moments;
mod sample;
mod site;
mod transform;

mod bernoulli;
mod normal;

pub use handle::Dist;

pub use bernoulli::Bernoulli;
pub use normal::Normal;

pub(crate) use bind::Bound;
pub(crate) use sample::sample_with;
