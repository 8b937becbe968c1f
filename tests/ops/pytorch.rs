//! Values and gradients against PyTorch's, which `oracle/make_matrices.py` has put in a table.

use stochgrad::prelude::*;
use stochgrad_tests::Tolerance;

use crate::matrices::{definite, shifted, shuffled};

type Formula<T> = for<'t> fn(&[Var<'t, T>]) -> Var<'t, T>;
type Shapes = &'static [&'static [usize]];

#[rustfmt::skip]
fn cases<T: Float>() -> Vec<(&'static str, Shapes, Formula<T>)> {
    vec![
        ("cholesky", &[&[2, 3, 3]], |x| definite(x[0]).cholesky()),
        ("cholesky_of_the_input", &[&[4, 4]], |x| (x[0] + (definite(x[0]) - x[0]).stop_gradient()).cholesky()),
        ("large_cholesky", &[&[300, 300]], |x| definite(x[0]).cholesky()),
        ("solve_lower", &[&[2, 1, 3, 3], &[2, 3, 2]], |x| shifted(x[0]).solve_lower(x[1])),
        ("large_solve_lower", &[&[90, 90], &[3, 90, 100]], |x| shifted(x[0]).solve_lower(x[1])),
        ("solve_upper", &[&[2, 3, 3], &[3, 2]], |x| shifted(x[0]).solve_upper(x[1])),
        ("large_solve_upper", &[&[2, 45, 45], &[45, 1]], |x| shifted(x[0]).solve_upper(x[1])),
        ("cholesky_solve", &[&[20, 20], &[20, 3]], |x| definite(x[0]).cholesky().cholesky_solve(x[1])),
        ("solve", &[&[2, 4, 4], &[4]], |x| shuffled(x[0]).solve(x[1])),
        ("large_solve", &[&[170, 170], &[2, 170, 5]], |x| shuffled(x[0]).solve(x[1])),
        ("logdet", &[&[3, 4, 4]], |x| x[0].logdet()),
        ("large_logdet", &[&[70, 70]], |x| shuffled(x[0]).logdet()),
        ("covariance", &[&[2, 5, 5], &[5], &[3, 2, 5]], |x| MultivariateNormal::covariance(x[1], definite(x[0])).log_prob(x[2])),
        ("diagonal", &[&[2, 3, 3]], |x| x[0].diagonal()),
        ("diag_embed", &[&[2, 3]], |x| x[0].diag_embed()),
        ("tril", &[&[2, 3, 4]], |x| x[0].tril(0) + 2.0 * x[0].tril(-1) + 4.0 * x[0].tril(2)),
        ("triu", &[&[2, 4, 3]], |x| x[0].triu(0) + 2.0 * x[0].triu(1) + 4.0 * x[0].triu(-2)),
        ("sort", &[&[2, 40, 3]], |x| x[0].sort(1)),
        ("argsort", &[&[2, 40, 3]], |x| x[0].argsort(1) * x[0]),
        ("top_k", &[&[3, 50]], |x| x[0].top_k(-1, 4).0 * x[0].top_k(-1, 4).1),
        ("take_along_axis", &[&[2, 5, 3]], |x| x[0].take_along_axis(1, x[0].constant(places(&[2, 4, 3], 5)))),
        ("scatter_add", &[&[2, 5, 3], &[2, 7, 3]], |x| x[0].scatter_add(1, x[0].constant(places(&[2, 7, 3], 5)), x[1])),
        ("pad", &[&[2, 3, 2]], |x| x[0].pad(1, 1, 2, 0.5)),
        ("squeeze", &[&[2, 1, 3]], |x| x[0].squeeze(-2)),
        ("view", &[&[2, 3, 4]], |x| x[0].view(&[4, -1, 2])),
        ("erfc", &[&[6]], |x| (8.0 * x[0]).erfc().ln()),
    ]
}

/// From -1 to 1, with no pattern.
pub fn numbers<T: Float>(shape: &[usize], seed: usize) -> Tensor<T> {
    let number = |i: usize| T::from_f64((((i + 1000 * seed).pow(2) % 10007 + 1) as f64).sin());
    Tensor::from_fn(shape, number).unwrap()
}

fn places<T: Float>(shape: &[usize], length: usize) -> Tensor<T> {
    Tensor::from_fn(shape, |i| T::from_f64(((i * i + 1) % length) as f64)).unwrap()
}

/// A weighted sum of all the elements, and then the first four.
fn digest<T: Float>(x: &Tensor<T>) -> Vec<f64> {
    let (x, weights) = (x.cast::<f64>().to_vec(), numbers::<f64>(&[x.len()], 9));
    let total: f64 = x.iter().zip(weights.as_slice()).map(|(x, weight)| x * weight).sum();
    [total / (x.len() as f64).sqrt()].into_iter().chain(x.into_iter().take(4)).collect()
}

fn agrees<T: Float>(tolerance: Tolerance) {
    let mut rows = include_str!("../oracle/matrices.csv").lines().skip(1);
    for (case, shapes, formula) in cases::<T>() {
        let (t, name) = (Tape::<T>::seeded(0), |i| format!("x{i}"));
        let x: Vec<_> =
            (0..shapes.len()).map(|i| t.param(&name(i), numbers(shapes[i], i))).collect();
        let y = formula(&x);
        t.cost(y * t.constant(numbers(&y.shape().unwrap(), 8)));
        let (value, gradients) = (y.peek().unwrap(), t.backward().unwrap());
        let slopes = (0..x.len()).map(|i| (name(i), &gradients[&name(i)[..]]));
        for (part, found) in [("value".to_owned(), &value)].into_iter().chain(slopes) {
            let row: Vec<_> = rows.next().unwrap().split(',').collect();
            let shape: Vec<_> = found.shape().iter().map(usize::to_string).collect();
            assert_eq!(row[..3], [case, &part, &shape.join(" ")]);
            for (found, expected) in digest(found).into_iter().zip(row[3].split(' ')) {
                tolerance.assert(found, expected.parse().unwrap(), (case, &part));
            }
        }
    }
    assert_eq!(rows.next(), None);
}

#[test]
fn values_and_gradients_are_those_of_pytorch_in_f64() {
    agrees::<f64>(Tolerance::Mixed(1e-11));
}

#[test]
fn values_and_gradients_are_those_of_pytorch_in_f32() {
    agrees::<f32>(Tolerance::Mixed(1e-4));
}
