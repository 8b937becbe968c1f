//! The kinds of column.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a table's column holds, which gives its likelihood. See [`Columns`](crate::Columns).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Any numbers, under a Normal.
    Real,
    /// Numbers from 0 with a long tail, whose logarithm is Normal.
    Positive,
    /// Numbers between two bounds, whose logit is Normal.
    Bounded,
    /// Whole numbers from 0, under a Poisson.
    Count,
    /// One of two values.
    Binary,
    /// One of some values, in no order.
    Category,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::spell(self, f)
    }
}
