//! A likelihood for each column of a table.

mod belief;
mod column;
mod number;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use stochgrad::prelude::*;

use self::column::{Cell, Column};
use crate::data::{Dataset, Kind, Rows, Schema, quoted, row_key};
use crate::error::expect;
use crate::feed::{Bits, FIXED, Stray};

/// The encoder takes a number as at most this many deviations from its column's mean, and training
/// takes it as at most that many. So a slip of the keyboard swamps neither a code nor a gradient.
const FARTHEST_INPUT: f64 = 4.0;
const FARTHEST_TARGET: f64 = 10.0;
/// The greatest scale of a cell's Normal, in deviations of its column. A freer decoder would excuse an
/// outlier by widening its scale.
const GREATEST_SCALE: f64 = 1.2;
/// The share of the cells that training hides from the encoder.
const HIDDEN: f64 = 0.02;
/// A number this many deviations from its column's mean is a stray, which training takes as missing.
const FAR: f64 = 30.0;
/// A larger count would overflow its log-probability.
const LARGEST_COUNT: f64 = 1e15;

/// The likelihood of a table whose columns are of different [`Kind`]s, and may have missing cells.
///
/// A missing cell is left out of the likelihood. The networks take and give [`width`](Self::width)
/// values, which are no columns of the file.
///
/// ```no_run
/// use vae::data::Reader;
/// use vae::{Activation, Columns, Latent, Model, Perceptrons, Vae};
///
/// let data = Reader::new().mixed().read("penguins.csv")?;
/// let (columns, latent) = (Columns::fit(&data)?, Latent::Normal(4));
/// let networks = Perceptrons::new(columns.width(), &[64, 64], latent, Activation::Relu)?;
/// let model: Model<_> = Model::new(Vae::by_column(networks, latent, columns), &data, 0)?;
/// println!("{}", model.sample_rows(1, 0)?.text(0, 0));
/// # Ok::<(), vae::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Column>", into = "Vec<Column>")]
pub struct Columns {
    columns: Vec<Column>,
    slots: Vec<Slots>,
    /// How many columns have a number, and how many of those, which come first, are no counts.
    numbers: usize,
    normals: usize,
    /// Runs of columns with equally many classes, as `[columns, classes]`. Each is one softmax.
    groups: Vec<[usize; 2]>,
}

/// Where a column lies among the networks' values, which are three blocks:
///
/// | Block | The encoder takes | The decoder gives |
/// |---|---|---|
/// | for each number | it, scaled, or 0 | a location, or a log-rate |
/// | for each number | 1 if the cell holds one | a scale, before its sigmoid |
/// | for each class | 1 if the cell holds it | a logit |
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Slots {
    number: usize,
    first_class: usize,
}

impl From<Vec<Column>> for Columns {
    fn from(columns: Vec<Column>) -> Self {
        let (mut slots, all) = (vec![Slots::default(); columns.len()], 0..columns.len());
        let mut numbered: Vec<_> = all.clone().filter(|&c| columns[c].number.is_some()).collect();
        numbered.sort_by_key(|&c| columns[c].kind == Kind::Count);
        numbered.iter().enumerate().for_each(|(slot, &c)| slots[c].number = slot);
        let normals = numbered.partition_point(|&c| columns[c].kind != Kind::Count);

        let mut classed: Vec<_> = all.map(|c| (columns[c].classes(), c)).collect();
        classed.retain(|&(classes, _)| classes > 0);
        classed.sort_unstable();
        let mut next = 2 * numbered.len();
        for &(classes, c) in &classed {
            slots[c].first_class = next;
            next += classes;
        }
        let groups = classed.chunk_by(|a, b| a.0 == b.0).map(|run| [run.len(), run[0].0]).collect();
        Self { columns, slots, numbers: numbered.len(), normals, groups }
    }
}

impl From<Columns> for Vec<Column> {
    fn from(columns: Columns) -> Self {
        columns.columns
    }
}

