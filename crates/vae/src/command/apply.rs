//! The commands that use a trained model: `eval`, `sample`, `encode` and `reconstruct`.

use std::path::{Path, PathBuf};

use clap::Args;
use stochgrad::Tensor;
use stochgrad_lab::{Cell, Table};
use vae::data::{Rows, encode_csv, encode_npy, write_atomically};
use vae::{Latent, Likelihood};

use crate::flags::count;
use crate::source::NewRows;
use crate::terminal::{bar, say};
use crate::{Model, Result, folder, pictures, report};

/// A run, and the file to write.
#[derive(Args)]
struct Files {
    /// The folder that `vae train` wrote
    run: PathBuf,
    /// The file to write, whose extension gives its format [default: one in the run's folder]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace --out if it exists
    #[arg(long, requires = "out")]
    overwrite: bool,
}

impl Files {
    /// Where to write, and in which of `formats`. The first is the default.
    fn output(&self, stem: &str, formats: &[&'static str]) -> Result<(PathBuf, &'static str)> {
        let Some(out) = &self.out else {
            return Ok((self.run.join(stem).with_extension(formats[0]), formats[0]));
        };
        let (name, extension) = (out.display(), out.extension().unwrap_or_default());
        let Some(format) = formats.iter().find(|format| extension.eq_ignore_ascii_case(format))
        else {
            return Err(format!(
                "--out is {name}; expected it to end in .{}",
                formats.join(" or .")
            )
            .into());
        };
        if out.exists() && !self.overwrite {
            return Err(format!("{name} exists; choose another --out, or add --overwrite").into());
        }
        // Better to hear of it now than after a long evaluation.
        if out.parent().is_some_and(|parent| parent != Path::new("") && !parent.is_dir()) {
            return Err(format!("--out is {name}, whose folder does not exist").into());
        }
        Ok((out.clone(), format))
    }

    fn open(&self, rows: &NewRows) -> Result<(Model, Rows)> {
        let (trainer, note) = folder::open(&self.run)?;
        let rows = rows.read(note.source, trainer.model().schema())?;
        Ok((trainer.model().clone(), rows))
    }
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    files: Files,
    /// Importance samples for each row
    #[arg(long, value_name = "N", default_value = "5000", value_parser = count)]
    draws: usize,
    /// Score only this many rows, evenly spaced
    #[arg(long, value_name = "N", value_parser = count)]
    rows: Option<usize>,
    #[command(flatten)]
    data: NewRows,
}

impl Eval {
    pub fn run(self) -> Result<()> {
        let (out, _) = self.files.output("scores", &["csv"])?;
        let (model, rows) = self.files.open(&self.data)?;
        let (indices, draws) = (rows.spread(self.rows.unwrap_or(usize::MAX)), self.draws);
        let bar = bar("scoring".into(), indices.len());
        let found =
            model.evaluate_with(&rows, &indices, draws, |done| bar.set_position(done as u64))?;
        drop(bar);

        let (mean, units) = (found.mean(), model.vae().latent().units());
        say(&format!("Scored {} rows from {draws} draws each, in nats per row.", indices.len()));
        if model.vae().likelihood() == Likelihood::CrossEntropy {
            say(report::NO_LIKELIHOOD);
        }
        say(&format!("ELBO           {:>10.3}", mean.elbo()));
        say(&format!("reconstruction {:>10.3}", mean.reconstruction));
        say(&format!("KL             {:>10.3}", mean.kl));
        say(&format!("log-likelihood {:>10.3}", mean.log_likelihood));
        say(&format!("active units   {:>10}", format!("{} of {units}", found.active_units())));
        let mut overflows = indices.iter().zip(&found.rows).filter(|(_, row)| row.kl.is_infinite());
        if let Some((&first, _)) = overflows.next() {
            let (first, more) = (rows.numbers()[first], overflows.count());
            say(&format!(
                "Row {first} and {more} more score -inf: they lie too far from the training data."
            ));
        }

        let label = rows.labels().map(|_| "label");
        let figures = ["log_likelihood", "elbo", "reconstruction", "kl"];
        let mut table = Table::new(["row"].into_iter().chain(label).chain(figures));
        for (&index, row) in indices.iter().zip(&found.rows) {
            let label = rows.labels().map(|labels| Cell::from(&labels[index]));
            let figures =
                [row.log_likelihood, row.elbo(), row.reconstruction, row.kl].map(Cell::from);
            table =
                table.row([rows.numbers()[index].into()].into_iter().chain(label).chain(figures));
        }
        write(&out, table.to_csv().as_bytes(), "each row's score (outliers score lowest)")
    }
}

#[derive(Args)]
pub struct Sample {
    #[command(flatten)]
    files: Files,
    /// How many to draw
    #[arg(long, value_name = "N", default_value = "100", value_parser = count)]
    count: usize,
    /// Fixes the draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Give the decoder's means, with none of the likelihood's noise, as a PNG always does
    #[arg(long)]
    means: bool,
}

impl Sample {
    pub fn run(self) -> Result<()> {
        let (trainer, _) = folder::open(&self.files.run)?;
        let (model, count) = (trainer.model(), self.count);
        let (out, format) = self.files.output("sampled", formats(model))?;
        let rows = match self.means || format == "png" {
            true => model.sample_means(count, self.seed)?,
            false => model.sample(count, self.seed)?,
        };
        write(&out, &encode_rows(model, rows, None, format)?, &format!("{count} samples"))
    }
}

#[derive(Args)]
pub struct Encode {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    data: NewRows,
}

impl Encode {
    pub fn run(self) -> Result<()> {
        let (out, format) = self.files.output("latents", &["csv", "npy"])?;
        let (model, rows) = self.files.open(&self.data)?;
        let (codes, latent) =
            (model.encode(&rows, &rows.spread(usize::MAX))?, model.vae().latent());
        let name = |i: usize| match latent {
            Latent::Categorical(_, classes) => format!("z{}_{}", i / classes + 1, i % classes + 1),
            _ => format!("z{}", i + 1),
        };
        let names: Vec<_> = (0..latent.code_width()).map(name).collect();
        let bytes = match format {
            "npy" => encode_npy(&[names.len()], codes.as_slice())?,
            _ => encode_csv(&names, codes.as_slice(), rows.labels())?,
        };
        write(&out, &bytes, &format!("the posterior means of {} rows", rows.len()))
    }
}

#[derive(Args)]
pub struct Reconstruct {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    data: NewRows,
}

impl Reconstruct {
    pub fn run(self) -> Result<()> {
        let (model, rows) = self.files.open(&self.data)?;
        let (out, format) = self.files.output("reconstructed", formats(&model))?;
        if format == "png" {
            let indices = rows.spread(100);
            let what = format!("{} images, each above its reconstruction,", indices.len());
            return write(&out, &pictures::reconstructions(&model, &rows, &indices)?, &what);
        }
        let values = model.reconstruct(&rows, &rows.spread(usize::MAX))?;
        let bytes = encode_rows(&model, values, rows.labels(), format)?;
        write(&out, &bytes, &format!("the reconstructions of {} rows", rows.len()))
    }
}

fn formats(model: &Model) -> &'static [&'static str] {
    if model.schema().image().is_some() { &["png", "npy", "csv"] } else { &["csv", "npy"] }
}

/// A model's rows as a file, in the units and under the names of its data.
fn encode_rows(
    model: &Model,
    mut rows: Tensor<f32>,
    labels: Option<&[String]>,
    format: &str,
) -> Result<Vec<u8>> {
    let schema = model.schema();
    if format == "png" {
        let count = rows.shape()[0];
        return pictures::grid(schema, rows.to_vec(), count.div_ceil(count.isqrt()));
    }
    schema.unscale(rows.as_mut_slice());
    Ok(match format {
        "npy" => {
            encode_npy(&schema.image().map_or(vec![schema.columns()], Vec::from), rows.as_slice())?
        }
        _ => encode_csv(&report::column_names(schema), rows.as_slice(), labels)?,
    })
}

fn write(path: &Path, bytes: &[u8], what: &str) -> Result<()> {
    write_atomically(path, bytes)?;
    say(&format!("Wrote {what} to {}", path.display()));
    Ok(())
}
