//! A tape as text: its nodes, and what each pass of lowering makes of them.

use std::ops::Range;

use stochgrad_tensor::{Float, Result};

use super::explain::{estimator_name, reason};
use crate::graph::{Alias, Factor, Flags, Kind, Lowering, NodeId, Role, Seed, SiteId};
use crate::lower::{lower, passes};
use crate::tape::{Recording, SiteRecord, Tape};

impl<T: Float> Tape<T> {
    /// The model's nodes as text, one a line, and then its reads and costs. Like
    /// [`Var::peek`](crate::Var::peek) it is no read. The text is for people, and may change.
    pub fn dump(&self) -> String {
        let recording = self.core.recording();
        let model = recording.model();
        let reads = model.reads.iter().map(|read| format!("read {}\n", read.node));
        let costs = model.costs.iter().map(|cost| format!("cost {}\n", cost.node));
        let error = recording.status().err().map(|error| format!("error: {error}\n"));
        nodes(&recording, NodeId(1)..recording.model_end())
            .chain(reads)
            .chain(costs)
            .chain(error)
            .collect()
    }

    /// What lowering for this `order` finds, and then what each of its passes adds, as text. It seals the
    /// tape.
    #[track_caller]
    pub fn dump_lowering(&self, order: usize) -> Result<String> {
        let lowering = lower(&self.core, order, self.core.line())?;
        let (recording, mut text) = (self.core.recording(), String::new());
        let mut section = |title: &str, body: String| {
            if !body.is_empty() {
                text += &format!("== {title}\n{body}");
            }
        };
        section("reach", reach(&recording, &lowering));
        section("decisions", decisions(&recording, &lowering));
        section("terms", terms(&recording, &lowering));
        for ((name, _), pair) in passes(&self.core).iter().zip(lowering.progress.windows(2)) {
            let ((start, first), (end, last)) = (pair[0], pair[1]);
            let seeds =
                lowering.additions.seeds[first..last].iter().map(|found| seed(&recording, found));
            section(&format!("pass: {name}"), nodes(&recording, start..end).chain(seeds).collect());
        }
        Ok(text)
    }
}

fn nodes(recording: &Recording, ids: Range<NodeId>) -> impl Iterator<Item = String> {
    ids.start.until(ids.end).map(|id| {
        let inputs: String = recording.inputs(id).iter().map(|input| format!(" {input}")).collect();
        let value = match recording.number(id) {
            Some(x) if x.abs() < 1e6 => format!("{x:.4}"),
            Some(x) => format!("{x:.2e}"),
            None => format!("{:?}", recording.shape(id)),
        };
        let flags = [(Flags::LIVE, " live"), (Flags::RANDOM, " random")].into_iter();
        let flags: String =
            flags.filter(|&(flag, _)| recording.flags(id).has(flag)).map(|flag| flag.1).collect();
        format!("{:<32} {value:>9}{flags}\n", format!("{id} = {}{inputs}", name(recording, id)))
    })
}

fn name(recording: &Recording, id: NodeId) -> String {
    let model = recording.model();
    match recording.kind(id) {
        Kind::Constant => "constant".into(),
        Kind::Param(name) => format!("param {:?}", model.names[name].text),
        Kind::Input(name) => format!("input {:?}", model.names[name].text),
        Kind::Average(site) => format!("moving_average {:?}", model.site_name(site)),
        Kind::Sample(site) => format!("sample {:?}", model.site_name(site)),
        Kind::Noise { is_normal, .. } => {
            if is_normal { "normal_noise" } else { "uniform_noise" }.into()
        }
        Kind::Sampler(_) => "sampler".into(),
        Kind::Alias(Alias::Stop) => "stop_gradient".into(),
        Kind::Alias(alias) => format!("{alias:?}").to_lowercase(),
        Kind::Shortcut(op) => format!("exact_{}", op.get().name),
        Kind::Pointwise(_) | Kind::Op(_) => {
            recording.rule(id).map_or("".into(), |op| op.name().escape_debug().to_string())
        }
    }
}

/// What lies downstream of each parameter and each gate.
fn reach(recording: &Recording, lowering: &Lowering) -> String {
    let model = recording.model();
    let sources =
        model.params.iter().map(|&(_, node)| node).chain(model.sites.iter().map(|site| site.gate));
    let line = |id: NodeId| format!("{id} reaches {}\n", lowering.resolution.reach(id));
    sources.filter(|&id| lowering.resolution.reach(id).matters()).map(line).collect()
}

fn decisions(recording: &Recording, lowering: &Lowering) -> String {
    let sites = recording.model().sites.iter().zip(&lowering.resolution.decisions);
    let line = |(site, decision): (&SiteRecord, _)| {
        format!(
            "{} is {}: {}\n",
            site.gate,
            estimator_name(site, decision),
            reason(recording, decision)
        )
    };
    sites.filter(|(site, _)| site.auxiliary.is_none()).map(line).collect()
}

fn terms(recording: &Recording, Lowering { credit, .. }: &Lowering) -> String {
    let lines = credit.terms.iter().map(|term| {
        let gate = |class, place| recording[credit.classes.member(class, place)].gate;
        let runs = credit.set(term.sites).runs().map(|run| match run.end - run.start {
            1 => format!(" {}", gate(run.class, run.start)),
            _ => format!(" {}..={}", gate(run.class, run.start), gate(run.class, run.end - 1)),
        });
        let factor = match term.factor {
            Factor::Number(x) => x.to_string(),
            Factor::Node(node) => node.to_string(),
        };
        format!(
            "{factor} * {} depends on the sites [{}]\n",
            term.node,
            runs.collect::<String>().trim()
        )
    });
    lines.collect()
}

fn seed(recording: &Recording, &Seed { node, weight, role }: &Seed) -> String {
    let gate = |site: SiteId| recording[site].gate;
    let role = match role {
        Role::Cost => "a cost".into(),
        Role::Score(site) => format!("the score of {}", gate(site)),
        Role::Correction(Some(site)) => format!("a correction for {}", gate(site)),
        Role::Boundary(jump) => format!("the boundary term of {jump}"),
        Role::Correction(None) => "a correction".into(),
    };
    format!(
        "seed {node} with {}, as {role}\n",
        weight.map_or("1".into(), |weight| weight.to_string())
    )
}
