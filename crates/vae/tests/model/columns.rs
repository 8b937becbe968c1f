//! Tables with a likelihood for each column.

use std::fmt::Write;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};
use stochgrad::Tensor;
use vae::data::{Kind, Reader};
use vae::{Activation, Columns, Estimator, Latent, Model, Perceptrons, Trainer, Training, Vae};

use crate::close::assert_within;
use crate::desk::{Desk, lowest};
use crate::{objective, read};

const HEADER: &str = "id,note,team,member,age,height,income,share,visits,claim,grade,rare";
const TEAMS: [&str; 3] = ["=1+1", "<b>x</b>", "a; b"];

/// Made-up people. Height follows age, and age follows the team.
pub fn survey(rows: usize) -> String {
    let (mut text, mut rng) = (format!("{HEADER}\n"), Xoshiro256PlusPlus::seed_from_u64(0));
    for i in 0..rows {
        let [a, b, c, d, e]: [f64; 5] = std::array::from_fn(|_| rng.sample(StandardNormal));
        let (team, member) = (TEAMS[i % 3], ["False", "True"][usize::from(i % 3 == 0)]);
        let age = (20.0 + 20.0 * (i % 3) as f64 + 7.0 * a).round().max(1.0);
        let (height, income) = (130.0 + age + b, (8.0 + 1.5 * c).exp());
        let (share, visits) =
            (1.0 / (1.0 + (2.0 * d).exp()), rng.sample(Poisson::new(3.0).unwrap()));
        let claim = if rng.random_bool(0.7) { 0.0 } else { (6.0 + e).exp() };
        let (grade, rare) =
            ([1, 5, 9][i % 7 % 3], if i % 10 == 0 { &format!("{e:.2}") } else { "" });
        let numbers =
            format!("{age},{height:.1},{income:.2},{share:.4},{visits},{claim:.0},{grade}");
        writeln!(text, "{i},visit {i},{team},{member},{numbers},{rare}").unwrap();
    }
    text
}

/// The text with the cells of some lines replaced. Lines count from 1, and columns go by name.
fn edited(text: &str, edits: &[(usize, &str, &str)]) -> String {
    let mut lines: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
    for &(line, name, cell) in edits {
        lines[line - 1][HEADER.split(',').position(|found| found == name).unwrap()] = cell;
    }
    lines.iter().map(|cells| cells.join(",") + "\n").collect()
}

#[test]
fn each_column_is_judged_from_its_values_unless_its_kind_is_given() {
    use Kind::*;
    let kinds = |reader: Reader| Columns::fit(&read(reader.mixed(), &survey(600))).unwrap().kinds();
    let judged = [Category, Binary, Real, Real, Positive, Bounded, Count, Positive, Category, Real];
    assert_eq!(kinds(Reader::new()), judged);
    let given = kinds(Reader::new().column("id", Real).column("age", Count).column("6", Bounded));
    assert_eq!(given[..5], [Real, Category, Binary, Count, Bounded]);
}

#[test]
fn a_row_s_likelihood_is_the_product_over_the_cells_that_it_has() {
    let text = "x,n,colour\n".to_owned() + &"-1.5,0,red\n1.5,2,blue\n,1,red\n".repeat(2);
    let reader = Reader::new().column("x", Kind::Real).column("n", Kind::Count);
    let data = read(reader.clone(), &text);
    let (columns, latent) = (Columns::fit(&data).unwrap(), Latent::Normal(1));
    let networks = Perceptrons::new(columns.width(), &[], latent, Activation::Relu).unwrap();
    let mut model: Model<_, f64> =
        Model::new(Vae::by_column(networks, latent, columns), &data, 0).unwrap();
    // With all weights 0, q is the prior, the rate is 1, the colours are even, and x has a location of 0.
    for (name, value) in model.params().clone().iter() {
        model.params_mut().insert(name, Tensor::zeros(value.shape()).unwrap());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "x,n,colour\n,3,\n,,red\n0,,\n0,3,blue\n,3,green\n").unwrap();
    let rows = reader.matching(model.schema()).read_rows(&file).unwrap();
    let found = model.evaluate(&rows, &rows.spread(5), 3).unwrap();

    let scale = 1.2 / 2.0 + 0.02;
    let (count, colour) = (-1.0 - 6f64.ln(), -2f64.ln());
    let real = -(scale * std::f64::consts::TAU.sqrt()).ln();
    let expected = [count, colour, real, count + colour + real, count - 1000.0];
    found.rows.iter().zip(expected).for_each(|(row, x)| assert_within(row.log_likelihood, x, 1e-9));
}

