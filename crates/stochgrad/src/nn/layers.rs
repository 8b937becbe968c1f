//! Fully connected layers.

use stochgrad_tensor::ErrorKind;

use crate::graph::Rng;
use crate::tape::Var;

/// `x Wᵀ + b` over the last axis, with parameters `name.weight` of shape `[outputs, inputs]`, and
/// `name.bias`.
///
/// Both start uniform within `±1/√inputs`, drawn from the tape's seed and their names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Linear {
    weight: String,
    bias: String,
    inputs: usize,
    outputs: usize,
}

impl Linear {
    /// A layer from `inputs` features to `outputs`.
    pub fn new(name: &str, inputs: usize, outputs: usize) -> Self {
        Self { weight: format!("{name}.weight"), bias: format!("{name}.bias"), inputs, outputs }
    }

    /// Applies the layer to the last axis of `x`.
    #[track_caller]
    pub fn forward<'t, T>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.apply(x.plain()).typed()
    }

    #[track_caller]
    fn apply<'t>(&self, x: Var<'t>) -> Var<'t> {
        let shape = x.shape().unwrap_or_default();
        if shape.last() != Some(&self.inputs) {
            let Self { weight, inputs, .. } = self;
            let message = format!(
                "`{weight}`: an input of shape {shape:?}; expected a last axis of {inputs}"
            );
            return x.core.refuse(ErrorKind::Shape, message);
        }
        let initial = uniform(self.inputs);
        let weight = x.param(&self.weight, &[self.outputs, self.inputs], initial);
        x.matmul_transposed(weight) + x.param(&self.bias, &[self.outputs], initial)
    }
}

/// Initial values, uniform within `±1/√fan`.
pub(super) fn uniform(fan: usize) -> impl Fn(&mut Rng) -> f64 + Copy {
    let most = (fan.max(1) as f64).sqrt().recip();
    move |rng| most * (2.0 * rng.uniform() - 1.0)
}

/// The function between the layers of an [`Mlp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// [`Var::relu`].
    Relu,
    /// [`Var::tanh`].
    Tanh,
    /// [`Var::softplus`].
    Softplus,
    /// [`Var::sigmoid`].
    Sigmoid,
}

/// [`Linear`] layers named `name.0`, `name.1` and so on, with an activation between them and none after
/// the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mlp {
    layers: Vec<Linear>,
    activation: Activation,
}

impl Mlp {
    /// A network whose `widths` run from the input's to the output's.
    pub fn new(name: &str, widths: &[usize], activation: Activation) -> Self {
        let layers = widths
            .windows(2)
            .enumerate()
            .map(|(i, pair)| Linear::new(&format!("{name}.{i}"), pair[0], pair[1]));
        Self { layers: layers.collect(), activation }
    }

    /// Applies the network to the last axis of `x`.
    #[track_caller]
    pub fn forward<'t, T>(&self, mut x: Var<'t, T>) -> Var<'t, T> {
        for (index, layer) in self.layers.iter().enumerate() {
            x = layer.forward(match self.activation {
                _ if index == 0 => x,
                Activation::Relu => x.relu(),
                Activation::Tanh => x.tanh(),
                Activation::Softplus => x.softplus(),
                Activation::Sigmoid => x.sigmoid(),
            });
        }
        x
    }
}
