//! The settings that suit some data, where no flag gives them.

use vae::data::Rows;

pub struct Defaults {
    pub hidden: Vec<usize>,
    pub latent: usize,
    pub batch: usize,
    pub rate: f64,
    /// The steps to aim for, and the least and the most epochs.
    pub steps: usize,
    pub epochs: [usize; 2],
}

/// A table's layers are at most this wide, unless a flag widens them.
const WIDEST: usize = 512;

impl Defaults {
    /// `width` is the number of values that the networks take for a row. `hidden` is the flag's.
    pub fn suiting(
        rows: &Rows,
        width: usize,
        hidden: Option<&[usize]>,
        is_convolved: bool,
    ) -> Self {
        let images = Self {
            hidden: vec![400],
            latent: 20,
            batch: 128,
            rate: 1e-3,
            steps: 1500,
            epochs: [10, 200],
        };
        match rows.image() {
            Some([height, breadth]) if is_convolved => {
                let layers = (height.min(breadth).ilog2() as usize).clamp(1, 2);
                // A layer holds several values for each pixel, so large images go in smaller batches.
                let batch = ((1 << 21) / width).clamp(1, images.batch);
                Self { hidden: [32, 64][..layers].into(), batch, rate: 2e-3, ..images }
            }
            Some(_) => images,
            None => {
                let (columns, is_long) = (rows.columns(), rows.len() > 10_000);
                // With few rows for each column, a second layer only learns them by heart.
                let usual = match rows.len() < 25 * columns {
                    true => vec![(2 * columns).next_power_of_two().clamp(128, WIDEST)],
                    false => {
                        vec![
                            width.next_power_of_two().clamp(if is_long { 128 } else { 64 }, 256);
                            2
                        ]
                    }
                };
                let hidden = hidden.map_or(usual, Vec::from);
                // Adam moves every weight by about the rate, so a wider layer's output moves further.
                let rate = match hidden.iter().copied().max().unwrap_or(0) {
                    ..=128 if hidden.len() == 2 => 5e-3,
                    widest => 2e-3 / widest.div_ceil(WIDEST).max(1).next_power_of_two() as f64,
                };
                Self {
                    latent: columns.clamp(2, 12).max(columns / 4).min(32),
                    // A last batch of a few rows would end each epoch with its noisiest step.
                    batch: rows.len().div_ceil(rows.len().div_ceil(if is_long { 256 } else { 64 })),
                    rate,
                    hidden,
                    steps: 5000,
                    epochs: [10, 500],
                }
            }
        }
    }
}
