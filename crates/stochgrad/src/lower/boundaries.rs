//! Boundary terms: what a path and a score both miss when a parameter moves a jump.
//!
//! A jump flips where its margin `g` is 0. With `z` a pivot, `q` its density and `z*` the root, it adds
//! `q(z*) (dg/dθ) / (dg/dz) (c⁺ - c⁻)`, where `c⁺` and `c⁻` are the costs just above and below `z*`.
//!
//! Several jumps may flip at one root, and each must get its own part of the change. So `c⁺` and `c⁻` are
//! both run just below the root, with the jumps before this one as they are above it, and for `c⁺` this
//! one too. Those parts add up to the whole.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::kernel::Shape;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::assign_credit;
use super::chosen::{Batch, Lottery, Numbered, grouped, in_double};
use super::faults::Faults;
use super::rerun::Rerun;
use super::roots::{Cell, NOT_SERVED, Roots, Search};
use crate::analysis::{Spans, jumps_at_random, live_sources, users};
use crate::dist::Instance;
use crate::graph::{Credit, Domain, Edge, Flags, Lowering, NodeId, Resolution, Role, Seed, SiteId};
use crate::tape::{Core, Fan, Recording, Rule, Users, Var};

/// A row with at most this many roots tries them all. Any other tries `CHOSEN` of them.
const FEW: usize = 4;
const CHOSEN: usize = 2;
/// The most elements that the pairs of an `argmax` may have.
const MOST_PAIRS: usize = 1 << 22;

/// The roots of one margin of one jump, in one site.
struct Boundary<'t> {
    jump: NodeId,
    /// The margin's place among those of the jump, and its shape.
    margin: usize,
    shape: Shape,
    roots: Roots<'t>,
}

pub(super) fn add_terms(core: &Core, lowering: &mut Lowering) -> Result<()> {
    if !lowering.resolution.has_moving_jump {
        return Ok(());
    }
    let Lowering { resolution, credit, additions, boundaries, boundary_copies, .. } = lowering;
    let jumps = moving_jumps(&core.recording(), resolution)?;
    assign_credit(core, credit, resolution.decisions.len());
    let users = users(&core.recording(), credit);
    in_double(core, || {
        let found = find_roots(core, &jumps, resolution)?;
        boundaries.extend(found.iter().map(|own| (own.jump, own.roots.site)));
        let shape =
            |own: &Boundary<'_>| Shape::from_slice(core.recording().batch_shape(own.roots.site));
        grouped(found, shape).iter().try_for_each(|group| {
            let line = core.recording().line(group[0].jump);
            core.on_line(line, || {
                seed_terms(
                    core,
                    (&users, credit),
                    resolution,
                    group,
                    (&mut additions.seeds, boundary_copies),
                )
            })
        })
    })
}

/// Each jump that a continuous draw can cross, with a parameter that moves it. One in the `log_prob` of a
/// closed site, or at the edge of its support, is an error.
fn moving_jumps(recording: &Recording, resolution: &Resolution) -> Result<Vec<(NodeId, NodeId)>> {
    let is_open = |site: SiteId| match resolution.decisions.get(site.index()) {
        Some(decision) => decision.open && !recording[site].forced,
        None => recording[site].auxiliary == Some(true),
    };
    let (sources, faults, mut jumps) =
        (live_sources(recording, is_open), Faults(recording), Vec::new());
    for &(site, end) in &resolution.moving_ends {
        if let Some(source) = sources.of(end) {
            return Err(faults.source_moves_support(source, site, &resolution.reach, 1));
        }
    }
    for id in NodeId::POISON.until(NodeId(resolution.reach.len() as u32)) {
        if !resolution.reach(id).matters() || resolution.false_edges.binary_search(&id).is_ok() {
            continue;
        }
        for (position, (input, _)) in
            recording.edges(id).enumerate().filter(|(_, (_, edge))| *edge == Edge::Jump)
        {
            let Some(source) = sources.of(input) else { continue };
            if recording.is_black_box(id, position) {
                return Err(faults.source_enters_black_box(source, id));
            } else if !jumps_at_random(recording, id, 1) {
                continue;
            } else if id >= recording.model_end() {
                return Err(faults.no_boundary_term(
                    source,
                    id,
                    "it lies in the `log_prob` of a scored site",
                ));
            }
            jumps.push((id, source));
            break;
        }
    }
    Ok(jumps)
}

/// The margins of a jump on the inputs `x`, if it has any. Each has the jump's shape, or for an `argmax` one
/// more axis, along which lie the pairs of its candidates.
fn margins<'t>(jump: Var<'t>, x: &[Var<'t>]) -> Option<SmallVec<[Var<'t>; 2]>> {
    let rule = jump.core.recording().rule(jump.id)?;
    if let Rule::Pointwise(op) = rule {
        return Some(
            op.margins?(x).into_iter().map(|margin| margin.broadcast(&jump.dims())).collect(),
        );
    }
    let Some(Fan::Winner(axis)) = rule.facts().fan else { return None };
    let (rank, count) = (x[0].rank(), x[0].dims()[axis]);
    if x[0].stored().len().saturating_mul(count) / 2 > MOST_PAIRS {
        return None;
    }
    let lines =
        x[0].permute(&(0..rank).filter(|&own| own != axis).chain([axis]).collect::<Shape>());
    let pairs = (1..count).map(|later| lines.slice(-1, later..=later) - lines.slice(-1, ..later));
    let pairs: Vec<_> = pairs.collect();
    Some(pairs.split_first().map(|(first, rest)| first.concat(-1, rest)).into_iter().collect())
}

