use stochgrad_tensor::kernel::conv::{Geometry, Role, Terms};
use stochgrad_tensor::kernel::{concat, convolve, convolve_lanes, unravel};
use stochgrad_tensor::{Float, Tensor, set_threads};

use crate::{mix, noise, on_every_isa, settings, whole};

const ROLES: [Role; 3] = [Role::Image, Role::Weight, Role::Features];

#[derive(Clone, Copy, Debug)]
struct Case {
    image: [usize; 4],
    weight: [usize; 4],
    stride: [usize; 2],
    padding: [usize; 2],
}

impl Case {
    fn square([images, channels, filters]: [usize; 3], sizes: [usize; 4]) -> Self {
        let [pixels, taps, stride, padding] = sizes;
        let (image, weight) = ([images, channels, pixels, pixels], [filters, channels, taps, taps]);
        Self { image, weight, stride: [stride; 2], padding: [padding; 2] }
    }

    /// Small, with strides and paddings that may exceed the kernel and the image.
    fn random(seed: usize) -> Self {
        let mut draws = (seed << 8..).map(mix);
        let mut among = |choices: &[usize]| choices[draws.next().unwrap() as usize % choices.len()];
        let [channels, filters] = [(); 2].map(|()| among(&[1, 1, 2, 3, 4, 5, 8, 17, 35]));
        let [height, width, a, b] = [(); 4].map(|()| among(&[1, 2, 3, 4, 5, 9]));
        let padding = [(); 2].map(|()| among(&[0, 0, 1, 2, 4]));
        let stride = [(); 2].map(|()| among(&[1, 1, 2, 3, 6]));
        let weight =
            [filters, channels, a.min(height + 2 * padding[0]), b.min(width + 2 * padding[1])];
        Self { image: [among(&[1, 2, 7]), channels, height, width], weight, stride, padding }
    }

    fn geometry(&self) -> Geometry {
        Geometry::of_image(&self.image, &self.weight, self.stride, self.padding).unwrap()
    }

    fn tensors<T: Float>(&self, fill: fn(&[usize], usize) -> Tensor<T>) -> [Tensor<T>; 3] {
        ROLES.map(|role| fill(&self.geometry().shape(role, &self.image[..1]), role as usize))
    }

    fn kernels<T: Float>(&self, x: &[Tensor<T>; 3]) -> [Tensor<T>; 3] {
        let given = |wanted: Role| wanted.others().map(|role| &x[role as usize]);
        ROLES.map(|wanted| convolve(&self.geometry(), wanted, given(wanted)).unwrap())
    }

    fn terms(&self, wanted: Role) -> Terms {
        Terms { geometry: self.geometry(), wanted, images: self.image[0] }
    }

    /// The gradients of `Σ x w y`, one term at a time.
    fn definition(&self, [x, w, y]: &[Tensor; 3]) -> [Tensor; 3] {
        let mut sums = [x, w, y].map(|own| Tensor::zeros(own.shape()).unwrap());
        let [dx, dw, dy] = sums.each_mut().map(Tensor::as_mut_slice);
        let ([_, channels, height, width], each) = (self.image, w.len() / self.weight[0]);
        let taps: Vec<_> = (0..each).map(|tap| unravel(tap, &self.weight[1..])).collect();
        for (k, place) in (0..y.len()).map(|k| (k, unravel(k, y.shape()))) {
            for (j, tap) in (place[1] * each..).zip(&taps) {
                let pixel = |d: usize| {
                    (self.stride[d] * place[2 + d] + tap[1 + d]).wrapping_sub(self.padding[d])
                };
                if pixel(0) < height && pixel(1) < width {
                    let i = ((place[0] * channels + tap[0]) * height + pixel(0)) * width + pixel(1);
                    let (x, w, y) = (x.as_slice()[i], w.as_slice()[j], y.as_slice()[k]);
                    (dx[i], dw[j], dy[k]) = (dx[i] + w * y, dw[j] + x * y, dy[k] + x * w);
                }
            }
        }
        sums
    }
}

/// Long lists, several panels, many groups of images, thin products, and few images that are large.
fn large() -> [Case; 7] {
    [
        Case::square([41, 32, 70], [8, 4, 2, 1]),
        Case::square([130, 1, 32], [14, 4, 2, 1]),
        Case::square([210, 3, 9], [14, 3, 1, 1]),
        Case::square([1, 20, 24], [45, 3, 1, 1]),
        Case::square([3, 150, 2], [31, 5, 1, 2]),
        Case::square([2, 1, 1], [90, 17, 1, 8]),
        Case::square([19, 130, 140], [3, 3, 1, 1]),
    ]
}

#[test]
fn each_tensor_is_the_gradient_of_the_sum_over_windows() {
    for case in (0..600).map(Case::random).chain(large()) {
        let x = case.tensors(whole);
        let expected = case.definition(&x);
        on_every_isa(|| {
            assert!(case.kernels(&x) == expected, "{case:?}");
            let narrow = case.kernels(&x.each_ref().map(Tensor::cast::<f32>));
            assert!(narrow.map(|x| x.cast()) == expected, "{case:?} in f32");
        });
    }
}

#[test]
fn each_lane_is_a_convolution_of_its_own() {
    let in_lanes = |lanes: &[[Tensor; 3]], role: Role| {
        let with_lane = |x: &Tensor| x.clone().reshape(&[x.shape(), &[1]].concat()).unwrap();
        let lanes: Vec<_> = lanes.iter().map(|x| with_lane(&x[role as usize])).collect();
        concat(&lanes.iter().collect::<Vec<_>>(), 4).unwrap()
    };
    for case in (0..200).map(Case::random) {
        let lanes =
            [0.0, 1.0, 5.0].map(|shift| case.tensors::<f64>(whole).map(|x| x.map(|x| x + shift)));
        let expected = lanes.each_ref().map(|x| case.definition(x));
        for wanted in ROLES {
            let given = wanted.others().map(|role| in_lanes(&lanes, role));
            let found = convolve_lanes(&case.terms(wanted), given.each_ref()).unwrap();
            assert!(found == in_lanes(&expected, wanted), "{wanted:?} of {case:?}");
        }
    }
}

#[test]
fn the_number_of_terms_lies_within_its_bounds() {
    for case in (0..600).map(Case::random) {
        let counts = case.definition(&case.tensors(|shape, _| Tensor::full(shape, 1.0).unwrap()));
        for (role, counts) in ROLES.into_iter().zip(counts) {
            let [fewest, most] = case.terms(role).bounds();
            let is_within = |&count: &f64| (fewest..=most).contains(&(count as usize));
            assert!(counts.as_slice().iter().all(is_within), "{role:?} of {case:?}");
        }
    }
}

#[test]
fn no_convolution_depends_on_the_thread_count() {
    let _settings = settings();
    for case in large() {
        let x = case.tensors::<f32>(noise);
        set_threads(1);
        let alone = case.kernels(&x);
        for n in [7, 3, 2] {
            set_threads(n);
            assert!(case.kernels(&x) == alone, "{n} threads on {case:?}");
        }
    }
}
