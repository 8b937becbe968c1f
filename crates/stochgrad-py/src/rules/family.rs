//! A family of distributions that is written in Python.

use std::cell::RefCell;
use std::sync::Arc;

use stochgrad::extend::*;

use super::{Call, domain, kept, no_extra};
use crate::nodes::{node, nodes};
use crate::object::{Request, Serve};
use crate::python::Function;
use crate::reply::Reply;
use crate::value::Value;

pub struct Family {
    pub rule: Arc<dyn Distribution>,
    declared: usize,
}

struct PythonFamily {
    rule: Function,
    name: &'static str,
    /// A rule reaches the tape by a parameter, so a family that declares none is given one.
    parameters: Vec<Parameter>,
    declared: usize,
    link: Option<Link>,
    event_rank: usize,
}

pub fn family(request: &Request<'_>) -> Result<Reply> {
    let [rule, name, parameters, link, event_rank] = request.arg(0).items()?;
    let mut parameters = parameters.each(|parameter| {
        let [name, set, is_vector] = parameter.items()?;
        let parameter = Parameter::new(kept(name.text()?), domain(set)?);
        Ok(if is_vector.flag()? { parameter.vector() } else { parameter })
    })?;
    let declared = parameters.len();
    parameters.resize(declared.max(1), Parameter::new("none", Domain::Real));
    let links = [
        ("exp", Link::Exp),
        ("sigmoid", Link::Sigmoid),
        ("tanh", Link::Tanh),
        ("softmax", Link::Softmax),
    ];
    let rule = PythonFamily {
        rule: rule.function()?.clone(),
        name: kept(name.text()?),
        parameters,
        declared,
        link: link.given().map(|link| link.choice(&links)).transpose()?,
        event_rank: event_rank.flag().map_err(|_| event_rank.unexpected("0 or 1"))?.into(),
    };
    Ok(Reply::object(Family { rule: Arc::new(rule), declared }))
}

impl Family {
    pub fn operands<'t, T>(&self, mut given: Vec<Operand<'t, T>>) -> Vec<Operand<'t, T>> {
        given.extend((self.declared == 0).then(|| Operand::from(0.0)));
        given
    }
}

impl Serve for Family {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        Err(request.unknown())
    }
}

impl PythonFamily {
    fn call<'a, 't>(&'a self, method: &'a str, p: &[Var<'t>]) -> Call<'a, 't> {
        Call { rule: &self.rule, method, anchor: p[0] }
    }

    fn args(&self, p: &[Var<'_>], x: Option<Var<'_>>) -> Result<Vec<Reply>> {
        [nodes(&p[..self.declared])].into_iter().chain(x.map(node)).collect()
    }

    /// A formula that the family may lack. Its error becomes the tape's.
    fn formula<'t>(&self, method: &str, p: &[Var<'t>], x: Option<Var<'t>>) -> Option<Var<'t>> {
        let result = self.args(p, x).and_then(|args| self.call(method, p).var(args, &no_extra));
        result.unwrap_or_else(|error| Some(self.fail(p, error)))
    }

    fn fail<'t>(&self, p: &[Var<'t>], error: Error) -> Var<'t> {
        p[0].fail(error.context(self.name))
    }
}

impl Distribution for PythonFamily {
    fn name(&self) -> &'static str {
        self.name
    }

    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        let call = self.call("support", p);
        let support = self.args(p, None).and_then(|args| call.run(args, &no_extra, support));
        call.required(support).unwrap_or_else(|error| {
            self.fail(p, error);
            Support::real()
        })
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let (call, reshaped) = (self.call("draw", p), RefCell::new(Vec::new()));
        let serve = |request: &Request<'_>| {
            if !request.name.starts_with("noise.") {
                return Ok(None);
            }
            let reshaped = &mut *reshaped.borrow_mut();
            let place = request.arg(0).given().map(Value::size).transpose()?;
            let noise = place.and_then(|place| reshaped.get(place)).unwrap_or(noise);
            Ok(Some(match request.name {
                "noise.normal" => node(noise.normal())?,
                "noise.uniform" => node(noise.uniform())?,
                "noise.shape" => noise.shape().into(),
                _ => {
                    reshaped.push(noise.reshaped(&request.arg(1).shape()?));
                    (reshaped.len() - 1).into()
                }
            }))
        };
        let draw = self.args(p, None).and_then(|args| call.draw(args, &serve));
        call.required(draw).unwrap_or_else(|error| Draw::value(self.fail(p, error)))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let log_prob = self.call("log_prob", p).required(Ok(self.formula("log_prob", p, Some(x))));
        log_prob.unwrap_or_else(|error| self.fail(p, error))
    }

    fn cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        self.formula("cdf", p, Some(x))
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        let call = self.call("path_through", p);
        let path = self.args(p, Some(x)).and_then(|args| call.draw(args, &no_extra));
        path.unwrap_or_else(|error| Some(Draw::value(self.fail(p, error))))
    }

    fn link(&self) -> Option<Link> {
        self.link
    }

    fn event_rank(&self) -> usize {
        self.event_rank
    }

    fn validate(&self, p: &[Var<'_>]) {
        self.formula("validate", p, None);
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.formula("mean", p, None)
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.formula("variance", p, None)
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.formula("entropy", p, None)
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        self.formula("logit_cdf", p, Some(x))
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        self.formula("quantile", p, Some(logit))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.formula("mode", p, None)
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        let other = other.downcast::<Self>()?;
        let kl = self.args(q, None).and_then(|mut args| {
            args.push(Reply::Function(other.rule.clone()));
            args.extend(other.args(p, None)?);
            self.call("kl", q).var(args, &no_extra)
        });
        kl.unwrap_or_else(|error| Some(self.fail(q, error)))
    }
}

fn support<'t>(var: &dyn Fn(&Value) -> Result<Var<'t>>, recipe: &Value) -> Result<Support<'t>> {
    let bound = |x: &Value| x.number().map(Operand::from).or_else(|_| var(x).map(Into::into));
    let expected = "a support, such as `Support.real()`";
    Ok(match recipe.recipe(expected)? {
        ("interval", [low, high]) => Support::interval(bound(low)?, bound(high)?),
        ("circle", [low, high]) => Support::circle(bound(low)?, bound(high)?),
        ("simplex", _) => Support::simplex(),
        ("binary", _) => Support::binary(),
        ("one_hot", _) => Support::one_hot(),
        ("counts", [_, most]) => Support::counts(bound(most)?),
        ("tuples", [_, most]) => Support::tuples(bound(most)?),
        _ => return Err(recipe.unexpected(expected)),
    })
}
