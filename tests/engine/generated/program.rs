//! Whole stochastic graphs, generated: a list of steps that runs as a model.
//!
//! Every axis has length 2, so that nothing can be told apart by its size. There are two parameters,
//! and few enough draws to sum over them all.

use proptest::prelude::*;
use stochgrad::prelude::*;

use super::continuous::{Continuous, Sources, chains};
use crate::families::unbiased_estimators;

/// The values of the two parameters.
pub const A: f64 = 0.37;
pub const B: f64 = -0.61;

/// The most coins that one run flips, and the same once it has made its one continuous draw.
const MOST_BITS: usize = 6;
const MOST_BITS_WITH_REAL: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Coins,
    Index,
    OneHot,
    /// The one continuous draw.
    Real,
    Smooth,
    Rough,
    Axis,
    Binary,
    Cost,
    Baseline,
    /// Skips some steps if a comparison, read by Rust code, holds.
    Branch,
    /// Reads a value, and brings it back as a constant.
    Echo,
}

/// An action, its two operands counted back from the latest, and a number that picks the rest.
pub type Step = (Action, usize, usize, usize);

#[derive(Clone, Debug)]
pub struct Program {
    pub steps: Vec<Step>,
    /// Whether sites take any unbiased estimator, rather than only those that serve every order.
    pub any_estimator: bool,
    pub continuous: Continuous,
    /// Whether the transforms are written out in ops, after a draw of the family itself.
    pub by_hand: bool,
}

pub fn programs(any_estimator: bool) -> impl Strategy<Value = Program> {
    use Action::*;
    let step = |action: BoxedStrategy<Action>| {
        (action, prop_oneof![3 => Just(0), 2 => 0..6usize], 0..8usize, 0..10_000usize)
    };
    let first = prop_oneof![9 => Just(Coins), 1 => Just(Index), 1 => Just(OneHot), 1 => Just(Real)];
    let later = prop_oneof![
        4 => Just(Coins), 1 => Just(Index), 1 => Just(OneHot), 1 => Just(Real), 4 => Just(Smooth), 3 => Just(Rough),
        10 => Just(Axis), 9 => Just(Binary), 5 => Just(Cost), 2 => Just(Baseline), 2 => Just(Branch), 1 => Just(Echo),
    ];
    (step(first.boxed()), prop::collection::vec(step(later.boxed()), 2..12)).prop_map(
        move |(first, later)| Program {
            steps: [vec![first], later].concat(),
            any_estimator,
            continuous: Continuous::default(),
            by_hand: false,
        },
    )
}

/// Graphs that make a transformed draw early on, and whose costs may hold its `log_prob`.
pub fn transformed_programs(any_estimator: bool) -> impl Strategy<Value = Program> {
    (programs(any_estimator), chains(), 0..2usize).prop_map(|(mut program, continuous, place)| {
        program.steps[place].0 = Action::Real;
        Program { continuous, ..program }
    })
}

/// Graphs of every kind.
pub fn all_programs() -> impl Strategy<Value = Program> {
    prop_oneof![
        programs(false),
        programs(true),
        transformed_programs(false),
        transformed_programs(true)
    ]
}

/// Numbers with no pattern, so that no two paths cancel and no comparison ties.
fn scatter<'t, T: Float>(t: &'t Tape<T>, shape: &[usize], salt: usize) -> Result<Var<'t, T>> {
    Ok(t.constant(Tensor::from_fn(shape, |i| {
        T::from_f64(((i * 7 + salt % 97) as f64 * 1.37 + 0.4).sin())
    })?))
}

struct Run<'p, 't, T: Float> {
    t: &'t Tape<T>,
    program: &'p Program,
    vars: Vec<Var<'t, T>>,
    draws: Vec<Var<'t, T>>,
    without_baseline: Vec<Var<'t, T>>,
    bits: usize,
    has_real: bool,
}

impl Program {
    pub fn run<T: Float>(&self, t: &Tape<T>) -> Result<()> {
        self.draws(t).map(drop)
    }

