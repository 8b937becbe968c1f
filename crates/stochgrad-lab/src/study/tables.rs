//! A comparison as tables and notes, for a terminal, a spreadsheet or a page.

use std::fmt;
use std::path::Path;

use stochgrad::Result;

use super::record::{Comparison, Exactness, Outcome, Point, Row};
use super::run::DETAILED;
use super::summary::{SETTLED, Scope};
use super::{Measurement, Summary, listed};
use crate::text::printable;
use crate::{Cell, Table};

/// The most lines that a variant gets in a table for reading.
const MOST_LINES: usize = 12;

impl Point {
    /// The finest scopes that fit a table.
    pub(super) fn scopes(&self) -> Vec<Scope<'_>> {
        let mut scopes: Vec<_> =
            self.entries().take(MOST_LINES + 1).map(|(name, i)| Scope::Entry(name, i)).collect();
        if scopes.len() > MOST_LINES {
            scopes = self.params.keys().map(|name| Scope::Param(name)).collect();
        }
        if scopes.len() > MOST_LINES {
            scopes.clear();
        }
        scopes.extend((scopes.len() != 1).then_some(Scope::Whole));
        scopes
    }
}

fn remark(summary: &Summary<'_>) -> &'static str {
    match (summary.is_settled(), summary.is_exact()) {
        (false, _) => "unsettled",
        (true, true) => "exact",
        (true, false) => "sampled",
    }
}

impl Comparison {
    /// The table for reading: a line for each variant and entry, or parameter if the entries are many.
    /// A sweep has a line for each variant and point, over the whole gradient.
    pub fn table(&self) -> Table {
        let columns = [
            "estimator",
            "entry",
            "mean",
            "bias",
            "variance",
            "SNR",
            "µs a draw",
            "variance × µs",
            "figures",
        ];
        let micro = Measurement::exact(1e6);
        self.by_row(&columns, |point, row| {
            let scopes = match point.scopes() {
                scopes if self.points.len() == 1 || scopes.len() == 1 => scopes,
                _ => vec![Scope::Whole],
            };
            let line = |scope| {
                let s = point.summary(row, scope)?;
                let times = [s.seconds(), s.variance_times_seconds()].map(|x| x.times(micro));
                let figures =
                    [Some(s.mean()), s.bias(), Some(s.variance()), Some(s.signal_to_noise())];
                let mut cells = vec![point.name(scope).into()];
                cells.extend(figures.into_iter().chain(times.map(Some)).map(Cell::from));
                Some([cells, vec![remark(&s).into()]].concat())
            };
            match row.outcome {
                Outcome::Measured(_) => scopes.into_iter().filter_map(line).collect(),
                Outcome::Refused(_) => {
                    vec![[vec![Cell::default(); 7], vec!["refused".into()]].concat()]
                }
            }
        })
    }

    /// Every entry of every variant, with each figure and its standard error in full.
    pub fn to_csv(&self) -> String {
        self.full_table().to_csv()
    }

    /// Writes [`to_csv`](Self::to_csv) to a file.
    #[track_caller]
    pub fn save_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        self.full_table().save_csv(path)
    }

    /// The table behind [`to_csv`](Self::to_csv).
    pub fn full_table(&self) -> Table {
        let figures = ["mean", "bias", "variance", "snr", "seconds", "variance_times_seconds"];
        let errors = figures.map(|figure| format!("{figure}_se"));
        let mut columns = vec!["estimator", "entry"];
        columns.extend(figures.iter().zip(&errors).flat_map(|(figure, error)| [*figure, error]));
        columns.extend(["figures", "replicates", "reason"]);
        self.by_row(&columns, |point, row| {
            let line = |(name, index)| {
                let s = point.summary(row, Scope::Entry(name, index))?;
                let figures =
                    [s.variance(), s.signal_to_noise(), s.seconds(), s.variance_times_seconds()];
                let figures = [Some(s.mean()), s.bias()].into_iter().chain(figures.map(Some));
                let pair =
                    |x: Option<Measurement>| [x.map(|x| x.value).into(), x.map(|x| x.error).into()];
                let mut cells = vec![point.name(Scope::Entry(name, index)).into()];
                cells.extend(
                    figures.flat_map(pair).chain([remark(&s).into(), self.replicates().into()]),
                );
                Some(cells)
            };
            match &row.outcome {
                Outcome::Measured(_) => point.entries().filter_map(line).collect(),
                Outcome::Refused(reason) => {
                    vec![
                        [
                            vec![Cell::default(); 13],
                            vec!["refused".into(), Cell::default(), reason.into()],
                        ]
                        .concat(),
                    ]
                }
            }
        })
    }

    /// Where each variant's variance comes from: the shares of the parameters, which add up to 1, and
    /// those of the pathwise part and of the sites' score terms, which do too.
    pub fn sources(&self) -> Table {
        self.by_row(&["estimator", "source", "variance by itself", "share"], |point, row| {
            let (Some(measured), Some(whole)) = (row.measured(), point.summary(row, Scope::Whole))
            else {
                return Vec::new();
            };
            let param = |name: &String| {
                let variance = point.summary(row, Scope::Param(name))?.variance().value;
                Some((format!("parameter {name}"), variance, variance / whole.variance().value))
            };
            let mut sources: Vec<_> = point.params.keys().filter_map(param).collect();
            sources.sort_by(|a, b| b.1.total_cmp(&a.1));
            sources.truncate(MOST_LINES);
            sources.extend(
                measured.split.shares().map(|(name, own, share)| (name.to_owned(), own, share)),
            );
            let line = |(name, own, share): (String, f64, f64)| {
                vec![name.into(), own.into(), share.is_finite().then_some(share).into()]
            };
            sources.into_iter().map(line).collect()
        })
    }

    pub(super) fn sites(&self) -> Table {
        let columns = ["estimator", "site", "draws", "distribution", "treated by", "why"];
        self.by_row(&columns, |_, row| {
            let sites = row.measured().into_iter().flat_map(|measured| &measured.sites);
            let line = |site: &super::record::Site| {
                let words = [&site.distribution, &site.estimator, &site.reason].map(Cell::from);
                [vec![(&site.name).into(), site.count.into()], words.into()].concat()
            };
            sites.map(line).collect()
        })
    }

    /// A table whose every line starts with the swept value, if there is one, and the variant.
    fn by_row(&self, columns: &[&str], lines: impl Fn(&Point, &Row) -> Vec<Vec<Cell>>) -> Table {
        let mut table =
            Table::new(self.sweep.as_deref().into_iter().chain(columns.iter().copied()));
        for point in &self.points {
            for row in &point.rows {
                for line in lines(point, row) {
                    table = table.row(
                        point.x.map(Cell::from).into_iter().chain([row.title().into()]).chain(line),
                    );
                }
            }
        }
        table
    }

    /// What was run, and what it is compared with.
    pub(super) fn notes(&self) -> Vec<String> {
        let ranges: Vec<_> = self.ranges.iter().map(|range| format!("{range:?}")).collect();
        let mut notes = vec![format!(
            "Replicates {} of seed {}; ± is one standard error.",
            ranges.join(", "),
            self.seed
        )];
        notes.extend(
            self.points.iter().map(|point| format!("True gradient: {}.", point.reference.method)),
        );
        for row in self.points.iter().flat_map(|point| &point.rows) {
            if let Some(Exactness::Unknown(Some(reason))) =
                row.measured().map(|measured| &measured.exact)
            {
                notes.push(format!("Sampled, not exact, for {}: {reason}.", row.label));
            }
        }
        let rows = self.points.iter().flat_map(|point| &point.rows);
        let eager =
            rows.filter(|row| row.measured().is_some_and(|measured| !measured.timing.planned));
        let eager = distinct(eager.map(|row| row.label.clone()).collect());
        if !eager.is_empty() {
            notes.push(format!("Timed on the eager tape, for want of a plan: {}.", listed(eager)));
        }
        if self.ranges[0].start >= DETAILED {
            notes.push(format!(
                "The parts of the variance, and histograms, need replicates below {DETAILED}."
            ));
        }
        distinct(notes)
    }

    /// Why each variant that is marked as biased is.
    pub(super) fn labels(&self) -> Vec<String> {
        let rows = self.points.iter().flat_map(|point| &point.rows);
        let whys = rows.flat_map(|row| {
            row.measured().into_iter().flat_map(|own| &own.biased).map(move |why| (row, why))
        });
        distinct(whys.map(|(row, why)| format!("{}: {why}", row.label)).collect())
    }

    /// What a reader must not miss.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for point in &self.points {
            for row @ Row { label, .. } in &point.rows {
                if let Outcome::Refused(reason) = &row.outcome {
                    warnings.push(format!("{label} was refused: {reason}"));
                }
                let mut summaries =
                    point.scopes().into_iter().filter_map(|scope| point.summary(row, scope));
                if summaries.any(|summary| !summary.is_settled()) {
                    warnings.push(format!(
                        "A variance of {label} has not settled: it is not finite, or its standard error is over {}% of \
                         it. Run more replicates; if that does not help, the tails are heavy and no ± can be trusted.",
                        100.0 * SETTLED
                    ));
                }
            }
        }
        distinct(warnings)
    }
}

fn distinct(mut lines: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    lines
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.table())?;
        self.notes()
            .iter()
            .chain(&self.labels())
            .chain(&self.warnings())
            .try_for_each(|line| write!(f, "\n{}", printable(line)))
    }
}
