//! Estimators, one a file. Pass one to [`Tape::sample_with`](crate::Tape::sample_with).

mod auto;
mod pathwise;
mod score;

pub use auto::Auto;
pub use pathwise::Pathwise;
pub use score::{Score, ScoreWithBaseline};
