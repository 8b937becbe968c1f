//! The two views of a folded tape: as written, and as lowered.

use super::block::{Block, Role};
use super::fold::{Folded, Link, Ops};
use super::scene::{Card, GREY, INK, Look, PURPLE, Route, Scene, Strand, Text, Wire};
use crate::text::{number, shorten, wrap};

/// The widest line on a card, in pixels.
const ROOM: f64 = 170.0;

pub(super) fn as_written(folded: &Folded) -> Scene {
    let wire = |(&(source, target), link): (&(usize, usize), &Link)| {
        let label = link.ops.and_then(ops_label);
        let strands = Vec::from_iter(forward(link).map(|strand| Strand { label, ..strand }));
        Wire { source, target, strands }
    };
    let cards = folded.blocks.iter().map(card).collect();
    Scene { title: "As written", cards, wires: folded.links.iter().map(wire).collect() }
}

pub(super) fn as_lowered(folded: &Folded) -> Scene {
    let lowered = |(id, _)| lowered_card(folded, id);
    let mut cards: Vec<_> = folded.blocks.iter().enumerate().map(lowered).collect();
    let wire = |(&(source, target), link): (&(usize, usize), &Link)| {
        let blocked = folded.blocks[source].role.ends_path();
        let strands = [
            forward(link)
                .filter(|_| !(link.flow.pathwise || link.flow.score || link.flow.boundary)),
            link.flow.pathwise.then_some(Strand { blocked, ..strand(Route::Pathwise) }),
            link.flow.score.then_some(Strand { blocked, ..strand(Route::Score) }),
            link.flow.boundary.then_some(Strand { blocked, ..strand(Route::Boundary) }),
            link.credit.then(|| Strand { label: Some("credit".into()), ..strand(Route::Score) }),
        ];
        Wire { source, target, strands: strands.into_iter().flatten().collect() }
    };
    let mut wires: Vec<_> = folded.links.iter().map(wire).collect();
    for (id, block) in folded.blocks.iter().enumerate() {
        label_arrivals(&mut wires, id, Route::Pathwise, block.pathwise);
        label_arrivals(&mut wires, id, Route::Score, block.score);
        label_arrivals(&mut wires, id, Route::Boundary, block.boundary);
        if let Role::Site { open: true, .. } = block.role {
            wires.push(Wire {
                source: cards.len(),
                target: id,
                strands: vec![strand(Route::Value)],
            });
            let lines = vec![title("ε"), Text::small("noise", GREY)];
            let tooltip = "Noise that depends on no parameter".to_owned();
            cards.push(Card { look: Look::Random, lines, tooltip });
        }
    }
    Scene { title: "As lowered", cards, wires }
}

fn strand(route: Route) -> Strand {
    Strand { route, blocked: false, label: None }
}

fn forward(link: &Link) -> Option<Strand> {
    link.ops.map(|_| Route::Value).or(link.after_read.then_some(Route::Rust)).map(strand)
}

/// A norm is known for the block and not for each route into it, so several share one label.
fn label_arrivals(wires: &mut [Wire], block: usize, route: Route, norm: f64) {
    let leaving = wires.iter_mut().filter(|wire| wire.source == block && wire.target != block);
    let strands = leaving.flat_map(|wire| &mut wire.strands);
    let mut arrivals = strands.filter(|s| s.route == route && !s.blocked && s.label.is_none());
    if let Some(first) = arrivals.next() {
        let shared = if arrivals.next().is_some() { " in all" } else { "" };
        first.label = Some(number(norm, 3) + shared);
    }
}

fn ops_label(Ops { count, first }: Ops<'_>) -> Option<String> {
    match first.get(..count).map(|names| names.join(", ")) {
        Some(names) if names.len() <= 18 => (count > 0).then_some(names),
        _ => Some(format!("{count} op{}", if count == 1 { "" } else { "s" })),
    }
}

fn title(text: &str) -> Text {
    Text { text: text.to_owned(), size: 14.0, colour: INK, bold: true }
}

/// The block's name, then `rest`, then how many it stands for.
fn heading(block: &Block, rest: &str) -> Text {
    if block.overflow {
        return title(&format!("{} more", block.count));
    }
    let times = if block.count > 1 { format!(" ×{}", block.count) } else { String::new() };
    title(&format!("{}{rest}{times}", shorten(&block.name, 14.0, ROOM - 40.0)))
}

fn details(text: &str, colour: &'static str) -> impl Iterator<Item = Text> {
    wrap(text, Text::SMALL, ROOM, 3).into_iter().map(move |line| Text::small(line, colour))
}

fn card(block: &Block) -> Card {
    let shape = block.shape.filter(|shape| !shape.is_empty()).map(|shape| format!("{shape:?}"));
    let (shape, line) = (shape.unwrap_or_default(), block.line.to_string());
    let (look, detail) = match block.role {
        Role::Param => (Look::Param, shape),
        Role::Input => (Look::Input, shape),
        Role::Site { .. } => (Look::Random, format!("{shape} {line}")),
        Role::Jump | Role::Stop | Role::Read => (Look::End, line),
        Role::Cost => (Look::Cost, line),
    };
    let law = block.site.map(|site| format!(" ~ {}", shorten(site.distribution(), 14.0, ROOM)));
    let mut lines = vec![heading(block, &law.unwrap_or_default())];
    if !block.overflow {
        lines.extend(details(&detail, GREY));
    }
    let reason = block.site.map(|site| format!("; {}: {}", site.estimator(), site.reason()));
    let (name, line) = (&block.name, block.line);
    let tooltip = format!("{name}, {}:{}{}", line.file, line.number, reason.unwrap_or_default());
    Card { look, lines, tooltip }
}

fn lowered_card(folded: &Folded, id: usize) -> Card {
    let block = &folded.blocks[id];
    let mut card = card(block);
    let why = match block.role {
        Role::Jump if block.has_boundary_term => "a jump, with a boundary term",
        Role::Jump => "path ends: a jump",
        Role::Stop => "path ends: stop_gradient",
        Role::Read => "path ends: a read",
        Role::Site { open: false, .. } => "path ends: closed gate",
        _ => "",
    };
    if let Some(site) = block.site {
        card.lines.truncate(1);
        let mut how = site.estimator().to_owned();
        if site.is_open() {
            card.look = Look::Deterministic;
            card.lines[0] = heading(block, &format!(" = f({}ε)", arguments(folded, id)));
            how = format!("open gate: {how}");
        } else {
            how = format!("{how}: {}", site.reason());
        }
        if !block.overflow {
            card.lines.extend(details(&how, GREY));
        }
        card.lines.extend(site.is_biased().then(|| Text::small("BIASED", PURPLE).bold()));
    }
    card.lines.extend(details(why, PURPLE));
    card
}

/// The names that an open site is a function of, each followed by a comma.
fn arguments(folded: &Folded, site: usize) -> String {
    let sources = folded.links.keys().filter(|&&(_, target)| target == site);
    let names: String = sources.map(|&(id, _)| format!("{}, ", folded.blocks[id].name)).collect();
    if names.chars().count() <= 14 { names } else { "…, ".to_owned() }
}
