//! Which of a file's columns a row keeps, and what they are called.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::cell::quoted;
use super::{Parsed, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub columns: usize,
    /// Of the kept columns, if the file has a header.
    pub names: Option<Vec<String>>,
    /// The file's other columns, by position from 0, ascending.
    pub left_out: Vec<usize>,
    /// Height and width.
    pub image: Option<[usize; 2]>,
}

impl Layout {
    /// The kept columns' positions in the file.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        (0..).filter(|c| self.left_out.binary_search(c).is_err()).take(self.columns)
    }

    pub fn describe(&self, column: usize) -> String {
        match &self.names {
            Some(names) => format!("column {}", quoted(&names[column])),
            None => format!("column {}", self.positions().nth(column).unwrap_or(column) + 1),
        }
    }

    pub fn agrees_in_names(&self, other: &Self) -> bool {
        let mut pairs = self.names.iter().flatten().zip(other.names.iter().flatten());
        pairs.all(|(a, b)| a == b || a.to_lowercase() == b.to_lowercase())
    }

    /// Checks a layout that was stored.
    pub fn validate(&self) -> Parsed<()> {
        limits::check_size(1, self.columns)?;
        let width = self.columns + self.left_out.len();
        let consistent = self.columns > 0
            && self.names.as_ref().is_none_or(|names| names.len() == self.columns)
            && self.image.is_none_or(|[h, w]| h.checked_mul(w) == Some(self.columns))
            && self.left_out.is_sorted_by(|a, b| a < b)
            && self.left_out.iter().all(|&c| c < width);
        if consistent { Ok(()) } else { Err("its names, shape and column count disagree".into()) }
    }
}

/// The columns that the user asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub ignore: Vec<String>,
    pub label: Option<String>,
    pub image: Option<[usize; 2]>,
    /// The training file's layout, which a later file must match.
    pub like: Option<Layout>,
}

/// A request, resolved to positions in one file.
pub struct Choice {
    pub kept: Vec<usize>,
    pub label: Option<usize>,
    pub layout: Layout,
}

impl Request {
    pub fn choose(
        &self,
        width: usize,
        names: Option<&[String]>,
        image: Option<[usize; 2]>,
    ) -> Parsed<Choice> {
        let header = Header::new(width, names);
        let mut label = self.label.as_ref().map(|name| header.find(name)).transpose();
        let kept = match &self.like {
            None => self.all_but_ignored(&header, label.clone()?)?,
            Some(like) => {
                let kept = header.matching(like)?;
                // A later file need not have labels.
                label = Ok(label.ok().flatten().filter(|c| names.is_some() || !kept.contains(c)));
                kept
            }
        };
        let wanted = self.image.or(self.like.as_ref().and_then(|like| like.image));
        if let (Some([h, w]), Some(found)) = (wanted, image)
            && [h, w] != found
        {
            return Err(format!("its images are {} × {}; expected {h} × {w}", found[0], found[1]));
        }
        let image = wanted.or(image);
        if let Some([h, w]) = image
            && h.checked_mul(w) != Some(kept.len())
        {
            return Err(format!("{} columns do not make an image of {h} × {w}", kept.len()));
        }
        let mut sorted = kept.clone();
        sorted.sort_unstable();
        let layout = Layout {
            columns: kept.len(),
            names: names.map(|names| kept.iter().map(|&c| names[c].clone()).collect()),
            left_out: (0..width).filter(|c| sorted.binary_search(c).is_err()).collect(),
            image,
        };
        Ok(Choice { kept, label: label?, layout })
    }

    fn all_but_ignored(&self, header: &Header, label: Option<usize>) -> Parsed<Vec<usize>> {
        let mut keep = vec![true; header.width];
        for c in self.ignore.iter().map(|name| header.find(name)).chain(label.map(Ok)) {
            keep[c?] = false;
        }
        let kept: Vec<_> = (0..header.width).filter(|&c| keep[c]).collect();
        if kept.is_empty() {
            return Err("every column is left out".into());
        }
        // Later files are matched by name, so each kept column needs its own.
        for (c, name) in kept.iter().filter_map(|&c| Some((c, &header.names?[c]))) {
            if name.is_empty() {
                let c = c + 1;
                return Err(format!(
                    "column {c} has no name; if it numbers the rows, leave it out"
                ));
            }
            header.named(name)?;
        }
        Ok(kept)
    }
}

/// Finds a file's columns by name.
struct Header<'a> {
    width: usize,
    names: Option<&'a [String]>,
    exact: HashMap<&'a str, Vec<usize>>,
    lowercase: HashMap<String, Vec<usize>>,
}

impl<'a> Header<'a> {
    fn new(width: usize, names: Option<&'a [String]>) -> Self {
        let mut header = Self { width, names, exact: HashMap::new(), lowercase: HashMap::new() };
        for (c, name) in names.into_iter().flatten().enumerate() {
            header.exact.entry(name).or_default().push(c);
            header.lowercase.entry(name.to_lowercase()).or_default().push(c);
        }
        header
    }

    /// Letter case matters only between names that differ in nothing else.
    fn named(&self, name: &str) -> Parsed<Option<usize>> {
        let found = self.exact.get(name).or_else(|| self.lowercase.get(&name.to_lowercase()));
        match found.map_or(&[][..], Vec::as_slice) {
            [a, b, ..] => {
                Err(format!("columns {} and {} are both named {}", a + 1, b + 1, quoted(name)))
            }
            found => Ok(found.first().copied()),
        }
    }

    /// By name, or else by number from 1.
    fn find(&self, name: &str) -> Parsed<usize> {
        let numbered = name.parse().ok().filter(|n| (1..=self.width).contains(n)).map(|n| n - 1);
        self.named(name.trim())?.or(numbered).ok_or_else(|| self.lacks(name))
    }

    fn lacks(&self, name: &str) -> String {
        let known = match self.names {
            Some(names) => {
                let shown: Vec<_> = names.iter().take(12).map(|name| quoted(name)).collect();
                shown.join(", ") + if names.len() > shown.len() { ", …" } else { "" }
            }
            None => format!("unnamed, and numbered 1 to {}", self.width),
        };
        format!("there is no column {}; its columns are {known}", quoted(name))
    }

    /// By name if both files have names, and otherwise by position.
    fn matching(&self, like: &Layout) -> Parsed<Vec<usize>> {
        if let (Some(wanted), Some(_)) = (&like.names, self.names) {
            let find = |name: &String| self.named(name)?.ok_or_else(|| self.lacks(name));
            wanted.iter().map(find).collect()
        } else if self.width == like.columns {
            Ok((0..self.width).collect())
        } else if self.width == like.columns + like.left_out.len() {
            Ok(like.positions().collect())
        } else {
            Err(format!(
                "it has {} columns, but the training data has {}",
                self.width, like.columns
            ))
        }
    }
}
