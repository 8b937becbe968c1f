//! The networks that are fitted as baselines or control variates, and which of them can share a sweep.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::graph::{ByNode, Decision, Fit, NodeId, Seed};
use crate::sweep::Routes;
use crate::tape::Recording;

/// The names of the networks that a parameter belongs to: its own, and each part before a dot.
fn networks_of(param: &str) -> impl Iterator<Item = &str> {
    param.match_indices('.').map(|(dot, _)| &param[..dot]).chain([param])
}

/// Whether a parameter belongs to a network.
pub(crate) fn belongs(param: &str, network: &str) -> bool {
    networks_of(param).any(|name| name == network)
}

/// Some parameters, and the losses that fit them.
#[derive(Default)]
pub(crate) struct Network<'a> {
    pub params: Vec<(Arc<str>, NodeId)>,
    pub fits: Vec<&'a Fit>,
}

/// The networks whose parameters a node depends on.
#[derive(Clone, Copy, Default, PartialEq)]
enum Owner {
    #[default]
    None,
    One(usize),
    Several,
}

impl Owner {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, owner) | (owner, Self::None) => owner,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

impl<'a> Network<'a> {
    /// One for each name that `fits` give.
    pub fn all(recording: &Recording, fits: &'a [Fit]) -> Vec<Self> {
        let (mut networks, mut places) = (Vec::<Self>::new(), FxHashMap::<&str, usize>::default());
        for fit in fits {
            let place = *places.entry(&fit.network).or_insert(networks.len());
            networks.resize_with(places.len(), Self::default);
            networks[place].fits.push(fit);
        }
        for (name, node) in recording.model().named_params().filter(|_| !fits.is_empty()) {
            for &place in networks_of(name).filter_map(|network| places.get(network)) {
                networks[place].params.push((name.clone(), node));
            }
        }
        networks
    }

    /// One for each sweep. A loss may reach no other network's parameters, so a network gets a sweep of
    /// its own if its losses depend on any. All the rest share one.
    pub fn by_sweep(recording: &Recording, fits: &'a [Fit]) -> Vec<Self> {
        let networks = Self::all(recording, fits);
        if networks.len() < 2 {
            return networks;
        }
        let mut owners = FxHashMap::<NodeId, Owner>::default();
        for (place, network) in networks.iter().enumerate() {
            for owner in network.params.iter().map(|&(_, node)| node) {
                let owner = owners.entry(owner).or_default();
                *owner = owner.join(Owner::One(place));
            }
        }
        let owners = ByNode::forward(NodeId::POISON..recording.end(), |id, known| {
            let live = recording.edges(id).filter(|(_, edge)| edge.is_live());
            let own = owners.get(&id).copied().unwrap_or_default();
            live.fold(own, |owner, (input, _)| owner.join(known.of(input)))
        });
        let mut sweeps = vec![Self::default()];
        for (place, network) in networks.into_iter().enumerate() {
            let own = Owner::One(place);
            if network.fits.iter().all(|fit| owners.of(fit.loss).join(own) == own) {
                sweeps[0].params.extend(network.params);
                sweeps[0].fits.extend(network.fits);
            } else {
                sweeps.push(network);
            }
        }
        sweeps
    }

    pub fn seeds(&self) -> Vec<Seed> {
        self.fits.iter().map(|fit| Seed::cost(fit.loss)).collect()
    }

    pub fn routes<'g>(&self, recording: &Recording, gates: &'g [Decision]) -> Routes<'g> {
        let params = self.params.iter().map(|&(_, node)| node);
        Routes::to_nodes(recording, gates, params, recording.end())
    }
}
