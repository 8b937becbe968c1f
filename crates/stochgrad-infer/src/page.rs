//! A fit as a page.

use stochgrad_lab::{Plot, Report};

use crate::posterior::Posterior;
use crate::summary::{column, element_name, table};

const MOST_POINTS: usize = 100;
const MOST_HISTOGRAMS: usize = 12;

impl Posterior<'_> {
    /// A page with the verdict, the table, the ELBO's curve, and histograms of the first elements.
    pub fn report(&self) -> Report {
        let report = Report::new("A variational fit").paragraph(&self.headline());
        let report = self.warnings().fold(report, Report::warning);
        let report = report.heading("The posterior").table(&table(&self.summaries, 100));
        let report = report.heading("The steps").plot(&self.curve_plot());
        self.histograms().iter().fold(report.heading("The draws"), Report::plot)
    }

    /// The first element of each name, then the second of each, and so on, while there is room.
    fn histograms(&self) -> Vec<Plot> {
        let having = |place| {
            self.summaries
                .iter()
                .enumerate()
                .filter(move |(_, x)| place < x.mean.len())
                .map(move |(name, _)| (name, place))
        };
        let mut shown: Vec<_> =
            (0..MOST_HISTOGRAMS).flat_map(having).take(MOST_HISTOGRAMS).collect();
        shown.sort_unstable();
        let histogram = |(name, place): (usize, usize)| {
            let summary = &self.summaries[name];
            let title = element_name(&summary.name, summary.mean.shape(), place);
            Plot::new(&title, "value", "share of draws")
                .histogram("", column(&self.draws[&summary.name], place))
        };
        shown.into_iter().map(histogram).collect()
    }

    fn curve_plot(&self) -> Plot {
        let stride = self.curve().len().div_ceil(MOST_POINTS);
        let means = self.curve().chunks(stride).enumerate().map(|(place, steps)| {
            ((place * stride + steps.len()) as f64, steps.iter().sum::<f64>() / steps.len() as f64)
        });
        let end = self.curve().len() as f64;
        Plot::new("The ELBO", "step", "nats")
            .line(&format!("mean of {stride} steps"), means)
            .reference("fitted guide", [(0.0, self.elbo()), (end, self.elbo())])
    }
}
