//! Places both views at once, so that a card lies in the same spot in each. Wires bend only in the
//! gaps between rows, and so never cross a card or a label.

use super::layers::{self, Layers, Spot};
use super::scene::{Look, Scene, Text, Wire};

/// The distance between the strands of a wire.
pub(super) const PITCH: f64 = 11.0;
/// How far a card's wire to itself stands out.
pub(super) const LOOP: f64 = 30.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rect {
    /// The centre.
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn top(self) -> f64 {
        self.y - self.height / 2.0
    }

    pub fn bottom(self) -> f64 {
        self.y + self.height / 2.0
    }
}

/// The way that a wire takes, from its upper card down.
pub(super) struct Track {
    pub wire: usize,
    /// The wire's source is the lower card, as when a loop feeds an earlier block.
    pub climbs: bool,
    /// One vertical stretch `(x, top, bottom)` in each row.
    pub stretches: Vec<(f64, f64, f64)>,
    pub label: Rect,
}

#[derive(Default)]
pub(super) struct Layout {
    pub width: f64,
    pub height: f64,
    pub cards: Vec<Rect>,
    /// Of every wire that joins two different cards.
    pub tracks: Vec<Track>,
}

/// The width and height that hold any one of several stacks of lines.
fn text_size(stacks: impl Iterator<Item = Vec<Text>>) -> (f64, f64) {
    stacks.fold((0.0, 0.0), |(width, height), lines| {
        let widest = lines.iter().map(Text::width).fold(width, f64::max);
        (widest, lines.iter().map(Text::height).sum::<f64>().max(height))
    })
}

fn breadth(wire: &Wire) -> f64 {
    PITCH * wire.strands.len() as f64 + 3.0
}

/// The part of a card's width, at its corners, where no wire may land.
fn corners(look: Look, height: f64) -> f64 {
    match look {
        Look::Random | Look::Deterministic => height.min(44.0) - 8.0,
        _ => 8.0,
    }
}

/// The wires between different cards, each with its upper and lower card, from the top down.
fn spans(scene: &Scene) -> Vec<(usize, [usize; 2])> {
    // Wires point down this order, which breaks the cycles that folding a loop makes.
    let order = |&card: &usize| (scene.wires.iter().any(|wire| wire.target == card), card);
    let ends = |wire: &Wire| {
        let mut ends = [wire.source, wire.target];
        ends.sort_by_key(order);
        ends
    };
    let mut spans: Vec<_> = scene.wires.iter().map(ends).enumerate().collect();
    spans.retain(|(_, [upper, lower])| upper != lower);
    spans.sort_by_key(|(_, [upper, _])| order(upper));
    spans
}

/// The top and bottom of each row. A gap grows with how far its wires move sideways.
fn rows(layers: &Layers, sizes: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mut top = 0.0;
    let extent = |row| {
        let boxes = layers.boxes.iter().zip(sizes).filter(|(spot, _)| spot.row == row);
        let height = boxes.map(|(_, size)| size.1).fold(0.0, f64::max);
        let steps = layers.steps().filter(|(from, _)| from.row == row);
        let shift = steps.map(|(from, to)| (from.x - to.x).abs()).fold(0.0, f64::max);
        let extent = (top, top + height);
        top += height + (22.0 + 0.14 * shift).min(70.0);
        extent
    };
    (0..=layers.boxes.iter().map(|spot| spot.row).max().unwrap_or(0)).map(extent).collect()
}

