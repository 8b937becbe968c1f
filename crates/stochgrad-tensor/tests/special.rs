//! The special functions against tables from mpmath, closed forms and quadrature.

#[allow(dead_code)]
#[path = "../../../tests/shared/close.rs"]
mod close;

use close::Tolerance::Relative;
use stochgrad_tensor::special::*;

/// The rows of a table: a name, then numbers, with NaN for an empty cell.
fn read(table: &str) -> Vec<(String, Vec<f64>)> {
    let path = format!("{}/../../tests/oracle/{table}.csv", env!("CARGO_MANIFEST_DIR"));
    let number = |cell: &str| if cell.is_empty() { f64::NAN } else { cell.parse().unwrap() };
    let row = |line: &str| {
        let (name, cells) = line.split_once(',').unwrap();
        (name.to_owned(), cells.split(',').map(number).collect())
    };
    let rows: Vec<_> = std::fs::read_to_string(path).unwrap().lines().skip(1).map(row).collect();
    assert!(!rows.is_empty());
    rows
}

/// The rows of a table, for both seeds.
fn rows(table: &str) -> Vec<(String, Vec<f64>)> {
    ["seed0", "seed1"].iter().flat_map(|seed| read(&format!("{seed}/{table}"))).collect()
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
            Relative(1e-12).assert(got, *want, (&name, x));
        }
    }
}

#[test]
fn draw_slopes_match_the_table() {
    for (name, row) in rows("implicit") {
        let [p1, p2, x, in_p1, in_p2] = row[..] else { panic!("a row has five numbers") };
        let check = |got: f64, want: f64| Relative(1e-10).assert(got, want, (&name, p1, p2, x));
        match name.as_str() {
            "Gamma" => check(x * log_gamma_draw_slope(p1, (p2 * x).ln()), in_p1),
            "Beta" => {
                let [in_a, in_b] = logit_beta_draw_slopes(p1, p2, x.ln() - (-x).ln_1p());
                check(x * (1.0 - x) * in_a, in_p1);
                check(x * (1.0 - x) * in_b, in_p2);
            }
            "VonMises" => check(von_mises_draw_slope(p2, x - p1), in_p2),
            "TruncatedNormal" => {
                let [in_low, in_high] = truncated_normal_draw_slopes(p1, p2, x);
                check(in_low, in_p1);
                check(in_high, in_p2);
            }
            _ => panic!("the table has an unknown distribution, {name}"),
        }
    }
}

#[test]
fn extreme_arguments_and_high_orders_match_the_table() {
    for (name, row) in read("extremes") {
        let (p, q, r, n) = (row[0], row[1], row[2], row[0] as u32);
        let at = (&name, p, q, r);
        let check = |got: f64, column: usize| Relative(1e-10).assert(got, row[3 + column], at);
        // Rounding x moves a CDF by as many ulps as there are standard deviations in the mean.
        let check_cdf = |got: f64, column: usize, mean_over_deviation: f64| {
            Relative(1e-11 + 1e-14 * mean_over_deviation).assert(got, row[3 + column], at);
        };
        match name.as_str() {
            "stirling_remainder" => check(stirling_remainder(n, q), 0),
            "log_i0" => Relative(1e-9).assert(log_i0_derivative(n, q), row[3], at),
            "log_i0e" => Relative(1e-9).assert(log_i0e(n, q), row[3], at),
            "normal_log_cdf" => Relative(1e-9).assert(normal_log_cdf_derivative(n, q), row[3], at),
            "log_exprel" => check(log_exprel(n, q), 0),
            "polygamma" => check(polygamma(n, q), 0),
            "polygamma_difference" => check(polygamma_difference(n, q, r), 0),
            "log_beta" => check(log_beta(p, q), 0),
            "log1pmx" => check(log1pmx(p), 0),
            "Gamma" => {
                check(log_gamma_draw_slope(p, q), 0);
                check_cdf(incomplete_gamma(p, q), 1, p.sqrt());
            }
            "Beta" => {
                let [in_a, in_b] = logit_beta_draw_slopes(p, q, r);
                check(in_a, 0);
                check(in_b, 1);
                // A mirrored CDF is one minus a mass, so only its absolute error is small.
                let tolerance = 1e-12 + 1e-14 * p.min(q).sqrt();
                Relative(tolerance).assert(1.0 + incomplete_beta(p, q, r), 1.0 + row[5], at);
            }
            "VonMises" => check(von_mises_draw_slope(p, q), 0),
            "TruncatedNormal" => {
                let [in_low, in_high] = truncated_normal_draw_slopes(p, q, r);
                check(in_low, 0);
                check(in_high, 1);
                check(normal_log_mass(p, q), 2);
                let miss = truncated_normal_quantile(p, q, row[6]) - r;
                assert!(
                    miss.abs() < 1e-15 * r.abs() + 1e-8 * (q - p),
                    "at {at:?}: off by {miss:e}"
                );
            }
            _ => panic!("the table has an unknown name, {name}"),
        }
    }
}

#[test]
fn a_gamma_draw_that_underflows_keeps_its_slope() {
    Relative(1e-13).assert(log_gamma_draw_slope(0.001, -2000.0), 1_999_424.428_068_189_7, ());
    // x is about U^(1/a), so its logarithm has the slope -ln x / a.
    Relative(1e-13).assert(log_gamma_draw_slope(1e-37, -1e37), 1e74, ());
}

