//! A graph in `f32` is the same graph in `f64`, up to rounding.

use proptest::prelude::*;
use stochgrad::prelude::*;

use super::program::{Program, all_programs};
use super::share_of;
use crate::common::*;

/// The cost with its gradient, or else with a product of its Hessian.
fn estimate<T: Float>(program: &Program, replicate: u64, order: usize) -> Result<Vec<f64>> {
    let mut t = Tape::<T>::seeded(7);
    t.reset_to(replicate);
    program.run(&t)?;
    let vector = Params::new().with("a", 0.8).with("b", 0.6);
    Ok(cost_and_gradient(&if order == 1 { t.backward()? } else { t.hessian_vector(&vector)? }))
}

#[test]
fn both_widths_give_the_same_estimate_or_the_same_refusal() {
    let agree = |program: &Program| {
        let mut has_numbers = false;
        for (replicate, order) in [(0, 1), (1, 1), (2, 2)] {
            let narrow = estimate::<f32>(program, replicate, order);
            match (narrow, estimate::<f64>(program, replicate, order)) {
                (Ok(narrow), Ok(wide)) => {
                    let largest = wide.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
                    Tolerance::Absolute(1e-3 * largest).assert_each(&narrow, &wide);
                    has_numbers = true;
                }
                (narrow, wide) => prop_assert_eq!(narrow.err(), wide.err()),
            }
        }
        Ok(has_numbers)
    };
    assert!(share_of(1000, all_programs(), agree) > 0.4);
}

#[test]
fn a_plan_agrees_with_the_tape_in_f32() {
    let agree = |program: &Program| {
        let agreement = compare_plan::<f32>(4, &Controls::new(), &|t| program.run(t));
        Ok(agreement == Agreement::SameNumbers)
    };
    assert!(share_of(1000, all_programs(), agree) > 0.25);
}
