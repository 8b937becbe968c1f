use super::axis::{Axis, Scale};
use super::figure::Figure;
use super::*;
use crate::report::tests::texts;
use plotters::coord::ranged1d::{Ranged, ValueFormatter};

fn plot() -> Plot {
    Plot::new("title", "x", "y")
}

fn tick_labels(scale: Scale, low: f64, high: f64) -> String {
    let extent = (scale.position(low).unwrap(), scale.position(high).unwrap());
    let axis = Axis::numeric(scale, extent, false);
    axis.key_points(10).iter().map(|at| axis.format_ext(at)).collect::<Vec<_>>().join(" ")
}

#[test]
fn ticks_are_round_and_distinct_at_every_scale() {
    assert_eq!(tick_labels(Scale::Linear, -0.4, 0.4), "-0.4 -0.2 0 0.2 0.4");
    assert_eq!(tick_labels(Scale::Linear, 1e-20, 3e-20), "1.0e-20 1.5e-20 2.0e-20 2.5e-20 3.0e-20");
    assert_eq!(tick_labels(Scale::Log, 0.01, 100.0), "0.01 0.1 1 10 100");
    assert_eq!(tick_labels(Scale::Log, 1.0, 20.0), "1 2 5 10 20");
    assert_eq!(tick_labels(Scale::Log, 2.0, 6.0), "2 3 4 5 6");
}

#[test]
fn any_pair_of_awkward_values_gives_a_well_formed_plot() {
    let awkward =
        [f64::NAN, f64::INFINITY, f64::MIN, f64::MAX, -1e300, 0.0, 5e-324, 1.0, 1.0 + 1e-15];
    for (a, b) in awkward.iter().flat_map(|&a| awkward.map(|b| (a, b))) {
        let plots = [
            plot().line_with_band("l", [(a, b, a), (b, a, b)]).reference("r", [(a, a), (b, b)]),
            plot().line_with_bars("l", [(a, a, b)]).scatter([(a, b, 0), (b, b, 1)]),
            plot().histogram("h", [a, b]).mark("m", a),
            plot().bars("b", [("a", a), ("b", b)]),
        ];
        for plot in plots.into_iter().flat_map(|plot| [plot.clone().log_x().log_y(), plot]) {
            let svg = plot.to_svg();
            assert!(texts(&svg).contains(&"x".to_owned()) && !svg.contains("NaN"), "{plot:?}");
        }
    }
}

#[test]
fn what_is_not_drawn_is_counted() {
    let notes = |plot: Plot| Figure::new(&plot).notes;
    assert_eq!(notes(plot().line("l", []).histogram("h", [])), ["No data."]);
    let gaps = plot().log_y().line("l", [(0.0, 1.0), (1.0, 0.0), (2.0, f64::NAN), (3.0, 2.0)]);
    assert_eq!(notes(gaps), ["Values not finite, or off the scale: 2."]);
    let tails = plot().histogram("h", (0..1000).map(f64::from));
    assert_eq!(notes(tails), ["Values in the tails, beyond the bins: 10."]);
    let crowd = plot().scatter((0..20_000).map(|i| (f64::from(i), 0.0, i % 10)));
    assert_eq!(notes(crowd), ["One in 4 of 20000 points is drawn."]);
}

#[test]
fn a_histogram_shows_shares_and_reaches_its_mark() {
    let plot = plot().histogram("h", [0.0, 0.0, 0.0, 1.0]).mark("truth", 5.0);
    let figure = Figure::new(&plot);
    let outline = &figure.series[0][0].1;
    assert_eq!(outline[1], (0.0, 0.75));
    assert!(outline.iter().any(|&(_, share)| share == 0.25));
    assert!(figure.axes().0.range().contains(&5.0));
}
