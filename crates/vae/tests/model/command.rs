//! The `vae` command, as a user runs it.

use std::fs;
use std::process::{Command, Output};

use crate::close::assert_within;
use crate::{assert_says, table};

const VAE: &str = env!("CARGO_BIN_EXE_vae");
const TABLE: &str =
    "--data table.csv --ignore id --label kind --hidden 8 --latent 2 --batch 8 --rate 0.02";

/// A working folder that holds `table.csv`.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("table.csv", table(100));
        desk
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// A column of numbers from a CSV file.
    fn column(&self, file: &str, name: &str) -> Vec<f64> {
        let text = self.text(file);
        let mut rows = text.lines().map(|line| line.split(','));
        let place = rows.next().unwrap().position(|found| found == name).unwrap();
        rows.map(|mut row| row.nth(place).unwrap().parse().unwrap()).collect()
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        let output = self.command(VAE, arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, cause: &str) {
        assert_refusal(&self.command(VAE, arguments).output().unwrap(), cause);
    }
}

#[track_caller]
fn assert_refusal(output: &Output, cause: &str) {
    assert_says(String::from_utf8_lossy(&output.stderr), cause);
    assert!(matches!(output.status.code(), Some(1 | 2)));
}

#[test]
fn the_embedded_images_train_to_the_same_weights_on_one_thread_and_two() {
    let desk = Desk::new();
    let train = "train --epochs 2 --hidden 64 --rate 0.003 --bias-from-data --threads";
    desk.run(&format!("{train} 1"));
    assert!(desk.run(&format!("{train} 2")).trim_end().ends_with("report.html"));
    assert!(desk.bytes("runs/001/model.safetensors") == desk.bytes("runs/002/model.safetensors"));

    assert!(
        desk.text("runs/001/metrics.csv")
            .starts_with("epoch,train_elbo,test_elbo,reconstruction,kl,seconds")
    );
    // Independent pixels score about -385.
    assert!(desk.column("runs/001/metrics.csv", "test_elbo")[1] > -370.0);
    let weights = desk.bytes("runs/001/model.safetensors");
    let weights = safetensors::SafeTensors::deserialize(&weights).unwrap();
    assert_eq!(weights.tensor("encoder.1.weight").unwrap().shape(), [40, 64]);
    assert_eq!(weights.len(), 8);

    desk.run("sample runs/001");
    desk.run("reconstruct runs/001");
    for picture in ["samples", "reconstructions", "sampled", "reconstructed"] {
        assert!(desk.bytes(&format!("runs/001/{picture}.png")).starts_with(b"\x89PNG"));
    }
    desk.write("bits.csv", ("0,1,".repeat(391) + "1,0\n").repeat(3));
    desk.refuses("encode runs/001 --data bits.csv", "multiply them by 255");
}

#[test]
fn a_model_of_a_table_finds_an_outlier_and_answers_in_the_file_s_units() {
    let desk = Desk::new();
    assert!(
        desk.run(&format!("train {TABLE} --epochs 40 --out run")).contains("Likelihood: normal")
    );
    // The last row's values are each ordinary, but long things are never wide.
    desk.write("new.csv", "MASS,width,length\n200,3,5\n240,2.2,5.8\n160,3.8,4.2\n240,3.8,5.8\n");
    desk.run("eval run --data new.csv");
    let scores = desk.column("run/scores.csv", "log_likelihood");
    assert!(scores[..3].iter().all(|score| *score > scores[3] + 10.0), "{scores:?}");

    desk.write("far.csv", "mass,width,length\n200,3,5\n1e9,3,5\n200,-1e9,5\n240,2.2,5.8\n");
    assert!(desk.run("eval run --data far.csv --draws 50").contains("and 1 more score -inf"));
    let far = desk.column("run/scores.csv", "log_likelihood");
    assert_eq!(far[1..3], [f64::NEG_INFINITY; 2]);
    assert_within(far[3], scores[1], 0.5);
    desk.run("encode run --data far.csv");

    desk.run("reconstruct run --data new.csv");
    assert_within(desk.column("run/reconstructed.csv", "mass")[1], 240.0, 15.0);
    desk.run("sample run --count 1000");
    assert_within(desk.column("run/sampled.csv", "mass").iter().sum::<f64>() / 1000.0, 200.0, 15.0);
    desk.run("encode run --data table.csv --label id");
    assert_eq!(desk.column("run/latents.csv", "label")[99], 99.0);
    desk.run("encode run --data new.csv --out codes.npy");
    let codes = desk.bytes("codes.npy");
    assert_eq!(npyz::NpyFile::new(&codes[..]).unwrap().shape(), [4, 2]);

    desk.refuses("encode run --out table.csv", "--overwrite");
    desk.refuses("encode run --data table.csv --label name", "no column \"name\"");
    desk.write("narrow.csv", "mass,width\n1,2\n");
    desk.refuses("eval run --data narrow.csv", "length");
}

#[test]
fn a_table_as_a_spreadsheet_saves_it_trains_the_same_model() {
    let desk = Desk::new();
    desk.run(&format!("train {TABLE} --epochs 1 --out clean"));
    let saved = table(100).replace(',', ";").replace('.', ",").replace('\n', "\r\n");
    desk.write("table.csv", format!("\u{feff}Measurements\r\n\r\n{saved};;;;\r\n"));
    desk.run(&format!("train {TABLE} --epochs 1 --out saved"));
    assert_eq!(desk.bytes("clean/model.safetensors"), desk.bytes("saved/model.safetensors"));
}

