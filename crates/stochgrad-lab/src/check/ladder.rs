//! The derivative of a function that has no noise but its rounding, from its values alone.
//!
//! Wide steps can agree with each other and all be wrong: they may span whole waves, or step over a
//! bump. So the finest steps that agree have the last word.

use std::collections::BTreeMap;

use stochgrad::{Float, Result};

use super::difference::{Difference, Point, RATIO, finest_rung, stencil, step};
use super::layout::Layout;
use crate::exact::{Part, epsilon};

/// The widest rung. Its step is over 10⁷ times a parameter's size.
const WIDEST_RUNG: i32 = -32;

/// How much wider a step may be than the distance to the nearest jump: 20 times.
const RUNGS_PAST_JUMP: u32 = 4;

/// One entry's differences, at any rung.
pub(super) struct Ladder<'a, T: Float, F> {
    layout: &'a Layout<T>,
    entry: &'a [usize],
    /// The function, which is NaN outside its domain.
    function: F,
    known: BTreeMap<i32, Quotients>,
}

/// The quotients from the right and from the left, at one step.
#[derive(Clone, Copy)]
struct Quotients {
    sides: [f64; 2],
    /// The error that the function's own errors can cause.
    noise: f64,
    /// The most that the step changed the function.
    change: f64,
}

/// A derivative from three neighbouring steps.
#[derive(Clone, Copy)]
pub(super) struct Rung {
    place: i32,
    pub value: f64,
    /// How far off `value` may be.
    pub error: f64,
    /// At a kink, the derivatives from the two sides lie this far from `value`.
    pub kink: f64,
    /// The part of `error` that the function's own errors can cause.
    noise: f64,
    /// Whether the central differences bend with the step, as they do on a smooth curve.
    is_curved: bool,
}

/// What a descent of the ladder found.
#[derive(Default)]
pub(super) struct Descent {
    pub best: Option<Rung>,
    /// Finer rungs that contradict the best, but could be the stairs that rounding makes.
    pub rivals: Vec<Rung>,
}

impl Rung {
    pub fn width(&self) -> f64 {
        self.error + self.kink
    }

    /// How far this value lies outside all that `other` allows.
    fn beyond(&self, other: &Self) -> f64 {
        (self.value - other.value).abs() - other.width()
    }
}

impl<'a, T: Float, F: FnMut(&Point) -> Result<Part>> Ladder<'a, T, F> {
    pub fn new(layout: &'a Layout<T>, entry: &'a [usize], function: F) -> Self {
        Self { layout, entry, function, known: BTreeMap::new() }
    }

    /// Narrows the step until the difference is sharp, or noise takes over, and no
    /// finer step objects.
    pub fn descend(&mut self) -> Result<Descent> {
        let (tolerance, floor) = self.layout.tolerances(false);
        let blur = |rung: &Rung| rung.error + rung.kink * tolerance / 5.0;
        let (mut found, mut is_disputed) = (Descent::default(), false);
        // A curvature divides the function's errors by the step twice, so its best step is wider.
        let first = if self.entry.len() == 2 { 0 } else { 1 };
        for place in first..=self.finest() {
            let rung = self.rung(place)?;
            let is_better = match found.best {
                Some(best) if rung.beyond(&best) > rung.width() => {
                    let next = self.rung(place + 1)?;
                    let both = |holds: &dyn Fn(&Rung) -> bool| holds(&rung) && holds(&next);
                    let is_rival = both(&|r| r.beyond(&best) > 2.0 * r.width());
                    let is_clear = both(&|r| r.beyond(&best) > 16.0 * r.width() - 14.0 * r.noise);
                    // Between two stairs of rounding a function is straight, with a slope of its own.
                    let is_real = rung.is_curved || self.steps(place).all(|h| h > grain::<T>());
                    found.rivals.extend(is_rival.then_some(rung));
                    is_clear && is_real
                }
                best => {
                    best.is_none_or(|best| blur(&rung) < blur(&best)) && self.is_settled(&rung)?
                }
            };
            if is_better {
                (found, is_disputed) = (Descent { best: Some(rung), rivals: Vec::new() }, false);
            }
            let Some(best) = found.best else { continue };
            let goal = (tolerance * best.value.abs()).max(floor) / 50.0;
            if !is_disputed && (best.width() <= goal || rung.noise > blur(&best)) {
                is_disputed = self.finer_steps_dispute(&best)?;
                if !is_disputed {
                    break;
                }
            }
        }
        Ok(found)
    }

