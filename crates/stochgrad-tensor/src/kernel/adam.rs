//! Adam's update (Kingma and Ba, 2015), with decoupled weight decay (Loshchilov and Hutter, 2019).

use super::{BLOCK, vectorized};
use crate::Float;
use crate::threads::{grain, parallel_zip};

/// The numbers that step `t` of Adam applies to every weight.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    /// The learning rate.
    pub rate: f64,
    /// How much of the gradient's mean is kept.
    pub beta1: f64,
    /// How much of its mean square is kept.
    pub beta2: f64,
    /// What is added to the root of the corrected mean square.
    pub epsilon: f64,
    /// `1 - beta1^t`.
    pub correction1: f64,
    /// `1 - beta2^t`.
    pub correction2: f64,
    /// The weight is first multiplied by `1 - rate * decay`.
    pub decay: f64,
    /// The gradient is first multiplied by this.
    pub gradient_scale: f64,
}

pub(super) fn adam<T: Float>(
    step: &AdamStep,
    weight: &mut [T],
    gradient: &[T],
    mean: &mut [T],
    square: &mut [T],
) {
    let chunk = grain(weight.len(), 0.4).next_multiple_of(BLOCK);
    parallel_zip([weight, mean, square], chunk, &|task, [weight, mean, square]| {
        let gradient = gradient.get(task * chunk..).unwrap_or_default();
        vectorized(
            #[inline(always)]
            || update(step, weight, gradient, mean, square),
        );
    });
}

#[inline(always)]
fn update<T: Float>(
    step: &AdamStep,
    weight: &mut [T],
    gradient: &[T],
    mean: &mut [T],
    square: &mut [T],
) {
    let root = step.correction2.sqrt();
    let [beta1, rest1] = [step.beta1, 1.0 - step.beta1].map(T::from_f64);
    let [beta2, rest2] = [step.beta2, 1.0 - step.beta2].map(T::from_f64);
    let [rate, epsilon] =
        [step.rate * root / step.correction1, step.epsilon * root].map(T::from_f64);
    let [kept, scale] = [1.0 - step.rate * step.decay, step.gradient_scale].map(T::from_f64);
    // Under zero gradients a moment decays into the subnormals, where arithmetic is slow.
    let tiny = T::from_f64(if size_of::<T>() == 4 { 1e-33 } else { 1e-300 });
    let flush = |x: T| if x.abs() < tiny { T::ZERO } else { x };
    for (((w, &g), m), v) in weight.iter_mut().zip(gradient).zip(mean).zip(square) {
        let g = g * scale;
        let (new_m, new_v) = (flush(beta1 * *m + rest1 * g), flush(beta2 * *v + rest2 * g * g));
        (*m, *v) = (new_m, new_v);
        *w = kept * *w - rate * (new_m / (new_v.sqrt() + epsilon));
    }
}