#[test]
fn the_likelihood_follows_the_data() {
    let desk = Desk::new();
    for (rows, likelihood) in [
        ("0,1\n1,1\n", "bernoulli"),
        ("0.5,1\n0,0.1\n", "continuous-bernoulli"),
        ("0,900\n3,1000\n", "poisson"),
    ] {
        desk.write("small.csv", format!("a,b\n{}", rows.repeat(10)));
        let said = desk.run("train --data small.csv --hidden 4 --epochs 2");
        assert!(said.contains(&format!("Likelihood: {likelihood}.")), "{said}");
    }
}

#[test]
fn compare_finds_the_score_function_noisier_than_the_path() {
    let desk = Desk::new();
    desk.run(&format!("compare {TABLE} --estimators pathwise,score --epochs 3 --out race"));
    let variances = desk.column("race/variances.csv", "variance");
    assert!(variances[1] > 2.0 * variances[0], "{variances:?}");
    assert_eq!(desk.column("race/curves.csv", "epoch"), [1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
    assert!(desk.text("race/report.html").contains("Gradient variance"));
}

#[test]
fn bad_flags_and_files_get_one_line_and_leave_no_folder() {
    let desk = Desk::new();
    desk.write("short.idx", [0, 0, 8, 2, 0, 0, 0, 9, 0, 0, 0, 9, 1, 2, 3]);
    desk.write("doubt.csv", "0,1,2\n0.5,0.25,7.5\n1.5,0.75,8.5\n");
    let table = "--data table.csv --ignore id,kind";
    for (flags, cause) in [
        ("--rate -1", "--rate"),
        ("--batch 0", "--batch"),
        ("--epoch 3", "--epochs"),
        ("--em 1", "--em"),
        ("--data absent", "absent"),
        ("--data short.idx", "short.idx"),
        ("--data doubt.csv", "--header"),
        ("--data table.csv", "--label"),
        ("--resume absent", "absent holds no run"),
        ("--resume absent --rate 1", "--rate"),
        (&format!("{table} --likelihood poisson"), "line 2, column \"length\""),
        (&format!("{table} --estimator arm"), "the estimator is arm"),
        (&format!("{table} --classes 3"), "--family categorical"),
        (&format!("{table} -k 5 --free-bits 1"), "closed-form KL"),
        (&format!("{table} -k 1000000000"), "smaller batch, k"),
        (&format!("{table} --hidden 90000,90000"), "number of weights"),
    ] {
        desk.refuses(&format!("train {flags}"), cause);
    }
    assert!(!desk.0.path().join("runs").exists());
}

#[test]
fn a_run_is_neither_replaced_unasked_nor_resumed_on_other_data() {
    let desk = Desk::new();
    let train = format!("train {TABLE} --epochs 1 --out run");
    desk.run(&train);
    let first = desk.bytes("run/model.safetensors");
    desk.refuses(&format!("{train} --seed 1"), "already holds a run");
    assert_eq!(desk.bytes("run/model.safetensors"), first);
    desk.run(&format!("{train} --seed 1 --overwrite"));
    assert_ne!(desk.bytes("run/model.safetensors"), first);

    desk.write("table.csv", table(99));
    desk.refuses("train --resume run --epochs 2", "not the rows that the run began with");
    desk.write("moved.csv", table(100));
    desk.run("train --resume run --epochs 2 --data moved.csv");
}

#[cfg(unix)]
#[test]
fn a_run_that_is_killed_interrupted_or_out_of_space_resumes_to_the_same_weights() {
    use std::io::{BufRead, BufReader};

    let desk = Desk::new();
    // These runs would never end, so the signal always finds them training.
    let endless = "--epochs 1000000";
    let stop = |arguments: &str, signal: &str| {
        let mut child =
            desk.command(VAE, arguments).stdout(std::process::Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        lines.find(|line| line.as_ref().unwrap().starts_with("epoch")).unwrap().unwrap();
        desk.command("sh", "-c").arg(format!("kill -{signal} {}", child.id())).status().unwrap();
        child.wait().unwrap().code()
    };
    assert_eq!(stop(&format!("train {TABLE} {endless} --out broken"), "KILL"), None);
    assert_eq!(stop("train --resume broken", "INT"), Some(130));

    // A limit on the size of files makes a write fail partway, as a full disk does.
    let full = "trap '' XFSZ; ulimit -f 1; exec \"$0\" train --resume broken";
    assert_refusal(
        &desk.command("sh", "-c").args([full, VAE]).output().unwrap(),
        "checkpoint.safetensors",
    );

    let epochs = desk.column("broken/metrics.csv", "epoch").len() + 2;
    desk.run(&format!("train --resume broken --epochs {epochs}"));
    desk.run(&format!("train {TABLE} --epochs {epochs} --out unbroken"));
    assert_eq!(desk.bytes("broken/model.safetensors"), desk.bytes("unbroken/model.safetensors"));
    assert_eq!(
        desk.column("broken/metrics.csv", "test_elbo"),
        desk.column("unbroken/metrics.csv", "test_elbo")
    );
}