impl Columns {
    /// Judges each column from the training file, unless [`Reader::column`] gave its kind.
    ///
    /// [`Reader::column`]: crate::data::Reader::column
    pub fn fit(data: &Dataset) -> crate::Result<Self> {
        let (train, test) = (data.train(), data.test());
        expect(train.image().is_none(), "the data", "images", "a table, to model by column")?;
        let parts = if data.is_split() { &[train, test][..] } else { &[train] };
        let columns = (0..train.columns()).map(|c| Column::fit(parts, c));
        Ok(columns.collect::<crate::Result<Vec<_>>>()?.into())
    }

    /// How many values the encoder takes, and the decoder gives.
    pub fn width(&self) -> usize {
        2 * self.numbers + self.groups.iter().map(|[count, size]| count * size).sum::<usize>()
    }

    /// The kind of each column.
    pub fn kinds(&self) -> Vec<Kind> {
        self.columns.iter().map(|column| column.kind).collect()
    }

    /// The values of each column in a few words, such as `1 to 6; or exactly 0`.
    pub fn summaries(&self, schema: &Schema) -> Vec<String> {
        const MOST_SHOWN: usize = 4;
        let layout = schema.layout();
        let summary = |(c, Column { atoms, number, .. }): (usize, &Column)| {
            let spell = |&x: &f64| match layout.categories.contains_key(&c) {
                true => quoted(&layout.spell(c, x)),
                false => layout.spell(c, x),
            };
            let mut listed = Vec::from_iter(atoms.iter().take(MOST_SHOWN).map(spell)).join(", ");
            if atoms.len() > MOST_SHOWN {
                listed += &format!(" and {} more", atoms.len() - MOST_SHOWN);
            }
            let Some(number) = number else { return listed };
            let [low, high] = number.range.each_ref().map(spell);
            let range = if low == high { low } else { format!("{low} to {high}") };
            if atoms.is_empty() { range } else { format!("{range}; or exactly {listed}") }
        };
        self.columns.iter().enumerate().map(summary).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.columns.len()
    }

    fn cells(&self, rows: &Rows, row: usize) -> impl Iterator<Item = (f64, Cell<'_>)> {
        let values = (0..self.len()).map(move |c| rows.value(row, c));
        values.zip(&self.columns).map(|(x, column)| (x, column.cell(x)))
    }

    /// How many of a row's cells the likelihood cannot give.
    pub(crate) fn impossible(&self, rows: &Rows, row: usize) -> usize {
        self.cells(rows, row).filter(|(_, cell)| matches!(cell, Cell::Impossible)).count()
    }

    pub(crate) fn stray(&self, rows: &Rows, row: usize) -> Option<Stray> {
        self.cells(rows, row).enumerate().find_map(|(c, (x, cell))| match cell {
            Cell::Impossible => Some(Stray::Impossible(c)),
            Cell::Number(number) if number.distance(x).abs() > FAR => Some(Stray::Far(c)),
            _ => None,
        })
    }

    /// `[rows, 2 × width]`: what the encoder takes, then the same blocks for the likelihood.
    ///
    /// In training some cells are hidden from the encoder, which so learns what a missing one means even
    /// from a complete table. The bound holds for any `q`, whatever it is shown.
    pub(crate) fn batch<T: Float>(
        &self,
        rows: &Rows,
        indices: &[usize],
        bits: Bits,
    ) -> Result<Tensor<T>> {
        let (width, one) = (self.width(), T::from_f64(1.0));
        let farthest = if bits == FIXED { f64::INFINITY } else { FARTHEST_TARGET };
        let mut batch = Tensor::<T>::zeros(&[indices.len(), 2 * width])?;
        for (&row, out) in indices.iter().zip(batch.as_mut_slice().chunks_exact_mut(2 * width)) {
            let (input, target) = out.split_at_mut(width);
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(row_key(bits.0, bits.1, row));
            let columns = self.columns.iter().zip(&self.slots);
            for ((x, cell), (column, slots)) in self.cells(rows, row).zip(columns) {
                let is_shown = bits == FIXED || !rng.random_bool(HIDDEN);
                let mut put = |slot: usize, taken: T, scored: T| {
                    target[slot] = scored;
                    if is_shown {
                        input[slot] = taken;
                    }
                };
                match cell {
                    Cell::Missing | Cell::Impossible => {}
                    Cell::Number(number) if bits != FIXED && number.distance(x).abs() > FAR => {}
                    Cell::Atom(class) => put(slots.first_class + class, one, one),
                    Cell::Number(number) => {
                        let u = number.scale(x);
                        let taken = u.clamp(-FARTHEST_INPUT, FARTHEST_INPUT);
                        let scored = match column.kind {
                            Kind::Count => {
                                x.min(LARGEST_COUNT).min(number.unscale(farthest).ceil())
                            }
                            _ => u.clamp(-farthest, farthest),
                        };
                        put(slots.number, T::from_f64(taken), T::from_f64(scored));
                        put(self.numbers + slots.number, one, one);
                        if !column.atoms.is_empty() {
                            put(slots.first_class + column.atoms.len(), one, one);
                        }
                    }
                }
            }
        }
        Ok(batch)
    }

