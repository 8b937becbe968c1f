//! Plans and lanes give each family's eager draws and gradients.

use stochgrad::prelude::*;

use crate::{Family, assert_within};

/// Tries each choice of which parameters are constants, since a plan folds those away.
pub fn assert_plans_agree(family: Family, params: &[Tensor]) {
    for constants in 0..1 << params.len() {
        let model = |t: &Tape| {
            let leaf = |(i, p): (usize, &Tensor)| match constants >> i & 1 {
                0 => t.param(&format!("p{i}"), p.clone()),
                _ => t.constant(p.clone()),
            };
            let p: Vec<_> = params.iter().enumerate().map(leaf).collect();
            t.cost(t.param("w", 1.0) * t.sample("x", family(&p)).square());
            Ok(())
        };
        let mut t = Tape::new(3);
        let mut plan = t.plan(model).unwrap();
        let compare = |block: &stochgrad::Replicates| {
            for lane in 0..block.costs().len() {
                model(&t).unwrap();
                let eager = t.backward().unwrap();
                let eager = eager.iter().flat_map(|(_, gradient)| gradient.to_vec());
                for (planned, eager) in block.gradient().zip(eager) {
                    assert_within(planned[lane], eager, 1e-10 * (1.0 + eager.abs()));
                }
                t.reset();
            }
        };
        // A full block runs in lanes, and the two replicates that are left run alone.
        plan.run_many(0..258, compare).unwrap();
        assert_eq!(t.replicate(), 258);
    }
}
