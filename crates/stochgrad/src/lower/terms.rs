//! Splits each cost backwards through its linear tail, so that credit can be as fine as its pieces.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use crate::graph::{AxisMap, Backward, Credit, Factor, Flags, NodeId, Run, Term};
use crate::tape::{Core, Linearity, Recording, Rule, Var};

/// Fills in `credit`, unless that is done, for a sealed tape whose model drew this many `sites`.
pub(crate) fn assign_credit(core: &Core, credit: &mut Credit, sites: usize) {
    if !credit.sets.is_empty() {
        return;
    }
    credit.follow(&core.recording(), sites);
    // No node is split twice, so a running total that is declared at every step costs only its length.
    let mut is_split = FxHashSet::default();
    let count = core.recording().model().costs.len();
    for index in 0..count {
        let cost = core.recording().model().costs[index];
        let mut walk = Backward::from(cost.node, Factor::Number(1.0));
        while let Some((node, factor)) = walk.next() {
            let shares = shares(&core.recording(), node)
                .filter(|shares| !regains_an_axis(credit, node, shares[0].0));
            let shares = shares.filter(|_| is_split.insert(node));
            let Some(shares) = shares else {
                let seen = credit.seen[cost.reads_before as usize];
                let sites = credit.union(credit.of_node.of(node), seen);
                credit.terms.push(Term { node, factor, cost: index, sites });
                continue;
            };
            for (input, share) in shares {
                let factor = match share {
                    Share::Times(by) => factor.combine(by, core, |a, b| a * b, |a, b| a * b),
                    Share::Over(by) => factor.combine(by, core, |a, b| a / b, |a, b| a / b),
                };
                walk.send(input, factor, |a, b| a.combine(b, core, |a, b| a + b, |a, b| a + b));
            }
        }
    }
}

/// Whether a node is aligned along an axis that its input has merged, as after a reshape.
#[inline]
fn regains_an_axis(credit: &Credit, node: NodeId, input: NodeId) -> bool {
    let aligned = |node, site| {
        credit.set(credit.of_node.of(node)).find(site, &credit.classes).map(AxisMap::mask)
    };
    let regains = |run: Run| {
        aligned(input, credit.classes.member(run.class, run.start))
            .is_some_and(|before| run.map.mask() & !before != 0)
    };
    credit.classes.has_axes() && credit.set(credit.of_node.of(node)).runs().any(regains)
}

/// How the sum of one input of a linear op enters the sum of its value.
enum Share {
    Times(Factor),
    Over(Factor),
}

/// The inputs whose sums make up the sum of `id`, if it is linear in them and depends on a site.
fn shares(recording: &Recording, id: NodeId) -> Option<SmallVec<[(NodeId, Share); 2]>> {
    let (flags, inputs) = (recording.flags(id), recording.inputs(id));
    // How often an input is broadcast must not depend on a draw.
    if !flags.has(Flags::RANDOM) || flags.has(Flags::RAGGED) {
        return None;
    }
    let len = |node| recording.shape(node).iter().product::<usize>();
    // An input that is broadcast counts once for each of its copies.
    let copies = |(&input, sign): (&NodeId, &f64)| {
        (input, Share::Times(Factor::Number(sign * (len(id) / len(input).max(1)) as f64)))
    };
    let factor = |node: NodeId| {
        let is_fixed_scalar = !recording.flags(node).has(Flags::RANDOM | Flags::TENSOR);
        is_fixed_scalar.then(|| recording.literal(node).map_or(Factor::Node(node), Factor::Number))
    };
    let scaled = |input: usize| Some((inputs[input], Share::Times(factor(inputs[1 - input])?)));
    match recording.rule(id)? {
        Rule::Pointwise(op) => match op.linearity {
            Linearity::Sum(signs) => Some(inputs.iter().zip(signs).map(copies).collect()),
            Linearity::Product => Some(smallvec![scaled(0).or_else(|| scaled(1))?]),
            Linearity::Quotient => Some(smallvec![(inputs[0], Share::Over(factor(inputs[1])?))]),
            Linearity::Each | Linearity::None => None,
        },
        rule => rule
            .facts()
            .keeps_sum
            .then(|| smallvec![(inputs[0], Share::Times(Factor::Number(1.0)))]),
    }
}

impl Factor {
    fn var(self, core: &Core) -> Var<'_> {
        match self {
            Self::Number(x) => core.number(x),
            Self::Node(node) => core.var(node),
        }
    }

    /// `self * x`, which is 0 if the factor is.
    pub fn scale(self, x: Var<'_>) -> Var<'_> {
        match self {
            Self::Number(1.0) => x,
            _ => self.var(x.core).times(x),
        }
    }

    fn combine<'t>(
        self,
        other: Self,
        core: &'t Core,
        numbers: fn(f64, f64) -> f64,
        vars: fn(Var<'t>, Var<'t>) -> Var<'t>,
    ) -> Self {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Self::Number(numbers(a, b)),
            _ => Self::Node(vars(self.var(core), other.var(core)).id),
        }
    }
}
