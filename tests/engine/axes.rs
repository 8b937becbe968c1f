//! Each op keeps apart the axes that it declares: change one slice, and only that slice may move.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stochgrad::prelude::*;

pub type Formula = for<'t> fn(&'t Tape, Var<'t>) -> Var<'t>;

/// A constant with distinct elements.
fn ramp<'t>(t: &'t Tape, shape: &[usize]) -> Var<'t> {
    t.constant(Tensor::from_fn(shape, |i| 0.3 + (i as f64 * 0.77).sin().abs()).unwrap())
}

fn length(x: Var<'_>, axis: usize) -> usize {
    x.shape().unwrap()[axis]
}

/// Square matrices, in which each element has its own row and column of `x`, or is constant.
fn square(x: Var<'_>) -> Var<'_> {
    x.pad(2, 0, 3, 0.5).slice(2, ..length(x, 1))
}

fn definite(x: Var<'_>) -> Var<'_> {
    x.matmul_transposed(x) + (x.sum_axis(-1).square() + 1.0).diag_embed()
}

macro_rules! ops {
    ($($method:ident)*; $($name:literal => $formula:expr,)*) => {
        &[$((stringify!($method), |_, x| x.$method()),)* $(($name, $formula),)*]
    };
}

/// Every op, by every input, on a tensor of rank 3.
pub const OPS: &[(&str, Formula)] = ops! {
    square exp expm1 ln log1p ln_complement logit atanh sqrt sin cos tanh sigmoid softplus log_sigmoid erf erfc lgamma
    digamma relu abs floor round sign sum mean prod norm transpose stop_gradient;
    "arithmetic" => |t, x| -(x + ramp(t, &[1])) * x / (x - 7.0),
    "broadcasting" => |t, x| x * ramp(t, &[2, 1, 1, 1]),
    "against a sum" => |_, x| x * x.sum_axis(0),
    "against a kept sum" => |_, x| x * x.sum_axis(1).unsqueeze(1),
    "pow" => |_, x| x.pow(x),
    "times" => |_, x| x.times(x),
    "comparisons" => |_, x| x.gt(0.5) + x.ge(0.4) + x.lt(0.3) + x.le(0.2) + x.equals(0.0),
    "select" => |_, x| x.gt(0.5).select(x, 0.0) + x.lt(0.5).select_continuous(x, 0.5),
    "extremes" => |_, x| x.max(0.3).min(0.8) + x.clamp(0.2, 0.7),
    "sum_axis" => |_, x| x.sum_axis(1),
    "mean_axis" => |_, x| x.mean_axis(0),
    "prod_axis" => |_, x| x.prod_axis(1),
    "max_axis" => |_, x| x.max_axis(0),
    "min_axis" => |_, x| x.min_axis(2),
    "argmax" => |_, x| x.argmax(1),
    "cumsum" => |_, x| x.cumsum(1),
    "logsumexp" => |_, x| x.logsumexp(1),
    "log_mean_exp" => |_, x| x.log_mean_exp(0, Weighting::Plain),
    "softmax" => |_, x| x.softmax(0),
    "log_softmax" => |_, x| x.log_softmax(-1),
    "ln of softmax" => |_, x| x.softmax(1).ln(),
    "permute" => |_, x| x.permute(&[1, 2, 0]),
    "unsqueeze" => |_, x| x.unsqueeze(1),
    "reshape to merge" => |_, x| x.reshape(&[length(x, 0) * length(x, 1), length(x, 2)]),
    "reshape to swap" => |_, x| x.reshape(&[length(x, 1), length(x, 0), length(x, 2)]),
    "reshape to reverse" => |_, x| x.reshape(&[length(x, 2), length(x, 1), length(x, 0)]),
    "broadcast" => |_, x| x.slice(1, ..1).broadcast(&[2, length(x, 0), length(x, 1), length(x, 2)]),
    "slice" => |_, x| x.slice(1, length(x, 1) - 1..),
    "at" => |_, x| x.at(0),
    "roll" => |_, x| x.roll(2, 1),
    "concat" => |t, x| t.concat(1, &[x.slice(1, 1..), x.slice(1, ..1)]),
    "stack" => |t, x| t.stack(1, &[x, x.square()]),
    "gather from" => |t, x| x.gather(1, t.constant([[0.0; 2]; 2])),
    "gather by" => |t, x| ramp(t, &[2, 2, 2]).gather(1, x.gt(0.5)),
    "pick from" => |t, x| x.pick(0, t.constant([[[0.0]]; 2])),
    "pick by" => |t, x| ramp(t, &[2]).pick(0, x.gt(0.5)),
    "scatter" => |t, x| {
        let table = ramp(t, &[2]);
        t.grad(table.pick(0, x.gt(0.5)), &[table]).unwrap()[0]
    },
    "matmul left" => |t, x| x.matmul(ramp(t, &[length(x, 2), length(x, 2)])),
    "matmul right" => |t, x| ramp(t, &[2, 1, length(x, 1), length(x, 1)]).matmul(x),
    "matmul both" => |_, x| x.matmul(x.transpose()),
    "matmul vector" => |t, x| ramp(t, &[length(x, 1)]).matmul(x),
    "matmul in a layer" => |_, x| Linear::new("layer", length(x, 2), 2).forward(x),
    "matmul adjoints" => |t, x| {
        let (left, right) = (ramp(t, &[length(x, 1), length(x, 1)]), ramp(t, &[length(x, 2), length(x, 2)]));
        let inner = ramp(t, &x.shape().unwrap());
        t.grad(left.matmul(inner).matmul(right) * x, &[inner]).unwrap()[0]
    },
    "sort" => |_, x| x.sort(1),
    "argsort" => |_, x| x.argsort(0),
    "top_k" => |_, x| x.top_k(2, 1).0 + x.top_k(2, 1).1,
    "pad" => |_, x| x.pad(1, 2, 1, 0.5),
    "take_along_axis" => |_, x| x.take_along_axis(1, x.square().argsort(1)),
    "scatter_add of" => |t, x| ramp(t, &[1, 2, 1]).scatter_add(1, t.constant([[[1.0]]]), x),
    "scatter_add by" => |t, x| ramp(t, &[2, 1, 1]).scatter_add(0, x.gt(0.5), x),
    "triangles" => |_, x| x.tril(0) - x.triu(1),
    "diagonal" => |_, x| square(x).diagonal(),
    "diag_embed" => |_, x| x.diag_embed(),
    "log_prob" => |_, x| Normal::new(x.tanh().gt(0.2), 1.0).log_prob(x),
};

/// Those that refuse some matrices.
const SOLVES: &[(&str, Formula)] = ops! {
    ;
    "cholesky" => |_, x| definite(x).cholesky(),
    "cholesky adjoint" => |t, x| {
        let a = definite(ramp(t, &x.shape().unwrap()));
        t.grad(a.cholesky() * square(x), &[a]).unwrap()[0]
    },
    "solves by" => |t, x| {
        let (a, b) = (definite(x), ramp(t, &[2, 1, length(x, 1), 2]));
        a.solve(b) + a.solve_lower(b) + a.solve_upper(b)
    },
    "solves of" => |t, x| {
        let a = definite(ramp(t, &[length(x, 1), 2]));
        a.solve(x) + a.cholesky_solve(x) + a.solve_upper(x)
    },
    "logdet" => |_, x| definite(x).logdet(),
};

/// The op's output on a site that is fixed at `x`, and the alignment that the engine infers.
fn run(formula: Formula, x: &Tensor) -> (Tensor, Vec<(usize, usize)>) {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().fix("x", x));
    let y = formula(&t, t.sample_with("x", Normal::new(0.0, 1.0).iid(x.shape()), Score));
    t.cost(y.sin());
    let axes =
        t.explain().unwrap().sites()[0].terms().flat_map(|term| term.axes().to_vec()).collect();
    (y.peek().unwrap(), axes)
}

fn coordinate(flat: usize, shape: &[usize], axis: usize) -> usize {
    flat / shape[axis + 1..].iter().product::<usize>() % shape[axis]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn only_the_aligned_slice_moves(shape in [1..4usize, 1..4usize, 1..4usize], values in prop::array::uniform2(prop::array::uniform27(0.05..0.95)), slice in 0..6usize) {
        let before = Tensor::from_fn(&shape, |i| values[0][i]).unwrap();
        for &(name, formula) in OPS.iter().chain(SOLVES) {
            let (y, axes) = run(formula, &before);
            for (site_axis, axis) in axes {
                let slice = slice % shape[site_axis];
                let after = Tensor::from_fn(&shape, |i| values[usize::from(coordinate(i, &shape, site_axis) == slice)][i]).unwrap();
                let moved = run(formula, &after).0;
                for (i, (a, b)) in y.as_slice().iter().zip(moved.as_slice()).enumerate() {
                    prop_assert!(a == b || coordinate(i, y.shape(), axis) == slice, "{name}: axis {site_axis} to {axis}");
                }
            }
        }
    }
}
