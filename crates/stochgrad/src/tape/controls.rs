//! Changes to a model that are made from outside it, by site name.

use std::collections::BTreeMap;
use std::fmt;

use stochgrad_tensor::{IntoTensor, Tensor};

use super::{Chosen, Estimator};

/// What a study changes about a model without touching its code. See [`Tape::set_controls`]. A site
/// that a run does not draw is named in [`Gradients::notes`](crate::Gradients::notes).
///
/// ```
/// use stochgrad::prelude::*;
///
/// let mut t = Tape::new(0);
/// t.set_controls(Controls::new().estimator("z", Score).fix("z", 2.0));
/// let z = t.sample("z", Normal::new(t.param("mu", 0.5), 1.0));
/// t.cost(z.square());
/// assert_eq!(t.backward()?["mu"].item()?, 6.0); // z² (z - mu)
/// # Ok::<(), Error>(())
/// ```
///
/// [`Tape::set_controls`]: crate::Tape::set_controls
#[derive(Clone)]
pub struct Controls {
    sites: BTreeMap<String, SiteControls>,
    everywhere: Option<Chosen>,
    most_nodes: u32,
    pub(crate) is_backprop: bool,
    pub(crate) is_unrelaxed: bool,
}

#[derive(Clone, Default)]
pub(crate) struct SiteControls {
    estimator: Option<Chosen>,
    /// By occurrence, with `None` for all the others.
    fixed: BTreeMap<Option<usize>, Tensor>,
    pub total_credit: bool,
    pub forced: bool,
}

impl SiteControls {
    pub fn fixed(&self, occurrence: usize) -> Option<&Tensor> {
        self.fixed.get(&Some(occurrence)).or_else(|| self.fixed.get(&None))
    }

    /// The latest occurrence that is fixed by its number.
    pub fn last_fixed(&self) -> Option<usize> {
        *self.fixed.last_key_value()?.0
    }
}

impl Controls {
    /// No changes.
    pub fn new() -> Self {
        Self {
            sites: BTreeMap::new(),
            everywhere: None,
            most_nodes: 50_000_000,
            is_backprop: false,
            is_unrelaxed: false,
        }
    }

    /// Uses `estimator` at every site of this name, whatever the model chose.
    #[must_use]
    pub fn estimator(self, site: &str, estimator: impl Estimator) -> Self {
        self.change(site, |site| site.estimator = Some(Chosen::new(estimator)))
    }

    /// Uses `estimator` at every site that [`Self::estimator`] does not name.
    #[must_use]
    pub fn estimator_everywhere(self, estimator: impl Estimator) -> Self {
        Self { everywhere: Some(Chosen::new(estimator)), ..self }
    }

    /// Makes every draw of this name come out as `value`, broadcast to the site's shape. The
    /// estimate is then the one that this draw would have given.
    #[must_use]
    pub fn fix(self, site: &str, value: impl IntoTensor<f64>) -> Self {
        self.change(site, |site| _ = site.fixed.insert(None, value.into_tensor()))
    }

    /// Fixes one draw of this name, counting from 0.
    #[must_use]
    pub fn fix_at(self, site: &str, occurrence: usize, value: impl IntoTensor<f64>) -> Self {
        self.change(site, |site| _ = site.fixed.insert(Some(occurrence), value.into_tensor()))
    }

    /// Multiplies this site's score by the total of all costs, as plain REINFORCE does. It stays
    /// unbiased, and shows what credit assignment saves.
    #[must_use]
    pub fn total_credit(self, site: &str) -> Self {
        self.change(site, |site| site.total_credit = true)
    }

    /// Opens this site's gate even where its path meets a jump, to show the wrong answer that
    /// results. **Biased**, and labelled so.
    #[must_use]
    pub fn force_pathwise(self, site: &str) -> Self {
        self.change(site, |site| site.forced = true)
    }

    /// Does as PyTorch does, for ports and for study. It takes every path that exists, gives jumps a
    /// slope of 0, and adds no score, boundary term or other correction. **Biased**: each thing that it
    /// lets through is labelled.
    #[must_use]
    pub fn plain_backprop(self) -> Self {
        Self { is_backprop: true, ..self }
    }

    /// Gives the model true draws wherever its estimator would relax them, by using `Score` there. The
    /// costs are then those of the model that such an estimator stands in for.
    #[must_use]
    pub fn unrelaxed(self) -> Self {
        Self { is_unrelaxed: true, ..self }
    }

    /// Fails the tape once it holds more than `nodes` nodes, which stops a model that never ends. The
    /// default is 50 million.
    #[must_use]
    pub fn node_limit(self, nodes: usize) -> Self {
        Self { most_nodes: nodes.min(1 << 31) as u32, ..self }
    }

    /// The names of the sites that these controls change.
    pub fn sites(&self) -> impl Iterator<Item = &str> {
        self.sites.keys().map(String::as_str)
    }

    fn change(mut self, site: &str, change: impl FnOnce(&mut SiteControls)) -> Self {
        change(self.sites.entry(site.to_owned()).or_default());
        self
    }

    /// Whether they leave every site as the model wrote it.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.sites.is_empty()
            && self.everywhere.is_none()
            && !(self.is_backprop | self.is_unrelaxed)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &SiteControls)> {
        self.sites.iter().map(|(name, site)| (name.as_str(), site))
    }

    #[inline]
    pub(crate) fn site(&self, name: &str) -> Option<&SiteControls> {
        self.sites.get(name)
    }

    #[inline]
    pub(crate) fn estimator_for<'a>(
        &'a self,
        site: Option<&'a SiteControls>,
    ) -> Option<&'a Chosen> {
        site.and_then(|site| site.estimator.as_ref()).or(self.everywhere.as_ref())
    }

    #[inline]
    pub(crate) fn most_nodes(&self) -> u32 {
        self.most_nodes
    }
}

impl Default for Controls {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Controls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controls").field("sites", &self.sites.keys()).finish_non_exhaustive()
    }
}
