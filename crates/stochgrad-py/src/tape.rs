//! The requests of a tape, be it Python's own or one that is lent to a model.

use stochgrad::inspect::{BOUNDARIES, DrawRecord, Explanation, SiteExplanation};
use stochgrad::{Float, Result, Tape, Var};
use stochgrad_lab::{Diagram, Snapshot};

use crate::nodes::{Nodes, node, nodes};
use crate::object::{Exclusive, Object, Request, Serve, lend, token};
use crate::python::Function;
use crate::reply::{Reply, record};
use crate::value::{Value, misuse};
use crate::{infer, plan, snapshot, training};

pub fn new<T: Float>(seed: u64) -> Reply {
    Reply::object(Exclusive::new(Tape::<T>::seeded(seed)))
}

impl<T: Float> Serve for Exclusive<Tape<T>> {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        let (tape, first) = (&mut *self.take()?, request.arg(0));
        Ok(match request.name {
            "reset" => tape.reset().into(),
            "reset_to" => tape.reset_to(first.count()?).into(),
            "forget_averages" => tape.forget_averages().into(),
            "set_controls" => tape.set_controls(first.controls()?).into(),
            "change_params" => training::change(tape.params_mut(), request)?,
            "restore" => snapshot::restore(tape, request)?,
            "step" => training::step(tape, request)?,
            _ => serve(tape, request)?,
        })
    }
}

/// Serves all that a model may ask.
pub fn serve<T: Float>(tape: &Tape<T>, request: &Request<'_>) -> Result<Reply> {
    tape.on_line(request.line, || match recording(tape, request)? {
        Some(reply) => Ok(reply),
        None => asking(tape, request),
    })
}

fn recording<T: Float>(t: &Tape<T>, request: &Request<'_>) -> Result<Option<Reply>> {
    let on = Nodes::of(request.to, t);
    let done = |x: Var<'_, T>| x.shape().map(|_| Reply::None);
    match (request.name, request.args) {
        ("sample", [name, dist, Value::None]) => node(t.sample(name.text()?, on.dist(dist)?)),
        ("sample", [name, dist, estimator]) => {
            node(t.sample_with(name.text()?, on.dist(dist)?, estimator.estimator()?))
        }
        ("declare", [name, value, Value::None]) => {
            node(t.param(name.text()?, value.tensor::<T>()?))
        }
        ("declare", [name, value, constraint]) => {
            node(t.param_in(name.text()?, value.tensor::<T>()?, on.constraint(constraint)?))
        }
        ("input", [name, value]) => node(t.input(name.text()?, value.tensor::<T>()?)),
        ("leaf", [value]) => node(t.constant(value.tensor::<T>()?)),
        ("cost", [cost]) => on.var(cost).inspect(|&cost| t.cost(cost)).and_then(done),
        ("baseline", [draw, baseline, network]) => {
            let draw = on.var(draw)?;
            match network.given() {
                None => t.baseline(draw, on.operand(baseline)?),
                Some(network) => t.learned_baseline(draw, on.var(baseline)?, network.text()?),
            }
            done(draw)
        }
        ("mean_of", [dist]) => node(t.mean(on.dist(dist)?)),
        ("variance", [dist]) => node(t.variance(on.dist(dist)?)),
        ("mode", [dist]) => node(t.mode(on.dist(dist)?)),
        ("entropy", [dist]) => node(t.entropy(on.dist(dist)?)),
        ("kl", [q, p]) => node(t.kl(on.dist(q)?, on.dist(p)?)),
        ("grad", [y, xs]) => nodes(&t.grad(on.var(y)?, &on.vars(xs)?)?),
        ("estimate", [cost, xs]) => nodes(&t.estimate(on.var(cost)?, &on.vars(xs)?)?),
        ("surrogate", [order]) => node(t.surrogate(order.size()?)?),
        _ => return Ok(None),
    }
    .map(Some)
}

fn asking<T: Float>(t: &Tape<T>, request: &Request<'_>) -> Result<Reply> {
    let first = request.arg(0);
    Ok(match request.name {
        "backward" => training::gradients(t.backward()?),
        "backward_part" => {
            let (sites, pathwise) = (first.each(Value::text)?, request.arg(1).flag()?);
            let boundaries = request.arg(2).flag()?;
            training::gradients(t.backward_part(|part| match part {
                None => pathwise,
                Some(BOUNDARIES) => boundaries,
                Some(site) => sites.contains(&site),
            })?)
        }
        "hessian" => {
            let hessian = t.hessian()?;
            let gradients = training::gradients(hessian.gradients().clone());
            Reply::list([Reply::object(hessian), gradients])
        }
        "hessian_vector" => training::gradients(t.hessian_vector(&first.params()?)?),
        "expect_finite" => t.expect_finite()?.into(),
        "total_cost" => t.total_cost()?.into(),
        "replicate" => t.replicate().into(),
        "params" => training::show(t.params(), first)?,
        "declared_params" => (&t.declared_params()).into(),
        "snapshot" => snapshot::with_optimizers(Snapshot::of(t), first)?,
        "run_model" => infer::run_model(t, first)?,
        "plan" => plan::new(t, request)?,
        "explain" => explanation(&t.explain_order(first.size()?)?),
        "labels" => t.explain_order(first.size()?)?.labels().into(),
        "draws" => Reply::list(t.draws()?.iter().map(draw)),
        "dump" => t.dump().into(),
        "dump_lowering" => t.dump_lowering(first.size()?)?.into(),
        "diagram" => {
            let diagram = Diagram::of(t)?;
            record!(diagram; svg: diagram.to_svg(), dot: diagram.to_dot())
        }
        "reset" | "reset_to" | "forget_averages" | "set_controls" | "change_params" | "step"
        | "restore" => {
            return Err(misuse(
                "a model resets its tape, steps on it or changes its settings; expected that only \
                 of a `Tape` of your own, between runs",
            ));
        }
        _ => Nodes::of(request.to, t).serve(request)?,
    })
}

/// Runs a Python model on `tape`, which it reaches by `token`.
pub fn run_as<T: Float>(token: &Object, model: &Function, tape: &Tape<T>) -> Result<Value> {
    let args = vec![Reply::Object(token.clone()), (size_of::<T>() == 4).into()];
    lend(token, &|request| serve(tape, request), || model.call(token, args))
}

pub fn run<T: Float>(model: &Function, tape: &Tape<T>) -> Result<()> {
    run_as(&token(), model, tape).map(drop)
}

fn explanation(all: &Explanation) -> Reply {
    let site = |site: &SiteExplanation| {
        record!(site;
            name, occurrence, line, distribution, shape, estimator, reason, is_open, is_biased, is_settled,
            boundaries: Reply::list(site.boundaries().iter().copied()),
        )
    };
    record!(all; sites: Reply::list(all.sites().iter().map(site)), labels, text: all.to_string())
}

fn draw(draw: &DrawRecord) -> Reply {
    record!(draw;
        name, occurrence, line, distribution, value, log_prob, is_auxiliary,
        support: Reply::word(draw.support()),
    )
}
