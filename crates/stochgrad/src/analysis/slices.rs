//! Finds the sites that reach only one slice of a node, as those of a loop do once they are stacked.

use rustc_hash::FxHashMap;

use crate::graph::{Backward, Credit, Flags, NodeId, SiteId};
use crate::tape::{Fan, Recording};

/// By site: the only slice of `node` along `axis` that depends on it, if that can be told.
pub(crate) fn only_slices(
    recording: &Recording,
    credit: &Credit,
    node: NodeId,
    axis: usize,
) -> FxHashMap<SiteId, Option<usize>> {
    let mut slices = FxHashMap::default();
    let mut note = |node: NodeId, slice: Option<usize>| {
        for (site, _) in credit.set(credit.of_node.of(node)).members(&credit.classes) {
            slices
                .entry(site)
                .and_modify(|known| *known = slice.filter(|_| *known == slice))
                .or_insert(slice);
        }
    };
    let mut walk = Backward::from(node, Some(axis));
    while let Some((id, axis)) = walk.next() {
        let (Some(axis), None) = (axis, recording.node(id).as_gate()) else {
            note(id, None);
            continue;
        };
        let joins =
            recording.rule(id).is_some_and(|rule| rule.facts().fan == Some(Fan::Join(axis)));
        let (mut shapes, mut start) = (Vec::new(), 0);
        for (position, &input) in recording.inputs(id).iter().enumerate() {
            let shape = recording.shape(input);
            if joins {
                note(input, (shape[axis] == 1).then_some(start));
                start += shape[axis];
            } else if recording.flags(input).has(Flags::RANDOM) {
                let target = recording.axis_targets(id, position, &mut shapes);
                let own = (0..shape.len()).find(|&own| target(own) == Some(axis));
                walk.send(input, own, |a, b| a.filter(|_| a == b));
            }
        }
    }
    slices
}
