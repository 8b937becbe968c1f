//! Every regular op and family, one a line. `generate.py` reads this file, and the engine's doc
//! comments, to write their Python functions and classes.
//!
//! An argument's kind says how it is taken from Python: see `take!`. A default serves Python alone.

use std::ops::{Add, Div, Mul, Neg, Sub};

use stochgrad::dist::*;
use stochgrad::{Float, Result, Var, Weighting};

use crate::nodes::{Nodes, node, nodes};
use crate::reply::Reply;
use crate::value::Value;

macro_rules! take {
    ($on:ident, $x:ident: var) => { take!(@ $x, $on.var($x)) };
    ($on:ident, $x:ident: operand) => { take!(@ $x, $on.operand($x)) };
    ($on:ident, $x:ident: dist) => { take!(@ $x, $on.dist($x)) };
    ($on:ident, $x:ident: shape) => { &take!(@ $x, $x.shape()) };
    ($on:ident, $x:ident: offsets) => { &take!(@ $x, $x.each(Value::offset)) };
    ($on:ident, $x:ident: weighting) => { take!(@ $x, $x.choice(&WEIGHTINGS)) };
    ($on:ident, $x:ident: $kind:ident) => { take!(@ $x, $x.$kind()) };
    (@ $x:ident, $taken:expr) => { $taken.map_err(|error| error.context(stringify!($x)))? };
}

const WEIGHTINGS: [(&str, Weighting); 3] =
    [("plain", Weighting::Plain), ("dreg", Weighting::Dreg), ("vimco", Weighting::Vimco)];

/// What an op gives.
trait Output {
    fn reply(self) -> Result<Reply>;
}

impl<T: Float> Output for Var<'_, T> {
    fn reply(self) -> Result<Reply> {
        node(self)
    }
}

impl<T: Float> Output for (Var<'_, T>, Var<'_, T>) {
    fn reply(self) -> Result<Reply> {
        nodes(&[self.0, self.1])
    }
}

macro_rules! ops {
    ($($name:ident($($arg:ident: $kind:ident $(= $default:expr)?),*);)*) => {
        /// Records the op of this name, if there is one.
        pub fn op<T: Float>(on: Nodes<'_, T>, name: &str, args: &[Value]) -> Result<Option<Reply>> {
            match (name, args) {
                $((stringify!($name), [x, $($arg),*]) => on.var(x)?.$name($(take!(on, $arg: $kind)),*).reply(),)*
                _ => return Ok(None),
            }
            .map(Some)
        }
    };
}

macro_rules! families {
    ($($family:ident::$new:ident($($arg:ident: $kind:ident),*);)*) => {
        /// The distribution that the constructor of this name makes, if there is one.
        pub fn family<'t, T: Float>(
            on: Nodes<'t, T>,
            name: &str,
            args: &'t [Value],
        ) -> Result<Option<Dist<'t, T>>> {
            Ok(Some(match (name, args) {
                $((concat!(stringify!($family), ".", stringify!($new)), [$($arg),*]) => {
                    $family::$new($(take!(on, $arg: $kind)),*)
                })*
                _ => return Ok(None),
            }))
        }
    };
}

