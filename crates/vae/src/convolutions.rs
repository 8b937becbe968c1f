//! An encoder and a decoder for images.

use std::fmt;

use serde::{Deserialize, Serialize};
use stochgrad::prelude::*;

use crate::data::Rows;
use crate::error::expect;
use crate::networks::{check_weights, check_widths};
use crate::{Activation, Latent, Networks};

/// With a stride of 2 and a padding of 1, it halves each side.
const KERNEL: usize = 4;

/// Convolutions of kernel 4, stride 2 and padding 1, then a linear layer; and their mirror image.
///
/// The parameters are `encoder.0.weight` and so on, laid out as PyTorch's `Conv2d`, `Linear` and
/// `ConvTranspose2d` lay out their own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Convolutions {
    /// The image's, and then each layer's.
    channels: Vec<usize>,
    size: [usize; 2],
    /// Whether a row has each pixel's colours side by side.
    is_interleaved: bool,
    latent: Latent,
    activation: Activation,
}

impl Convolutions {
    /// For images like these. `channels` lists those of the encoder's convolutions.
    pub fn new(
        images: &Rows,
        channels: &[usize],
        latent: Latent,
        activation: Activation,
    ) -> crate::Result<Self> {
        let Some(size @ [height, width]) = images.image() else {
            let problem = "the data is a table; expected images, for convolutions";
            return Err(crate::Error::Argument(problem.into()));
        };
        expect(height.min(width) > 1, "an image's side", 1, "at least 2, for convolutions")?;
        let (layers, most) = (channels.len(), height.min(width).ilog2() as usize);
        let fewer = format!("1 to {most}, since each halves images of {height} × {width}");
        expect((1..=most).contains(&layers), "the number of convolutions", layers, &fewer)?;
        check_widths(channels, latent)?;
        let channels = [&[images.columns() / (height * width)], channels].concat();
        let is_interleaved = images.is_interleaved();
        let networks = Self { channels, size, is_interleaved, latent, activation };
        let kernels = networks.channels.windows(2).map(|c| [2 * KERNEL * KERNEL * c[0], c[1]]);
        let features = networks.planes(layers).iter().product();
        check_weights(kernels.chain([[features, latent.encoder_width() + latent.code_width()]]))?;
        Ok(networks)
    }

    /// The name of the bias of the decoder's last layer, which has a value for each colour.
    pub fn output_bias(&self) -> String {
        format!("decoder.{}.bias", self.layers())
    }

    /// The most values that a layer has for one image.
    pub fn widest(&self) -> usize {
        (0..=self.layers()).map(|layer| self.planes(layer).iter().product()).max().unwrap_or(0)
    }

    fn layers(&self) -> usize {
        self.channels.len() - 1
    }

    /// The channels, height and width after this many convolutions.
    fn planes(&self, layers: usize) -> [usize; 3] {
        [self.channels[layers], self.size[0] >> layers, self.size[1] >> layers]
    }
}

impl<T: Float> Networks<T> for Convolutions {
    fn encode<'t>(&self, _: &'t Tape<T>, x: Var<'t, T>) -> Var<'t, T> {
        let (rows, [colours, height, width]) = (count(x), self.planes(0));
        let mut x = match self.is_interleaved {
            true => x.reshape(&[rows, height, width, colours]).permute(&[0, 3, 1, 2]),
            false => x.reshape(&[rows, colours, height, width]),
        };
        for (i, pair) in self.channels.windows(2).enumerate() {
            let layer = Conv2d::new(&format!("encoder.{i}"), pair[0], pair[1], KERNEL);
            x = self.activation.apply(layer.stride(2).padding(1).forward(x));
        }
        let (last, features) = (self.layers(), self.planes(self.layers()).iter().product());
        Linear::new(&format!("encoder.{last}"), features, self.latent.encoder_width())
            .forward(x.reshape(&[rows, features]))
    }

    fn decode<'t>(&self, _: &'t Tape<T>, z: Var<'t, T>) -> Var<'t, T> {
        let (last, mut axes) = (self.layers(), z.shape().unwrap_or_default());
        axes.pop();
        let with = |planes: &[usize]| [&axes[..], planes].concat();
        let features = self.planes(last).iter().product();
        let linear = Linear::new("decoder.0", self.latent.code_width(), features);
        let mut x = linear.forward(z).reshape(&with(&self.planes(last)));
        for i in (0..last).rev() {
            let ([outputs, height, width], name) =
                (self.planes(i), format!("decoder.{}", last - i));
            let layer = ConvTranspose2d::new(&name, self.channels[i + 1], outputs, KERNEL);
            let layer = layer.stride(2).padding(1).output_padding([height % 2, width % 2]);
            x = layer.forward(self.activation.apply(x));
        }
        let [colours, height, width] = self.planes(0);
        if self.is_interleaved {
            x = x.reshape(&with(&[colours, height * width])).transpose();
        }
        x.reshape(&with(&[colours * height * width]))
    }
}

/// The number of rows. A node that has failed keeps its error, whatever is done to it.
fn count<T: Float>(x: Var<'_, T>) -> usize {
    x.shape().ok().and_then(|shape| shape.first().copied()).unwrap_or(0)
}

impl fmt::Display for Convolutions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let channels = Vec::from_iter(self.channels.iter().map(usize::to_string)).join("-");
        let [_, height, width] = self.planes(self.layers());
        let activation = self.activation;
        write!(f, "convolutions {channels} down to {height} × {width} and back, {activation}")
    }
}
