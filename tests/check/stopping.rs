//! A user's error, or a cancellation, ends a check and comes out as itself.

use std::sync::atomic::{AtomicU64, Ordering};

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Check, Progress};

/// With no draw the check takes differences, with one it integrates, and with three it samples.
const DRAWS: [usize; 3] = [0, 1, 3];

fn model(t: &Tape, draws: usize) -> Var<'_> {
    let m = t.param("m", 0.5);
    t.cost(m.square());
    if draws > 0 {
        t.cost(t.sample("z", Normal::new(m, 1.0).iid(&[draws])).square());
    }
    m
}

#[test]
fn an_error_at_a_shifted_parameter_comes_out_under_each_method() {
    for draws in DRAWS {
        let check = Check::new(|t| match (model(t, draws).peek()?.item()? - 0.5).abs() < 1e-9 {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Usage, "no table for this value")),
        });
        assert_eq!(check.run().unwrap_err().message(), "no table for this value");
    }
}

#[test]
fn a_cancelled_check_runs_its_model_no_more() {
    for draws in DRAWS {
        let (progress, runs) = (Progress::new(), AtomicU64::new(0));
        let check = Check::new(|t| {
            model(t, draws);
            if runs.fetch_add(1, Ordering::Relaxed) == 5 {
                progress.cancel();
            }
            Ok(())
        });
        assert_eq!(check.progress(&progress).run().unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(runs.into_inner(), 6);
    }
}
