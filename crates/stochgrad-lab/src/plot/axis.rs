//! Ranges and ticks. The plotting library's own ticks assume a range of moderate size.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::text::{shorten, width};

pub(super) const TICK_FONT: f64 = 12.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scale {
    Linear,
    Log,
}

impl Scale {
    /// Where a value lies along the axis, if anywhere. The bound keeps differences finite.
    pub fn position(self, value: f64) -> Option<f64> {
        let position = if self == Self::Log { value.log10() } else { value };
        (position.abs() <= 1e300).then_some(position)
    }
}

/// The least and greatest finite position, moved apart if they are too close to tell apart.
pub(super) fn extent(positions: impl Iterator<Item = f64>) -> (f64, f64) {
    let widen = |(low, high): (f64, f64), x: f64| (low.min(x), high.max(x));
    let (low, high) = positions.filter(|x| x.is_finite()).fold((f64::MAX, f64::MIN), widen);
    let size = low.abs().max(high.abs());
    if low > high {
        (0.0, 1.0)
    } else if size < 1e-290 {
        (-1.0, 1.0)
    } else if high - low < 1e-9 * size {
        (low - 0.1 * size, high + 0.1 * size)
    } else {
        (low, high)
    }
}

/// A range of positions, with labelled ticks.
#[derive(Clone, Debug)]
pub(super) struct Axis {
    low: f64,
    high: f64,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis with a margin around `low..high`. Bars stand on zero, so it gets no margin below.
    pub fn numeric(scale: Scale, (low, high): (f64, f64), has_bars: bool) -> Self {
        let margin = 0.05 * (high - low);
        let grounded = has_bars && low == 0.0 && scale == Scale::Linear;
        let (low, high) = (if grounded { low } else { low - margin }, high + margin);
        let mut ticks = match scale {
            Scale::Linear => round_values(low, high),
            Scale::Log => log_ticks(low, high),
        };
        ticks.retain(|(position, _)| (low..=high).contains(position));
        Self { low, high, ticks }
    }

    /// An axis with label `i` at position `-i`, so that the first is on top.
    pub fn labelled(labels: &[&str]) -> Self {
        let tick = |(i, label): (usize, &&str)| (-(i as f64), shorten(label, TICK_FONT, 220.0));
        let ticks = labels.iter().enumerate().map(tick).collect();
        Self { low: 0.4 - labels.len() as f64, high: 0.6, ticks }
    }

    pub fn widest_label(&self) -> f64 {
        self.ticks.iter().map(|(_, label)| width(label, TICK_FONT)).fold(0.0, f64::max)
    }

    /// Drops ticks evenly until each has `room` of the axis's `length`, both in pixels.
    pub fn thinned(mut self, length: f64, room: f64) -> Self {
        let gaps = self.ticks.windows(2).map(|pair| (pair[1].0 - pair[0].0).abs());
        let closest = gaps.fold(f64::INFINITY, f64::min) / (self.high - self.low) * length;
        let stride = ((room / closest).ceil() as usize).max(1);
        self.ticks = self.ticks.into_iter().step_by(stride).collect();
        self
    }
}

/// Multiples of 1, 2 or 5 times a power of ten, about six of them, with their labels.
fn round_values(low: f64, high: f64) -> Vec<(f64, String)> {
    let rough = (high - low) / 7.0;
    let power = rough.log10().floor();
    let (factor, power) = match rough / 10f64.powf(power) {
        ..=1.0 => (1.0, power),
        ..=2.0 => (2.0, power),
        ..=5.0 => (5.0, power),
        _ => (1.0, power + 1.0),
    };
    let step = factor * 10f64.powf(power);
    let plain = (1e-3..1e6).contains(&low.abs().max(high.abs()));
    let label = |x: f64| match x {
        0.0 => "0".to_owned(),
        _ if plain => format!("{x:.*}", -power as usize),
        _ => format!("{x:.*e}", (x.abs().log10() + 1e-12 - power) as usize),
    };
    let first = (low / step).ceil();
    (0..8).map(|i| (first + f64::from(i)) * step).map(|x| (x, label(x))).collect()
}

fn log_ticks(low: f64, high: f64) -> Vec<(f64, String)> {
    if high - low < 1.0 {
        let values = round_values(10f64.powf(low), 10f64.powf(high));
        return values.into_iter().map(|(x, label)| (x.log10(), label)).collect();
    }
    let factors: &[f64] = if high - low < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
    let plain = low > -4.0 && high < 6.0;
    let tick = move |power: i32, factor: f64| {
        let label = match plain {
            true => format!("{:.*}", (-power).max(0) as usize, factor * 10f64.powi(power)),
            false => format!("{factor}e{power}"),
        };
        (f64::from(power) + factor.log10(), label)
    };
    let powers = (low.floor() as i32..=high as i32).step_by(((high - low) / 8.0).ceil() as usize);
    powers.flat_map(|power| factors.iter().map(move |&factor| tick(power, factor))).collect()
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    /// An infinite position lands on the frame.
    fn map(&self, position: &f64, (start, end): (i32, i32)) -> i32 {
        let share = ((position - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        start + (share * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(position, _)| position).collect()
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, position: &f64) -> String {
        let tick = self.ticks.iter().find(|(at, _)| at == position);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}
