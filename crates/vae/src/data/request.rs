//! Which of a file's columns the user asks for.

use std::collections::{BTreeMap, HashMap};

use super::cell::quoted;
use super::layout::{Colour, Layout};
use super::{Kind, Parsed};

/// The columns that the user asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub ignore: Vec<String>,
    pub label: Option<String>,
    pub image: Option<[usize; 2]>,
    /// The training file's layout, which a later file must match.
    pub like: Option<Layout>,
    pub kinds: Vec<(String, Kind)>,
    /// Whether a table may hold text and missing cells.
    pub mixed: bool,
    /// Whether an array with an axis of 3 beside two others holds colour images.
    pub colour: bool,
}

/// What a file has.
pub struct Shape<'a> {
    pub width: usize,
    pub names: Option<&'a [String]>,
    pub image: Option<[usize; 2]>,
    pub colour: Option<Colour>,
}

/// A request, resolved to positions in one file.
pub struct Choice {
    /// The position of each column of the layout.
    pub kept: Vec<usize>,
    pub label: Option<usize>,
    pub layout: Layout,
    /// The kinds that the user gave, by column of the layout.
    pub stated: BTreeMap<usize, Kind>,
    pub notes: Vec<String>,
}

impl Request {
    /// Images have neither text nor missing cells.
    pub fn is_mixed(&self) -> bool {
        self.mixed && self.wanted_image().is_none()
    }

    fn wanted_image(&self) -> Option<[usize; 2]> {
        self.image.or(self.like.as_ref().and_then(|like| like.image))
    }

    pub fn choose(&self, shape: &Shape) -> Parsed<Choice> {
        self.choose_among(shape, &BTreeMap::new())
    }

    /// The `unfit` columns are left out, for the reasons given, unless the user states their kind.
    pub fn choose_among(&self, shape: &Shape, unfit: &BTreeMap<usize, String>) -> Parsed<Choice> {
        let Shape { width, names, .. } = *shape;
        self.check_image(shape)?;
        let header = Header::new(width, names);
        let (mut stated, mut notes) = (BTreeMap::new(), Vec::new());
        let (mut kept, label) = match &self.like {
            Some(like) => self.matched(&header, like)?,
            None => {
                let label = self.label.as_ref().map(|name| header.find(name)).transpose()?;
                let find = |(name, kind): &(String, Kind)| Ok((header.find(name)?, *kind));
                let kinds = self.kinds.iter().map(find).collect::<Parsed<BTreeMap<_, _>>>()?;
                let mut kept = self.all_but_ignored(&header, label)?;
                let is_unfit = |c: &mut usize| unfit.contains_key(c) && !kinds.contains_key(c);
                let note = |c| format!("Left out {}: {}.", header.describe(c), unfit[&c]);
                notes.extend(kept.extract_if(.., is_unfit).map(note));
                if kept.is_empty() {
                    return Err(format!("every column is left out. {}", notes.join(" "))
                        .trim()
                        .into());
                }
                header.expect_own_names(&kept)?;
                for (c, kind) in kinds {
                    let clash =
                        |_| format!("{} is given a kind, but is left out", header.describe(c));
                    stated.insert(kept.binary_search(&c).map_err(clash)?, kind);
                }
                (kept, label)
            }
        };
        let (image, colour) = self.image_of(shape, &mut kept);
        let mut sorted = kept.clone();
        sorted.sort_unstable();
        let layout = Layout {
            columns: kept.len(),
            names: names.map(|names| kept.iter().map(|&c| names[c].clone()).collect()),
            left_out: (0..width).filter(|c| sorted.binary_search(c).is_err()).collect(),
            image,
            colour,
            is_deep: false,
            label: label.zip(names).map(|(c, names)| (c, names[c].clone())),
            categories: BTreeMap::new(),
            signed: self.like.as_ref().map(|like| like.signed.clone()).unwrap_or_default(),
        };
        if let Some([h, w]) = image.filter(|_| !layout.shape_fits()) {
            let colour = if colour.is_some() { " in colour" } else { "" };
            return Err(format!(
                "{} columns do not make an image of {h} × {w}{colour}",
                kept.len()
            ));
        }
        Ok(Choice { kept, label, layout, stated, notes })
    }

    /// The training file's columns in a later file, which need not have labels.
    fn matched(&self, header: &Header, like: &Layout) -> Parsed<(Vec<usize>, Option<usize>)> {
        let kept = header.matching(like)?;
        let is_alike = header.names.is_none() && header.width == like.columns + like.left_out.len();
        let find = |name: &String| match &like.label {
            Some((c, trained)) if is_alike && name == trained => Some(*c),
            _ => header.find(name).ok().filter(|c| header.names.is_some() || !kept.contains(c)),
        };
        let label = self.label.as_ref().and_then(find);
        Ok((kept, label))
    }

    fn check_image(&self, shape: &Shape) -> Parsed<()> {
        let (Some([h, w]), Some([height, width])) = (self.wanted_image(), shape.image) else {
            return Ok(());
        };
        let tone = |colour: Option<Colour>| if colour.is_some() { "in colour" } else { "grey" };
        let (found, wanted) =
            (tone(shape.colour), self.like.as_ref().map(|like| tone(like.colour)));
        match wanted.filter(|&wanted| wanted != found) {
            _ if [h, w] != [height, width] => {
                Err(format!("its images are {height} × {width}; expected {h} × {w}"))
            }
            Some(wanted) => Err(format!("its images are {found}; expected them {wanted}")),
            None => Ok(()),
        }
    }

    /// The rows' size and colours as images. `kept` is put in the training images' order of axes.
    fn image_of(&self, shape: &Shape, kept: &mut [usize]) -> (Option<[usize; 2]>, Option<Colour>) {
        let Some([h, w]) = self.wanted_image() else { return (shape.image, shape.colour) };
        let pixels = h.saturating_mul(w);
        let is_triple = self.colour && kept.len() == pixels.saturating_mul(3);
        let own = shape.colour.or(is_triple.then_some(Colour::Last));
        let colour = self.like.as_ref().map_or(own, |like| like.colour);
        for (i, c) in kept.iter_mut().enumerate() {
            *c = match (shape.colour, colour) {
                (Some(Colour::Last), Some(Colour::First)) => i % pixels * 3 + i / pixels,
                (Some(Colour::First), Some(Colour::Last)) => i % 3 * pixels + i / 3,
                _ => *c,
            };
        }
        (Some([h, w]), colour)
    }

    fn all_but_ignored(&self, header: &Header, label: Option<usize>) -> Parsed<Vec<usize>> {
        let mut keep = vec![true; header.width];
        for c in self.ignore.iter().map(|name| header.find(name)).chain(label.map(Ok)) {
            keep[c?] = false;
        }
        Ok((0..header.width).filter(|&c| keep[c]).collect())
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

    fn describe(&self, c: usize) -> String {
        match self.names.map(|names| &names[c]).filter(|name| !name.is_empty()) {
            Some(name) => format!("column {}", quoted(name)),
            None => format!("column {}", c + 1),
        }
    }

    /// Later files are matched by name, so each kept column needs its own.
    fn expect_own_names(&self, kept: &[usize]) -> Parsed<()> {
        for (c, name) in kept.iter().filter_map(|&c| Some((c + 1, &self.names?[c]))) {
            if name.is_empty() {
                return Err(format!(
                    "column {c} has no name; if it numbers the rows, leave it out"
                ));
            }
            let fix = "rename one, or say how many lines to skip to read the rows unnamed";
            self.named(name).map_err(|problem| format!("{problem}; {fix}"))?;
        }
        Ok(())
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
