//! What the user should know of an estimate: the choices that may bias it, and those that did nothing.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::faults::Faults;
use crate::graph::{Doubt, Edge, Flags, Line, Lowering, Mark, NodeId, Reason, SiteId};
use crate::sweep::{Label, LabelKind};
use crate::tape::{Core, Recording};

/// Each choice of the user's that may bias the estimate, once for each name.
pub(crate) fn labels(recording: &Recording, lowering: &Lowering) -> Vec<Label> {
    let mut labels = Vec::new();
    if lowering.resolution.reach.is_empty() {
        return labels;
    }
    for (name, node) in recording.model().named_params() {
        if let Some(cut) = lowering.resolution.reach(node).node(Mark::Cut) {
            labels.push(Label::new(LabelKind::Cut, name.clone(), recording.line(cut)));
        }
    }
    let mut seen = FxHashSet::default();
    for site in recording.model().sites.iter().take_while(|_| recording.model().has_extras) {
        let is_biased = !site.forced && site.auxiliary.is_none() && site.estimator.is_biased;
        let kinds = [
            (LabelKind::Biased, is_biased),
            (LabelKind::Forced, site.forced),
            (LabelKind::Fixed, site.fixed.is_some()),
        ];
        for (kind, _) in
            kinds.into_iter().filter(|&(kind, holds)| holds && seen.insert((kind, site.name)))
        {
            let name = recording.model().names[site.name].text.clone();
            labels.push(Label { kind, name, estimator: site.estimator.name(), line: site.line });
        }
    }
    for &(doubt, node) in &lowering.doubts {
        let (op, line) = (
            recording.rule(node).map_or("".into(), |rule| rule.name().into()),
            recording.line(node),
        );
        labels.push(match doubt {
            Doubt::Kink => Label::new(LabelKind::Kink, op, line),
            Doubt::Pole => Label::new(LabelKind::Pole, op, line),
            Doubt::Singular => Label::new(LabelKind::Singular, op, line),
            Doubt::Jump => {
                Label::new(LabelKind::Backprop, Faults(recording).jump(node).into(), line)
            }
            Doubt::Gate => Label::new(
                LabelKind::Backprop,
                format!("the draw of {}", recording.describe(node)).into(),
                line,
            ),
            Doubt::Read(read) => Label::new(
                LabelKind::Backprop,
                "this read".into(),
                recording.model().reads[read as usize].line,
            ),
        });
    }
    labels
}

/// The label for a run in which a value has crossed an edge that was taken for no jump.
pub(crate) fn crossed_edge(recording: &Recording, lowering: &Lowering) -> Option<Label> {
    let edges = &lowering.resolution.false_edges;
    let is_crossed =
        |edge: &&NodeId| recording.value(**edge).numbers().any(|outside| outside != 0.0);
    edges
        .iter()
        .find(is_crossed)
        .map(|&edge| Label::new(LabelKind::Edge, "log_prob".into(), recording.line(edge)))
}

/// The sites that move with a parameter, and that `Auto` scores for a jump: each name once, with its line.
#[inline]
pub(crate) fn scored_paths(recording: &Recording, lowering: &Lowering) -> Vec<(Arc<str>, Line)> {
    if !recording.has_edge(Edge::Jump) && lowering.order == 1 {
        return Vec::new();
    }
    let (model, mut seen) = (recording.model(), FxHashSet::default());
    let scored =
        model.sites.iter().zip(&lowering.resolution.decisions).filter_map(|(site, decision)| {
            let Reason::Jump(jump) = decision.reason else { return None };
            let is_told = recording.flags(site.gate).has(Flags::LIVE) && seen.insert(site.name);
            is_told.then(|| (model.names[site.name].text.clone(), recording.line(jump)))
        });
    scored.collect()
}

/// Each choice of the user's that had no effect, once for each name.
pub(crate) fn notes(core: &Core, lowering: &Lowering) -> Vec<String> {
    let (recording, mut notes) = (core.recording(), Vec::new());
    for (name, controls) in core.controls().iter() {
        let draws = recording.model().names.find(name).map_or(0, |name| name.draws as usize);
        if draws == 0 {
            notes.push(format!("the controls name a site `{name}`, which this run did not draw"));
        } else if let Some(fixed) = controls.last_fixed().filter(|&fixed| fixed >= draws) {
            notes.push(format!(
                "the controls fix draw {fixed} of site `{name}`, counting from 0, and this run made {draws}"
            ));
        }
    }
    if !recording.model().has_extras {
        return notes;
    }
    let (used, mut seen) = (&lowering.additions.baselines, FxHashSet::default());
    for (index, (site, decision)) in
        recording.model().sites.iter().zip(&lowering.resolution.decisions).enumerate()
    {
        let id = SiteId(index as u32);
        let is_subtracted = |node| used.binary_search(&(id, node)).is_ok();
        let (what, line) = match recording.model().baselines.get(&id) {
            Some(given) if !is_subtracted(given.node) => ("this baseline", given.line),
            _ if site.total_credit && !decision.scored => ("`total_credit`", site.line),
            _ => continue,
        };
        if seen.insert(site.name) {
            let why = match (decision.open, decision.scored) {
                (true, _) => "is pathwise, and has no score term".into(),
                (_, true) => {
                    format!("uses {}, which has a baseline of its own", site.estimator.name())
                }
                _ => format!("uses {}, which replaces the score term", site.estimator.name()),
            };
            let site = Faults(&recording).site(id);
            notes.push(format!("{line}: {what} has no effect, since {site} {why}"));
        }
    }
    notes
}
