//! Timings, their ratios, and the Markdown that shows them.

use crate::ours::median;

/// The microseconds of each timing, round by round.
#[derive(Clone, Debug, Default)]
pub struct Timings(pub Vec<Vec<f64>>);

impl Timings {
    pub fn median(&self) -> f64 {
        median(&self.0.concat())
    }

    /// How many times as long as `other` these took, with the lowest and highest of the rounds.
    pub fn over(&self, other: &Self) -> Ratio {
        let rounds = || self.0.iter().zip(&other.0).map(|(a, b)| median(a) / median(b));
        let (low, high) = (rounds().fold(f64::INFINITY, f64::min), rounds().fold(0.0, f64::max));
        Ratio { median: self.median() / other.median(), low, high }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    median: f64,
    low: f64,
    high: f64,
}

impl Ratio {
    pub fn show(self) -> String {
        format!("{} ({}–{})", figure(self.median), figure(self.low), figure(self.high))
    }

    /// Whether every round reached `target`.
    pub fn at_least(self, target: f64) -> &'static str {
        verdict(self.low >= target, self.high >= target)
    }

    /// Whether every round stayed within `limit`.
    pub fn at_most(self, limit: f64) -> &'static str {
        verdict(self.high <= limit, self.low <= limit)
    }
}

fn verdict(always: bool, ever: bool) -> &'static str {
    match (always, ever) {
        (true, _) => "met",
        (_, true) => "**met in some rounds**",
        _ => "**missed**",
    }
}

/// Three significant digits, or all of those before the point.
pub fn figure(x: f64) -> String {
    format!("{x:.*}", (2.0 - x.log10().floor()).clamp(0.0, 6.0) as usize)
}

pub fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_met_only_if_every_round_meets_it() {
        let ours = Timings(vec![vec![1.0, 1.0, 9.0], vec![2.0, 2.0, 2.0]]);
        let ratio = Timings(vec![vec![4.0; 3]; 2]).over(&ours);
        assert_eq!(ratio.show(), "2.00 (2.00–4.00)");
        let verdicts = [2.0, 3.0, 5.0].map(|target| ratio.at_least(target));
        assert_eq!(verdicts, ["met", "**met in some rounds**", "**missed**"]);
    }
}
