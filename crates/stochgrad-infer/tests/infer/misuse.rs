//! Fits that cannot be had.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_infer::{Fit, Guide, Joint};
use stochgrad_lab::Progress;

fn standard(m: &Joint) -> Result<()> {
    Ok(_ = m.latent("z", Normal::new(0.0, 1.0)))
}

#[test]
fn each_mistake_names_its_line_and_its_cause() {
    let wide = |m: &Joint| Ok(_ = m.latent("z", Normal::new(0.0, 1.0).iid(&[5000])));
    let unheld = |m: &Joint| standard(m).map(|()| _ = m.flat("loose", Constraint::real(), &[]));
    let impossible =
        |m: &Joint| standard(m).map(|()| m.observe(Exponential::new(1.0), [2.0, -1.0]));
    for (fit, expected) in [
        (Fit::new(|_| Ok(())), "no unknown"),
        (Fit::new(standard).steps(0), "steps = 0"),
        (Fit::new(standard).particles(u64::MAX), "particles = "),
        (Fit::new(standard).rate(f64::NAN), "rate = NaN"),
        (Fit::new(wide).guide(Guide::full_rank()), "5000 free values"),
        (Fit::new(unheld), "`loose` runs off"),
        (Fit::new(impossible), "data[1] has a density of 0 under Exponential"),
        (Fit::new(|m| Ok(_ = m.latent("z", Normal::new(0.0, -1.0)))), "scale = -1"),
        (Fit::new(|m| Ok(_ = m.flat("p", Constraint::simplex(), &[]))), "expected a vector"),
        (Fit::new(|m| Ok(_ = m.flat("z", Constraint::real(), &[1 << 40, 1 << 40]))), "elements"),
    ] {
        let error = fit.run().unwrap_err();
        assert!(error.message().contains(expected) && error.line().file() == file!(), "{error}");
    }
}

#[test]
fn latents_that_change_between_runs_are_refused() {
    let model = |m: &Joint| {
        let is_positive = m.latent("z", Normal::new(0.0, 1.0)).gt(0.0).item()? == 1.0;
        Ok(_ = m.latent(if is_positive { "a" } else { "b" }, Normal::new(0.0, 1.0)))
    };
    assert!(Fit::new(model).run().unwrap_err().message().contains("the same latents"));
}

#[test]
fn a_fit_stops_when_it_is_cancelled() {
    let progress = Progress::new();
    let outcome = std::thread::scope(|scope| {
        let fit = scope.spawn(|| Fit::new(standard).steps(100_000_000).progress(&progress).run());
        while progress.task() != "fit" || progress.done() == 0 {
            std::thread::yield_now();
        }
        progress.cancel();
        fit.join().unwrap()
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_name_stays_text_in_the_report() -> Result<()> {
    let posterior =
        Fit::new(|m| Ok(_ = m.latent("<b>z</b>", Normal::new(0.0, 1.0)))).steps(100).run()?;
    assert!(!posterior.report().to_html().contains("<b>z"));
    assert!(posterior.draws(usize::MAX).is_err() && posterior.mean("y").is_err());
    Ok(())
}
