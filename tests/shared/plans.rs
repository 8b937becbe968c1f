//! Holds every way to run a plan against the eager tape, so that what is shown of one holds for all.

use stochgrad::prelude::*;

use super::Tolerance;

/// The cost, and then the flat gradient.
pub fn cost_and_gradient<T: Float>(gradients: &Gradients<T>) -> Vec<f64> {
    let elements = gradients.iter().flat_map(|(_, gradient)| gradient.to_vec());
    [gradients.cost()].into_iter().chain(elements.map(T::to_f64)).collect()
}

/// An element may be a sum of terms as large as any other, so rounding is measured against the largest.
/// In `f64` it must also keep ten digits of its own.
#[track_caller]
fn assert_same_up_to_rounding<T: Float>(found: &[f64], expected: &[f64]) {
    let largest = expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
    assert_eq!(found.len(), expected.len());
    for (element, (&x, &y)) in found.iter().zip(expected).enumerate() {
        let margin = match size_of::<T>() {
            8 => (1e-11 * largest).min(1e-10 * (1.0 + y.abs())),
            _ => 1e-4 * largest,
        };
        Tolerance::Absolute(margin).assert(x, y, element);
    }
}

/// The numbers agree up to rounding, and the labels, names, shapes and fitted networks exactly.
#[track_caller]
pub fn assert_same_gradients<T: Float>(found: &Gradients<T>, expected: &Gradients<T>) {
    assert_same_up_to_rounding::<T>(&cost_and_gradient(found), &cost_and_gradient(expected));
    assert_eq!(found.labels(), expected.labels());
    for (name, gradient) in expected.iter() {
        assert_eq!(found[name].shape(), gradient.shape());
        assert_eq!(found.is_fitted(name), expected.is_fitted(name));
    }
}

/// How a plan agreed with the tape.
#[derive(Clone, Debug, PartialEq)]
pub enum Agreement {
    /// The model reads a value, so it has no plan.
    NoPlan,
    /// The tracing failed with the error of the tape's first replicate.
    SameRefusal(Error),
    /// The numbers agreed, until a replicate failed with this error in both.
    SameError(Error),
    /// The numbers of every replicate agreed.
    SameNumbers,
}

/// Asserts that `run`, `run_many` and `run_costs` give what the tape gives in the first `count`
/// replicates, or up to its first error.
#[track_caller]
pub fn compare_plan<T: Float>(
    count: u64,
    controls: &Controls,
    model: &dyn Fn(&Tape<T>) -> Result<()>,
) -> Agreement {
    let [mut t, mut traced] = [5, 5].map(Tape::<T>::seeded);
    t.set_controls(controls.clone());
    traced.set_controls(controls.clone());
    let (mut eager, mut failure) = (Vec::new(), None);
    while failure.is_none() && t.replicate() < count {
        match model(&t).and_then(|()| t.backward()) {
            Ok(gradients) => eager.push(gradients),
            Err(error) => failure = Some(error),
        }
        t.reset();
    }
    // A checked plan traces two replicates, so both must pass.
    let mut plan =
        match if eager.len() < 2 { traced.plan(model) } else { traced.plan_checked(model) } {
            Ok(plan) => plan,
            Err(error) if error.message().contains("read") => return Agreement::NoPlan,
            Err(error) => {
                assert_eq!((Some(&error), eager.len()), (failure.as_ref(), 0));
                return Agreement::SameRefusal(error);
            }
        };

    let (mut many, mut rows, mut costs) = (plan.clone(), Vec::new(), Vec::<f64>::new());
    many.run_costs(0..eager.len() as u64, |block| costs.extend(block.costs())).unwrap();
    let outcome = many.run_many(0..count, |block| {
        assert_eq!(block.range().start, rows.len() as u64);
        for (lane, &cost) in block.costs().iter().enumerate() {
            let gradient = block.gradient().map(|element| element[lane]);
            rows.push([cost].into_iter().chain(gradient).collect::<Vec<_>>());
        }
    });
    assert_eq!((&outcome.err(), rows.len(), costs.len()), (&failure, eager.len(), eager.len()));
    for ((expected, row), cost) in eager.iter().zip(rows).zip(costs) {
        assert_same_gradients(plan.run().unwrap(), expected);
        assert_same_up_to_rounding::<T>(&row, &cost_and_gradient(expected));
        assert_same_up_to_rounding::<T>(&[cost], &[expected.cost()]);
    }
    if let Some(error) = failure {
        assert_eq!(plan.run().err().as_ref(), Some(&error));
        return Agreement::SameError(error);
    }
    assert_eq!(many.replicate(), count);
    Agreement::SameNumbers
}

/// [`compare_plan`] for a model that must have a plan, and no error.
#[track_caller]
pub fn assert_plan_agrees<T: Float>(count: u64, model: impl Fn(&Tape<T>) -> Result<()>) {
    assert_eq!(compare_plan(count, &Controls::new(), &model), Agreement::SameNumbers);
}
