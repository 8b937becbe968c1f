//! Values and slopes at the places where floating point and bookkeeping usually go wrong.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;

use crate::common::*;

const INF: f64 = f64::INFINITY;

/// The value of a formula, then its gradient in `x`.
fn at<T: Float>(
    x: impl stochgrad::IntoTensor<T>,
    formula: impl for<'t> Fn(Var<'t, T>) -> Var<'t, T>,
) -> Vec<f64> {
    let t = Tape::<T>::seeded(0);
    t.cost(formula(t.param("x", x)));
    let gradients = t.backward().unwrap();
    [vec![gradients.cost()], flat(&gradients, &["x"])].concat()
}

#[test]
fn a_branch_that_is_not_taken_contributes_nothing() {
    assert_eq!(
        at::<f64>([-1.0, 0.0, 4.0], |x| x.gt(0.0).select(x.sqrt(), 0.0)),
        [2.0, 0.0, 0.0, 0.25]
    );
    fn masked(w: Var<'_>) -> Var<'_> {
        w.constant([1.0, 0.0]).select((w * w.constant([2.0, f64::NAN])).square(), 0.0)
    }
    assert_eq!(at(3.0, masked), [36.0, 24.0]);
    let t = Tape::new(0);
    t.cost(masked(t.param("w", 3.0)));
    assert_eq!(hessian(&t, &["w"]), Ok(vec![8.0]));
}

#[test]
fn a_nan_on_a_path_that_is_used_comes_out() {
    assert!(at::<f64>(3.0, |w| (w * f64::NAN).square())[1].is_nan());
    assert!(at::<f64>([0.0, 1.0], |x| (x.square() - 1.0).sqrt())[1].is_nan());
    assert_eq!(at::<f64>(0.0, |x| x.sqrt()), [0.0, INF]);
}

#[test]
fn no_op_leaks_through_a_zero_adjoint() {
    for (name, op) in crate::axes::OPS.iter().filter(|(name, _)| !name.contains("matmul")) {
        for x in [0.0, -1.0, INF, -INF, f64::NAN, 1e300, -1e300] {
            let t = Tape::new(0);
            t.cost(t.constant(0.0).select(op(&t, t.param("x", [[[x; 2]; 2]; 2])), 1.0));
            assert_eq!(gradient(&t, &["x"]), Ok(vec![0.0; 8]), "{name} at {x}");
            assert_eq!(
                t.hessian().unwrap().get("x", "x").unwrap().to_vec(),
                [0.0; 64],
                "{name} at {x}"
            );
        }
    }
}

#[test]
fn minus_infinity_masks() {
    let all_masked = at::<f64>(1.0, |x| {
        let masked = (x + x.constant([-INF, -INF])).logsumexp(0);
        (masked * x.constant([1.0, 1.0])).max(x.constant([-INF, 0.0]) + x).logsumexp(0)
    });
    assert_eq!(all_masked, [1.0, 1.0]);
    assert_eq!(at::<f64>([-INF, -INF], |x| 3.0 * x.logsumexp(0)), [-INF, 0.0, 0.0]);
    assert_eq!(at::<f64>(INF, |l| Bernoulli::logits(l).log_prob(l.constant(1.0))), [0.0, 0.0]);
    let t = Tape::new(0);
    assert_eq!(
        Bernoulli::probs(0.0).log_prob(t.constant([1.0, 0.0])).peek().unwrap().to_vec(),
        [-INF, 0.0]
    );
}

#[test]
fn removable_singularities_are_removed() {
    assert_eq!(at::<f64>([0.0, 2.0], |x| x.at(0).pow(x.at(1))), [0.0; 3]);
    assert_eq!(at::<f64>(0.0, |x| x.pow(x.constant([0.0, 1.0, 2.0]))), [1.0, 1.0]);
    assert_eq!(at::<f64>([0.0, 0.0], |x| x.norm().square()), [0.0; 3]);
    assert_eq!(at::<f64>([0.0, 0.0], |x| (x * x).sum().sqrt().square()), [0.0; 3]);
    assert_eq!(at::<f64>([0.0, 0.0], |x| (x * x).sum().sqrt()), [0.0; 3]);
    assert_eq!(at::<f64>([2.0, 0.0, 5.0], |x| x.prod()), [0.0, 0.0, 10.0, 0.0]);
    assert_relative(&at::<f64>(0.0, |x| x.log_sigmoid()), &[-std::f64::consts::LN_2, 0.5], 1e-15);
}

#[test]
fn saturation_keeps_its_digits() {
    assert_eq!(at::<f32>(-200.0, |x| x.sigmoid()), [0.0, 0.0]);
    assert_relative(&at::<f64>(40.0, |x| x.sigmoid()), &[1.0, 4.248354255291589e-18], 1e-9);
    assert_relative(&at::<f64>(20.0, |x| x.tanh()), &[1.0, 4.0 * 4.248354255291589e-18], 1e-9);
    assert_relative(
        &at::<f32>([20.0], |l| Bernoulli::logits(l).log_prob(l.constant(0.0))),
        &[-20.0, -1.0],
        1e-4,
    );
    assert_relative(
        &at::<f32>([20.0], |l| Bernoulli::probs(l.sigmoid()).log_prob(l.constant(0.0))),
        &[-20.0, -1.0],
        1e-4,
    );
    fn sweep<T: Float>(tolerance: f64, least: f64) {
        for l in [20.0, 40.0, 90.0, 110.0, 750.0, 1e4].into_iter().flat_map(|l: f64| [l, -l]) {
            let (softplus, sigmoid) =
                (l.max(0.0) + (-l.abs()).exp().ln_1p(), 1.0 / (1.0 + (-l).exp()));
            let found = at::<T>([l], |l| -Bernoulli::logits(l).log_prob(l.constant(0.0)));
            assert!(
                found
                    .iter()
                    .zip([softplus, sigmoid])
                    .all(|(x, y)| (x - y).abs() <= tolerance * y + least),
                "{l}: {found:?}"
            );
        }
    }
    sweep::<f32>(1e-4, 1e-38);
    sweep::<f64>(1e-9, 1e-308);
}

#[test]
fn adjoints_add_up_over_broadcasts_repeats_and_shared_nodes() {
    let t = Tape::new(0);
    t.cost((t.param("a", [[1.0], [2.0]]) + t.param("b", [[0.0, 1.0, 2.0]])).square());
    assert_eq!(
        (t.total_cost(), gradient(&t, &["a", "b"])),
        (Ok(43.0), Ok(vec![12.0, 18.0, 6.0, 10.0, 14.0]))
    );
    assert_eq!(
        at::<f64>([1.0, 2.0], |x| x.gather(0, x.constant([0.0, 0.0, 1.0]))),
        [4.0, 2.0, 1.0]
    );
    assert_eq!(
        at::<f64>(2.0, |x| {
            let y = x * x;
            y * x + y * y
        }),
        [24.0, 44.0]
    );

    let t = Tape::new(0);
    t.cost(
        t.concat(0, &[t.constant([1.0, 1.0]), t.param("x", [1.0, 1.0])])
            .matmul(t.constant([1.0, 2.0, 3.0, 4.0])),
    );
    assert_eq!((t.total_cost(), gradient(&t, &["x"])), (Ok(10.0), Ok(vec![3.0, 4.0])));
}

#[test]
fn a_column_of_parameters_does_not_broadcast_against_a_row_of_values() {
    let t = Tape::new(0);
    let row = t.constant([1.0, 2.0, 3.0]);
    assert_close(
        &Normal::new(row, 1.0).log_prob(row).sum().peek().unwrap().to_vec(),
        &[-2.756815599614018],
        1e-12,
    );
    let column = Normal::new(row.unsqueeze(1), 1.0);
    assert_eq!(column.log_prob(row.broadcast(&[3, 3])).shape(), Ok(vec![3, 3]));
    assert_refused_here(
        column.log_prob(row).peek(),
        ErrorKind::Shape,
        &["[3]", "[3, 1]", "`broadcast`"],
    );
}

#[test]
fn a_million_nodes_run_on_a_small_stack() {
    let run = || {
        let t = Tape::new(0);
        let x = t.param("x", 1.0);
        let factor = t.constant(1.0 + 2f64.powi(-20));
        let start = x + 0.0 * t.sample("b", Bernoulli::logits(x));
        let y = (0..1_000_000).fold(start, |y, _| y * factor);
        t.cost(y);
        assert!(format!("{t:?} {y:?} {}", t.explain().unwrap()).contains("unbiased"));
        [
            t.total_cost().unwrap(),
            gradient(&t, &["x"]).unwrap()[0],
            t.grad(t.surrogate(1).unwrap(), &[x]).unwrap()[0].item().unwrap(),
        ]
    };
    let found =
        std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
    assert_close(&found, &[(1e6 * 2f64.powi(-20).ln_1p()).exp(); 3], 1e-9);
}

#[test]
#[cfg(target_os = "linux")]
fn forward_passes_that_are_never_differentiated_free_their_memory() {
    // In a process of its own, since the other tests allocate too.
    const NAME: &str = "numerics::forward_passes_that_are_never_differentiated_free_their_memory";
    if std::env::var_os("ALONE").is_none() {
        let child = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", NAME])
            .env("ALONE", "1")
            .output()
            .unwrap();
        return assert!(String::from_utf8_lossy(&child.stdout).contains("1 passed"), "{child:?}");
    }
    let pages = || {
        std::fs::read_to_string("/proc/self/statm")
            .unwrap()
            .split(' ')
            .nth(1)
            .unwrap()
            .parse::<i64>()
            .unwrap()
    };
    let (before, mut kept) = (pages(), Tape::<f32>::seeded(0));
    for _ in 0..300 {
        for t in [&Tape::seeded(0), &kept] {
            t.cost(t.param("x", vec![1f32; 1 << 18]).square());
        }
        kept.reset();
    }
    assert!((pages() - before) * 4096 < 30 << 20);
}

#[test]
fn a_draw_depends_on_its_seed_replicate_name_and_occurrence_alone() {
    let draw = |t: &Tape, name| t.sample(name, Normal::new(0.0, 1.0).iid(&[100])).peek().unwrap();
    let mut t = Tape::new(7);
    let (first, second) = (draw(&t, "z"), draw(&t, "z"));
    t.reset();
    let next = draw(&t, "z");

    let mut other = Tape::new(7);
    other.set_controls(Controls::new().estimator("z", Score));
    let others = [draw(&other, "y"), draw(&Tape::new(8), "z"), second.clone(), next.clone()];
    assert_eq!((draw(&other, "z"), draw(&other, "z")), (first.clone(), second));
    other.reset_to(1);
    assert_eq!(draw(&other, "z"), next);
    assert!(
        others.iter().all(|other| other.as_slice().iter().all(|x| !first.as_slice().contains(x)))
    );
}

#[test]
fn neighbouring_streams_are_uncorrelated() {
    let model = |t: &Tape| {
        Ok(["a", "a", "b"]
            .into_iter()
            .for_each(|name| _ = t.sample(name, Normal::new(0.0, 1.0).iid(&[2]))))
    };
    let last = std::cell::Cell::new(0.0);
    let products = |t: &Tape| {
        let x: Vec<f64> = t.draws()?.iter().flat_map(|draw| draw.value().to_vec()).collect();
        Ok(vec![
            x[0],
            x[0] * x[0] - 1.0,
            x[0] * x[1],
            x[0] * x[2],
            x[0] * x[4],
            x[1] * x[2],
            x[0] * last.replace(x[0]),
        ])
    };
    sampled(model, Controls::new(), 40_000, products).agrees_with(&[0.0; 7]).rejects(&[0.05; 7]);
}
