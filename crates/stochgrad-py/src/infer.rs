//! Fits, and the requests of a joint model and of a guide.

use std::any::Any;
use std::cell::RefCell;

use stochgrad::{Float, Result, Tape};
use stochgrad_infer::{Fit, Guide, Joint, Posterior, Proposal, Rows};

use crate::lab::build;
use crate::nodes::{Nodes, node};
use crate::object::{Request, Serve, lend, token};
use crate::python::{Function, watched};
use crate::reply::{Reply, record};
use crate::tape;
use crate::value::{Value, misuse};

/// Each request has its model, its keywords, and a function that follows the work.
pub fn serve(request: &Request<'_>) -> Result<Reply> {
    let (model, options) = (request.arg(0).function()?.clone(), request.arg(1));
    let mut fit = Fit::new(move |m| run_joint(&model, m)).on_line(request.line);
    if let Some(guide) = options.option("guide", guide)? {
        fit = fit.guide(guide);
    }
    let fit = build!(fit, options; steps: count, particles: count, rate: number, seed: count);
    watched(request.arg(2).function()?, |progress| match request.name {
        "fit" => fit.progress(progress).run().map(Reply::object),
        _ => Ok(Reply::object(Model(Box::new(fit.negative_elbo()?)))),
    })
}

fn guide(value: &Value) -> Result<Guide<'static>> {
    match value {
        Value::Text(name) if &**name == "mean_field" => Ok(Guide::mean_field()),
        Value::Text(name) if &**name == "full_rank" => Ok(Guide::full_rank()),
        Value::Function(program) => {
            let program = program.clone();
            Ok(Guide::own(move |g| run_with(&program, &|request| proposal(g, request))))
        }
        _ => Err(value.unexpected(r#""mean_field", "full_rank" or a function"#)),
    }
}

fn run_with(program: &Function, serve: &dyn Fn(&Request<'_>) -> Result<Reply>) -> Result<()> {
    let token = token();
    let args = vec![Reply::Object(token.clone()), false.into()];
    lend(&token, serve, || program.call(&token, args)).map(drop)
}

fn run_joint(model: &Function, m: &Joint<'_>) -> Result<()> {
    let subsamples = RefCell::new(Vec::new());
    run_with(model, &|request| match request.name.strip_prefix("joint.") {
        Some(name) => {
            m.on_line(request.line, || joint(m, &mut subsamples.borrow_mut(), name, request))
        }
        None => tape::serve(m.tape(), request),
    })
}

/// A statement's first argument is the place of its subsample, if it has one.
fn joint<'m>(
    m: &'m Joint<'_>,
    subsamples: &mut Vec<Rows<'m>>,
    name: &str,
    request: &Request<'_>,
) -> Result<Reply> {
    let (arg, on) = (|place| request.arg(place), Nodes::of(request.to, m.tape()));
    let rows = arg(0).size().ok().and_then(|place| subsamples.get(place));
    let var = |place| on.var(arg(place));
    match (name, rows) {
        ("latent", _) => return node(m.latent(arg(1).text()?, on.dist(arg(2))?)),
        ("flat", _) => {
            return node(m.flat(arg(1).text()?, on.constraint(arg(2))?, &arg(3).shape()?));
        }
        ("record", _) => return node(m.record(arg(1).text()?, var(2)?)),
        ("take", Some(rows)) => return node(rows.take(var(1)?)),
        ("subsample", _) => {
            let rows = m.subsample(arg(1).text()?, arg(2).size()?, arg(3).size()?);
            let reply = Reply::list([subsamples.len(), rows.len()]);
            subsamples.push(rows);
            return on.var(&Value::Number(0.0)).and_then(node).and(Ok(reply));
        }
        ("factor", None) => m.factor(var(1)?),
        ("factor", Some(rows)) => rows.factor(var(1)?),
        ("observe", None) => m.observe(on.dist(arg(1))?, var(2)?),
        ("observe", Some(rows)) => rows.observe(on.dist(arg(1))?, var(2)?),
        ("observe_where", None) => m.observe_where(on.dist(arg(1))?, var(2)?, var(3)?),
        ("observe_where", Some(rows)) => rows.observe_where(on.dist(arg(1))?, var(2)?, var(3)?),
        _ => return Err(request.unknown()),
    }
    // A node is refused with the tape's error, if the statement has made one.
    on.var(&Value::Number(0.0)).and_then(node).and(Ok(Reply::None))
}

fn proposal(g: &Proposal<'_>, request: &Request<'_>) -> Result<Reply> {
    let ("guide.latent", [name, dist, estimator]) = (request.name, request.args) else {
        return tape::serve(g.tape(), request);
    };
    g.on_line(request.line, || {
        let (name, dist) = (name.text()?, Nodes::of(request.to, g.tape()).dist(dist)?);
        node(match estimator.given() {
            Some(estimator) => g.latent_with(name, dist, estimator.estimator()?),
            None => g.latent(name, dist),
        })
    })
}

type Run = dyn Fn(&Tape) -> Result<()> + Send + Sync;

/// A model that the engine has written.
struct Model(Box<Run>);

impl Serve for Model {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        Err(request.unknown())
    }
}

pub fn run_model<T: Float>(tape: &Tape<T>, model: &Value) -> Result<Reply> {
    let single = || misuse("an ELBO on a tape of float32; expected float64");
    let tape = (tape as &dyn Any).downcast_ref().ok_or_else(single)?;
    model.object::<Model>("a model")?.0(tape).map(Into::into)
}

impl Serve for Posterior<'static> {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        let first = request.arg(0);
        Ok(match request.name {
            "draws" => {
                let count = first.size()?;
                watched(request.arg(1).function()?, |_| Ok((&self.draws(count)?).into()))?
            }
            "mean" => self.mean(first.text()?)?.into(),
            "sd" => self.sd(first.text()?)?.into(),
            "report" => self.report().into(),
            "negative_elbo" => Reply::object(Model(Box::new(self.negative_elbo()))),
            "figures" => record!(self;
                elbo, pareto_k, is_settled, is_trusted,
                curve: Reply::list(self.curve().iter().copied()),
                warnings: Reply::list(self.warnings()),
                params: &self.params(),
                table: &self.table(),
                text: self.to_string(),
            ),
            _ => return Err(request.unknown()),
        })
    }
}
