//! Adding values at the places that an index gives along an axis, and its transpose: taking them.

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Fan, Op, Operand, Var};

/// Sums values into `length` bins along `axis`. Its second input, of the same shape, has each one's bin.
struct Scatter {
    axis: usize,
    length: usize,
}

impl Op for Scatter {
    fn name(&self) -> &str {
        "scatter_add"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let mut shape = Shape::from_slice(x[0].shape());
        shape[self.axis] = self.length;
        // An axis of length 1 lets each line of bins broadcast against its line of the index.
        let mut table = shape.clone();
        table.insert(self.axis + 1, 1);
        let mut bins = Tensor::zeros(&table)?;
        kernel::add_to_picked(&mut bins, self.axis, x[1], x[0])?;
        bins.reshape(&shape)
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.take_along_axis(self.axis, x[1]))
    }

    fn smoothness(&self, input: usize) -> Smoothness {
        [Smoothness::Smooth, Smoothness::Jump][input]
    }

    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[input].len())
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        !varying[1]
    }

    fn facts(&self) -> Facts {
        Facts { can_fail: true, fan: Some(Fan::Bins(self.axis)), ..Facts::along([self.axis]) }
    }
}

/// The sums of the `values` in `length` bins along `axis`. The `index` has their shape.
pub(super) fn scatter<'t>(values: Var<'t>, axis: usize, index: Var<'t>, length: usize) -> Var<'t> {
    values.apply(Scatter { axis, length }, &[index])
}

impl<'t, T> Var<'t, T> {
    /// Looks up elements line by line: `x.take_along_axis(1, k)[i, j]` is `x[i, k[i, j]]`. The `index`
    /// has as many axes as `self`, and the others broadcast. It jumps with `index`.
    #[track_caller]
    pub fn take_along_axis(self, axis: impl Axis, index: Self) -> Self {
        const NAME: &str = "take_along_axis";
        self.with_axis(NAME, axis.signed(), |x, axis| match expect_index(x, axis, index.plain()) {
            Ok(()) => x.unsqueeze(axis + 1).pick(axis, index.plain()),
            Err(error) => x.fail(error.context(NAME).on_line(x.core.line())),
        })
    }

    /// A copy with the `values` added at the places along `axis` that `index` gives: along axis 1,
    /// `values[i, j]` goes to `[i, index[i, j]]`. The `index` has as many axes as `self`, and broadcasts
    /// against the `values`. It jumps with `index`.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let counts = t.constant([0.0; 3]).scatter_add(0, t.constant([2.0, 0.0, 2.0]), 1.0);
    /// assert_eq!(counts.peek()?.to_vec(), [1.0, 0.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_add(
        self,
        axis: impl Axis,
        index: Self,
        values: impl Into<Operand<'t, T>>,
    ) -> Self {
        const NAME: &str = "scatter_add";
        let values = values.into();
        self.with_axis(NAME, axis.signed(), |x, axis| {
            scatter_add(x, axis, index.plain(), x.core.own(values))
                .unwrap_or_else(|error| x.fail(error.context(NAME).on_line(x.core.line())))
        })
    }
}

fn scatter_add<'t>(x: Var<'t>, axis: usize, index: Var<'t>, values: Var<'t>) -> Result<Var<'t>> {
    expect_index(x, axis, index)?;
    let shape = kernel::broadcast_shapes(&index.dims(), &values.dims())?;
    if !fits(&x.dims(), axis, &shape) {
        return Err(misfit("values", values, x, axis));
    }
    Ok(x + scatter(values.broadcast(&shape), axis, index.broadcast(&shape), x.dims()[axis]))
}

fn expect_index(x: Var<'_>, axis: usize, index: Var<'_>) -> Result<()> {
    if fits(&x.dims(), axis, &index.dims()) {
        Ok(())
    } else {
        Err(misfit("an index", index, x, axis))
    }
}

/// Whether two shapes have one rank, and broadcast together on all but `axis`.
fn fits(a: &[usize], axis: usize, b: &[usize]) -> bool {
    a.len() == b.len() && (0..a.len()).all(|i| i == axis || a[i] == b[i] || a[i] == 1 || b[i] == 1)
}

fn misfit(what: &str, found: Var<'_>, x: Var<'_>, axis: usize) -> Error {
    let message = format!(
        "{what} of shape {:?} for shape {:?}; expected as many axes, which broadcast but for axis \
         {axis}. `unsqueeze` adds one",
        found.dims(),
        x.dims()
    );
    Error::new(ErrorKind::Shape, message)
}
