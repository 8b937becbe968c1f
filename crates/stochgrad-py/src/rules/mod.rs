//! Ops, families and estimators that are written in Python.
//!
//! What only describes a rule is asked once, beforehand. What computes goes through one function of
//! Python's, whose first argument is the method's name.

mod estimator;
mod family;
mod op;

use std::collections::BTreeSet;
use std::sync::Mutex;

use stochgrad::extend::*;

pub use estimator::estimator;
pub use family::{Family, family};
pub use op::op;

use crate::nodes::Nodes;
use crate::object::{Request, lend, token};
use crate::python::Function;
use crate::reply::Reply;
use crate::value::Value;

/// A call of a rule's method. Its `Var`s serve until it returns, and no others do.
struct Call<'a, 't> {
    rule: &'a Function,
    method: &'a str,
    /// Any node of the tape.
    anchor: Var<'t>,
}

/// Serves the requests of the noise or the site that a method is given, and gives `None` for the rest.
type Extra<'a> = &'a dyn Fn(&Request<'_>) -> Result<Option<Reply>>;

impl<'t> Call<'_, 't> {
    /// Gives what the method returns, as `take` takes it, unless that is `None`.
    fn run<R>(
        &self,
        args: Vec<Reply>,
        extra: Extra<'_>,
        take: impl FnOnce(&dyn Fn(&Value) -> Result<Var<'t>>, &Value) -> Result<R>,
    ) -> Result<Option<R>> {
        let token = token();
        let serve = |request: &Request<'_>| match extra(request)? {
            Some(reply) => Ok(reply),
            None => Nodes::beside(request.to, self.anchor).serve(request),
        };
        let args = [self.method.into(), Reply::Object(token.clone())].into_iter().chain(args);
        let result = lend(&token, &serve, || self.rule.call(&token, args.collect()))?;
        let var =
            |x: &Value| self.anchor.recall(Nodes::beside(&token, self.anchor).var(x)?.handle());
        let taken = result.given().map(|result| take(&var, result)).transpose();
        taken.map_err(|error| error.context(format_args!("`{}` returned", self.method)))
    }

    fn var(&self, args: Vec<Reply>, extra: Extra<'_>) -> Result<Option<Var<'t>>> {
        self.run(args, extra, |var, result| var(result))
    }

    fn draw(&self, args: Vec<Reply>, extra: Extra<'_>) -> Result<Option<Draw<'t>>> {
        self.run(args, extra, |var, result| {
            let expected = "`Draw.path(x)`, or `Draw.value(x)` for a draw with no path";
            Ok(match result.recipe(expected)? {
                ("value", [x]) => Draw::value(var(x)?),
                ("path", [x]) => Draw::path(var(x)?),
                ("first_order", [x, path]) => Draw::first_order(var(x)?, var(path)?),
                _ => return Err(result.unexpected(expected)),
            })
        })
    }

    fn required<R>(&self, result: Result<Option<R>>) -> Result<R> {
        let missing = || Value::None.unexpected("a result");
        result?.ok_or_else(|| missing().context(format_args!("`{}` returned", self.method)))
    }
}

fn no_extra(_: &Request<'_>) -> Result<Option<Reply>> {
    Ok(None)
}

/// A name for the engine, which wants it for good. Each distinct one is kept until the process ends.
pub fn kept(name: &str) -> &'static str {
    static KEPT: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    // Rather leak than wait: the holder of the lock may not have lived through a `fork`.
    let mut kept = KEPT.try_lock().ok();
    let known = kept.as_ref().and_then(|kept| kept.get(name).copied());
    let name = known.unwrap_or_else(|| name.to_owned().leak());
    kept.iter_mut().for_each(|kept| _ = kept.insert(name));
    name
}

pub fn domain(value: &Value) -> Result<Domain> {
    if let Ok([low, high]) = value.items() {
        return Ok(match low.text() {
            Ok("count") => Domain::Count(high.number()?),
            _ => Domain::Between(low.number()?, high.number()?),
        });
    }
    value.choice(&[
        ("real", Domain::Real),
        ("extended", Domain::Extended),
        ("positive", Domain::Positive),
        ("non_negative", Domain::NonNegative),
        ("positive_or_infinite", Domain::PositiveOrInfinite),
        ("logits", Domain::Logits),
        ("simplex", Domain::Simplex),
        ("one_hot", Domain::OneHot),
        ("cholesky", Domain::Cholesky),
    ])
}