#[test]
fn slopes_far_in_the_right_tail_match_mpmath() {
    Relative(1e-10).assert(
        5.0 * log_gamma_draw_slope(0.001, 5.0_f64.ln()),
        854.229_276_965_112_5,
        (),
    );
    let x = 0.5_f64.powi(11);
    let [in_a, _] = logit_beta_draw_slopes(2.0, 1e4, (x / (1.0 - x)).ln());
    Relative(1e-10).assert(x * (1.0 - x) * in_a, 1.640_610_715_578_058_4e-4, ());
}

#[test]
fn a_gamma_slope_does_not_depend_on_its_neighbours() {
    let gammas = read("extremes").into_iter().filter(|(name, _)| name == "Gamma");
    let (shapes, log_xs): (Vec<_>, Vec<_>) = gammas.map(|(_, row)| (row[0], row[1])).unzip();
    for start in 0..shapes.len() {
        let mut slopes = vec![0.0; shapes.len() - start];
        log_gamma_draw_slopes(&mut slopes, &shapes[start..], &log_xs[start..]);
        for (i, slope) in (start..).zip(slopes) {
            assert_eq!(slope, log_gamma_draw_slope(shapes[i], log_xs[i]));
        }
    }
}

#[test]
fn the_ends_of_a_domain_give_the_limits() {
    let inf = f64::INFINITY;
    assert_eq!([0.0, 1.0].map(normal_inverse_cdf), [-inf, inf]);
    assert_eq!([-inf, inf].map(normal_log_cdf), [-inf, 0.0]);
    assert_eq!([-inf, 0.0].map(log1mexp), [0.0, -inf]);
    assert_eq!([0.0, inf].map(digamma), [-inf, inf]);
    assert_eq!([0.0, -3.0, inf].map(|x| polygamma(1, x)), [inf, inf, 0.0]);
    assert_eq!([0.0, inf].map(log_i0), [0.0, inf]);
    assert_eq!([0, 1, 2].map(|n| log_i0_derivative(n, 0.0)), [0.0, 0.0, 0.5]);
    assert_eq!([0, 1, 2].map(|n| log_exprel(n, 0.0)), [0.0, 0.5, 1.0 / 12.0]);
    assert_eq!([-inf, inf].map(|log_x| incomplete_gamma(2.0, log_x)), [0.0, 1.0]);
    for a in [0.5, 50.0] {
        assert_eq!([-inf, inf].map(|logit| incomplete_beta(a, a, logit)), [0.0, 1.0]);
    }
    assert_eq!(normal_log_mass(-inf, inf), 0.0);
    assert_eq!(truncated_normal_draw_slopes(-inf, inf, 0.3), [0.0, 0.0]);
    Relative(1e-14).assert(truncated_normal_quantile(-inf, inf, 0.975), 1.959_963_984_540_054, ());
    Relative(1e-14).assert(truncated_normal_quantile(0.0, inf, 0.95), 1.959_963_984_540_054, ());
}

#[test]
fn every_function_ends_on_any_input_and_passes_nan_on() {
    type Function = fn(u32, f64, f64, f64) -> f64;
    let by_arity: [&[Function]; 3] = [
        &[
            |_, x, _, _| log1pmx(x),
            |_, x, _, _| log1mexp(x),
            |_, x, _, _| normal_inverse_cdf(x),
            |n, x, _, _| polygamma(n, x),
            |n, x, _, _| stirling_remainder(n, x),
            |n, x, _, _| log_i0_derivative(n, x),
            |n, x, _, _| log_i0e(n, x),
            |n, x, _, _| log_exprel(n, x),
            |n, x, _, _| normal_log_cdf_derivative(n, x),
        ],
        &[
            |n, x, y, _| polygamma_difference(n, x, y),
            |_, x, y, _| log_beta(x, y),
            |_, x, y, _| normal_log_mass(x, y),
            |_, x, y, _| incomplete_gamma(x, y),
            |_, x, y, _| log_gamma_draw_slope(x, y),
            |_, x, y, _| von_mises_draw_slope(x, y),
        ],
        &[
            |_, x, y, z| incomplete_beta(x, y, z),
            |_, x, y, z| logit_beta_draw_slopes(x, y, z)[0],
            |_, x, y, z| truncated_normal_quantile(x, y, z),
            |_, x, y, z| truncated_normal_draw_slopes(x, y, z)[0],
        ],
    ];
    let inf = f64::INFINITY;
    let values = [f64::NAN, -inf, -1e300, -2.5, 0.0, 1e-300, 0.5, 30.0, 1e300, inf];
    for (arity, functions) in (1..).zip(by_arity) {
        for (index, f) in functions.iter().enumerate() {
            for code in 0..values.len().pow(arity) {
                let [x, y, z] = [code % 10, code / 10 % 10, code / 100].map(|digit| values[digit]);
                let has_nan = [x, y, z][..arity as usize].iter().any(|v| v.is_nan());
                for n in [0, 1, 3, 170, u32::MAX] {
                    let got = f(n, x, y, z);
                    assert!(
                        got.is_nan() || !has_nan,
                        "function {index} of {arity}: {n}, {x}, {y}, {z}"
                    );
                }
            }
        }
    }
}
