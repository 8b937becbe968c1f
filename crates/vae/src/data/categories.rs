//! The names in a column of text, and the numbers that stand for them.

use std::collections::{BTreeSet, HashMap};

use unicode_normalization::UnicodeNormalization;

use super::Parsed;
use super::cell::{exact, is_absent, is_code, quoted, undo_defuse};

const MOST: usize = 10_000;
/// In shorter names, such as the genotypes `AA` and `Aa`, letter case means something.
const LEAST_LETTERS: usize = 3;

/// Gives each name its index.
#[derive(Default)]
pub struct Categories {
    /// For each index, its spellings and how often each stands.
    spellings: Vec<Vec<(String, usize)>>,
    /// Each spelling's place in that.
    places: HashMap<String, [usize; 2]>,
    by_loose_spelling: HashMap<String, usize>,
    /// The words that were taken as missing.
    absent: BTreeSet<String>,
    mode: Mode,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    /// Spellings that differ in nothing that matters are one category.
    #[default]
    Merging,
    Exact,
    /// As `Merging`, after the names of a training file.
    Later,
}

impl Categories {
    /// Keeps every spelling apart, and takes only an empty cell as missing.
    pub fn exact() -> Self {
        Self { mode: Mode::Exact, ..Self::default() }
    }

    /// Starts from a model's names. Those that it has not seen follow them.
    pub fn after(names: &[String]) -> Self {
        Self {
            // A count that no other spelling can pass.
            spellings: names.iter().map(|name| vec![(name.clone(), usize::MAX / 2)]).collect(),
            places: names.iter().cloned().zip((0..).map(|index| [index, 0])).collect(),
            by_loose_spelling: names.iter().map(|name| loose(name)).zip(0..).collect(),
            absent: BTreeSet::new(),
            mode: Mode::Later,
        }
    }

    /// The cell's index, or NaN if it is missing.
    pub fn index(&mut self, cell: &str) -> Parsed<f64> {
        let name = undo_defuse(cell);
        let [index, place] = match self.places.get(name) {
            Some(&found) => found,
            None if name.is_empty() => return Ok(f64::NAN),
            None if self.mode != Mode::Exact && is_absent(name) => {
                self.absent.insert(name.into());
                return Ok(f64::NAN);
            }
            None => self.add(name)?,
        };
        self.spellings[index][place].1 += 1;
        Ok(index as f64)
    }

    fn add(&mut self, name: &str) -> Parsed<[usize; 2]> {
        if self.mode != Mode::Later && self.places.len() == MOST {
            return Err(format!("its categories are past the limit of {MOST}"));
        }
        let next = self.spellings.len();
        let index = match self.mode {
            Mode::Exact => next,
            _ => *self.by_loose_spelling.entry(loose(name)).or_insert(next),
        };
        self.spellings.resize(next.max(index + 1), Vec::new());
        let place = [index, self.spellings[index].len()];
        self.spellings[index].push((name.into(), 0));
        self.places.insert(name.into(), place);
        Ok(place)
    }

    /// The commonest spelling of each category, and in words the first few cells that were not taken as written.
    pub fn finish(mut self) -> (Vec<String>, Option<String>) {
        const MOST_SHOWN: usize = 3;
        let as_missing = |word: &String| format!("{} as missing", quoted(word));
        let mut merged: Vec<_> = self.absent.iter().map(as_missing).collect();
        for all in &mut self.spellings {
            all.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            let merge =
                |(other, _): &(String, _)| format!("{} as {}", quoted(other), quoted(&all[0].0));
            merged.extend(all[1..].iter().map(merge));
        }
        if merged.len() > MOST_SHOWN {
            let more = merged.drain(MOST_SHOWN..).count();
            merged.push(format!("and {more} more"));
        }
        let names = self.spellings.into_iter().map(|mut all| all.swap_remove(0).0).collect();
        (names, (!merged.is_empty()).then(|| merged.join(", ")))
    }
}

/// One spelling for `True`, `TRUE` and `1.0`, and one for `Male`, `male` and `Male.`.
fn loose(name: &str) -> String {
    let is_code =
        is_code(name) || name.contains(['e', 'E']) && name.contains(|c: char| c.is_ascii_digit());
    match exact(name).filter(|_| !is_code) {
        Some(x) => x.to_string(),
        None if name.chars().count() < LEAST_LETTERS => name.nfkc().collect(),
        None => String::from_iter(name.trim_end_matches('.').nfkc()).to_lowercase(),
    }
}
