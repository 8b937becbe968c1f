//! `vae compare`: every estimator's gradient variance on one model, and a race from one start.

use std::time::Instant;

use clap::{Args, value_parser};
use stochgrad::Tensor;
use stochgrad::nn::Optimizer;
use stochgrad_lab::{Plot, Report, Table};
use vae::Estimator;
use vae::data::{Dataset, write_atomically};

use crate::flags::{Settings, count, epochs_for};
use crate::folder::{self, Destination};
use crate::source::Source;
use crate::terminal::{bar, say};
use crate::{Model, Result, Trainer, report, train};

/// Gradients that are taken, and dropped, so that baselines and control variates can settle.
const SETTLING: u32 = 20;

#[derive(Args)]
pub struct Compare {
    /// The estimators. Variances are measured on the model that the first one trains [default: all
    /// that suit the latents]
    #[arg(long, value_name = "NAME,..", value_delimiter = ',')]
    estimators: Vec<Estimator>,
    /// Passes over the data in the race [default: enough for 150 steps, from 2 to 50]
    #[arg(long, value_name = "N", value_parser = count)]
    epochs: Option<usize>,
    /// Gradients from which each variance is measured
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(2..))]
    replicates: u32,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    settings: Settings,
}

impl Compare {
    pub fn run(mut self) -> Result<()> {
        self.destination.expect_free()?;
        let settings = &self.settings;
        let data = self.source.read_first(settings.seed, settings.is_by_column())?;
        let (start, defaults) = settings.model(&data)?;
        if self.estimators.is_empty() {
            self.estimators = Estimator::suiting(start.vae().latent(), settings.k);
        }
        let entrant = |&estimator| settings.trainer(start.clone(), &defaults, estimator, &data);
        let mut racers = self.estimators.iter().map(entrant).collect::<Result<Vec<_>>>()?;
        let [model, likelihood, _] = report::describe(&racers[0]);
        let sentences = [model, likelihood];
        report::introduce(&racers[0], &data, &sentences);
        settings.idle(&self.estimators).for_each(|line| say(&line));
        let folder = self.destination.create()?;

        let mut page = report::begin("Gradient estimators on a VAE", &start, &data, &sentences);
        let epochs =
            self.epochs.unwrap_or(epochs_for(150, racers[0].training().batch, &data, [2, 50]));
        for racer in &mut racers {
            // An estimator that diverges has lost the race, and the others go on.
            if let Err(error) = race(racer, &data, epochs) {
                let warning = format!("{} dropped out: {error}", name(racer));
                say(&warning);
                page = page.warning(&warning);
            }
        }

        let (model, rows) = (racers[0].model(), data.train());
        let x = model.inputs(rows, &rows.spread(racers[0].training().batch))?;
        let noise = |racer| Noise::of(racer, model, &x, self.replicates);
        let noises = racers.iter().map(noise).collect::<Result<Vec<_>>>()?;
        let (variances, curves) = (variances(&racers, &noises), curves(&racers));
        say(&format!("\n{variances}"));
        write_atomically(folder.join(folder::VARIANCES), variances.to_csv().as_bytes())?;
        write_atomically(folder.join(folder::CURVES), curves.to_csv().as_bytes())?;

        let method = format!(
            "The variance of the encoder's gradient, summed over its weights, from {} gradients on one \
             batch, at the model that {} trained. The sections after the race show that model.",
            self.replicates,
            name(&racers[0])
        );
        let bars = racers.iter().zip(&noises).map(|(racer, noise)| (name(racer), noise.variance));
        let bars = Plot::new("Gradient variance", "variance", "").log_x().bars("", bars);
        page = page.heading("Variance").paragraph(&method).table(&variances).plot(&bars);
        page = race_plots(page.heading("The race"), &racers);
        report::finish(&folder, &report::show_model(page, &folder, &racers[0], &data)?)
    }
}

fn name(racer: &Trainer) -> String {
    let (estimator, k) = (racer.objective().estimator, racer.objective().k);
    format!("{estimator}{}", if estimator.is_biased(k) { " (biased)" } else { "" })
}

