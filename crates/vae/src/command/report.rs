//! The page that shows a trained model.

use std::path::Path;

use stochgrad::{Tape, Tensor};
use stochgrad_lab::{Cell, Diagram, Plot, Report, Table};
use vae::data::{Dataset, Rows, write_atomically};
use vae::{Epoch, Evaluation, Likelihood, Objective};

use crate::pictures::{self, ACROSS, Plane};
use crate::source::account;
use crate::terminal::say;
use crate::{Model, Result, Trainer, folder, tables};

pub const NO_LIKELIHOOD: &str =
    "Cross-entropy on grey values is no likelihood, so these figures bound no log-likelihood.";

/// The most rows that the page's figures come from.
pub const MOST_ROWS: usize = 2000;
/// The nats of KL below which a unit says next to nothing about a row.
const COLLAPSED: f64 = 0.01;
/// The most columns that the terminal lists, and that the page does.
const MOST_KINDS: [usize; 2] = [40, 1000];
/// The most strays that are named.
const MOST_STRAYS: usize = 5;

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
        Likelihood::ByColumn => {
            " Figures are for the scaled values, and missing cells are left out."
        }
        Likelihood::CrossEntropy => &format!(" {NO_LIKELIHOOD}"),
        _ => "",
    };
    let bound = if *k > 1 { &format!("the IWAE bound over {k} samples") } else { "the ELBO" };
    let bias = if estimator.is_biased(*k) { "BIASED" } else { "unbiased" };
    let decay = match training.decay {
        0 => String::new(),
        epochs => format!(", which falls to a tenth over {epochs} epochs"),
    };
    let steps =
        training.em.map_or("joint steps".into(), |[e, m]| format!("{e} E then {m} M steps"));
    [
        format!("Model: {}; {}; {weights} weights.", vae.latent(), vae.networks()),
        format!("Likelihood: {likelihood}.{remark}"),
        format!(
            "Objective: {bound}, by {estimator} ({bias}), in {steps} on {} rows at rate {}{decay}.",
            training.batch, training.rate
        ),
    ]
}

/// Says what is about to be trained: the columns' kinds, any strays, and these `sentences`.
pub fn introduce(trainer: &Trainer, data: &Dataset, sentences: &[String]) {
    if let Some(table) = tables::kinds(trainer.model(), data, MOST_KINDS[0]) {
        let rest = match data.train().columns().saturating_sub(MOST_KINDS[0]) {
            0 => String::new(),
            more => format!("{} will list the other {more}. ", folder::COLUMNS),
        };
        say(&format!(
            "\n{table}{rest}--column NAME=KIND corrects a kind, or keeps a column. A category is then read exactly as written.\n"
        ));
    }
    warnings(trainer.model(), data).iter().chain(sentences).for_each(|line| say(line));
}

/// Names the first of a model's strays among `rows`, each after a `lead`.
pub fn name_strays(model: &Model, rows: &Rows, lead: &str) -> Vec<String> {
    let strays = model.strays(rows);
    let named = strays.iter().take(MOST_STRAYS).map(|(_, cell)| format!("{lead}: {cell}."));
    let more = strays.len().saturating_sub(MOST_STRAYS);
    named.chain((more > 0).then(|| format!("So it is with {more} more rows."))).collect()
}

fn warnings(model: &Model, data: &Dataset) -> Vec<String> {
    let train = name_strays(model, data.train(), "A training row is left out of the figures");
    [train, name_strays(model, data.test(), "A test row is left out of the figures")].concat()
}

/// At most `MOST_ROWS` of the rows that are no strays, if there are any.
fn usual(model: &Model, rows: &Rows) -> Option<Rows> {
    let (strays, mut indices) = (model.strays(rows), rows.spread(MOST_ROWS));
    indices.retain(|index| strays.binary_search_by_key(index, |stray| stray.0).is_err());
    rows.select(&indices).ok()
}

/// A page that says what was read, and how it is modelled.
pub fn begin(title: &str, model: &Model, data: &Dataset, sentences: &[String]) -> Report {
    let page =
        Report::new(title).paragraph(&account(data).join(" ")).paragraph(&sentences.join(" "));
    let page = tables::kinds(model, data, MOST_KINDS[1]).iter().fold(page, Report::table);
    warnings(model, data).iter().fold(page, |page, warning| page.warning(warning))
}

/// Writes a finished run's report and pictures, and names the report.
pub fn write(folder: &Path, trainer: &Trainer, data: &Dataset) -> Result<()> {
    let page = begin("A variational autoencoder", trainer.model(), data, &describe(trainer));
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
/// it also writes the grids of reconstructions and samples into `folder`, and for a table its columns.
pub fn show_model(
    page: Report,
    folder: &Path,
    trainer: &Trainer,
    data: &Dataset,
) -> Result<Report> {
    let (model, is_image) = (trainer.model(), data.train().image().is_some());
    let train = usual(model, data.train()).unwrap_or_else(|| data.train().clone());
    let test = usual(model, data.test()).unwrap_or_else(|| train.clone());
    if let Some(table) = tables::kinds(model, data, usize::MAX) {
        write_atomically(folder.join(folder::COLUMNS), table.to_csv().as_bytes())?;
    }
    // A table's test rows are often too few to show a shape.
    let (mut page, rows, part) = match is_image {
        true => (images(page, folder, model, data.test())?, &test, "test"),
        false => (tables::show(page, model, &train, &test)?, &train, "training"),
    };

    let indices = rows.spread(MOST_ROWS);
    let plane = Plane::through(&model.encode(rows, &indices)?);
    let label = |index: usize| rows.labels().map_or("", |labels| &labels[index]);
    let points = plane.points.iter().zip(&indices).map(|(&[x, y], &index)| (x, y, label(index)));
    let title = format!("Posterior means of {part} rows");
    let plot = Plot::new(&title, "first principal component", "second");
    page = page.heading("The latent plane").plot(&plot.scatter(points));
    if is_image {
        page = page.image("The decoder's means across that plane.", &plane.decoded(model)?);
    }
    page = units(page, &model.evaluate(rows, &indices, 1)?, rows);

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
    let interpolations = model.decode(&pictures::lines(model, rows, 6)?)?.to_vec();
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

fn units(page: Report, found: &Evaluation, rows: &Rows) -> Report {
    let mut kls = found.kl_by_unit.clone();
    kls.sort_by(|a, b| b.total_cmp(a));
    let (units, active) = (kls.len(), found.active_units());
    let collapsed = kls.iter().filter(|&&kl| kl < COLLAPSED).count();
    let points = kls.iter().enumerate().map(|(rank, &kl)| (rank as f64 + 1.0, kl));
    let plot = Plot::new("KL by unit", "unit, from the most used", "nats per row").line("", points);
    let page = page.heading("Use of the latent units").plot(&plot).paragraph(&format!(
        "{active} of {units} units are active: their posterior mean varies by more than 0.01 over rows."
    ));
    // Spare units are healthy: few data need them all.
    if collapsed < units || rows.columns() == 1 {
        return page;
    }
    let finding = match rows.image() {
        Some(_) => "Posterior collapse: every image gets much the same code",
        None => "The latents are unused, so the model takes the columns as independent",
    };
    let warning = format!(
        "{finding}. If the data needs more, train for longer, or try --warm-up or --free-bits."
    );
    say(&warning);
    page.warning(&warning)
}
