//! Subsamples, masks and missing values.

use stochgrad::prelude::*;
use stochgrad_infer::{Fit, Joint};

use crate::{assert_moments, noise};

#[test]
fn a_subsample_stands_for_all_rows() -> Result<()> {
    let (x, e) = (noise(1, 400), noise(2, 400));
    let y: Vec<f64> = x.iter().zip(e).map(|(x, e)| 2.0 * x + e).collect();
    let posterior = Fit::new(|m| {
        let (w, rows) = (m.latent("w", Normal::new(0.0, 1.0)), m.subsample("rows", 400, 100));
        Ok(rows.observe(Normal::new(w * rows.take(&x), 1.0), &y))
    })
    .run()?;
    let precision = 1.0 + x.iter().map(|x| x * x).sum::<f64>();
    let mean = x.iter().zip(&y).map(|(x, y)| x * y).sum::<f64>() / precision;
    assert_moments(&posterior, "w", &[(mean, precision.sqrt().recip())]);
    assert!(posterior.is_trusted(), "{posterior}");
    Ok(())
}

#[test]
fn the_noise_of_a_subsample_leaves_the_spread_of_each_rows_latent() -> Result<()> {
    let y: Vec<f64> = (0..20).map(|i| 2.0 * f64::from(i)).collect();
    let posterior = Fit::new(|m| {
        let (z, rows) =
            (m.latent("z", Normal::new(0.0, 1.0).iid(&[20])), m.subsample("rows", 20, 4));
        Ok(rows.observe(Normal::new(rows.take(z), 1.0), &y))
    })
    .run()?;
    let is_right = |sd: &f64| (sd / 0.5f64.sqrt() - 1.0).abs() < 0.1;
    assert!(posterior.sd("z")?.as_slice().iter().all(is_right), "{posterior}");
    Ok(())
}

#[test]
fn a_mask_leaves_out_the_rows_whose_covariate_is_missing() -> Result<()> {
    let posterior = Fit::new(|m| {
        let (b, x) = (m.latent("b", Normal::new(0.0, 1.0)), m.constant([f64::NAN, 1.0, 2.0]));
        m.observe_where(Normal::new(b * x, 1.0), [1.0, 2.0, 5.0], x.equals(x));
        Ok(m.observe_where(Normal::new(b, 1.0), [f64::NAN; 2], [0.0; 2]))
    })
    .run()?;
    assert_moments(&posterior, "b", &[(2.0, 6f64.sqrt().recip())]);
    Ok(())
}

#[test]
fn a_subsample_that_is_observed_as_all_the_data_is_refused() {
    let y = noise(1, 50);
    let model = |m: &Joint| {
        let (mean, rows) = (m.latent("mean", Normal::new(0.0, 1.0)), m.subsample("rows", 50, 5));
        Ok(m.observe(Normal::new(mean, 1.0), rows.take(&y)))
    };
    let error = Fit::new(model).run().unwrap_err();
    assert!(
        error.message().contains("5 of 50 values") && error.line().file() == file!(),
        "{error}"
    );
}

#[test]
fn a_missing_observation_is_an_error_with_its_index() {
    let y = [[1.0, 2.0], [f64::NAN, 4.0]];
    let (model, line) = (
        |m: &Joint| Ok(m.observe(Normal::new(m.latent("z", Normal::new(0.0, 1.0)), 1.0), y)),
        line!(),
    );
    let error = Fit::new(model).run().unwrap_err();
    assert!(
        error.message().contains("data[1, 0] = NaN") && error.line().number().abs_diff(line) < 5,
        "{error}"
    );
}

#[test]
fn masked_observations_count_for_nothing_whatever_they_hold() -> Result<()> {
    let posterior = Fit::new(|m| {
        let rate = m.latent("rate", Gamma::new(2.0, 1.0));
        m.observe_where(
            Poisson::new(rate),
            [3.0, f64::NAN, 0.0, -1.0, 4.0],
            [1.0, 0.0, 1.0, 0.0, 1.0],
        );

        let (mean, y) =
            (m.latent("mean", Normal::new(0.0, 1.0)), m.constant([2.0, f64::NAN, 2.0, 2.0]));
        m.subsample("rows", 4, 2).observe_where(Normal::new(mean, 1.0), y, y.equals(y));

        let pair = m.latent("pair", Normal::new(0.0, 1.0).iid(&[2]));
        let unit = MultivariateNormal::new(pair, m.constant([[1.0, 0.0], [0.0, 1.0]]));
        Ok(m.observe_where(unit, [[f64::NAN, 1.0], [2.0, -2.0]], [0.0, 1.0]))
    })
    .run()?;
    assert_moments(&posterior, "rate", &[(9.0 / 4.0, 3.0 / 4.0)]);
    assert_moments(&posterior, "mean", &[(1.5, 0.5)]);
    assert_moments(&posterior, "pair", &[(1.0, 0.5f64.sqrt()), (-1.0, 0.5f64.sqrt())]);
    Ok(())
}
