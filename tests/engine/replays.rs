//! No draw shares its noise with another, or meets a baseline that has seen it.

use stochgrad::prelude::*;

use crate::common::*;

#[test]
fn a_late_one_hot_draw_is_independent_of_a_site_with_a_longer_name() {
    let model = |t: &Tape| {
        let one_hot = OneHotCategorical::logits(t.constant([0.0, 0.0]));
        let draws: Vec<_> = (0..=b'1').map(|_| t.sample("z", one_hot)).collect();
        Ok(t.cost(draws[usize::from(b'1')].at(0) * t.sample("z1", Bernoulli::probs(0.5))))
    };
    let cost = |t: &Tape| Ok(vec![t.total_cost()?]);
    sampled(model, Controls::new(), 1000, cost).agrees_with(&[0.25]).rejects(&[0.5]);
}

fn averaged(t: &Tape) -> Result<()> {
    let z = t.sample_with("z", Normal::new(t.param("m", 1.0), 1.0), Score.moving_average(0.5));
    Ok(t.cost(z.square()))
}

/// The gradient at each of these replicates in turn, which a tape and a plan must agree on.
fn slopes(replicates: &[u64]) -> Vec<f64> {
    let mut t = Tape::new(3);
    let mut plan = t.plan(averaged).unwrap();
    let slope = |&replicate: &u64| {
        t.reset_to(replicate);
        plan.reset_to(replicate);
        assert_eq!(plan.moving_averages(), t.moving_averages());
        averaged(&t).unwrap();
        let eager = gradient(&t, &["m"]).unwrap();
        assert_close(&flat(plan.run().unwrap(), &["m"]), &eager, 1e-12);
        eager[0]
    };
    replicates.iter().map(slope).collect()
}

#[test]
fn a_replay_of_the_latest_replicate_leaves_no_trace() {
    let once = slopes(&[0, 1, 2, 3]);
    assert_eq!(slopes(&[0, 0, 1, 2, 2, 2, 3]), [0, 0, 1, 2, 2, 2, 3].map(|step| once[step]));
}

#[test]
fn a_replay_of_earlier_replicates_starts_the_average_afresh() {
    assert_eq!(slopes(&[0, 1, 2, 0, 1, 2])[3..], slopes(&[0, 1, 2]));
    assert_eq!(slopes(&[0, 1, 2, 3, 1, 2])[4..], slopes(&[1, 2]));
}

#[test]
fn fresh_replicates_keep_the_average_in_either_direction() {
    for replicates in [[9, 5, 2], [u64::MAX, 0, 1]] {
        let draw = |replicate| {
            let mut t = Tape::new(3);
            t.reset_to(replicate);
            t.sample("z", Normal::new(1.0, 1.0)).peek().unwrap().as_slice()[0]
        };
        let [a, b, z] = replicates.map(draw);
        let baseline = (0.5 * a * a + b * b) / 1.5;
        assert_close(&slopes(&replicates)[2..], &[(z * z - baseline) * (z - 1.0)], 1e-12);
    }
}
