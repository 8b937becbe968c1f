//! The end of a route: a draw that can be replaced, and its density at the root.

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::{Cell, Roots, Route, Search};
use crate::dist::Instance;
use crate::graph::{Mark, Precision, SiteId};
use crate::lower::chosen::{constant, take};
use crate::lower::faults::Faults;
use crate::tape::{Inner, Var};

/// The two sides of a root lie this many times its rounding error away.
const CLEARANCE: f64 = 32.0;
/// A root whose log-density is this far below that of the draw adds nothing, and may overflow.
const REMOTE: f64 = 60.0;

impl<'t> Search<'_, 't> {
    pub(super) fn arrive(&mut self, site: SiteId, route: Route<'t>) -> Result<()> {
        let (core, elements, whole) =
            (self.core, route.elements(), Instance::of_site(self.core, site));
        let gate = core.var(core.recording()[site].gate);
        self.expect_pivot(site, &whole, &route)?;
        let (q, drawn, root) = (whole.at_elements(&elements), take(gate, &elements), route.target);
        let spacing =
            if core.precision == Precision::Double { f64::EPSILON } else { f32::EPSILON.into() };
        let clearance = CLEARANCE * spacing * (route.error + root.abs() + drawn.abs());
        let support = q.support();
        let is_inside = |u: Var<'t>| {
            let x = q.chain().to_draw(u);
            x.ge(support.low) * x.le(support.high)
        };
        let is_possible =
            clearance.lt(f64::INFINITY) * is_inside(root - clearance) * is_inside(root + clearance);
        let [at_root, at_draw] =
            [is_possible.select(root, drawn), drawn].map(|u| q.density_at_gate(u));
        let weight = route.share.times(at_root.exp() / route.slope);
        let is_root = is_possible
            * at_root.gt(at_draw - REMOTE)
            * weight.abs().lt(f64::INFINITY)
            * weight.abs().gt(0.0);
        let (value, clearance, weight) = (
            is_root.select(root, drawn),
            is_root.select(clearance, 0.0),
            is_root.select(weight, 0.0),
        );
        self.roots.push(Roots {
            site,
            cells: route.cells,
            value,
            clearance,
            weight,
            may_rest: route.may_rest,
        });
        core.status()
    }

    fn expect_pivot(&self, site: SiteId, instance: &Instance<'t>, route: &Route<'t>) -> Result<()> {
        let recording = self.core.recording();
        let record = &recording[site];
        let is_free = |cell: &Cell| cell.free.holds(self.spans.number(site, cell.at));
        let why = if let Some(read) = self.resolution.reach(record.gate).get(Mark::Seen) {
            let line = recording.model().reads[read as usize].line;
            format!(
                "is read at {line}, and the tape cannot run Rust code again: branch with `select` there"
            )
        } else if instance.shape.len() > instance.batch_rank {
            "is a vector whose elements are not independent: write it in ops, from `iid` draws"
                .into()
        } else if record.forced || record.auxiliary.is_some() || record.estimator.is_biased {
            "is forced or relaxed".into()
        } else if record.inner == Inner::Followed {
            "has been followed by an inner gradient".into()
        } else if !route.cells.iter().all(is_free) {
            "reaches the margin by more than one route".into()
        } else {
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::Bias,
            format!("the draw of {} {why}", Faults(&recording).site(site)),
        ))
    }
}

impl<'t> Instance<'t> {
    /// The distribution of these elements of its batch, laid out as [`take`] does.
    fn at_elements(&self, elements: &[usize]) -> Self {
        let shape: &[usize] = if elements.len() == 1 { &[] } else { &[elements.len()] };
        let part = |(index, &p): (usize, &Var<'t>)| {
            let dims = p.dims();
            let event = &dims[dims.len().saturating_sub(self.family.event_rank_of(index))..];
            match (dims.len() == event.len(), event) {
                (true, _) => p,
                (_, []) => take(p.broadcast(&self.shape), elements),
                _ => {
                    let rows = p.broadcast(&[&self.shape, event].concat());
                    let rows = rows.reshape(&[&[self.shape.iter().product()], event].concat());
                    rows.gather(0, constant(self.core, shape, |i| elements[i] as f64))
                }
            }
        };
        let parameters = self.parameters.iter().enumerate().map(part).collect();
        Self { parameters, shape: shape.into(), batch_rank: shape.len(), ..self.clone() }
    }
}
