//! Generated thresholds, against differences of the expected cost. `GRAPHS=20000` runs more.
//!
//! A margin is a chain of maps of one continuous draw. The expected cost is found without any rule of the
//! engine: each jump is located by bisection, and the pieces between are integrated.

use proptest::prelude::*;
use stochgrad::ErrorKind;
use stochgrad::prelude::*;

use crate::common::{flat, graph_runner};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Map {
    Shift,
    Scale,
    Fall,
    Exp,
    Tanh,
    Softplus,
    Sigmoid,
    Erf,
    /// Adds, or scales by, something of the coin before it.
    AddCoin,
    TimesCoin,
    Relu,
    Clamp,
    Abs,
    Square,
    Sin,
    /// Adds the draw itself again.
    Twice,
}

const MONOTONE: [Map; 9] = [
    Map::Shift,
    Map::Scale,
    Map::Fall,
    Map::Exp,
    Map::Tanh,
    Map::Softplus,
    Map::Sigmoid,
    Map::Erf,
    Map::AddCoin,
];
const OTHERS: [Map; 7] =
    [Map::TimesCoin, Map::Relu, Map::Clamp, Map::Abs, Map::Square, Map::Sin, Map::Twice];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Normal,
    /// On (0, 1), (0, ∞), and an interval that moves.
    Beta,
    Gamma,
    Uniform,
}

#[derive(Clone, Debug)]
struct Threshold {
    maps: Vec<Map>,
    /// The draw at which it flips, at the given parameters and with the coin at 1.
    root: f64,
    is_above: bool,
    /// Whether the threshold itself moves with `b`.
    moves: bool,
    /// Whether it is written twice, so that two jumps tie.
    is_tied: bool,
}

#[derive(Clone, Debug)]
struct Program {
    family: Family,
    thresholds: Vec<Threshold>,
    is_open: bool,
    /// The jumps set the chance of a later coin.
    has_later_site: bool,
    /// Rust code reads the first coin, or a jump.
    reads: Option<bool>,
}

const AT: [f64; 2] = [0.37, -0.61];

fn programs() -> impl Strategy<Value = Program> {
    use prop::sample::select;
    let map = prop_oneof![7 => select(&MONOTONE[..]), 1 => select(&OTHERS[..])];
    let flag = |chance| prop::bool::weighted(chance);
    let threshold = (prop::collection::vec(map, 0..4), 0.15..0.85, flag(0.5), flag(0.7), flag(0.2))
        .prop_map(|(maps, root, is_above, moves, is_tied)| Threshold {
            maps,
            root,
            is_above,
            moves,
            is_tied,
        });
    let families = select(&[Family::Normal, Family::Beta, Family::Gamma, Family::Uniform][..]);
    let reads = prop_oneof![16 => Just(None), 3 => Just(Some(false)), 1 => Just(Some(true))];
    (families, prop::collection::vec(threshold, 1..3), flag(0.4), flag(0.3), reads).prop_map(
        |(family, thresholds, is_open, has_later_site, reads)| Program {
            family,
            thresholds,
            is_open,
            has_later_site,
            reads,
        },
    )
}

impl Map {
    fn of<'t>(self, x: Var<'t>, [z, coin, a, b]: [Var<'t>; 4]) -> Var<'t> {
        match self {
            Self::Shift => x + 0.3 * a,
            Self::Scale => x * (1.0 + 0.2 * b),
            Self::Fall => 0.4 - x,
            Self::Exp => (0.5 * x).exp(),
            Self::Tanh => (0.5 * x).tanh(),
            Self::Softplus => x.softplus(),
            Self::Sigmoid => x.sigmoid(),
            Self::Erf => (0.3 * x).erf(),
            Self::AddCoin => x + 0.01 * coin,
            Self::TimesCoin => x * coin,
            Self::Relu => (x + 0.7).relu(),
            Self::Clamp => x.clamp(-3.0, 4.0),
            Self::Abs => (x - 0.05).abs(),
            Self::Square => (x - 0.05).square(),
            Self::Sin => x.sin(),
            Self::Twice => x + 0.5 * z,
        }
    }
}

impl Threshold {
    fn mapped<'t>(&self, all: [Var<'t>; 4]) -> Var<'t> {
        self.maps.iter().fold(all[0], |x, map| map.of(x, all))
    }

    fn level(&self) -> f64 {
        let t = Tape::new(0);
        self.mapped([self.root, 1.0, AT[0], AT[1]].map(|x| t.constant(x)))
            .peek()
            .unwrap()
            .item()
            .unwrap()
    }

    fn holds<'t>(&self, all: [Var<'t>; 4], level: f64) -> Var<'t> {
        let level =
            if self.moves { level + 0.05 * (all[3] - AT[1]) } else { all[3].constant(level) };
        let once =
            || if self.is_above { self.mapped(all).gt(level) } else { self.mapped(all).le(level) };
        if self.is_tied { once() * once() } else { once() }
    }
}

