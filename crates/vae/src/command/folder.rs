//! The folder of a run.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Deref;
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
pub const COLUMNS: &str = "columns.csv";
const ALL: [&str; 8] =
    [CHECKPOINT, MODEL, METRICS, REPORT, RECONSTRUCTIONS, SAMPLES, VARIANCES, CURVES];
/// What else is written from a run, and is wrong once that run is replaced.
const DERIVED: [&str; 7] = [
    COLUMNS,
    "scores.csv",
    "latents.csv",
    "sampled.csv",
    "sampled.png",
    "reconstructed.csv",
    "reconstructed.png",
];

/// A folder that no other run may write until this is dropped, or its process dies.
pub struct Claim {
    folder: PathBuf,
    _lock: Option<File>,
}

impl Claim {
    /// It also clears away the drafts of a run that was killed.
    pub fn new(folder: PathBuf) -> Result<Self> {
        // Where a folder cannot be locked, as on some network drives, the run goes on without.
        let lock = File::open(&folder).ok();
        if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
            let fix = "wait for it to end, or choose another --out";
            return Err(format!("{}: another run is writing there; {fix}", folder.display()).into());
        }
        vae::data::remove_drafts(&folder)?;
        Ok(Self { folder, _lock: lock })
    }
}

impl Deref for Claim {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.folder
    }
}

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
    pub fn create(&self) -> Result<Claim> {
        let parent = self.out.as_deref().unwrap_or(Path::new("runs"));
        fs::create_dir_all(parent).map_err(|cause| blame(parent, cause))?;
        if self.out.is_some() {
            let claim = Claim::new(parent.into())?;
            self.expect_free()?;
            let derived = if parent.join(CHECKPOINT).exists() { &DERIVED[..] } else { &[] };
            let files = derived.iter().chain(&ALL).map(|file| parent.join(file));
            for file in files.filter(|file| file.exists()) {
                fs::remove_file(&file).map_err(|cause| blame(&file, cause))?;
            }
            return Ok(claim);
        }
        let mut number = 1;
        loop {
            let folder = parent.join(format!("{number:03}"));
            match fs::create_dir(&folder) {
                Ok(()) => return Claim::new(folder),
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
    /// Whether it ends sooner if the test rows show that it overfits.
    #[serde(default)]
    pub stops_early: bool,
}

pub fn expect_run(folder: &Path) -> Result<()> {
    if !folder.join(CHECKPOINT).is_file() {
        let expected = format!("a folder that `vae train` wrote, with a {CHECKPOINT}");
        return Err(format!("{} holds no run; expected {expected}", folder.display()).into());
    }
    Ok(())
}

pub fn open(folder: &Path) -> Result<(Trainer, Note)> {
    expect_run(folder)?;
    let path = folder.join(CHECKPOINT);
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
