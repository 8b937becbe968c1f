//! Models with known gradients, made to mislead the checker. Half have a planted bias above the
//! tolerance. `MODELS=2000` runs more of them.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use stochgrad::prelude::*;
use stochgrad_lab::{Check, Findings, Verdict};

use crate::features::Feature;

/// SplitMix64, so that no noise here comes from the engine.
pub struct Stream(pub u64);

impl Stream {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let x = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((x ^ (x >> 31)) >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (TAU * self.uniform()).cos()
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.uniform()
    }

    fn log_between(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[(self.uniform() * choices.len() as f64) as usize]
    }
}

/// How the cost reaches the checker, which decides its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    /// `f(m)`.
    NoDraws,
    /// `2 b f(m)`, with a fair coin.
    Summed,
    /// `f(z)`, with `z ~ N(m, sd)`.
    Integrated,
    /// The mean of three `f(z)`.
    Sampled,
    /// `f(m) + z²`, as a mean over three `z`: the feature is not smoothed by the noise beside it.
    BesideNoise,
    /// As `Sampled`, by two functions.
    External,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    /// This much is added to the slope in `m`.
    Shift(f64),
    /// The estimator does not see the feature at all, as a step that is too wide does not.
    Blind,
}

/// Its cost is `height · (base + f(u)) + large · w`, where `u = (m - center) / scale`, or `z` for `m`.
#[derive(Clone, Copy, Debug)]
struct Model {
    form: Form,
    feature: Feature,
    m: f64,
    center: f64,
    scale: f64,
    /// In units of `scale`.
    sd: f64,
    height: f64,
    base: f64,
    large: f64,
    fault: Fault,
    order: usize,
    seed: u64,
}

impl Model {
    fn new(index: u64) -> Self {
        use Feature::*;
        use Form::*;
        let mut r = Stream(index);
        // Two functions reach the same sampled checker as a tape does, for a tenth of the time.
        let form = r.one_of(&[
            NoDraws,
            Summed,
            Integrated,
            Sampled,
            BesideNoise,
            External,
            External,
            External,
        ]);
        let is_smoothed = matches!(form, Integrated | Sampled | External);
        let features = [Wave, Wave, Bump, OddBump, Payoff, Window, SquareWave];
        let feature = r.one_of(&features[..if is_smoothed { 7 } else { 4 }]);
        let any_scale = r.log_between(1e-6, 1e6);
        let scale = r.one_of(&[any_scale, any_scale.log2().round().exp2()]);
        let any_center = r.log_between(1e-6, 1e6);
        let center = r.one_of(&[0.0, any_center, -any_center, any_center.round()]);
        let (mean, sd) = match feature {
            Wave | SquareWave => (r.uniform(), r.log_between(0.03, 0.25)),
            Bump | OddBump => {
                let (sd, off_center) = (r.log_between(0.1, 3.0), r.between(-2.0, 2.0));
                (r.one_of(&[0.0, off_center, off_center]) * sd.max(1.0), sd)
            }
            Payoff => (-r.between(0.5, 4.0), 1.0),
            Window => {
                let sd = r.log_between(0.1, 10.0);
                (-sd * r.between(0.0, 3.5), sd)
            }
        };
        let height = scale * r.log_between(1e-3, 1e3);
        let (any_base, any_large) = (r.log_between(1.0, 1e6), r.log_between(10.0, 1e4));
        let mut model = Self {
            form,
            feature,
            m: center + scale * mean,
            center,
            scale,
            sd,
            height,
            // A score with no baseline would drown in it.
            base: if feature.jumps() { 0.0 } else { r.one_of(&[0.0, 0.0, any_base]) },
            large: r.one_of(&[0.0, 0.0, 0.0, any_large]) * height / scale,
            fault: Fault::None,
            order: if form <= Summed { r.one_of(&[1, 1, 2]) } else { 1 },
            seed: index,
        };
        if index % 2 == 1 {
            let [own, noise] = model.slopes();
            let largest = (own + noise).abs().max(model.large);
            let allowed = (model.tolerance() * largest).max(model.floor());
            let shift = Fault::Shift(r.one_of(&[-1.0, 1.0]) * r.log_between(1.1, 10.0) * allowed);
            model.fault =
                if own.abs() > 1.1 * allowed { r.one_of(&[shift, Fault::Blind]) } else { shift };
        }
        model
    }

    /// The true slope in `m`: that of the feature, and that of the noise beside it.
    fn slopes(&self) -> [f64; 2] {
        let mean = (self.m - self.center) / self.scale;
        let slopes = match self.form {
            Form::NoDraws | Form::Summed => [self.feature.slope(mean, 0.0), 0.0],
            Form::BesideNoise => [self.feature.slope(mean, 0.0), 2.0 * mean / 100.0],
            _ => [self.feature.slope(mean, self.sd), 0.0],
        };
        slopes.map(|slope| slope * self.height / self.scale)
    }

    fn tolerance(&self) -> f64 {
        if self.form <= Form::Integrated { 0.005 } else { 0.1 }
    }

