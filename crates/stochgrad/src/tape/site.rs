//! How a site is put on the tape: step by step in general, and in one go if it is a common scalar.

use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::recording::Phase;
use super::{
    Author, Chosen, Core, Distribution, Draw, Family, Gate, GivenBaseline, Operand, PathOrder,
    PointwiseOp, Recording, SiteRecord, Var,
};
use crate::graph::{
    Flags, Kind, Line, Name, NodeId, Parameter, Shared, SiteId, Smoothness, with_room,
};

/// A family whose draw is one elementwise op of plain noise and its parameters. Its support is fixed, and
/// its formulas run in the tape's precision.
pub(crate) struct ScalarForm {
    pub family: &'static dyn Distribution,
    pub parameters: &'static [Parameter],
    /// Whether the noise is normal and the draw a path. Otherwise they are uniform and discrete.
    pub is_normal: bool,
    /// Of the noise, and then the parameters.
    pub draw: &'static PointwiseOp,
    /// Of the draw, and then the parameters. It is worth 0, and has the derivatives of `log_prob`.
    pub score: &'static PointwiseOp,
    /// [`Core::scalar_site`], compiled for this form.
    pub record: fn(&Core, ScalarRequest<'_>) -> Option<NodeId>,
}

pub(crate) struct ScalarRequest<'a> {
    pub name: &'a str,
    pub operands: &'a [Operand<'a>; 2],
    pub estimator: &'a Chosen,
    /// Where the distribution was made, and where it is drawn.
    pub locations: [&'static Location<'static>; 2],
}

impl Recording {
    /// Whether [`Core::scalar_score`] made a node, whose value then says nothing of its slopes.
    pub fn is_scalar_score(&self, id: NodeId) -> bool {
        let Some(Kind::Sample(site)) = self.inputs(id).first().map(|&draw| self.kind(draw)) else {
            return false;
        };
        self[site].scalar.is_some_and(|(form, _)| self.kind(id) == Kind::Pointwise(form.score.id()))
    }

    /// The flags of a gate with these inputs, but for its precision.
    #[inline(always)]
    fn gate_flags(&self, inputs: &[NodeId], path: PathOrder, is_continuous: bool) -> Flags {
        // The noise beneath a discrete draw is continuous, but nothing downstream can tell.
        let live = self.flags(inputs[0]) & Flags::LIVE.when(path != PathOrder::None);
        live | Flags::RANDOM | Flags::CONTINUOUS.when(is_continuous)
    }
}

impl Core {
    /// Starts a site. [`Self::gate`] ends it, once its draw is on the tape.
    pub fn open_site(&self, name: &str, family: Family, estimator: Chosen, line: Line) -> SiteId {
        let recording = &mut *self.recording_mut();
        recording.model.has_extras |= !(estimator.is_plain && self.controls.is_empty());
        let (name, start) = (recording.model.names.count_draw(name), recording.end());
        let reads_before = recording.model.reads.len() as u32;
        recording.model.sites.push(SiteRecord::new(
            name,
            family,
            estimator,
            line,
            start,
            reads_before,
        ));
        SiteId(recording.model.sites.len() as u32 - 1)
    }

    /// Fills in the record of a site that is being drawn.
    pub fn edit_site(&self, site: SiteId, edit: impl FnOnce(&mut SiteRecord)) {
        edit(&mut self.recording_mut().model.sites[site.index()]);
    }

    /// The gate of `site`, over its `draw`.
    pub fn gate(
        &self,
        site: SiteId,
        draw: Draw<'_>,
        p: &[Var<'_>],
        is_continuous: bool,
    ) -> Var<'_> {
        let mut inputs = SmallVec::<[NodeId; 4]>::new();
        [draw.var].iter().chain(p).for_each(|input| inputs.push(input.id));
        let (recording, precision) = (&mut *self.recording_mut(), self.scope().precision);
        let flags = recording.gate_flags(&inputs, draw.order, is_continuous) | Flags::of(precision);
        let value = recording.value(inputs[0]);
        let gate = recording.push_value(Kind::Sample(site), &inputs, value, flags, self.line());
        let site = &mut recording.model.sites[site.index()];
        (site.gate, site.path) = (gate, draw.order);
        site.auxiliary = site.auxiliary.map(|open| open && draw.order != PathOrder::None);
        self.var(gate)
    }

