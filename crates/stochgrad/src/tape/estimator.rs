//! The trait for adding an estimator.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::{Core, Draw, Var};
use crate::graph::{Additions, AxisMap, Credit, DomainCheck, NodeId, Resolution, Shared, SiteId};

/// A way to estimate how the expected cost moves with one site's distribution.
///
/// The engine differentiates the costs with each gate open or closed as [`Self::gate`] says, and then
/// adds the gradient of each site's [`Self::correction`].
pub trait Estimator: Send + Sync + 'static {
    /// Its name in errors and reports, with its settings.
    fn name(&self) -> String;

    /// What becomes of the site's gate.
    fn gate(&self) -> Gate;

    /// Whether it is unbiased, and up to which order.
    fn bias(&self) -> Bias;

    /// For [`Gate::Relaxed`]: the value that the model gets in place of the draw, and its path. It is
    /// called as the site is drawn, when no cost is known yet.
    fn relax<'t>(&self, site: &Site<'_, 't>) -> Result<Draw<'t>> {
        let message =
            format!("{} has no `Estimator::relax`; expected one at site {site:?}", self.name());
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// What to subtract from the cost in the engine's score term. It must not depend on the draw.
    fn baseline<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let _ = site;
        Ok(None)
    }

    /// A `Var` whose gradient, summed over its elements, is added to the estimate. Its value is
    /// ignored. Hold its weights still with [`Var::stop_gradient`], which cuts nothing here. A
    /// correction serves the first order alone.
    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let _ = site;
        Ok(None)
    }

    /// Whether it has neither a baseline nor a correction, so that the engine need not ask.
    #[doc(hidden)]
    fn is_plain(&self) -> bool {
        false
    }
}

/// Lets a program choose its estimator at run time.
impl Estimator for Arc<dyn Estimator> {
    fn name(&self) -> String {
        (**self).name()
    }

    fn gate(&self) -> Gate {
        (**self).gate()
    }

    fn bias(&self) -> Bias {
        (**self).bias()
    }

    fn relax<'t>(&self, site: &Site<'_, 't>) -> Result<Draw<'t>> {
        (**self).relax(site)
    }

    fn baseline<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        (**self).baseline(site)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        (**self).correction(site)
    }

    fn is_plain(&self) -> bool {
        (**self).is_plain()
    }
}

/// [`Pathwise`](crate::estimator::Pathwise) where that is unbiased, and [`Score`](crate::estimator::Score) elsewhere.
/// Unbiased at every order.
///
/// It decides when a gradient is asked for, from what lies downstream of the site; the first row that
/// fits holds. [`Tape::explain`](crate::Tape::explain) gives its reason.
///
/// | The site | becomes |
/// |---|---|
/// | has no reparameterization | score |
/// | moves with a parameter, and has a live path to a read | an error: choose `Score`, or `peek` |
/// | has a live path to a jump | score, or [`Boundary`](crate::estimator::Boundary) if its support moves |
/// | has a live path to a `stop_gradient` that a cost depends on | an error: choose |
/// | has a read that depends on it | score |
/// | is a mixture whose weights get a gradient | score, unless an earlier site needs its path |
/// | otherwise | pathwise |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Auto;

impl Estimator for Auto {
    fn name(&self) -> String {
        "Auto".into()
    }

    fn gate(&self) -> Gate {
        Gate::Auto
    }

    fn bias(&self) -> Bias {
        Bias::None
    }

    fn is_plain(&self) -> bool {
        true
    }
}

/// A site's estimator, with its answers to the questions that every site asks.
#[derive(Clone)]
pub(crate) struct Chosen {
    pub rule: Shared<dyn Estimator>,
    pub gate: Gate,
    pub is_plain: bool,
    pub is_biased: bool,
    /// Of the derivatives that it serves.
    pub highest_order: u32,
}

impl Chosen {
    pub const AUTO: &Self = &Self {
        rule: Shared::Static(&Auto),
        gate: Gate::Auto,
        is_plain: true,
        is_biased: false,
        highest_order: u32::MAX,
    };

