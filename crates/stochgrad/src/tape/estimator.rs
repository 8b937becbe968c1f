//! The trait for adding an estimator.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::sync::Arc;

use stochgrad_tensor::Result;

use super::{Core, Draw, Shared, Var};
use crate::graph::{Additions, AxisMap, Credit, NodeId, Resolution, SiteId};

pub(crate) type SharedEstimator = Shared<dyn Estimator>;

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
        Err(stochgrad_tensor::Error::new(stochgrad_tensor::ErrorKind::Unsupported, message))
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
        write!(f, "`{}`", self.core.recording().site_name(self.id))
    }
}

/// What all the estimators of one lowering share.
pub(crate) struct Stage<'a> {
    pub resolution: &'a Resolution,
    pub credit: &'a Credit,
    pub additions: RefCell<Additions>,
    pub averagings: RefCell<Vec<Averaging>>,
    /// By node: the nodes that take it as an input, its terms and its checks.
    pub users: OnceCell<Vec<Users>>,
}

#[derive(Clone, Default)]
pub(crate) struct Users {
    pub nodes: smallvec::SmallVec<[NodeId; 4]>,
    pub terms: smallvec::SmallVec<[u32; 4]>,
    pub checks: smallvec::SmallVec<[u32; 4]>,
}

/// A request to move `weight` of a term's own gradient from the real draw to a re-run.
pub(crate) struct Averaging {
    pub site: SiteId,
    pub term: usize,
    pub map: AxisMap,
    pub rerun: NodeId,
    pub weight: NodeId,
}
