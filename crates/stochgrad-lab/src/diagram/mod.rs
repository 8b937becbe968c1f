//! The gradient-flow diagram: a tape's flow is folded by `fold`, seen two ways by `views`, placed by
//! `layout`, and written by `svg` or `dot`.

mod block;
mod dot;
mod fold;
mod layers;
mod layout;
#[cfg(test)]
pub(crate) mod models;
mod scene;
mod svg;
#[cfg(test)]
mod tests;
mod views;

use std::path::Path;

use stochgrad::{Float, Result, Tape};

use crate::error;
use crate::text::escape;
use scene::Scene;
use svg::Piece;

const MOST_LINKS: usize = 40;

/// Where a model's gradient flows: its graph as written, beside its graph as lowered.
///
/// Plain ops fold into the wires, and parameters by the part of their name before the first dot.
/// Sites fold if they are treated alike and share a line, or a name apart from its digits; costs,
/// reads and jumps fold by line. A graph that is still too large is cut down, with a note.
#[derive(Clone, Debug)]
pub struct Diagram {
    scenes: [Scene; 2],
    notes: Vec<String>,
}

impl Diagram {
    /// The diagram of a tape on which a model has run. Like `backward` it seals the tape, and fails
    /// where no gradient can be had.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(7);
    /// t.cost(t.sample("z", Normal::new(t.param("mu", 0.5), 1.0)).square());
    /// assert!(stochgrad_lab::Diagram::of(&t)?.to_svg().contains("z = f(mu, ε)"));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn of<T: Float>(tape: &Tape<T>) -> Result<Self> {
        let (nodes, explanation) = (tape.flow()?, tape.explain()?);
        let mut folded = fold::fold(&nodes, explanation.sites());
        let mut notes =
            vec!["A number is the norm of the gradient that its arrow delivers.".into()];
        if folded.blocks.iter().any(|block| block.overflow) {
            notes.push(
                "Cut down to fit: a box marked “more” holds all the rest of its kind.".into(),
            );
        }
        let links = folded.links.len();
        if links > MOST_LINKS {
            // Each block's link to its nearest neighbour on the tape goes first, so none is stranded.
            let mut ends: Vec<_> = folded.links.keys().copied().collect();
            ends.sort_by_key(|&(source, target)| (source == target, source.abs_diff(target)));
            let mut joined = vec![false; folded.blocks.len()];
            let mut redundant = |block: usize| std::mem::replace(&mut joined[block], true);
            let (rest, first): (Vec<_>, Vec<_>) = ends
                .into_iter()
                .partition(|&(source, target)| redundant(source) & redundant(target));
            let ends = [first, rest].concat();
            folded.links.retain(|key, _| ends[..MOST_LINKS].contains(key));
            notes.push(format!("Only {MOST_LINKS} of {links} connections are drawn."));
        }
        Ok(Self { scenes: [views::as_written(&folded), views::as_lowered(&folded)], notes })
    }

    /// The diagram as an SVG document, with its legend.
    pub fn to_svg(&self) -> String {
        const GAP: f64 = 12.0;
        let [written, lowered] = svg::panels(&self.scenes);
        let width = written.width + GAP + lowered.width;
        let legend = svg::legend(&svg::keys(&self.scenes), &self.notes.join(" "), width);
        let body = written.at(GAP, GAP)
            + &lowered.at(written.width + 2.0 * GAP, GAP)
            + &legend.at(GAP, written.height + 2.0 * GAP);
        let height = written.height + legend.height + 3.0 * GAP;
        Piece { width: width + 2.0 * GAP, height, body }.document("Gradient flow")
    }

    /// The diagram in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        dot::dot(&self.scenes, &self.notes)
    }

    /// Writes [`to_svg`](Self::to_svg) to a file.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        error::write(path.as_ref(), &self.to_svg())
    }

    /// The panels and keys as separate pictures, so that a page can wrap them.
    pub(crate) fn to_html(&self) -> String {
        let panels = svg::panels(&self.scenes).into_iter().zip(&self.scenes);
        let panel =
            |(piece, scene): (Piece, &Scene)| format!("<div>{}</div>", piece.document(scene.title));
        let keys = svg::keys(&self.scenes).into_iter().map(|key| key.document("Key"));
        format!(
            "<div class=\"diagram\">{}</div>\n<div class=\"legend\">{}<p>{}</p></div>",
            panels.map(panel).collect::<String>(),
            keys.collect::<String>(),
            escape(&self.notes.join(" "))
        )
    }
}
