//! The loops on which the engine is built. They are not for users, and may change in any release.

mod adam;
mod arrange;
pub mod conv;
mod elementwise;
mod isa;
mod linalg;
mod math;
mod matmul;
mod reduce;
mod walk;

pub use self::adam::AdamStep;
pub use self::elementwise::{BLOCK, Operand};
pub use self::isa::{Isa, cap_isa, isa, vectorized};
pub use self::linalg::{Form, Layout, System};
pub use self::math::Math;
pub use crate::pool::{PoolLease, release_spares};
pub use crate::shape::{Shape, broadcast_shapes, elements, unravel};
pub use crate::tensor::{as_scalar, scratch};
pub use crate::threads::{parallel, parallel_chunks};

use self::arrange::Line;
use self::elementwise::BlockFn;
pub(crate) use self::sealed::Compiled;
use crate::{Float, Result, Tensor};

/// Exports generic functions whose bodies are compiled here, once for each width, and not again
/// in every crate that calls them.
macro_rules! compiled {
    ($($(#[$doc:meta])* fn $module:ident::$name:ident($($arg:ident: $type:ty),*) $(-> $out:ty)?;)*) => {
        mod sealed {
            use super::*;

            /// The kernels of one width. It cannot be named outside, which seals `Float`.
            pub trait Compiled<T> {
                $(#[doc(hidden)] #[track_caller] fn $name($($arg: $type),*) $(-> $out)?;)*
            }
        }

        $(
            $(#[$doc])*
            #[inline]
            #[track_caller]
            pub fn $name<T: Float>($($arg: $type),*) $(-> $out)? {
                <T as Compiled<T>>::$name($($arg),*)
            }
        )*

        compiled!(f32 $(fn $module::$name($($arg: $type),*) $(-> $out)?;)*);
        compiled!(f64 $(fn $module::$name($($arg: $type),*) $(-> $out)?;)*);
    };
    ($width:ident $(fn $module:ident::$name:ident($($arg:ident: $type:ty),*) $(-> $out:ty)?;)*) => {
        const _: () = {
            type T = $width;
            impl Compiled<T> for T {
                $(#[inline(never)] fn $name($($arg: $type),*) $(-> $out)? { $module::$name($($arg),*) })*
            }
        };
    };
}

compiled! {
    /// A tensor filled by `block(first flat index, output, inputs)`, in blocks that start at the
    /// multiples of [`BLOCK`]. Each input is broadcast to `shape`, and cut to the block. Threads
    /// are used if the time for an element, `nanos_each`, makes them pay.
    fn elementwise::map(shape: &[usize], inputs: &[&Tensor<T>], nanos_each: f32, block: BlockFn<'_, T>)
        -> Result<Tensor<T>>;

    /// Adds `x` to `into`, which has the same shape.
    fn elementwise::add_assign(into: &mut Tensor<T>, x: &Tensor<T>);

    /// `x`, repeated to fill `shape`.
    fn arrange::broadcast_to(x: &Tensor<T>, shape: &[usize]) -> Result<Tensor<T>>;

    /// The transpose of [`broadcast_to`]: sums, in `f64`, over the axes that `shape` lacks or has
    /// at length 1.
    fn reduce::sum_to(x: &Tensor<T>, shape: &[usize]) -> Result<Tensor<T>>;

    /// Whether no element is infinite or NaN.
    fn reduce::all_finite(x: &[T]) -> bool;

    /// `Σ x`, in `f64`, on this thread.
    fn reduce::sum(x: &[T]) -> f64;

    /// `Σ x²`, in `f64`.
    fn reduce::sum_of_squares(x: &[T]) -> f64;

    /// Calls `f(line, output line)` for each line along `axis`, where the output has `out_len`.
    fn arrange::along(x: &Tensor<T>, axis: usize, out_len: usize, f: Line<'_, T>) -> Result<Tensor<T>>;

    /// The tensor whose axis `i` is axis `axes[i]` of `x`.
    fn arrange::permute(x: &Tensor<T>, axes: &[usize]) -> Result<Tensor<T>>;

    /// The part of `x` from `start` up to `end` along `axis`.
    fn arrange::slice(x: &Tensor<T>, axis: usize, start: usize, end: usize) -> Result<Tensor<T>>;

    /// The tensors, end to end along `axis`.
    fn arrange::concat(xs: &[&Tensor<T>], axis: usize) -> Result<Tensor<T>>;

    /// `out[o] = table[o, with index[o] on axis]`. The table's shape without `axis` broadcasts
    /// against the index's.
    fn arrange::pick(table: &Tensor<T>, axis: usize, index: &Tensor<T>) -> Result<Tensor<T>>;

    /// The transpose of [`pick`]: adds each value to its place in `table`.
    fn arrange::add_to_picked(table: &mut Tensor<T>, axis: usize, index: &Tensor<T>, values: &Tensor<T>)
        -> Result<()>;

    /// The transpose of [`slice()`]: adds `part` to the part of `whole` from `start` on along `axis`.
    fn arrange::add_to_slice(whole: &mut Tensor<T>, axis: usize, start: usize, part: &Tensor<T>)
        -> Result<()>;

    /// The matrix product over the last two axes, which a flag swaps. The other axes broadcast.
    fn matmul::matmul(a: &Tensor<T>, b: &Tensor<T>, transpose_a: bool, transpose_b: bool)
        -> Result<Tensor<T>>;

    /// Adds the product of [`matmul()`] to `into`, which has its shape.
    fn matmul::matmul_add(
        into: &mut Tensor<T>, a: &Tensor<T>, b: &Tensor<T>, transpose_a: bool, transpose_b: bool
    ) -> Result<()>;

    /// The `wanted` one of a convolution's three tensors, from the other two in their order.
    fn conv::convolve(geometry: &conv::Geometry, wanted: conv::Role, given: [&Tensor<T>; 2])
        -> Result<Tensor<T>>;

    /// As [`convolve`], for each slice along one more axis that all three have at their end.
    fn conv::convolve_lanes(terms: &conv::Terms, given: [&Tensor<T>; 2]) -> Result<Tensor<T>>;

    /// The lower Cholesky factor of each matrix, which must be symmetric and positive definite.
    fn linalg::cholesky(a: &Tensor<T>, layout: Layout) -> Result<Tensor<T>>;

    /// The adjoint of the input of [`cholesky`], from its value `l` and the adjoint `g` of that.
    fn linalg::cholesky_adjoint(l: &Tensor<T>, g: &Tensor<T>, layout: Layout) -> Result<Tensor<T>>;

    /// The matrices that solve a `system` with `a` on the left and `b` on the right. Leading axes broadcast.
    fn linalg::solve(a: &Tensor<T>, b: &Tensor<T>, system: System, layout: Layout) -> Result<Tensor<T>>;

    /// `ln |det|` of each matrix, which must not be singular.
    fn linalg::logdet(a: &Tensor<T>) -> Result<Tensor<T>>;

    /// One step of Adam, in one pass over four slices of one length.
    fn adam::adam(step: &AdamStep, weight: &mut [T], gradient: &[T], mean: &mut [T], square: &mut [T]);
}
