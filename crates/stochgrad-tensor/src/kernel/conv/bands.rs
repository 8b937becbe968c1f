//! Which outputs of a convolution share their terms, and the lists of their offsets.

use std::ops::Range;

use super::geometry::{Direction, Role};

/// The parts that the three tensors play in a product: `out = a b`.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    pub out: Role,
    pub a: Role,
    pub b: Role,
}

/// Evenly spaced pairs of indices.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub first: [i64; 2],
    pub step: [i64; 2],
    pub count: usize,
}

impl Run {
    /// The pairs `i · step`.
    pub fn of(count: usize, step: [usize; 2]) -> Self {
        Self { first: [0; 2], step: step.map(|n| n as i64), count }
    }

    /// Indices as offsets, given the strides of both.
    pub fn scaled(self, strides: [usize; 2]) -> Self {
        let scaled = |pair: [i64; 2]| [0, 1].map(|i| pair[i] * strides[i] as i64);
        Self { first: scaled(self.first), step: scaled(self.step), count: self.count }
    }

    #[inline(always)]
    fn at(&self, index: usize) -> [i64; 2] {
        [0, 1].map(|i| self.first[i] + index as i64 * self.step[i])
    }
}

/// The outputs along one direction that take the same positions of `b`. Those near an edge take
/// fewer than the others, and so have bands of their own.
pub(super) struct Band {
    /// For each output, the position in `a` of its first term, and its own.
    pub rows: Run,
    /// For each term, how far it lies in `a` from the first, and its position in `b`.
    pub terms: Run,
}

/// Each output along the direction lies in exactly one band.
pub(super) fn bands(direction: &Direction, parts: Parts) -> Vec<Band> {
    let [out, a, b] = [parts.out, parts.a, parts.b].map(|role| role as usize);
    let (along, beside) = (direction.step(parts.out), direction.step(parts.b));
    let (apart, shift) = (beside[out].abs(), beside[a] * beside[out].signum());
    let (length, mut bands) = (direction.lengths[out], Vec::<Band>::new());
    for phase in 0..length.min(apart as usize) {
        for index in (phase..length).step_by(apart as usize) {
            let (first, count) = direction.terms(parts.out, index);
            let is_alike = |band: &&mut Band| {
                index > phase && (band.terms.first[1], band.terms.count) == (first[b], count)
            };
            match bands.last_mut().filter(is_alike) {
                Some(band) => band.rows.count += 1,
                None => bands.push(Band {
                    rows: Run { first: [first[a], index as i64], step: [shift, apart], count: 1 },
                    terms: Run { first: [0, first[b]], step: [along[a], along[b]], count },
                }),
            }
        }
    }
    bands
}

/// Each sum of one pair from each of three runs, with the last run turning fastest.
#[derive(Clone, Copy)]
pub(super) struct Grid(pub [Run; 3]);

impl Grid {
    pub fn len(&self) -> usize {
        self.0.iter().map(|run| run.count).product()
    }

    /// Its pairs as the fewest ranges of at most `most`, which is a multiple of `unit`, as all of
    /// them but the last are. An empty grid has one.
    pub fn pieces(&self, most: usize, unit: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.len();
        let each = len.div_ceil(len.div_ceil(most).max(1)).max(1).next_multiple_of(unit);
        (0..len.max(1)).step_by(each).map(move |start| start..len.min(start + each))
    }

    /// Makes `list` the pairs in a range.
    pub fn list(&self, range: Range<usize>, list: &mut Vec<[usize; 2]>) {
        let [slow, middle, fast] = &self.0;
        list.clear();
        if range.is_empty() {
            return;
        }
        let (line, mut k) = (range.start / fast.count, range.start % fast.count);
        let (mut i, mut j) = (line / middle.count, line % middle.count);
        while list.len() < range.len() {
            let [x, y] = [0, 1].map(|n| slow.at(i)[n] + middle.at(j)[n]);
            let end = fast.count.min(k + range.len() - list.len());
            list.extend(
                (k..end).map(|k| fast.at(k)).map(|[u, v]| [(x + u) as usize, (y + v) as usize]),
            );
            (i, j, k) = if j + 1 < middle.count { (i, j + 1, 0) } else { (i + 1, 0, 0) };
        }
    }
}
