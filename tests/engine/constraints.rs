//! Parameters that stay inside a set, and arithmetic on parameters.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Check, Verdict};

/// Each constraint, with a value inside it.
fn cases<'t>() -> [(Constraint<'t>, [f64; 3]); 8] {
    [
        (Constraint::real(), [-1.0, 0.0, 2.0]),
        (Constraint::positive(), [1e-3, 1.0, 40.0]),
        (Constraint::above(-2.0), [-1.5, 0.0, 3.0]),
        (Constraint::below(2.0), [1.5, 0.0, -3.0]),
        (Constraint::interval(-1.0, 3.0), [-0.9, 0.0, 2.5]),
        (Constraint::simplex(), [0.2, 0.7, 0.1]),
        (Constraint::ordered(), [-3.0, -1.0, 4.0]),
        (Constraint::positive_ordered(), [0.5, 1.0, 4.0]),
    ]
}

#[test]
fn a_constrained_parameter_starts_at_its_value_and_has_right_derivatives() -> Result<()> {
    for place in 0..cases().len() {
        let t = Tape::new(0);
        let (constraint, value) = cases()[place];
        let found = t.param_in("x", value, constraint).peek()?.to_vec();
        assert!(found.iter().zip(value).all(|(x, y)| (x - y).abs() < 1e-12), "{found:?}");
        let model = |t: &Tape| {
            let (constraint, value) = cases()[place];
            t.cost((t.param_in("x", value, constraint) * t.constant([0.1, 0.2, 0.03])).sin());
            Ok(())
        };
        assert_eq!(Check::new(model).order(2).run()?.verdict(), Verdict::Pass, "{constraint:?}");
    }
    Ok(())
}

#[test]
fn the_log_jacobian_is_that_of_finite_differences() -> Result<()> {
    let t = Tape::new(0);
    for (constraint, value) in cases() {
        let free = constraint.free(t.constant(value));
        let u = free.peek()?.to_vec();
        // A simplex has two free values, and its last element follows from the others.
        let mut jacobian = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        for column in 0..u.len() {
            let at = |step: f64| {
                let mut u = u.clone();
                u[column] += step;
                constraint.constrain(t.constant(u)).peek().map(|x| x.to_vec())
            };
            let (above, below) = (at(1e-5)?, at(-1e-5)?);
            (0..u.len()).for_each(|row| jacobian[row][column] = (above[row] - below[row]) / 2e-5);
        }
        let [a, b, c] = jacobian;
        let minor = |i: usize, j: usize| b[i] * c[j] - b[j] * c[i];
        let determinant = a[0] * minor(1, 2) - a[1] * minor(0, 2) + a[2] * minor(0, 1);
        let found = constraint.log_jacobian(free).peek()?.item()?;
        assert!((found - determinant.abs().ln()).abs() < 1e-7, "{constraint:?}: {found}");
    }
    Ok(())
}

#[test]
fn a_fit_on_the_simplex_finds_the_shares_of_the_counts() -> Result<()> {
    fn shares(t: &Tape<f32>) -> Var<'_, f32> {
        t.param_in("p", [0.25; 4], Constraint::simplex())
    }
    let (mut t, mut adam) = (Tape::seeded(0), Optimizer::adam(Schedule::cosine(0.1, 600)));
    for _ in 0..600 {
        adam.step(&mut t, |t| {
            t.cost(-t.constant([1.0, 2.0, 3.0, 4.0]) * shares(t).ln());
            Ok(())
        })?;
    }
    let found = shares(&t).peek()?.to_vec();
    assert!(found.iter().zip([0.1, 0.2, 0.3, 0.4]).all(|(p, q)| (p - q).abs() < 1e-3), "{found:?}");
    assert_eq!(t.params()["p.free"].shape(), [3]);
    Ok(())
}

#[test]
fn a_start_outside_the_set_and_a_bound_that_cannot_serve_are_errors() {
    let message =
        |declare: fn(&Tape) -> Var<'_>| declare(&Tape::new(0)).peek().unwrap_err().to_string();
    for (found, expected) in [
        (message(|t| t.param_in("s", [1.0, 0.0], Constraint::positive())), "s[1] = 0"),
        (message(|t| t.param_in("c", [1.0, 3.0, 2.0], Constraint::ordered())), "c[2] = 2"),
        (message(|t| t.param_in("p", [0.5, 0.6], Constraint::simplex())), "sum to 1"),
        (message(|t| t.param_in("p", 1.0, Constraint::simplex())), "expected a vector"),
        (message(|t| t.param_in("x", 0.5, Constraint::interval(1.0, 0.0))), "high - low = -1"),
        (
            message(|t| t.param_in("x", 5.0, Constraint::above(t.constant([1.0, 2.0])))),
            "broadcasts",
        ),
        (
            message(|t| {
                t.param_in("x", 9.0, Constraint::above(t.sample("z", Normal::new(0.0, 1.0))))
            }),
            "depends on a draw",
        ),
    ] {
        assert!(found.contains(expected) && found.contains("constraints.rs"), "{found}");
    }
}

#[test]
fn a_target_network_follows_its_source_geometrically() -> Result<()> {
    let mut params: Params = Params::new().with("q.w", [2.0, 4.0]).with("quite.w", 1.0);
    params.blend(&params.renamed("q", "target")?, 0.1)?;
    assert_eq!((params.len(), params["target.w"].to_vec()), (3, vec![2.0, 4.0]));
    params.add_scaled(&Params::new().with("q.w", [1.0, 2.0]), -2.0)?;
    for _ in 0..3 {
        params.blend(&params.renamed("q", "target")?, 0.5)?;
    }
    assert_eq!(params["target.w"].to_vec(), [0.25, 0.5]);

    let before = params.clone();
    let misshapen = Params::new().with("q.w", [1.0, 1.0]).with("target.w", 1.0);
    assert_eq!(params.blend(&misshapen, 0.5).unwrap_err().kind(), ErrorKind::Shape);
    assert!(params.add_scaled(&Params::new().with("other", 1.0), 1.0).is_err());
    assert!(params.renamed("qu", "target").is_err());
    assert_eq!(params, before);
    Ok(())
}
