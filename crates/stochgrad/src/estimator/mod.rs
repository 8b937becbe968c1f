//! Estimators, one a file. Pass one to [`Tape::sample_with`](crate::Tape::sample_with).
//!
//! Each is written with [`Estimator`](crate::extend::Estimator) and [`Site`](crate::extend::Site)
//! alone, as yours can be. Different sites of one model may use different estimators.

mod antithetic;
mod arm;
mod boundary;
mod choice;
mod disarm;
mod enumerate;
mod group;
mod gumbel_softmax;
mod leave_one_out;
mod measure_valued;
mod pathwise;
mod rebar;
mod reinmax;
mod relax;
mod score;
mod straight_through;

pub use antithetic::Antithetic;
pub use arm::Arm;
pub use boundary::Boundary;
pub use disarm::DisArm;
pub use enumerate::Enumerate;
pub use gumbel_softmax::GumbelSoftmax;
pub use leave_one_out::LeaveOneOut;
pub use measure_valued::MeasureValued;
pub use pathwise::Pathwise;
pub use rebar::Rebar;
pub use reinmax::ReinMax;
pub use relax::Relax;
pub use score::{Score, ScoreWithBaseline};
pub use straight_through::StraightThrough;

pub use crate::tape::Auto;

/// The most evaluations of the cost that one site may ask for. Each stays on the tape.
const MOST_EVALUATIONS: usize = 10_000;