    /// Records a whole site of `N - 1` parameters: its noise, its draw and its gate. These are the nodes
    /// that the general road would record. If anything is unusual or wrong it records nothing, and
    /// leaves that road to deal with it.
    #[inline(always)]
    pub fn scalar_site<const N: usize>(
        &self,
        form: &'static ScalarForm,
        smoothness: &[Smoothness],
        value: impl Fn([f64; N]) -> f64,
        request: ScalarRequest<'_>,
    ) -> Option<NodeId> {
        let ScalarRequest { name, operands, estimator, locations: [made, drawn] } = request;
        let (recording, scope) = (&mut *self.recording_mut(), self.scope());
        let is_model = scope.author == Author::Model && scope.line.is_none_or(Line::is_foreign);
        let is_usual = self.controls.is_empty() && estimator.gate != Gate::Relaxed && is_model;
        if !is_usual || !matches!(recording.phase, Phase::Open) || !recording.has_room(N + 2) {
            return None;
        }
        // The noise comes first, so that it is made while the parameters are still being computed.
        let (mut x, mut inputs) = ([0.0; N], [NodeId::POISON; N]);
        let name = recording.model.names.intern(name);
        let Name { key, draws: occurrence, .. } = recording.model.names[name];
        let key = key.child(occurrence.into()).child(0);
        let mut rng = self.replicate_key.join(key).stream(0, false);
        let noise = if form.is_normal { rng.normal() } else { rng.uniform_in(scope.precision) };
        x[0] = scope.precision.round(noise);
        for i in 1..N {
            x[i] = match operands[i - 1].as_var() {
                Some(p) if std::ptr::eq(p.core, self) => recording.number(p.id)?,
                Some(_) => return None,
                None => scope.precision.round(operands[i - 1].as_literal()?),
            };
            form.parameters[i - 1].allows(x[i]).then_some(())?;
        }
        recording.model.has_extras |= !estimator.is_plain;
        let (own, line) = (Flags::of(scope.precision), scope.line.unwrap_or(drawn.into()));
        for i in 1..N {
            let flags = own | recording.after_reads;
            let literal = || {
                recording.append(
                    Kind::Constant,
                    &[],
                    x[i],
                    flags,
                    scope.line.unwrap_or(made.into()),
                )
            };
            inputs[i] = operands[i - 1].as_var().map_or_else(literal, |p| p.id);
        }
        let (name, start) = ((name, occurrence), recording.end());
        recording.model.names[name.0].draws += 1;
        let noise = Kind::Noise { key, is_normal: form.is_normal, mirrored: false };
        inputs[0] = recording.append(noise, &[], x[0], own | Flags::CONTINUOUS, line);

        let (flags, draw) =
            (own | recording.inherit(inputs, smoothness), scope.precision.round(value(x)));
        inputs[0] = recording.append(Kind::Pointwise(form.draw.id()), &inputs, draw, flags, line);

        let path = if form.is_normal { PathOrder::Any } else { PathOrder::None };
        let flags = own | recording.gate_flags(&inputs, path, form.is_normal);
        let (site, reads) =
            (SiteId(recording.model.sites.len() as u32), recording.model.reads.len() as u32);
        let gate = recording.append(Kind::Sample(site), &inputs, draw, flags, line);
        let family = Family { rule: Shared::Static(form.family), transforms: Default::default() };
        let (site, scalar) = (
            SiteRecord::new(name, family, estimator.clone(), line, start, reads),
            Some((form, made)),
        );
        with_room(&mut recording.model.sites).push(SiteRecord {
            gate,
            draw: gate,
            path,
            scalar,
            ..site
        });
        Some(gate)
    }

    /// A node with the derivatives of the site's `log_prob` at its draw, if it is a scalar site.
    #[inline(always)]
    pub fn scalar_score(&self, site: SiteId) -> Option<NodeId> {
        let recording = &mut *self.recording_mut();
        let SiteRecord { gate, line, scalar, .. } = recording[site];
        let (op, p) = (scalar?.0.score, recording.inputs(gate));
        let inputs = [gate, p[1], p[p.len() - 1]];
        let live = (recording.flags(inputs[1]) | recording.flags(inputs[2])) & Flags::LIVE;
        let (kind, flags) = (Kind::Pointwise(op.id()), recording.flags(gate) | live);
        Some(match p.len() {
            2 => recording.push_number(kind, &inputs[..2], 0.0, flags, line),
            _ => recording.push_number(kind, &inputs, 0.0, flags, line),
        })
    }

    /// Attaches a baseline to the site that gave `draw`.
    pub fn set_baseline(
        &self,
        draw: NodeId,
        node: NodeId,
        network: Option<Arc<str>>,
        line: Line,
    ) -> Result<()> {
        let recording = &mut *self.recording_mut();
        recording.expect_open("a baseline", line)?;
        let message = match recording.model.site_of_draw(draw) {
            Some(site) if !recording[site].has_baseline => {
                let reads_before = recording.model.reads.len() as u32;
                let baseline = GivenBaseline { node, line, reads_before, network };
                recording.model.baselines.insert(site, baseline);
                recording.model.sites[site.index()].has_baseline = true;
                recording.model.has_extras = true;
                return Ok(());
            }
            Some(site) => {
                let name = recording.model.site_name(site);
                format!("a second baseline for site `{name}`; expected one")
            }
            None => {
                let draw = recording.describe(draw);
                format!("a baseline for {draw}; expected the `Var` that `sample` returned")
            }
        };
        Err(Error::new(ErrorKind::Usage, message).on_line(line))
    }
}