impl Program {
    fn dist<'t>(&self, a: Var<'t>) -> Dist<'t> {
        match self.family {
            Family::Normal => Normal::new(a, 0.6),
            Family::Beta => Beta::new(2.63 + a, 3.0),
            Family::Gamma => Gamma::new(3.0, 4.0 + a),
            Family::Uniform => Uniform::new(0.0, 0.8 + a),
        }
    }

    /// What the jumps add up to, and the jumps themselves as one number.
    fn steps<'t>(&self, all: [Var<'t>; 4], levels: &[f64]) -> [Var<'t>; 2] {
        let holds = self.thresholds.iter().zip(levels).map(|(own, &level)| own.holds(all, level));
        holds.fold([0.0, 0.0].map(|x| all[0].constant(x)), |[sum, code], step| {
            [sum + step * (1.0 + 0.5 * sum + all[0].cos()), 2.0 * code + step]
        })
    }

    fn run(&self, t: &Tape, levels: &[f64]) -> Result<()> {
        let (a, b) = (t.param("a", AT[0]), t.param("b", AT[1]));
        let coin = t.sample("coin", Bernoulli::probs(0.5));
        let z = if self.is_open {
            t.sample_with("z", self.dist(a), Boundary)
        } else {
            t.sample("z", self.dist(a))
        };
        let [sum, code] = self.steps([z, coin, a, b], levels);
        if let Some(reads_jump) = self.reads {
            if reads_jump { code } else { coin }.item()?;
        }
        Ok(t.cost(if self.has_later_site {
            3.0 * t.sample("later", Bernoulli::logits(sum - 1.0))
        } else {
            sum
        }))
    }

    /// By Gauss-Legendre quadrature, between the jumps that a grid and bisection find.
    fn expected_cost(&self, [a, b]: [f64; 2], levels: &[f64]) -> f64 {
        let (low, high) = match self.family {
            Family::Normal => (-4.0, 4.7),
            Family::Beta => (1e-9, 1.0 - 1e-9),
            Family::Gamma => (1e-9, 7.0),
            Family::Uniform => (0.0, 0.8 + a),
        };
        let given = |coin: f64| {
            let at = |zs: Vec<f64>, is_code: bool| {
                let t = Tape::new(0);
                let (z, a) = (t.constant(Tensor::new(&[zs.len()], zs).unwrap()), t.constant(a));
                let [sum, code] = self.steps([z, t.constant(coin), a, t.constant(b)], levels);
                let cost = if self.has_later_site { 3.0 * (sum - 1.0).sigmoid() } else { sum };
                if is_code { code } else { cost * self.dist(a).log_prob(z).exp() }
                    .peek()
                    .unwrap()
                    .to_vec()
            };
            let mut edges: Vec<f64> =
                (0..=1500).map(|i| low + (high - low) * f64::from(i) / 1500.0).collect();
            let mut codes = at(edges.clone(), true);
            // Each cell in which a jump flips is cut into 64, again and again.
            for _ in 0..6 {
                let flips: Vec<usize> =
                    (1..edges.len()).filter(|&i| codes[i] != codes[i - 1]).collect();
                // A sine of something steep flips too often to follow.
                if flips.len() > 200 {
                    return f64::NAN;
                }
                let cuts = |&i: &usize| {
                    (1..64).map({
                        let (from, to) = (edges[i - 1], edges[i]);
                        move |k| from + (to - from) * f64::from(k) / 64.0
                    })
                };
                let fresh: Vec<f64> = flips.iter().flat_map(cuts).collect();
                let mut all: Vec<_> = edges
                    .into_iter()
                    .zip(codes)
                    .chain(fresh.clone().into_iter().zip(at(fresh, true)))
                    .collect();
                all.sort_by(|x, y| x.0.total_cmp(&y.0));
                (edges, codes) = all.into_iter().unzip();
            }
            let nodes = |cell: &[f64]| {
                [-1.0, 1.0].map(|side| {
                    cell[0].midpoint(cell[1]) + side * (cell[1] - cell[0]) / 12.0_f64.sqrt()
                })
            };
            let values = at(edges.windows(2).flat_map(nodes).collect(), false);
            edges
                .windows(2)
                .zip(values.chunks(2))
                .map(|(cell, f)| (cell[1] - cell[0]) * (f[0] + f[1]) / 2.0)
                .sum::<f64>()
        };
        given(0.0).midpoint(given(1.0))
    }

    /// Whether it is answered, and could be judged. An answer must be right.
    fn is_answered(&self) -> Result<bool, TestCaseError> {
        const DRAWS: u64 = 1024;
        let levels: Vec<f64> = self.thresholds.iter().map(Threshold::level).collect();
        let (mut sums, mut t) = ([[0.0; 2]; 2], Tape::new(5));
        let mut add =
            |entry: usize, x: f64| sums[entry] = [sums[entry][0] + x, sums[entry][1] + x * x];
        if let Err(error) = self.run(&t, &levels).and_then(|()| t.backward()) {
            prop_assert_eq!(error.kind(), ErrorKind::Bias, "{}", error);
            return Ok(false);
        } else if self.reads.is_none() {
            let mut plan = Tape::new(5).plan(|t| self.run(t, &levels))?;
            plan.run_many(0..DRAWS, |block| {
                block
                    .gradient()
                    .enumerate()
                    .for_each(|(entry, all)| all.iter().for_each(|&x| add(entry, x)));
            })?;
        } else {
            for replicate in 0..DRAWS {
                t.reset_to(replicate);
                self.run(&t, &levels)?;
                flat(&t.backward()?, &["a", "b"])
                    .into_iter()
                    .enumerate()
                    .for_each(|(entry, x)| add(entry, x));
            }
        }
        for (entry, [sum, squares]) in sums.into_iter().enumerate() {
            let moved = |by: f64| {
                self.expected_cost(
                    std::array::from_fn(|i| AT[i] + by * f64::from(i == entry)),
                    &levels,
                )
            };
            let mean = sum / DRAWS as f64;
            let error = ((squares / DRAWS as f64 - mean * mean).max(0.0) / DRAWS as f64).sqrt();
            // Over 40,000 entries, 6 standard errors are passed by chance once in 10,000 runs.
            let agrees =
                |truth: f64| (mean - truth).abs() <= 6.0 * error + 1e-3 * (1.0 + truth.abs());
            let slope = |step: f64| (moved(step) - moved(-step)) / (2.0 * step);
            // Near the turn of a square, the expected cost bends within the first step.
            let truth = Some(slope(1e-6)).filter(|&x| agrees(x)).unwrap_or_else(|| slope(1e-9));
            if truth.is_nan() {
                return Ok(false);
            }
            prop_assert!(agrees(truth), "entry {entry}: {mean} ± {error}; expected {truth}");
        }
        Ok(true)
    }

    fn is_monotone(&self) -> bool {
        let mut maps = self.thresholds.iter().flat_map(|own| &own.maps);
        self.reads != Some(true) && maps.all(|map| MONOTONE.contains(map))
    }
}

#[test]
fn moving_thresholds_are_right_or_refused_and_the_monotone_are_answered() {
    let counts = std::cell::RefCell::new([[0; 2]; 2]);
    let run = |program: Program| {
        Ok(counts.borrow_mut()[usize::from(program.is_monotone())]
            [usize::from(program.is_answered()?)] += 1)
    };
    graph_runner(150).run(&programs(), run).unwrap();
    let [others, [refused, answered]] = counts.into_inner();
    println!(
        "monotone: {answered} answered, {refused} refused; others, refused and answered: {others:?}"
    );
    assert!(answered >= 4 * refused);
}
