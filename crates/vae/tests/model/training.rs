//! The training loop.

use std::ops::ControlFlow;

use stochgrad::Params;
use vae::{Estimator, Latent, Objective, Perceptrons, Trainer, Training};

use crate::close::assert_within;
use crate::{assert_says, objective, small_data, small_trainer};

type Small = Trainer<Perceptrons, f32>;

fn one_step(trainer: &mut Small) {
    trainer.epoch_with(&small_data(), |_, _| ControlFlow::Break(())).unwrap();
}

#[test]
fn a_run_that_is_saved_and_opened_after_every_step_ends_as_an_unbroken_one() {
    let (data, folder) = (small_data(), tempfile::tempdir().unwrap());
    let path = folder.path().join("checkpoint");
    let cases = [
        (Latent::Normal(2), Estimator::Pathwise, None),
        (Latent::Normal(2), Estimator::Score, None),
        (Latent::Bernoulli(2), Estimator::Relax, Some([2, 3])),
        (Latent::Categorical(2, 3), Estimator::LeaveOneOut, None),
    ];
    for (latent, estimator, em) in cases {
        let mut unbroken: Small = small_trainer(latent, objective(estimator, 1), |training| {
            (training.em, training.warm_up, training.staged) = (em, 2, true);
        });
        let mut broken = unbroken.clone();
        (0..2).for_each(|_| _ = unbroken.epoch(&data).unwrap());
        while broken.history().len() < 2 {
            one_step(&mut broken);
            broken.save(&path, "").unwrap();
            broken = Small::open(&path).unwrap().0;
        }
        assert_eq!(broken.model().params(), unbroken.model().params(), "{estimator}");
        assert_eq!(broken.history()[1].loss, unbroken.history()[1].loss);
    }
}

#[test]
fn joint_steps_and_em_both_beat_independent_columns() {
    let data = small_data();
    // Three standardised columns, each under its own Normal.
    let independent = -1.5 * (1.0 + std::f64::consts::TAU.ln());
    for em in [None, Some([2, 1])] {
        let mut trainer: Trainer<_, f64> =
            small_trainer(Latent::Normal(1), Objective::default(), |training| training.em = em);
        let last = (0..60).map(|_| trainer.epoch(&data).unwrap()).last().unwrap();
        assert!(last.train_elbo > independent + 1.5, "{em:?}: {last:?}");
    }
}

#[test]
fn an_e_step_moves_the_encoder_alone_and_an_m_step_the_decoder() {
    let mut trainer: Small = small_trainer(Latent::Normal(2), Objective::default(), |training| {
        training.em = Some([2, 1])
    });
    for network in ["encoder", "encoder", "decoder", "encoder"] {
        let before: Params<f32> = trainer.model().params().clone();
        one_step(&mut trainer);
        for (name, after) in trainer.model().params().iter() {
            assert_eq!(*after != before[name], name.starts_with(network), "{name}");
        }
    }
}

#[test]
fn a_loss_that_is_not_finite_names_its_node_and_leaves_the_weights() {
    let start: Small = small_trainer(Latent::Normal(1), Objective::default(), |_| {});
    let mut model = start.model().clone();
    model.params_mut().insert("encoder.1.bias", [0.0, 50.0]);
    let mut trainer =
        Trainer::new(model.clone(), Objective::default(), start.training().clone()).unwrap();
    let error = trainer.epoch(&small_data()).unwrap_err();
    assert_says(&error, "step 1, in epoch 1");
    assert_says(&error, "the first that is not finite");
    assert_eq!(trainer.model().params(), model.params());
}

#[test]
fn stage_i_lasts_3_to_the_i_epochs_and_the_eighth_has_a_tenth_of_the_rate() {
    let mut training = Training::default();
    training.staged = true;
    for (epoch, stage) in [(0, 0), (1, 1), (3, 1), (4, 2), (12, 2), (13, 3), (39, 3), (40, 4)] {
        assert_within(training.rate_in(epoch), 1e-3 * 0.1f64.powf(f64::from(stage) / 7.0), 1e-15);
    }
    assert_within(training.rate_in(3279), 1e-4, 1e-15);
}

#[test]
fn decay_lowers_the_rate_to_a_tenth_in_a_straight_line() {
    let mut training = Training::default();
    (training.rate, training.decay) = (1.0, 4);
    for (epoch, rate) in [(0, 1.0), (2, 0.55), (4, 0.1), (9, 0.1)] {
        assert_within(training.rate_in(epoch), rate, 1e-15);
    }
}

#[test]
fn warm_up_raises_the_kl_weight_in_a_straight_line() {
    let mut training = Training::default();
    assert_eq!(training.kl_weight_after(0.0), 1.0);
    (training.kl_weight, training.warm_up) = (2.0, 4);
    assert_eq!(
        [0.0, 1.0, 4.0, 9.0].map(|epochs| training.kl_weight_after(epochs)),
        [0.0, 0.5, 2.0, 2.0]
    );
}
