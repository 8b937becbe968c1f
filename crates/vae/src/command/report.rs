//! The page that shows a trained model.

use std::path::Path;

use stochgrad::{Tape, Tensor};
use stochgrad_lab::{Cell, Diagram, Plot, Report, Table};
use vae::data::{Dataset, Rows, Schema, write_atomically};
use vae::{Epoch, Evaluation, Likelihood, Objective};

use crate::pictures::{self, ACROSS, Plane};
use crate::terminal::say;
use crate::{Model, Result, Trainer, folder};

pub const NO_LIKELIHOOD: &str =
    "Cross-entropy on grey values is no likelihood, so these figures bound no log-likelihood.";

/// The most test rows that the page's figures come from.
const MOST_ROWS: usize = 2000;
/// The nats of KL below which a unit says next to nothing about a row.
const COLLAPSED: f64 = 0.01;

/// The model, its likelihood and its objective, in a sentence each.
pub fn describe(trainer: &Trainer) -> [String; 3] {
    let (model, Objective { estimator, k, .. }) = (trainer.model(), trainer.objective());
    let (vae, training) = (model.vae(), trainer.training());
    let weights: usize = model.params().iter().map(|(_, tensor)| tensor.len()).sum();
    let likelihood = vae.likelihood();
    let remark = match likelihood {
        Likelihood::Bernoulli if model.schema().image().is_some() => {
            " Grey pixels are binarized afresh at each use."
        }
        Likelihood::Normal => {
            " Figures are for the scaled values, and each column's noise is learned."
        }
        Likelihood::CrossEntropy => &format!(" {NO_LIKELIHOOD}"),
        _ => "",
    };
    let bound = if *k > 1 { &format!("the IWAE bound over {k} samples") } else { "the ELBO" };
    let bias = if estimator.is_biased(*k) { "BIASED" } else { "unbiased" };
    let steps =
        training.em.map_or("joint steps".into(), |[e, m]| format!("{e} E then {m} M steps"));
    [
        format!("Model: {}; {}; {weights} weights.", vae.latent(), vae.networks()),
        format!("Likelihood: {likelihood}.{remark}"),
        format!(
            "Objective: {bound}, by {estimator} ({bias}), in {steps} on {} rows at rate {}.",
            training.batch, training.rate
        ),
    ]
}

/// Writes a finished run's report and pictures, and names the report.
pub fn write(folder: &Path, trainer: &Trainer, data: &Dataset) -> Result<()> {
    let page = Report::new("A variational autoencoder").paragraph(&data.summary());
    let page = page.paragraph(&describe(trainer).join(" "));
    let page = show_model(curves(page, trainer.history()), folder, trainer, data)?;
    finish(folder, &page)
}

pub fn finish(folder: &Path, page: &Report) -> Result<()> {
    let path = folder.join(folder::REPORT);
    write_atomically(&path, page.to_html().as_bytes())?;
    say(&format!("Open the report: {}", path.display()));
    Ok(())
}

pub fn curve(history: &[Epoch], figure: fn(&Epoch) -> f64) -> impl Iterator<Item = (f64, f64)> {
    history.iter().map(move |epoch| (epoch.epoch as f64, figure(epoch)))
}

fn curves(page: Report, history: &[Epoch]) -> Report {
    let Some(last) = history.last() else { return page };
    let seconds: f64 = history.iter().map(|epoch| epoch.seconds).sum();
    let figures = [last.train_elbo, last.test_elbo, last.reconstruction, last.kl, seconds];
    let table =
        Table::new(["epochs", "train ELBO", "test ELBO", "reconstruction", "KL", "seconds"])
            .row([last.epoch.into()].into_iter().chain(figures.map(Cell::from)));
    let plot = |title| Plot::new(title, "epoch", "nats per row");
    let elbo = plot("ELBO")
        .line("train", curve(history, |epoch| epoch.train_elbo))
        .line("test", curve(history, |epoch| epoch.test_elbo));
    let kl = plot("KL on the test rows").line("", curve(history, |epoch| epoch.kl));
    page.heading("Learning").table(&table).plot(&elbo).plot(&kl)
}

/// Adds what the model makes of the test rows, its latent space and its gradient's flow. For images,
/// it also writes the grids of reconstructions and samples into `folder`.
pub fn show_model(
    page: Report,
    folder: &Path,
    trainer: &Trainer,
    data: &Dataset,
) -> Result<Report> {
    let (model, rows) = (trainer.model(), data.test());
    let is_image = model.schema().image().is_some();
    let mut page =
        if is_image { images(page, folder, model, rows)? } else { records(page, model, rows)? };

    let indices = rows.spread(MOST_ROWS);
    let plane = Plane::through(&model.encode(rows, &indices)?);
    let label = |index: usize| rows.labels().map_or("", |labels| &labels[index]);
    let points = plane.points.iter().zip(&indices).map(|(&[x, y], &index)| (x, y, label(index)));
    let plot = Plot::new("Posterior means of test rows", "first principal component", "second");
    page = page.heading("The latent plane").plot(&plot.scatter(points));
    if is_image {
        page = page.image("The decoder's means across that plane.", &plane.decoded(model)?);
    }
    page = units(page, &model.evaluate(rows, &indices, 1)?);

    let t = tape(model, 0);
    declare_loss(&t, trainer, model.inputs(rows, &rows.spread(trainer.training().batch))?)?;
    Ok(page.heading("How the gradient crosses the draw").diagram(&Diagram::of(&t)?))
}

