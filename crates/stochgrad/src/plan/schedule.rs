//! Orders a program into steps, gathers elementwise instructions into runs, and finds when each
//! tensor can be let go.

use stochgrad_tensor::Result;

use super::fused::{Fused, MOST_OUTPUTS};
use super::numbers::Numbers;
use super::program::{Action, Id, Instruction, Program};
use super::totals::Total;
use crate::graph::Precision;

/// The most runs that wait for more members at one time.
const MOST_OPEN: usize = 16;

pub(super) enum Step {
    Alone(Id),
    Numbers(Numbers),
    Single(Fused<f32>),
    Double(Fused<f64>),
}

pub(super) struct Steps {
    pub program: Program,
    /// Each with the tensors that nothing needs after it.
    pub steps: Vec<(Step, Vec<Id>)>,
    /// By step, its instructions.
    pub groups: Vec<Vec<Id>>,
}

impl Steps {
    pub fn new(program: Program) -> Result<Self> {
        let groups = attach_totals(&program, split(&program, gather(&program)));
        let last_use = last_uses(&program, &groups);
        let mut steps = Vec::new();
        for (place, members) in groups.iter().enumerate() {
            let first = &program[members[0]];
            let is_output =
                |&id: &Id| last_use[id] > place && matches!(program[id].action, Action::Map(_));
            let outputs = || members.iter().copied().filter(is_output).collect();
            let step = match first.precision {
                _ if !joins_run(&program, first) => Step::Alone(members[0]),
                _ if first.shape.is_empty() => Step::Numbers(Numbers::new(&program, members)),
                Precision::Single => Step::Single(Fused::new(&program, members, outputs())?),
                Precision::Double => Step::Double(Fused::new(&program, members, outputs())?),
            };
            steps.push((step, Vec::new()));
        }
        for &id in groups.iter().flatten().filter(|&&id| !program[id].shape.is_empty()) {
            if let Some((_, done)) = steps.get_mut(last_use[id]) {
                done.push(id);
            }
        }
        Ok(Self { program, steps, groups })
    }
}

fn joins_run(program: &Program, instruction: &Instruction) -> bool {
    let is_scalar = |id: &Id| program[*id].shape.is_empty();
    match instruction.action {
        Action::Map(_) => true,
        Action::Check(check) => check.domain.event_rank() == 0,
        Action::Cast | Action::Noise(_) => {
            instruction.shape.is_empty() && instruction.inputs.iter().all(is_scalar)
        }
        _ => false,
    }
}

/// The instructions of each step. A run stays open to more members until another step needs it. Even
/// then it takes in a map that needs nothing later, whose inputs need then not be stored.
fn gather(program: &Program) -> Vec<Vec<Id>> {
    const OPEN: usize = usize::MAX;
    let (mut closed, mut open) = (Vec::<Vec<Id>>::new(), Vec::<Vec<Id>>::new());
    let mut places: Vec<Option<usize>> = vec![None; program.instructions.len()];
    for (id, instruction) in program.instructions.iter().enumerate() {
        if matches!(instruction.action, Action::Constant(_)) {
            continue;
        }
        let joins = joins_run(program, instruction);
        let is_own = |run: &[Id]| {
            let first @ Instruction { shape, precision, .. } = &program[run[0]];
            let fits = *shape == instruction.shape
                && (*precision == instruction.precision || shape.is_empty());
            joins && fits && joins_run(program, first)
        };
        let latest = instruction.inputs.iter().filter_map(|&x| places[x]).max();
        if let (Action::Map(_), Some(place)) = (&instruction.action, latest)
            && let Some(run) = closed.get_mut(place).filter(|run| is_own(run))
        {
            run.push(id);
            places[id] = latest;
            continue;
        }
        // A sampler, or a user's op, must never see a value that fails an earlier check.
        let is_guarded = instruction.is_kept()
            && !instruction.inputs.is_empty()
            && !matches!(instruction.action, Action::Check(_));
        let feeds = |run: &[Id]| instruction.inputs.iter().any(|x| run.binary_search(x).is_ok());
        let first_new = closed.len();
        closed.extend(open.extract_if(.., |run| !is_own(run) && (is_guarded || feeds(run))));
        match open.iter_mut().find(|run| is_own(run)) {
            Some(run) => run.push(id),
            None if joins => open.push(vec![id]),
            None => closed.push(vec![id]),
        }
        if open.len() > MOST_OPEN {
            closed.push(open.remove(0));
        }
        places[id] = Some(OPEN);
        for (place, group) in closed.iter().enumerate().skip(first_new) {
            group.iter().for_each(|&member| places[member] = Some(place));
        }
    }
    closed.extend(open);
    closed
}

/// Cuts each run of tensors that would write too many.
fn split(program: &Program, groups: Vec<Vec<Id>>) -> Vec<Vec<Id>> {
    let last_use = last_uses(program, &groups);
    let mut last_user = vec![0; last_use.len()];
    for (id, instruction) in program.instructions.iter().enumerate() {
        instruction.inputs.iter().for_each(|&x| last_user[x] = id);
    }
    let mut pieces = Vec::new();
    for (place, group) in groups.iter().enumerate() {
        let mut waiting = vec![&group[..]];
        while let Some(members) = waiting.pop() {
            let end = members[members.len() - 1];
            let outputs = members.iter().filter(|&&id| last_use[id] > place || last_user[id] > end);
            if program[end].shape.is_empty() || outputs.count() <= MOST_OUTPUTS {
                pieces.push(members.to_vec());
            } else {
                let (front, back) = members.split_at(members.len() / 2);
                waiting.extend([back, front]);
            }
        }
    }
    pieces
}

/// Moves each sum that can be a [`Total`] into the run that computes its terms.
fn attach_totals(program: &Program, groups: Vec<Vec<Id>>) -> Vec<Vec<Id>> {
    let (mut kept, mut runs) =
        (Vec::<Vec<Id>>::new(), vec![None::<usize>; program.instructions.len()]);
    for group in groups {
        let id = group[0];
        if let Some(run) = Total::of(program, id).and_then(|_| runs[program[id].inputs[0]]) {
            let place = kept[run].partition_point(|&member| member < id);
            kept[run].insert(place, id);
        } else {
            let run = joins_run(program, &program[id]).then_some(kept.len());
            group.iter().for_each(|&member| runs[member] = run);
            kept.push(group);
        }
    }
    kept
}

/// By instruction, the last step that needs it. The outputs outlive all steps.
fn last_uses(program: &Program, groups: &[Vec<Id>]) -> Vec<usize> {
    let mut last = vec![0; program.instructions.len()];
    for (place, members) in groups.iter().enumerate() {
        for &id in members {
            program[id].inputs.iter().chain([&id]).for_each(|&x| last[x] = place);
        }
    }
    program.outputs.iter().for_each(|&output| last[output] = groups.len());
    last
}
