//! Each test states that the derivatives of the op that it is named after are right.

use proptest::prelude::*;
use stochgrad::prelude::*;
use stochgrad_lab::strategy::{broadcastable_shapes, shape_in, tensor};

use crate::{check_ops, ranked, real};

check_ops! {
    sum: real() => |_, [x]| x.sum();
    mean: real() => |_, [x]| x.mean();
    prod: ranked(0..=2) => |_, [x]| x.prod();
    prod_with_zeros: [tensor(shape_in(1..=2, 1..=3), prop_oneof![Just(0.0), -2.0..2.0])] => |_, [x]| x.prod();
    norm: real() => |_, [x]| x.norm();
    sum_axis: with_axis() => |_, [x, k]| x.sum_axis(axis(k));
    mean_axis: with_axis() => |_, [x, k]| x.mean_axis(axis(k));
    prod_axis: with_axis() => |_, [x, k]| x.prod_axis(axis(k));
    cumsum: with_axis() => |_, [x, k]| x.cumsum(axis(k));
    max_axis: with_axis() => |_, [x, k]| x.max_axis(axis(k));
    min_axis: with_axis() => |_, [x, k]| x.min_axis(axis(k));
    argmax: with_axis() => |_, [x, k]| x.argmax(axis(k)) * x.sum_axis(axis(k));
    sort: with_axis() => |_, [x, k]| x.sort(axis(k));
    argsort: with_axis() => |_, [x, k]| x.argsort(axis(k)) * x;
    top_k: with_axis() => |_, [x, k]| { let (top, places) = x.top_k(axis(k), length(x, k).div_ceil(2)); top * (places + 1.0) };

    logsumexp: with_axis() => |_, [x, k]| x.logsumexp(axis(k));
    softmax: with_axis() => |_, [x, k]| x.softmax(axis(k));
    log_softmax: with_axis() => |_, [x, k]| x.log_softmax(axis(k));
    ln_of_softmax: with_axis() => |_, [x, k]| x.softmax(axis(k)).ln();
    log_mean_exp: with_axis() => |_, [x, k]| x.log_mean_exp(axis(k), Weighting::Plain);

    reshape: real() => |_, [x]| x.reshape(&[1, dims(x).iter().product()]);
    view: real() => |_, [x]| x.view(&[1, -1]);
    broadcast: real() => |_, [a, b]| a.broadcast(&dims(a + b));
    permute: ranked(3..=3) => |_, [x]| x.permute(&[1, 2, 0]);
    transpose: ranked(2..=3) => |_, [x]| x.transpose();
    unsqueeze: with_axis() => |_, [x, k]| x.unsqueeze(axis(k));
    squeeze: with_axis() => |_, [x, k]| x.slice(axis(k), ..1).squeeze(axis(k));
    pad: with_axis() => |_, [x, k]| x.pad(axis(k), 1, 2, x.mean()) * x.pad(axis(k), 3, 0, 0.5);
    slice: with_axis() => |_, [x, k]| x.slice(axis(k), length(x, k) / 2..) * x.slice(axis(k), ..1);
    empty_slice: with_axis() => |_, [x, k]| x.slice(axis(k), ..0).sum() + x;
    at: ranked(1..=3) => |_, [x]| x.at(dims(x)[0] - 1);
    roll: with_axis() => |_, [x, k]| x.roll(axis(k), 1) * x.roll(axis(k), -5).exp();
    concat: with_axis() => |t, [x, k]| t.concat(axis(k), &[x.sin(), x.slice(axis(k), ..1), x]);
    stack: with_axis() => |t, [x, k]| t.stack(axis(k), &[x.sin(), x, x]);

    gather: with_axis() => |_, [x, k]| x.gather(axis(k), indices(x, k, &[2, 2]));
    gather_of_one: with_axis() => |_, [x, k]| x.gather(axis(k), indices(x, k, &[]));
    pick: with_axis() => |_, [x, k]| x.pick(axis(k), indices(x, k, &dims(x.sum_axis(axis(k)))));
    pick_with_a_wider_index: with_axis() => |_, [x, k]| x.pick(axis(k), indices(x, k, &[&[2], &*dims(x.sum_axis(axis(k)))].concat()));
    pick_with_one_index: with_axis() => |_, [x, k]| x.pick(axis(k), indices(x, k, &[]));
    take_along_axis: with_axis() => |_, [x, k]| x.take_along_axis(axis(k), indices(x, k, &dims(x.pad(axis(k), 0, 1, 0.0))));
    scatter_add: with_axis() => |_, [x, k]| x.scatter_add(axis(k), indices(x, k, &dims(x)), x.sin());
    scatter_add_with_one_index: with_axis() => |_, [x, k]| x.scatter_add(axis(k), indices(x, k, &vec![1; dims(x).len()]), x.sin());
    scatter_add_of_one_value: with_axis() => |_, [x, k]| x.scatter_add(axis(k), indices(x, k, &dims(x)), x.mean());

    matmul: factors(true, true) => |_, [a, b]| a.matmul(b);
    matmul_of_transposes: factors(true, true) => |_, [a, b]| b.transpose().matmul(a.transpose());
    matrix_times_vector: factors(true, false) => |_, [a, b]| a.matmul(b);
    vector_times_matrix: factors(false, true) => |_, [a, b]| a.matmul(b);
    vector_times_vector: factors(false, false) => |_, [a, b]| a.matmul(b);
}

/// A tensor, and a number that stands for one of its axes, counted from either end.
fn with_axis() -> impl Strategy<Value = [Tensor; 2]> {
    ranked(1..=3).prop_flat_map(|[x]| {
        let rank = x.shape().len() as i32;
        (-rank..rank).prop_map(move |axis| [x.clone(), Tensor::scalar(f64::from(axis))])
    })
}

fn axis<T: Float>(k: Var<'_, T>) -> i32 {
    k.peek().unwrap().item().unwrap().to_f64().round() as i32
}

fn dims<T: Float>(x: Var<'_, T>) -> Vec<usize> {
    x.shape().unwrap()
}

fn length<T: Float>(x: Var<'_, T>, k: Var<'_, T>) -> usize {
    dims(x)[axis(k).rem_euclid(dims(x).len() as i32) as usize]
}

/// Places along an axis of `x`, some of them repeated.
fn indices<'t, T: Float>(x: Var<'t, T>, k: Var<'t, T>, shape: &[usize]) -> Var<'t, T> {
    x.constant(
        Tensor::from_fn(shape, |i| T::from_f64(((i * i + 1) % length(x, k)) as f64)).unwrap(),
    )
}

/// Two factors, each a vector or a stack of matrices.
fn factors(left_is_matrix: bool, right_is_matrix: bool) -> impl Strategy<Value = [Tensor; 2]> {
    let lengths = [1..=3_usize, 1..=3, 1..=3];
    (broadcastable_shapes(shape_in(0..=2, 1..=2)), lengths).prop_flat_map(
        move |([left, right], [m, k, n])| {
            let left = if left_is_matrix { [left, vec![m, k]].concat() } else { vec![k] };
            let right = if right_is_matrix { [right, vec![k, n]].concat() } else { vec![k] };
            [left, right].map(|shape| tensor(Just(shape), -2.0..2.0))
        },
    )
}
