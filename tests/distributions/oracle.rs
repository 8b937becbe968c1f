//! Every row of the reference tables, through the tape.

use stochgrad::Dist;
use stochgrad::prelude::*;
use stochgrad_tests::Tolerance::Relative;

/// The rows of a table for both seeds: a name, then numbers, with NaN for an empty cell.
fn rows(table: &str) -> Vec<(String, Vec<f64>)> {
    let number = |cell: &str| if cell.is_empty() { f64::NAN } else { cell.parse().unwrap() };
    let read = |seed| {
        let path = format!("{}/oracle/{seed}/{table}.csv", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(path).unwrap()
    };
    let row = |line: &str| {
        let (name, cells) = line.split_once(',').unwrap();
        (name.to_owned(), cells.split(',').map(number).collect())
    };
    ["seed0", "seed1"].map(read).iter().flat_map(|text| text.lines().skip(1).map(row)).collect()
}

/// Holds each row to `tolerance`. `compute` gets the first `inputs` cells and returns the rest.
fn hold(
    table: &str,
    inputs: usize,
    tolerance: f64,
    compute: impl Fn(&str, &[f64]) -> Option<Vec<f64>>,
) {
    let (mut misses, mut worst, mut count) = (Vec::new(), 0f64, 0);
    for (name, row) in rows(table) {
        let (given, wanted) = row.split_at(inputs);
        for (column, (got, &want)) in
            compute(&name, given).into_iter().flatten().zip(wanted).enumerate()
        {
            if !want.is_nan() && !Relative(tolerance).allows(got, want) {
                misses
                    .push(format!("{name}{given:?}, column {column}: got {got:e}, want {want:e}"));
            }
            (worst, count) = (worst.max((got / want - 1.0).abs()), count + 1);
        }
    }
    println!("{table}: the worst relative error is {worst:.1e}");
    assert!(misses.is_empty() && count > 400, "{count} cells\n{}", misses.join("\n"));
}

fn family<'t>(name: &str, p: &[Var<'t>]) -> Dist<'t> {
    match name {
        "Normal" => Normal::new(p[0], p[1]),
        "LogNormal" => LogNormal::new(p[0], p[1]),
        "Laplace" => Laplace::new(p[0], p[1]),
        "Logistic" => Logistic::new(p[0], p[1]),
        "Gumbel" => Gumbel::new(p[0], p[1]),
        "Cauchy" => Cauchy::new(p[0], p[1]),
        "Uniform" => Uniform::new(p[0], p[1]),
        "Exponential" => Exponential::new(p[0]),
        "Weibull" => Weibull::new(p[0], p[1]),
        "Gamma" => Gamma::new(p[0], p[1]),
        "Beta" => Beta::new(p[0], p[1]),
        "StudentT" => StudentT::new(p[0], p[1], p[2]),
        "VonMises" => VonMises::new(p[0], p[1]),
        "TruncatedNormal" => TruncatedNormal::new(0.0, 1.0, p[0], p[1]),
        "Bernoulli" => Bernoulli::logits(p[0]),
        "Binomial" => Binomial::logits(crate::numbers(p[0])[0] as u64, p[1]),
        "Poisson" => Poisson::new(p[0]),
        "Geometric" => Geometric::logits(p[0]),
        "NegativeBinomial" => NegativeBinomial::logits(p[0], p[1]),
        _ => panic!("the table has an unknown distribution, {name}"),
    }
}

/// Declares the inputs as parameters, and gives the cost followed by its slope in each.
fn differentiate(
    t: &Tape,
    inputs: &[f64],
    cost: impl for<'t> Fn(&'t Tape, &[Var<'t>]) -> Var<'t>,
) -> Vec<f64> {
    let names = &["p1", "p2", "p3", "x"][..inputs.len()];
    let p: Vec<_> = names.iter().zip(inputs).map(|(name, &value)| t.param(name, value)).collect();
    t.cost(cost(t, &p));
    let gradients = t.backward().unwrap();
    let slopes = names.iter().map(|&name| gradients[name].item().unwrap());
    std::iter::once(gradients.cost()).chain(slopes).collect()
}

#[test]
fn log_densities_and_their_slopes_match_the_table() {
    hold("log_prob", 4, 1e-9, |name, inputs| {
        Some(differentiate(&Tape::new(0), inputs, |_, p| family(name, p).log_prob(p[3])))
    });
}

#[test]
fn implicit_gradients_at_fixed_draws_match_the_table() {
    hold("implicit", 3, 1e-10, |name, inputs| {
        let mut t = Tape::new(0);
        t.set_controls(Controls::new().fix("x", inputs[2]));
        let found =
            differentiate(&t, &inputs[..2], |t, p| t.sample_with("x", family(name, p), Pathwise));
        Some(found[1..].to_vec())
    });
}

#[test]
fn special_ops_and_their_slopes_match_the_table() {
    hold("special", 1, 1e-12, |name, inputs| {
        let op: for<'t> fn(Var<'t>) -> Var<'t> = match name {
            "lgamma" => |x| x.lgamma(),
            "digamma" => |x| x.digamma(),
            "erf" => |x| x.erf(),
            "softplus" => |x| x.softplus(),
            "log_sigmoid" => |x| x.log_sigmoid(),
            // The rest are no ops. The tensor crate tests them.
            _ => return None,
        };
        Some(differentiate(&Tape::new(0), inputs, |_, p| op(p[0])))
    });
}
