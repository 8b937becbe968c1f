//! The estimators, and the importance-weighted bound.

mod bound;
mod family;
mod known_answers;
mod measure;
mod refusals;
