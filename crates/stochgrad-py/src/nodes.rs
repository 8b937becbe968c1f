//! Arguments that live on a tape: `Var`s, operands and distributions. And the requests about them.

use std::sync::Arc;

use stochgrad::dist::HiddenMarkov;
use stochgrad::extend::Support;
use stochgrad::nn::{Activation, Constraint, Conv2d, ConvTranspose2d, Linear, Mlp};
use stochgrad::{Dist, Float, Operand, Result, Tape, Var};

use crate::object::{Object, Request};
use crate::reply::{Reply, record};
use crate::value::{Value, misuse};
use crate::{rules, table};

/// The nodes of one object.
#[derive(Clone, Copy)]
pub struct Nodes<'t, T> {
    owner: &'t Object,
    home: Home<'t, T>,
}

#[derive(Clone, Copy)]
enum Home<'t, T> {
    Tape(&'t Tape<T>),
    /// A rule has no tape, but any of its `Var`s leads to it.
    Beside(Var<'t, T>),
}

/// A node for Python, or the tape's error. So the line at fault is the one that raises.
pub fn node<T: Float>(x: Var<'_, T>) -> Result<Reply> {
    Ok(Reply::Node(x.handle(), x.shape()?.iter().product()))
}

pub fn nodes<T: Float>(xs: &[Var<'_, T>]) -> Result<Reply> {
    xs.iter().map(|&x| node(x)).collect::<Result<_>>().map(Reply::List)
}

fn operand<T: Float>(x: Operand<'_, T>) -> Result<Reply> {
    x.var().map_or(Ok(x.number().into()), node)
}

pub fn support<T: Float>(support: Support<'_, T>) -> Result<Reply> {
    let (low, high) = (operand(support.low())?, operand(support.high())?);
    Ok(record!(support; kind: Reply::word(support.kind()), low: low, high: high, count))
}

impl<'t, T: Float> Nodes<'t, T> {
    pub fn of(owner: &'t Object, tape: &'t Tape<T>) -> Self {
        Self { owner, home: Home::Tape(tape) }
    }

    pub fn beside(owner: &'t Object, x: Var<'t, T>) -> Self {
        Self { owner, home: Home::Beside(x) }
    }

    pub fn var(self, value: &Value) -> Result<Var<'t, T>> {
        match (value, self.home) {
            (Value::Node(node), _) if !Arc::ptr_eq(&node.owner, self.owner) => Err(misuse(
                "a `Var` of another tape, of another call, or from outside this rule; expected all \
                 operands to be of one run of one tape",
            )),
            (Value::Node(node), home) => {
                let recalled = match home {
                    Home::Tape(tape) => tape.recall(node.handle),
                    Home::Beside(x) => x.recall(node.handle),
                };
                recalled.map_err(|_| {
                    misuse("a `Var` that was kept past `reset` or a step; expected one of this run")
                })
            }
            (Value::List(items), _) if value.node().is_some() => {
                let parts = items.iter().map(|item| self.var(item)).collect::<Result<Vec<_>>>()?;
                Ok(parts[0].stack(0, &parts[1..]))
            }
            (_, Home::Tape(tape)) => Ok(tape.constant(value.tensor::<T>()?)),
            (_, Home::Beside(x)) => Ok(x.constant(value.tensor::<T>()?)),
        }
    }

    pub fn vars(self, values: &Value) -> Result<Vec<Var<'t, T>>> {
        values.each(|value| self.var(value))
    }

    pub fn operand(self, value: &Value) -> Result<Operand<'t, T>> {
        match value {
            Value::Integer(_) | Value::Number(_) => value.number().map(Into::into),
            _ => self.var(value).map(Into::into),
        }
    }

    pub fn dist(self, value: &'t Value) -> Result<Dist<'t, T>> {
        let expected = "a distribution, such as `Normal(0, 1)`";
        Ok(match value.recipe(expected)? {
            ("iid", [dist, shape]) => self.dist(dist)?.iid(&shape.shape()?),
            ("affine", [dist, shift, scale]) => {
                self.dist(dist)?.affine(self.operand(shift)?, self.operand(scale)?)
            }
            ("exp", [dist]) => self.dist(dist)?.exp(),
            ("sigmoid", [dist]) => self.dist(dist)?.sigmoid(),
            ("tanh", [dist]) => self.dist(dist)?.tanh(),
            ("joint", [dist]) => self.dist(dist)?.joint(),
            ("family", [family, parameters]) => {
                let family = family.object::<rules::Family>("a `Distribution`")?;
                Dist::shared(&family.rule, &family.operands(parameters.each(|p| self.operand(p))?))
            }
            (name, args) => {
                table::family(self, name, args)?.ok_or_else(|| value.unexpected(expected))?
            }
        })
    }

    pub fn constraint(self, value: &Value) -> Result<Constraint<'t, T>> {
        let expected = "a constraint, such as `Constraint.positive()`";
        Ok(match value.recipe(expected)? {
            ("between", [low, high]) => {
                Constraint::interval(self.operand(low)?, self.operand(high)?)
            }
            ("simplex", []) => Constraint::simplex(),
            ("ordered", []) => Constraint::ordered(),
            ("positive_ordered", []) => Constraint::positive_ordered(),
            _ => return Err(value.unexpected(expected)),
        })
    }

    /// Serves the requests that need no tape but that of their `Var`s.
    pub fn serve(self, request: &Request<'t>) -> Result<Reply> {
        if let Some(reply) = table::op(self, request.name, request.args)? {
            return Ok(reply);
        }
        let arg = |place| request.arg(place);
        let (x, dist) = (|| self.var(arg(0)), || self.dist(arg(1)));
        match request.name {
            "shape" => Ok(x()?.shape()?.into()),
            "peek" => Ok((&x()?.peek()?).into()),
            "value" => Ok((&x()?.value()?).into()),
            "item" => Ok(x()?.item()?.to_f64().into()),
            "is_single" => x().map(|_| (size_of::<T>() == 4).into()),
            "constant" => node(x()?.constant(arg(1).tensor::<T>()?)),
            "param" => {
                let value = arg(2).tensor::<f64>()?;
                let (elements, next) = (value.as_slice(), std::cell::Cell::new(0));
                let initial = |_: &mut _| elements[next.replace(next.get() + 1)];
                node(x()?.param(arg(1).text()?, value.shape(), initial))
            }
            "require" => {
                let [owner, name] = [rules::kept(arg(1).text()?), rules::kept(arg(2).text()?)];
                node(x()?.require(owner, name, rules::domain(arg(3))?))
            }
            "slice" => node(x()?.slice(arg(1).offset()?, arg(2).size()?..arg(3).size()?)),
            "concat" | "stack" => {
                let (parts, axis) = (self.vars(arg(0))?, arg(1).offset()?);
                let (first, rest) =
                    parts.split_first().ok_or_else(|| arg(0).unexpected("a part"))?;
                node(match request.name {
                    "concat" => first.concat(axis, rest),
                    _ => first.stack(axis, rest),
                })
            }
            "apply" => node(x()?.apply(rules::op(arg(1))?, &self.vars(arg(2))?)),
            "log_prob" => node(dist()?.log_prob(x()?)),
            "cdf" => node(dist()?.cdf(x()?)),
            "log_cdf" => node(dist()?.log_cdf(x()?)),
            "log_survival" => node(dist()?.log_survival(x()?)),
            "quantile" => node(dist()?.quantile(x()?)),
            "posterior" => node(dist()?.posterior(x()?)),
            "dist.name" => Ok(dist()?.name().into()),
            "dist.shape" => Ok(dist()?.shape()?.into()),
            "dist.batch_shape" => Ok(dist()?.batch_shape()?.into()),
            "dist.event_rank" => Ok(dist()?.event_rank().into()),
            "dist.support" => support(dist()?.support()?),
            "dist.parameters" => {
                let pair = |(name, value)| Ok(Reply::list([Reply::from(name), operand(value)?]));
                dist()?.parameters().into_iter().map(pair).collect::<Result<_>>().map(Reply::List)
            }
            "log_evidence" => {
                node(HiddenMarkov::log_evidence(x()?, self.var(arg(1))?, self.var(arg(2))?))
            }
            "marginals" => {
                node(HiddenMarkov::marginals(x()?, self.var(arg(1))?, self.var(arg(2))?))
            }
            "constrain" => node(self.constraint(arg(1))?.constrain(x()?)),
            "free" => node(self.constraint(arg(1))?.free(x()?)),
            "log_jacobian" => node(self.constraint(arg(1))?.log_jacobian(x()?)),
            "layer" => node(layer(x()?, arg(1))?),
            _ => Err(request.unknown()),
        }
    }
}

