//! Turns a plot's data into shapes, in axis positions. An infinite position means the frame.

use std::collections::HashMap;

use super::axis::{Axis, Scale, extent};
use super::{Data, Errors, Plot};

const BINS: usize = 48;
const MOST_DOTS: usize = 5000;
const MOST_MARKERS: usize = 30;
const FRAME: f64 = f64::INFINITY;

pub(super) type Point = (f64, f64);

/// A way to paint a list of points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Brush {
    Tint,
    Solid,
    Hairline,
    Line,
    Dashes,
    Markers,
    Dots,
}

pub(super) type Shape = (Brush, Vec<Point>);

pub(super) struct Figure<'a> {
    plot: &'a Plot,
    /// The shapes of each series.
    pub series: Vec<Vec<Shape>>,
    /// The labels of the bars, from the top.
    pub rows: Vec<&'a str>,
    pub notes: Vec<String>,
    row_of: HashMap<&'a str, usize>,
    unplaced: usize,
    in_tails: usize,
}

impl<'a> Figure<'a> {
    pub fn new(plot: &'a Plot) -> Self {
        let (series, notes) = Default::default();
        let rows: Vec<&str> = plot.rows.iter().map(String::as_str).collect();
        let row_of = rows.iter().copied().zip(0..).collect();
        let mut figure = Self { plot, series, rows, notes, row_of, unplaced: 0, in_tails: 0 };
        let data = || plot.series.iter().map(|(_, data)| data);
        let dots: usize =
            data().map(|d| if let Data::Scatter(at) = d { at.len() } else { 0 }).sum();
        let stride = dots.div_ceil(MOST_DOTS).max(1);
        let slots = data().filter(|data| matches!(data, Data::Bars(_))).count();
        let bins = binned_range(plot);
        let (mut slot, mut dot) = (0, 0);
        for data in data() {
            let shapes = match data {
                Data::Line(points, errors) => figure.line(points, *errors),
                Data::Reference(points) => {
                    let runs = figure.runs(points.iter().map(|&(x, y)| (x, y, 0.0)));
                    runs.iter().map(|run| (Brush::Dashes, centres(run))).collect()
                }
                Data::Scatter(points) => {
                    let runs = figure.runs(points.iter().map(|&(x, y)| (x, y, 0.0)));
                    let kept = runs.iter().flatten().filter(|_| {
                        dot += 1;
                        dot % stride == 0
                    });
                    vec![(Brush::Dots, centres(kept))]
                }
                Data::Histogram(values) => figure.histogram(values, bins),
                Data::Mark(x) => Vec::from_iter(
                    figure.place(*x).map(|x| (Brush::Dashes, vec![(x, -FRAME), (x, FRAME)])),
                ),
                Data::Bars(bars) if !plot.rows.is_empty() => figure.bars(bars, 0, 1),
                Data::Bars(bars) => {
                    slot += 1;
                    figure.bars(bars, slot - 1, slots)
                }
            };
            figure.series.push(shapes);
        }
        let notes = [
            (
                figure.unplaced > 0,
                format!("Values not finite, or off the scale: {}.", figure.unplaced),
            ),
            (
                figure.in_tails > 0,
                format!("Values in the tails, beyond the bins: {}.", figure.in_tails),
            ),
            (stride > 1, format!("One in {stride} of {dots} points is drawn.")),
            (figure.points().next().is_none(), "No data.".to_owned()),
        ];
        figure.notes.extend(notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)));
        figure
    }

    /// The horizontal and the vertical axis.
    pub fn axes(&self) -> (Axis, Axis) {
        let Plot { x_scale, y_scale, series, .. } = self.plot;
        let has_histogram = series.iter().any(|(_, data)| matches!(data, Data::Histogram(_)));
        let x = Axis::numeric(*x_scale, extent(self.points().map(|p| p.0)), !self.rows.is_empty());
        if self.rows.is_empty() {
            (x, Axis::numeric(*y_scale, extent(self.points().map(|p| p.1)), has_histogram))
        } else {
            (x, Axis::labelled(&self.rows))
        }
    }

    fn points(&self) -> impl Iterator<Item = &Point> {
        self.series.iter().flatten().flat_map(|(_, points)| points)
    }

    /// The horizontal position of a value; one that has none is counted.
    fn place(&mut self, x: f64) -> Option<f64> {
        let position = self.plot.x_scale.position(x);
        self.unplaced += usize::from(position.is_none());
        position
    }

    /// The unbroken stretches of a curve.
    fn runs(&mut self, points: impl Iterator<Item = (f64, f64, f64)>) -> Vec<Vec<Interval>> {
        let Plot { x_scale, y_scale, .. } = self.plot;
        let interval = |(x, y, error): (f64, f64, f64)| {
            // An unknown error reaches the frame, so that it cannot pass for a small one.
            let low = y_scale.position(y - error.abs()).unwrap_or(-FRAME);
            let high = y_scale.position(y + error.abs()).unwrap_or(FRAME);
            Some(Interval { x: x_scale.position(x)?, y: y_scale.position(y)?, low, high })
        };
        let placed: Vec<_> = points.map(interval).collect();
        self.unplaced += placed.iter().filter(|point| point.is_none()).count();
        let runs = placed.split(Option::is_none).filter(|run| !run.is_empty());
        runs.map(|run| run.iter().flatten().copied().collect()).collect()
    }

    fn line(&mut self, points: &[(f64, f64, f64)], errors: Errors) -> Vec<Shape> {
        let stride = if points.len() > MOST_MARKERS { points.len() / 10 } else { 1 };
        let mut shapes = Vec::new();
        for run in self.runs(points.iter().copied()) {
            let lows = run.iter().map(|p| (p.x, p.low));
            let highs = run.iter().map(|p| (p.x, p.high));
            match errors {
                Errors::None => {}
                Errors::Band => shapes.push((Brush::Tint, lows.chain(highs.rev()).collect())),
                Errors::Bars => {
                    shapes.extend(lows.zip(highs).map(|(a, b)| (Brush::Hairline, vec![a, b])));
                }
            }
            shapes.push((Brush::Line, centres(&run)));
            shapes.push((Brush::Markers, centres(run.iter().step_by(stride))));
        }
        shapes
    }

    fn histogram(&mut self, values: &[f64], (low, high): (f64, f64)) -> Vec<Shape> {
        let step = (high - low) / BINS as f64;
        let mut counts = [0_usize; BINS];
        for &value in values {
            match self.place(value) {
                Some(x) if x < low || x > high => self.in_tails += 1,
                Some(x) => counts[(((x - low) / step) as usize).min(BINS - 1)] += 1,
                None => {}
            }
        }
        if counts == [0; BINS] {
            return Vec::new();
        }
        let height =
            |n| self.plot.y_scale.position(n as f64 / values.len() as f64).unwrap_or(-FRAME);
        let edge = |bin: usize| low + bin as f64 * step;
        let top = |i| [(edge(i), height(counts[i])), (edge(i + 1), height(counts[i]))];
        let mut outline = vec![(low, height(0))];
        outline.extend((0..BINS).flat_map(top).chain([(high, height(0))]));
        vec![(Brush::Tint, outline.clone()), (Brush::Hairline, outline)]
    }

    fn bars(&mut self, bars: &'a [(String, f64)], slot: usize, slots: usize) -> Vec<Shape> {
        let base = self.plot.x_scale.position(0.0).unwrap_or(-FRAME);
        let thickness = 0.76 / slots as f64;
        let bar = |(label, length): &'a (String, f64)| {
            let row = *self.row_of.entry(label).or_insert_with(|| {
                self.rows.push(label);
                self.rows.len() - 1
            });
            let top = 0.38 - row as f64 - slot as f64 * thickness;
            let (end, bottom) = (self.place(*length)?, top - thickness);
            Some((Brush::Solid, vec![(base, top), (end, top), (end, bottom), (base, bottom)]))
        };
        bars.iter().filter_map(bar).collect()
    }
}

#[derive(Clone, Copy)]
struct Interval {
    x: f64,
    y: f64,
    low: f64,
    high: f64,
}

fn centres<'a>(run: impl IntoIterator<Item = &'a Interval>) -> Vec<Point> {
    run.into_iter().map(|point| (point.x, point.y)).collect()
}

/// The range that holds every mark and the central 99% of every histogram.
fn binned_range(plot: &Plot) -> (f64, f64) {
    let ends = plot.series.iter().flat_map(|(_, data)| match data {
        Data::Histogram(values) => central(values, plot.x_scale),
        Data::Mark(x) => central(&[*x], plot.x_scale),
        _ => None,
    });
    extent(ends.flatten())
}

fn central(values: &[f64], scale: Scale) -> Option<[f64; 2]> {
    let mut positions: Vec<f64> = values.iter().filter_map(|&x| scale.position(x)).collect();
    let (tail, last) = (positions.len() / 200, positions.len().checked_sub(1)?);
    Some([tail, last - tail].map(|rank| *positions.select_nth_unstable_by(rank, f64::total_cmp).1))
}
