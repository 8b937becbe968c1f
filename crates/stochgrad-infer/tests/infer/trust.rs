//! Each warning, on a fit that has earned it.

use stochgrad::prelude::*;
use stochgrad_infer::{Fit, Guide, Joint, Posterior};

use crate::noise;

#[track_caller]
fn assert_warns(posterior: &Posterior, expected: &str) {
    assert!(
        !posterior.is_trusted() && posterior.warnings().any(|warning| warning.contains(expected)),
        "{posterior}"
    );
    assert!(posterior.report().to_html().contains("Warning:"));
}

#[test]
fn the_centred_eight_schools_are_not_to_be_trusted() -> Result<()> {
    let fit = Fit::new(|m| {
        let (mu, tau) =
            (m.latent("mu", Normal::new(0.0, 5.0)), m.latent("tau", HalfCauchy::new(5.0)));
        let theta = m.latent("theta", Normal::new(mu, tau).iid(&[8]));
        let errors = m.constant([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0]);
        Ok(m.observe(Normal::new(theta, errors), [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0]))
    });
    for seed in 0..3 {
        assert_warns(&fit.clone().seed(seed).run()?, "non-centred");
    }
    Ok(())
}

#[test]
fn a_mean_field_guide_on_a_ridge_is_not_to_be_trusted() -> Result<()> {
    let ridge = |m: &Joint| {
        Ok(m.observe(Normal::new(m.latent("z", Normal::new(0.0, 1.0).iid(&[2])).sum(), 0.05), 1.0))
    };
    assert_warns(&Fit::new(ridge).guide(Guide::mean_field()).run()?, "full-rank");
    assert!(Fit::new(ridge).run()?.is_trusted());
    Ok(())
}

#[test]
fn a_normal_guide_is_too_light_for_a_cauchy() -> Result<()> {
    assert_warns(
        &Fit::new(|m| Ok(_ = m.latent("z", Cauchy::new(0.0, 1.0)))).run()?,
        "tails are too light",
    );
    Ok(())
}

#[test]
fn a_guide_that_is_still_on_its_way_has_not_settled() -> Result<()> {
    let far = |m: &Joint| Ok(_ = m.latent("z", Normal::new(500.0, 100.0)));
    let guide = Guide::own(|g| Ok(_ = g.latent("z", Normal::new(g.param("loc", 0.0), 100.0))));
    let posterior = Fit::new(far).guide(guide).steps(1000).run()?;
    assert_warns(&posterior, "still pulls on parameter `loc`");
    assert!(!posterior.is_settled() && !Fit::new(far).steps(3).run()?.is_settled());
    Ok(())
}

#[test]
fn a_subsample_that_is_too_small_has_not_settled() -> Result<()> {
    let y = noise(1, 20_000);
    let fit = Fit::new(|m| {
        let mean = m.latent("mean", Normal::new(0.0, 1.0));
        Ok(m.subsample("rows", y.len(), 2).observe(Normal::new(mean, 1.0), &y))
    });
    assert_warns(&fit.run()?, "too noisy");
    Ok(())
}

#[test]
fn a_second_mode_is_reported() -> Result<()> {
    let model = |m: &Joint| {
        Ok(m.observe(Normal::new(m.latent("z", Normal::new(0.0, 3.0)).square(), 0.2), 4.0))
    };
    assert_warns(&Fit::new(model).run()?, "another mode");
    Ok(())
}

#[test]
fn a_label_of_the_engine_is_a_warning() -> Result<()> {
    let model = |m: &Joint| {
        Ok(m.observe(Normal::new(m.latent("z", Normal::new(0.0, 1.0)).stop_gradient(), 1.0), 1.0))
    };
    assert_warns(&Fit::new(model).steps(200).run()?, "may be biased");
    Ok(())
}
