//! The networks that the command can build.

use std::fmt;

use serde::{Deserialize, Serialize};
use stochgrad::{Tape, Var};
use vae::{Convolutions, Networks, Perceptrons};

/// Each is stored as it would be alone, so the library opens the command's checkpoints.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Architecture {
    Mlp(Perceptrons),
    Conv(Convolutions),
}

impl Architecture {
    pub fn output_bias(&self) -> String {
        match self {
            Self::Mlp(networks) => networks.output_bias(),
            Self::Conv(networks) => networks.output_bias(),
        }
    }

    fn networks(&self) -> &dyn Networks<f32> {
        match self {
            Self::Mlp(networks) => networks,
            Self::Conv(networks) => networks,
        }
    }
}

impl Networks<f32> for Architecture {
    fn encode<'t>(&self, t: &'t Tape<f32>, x: Var<'t, f32>) -> Var<'t, f32> {
        self.networks().encode(t, x)
    }

    fn decode<'t>(&self, t: &'t Tape<f32>, z: Var<'t, f32>) -> Var<'t, f32> {
        self.networks().decode(t, z)
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mlp(networks) => networks.fmt(f),
            Self::Conv(networks) => networks.fmt(f),
        }
    }
}
