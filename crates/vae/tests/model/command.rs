//! The `vae` command, as a user runs it.

use crate::close::assert_within;
use crate::desk::{Desk, VAE, assert_refusal, lowest};
use crate::table;

const TABLE: &str =
    "--data table.csv --ignore id --label kind --hidden 8 --latent 2 --batch 8 --rate 0.02";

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
    desk.run(&format!("train {TABLE} --likelihood normal --epochs 40 --out run"));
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
fn one_likelihood_for_all_columns_scores_a_value_outside_it_lowest() {
    let desk = Desk::new();
    for (rows, likelihood, outside) in [
        ("0,1\n1,1\n", "bernoulli", "2"),
        ("0.5,1\n0,0.1\n", "continuous-bernoulli", "1.5"),
        ("0,9\n3,10\n", "poisson", "-1"),
    ] {
        desk.write("small.csv", format!("a,b\n{}", rows.repeat(10)));
        let train = "train --data small.csv --hidden 4 --epochs 2 --out run --overwrite";
        desk.says(
            &format!("{train} --likelihood {likelihood}"),
            &[&format!("Likelihood: {likelihood}.")],
        );
        desk.write("new.csv", format!("a,b\n{rows}0,{outside}\n{rows}"));
        desk.says("eval run --data new.csv --draws 5", &["line 4, column \"b\""]);
        let scores = desk.column("run/scores.csv", "log_likelihood");
        assert_eq!((lowest(&scores), scores.iter().filter(|x| x.is_finite()).count()), (2, 4));
    }
}

#[test]
fn a_wild_row_is_named_and_left_out_of_the_figures_whether_or_not_it_is_held_out() {
    let desk = Desk::new();
    desk.write("test.csv", "length,width,mass\n5,3,200\n5,99999,200\n5.5,2.5,225\n");
    desk.write("wild.csv", table(100) + "100,5,99999,200,long\n");
    let wild = TABLE.replace("table.csv", "wild.csv");
    for (flags, line) in [
        (format!("{TABLE} --test test.csv"), 3),
        (format!("{TABLE} --test test.csv --likelihood normal"), 3),
        (format!("{wild} --test table.csv"), 102),
    ] {
        let named = format!("line {line}, column \"width\": 99999 is far");
        desk.says(
            &format!("train {flags} --epochs 20 --decay 20 --out run --overwrite"),
            &[&named],
        );
        // Independent standardised columns score -4.3.
        assert!(desk.column("run/metrics.csv", "test_elbo")[19] > -4.0, "{flags}");
    }
}

#[test]
fn a_run_s_flags_and_names_hold_for_later_files() {
    let desk = Desk::new();
    desk.write(
        "bands.tsv",
        "900\t902\t904\ty\n1,250\t2,500\t-999\t-1\n1,300\t2,600\t3,100\t1\n".to_owned()
            + "1,350\t2,700\t3,200\t-1\n",
    );
    let flags = "--header yes --decimal-comma yes --missing -999 --label 4";
    desk.run(&format!("train --data bands.tsv {flags} --epochs 1 --out run"));
    desk.write("new.tsv", "id\ty\t902\t900\t904\nA\t-1\t2,650\t1,275\t-999\n");
    desk.says("reconstruct run --data new.tsv --fill", &["1 missing cells"]);
    assert!(
        desk.text("run/reconstructed.csv").starts_with("row,label,900,902,904\n2,-1,1.275,2.65,3.")
    );
    desk.run("eval run --data new.tsv");
    assert_eq!(desk.cells("run/scores.csv", "label"), ["-1"]);
}

#[test]
fn a_flag_that_does_nothing_gets_a_note_and_a_healthy_table_no_warning() {
    let desk = Desk::new();
    let said = desk.says(
        "train --data table.csv --epochs 60 --temperature 2 --draws 3 --array x",
        &["--temperature has no effect", "--draws has no effect", "--array has no effect"],
    );
    assert!(!said.contains("collapse") && !said.contains("unused"), "{said}");
    desk.says(&format!("train {TABLE} --epochs 30 --kl-weight 100"), &["latents are unused"]);
}

#[test]
fn a_rate_that_diverges_is_blamed() {
    let desk = Desk::new();
    for flags in
        ["--data table.csv", "--data table.csv --ignore kind --likelihood normal", "--hidden 8"]
    {
        let output = desk.command(VAE, &format!("train {flags} --rate 1000")).output().unwrap();
        assert_refusal(&output, "try a lower rate");
        assert!(!String::from_utf8_lossy(&output.stderr).contains(".rs"));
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
        ("--data table.csv --likelihood normal", "--label"),
        ("--data table.csv --column mass=cube", "real, positive"),
        ("--data table.csv --column mass=count", "line 3, column \"mass\""),
        ("--data table.csv --column mass=binary", "expected two"),
        ("--data table.csv --column mass=real --likelihood normal", "use one"),
        ("--data table.csv --architecture conv", "--image"),
        ("--test table.csv", "--test needs --data"),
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
    desk.run("eval run --draws 1");
    desk.write("run/.vae-draft-left", "by a run that was killed");
    desk.run(&format!("{train} --seed 1 --overwrite"));
    assert!(!desk.has("run/scores.csv") && !desk.has("run/.vae-draft-left"));
    assert_ne!(desk.bytes("run/model.safetensors"), first);

    desk.write("table.csv", table(99));
    desk.refuses("train --resume run --epochs 2", "not the rows that the run began with");
    desk.write("moved.csv", table(100));
    desk.run("train --resume run --epochs 2 --data moved.csv");

    desk.run(&format!("{train} --test moved.csv --overwrite"));
    std::fs::rename(desk.0.path().join("moved.csv"), desk.0.path().join("test.csv")).unwrap();
    desk.refuses("train --resume run --epochs 2", "--test");
    desk.run("train --resume run --epochs 2 --test test.csv");
}

#[cfg(unix)]
#[test]
fn a_run_under_nohup_outlives_its_terminal_and_keeps_others_out_of_its_folder() {
    use std::io::{BufRead, BufReader};

    let desk = Desk::new();
    let train = format!("train {TABLE} --epochs 1000000 --out run --overwrite");
    let mut nohup = desk.command("nohup", "");
    let nohup = nohup.arg(VAE).args(train.split(' ')).stdout(std::process::Stdio::piped());
    let mut child = nohup.spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut epochs = lines.filter(|line| line.starts_with("epoch"));
    epochs.next().unwrap();
    desk.command("sh", "-c").arg(format!("kill -HUP {}", child.id())).status().unwrap();
    // More lines than a pipe holds, so some were written after the signal.
    let went_on = epochs.nth(1000).is_some();
    let others =
        [&train, "train --resume run"].map(|second| desk.command(VAE, second).output().unwrap());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(went_on);
    others.iter().for_each(|output| assert_refusal(output, "another run is writing"));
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
