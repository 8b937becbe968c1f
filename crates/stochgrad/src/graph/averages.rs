//! Moving averages of costs. A baseline that has seen its own draw is biased, so each average knows
//! which replicates it has learned from, and a replay gets an earlier state.

use rustc_hash::FxHashMap;

use super::Key;

/// A weighted sum and its total weight, so that the mean needs no starting value.
type State = [f64; 2];

/// The moving averages, by the keys of their sites.
#[derive(Clone, Default)]
pub(crate) struct Averages(FxHashMap<Key, Average>);

#[derive(Clone, Copy, Default)]
struct Average {
    /// Before it learned from any replicate here.
    start: State,
    /// Before it learned from the latest.
    previous: State,
    now: State,
    seen: Option<Seen>,
}

/// Replicates from `first` to `last`, which may wrap around, and among which are all that were seen.
#[derive(Clone, Copy)]
struct Seen {
    first: u64,
    last: u64,
    latest: u64,
}

impl Seen {
    fn holds(self, replicate: u64) -> bool {
        replicate.wrapping_sub(self.first) <= self.last.wrapping_sub(self.first)
    }

    /// What is seen once the average has learned from `replicate` too.
    fn then(seen: Option<Self>, replicate: u64) -> Self {
        let alone = Self { first: replicate, last: replicate, latest: replicate };
        match seen {
            None => alone,
            Some(seen) if seen.latest == replicate => seen,
            Some(seen) if seen.holds(replicate) => alone,
            Some(Self { first, last, .. }) => {
                let is_later = replicate.wrapping_sub(last) <= first.wrapping_sub(replicate);
                if is_later { Self { first, ..alone } } else { Self { last, ..alone } }
            }
        }
    }
}

impl Average {
    /// The latest state that is sure not to have seen `replicate`.
    fn state(&self, replicate: u64) -> State {
        match self.seen {
            Some(seen) if seen.latest == replicate => self.previous,
            Some(seen) if seen.holds(replicate) => self.start,
            _ => self.now,
        }
    }
}

impl Averages {
    /// The baseline for `replicate`, which starts at 0.
    pub fn mean(&self, key: Key, replicate: u64) -> f64 {
        match self.0.get(&key).map(|average| average.state(replicate)) {
            Some([sum, weight]) if weight != 0.0 => sum / weight,
            _ => 0.0,
        }
    }

    /// Learns that the cost was `x` in `replicate`.
    pub fn update(&mut self, key: Key, replicate: u64, decay: f64, x: f64) {
        if x.is_finite() {
            let average = self.0.entry(key).or_default();
            let [sum, weight] = average.state(replicate);
            average.previous = [sum, weight];
            average.now = [decay * sum + x, decay * weight + 1.0];
            average.seen = Some(Seen::then(average.seen, replicate));
        }
    }

    /// The states as `replicate` finds them, in the order of their keys.
    pub fn to_list(&self, replicate: u64) -> Vec<(u64, State)> {
        let states = self.0.iter().map(|(key, average)| (key.0, average.state(replicate)));
        let mut list: Vec<_> = states.filter(|&(_, [_, weight])| weight != 0.0).collect();
        list.sort_by_key(|&(key, _)| key);
        list
    }

    pub fn from_list(list: &[(u64, State)]) -> Self {
        let average = |start| Average { start, now: start, ..Average::default() };
        Self(list.iter().map(|&(key, state)| (Key(key), average(state))).collect())
    }
}