fn race(racer: &mut Trainer, data: &Dataset, epochs: usize) -> Result<()> {
    let name = name(racer);
    for epoch in 1..=epochs {
        train::epoch(racer, data, &format!("{name}, epoch {epoch}/{epochs}"))?;
    }
    let elbo = racer.history()[epochs - 1].test_elbo;
    say(&format!("{name:<30} test ELBO {elbo:>8.2} after epoch {epochs}"));
    Ok(())
}

/// How noisy an estimator's gradient of the encoder is, and what one costs.
struct Noise {
    variance: f64,
    milliseconds: f64,
}

impl Noise {
    fn of(racer: &Trainer, model: &Model, x: &Tensor<f32>, replicates: u32) -> Result<Self> {
        let bar =
            bar(format!("{}, variance", name(racer)), SETTLING as usize + replicates as usize);
        let mut t = report::tape(model, racer.training().seed);
        // This moves RELAX's control variate, and nothing of the model.
        let mut adam = Optimizer::adam(0.01).only("control");
        let mut gradient = || {
            bar.inc(1);
            let model = |t: &_| report::declare_loss(t, racer, x.clone());
            if racer.objective().estimator == vae::Estimator::Relax {
                return adam.step(&mut t, model);
            }
            let gradients = model(&t).and_then(|()| t.backward())?;
            if !gradients.cost().is_finite() {
                t.expect_finite()?;
            }
            t.reset();
            Ok(gradients)
        };
        (0..SETTLING).try_for_each(|_| gradient().map(drop))?;

        // Welford's update, with the squares summed over the weights.
        let (mut means, mut squares, mut seconds) = (Vec::new(), 0.0, 0.0);
        for count in 1..=replicates {
            let start = Instant::now();
            let gradients = gradient()?;
            seconds += start.elapsed().as_secs_f64();
            let encoder = || gradients.iter().filter(|(name, _)| name.starts_with("encoder."));
            means.resize(encoder().map(|(_, gradient)| gradient.len()).sum(), 0.0);
            for (&g, mean) in
                encoder().flat_map(|(_, gradient)| gradient.as_slice()).zip(&mut means)
            {
                let before = f64::from(g) - *mean;
                *mean += before / f64::from(count);
                squares += before * (f64::from(g) - *mean);
            }
        }
        let count = f64::from(replicates);
        Ok(Self { variance: squares / (count - 1.0), milliseconds: 1e3 * seconds / count })
    }
}

fn variances(racers: &[Trainer], noises: &[Noise]) -> Table {
    let columns = ["estimator", "variance", "ms_per_gradient", "variance_times_ms", "test_elbo"];
    racers.iter().zip(noises).fold(Table::new(columns), |table, (racer, noise)| {
        let elbo = racer.history().last().map(|epoch| epoch.test_elbo);
        let figures = [noise.variance, noise.milliseconds, noise.variance * noise.milliseconds];
        let [variance, time, product] = figures.map(Into::into);
        table.row([name(racer).into(), variance, time, product, elbo.into()])
    })
}

fn curves(racers: &[Trainer]) -> Table {
    let epochs =
        racers.iter().flat_map(|racer| racer.history().iter().map(move |epoch| (racer, epoch)));
    epochs.fold(
        Table::new(["estimator", "epoch", "test_elbo", "seconds"]),
        |table, (racer, epoch)| {
            table.row([
                name(racer).into(),
                epoch.epoch.into(),
                epoch.test_elbo.into(),
                epoch.seconds.into(),
            ])
        },
    )
}

fn race_plots(page: Report, racers: &[Trainer]) -> Report {
    let mut by_epoch = Plot::new("Test ELBO by epoch", "epoch", "nats per row");
    let mut by_time = Plot::new("Test ELBO by training time", "seconds", "nats per row").log_x();
    for racer in racers {
        by_epoch =
            by_epoch.line(&name(racer), report::curve(racer.history(), |epoch| epoch.test_elbo));
        let points = racer.history().iter().scan(0.0, |seconds, epoch| {
            *seconds += epoch.seconds;
            Some((*seconds, epoch.test_elbo))
        });
        by_time = by_time.line(&name(racer), points);
    }
    page.plot(&by_epoch).plot(&by_time)
}
