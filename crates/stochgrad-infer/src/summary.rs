//! Means and quantiles of draws.

use stochgrad::{Params, Result, Tensor};
use stochgrad_lab::Table;

const QUANTILES: [f64; 3] = [0.05, 0.5, 0.95];

/// What the draws say of each element of one latent or record.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub name: String,
    pub mean: Tensor,
    pub sd: Tensor,
    quantiles: Vec<[f64; 3]>,
}

/// `name[2, 0]`, for the element at this place, counting row by row.
pub(crate) fn element_name(name: &str, shape: &[usize], mut place: usize) -> String {
    let mut index = Vec::new();
    for &length in shape.iter().rev() {
        index.insert(0, place % length);
        place /= length;
    }
    if shape.is_empty() { name.into() } else { format!("{name}{index:?}") }
}

/// All draws of the element at this place.
pub(crate) fn column(draws: &Tensor, place: usize) -> impl Iterator<Item = f64> {
    draws.as_slice()[place..].iter().step_by(draws.len() / draws.shape()[0]).copied()
}

/// In the order of `names`. The first axis of each tensor counts its draws.
pub(crate) fn summarize(names: &[String], draws: &Params) -> Result<Vec<Summary>> {
    names.iter().map(|name| Summary::of(name, draws.get(name)?)).collect()
}

impl Summary {
    fn of(name: &str, draws: &Tensor) -> Result<Self> {
        let (count, shape) = (draws.shape()[0], &draws.shape()[1..]);
        let (mut means, mut sds, mut quantiles) = (Vec::new(), Vec::new(), Vec::new());
        for place in 0..draws.len() / count {
            let mut x: Vec<f64> = column(draws, place).collect();
            let mean = x.iter().sum::<f64>() / count as f64;
            sds.push(
                (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1) as f64).sqrt(),
            );
            means.push(mean);
            let rank = |share: f64| (share * count as f64) as usize;
            quantiles.push(
                QUANTILES.map(|share| *x.select_nth_unstable_by(rank(share), f64::total_cmp).1),
            );
        }
        let (mean, sd) = (Tensor::new(shape, means)?, Tensor::new(shape, sds)?);
        Ok(Self { name: name.into(), mean, sd, quantiles })
    }
}

/// A row for each element, up to `most` of one name.
pub(crate) fn table(summaries: &[Summary], most: usize) -> Table {
    let mut table = Table::new(["name", "mean", "sd", "5%", "50%", "95%"]);
    for Summary { name, mean, sd, quantiles } in summaries {
        for (place, &[low, median, high]) in quantiles.iter().enumerate().take(most) {
            let numbers = [mean.as_slice()[place], sd.as_slice()[place], low, median, high];
            let name = element_name(name, mean.shape(), place);
            table = table.row([name.into()].into_iter().chain(numbers.map(Into::into)));
        }
        if quantiles.len() > most {
            table = table.row([format!("{} more of {name}", quantiles.len() - most).into()]);
        }
    }
    table
}
