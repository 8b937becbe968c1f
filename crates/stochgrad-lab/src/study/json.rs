//! Saves a comparison as JSON, and opens it again.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stochgrad::Result;

use super::misuse;
use super::record::{ByEntry, Comparison, Exactness, Measured, Point};
use crate::error;

const FORMAT: &str = "stochgrad-study";
const VERSION: u64 = 1;

/// What every version starts with.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct File<'a> {
    format: String,
    version: u64,
    seed: u64,
    ranges: Vec<Range<u64>>,
    sweep: Option<String>,
    points: Cow<'a, [Point]>,
}

impl Comparison {
    /// All that was measured, as versioned JSON. Only the diagram is left out.
    pub fn to_json(&self) -> String {
        let (format, ranges, sweep) = (FORMAT.into(), self.ranges.clone(), self.sweep.clone());
        let points = Cow::Borrowed(&self.points[..]);
        let file = File { format, version: VERSION, seed: self.seed, ranges, sweep, points };
        serde_json::to_string(&file).expect("every key is a string") + "\n"
    }

    /// Reads what [`to_json`](Self::to_json) wrote, in this version or an earlier one.
    #[track_caller]
    pub fn from_json(json: &str) -> Result<Self> {
        match parse(json) {
            Ok(comparison) => Ok(comparison),
            Err(problem) => Err(misuse(problem)),
        }
    }

    /// Writes [`to_json`](Self::to_json) to a file, which holds either its old contents or all the new.
    #[track_caller]
    pub fn save_json(&self, path: impl AsRef<Path>) -> Result<()> {
        error::write(path.as_ref(), &self.to_json())
    }

    /// Opens a file that [`save_json`](Self::save_json) wrote.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let json = std::fs::read_to_string(&path).map_err(|cause| format!("cannot read: {cause}"));
        match json.and_then(|json| parse(&json)) {
            Ok(comparison) => Ok(comparison),
            Err(problem) => Err(error::about(path.as_ref(), problem)),
        }
    }
}

fn parse(json: &str) -> Result<Comparison, String> {
    let damaged =
        |cause: &dyn std::fmt::Display| format!("not a saved study, or a damaged one: {cause}");
    let Header { format, version } = serde_json::from_str(json).map_err(|cause| damaged(&cause))?;
    if format != FORMAT || version == 0 {
        return Err(damaged(&format_args!(
            "format {format:?}, version {version}; expected {FORMAT:?}"
        )));
    } else if version > VERSION {
        return Err(format!(
            "a study of version {version}; expected at most {VERSION}. Open it with a newer stochgrad-lab"
        ));
    }
    let File { seed, ranges, sweep, points, .. } =
        serde_json::from_str(json).map_err(|cause| damaged(&cause))?;
    let comparison = Comparison { seed, ranges, sweep, points: points.into_owned() };
    comparison.check().map_err(|cause| damaged(&cause))?;
    Ok(comparison)
}

fn require(holds: bool, problem: &str) -> Result<(), &str> {
    holds.then_some(()).ok_or(problem)
}

impl Comparison {
    /// All that the rest of the code takes for granted.
    fn check(&self) -> Result<(), &'static str> {
        let ends = self.ranges.iter().flat_map(|range| [range.start, range.end]);
        require(
            !self.ranges.is_empty() && ends.is_sorted_by(|a, b| a < b),
            "its ranges are empty or out of order",
        )?;
        require(
            self.points.len() == 1 || (self.sweep.is_some() && !self.points.is_empty()),
            "it has the wrong number of points",
        )?;
        for point in &self.points {
            require(point.x.is_some() == self.sweep.is_some(), "a point does not match the sweep")?;
            require(
                point.rows.len() == self.points[0].rows.len(),
                "its points differ in their rows",
            )?;
            for param in point.params.values() {
                let size =
                    param.shape.iter().try_fold(1, |size: usize, &length| size.checked_mul(length));
                require(
                    size == Some(param.value.0.len()),
                    "a parameter's value does not fit its shape",
                )?;
            }
            require(
                point.fits(&point.reference.gradient),
                "the reference does not fit the parameters",
            )?;
            let mut rows = point.rows.iter().filter_map(|row| row.measured());
            rows.try_for_each(|row| row.check(point, self.replicates()))?;
        }
        Ok(())
    }
}

impl Point {
    fn fits<T>(&self, lists: &ByEntry<T>) -> bool {
        let size = |name| self.params.get(name).map(|param| param.value.0.len());
        lists.iter().all(|(name, list)| size(name) == Some(list.len()))
    }
}

impl Measured {
    fn check(&self, point: &Point, replicates: u64) -> Result<(), &'static str> {
        let exact_fits = !matches!(&self.exact, Exactness::Known(exact) if !point.fits(exact));
        require(point.fits(&self.moments) && exact_fits, "a row does not fit the parameters")?;
        let mut counts = self.moments.values().flatten().chain([&self.timing.seconds]);
        let counts_fit = counts.all(|moments| moments.count == replicates)
            && self.split.count.max(self.timing.chunks) <= replicates;
        require(counts_fit, "a row's counts do not fit the ranges")
    }
}

/// JSON has no NaN and no infinity, so those are the strings `NaN`, `inf` and `-inf`.
pub(super) mod real {
    use std::fmt;

    use serde::de::{Error, Unexpected, Visitor};
    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(x: &f64, to: S) -> Result<S::Ok, S::Error> {
        if x.is_finite() { to.serialize_f64(*x) } else { to.collect_str(x) }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
        from.deserialize_any(Number)
    }

    struct Number;

    impl Visitor<'_> for Number {
        type Value = f64;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a number, \"NaN\", \"inf\" or \"-inf\"")
        }

        fn visit_f64<E: Error>(self, x: f64) -> Result<f64, E> {
            Ok(x)
        }

        fn visit_i64<E: Error>(self, n: i64) -> Result<f64, E> {
            Ok(n as f64)
        }

        fn visit_u64<E: Error>(self, n: u64) -> Result<f64, E> {
            Ok(n as f64)
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<f64, E> {
            text.parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
        }
    }
}

/// A list of numbers, each saved as [`real`] does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Real>", into = "Vec<Real>")]
pub(super) struct Reals(pub Vec<f64>);

#[derive(Serialize, Deserialize)]
struct Real(#[serde(with = "real")] f64);

impl From<Vec<Real>> for Reals {
    fn from(reals: Vec<Real>) -> Self {
        Self(reals.into_iter().map(|real| real.0).collect())
    }
}

impl From<Reals> for Vec<Real> {
    fn from(reals: Reals) -> Self {
        reals.0.into_iter().map(Real).collect()
    }
}