    /// Runs the graph, and gives what it drew.
    pub fn draws<'t, T: Float>(&self, t: &'t Tape<T>) -> Result<Vec<Var<'t, T>>> {
        let vars = vec![t.param("a", A), t.param("b", B)];
        let mut run = Run {
            t,
            program: self,
            vars,
            draws: Vec::new(),
            without_baseline: Vec::new(),
            bits: 0,
            has_real: false,
        };
        let mut steps = self.steps.iter();
        while let Some(&(action, x, y, k)) = steps.next() {
            let [x, y] = [x, y].map(|back| run.vars[run.vars.len() - 1 - back % run.vars.len()]);
            if action == Action::Branch {
                if (x * scatter(t, &x.shape()?, k)?).sum().gt(0.0731).item()?.to_f64() == 1.0 {
                    steps.nth(k % 3);
                }
            } else if let Some(var) = run.step(action, x, y, k)? {
                let var = if var.shape()?.len() > 3 { var.sum_axis(k % 4) } else { var };
                run.vars.push(var);
            }
        }
        run.step(Action::Cost, run.vars[run.vars.len() - 1], run.vars[0], 0)?;
        Ok(run.draws)
    }
}

impl<'t, T: Float> Run<'_, 't, T> {
    fn step(
        &mut self,
        action: Action,
        x: Var<'t, T>,
        y: Var<'t, T>,
        k: usize,
    ) -> Result<Option<Var<'t, T>>> {
        let (t, shape) = (self.t, x.shape()?);
        let weights = scatter(t, &shape, k)?;
        Ok(Some(match action {
            Action::Coins | Action::Index | Action::OneHot | Action::Real => {
                return self.sample(action, x, k);
            }
            Action::Smooth => {
                [x.tanh(), (x + weights).sin(), x * weights, x.tanh().square(), x.softplus()][k % 5]
            }
            Action::Rough => {
                let u = x + 0.31 * weights - 0.4173;
                [
                    u.relu(),
                    u.abs(),
                    u.gt(0.0),
                    u.tanh().floor(),
                    u.gt(0.0).select(x, y),
                    u.lt(0.0).select_continuous(u.expm1(), u),
                ][k % 6]
            }
            Action::Axis => self.along_an_axis(x, y, k)?,
            Action::Binary => match k % 7 {
                0 | 1 => x * y.tanh(),
                2 => x + y,
                3 => x - 0.5 * y,
                4 => (x + y).sin(),
                5 => x.max(y + 0.2137),
                _ if shape.is_empty() || y.shape()?.is_empty() => x / (2.0 + y.sin()),
                _ => x.matmul(y.tanh()),
            },
            Action::Cost => {
                match k % 6 {
                    0 | 1 => t.cost((x + weights).sin()),
                    2 => t.cost((x * weights + y.cos()).mean() * self.vars[0]),
                    3 => t.cost(x),
                    4 => t.cost((x - y).sum() / 3.0),
                    _ => t.cost(1.7),
                }
                return Ok(None);
            }
            Action::Baseline => {
                if let Some(draw) = self.without_baseline.pop() {
                    t.baseline(draw, if k.is_multiple_of(2) { t.constant(1.3) } else { y.mean() });
                }
                return Ok(None);
            }
            Action::Echo => t.constant(if k.is_multiple_of(4) { x } else { x.gt(0.0731) }.value()?),
            Action::Branch => return Ok(None),
        }))
    }

    fn sample(&mut self, action: Action, x: Var<'t, T>, k: usize) -> Result<Option<Var<'t, T>>> {
        let t = self.t;
        let most = if self.has_real { MOST_BITS_WITH_REAL } else { MOST_BITS };
        let is_real = action == Action::Real && !self.has_real && self.bits <= MOST_BITS_WITH_REAL;
        let Some(room) = (most - self.bits).checked_ilog2().or(is_real.then_some(0)) else {
            return Ok(None);
        };
        let is_categorical = matches!(action, Action::Index | Action::OneHot);
        let batch_rank = if is_real { 0 } else { [0, 1, 1, 2, 2][k % 5].min(room as usize) };
        let shape = vec![2; batch_rank + usize::from(is_categorical)];
        let mut x = x.tanh();
        while x.shape()?.len() > shape.len() {
            x = x.mean_axis(0);
        }
        let p =
            x + self.vars[0] * scatter(t, &shape, k)? + self.vars[1] * scatter(t, &shape, k + 1)?;
        let Program { continuous, by_hand, .. } = self.program;
        let from = Sources { t, params: [self.vars[0], self.vars[1]], location: p, upstream: x };
        let dist = match action {
            _ if is_real && *by_hand => continuous.base(&from),
            _ if is_real => continuous.dist(&from),
            Action::Index => Categorical::logits(p),
            Action::OneHot => OneHotCategorical::logits(p),
            _ if k.is_multiple_of(7) => Bernoulli::probs(0.1 + 0.8 * p.sigmoid()),
            _ => Bernoulli::logits(p),
        };
        (self.bits, self.has_real) =
            (self.bits + (usize::from(!is_real) << batch_rank), self.has_real || is_real);
        let name = ["u", "v"][k / 5 % 2];
        let estimators = unbiased_estimators(0.5);
        let draw = match k / 10 % 8 {
            _ if self.program.any_estimator && !k.is_multiple_of(4) => {
                t.sample_with(name, dist, estimators[4 + k / 10 % (estimators.len() - 4)].clone())
            }
            0 | 1 => t.sample_with(name, dist, Score),
            2 => t.sample_with(name, dist, Score.baseline(0.9)),
            3 if is_real => t.sample_with(name, dist, Pathwise),
            _ => t.sample(name, dist),
        };
        self.draws.push(draw);
        self.without_baseline.push(draw);
        if !(is_real && continuous.is_transformed()) {
            return Ok(Some(draw));
        }
        // The distribution is made again, since a chain that is sure to be the same must do as well.
        let [draw, log_prob] = match by_hand {
            true => continuous.by_hand(&from, draw),
            false => [draw, continuous.dist(&from).log_prob(draw)],
        };
        if k.is_multiple_of(3) {
            self.vars.push(0.3 * log_prob);
        } else {
            t.cost(log_prob * (1.0 + draw.sin()) / 4.0);
        }
        Ok(Some(draw))
    }

    /// Every op that moves or mixes an axis.
    fn along_an_axis(&self, x: Var<'t, T>, y: Var<'t, T>, k: usize) -> Result<Var<'t, T>> {
        let (t, shape) = (self.t, x.shape()?);
        let rank = shape.len();
        if rank == 0 {
            return Ok(x * scatter(t, &[2], k)?);
        }
        let axis = k / 32 % rank;
        let tilted = x + 0.1 * scatter(t, &shape, k)?;
        let index = |shape: &[usize]| Ok::<_, Error>(scatter(t, shape, k)?.gt(0.0));
        Ok(match k % 26 {
            0 => x.sum_axis(axis),
            1 => x - x.mean(),
            2 => x * x.mean_axis(axis).unsqueeze(axis),
            3 => x.softmax(axis),
            4 => x.log_softmax(axis),
            5 => x.logsumexp(axis),
            6 => x.cumsum(axis),
            7 => x.roll(axis, 1),
            8 | 9 if rank > 1 => x.transpose(),
            10 => x.permute(&(1..rank).chain([0]).collect::<Vec<_>>()),
            11 => x.reshape(&[1 << rank]).roll(0, 1).reshape(&shape),
            12 => x.reshape(&[2, 1 << (rank - 1)]).softmax(k % 2).reshape(&shape),
            13 => x.unsqueeze(k / 32 % (rank + 1)).broadcast(&vec![2; rank + 1]),
            14 => t.concat(axis, &[x.slice(axis, 1..), x.slice(axis, ..1).square()]),
            15 => t.stack(axis, &[x, x.sin()]),
            16 => x.at(k / 32 % 2),
            17 => x.gather(axis, index(&[2])?),
            18 => x.pick(axis, y.gt(0.4173)),
            19 => scatter(t, &[2, 2], k)?.gather(k / 32 % 2, x.gt(0.4173)),
            20 => tilted.max_axis(axis),
            21 => tilted.argmax(axis),
            22 => x.tanh().prod_axis(axis),
            23 => x / (1.0 + tilted.norm()),
            24 => x.log_mean_exp(
                axis,
                if self.program.any_estimator {
                    [Weighting::Dreg, Weighting::Vimco][k / 64 % 2]
                } else {
                    Weighting::Plain
                },
            ),
            _ => scatter(t, &[2, 2], k)?.matmul(x),
        })
    }
}
