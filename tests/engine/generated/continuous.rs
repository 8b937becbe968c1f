//! The distribution of a graph's one continuous draw: a family under a chain of transforms.

use proptest::prelude::*;
use stochgrad::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Family {
    #[default]
    Normal,
    Logistic,
    LogNormal,
    Gamma,
    Beta,
}

#[derive(Clone, Copy, Debug)]
enum Argument {
    Literal,
    /// A literal too, since no other scale may be negative.
    Negative,
    Input,
    Param,
    /// What the graph computed before, which may hold earlier draws.
    Upstream,
}

#[derive(Clone, Copy, Debug)]
enum Transform {
    Exp,
    Sigmoid,
    Tanh,
    Affine { shift: Argument, scale: Argument },
}

/// By default, a plain normal.
#[derive(Clone, Debug, Default)]
pub struct Continuous {
    family: Family,
    chain: Vec<Transform>,
}

pub fn chains() -> impl Strategy<Value = Continuous> {
    use proptest::sample::select;
    use {Argument::*, Family::*, Transform::*};
    let argument = || select(vec![Literal, Negative, Input, Param, Upstream]);
    let affine = (argument(), argument()).prop_map(|(shift, scale)| Affine { shift, scale });
    let transform = prop_oneof![select(vec![Exp, Sigmoid, Tanh]), affine];
    let family = select(vec![Normal, Normal, Logistic, LogNormal, Gamma, Beta]);
    (family, prop::collection::vec(transform, 1..=4)).prop_map(|(family, mut chain)| {
        // A chain has room for two affine maps, and `exp` of a heavier tail than a normal's may have no mean.
        let (mut affines, mut is_light) = (0, matches!(family, Normal | Beta));
        for transform in &mut chain {
            match transform {
                Affine { .. } if affines < 2 => affines += 1,
                Exp if is_light => is_light = false,
                Sigmoid => is_light = true,
                _ => (*transform, is_light) = (Tanh, true),
            }
        }
        Continuous { family, chain }
    })
}

/// What the distribution is made of.
#[derive(Clone, Copy)]
pub struct Sources<'t, T: Float> {
    pub t: &'t Tape<T>,
    pub params: [Var<'t, T>; 2],
    /// A scalar that depends on the parameters and on the graph so far.
    pub location: Var<'t, T>,
    /// A scalar between -1 and 1, from the graph so far.
    pub upstream: Var<'t, T>,
}

impl<'t, T: Float> Sources<'t, T> {
    fn argument(&self, argument: Argument) -> Var<'t, T> {
        match argument {
            Argument::Literal => self.t.constant(0.7),
            Argument::Negative => self.t.constant(-0.6),
            Argument::Input => self.t.input("argument", 0.8),
            Argument::Param => self.params[0],
            Argument::Upstream => 0.6 + 0.3 * self.upstream,
        }
    }
}

impl Continuous {
    pub fn is_transformed(&self) -> bool {
        !self.chain.is_empty()
    }

    /// The family, before any transform.
    pub fn base<'t, T: Float>(&self, from: &Sources<'t, T>) -> Dist<'t, T> {
        let (p, scale) = (from.location, 0.5 + 0.5 * from.params[1].sigmoid());
        match self.family {
            Family::Normal => Normal::new(p, scale),
            Family::Logistic => Logistic::new(p, 0.3 * scale),
            Family::LogNormal => LogNormal::new(0.3 * p, 0.5 * scale),
            Family::Gamma => Gamma::new(5.0 + p.sin(), 8.0 * scale),
            Family::Beta => Beta::new(5.0 + p.sin(), 8.0 * scale),
        }
    }

    pub fn dist<'t, T: Float>(&self, from: &Sources<'t, T>) -> Dist<'t, T> {
        self.chain.iter().fold(self.base(from), |dist, transform| match *transform {
            Transform::Exp => dist.exp(),
            Transform::Sigmoid => dist.sigmoid(),
            Transform::Tanh => dist.tanh(),
            Transform::Affine { shift, scale } => {
                dist.affine(from.argument(shift), from.argument(scale))
            }
        })
    }

    /// The draw and its log-density by the change of variables, given the draw `u` of the base.
    pub fn by_hand<'t, T: Float>(&self, from: &Sources<'t, T>, u: Var<'t, T>) -> [Var<'t, T>; 2] {
        self.chain.iter().fold([u, self.base(from).log_prob(u)], |[u, log_prob], transform| {
            let (x, slope) = match *transform {
                Transform::Exp => (u.exp(), u.exp()),
                Transform::Sigmoid => (u.sigmoid(), u.sigmoid() * (-u).sigmoid()),
                Transform::Tanh => (u.tanh(), 4.0 / (u.exp() + (-u).exp()).square()),
                Transform::Affine { shift, scale } => {
                    let scale = from.argument(scale);
                    (from.argument(shift) + scale * u, scale.abs())
                }
            };
            [x, log_prob - slope.ln()]
        })
    }
}
