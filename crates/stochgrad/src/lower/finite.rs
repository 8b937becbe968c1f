//! Finds where a NaN or an infinity came from.

use stochgrad_tensor::{Error, ErrorKind, Float, Result};

use super::lower;
use crate::graph::{ByNode, Line, NodeId, element_name};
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

fn expect_finite(core: &Core, line: Line) -> Result<()> {
    let lowering = lower(core, 1, line)?;
    let seeds = &lowering.additions.seeds;
    let mut sources = seeds.iter().flat_map(|seed| [Some(seed.node), seed.weight]).flatten();
    if let Some(bad) = sources.find(|&node| !core.var(node).stored().is_finite()) {
        return Err(bad_value(&core.recording(), bad));
    }
    let routes = Routes::to_params(&core.recording(), &lowering.resolution.decisions);
    let adjoints = Adjoints::sweep(core, &routes, seeds, Keep::All)?;
    let any = |node, test: fn(f64) -> bool| adjoints.of(node).is_ok_and(|g| g.numbers().any(test));
    let recording = core.recording();
    let mut params = recording.model().params.iter().map(|&(_, node)| node);
    let Some(param) = params.find(|&node| any(node, |g| !g.is_finite())) else { return Ok(()) };
    // Follow the bad adjoints up from the parameter. The user of the last one made it.
    let mut culprit = param;
    ByNode::forward(param..recording.end(), |id, is_bad| {
        let inputs = recording.inputs(id);
        let feeds = routes.carried(&recording, id).iter().any(|&input| is_bad.of(inputs[input]));
        let is_singular =
            |&x: &NodeId| recording.value(x).numbers().any(|x| x == 0.0 || !x.is_finite());
        let is_spoiled = id == param || (feeds && any(id, |g| !g.is_finite()));
        if feeds
            && !is_spoiled
            && any(id, |g| g != 0.0)
            && (culprit == param || inputs.iter().any(is_singular))
        {
            culprit = id;
        }
        is_spoiled
    });
    let message = format!(
        "the derivative of {} is not finite here, which spoils the gradient of {}; expected finite slopes",
        recording.describe(culprit),
        recording.describe(param),
    );
    Err(Error::new(ErrorKind::Domain, message).on_line(recording.line(culprit)))
}

/// Follows a bad value back to the node that made it from good inputs.
fn bad_value(recording: &Recording, mut node: NodeId) -> Error {
    let bad_input = |node: NodeId| {
        let with = |test: fn(f64) -> bool| {
            recording.inputs(node).iter().find(|&&input| recording.value(input).numbers().any(test))
        };
        with(f64::is_nan).or_else(|| with(f64::is_infinite))
    };
    while let Some(&input) = bad_input(node) {
        node = input;
    }
    let value = recording.value(node);
    let element =
        element_name("value", &value, value.numbers().position(|x| !x.is_finite()).unwrap_or(0));
    let message = format!(
        "{}: {element}, the first that is not finite on the way to a cost; expected a finite number",
        recording.describe(node)
    );
    Error::new(ErrorKind::Domain, message).on_line(recording.line(node))
}
