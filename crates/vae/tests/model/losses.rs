//! Losses and scores against closed forms.

use std::f64::consts::{LN_2, TAU};

use stochgrad::prelude::*;
use vae::data::Reader;
use vae::{Estimator, Latent, Likelihood, Model, Networks, Objective, Trainer, Training, Vae};

use crate::close::assert_within;
use crate::{assert_says, objective, read, small_data};

/// Networks that ignore their inputs: the encoder's output for every row, and the decoder's.
struct Fixed(Vec<f64>, Vec<f64>);

fn repeat<'t, T: Float>(t: &'t Tape<T>, name: &str, row: &[f64], like: Var<'t, T>) -> Var<'t, T> {
    let mut shape = like.shape().unwrap_or(vec![0]);
    *shape.last_mut().unwrap() = row.len();
    t.param(name, Tensor::new(&[row.len()], row.to_vec()).unwrap().cast::<T>()).broadcast(&shape)
}

impl<T: Float> Networks<T> for Fixed {
    fn encode<'t>(&self, t: &'t Tape<T>, x: Var<'t, T>) -> Var<'t, T> {
        repeat(t, "encoder.output", &self.0, x)
    }

    fn decode<'t>(&self, t: &'t Tape<T>, z: Var<'t, T>) -> Var<'t, T> {
        repeat(t, "decoder.output", &self.1, z)
    }
}

/// The loss of one value `x`, in f32, with its gradients.
fn loss(vae: &Vae<Fixed>, x: f32, kl_weight: f32, objective: &Objective) -> Result<Gradients<f32>> {
    Optimizer::sgd(0.0).step(&mut Tape::seeded(0), |t| {
        t.cost(vae.loss(t, t.constant([[x]]), t.constant(kl_weight), objective)?);
        Ok(())
    })
}

/// The loss under `q = N(0, exp(log_scale))`, where the decoder's output is `output`.
fn simple(log_scale: f64, likelihood: Likelihood, output: f64, x: f32) -> Result<Gradients<f32>> {
    let vae = Vae::new(Fixed(vec![0.0, log_scale], vec![output]), Latent::Normal(1), likelihood);
    loss(&vae, x, 1.0, &Objective::default())
}

#[test]
fn each_likelihood_has_its_closed_form() {
    let cases = [
        (Likelihood::Bernoulli, 1.0, -(-2f64).exp().ln_1p()),
        (Likelihood::CrossEntropy, 0.25, -1.626_928_011_042_972_5),
        (Likelihood::ContinuousBernoulli, 0.25, -0.661_439_361_571_195_6),
        (Likelihood::Normal, 3.0, -0.5 / 1.01f64.powi(2) - (1.01 * TAU.sqrt()).ln()),
        (Likelihood::Poisson, 3.0, 6.0 - 2f64.exp() - 6f64.ln()),
    ];
    for (likelihood, x, log_prob) in cases {
        assert_within(simple(0.0, likelihood, 2.0, x).unwrap().cost(), -log_prob, 1e-5);
    }
}

#[test]
fn a_value_outside_the_likelihood_is_an_error() {
    assert_says(simple(0.0, Likelihood::CrossEntropy, 2.0, 255.0).unwrap_err(), "255");
    assert_says(simple(0.0, Likelihood::Bernoulli, 2.0, 255.0).unwrap_err(), "255");
    assert_says(simple(0.0, Likelihood::Bernoulli, 2.0, 0.25).unwrap_err(), "0.25");
}

#[test]
fn a_kl_that_overflows_is_an_error() {
    assert_says(simple(50.0, Likelihood::Bernoulli, 0.0, 1.0).unwrap_err(), "not finite");
}

#[test]
fn a_tiny_scale_keeps_its_kl_and_its_slope() {
    let gradients = simple(-60.0, Likelihood::Bernoulli, 0.0, 1.0).unwrap();
    assert_within(gradients.cost() - LN_2, 59.5, 1e-4);
    assert_within(gradients["encoder.output"].to_vec()[1].into(), -1.0, 1e-5);
}

#[test]
fn the_encoder_gives_a_log_scale_and_not_a_log_variance() {
    let kl = simple(LN_2, Likelihood::Bernoulli, 0.0, 1.0).unwrap().cost() - LN_2;
    assert_within(kl, 0.806_852_819_440_054_7, 1e-6);
}

