//! Distributions, one a file. Each constructor returns a [`Dist`].

mod chance;
mod classes;
mod divergence;
mod functions;
mod handle;
mod implicit;
mod inside;
mod instance;
mod location_scale;
mod moments;
mod sample;
mod site;
mod transform;
mod triangular;

mod bernoulli;
mod beta;
mod binomial;
mod categorical;
mod cauchy;
mod continuous_bernoulli;
mod dirichlet;
mod exponential;
mod gamma;
mod geometric;
mod gumbel;
mod laplace;
mod log_normal;
mod logistic;
mod multivariate_normal;
mod negative_binomial;
mod normal;
mod normal_mixture;
mod one_hot_categorical;
mod poisson;
mod relaxed_bernoulli;
mod relaxed_categorical;
mod student_t;
mod truncated_normal;
mod uniform;
mod von_mises;
mod weibull;

pub use handle::Dist;

pub use bernoulli::Bernoulli;
pub use beta::Beta;
pub use binomial::Binomial;
pub use categorical::Categorical;
pub use cauchy::Cauchy;
pub use continuous_bernoulli::ContinuousBernoulli;
pub use dirichlet::Dirichlet;
pub use exponential::Exponential;
pub use gamma::Gamma;
pub use geometric::Geometric;
pub use gumbel::Gumbel;
pub use laplace::Laplace;
pub use log_normal::LogNormal;
pub use logistic::Logistic;
pub use multivariate_normal::MultivariateNormal;
pub use negative_binomial::NegativeBinomial;
pub use normal::Normal;
pub use normal_mixture::NormalMixture;
pub use one_hot_categorical::OneHotCategorical;
pub use poisson::Poisson;
pub use relaxed_bernoulli::RelaxedBernoulli;
pub use relaxed_categorical::RelaxedCategorical;
pub use student_t::StudentT;
pub use truncated_normal::TruncatedNormal;
pub use uniform::Uniform;
pub use von_mises::VonMises;
pub use weibull::Weibull;

pub(crate) use instance::Instance;

pub(crate) use bernoulli::{BernoulliLogProb, BernoulliScore, Flip};
