//! What can be told from a tape without adding to it.

mod credit;
mod dependence;
mod networks;
mod reach;
mod users;

pub(crate) use dependence::{black_box_on_path, depends_on_draw, undecided_gate_on_path};
pub(crate) use networks::{Network, belongs};
pub(crate) use reach::{mark_ends, spread};
pub(crate) use users::users;