/// Fails a run that shows a boundary which no root would find, or which two would.
fn expect_sharp<'t>(jump: Var<'t>, margins: &[Var<'t>]) {
    if matches!(jump.core.recording().rule(jump.id), Some(Rule::General(_))) {
        for pairs in margins {
            let name = "the gap between two candidates of `argmax`";
            pairs.equals(0.0).select(0.0, 1.0).require(NOT_SERVED, name, Domain::Positive);
        }
        return;
    }
    // Beyond the edge of a domain, as that of `sqrt`, a comparison is false, and that edge is a jump too.
    let owner = "a jump with a boundary term must stay inside the domain of each op beneath it";
    jump.inputs().iter().for_each(|x| _ = x.require(owner, "its input", Domain::Extended));
}

fn find_roots<'t>(
    core: &'t Core,
    jumps: &[(NodeId, NodeId)],
    resolution: &Resolution,
) -> Result<Vec<Boundary<'t>>> {
    let mut all = Vec::new();
    for &(jump, source) in jumps {
        let (y, line) = (core.var(jump), core.recording().line(jump));
        let Some(margins) = core.on_line(line, || margins(y, &y.inputs())) else {
            let why = "it is no comparison, `sign` or `argmax` of a few";
            return Err(Faults(&core.recording()).no_boundary_term(source, jump, why));
        };
        core.on_line(line, || expect_sharp(y, &margins));
        all.extend(
            margins.into_iter().enumerate().map(|(place, margin)| (jump, source, place, margin)),
        );
    }
    core.status()?;
    let (spans, mut found) =
        (Spans::new(&core.recording(), all.iter().map(|own| own.3.id))?, Vec::new());
    for (jump, source, place, margin) in all {
        let line = core.recording().line(jump);
        let roots = core.on_line(line, || Search::roots(margin, &spans, resolution));
        core.status()?;
        let roots = roots.map_err(|why: Error| match why.kind() {
            ErrorKind::Bias => {
                Faults(&core.recording()).no_boundary_term(source, jump, why.message())
            }
            _ => why,
        })?;
        found.extend(roots.into_iter().map(|roots| Boundary {
            jump,
            margin: place,
            shape: margin.dims(),
            roots,
        }));
    }
    Ok(found)
}

/// The elements of the jumps, and of their margins, numbered in the order of the tape.
struct Numbers<'t> {
    jumps: FxHashMap<NodeId, Numbered<'t>>,
    margins: Vec<(NodeId, usize, Numbered<'t>)>,
    /// By root.
    of_jump: Vec<usize>,
    of_margin: Vec<usize>,
}

impl<'t> Numbers<'t> {
    fn new(core: &'t Core, batch: &Batch<'_, 't>, group: &[Boundary<'t>]) -> Self {
        let (jumps, margins, of_jump, of_margin) = Default::default();
        let (mut numbers, mut next) = (Self { jumps, margins, of_jump, of_margin }, 0);
        for of_jump in group.chunk_by(|a, b| a.jump == b.jump) {
            let (jump, first) = (core.var(of_jump[0].jump), next);
            let mut jump_rows = vec![None; jump.stored().len()];
            next += jump_rows.len();
            for of_margin in of_jump.chunk_by(|a, b| a.margin == b.margin) {
                let Boundary { margin, shape, .. } = &of_margin[0];
                let mut rows = vec![None; shape.iter().product()];
                let pairs = rows.len() / jump_rows.len();
                for &Cell { margin, at, .. } in of_margin.iter().flat_map(|own| &own.roots.cells) {
                    rows[margin] = Some((next + margin, batch.row(at)));
                    jump_rows[margin / pairs] = Some((first + margin / pairs, batch.row(at)));
                    numbers.of_margin.push(next + margin);
                    numbers.of_jump.push(first + margin / pairs);
                }
                next += rows.len();
                numbers.margins.push((jump.id, *margin, batch.numbered(shape, |i| rows[i])));
            }
            numbers.jumps.insert(jump.id, batch.numbered(&jump.dims(), |i| jump_rows[i]));
        }
        numbers
    }
}