ops! {
    add(other: var);
    sub(other: var);
    mul(other: var);
    div(other: var);
    neg();

    abs();
    argmax(axis: offset);
    argsort(axis: offset = -1);
    assume_invertible();
    at(index: size);
    atanh();
    broadcast(shape: shape);
    cholesky();
    cholesky_solve(b: var);
    clamp(low: operand, high: operand);
    conv2d(weight: var, stride: pair = 1, padding: pair = 0);
    conv_transpose2d(weight: var, stride: pair = 1, padding: pair = 0, output_padding: pair = 0);
    cos();
    cumsum(axis: offset);
    diag_embed();
    diagonal();
    digamma();
    equals(other: operand);
    erf();
    erfc();
    exp();
    expm1();
    floor();
    gather(axis: offset, index: var);
    ge(other: operand);
    gt(other: operand);
    keep_whole();
    le(other: operand);
    lgamma();
    ln();
    ln_complement();
    log1p();
    log_mean_exp(axis: offset = 0, weighting: weighting = "plain");
    log_sigmoid();
    log_softmax(axis: offset = -1);
    logdet();
    logit();
    logsumexp(axis: offset);
    lt(other: operand);
    matmul(other: var);
    matmul_transposed(other: var);
    max(other: operand);
    max_axis(axis: offset);
    mean();
    mean_axis(axis: offset);
    min(other: operand);
    min_axis(axis: offset);
    norm();
    pad(axis: offset, before: size, after: size, value: operand = 0.0);
    permute(axes: shape);
    pick(axis: offset, index: var);
    pow(p: operand);
    prod();
    prod_axis(axis: offset);
    relu();
    roll(axis: offset, shift: offset);
    round();
    scatter_add(axis: offset, index: var, values: operand);
    select(a: operand, b: operand);
    select_continuous(a: operand, b: operand);
    sigmoid();
    sign();
    sin();
    softmax(axis: offset = -1);
    softplus();
    solve(b: var);
    solve_lower(b: var);
    solve_upper(b: var);
    sort(axis: offset = -1);
    sqrt();
    square();
    squeeze(axis: offset);
    stop_gradient();
    sum();
    sum_axis(axis: offset);
    take_along_axis(axis: offset, index: var);
    tanh();
    times(other: operand);
    top_k(axis: offset, k: size);
    transpose();
    tril(offset: offset = 0);
    triu(offset: offset = 0);
    unsqueeze(axis: offset);
    view(shape: offsets);
    within(low: number, high: number);
}

families! {
    Normal::new(loc: operand, scale: operand);
    Bernoulli::logits(logits: operand);
    Bernoulli::probs(probs: operand);
    Beta::new(a: operand, b: operand);
    Binomial::new(n: operand, probs: operand);
    Binomial::from_logits(n: operand, logits: operand);
    Categorical::logits(logits: operand);
    Categorical::probs(probs: operand);
    Cauchy::new(loc: operand, scale: operand);
    ContinuousBernoulli::logits(logits: operand);
    Dirichlet::new(concentration: operand);
    Exponential::new(rate: operand);
    Gamma::new(shape: operand, rate: operand);
    Geometric::logits(logits: operand);
    Geometric::probs(probs: operand);
    Gumbel::new(loc: operand, scale: operand);
    HalfCauchy::new(scale: operand);
    HalfNormal::new(scale: operand);
    HiddenMarkov::probs(steps: size, initial: operand, transitions: operand, emissions: dist);
    HiddenMarkov::logits(steps: size, initial: operand, transitions: operand, emissions: dist);
    Laplace::new(loc: operand, scale: operand);
    LogNormal::new(loc: operand, scale: operand);
    Logistic::new(loc: operand, scale: operand);
    Mixture::logits(logits: operand, components: dist);
    Mixture::probs(probs: operand, components: dist);
    Multinomial::logits(n: operand, logits: operand);
    Multinomial::probs(n: operand, probs: operand);
    MultivariateNormal::new(loc: operand, cholesky: operand);
    MultivariateNormal::covariance(loc: operand, covariance: var);
    NegativeBinomial::logits(r: operand, logits: operand);
    NegativeBinomial::probs(r: operand, probs: operand);
    NormalMixture::new(logits: operand, loc: operand, scale: operand);
    OneHotCategorical::logits(logits: operand);
    OneHotCategorical::probs(probs: operand);
    PlackettLuce::logits(k: size, logits: operand);
    PlackettLuce::probs(k: size, probs: operand);
    Poisson::new(rate: operand);
    RelaxedBernoulli::logits(temperature: operand, logits: operand);
    RelaxedCategorical::logits(temperature: operand, logits: operand);
    StudentT::new(df: operand, loc: operand, scale: operand);
    Subsample::new(rows: size, size: size);
    TruncatedNormal::new(loc: operand, scale: operand, low: operand, high: operand);
    Uniform::new(low: operand, high: operand);
    VonMises::new(loc: operand, concentration: operand);
    VonMises::wrapped(loc: operand, concentration: operand);
    Weibull::new(scale: operand, shape: operand);
    ZeroInflated::logits(logits: operand, other: dist);
    ZeroInflated::probs(probs: operand, other: dist);
}
