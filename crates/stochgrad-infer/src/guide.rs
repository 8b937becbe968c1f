//! The family in which a fit looks for the posterior.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use stochgrad::extend::*;
use stochgrad::{Dist, Handle, Line};

use crate::joint::{Joint, Purpose};

pub(crate) type Program<'m> = dyn Fn(&Proposal<'_>) -> Result<()> + Send + Sync + 'm;

/// The family in which a [`Fit`](crate::Fit) looks for the posterior. The default is full-rank for up to
/// 500 free values, and mean-field for more.
#[derive(Clone, Default)]
pub struct Guide<'m>(pub(crate) Choice<'m>);

#[derive(Clone, Default)]
pub(crate) enum Choice<'m> {
    #[default]
    BySize,
    MeanField,
    FullRank,
    Own(Arc<Program<'m>>),
}

impl<'m> Guide<'m> {
    /// An independent normal for each free value. Where the posterior is correlated, it is too narrow.
    pub fn mean_field() -> Self {
        Self(Choice::MeanField)
    }

    /// One multivariate normal for all free values, of which there may be 4,096.
    pub fn full_rank() -> Self {
        Self(Choice::FullRank)
    }

    /// A program that draws each latent of the model, discrete ones too, with parameters of its own.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    /// use stochgrad_infer::{Fit, Guide};
    ///
    /// let guide = Guide::own(|g| {
    ///     let [a, b] = ["a", "b"].map(|name| g.param_in(name, 1.0, Constraint::positive()));
    ///     g.latent("p", Beta::new(a, b));
    ///     Ok(())
    /// });
    /// let fit = Fit::new(|m| Ok(m.observe(Binomial::probs(10, m.latent("p", Beta::new(1.0, 1.0))), 7.0)));
    /// assert!((fit.guide(guide).run()?.elbo() + 11f64.ln()).abs() < 0.01);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn own(program: impl Fn(&Proposal<'_>) -> Result<()> + Send + Sync + 'm) -> Self {
        Self(Choice::Own(Arc::new(program)))
    }
}

impl fmt::Debug for Guide<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Choice::BySize => "Guide::default()",
            Choice::MeanField => "Guide::mean_field()",
            Choice::FullRank => "Guide::full_rank()",
            Choice::Own(_) => "Guide::own(..)",
        })
    }
}

/// One run of [your own guide](Guide::own). It is also its [`Tape`], for parameters and data.
#[derive(Debug)]
pub struct Proposal<'t> {
    tape: &'t Tape,
    purpose: Purpose,
    drawn: RefCell<Vec<(String, Handle, Line)>>,
}

impl<'t> Proposal<'t> {
    /// The tape that the guide is recorded on.
    pub fn tape(&self) -> &'t Tape {
        self.tape
    }

    /// Draws the model's latent `name` from `dist`, which must stay inside its prior's support.
    #[track_caller]
    pub fn latent<'a>(&'a self, name: &str, dist: impl AsRef<Dist<'a>>) -> Var<'a> {
        self.latent_with(name, dist, Auto)
    }

    /// [`latent`](Self::latent), with the estimator of your choice.
    #[track_caller]
    pub fn latent_with<'a>(
        &'a self,
        name: &str,
        dist: impl AsRef<Dist<'a>>,
        estimator: impl Estimator,
    ) -> Var<'a> {
        let value = self.tape.sample_with(name, &dist, estimator);
        if self.purpose != Purpose::Draw {
            self.tape.cost(dist.as_ref().log_prob(value));
        }
        self.drawn.borrow_mut().push((name.into(), value.handle(), self.tape.line()));
        value
    }
}

impl Deref for Proposal<'_> {
    type Target = Tape;

    fn deref(&self) -> &Tape {
        self.tape
    }
}

/// What a run of the user's guide has drawn.
pub(crate) struct Proposed {
    drawn: Vec<(String, Handle, Line)>,
    /// By name, the places of the draws that the model has yet to take, last first.
    waiting: RefCell<HashMap<String, Vec<usize>>>,
}

impl Proposed {
    pub fn by(program: &Program<'_>, tape: &Tape, purpose: Purpose) -> Result<Self> {
        let proposal = Proposal { tape, purpose, drawn: RefCell::default() };
        program(&proposal)?;
        let (drawn, mut waiting) = (proposal.drawn.into_inner(), HashMap::<_, Vec<_>>::new());
        for (place, (name, ..)) in drawn.iter().enumerate().rev() {
            waiting.entry(name.clone()).or_default().push(place);
        }
        Ok(Self { drawn, waiting: waiting.into() })
    }

    /// The next draw of this name.
    pub fn take<'t>(&self, m: &'t Joint<'_>, name: &str, shape: &[usize]) -> Result<Var<'t>> {
        let Some(place) = self.waiting.borrow_mut().get_mut(name).and_then(Vec::pop) else {
            let message =
                format!("the guide has no draw for latent `{name}`; expected its own `latent`");
            return Err(m.error(ErrorKind::Usage, message));
        };
        let (_, handle, line) = self.drawn[place];
        let value = m.recall(handle)?;
        match value.shape()? {
            found if found == shape => Ok(value),
            found => {
                let message = format!(
                    "the guide's `{name}` has shape {found:?}; expected the model's {shape:?}"
                );
                Err(Error::new(ErrorKind::Shape, message).on_line(line))
            }
        }
    }

    pub fn expect_taken(&self) -> Result<()> {
        let Some(&place) = self.waiting.borrow().values().flatten().min() else { return Ok(()) };
        let (name, _, line) = &self.drawn[place];
        let message = format!(
            "the guide draws `{name}`, and the model does not; expected a latent of the model"
        );
        Err(Error::new(ErrorKind::Usage, message).on_line(*line))
    }
}