/// For boundaries whose sites have one shape.
fn seed_terms<'t>(
    core: &'t Core,
    known: (&Users, &Credit),
    resolution: &Resolution,
    group: &[Boundary<'t>],
    (seeds, copies): (&mut Vec<Seed>, &mut Vec<(NodeId, NodeId)>),
) -> Result<()> {
    let mut sites: Vec<SiteId> = group.iter().map(|own| own.roots.site).collect();
    sites.sort_unstable();
    sites.dedup();
    let batch = Batch::new(core, known, &sites)?;
    let roots = || {
        group.iter().flat_map(|own| own.roots.cells.iter().map(|cell| (own.roots.site, cell.at)))
    };
    let (lottery, numbers) = (
        Lottery::new(&batch, roots().map(|(_, at)| batch.row(at))),
        Numbers::new(core, &batch, group),
    );
    let table = |of: fn(&Roots<'t>) -> Var<'t>| {
        lottery
            .table(group.iter().map(|own| (of(&own.roots), own.roots.cells.len())))
            .stop_gradient()
    };
    let (values, clearances, weights) =
        (table(|own| own.value), table(|own| own.clearance), table(|own| own.weight));
    let pivots = lottery.numbers(roots().map(|(site, at)| batch.number(site, at)));
    let [jumps, margin_numbers] =
        [&numbers.of_jump, &numbers.of_margin].map(|all| lottery.numbers(all.iter().copied()));

    let reruns = if lottery.depth() <= FEW { FEW } else { CHOSEN };
    let may_rest = group.iter().any(|own| own.roots.may_rest);
    for ticket in lottery.tickets(weights, reruns, "(boundaries)")? {
        let (root, clearance, pivot, jump) =
            (ticket.of(values), ticket.of(clearances), ticket.of(pivots), ticket.of(jumps));
        let (high, low) = (root + clearance, root - clearance);
        let on_path = |value: Var<'t>| {
            move |site, own: &Numbered<'t>, mask| {
                along_path(core, resolution, site, mask, own.spread(value))
            }
        };
        let above = match may_rest {
            true => batch.rerun(pivot, on_path(high), |_, copy| copy)?,
            false => batch.rerun(pivot, |_, own, _| own.spread(high), |_, copy| copy)?,
        };
        let flipped = |last: Var<'t>| {
            let (above, jumps) = (&above, &numbers.jumps);
            move |node, copy| match jumps.get(&node) {
                Some(own) => own.numbers.le(own.spread(last)).select(above.of(node), copy),
                None => copy,
            }
        };
        let after = batch.rerun(pivot, |_, own, _| own.spread(low), flipped(jump))?;
        let before = batch.rerun(pivot, on_path(low), flipped(jump - 1.0))?;
        let [above_cost, after_cost, before_cost] =
            [&above, &after, &before].map(|run| batch.cost(|node| run.of(node)));
        // A jump may guard a domain, as `x > 0` does for `sqrt(x)`. Flipped below its root, it gives no
        // finite cost. It then takes the whole change, and any jump that flips with it takes none.
        let is_finite = |cost: Var<'t>| cost.abs().lt(f64::INFINITY);
        let change = is_finite(after_cost).select(after_cost, above_cost) - before_cost;
        let is_skipped = is_finite(above_cost) * (1.0 - is_finite(before_cost));
        let term = (ticket.of(weights) * ticket.factor).times(is_skipped.select(0.0, change));
        copies.extend(before.pairs().chain(above.pairs().filter(|_| may_rest)));
        let chosen = ticket.of(margin_numbers);
        for (jump, place, elements) in &numbers.margins {
            let margin = |run: &Rerun<'_, 't>| {
                let x: SmallVec<[Var<'t>; 3]> =
                    core.var(*jump).inputs().iter().map(|x| run.of(x.id)).collect();
                margins(core.var(*jump), &x)
                    .map_or(core.var(NodeId::POISON), |margins| margins[*place])
            };
            let mut seed = |margin: Var<'t>, weight: Var<'t>| {
                seeds.push(Seed {
                    node: margin.id,
                    weight: Some(weight.id),
                    role: Role::Boundary(*jump),
                });
            };
            let (below, weight) =
                (margin(&before), elements.mask(chosen).select(elements.spread(term), 0.0));
            if may_rest {
                // Where the margin rests at 0 below the root, only the side above shows how the root moves.
                seed(below, below.select(weight, 0.0));
                seed(margin(&above), below.select(0.0, weight));
            } else {
                seed(below, weight);
            }
        }
    }
    core.status()
}

/// The `value` for the elements of a site in this `mask`, with the path that runs through it if the gate is open.
fn along_path<'t>(
    core: &'t Core,
    resolution: &Resolution,
    site: SiteId,
    mask: Var<'t>,
    value: Var<'t>,
) -> Var<'t> {
    let gate = core.var(core.recording()[site].gate);
    if !resolution.decisions[site.index()].open || !gate.flags().has(Flags::LIVE) {
        return value;
    }
    match Instance::of_site(core, site).path_at_gate(mask.select(value, gate).stop_gradient()) {
        Ok(Some(path)) => value + path.centered(),
        Ok(None) => {
            let error = Faults(&core.recording()).no_path_through_root(site);
            core.fail(error)
        }
        Err(error) => core.fail(error),
    }
}
