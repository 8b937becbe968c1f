//! The names of parameters, inputs and sites, kept across resets so that a step allocates none.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Key, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NameId(u32);

#[derive(Clone)]
pub(crate) struct Name {
    pub text: Arc<str>,
    pub key: Key,
    /// How many sites of this name the replicate has drawn.
    pub draws: u32,
    pub param: Option<NodeId>,
}

#[derive(Clone, Default)]
pub(crate) struct Names {
    ids: FxHashMap<Arc<str>, NameId>,
    names: Vec<Name>,
    /// The place of the name that was asked for last.
    last: u32,
}

impl Names {
    #[inline]
    pub fn intern(&mut self, text: &str) -> NameId {
        // A loop draws under one name again and again, and need not hash it.
        let last = self.names.get(self.last as usize);
        if !last.is_some_and(|last| last.text.bytes().eq(text.bytes())) {
            self.last = self.find_or_add(text).0;
        }
        NameId(self.last)
    }

    pub fn find(&self, text: &str) -> Option<&Name> {
        self.ids.get(text).map(|&id| &self[id])
    }

    fn find_or_add(&mut self, text: &str) -> NameId {
        if let Some(&id) = self.ids.get(text) {
            return id;
        }
        let id = NameId(self.names.len() as u32);
        let text = Arc::<str>::from(text);
        self.names.push(Name {
            key: Key::of_name(&text),
            text: text.clone(),
            draws: 0,
            param: None,
        });
        self.ids.insert(text, id);
        id
    }

    /// Readies the names for the next replicate, after one that recorded `nodes` nodes.
    pub fn reset(&mut self, nodes: usize) {
        // A model that invents new names at each step must not grow without bound.
        if self.names.len() > 2 * nodes + 64 {
            self.ids.clear();
            self.names.clear();
        }
        for name in &mut self.names {
            (name.draws, name.param) = (0, None);
        }
    }
}

impl Index<NameId> for Names {
    type Output = Name;
    #[inline]
    fn index(&self, id: NameId) -> &Name {
        &self.names[id.0 as usize]
    }
}

impl IndexMut<NameId> for Names {
    #[inline]
    fn index_mut(&mut self, id: NameId) -> &mut Name {
        &mut self.names[id.0 as usize]
    }
}
