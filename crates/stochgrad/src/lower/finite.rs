//! Finds where a NaN or an infinity came from.

use stochgrad_tensor::{Error, ErrorKind, Float, Result};

use super::lower;
use crate::graph::{Line, NodeId, Value, element_name};
use crate::sweep::{Adjoints, Keep, Routes};
use crate::tape::{Core, Recording, Tape};

impl<T: Float> Tape<T> {
    /// An error that names the first bad node, if a cost or a gradient is NaN or infinite. It runs the
    /// sweep again, so call it once something has gone wrong. [`Optimizer::step`] does.
    ///
    /// [`Optimizer::step`]: crate::nn::Optimizer::step
    #[track_caller]
    pub fn expect_finite(&self) -> Result<()> {
        expect_finite(&self.core, self.core.line())
    }
}

fn first_bad(value: &Value) -> Option<usize> {
    (!value.is_finite()).then(|| value.numbers().position(|x| !x.is_finite()))?
}

fn expect_finite(core: &Core, line: Line) -> Result<()> {
    let lowering = lower(core, 1, line)?;
    let is_bad = |node: &NodeId| !core.recording()[*node].value.is_finite();
    if let Some(bad) =
        lowering.seeds.iter().flat_map(|seed| [Some(seed.node), seed.weight]).flatten().find(is_bad)
    {
        return Err(bad_value(&core.recording(), bad));
    }
    let routes = Routes::to_params(&core.recording(), &lowering.resolution.decisions);
    let adjoints = Adjoints::sweep(core, &routes, &lowering.seeds, Keep::All)?;
    let recording = core.recording();
    let adjoint_is_bad =
        |node: NodeId| adjoints.of(&recording, node).is_ok_and(|adjoint| !adjoint.is_finite());
    let Some(&(_, param)) = recording.params.iter().find(|&&(_, node)| adjoint_is_bad(node)) else {
        return Ok(());
    };
    // Follow the bad adjoints up from the parameter. The user of the last one made it.
    let (mut tainted, mut culprit) = (vec![false; recording.nodes.len()], param);
    tainted[param.index()] = true;
    for (index, node) in recording.nodes.iter().enumerate().skip(param.index() + 1) {
        let id = NodeId(index as u32);
        let feeds = |input: usize| {
            tainted[node.inputs[input].index()] && routes.carries(&recording, node, input)
        };
        if (0..node.inputs.len()).any(feeds)
            && adjoints.of(&recording, id)?.numbers().any(|x| x != 0.0)
        {
            tainted[index] = adjoint_is_bad(id);
            let is_singular = |input: &NodeId| {
                recording[*input].value.numbers().any(|x| x == 0.0 || !x.is_finite())
            };
            if !tainted[index] && (culprit == param || node.inputs.iter().any(is_singular)) {
                culprit = id;
            }
        }
    }
    let message = format!(
        "the derivative of {} is not finite here, which spoils the gradient of {}; expected finite slopes",
        recording.describe(culprit),
        recording.describe(param),
    );
    Err(Error::new(ErrorKind::Domain, message).at(recording[culprit].line))
}

/// Follows a bad value back to the node that made it from good inputs.
fn bad_value(recording: &Recording, mut node: NodeId) -> Error {
    let has_nan = |node: &&NodeId| recording[**node].value.numbers().any(f64::is_nan);
    loop {
        let inputs = &recording[node].inputs;
        match inputs
            .iter()
            .find(has_nan)
            .or_else(|| inputs.iter().find(|&&input| !recording[input].value.is_finite()))
        {
            Some(&input) => node = input,
            None => break,
        }
    }
    let value = &recording[node].value;
    let element = element_name("value", value, first_bad(value).unwrap_or(0));
    let message = format!(
        "{}: {element}, the first that is not finite on the way to a cost; expected a finite number",
        recording.describe(node)
    );
    Error::new(ErrorKind::Domain, message).at(recording[node].line)
}
