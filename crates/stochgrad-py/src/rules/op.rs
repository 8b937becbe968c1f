//! An op that is written in Python.

use stochgrad::extend::*;

use super::{Call, no_extra};
use crate::nodes::{node, nodes};
use crate::object::token;
use crate::python::{Function, confine_watched};
use crate::reply::Reply;
use crate::value::Value;

struct PythonOp {
    rule: Function,
    name: String,
    smoothness: Vec<Smoothness>,
    axes: Vec<Axes>,
    range: Range,
}

pub fn op(description: &Value) -> Result<impl Op> {
    let [rule, name, smoothness, axes, range] = description.items()?;
    let kinds = [
        ("smooth", Smoothness::Smooth),
        ("kink", Smoothness::Kink),
        ("jump", Smoothness::Jump),
        ("unknown", Smoothness::Unknown),
    ];
    let axes = axes.each(|axes| match axes {
        Value::List(_) => Ok(Axes::new(axes.each(|to| to.given().map(Value::size).transpose())?)),
        _ => axes
            .choice(&[("mixed", Axes::mixed as fn() -> _), ("elementwise", Axes::elementwise)])
            .map(|new| new()),
    });
    let range = match range.given().map(Value::items).transpose()? {
        Some([low, high]) => Range::Between(low.number()?, high.number()?),
        None => Range::Any,
    };
    confine_watched();
    Ok(PythonOp {
        rule: rule.function()?.clone(),
        name: name.text()?.into(),
        smoothness: smoothness.each(|kind| kind.choice(&kinds))?,
        axes: axes?,
        range,
    })
}

impl Op for PythonOp {
    fn name(&self) -> &str {
        &self.name
    }

    fn value<T: Float>(&self, inputs: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let args = vec!["value".into(), Reply::None, Reply::list(inputs.iter().copied())];
        let value = self.rule.call(&token(), args)?;
        value.tensor().map_err(|error| error.context("`value` returned"))
    }

    fn derivative<'t>(
        &self,
        input: usize,
        inputs: &[Var<'t>],
        output: Var<'t>,
        adjoint: Var<'t>,
    ) -> Result<Var<'t>> {
        let call = Call { rule: &self.rule, method: "derivative", anchor: adjoint };
        let args = vec![input.into(), nodes(inputs)?, node(output)?, node(adjoint)?];
        call.required(call.var(args, &no_extra))
    }

    fn smoothness(&self, input: usize) -> Smoothness {
        self.smoothness.get(input).copied().unwrap_or(Smoothness::Unknown)
    }

    fn axes(&self, input: usize, _: &[&[usize]]) -> Axes {
        self.axes.get(input).cloned().unwrap_or_else(Axes::mixed)
    }

    fn range(&self) -> Range {
        self.range
    }
}
