//! Plots as SVG: `figure` turns the data into shapes, `axis` frames them, and `draw` paints them.

mod axis;
mod draw;
mod figure;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use stochgrad::Result;

use crate::error;
use axis::Scale;

/// Named series on two named axes, with the legend above them.
///
/// Series differ in marker as well as colour. A value that has no place on its axis (NaN, infinite,
/// or not positive on a log axis) leaves a gap, and a note under the plot counts the gaps.
///
/// ```
/// use stochgrad_lab::Plot;
///
/// let svg = Plot::new("Variance against dimension", "dimension", "variance")
///     .log_y()
///     .line_with_bars("score", [(1.0, 30.0, 2.0), (10.0, 410.0, 35.0)])
///     .reference("pathwise, exact", [(1.0, 4.0), (10.0, 4.0)])
///     .to_svg();
/// assert!(svg.starts_with("<svg"));
/// ```
#[derive(Clone, Debug)]
pub struct Plot {
    title: String,
    x_name: String,
    y_name: String,
    x_scale: Scale,
    y_scale: Scale,
    series: Vec<(String, Data)>,
    /// The labels of the first bars, from the top.
    rows: Vec<String>,
}

#[derive(Clone, Debug)]
enum Data {
    /// Each point is `(x, y, error)`.
    Line(Vec<(f64, f64, f64)>, Errors),
    Reference(Vec<(f64, f64)>),
    Scatter(Vec<(f64, f64)>),
    Histogram(Vec<f64>),
    Mark(f64),
    Bars(Vec<(String, f64)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Errors {
    None,
    Bars,
    Band,
}

impl Plot {
    /// An empty plot, with the names of its horizontal and vertical axes.
    pub fn new(title: &str, x_name: &str, y_name: &str) -> Self {
        Self {
            title: title.to_owned(),
            x_name: x_name.to_owned(),
            y_name: y_name.to_owned(),
            x_scale: Scale::Linear,
            y_scale: Scale::Linear,
            series: Vec::new(),
            rows: Vec::new(),
        }
    }

    /// Makes the horizontal axis logarithmic.
    #[must_use]
    pub fn log_x(self) -> Self {
        Self { x_scale: Scale::Log, ..self }
    }

    /// Makes the vertical axis logarithmic.
    #[must_use]
    pub fn log_y(self) -> Self {
        Self { y_scale: Scale::Log, ..self }
    }

    /// Adds a line with markers through points `(x, y)`. An empty name stays out of the legend.
    #[must_use]
    pub fn line(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = points.into_iter().map(|(x, y)| (x, y, 0.0)).collect();
        self.with(name, Data::Line(points, Errors::None))
    }

    /// Adds a line through points `(x, y, error)`, with a bar over `y ± error` at each.
    #[must_use]
    pub fn line_with_bars(
        self,
        name: &str,
        points: impl IntoIterator<Item = (f64, f64, f64)>,
    ) -> Self {
        self.with(name, Data::Line(points.into_iter().collect(), Errors::Bars))
    }

    /// Adds a line through points `(x, y, error)`, in a band over `y ± error`.
    #[must_use]
    pub fn line_with_band(
        self,
        name: &str,
        points: impl IntoIterator<Item = (f64, f64, f64)>,
    ) -> Self {
        self.with(name, Data::Line(points.into_iter().collect(), Errors::Band))
    }

    /// Adds a dashed curve, such as a formula to compare with.
    #[must_use]
    pub fn reference(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name, Data::Reference(points.into_iter().collect()))
    }

    /// Adds points `(x, y, label)`, with a colour and marker for each label. Ten labels get ten
    /// colours. Beyond 5,000 points an evenly spaced subset is drawn, and a note says so.
    #[must_use]
    pub fn scatter(self, points: impl IntoIterator<Item = (f64, f64, impl Display)>) -> Self {
        let mut classes: HashMap<String, Vec<(f64, f64)>> = HashMap::new();
        for (x, y, label) in points {
            classes.entry(label.to_string()).or_default().push((x, y));
        }
        let mut classes: Vec<_> = classes.into_iter().collect();
        // Shorter labels go first, so that 9 comes before 10.
        classes.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        classes.into_iter().fold(self, |plot, (label, at)| plot.with(&label, Data::Scatter(at)))
    }

    /// Adds a histogram, whose heights are shares of `values`. All of a plot's histograms have the
    /// same bins, which leave out far tails; a note counts what lies there.
    #[must_use]
    pub fn histogram(self, name: &str, values: impl IntoIterator<Item = f64>) -> Self {
        self.with(name, Data::Histogram(values.into_iter().collect()))
    }

    /// Adds a dashed vertical line at `x`, such as the true value in a histogram.
    #[must_use]
    pub fn mark(self, name: &str, x: f64) -> Self {
        self.with(name, Data::Mark(x))
    }

    /// Adds horizontal bars `(label, length)`. Bars of several series are grouped by label.
    #[must_use]
    pub fn bars(self, name: &str, bars: impl IntoIterator<Item = (impl Display, f64)>) -> Self {
        let bars = bars.into_iter().map(|(label, length)| (label.to_string(), length)).collect();
        self.with(name, Data::Bars(bars))
    }

    /// Adds bars `(label, length, series)` that each have a row to themselves, in this order.
    pub(crate) fn ranked_bars(mut self, series: &[&str], bars: &[(String, f64, usize)]) -> Self {
        self.rows = bars.iter().map(|(label, ..)| label.clone()).collect();
        series.iter().enumerate().fold(self, |plot, (place, name)| {
            let own: Vec<_> =
                bars.iter().filter(|bar| bar.2 == place).map(|bar| (&bar.0, bar.1)).collect();
            plot.bars(if own.is_empty() { "" } else { name }, own)
        })
    }

    /// The plot as an SVG document.
    pub fn to_svg(&self) -> String {
        draw::svg(self, &figure::Figure::new(self))
    }

    /// Writes [`to_svg`](Self::to_svg) to a file.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        error::write(path.as_ref(), &self.to_svg())
    }

    fn with(mut self, name: &str, data: Data) -> Self {
        self.series.push((name.to_owned(), data));
        self
    }
}
