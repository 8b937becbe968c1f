//! The folder of a run.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use clap::Args;
use serde::{Deserialize, Serialize};

use crate::source::Source;
use crate::{Result, Trainer};

pub const CHECKPOINT: &str = "checkpoint.safetensors";
pub const MODEL: &str = "model.safetensors";
pub const METRICS: &str = "metrics.csv";
pub const REPORT: &str = "report.html";
pub const RECONSTRUCTIONS: &str = "reconstructions.png";
pub const SAMPLES: &str = "samples.png";
pub const VARIANCES: &str = "variances.csv";
pub const CURVES: &str = "curves.csv";
const ALL: [&str; 8] =
    [CHECKPOINT, MODEL, METRICS, REPORT, RECONSTRUCTIONS, SAMPLES, VARIANCES, CURVES];

#[derive(Args)]
pub struct Destination {
    /// The folder to write [default: a fresh one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the run that --out holds
    #[arg(long, requires = "out")]
    overwrite: bool,
}

impl Destination {
    /// Refuses a folder that holds a run, unless that is to be replaced.
    pub fn expect_free(&self) -> Result<()> {
        let Some(out) = self.out.as_ref().filter(|_| !self.overwrite) else { return Ok(()) };
        let Some(file) = ALL.iter().find(|file| out.join(file).exists()) else { return Ok(()) };
        let fixes = "choose another --out, replace it with --overwrite, or go on with --resume";
        Err(format!("{} already holds a run ({file}); {fixes}", out.display()).into())
    }

    /// An existing folder with no run in it.
    pub fn create(&self) -> Result<PathBuf> {
        self.expect_free()?;
        let parent = self.out.as_deref().unwrap_or(Path::new("runs"));
        fs::create_dir_all(parent).map_err(|cause| blame(parent, cause))?;
        if self.out.is_some() {
            for file in ALL.map(|file| parent.join(file)).iter().filter(|file| file.exists()) {
                fs::remove_file(file).map_err(|cause| blame(file, cause))?;
            }
            return Ok(parent.into());
        }
        let mut number = 1;
        loop {
            let folder = parent.join(format!("{number:03}"));
            match fs::create_dir(&folder) {
                Ok(()) => return Ok(folder),
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(cause) => return Err(blame(&folder, cause).into()),
            }
        }
    }
}

fn blame(path: &Path, cause: io::Error) -> String {
    format!("{}: {cause}", path.display())
}

/// What the command keeps in a checkpoint, beside the library's own state.
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub source: Source,
    /// The epoch at which the run ends.
    pub epochs: usize,
}

pub fn open(folder: &Path) -> Result<(Trainer, Note)> {
    let path = folder.join(CHECKPOINT);
    if !path.is_file() {
        let expected = format!("a folder that `vae train` wrote, with a {CHECKPOINT}");
        return Err(format!("{} holds no run; expected {expected}", folder.display()).into());
    }
    let (trainer, note) = Trainer::open(&path)?;
    let foreign = |_| format!("{}: another program than `vae train` wrote it", path.display());
    Ok((trainer, serde_json::from_str(&note).map_err(foreign)?))
}

/// The checkpoint comes first: all else can be made again from it.
pub fn save(folder: &Path, trainer: &Trainer, note: &Note) -> Result<()> {
    trainer.save(folder.join(CHECKPOINT), &serde_json::to_string(note)?)?;
    trainer.model().save_weights(folder.join(MODEL))?;
    let mut metrics = csv::Writer::from_writer(Vec::new());
    trainer.history().iter().try_for_each(|epoch| metrics.serialize(epoch))?;
    Ok(vae::data::write_atomically(folder.join(METRICS), &metrics.into_inner()?)?)
}
