//! Gathers like things into blocks, of which there are boundedly many.

use std::collections::HashMap;

use stochgrad::inspect::{FlowNode, SiteExplanation};

use crate::text::{ShortLine, stem};

/// What a block's members have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Param,
    Input,
    Site { open: bool, biased: bool },
    Jump,
    Stop,
    Read,
    Cost,
}

impl Role {
    /// How many blocks it gets before the rest share one. With those, all roles make 42 blocks,
    /// so a set of blocks fits a `u64`.
    fn allowance(self) -> usize {
        match self {
            Self::Param => 6,
            Self::Site { biased: false, .. } => 5,
            Self::Cost => 4,
            _ => 2,
        }
    }

    /// Whether a gradient that arrives here goes no further along the path.
    pub fn ends_path(self) -> bool {
        matches!(self, Self::Site { open: false, .. } | Self::Jump | Self::Stop)
    }
}

#[derive(Debug)]
pub(super) struct Block<'g> {
    pub role: Role,
    pub name: String,
    pub count: usize,
    /// The first member's line and site.
    pub line: ShortLine,
    pub site: Option<&'g SiteExplanation>,
    /// The members' shape, if they have the same.
    pub shape: Option<&'g [usize]>,
    /// The norms over all members.
    pub pathwise: f64,
    pub score: f64,
    pub boundary: f64,
    /// Whether a member is a jump with a boundary term.
    pub has_boundary_term: bool,
    /// Whether it holds unlike things, for want of room.
    pub overflow: bool,
    first_name: &'g str,
    stem: String,
    one_stem: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Stem(String),
    Line(ShortLine),
    Overflow,
}

/// Sites fold only if they have one distribution, estimator and reason.
type Treatment<'g> = Option<[&'g str; 3]>;

#[derive(Default)]
pub(super) struct Blocks<'g> {
    pub list: Vec<Block<'g>>,
    index: HashMap<(Role, Treatment<'g>, Key), usize>,
}

impl<'g> Blocks<'g> {
    /// Puts a member into its block, and returns that block's index.
    pub fn join(
        &mut self,
        role: Role,
        name: &'g str,
        node: &'g FlowNode,
        site: Option<&'g SiteExplanation>,
    ) -> usize {
        let (stem, line) = (stem(name), ShortLine::of(node.line()));
        let treatment = site.map(|site| [site.distribution(), site.estimator(), site.reason()]);
        let keys = match role {
            Role::Param | Role::Input => vec![Key::Stem(stem.clone())],
            Role::Site { .. } => vec![Key::Stem(stem.clone()), Key::Line(line)],
            _ => vec![Key::Line(line)],
        };
        let keys = keys.into_iter().map(|key| (role, treatment, key));
        let known = keys.clone().find_map(|key| self.index.get(&key).copied());
        let id = known.unwrap_or_else(|| {
            let fresh = self.list.len();
            let overflow = self.list.iter().filter(|b| b.role == role).count() >= role.allowance();
            let id = match overflow {
                true => *self.index.entry((role, None, Key::Overflow)).or_insert(fresh),
                false => fresh,
            };
            if id == fresh {
                self.list.push(Block {
                    role,
                    name: name.to_owned(),
                    count: 0,
                    line,
                    site,
                    shape: Some(node.shape()),
                    pathwise: 0.0,
                    score: 0.0,
                    boundary: 0.0,
                    has_boundary_term: false,
                    overflow: false,
                    first_name: name,
                    stem: stem.clone(),
                    one_stem: true,
                });
            }
            self.list[id].overflow |= id != fresh;
            id
        });
        for key in keys {
            self.index.entry(key).or_insert(id);
        }
        self.list[id].absorb(name, &stem, node);
        id
    }
}

impl Block<'_> {
    fn absorb(&mut self, name: &str, stem: &str, node: &FlowNode) {
        self.count += 1;
        let [pathwise, score] = node.norms();
        self.pathwise = self.pathwise.hypot(pathwise);
        self.score = self.score.hypot(score);
        self.boundary = self.boundary.hypot(node.boundary_norm());
        self.has_boundary_term |= node.has_boundary_term();
        self.shape = self.shape.filter(|&shape| shape == node.shape());
        self.one_stem &= stem == self.stem;
        if !self.one_stem {
            self.name = format!("{}, …", self.first_name);
        } else if name != self.first_name {
            self.name.clone_from(&self.stem);
        }
    }
}