/// The second scene's cards and wires must begin with the first's.
pub(super) fn place(scenes: &[Scene; 2]) -> Layout {
    let scene = &scenes[1];
    if scene.cards.is_empty() {
        return Layout::default();
    }
    let spans = spans(scene);
    let looped = |card| scene.wires.iter().any(|wire| [wire.source, wire.target] == [card; 2]);
    let overhang = |card| if looped(card) { LOOP + PITCH } else { 0.0 };
    let card_size = |id: usize| {
        let versions = scenes.iter().filter_map(|scene| scene.cards.get(id));
        let (width, height) = text_size(versions.map(|card| card.lines.clone()));
        let height = height + if looped(id) { 20.0 } else { 14.0 };
        let ports = |end: usize| -> f64 {
            let landing = spans.iter().filter(|(_, ends)| ends[end] == id);
            landing.map(|&(wire, _)| breadth(&scene.wires[wire])).sum()
        };
        let inner = (width + 6.0).max(ports(0)).max(ports(1));
        ((inner + corners(scene.cards[id].look, height)).max(56.0), height)
    };
    let label_size = |&(wire, _): &(usize, _)| {
        let versions = scenes.iter().filter_map(|scene| scene.wires.get(wire));
        let (width, height) = text_size(versions.map(Wire::labels));
        (width.max(breadth(&scene.wires[wire])), height)
    };
    // The boxes are the cards, and then one for the label of each span.
    let first_label = scene.cards.len();
    let sizes: Vec<_> =
        (0..first_label).map(card_size).chain(spans.iter().map(label_size)).collect();
    let widths: Vec<_> = (0..sizes.len()).map(|i| sizes[i].0 + 2.0 * overhang(i)).collect();
    let path =
        |(i, &(_, [upper, lower])): (usize, &(_, [usize; 2]))| [upper, first_label + i, lower];
    let layers = layers::arrange(&widths, &Vec::from_iter(spans.iter().enumerate().map(path)));

    let rows = rows(&layers, &sizes);
    let boxes = layers.boxes.iter().zip(&sizes).enumerate();
    let sides = boxes
        .flat_map(|(i, (spot, size))| [spot.x - size.0 / 2.0, spot.x + size.0 / 2.0 + overhang(i)]);
    let xs: Vec<_> = sides.chain(layers.steps().map(|(spot, _)| spot.x)).collect();
    let left = xs.iter().copied().fold(f64::MAX, f64::min);
    let rect = |i: usize| {
        let (Spot { row, x }, (width, height)) = (layers.boxes[i], sizes[i]);
        Rect { x: x - left, y: rows[row].0.midpoint(rows[row].1), width, height }
    };
    let cards: Vec<_> = (0..first_label).map(rect).collect();
    let track = |(i, &(wire, [upper, lower])): (usize, &(usize, [usize; 2]))| {
        let stretch = |&Spot { row, x }| (x - left, rows[row].0, rows[row].1);
        let mut stretches: Vec<_> = layers.paths[i].iter().map(stretch).collect();
        let last = stretches.len() - 1;
        (stretches[0].1, stretches[last].2) = (cards[upper].bottom(), cards[lower].top());
        let climbs = scene.wires[wire].source == lower;
        Track { wire, climbs, stretches, label: rect(first_label + i) }
    };
    let mut tracks: Vec<_> = spans.iter().enumerate().map(track).collect();
    for (id, &card) in cards.iter().enumerate() {
        for end in 0..2 {
            let landing = tracks.iter_mut().zip(&spans).filter(|(_, (_, ends))| ends[end] == id);
            let room = card.width - corners(scene.cards[id].look, card.height);
            spread(scene, landing.map(|(track, _)| track).collect(), end == 1, card.x, room);
        }
    }
    let width = xs.iter().copied().fold(f64::MIN, f64::max) - left;
    Layout { width, height: rows[rows.len() - 1].1, cards, tracks }
}

/// Lands tracks on one side of a card, in the order they come from, each as straight as it can.
fn spread(scene: &Scene, mut tracks: Vec<&mut Track>, on_top: bool, centre: f64, room: f64) {
    let from =
        |track: &Track| track.stretches[if on_top { track.stretches.len() - 2 } else { 1 }].0;
    tracks.sort_by(|a, b| from(a).total_cmp(&from(b)));
    let mut needed: f64 = tracks.iter().map(|track| breadth(&scene.wires[track.wire])).sum();
    let mut free_from = centre - room / 2.0;
    for track in tracks {
        let breadth = breadth(&scene.wires[track.wire]);
        let start = (from(track) - breadth / 2.0).min(centre + room / 2.0 - needed).max(free_from);
        let end = if on_top { track.stretches.len() - 1 } else { 0 };
        track.stretches[end].0 = start + breadth / 2.0;
        (free_from, needed) = (start + breadth, needed - breadth);
    }
}
