//! What the user should know of an estimate: the choices that may bias it, and those that did nothing.

use rustc_hash::FxHashSet;

use super::faults::Faults;
use super::place;
use crate::graph::{Lowering, Mark, SiteId};
use crate::sweep::{Label, LabelKind};
use crate::tape::{Bias, Core, Recording};

/// Each choice of the user's that may bias the estimate, once for each name.
pub(crate) fn labels(recording: &Recording, lowering: &Lowering) -> Vec<Label> {
    let mut labels = Vec::new();
    if lowering.resolution.reach.is_empty() {
        return labels;
    }
    for &(name, node) in &recording.params {
        if let Some(cut) = lowering.resolution.reach(node).node(Mark::Cut) {
            let name = recording.names[name].text.clone();
            labels.push(Label::new(LabelKind::Cut, name, recording[cut].line));
        }
    }
    let mut seen = FxHashSet::default();
    for site in &recording.sites {
        let is_biased =
            !site.forced && site.auxiliary.is_none() && site.estimator.bias() == Bias::Biased;
        let kinds = [
            (LabelKind::Biased, is_biased),
            (LabelKind::Forced, site.forced),
            (LabelKind::Fixed, site.fixed.is_some()),
        ];
        for (kind, _) in
            kinds.into_iter().filter(|&(kind, holds)| holds && seen.insert((kind, site.name)))
        {
            let name = recording.names[site.name].text.clone();
            labels.push(Label { kind, name, estimator: site.estimator.name(), line: site.line });
        }
    }
    for kink in lowering.kinks.iter().map(|&kink| &recording[kink]) {
        let name = kink.rule().map_or("", |rule| rule.name());
        labels.push(Label::new(LabelKind::Kink, name.into(), kink.line));
    }
    labels
}

/// Each choice of the user's that had no effect, once for each name.
pub(crate) fn notes(core: &Core, lowering: &Lowering) -> Vec<String> {
    let (recording, mut notes) = (core.recording(), Vec::new());
    for (name, controls) in core.controls.iter() {
        let draws = recording.names.find(name).map_or(0, |name| name.draws as usize);
        if draws == 0 {
            notes.push(format!("the controls name a site `{name}`, which this run did not draw"));
        } else if let Some(fixed) = controls.last_fixed().filter(|&fixed| fixed >= draws) {
            notes.push(format!(
                "the controls fix draw {fixed} of site `{name}`, counting from 0, and this run made {draws}"
            ));
        }
    }
    let (used, mut seen) = (&lowering.additions.baselines, FxHashSet::default());
    for (index, (site, decision)) in
        recording.sites.iter().zip(&lowering.resolution.decisions).enumerate()
    {
        let id = SiteId::new(index);
        let is_subtracted = |node| used.binary_search(&(id, node)).is_ok();
        let (what, line) = match &site.baseline {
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
            notes.push(format!("{}: {what} has no effect, since {site} {why}", place(line)));
        }
    }
    notes
}
