//! Writes scenes in Graphviz's DOT language.

use super::scene::{Look, Route, Scene};
use crate::text::printable;

/// Lines as one quoted string. Graphviz expands backslashes and `&name;` even inside quotes.
fn quoted<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let escape =
        |line| printable(line).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", lines.into_iter().map(escape).collect::<Vec<_>>().join(r"\n"))
}

pub(super) fn dot(scenes: &[Scene], notes: &[String]) -> String {
    let legend = "Solid blue: pathwise gradient. Dashed orange: score gradient. Dotted green: boundary term. Grey: value.";
    let label = quoted([legend].into_iter().chain(notes.iter().map(String::as_str)));
    let mut dot = format!(
        "digraph {{\n  graph [fontname=Helvetica, label={label}];\n  \
         node [fontname=Helvetica];\n  edge [fontname=Helvetica];\n"
    );
    for (panel, scene) in scenes.iter().enumerate() {
        dot += &format!("  subgraph cluster_{panel} {{\n    label=\"{}\";\n", scene.title);
        for (id, card) in scene.cards.iter().enumerate() {
            let label = quoted(card.lines.iter().map(|line| line.text.as_str()));
            let (_, fill, stroke) = card.look.style();
            let shape = match card.look {
                Look::Random => "ellipse",
                Look::Deterministic => "hexagon",
                _ => "box",
            };
            dot += &format!(
                "    n{panel}_{id} [label={label}, shape={shape}, style=filled, \
                 fillcolor=\"{fill}\", color=\"{stroke}\"];\n"
            );
        }
        for wire in &scene.wires {
            for strand in &wire.strands {
                let style = match strand.route {
                    Route::Value => "style=solid",
                    Route::Rust => "style=dotted",
                    Route::Pathwise => "style=solid, penwidth=2, dir=back",
                    Route::Score => "style=dashed, penwidth=2, dir=back",
                    Route::Boundary => "style=dotted, penwidth=2, dir=back",
                };
                let tail = if strand.blocked { ", arrowtail=tee" } else { "" };
                let (label, colour) = (quoted(strand.label.as_deref()), strand.route.colour());
                dot += &format!(
                    "    n{panel}_{} -> n{panel}_{} [label={label}, color=\"{colour}\", \
                     fontcolor=\"{colour}\", {style}{tail}];\n",
                    wire.source, wire.target
                );
            }
        }
        dot += "  }\n";
    }
    dot + "}\n"
}
