//! Paints scenes and their legend as SVG.

use super::layout::{self, LOOP, PITCH, Rect, Track};
use super::scene::{GREY, INK, Look, Route, Scene, Strand, Text};
use crate::text::{FONT, escape, wrap};

const PADDING: f64 = 18.0;
const HEADER: f64 = 46.0;
const HEAD_LENGTH: f64 = 8.0;

/// Part of a picture, with its top left corner at the origin.
pub(super) struct Piece {
    pub width: f64,
    pub height: f64,
    pub body: String,
}

impl Piece {
    pub fn at(&self, x: f64, y: f64) -> String {
        format!("<g transform=\"translate({x:.1} {y:.1})\">\n{}</g>\n", self.body)
    }

    /// A whole SVG element. In a page it may shrink to fit, but only while it can be read.
    pub fn document(&self, label: &str) -> String {
        let Self { width, height, body } = self;
        let least = (0.62 * width).round();
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" \
             viewBox=\"0 0 {width:.0} {height:.0}\" style=\"min-width:{least}px\" \
             font-family=\"{FONT}\" role=\"img\" aria-label=\"{label}\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
        )
    }
}

/// Each scene in a frame.
pub(super) fn panels(scenes: &[Scene; 2]) -> [Piece; 2] {
    let layout = layout::place(scenes);
    let width = (layout.width + 2.0 * PADDING).max(300.0).ceil();
    let height = (HEADER + layout.height + PADDING).ceil();
    scenes.each_ref().map(|scene| {
        let mut body = format!(
            "<rect x=\"0.5\" y=\"0.5\" width=\"{}\" height=\"{}\" rx=\"10\" fill=\"#fff\" stroke=\"#d9dee4\"/>\n",
            width - 1.0,
            height - 1.0
        );
        let title = Text { text: scene.title.to_owned(), size: 15.0, colour: INK, bold: true };
        body += &text(&title, PADDING, 22.0, "start");
        let graph = Piece { width, height, body: graph(scene, &layout) };
        body += &graph.at((width - layout.width) / 2.0, HEADER);
        Piece { width, height, body }
    })
}

fn graph(scene: &Scene, layout: &layout::Layout) -> String {
    let mut svg = String::new();
    let tracks = || layout.tracks.iter().filter(|track| track.wire < scene.wires.len());
    for track in tracks() {
        let strands = &scene.wires[track.wire].strands;
        for (i, strand) in strands.iter().enumerate() {
            svg += &along(track, strand, PITCH * (i as f64 - (strands.len() - 1) as f64 / 2.0));
        }
    }
    for wire in scene.wires.iter().filter(|wire| wire.source == wire.target) {
        for (i, strand) in wire.strands.iter().enumerate() {
            svg += &around(layout.cards[wire.source], strand, 8.0 * i as f64);
        }
    }
    for track in tracks() {
        let labels = scene.wires[track.wire].labels();
        if !labels.is_empty() {
            let clearing = Rect { height: labels.iter().map(Text::height).sum(), ..track.label };
            svg += &format!("<path d=\"{}\" fill=\"#fff\"/>", rounded(clearing, 3.0));
            svg += &centred(&labels, track.label);
        }
    }
    for (card, &rect) in scene.cards.iter().zip(&layout.cards) {
        let (tooltip, lines) = (escape(&card.tooltip), centred(&card.lines, rect));
        svg += &format!("<g><title>{tooltip}</title>{}{lines}</g>\n", outline(card.look, rect));
    }
    svg
}

fn text(line: &Text, x: f64, middle: f64, anchor: &str) -> String {
    let Text { size, colour, .. } = line;
    format!(
        "<text x=\"{x:.1}\" y=\"{:.1}\" text-anchor=\"{anchor}\" font-size=\"{size}\" fill=\"{colour}\"{}>{}</text>\n",
        middle + 0.35 * size,
        if line.bold { " font-weight=\"bold\"" } else { "" },
        escape(&line.text)
    )
}

fn centred(lines: &[Text], rect: Rect) -> String {
    let mut y = rect.y - lines.iter().map(Text::height).sum::<f64>() / 2.0;
    let line = |line: &Text| {
        y += line.height();
        text(line, rect.x, y - line.height() / 2.0, "middle")
    };
    lines.iter().map(line).collect()
}

fn rounded(rect: Rect, r: f64) -> String {
    let (w, h, arc) = (rect.width - 2.0 * r, rect.height - 2.0 * r, format!("a{r} {r} 0 0 1"));
    let (x, y) = (rect.x - w / 2.0, rect.top());
    format!(
        "M{x:.1} {y:.1}h{w:.1}{arc} {r} {r}v{h:.1}{arc} -{r} {r}h-{w:.1}{arc} -{r} -{r}v-{h:.1}{arc} {r} -{r}z"
    )
}

fn outline(look: Look, rect: Rect) -> String {
    let path = match look {
        Look::Random => rounded(rect, (rect.height / 2.0).min(22.0)),
        Look::Deterministic => {
            let (h, tip) = (rect.height / 2.0, (rect.height / 3.0).min(12.0));
            let (w, y) = (rect.width - 2.0 * tip, rect.top());
            let x = rect.x - w / 2.0;
            format!("M{x:.1} {y:.1}h{w:.1}l{tip:.1} {h} -{tip:.1} {h}h-{w:.1}l-{tip:.1} -{h}z")
        }
        _ => rounded(rect, 4.0),
    };
    let (_, fill, stroke) = look.style();
    let dashes = if look == Look::End { " stroke-dasharray=\"4 2\"" } else { "" };
    format!("<path d=\"{path}\" fill=\"{fill}\" stroke=\"{stroke}\" stroke-width=\"1.4\"{dashes}/>")
}

