//! What each column of a text table holds: numbers, categories, or nothing to learn from.

use std::collections::{BTreeMap, HashSet};

use super::Parsed;
use super::cell::{
    SIGNS, exact, is_absent, is_code, is_dressed_number, is_missing, is_truth, quoted,
};
use super::grid::Grid;

/// The most categories that a column has unasked.
const MOST_CATEGORIES: usize = 300;
/// With more values than this, a column that is nearly all numbers is no set of codes.
const FEW: usize = 12;

/// By position in the file. The other columns hold numbers.
#[derive(Default)]
pub struct Survey {
    pub texts: HashSet<usize>,
    /// Those to leave out, and why.
    pub unfit: BTreeMap<usize, String>,
}

#[derive(Clone, Default)]
struct Tally {
    numbers: usize,
    /// Such as `$5` and `1,000.5`.
    dressed: usize,
    /// Those of them that have a currency or a percent sign.
    signed: usize,
    words: usize,
    /// Numbers such as `00501`, and such as `20240131`.
    codes: usize,
    dates: usize,
    has_fractions: bool,
    last: Option<f64>,
    /// How many numbers are one more than the last.
    steps: usize,
}

impl Tally {
    fn add(&mut self, cell: &str) {
        match exact(cell).filter(|_| !is_truth(cell)) {
            Some(x) => {
                self.numbers += 1;
                self.codes += usize::from(is_code(cell));
                self.dates += usize::from(is_date(x));
                self.has_fractions |= x.fract() != 0.0;
                self.steps += usize::from(self.last.replace(x) == Some(x - 1.0));
            }
            None if is_missing(cell) => {}
            None if is_dressed_number(cell) => {
                self.dressed += 1;
                self.signed += usize::from(cell.contains(SIGNS));
            }
            None => self.words += 1,
        }
    }

    /// Whether its figures are no plain quantities, and so are taken as text.
    fn is_coded(&self) -> bool {
        let are_dates = self.numbers > 0 && self.dates == self.numbers;
        self.codes > 0 && !self.has_fractions || are_dates || self.has_signs()
    }

    fn has_signs(&self) -> bool {
        self.signed > self.numbers + self.words
    }
}

impl Survey {
    pub fn of(grid: &Grid) -> Parsed<Self> {
        let mut tallies = vec![Tally::default(); grid.dialect.width];
        grid.each_row(|_, cells| {
            tallies.iter_mut().zip(cells).for_each(|(tally, cell)| tally.add(cell));
            Ok(())
        })?;
        let name = |c: usize| grid.dialect.names().map(|names| names[c].as_str());
        let is_id = |c: usize| !tallies[c].has_fractions && name(c).is_some_and(names_an_id);
        let counted = (0..tallies.len())
            .filter(|&c| tallies[c].words > 0 || tallies[c].is_coded() || is_id(c));
        let mut values: BTreeMap<_, HashSet<String>> =
            counted.map(|c| (c, HashSet::new())).collect();
        if !values.is_empty() {
            grid.each_row(|_, cells| {
                for (&c, seen) in
                    values.iter_mut().filter(|(_, seen)| seen.len() <= MOST_CATEGORIES)
                {
                    if !is_absent(cells[c]) && !seen.contains(cells[c]) {
                        seen.insert(cells[c].into());
                    }
                }
                Ok(())
            })?;
        }

        let mut survey = Self::default();
        for (c, tally) in tallies.iter().enumerate() {
            let (figures, words) = (tally.numbers + tally.dressed, tally.words);
            let seen = values.remove(&c).unwrap_or_default();
            let is_varied = seen.len() > MOST_CATEGORIES.min(((figures + words) / 2).max(2));
            // Stray words among numbers are a fault, which the reading reports.
            let kinds_of_word = seen.iter().filter(|cell| exact(cell).is_none()).count();
            let are_figures = figures > words || seen.len() > FEW + kinds_of_word;
            let are_strays = are_figures && kinds_of_word <= 2 || figures > 9 * words;
            let are_codes = words > 1 && seen.len() <= FEW && !is_varied;
            let are_truths = seen.iter().all(|cell| exact(cell).is_some());
            let is_text = tally.is_coded()
                || words > 0 && (!are_strays || are_codes || are_truths && !is_varied);
            let example = || quoted(seen.iter().min().map_or("", String::as_str));
            let why = if figures + words == 0 {
                Some("it is empty".into())
            } else if name(c).is_some_and(|name| name.is_empty() || name.starts_with("Unnamed: ")) {
                Some("it has no name".into())
            } else if tally.has_signs() && (is_varied || seen.len() > FEW) {
                Some(format!(
                    "its numbers have a sign, as in {}, which giving it a kind takes off",
                    example()
                ))
            } else if is_text && seen.len() > FEW && share_a_unit(&seen) {
                Some(format!(
                    "its numbers are written with a unit, as in {}; remove that",
                    example()
                ))
            } else if is_text && is_varied {
                Some(format!("its text has too many values for categories, such as {}", example()))
            } else if !tally.has_fractions && tally.steps >= 4 && tally.steps + 1 == figures + words
            {
                Some("it counts up by one".into())
            } else {
                (words == 0 && is_varied).then(|| "it looks like an id".into())
            };
            survey.unfit.extend(why.map(|why| (c, why)));
            survey.texts.extend(is_text.then_some(c));
        }
        Ok(survey)
    }
}

/// Whether the digits are a year, a month and a day.
fn is_date(x: f64) -> bool {
    let [year, month, day] = [x as u64 / 10_000, x as u64 / 100 % 100, x as u64 % 100];
    (1900..2100).contains(&year)
        && (1..=12).contains(&month)
        && (1..=31).contains(&day)
        && x.fract() == 0.0
}

/// Such as `39.1 mm` and `40 mm`.
fn share_a_unit(cells: &HashSet<String>) -> bool {
    let is_figure = |c: char| c.is_ascii_digit() || "+-.,".contains(c);
    let units: HashSet<_> = cells.iter().map(|cell| cell.trim_start_matches(is_figure)).collect();
    units.len() == 1 && !units.contains("")
}

/// Such as `id`, `order_id` and `PassengerId`.
fn names_an_id(name: &str) -> bool {
    let last_word = name.rsplit(['_', ' ', '.', '-']).next().unwrap_or(name);
    let stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    last_word.eq_ignore_ascii_case("id")
        || stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
}
