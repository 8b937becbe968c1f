//! Gradients, parameters and optimisers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stochgrad::nn::{Optimizer, Schedule};
use stochgrad::{Float, Gradients, Hessian, Params, Plan, Result, Tape};

use crate::object::{Exclusive, Request, Serve};
use crate::reply::Reply;
use crate::tape;
use crate::value::Value;

/// The gradients, with their labels, which Python warns of at once.
pub fn gradients<T: Float>(gradients: Gradients<T>) -> Reply {
    let labels = gradients.labels().into();
    Reply::list([Reply::object(gradients), labels])
}

impl<T: Float> Serve for Gradients<T> {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        Ok(match request.name {
            "get" => self.get(request.arg(0).text()?)?.into(),
            "names" => Reply::list(self.iter().map(|(name, _)| name)),
            "cost" => self.cost().into(),
            "notes" => Reply::list(self.notes()),
            "is_fitted" => self.is_fitted(request.arg(0).text()?).into(),
            "text" => self.to_string().into(),
            _ => return Err(request.unknown()),
        })
    }
}

impl<T: Float> Serve for Hessian<T> {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        Ok(self.get(request.arg(0).text()?, request.arg(1).text()?)?.into())
    }
}

/// The value of a name, or without one all the names.
pub fn show<T: Float>(params: &Params<T>, name: &Value) -> Result<Reply> {
    Ok(match name.given() {
        Some(name) => params.get(name.text()?)?.into(),
        None => Reply::list(params.iter().map(|(name, _)| name)),
    })
}

pub fn change<T: Float>(params: &mut Params<T>, request: &Request<'_>) -> Result<Reply> {
    match (request.arg(0).text()?, request.args.get(1..).unwrap_or_default()) {
        ("insert", [name, value]) => params.insert(name.text()?, value.tensor::<T>()?),
        ("remove", [name]) => {
            let name = name.text()?;
            params.get(name)?;
            params.retain(|other| other != name);
        }
        ("update", [optimizer, rate, gradients]) => {
            let stepper = Stepper::of(optimizer)?;
            let external;
            let gradients = match gradients {
                Value::Object(_) => gradients.object("gradients of the parameters' dtype")?,
                _ => {
                    external = Gradients::from(gradients.params()?);
                    &external
                }
            };
            stepper.at(rate, |optimizer| optimizer.update(params, gradients))?;
        }
        _ => return Err(request.unknown()),
    }
    Ok(Reply::None)
}

/// An optimiser whose rate comes with each step, since a schedule may be any Python function.
pub struct Stepper<T: Float> {
    pub optimizer: Exclusive<Optimizer<T>>,
    rate: Arc<AtomicU64>,
}

pub fn optimizer<T: Float>(settings: &Value) -> Result<Reply> {
    let rate = Arc::new(AtomicU64::new(0));
    let shared = rate.clone();
    let schedule = Schedule::from_fn(move |_| f64::from_bits(shared.load(Relaxed)));
    let number = |name| settings.option(name, Value::number);
    let mut optimizer = match (number("beta2")?, number("epsilon")?) {
        (Some(beta2), Some(epsilon)) => Optimizer::<T>::adam_with(schedule, [0.0, beta2], epsilon),
        _ => Optimizer::sgd(schedule),
    };
    optimizer = optimizer.momentum(number("momentum")?.unwrap_or(0.0));
    optimizer = number("weight_decay")?.into_iter().fold(optimizer, Optimizer::weight_decay);
    optimizer = number("clip_norm")?.into_iter().fold(optimizer, Optimizer::clip_norm);
    let networks = settings.option("only", |names| names.each(Value::text))?;
    optimizer = networks.into_iter().flatten().fold(optimizer, Optimizer::only);
    Ok(Reply::object(Stepper { optimizer: Exclusive::new(optimizer), rate }))
}

pub fn schedule(recipe: &Value) -> Result<Schedule> {
    Ok(match recipe.recipe("a schedule")? {
        ("constant", [rate]) => rate.number()?.into(),
        ("cosine", [rate, steps]) => Schedule::cosine(rate.number()?, steps.count()?),
        ("exponential", [rate, factor, steps]) => {
            Schedule::exponential(rate.number()?, factor.number()?, steps.count()?)
        }
        ("warm_up", [inner, steps]) => schedule(inner)?.warm_up(steps.count()?),
        _ => return Err(recipe.unexpected("a schedule")),
    })
}

impl<T: Float> Stepper<T> {
    pub fn of(value: &Value) -> Result<&Self> {
        value.object("an optimiser that has been used with this dtype alone")
    }

    fn at<R>(&self, rate: &Value, step: impl FnOnce(&mut Optimizer<T>) -> Result<R>) -> Result<R> {
        let optimizer = &mut *self.optimizer.take()?;
        self.rate.store(rate.number().map_err(|error| error.context("rate"))?.to_bits(), Relaxed);
        step(optimizer)
    }
}

impl<T: Float> Serve for Stepper<T> {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        match request.name {
            "steps" => Ok(self.optimizer.take()?.state().steps.into()),
            _ => Err(request.unknown()),
        }
    }
}

/// The model reaches the tape by the tape's own object, so it may also use one that it has captured.
pub fn step<T: Float>(tape: &mut Tape<T>, request: &Request<'_>) -> Result<Reply> {
    let model = request.arg(2).function()?;
    let model = |t: &Tape<T>| tape::run_as(request.to, model, t).map(drop);
    let stepper = Stepper::of(request.arg(0))?;
    stepper.at(request.arg(1), |optimizer| optimizer.step(tape, model)).map(gradients)
}

pub fn step_planned<T: Float>(plan: &mut Plan<T>, request: &Request<'_>) -> Result<Reply> {
    let stepper = Stepper::of(request.arg(0))?;
    stepper.at(request.arg(1), |optimizer| optimizer.step_plan(plan).cloned()).map(gradients)
}