/// A tape that holds the model's weights.
pub fn tape(model: &Model, seed: u64) -> Tape<f32> {
    let mut t = Tape::seeded(seed);
    *t.params_mut() = model.params().clone();
    t
}

/// Declares a trainer's loss on the batch `x`, with the KL at its final weight.
pub fn declare_loss(t: &Tape<f32>, trainer: &Trainer, x: Tensor<f32>) -> stochgrad::Result<()> {
    let kl_weight = t.constant(Tensor::scalar(trainer.training().kl_weight as f32));
    t.cost(trainer.model().vae().loss(t, t.input("x", x), kl_weight, trainer.objective())?);
    Ok(())
}

fn images(page: Report, folder: &Path, model: &Model, rows: &Rows) -> Result<Report> {
    let reconstructions = pictures::reconstructions(model, rows, &rows.spread(3 * ACROSS))?;
    let samples =
        pictures::grid(model.schema(), model.sample_means(6 * ACROSS, 0)?.to_vec(), ACROSS)?;
    write_atomically(folder.join(folder::RECONSTRUCTIONS), &reconstructions)?;
    write_atomically(folder.join(folder::SAMPLES), &samples)?;
    let interpolations = pictures::interpolate(model, rows, 6)?.to_vec();
    let interpolations = pictures::grid(model.schema(), interpolations, ACROSS)?;
    Ok(page
        .heading("Reconstructions")
        .image(
            "Test images as the model sees them, each above its reconstruction.",
            &reconstructions,
        )
        .heading("Samples")
        .image("The decoder's means at draws from the prior.", &samples)
        .heading("Interpolations")
        .image("Each row runs straight from one test image's code to another's.", &interpolations))
}

/// For a table: a few rows in the file's units, and the first columns' histograms.
fn records(page: Report, model: &Model, rows: &Rows) -> Result<Report> {
    const MOST_COLUMNS: usize = 12;
    const MOST_HISTOGRAMS: usize = 6;
    let (schema, indices) = (model.schema(), rows.spread(MOST_ROWS));
    let (names, width) = (column_names(schema), schema.columns());
    let unscaled = |values: Tensor<f32>| {
        let mut values = values.to_vec();
        schema.unscale(&mut values);
        values
    };
    let blank =
        || Table::new([""].into_iter().chain(names.iter().take(MOST_COLUMNS).map(String::as_str)));
    let add = |table: Table, title: String, row: &[f32]| {
        table
            .row([title.into()].into_iter().chain(row.iter().take(MOST_COLUMNS).map(|&x| x.into())))
    };

    let real = unscaled(model.inputs(rows, &indices)?);
    let rebuilt = unscaled(model.reconstruct(rows, &indices)?);
    let mut pairs = blank();
    for ((&index, real), rebuilt) in
        indices.iter().zip(real.chunks(width)).zip(rebuilt.chunks(width)).take(5)
    {
        pairs = add(pairs, format!("row {}", rows.numbers()[index]), real);
        pairs = add(pairs, "reconstructed".into(), rebuilt);
    }
    let path = unscaled(pictures::interpolate(model, rows, 1)?);
    let path = path
        .chunks(width)
        .enumerate()
        .fold(blank(), |table, (i, row)| add(table, format!("step {i}"), row));
    let mut page = page.heading("Reconstructions").table(&pairs).heading("Samples");

    let drawn = unscaled(model.sample(MOST_ROWS, 0)?);
    for (c, name) in names.iter().enumerate().take(MOST_HISTOGRAMS) {
        let column =
            |values: &[f32]| values.chunks(width).map(|row| f64::from(row[c])).collect::<Vec<_>>();
        let plot = Plot::new(name, "value", "share").histogram("test rows", column(&real));
        page = page.plot(&plot.histogram("samples", column(&drawn)));
    }
    let caption =
        "The decoder's means along a straight line from one test row's code to another's.";
    Ok(page.heading("Interpolations").paragraph(caption).table(&path))
}

pub fn column_names(schema: &Schema) -> Vec<String> {
    let numbered = || (1..=schema.columns()).map(|column| format!("x{column}")).collect();
    schema.names().map_or_else(numbered, <[_]>::to_vec)
}

fn units(page: Report, found: &Evaluation) -> Report {
    let mut kls = found.kl_by_unit.clone();
    kls.sort_by(|a, b| b.total_cmp(a));
    let (units, active) = (kls.len(), found.active_units());
    let collapsed = kls.iter().filter(|&&kl| kl < COLLAPSED).count();
    let points = kls.iter().enumerate().map(|(rank, &kl)| (rank as f64 + 1.0, kl));
    let plot = Plot::new("KL by unit", "unit, from the most used", "nats per row").line("", points);
    let page = page.heading("Use of the latent units").plot(&plot).paragraph(&format!(
        "{active} of {units} units are active: their posterior mean varies by more than 0.01 over rows."
    ));
    if collapsed == 0 && active > 0 {
        return page;
    }
    let finding = match active {
        0 => "no unit is active, so every row gets much the same code".into(),
        _ => format!("{collapsed} of {units} units carry under {COLLAPSED} nats of KL"),
    };
    let warning = format!(
        "Posterior collapse: {finding}. If the data needs more, train for longer, or try --warm-up or --free-bits."
    );
    say(&warning);
    page.warning(&warning)
}
