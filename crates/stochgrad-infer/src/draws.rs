//! Fresh draws of a fitted guide, and their importance weights.

use std::collections::HashMap;

use stochgrad::extend::*;
use stochgrad_lab::Progress;

use crate::elbo::Elbo;
use crate::fit::Settings;
use crate::joint::Purpose;
use crate::replay::{Replay, planned};

const MOST_ELEMENTS: usize = 1 << 29;
/// The weights and the draws take replicates that no step has had.
const FIRST_WEIGHT: u64 = 1 << 62;
const FIRST_DRAW: u64 = 1 << 63;

/// `ln p(z, x) - ln q(z)` at fresh draws: as many as cost a fraction of the fit.
pub(crate) fn log_weights(
    objective: &Elbo<'_>,
    settings: Settings,
    progress: &Progress,
) -> Result<Vec<f64>> {
    const BLOCK: u64 = 32;
    let affordable =
        settings.steps * settings.particles / 2 / objective.layout.thinning.max(1) as u64;
    let count = affordable.clamp(1000, 10_000).next_multiple_of(BLOCK);
    progress.begin("weights", count);
    let model = |t: &Tape| objective.run(t, Purpose::Weigh).map(drop);
    let (mut replay, mut costs) = (Replay::new(Tape::new(settings.seed), &model)?, Vec::new());
    for done in (0..count).step_by(BLOCK as usize) {
        progress.reach(done)?;
        replay.costs(&model, FIRST_WEIGHT + done..FIRST_WEIGHT + done + BLOCK, &mut costs)?;
    }
    Ok(costs.iter().map(|cost| -cost).collect())
}

/// One run's value of each name, in the order in which they were met. A repeated name's are stacked.
fn stacked<'t>(objective: &Elbo<'_>, t: &'t Tape) -> Result<(Vec<String>, Vec<Var<'t>>)> {
    let (mut names, mut groups) = (Vec::new(), HashMap::<String, Vec<Var<'t>>>::new());
    for (name, value) in objective.run(t, Purpose::Draw)? {
        groups
            .entry(name)
            .or_insert_with_key(|name| {
                names.push(name.clone());
                Vec::new()
            })
            .push(value);
    }
    let stack = |name: &String| match groups[name][..] {
        [only] => Ok(only),
        ref all => {
            let stacked = t.on_line(objective.line, || t.stack(0, all));
            stacked
                .shape()
                .map(|_| stacked)
                .map_err(|error| error.context(format_args!("`{name}` is repeated")))
        }
    };
    let values = names.iter().map(stack).collect::<Result<_>>()?;
    Ok((names, values))
}

/// The names in order, and their draws. `count` is told how many elements one draw has.
pub(crate) fn draws(
    objective: &Elbo<'_>,
    seed: u64,
    count: &dyn Fn(usize) -> usize,
    progress: &Progress,
) -> Result<(Vec<String>, Params)> {
    let refuse = |kind, message| Err(Error::new(kind, message).on_line(objective.line));
    let mut t = Tape::new(seed);
    t.reset_to(FIRST_DRAW);
    let mut plan = planned(t.plan_watching(|t| Ok(stacked(objective, t)?.1)))?;
    let (names, first) = stacked(objective, &t)?;
    let shapes = first.into_iter().map(Var::shape).collect::<Result<Vec<_>>>()?;
    let width = shapes.iter().map(|shape| shape.iter().product::<usize>()).sum();
    let count = count(width);
    if count.saturating_mul(width.max(1)) > MOST_ELEMENTS {
        return refuse(
            ErrorKind::Limit,
            format!("{count} draws of {width} numbers; expected at most {MOST_ELEMENTS} in all"),
        );
    }
    progress.begin("draws", count as u64);
    let mut numbers = vec![Vec::new(); names.len()];
    for draw in 0..count as u64 {
        progress.reach(draw)?;
        let eager: Vec<Tensor>;
        let values = if let Some(plan) = &mut plan {
            plan.run()?;
            plan.watched()
        } else {
            t.reset_to(FIRST_DRAW + draw);
            let (found, values) = stacked(objective, &t)?;
            eager = values.into_iter().map(Var::peek).collect::<Result<_>>()?;
            if found != names || eager.iter().zip(&shapes).any(|(x, shape)| x.shape() != shape) {
                let message = format!(
                    "two draws name different values: {names:?} and {found:?}; expected the same names and shapes"
                );
                return refuse(ErrorKind::Usage, message);
            }
            &eager
        };
        numbers.iter_mut().zip(values).for_each(|(all, x)| all.extend(x.as_slice()));
    }
    let tensors = shapes
        .iter()
        .zip(numbers)
        .map(|(shape, all)| Tensor::new(&[&[count], &shape[..]].concat(), all));
    let draws = names
        .iter()
        .zip(tensors)
        .map(|(name, x)| Ok((name.as_str(), x?)))
        .collect::<Result<_>>()?;
    Ok((names, draws))
}