    /// The widest rung that still gives the derivative between jumps to within the tolerance of
    /// sampling, and that changes the function by no more than about `reach`. There is none if no
    /// step changes it at all.
    pub fn widest(&mut self, reach: f64) -> Result<Option<i32>> {
        let Some(best) = self.descend()?.best else { return Ok(None) };
        let (tolerance, floor) = self.layout.tolerances(true);
        let slack = (tolerance * best.value.abs()).max(floor) / 2.0 + best.width();
        let miss = |found: Difference| (found.value - best.value).abs() + found.kink.abs();
        // A reach of 0 says that the draws have shown no spread yet, and bounds nothing.
        let is_too_far = |quotients: Quotients| quotients.change > reach && reach > 0.0;
        let mut place = best.place;
        while is_too_far(self.quotients(place)?)
            && place < self.finest()
            && miss(self.difference(place + 1)?) + self.quotients(place + 1)?.noise <= slack / 16.0
        {
            place += 1;
        }
        // A miss that comes all at once is a jump, and jumps average out. Past the first, the miss of
        // the smooth part is taken to go on growing as `h⁴`.
        let (mut smooth_miss, mut past_jump) = (miss(self.difference(place)?), 0);
        while place > WIDEST_RUNG && self.quotients(place - 1)?.change <= reach {
            let next = miss(self.difference(place - 1)?);
            if next <= slack && past_jump == 0 {
                smooth_miss = next;
            } else {
                (smooth_miss, past_jump) = (smooth_miss * RATIO.powi(4), past_jump + 1);
            }
            if smooth_miss > slack || past_jump > RUNGS_PAST_JUMP || !next.is_finite() {
                break;
            }
            place -= 1;
        }
        Ok((place > WIDEST_RUNG || self.quotients(place)?.change > 0.0).then_some(place))
    }

    /// Whether the steps agree for a reason. Those that span many waves also give small errors, but
    /// theirs neither fall with the step nor are small beside the value.
    fn is_settled(&mut self, rung: &Rung) -> Result<bool> {
        let volume: f64 = self.steps(rung.place).product();
        if rung.error <= (4.0 * rung.noise).max(0.05 * (rung.value.abs() + rung.kink))
            || rung.error * volume <= grain::<T>()
        {
            return Ok(rung.error.is_finite());
        }
        let [next, last] = [self.rung(rung.place + 1)?, self.rung(rung.place + 2)?];
        Ok(next.error < rung.error / 2.0 && last.error < next.error / 2.0)
    }

    /// Tries a few much finer steps, down to where noise drowns the difference.
    fn finer_steps_dispute(&mut self, best: &Rung) -> Result<bool> {
        let stride = epsilon::<T>().powf(-0.25).log(RATIO).round() as i32;
        let removed = self.difference(best.place)?.removed.abs();
        let mut place = best.place;
        while place < self.finest() {
            place = self.finest().min(place + stride);
            let Quotients { sides: [right, left], noise, .. } = self.quotients(place)?;
            let gap = (right.midpoint(left) - best.value).abs();
            if gap > best.width() + removed + 4.0 * noise {
                return Ok(true);
            }
            if noise > 0.01 * best.value.abs() && best.value.abs() > best.width() {
                break;
            }
        }
        Ok(false)
    }

    fn rung(&mut self, place: i32) -> Result<Rung> {
        let (now, before) = (self.difference(place)?, self.difference(place - 1)?);
        let noise = 1.5 * self.quotients(place)?.noise;
        let error =
            2.0 * ((now.value - before.value).abs() + (now.kink - before.kink).abs()) + noise;
        // A gap that shrinks with the step, or drowns in noise, is no kink.
        let gap = now.kink.abs();
        let (error, kink) = if gap > 10.0 * error { (error, gap) } else { (error + gap, 0.0) };
        Ok(Rung {
            place,
            value: now.value,
            error,
            kink,
            noise,
            is_curved: now.removed.abs() > noise,
        })
    }

    fn difference(&mut self, place: i32) -> Result<Difference> {
        Ok(Difference::of(self.quotients(place)?.sides, self.quotients(place - 1)?.sides))
    }

    fn quotients(&mut self, place: i32) -> Result<Quotients> {
        if let Some(&known) = self.known.get(&place) {
            return Ok(known);
        }
        let (coordinates, center) = (&self.layout.coordinates, (self.function)(&Point::default())?);
        let step = |i: usize| step::<T>(coordinates[i].value, place);
        // Rounding a parameter moves the function by this many times what one step does.
        let leverage =
            self.entry.iter().map(|&i| coordinates[i].value.abs() / step(i)).fold(0.0, f64::max);
        let mut found = Quotients { sides: [0.0; 2], noise: 0.0, change: 0.0 };
        for (side, terms) in found.sides.iter_mut().zip(stencil(self.entry, step)) {
            for (point, weight) in terms {
                let is_center = point == Point::default();
                let at = if is_center { center } else { (self.function)(&point)? };
                let change = (at.value - center.value).abs();
                *side += weight * at.value;
                found.noise += weight.abs()
                    * (at.error + 2.0 * epsilon::<T>() * (at.size + leverage * change));
                found.change = found.change.max(change);
            }
        }
        self.known.insert(place, found);
        Ok(found)
    }

    fn steps(&self, place: i32) -> impl Iterator<Item = f64> {
        self.entry.iter().map(move |&i| step::<T>(self.layout.coordinates[i].value, place))
    }

    fn finest(&self) -> i32 {
        let rungs = self.entry.iter().map(|&i| finest_rung::<T>(self.layout.coordinates[i].value));
        rungs.min().unwrap_or(0)
    }
}

/// The stairs that rounding can make in a function of ordinary size, whose larger terms cancel.
fn grain<T: Float>() -> f64 {
    epsilon::<T>().powf(0.6)
}
