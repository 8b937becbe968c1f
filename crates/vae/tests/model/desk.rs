//! Running the command.

use std::fs;
use std::process::{Command, Output};

use crate::{assert_says, table};

pub const VAE: &str = env!("CARGO_BIN_EXE_vae");

/// A working folder that holds `table.csv`.
pub struct Desk(pub tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("table.csv", table(100));
        desk
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    /// A column of a CSV file.
    pub fn cells(&self, file: &str, name: &str) -> Vec<String> {
        let bytes = self.bytes(file);
        let mut reader = csv::Reader::from_reader(&bytes[..]);
        let place = reader.headers().unwrap().iter().position(|found| found == name).expect(name);
        reader.records().map(|row| row.unwrap()[place].to_owned()).collect()
    }

    pub fn column(&self, file: &str, name: &str) -> Vec<f64> {
        self.cells(file, name).iter().map(|cell| cell.parse().unwrap()).collect()
    }

    /// The shape and the values of an npy file.
    pub fn array(&self, file: &str) -> (Vec<u64>, Vec<f32>) {
        let bytes = self.bytes(file);
        let array = npyz::NpyFile::new(&bytes[..]).unwrap();
        (array.shape().to_vec(), array.into_vec().unwrap())
    }

    #[track_caller]
    pub fn says(&self, arguments: &str, phrases: &[&str]) -> String {
        let said = self.run(arguments);
        phrases.iter().for_each(|phrase| assert!(said.contains(phrase), "{phrase}: {said}"));
        said
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let output = self.command(VAE, arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, arguments: &str, cause: &str) {
        assert_refusal(&self.command(VAE, arguments).output().unwrap(), cause);
    }
}

#[track_caller]
pub fn assert_refusal(output: &Output, cause: &str) {
    assert_says(String::from_utf8_lossy(&output.stderr), cause);
    assert!(matches!(output.status.code(), Some(1 | 2)));
}

/// The place of the lowest score.
pub fn lowest(scores: &[f64]) -> usize {
    (0..scores.len()).min_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap()
}
