//! The encoder and the decoder.

use std::fmt;

use serde::{Deserialize, Serialize};
use stochgrad::nn::{self, Mlp};
use stochgrad::{Float, Tape, Var};

use crate::error::expect;
use crate::{Latent, Result};

const MOST_WIDTH: usize = 100_000;
const MOST_LAYERS: usize = 100;
const MOST_WEIGHTS: usize = 200_000_000;

/// An encoder and a decoder, written in tape ops.
///
/// Each treats its rows apart, and names its parameters `encoder.…` or `decoder.…`. In a model
/// [by column](crate::Vae::by_column), `columns` below is [`Columns::width`](crate::Columns::width).
pub trait Networks<T: Float> {
    /// From `[rows, columns]` to `[rows, width]`, where the width is [`Latent::encoder_width`].
    fn encode<'t>(&self, t: &'t Tape<T>, x: Var<'t, T>) -> Var<'t, T>;

    /// From a last axis of [`Latent::code_width`] to one of `columns`. One or two axes come before it.
    fn decode<'t>(&self, t: &'t Tape<T>, z: Var<'t, T>) -> Var<'t, T>;
}

/// The function between the layers of [`Perceptrons`] or [`Convolutions`](crate::Convolutions).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// `tanh x`.
    Tanh,
    /// `ln(1 + exp x)`.
    Softplus,
}

impl Activation {
    pub(crate) fn apply<T: Float>(self, x: Var<'_, T>) -> Var<'_, T> {
        match self {
            Self::Relu => x.relu(),
            Self::Tanh => x.tanh(),
            Self::Softplus => x.softplus(),
        }
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::spell(self, f)
    }
}

/// Two fully connected networks that mirror each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Perceptrons {
    encoder: Vec<usize>,
    decoder: Vec<usize>,
    activation: Activation,
}

impl Perceptrons {
    /// `hidden` lists the encoder's widths. The decoder has them in reverse.
    pub fn new(
        columns: usize,
        hidden: &[usize],
        latent: Latent,
        activation: Activation,
    ) -> Result<Self> {
        check_widths(hidden, latent)?;
        let encoder = [&[columns], hidden, &[latent.encoder_width()]].concat();
        let mut decoder = [&[columns], hidden, &[latent.code_width()]].concat();
        decoder.reverse();
        check_weights(encoder.windows(2).chain(decoder.windows(2)).map(|pair| [pair[0], pair[1]]))?;
        Ok(Self { encoder, decoder, activation })
    }

    /// The name of the bias of the decoder's last layer.
    pub fn output_bias(&self) -> String {
        format!("decoder.{}.bias", self.decoder.len().saturating_sub(2))
    }

    fn mlp(&self, name: &str, widths: &[usize]) -> Mlp {
        let activation = match self.activation {
            Activation::Relu => nn::Activation::Relu,
            Activation::Tanh => nn::Activation::Tanh,
            Activation::Softplus => nn::Activation::Softplus,
        };
        Mlp::new(name, widths, activation)
    }
}

pub(crate) fn check_widths(hidden: &[usize], latent: Latent) -> Result<()> {
    let (layers, most) = (hidden.len(), format!("at most {MOST_LAYERS}"));
    expect(layers <= MOST_LAYERS, "the number of hidden layers", layers, &most)?;
    let widths = hidden.iter().map(|&width| ("a hidden width", width));
    widths.chain([("the latent width", latent.code_width())]).try_for_each(|(name, width)| {
        expect((1..=MOST_WIDTH).contains(&width), name, width, &format!("1 to {MOST_WIDTH}"))
    })
}

/// For matrices of these shapes.
pub(crate) fn check_weights(matrices: impl Iterator<Item = [usize; 2]>) -> Result<()> {
    let weights = matrices.fold(0, |sum, [m, n]| m.saturating_mul(n).saturating_add(sum));
    let fewer = format!("at most {MOST_WEIGHTS}, from narrower hidden or latent layers");
    expect(weights <= MOST_WEIGHTS, "the number of weights", weights, &fewer)
}

impl<T: Float> Networks<T> for Perceptrons {
    fn encode<'t>(&self, _: &'t Tape<T>, x: Var<'t, T>) -> Var<'t, T> {
        self.mlp("encoder", &self.encoder).forward(x)
    }

    fn decode<'t>(&self, _: &'t Tape<T>, z: Var<'t, T>) -> Var<'t, T> {
        self.mlp("decoder", &self.decoder).forward(z)
    }
}

impl fmt::Display for Perceptrons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [encoder, decoder] = [&self.encoder, &self.decoder]
            .map(|widths| widths.iter().map(usize::to_string).collect::<Vec<_>>().join("-"));
        write!(f, "encoder {encoder} and decoder {decoder}, {}", self.activation)
    }
}
