//! A warm plan allocates nothing, and a warm tape of scalars only its result.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use stochgrad::prelude::*;

use crate::{autoencoder, chain, spread};

thread_local!(static REQUESTS: Cell<usize> = const { Cell::new(0) });

struct Tally;

// SAFETY: it hands each call on to the system's allocator.
unsafe impl GlobalAlloc for Tally {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        REQUESTS.replace(REQUESTS.get() + 1);
        // SAFETY: the contract is the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the contract is the caller's.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static TALLY: Tally = Tally;

#[track_caller]
fn assert_warms_up(mut step: impl FnMut() -> Result<()>) {
    let requests = [0; 8].map(|_| {
        REQUESTS.set(0);
        step().unwrap();
        REQUESTS.get()
    });
    assert!(requests[0] > 0 && requests[3..] == [0; 5], "{requests:?}");
}

#[test]
fn a_training_step_allocates_nothing() -> Result<()> {
    let mut plan = Tape::<f32>::seeded(0).plan(|t| autoencoder(t, 3, 16, 100))?;
    let (mut optimizer, batch) = (Optimizer::adam(1e-3), spread::<f32>(&[16, 100]));
    assert_warms_up(|| {
        plan.set_input("x", batch.clone())?;
        optimizer.step_plan(&mut plan).map(drop)
    });
    Ok(())
}

#[test]
fn a_scalar_model_with_moving_averages_allocates_nothing() -> Result<()> {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().estimator("x", Score.moving_average(0.9)));
    let mut plan = t.plan(chain)?;
    assert_warms_up(|| plan.run().map(drop));
    Ok(())
}

#[test]
fn reshaping_a_parameter_allocates_nothing() -> Result<()> {
    let mut plan = Tape::new(0).plan(|t| {
        let w = t.param("w", spread::<f64>(&[24]));
        t.cost(w.reshape(&[4, 6]).matmul(w.reshape(&[6, 4])).square());
        Ok(())
    })?;
    let mut optimizer = Optimizer::adam(1e-3);
    assert_warms_up(|| optimizer.step_plan(&mut plan).map(drop));
    Ok(())
}

#[test]
fn lanes_allocate_nothing() -> Result<()> {
    let mut plan = Tape::new(0).plan(chain)?;
    assert_warms_up(|| plan.run_many(0..1000, |_| ()));
    Ok(())
}

#[test]
fn an_eager_walk_allocates_only_its_result() -> Result<()> {
    let mut t = Tape::new(0);
    let mut walk = |replicate| {
        t.reset_to(replicate);
        let (coin, mut steps) = (Bernoulli::logits(t.param("a", 2.0)), 0.0);
        while t.sample("z", coin).item()? == 1.0 {
            steps += 1.0;
        }
        t.cost(steps * steps);
        t.backward()
    };
    (0..100).try_for_each(|replicate| walk(replicate).map(drop))?;
    for replicate in 0..100 {
        REQUESTS.set(0);
        let gradients = walk(replicate)?;
        let requests = REQUESTS.replace(0);
        let _copy = gradients.clone();
        assert_eq!(requests, REQUESTS.get());
    }
    Ok(())
}
