//! A model and a guide as one objective: `E[ln q(z) - ln p(z, x)]`.

use std::sync::Arc;

use stochgrad::Line;
use stochgrad::extend::*;

use crate::gaussian::{Gaussian, Route};
use crate::guide::{Program, Proposed};
use crate::joint::{Joint, Model, Named, Purpose};
use crate::latents::{Layout, Source};

#[derive(Clone)]
pub(crate) enum Family<'m> {
    Gaussian(Gaussian),
    Own(Arc<Program<'m>>),
}

#[derive(Clone)]
pub(crate) struct Elbo<'m> {
    pub model: Arc<Model<'m>>,
    pub family: Family<'m>,
    pub layout: Layout,
    /// The values from which parameters start, in place of those that the model and the guide give.
    pub params: Params,
    /// Where the fit was asked for, which is blamed for the guide's own nodes.
    pub line: Line,
}

impl<'m> Elbo<'m> {
    /// Draws from the guide, and runs the model on that draw.
    pub fn run<'t>(&self, t: &'t Tape, purpose: Purpose) -> Result<Named<'t>> {
        self.params.iter().for_each(|(name, value)| _ = t.param(name, value));
        let run = |source| Joint::run(&*self.model, t, source, purpose, Some(&self.layout));
        let proposed;
        let source = match &self.family {
            Family::Gaussian(guide) => {
                Source::Free(t.on_line(self.line, || guide.draw(t, purpose))?)
            }
            Family::Own(program) => {
                proposed = Proposed::by(&**program, t, purpose)?;
                Source::Proposed(&proposed)
            }
        };
        Ok(run(source)?.0)
    }

    /// The negative ELBO as a plain model.
    pub fn into_model(self) -> impl Fn(&Tape) -> Result<()> + Clone + Send + Sync + 'm {
        move |t| self.run(t, Purpose::Estimate).map(drop)
    }

    /// Gives a normal guide the first route that the engine accepts, and says why if that is the score.
    pub fn choose_route(&mut self, seed: u64) -> Result<Option<Error>> {
        let mut refusal = None;
        let mirrored = (self.layout.thinning > 1).then_some(Route::Antithetic);
        for route in mirrored.into_iter().chain([Route::Pathwise, Route::Boundary, Route::Score]) {
            let Family::Gaussian(guide) = &mut self.family else { break };
            guide.route = route;
            let t = Tape::new(seed);
            match self.run(&t, Purpose::Estimate).and_then(|_| t.backward()) {
                Ok(_) => return Ok(refusal.filter(|_| route == Route::Score)),
                Err(error) if route != Route::Score && is_refusal(&error) => {
                    refusal = refusal.or(Some(error))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// An error if the guide has spread without end.
    pub fn expect_proper(&self) -> Result<()> {
        let Family::Gaussian(guide) = &self.family else { return Ok(()) };
        let Some(latent) = guide.runaway().map(|free| self.layout.owner(free)) else {
            return Ok(());
        };
        let message = format!(
            "latent `{}` runs off to infinity; expected its prior or the data to hold it. Give it a proper prior",
            latent.name
        );
        Err(Error::new(ErrorKind::Domain, message).on_line(latent.line))
    }
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Bias | ErrorKind::Unsupported)
}
