//! One self-contained HTML page.

#[cfg(test)]
pub(crate) mod tests;

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use stochgrad::Result;

use crate::error;
use crate::text::escape;
use crate::{Diagram, Plot, Table};

/// A page that needs no network and no script. Its parts appear in the order they are added, and
/// neighbouring plots and images share a row where the window is wide enough.
///
/// ```
/// use stochgrad_lab::{Plot, Report};
///
/// let curve = Plot::new("Training", "epoch", "ELBO").line("test", [(1.0, -140.0), (2.0, -121.0)]);
/// let report = Report::new("A first run").heading("Curves").plot(&curve);
/// assert!(report.to_html().contains("<h2>Curves</h2>"));
/// ```
#[derive(Clone, Debug)]
pub struct Report {
    title: String,
    body: String,
}

impl Report {
    /// A page with only a title.
    pub fn new(title: &str) -> Self {
        Self { title: escape(title), body: String::new() }
    }

    /// Starts a section.
    #[must_use]
    pub fn heading(self, text: &str) -> Self {
        self.with(&format!("<h2>{}</h2>", escape(text)))
    }

    /// Adds a paragraph of plain text.
    #[must_use]
    pub fn paragraph(self, text: &str) -> Self {
        self.with(&format!("<p>{}</p>", escape(text)))
    }

    /// Adds a paragraph that stands out.
    #[must_use]
    pub fn warning(self, text: &str) -> Self {
        self.with(&format!("<p class=\"warning\"><b>Warning:</b> {}</p>", escape(text)))
    }

    /// Adds a table, which scrolls sideways in a narrow window.
    #[must_use]
    pub fn table(self, table: &Table) -> Self {
        self.with(&format!("<div class=\"table\">{}</div>", table.to_html()))
    }

    /// Adds a plot.
    #[must_use]
    pub fn plot(self, plot: &Plot) -> Self {
        self.with(&format!("<figure>{}</figure>", plot.to_svg()))
    }

    /// Adds a diagram, whose two halves stack in a narrow window.
    #[must_use]
    pub fn diagram(self, diagram: &Diagram) -> Self {
        self.with(&diagram.to_html())
    }

    /// Adds a picture from the bytes of a PNG file, scaled without smoothing.
    #[must_use]
    pub fn image(self, caption: &str, png: &[u8]) -> Self {
        let (caption, data) = (escape(caption), BASE64_STANDARD.encode(png));
        self.with(&format!(
            "<figure><figcaption>{caption}</figcaption>\
             <img alt=\"{caption}\" src=\"data:image/png;base64,{data}\"/></figure>"
        ))
    }

    /// The whole page.
    pub fn to_html(&self) -> String {
        let Self { title, body } = self;
        let style = include_str!("style.css");
        format!(
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'"/>
<link rel="icon" href="data:,"/>
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}</body>
</html>
"#
        )
    }

    /// Writes the page to a file.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        error::write(path.as_ref(), &self.to_html())
    }

    fn with(mut self, html: &str) -> Self {
        self.body.extend([html, "\n"]);
        self
    }
}
