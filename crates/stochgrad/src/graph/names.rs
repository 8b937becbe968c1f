//! The names of parameters, inputs and sites, kept across resets so that a step allocates none.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Key, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NameId(pub(super) u32);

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
    #[inline(always)]
    pub fn intern(&mut self, text: &str) -> NameId {
        // A loop draws under one name again and again, and need not hash it.
        let last = self.names.get(self.last as usize);
        if !last.is_some_and(|last| last.text.bytes().eq(text.bytes())) {
            self.last = self.find_or_add(text).0;
        }
        NameId(self.last)
    }

    /// The name of one more draw, and how many came before it.
    #[inline(always)]
    pub fn count_draw(&mut self, text: &str) -> (NameId, u32) {
        let id = self.intern(text);
        self[id].draws += 1;
        (id, self[id].draws - 1)
    }

    pub fn find(&self, text: &str) -> Option<&Name> {
        self.ids.get(text).map(|&id| &self[id])
    }

    #[inline(never)]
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

    /// Between replicates, so that a model that invents new names at each step does not grow for good.
    pub fn forget_if_more_than(&mut self, most: usize) {
        if self.names.len() > most {
            self.ids.clear();
            self.names.clear();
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
