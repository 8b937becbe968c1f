//! Graphs made by hand for tests. Their gradient norms are arbitrary.

use super::graph::Edge::{self, Jump, Kink, Smooth, Stop};
use super::graph::{Cost, Graph, Kind, Line, Node, Read, Site};

pub(crate) const HOSTILE: &str = "<script>\"&";

fn line(number: u32) -> Line {
    Line { file: "src/model.rs", number }
}

impl Graph {
    fn push(&mut self, kind: Kind, at: u32, inputs: &[usize], edge: Edge) -> usize {
        let inputs = inputs.iter().map(|&input| (input, edge)).collect();
        self.nodes.push(Node {
            kind,
            line: line(at),
            shape: vec![],
            inputs,
            pathwise: 0.0,
            score: 0.0,
        });
        self.nodes.len() - 1
    }

    pub(super) fn param(&mut self, name: &str, pathwise: f64, score: f64) -> usize {
        let node = self.push(Kind::Param { name: name.into() }, 1, &[], Smooth);
        (self.nodes[node].pathwise, self.nodes[node].score) = (pathwise, score);
        node
    }

    pub(super) fn op(&mut self, name: &'static str, edge: Edge, inputs: &[usize]) -> usize {
        self.push(Kind::Op { name }, 5, inputs, edge)
    }

