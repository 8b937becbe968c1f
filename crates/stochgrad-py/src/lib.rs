//! The native half of the Python package, on the public API alone.
//!
//! Python makes *requests*: a name, and arguments that have become plain `Value`s. An `Object` serves
//! each, with no need of the interpreter, and its `Reply` becomes Python's again. Only `python/` knows PyO3.
//!
//! | To add | Edit |
//! |---|---|
//! | an op or a family | one line of `table.rs`, and run `generate.py` |
//! | anything else | an arm of some object's `serve`, and its wrapper in `python/stochgrad` |
#![cfg(feature = "python")]
// A call that returns `()` becomes `None` by `into`, as any other result becomes its reply.
#![allow(clippy::unit_arg)]

mod estimators;
mod infer;
mod lab;
mod nodes;
mod object;
mod plan;
mod python;
mod reply;
mod rules;
mod snapshot;
mod table;
mod tape;
mod training;
mod value;

use stochgrad::Result;

use object::Request;
use reply::Reply;

/// The requests that belong to no object.
fn serve(request: &Request<'_>) -> Result<Reply> {
    let first = request.arg(0);
    Ok(match request.name {
        "line" => request.line.into(),
        "threads" => stochgrad::threads().into(),
        "set_threads" => stochgrad::set_threads(first.size()?).into(),
        "tape" if first.flag()? => tape::new::<f32>(request.arg(1).count()?),
        "tape" => tape::new::<f64>(request.arg(1).count()?),
        "optimizer" if first.flag()? => training::optimizer::<f32>(request.arg(1))?,
        "optimizer" => training::optimizer::<f64>(request.arg(1))?,
        "rate" => training::schedule(first)?.at(request.arg(1).count()?).into(),
        "snapshot" if request.arg(1).flag()? => snapshot::open::<f32>(first)?,
        "snapshot" => snapshot::open::<f64>(first)?,
        "fit" | "negative_elbo" => infer::serve(request)?,
        "family" => rules::family(request)?,
        _ => lab::serve(request)?,
    })
}
