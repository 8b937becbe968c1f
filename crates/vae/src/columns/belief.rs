//! From the decoder's output to cells in the file's own terms.

use rand::{Rng, RngExt};
use rand_distr::{Distribution, Poisson, StandardNormal};

use super::column::Column;
use super::number::Number;
use super::{Columns, GREATEST_SCALE};
use crate::data::Kind;

/// How often a number is drawn again for lying outside the file's range, before it is moved to its end.
const REDRAWS: usize = 20;

/// What the decoder says of one cell.
struct Belief<'a> {
    column: &'a Column,
    /// Of each atom, and then of the number.
    chances: Vec<f64>,
    location: f64,
    raw_scale: f64,
}

impl Belief<'_> {
    /// A count's mean, or another number's median.
    fn centre(&self, number: &Number) -> f64 {
        match self.column.kind {
            Kind::Count => number.confine(self.location.exp()),
            _ => number.confine(number.unscale(self.location)),
        }
    }

    fn draw_number(&self, number: &Number, rng: &mut impl Rng) -> f64 {
        let scale = GREATEST_SCALE / (1.0 + (-self.raw_scale).exp()) + number.least_scale;
        let mut draw = || match self.column.kind {
            Kind::Count => {
                Poisson::new(self.centre(number)).map_or(0.0, |counts| counts.sample(rng))
            }
            _ => {
                let noise: f64 = rng.sample(StandardNormal);
                number.round(number.unscale(self.location + scale * noise))
            }
        };
        let inside = (0..REDRAWS).map(|_| draw()).find(|&x| number.confine(x) == x);
        inside.unwrap_or_else(|| number.confine(draw()))
    }

    fn draw(&self, rng: &mut impl Rng) -> f64 {
        let (Column { atoms, number, .. }, mut rest) = (self.column, rng.random::<f64>());
        let is_drawn = |chance: &f64| {
            rest -= chance;
            rest < 0.0
        };
        let class = self.chances.iter().position(is_drawn).unwrap_or(self.chances.len() - 1);
        match number {
            Some(number) if class == atoms.len() => self.draw_number(number, rng),
            _ => atoms[class],
        }
    }
}

impl Columns {
    fn belief(&self, c: usize, output: &[f64]) -> Belief<'_> {
        let (column, slots) = (&self.columns[c], self.slots[c]);
        let logits = match column.classes() {
            0 => &[0.0],
            classes => &output[slots.first_class..][..classes],
        };
        let top = logits.iter().copied().fold(f64::MIN, f64::max);
        let mut chances: Vec<_> = logits.iter().map(|logit| (logit - top).exp()).collect();
        let total: f64 = chances.iter().sum();
        chances.iter_mut().for_each(|chance| *chance /= total);
        let [location, raw_scale] = match column.number {
            Some(_) => [output[slots.number], output[self.numbers + slots.number]],
            None => [0.0; 2],
        };
        Belief { column, chances, location, raw_scale }
    }

    /// A draw of column `c`, from one row of the decoder's output.
    pub(crate) fn draw(&self, c: usize, output: &[f64], rng: &mut impl Rng) -> f64 {
        self.belief(c, output).draw(rng)
    }

    /// One value for column `c`, from rows of the decoder's output whose weights sum to 1. It is the
    /// likeliest category, or an atom that is likelier than not, or else a rounded average.
    pub(crate) fn guess(&self, c: usize, outputs: &[(f64, &[f64])]) -> f64 {
        let Column { atoms, number, .. } = &self.columns[c];
        let (mut chances, mut mean) = (vec![0.0; atoms.len()], 0.0);
        for &(weight, output) in outputs {
            let belief = self.belief(c, output);
            let values = atoms.iter().copied().chain(number.iter().map(|n| belief.centre(n)));
            mean += weight * values.zip(&belief.chances).map(|(x, p)| x * p).sum::<f64>();
            chances.iter_mut().zip(&belief.chances).for_each(|(sum, p)| *sum += weight * p);
        }
        let likeliest = atoms.iter().zip(chances).max_by(|a, b| a.1.total_cmp(&b.1));
        match (likeliest, number) {
            (Some((&atom, chance)), _) if chance > 0.5 || number.is_none() => atom,
            (_, Some(number)) => number.confine(number.round(mean)),
            _ => f64::NAN,
        }
    }
}