#[test]
fn free_bits_floor_each_unit_and_the_weight_scales_the_sum() {
    // The units' KLs are 2 and 0.125.
    let networks = Fixed(vec![2.0, 0.5, 0.0, 0.0], vec![0.0]);
    let vae = Vae::new(networks, Latent::Normal(2), Likelihood::Bernoulli);
    let mut objective = Objective::default();
    objective.free_bits = 0.5;
    let gradients = loss(&vae, 1.0, 3.0, &objective).unwrap();
    assert_within(gradients.cost() - LN_2, 3.0 * (2.0 + 0.5), 1e-5);
    assert_eq!(gradients["encoder.output"].to_vec(), [6.0, 0.0, 0.0, 0.0]);
}

#[test]
fn sticking_the_landing_has_no_noise_at_the_true_posterior() {
    let vae = Vae::new(Fixed(vec![0.0; 2], vec![0.0]), Latent::Normal(1), Likelihood::Bernoulli);
    let gradients = loss(&vae, 1.0, 1.0, &objective(Estimator::StickingTheLanding, 1)).unwrap();
    assert_eq!(gradients["encoder.output"].to_vec(), [0.0, 0.0]);
}

#[test]
fn figures_are_the_true_elbo_in_nats_per_row_whatever_the_batch_and_the_kl_weight() {
    let data = read(Reader::new(), &("0,1,".repeat(391) + "1,0\n").repeat(30));
    for (batch, kl_weight) in [(1, 1.0), (8, 1.0), (100, 1.0), (8, 0.25)] {
        let networks = Fixed([[1.0; 20], [0.0; 20]].concat(), vec![0.0; 784]);
        let vae = Vae::new(networks, Latent::Normal(20), Likelihood::Bernoulli);
        let mut training = Training::default();
        (training.batch, training.kl_weight, training.rate) = (batch, kl_weight, 1e-300);
        let model = Model::<_, f64>::new(vae, &data, 0).unwrap();
        let epoch =
            Trainer::new(model, Objective::default(), training).unwrap().epoch(&data).unwrap();
        assert_within(epoch.train_elbo, -553.427_389_558_997_1, 1e-9);
        assert_within(epoch.test_elbo, -553.427_389_558_997_1, 1e-9);
        assert_within(epoch.loss, 784.0 * LN_2 + 10.0 * kl_weight, 1e-9);
    }
}

/// `x = z + noise` in each of three columns, under an encoder that is too wide and too timid.
struct Shared;

impl Networks<f64> for Shared {
    fn encode<'t>(&self, t: &'t Tape, x: Var<'t>) -> Var<'t> {
        x.matmul(t.constant([[0.1, 0.0, 0.0, 0.0]; 3]))
    }

    fn decode<'t>(&self, t: &'t Tape, z: Var<'t>) -> Var<'t> {
        z.matmul(t.constant([[1.0; 3], [0.0; 3]]))
    }
}

#[test]
fn importance_sampling_finds_the_evidence_of_a_linear_model() {
    let data = small_data();
    let model =
        Model::new(Vae::new(Shared, Latent::Normal(2), Likelihood::Normal), &data, 0).unwrap();
    let (rows, indices) = (data.test(), data.test().spread(5));
    let found = model.evaluate(rows, &indices, 20_250).unwrap();
    // x ~ N(0, v I + 1 1ᵀ). The estimate's standard error is under 0.007, and the ELBO is 0.8 lower.
    let v = 1.01f64.powi(2);
    for (x, score) in model.inputs(rows, &indices).unwrap().as_slice().chunks(3).zip(&found.rows) {
        let (sum, squares) = (x.iter().sum::<f64>(), x.iter().map(|x| x * x).sum::<f64>());
        let distance = (squares - sum * sum / (v + 3.0)) / v;
        let evidence = -0.5 * (distance + (TAU.powi(3) * v * v * (v + 3.0)).ln());
        assert_within(score.log_likelihood, evidence, 0.03);
        assert_within(score.kl, (0.1 * sum).powi(2) / 2.0, 1e-12);
        assert!(score.elbo() < evidence - 0.5);
    }
    assert_eq!((found.kl_by_unit[1], found.variance_by_unit[1]), (0.0, 0.0));
}

#[test]
fn networks_of_the_wrong_width_are_refused() {
    let refusal = |networks| {
        let vae = Vae::new(networks, Latent::Normal(1), Likelihood::Normal);
        Model::<_, f32>::new(vae, &small_data(), 0).err().unwrap()
    };
    assert_says(refusal(Fixed(vec![0.0], vec![0.0; 3])), "the encoder gave [1, 1]");
    assert_says(
        refusal(Fixed(vec![0.0; 2], vec![0.0])),
        "the decoder gave [1, 1]; expected [1, 3]",
    );
}
