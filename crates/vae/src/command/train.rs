//! `vae train`.

use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use vae::data::Dataset;
use vae::{Epoch, Estimator};

use crate::flags::{Settings, count};
use crate::folder::{self, Destination, Note};
use crate::source::Source;
use crate::terminal::{bar, say};
use crate::{Result, Trainer, report};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Args)]
pub struct Train {
    /// Passes over the data, in all [default: enough for 1,500 steps, from 10 to 200]
    #[arg(long, value_name = "N", value_parser = count)]
    epochs: Option<usize>,
    /// How the gradient crosses the latent draw [default: pathwise; for discrete latents
    /// leave-one-out, or vimco if k > 1]
    #[arg(long)]
    estimator: Option<Estimator>,
    /// Go on from the checkpoint in this folder, with its settings. --epochs may extend the run, and
    /// --data may say where its data has moved
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["estimator", "Destination", "Settings", "Split", "Columns", "Dialect"])]
    resume: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    settings: Settings,
}

struct Run {
    folder: PathBuf,
    trainer: Trainer,
    note: Note,
    data: Dataset,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let Run { folder, mut trainer, note, data } = match self.resume.clone() {
            Some(folder) => self.reopen(folder)?,
            None => self.start()?,
        };
        report::describe(&trainer).iter().for_each(|line| say(line));
        // A second Ctrl-C does not wait. Files are replaced atomically, so that loses none.
        ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(130);
            }
        })?;

        folder::save(&folder, &trainer, &note)?;
        while trainer.history().len() < note.epochs {
            let title = format!("epoch {}/{}", trainer.history().len() + 1, note.epochs);
            let kept = |error| format!("{error}. {} keeps the last checkpoint", folder.display());
            let finished = epoch(&mut trainer, &data, &title).map_err(kept)?;
            folder::save(&folder, &trainer, &note).map_err(kept)?;
            let Some(Epoch { train_elbo, test_elbo, reconstruction, kl, seconds, .. }) = finished
            else {
                return Err(Interrupted(folder, trainer.steps()).into());
            };
            say(&format!(
                "{title:<13} train ELBO {train_elbo:>8.2}   test ELBO {test_elbo:>8.2} = \
                 reconstruction {reconstruction:>8.2} - KL {kl:>5.2}   {seconds:.2} s"
            ));
        }
        report::write(&folder, &trainer, &data)
    }

    fn start(self) -> Result<Run> {
        let Self { mut source, settings, destination, .. } = self;
        destination.expect_free()?;
        let data = source.read_first(settings.seed)?;
        say(&data.summary());
        let usual = Estimator::suiting(settings.latent()?, settings.k)[0];
        let trainer =
            settings.trainer(settings.model(&data)?, self.estimator.unwrap_or(usual), &data)?;
        let epochs = self.epochs.unwrap_or(settings.epochs_for(1500, &data, [10, 200]));
        Ok(Run { folder: destination.create()?, trainer, note: Note { source, epochs }, data })
    }

    fn reopen(self, folder: PathBuf) -> Result<Run> {
        let (trainer, mut note) = folder::open(&folder)?;
        let done = trainer.history().len();
        note.epochs = self.epochs.unwrap_or(note.epochs);
        if note.epochs < done {
            return Err(format!("--epochs is {}, but the run has done {done}", note.epochs).into());
        }
        let data = note.source.read_again(self.source.data)?;
        say(&data.summary());
        say(&format!(
            "Resuming at step {}, with {done} of {} epochs done.",
            trainer.steps(),
            note.epochs
        ));
        Ok(Run { folder, trainer, note, data })
    }
}

/// One epoch under a progress bar, or `None` after Ctrl-C.
pub fn epoch(trainer: &mut Trainer, data: &Dataset, title: &str) -> Result<Option<Epoch>> {
    let bar = bar(title.into(), data.train().len().div_ceil(trainer.training().batch));
    Ok(trainer.epoch_with(data, |steps, loss| {
        bar.set_position(steps as u64);
        if steps % 16 == 1 {
            bar.set_message(format!("loss {loss:.2}"));
        }
        match INTERRUPTED.load(Ordering::Relaxed) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    })?)
}

/// Ctrl-C stopped the run in this folder, after this step.
#[derive(Debug)]
pub struct Interrupted(PathBuf, u64);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (folder, step) = (self.0.display(), self.1);
        write!(f, "interrupted, and saved at step {step}; go on with `vae train --resume {folder}`")
    }
}

impl std::error::Error for Interrupted {}
