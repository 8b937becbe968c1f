//! Puts the other sides under `target/`: the peers from PyPI, and the release from git.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::Fallible;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
pub const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");
/// The commit of the release.
const RELEASE: &str = "c55b9ac";

/// The folder that holds this build.
pub fn target_folder() -> Fallible<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).ok_or("the program is in no build folder")?.into())
}

fn run(command: &mut Command) -> Fallible<()> {
    match command.stdout(io::stderr()).status().map_err(|error| format!("{command:?}: {error}"))? {
        status if status.success() => Ok(()),
        status => Err(format!("{command:?}: {status}").into()),
    }
}

/// Installs the pinned peers in a virtual environment, unless they are there, and returns its Python.
pub fn peers() -> Fallible<PathBuf> {
    let home = target_folder()?.join("peers");
    let python = home.join("bin/python");
    eprintln!("Installing the peers in {}; the first time, this takes several GB", home.display());
    run(Command::new("python3").args(["-m", "venv"]).arg(&home))?;
    let requirements = Path::new(PEERS).join("requirements.txt");
    run(Command::new(&python).args(["-m", "pip", "install", "--quiet", "-r"]).arg(requirements))?;
    Ok(python)
}

/// Builds this very program on the release's crates, so that both run the same workloads, and
/// returns its path. Outside the feature `unreleased`, the benchmark must therefore keep to the
/// API of the release.
pub fn release() -> Fallible<PathBuf> {
    let home = target_folder()?.join(format!("release-{RELEASE}"));
    if !home.exists() {
        eprintln!("Building the release in {}", home.display());
        check_out_release(&home)?;
    }
    let main = Path::new(CRATE).join("src/main.rs");
    let manifest = include_str!("../Cargo.toml").replace("stochgrad-infer.workspace = true", "");
    let manifest = format!("{manifest}\n[[bin]]\nname = \"stochgrad-bench\"\npath = {main:?}\n");
    fs::write(home.join("crates/bench/Cargo.toml"), manifest)?;
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args([
        "build",
        "--quiet",
        "--release",
        "--no-default-features",
        "-p",
        "stochgrad-bench",
        "--target-dir",
        "target",
    ]);
    run(cargo.current_dir(&home))?;
    Ok(home.join("target/release/stochgrad-bench"))
}

/// Writes the release's files to `home`, which appears only once all of them are there.
fn check_out_release(home: &Path) -> Fallible<()> {
    let (archive, partial) = (home.with_extension("tar"), home.with_extension("partial"));
    let mut git = Command::new("git");
    git.current_dir(Path::new(CRATE).join("../..")).args(["archive", RELEASE, "-o"]).arg(&archive);
    run(&mut git).map_err(|error| {
        format!("{error}. Without the repository's history, pass `--against pytorch,jax`")
    })?;
    fs::create_dir_all(&partial)?;
    run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(&partial))?;
    fs::remove_file(archive)?;
    fs::remove_dir_all(partial.join("crates/bench/src"))?;
    Ok(fs::rename(partial, home)?)
}
