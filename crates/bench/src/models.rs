//! The workloads' models, written as a user would write them.

use stochgrad::prelude::*;

use crate::case::{Case, Workload};
use crate::images::PIXELS;
#[cfg(feature = "unreleased")]
use crate::unreleased;

pub type Model<T> = Box<dyn Fn(&Tape<T>) -> Result<()> + Sync>;
/// A model of a batch of images.
pub type Network = Box<dyn Fn(&Tape<f32>, &Tensor<f32>) -> Result<()>>;

/// The model of a workload that trains networks.
pub fn network(case: Case) -> Network {
    let h = case.hidden;
    let (encoder, decoder, activation, objective): (&[_], &[_], _, Objective) = match case.workload
    {
        Workload::Vae | Workload::VaeMnist => {
            (&[PIXELS, h, 40], &[20, h, PIXELS], Activation::Relu, vae)
        }
        Workload::Iwae => (&[PIXELS, h, h, 100], &[50, h, h, PIXELS], Activation::Tanh, iwae),
        #[cfg(feature = "unreleased")]
        Workload::Conv => return unreleased::conv(case),
        _ => (&[PIXELS, h], &[h, PIXELS], Activation::Tanh, sbn),
    };
    let encoder = Mlp::new("encoder", encoder, activation);
    let decoder = Mlp::new("decoder", decoder, activation);
    Box::new(move |t, x| {
        let x = t.input("x", x.clone());
        let log_likelihood = |z| Bernoulli::logits(decoder.forward(z)).log_prob(x).sum_axis(-1);
        t.cost(objective(t, encoder.forward(x), &log_likelihood)?.mean());
        Ok(())
    })
}

/// The loss of each image, from the encoder's output and `ln p(x | z)`.
type Objective =
    for<'t> fn(&'t Tape<f32>, Var<'t, f32>, Likelihood<'_, 't>) -> Result<Var<'t, f32>>;
type Likelihood<'f, 't> = &'f dyn Fn(Var<'t, f32>) -> Var<'t, f32>;

fn posterior(code: Var<'_, f32>, latents: usize) -> stochgrad::Dist<'_, f32> {
    Normal::new(code.slice(-1, ..latents), code.slice(-1, latents..).exp())
}

pub fn vae<'t>(
    t: &'t Tape<f32>,
    code: Var<'t, f32>,
    log_p: Likelihood<'_, 't>,
) -> Result<Var<'t, f32>> {
    let q = posterior(code, 20);
    Ok(t.kl(q, Normal::new(0.0, 1.0)).sum_axis(-1) - log_p(t.sample("z", q)))
}

fn iwae<'t>(
    t: &'t Tape<f32>,
    code: Var<'t, f32>,
    log_p: Likelihood<'_, 't>,
) -> Result<Var<'t, f32>> {
    let q = posterior(code, 50);
    let z = t.sample("z", q.iid(&[50]));
    let log_w = log_p(z) + (Normal::new(0.0, 1.0).log_prob(z) - q.log_prob(z)).sum_axis(-1);
    Ok(-log_w.log_mean_exp(0, Weighting::Plain))
}

fn sbn<'t>(
    t: &'t Tape<f32>,
    code: Var<'t, f32>,
    log_p: Likelihood<'_, 't>,
) -> Result<Var<'t, f32>> {
    let prior = Bernoulli::logits(t.param("prior", Tensor::zeros(&code.shape()?[1..])?));
    let q = Bernoulli::logits(code);
    let z = t.sample_with("z", q, LeaveOneOut::new(4));
    Ok((q.log_prob(z) - prior.log_prob(z)).sum_axis(-1) - log_p(z))
}

