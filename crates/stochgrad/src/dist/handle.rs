//! A distribution as users hold it.

use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::Instance;
use super::inner::{Inner, Wrapper};
use crate::graph::{Line, NodeId, Shared};
use crate::tape::{
    Chosen, Core, Distribution, Family, Link, Operand, ScalarForm, ScalarRequest, Transforms, Var,
};

const MOST_PARAMETERS: usize = 8;
const MOST_IID_AXES: usize = 4;
const MOST_STEPS: usize = 5;

/// A family with its parameters: what `Normal::new` and its like return. It is a cheap `Copy` value.
///
/// Parameters are numbers or `Var`s, and broadcast together to the *batch shape*, along which draws
/// are independent. They are checked where the distribution is used, and blamed on the line that made
/// it.
pub struct Dist<'t, T = f64>(pub(super) Recipe<'t>, PhantomData<T>);

/// A [`Dist`] without its precision in the type.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'t> {
    rule: RuleRef<'t>,
    steps: [Option<Step>; MOST_STEPS],
    /// Set while the family has such a form, and nothing has been added to it.
    scalar: Option<&'static ScalarForm>,
    /// The family's, and then those of each step.
    parameters: [Operand<'t>; MOST_PARAMETERS],
    /// The outermost first.
    iid: [u32; MOST_IID_AXES],
    parameter_count: u8,
    iid_count: u8,
    overfull: bool,
    location: &'static Location<'static>,
}

/// What has been done to a family. It is one byte, which keeps a `Dist` small.
#[derive(Clone, Copy)]
enum Step {
    Affine,
    Exp,
    Sigmoid,
    Tanh,
    /// The innermost `iid` axis that is left belongs to what the next wrapper holds.
    Iid,
    Wrap(Wrapper),
}

const _: () = assert!(size_of::<Option<Step>>() == 1);

