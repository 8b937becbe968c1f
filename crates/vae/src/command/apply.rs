//! The commands that use a trained model: `eval`, `sample`, `encode` and `reconstruct`.

use std::path::{Path, PathBuf};

use clap::Args;
use vae::data::{Rows, encode_npy, write_atomically};
use vae::{Latent, Likelihood};

use crate::flags::count;
use crate::output::{self, column_names, numbered_csv};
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
        let rows = rows.read(&note.source, trainer.model().schema())?;
        report::name_strays(trainer.model(), &rows, "Note").iter().for_each(|line| say(line));
        Ok((trainer.model().clone(), rows))
    }
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    files: Files,
    /// Importance samples for each row [default: 5000, or 500 for a table by column]
    #[arg(long, value_name = "N", value_parser = count)]
    draws: Option<usize>,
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
        let is_by_column = model.vae().columns().is_some();
        let draws = self.draws.unwrap_or(if is_by_column { 500 } else { 5000 });
        let indices = rows.spread(self.rows.unwrap_or(usize::MAX));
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
                "Row {first} and {more} more score -inf: they lie outside the model, or too far from its data."
            ));
        }

        // A row with fewer cells has less to explain, so its score is not another's.
        let has_gaps = indices.iter().any(|&index| rows.missing(index) > 0);
        let names = ["log_likelihood", "elbo", "reconstruction", "kl"].into_iter();
        let names = names.chain(has_gaps.then_some("missing")).map(String::from).collect();
        let cells = |place: usize| {
            let row = found.rows[place];
            let figures = [row.log_likelihood, row.elbo(), row.reconstruction, row.kl];
            let missing = has_gaps.then(|| rows.missing(indices[place]).to_string());
            figures.iter().map(|x| format!("{x:?}")).chain(missing).collect()
        };
        let bytes = numbered_csv(&rows, &indices, names, cells)?;
        write(&out, &bytes, "each row's score (outliers score lowest)")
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
        let (schema, seed) = (model.schema(), self.seed);
        let rows = || match self.means {
            true => model.sample_mean_rows(count, seed),
            false => model.sample_rows(count, seed),
        };
        let bytes = match format {
            "png" => {
                let across = count.div_ceil(count.isqrt());
                pictures::grid(schema, model.sample_means(count, seed)?.to_vec(), across)?
            }
            "npy" => output::npy(schema, &rows()?)?,
            _ => output::plain_csv(schema, &rows()?)?,
        };
        write(&out, &bytes, &format!("{count} samples"))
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
        let (all, latent) = (rows.spread(usize::MAX), model.vae().latent());
        let (codes, width) = (model.encode(&rows, &all)?, latent.code_width());
        let code = |row: usize| {
            codes.as_slice()[row * width..][..width].iter().map(f32::to_string).collect()
        };
        let name = |i: usize| match latent {
            Latent::Categorical(_, classes) => format!("z{}_{}", i / classes + 1, i % classes + 1),
            _ => format!("z{}", i + 1),
        };
        let bytes = match format {
            "npy" => encode_npy(&[width], codes.as_slice())?,
            _ => numbered_csv(&rows, &all, (0..width).map(name).collect(), code)?,
        };
        write(&out, &bytes, &format!("the posterior means of {} rows", rows.len()))
    }
}

#[derive(Args)]
pub struct Reconstruct {
    #[command(flatten)]
    files: Files,
    /// Keep the cells that a table has, and only fill in the missing ones
    #[arg(long)]
    fill: bool,
    #[command(flatten)]
    data: NewRows,
}

impl Reconstruct {
    pub fn run(self) -> Result<()> {
        let (model, rows) = self.files.open(&self.data)?;
        let (out, format) = self.files.output("reconstructed", formats(&model))?;
        if self.fill && model.vae().columns().is_none() {
            return Err(
                "--fill needs a table that was trained by column, with no --likelihood".into()
            );
        } else if format == "png" {
            let indices = rows.spread(100);
            let what = format!("{} images, each above its reconstruction,", indices.len());
            return write(&out, &pictures::reconstructions(&model, &rows, &indices)?, &what);
        }
        let (all, count) = (rows.spread(usize::MAX), rows.len());
        let (made, what) = match self.fill {
            true => (model.fill_rows(&rows, &all)?, format!("{count} rows")),
            false => (
                model.reconstruct_rows(&rows, &all)?,
                format!("the reconstructions of {count} rows"),
            ),
        };
        let bytes = match format {
            "npy" => output::npy(model.schema(), &made)?,
            _ => numbered_csv(&rows, &all, column_names(model.schema()), |row| {
                output::texts(&made, row)
            })?,
        };
        match all.iter().map(|&row| rows.missing(row)).sum::<usize>() {
            0 if !self.fill => write(&out, &bytes, &what),
            gaps => write(&out, &bytes, &format!("{what}, with {gaps} missing cells filled in,")),
        }
    }
}

fn formats(model: &Model) -> &'static [&'static str] {
    if model.schema().image().is_some() { &["png", "npy", "csv"] } else { &["csv", "npy"] }
}

fn write(path: &Path, bytes: &[u8], what: &str) -> Result<()> {
    write_atomically(path, bytes)?;
    say(&format!("Wrote {what} to {}", path.display()));
    Ok(())
}
