//! REBAR with a control variate that learns.

use super::choice::Choice;
use super::rebar::control;
use crate::extend::{Activation, Bias, Estimator, Gate, Mlp, Result, Site, Var};

const HIDDEN: usize = 16;

/// [`Rebar`](super::Rebar) with the control variate `η f(y) + γ r(y)`, where `y` is the relaxed draw
/// and `r` is a small network that sees one element of it at a time. Unbiased at the first order,
/// however well or badly these are trained.
///
/// `η`, `γ`, the temperature and `r` are parameters of the tape, and start as `Rebar::new(0.5)`. Their
/// gradient is that of the squared estimate, and so of its variance: the optimiser that trains the
/// model trains them too.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let b = t.sample_with("b", Bernoulli::logits(t.param("l", 0.3)), Relax::new("control"));
/// t.cost((b - 0.45).square());
/// assert!(t.backward()?.get("control.log_temperature").is_ok());
/// # Ok::<(), Error>(())
/// ```
///
/// See Grathwohl, Choi, Wu, Roeder and Duvenaud (2018), "Backpropagation through the void".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relax {
    network: String,
    relaxes_cost: bool,
}

impl Relax {
    /// Its parameters are named `network.` and more. Sites that give one name share them.
    pub fn new(network: &str) -> Self {
        Self { network: network.into(), relaxes_cost: true }
    }

    /// Leaves `η f(y)` out, so that the cost is evaluated once, and may jump or be plain Rust.
    #[must_use]
    pub fn black_box(self) -> Self {
        Self { relaxes_cost: false, ..self }
    }
}

impl Estimator for Relax {
    fn name(&self) -> String {
        if self.relaxes_cost { "Relax" } else { "Relax, black box" }.into()
    }

    fn gate(&self) -> Gate {
        Gate::Score
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let (choice, batch) = (Choice::of(site)?, site.batch_shape());
        let name = |part: &str| format!("{}.{part}", self.network);
        let temperature = site.param(&name("log_temperature"), 0.5f64.ln()).exp();
        let gamma = site.param(&name("network_scale"), 0.0);
        let width = choice.width();
        let r = Mlp::new(&name(&format!("width{width}")), &[width, HIDDEN, 1], Activation::Tanh);
        let is_sure = choice.logits.abs().equals(f64::INFINITY);
        let control = control(choice, |z| {
            // Infinite slopes at a sure outcome would meet as NaN in the gradient of the variance.
            let y = is_sure.select(choice.draw(), choice.squash(z / temperature));
            let rows = y.reshape(&[batch.iter().product(), width]);
            let learned = gamma * r.forward(2.0 * rows - 1.0).reshape(&batch);
            if !self.relaxes_cost {
                return Ok((learned, learned.sum()));
            }
            let (eta, f) = (site.param(&name("cost_scale"), 1.0), site.what_if_relaxed(y)?);
            Ok((eta * f.cost() + learned, eta * f.total() + learned.sum()))
        })?;
        let score = choice.draw() - choice.squash(choice.logits);
        let estimate = choice.spread(site.credited_cost()) * score + control;
        site.fit(estimate.square().mean(), &self.network)?;
        Ok(Some(choice.with_gradient(control)))
    }
}
