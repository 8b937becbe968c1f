//! What a distribution can tell of itself. None of it is a read.

use stochgrad_tensor::Result;

use super::handle::Recipe;
use super::{Dist, Instance};
use crate::graph::Precision;
use crate::tape::{Core, Operand, Support, Var};

impl<'t, T> Dist<'t, T> {
    /// Its name in errors and reports, such as `Normal` or `exp(Normal)`.
    pub fn name(&self) -> String {
        self.0.family().name()
    }

    /// Its parameters, by name. A `shift` and a `scale` follow the family's for each `affine`, and those
    /// of a mixture follow those of its components.
    pub fn parameters(&self) -> Vec<(&'static str, Operand<'t, T>)> {
        let names = self.0.family().parameters().into_iter().map(|parameter| parameter.name());
        names.zip(self.0.operands().iter().map(|operand| operand.typed())).collect()
    }

    /// The shape of a draw: the batch axes, and then the event axes. It is an error if the shapes of
    /// the parameters do not fit together.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let q = Dirichlet::new(t.param("alpha", [1.0, 2.0, 3.0])).iid(&[5]);
    /// assert_eq!((q.shape()?, q.batch_shape()?, q.event_rank()), (vec![5, 3], vec![5], 1));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn shape(&self) -> Result<Vec<usize>> {
        self.0.inspect(|instance| instance.shape.to_vec())
    }

    /// The leading axes of a draw, along which its elements are independent. `log_prob` has this shape.
    pub fn batch_shape(&self) -> Result<Vec<usize>> {
        self.0.inspect(|instance| instance.batch().to_vec())
    }

    /// How many trailing axes make up one draw: 0 for a number, and 1 for a vector.
    pub fn event_rank(&self) -> usize {
        self.0.family().rule.event_rank()
    }

    /// Where its draws lie, after its transforms.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let support = Exponential::new(1.0).affine(t.param("start", 2.0), 1.0).support()?;
    /// assert!(support.low().var().is_some());
    /// assert_eq!(support.high().number(), Some(f64::INFINITY));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn support(&self) -> Result<Support<'t, T>> {
        let is_literal = |operand: &Operand<'_>| operand.as_literal().is_some();
        let Some(core) = self.0.core().filter(|_| !self.0.operands().iter().all(is_literal)) else {
            return self.0.inspect(|instance| {
                let Support { kind, low, high } = instance.support();
                let [low, high] = [low, high].map(|end| match end.as_literal() {
                    Some(number) => number.into(),
                    None => instance.core.own(end).stored().get(0).into(),
                });
                Support { kind, low, high }
            });
        };
        let instance = self.0.unchecked(core)?;
        let Support { kind, low, high } = core.on_line(core.line(), || instance.support());
        let [low, high] = [low, high].map(|end| match end.as_literal() {
            Some(number) => number.into(),
            None => instance.finish(core.own(end)).typed().into(),
        });
        core.status().map(|()| Support { kind, low, high })
    }
}

impl<'t> Recipe<'t> {
    /// The tape of its parameters, unless they are all numbers.
    fn core(&self) -> Option<&'t Core> {
        self.operands().iter().find_map(|operand| operand.as_var()).map(|var| var.core)
    }

    /// Asks a question that leaves nothing on the tape.
    fn inspect<R>(&self, question: impl FnOnce(&Instance<'_>) -> R) -> Result<R> {
        let ask = |core: &Core| core.scratch(|| Ok(question(&self.unchecked(core)?)));
        match self.core() {
            Some(core) => ask(core),
            None => ask(&Core::new(0, Precision::Double)),
        }
    }
}

impl<'t, T> Operand<'t, T> {
    /// The number, if it is a plain one or a scalar constant: one that no replicate or plan can change.
    pub fn number(self) -> Option<f64> {
        self.as_literal()
    }

    /// The `Var`, if it is one.
    pub fn var(self) -> Option<Var<'t, T>> {
        self.as_var().map(Var::typed)
    }
}
