//! The distribution under test, copied along a batch axis so that each copy has its own gradient.

use stochgrad::inspect::DrawRecord;
use stochgrad::{Dist, Error, ErrorKind, Float, Result, Tape, Tensor, Var};

use super::Conformance;

/// Numbers in row-major order, with a row for each copy.
#[derive(Clone)]
pub(super) struct Rows {
    values: Vec<f64>,
    pub width: usize,
}

impl Rows {
    pub fn new(values: Vec<f64>, width: usize) -> Self {
        Self { values, width }
    }

    pub fn of<T: Float>(tensor: &Tensor<T>) -> Self {
        Self::new(tensor.cast().to_vec(), tensor.shape().iter().skip(1).product())
    }

    pub fn peek<T: Float>(x: Var<'_, T>) -> Result<Self> {
        Ok(Self::of(&x.peek()?))
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.width.max(1)
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub fn row(&self, index: usize) -> &[f64] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn sorted_column(&self, column: usize) -> Vec<f64> {
        let mut values: Vec<f64> = (0..self.len()).map(|row| self.row(row)[column]).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    /// As a constant of shape `[rows, width]`.
    pub fn on<'t, T: Float>(&self, t: &'t Tape<T>) -> Result<Var<'t, T>> {
        Ok(t.constant(Tensor::new(&[self.len(), self.width], self.values.clone())?.cast::<T>()))
    }
}

impl<T: Float> Conformance<'_, T> {
    pub(super) fn tape(&self) -> Tape<T> {
        Tape::seeded(self.seed)
    }

    /// `count` copies of the distribution. Their parameters are named by their positions.
    pub(super) fn copies<'t>(&self, t: &'t Tape<T>, count: usize) -> Result<Dist<'t, T>> {
        let repeat = |(position, (_, value)): (usize, &(String, Tensor<T>))| {
            let repeated = value.as_slice().repeat(count);
            let repeated = Tensor::new(&[&[count], value.shape()].concat(), repeated)?;
            Ok(t.param(&position.to_string(), repeated))
        };
        Ok((self.family)(&self.params.iter().enumerate().map(repeat).collect::<Result<Vec<_>>>()?))
    }

    /// Each copy's gradient of the tape's cost, a parameter at a time.
    pub(super) fn gradients(&self, t: &Tape<T>) -> Result<Vec<Rows>> {
        let gradients = t.backward()?;
        let of = |position: usize| gradients.get(&position.to_string()).map(Rows::of);
        (0..self.params.len()).map(of).collect()
    }

    /// One draw, with what the tape knows about it.
    #[track_caller]
    pub(super) fn record(&self) -> Result<DrawRecord> {
        let t = self.tape();
        let params: Vec<_> = self.params.iter().map(|(_, value)| t.constant(value)).collect();
        let record = record(&t, (self.family)(&params))?;
        match record.log_prob().shape() {
            [] => Ok(record),
            batch => {
                let message =
                    format!("Conformance: a batch of shape {batch:?}; expected one distribution");
                Err(Error::new(ErrorKind::Shape, message))
            }
        }
    }

    /// Whether a small change of this parameter changes the bounds of `drawn`.
    pub(super) fn moves_support(&self, position: usize, drawn: &DrawRecord) -> bool {
        [1e-4, -1e-4].into_iter().any(|step| {
            let t = self.tape();
            let mut params: Vec<_> =
                self.params.iter().map(|(_, value)| t.constant(value)).collect();
            params[position] = params[position] + step * (params[position].abs() + 1.0);
            // A step may leave the domain, and then says nothing.
            record(&t, (self.family)(&params)).is_ok_and(|moved| moved.bounds() != drawn.bounds())
        })
    }
}

fn record<'t, T: Float>(t: &'t Tape<T>, dist: Dist<'t, T>) -> Result<DrawRecord> {
    t.sample("x", dist);
    Ok(t.draws()?.swap_remove(0))
}

/// The spacing of numbers of this width at `x`, to within a factor of 2.
pub(super) fn spacing<T: Float>(x: f64) -> f64 {
    let single = (f32::EPSILON.into(), f32::MIN_POSITIVE.into());
    let (epsilon, least) =
        if size_of::<T>() == 4 { single } else { (f64::EPSILON, f64::MIN_POSITIVE) };
    (epsilon * x.abs()).max(least)
}
