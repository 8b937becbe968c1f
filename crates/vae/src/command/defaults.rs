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

impl Defaults {
    /// `width` is the number of values that the networks take for a row.
    pub fn suiting(rows: &Rows, width: usize, is_convolved: bool) -> Self {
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
                Self { hidden: [32, 64][..layers].into(), batch, ..images }
            }
            Some(_) => images,
            None => {
                let (columns, is_long) = (rows.columns(), rows.len() > 10_000);
                // With few rows for each column, a second layer only learns them by heart.
                let hidden = match rows.len() < 25 * columns {
                    true => vec![(2 * columns).next_power_of_two().clamp(128, 512)],
                    false => {
                        vec![
                            width.next_power_of_two().clamp(if is_long { 128 } else { 64 }, 256);
                            2
                        ]
                    }
                };
                Self {
                    latent: columns.clamp(2, 12).max(columns / 4).min(32),
                    batch: if is_long { 256 } else { 64 },
                    rate: if hidden.len() == 2 && hidden[0] <= 128 { 5e-3 } else { 2e-3 },
                    hidden,
                    steps: 5000,
                    epochs: [10, 500],
                }
            }
        }
    }
}
