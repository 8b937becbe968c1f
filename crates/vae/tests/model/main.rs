//! The models, their training and the command.

mod checkpoint;
#[allow(dead_code)]
#[path = "../../../../tests/shared/close.rs"]
mod close;
mod columns;
mod command;
mod desk;
#[allow(dead_code)]
#[path = "../shared/files.rs"]
mod files;
mod images;
mod linear;
mod losses;
mod training;
mod unbiased;

use std::fmt::Write;

use stochgrad::prelude::*;
use vae::data::{Dataset, Reader};
use vae::{Activation, Estimator, Latent, Likelihood, Model, Objective, Perceptrons};
use vae::{Trainer, Training, Vae};

/// A table with an id, three columns that follow one hidden cause, and a label.
fn table(rows: usize) -> String {
    let mut text = String::from("id,length,width,mass,kind\n");
    for i in 0..rows {
        let (cause, noise) = ((i as f64 * 2.4).sin(), |phase: f64| (i as f64 * phase).cos() / 10.0);
        let [length, width] = [5.0 + cause + noise(7.0), 3.0 - cause + noise(11.0)];
        let mass = 200.0 + 50.0 * (cause + noise(17.0));
        let kind = if cause > 0.0 { "long" } else { "wide" };
        writeln!(text, "{i},{length:.2},{width:.2},{mass:.2},{kind}").unwrap();
    }
    text
}

fn read(reader: Reader, text: &str) -> Dataset {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    reader.read(&file).unwrap()
}

/// 45 training rows and 5 test rows.
fn small_data() -> Dataset {
    read(Reader::new().ignore("id").label("kind"), &table(50))
}

fn objective(estimator: Estimator, k: usize) -> Objective {
    let mut objective = Objective::default();
    (objective.estimator, objective.k) = (estimator, k);
    objective
}

/// A run on [`small_data`], whose epochs are eleven full batches and a short one.
fn small_trainer<T: Float>(
    latent: Latent,
    objective: Objective,
    change: impl FnOnce(&mut Training),
) -> Trainer<Perceptrons, T> {
    let networks = Perceptrons::new(3, &[4], latent, Activation::Tanh).unwrap();
    let model = Model::new(Vae::new(networks, latent, Likelihood::Normal), &small_data(), 0);
    let mut training = Training::default();
    (training.batch, training.rate) = (4, 0.02);
    change(&mut training);
    Trainer::new(model.unwrap(), objective, training).unwrap()
}

#[track_caller]
fn assert_says(error: impl std::fmt::Display, cause: &str) {
    let message = error.to_string();
    assert!(message.contains(cause) && message.lines().count() == 1, "{message}");
}
