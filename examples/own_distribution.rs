//! A distribution of your own: the Rayleigh, the length of a normal vector in the plane.
//!
//! With a sampler and a `log_prob` it gets the score function. With a CDF too it gets implicit
//! pathwise gradients, and the model does not change.

use stochgrad::Dist;
use stochgrad::extend::*;
use stochgrad_lab::{Check, Conformance};

struct Rayleigh {
    /// Only so that this program can show both.
    has_cdf: bool,
}

impl Distribution for Rayleigh {
    fn name(&self) -> &'static str {
        "Rayleigh"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("scale", Domain::Positive)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }

    // Plain Rust, which the tape cannot see into.
    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(noise.each(p, |p, rng| p[0] * rng.normal().hypot(rng.normal())))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        x.ln() - 2.0 * p[0].ln() - 0.5 * (x / p[0]).square()
    }

    fn cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        self.has_cdf.then(|| -(-0.5 * (x / p[0]).square()).expm1())
    }
}

fn main() -> Result<()> {
    for rayleigh in [&Rayleigh { has_cdf: false }, &Rayleigh { has_cdf: true }] {
        // Do the sampler, the density and the gradients agree with each other?
        let suite = Conformance::new(|p| Dist::new(rayleigh, &[p[0].into()]));
        let findings = suite.param("scale", 1.5).run()?;
        println!("{findings}");
        assert!(findings.passed());

        // It serves in a model as a built-in one does. Here E[x²] = 2 scale², with the slope 6.
        let model = |t: &Tape| {
            let x = t.sample("x", Dist::new(rayleigh, &[t.param("scale", 1.5).into()]));
            t.cost(x.square());
            Ok(())
        };
        let t = Tape::new(0);
        model(&t)?;
        println!("{}\n{}", t.explain()?, Check::new(model).run()?);
    }
    Ok(())
}
