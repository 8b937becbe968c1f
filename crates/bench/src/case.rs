//! The workloads, their sizes, and who runs them.

use std::fmt;
use std::str::FromStr;

/// What is timed. Each says what a unit of work is, and what [`Case::size`] means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Workload {
    /// An Adam step of a VAE, on a batch of `size`.
    Vae,
    /// The same, on one batch of binarized MNIST after another.
    VaeMnist,
    /// An Adam step on the importance-weighted bound of 50 draws, on a batch of `size`.
    Iwae,
    /// An Adam step of a sigmoid belief net by leave-one-out over 4 draws, on a batch of `size`.
    Sbn,
    /// An Adam step of a convolutional VAE, on a batch of `size`.
    Conv,
    /// One gradient of a chain of `size` Normal draws.
    Chain,
    /// The same, as one of many replicates.
    ChainMany,
    /// One score gradient of a loop that runs until a coin of odds `size e²` fails.
    Walk,
    /// One of `size` Gamma draws, with its implicit gradient.
    Gamma,
    /// The evidence of a Gaussian process on `size` points, and its gradient.
    Gp,
    /// The evidence of a hidden Markov model over `size` steps, and its gradient.
    Hmm,
    /// [`Classes`](Self::Classes), at the size of a particle filter.
    Resample,
    /// One gradient of a chain of `size` coins, each with a cost.
    ScoreChain,
    /// `size` Hessian-vector products of a network, on one tape.
    HessianVector,
    /// One gradient of a cost that takes each of a vector's `size` elements by its index.
    Indexing,
    /// One score gradient of `size` draws over `size` classes.
    Classes,
    /// One gradient of a chain of `size` coins, each with a learned baseline of its own.
    LearnedBaselines,
    /// The same chain, with baselines from a second chain that is drawn after it.
    LateBaselines,
    /// One gradient of an (s, S) policy over `size` periods, with its boundary terms.
    Reorder,
    /// The same over 20 periods, for a batch of `size`.
    ReorderRows,
}

impl Workload {
    /// Those that the peers run too.
    pub const SHARED: [Self; 12] = [
        Self::Vae,
        Self::VaeMnist,
        Self::Iwae,
        Self::Sbn,
        Self::Conv,
        Self::Chain,
        Self::ChainMany,
        Self::Walk,
        Self::Gamma,
        Self::Gp,
        Self::Hmm,
        Self::Resample,
    ];

    /// Those that a careless engine makes quadratic.
    pub const GROWTH: [Self; 8] = [
        Self::ScoreChain,
        Self::HessianVector,
        Self::Indexing,
        Self::Classes,
        Self::LearnedBaselines,
        Self::LateBaselines,
        Self::Reorder,
        Self::ReorderRows,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Vae => "vae",
            Self::VaeMnist => "vae-mnist",
            Self::Iwae => "iwae",
            Self::Sbn => "sbn",
            Self::Conv => "conv",
            Self::Chain => "chain",
            Self::ChainMany => "chain-many",
            Self::Walk => "walk",
            Self::Gamma => "gamma",
            Self::Gp => "gp",
            Self::Hmm => "hmm",
            Self::Resample => "resample",
            Self::ScoreChain => "score-chain",
            Self::HessianVector => "hessian-vector",
            Self::Indexing => "indexing",
            Self::Classes => "classes",
            Self::LearnedBaselines => "learned-baselines",
            Self::LateBaselines => "late-baselines",
            Self::Reorder => "reorder",
            Self::ReorderRows => "reorder-rows",
        }
    }

    /// The workload at its standard size.
    pub fn standard(self) -> Case {
        let (size, hidden) = match self {
            Self::Vae | Self::VaeMnist => (128, 400),
            Self::Iwae => (20, 200),
            Self::Sbn => (100, 200),
            Self::Conv => (128, 32),
            Self::Chain | Self::ChainMany | Self::Hmm => (100, 0),
            Self::Walk => (1, 0),
            Self::Gamma => (100_000, 0),
            Self::Gp => (400, 0),
            Self::Resample => (4096, 0),
            Self::ScoreChain => (10_000, 0),
            Self::HessianVector => (20, 0),
            Self::Indexing => (1000, 0),
            Self::Classes | Self::LearnedBaselines | Self::LateBaselines => (400, 0),
            Self::Reorder | Self::ReorderRows => (500, 0),
        };
        Case { workload: self, size, hidden }
    }

    /// Whether it trains networks, in `f32`. The others take gradients, in `f64`.
    pub fn trains(self) -> bool {
        matches!(self, Self::Vae | Self::VaeMnist | Self::Iwae | Self::Sbn | Self::Conv)
    }

    /// Whether the release can run it.
    pub fn is_released(self) -> bool {
        !matches!(self, Self::Conv | Self::Gp | Self::Hmm)
    }

    /// The ways in which stochgrad runs it.
    pub fn forms(self) -> &'static [Form] {
        match self {
            _ if self.trains() => &[Form::Eager, Form::Planned],
            Self::Chain | Self::Gp | Self::Hmm | Self::Resample | Self::Indexing => {
                &[Form::Eager, Form::Planned]
            }
            Self::ChainMany => &[Form::Planned],
            _ => &[Form::Eager],
        }
    }
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let all = || Self::SHARED.into_iter().chain(Self::GROWTH);
        all().find(|workload| workload.name() == name).ok_or_else(|| {
            let names: Vec<_> = all().map(Self::name).collect();
            format!("no workload `{name}`; expected one of {}", names.join(", "))
        })
    }
}

/// A workload at one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub workload: Workload,
    pub size: usize,
    /// The width of the hidden layers, or the channels of the first convolution, if there are any.
    pub hidden: usize,
}

impl Case {
    pub fn tenfold(self) -> Self {
        Self { size: 10 * self.size, ..self }
    }

    /// How many chains `chain-many` runs in a step.
    pub fn replicates(self) -> u64 {
        10_000 * (1000 / self.size as u64).max(1)
    }

    /// Its name in a table, with the sizes that are not standard.
    pub fn label(self) -> String {
        let (standard, mut label) =
            (self.workload.standard(), format!("`{}`", self.workload.name()));
        if self.size != standard.size {
            let what = if self.workload.trains() { "batch" } else { "size" };
            label += &format!(", {what} {}", self.size);
        }
        if self.hidden != standard.hidden {
            label += &format!(", width {}", self.hidden);
        }
        label
    }
}

/// As a request spells it.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.workload.name(), self.size, self.hidden)
    }
}

/// How stochgrad runs a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Eager,
    Planned,
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Eager => "eager",
            Self::Planned => "planned",
        }
    }
}

impl FromStr for Form {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let form = [Self::Eager, Self::Planned].into_iter().find(|form| form.name() == name);
        form.ok_or_else(|| format!("no form `{name}`; expected eager or planned"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Torch,
    Jax,
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Torch => "PyTorch",
            Self::Jax => "JAX",
        }
    }
}

/// What this checkout is timed against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    Release,
    Peer(Peer),
}

impl Rival {
    pub const ALL: [Self; 3] = [Self::Release, Self::Peer(Peer::Torch), Self::Peer(Peer::Jax)];

    pub fn name(self) -> &'static str {
        match self {
            Self::Release => "Release",
            Self::Peer(peer) => peer.name(),
        }
    }
}

impl FromStr for Rival {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let rival = Self::ALL.into_iter().find(|rival| rival.name().eq_ignore_ascii_case(name));
        rival.ok_or_else(|| format!("no side `{name}`; expected release, pytorch or jax"))
    }
}
