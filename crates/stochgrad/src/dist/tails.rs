//! Distribution functions. All follow from one, `ln(P(X ≤ x) / P(X > x))`, which keeps the digits of both
//! tails where either would round to 0 or to 1.

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::inside::lies_inside;
use super::{Dist, Instance};
use crate::graph::{Alias, Domain, End, Precision};
use crate::tape::{Family, Inverse, Operand, Support, SupportKind, Transforms, Var};

impl<'t, T> Dist<'t, T> {
    /// `P(X ≤ x)` for a distribution of numbers, at any `x`. Its `ln`, `ln_complement` and `logit` stay
    /// right where it rounds to 0 or 1.
    #[track_caller]
    pub fn cdf(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.ask("cdf", x, Instance::logit_cdf, |_, odds| odds.sigmoid())
    }

    /// `ln P(X ≤ x)`, however small that is.
    #[track_caller]
    pub fn log_cdf(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.ask("log_cdf", x, Instance::logit_cdf, |_, odds| odds.log_sigmoid())
    }

    /// `ln P(X > x)`, however small that is: the likelihood of a censored observation.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// t.cost(Weibull::new(t.param("scale", 1.0), 2.0).log_survival(t.constant(100.0)));
    /// let gradients = t.backward()?;
    /// assert!((gradients.cost() + 1e4).abs() < 1e-9 && (gradients["scale"].item()? - 2e4).abs() < 1e-9);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn log_survival(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.ask("log_survival", x, Instance::logit_cdf, |_, odds| (-odds).log_sigmoid())
    }

    /// The least `x` of the support whose [`cdf`](Self::cdf) reaches `level`, which lies from 0 to 1. To
    /// go far into the upper tail, give the level as the `sigmoid` of its log-odds.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let x = Gamma::new(1.0, 2.0).quantile(t.constant(1000.0).sigmoid()); // P(X > x) = e⁻¹⁰⁰⁰
    /// assert!((x.peek()?.item()? - 500.0).abs() < 1e-9);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn quantile(&self, level: Var<'t, T>) -> Var<'t, T> {
        self.ask("quantile", level, Instance::quantile_at_gate, |q, u| q.chain().to_draw(u))
    }

    /// `function` runs in `f64`, and `last` in the tape's width, so that the tape can undo it.
    #[track_caller]
    fn ask(
        &self,
        name: &str,
        x: Var<'t, T>,
        function: fn(&Instance<'t>, Var<'t>) -> Option<Var<'t>>,
        last: fn(&Instance<'t>, Var<'t>) -> Var<'t>,
    ) -> Var<'t, T> {
        let (core, line, x) = (x.core, x.core.line(), x.plain());
        let answer = || -> Result<Var<'t>> {
            let q = self.0.instance(core)?;
            let refusal = |expected: &str| {
                let message = format!("{} has no {name}; expected {expected}", q.family.name());
                Error::new(ErrorKind::Unsupported, message).on_line(line)
            };
            if !q.event().is_empty() {
                return Err(refusal("a distribution of single numbers"));
            }
            let shape = q.expect_value(name, x, line)?;
            let found = core.as_rule(line, Precision::Double, || {
                q.note_missing(x);
                function(&q, x)
            });
            match found {
                Some(found) => {
                    Ok(core.on_line(line, || last(&q, q.finish(found).broadcast(&shape))))
                }
                None if q.support().kind == SupportKind::Circle => Err(refusal(
                    "angles that start half a turn from `loc`, as those of `VonMises::new`",
                )),
                None => Err(refusal("a family with `Distribution::cdf` or `logit_cdf`")),
            }
        };
        answer().unwrap_or_else(|error| core.fail(error)).typed()
    }
}

impl<'t> Instance<'t> {
    /// The log-odds of `X ≤ x`, at any `x`.
    pub(super) fn logit_cdf(&self, x: Var<'t>) -> Option<Var<'t>> {
        let support = self.support();
        let x = if support.kind.is_discrete() { x.floor() } else { x };
        let [below, above] = beyond_ends(x, &support);
        let inside = match support.kind {
            kind if kind.is_discrete() => {
                [below, above].into_iter().flatten().fold(x, |x, beyond| beyond.either(0.0, x))
            }
            kind if kind != SupportKind::Circle && lies_inside(x, &support) => x,
            // The CDF does not jump at an end, but it has a kink there.
            _ => x.clamp(support.low, support.high),
        };
        let odds = if self.family.transforms().is_empty() {
            let reads = self.core.rule_reads();
            self.core.own(self.family.rule.logit_cdf(self.own(), inside)?.into()).given_reads(reads)
        } else {
            self.oriented(self.untransformed().logit_cdf(self.untransform(inside).0)?)
        };
        let odds = below.map_or(odds, |below| below.either(f64::NEG_INFINITY, odds));
        Some(above.map_or(odds, |above| above.either(f64::INFINITY, odds)))
    }

    fn quantile_at_gate(&self, level: Var<'t>) -> Option<Var<'t>> {
        level.require("quantile", "level", Domain::Between(0.0, 1.0));
        let base = self.untransformed();
        let logit =
            if base.support().kind.is_discrete() { lenient_logit(level) } else { level.logit() };
        let (logit, reads) = (self.oriented(logit), self.core.rule_reads());
        let u = match self.family.rule.quantile(self.own(), logit) {
            Some(u) => self.core.own(u.into()).given_reads(reads),
            None => base.invert(logit)?,
        };
        Some(self.chain().to_gate(u))
    }

    fn untransformed(&self) -> Self {
        let family = Family { rule: self.family.rule.clone(), transforms: Transforms::default() };
        Self { family, parameters: self.own().into(), ..self.clone() }
    }

    /// A transform that flips the line swaps its tails.
    fn oriented(&self, odds: Var<'t>) -> Var<'t> {
        self.chain().maps.iter().filter(|map| map.flips()).fold(odds, |odds, _| -odds)
    }
}

/// Where no mass lies up to `x`, and where all of it does. An end that `x` can reach only by rounding is
/// left out, since the tape may know the value from before that.
fn beyond_ends<'t>(x: Var<'t>, support: &Support<'t>) -> [Option<Var<'t>>; 2] {
    let known = x.known().interval;
    let is_clear = |end: Operand<'_>, own: End, side: f64| {
        end.as_literal().is_some_and(|end| {
            end.is_finite() && (side * own.at < side * end || own.at == end && own.is_open)
        })
    };
    let has_atom = support.kind.is_discrete() || support.kind == SupportKind::Inflated;
    let below = || if has_atom { x.lt(support.low) } else { x.le(support.low) };
    [
        (!is_clear(support.low, known.low, -1.0)).then(below),
        (!is_clear(support.high, known.high, 1.0)).then(|| x.ge(support.high)),
    ]
    .map(|beyond| beyond.map(|beyond| beyond.alias(Alias::Hold)))
}

/// The log-odds of `level`, less what rounding may have added: a level that is a value of a discrete CDF
/// must not lead to the next step.
fn lenient_logit(level: Var<'_>) -> Var<'_> {
    let is_single = level.core.precision == Precision::Single;
    let spacing = if is_single { f32::EPSILON.into() } else { f64::EPSILON };
    let logit = level
        .undone(Inverse::Logit)
        .unwrap_or_else(|| (level * level.lt(1.0).select(1.0 - spacing, 1.0)).logit());
    let slack = 2.0 * spacing + 1e-12;
    logit * (1.0 - slack * logit.sign()) - slack
}
