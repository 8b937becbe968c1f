//! Readings, their ratios, and the Markdown that shows them.

use crate::ours::median;

/// The readings of one time or one amount of memory, round by round.
#[derive(Clone, Debug, Default)]
pub struct Readings(pub Vec<Vec<f64>>);

impl Readings {
    pub fn median(&self) -> f64 {
        median(&self.0.concat())
    }

    /// How many times `other` these are: the median of the rounds' own ratios, and in
    /// brackets the lowest and the highest.
    pub fn over(&self, other: &Self) -> String {
        let rounds = self.0.iter().zip(&other.0);
        let ratios: Vec<_> = rounds.map(|(a, b)| median(a) / median(b)).collect();
        let low = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        let high = ratios.iter().copied().fold(0.0, f64::max);
        format!("{} ({}–{})", figure(median(&ratios)), figure(low), figure(high))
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
    fn a_ratio_is_the_median_of_the_rounds_own_ratios() {
        // The rounds give 2, 3 and 1/2, while the medians over all timings are both 4.
        let ours = Readings(vec![vec![1.0, 1.0, 9.0], vec![4.0; 3], vec![8.0; 3]]);
        let theirs = Readings(vec![vec![2.0; 3], vec![12.0; 3], vec![4.0; 3]]);
        assert_eq!(theirs.over(&ours), "2.00 (0.500–3.00)");
    }
}
