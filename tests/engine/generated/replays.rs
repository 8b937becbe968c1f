//! Graphs with moving averages, on replicates that come again.

use proptest::prelude::*;
use stochgrad::prelude::*;

use super::program::{Action, Program, all_programs};
use super::share_of;
use crate::common::*;

/// Replicates in the order of their runs. Each is the next, the same again, or an earlier one that the
/// averages have seen. The last is a replay.
fn schedules() -> impl Strategy<Value = Vec<u64>> {
    let back = || prop_oneof![Just(0u64), 1..4u64];
    let moves = prop::collection::vec(prop::option::weighted(0.3, back()), 2..8);
    (moves, back()).prop_map(|(moves, last)| {
        let mut schedule = vec![10];
        for step in moves.into_iter().chain([Some(last)]) {
            let seen = without_replays(&schedule);
            let latest = seen[seen.len() - 1];
            schedule.push(step.map_or(latest + 1, |back| latest - back % seen.len() as u64));
        }
        schedule
    })
}

/// The runs that count, by the manual: a replay of the latest replicate takes that one back, and a
/// replay of an earlier one starts afresh.
fn without_replays(schedule: &[u64]) -> Vec<u64> {
    let mut seen = Vec::new();
    for &replicate in schedule {
        if seen.last() == Some(&replicate) {
            seen.pop();
        } else if seen.contains(&replicate) {
            seen.clear();
        }
        seen.push(replicate);
    }
    seen
}

/// The graph, and a cost of `taint` that is credited to every draw.
fn tainted(program: &Program, t: &Tape, taint: f64) -> Result<()> {
    for draw in program.draws(t)? {
        t.cost(t.input("taint", taint) * (2.0 + draw.sin()));
    }
    Ok(())
}

/// A tape on which the sites of one name have moving averages. The others keep their estimators.
fn averaging_tape() -> Tape {
    let mut t = Tape::new(9);
    t.set_controls(Controls::new().estimator("u", Score.moving_average(0.7)));
    t
}

/// The estimate of each run. All runs of the replicate `taint` are tainted, unless they come last.
fn estimates(program: &Program, schedule: &[u64], taint: Option<u64>) -> Result<Vec<Gradients>> {
    let mut t = averaging_tape();
    let run = |(place, &replicate): (usize, &u64)| {
        t.reset_to(replicate);
        tainted(program, &t, f64::from(taint == Some(replicate) && place + 1 < schedule.len()))?;
        t.backward()
    };
    schedule.iter().enumerate().map(run).collect()
}

#[test]
fn nothing_that_a_replicate_saw_reaches_its_replay() {
    let is_clean = |(program, schedule): &(Program, Vec<u64>)| {
        let (&replayed, before) = schedule.split_last().unwrap();
        let is_tainted = |last: u64| {
            let schedule = [before, &[last]].concat();
            let clean = estimates(program, &schedule, None)?.pop();
            Ok::<_, Error>(estimates(program, &schedule, Some(replayed))?.pop() != clean)
        };
        prop_assert_ne!(is_tainted(replayed), Ok(true));
        // It counts only if a fresh replicate would have shown the taint.
        Ok(is_tainted(100) == Ok(true))
    };
    assert!(share_of(400, (all_programs(), schedules()), is_clean) > 0.25);
}

#[test]
fn a_replay_gives_what_a_tape_without_replays_does() {
    let agree = |(program, schedule): &(Program, Vec<u64>)| {
        // Behind a branch each site has a history of its own.
        let branches = program.steps.iter().any(|step| step.0 == Action::Branch);
        let (false, Ok(found)) = (branches, estimates(program, schedule, None)) else {
            return Ok(false);
        };
        for (place, found) in found.iter().enumerate() {
            let mut expected = estimates(program, &without_replays(&schedule[..=place]), None)?;
            prop_assert_eq!(found, &expected.pop().unwrap());
        }
        Ok(true)
    };
    assert!(share_of(400, (all_programs(), schedules()), agree) > 0.25);
}

#[test]
fn a_plan_replays_as_the_tape_does() {
    let agree = |(program, schedule): &(Program, Vec<u64>)| {
        let plan = averaging_tape().plan(|t| tainted(program, t, 0.0));
        let (Ok(mut plan), Ok(eager)) = (plan, estimates(program, schedule, None)) else {
            return Ok(false);
        };
        for (&replicate, expected) in schedule.iter().zip(&eager) {
            plan.reset_to(replicate);
            assert_same_gradients(plan.run()?, expected);
        }
        Ok(true)
    };
    assert!(share_of(400, (all_programs(), schedules()), agree) > 0.25);
}
