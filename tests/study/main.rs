//! The study of estimators. Expected values were worked out with mpmath, or are in closed form.

// `Ok(t.cost(x))` keeps a small model to one line.
#![allow(clippy::unit_arg)]

mod advice;
mod files;
mod models;
mod running;
mod snapshots;
mod variances;

use stochgrad_lab::{Comparison, Measurement};

/// Within 4.5 standard errors, which must be small enough to mean something.
#[track_caller]
fn assert_near(found: Measurement, expected: f64) {
    let slack = 4.5 * found.error() + 1e-6 * expected.abs().max(1e-3);
    assert!((found.value() - expected).abs() <= slack, "{found:?}; expected {expected}");
    assert!(found.error() <= 0.1 * expected.abs().max(1.0), "{found:?} is too rough");
}

/// Every field of the CSV but those that hold a time.
fn timeless(comparison: &Comparison) -> Vec<String> {
    let csv = comparison.to_csv();
    let fields = |line: &str| {
        let mut fields: Vec<_> = line.rsplit(',').map(str::to_owned).collect();
        fields.drain(3..7);
        fields
    };
    csv.lines()
        .flat_map(fields)
        .chain(comparison.sources().to_csv().split([',', '\n']).map(str::to_owned))
        .collect()
}

#[track_caller]
fn assert_same_up_to_rounding(a: &Comparison, b: &Comparison) {
    let (a, b) = (timeless(a), timeless(b));
    assert_eq!(a.len(), b.len());
    for (a, b) in a.iter().zip(&b).filter(|(a, b)| a != b) {
        let [x, y] = [a, b].map(|field| field.parse::<f64>().expect(field));
        assert!((x - y).abs() <= 1e-9 * x.abs() + 1e-12, "{x} and {y}");
    }
}
