//! Runs and times our side of each workload.

use std::collections::HashMap;
use std::hint::black_box;
use std::io::stdin;
use std::iter::repeat_with;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use stochgrad::Plan;
use stochgrad::prelude::*;

use crate::case::{Case, Form, Workload};
use crate::{Fallible, images, models};

pub const SEED: u64 = 0;

/// Does some units of work, and says how many.
pub type Step = Box<dyn FnMut() -> Result<usize>>;

/// Sets a case up, and takes its first step.
pub fn warm(case: Case, form: Form, mnist: Option<&Path>) -> Fallible<Step> {
    if !case.workload.is_released() && !cfg!(feature = "unreleased") {
        return Err(format!("{} needs the feature `unreleased`", case.label()).into());
    }
    let mut step = match case.workload {
        Workload::ChainMany => replicates(case),
        Workload::HessianVector => hessian_products(case),
        workload if workload.trains() => training(case, form, images::batches(case, mnist)?),
        _ => gradients(case, form),
    }?;
    step()?;
    Ok(step)
}

fn training(case: Case, form: Form, batches: Vec<Tensor<f32>>) -> Result<Step> {
    let (model, mut turns) = (models::network(case), (0..batches.len()).cycle());
    let (mut t, mut adam) = (Tape::seeded(SEED), Optimizer::adam(1e-3));
    let mut plan =
        (form == Form::Planned).then(|| t.plan(|t| model(t, &batches[0]))).transpose()?;
    Ok(Box::new(move || {
        let x = &batches[turns.next().unwrap_or(0)];
        match &mut plan {
            Some(plan) => {
                plan.set_input("x", x)?;
                adam.step_plan(plan).map(|_| 1)
            }
            None => adam.step(&mut t, |t| model(t, x)).map(|_| 1),
        }
    }))
}

fn hessian_products(case: Case) -> Result<Step> {
    let (model, mut t) = (models::graph(case)?, Tape::new(SEED));
    Ok(Box::new(move || {
        model(&t)?;
        let vector = t.declared_params();
        for _ in 0..case.size {
            black_box(t.hessian_vector(&vector)?);
        }
        t.reset();
        Ok(1)
    }))
}

fn gradients(case: Case, form: Form) -> Result<Step> {
    // Short gradients are timed by the hundred, so that the median is not that of a short walk.
    let (calls, units) = match case.workload {
        Workload::Gamma => (1, case.size),
        Workload::Gp | Workload::Resample => (1, 1),
        workload if Workload::GROWTH.contains(&workload) => (1, 1),
        _ => (100, 100),
    };
    let (model, mut t) = (models::graph(case)?, Tape::new(SEED));
    if form == Form::Planned {
        let mut plan = t.plan(model)?;
        return Ok(Box::new(move || {
            for _ in 0..calls {
                black_box(plan.run()?);
            }
            Ok(units)
        }));
    }
    Ok(Box::new(move || {
        for _ in 0..calls {
            model(&t)?;
            black_box(t.backward()?);
            t.reset();
        }
        Ok(units)
    }))
}

/// Sums the gradient over many replicates. Each thread has a plan, and takes shares as it comes.
fn replicates(case: Case) -> Result<Step> {
    const SHARE: u64 = 2048;
    let mut plans = vec![Tape::new(SEED).plan(models::graph(case)?)?; stochgrad::threads()];
    let mut end = 0;
    Ok(Box::new(move || {
        let next = AtomicU64::new(end);
        end += case.replicates();
        let work = |plan: &mut Plan| {
            let shares = repeat_with(|| next.fetch_add(SHARE, Relaxed));
            shares.take_while(|&first| first < end).try_for_each(|first| {
                plan.run_many(first..end.min(first + SHARE), |block| {
                    block.gradient().for_each(|slopes| _ = black_box(slopes.iter().sum::<f64>()));
                })
            })
        };
        thread::scope(|scope| {
            let running: Vec<_> = plans.iter_mut().map(|plan| scope.spawn(|| work(plan))).collect();
            running
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })?;
        Ok(case.replicates() as usize)
    }))
}

/// The median microseconds of a unit of work, over at least one step.
pub fn median_micros(step: &mut Step, seconds: f64) -> Result<f64> {
    let (begun, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || begun.elapsed().as_secs_f64() < seconds {
        let start = Instant::now();
        let units = step()?;
        times.push(1e6 * start.elapsed().as_secs_f64() / units as f64);
    }
    Ok(median(&times))
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// Says that it has started, and then answers the requests `time` and `first`, as `peers/worker.py`
/// does for the peers.
pub fn serve(form: Form, mnist: Option<&Path>) -> Fallible<()> {
    println!("ready");
    let (mut steps, mut latest) = (HashMap::<_, Step>::new(), None);
    for line in stdin().lines() {
        let (line, start) = (line?, Instant::now());
        let words: Vec<_> = line.split(' ').collect();
        let [request, workload, size, hidden, ref rest @ ..] = words[..] else {
            return Err(format!("the request `{line}`; expected at least four words").into());
        };
        let case =
            Case { workload: workload.parse()?, size: size.parse()?, hidden: hidden.parse()? };
        let mut step = match steps.remove(&case) {
            Some(step) if latest == Some(case) => step,
            // Another case has had the caches and the spare memory since.
            Some(mut step) => step().map(|_| step)?,
            None => warm(case, form, mnist)?,
        };
        match (request, rest) {
            ("time", [seconds]) => println!("{}", median_micros(&mut step, seconds.parse()?)?),
            _ => println!("{}", start.elapsed().as_secs_f64()),
        }
        steps.insert(case, step);
        latest = Some(case);
    }
    Ok(())
}