#[test]
fn every_estimator_trains_a_table_by_column() {
    let data = read(Reader::new().mixed(), &survey(40));
    for latent in [Latent::Normal(2), Latent::Bernoulli(2), Latent::Categorical(2, 3)] {
        let columns = Columns::fit(&data).unwrap();
        let networks = Perceptrons::new(columns.width(), &[4], latent, Activation::Tanh).unwrap();
        let model: Model<_> =
            Model::new(Vae::by_column(networks, latent, columns), &data, 0).unwrap();
        for k in [1, 3] {
            for estimator in Estimator::suiting(latent, k) {
                let mut training = Training::default();
                (training.batch, training.rate) = (4, 0.02);
                let mut trainer =
                    Trainer::new(model.clone(), objective(estimator, k), training).unwrap();
                let elbos = [0; 3].map(|_| trainer.epoch(&data).unwrap().train_elbo);
                assert!(elbos[2] > elbos[0], "{latent}, {estimator}, {k}: {elbos:?}");
                assert_eq!(trainer.model().fill_rows(data.test(), &[0]).unwrap().missing(0), 0);
            }
        }
    }
}

#[test]
fn a_real_table_trains_with_no_flag_and_is_sampled_filled_and_scored_in_its_own_terms() {
    let (desk, text) = (Desk::new(), survey(400));
    desk.write("survey.csv", &text);
    let notes = ["Line 1 is the header", "Left out column \"id\"", "Left out column \"note\""];
    desk.says("train --data survey.csv --out run", &notes);
    assert_eq!(desk.cells("run/columns.csv", "missing")[9], "360");
    let page = desk.text("run/report.html");
    assert!(page.contains("&lt;b&gt;x") && !page.contains("<b>x"));

    desk.run("sample run --count 2000");
    let sampled = |name| desk.column("run/sampled.csv", name);
    let share = |name, is: fn(f64) -> bool| {
        sampled(name).into_iter().filter(|&x| is(x)).count() as f64 / 2e3
    };
    for name in ["age", "visits", "claim"] {
        assert_eq!(share(name, |x| x >= 0.0 && x.fract() == 0.0), 1.0, "{name}");
    }
    assert_eq!(share("share", |x| (0.0..=1.0).contains(&x)), 1.0);
    assert_eq!(share("grade", |x| [1.0, 5.0, 9.0].contains(&x)), 1.0);
    // Four standard errors of a share of the 400 rows.
    assert_within(share("claim", |x| x == 0.0), 0.7, 0.1);
    assert_within(share("income", |x| x > 8f64.exp()), 0.5, 0.1);
    let teams = desk.cells("run/sampled.csv", "team");
    assert!(teams.iter().all(|team| ["'=1+1", TEAMS[1], TEAMS[2]].contains(&team.as_str())));
    desk.refuses("sample run --out rows.npy", "holds text");

    // No height was missing in training. Their deviation is 18, of which age explains all but 1.
    let gaps = Vec::from_iter((2..102).map(|line| (line, "height", "NA")));
    desk.write("gaps.csv", edited(&text, &gaps));
    desk.run("reconstruct run --data gaps.csv --fill");
    let [filled, true_heights] =
        ["run/reconstructed.csv", "survey.csv"].map(|file| desk.column(file, "height"));
    let squares: f64 = filled.iter().zip(&true_heights).map(|(a, b)| (a - b).powi(2)).sum();
    assert!((squares / 100.0).sqrt() < 4.0, "{squares}");
    assert_eq!(filled[100..], true_heights[100..]);
    assert_eq!(desk.column("run/reconstructed.csv", "income"), desk.column("survey.csv", "income"));
    assert_eq!(desk.column("run/reconstructed.csv", "row")[..2], [2.0, 3.0]);

    let odd =
        [("age", "160"), ("team", "new"), ("visits", "2.5"), ("claim", "-1"), ("height", "1e300")];
    for (name, cell) in odd.into_iter().chain([("income", "inf"), ("visits", "1e30")]) {
        desk.write("odd.csv", edited(&survey(30), &[(9, name, cell)]));
        desk.run("eval run --data odd.csv --draws 50");
        let scores = desk.column("run/scores.csv", "log_likelihood");
        assert!(lowest(&scores) == 7 && scores[7].is_finite(), "{name}: {scores:?}");
        desk.run("reconstruct run --data odd.csv");
    }
}

#[test]
fn a_table_that_is_too_short_for_its_width_stops_before_it_is_learned_by_heart() {
    let (desk, mut rng) = (Desk::new(), Xoshiro256PlusPlus::seed_from_u64(0));
    let mut cell = |i: usize| {
        format!("{:.3}{}", rng.random::<f64>() - 0.5, if i % 20 == 19 { "\n" } else { "," })
    };
    desk.write("noise.csv", String::from_iter((0..20 * 100).map(&mut cell)));
    desk.says("train --data noise.csv --out run", &["There is no header", "Stopping"]);
    let epochs = desk.column("run/metrics.csv", "epoch").len();
    desk.says("train --resume run", &[&format!("{epochs} of {epochs} epochs done")]);
}
