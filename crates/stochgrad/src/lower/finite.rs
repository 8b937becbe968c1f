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
    let holds = |node, bad: f64| {
        recording.value(node).numbers().any(|x| x == bad || (x.is_nan() && bad.is_nan()))
    };
    // An input may hold what the node has masked, so one with the node's own fault comes first.
    let bad_input = |node: NodeId| {
        let kinds = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let own = kinds.into_iter().find(|&bad| holds(node, bad));
        let with = |bad| recording.inputs(node).iter().find(|&&input| holds(input, bad));
        own.into_iter().chain(kinds.into_iter().rev()).find_map(with)
    };
    let has_no_mass = |node| {
        recording.model().edges.binary_search(&node).is_ok()
            && holds(node, f64::NEG_INFINITY)
            && !holds(node, f64::NAN)
    };
    while let Some(&input) = bad_input(node).filter(|_| !has_no_mass(node)) {
        node = input;
    }
    let value = recording.value(node);
    let element =
        element_name("value", &value, value.numbers().position(|x| !x.is_finite()).unwrap_or(0));
    let message = match has_no_mass(node) {
        true => format!(
            "`log_prob`: {element}, on the way to a cost; expected a value to which the distribution gives some mass"
        ),
        false => format!(
            "{}: {element}, the first that is not finite on the way to a cost; expected a finite number",
            recording.describe(node)
        ),
    };
    Error::new(ErrorKind::Domain, message).on_line(recording.line(node))
}
