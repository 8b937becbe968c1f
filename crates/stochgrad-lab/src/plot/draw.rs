//! Paints a figure with plotters.

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::TICK_FONT;
use super::figure::{Brush, Figure};
use super::{Data, Plot};
use crate::text::{FONT, escape, shorten, width, wrap};

const WIDTH: f64 = 480.0;
const MARGIN: f64 = 12.0;
const ROOM: f64 = WIDTH - 2.0 * MARGIN;
const ROW: f64 = 18.0;
const MOST_KEYS: usize = 20;
/// Plotters rounds to whole units, which makes curves ragged unless a pixel holds several.
const UNITS_PER_PIXEL: f64 = 5.0;

const INK: RGBColor = RGBColor(0x1f, 0x29, 0x33);
const GREY: RGBColor = RGBColor(0x61, 0x6e, 0x7c);
const GRID: RGBColor = RGBColor(0xe9, 0xec, 0xf0);
/// Six colours of Okabe and Ito's palette for colour-blind readers, then four of Paul Tol's.
const PALETTE: [u32; 10] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x332288, 0x999933, 0x882255,
    0x777777,
];
/// Regular polygons, as their corners, their turn in corners, and their radius for a like area.
const MARKERS: [(u32, f64, f64); 5] =
    [(12, 0.0, 1.0), (4, 0.5, 1.25), (3, 0.0, 1.45), (4, 0.0, 1.3), (3, 0.5, 1.45)];
/// The lengths of a dash and of the gap after it.
const DASHES: [(f64, f64); 4] = [(6.0, 4.0), (2.0, 3.0), (13.0, 4.0), (4.0, 8.0)];

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

fn units(pixels: f64) -> i32 {
    (pixels * UNITS_PER_PIXEL).round() as i32
}

fn font(size: f64, weight: FontStyle, colour: &RGBColor) -> TextStyle<'static> {
    // The SVG backend divides font sizes by 1.24.
    let font = FontDesc::new(FontFamily::Name(FONT), size * UNITS_PER_PIXEL * 1.24, weight);
    font.color(colour).pos(Pos::new(HPos::Left, VPos::Center))
}

/// The look of one series.
#[derive(Clone, Copy)]
struct Pen {
    colour: RGBColor,
    pattern: usize,
    /// What stands for the series in the legend.
    key: &'static [Brush],
}

fn pens(plot: &Plot) -> Vec<Pen> {
    let (mut coloured, mut dashed) = (0, 0);
    let pen = |(_, data): &(String, Data)| {
        let key: &[Brush] = match data {
            Data::Line(..) => &[Brush::Line, Brush::Markers],
            Data::Scatter(_) => &[Brush::Markers],
            Data::Histogram(_) => &[Brush::Tint, Brush::Hairline],
            Data::Bars(_) => &[Brush::Solid],
            Data::Reference(_) | Data::Mark(_) => {
                dashed += 1;
                return Pen { colour: INK, pattern: dashed - 1, key: &[Brush::Dashes] };
            }
        };
        let [_, red, green, blue] = PALETTE[coloured % PALETTE.len()].to_be_bytes();
        // Each round of markers shifts by one, so that the two blues get different shapes.
        let pattern = coloured + coloured / MARKERS.len();
        coloured += 1;
        Pen { colour: RGBColor(red, green, blue), pattern, key }
    };
    plot.series.iter().map(pen).collect()
}

impl Pen {
    fn paint(self, canvas: &Canvas, brush: Brush, points: Vec<(i32, i32)>) -> Drawn {
        let stroke = |pixels| self.colour.stroke_width(units(pixels) as u32);
        match brush {
            Brush::Tint => canvas.draw(&Polygon::new(points, self.colour.mix(0.22))),
            Brush::Solid => canvas.draw(&Polygon::new(points, self.colour)),
            Brush::Hairline => canvas.draw(&PathElement::new(points, stroke(1.2))),
            Brush::Line => canvas.draw(&PathElement::new(points, stroke(1.8))),
            Brush::Dashes => {
                let (dash, gap) = DASHES[self.pattern % DASHES.len()];
                canvas.draw(&DashedPathElement::new(points, units(dash), units(gap), stroke(1.2)))
            }
            Brush::Markers => points.iter().try_for_each(|&at| self.marker(canvas, at, 3.2, 1.0)),
            Brush::Dots => points.iter().try_for_each(|&at| self.marker(canvas, at, 2.0, 0.7)),
        }
    }

    fn marker(self, canvas: &Canvas, (x, y): (i32, i32), size: f64, opacity: f64) -> Drawn {
        let (corners, turn, radius) = MARKERS[self.pattern % MARKERS.len()];
        let corner = |i| {
            let angle = std::f64::consts::TAU * (f64::from(i) + turn) / f64::from(corners);
            (x + units(size * radius * angle.sin()), y - units(size * radius * angle.cos()))
        };
        let outline: Vec<_> = (0..corners).map(corner).collect();
        canvas.draw(&Polygon::new(outline, self.colour.mix(opacity)))
    }

