//! The special functions against tables from mpmath, closed forms and quadrature.

use stochgrad_tensor::special::*;

/// The rows of a table of every seed: a name, then numbers, with NaN for an empty cell.
fn rows(table: &str) -> Vec<(String, Vec<f64>)> {
    let mut rows = Vec::new();
    for seed in ["seed0", "seed1"] {
        let path = format!("{}/../../tests/oracle/{seed}/{table}.csv", env!("CARGO_MANIFEST_DIR"));
        for line in std::fs::read_to_string(path).unwrap().lines().skip(1) {
            let (name, cells) = line.split_once(',').unwrap();
            let number =
                |cell: &str| if cell.is_empty() { f64::NAN } else { cell.parse().unwrap() };
            rows.push((name.to_owned(), cells.split(',').map(number).collect()));
        }
    }
    assert!(!rows.is_empty());
    rows
}

#[track_caller]
fn assert_close(got: f64, want: f64, tolerance: f64, at: impl std::fmt::Debug) {
    let close = got == want || (got / want - 1.0).abs() <= tolerance;
    assert!(close, "at {at:?}: got {got:e}, want {want:e}");
}

#[test]
fn special_functions_and_their_slopes_match_the_table() {
    for (name, row) in rows("special") {
        let x = row[0];
        let got = match name.as_str() {
            "lgamma" => vec![lgamma(x), digamma(x)],
            "digamma" => vec![polygamma(0, x), polygamma(1, x)],
            "trigamma" => vec![polygamma(1, x), polygamma(2, x)],
            "erf" => vec![erf(x)],
            "erfc" => vec![erfc(x)],
            "normal_log_cdf" => vec![normal_log_cdf(x), normal_log_cdf_derivative(1, x)],
            "normal_inverse_cdf" => vec![normal_inverse_cdf(x)],
            "log1mexp" => vec![log1mexp(x)],
            "log_i0" => vec![log_i0(x), log_i0_derivative(1, x)],
            "softplus" | "log_sigmoid" => continue,
            _ => panic!("the table has an unknown function, {name}"),
        };
        for (got, want) in got.into_iter().zip(&row[1..]) {
            assert_close(got, *want, 1e-11, (&name, x));
        }
    }
}
