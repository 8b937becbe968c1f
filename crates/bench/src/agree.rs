//! Confirms that the peers compute what we do, on shared weights and noise.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use stochgrad::Plan;
use stochgrad::prelude::*;

use crate::case::{Case, Form, Peer, Workload};
use crate::ours::SEED;
use crate::worker::Worker;
use crate::{Fallible, images, models};

type Arrays = BTreeMap<String, Vec<f64>>;

/// The replicates of `chain-many` that are compared.
const CHAINS: u64 = 256;

/// What a peer needs to repeat one of our gradients, and what it should then find.
pub struct Reference {
    case: Case,
    inputs: Arrays,
    /// The eager tape's, and then the plan's if the workload has one.
    outcomes: Vec<Outcome>,
}

/// A mean over replicates.
#[derive(Default)]
struct Outcome {
    loss: f64,
    gradient: Arrays,
}

impl Outcome {
    fn add<T: Float>(&mut self, gradients: &Gradients<T>, weight: f64) {
        self.loss += weight * gradients.cost();
        for (name, slopes) in arrays(gradients.iter()) {
            let means = self.gradient.entry(name).or_insert_with(|| vec![0.0; slopes.len()]);
            means.iter_mut().zip(slopes).for_each(|(mean, slope)| *mean += weight * slope);
        }
    }

    fn planned<T: Float>(mut plan: Plan<T>, replicates: u64) -> Result<Self> {
        let mut outcome = Self::default();
        if replicates == 1 {
            outcome.add(plan.run()?, 1.0);
            return Ok(outcome);
        }
        // The parameters of a chain are scalars, so each has one row.
        let names: Vec<_> = arrays(plan.params().iter()).into_keys().collect();
        let share = |values: &[f64]| values.iter().sum::<f64>() / replicates as f64;
        plan.run_many(0..replicates, |block| {
            outcome.loss += share(block.costs());
            for (name, slopes) in names.iter().zip(block.gradient()) {
                outcome.gradient.entry(name.clone()).or_insert(vec![0.0])[0] += share(slopes);
            }
        })?;
        Ok(outcome)
    }
}

fn numbers<T: Float>(tensor: &Tensor<T>) -> Vec<f64> {
    tensor.cast().to_vec()
}

fn arrays<'a, T: Float>(named: impl Iterator<Item = (&'a str, &'a Tensor<T>)>) -> Arrays {
    named.map(|(name, tensor)| (name.to_owned(), numbers(tensor))).collect()
}

/// Noise with which a peer makes the draws on `t`: standard Normal noise, a uniform number that
/// decides a coin the same way, or else the draw itself.
fn noise<T: Float>(t: &Tape<T>) -> Result<Vec<f64>> {
    // Noise depends on the seed, the replicate and the site's name, but not on its parameters.
    let mut twin = Tape::<T>::seeded(SEED);
    twin.reset_to(t.replicate());
    let mut noise = Vec::new();
    for draw in t.draws()? {
        let standard = Normal::new(0.0, 1.0).iid(draw.value().shape());
        noise.extend(match draw.distribution() {
            "Normal" => numbers(&twin.sample(draw.name(), standard).peek()?),
            "Bernoulli" => draw.value().map(|heads| 1.0 - heads).to_vec(),
            _ => draw.value().to_vec(),
        });
    }
    Ok(noise)
}

impl Reference {
    pub fn new(case: Case, mnist: Option<&Path>) -> Fallible<Self> {
        if case.workload.trains() {
            let (model, x) = (models::network(case), images::batches(case, mnist)?.swap_remove(0));
            let mut reference = Self::of(case, &|t| model(t, &x), 1)?;
            reference.inputs.insert("x".into(), numbers(&x));
            return Ok(reference);
        }
        let replicates = if case.workload == Workload::ChainMany { CHAINS } else { 1 };
        Ok(Self::of(case, &models::graph(case)?, replicates)?)
    }

