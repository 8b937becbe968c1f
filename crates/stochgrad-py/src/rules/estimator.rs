//! An estimator that is written in Python, and the requests of its site.

use std::cell::RefCell;

use stochgrad::extend::*;

use super::{Call, Extra};
use crate::nodes::{Nodes, node, nodes, support};
use crate::object::Request;
use crate::python::Function;
use crate::reply::Reply;
use crate::value::{Value, misuse};

struct PythonEstimator {
    rule: Function,
    name: String,
    gate: Gate,
    bias: Bias,
}

pub fn estimator(description: &[Value]) -> Result<impl Estimator> {
    let [rule, name, gate, bias] = description else { return Err(misuse("expected an estimator")) };
    let gates = [
        ("auto", Gate::Auto),
        ("pathwise", Gate::Pathwise),
        ("score", Gate::Score),
        ("closed", Gate::Closed),
        ("relaxed", Gate::Relaxed),
        ("boundary", Gate::Boundary),
    ];
    let words = [("none", Bias::None), ("biased", Bias::Biased)];
    let bias = bias.size().map(Bias::NoneToOrder).or_else(|_| bias.choice(&words));
    Ok(PythonEstimator {
        rule: rule.function()?.clone(),
        name: name.text()?.into(),
        gate: gate.choice(&gates).map_err(|error| error.context("gate"))?,
        bias: bias.map_err(|error| error.context("bias"))?,
    })
}

impl PythonEstimator {
    fn at<'t, R>(
        &self,
        site: &Site<'_, 't>,
        method: &str,
        run: impl FnOnce(&Call<'_, 't>, Extra<'_>) -> Result<R>,
    ) -> Result<R> {
        let outcomes = RefCell::new(Vec::new());
        let call = Call { rule: &self.rule, method, anchor: site.draw() };
        run(&call, &|request| match request.name.strip_prefix("site.") {
            Some(name) => serve(site, &mut outcomes.borrow_mut(), name, request).map(Some),
            None => Ok(None),
        })
    }
}

impl Estimator for PythonEstimator {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn gate(&self) -> Gate {
        self.gate
    }

    fn bias(&self) -> Bias {
        self.bias
    }

    fn relax<'t>(&self, site: &Site<'_, 't>) -> Result<Draw<'t>> {
        self.at(site, "relax", |call, serve| call.required(call.draw(Vec::new(), serve)))
    }

    fn baseline<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        self.at(site, "baseline", |call, serve| call.var(Vec::new(), serve))
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        self.at(site, "correction", |call, serve| call.var(Vec::new(), serve))
    }
}

fn serve<'a, 't>(
    site: &'a Site<'a, 't>,
    outcomes: &mut Vec<Outcome<'a, 't>>,
    name: &str,
    request: &Request<'_>,
) -> Result<Reply> {
    let (arg, on) = (|place| request.arg(place), Nodes::beside(request.to, site.draw()));
    // What the site keeps must outlive the request.
    let var = |place| site.draw().recall(on.var(arg(place))?.handle());
    let mut keep = |outcome: Outcome<'a, 't>| {
        let (cost, total) = (node(outcome.cost())?, node(outcome.total())?);
        outcomes.push(outcome);
        Ok(Reply::list([(outcomes.len() - 1).into(), cost, total]))
    };
    match name {
        "draw" => node(site.draw()),
        "shape" => Ok(site.shape().into()),
        "batch_shape" => Ok(site.batch_shape().into()),
        "family" => Ok(site.family().map(|family| family.name()).into()),
        "parameters" => nodes(site.parameters()),
        "support" => support(site.support()),
        "is_open" => Ok(site.is_open().into()),
        "log_prob" => node(site.log_prob(var(0)?)),
        "score_term" => node(site.score_term(var(0)?, var(1)?)),
        "moves" => Ok(site.moves(var(0)?).into()),
        "sample" => node(site.sample(on.dist(arg(0))?)),
        "redraw" => node(site.redraw()),
        "mirrored" => node(site.mirrored()),
        "param" => node(site.param(arg(0).text()?, arg(1).tensor::<f64>()?)),
        "input" => node(site.input(arg(0).text()?, arg(1).tensor::<f64>()?)),
        "refuse" => Err(site.refuse(arg(0).text()?)),
        "outcome" => keep(site.outcome()?),
        "what_if" => keep(site.what_if(var(0)?)?),
        "what_if_relaxed" => keep(site.what_if_relaxed(var(0)?)?),
        "average" => {
            let outcome = outcomes.get(arg(0).size()?).ok_or_else(|| request.unknown())?;
            outcome.average(var(1)?).map(Into::into)
        }
        "separate_axes" => Ok(Reply::list(site.separate_axes()?)),
        "rerun_size" => Ok(site.rerun_size()?.into()),
        "grad" => nodes(&site.grad(var(0)?, &on.vars(arg(1))?)?),
        "credited_cost" => node(site.credited_cost()),
        "moving_average" => node(site.moving_average(arg(0).number()?)?),
        "fit" => site.fit(var(0)?, arg(1).text()?).map(Into::into),
        "propose" => site.propose(var(0)?, var(1)?, var(2)?, arg(3).size()?).map(Into::into),
        _ => Err(request.unknown()),
    }
}
