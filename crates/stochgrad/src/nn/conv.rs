//! Convolutional layers.

use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::conv::Geometry;

use super::layers::uniform;
use crate::ops::Pair;
use crate::tape::Var;

/// What both layers hold.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Layer {
    weight: String,
    bias: String,
    /// That of the weight.
    shape: [usize; 4],
    outputs: usize,
    stride: [usize; 2],
    padding: [usize; 2],
}

impl Layer {
    fn new(name: &str, [first, second]: [usize; 2], outputs: usize, kernel: [usize; 2]) -> Self {
        let (weight, bias) = (format!("{name}.weight"), format!("{name}.bias"));
        let shape = [first, second, kernel[0], kernel[1]];
        Self { weight, bias, shape, outputs, stride: [1; 2], padding: [0; 2] }
    }

    /// `convolve(weight) + bias`. Sizes that do not `fit` are refused before any weight is made.
    #[track_caller]
    fn apply<'t>(
        &self,
        x: Var<'t>,
        fit: Result<Geometry>,
        convolve: impl FnOnce(Var<'t>) -> Var<'t>,
    ) -> Var<'t> {
        if let Err(error) = fit {
            return x.core.refuse(error.kind(), format!("`{}`: {}", self.weight, error.message()));
        }
        let initial = uniform(self.shape[1..].iter().product());
        x.core.on_line(x.core.line(), || {
            let y = convolve(x.param(&self.weight, &self.shape, initial));
            y + x.param(&self.bias, &[self.outputs], initial).reshape(&[self.outputs, 1, 1])
        })
    }
}

/// [`Var::conv2d`] and a bias, with parameters `name.weight` of shape `[outputs, inputs, height, width]`,
/// and `name.bias`.
///
/// As in PyTorch, both start uniform within `±1/√(inputs · height · width)`. They are drawn from the
/// tape's seed and their names.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let down = Conv2d::new("down", 1, 8, 4).stride(2).padding(1);
/// let up = ConvTranspose2d::new("up", 8, 1, 4).stride(2).padding(1).output_padding([1, 0]);
///
/// let t = Tape::new(0);
/// let features = down.forward(t.constant(Tensor::zeros(&[5, 1, 29, 28])?)).relu();
/// assert_eq!(features.shape()?, [5, 8, 14, 14]);
/// assert_eq!(up.forward(features).shape()?, [5, 1, 29, 28]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conv2d(Layer);

impl Conv2d {
    /// A layer from `inputs` channels to `outputs`, with stride 1 and no padding.
    pub fn new(name: &str, inputs: usize, outputs: usize, kernel: impl Pair) -> Self {
        Self(Layer::new(name, [outputs, inputs], outputs, kernel.both()))
    }

    /// How far the kernel moves from one output to the next.
    #[must_use]
    pub fn stride(self, stride: impl Pair) -> Self {
        Self(Layer { stride: stride.both(), ..self.0 })
    }

    /// How many zeros are added on each side of the input.
    #[must_use]
    pub fn padding(self, padding: impl Pair) -> Self {
        Self(Layer { padding: padding.both(), ..self.0 })
    }

    /// Applies the layer to `x`, of shape `[.., inputs, height, width]`.
    #[track_caller]
    pub fn forward<'t, T>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let (Layer { shape, stride, padding, .. }, x) = (&self.0, x.plain());
        let fit = Geometry::of_image(&x.dims(), shape, *stride, *padding);
        self.0.apply(x, fit, |weight| x.conv2d(weight, *stride, *padding)).typed()
    }
}

/// [`Var::conv_transpose2d`] and a bias, with parameters `name.weight` of shape
/// `[inputs, outputs, height, width]`, and `name.bias`. It undoes the change of size of a [`Conv2d`].
///
/// As in PyTorch, both start uniform within `±1/√(outputs · height · width)`. They are drawn from the
/// tape's seed and their names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvTranspose2d {
    layer: Layer,
    output_padding: [usize; 2],
}

impl ConvTranspose2d {
    /// A layer from `inputs` channels to `outputs`, with stride 1 and no padding.
    pub fn new(name: &str, inputs: usize, outputs: usize, kernel: impl Pair) -> Self {
        let layer = Layer::new(name, [inputs, outputs], outputs, kernel.both());
        Self { layer, output_padding: [0; 2] }
    }

    /// How far the kernel moves in the output from one input to the next.
    #[must_use]
    pub fn stride(self, stride: impl Pair) -> Self {
        Self { layer: Layer { stride: stride.both(), ..self.layer }, ..self }
    }

    /// How much is cut from each side of the output.
    #[must_use]
    pub fn padding(self, padding: impl Pair) -> Self {
        Self { layer: Layer { padding: padding.both(), ..self.layer }, ..self }
    }

    /// How much longer the output is at its bottom and right, which is less than the stride.
    #[must_use]
    pub fn output_padding(self, output_padding: impl Pair) -> Self {
        Self { output_padding: output_padding.both(), ..self }
    }

    /// Applies the layer to `x`, of shape `[.., inputs, height, width]`.
    #[track_caller]
    pub fn forward<'t, T>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let (Layer { shape, stride, padding, .. }, x) = (&self.layer, x.plain());
        let fit = Geometry::of_features(&x.dims(), shape, *stride, *padding, self.output_padding);
        let convolve = |weight| x.conv_transpose2d(weight, *stride, *padding, self.output_padding);
        self.layer.apply(x, fit, convolve).typed()
    }
}