#[derive(Clone, Copy)]
enum RuleRef<'t> {
    Static(&'static dyn Distribution),
    Owned(&'t Arc<dyn Distribution>),
}

impl<T> Clone for Dist<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Dist<'_, T> {}

impl<'t, T> AsRef<Dist<'t, T>> for Dist<'t, T> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<'t, T> Dist<'t, T> {
    /// Joins a family of your own to its parameters: `Dist::new(&Rayleigh, &[scale.into()])`.
    #[inline(always)]
    #[track_caller]
    pub fn new(family: &'static dyn Distribution, parameters: &[Operand<'t, T>]) -> Self {
        Self::of(RuleRef::Static(family), None, parameters)
    }

    #[inline(always)]
    #[track_caller]
    fn of(
        rule: RuleRef<'t>,
        scalar: Option<&'static ScalarForm>,
        parameters: &[Operand<'t, T>],
    ) -> Self {
        let recipe = Recipe {
            rule,
            steps: [None; MOST_STEPS],
            scalar,
            parameters: from_fn(|i| parameters.get(i).map_or(0.0.into(), |given| given.typed())),
            iid: [0; MOST_IID_AXES],
            parameter_count: parameters.len().min(MOST_PARAMETERS) as u8,
            iid_count: 0,
            overfull: parameters.len() > MOST_PARAMETERS,
            location: Location::caller(),
        };
        Self(recipe, PhantomData)
    }

    /// [`new`](Self::new), for a family that owns data. A tape or a plan that needs it keeps a clone.
    #[track_caller]
    pub fn shared(family: &'t Arc<dyn Distribution>, parameters: &[Operand<'t, T>]) -> Self {
        Self::of(RuleRef::Owned(family), None, parameters)
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn scalar(form: &'static ScalarForm, parameters: &[Operand<'t, T>]) -> Self {
        Self::of(RuleRef::Static(form.family), Some(form), parameters)
    }

    /// The log of the density or mass at `x`, for each element of the batch.
    ///
    /// Outside the support a density gives `-inf`, and the edge counts as a jump unless `x` is known
    /// to lie inside. A value that a discrete distribution cannot take is an error. So are a value
    /// and parameters that broadcast to a shape that neither has.
    #[track_caller]
    pub fn log_prob(&self, x: Var<'t, T>) -> Var<'t, T> {
        let line = x.core.line();
        let result = self.0.log_prob(x.plain(), line);
        result.unwrap_or_else(|error| x.core.fail(error)).typed()
    }

    /// Independent copies, along new leading axes: a draw of `q.iid(&[5])` is five draws of `q`.
    #[must_use]
    pub fn iid(mut self, shape: &[usize]) -> Self {
        let recipe = &mut self.0;
        for &length in shape.iter().rev() {
            recipe.scalar = None;
            recipe.overfull |=
                usize::from(recipe.iid_count) == MOST_IID_AXES || u32::try_from(length).is_err();
            if !recipe.overfull {
                recipe.iid.rotate_right(1);
                (recipe.iid[0], recipe.iid_count) = (length as u32, recipe.iid_count + 1);
            }
        }
        self
    }

    /// The distribution of `shift + scale * x`. The scale is positive, or a number other than 0.
    #[must_use]
    pub fn affine(
        self,
        shift: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Self {
        self.then(Step::Affine, &[shift.into(), scale.into()])
    }

    /// The distribution of `exp(x)`.
    #[must_use]
    pub fn exp(self) -> Self {
        self.then(Step::Exp, &[])
    }

    /// The distribution of `sigmoid(x)`.
    #[must_use]
    pub fn sigmoid(self) -> Self {
        self.then(Step::Sigmoid, &[])
    }

    /// The distribution of `tanh(x)`. Its own draws keep a finite `log_prob` where they round to ±1.
    #[must_use]
    pub fn tanh(self) -> Self {
        self.then(Step::Tanh, &[])
    }

    /// The family that holds this one, and has these `parameters` besides.
    #[track_caller]
    pub(super) fn wrapped(mut self, wrapper: Wrapper, parameters: &[Operand<'t, T>]) -> Self {
        for _ in 0..self.0.outer_iid().len() {
            self = self.then(Step::Iid, &[]);
        }
        self.0.location = Location::caller();
        self.then(Step::Wrap(wrapper), parameters)
    }

    fn then(mut self, step: Step, parameters: &[Operand<'t, T>]) -> Self {
        let recipe = &mut self.0;
        let (steps, start) = (recipe.steps.iter().flatten(), usize::from(recipe.parameter_count));
        let is_transform = |step: &Step| !matches!(step, Step::Iid | Step::Wrap(_));
        let in_a_row =
            steps.clone().chain([&step]).rev().take_while(|step| is_transform(step)).count();
        let (place, end) = (steps.count(), start + parameters.len());
        recipe.overfull |=
            place == MOST_STEPS || in_a_row > Transforms::MOST || end > MOST_PARAMETERS;
        if !recipe.overfull {
            for (slot, given) in recipe.parameters[start..].iter_mut().zip(parameters) {
                *slot = given.typed();
            }
            (recipe.steps[place], recipe.parameter_count) = (Some(step), end as u8);
        }
        recipe.scalar = None;
        self
    }
}

impl<'t> Recipe<'t> {
    pub fn operands(&self) -> &[Operand<'t>] {
        &self.parameters[..self.parameter_count.into()]
    }

    #[inline]
    pub fn family(&self) -> Family {
        let rule = match self.rule {
            RuleRef::Static(rule) => Shared::Static(rule),
            RuleRef::Owned(rule) => Shared::Owned(rule.clone()),
        };
        let family = Family { rule, transforms: Transforms::default() };
        if self.steps[0].is_none() { family } else { self.after_steps(family) }
    }

    fn after_steps(&self, mut family: Family) -> Family {
        let (mut start, mut end) = (usize::from(self.iid_count), usize::from(self.iid_count));
        for step in self.steps.into_iter().flatten() {
            match step {
                Step::Affine => family.transforms.push(None),
                Step::Exp => family.transforms.push(Some(Link::Exp)),
                Step::Sigmoid => family.transforms.push(Some(Link::Sigmoid)),
                Step::Tanh => family.transforms.push(Some(Link::Tanh)),
                Step::Iid => start -= 1,
                Step::Wrap(wrapper) => {
                    let rule = wrapper.around(Inner::new(family, &self.iid[start..end]));
                    family =
                        Family { rule: Shared::Owned(rule), transforms: Transforms::default() };
                    end = start;
                }
            }
        }
        family
    }

    /// The line that the checks of its parameters blame.
    #[inline]
    fn line(&self, core: &Core) -> Line {
        core.scope().line.unwrap_or(self.location.into())
    }

    /// Puts the parameters on a tape, and checks them.
    pub fn instance<'c>(&self, core: &'c Core) -> Result<Instance<'c>> {
        self.instance_with(core, self.operands())
    }

    pub fn instance_with<'c>(
        &self,
        core: &'c Core,
        parameters: &[Operand<'_>],
    ) -> Result<Instance<'c>> {
        self.expect_room(core)?;
        Instance::new(core, self.family(), parameters, self.outer_iid(), self.line(core))
    }

    /// Puts the parameters on a tape, and checks only their shapes.
    pub fn unchecked<'c>(&self, core: &'c Core) -> Result<Instance<'c>> {
        self.expect_room(core)?;
        Instance::shaped(core, self.family(), self.operands(), self.outer_iid(), self.line(core))
    }

    fn expect_room(&self, core: &Core) -> Result<()> {
        if !self.overfull {
            return Ok(());
        }
        let message = format!(
            "{}: too large a distribution; expected at most {MOST_PARAMETERS} parameters, 4 \
             transforms in a row, {MOST_STEPS} transforms and enclosing families in all, and \
             {MOST_IID_AXES} `iid` axes, each shorter than 2^32",
            self.family().name()
        );
        Err(Error::new(ErrorKind::Limit, message).on_line(self.line(core)))
    }

    /// The `iid` axes that no wrapper holds.
    fn outer_iid(&self) -> &[u32] {
        let held = self.steps.iter().filter(|step| matches!(step, Some(Step::Iid))).count();
        &self.iid[..usize::from(self.iid_count) - held]
    }

    /// Draws a site by its scalar form, if it has one and nothing is unusual.
    #[inline(always)]
    #[track_caller]
    pub fn sample_scalar(&self, core: &Core, name: &str, estimator: &Chosen) -> Option<NodeId> {
        let (operands, locations) =
            (self.parameters.first_chunk()?, [self.location, Location::caller()]);
        (self.scalar?.record)(core, ScalarRequest { name, operands, estimator, locations })
    }
}

impl<T> fmt::Debug for Dist<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple(&self.0.family().name());
        self.0.operands().iter().for_each(|parameter| _ = tuple.field(parameter));
        tuple.finish()
    }
}