    fn paint_key(self, canvas: &Canvas, (x, y): (f64, f64)) -> Drawn {
        self.key.iter().try_for_each(|&brush| {
            let offsets: &[(f64, f64)] = match brush {
                Brush::Line | Brush::Dashes => &[(0.0, 0.0), (20.0, 0.0)],
                Brush::Markers | Brush::Dots => &[(10.0, 0.0)],
                _ => &[(4.0, -5.0), (18.0, -5.0), (18.0, 5.0), (4.0, 5.0), (4.0, -5.0)],
            };
            let points = offsets.iter().map(|(dx, dy)| (units(x + dx), units(y + dy)));
            self.paint(canvas, brush, points.collect())
        })
    }
}

/// Where things go, in pixels. The legend has rows of its own, so it cannot cover data.
struct Page {
    title: Vec<String>,
    keys: Vec<(Pen, String, (f64, f64))>,
    notes: Vec<String>,
    frame_top: f64,
    frame_height: f64,
}

impl Page {
    /// The height of the horizontal axis's labels and name.
    const FOOT: f64 = 42.0;

    fn new(plot: &Plot, figure: &Figure) -> Self {
        let title = wrap(&plot.title, 15.0, ROOM, 3);
        let mut named: Vec<_> = pens(plot).into_iter().zip(&plot.series).collect();
        named.retain(|(_, (name, _))| !name.is_empty());
        let mut notes = figure.notes.clone();
        if named.len() > MOST_KEYS {
            notes.push(format!("The legend names {MOST_KEYS} of {} series.", named.len()));
        }
        let (mut x, mut y) = (WIDTH, ROW * title.len() as f64);
        let mut keys = Vec::new();
        for (pen, (name, _)) in named.into_iter().take(MOST_KEYS) {
            let name = shorten(name, TICK_FONT, ROOM - 24.0);
            let length = 24.0 + width(&name, TICK_FONT);
            if x + length > WIDTH - MARGIN {
                (x, y) = (MARGIN, y + ROW);
            }
            keys.push((pen, name, (x, y + 4.0)));
            x += length + 10.0;
        }
        let frame_height = match figure.rows.len() {
            0 => 250.0,
            rows => (90.0 + 11.0 * rows as f64).clamp(150.0, 520.0),
        };
        let notes = wrap(&notes.join(" "), TICK_FONT, ROOM, 4);
        Self { title, keys, notes, frame_top: y + ROW + 2.0, frame_height }
    }

    fn notes_top(&self) -> f64 {
        self.frame_top + self.frame_height + Self::FOOT + 6.0
    }

    fn height(&self) -> f64 {
        self.notes_top() + ROW * self.notes.len() as f64
    }

    fn paint(&self, canvas: &Canvas, plot: &Plot, figure: &Figure) -> Drawn {
        let small = font(TICK_FONT, FontStyle::Normal, &INK);
        let write = |lines: &[String], style: TextStyle, top: f64| {
            lines.iter().enumerate().try_for_each(|(i, line)| {
                canvas.draw_text(line, &style, (units(MARGIN), units(top + ROW * i as f64)))
            })
        };
        canvas.fill(&WHITE)?;
        write(&self.title, font(14.0, FontStyle::Bold, &INK), ROW - 2.0)?;
        write(&self.notes, font(TICK_FONT, FontStyle::Italic, &GREY), self.notes_top() + 7.0)?;
        for (pen, name, (x, y)) in &self.keys {
            pen.paint_key(canvas, (*x, *y))?;
            canvas.draw_text(name, &small, (units(x + 24.0), units(*y)))?;
        }

        let (x, y) = figure.axes();
        let y = y.thinned(self.frame_height, TICK_FONT + 1.0);
        let (left, right) = (y.widest_label() + 32.0, MARGIN.max(x.widest_label() / 2.0));
        let (frame_width, label_room) = (WIDTH - MARGIN - left - right, x.widest_label() + 8.0);
        let mut chart = ChartBuilder::on(canvas)
            .margin_top(units(self.frame_top))
            .margin_bottom(units(self.height() - self.notes_top() + 6.0))
            .margin_left(units(MARGIN))
            .margin_right(units(right))
            .x_label_area_size(units(Self::FOOT))
            .y_label_area_size(units(left))
            .build_cartesian_2d(x.thinned(frame_width, label_room), y)?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID.stroke_width(units(1.0) as u32))
            .axis_style(GREY.stroke_width(units(1.0) as u32))
            .set_all_tick_mark_size(units(4.0))
            .label_style(small)
            .axis_desc_style(font(13.0, FontStyle::Normal, &INK))
            .x_desc(shorten(&plot.x_name, 13.0, frame_width))
            .y_desc(shorten(&plot.y_name, 13.0, self.frame_height + 2.0 * ROW))
            .draw()?;
        for (pen, shapes) in pens(plot).into_iter().zip(&figure.series) {
            for (brush, points) in shapes {
                let mut points: Vec<_> = points.iter().map(|at| chart.backend_coord(at)).collect();
                points.dedup();
                pen.paint(canvas, *brush, points)?;
            }
        }
        canvas.present()
    }
}

pub(super) fn svg(plot: &Plot, figure: &Figure) -> String {
    let page = Page::new(plot, figure);
    let height = page.height();
    let size = (units(WIDTH) as u32, units(height) as u32);
    let mut inner = String::new();
    page.paint(&SVGBackend::with_string(&mut inner, size).into_drawing_area(), plot, figure)
        .expect("drawing into a string cannot fail");
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {} {}\" stroke-linejoin=\"round\" role=\"img\" aria-label=\"{}\">\n{inner}</svg>\n",
        size.0,
        size.1,
        escape(&plot.title),
    )
}
