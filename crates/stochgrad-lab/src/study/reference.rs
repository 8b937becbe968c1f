//! What the replicates are compared with: the true gradient, and an estimator's exact moments.

use stochgrad::{Params, Result, Tape};

use super::record::{ByEntry, ExactMoments, Reference, by_entry};
use super::{Measurement, Study, misuse};
use crate::Exact;
use crate::replicates::{Replicates, Survey};

#[track_caller]
pub(super) fn gradient(
    study: &Study<'_>,
    _plain: &Replicates<'_>,
    params: &Params,
) -> Result<Reference> {
    if let Some(given) = &study.reference {
        return self::given(given, params);
    }
    Ok(Reference { method: "none was given".into(), gradient: Default::default() })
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
