//! Splits the variance of an estimate `g` over the parts `p` that it is the sum of.
//!
//! A part's share is `Cov(p, g) / Var(g)`, both summed over the entries. The shares add up to 1, and a
//! part that cancels the noise of another has a negative one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stochgrad::inspect::BOUNDARIES;
use stochgrad::{Gradients, Params, Result, Tape};

use super::json::{Reals, real};
use crate::runner::Merge;
use crate::text::stem;

/// The most parts that sites get to themselves.
const MOST_GROUPS: usize = 12;

/// A gradient by parameter. One that is absent is zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Vector(pub BTreeMap<String, Reals>);

impl Vector {
    fn of(gradients: &Gradients, params: &Params) -> Self {
        let studied = gradients.iter().filter(|(name, _)| params.contains(name));
        Self(studied.map(|(name, gradient)| (name.to_owned(), Reals(gradient.to_vec()))).collect())
    }

    fn add(&mut self, factor: f64, other: &Self) {
        for (name, Reals(other)) in &other.0 {
            if !self.0.contains_key(name) {
                self.0.insert(name.clone(), Reals(vec![0.0; other.len()]));
            }
            let own = self.0.get_mut(name).into_iter().flat_map(|own| &mut own.0);
            own.zip(other).for_each(|(x, y)| *x += factor * y);
        }
    }

    fn dot(&self, other: &Self) -> f64 {
        let pairs =
            self.0.iter().filter_map(|(name, own)| Some(own.0.iter().zip(&other.0.get(name)?.0)));
        pairs.flatten().map(|(x, y)| x * y).sum()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Split {
    pub count: u64,
    /// By name. A replicate that lacks a part counts as a zero.
    pub parts: BTreeMap<String, Part>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub mean: Vector,
    /// The sum over the replicates of `|p - mean p|²`.
    #[serde(with = "real")]
    pub own: f64,
    /// The sum of `(p - mean p) · (g - mean g)`.
    #[serde(with = "real")]
    pub shared: f64,
}

impl Split {
    /// The parts of one replicate.
    pub fn of(tape: &Tape, groups: &Groups, params: &Params) -> Result<Self> {
        let mut names = BTreeSet::new();
        let pathwise = tape.backward_part(|site| {
            names.extend(site.map(|site| groups.part(site)));
            site.is_none()
        })?;
        let part = |gradients| Part { mean: Vector::of(&gradients, params), ..Part::default() };
        let mut parts = BTreeMap::from([("pathwise".to_owned(), part(pathwise))]);
        for name in names {
            let gradients =
                tape.backward_part(|site| site.is_some_and(|site| groups.part(site) == name))?;
            parts.insert(name.to_owned(), part(gradients));
        }
        Ok(Self { count: 1, parts })
    }

    /// Each part's name, its variance by itself, and its share.
    pub fn shares(&self) -> impl Iterator<Item = (&str, f64, f64)> {
        let whole: f64 = self.parts.values().map(|part| part.shared).sum();
        let freedom = self.count as f64 - 1.0;
        self.parts
            .iter()
            .map(move |(name, part)| (&**name, part.own / freedom, part.shared / whole))
    }
}

impl Merge for Split {
    fn merge(&mut self, mut later: Self) {
        let weight = later.count as f64 / (self.count + later.count).max(1) as f64;
        let pairs = self.count as f64 * weight;
        self.count += later.count;
        // Each later mean becomes its gap from the earlier one. The gaps add up to that of the whole.
        for (name, part) in &self.parts {
            later.parts.entry(name.clone()).or_default().mean.add(-1.0, &part.mean);
        }
        let mut whole_gap = Vector::default();
        later.parts.values().for_each(|part| whole_gap.add(1.0, &part.mean));
        for (name, Part { mean: gap, own, shared }) in later.parts {
            let part = self.parts.entry(name).or_default();
            part.own += own + pairs * gap.dot(&gap);
            part.shared += shared + pairs * gap.dot(&whole_gap);
            part.mean.add(weight, &gap);
        }
    }
}

/// Which part each site belongs to. Where sites are many, those that differ only in digits share one.
pub(super) struct Groups {
    by_stem: bool,
    parts: BTreeMap<String, String>,
}

impl Groups {
    pub fn new(sites: &BTreeSet<String>) -> Self {
        let by_stem = sites.len() > MOST_GROUPS;
        let keys: BTreeSet<_> =
            sites.iter().map(|site| if by_stem { stem(site) } else { site.clone() }).collect();
        let parts =
            keys.into_iter().take(MOST_GROUPS).map(|key| (key.clone(), format!("site {key}")));
        Self { by_stem, parts: parts.collect() }
    }

    fn part(&self, site: &str) -> &str {
        if site == BOUNDARIES {
            return "boundaries";
        }
        let found = if self.by_stem { self.parts.get(&stem(site)) } else { self.parts.get(site) };
        found.map_or("the other sites", String::as_str)
    }
}
