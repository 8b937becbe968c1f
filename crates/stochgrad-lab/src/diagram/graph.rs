//! What a diagram is drawn from: a lowered tape as plain data. Every index must be in range.

#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    /// In tape order.
    pub nodes: Vec<Node>,
    pub sites: Vec<Site>,
    pub costs: Vec<Cost>,
    /// In the order they were made.
    pub reads: Vec<Read>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub kind: Kind,
    pub line: Line,
    pub shape: Vec<usize>,
    /// Earlier nodes. Those of a site are its distribution's parameters.
    pub inputs: Vec<(usize, Edge)>,
    /// The norm of the adjoint that came from the costs directly.
    pub pathwise: f64,
    /// The norm of the adjoint that came from score terms and estimators' corrections.
    pub score: f64,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Param { name: String },
    Input { name: String },
    Constant,
    Op { name: &'static str },
    Site { index: usize },
}

/// What becomes of a derivative between a node and one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edge {
    Smooth,
    Kink,
    Jump,
    Stop,
}

/// A place in the user's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Line {
    pub file: &'static str,
    pub number: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub name: String,
    pub distribution: String,
    pub estimator: String,
    /// Why it has this estimator.
    pub reason: String,
    pub open: bool,
    pub biased: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub node: usize,
    pub line: Line,
    pub reads_before: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Read {
    pub node: usize,
    pub line: Line,
}

impl Edge {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Smooth | Self::Kink)
    }
}

impl std::fmt::Display for Line {
    /// Without the folders, for which a picture has no room.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = self.file.rsplit(['/', '\\']).next().unwrap_or_default();
        write!(f, "{name}:{}", self.number)
    }
}
