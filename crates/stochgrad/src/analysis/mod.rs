//! What can be told from a tape without adding to it.

mod credit;
mod dependence;
mod edges;
mod networks;
mod reach;
mod slices;
mod spans;
mod users;

pub(crate) use dependence::{black_box_on_path, depends_on_draw, gates_between, live_sources};
pub(crate) use edges::false_edges;
pub(crate) use networks::{Network, belongs};
pub(crate) use reach::{jumps_at_random, mark_ends, spread};
pub(crate) use slices::only_slices;
pub(crate) use spans::{DrawSpan, Fibres, Spans};
pub(crate) use users::users;