/// The model of a workload that only takes gradients.
pub fn graph(case: Case) -> Result<Model<f64>> {
    let size = case.size;
    Ok(match case.workload {
        Workload::Walk => {
            let logit = 2.0 + (size as f64).ln();
            Box::new(move |t| walk(t, logit))
        }
        Workload::Gamma => {
            let shapes =
                Tensor::from_fn(&[size], |i| 0.1 + 9.9 * i as f64 / (size - 1).max(1) as f64)?;
            Box::new(move |t| gamma(t, &shapes))
        }
        #[cfg(feature = "unreleased")]
        Workload::Gp => unreleased::gp(size)?,
        #[cfg(feature = "unreleased")]
        Workload::Hmm => unreleased::hmm(size)?,
        Workload::ScoreChain => Box::new(move |t| score_chain(t, size)),
        Workload::HessianVector => {
            let network = Mlp::new("network", &[64, 128, 8], Activation::Tanh);
            let x = Tensor::from_fn(&[32, 64], |i| (i as f64).sin())?;
            Box::new(move |t| noisy_regression(t, &network, &x))
        }
        Workload::Indexing => {
            let weights = Tensor::from_fn(&[size], |i| (i as f64).sin())?;
            Box::new(move |t| indexing(t, &weights))
        }
        Workload::Classes | Workload::Resample => {
            let logits = Tensor::from_fn(&[size], |i| (i as f64).sin())?;
            Box::new(move |t| classes(t, &logits))
        }
        Workload::LearnedBaselines => {
            let names: Vec<_> = (0..size).map(|i| format!("baseline{i}")).collect();
            Box::new(move |t| learned_baselines(t, &names))
        }
        Workload::LateBaselines => Box::new(move |t| late_baselines(t, size)),
        Workload::Reorder => Box::new(move |t| reorder(t, size, &[])),
        Workload::ReorderRows => Box::new(move |t| reorder(t, 20, &[size])),
        _ => Box::new(move |t| chain(t, size)),
    })
}

fn chain(t: &Tape, steps: usize) -> Result<()> {
    let (a, b, scale) = (t.param("a", 0.9), t.param("b", 0.1), t.param("s", -1.0).exp());
    let mut x = t.constant(0.0);
    for _ in 0..steps {
        x = t.sample("z", Normal::new((a * x + b).tanh(), scale));
    }
    t.cost(x.square());
    Ok(())
}

fn walk(t: &Tape, logit: f64) -> Result<()> {
    let coin = Bernoulli::logits(t.param("a", logit));
    let mut n = 0.0;
    while t.sample("z", coin).item()? == 1.0 {
        n += 1.0;
    }
    t.cost(0.5 * n * n);
    Ok(())
}

fn gamma(t: &Tape, shapes: &Tensor) -> Result<()> {
    t.cost(t.sample("z", Gamma::new(t.param("shape", shapes.clone()), 1.0)).square());
    Ok(())
}

fn reorder(t: &Tape, periods: usize, rows: &[usize]) -> Result<()> {
    let (low, high) = (t.param("s", 1.5), t.param("S", 5.0));
    let mut stock = high;
    for _ in 0..periods {
        stock -= t.sample("demand", Gamma::new(2.0, 1.0).iid(rows));
        t.cost((stock - 1.0).square() + 3.0 * stock.lt(low));
        stock = stock.lt(low).select(high, stock);
    }
    Ok(())
}

/// Coins without end, each of which depends on the one before.
fn coins<'t>(t: &'t Tape, name: &'t str) -> impl Iterator<Item = Var<'t>> {
    let (a, b, mut x) = (t.param("a", 0.9), t.param("b", 0.1), t.constant(0.0));
    std::iter::repeat_with(move || {
        x = t.sample(name, Bernoulli::logits(a * x + b));
        x
    })
}

fn score_chain(t: &Tape, sites: usize) -> Result<()> {
    coins(t, "z").take(sites).for_each(|x| t.cost((x - 0.3).square()));
    Ok(())
}

fn learned_baselines(t: &Tape, names: &[String]) -> Result<()> {
    for (name, x) in names.iter().zip(coins(t, "z")) {
        t.learned_baseline(x, t.param(name, 0.0), name);
        t.cost((x - 0.3).square());
    }
    Ok(())
}

fn late_baselines(t: &Tape, sites: usize) -> Result<()> {
    let first: Vec<_> = coins(t, "z").take(sites).collect();
    for (x, twin) in first.into_iter().zip(coins(t, "twin")) {
        t.baseline(x, (twin - 0.3).square());
        t.cost((x - 0.3).square());
    }
    Ok(())
}

fn noisy_regression(t: &Tape, network: &Mlp, x: &Tensor) -> Result<()> {
    t.cost(t.sample("z", Normal::new(network.forward(t.constant(x)), 1.0)).square());
    Ok(())
}

fn indexing(t: &Tape, weights: &Tensor) -> Result<()> {
    let w = t.param("w", weights);
    t.cost((0..weights.len()).fold(t.constant(0.0), |sum, i| sum + w.at(i).square()));
    Ok(())
}

fn classes(t: &Tape, logits: &Tensor) -> Result<()> {
    let n = logits.len();
    t.cost(t.sample("z", Categorical::logits(t.param("logits", logits)).iid(&[n])) / n as f64);
    Ok(())
}