    /// The encoder's half of a [`batch`](Self::batch).
    pub(crate) fn features<'t, T: Float>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.slice(-1, ..self.width())
    }

    /// `ln p(x | z)`, summed over the cells that each row has.
    pub(crate) fn log_likelihood<'t, T: Float>(
        &self,
        t: &'t Tape<T>,
        output: Var<'t, T>,
        x: Var<'t, T>,
    ) -> Result<Var<'t, T>> {
        let (width, numbers, normals) = (self.width(), self.numbers, self.normals);
        let given = |start: usize, count: usize| output.slice(-1, start..start + count);
        let found = |start: usize, count: usize| x.slice(-1, width + start..width + start + count);
        let mut terms = Vec::new();
        if normals > 0 {
            let normal = self.columns.iter().filter(|column| column.kind != Kind::Count);
            let least = normal.filter_map(|c| Some(T::from_f64(c.number.as_ref()?.least_scale)));
            let least = t.constant(Tensor::new(&[normals], Vec::from_iter(least))?);
            let scale = given(numbers, normals).sigmoid() * GREATEST_SCALE + least;
            let normal = Normal::new(given(0, normals), scale);
            terms.push(normal.log_prob(found(0, normals)) * found(numbers, normals));
        }
        if let counts @ 1.. = numbers - normals {
            let poisson = Poisson::new(given(normals, counts).exp());
            terms.push(poisson.log_prob(found(normals, counts)) * found(numbers + normals, counts));
        }
        let (mut start, mut rows) = (2 * numbers, output.shape()?);
        rows.pop();
        for &[count, classes] in &self.groups {
            let size = count * classes;
            let logits = given(start, size).reshape(&[&rows[..], &[count, classes]].concat());
            let log_chances = logits.log_softmax(-1).reshape(&[&rows[..], &[size]].concat());
            terms.push(log_chances * found(start, size));
            start += size;
        }
        Ok(t.concat(-1, &terms).sum_axis(-1))
    }

    /// An output that gives each class its share of `rows`, and each number its column's mean.
    pub(crate) fn bias(&self, rows: &Rows) -> Vec<f64> {
        let mut bias = vec![0.0; self.width()];
        for (c, (column, slots)) in self.columns.iter().zip(&self.slots).enumerate() {
            if let (Kind::Count, Some(number)) = (column.kind, &column.number) {
                bias[slots.number] = number.mean().max(1e-3).ln();
            }
            let mut counts = vec![0.5f64; column.atoms.len() + 1];
            for row in 0..rows.len() {
                match column.cell(rows.value(row, c)) {
                    Cell::Atom(class) => counts[class] += 1.0,
                    Cell::Number(_) => counts[column.atoms.len()] += 1.0,
                    Cell::Missing | Cell::Impossible => {}
                }
            }
            let logits = bias[slots.first_class..][..column.classes()].iter_mut();
            logits.zip(counts).for_each(|(logit, count)| *logit = (count / rows.len() as f64).ln());
        }
        bias
    }
}