/// A strand's line, which stops short of `tip`, and its head, which points `degrees` from right.
fn arrow(strand: &Strand, path: &str, (x, y): (f64, f64), degrees: i32) -> String {
    let (width, dashes) = match strand.route {
        Route::Value => (1.2, "none"),
        Route::Rust => (1.4, "1.5 3"),
        Route::Pathwise => (2.2, "none"),
        Route::Score => (2.2, "6 3"),
        Route::Boundary => (2.2, "9 3 2 3"),
    };
    let head = if strand.blocked { "M-9 -4.7h3.5v9.4h-3.5z" } else { "M0 0l-9 -4.2v8.4z" };
    let colour = strand.route.colour();
    format!(
        "<path d=\"{path}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"{width}\" stroke-dasharray=\"{dashes}\"/>\
         <path d=\"{head}\" fill=\"{colour}\" transform=\"translate({x:.1} {y:.1}) rotate({degrees})\"/>\n"
    )
}

/// A strand along a track, `offset` to its right.
fn along(track: &Track, strand: &Strand, offset: f64) -> String {
    let mut stretches: Vec<_> =
        track.stretches.iter().map(|&(x, a, b)| (x + offset, a, b)).collect();
    let upwards = strand.route.is_gradient() != track.climbs;
    if upwards {
        stretches = stretches.into_iter().rev().map(|(x, top, bottom)| (x, bottom, top)).collect();
    }
    let sign = if upwards { -1.0 } else { 1.0 };
    let last = stretches.len() - 1;
    let tip = (stretches[last].0, stretches[last].2);
    let neck = tip.1 - sign * HEAD_LENGTH;
    stretches[last].2 = neck;
    stretches[last].1 =
        if upwards { stretches[last].1.max(neck) } else { stretches[last].1.min(neck) };
    let mut path = format!("M{:.1} {:.1}V{:.1}", stretches[0].0, stretches[0].1, stretches[0].2);
    for pair in stretches.windows(2) {
        let ((x0, _, y0), (x1, y1, end)) = (pair[0], pair[1]);
        // Strands side by side stay apart on a slope only if they bend at different heights.
        let bend = (y0 + y1) / 2.0 - offset * ((x1 - x0) / (y1 - y0) / 2.0).clamp(-1.0, 1.0);
        path += &format!("C{x0:.1} {bend:.1} {x1:.1} {bend:.1} {x1:.1} {y1:.1}V{end:.1}");
    }
    arrow(strand, &path, tip, if upwards { -90 } else { 90 })
}

/// A strand from a card back to itself, `offset` outside the innermost.
fn around(card: Rect, strand: &Strand, offset: f64) -> String {
    let rise = (7.0 + offset) * if strand.route.is_gradient() { 1.0 } else { -1.0 };
    let (x, from, to) = (card.x + card.width / 2.0, card.y + rise, card.y - rise);
    let (start, neck, far) = (x - 12.0, x + HEAD_LENGTH, x + LOOP + 1.3 * offset);
    let path = format!(
        "M{start:.1} {from:.1}H{neck:.1}C{far:.1} {from:.1} {far:.1} {to:.1} {neck:.1} {to:.1}"
    );
    arrow(strand, &path, (x, to), 180)
}

/// A key to each look and route that the scenes use.
pub(super) fn keys(scenes: &[Scene]) -> Vec<Piece> {
    let key = |symbol: String, meaning: &str| {
        let label = Text::small(meaning, INK);
        let body = symbol + &text(&label, 34.0, 11.0, "start");
        Piece { width: (label.width() + 42.0).ceil(), height: 22.0, body }
    };
    let cards = || scenes.iter().flat_map(|scene| &scene.cards);
    let strands = || scenes.iter().flat_map(|scene| &scene.wires).flat_map(|wire| &wire.strands);
    let line = |route, blocked| {
        arrow(&Strand { route, blocked, label: None }, "M1 11h21", (30.0, 11.0), 0)
    };
    let swatch = Rect { x: 15.0, y: 11.0, width: 26.0, height: 14.0 };
    let looks = Look::ALL.into_iter().filter(|&look| cards().any(|card| card.look == look));
    let routes = Route::ALL.into_iter().filter(|&route| strands().any(|s| s.route == route));
    let blocked = strands().find(|strand| strand.blocked);
    looks
        .map(|look| key(outline(look, swatch), look.style().0))
        .chain(routes.map(|route| key(line(route, false), route.meaning())))
        .chain(blocked.map(|strand| key(line(strand.route, true), "stopped")))
        .collect()
}

/// The keys in rows of the given width, above the notes.
pub(super) fn legend(keys: &[Piece], notes: &str, width: f64) -> Piece {
    let (mut body, mut x, mut y) = (String::new(), 0.0, 0.0);
    for key in keys {
        if x + key.width > width {
            (x, y) = (0.0, y + key.height);
        }
        body += &key.at(x, y);
        x += key.width;
    }
    y += 20.0;
    for line in wrap(notes, Text::SMALL, width, usize::MAX) {
        y += 15.0;
        body += &text(&Text::small(line, GREY), 2.0, y, "start");
    }
    Piece { width, height: y + 8.0, body }
}
