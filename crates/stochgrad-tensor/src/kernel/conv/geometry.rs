//! The three tensors of a convolution, and the sizes that tie them together.

use crate::kernel::{Shape, elements};
use crate::shape::mismatch;
use crate::{Error, ErrorKind, Result};

/// The largest stride or padding, which is also the longest axis of a tensor.
const MOST_LENGTH: usize = 1 << 31;
/// Several minutes of work for a core, at its best.
const MOST_MULTIPLICATIONS: f64 = (1u64 << 44) as f64;

/// One of the three tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `[.., channels, height, width]`, over which the kernel slides. Its positions are *pixels*.
    Image,
    /// `[filters, channels, height, width]`. Its positions are *taps*.
    Weight,
    /// `[.., filters, height, width]`. Its positions are the *places* at which the kernel stops.
    Features,
}

impl Role {
    /// The other two, in order.
    pub fn others(self) -> [Self; 2] {
        match self {
            Self::Image => [Self::Weight, Self::Features],
            Self::Weight => [Self::Image, Self::Features],
            Self::Features => [Self::Image, Self::Weight],
        }
    }
}

/// The height or the width, along which `pixel = stride · place + tap - padding`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Direction {
    /// By role, how many positions it has. None is 0.
    pub lengths: [usize; 3],
    pub stride: usize,
    pub padding: usize,
}

/// All the sizes of a convolution, but for its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub(super) channels: usize,
    pub(super) filters: usize,
    pub(super) directions: [Direction; 2],
}

impl Geometry {
    /// That of a convolution of an image of shape `x`.
    #[track_caller]
    pub fn of_image(
        x: &[usize],
        weight: &[usize],
        stride: [usize; 2],
        padding: [usize; 2],
    ) -> Result<Self> {
        let (pixels, [filters, channels, taps @ ..]) = split(x, weight, 1, stride, padding)?;
        let padded = [0, 1].map(|i| pixels[i].saturating_add(padding[i].saturating_mul(2)));
        if taps[0] > padded[0] || taps[1] > padded[1] {
            return Err(mismatch(format!(
                "a kernel of {taps:?} on an image of {pixels:?} with padding {padding:?}; \
                 expected a kernel of at most {padded:?}"
            )));
        }
        let directions = [0, 1].map(|i| {
            let lengths = [pixels[i], taps[i], (padded[i] - taps[i]) / stride[i] + 1];
            Direction { lengths, stride: stride[i], padding: padding[i] }
        });
        Self { channels, filters, directions }.within_limits(&x[..x.len() - 3])
    }

    /// That of a transposed convolution of features of shape `x`. With a stride above 1, images of
    /// several sizes have those features: `extra` is how far this one exceeds the smallest.
    #[track_caller]
    pub fn of_features(
        x: &[usize],
        weight: &[usize],
        stride: [usize; 2],
        padding: [usize; 2],
        extra: [usize; 2],
    ) -> Result<Self> {
        let (places, [filters, channels, taps @ ..]) = split(x, weight, 0, stride, padding)?;
        if extra[0] >= stride[0] || extra[1] >= stride[1] {
            let message =
                format!("output padding {extra:?}; expected less than the stride {stride:?}");
            return Err(Error::new(ErrorKind::Domain, message));
        }
        let uncut = [0, 1].map(|i| (places[i] - 1).saturating_mul(stride[i]));
        let uncut = [0, 1].map(|i| uncut[i].saturating_add(taps[i]).saturating_add(extra[i]));
        let most = uncut.map(|length| (length - 1) / 2);
        if padding[0] > most[0] || padding[1] > most[1] {
            return Err(mismatch(format!(
                "padding {padding:?} leaves nothing of an output of {uncut:?}; expected at most {most:?}"
            )));
        }
        let directions = [0, 1].map(|i| {
            let lengths = [uncut[i] - 2 * padding[i], taps[i], places[i]];
            Direction { lengths, stride: stride[i], padding: padding[i] }
        });
        Self { channels, filters, directions }.within_limits(&x[..x.len() - 3])
    }

    #[track_caller]
    fn within_limits(self, batch: &[usize]) -> Result<Self> {
        elements(&self.shape(Role::Image, batch))?;
        let weights = elements(&self.shape(Role::Weight, batch))?;
        let places = elements(&self.shape(Role::Features, batch))? / self.filters.max(1);
        match weights as f64 * places as f64 {
            count if count <= MOST_MULTIPLICATIONS => Ok(self),
            count => {
                let message = format!("{count:.1e} multiplications; expected at most 2^44");
                Err(Error::new(ErrorKind::Limit, message))
            }
        }
    }

    /// The shape of a tensor, given the leading axes of the image and the features.
    pub fn shape(&self, role: Role, batch: &[usize]) -> Shape {
        let mut shape = Shape::from_slice(if role == Role::Weight { &[] } else { batch });
        shape.extend((role != Role::Image).then_some(self.filters));
        shape.extend((role != Role::Features).then_some(self.channels));
        shape.extend(self.directions.map(|direction| direction.lengths[role as usize]));
        shape
    }

    /// The number of positions in one channel of a tensor.
    pub(super) fn plane(&self, role: Role) -> usize {
        self.directions.iter().map(|direction| direction.lengths[role as usize]).product()
    }

