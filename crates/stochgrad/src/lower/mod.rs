//! What becomes of `Sample` nodes. Lowering runs when a gradient is asked for, since only then is
//! everything downstream of each site known.
//!
//! 1. `resolve` opens or closes each gate, or refuses the model.
//! 2. `terms` and `credit` find which sites can change which pieces of which costs.
//! 3. `score` weighs each closed site's score by what is credited to it; `corrections` runs the
//!    estimators, which may ask `what_if`; `bound` adds DReG and VIMCO.
//! 4. `backward` sweeps from the seeds that these leave, and `surrogate` builds the same estimate as a
//!    node that can be differentiated to any order.

mod backward;
mod bound;
mod corrections;
mod cover;
mod credit;
mod draws;
mod explain;
mod faults;
mod finite;
mod flow;
mod grad;
mod hessian;
mod isolate;
mod kinks;
mod labels;
mod layout;
mod marginal;
mod resolve;
mod score;
mod surrogate;
mod terms;
mod what_if;

use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Result};

pub use draws::DrawRecord;
pub use explain::{CreditedTerm, Explanation, SiteExplanation};
pub use flow::{FlowKind, FlowNode};
pub use isolate::IsolatedOp;
pub use marginal::Marginal;
pub use what_if::Outcome;

pub(crate) use backward::Network;
pub(crate) use corrections::belongs;
pub(crate) use labels::{labels, notes};

use crate::graph::{Additions, Credit, Line, Lowering, NodeId, Seed};
use crate::tape::{Core, Recording};

/// Seals the tape and lowers it, for derivatives up to `order`.
pub(crate) fn lower(core: &Core, order: usize, line: Line) -> Result<Arc<Lowering>> {
    {
        let recording = &mut *core.recording_mut();
        recording.status()?;
        if let Some(known) = recording.lowerings.iter().find(|lowering| lowering.order == order) {
            return Ok(known.clone());
        }
        if order == 0 {
            return Err(Error::new(
                ErrorKind::Usage,
                "a surrogate of order 0; expected at least 1",
            )
            .at(line));
        }
        let end = recording.end();
        recording.sealed.get_or_insert((line, end));
    }
    let lowering = core.internally(line, || {
        let resolution = resolve::resolve(core, order)?;
        let mut seeds: Vec<Seed> = {
            let recording = core.recording();
            let mut seeds = Vec::with_capacity(recording.costs.len() + recording.sites.len());
            seeds.extend(recording.costs.iter().map(|cost| Seed {
                node: cost.node,
                weight: None,
                site: None,
            }));
            seeds
        };
        let (mut credit, mut additions) = (Credit::default(), Additions::default());
        let weighed = score::sites_to_weigh(&core.recording(), &resolution);
        if !weighed.is_empty() || !core.recording().bounds.is_empty() {
            credit = credit::assign(core, resolution.decisions.len());
            let credited = score::credited_costs(core, &credit, &weighed);
            additions = corrections::collect(core, order, &resolution, &credit, &credited)?;
            bound::correct(core, order, &resolution, &credit, &mut additions.corrections)?;
            seeds.extend(score::seeds(core, &resolution, &credited, &additions));
            seeds.extend(&additions.corrections);
        }
        let kinks = if order > 1 { kinks::find(core, &resolution)? } else { Vec::new() };
        core.status()?;
        Ok::<_, Error>(Arc::new(Lowering { order, resolution, credit, additions, seeds, kinks }))
    })?;
    core.recording_mut().lowerings.push(lowering.clone());
    Ok(lowering)
}

impl Recording {
    /// Where the model's own nodes end, and those of lowering begin.
    pub(crate) fn model_end(&self) -> NodeId {
        self.sealed.map_or(self.end(), |(_, end)| end)
    }
}

/// `file:line`, for a line that an error mentions besides its own.
fn place(line: Line) -> String {
    format!("{}:{}", line.file(), line.line())
}
