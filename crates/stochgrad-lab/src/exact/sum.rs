//! Weighted sums that carry their own error.

use stochgrad::{Error, ErrorKind, Result};

/// One of the means.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Part {
    pub value: f64,
    /// The mean of the absolute value, which sets the size of rounding errors.
    pub size: f64,
    /// An estimate of what quadrature and the cutting of tails have lost.
    pub error: f64,
}

impl Part {
    /// One number, with no error but its rounding.
    pub fn exact(value: f64) -> Self {
        Self { value, size: value.abs(), error: 0.0 }
    }
}

/// Several means over the same outcomes. With no parts, it is zero.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sum(Vec<Part>);

impl Sum {
    pub fn of(values: Vec<f64>) -> Self {
        Self(values.into_iter().map(Part::exact).collect())
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    pub fn parts_mut(&mut self) -> &mut [Part] {
        &mut self.0
    }

    pub fn is_finite(&self) -> bool {
        self.0.iter().all(|part| part.value.is_finite())
    }

    /// What each part's error is measured against. A part that is tiny beside the others may be
    /// nothing but rounding, which never settles.
    pub fn scales(&self) -> impl Iterator<Item = f64> {
        let largest = self.0.iter().map(|part| part.size).fold(0.0, f64::max);
        self.0.iter().map(move |part| part.size + 1e-4 * largest)
    }

    /// Adds `weight` times `other`.
    pub fn add(&mut self, weight: f64, other: &Self) -> Result<()> {
        if self.0.is_empty() {
            self.0.resize(other.0.len(), Part::default());
        }
        if !other.0.is_empty() && self.0.len() != other.0.len() {
            let (found, known) = (other.0.len(), self.0.len());
            let message =
                format!("Exact: {found} numbers at one outcome; expected {known}, as at another");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        for (part, other) in self.0.iter_mut().zip(&other.0) {
            part.value += weight * other.value;
            part.size += weight * other.size;
            part.error += weight * other.error;
        }
        Ok(())
    }

    /// Counts this share of each part's size as error.
    pub fn doubted(mut self, share: f64) -> Self {
        self.0.iter_mut().for_each(|part| part.error += share * part.size);
        self
    }
}
