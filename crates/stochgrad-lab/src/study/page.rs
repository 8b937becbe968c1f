//! A comparison as plots, and as one page.

use super::record::{Comparison, Point, Row};
use super::run::{DETAILED, KEPT};
use super::summary::{Scope, is_within_noise};
use super::{Measurement, Summary};
use crate::{Plot, Report};

impl Comparison {
    /// A page with the variants ranked, or a sweep's plots; then the comparison, histograms of the
    /// estimates, the sources of the variance, the sites and the diagram. More can be added before it is saved.
    pub fn report(&self, title: &str) -> Report {
        let mut report = Report::new(title);
        let (point, mut place) = (&self.points[0], String::new());
        let mut first = std::borrow::Cow::Borrowed(self);
        if let (Some(name), Some(x)) = (&self.sweep, point.x) {
            report = report.heading(&format!("Against {name}")).plot(&self.variance_plot());
            report = report.plot(
                &self
                    .plot("Signal-to-noise ratio", "|mean| / sd", |s| Some(s.signal_to_noise()))
                    .log_y(),
            );
            report = report.plot(
                &self
                    .plot("Variance times time", "variance × seconds", |s| {
                        Some(s.variance_times_seconds())
                    })
                    .log_y(),
            );
            if self.totals().any(|summary| summary.bias().is_some()) {
                report = report.plot(&self.plot(
                    "Bias",
                    "bias; its norm over several entries",
                    Summary::bias,
                ));
            }
            place = format!(", at {name} = {x}");
            first.to_mut().points.truncate(1);
        } else {
            report = self.ranking(report);
        }
        report = self.warnings().iter().fold(report, |report, text| report.warning(text));
        report = report.heading("Comparison").table(&self.table());
        report = self
            .notes()
            .iter()
            .chain(&self.labels())
            .fold(report, |report, note| report.paragraph(note));
        let histograms = histograms(point);
        if !histograms.is_empty() {
            report = report.heading(&format!("The estimates{place}"));
            report = report.paragraph(&format!("One estimate from each replicate below {KEPT}."));
            report = histograms.iter().fold(report, Report::plot);
        }
        report = report.heading(&format!("Where the variance comes from{place}")).paragraph(&format!(
            "A parameter's share is its entries' part of the summed variance. The estimate is also the sum of a \
             pathwise part and of each site's score term and correction. The share of such a part is its covariance \
             with the whole, over the variance of the whole, on the replicates below {DETAILED}. It is negative \
             where the part cancels noise."
        ));
        report =
            report.table(&first.sources()).heading(&format!("Sites{place}")).table(&first.sites());
        match &point.diagram {
            Some((label, diagram)) => report
                .heading(&format!("Gradient flow{place}"))
                .paragraph(&format!("Replicate 0 of “{label}”."))
                .diagram(diagram),
            None => report,
        }
    }