    /// The mean over the first replicates.
    fn of<T: Float>(
        case: Case,
        model: &dyn Fn(&Tape<T>) -> Result<()>,
        replicates: u64,
    ) -> Result<Self> {
        let (mut t, mut eager, mut all_noise) =
            (Tape::seeded(SEED), Outcome::default(), Vec::new());
        for replicate in 0..replicates {
            t.reset_to(replicate);
            model(&t)?;
            eager.add(&t.backward()?, (replicates as f64).recip());
            all_noise.extend(noise(&t)?);
        }
        let (mut inputs, mut outcomes) = (arrays(t.declared_params().iter()), vec![eager]);
        inputs.insert("noise".into(), all_noise);
        if case.workload.forms().contains(&Form::Planned) {
            outcomes.push(Outcome::planned(Tape::seeded(SEED).plan(model)?, replicates)?);
        }
        Ok(Self { case, inputs, outcomes })
    }

    /// The relative errors of the peer's loss and of its worst parameter's gradient, or an error if
    /// either is more than rounding explains.
    pub fn compare(&self, peer: Peer, worker: &mut Worker, folder: &Path) -> Fallible<[f64; 2]> {
        fs::create_dir(folder)?;
        for (name, values) in &self.inputs {
            let bytes: Vec<_> = values.iter().flat_map(|x| x.to_le_bytes()).collect();
            fs::write(folder.join(format!("{name}.input")), bytes)?;
        }
        let loss = worker.ask(format_args!("check {} {}", self.case, folder.display()))?;
        let mut errors = [0.0; 2];
        for outcome in &self.outcomes {
            errors[0] = distance(&[outcome.loss], &[loss]).max(errors[0]);
            for (name, ours) in &outcome.gradient {
                let bytes = fs::read(folder.join(format!("{name}.gradient")))?;
                let theirs: Vec<_> =
                    bytes.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x)).collect();
                errors[1] = distance(ours, &theirs).max(errors[1]);
            }
        }
        fs::remove_dir_all(folder)?;

        let tolerance = match (self.case.workload, peer) {
            // PyTorch approximates the implicit gradient.
            (Workload::Gamma, Peer::Torch) => 2e-2,
            (workload, _) if workload.trains() => 1e-3,
            _ => 1e-10,
        };
        if errors.iter().all(|&error| error <= tolerance) {
            return Ok(errors);
        }
        let (label, peer, [loss, gradient]) = (self.case.label(), peer.name(), errors);
        Err(format!(
            "{label}: {peer}'s loss differs by {loss:.1e} and its gradient by {gradient:.1e}; \
             expected at most {tolerance:e}"
        )
        .into())
    }
}

/// `‖ours - theirs‖ / ‖ours‖`. It is infinite where nothing can be compared, so that NaN, a wrong
/// length or a gradient of zeros never passes.
fn distance(ours: &[f64], theirs: &[f64]) -> f64 {
    let apart: f64 = ours.iter().zip(theirs).map(|(a, b)| (a - b).powi(2)).sum();
    let distance = (apart / ours.iter().map(|a| a * a).sum::<f64>()).sqrt();
    if distance.is_nan() || ours.len() != theirs.len() { f64::INFINITY } else { distance }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_compared_is_infinitely_far() {
        assert_eq!(distance(&[3.0, 4.0], &[3.0, 5.0]), 0.2);
        assert_eq!(distance(&[1.0], &[f64::NAN]), f64::INFINITY);
        assert_eq!(distance(&[1.0, 2.0], &[1.0]), f64::INFINITY);
        assert_eq!(distance(&[0.0], &[0.0]), f64::INFINITY);
    }

    #[test]
    fn the_walk_has_the_score_gradient_of_its_own_coins() -> Fallible<()> {
        let walk = Reference::new(Workload::Walk.standard(), None)?;
        let (n, p) = (walk.inputs["noise"].len() as f64 - 1.0, 1.0 / (1.0 + (-2.0f64).exp()));
        assert!(
            distance(&walk.outcomes[0].gradient["a"], &[0.5 * n * n * (n * (1.0 - p) - p)]) < 1e-12
        );
        Ok(())
    }
}
