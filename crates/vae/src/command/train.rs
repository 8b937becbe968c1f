//! `vae train`.

use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use stochgrad::ErrorKind;
use vae::data::Dataset;
use vae::{Epoch, Estimator};

use crate::flags::{Settings, count, epochs_for};
use crate::folder::{self, Claim, Destination, Note};
use crate::source::{Source, account};
use crate::terminal::{bar, say};
use crate::{Result, Trainer, report};

/// The least time between two checkpoints.
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// About how many epochs are printed of a run that has many short ones.
const LINES: usize = 10;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Args)]
pub struct Train {
    /// Passes over the data, in all [default: enough for 1,500 steps, or 5,000 for a table, which
    /// stops sooner if it overfits]
    #[arg(long, value_name = "N", value_parser = count)]
    epochs: Option<usize>,
    /// How the gradient crosses the latent draw [default: pathwise; for discrete latents
    /// leave-one-out, or vimco if k > 1]
    #[arg(long)]
    estimator: Option<Estimator>,
    /// Go on from the checkpoint in this folder, with its settings. --epochs may extend the run, and
    /// --data and --test may say where its files have moved
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["estimator", "Destination", "Settings", "Columns", "Dialect"])]
    #[arg(conflicts_with_all = ["test_fraction", "image"])]
    resume: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    settings: Settings,
}

struct Run {
    folder: Claim,
    trainer: Trainer,
    note: Note,
    data: Dataset,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let Run { folder, mut trainer, mut note, data } = match self.resume.clone() {
            Some(folder) => self.reopen(folder)?,
            None => self.start()?,
        };
        // A second Ctrl-C does not wait. Files are replaced atomically, so that loses none. A hang-up
        // is left as it was found, which under `nohup` is ignored.
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, 130, INTERRUPTED.clone())?;
            flag::register(signal, INTERRUPTED.clone())?;
        }
        // The table of columns should still be on the screen at the end.
        let every = if note.stops_early { note.epochs.div_ceil(LINES) } else { 1 };

        folder::save(&folder, &trainer, &note)?;
        let mut next_save = Instant::now();
        while trainer.history().len() < note.epochs {
            let number = trainer.history().len() + 1;
            let title = format!("epoch {number}/{}", note.epochs);
            let kept = |error| format!("{error}. {} keeps the last checkpoint", folder.display());
            let finished = epoch(&mut trainer, &data, &title).map_err(kept)?;
            let stops = note.stops_early && finished.is_some() && overfits(&trainer);
            note.epochs = if stops { number } else { note.epochs };
            let (now, is_last) = (Instant::now(), number == note.epochs);
            if finished.is_none() || is_last || now >= next_save {
                folder::save(&folder, &trainer, &note).map_err(kept)?;
                next_save = Instant::now() + SAVE_EVERY;
            }
            let Some(Epoch { train_elbo, test_elbo, reconstruction, kl, seconds, .. }) = finished
            else {
                return Err(Interrupted(folder.to_path_buf(), trainer.steps()).into());
            };
            if number == 1 || number.is_multiple_of(every) || is_last {
                say(&format!(
                    "{title:<13} train ELBO {train_elbo:>8.2}   test ELBO {test_elbo:>8.2} = \
                     reconstruction {reconstruction:>8.2} - KL {kl:>5.2}   {seconds:.2} s"
                ));
            }
            if stops {
                say(
                    "Stopping, as the test ELBO has begun to fall. --epochs sets a length instead.",
                );
            }
        }
        report::write(&folder, &trainer, &data)
    }

    fn start(self) -> Result<Run> {
        let Self { mut source, settings, destination, .. } = self;
        destination.expect_free()?;
        let data = source.read_first(settings.seed, settings.is_by_column())?;
        let (model, defaults) = settings.model(&data)?;
        let estimator =
            self.estimator.unwrap_or(Estimator::suiting(model.vae().latent(), settings.k)[0]);
        let trainer = settings.trainer(model, &defaults, estimator, &data)?;
        report::introduce(&trainer, &data, &report::describe(&trainer));
        settings.idle(&[estimator]).for_each(|line| say(&line));
        let epochs = self.epochs.unwrap_or(epochs_for(
            defaults.steps,
            trainer.training().batch,
            &data,
            defaults.epochs,
        ));
        // A test file may be full of outliers, which a better model scores lower.
        let stops_early =
            self.epochs.is_none() && data.is_split() && data.train().image().is_none();
        let note = Note { source, epochs, stops_early };
        Ok(Run { folder: destination.create()?, trainer, note, data })
    }

    fn reopen(self, folder: PathBuf) -> Result<Run> {
        folder::expect_run(&folder)?;
        let folder = Claim::new(folder)?;
        let (trainer, mut note) = folder::open(&folder)?;
        let done = trainer.history().len();
        note.epochs = self.epochs.unwrap_or(note.epochs);
        note.stops_early &= self.epochs.is_none();
        if note.epochs < done {
            return Err(format!("--epochs is {}, but the run has done {done}", note.epochs).into());
        }
        note.source.follow(self.source)?;
        let fix = "give the original with --data or --test, or train anew";
        let data = note.source.read_again(trainer.model().schema(), fix)?;
        account(&data).iter().for_each(|line| say(line));
        say(&format!(
            "Resuming at step {}, with {done} of {} epochs done.",
            trainer.steps(),
            note.epochs
        ));
        report::introduce(&trainer, &data, &report::describe(&trainer));
        Ok(Run { folder, trainer, note, data })
    }
}

/// Whether the test ELBO, averaged over a few epochs, is clearly below what it was when the training
/// ELBO was lower. If both have fallen, the run has only stumbled.
fn overfits(trainer: &Trainer) -> bool {
    const LEAST_STEPS: u64 = 400;
    const WINDOW: usize = 15;
    const NATS: f64 = 0.5;
    let means = |epochs: &[Epoch]| {
        let mean = |of: fn(&Epoch) -> f64| epochs.iter().map(of).sum::<f64>() / WINDOW as f64;
        [mean(|epoch| epoch.train_elbo), mean(|epoch| epoch.test_elbo)]
    };
    let mut windows = trainer.history().windows(WINDOW).map(means);
    let last = windows.next_back().filter(|_| trainer.steps() >= LEAST_STEPS);
    last.is_some_and(|[train, test]| windows.any(|then| then[0] < train && then[1] > test + NATS))
}

/// One epoch under a progress bar, or `None` after Ctrl-C.
pub fn epoch(trainer: &mut Trainer, data: &Dataset, title: &str) -> Result<Option<Epoch>> {
    let bar = bar(title.into(), data.train().len().div_ceil(trainer.training().batch));
    let finished = trainer.epoch_with(data, |steps, loss| {
        bar.set_position(steps as u64);
        if steps % 16 == 1 {
            bar.set_message(format!("loss {loss:.2}"));
        }
        match INTERRUPTED.load(Ordering::Relaxed) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    finished.map_err(|error| match &error {
        // The engine names a line of this program, which is of no use to its user.
        vae::Error::Step { epoch, step, cause, .. } if cause.kind() == ErrorKind::Domain => {
            let rate = trainer.training().rate;
            let stopped = format!("training diverged at step {step}, in epoch {epoch}");
            format!("{stopped}; try a lower rate than --rate {rate}, or --clip").into()
        }
        _ => error.into(),
    })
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
