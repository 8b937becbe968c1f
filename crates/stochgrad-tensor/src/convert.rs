//! Tensors from numbers, arrays and slices.

use crate::{Float, Tensor};

/// What can stand for a tensor of `T`: such a tensor, or a number, array, nested array, vector or
/// slice of either width.
pub trait IntoTensor<T> {
    /// The tensor, rounded to the width of `T`.
    fn into_tensor(self) -> Tensor<T>;
}

impl<T: Float> IntoTensor<T> for Tensor<T> {
    #[inline]
    fn into_tensor(self) -> Self {
        self
    }
}

impl<T: Float> IntoTensor<T> for &Tensor<T> {
    #[inline]
    fn into_tensor(self) -> Tensor<T> {
        self.clone()
    }
}

/// For each source of elements `S`: its const parameters, its type, its shape and its elements.
macro_rules! sources {
    ($(<$($n:ident),*> $x:ident: $source:ty => $shape:expr, $data:expr;)*) => {$(
        impl<S: Float, $(const $n: usize),*> From<$source> for Tensor<S> {
            #[inline]
            fn from($x: $source) -> Self {
                Self::converted(&$shape, $data, |x| x)
            }
        }

        impl<S: Float, T: Float, $(const $n: usize),*> IntoTensor<T> for $source {
            #[inline]
            fn into_tensor(self) -> Tensor<T> {
                let $x = self;
                Tensor::converted(&$shape, $data, |x| x)
            }
        }
    )*};
}

sources! {
    <> x: S => [], &[x];
    <> x: Vec<S> => [x.len()], &x;
    <> x: &Vec<S> => [x.len()], x;
    <> x: &[S] => [x.len()], x;
    <A> x: &[S; A] => [A], x;
    <A> x: [S; A] => [A], &x;
    <A, B> x: [[S; B]; A] => [A, B], x.as_flattened();
    <A, B, C> x: [[[S; C]; B]; A] => [A, B, C], x.as_flattened().as_flattened();
    <A, B, C, D> x: [[[[S; D]; C]; B]; A] =>
        [A, B, C, D], x.as_flattened().as_flattened().as_flattened();
}
