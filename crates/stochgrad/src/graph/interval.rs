//! Sets of numbers between two ends, each open or closed.

/// One end of an [`Interval`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct End {
    pub at: f64,
    /// In exact arithmetic the end itself is never reached, though a value may round to it.
    pub is_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Interval {
    pub low: End,
    pub high: End,
}

impl Interval {
    pub const ALL: Self = Self::open(f64::NEG_INFINITY, f64::INFINITY);

    pub const fn open(low: f64, high: f64) -> Self {
        Self { low: End { at: low, is_open: true }, high: End { at: high, is_open: true } }
    }

    /// Closed at each end that is finite.
    pub fn closed(low: f64, high: f64) -> Self {
        let end = |at: f64| End { at, is_open: at.is_infinite() };
        Self { low: end(low), high: end(high) }
    }

    /// The least interval that holds these ends. One that is NaN stands for a limit that the others
    /// bound, such as `0 · ∞`.
    pub fn around(ends: impl IntoIterator<Item = End>) -> Option<Self> {
        let points = ends.into_iter().filter(|end| !end.at.is_nan());
        points.map(|end| Self { low: end, high: end }).reduce(Self::hull)
    }

    pub fn hull(self, other: Self) -> Self {
        let outer = |a: End, b: End, at: f64| End {
            at,
            is_open: (a.at != at || a.is_open) && (b.at != at || b.is_open),
        };
        Self {
            low: outer(self.low, other.low, self.low.at.min(other.low.at)),
            high: outer(self.high, other.high, self.high.at.max(other.high.at)),
        }
    }

    /// The numbers that lie in both.
    pub fn meet(self, other: Self) -> Self {
        let inner = |a: End, b: End, at: f64| End {
            at,
            is_open: (a.at == at && a.is_open) || (b.at == at && b.is_open),
        };
        Self {
            low: inner(self.low, other.low, self.low.at.max(other.low.at)),
            high: inner(self.high, other.high, self.high.at.min(other.high.at)),
        }
    }

    /// Its two ends. An end at 0 has the sign of the inside, so that its reciprocal does too.
    pub fn ends(self) -> [End; 2] {
        let signed = |end: End, zero| if end.at == 0.0 { End { at: zero, ..end } } else { end };
        [signed(self.low, 0.0), signed(self.high, -0.0)]
    }

    pub fn holds_zero(self) -> bool {
        let reaches = |end: End| end.at == 0.0 && !end.is_open;
        (self.low.at < 0.0 || reaches(self.low)) && (self.high.at > 0.0 || reaches(self.high))
    }

    pub fn abs(self) -> Self {
        let ends = self.ends().map(|end| End { at: end.at.abs(), ..end });
        let zero = self.holds_zero().then_some(End { at: 0.0, is_open: false });
        Self::around(ends.into_iter().chain(zero)).unwrap_or(Self::ALL)
    }

    /// Where a sum of at least one and at most `count` of its numbers lies.
    pub fn summed(self, count: usize) -> Self {
        let times = |end: End| End { at: end.at * count as f64, ..end };
        match count {
            0 => Self::closed(0.0, 0.0),
            _ => self.hull(Self { low: times(self.low), high: times(self.high) }),
        }
    }
}