    /// Numbers that differ between any two geometries.
    pub fn numbers(&self) -> impl Iterator<Item = usize> + use<> {
        let numbers = |Direction { lengths: [pixels, taps, _], stride, padding }| {
            [pixels, taps, stride, padding]
        };
        self.directions.into_iter().flat_map(numbers).chain([self.channels, self.filters])
    }

    /// For the height and the width, whether each place sees the pixel of its own index alone.
    pub fn is_pointwise(&self) -> [bool; 2] {
        self.directions
            .map(|d| (d.lengths[Role::Weight as usize], d.stride, d.padding) == (1, 1, 0))
    }

    /// How many there are for so many `images`, those by the padding included.
    pub(super) fn multiplications(&self, images: usize) -> usize {
        let sizes =
            [self.plane(Role::Weight), self.plane(Role::Features), self.channels, self.filters];
        sizes.into_iter().fold(images, usize::saturating_mul)
    }

    /// The same convolution, of an image that holds its padding.
    pub(super) fn padded(self) -> Self {
        let padded = |Direction { lengths: [pixels, taps, places], stride, padding }| Direction {
            lengths: [pixels + 2 * padding, taps, places],
            stride,
            padding: 0,
        };
        Self { directions: self.directions.map(padded), ..self }
    }
}

/// The height and width of `x`, and the shape of the weight, whose axis `shared` must match the
/// channels of `x`.
#[track_caller]
fn split(
    x: &[usize],
    weight: &[usize],
    shared: usize,
    stride: [usize; 2],
    padding: [usize; 2],
) -> Result<([usize; 2], [usize; 4])> {
    let layout = ["inputs, outputs", "outputs, inputs"][shared];
    let Ok(weight @ [_, _, (1..), (1..)]) = <[usize; 4]>::try_from(weight) else {
        return Err(mismatch(format!(
            "a weight of shape {weight:?}; expected [{layout}, height, width], at least 1 high and wide"
        )));
    };
    let inputs = weight[shared];
    let fits = |&&[own, height, width]: &&[usize; 3]| own == inputs && height.min(width) > 0;
    let Some(&[_, height, width]) = x.last_chunk().filter(fits) else {
        return Err(mismatch(format!(
            "an input of shape {x:?}; expected [.., {inputs}, height, width], at least 1 high and \
             wide, since the weight has [{layout}, height, width] = {weight:?}"
        )));
    };
    if stride.contains(&0) {
        let message = format!("stride {stride:?}; expected at least 1");
        return Err(Error::new(ErrorKind::Domain, message));
    }
    for (name, lengths) in [("stride", stride), ("padding", padding)] {
        if lengths.iter().any(|&length| length > MOST_LENGTH) {
            let message = format!("{name} {lengths:?}; expected at most 2^31");
            return Err(Error::new(ErrorKind::Limit, message));
        }
    }
    Ok(([height, width], weight))
}

impl Direction {
    /// By role, the step from one triple of positions to the next, while that of `held` stays.
    pub fn step(&self, held: Role) -> [i64; 3] {
        let stride = self.stride as i64;
        match held {
            Role::Image => [0, -stride, 1],
            Role::Weight => [stride, 0, 1],
            Role::Features => [1, 1, 0],
        }
    }

    /// The triples of positions that have this `index` in the `wanted` tensor and lie within the
    /// other two: the first, by role, and how many there are, a [`step`](Self::step) apart.
    pub fn terms(&self, wanted: Role, index: usize) -> ([i64; 3], usize) {
        let [index, stride, padding] = [index, self.stride, self.padding].map(|n| n as i64);
        let origin = match wanted {
            Role::Image => [index, index + padding, 0],
            Role::Weight => [index - padding, index, 0],
            Role::Features => [stride * index - padding, 0, index],
        };
        let (step, mut first, mut last) = (self.step(wanted), i64::MIN, i64::MAX);
        for other in wanted.others().map(|role| role as usize) {
            let (at, end) = (origin[other], self.lengths[other] as i64 - 1);
            let (behind, ahead) = if step[other] > 0 { (at, end - at) } else { (end - at, at) };
            first = first.max(-behind.div_euclid(step[other].abs()));
            last = last.min(ahead.div_euclid(step[other].abs()));
        }
        match first <= last {
            true => ([0, 1, 2].map(|i| origin[i] + first * step[i]), (last - first + 1) as usize),
            false => ([0; 3], 0),
        }
    }

    /// An index has no [`terms`](Self::terms) only near an end, or where a step leaps over a whole tensor.
    pub fn term_bounds(&self, wanted: Role) -> [usize; 2] {
        let (step, last) = (self.step(wanted), self.lengths[wanted as usize] - 1);
        let others = wanted.others().map(|role| role as usize);
        let [a, b] = others.map(|i| (self.lengths[i], step[i].unsigned_abs() as usize));
        let fewest = self.terms(wanted, 0).1.min(self.terms(wanted, last).1);
        [fewest.min(a.0 / a.1).min(b.0 / b.1).min(1), a.0.div_ceil(a.1).min(b.0.div_ceil(b.1))]
    }
}
