//! What the replicates are compared with: the true gradient, and an estimator's exact moments.

use stochgrad::estimator::Score;
use stochgrad::{Controls, Params, Result, Tape};

use super::record::{ByEntry, ExactMoments, Reference, by_entry};
use super::run::has_users_cause;
use super::{Measurement, Study, misuse};
use crate::replicates::{Model, Replicates, Survey};
use crate::{Check, Exact};

/// Each entry costs seven runs of the model for each replicate.
const MOST_ENTRIES: usize = 100;
const MOST_DIFFERENCES: u64 = 1 << 18;
const MOST_REPLICATES: u64 = 1 << 16;

#[track_caller]
pub(super) fn gradient(study: &Study<'_>, model: &Model<'_>, all: &Survey) -> Result<Reference> {
    if let Some(given) = &study.reference {
        return self::given(given, &all.params);
    }
    let unknown = |why: &str| {
        Ok(Reference { method: format!("unknown, since {why}"), gradient: ByEntry::new() })
    };
    match all.len() {
        0 => return unknown("there is no gradient to compare"),
        1..=MOST_ENTRIES => {}
        _ => {
            return unknown(&format!("it has over {MOST_ENTRIES} entries; give it by `reference`"));
        }
    }
    let draws = (study.range.end - study.range.start)
        .min(MOST_REPLICATES)
        .min(MOST_DIFFERENCES / all.len() as u64);
    let differences = |controls| {
        let check = Check::new(model).controls(controls).params(study.params.clone());
        let check = check.seed(study.seed).node_limit(study.node_limit).max_draws(draws);
        check.true_gradient(&study.runner)
    };
    // The checker needs some estimator that the engine accepts. The differences do not depend on it.
    let found = differences(Controls::new())
        .or_else(|_| differences(Controls::new().estimator_everywhere(Score)));
    let (method, slopes) = match found {
        Ok((0, slopes)) => ("finite differences of the exact expected cost".into(), slopes),
        Ok((draws, slopes)) => {
            (format!("finite differences, sampled over {draws} replicates"), slopes)
        }
        Err(error) if has_users_cause(&error) => return Err(error),
        Err(error) => return unknown(&format!("finite differences failed: {error}")),
    };
    let mut gradient = ByEntry::new();
    for slope in slopes.into_iter().filter(|slope| all.params.contains(&slope.param)) {
        gradient
            .entry(slope.param)
            .or_default()
            .push(Measurement { value: slope.value, error: slope.error });
    }
    Ok(Reference { method, gradient })
}

#[track_caller]
fn given(given: &Params, params: &Params) -> Result<Reference> {
    let mut reference =
        Reference { method: "given by the user".into(), gradient: Default::default() };
    for (name, gradient) in given.iter() {
        let Ok(value) = params.get(name) else { continue };
        let (found, shape) = (gradient.shape(), value.shape());
        if found != shape {
            return Err(misuse(format!(
                "the reference for `{name}` has shape {found:?}; expected {shape:?}"
            )));
        }
        let entries = gradient.as_slice().iter().copied().map(Measurement::exact);
        reference.gradient.insert(name.to_owned(), entries.collect());
    }
    Ok(reference)
}

/// The mean and the variance of each entry, over all that the model and its estimators can draw.
pub(super) fn moments(variant: &Replicates<'_>, survey: &Survey) -> Result<ByEntry<ExactMoments>> {
    let estimate = |tape: &Tape| {
        let mut flat = Vec::new();
        survey.flatten(&tape.backward()?, &mut flat).map(|()| flat)
    };
    // Squares are taken about one estimate, so that a large mean does not drown a small variance.
    let centre = estimate(&variant.run(0)?)?;
    let exact = Exact::new(variant.model).controls(variant.controls.clone());
    let means = exact.params(variant.params.clone()).seed(variant.seed).expectation(|tape| {
        Ok(estimate(tape)?.iter().zip(&centre).flat_map(|(g, c)| [*g, (g - c).powi(2)]).collect())
    })?;
    let entry = |(pair, c): (&[f64], f64)| ExactMoments {
        mean: pair[0],
        variance: (pair[1] - (pair[0] - c).powi(2)).abs(),
    };
    Ok(by_entry(&survey.params, means.chunks(2).zip(centre).map(entry)))
}
