//! What the terminal and the report show of a table's model.

use stochgrad_lab::{Cell, Plot, Report, Table};
use vae::data::{Dataset, Rows};

use crate::output::column_names;
use crate::pictures;
use crate::report::MOST_ROWS;
use crate::{Model, Result};

/// The most columns in a table of rows, and the most that are plotted.
const MOST_COLUMNS: usize = 16;
/// The most bars for a column of text.
const MOST_BARS: usize = 10;

/// The first `most` columns' likelihoods, if each has its own.
pub fn kinds(model: &Model, data: &Dataset, most: usize) -> Option<Table> {
    let (columns, rows) = (model.vae().columns()?, [data.train(), data.test()]);
    let described = columns.kinds().into_iter().zip(columns.summaries(model.schema()));
    // Flags know a column with no name by its number.
    let numbers = || model.schema().positions().iter().map(|c| (c + 1).to_string()).collect();
    let lines = model
        .schema()
        .names()
        .map_or_else(numbers, <[_]>::to_vec)
        .into_iter()
        .zip(described)
        .enumerate()
        .take(most);
    let blank = Table::new(["column", "kind", "missing", "values"]);
    Some(lines.fold(blank, |table, (c, (name, (kind, values)))| {
        let missing =
            |rows: &Rows| (0..rows.len()).filter(|&row| rows.value(row, c).is_nan()).count();
        let missing: usize = rows.into_iter().map(missing).sum();
        table.row([name.into(), kind.to_string().into(), missing.into(), values.into()])
    }))
}

/// A few test rows and samples, and each column of `train` beside its samples.
pub fn show(page: Report, model: &Model, train: &Rows, test: &Rows) -> Result<Report> {
    let mut names = column_names(model.schema());
    names.truncate(MOST_COLUMNS);
    let blank = || Table::new([""].into_iter().chain(names.iter().map(String::as_str)));
    let add = |table: Table, title: String, rows: &Rows, row: usize| {
        let cell = |c| match rows.text(row, c) {
            text if rows.is_text(c) || text.len() <= 8 => Cell::from(text),
            _ => rows.value(row, c).into(),
        };
        table.row([title.into()].into_iter().chain((0..names.len()).map(cell)))
    };

    let indices = test.spread(5);
    let (rebuilt, mut pairs) = (model.reconstruct_rows(test, &indices)?, blank());
    for (place, &index) in indices.iter().enumerate() {
        pairs = add(pairs, format!("row {}", test.numbers()[index]), test, index);
        pairs = add(pairs, "reconstructed".into(), &rebuilt, place);
    }
    let (real, drawn) = (train.select(&train.spread(MOST_ROWS))?, model.sample_rows(MOST_ROWS, 0)?);
    let samples =
        (0..5).fold(blank(), |table, row| add(table, format!("sample {}", row + 1), &drawn, row));
    let mut page = page.heading("Reconstructions").table(&pairs).heading("Samples").table(&samples);
    for (c, name) in names.iter().enumerate() {
        page = page.plot(&shares(name, c, [("training rows", &real), ("samples", &drawn)]));
    }

    let path = model.decode_rows(&pictures::lines(model, test, 1)?)?;
    let path = (0..path.len()).fold(blank(), |table, i| add(table, format!("step {i}"), &path, i));
    let caption =
        "What the decoder expects along a straight line from one test row's code to another's.";
    Ok(page.heading("Interpolations").paragraph(caption).table(&path))
}

/// A histogram of column `c` for each series, or bars for its first series' commonest categories.
fn shares(name: &str, c: usize, series: [(&str, &Rows); 2]) -> Plot {
    let present =
        |rows: &Rows| Vec::from_iter((0..rows.len()).filter(|&row| !rows.value(row, c).is_nan()));
    if !series[0].1.is_text(c) {
        return series.into_iter().fold(
            Plot::new(name, "value", "share"),
            |plot, (title, rows)| {
                plot.histogram(title, present(rows).into_iter().map(|row| rows.value(row, c)))
            },
        );
    }
    let texts = series.map(|(_, rows)| {
        let mut texts = Vec::from_iter(present(rows).into_iter().map(|row| rows.text(row, c)));
        texts.sort_unstable();
        texts
    });
    let mut commonest: Vec<_> = texts[0].chunk_by(|a, b| a == b).collect();
    commonest.sort_by_key(|run| std::cmp::Reverse(run.len()));
    commonest.truncate(MOST_BARS);
    series.iter().zip(&texts).fold(Plot::new(name, "share", ""), |plot, ((title, _), texts)| {
        let share =
            |text| texts.iter().filter(|&other| other == text).count() as f64 / texts.len() as f64;
        plot.bars(title, commonest.iter().map(|run| (&run[0], share(&run[0]))))
    })
}
