//! The conformance suite passes a user's own distribution, and finds each fault that is planted in it.

use stochgrad::Dist;
use stochgrad::extend::*;
use stochgrad_lab::{Conformance, Conformity};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Sampler,
    Normalizer,
    Path,
    Mean,
    Entropy,
    Cut,
    Mode,
    Cdf,
    Quantile,
}

/// An exponential distribution by its scale, of a number or of a vector. Its fault is a factor near 1.
struct Wait {
    fault: Fault,
    rank: usize,
}

impl Wait {
    fn factor(&self, fault: Fault) -> f64 {
        if self.fault == fault { 1.05 } else { 1.0 }
    }

    fn total<'t>(&self, x: Var<'t>) -> Var<'t> {
        if self.rank == 1 { x.sum_axis(-1) } else { x }
    }
}

const SCALE: Parameter = Parameter::new("scale", Domain::Positive);

impl Distribution for Wait {
    fn name(&self) -> &'static str {
        "Wait"
    }

    fn parameters(&self) -> &[Parameter] {
        if self.rank == 1 { const { &[SCALE.vector()] } } else { &[SCALE] }
    }

    fn event_rank(&self) -> usize {
        self.rank
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let x = -noise.uniform().ln() * p[0] * self.factor(Fault::Sampler);
        Draw::first_order(x, x * self.factor(Fault::Path).powi(4))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let scale = if self.fault == Fault::Cut { p[0].stop_gradient() } else { p[0] };
        self.total(-x / scale - scale.ln() * self.factor(Fault::Normalizer))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] * self.factor(Fault::Mean))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] * (self.factor(Fault::Mode) - 1.0))
    }

    fn cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(-(-x / p[0] * self.factor(Fault::Cdf)).expm1())
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        (self.fault == Fault::Quantile).then(|| 1.05 * p[0] * logit.softplus())
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.total(p[0].ln() + self.factor(Fault::Entropy)))
    }
}

fn findings(fault: Fault, rank: usize) -> Conformity {
    let family: &'static Wait = Box::leak(Box::new(Wait { fault, rank }));
    let suite = Conformance::new(|p| Dist::new(family, &[p[0].into()]));
    if rank == 1 { suite.param("scale", [2.0, 3.0]) } else { suite.param("scale", 2.0) }
        .run()
        .unwrap()
}

#[test]
fn a_right_distribution_passes_every_test_that_applies() {
    let number = findings(Fault::None, 0);
    assert!(number.passed() && findings(Fault::None, 1).passed(), "{number}");
    let tests = "finite: log_prob, finite: gradient, cuts in log_prob, mass, draws, score: scale, \
                 pathwise: scale, mean, entropy, mode, cdf: 0.1, quantile: 0.1, cdf: 0.5, quantile: 0.5, \
                 cdf: 0.9, quantile: 0.9";
    assert_eq!(number.tests().collect::<Vec<_>>().join(", "), tests);
}

#[test]
fn each_planted_fault_fails_its_own_test() {
    let cases = [
        (Fault::Sampler, "draws"),
        (Fault::Normalizer, "mass"),
        (Fault::Normalizer, "score"),
        (Fault::Path, "pathwise"),
        (Fault::Mean, "mean"),
        (Fault::Entropy, "entropy"),
        (Fault::Cut, "cuts"),
        (Fault::Mode, "mode"),
        (Fault::Cdf, "cdf"),
        (Fault::Quantile, "quantile"),
    ];
    for (fault, test) in cases {
        for rank in 0..=usize::from(![Fault::Cdf, Fault::Quantile].contains(&fault)) {
            let findings = findings(fault, rank);
            assert!(
                findings.failures().any(|failed| failed.starts_with(test)),
                "{test}\n{findings}"
            );
        }
    }
}

#[test]
fn a_suite_that_cannot_run_says_why() {
    let suite = || Conformance::new(|p| Exponential::new(p[0]));
    let message = |suite: Conformance| suite.run().unwrap_err().to_string();
    assert!(message(suite()).contains("no parameter"));
    assert!(message(suite().param("rate", 1.0).draws(5)).contains("5 draws"));
    assert!(message(suite().param("rate", [1.0, 2.0])).contains("a batch of shape [2]"));
    assert!(message(suite().param("rate", -1.0)).contains("rate = -1; expected positive"));
}
