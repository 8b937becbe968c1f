//! What the importance weights `p(z, x) / q(z)` of a guide's draws say of it.

/// Above this shape, no practical number of draws corrects the guide (Vehtari, Simpson, Gelman, Yao and
/// Gabry 2024).
const UNRELIABLE: f64 = 0.7;
/// About the divergence, in nats, of a normal guide whose weights have that shape because it is too narrow.
const FAR: f64 = 0.3;
/// Below this divergence the weights are all but equal, whatever the shape of their tail.
const NEAR: f64 = 0.02;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Weights {
    pub elbo: f64,
    pub pareto_k: f64,
    k_error: f64,
    /// `ln mean(w) - mean(ln w)`, which nears `KL(q ‖ posterior)` from below.
    divergence: f64,
}

impl Weights {
    pub fn of(log_weights: &[f64]) -> Self {
        let count = log_weights.len() as f64;
        let elbo = log_weights.iter().sum::<f64>() / count;
        let top = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let evidence =
            top + (log_weights.iter().map(|x| (x - top).exp()).sum::<f64>() / count).ln();
        let k_error = (1.0 + UNRELIABLE) / tail_len(count).sqrt();
        Self { elbo, pareto_k: shape(log_weights), k_error, divergence: evidence - elbo }
    }

    /// How the guide differs from the posterior, if it does so by much.
    pub fn complaint(&self) -> Option<String> {
        let Self { pareto_k, k_error, divergence, .. } = *self;
        if divergence > FAR {
            Some(format!(
                "it is {divergence:.2} nats or more from the posterior, with a Pareto k of {pareto_k:.2}"
            ))
        } else if divergence > NEAR && pareto_k > UNRELIABLE + 2.0 * k_error {
            Some(format!(
                "its tails are too light, with a Pareto k of {pareto_k:.2}, well above {UNRELIABLE}"
            ))
        } else {
            None
        }
    }
}

/// How many of the weights make their tail.
fn tail_len(count: f64) -> f64 {
    (0.2 * count).min(3.0 * count.sqrt()).ceil()
}

/// The shape of a generalised Pareto distribution that is fitted to the largest weights, by the method of
/// Zhang and Stephens (2009), and drawn towards 1/2 as by ten more of them.
fn shape(log_weights: &[f64]) -> f64 {
    let mut sorted = log_weights.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (body, tail) = sorted.split_at(sorted.len() - tail_len(sorted.len() as f64) as usize);
    let (cut, top) = (body[body.len() - 1], tail[tail.len() - 1]);
    if top - cut <= 1e-9 * top.abs().max(1.0) {
        // The weights are equal up to rounding.
        return 0.0;
    }
    // Equal weights, as a discrete guide gives, say nothing of a tail.
    let above = tail.iter().filter(|&&x| x > cut);
    let excess: Vec<f64> = above.map(|x| (x - top).exp() - (cut - top).exp()).collect();
    let (n, largest, quartile) =
        (excess.len() as f64, excess[excess.len() - 1], excess[excess.len() / 4]);

    // For a given b = -k/σ, the likeliest shape has a closed form. b itself is averaged over a grid.
    let shape_at = |b: f64| excess.iter().map(|x| (-b * x).ln_1p()).sum::<f64>() / n;
    let points = 30.0 + n.sqrt().floor();
    let grid = (0..points as usize).map(|j| {
        let b = largest.recip() + (1.0 - (points / (j as f64 + 0.5)).sqrt()) / (3.0 * quartile);
        let k = shape_at(b);
        (b, n * ((-b / k).ln() - k - 1.0))
    });
    let grid: Vec<_> = grid.collect();
    let most = grid.iter().fold(f64::NEG_INFINITY, |most, &(_, likelihood)| most.max(likelihood));
    let weights = grid.iter().map(|&(b, likelihood)| (b, (likelihood - most).exp()));
    let (moment, total) =
        weights.fold((0.0, 0.0), |(moment, total), (b, w)| (moment + b * w, total + w));
    match (n * shape_at(moment / total) + 5.0) / (n + 10.0) {
        // A few weights are so far above the rest that those underflow.
        k if k.is_nan() => f64::INFINITY,
        k => k,
    }
}

#[cfg(test)]
mod tests {
    use super::shape;

    #[test]
    fn the_quantiles_of_a_pareto_distribution_give_its_shape() {
        for k in [0.2, 0.7, 1.5] {
            let quantile = |i: u32| -k * ((f64::from(i) + 0.5) / 1e5).ln();
            let found = shape(&(0..100_000).map(quantile).collect::<Vec<_>>());
            assert!((found - k).abs() < 0.02, "{found} for {k}");
        }
    }

    #[test]
    fn equal_weights_have_no_tail_and_a_few_that_outweigh_the_rest_have_the_heaviest() {
        assert_eq!(shape(&[-31.5; 1000]), 0.0);
        assert_eq!(
            shape(&(0..1000).map(|i| f64::from(i) * 1e4).collect::<Vec<_>>()),
            f64::INFINITY
        );
    }
}
