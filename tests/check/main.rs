//! The gradient checker, and the exact sums that it stands on.

mod exact;