    fn chain(&mut self, names: &[&'static str], input: usize) -> usize {
        names.iter().fold(input, |input, name| self.op(name, Smooth, &[input]))
    }

    /// A site, closed if a reason is given.
    pub(super) fn site(
        &mut self,
        at: u32,
        [name, law, reason]: [&str; 3],
        inputs: &[usize],
    ) -> usize {
        let open = reason.is_empty();
        let estimator = if open { "pathwise" } else { "score" }.into();
        let (name, distribution, reason) = (name.into(), law.into(), reason.into());
        self.sites.push(Site { name, distribution, estimator, reason, open, biased: false });
        let node = self.push(Kind::Site { index: self.sites.len() - 1 }, at, inputs, Smooth);
        (self.nodes[node].pathwise, self.nodes[node].score) = (2.41, 1.27);
        node
    }

    pub(super) fn cost(&mut self, at: u32, node: usize) {
        self.costs.push(Cost { node, line: line(at), reads_before: self.reads.len() });
    }

    pub(super) fn read(&mut self, at: u32, node: usize) {
        self.reads.push(Read { node, line: line(at) });
    }

    fn mlp(&mut self, name: &str, input: usize) -> usize {
        (0..2).fold(input, |input, layer| {
            let weight = self.param(&format!("{name}.{layer}.weight"), 4.0, 0.0);
            let bias = self.param(&format!("{name}.{layer}.bias"), 3.0, 0.0);
            let product = self.op("matmul", Smooth, &[input, weight]);
            let sum = self.op("add", Smooth, &[product, bias]);
            self.op("relu", Kink, &[sum])
        })
    }
}

const DISCRETE: &str = "has no reparameterization";

/// `z ~ Normal(mu, 1)`, `b ~ Bernoulli(logits z)`, and the cost `(z - 2)² + 3b`.
pub(crate) fn mixed(name: &str) -> Graph {
    let mut g = Graph::default();
    let mu = g.param("mu", 2.41, 1.27);
    let one = g.push(Kind::Constant, 2, &[], Smooth);
    let z = g.site(2, [name, "Normal", ""], &[mu, one]);
    let b = g.site(3, ["b", "Bernoulli", DISCRETE], &[z]);
    let terms = [g.chain(&["sub", "square"], z), g.chain(&["mul"], b)];
    let sum = g.op("add", Smooth, &terms);
    g.cost(4, sum);
    g
}

pub(crate) fn vae() -> Graph {
    let mut g = Graph::default();
    let x = g.push(Kind::Input { name: "x".into() }, 10, &[], Smooth);
    let code = g.mlp("encoder", x);
    let posterior = [g.chain(&["slice"], code), g.chain(&["slice", "exp"], code)];
    let z = g.site(12, ["z", "Normal", ""], &posterior);
    (g.nodes[x].shape, g.nodes[z].shape) = (vec![128, 784], vec![128, 20]);
    let logits = g.mlp("decoder", z);
    let likelihood = g.op("log_prob", Smooth, &[logits, x]);
    let kl = g.op("kl", Smooth, &posterior);
    g.cost(14, likelihood);
    g.cost(15, kl);
    g
}

/// A policy acts on a state, which then moves at random; each step has a cost.
pub(crate) fn rollout(steps: usize) -> Graph {
    let mut g = Graph::default();
    let (policy, drift) = (g.param("policy", 0.0, 812.0), g.param("drift", 35.2, 96.1));
    let mut state = g.push(Kind::Constant, 2, &[], Smooth);
    for step in 0..steps {
        let logit = g.op("mul", Smooth, &[policy, state]);
        let action = g.site(6, [&format!("a{step}"), "Bernoulli", DISCRETE], &[logit]);
        let push = g.op("mul", Smooth, &[action, drift]);
        let mean = g.op("add", Smooth, &[state, push]);
        state = g.site(7, ["s", "Normal", ""], &[mean]);
        let loss = g.chain(&["square"], state);
        g.cost(8, loss);
    }
    g
}

/// `cost(w); if b.item() == 1 { cost(w²) }`
pub(crate) fn branch() -> Graph {
    let mut g = Graph::default();
    let (logit, w) = (g.param("logit", 0.0, 0.5), g.param("w", 3.0, 0.0));
    let b = g.site(3, ["b", "Bernoulli", DISCRETE], &[logit]);
    g.cost(4, w);
    g.read(5, b);
    let square = g.chain(&["square"], w);
    g.cost(6, square);
    g
}

/// `cost(z > 0)`
pub(crate) fn jump() -> Graph {
    let mut g = Graph::default();
    let mu = g.param("mu", 0.0, 0.73);
    let z = g.site(3, ["z", "Normal", "has a live path to a jump at model.rs:5"], &[mu]);
    let above = g.op("gt", Jump, &[z]);
    g.cost(6, above);
    g
}

/// `cost(b * stop_gradient(w))`, with a straight-through `b`.
pub(crate) fn stopped() -> Graph {
    let mut g = Graph::default();
    let (logit, w) = (g.param("logit", 0.6, 0.0), g.param("w", 0.0, 0.0));
    let b = g.site(3, ["b", "Bernoulli", ""], &[logit]);
    (g.sites[0].estimator, g.sites[0].biased) = ("straight-through".into(), true);
    let frozen = g.op("stop_gradient", Stop, &[w]);
    let product = g.op("mul", Smooth, &[b, frozen]);
    g.cost(6, product);
    g
}

/// Every kind of node, joined at random, under names and lines that do not fold.
pub(crate) fn tangle(seed: u64, size: u32) -> Graph {
    let mut state = seed;
    let mut below = |n: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % n
    };
    let mut g = Graph::default();
    g.param("first", f64::NAN, f64::INFINITY);
    for at in 0..size {
        let name: String = (0..1 + below(9)).map(|_| char::from(b'a' + below(26) as u8)).collect();
        let inputs = [below(g.nodes.len()), below(g.nodes.len())];
        match below(10) {
            0 => _ = g.param(&name, 1.0, 2.0),
            1 => _ = g.push(Kind::Input { name }, at, &[], Smooth),
            2..=4 => {
                g.site(at % 17, [&name, "Normal", ["", DISCRETE][below(2)]], &inputs);
                g.sites.last_mut().unwrap().biased = below(4) == 0;
            }
            5 => g.cost(at, inputs[0]),
            6 => g.read(at, inputs[0]),
            _ => {
                _ = g.push(
                    Kind::Op { name: "op" },
                    at,
                    &inputs,
                    [Smooth, Kink, Jump, Stop][below(4)],
                )
            }
        }
    }
    g
}
