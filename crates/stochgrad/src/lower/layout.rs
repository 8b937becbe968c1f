//! Moves a tensor between a term's axes and a site's.

use smallvec::SmallVec;
use stochgrad_tensor::kernel::Shape;

use crate::graph::AxisMap;
use crate::tape::Var;

/// A term, summed down to the axes that are aligned, and laid out as the batch of a site of this rank.
pub(super) fn to_site(term: Var<'_>, map: AxisMap, rank: usize) -> Var<'_> {
    if term.rank() == 0 {
        return term;
    }
    relayout(term, map.pairs().map(|(site, term)| (term, site)), rank)
}

/// The other way: a tensor in a site's batch layout, to broadcast against a term of this rank.
pub(super) fn to_term(site: Var<'_>, map: AxisMap, rank: usize) -> Var<'_> {
    relayout(site, map.pairs(), rank)
}

/// Sums `x` over all but the axes `from` of each pair, and puts those at `to`, among `rank` axes.
fn relayout(x: Var<'_>, pairs: impl Iterator<Item = (usize, usize)>, rank: usize) -> Var<'_> {
    let dims = x.dims();
    let mut pairs: SmallVec<[(usize, usize); 4]> =
        pairs.filter(|&(from, _)| from < dims.len()).collect();
    if pairs.is_empty() {
        return x.sum();
    }
    pairs.sort_unstable_by_key(|&(_, to)| to);
    let (mut kept, mut shape) = (Shape::from_elem(1, dims.len()), Shape::from_elem(1, rank));
    for &(from, to) in &pairs {
        (kept[from], shape[to]) = (dims[from], dims[from]);
    }
    let sum = x.sum_to(&kept);
    if pairs.is_sorted() {
        return sum.reshape(&shape);
    }
    let others = (0..dims.len()).filter(|axis| pairs.iter().all(|(from, _)| from != axis));
    sum.permute(&pairs.iter().map(|&(from, _)| from).chain(others).collect::<Shape>())
        .reshape(&shape)
}

/// The sum of all that there is, if there is anything.
pub(super) fn total<'t>(parts: impl IntoIterator<Item = Var<'t>>) -> Option<Var<'t>> {
    parts.into_iter().reduce(|sum, part| sum + part)
}