    fn floor(&self) -> f64 {
        0.01 * self.tolerance() * self.height / self.scale
    }

    fn on_tape(&self, t: &Tape) -> Result<()> {
        let m = t.param("m", self.m);
        let draws = |count| t.sample("z", Normal::new(m, self.sd * self.scale).iid(&[count]));
        let feature = |x: Var<'_>| -> Result<()> {
            let x = if self.fault == Fault::Blind && !self.feature.jumps() {
                x.stop_gradient()
            } else {
                x
            };
            let f = self.feature.on_tape((x - self.center) / self.scale).mean();
            match self.form {
                Form::Summed => {
                    t.cost(2.0 * self.height * f * t.sample("b", Bernoulli::probs(0.5)))
                }
                _ => t.cost(self.height * f),
            }
            Ok(())
        };
        match self.form {
            Form::Integrated => feature(draws(1))?,
            Form::Sampled => feature(draws(3))?,
            _ => feature(m)?,
        }
        if self.form == Form::BesideNoise {
            t.cost(self.height / 100.0 * ((draws(3) - self.center) / self.scale).square().mean());
        }
        if self.large > 0.0 {
            t.cost(self.large * t.param("w", self.scale));
        }
        if let Fault::Shift(shift) = self.fault {
            t.cost(shift * (m - m.stop_gradient()));
        }
        Ok(t.cost(self.height * self.base))
    }

    /// One replicate's cost, and its estimate of the slope in `m`: a score across jumps, or else a path.
    fn by_hand(&self, p: &Params, seed: u64) -> Result<[f64; 2]> {
        let (m, mut noise) = (p["m"].item()?, Stream(seed));
        let (mut f, mut slope) = (0.0, 0.0);
        for e in [(); 3].map(|()| noise.normal()) {
            let u = (m + self.sd * self.scale * e - self.center) / self.scale;
            let value = self.feature.value(u);
            f += value / 3.0;
            slope +=
                if self.feature.jumps() { value * e / self.sd } else { self.feature.slope(u, 0.0) };
        }
        let slope = slope / 3.0 * self.height / self.scale;
        let slope = match self.fault {
            Fault::None => slope,
            Fault::Shift(shift) => slope + shift,
            Fault::Blind => 0.0,
        };
        Ok([self.height * (self.base + f) + self.large * p["w"].item()?, slope])
    }

    fn check(&self) -> Result<Findings> {
        let (tolerance, floor) = (self.tolerance(), self.floor());
        if self.form == Form::External {
            let cost = |p: &Params, seed| Ok(self.by_hand(p, seed)?[0]);
            let gradient = |p: &Params, seed| {
                Ok(Params::new().with("m", self.by_hand(p, seed)?[1]).with("w", self.large))
            };
            let check = Check::external(
                cost,
                gradient,
                Params::new().with("m", self.m).with("w", self.scale),
            );
            return check
                .tolerance(tolerance)
                .floor(floor)
                .seed(self.seed)
                .max_draws(100_000)
                .run();
        }
        let check = Check::new(|t| self.on_tape(t)).order(self.order).seed(self.seed);
        let controls = match (self.fault, self.form) {
            (Fault::Blind, Form::Integrated | Form::Sampled) => Controls::new().force_pathwise("z"),
            _ => Controls::new(),
        };
        check.controls(controls).tolerance(tolerance).floor(floor).max_draws(20_000).run()
    }
}

#[test]
fn no_planted_bias_passes_and_right_models_fail_only_at_the_stated_rate() {
    let count: u64 = std::env::var("MODELS").map_or(48, |count| count.parse().unwrap());
    let (mut verdicts, mut wrong) = (BTreeMap::new(), [0, 0]);
    for model in (0..count).map(Model::new) {
        let findings = model.check().unwrap_or_else(|error| panic!("{model:?}: {error}"));
        let (is_biased, verdict) = (model.fault != Fault::None, findings.verdict());
        if verdict == if is_biased { Verdict::Pass } else { Verdict::Fail } {
            println!("{model:?}, with slopes {:?}:\n{findings}", model.slopes());
            wrong[usize::from(is_biased)] += 1;
        }
        verdicts.entry((model.form, is_biased)).or_insert([0; 3])[verdict as usize] += 1;
    }
    for ((form, is_biased), [passed, failed, open]) in &verdicts {
        println!(
            "{form:?}, biased: {is_biased}: {passed} pass, {failed} fail, {open} inconclusive"
        );
    }
    let [false_fails, false_passes] = wrong;
    assert_eq!(false_passes, 0);
    // Each right model may fail with a chance of 0.001. This allows three standard errors more.
    let expected = 0.001 * count as f64 / 2.0;
    assert!(
        f64::from(false_fails) <= expected + 3.0 * expected.sqrt(),
        "{false_fails} false alarms"
    );
    let open: u64 = verdicts.values().map(|counts| counts[Verdict::Inconclusive as usize]).sum();
    assert!(5 * open <= count, "{open} of {count} are inconclusive");
}
