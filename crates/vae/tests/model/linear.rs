//! The linear Gaussian model, against values from mpmath.

use vae::linear::{LinearGaussian, Posterior};

use crate::close::Tolerance;

const TEN_DIGITS: Tolerance = Tolerance::Absolute(1e-10);

#[test]
fn the_evidence_splits_into_the_elbo_and_the_gap() {
    let model = LinearGaussian::new(1.2, 0.1, 0.7).unwrap();
    let split = model.split(&[1.4], &[Posterior::new(0.3, (-0.4f64).exp())]).unwrap();
    let expected = [-1.68552236886, -2.29379920227, 0.169664482059, 0.608276833412];
    TEN_DIGITS.assert_each(&[split.evidence(), split.elbo(), split.kl(), split.gap()], &expected);
    TEN_DIGITS.assert_each(&[split.elbo() + split.gap()], &[split.evidence()]);
    TEN_DIGITS.assert_each(
        &[model.posterior(1.4).loc(), model.posterior(1.4).scale()],
        &[0.808290155440, 0.503871025524],
    );
}

#[test]
fn em_never_lowers_the_likelihood_and_reaches_the_optimum() {
    let data = [-1.2, 0.3, 1.4, 2.9];
    let mut model = LinearGaussian::new(1.2, 0.1, 0.7).unwrap();
    let path = [(); 200].map(|()| {
        let q = data.map(|x| model.posterior(x));
        model = model.m_step(&data, &q).unwrap();
        [model.weight(), model.bias(), model.split(&data, &q).unwrap().evidence()]
    });
    TEN_DIGITS.assert_each(&path[0], &[1.24526531879, 0.269306328026, -7.64039937907]);
    TEN_DIGITS.assert_each(&path[1], &[1.27403206639, 0.398546295427, -7.49689809546]);
    TEN_DIGITS.assert_each(&path[199], &[1.32759180474, 0.85, -7.29983555382]);
    assert!(path.windows(2).all(|pair| pair[1][2] >= pair[0][2] - 1e-14));
    let best = model.maximum_likelihood(&data).unwrap();
    TEN_DIGITS.assert_each(&[best.weight(), best.bias()], &[1.32759180474, 0.85]);
}
