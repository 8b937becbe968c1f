//! The steps of a fit, and whether they have settled.

use std::collections::BTreeSet;

use stochgrad::Line;
use stochgrad::extend::*;
use stochgrad_lab::Progress;

use crate::elbo::{Elbo, Family};
use crate::fit::Settings;
use crate::gaussian::LOC;
use crate::joint::Purpose;
use crate::replay::{Replay, elements};

/// The steps between two moves of a normal guide's frame.
const FRAME_STEPS: u64 = 25;
/// The steps that judge a fit are the last of this many equal parts.
const PARTS: u64 = 5;
const FEWEST_JUDGED: u64 = 20;

pub(crate) struct Climb {
    /// The estimate of the ELBO at each step.
    pub curve: Vec<f64>,
    pub labels: BTreeSet<String>,
    /// Why it has not settled.
    pub unsettled: Option<String>,
    /// The line for which the guide was scored.
    pub scored: Option<Line>,
}

impl Climb {
    /// The mean ELBO of the steps that judge it.
    pub fn height(&self) -> f64 {
        let last = &self.curve[self.curve.len() - self.curve.len().div_ceil(PARTS as usize)..];
        last.iter().sum::<f64>() / last.len() as f64
    }
}

/// Takes Adam's steps, and leaves what they have learned in `elbo`.
pub(crate) fn climb(elbo: &mut Elbo<'_>, settings: Settings, progress: &Progress) -> Result<Climb> {
    let Settings { steps, particles, rate, seed } = settings;
    elbo.expect_proper()?;
    let scored = elbo.choose_route(seed)?.map(|refusal| refusal.line());
    progress.begin("fit", steps);
    let mut replay = Replay::new(Tape::new(seed), &|t| elbo.run(t, Purpose::Estimate).map(drop))?;
    // Gradients shrink by orders of magnitude early on, which a long memory would not follow.
    let mut adam = Optimizer::adam_with(Schedule::cosine(rate, steps), [0.9, 0.99], 1e-8);
    let (mut curve, mut pull, mut scratch) = (Vec::new(), Pull::default(), Tape::new(0));
    for step in 0..steps {
        progress.reach(step)?;
        let (model, replicates) = (
            |t: &Tape| elbo.run(t, Purpose::Estimate).map(drop),
            step * particles..(step + 1) * particles,
        );
        let at_step = |error: Error| error.context(format_args!("at step {step} of the fit"));
        let (cost, gradient) = replay.mean(&model, replicates.clone()).map_err(at_step)?;
        if !(cost + elements(&gradient).sum::<f64>()).is_finite() {
            replay.expect_finite(&model, replicates).map_err(at_step)?;
        }
        curve.push(-cost);
        if step >= steps - steps / PARTS {
            pull.add(&gradient);
        }
        adam.update(replay.params(), &gradient.into())
            .map_err(|error| at_step(error.on_line(elbo.line)))?;
        if let Family::Gaussian(guide) = &mut elbo.family
            && (steps - 1 - step).is_multiple_of(FRAME_STEPS)
        {
            guide.absorb(&mut scratch, replay.params())?;
            guide
                .inputs()
                .into_iter()
                .try_for_each(|(name, value)| replay.set_input(name, value))?;
            elbo.expect_proper()?;
        }
    }
    elbo.params = replay.params().clone();
    Ok(Climb { curve, unsettled: pull.complaint(elbo), labels: replay.labels, scored })
}

/// The mean and the spread of each element's gradient, over the last steps.
#[derive(Default)]
struct Pull {
    steps: u64,
    sums: Params,
    squares: Params,
}

impl Pull {
    fn add(&mut self, gradient: &Params) {
        self.steps += 1;
        for (name, slopes) in gradient.iter() {
            for (totals, power) in [(&mut self.sums, 1), (&mut self.squares, 2)] {
                match totals.get_mut(name) {
                    Some(total) => {
                        let pairs = total.as_mut_slice().iter_mut().zip(slopes.as_slice());
                        pairs.for_each(|(total, slope)| *total += slope.powi(power));
                    }
                    None => totals.insert(name, slopes.map(|slope| slope.powi(power))),
                }
            }
        }
    }

    /// At the top, a gradient is noise around 0. One that keeps its sign has further to go, though the
    /// falling rate has stopped it and flattened the curve.
    fn complaint(&self, elbo: &Elbo<'_>) -> Option<String> {
        if self.steps < FEWEST_JUDGED {
            return Some(format!("it takes {} steps or more to tell", PARTS * FEWEST_JUDGED));
        }
        let n = self.steps as f64;
        for ((name, sums), (_, squares)) in self.sums.iter().zip(self.squares.iter()) {
            for (place, (sum, square)) in sums.as_slice().iter().zip(squares.as_slice()).enumerate()
            {
                let mean = sum / n;
                let spread = (square / n - mean * mean).max(0.0).sqrt();
                let is_place = name == LOC && matches!(elbo.family, Family::Gaussian(_));
                let what = || match is_place {
                    true => format!("latent `{}`", elbo.layout.owner(place).name),
                    false => format!("parameter `{name}`"),
                };
                if mean.abs() > (spread * (5.0 / n.sqrt()).max(0.5)).max(1e-6) {
                    return Some(format!(
                        "the gradient still pulls on {}. Take more steps",
                        what()
                    ));
                }
                // A place counts in standard deviations, and so does the error of its mean gradient.
                if is_place && spread / n.sqrt() > 0.25 {
                    let fix = "Take more steps or particles, or a larger subsample";
                    return Some(format!("the gradient is too noisy to place {}. {fix}", what()));
                }
            }
        }
        None
    }
}
