//! The defaults, on each kind of support and on data in any units.

use std::f64::consts::TAU;

use stochgrad::prelude::*;
use stochgrad_infer::{Fit, Guide, Joint};

use crate::{assert_moments, by_quadrature, noise};

/// Years against a quantity in any unit: the slope and the intercept have a correlation of -0.99999.
#[test]
fn a_regression_on_raw_data_has_the_posterior_of_least_squares() -> Result<()> {
    for unit in [1e-6, 1.0, 1e7] {
        let x: Vec<f64> = (1990..2030).map(f64::from).collect();
        let y: Vec<f64> =
            x.iter().zip(noise(1, 40)).map(|(x, e)| unit * (500.0 + 3.0 * x + e)).collect();
        let model = |m: &Joint| {
            let w = m.flat("w", Constraint::real(), &[2]);
            let sigma = m.flat("log sigma", Constraint::real(), &[]).exp();
            Ok(m.observe(Normal::new(w.at(0) + w.at(1) * m.constant(&x), sigma), &y))
        };
        let posterior = Fit::new(model).run()?;
        let (x_mean, y_mean) = (x.iter().sum::<f64>() / 40.0, y.iter().sum::<f64>() / 40.0);
        let spread: f64 = x.iter().map(|x| (x - x_mean).powi(2)).sum();
        let slope =
            x.iter().zip(&y).map(|(x, y)| (x - x_mean) * (y - y_mean)).sum::<f64>() / spread;
        let misses = x.iter().zip(&y).map(|(x, y)| (y - y_mean - slope * (x - x_mean)).powi(2));
        // That of Student's t with 38 degrees of freedom.
        let variance = misses.sum::<f64>() / 36.0;
        let intercept_sd = (variance * (1.0 / 40.0 + x_mean * x_mean / spread)).sqrt();
        assert_moments(
            &posterior,
            "w",
            &[(y_mean - slope * x_mean, intercept_sd), (slope, (variance / spread).sqrt())],
        );
        assert!(posterior.is_settled(), "{posterior}");
    }
    Ok(())
}

/// The bounds are 9 standard deviations away or more, so the posterior is that of no bounds.
#[test]
fn a_bounded_slope_on_raw_years_keeps_its_spread() -> Result<()> {
    let x: Vec<f64> = (1990..2020).map(f64::from).collect();
    let y: Vec<f64> = x.iter().map(|x| 0.2 * x - 350.0).collect();
    let spread: f64 = x.iter().map(|x| (x - 2004.5).powi(2)).sum();
    for [low, high] in [[0.0, f64::INFINITY], [f64::NEG_INFINITY, 0.4], [0.0, 1.0]] {
        let posterior = Fit::new(|m| {
            let a = m.flat("a", Constraint::real(), &[]);
            let b = m.flat("b", Constraint::interval(low, high), &[]);
            Ok(m.observe(Normal::new(a + b * m.constant(&x), 1.0), &y))
        })
        .run()?;
        assert_moments(&posterior, "b", &[(0.2, spread.sqrt().recip())]);
        assert!(posterior.is_trusted(), "{posterior}");
    }
    Ok(())
}

#[test]
fn each_element_of_a_prior_has_the_bounds_that_are_finite() -> Result<()> {
    let (none, far) = (f64::INFINITY, 50.0);
    let posterior = Fit::new(|m| {
        let (low, high) =
            (m.constant([-none, -far, -none, -far]), m.constant([none, none, far, far]));
        Ok(_ = m.latent("z", TruncatedNormal::new(1.0, 2.0, low, high)))
    })
    .run()?;
    assert_moments(&posterior, "z", &[(1.0, 2.0); 4]);
    assert!(posterior.elbo().abs() < 0.02, "{posterior}");
    Ok(())
}

#[test]
fn the_elbo_of_an_exact_guide_is_the_evidence() -> Result<()> {
    let model = |m: &Joint| {
        let z = m.latent("z", Normal::new(0.0, 1.0));
        Ok(m.observe(Normal::new(m.latent("w", Normal::new(z, 1.0)), 1.0), 3.0))
    };
    let evidence = -(9.0 / 3.0 + (3.0 * TAU).ln()) / 2.0;
    let full_rank = Fit::new(model).run()?;
    assert!((full_rank.elbo() - evidence).abs() < 0.01 && full_rank.is_trusted(), "{full_rank}");
    // The precision is [[2, -1], [-1, 2]], of which a mean-field guide takes the diagonal.
    let mean_field = Fit::new(model).guide(Guide::mean_field()).run()?;
    assert_moments(&mean_field, "w", &[(2.0, 0.5f64.sqrt())]);
    assert!(
        (mean_field.elbo() - evidence + (4.0f64 / 3.0).ln() / 2.0).abs() < 0.02,
        "{mean_field}"
    );
    Ok(())
}

