//! Convolutional layers.