    /// `Auto`, where it has chosen the score.
    pub const SCORE: &Self = &Self {
        rule: Shared::Static(&Auto),
        gate: Gate::Score,
        is_plain: true,
        is_biased: false,
        highest_order: u32::MAX,
    };

    #[inline]
    pub fn new(estimator: impl Estimator) -> Self {
        let (gate, is_plain, bias) = (estimator.gate(), estimator.is_plain(), estimator.bias());
        let highest_order = match bias {
            Bias::None => u32::MAX,
            Bias::NoneToOrder(order) => order.try_into().unwrap_or(u32::MAX),
            Bias::Biased => 1,
        };
        let rule: Shared<dyn Estimator> = Shared::new(Box::new(estimator));
        Self { rule, gate, is_plain, is_biased: bias == Bias::Biased, highest_order }
    }

    pub fn name(&self) -> String {
        self.rule.name()
    }
}

/// What an estimator asks of its site's gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gate {
    /// Open where that is unbiased, and otherwise as [`Gate::Score`].
    Auto,
    /// Open: the gradient runs down the draw's path. An error where that would be biased.
    Pathwise,
    /// Closed, and the engine adds the score term.
    Score,
    /// Closed, with no score term: the estimator's correction stands for the whole site.
    Closed,
    /// Open, on the path that [`Estimator::relax`] gives.
    Relaxed,
    /// Open, across jumps too, for which the engine adds boundary terms.
    Boundary,
}

/// What an estimator promises of its mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bias {
    /// Unbiased at every order.
    None,
    /// Unbiased for derivatives up to this order. A higher one is an error.
    NoneToOrder(usize),
    /// Biased, and labelled so wherever it is used. It serves the first order alone.
    Biased,
}

/// One site, as its estimator sees it.
pub struct Site<'a, 't> {
    pub(crate) core: &'t Core,
    pub(crate) id: SiteId,
    /// The distribution's parameters, then those of its transforms.
    pub(crate) parameters: &'a [Var<'t>],
    pub(crate) draw: Var<'t>,
    /// How many draws of its own the estimator has made.
    pub(crate) draws: Cell<usize>,
    /// The sum of the terms that are credited to each element.
    pub(crate) credited: Option<Var<'t>>,
    /// Absent while the site is being drawn.
    pub(crate) stage: Option<&'a Stage<'a>>,
    /// The nodes that depend on the gate, in tape order.
    pub(crate) downstream: OnceCell<Vec<NodeId>>,
}

impl<'a, 't> Site<'a, 't> {
    pub(crate) fn new(id: SiteId, parameters: &'a [Var<'t>], draw: Var<'t>) -> Self {
        let (core, draws, downstream) = (draw.core, Cell::new(0), OnceCell::new());
        Self { core, id, parameters, draw, draws, credited: None, stage: None, downstream }
    }
}

impl fmt::Debug for Site<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.core.recording().model().site_name(self.id))
    }
}

/// What all the estimators of one lowering share.
pub(crate) struct Stage<'a> {
    pub resolution: &'a Resolution,
    pub credit: &'a Credit,
    pub additions: RefCell<Additions>,
    pub averagings: RefCell<Vec<Averaging>>,
    pub users: OnceCell<Users>,
    /// The sum, over the sites that have asked so far, of the size of one re-run.
    pub rerun_sizes: Cell<usize>,
}

pub(crate) struct Users {
    /// By node.
    pub of: Vec<Uses>,
    pub checks: Vec<DomainCheck>,
}

/// The nodes that take one node as an input, and the places of its terms and its checks.
#[derive(Clone, Default)]
pub(crate) struct Uses {
    pub nodes: SmallVec<[NodeId; 4]>,
    pub terms: SmallVec<[u32; 4]>,
    pub checks: SmallVec<[u32; 4]>,
}

/// A request to move `weight` of a term's own gradient from the real draw to a re-run.
pub(crate) struct Averaging {
    pub site: SiteId,
    pub term: usize,
    pub map: AxisMap,
    pub rerun: NodeId,
    pub weight: NodeId,
}