#[test]
fn conjugate_models_on_a_half_line_an_interval_and_a_simplex() -> Result<()> {
    let posterior = Fit::new(|m| {
        m.observe(Poisson::new(m.latent("rate", Gamma::new(2.0, 1.0))), [3.0, 0.0, 4.0]);
        m.observe(Binomial::probs(10, m.latent("p", Beta::new(2.0, 2.0))), 8.0);
        let shares = m.latent("shares", Dirichlet::new(m.constant([1.0; 3])));
        Ok(m.observe(
            Categorical::probs(shares),
            [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.0, 2.0],
        ))
    })
    .run()?;
    let beta = |a: f64, all: f64| (a / all, (a * (all - a) / (all + 1.0)).sqrt() / all);
    assert_moments(&posterior, "rate", &[(9.0 / 4.0, 3.0 / 4.0)]);
    assert_moments(&posterior, "p", &[beta(10.0, 14.0)]);
    assert_moments(&posterior, "shares", &[beta(5.0, 15.0), beta(4.0, 15.0), beta(6.0, 15.0)]);
    Ok(())
}

#[test]
fn a_bound_may_depend_on_an_earlier_latent() -> Result<()> {
    // Flat on a triangle, times a² b³ (1 - a - b)⁴: a Dirichlet(3, 4, 5).
    let posterior = Fit::new(|m| {
        let a = m.flat("a", Constraint::interval(0.0, 1.0), &[]);
        let b = m.flat("b", Constraint::interval(0.0, 1.0 - a), &[]);
        Ok(m.factor(2.0 * a.ln() + 3.0 * b.ln() + 4.0 * (1.0 - a - b).ln()))
    })
    .run()?;
    assert_moments(&posterior, "a", &[(0.25, (27.0f64 / 13.0).sqrt() / 12.0)]);
    assert_moments(&posterior, "b", &[(1.0 / 3.0, (32.0f64 / 13.0).sqrt() / 12.0)]);

    let posterior = Fit::new(|m| {
        let top = m.latent("top", Gamma::new(20.0, 2.0));
        Ok(m.observe(Normal::new(m.latent("x", Uniform::new(0.0, top)), 0.5), 2.0))
    })
    .run()?;
    // The likelihood lies well inside, so only the uniform's 1 / top is left: a Gamma(19, 2).
    assert_moments(&posterior, "top", &[(9.5, 19f64.sqrt() / 2.0)]);
    Ok(())
}

#[test]
fn a_threshold_on_a_latent_moves_the_posterior() -> Result<()> {
    let model = |m: &Joint| Ok(m.factor(0.7 * m.latent("z", Normal::new(0.0, 1.0)).gt(0.0)));
    let density = |z: f64| (0.7 * f64::from(z > 0.0) - z * z / 2.0).exp();
    assert_moments(&Fit::new(model).run()?, "z", &[by_quadrature(-8.0, 8.0, density)]);
    Ok(())
}

#[test]
fn a_model_that_reads_a_latent_is_scored_and_says_so() -> Result<()> {
    let posterior = Fit::new(|m| {
        let z = m.latent("z", Normal::new(0.0, 1.0).iid(&[2])).value()?.to_vec();
        Ok(m.observe(Normal::new(z[0] + z[1], 1.0), 3.0))
    })
    .steps(2000)
    .run()?;
    assert_moments(&posterior, "z", &[(1.0, (2.0f64 / 3.0).sqrt()); 2]);
    assert!(posterior.to_string().contains("by the score function"), "{posterior}");
    Ok(())
}

#[test]
fn a_parameter_of_the_model_maximises_the_evidence() -> Result<()> {
    let posterior = Fit::new(|m| {
        let z = m.latent("z", Normal::new(m.param("centre", 0.0), 1.0).iid(&[3]));
        Ok(m.observe(Normal::new(z, 1.0), [499.0, 500.0, 504.0]))
    })
    .run()?;
    assert!((posterior.params()["centre"].item()? - 501.0).abs() < 0.1, "{:?}", posterior.params());
    assert_eq!(posterior.params().len(), 1);
    Ok(())
}

#[test]
fn draws_stack_a_repeated_name_and_hold_predictions() -> Result<()> {
    let fit = Fit::new(|m| {
        let mut x = m.constant(0.0);
        for _ in 0..3 {
            x = m.latent("x", Normal::new(x, 1.0));
        }
        m.record("next", m.sample("next", Normal::new(x, 1.0)));
        Ok(())
    });
    let posterior = fit.run()?;
    assert_moments(&posterior, "x", &[1.0, 2.0, 3.0].map(|variance: f64| (0.0, variance.sqrt())));
    assert_moments(&posterior, "next", &[(0.0, 2.0)]);
    assert_eq!(posterior.draws(7)?["x"].shape(), [7, 3]);
    assert_eq!(posterior.draws(7)?, fit.run()?.draws(7)?);
    assert_ne!(posterior.draws(7)?, fit.seed(1).run()?.draws(7)?);
    Ok(())
}
