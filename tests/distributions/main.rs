//! The distributions, against reference tables, closed forms and their own densities.

mod accessors;
mod chains;
mod closed_forms;
mod conformance;
mod divergences;
mod domains;
mod edges;
mod families;
mod gradients;
mod latents;
mod oracle;
mod planted;
mod samplers;
mod tails;
mod transforms;

use stochgrad::Dist;
use stochgrad::prelude::*;
use stochgrad_tests::assert_within;

const INF: f64 = f64::INFINITY;

/// Makes a distribution from its parameters.
type Family<T = f64> = for<'t> fn(&[Var<'t, T>]) -> Dist<'t, T>;

#[track_caller]
fn numbers<T: Float>(x: Var<'_, T>) -> Vec<f64> {
    x.peek().unwrap().cast().to_vec()
}

fn each<T: Float>(x: Var<'_, T>) -> Vec<Var<'_, T>> {
    (0..x.shape().unwrap()[0]).map(|index| x.at(index)).collect()
}

/// A name, the inputs, and then a value with its slope in each input, or in the first few.
fn rows(table: &str) -> impl Iterator<Item = (&str, Vec<f64>, Vec<f64>)> {
    let list = |cell: &str| cell.split(' ').map(|x| x.parse().unwrap()).collect();
    table.lines().skip(1).map(move |line| {
        let cells: Vec<_> = line.split(',').collect();
        (cells[0], list(cells[1]), list(cells[2]))
    })
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Asserts that independent `values` have the mean `want`, within five standard errors.
#[track_caller]
fn assert_mean(values: &[f64], want: f64) {
    let got = mean(values);
    let squares: f64 = values.iter().map(|value| (value - got).powi(2)).sum();
    assert_within(got, want, 5.0 * squares.sqrt() / values.len() as f64 + 1e-12);
}

/// The sum of the cost, and then its gradient in the parameter `p`.
#[track_caller]
fn value_and_slopes<T: Float>(
    p: impl stochgrad::IntoTensor<T>,
    cost: impl for<'t> Fn(&'t Tape<T>, Var<'t, T>) -> Var<'t, T>,
) -> Vec<f64> {
    let t = Tape::seeded(0);
    t.cost(cost(&t, t.param("p", p)));
    let gradients = t.backward().unwrap();
    [vec![gradients.cost()], gradients["p"].cast().to_vec()].concat()
}