    /// Adds the variants by variance times time, the best first.
    fn ranking(&self, report: Report) -> Report {
        let mut ranked: Vec<Summary<'_>> = self.totals().collect();
        ranked.sort_by(|a, b| a.inefficiency().value.total_cmp(&b.inefficiency().value));
        let mut unbiased = ranked.iter().filter(|own| !own.is_biased());
        let answer = match (unbiased.next(), unbiased.next()) {
            (None, _) => "No variant is unbiased.".into(),
            (Some(only), None) => format!("The only unbiased variant is “{}”.", only.label()),
            (Some(best), Some(next)) => {
                let lead = match next.inefficiency().over(best.inefficiency()) {
                    _ if best.has_no_variance() => "with no variance".into(),
                    gain if is_within_noise(gain) => {
                        format!("though “{}” is within noise of it", next.label())
                    }
                    gain => format!("by a factor of {gain} over “{}”", next.label()),
                };
                format!("The best unbiased variant is “{}”, {lead}.", best.label())
            }
        };
        // No variance has no place on a logarithmic axis, and is drawn below all the others.
        let lengths =
            ranked.iter().filter(|own| !own.has_no_variance()).map(|own| own.inefficiency().value);
        let least = lengths.reduce(f64::min).map_or(1e-6, |least| least / 10.0);
        let bar = |own: &Summary<'_>| {
            let series = if own.is_biased() { 1 } else { 2 * usize::from(own.has_no_variance()) };
            let label = if own.is_biased() {
                format!("(biased) {}", own.label())
            } else {
                own.label().into()
            };
            (label, 1e6 * own.inefficiency().value.max(least), series)
        };
        let bars: Vec<_> = ranked.iter().map(bar).collect();
        let plot = Plot::new("Variance times time", "variance × µs; shorter is better", "").log_x();
        report
            .paragraph(&answer)
            .plot(&plot.ranked_bars(&["unbiased", "biased", "no variance"], &bars))
    }

    /// The summed variance of each variant against the swept value, on a logarithmic axis. Formulas
    /// can be laid over it by [`Plot::reference`].
    pub fn variance_plot(&self) -> Plot {
        self.plot("Variance", "variance, summed over the entries", |s| Some(s.variance())).log_y()
    }

    fn plot<'a>(
        &'a self,
        title: &str,
        y_name: &str,
        figure: impl Fn(&Summary<'a>) -> Option<Measurement>,
    ) -> Plot {
        let xs = || self.points.iter().filter_map(|point| point.x);
        let (low, high) = (xs().fold(f64::INFINITY, f64::min), xs().fold(0.0, f64::max));
        let mut plot =
            Plot::new(title, self.sweep.as_deref().unwrap_or("nothing is swept"), y_name);
        if low > 0.0 && high >= 30.0 * low {
            plot = plot.log_x();
        }
        let mut points: Vec<_> = self.points.iter().collect();
        points.sort_by(|a, b| a.x.unwrap_or(0.0).total_cmp(&b.x.unwrap_or(0.0)));
        for variant in 0..self.points[0].rows.len() {
            let place = |point: &&'a Point| {
                let y = figure(&point.summary(&point.rows[variant], Scope::Whole)?)?;
                Some((point.x?, y.value, y.error))
            };
            let rows: Vec<_> = points.iter().map(|point| &point.rows[variant]).collect();
            plot = plot.line_with_bars(&series_name(&rows), points.iter().filter_map(place));
        }
        plot
    }
}

/// The words that a variant's labels share along a sweep: a swept temperature is part of the label.
fn series_name(rows: &[&Row]) -> String {
    let words: Vec<Vec<&str>> = rows.iter().map(|row| row.label.split(' ').collect()).collect();
    let shared = |(i, &word): (usize, &&str)| {
        if words.iter().all(|other| other.get(i) == Some(&word)) {
            word.to_owned()
        } else {
            "…".to_owned()
        }
    };
    let name: Vec<_> = words[0].iter().enumerate().map(shared).collect();
    name.join(" ") + if rows.iter().any(|row| row.is_biased()) { " (biased)" } else { "" }
}

/// More histograms than this hide one another.
const MOST_OVERLAID: usize = 4;

/// For each entry whose estimates were kept, those of the variants around the true value.
fn histograms(point: &Point) -> Vec<Plot> {
    let mut plots = Vec::new();
    for (name, index) in point.entries() {
        let entry = point.name(Scope::Entry(name, index));
        let draws = |row: &Row| Some((row.title(), row.measured()?.draws.get(&entry)?.0.clone()));
        let series: Vec<_> = point.rows.iter().filter_map(draws).collect();
        for group in series.chunks(MOST_OVERLAID) {
            let mut plot =
                Plot::new(&format!("Gradient in {entry}"), "estimate", "share of replicates");
            for (label, draws) in group {
                plot = plot.histogram(label, draws.clone());
            }
            plots.push(match point.reference.gradient.get(name) {
                Some(truth) => plot.mark("true value", truth[index].value),
                None => plot,
            });
        }
    }
    plots
}
