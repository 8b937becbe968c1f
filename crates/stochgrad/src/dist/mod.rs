//! Distributions, one a file. Each constructor returns a [`Dist`].

mod bind;
mod chance;
mod classes;
mod functions;
mod handle;
mod implicit;
mod inside;
mod location_scale;
mod moments;
mod sample;
mod site;
mod transform;

mod bernoulli;
mod beta;
mod binomial;
mod categorical;
mod continuous_bernoulli;
mod exponential;
mod gamma;
mod gumbel;
mod laplace;
mod logistic;
mod normal;
mod one_hot_categorical;
mod poisson;
mod uniform;

pub use handle::Dist;

pub use bernoulli::Bernoulli;
pub use beta::Beta;
pub use binomial::Binomial;
pub use categorical::Categorical;
pub use continuous_bernoulli::ContinuousBernoulli;
pub use exponential::Exponential;
pub use gamma::Gamma;
pub use gumbel::Gumbel;
pub use laplace::Laplace;
pub use logistic::Logistic;
pub use normal::Normal;
pub use one_hot_categorical::OneHotCategorical;
pub use poisson::Poisson;
pub use uniform::Uniform;

pub(crate) use bind::Bound;
pub(crate) use sample::sample_with;