fn layer<'t, T: Float>(x: Var<'t, T>, layer: &Value) -> Result<Var<'t, T>> {
    Ok(match layer.recipe("a layer")? {
        ("Linear", [name, inputs, outputs]) => {
            Linear::new(name.text()?, inputs.size()?, outputs.size()?).forward(x)
        }
        ("Conv2d", [name, inputs, outputs, kernel, stride, padding]) => {
            let layer = Conv2d::new(name.text()?, inputs.size()?, outputs.size()?, kernel.pair()?);
            layer.stride(stride.pair()?).padding(padding.pair()?).forward(x)
        }
        ("ConvTranspose2d", [name, inputs, outputs, kernel, stride, padding, extra]) => {
            ConvTranspose2d::new(name.text()?, inputs.size()?, outputs.size()?, kernel.pair()?)
                .stride(stride.pair()?)
                .padding(padding.pair()?)
                .output_padding(extra.pair()?)
                .forward(x)
        }
        ("Mlp", [name, widths, activation]) => {
            let activation = activation.choice(&[
                ("relu", Activation::Relu),
                ("tanh", Activation::Tanh),
                ("softplus", Activation::Softplus),
                ("sigmoid", Activation::Sigmoid),
            ])?;
            Mlp::new(name.text()?, &widths.shape()?, activation).forward(x)
        }
        _ => return Err(layer.unexpected("a layer")),
    })
}
