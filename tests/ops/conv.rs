//! Convolutions and their layers.

use proptest::prelude::*;
use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::Check;
use stochgrad_lab::strategy::{shape_in, tensor};
use stochgrad_tests::{Tolerance, assert_close, assert_plan_agrees};

use crate::check_ops;

/// An input, a weight, and a tensor whose shape holds the stride, the padding and the output padding.
fn inputs(transposed: bool) -> impl Strategy<Value = [Tensor; 3]> {
    let direction = || [1..=4_usize, 1..=3, 1..=3, 0..=2, 0..=2];
    let sizes = (shape_in(0..=2, 1..=2), [1..=2_usize, 1..=2], [direction(), direction()]);
    sizes.prop_flat_map(move |(batch, [inputs, outputs], directions)| {
        let [y, x] = directions.map(|[length, taps, stride, padding, extra]| match transposed {
            true => [
                length,
                taps,
                stride,
                padding.min(((length - 1) * stride + taps - 1) / 2),
                extra % stride,
            ],
            false => [length, taps.min(length + 2 * padding), stride, padding, 0],
        });
        let [first, second] = if transposed { [inputs, outputs] } else { [outputs, inputs] };
        let image = [batch, vec![inputs, y[0], x[0]]].concat();
        let settings = Tensor::zeros(&[0, y[2], x[2], y[3], x[3], y[4], x[4]]).unwrap();
        let tensors =
            [image, vec![first, second, y[1], x[1]]].map(|own| tensor(Just(own), -1.0..1.0));
        tensors.prop_map(move |[image, weight]| [image, weight, settings.clone()])
    })
}

fn pair<T: Float>(settings: Var<'_, T>, index: usize) -> [usize; 2] {
    [1, 2].map(|axis| settings.shape().unwrap()[2 * index + axis])
}

check_ops! {
    conv2d: inputs(false) => |_, [x, w, s]| x.conv2d(w, pair(s, 0), pair(s, 1));
    conv_transpose2d: inputs(true) => |_, [x, w, s]| x.conv_transpose2d(w, pair(s, 0), pair(s, 1), pair(s, 2));
    conv2d_layer: inputs(false) => |_, [x, w, s]| {
        let w = w.shape().unwrap();
        Conv2d::new("layer", w[1], w[0], [w[2], w[3]]).stride(pair(s, 0)).padding(pair(s, 1)).forward(x)
    };
    conv_transpose2d_layer: inputs(true) => |_, [x, w, s]| {
        let w = w.shape().unwrap();
        let layer = ConvTranspose2d::new("layer", w[0], w[1], [w[2], w[3]]);
        layer.stride(pair(s, 0)).padding(pair(s, 1)).output_padding(pair(s, 2)).forward(x)
    };
}

fn agree_with_pytorch<T: Float>() -> Result<()> {
    for row in include_str!("../oracle/convolutions.csv").lines().skip(1) {
        let list = |cell: &str| cell.split_whitespace().map(|x| x.parse().unwrap()).collect();
        let cells: Vec<Vec<f64>> = row.split(',').map(list).collect();
        let [x, w, stride, padding, extra, y]: [Vec<usize>; 6] =
            std::array::from_fn(|i| cells[i].iter().map(|&n| n as usize).collect());
        let shapes = [&x, &w, &vec![cells[8].len()], &y];
        let [input, weight, bias, g, output, slopes @ ..] =
            [(6, 0), (7, 1), (8, 2), (9, 3), (10, 3), (11, 0), (12, 1), (13, 2)].map(
                |(cell, shape)| {
                    Tensor::new(shapes[shape], cells[cell].clone()).unwrap().cast::<T>()
                },
            );

        let t = Tape::<T>::seeded(0);
        let (input, ..) =
            (t.param("x", input), t.param("layer.weight", weight), t.param("layer.bias", bias));
        let [kernel, stride, padding] = [&w[2..], &stride, &padding].map(|pair| [pair[0], pair[1]]);
        let found = match extra[..] {
            [height, width] => ConvTranspose2d::new("layer", w[0], w[1], kernel)
                .stride(stride)
                .padding(padding)
                .output_padding([height, width])
                .forward(input),
            _ => Conv2d::new("layer", w[1], w[0], kernel)
                .stride(stride)
                .padding(padding)
                .forward(input),
        };
        assert_eq!(found.peek()?, output);
        t.cost(found * t.constant(g));
        let gradients = t.backward()?;
        assert_eq!(["x", "layer.weight", "layer.bias"].map(|name| gradients[name].clone()), slopes);
    }
    Ok(())
}

#[test]
fn values_and_gradients_are_those_of_pytorch() -> Result<()> {
    agree_with_pytorch::<f64>().and_then(|()| agree_with_pytorch::<f32>())
}

#[test]
fn layers_start_within_the_ranges_of_pytorch() -> Result<()> {
    let t = Tape::new(0);
    let x = t.constant(Tensor::zeros(&[100, 4, 4])?);
    Conv2d::new("down", 100, 400, [1, 4]).forward(x);
    ConvTranspose2d::new("up", 100, 400, [1, 4]).forward(x);
    let params = t.declared_params();
    assert_eq!(params.iter().count(), 4);
    for (name, values) in params.iter() {
        let bound = if name.starts_with("down") { 1.0 / 20.0 } else { 1.0 / 40.0 };
        let shares = values.map(|x| x / bound).to_vec();
        let ends = [f64::min, f64::max].map(|end| shares.iter().copied().fold(0.0, end));
        assert!(shares.iter().all(|share| share.abs() <= 1.0));
        assert_close(&ends, &[-1.0, 1.0], 0.05);
    }
    Ok(())
}

fn wave(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |i| (1.0 + i as f64).sin()).unwrap()
}

/// The gradient in a weight, as a function of an image and of features.
fn weight_slope<'t>(t: &'t Tape, x: Var<'t>, y: Var<'t>) -> Result<Var<'t>> {
    let w = t.param("unused", wave(&[2, 2, 2, 2]));
    Ok(t.grad((x.conv2d(w, 1, 0) * y).sum(), &[w])?[0])
}

type Map = for<'t> fn(&'t Tape, Var<'t>) -> Result<Var<'t>>;

/// Ways to pass coins of shape `[2, 2, 2, 2]` through a convolution, and the axes of theirs that it keeps apart.
const WAYS: [(Map, &[usize]); 8] = [
    (|t, b| Ok(b.conv2d(t.constant(wave(&[2, 2, 3, 3])), 1, 1)), &[0]),
    (|t, b| Ok(b.conv2d(t.constant(wave(&[2, 2, 1, 3])), 1, [0, 1])), &[0, 2]),
    (|t, b| Ok(t.constant(wave(&[2, 2, 3, 3])).conv2d(b, 1, 0)), &[0]),
    (|t, b| Ok(b.conv_transpose2d(t.constant(wave(&[2, 2, 3, 3])), 1, 1, 0)), &[0]),
    (|t, b| Ok(b.conv_transpose2d(t.constant(wave(&[2, 2, 3, 1])), 1, [1, 0], 0)), &[0, 3]),
    (|t, b| Ok(t.constant(wave(&[2, 2, 3, 3])).conv_transpose2d(b, 1, 1, 0)), &[1]),
    (|t, b| weight_slope(t, b, t.constant(wave(&[2, 2, 1, 1]))), &[1]),
    (|t, b| weight_slope(t, t.constant(wave(&[2, 2, 3, 3])), b), &[1]),
];

/// A coin's score is `b - 1/2`, and its credit must be all the costs of its own slice, and no others.
#[test]
fn a_draw_is_credited_along_the_axes_that_a_convolution_keeps_apart() -> Result<()> {
    for (way, (map, kept)) in WAYS.into_iter().enumerate() {
        let t = Tape::new(3);
        let b = t.sample("b", Bernoulli::logits(t.param("logits", Tensor::zeros(&[2; 4])?)));
        t.cost(map(&t, b)?.exp());
        let (coins, slopes) = (b.peek()?, t.backward()?["logits"].to_vec());

        let costs = |coins: &Tensor| {
            let t = Tape::new(0);
            map(&t, t.constant(coins))?.exp().peek()
        };
        let (mask, drawn) = (kept.iter().map(|axis| 8 >> axis).sum::<usize>(), costs(&coins)?);
        for (i, slope) in slopes.into_iter().enumerate() {
            let is_near = |j: usize| f64::from(u8::from(i & mask == j & mask));
            let moved =
                costs(&Tensor::from_fn(&[2; 4], |j| coins.as_slice()[j] + 0.37 * is_near(j))?)?;
            let changed = drawn.as_slice().iter().zip(moved.as_slice()).filter(|(a, b)| a != b);
            let expected = (coins.as_slice()[i] - 0.5) * changed.map(|(cost, _)| cost).sum::<f64>();
            Tolerance::Mixed(1e-12).assert(slope, expected, (way, i));
        }
    }
    Ok(())
}

fn autoencoder<T: Float>(t: &Tape<T>) -> Result<()> {
    let x = t.sample("x", Normal::new(t.param("mean", wave(&[2, 1, 5, 4]).cast::<T>()), 0.5));
    let code = Conv2d::new("down", 1, 2, 3).stride(2).padding(1).forward(x);
    let up = ConvTranspose2d::new("up", 2, 1, 3).stride(2).padding(1).output_padding([0, 1]);
    t.cost((up.forward(t.sample("z", Normal::new(code.tanh(), 0.3))) - x).square());
    // The same inputs and shape of output, by two geometries: a plan must not merge them.
    let w = t.sample("w", Normal::new(t.param("blur", wave(&[1, 1, 2, 2]).cast::<T>()), 0.1));
    t.cost(x.conv2d(w, 3, 1).sin() * x.conv2d(w, 2, 0).sin().slice(-2, ..2));
    Ok(())
}

#[test]
fn plans_and_their_lanes_agree_with_the_tape() {
    assert_plan_agrees::<f64>(40, autoencoder);
    assert_plan_agrees::<f32>(3, autoencoder);
}

#[test]
fn scores_through_convolutions_are_unbiased_at_the_second_order() -> Result<()> {
    let model = |t: &Tape| {
        let logits = Conv2d::new("down", 1, 1, 2).forward(t.constant(wave(&[2, 1, 2, 3])));
        let b = t.sample("b", Bernoulli::logits(logits));
        Ok(t.cost(ConvTranspose2d::new("up", 1, 1, [1, 2]).forward(b).exp()))
    };
    Check::new(model).order(2).run()?.expect_pass()
}

#[test]
fn a_divisor_of_positive_terms_is_a_pole_only_if_a_window_may_be_empty() -> Result<()> {
    for (padding, is_safe) in [(1, true), (2, false)] {
        let t = Tape::new(0);
        let z = t.sample("z", Normal::new(t.param("mu", 0.0), 1.0).iid(&[1, 3, 3]));
        let sums =
            (1.0 + z.exp()).conv2d(t.constant(Tensor::full(&[1, 1, 2, 2], 0.25)?), 1, padding);
        t.cost(1.0 / (sums - 0.125));
        assert_eq!(t.backward()?.is_unbiased(), is_safe);
    }
    Ok(())
}

#[test]
fn a_masked_image_of_missing_data_adds_nothing_to_the_gradient() -> Result<()> {
    let gradient = |second: f64| {
        let t = Tape::new(0);
        let x = t.constant(Tensor::new(&[2, 1, 1, 2], vec![1.0, 2.0, second, 4.0])?);
        let mean = x.conv2d(t.param("w", wave(&[1, 1, 1, 2])), 1, 0).reshape(&[2]);
        let log_prob = Normal::new(mean, 1.0).log_prob(t.constant([0.5, 0.5]));
        t.cost(t.constant([1.0, 0.0]).select(log_prob, 0.0));
        Ok::<_, Error>(t.backward()?["w"].clone())
    };
    assert_eq!(gradient(f64::NAN)?, gradient(3.0)?);
    Ok(())
}

#[test]
fn an_empty_batch_or_no_channels_give_empty_sums() -> Result<()> {
    for (x, w, y) in
        [([0, 2, 3, 3], [4, 2, 2, 2], [0, 4, 2, 2]), ([1, 0, 3, 3], [4, 0, 2, 2], [1, 4, 2, 2])]
    {
        let t = Tape::new(0);
        let features = t.param("x", wave(&x)).conv2d(t.param("w", wave(&w)), 1, 0);
        assert_eq!(features.peek()?, Tensor::zeros(&y)?);
        t.cost(features);
        assert_eq!(t.backward()?["w"], Tensor::zeros(&w)?);
    }
    Ok(())
}

#[test]
fn bad_sizes_are_refused_with_their_line_and_what_was_expected() {
    use ErrorKind::{Domain, Limit, Shape};
    type Call = for<'t> fn(Var<'t>, Var<'t>) -> Var<'t>;
    let cases: [(Call, ErrorKind, &str); 14] = [
        (
            |x, w| x.at(0).at(0).conv2d(w, 1, 0),
            Shape,
            "shape [5, 5]; expected [.., 3, height, width]",
        ),
        (
            |x, w| x.conv2d(w.at(0), 1, 0),
            Shape,
            "[3, 3, 3]; expected [outputs, inputs, height, width]",
        ),
        (|x, w| x.conv2d(w.slice(2, ..0), 1, 0), Shape, "at least 1 high and wide"),
        (
            |x, w| x.conv_transpose2d(w, 1, 0, 0),
            Shape,
            "conv_transpose2d: an input of shape [2, 3, 5, 5]; expected [.., 4,",
        ),
        (|x, w| x.slice(3, ..2).conv2d(w, 1, 0), Shape, "expected a kernel of at most [5, 2]"),
        (|x, w| x.conv2d(w, [1, 0], 0), Domain, "conv2d: stride [1, 0]; expected at least 1"),
        (|x, w| x.conv2d(w, 1, usize::MAX), Limit, "expected at most 2^31"),
        (|x, w| x.conv2d(w, 1, 1 << 20), Limit, "too large"),
        (|x, _| ConvTranspose2d::new("up", 3, 1, 3).stride(1 << 31).forward(x), Limit, "too large"),
        (
            |x, _| ConvTranspose2d::new("up", 3, 1, 3).padding(4).forward(x),
            Shape,
            "expected at most [3, 3]",
        ),
        (
            |x, _| ConvTranspose2d::new("up", 3, 1, 3).output_padding(1).forward(x),
            Domain,
            "less than the stride",
        ),
        (
            |x, _| Conv2d::new("down", 5, 1, 3).forward(x),
            Shape,
            "`down.weight`: an input of shape [2, 3, 5, 5]",
        ),
        (|x, _| Conv2d::new("down", 3, usize::MAX, 3).forward(x), Limit, "too large"),
        (
            |x, _| Conv2d::new("down", 3, 1, 20_000).padding(15_000).forward(x),
            Limit,
            "multiplications",
        ),
    ];
    for (call, kind, words) in cases {
        let t = Tape::new(0);
        let error = call(t.constant(wave(&[2, 3, 5, 5])), t.constant(wave(&[4, 3, 3, 3])))
            .peek()
            .unwrap_err();
        assert!(
            error.kind() == kind && error.message().contains(words),
            "{error}; expected {words}"
        );
        assert_eq!(error.location().file(), file!());
    }
}

/// The chance that each output exceeds 0.5 has a closed form, since the output is Normal.
#[test]
fn a_kernel_that_moves_a_threshold_gets_its_boundary_terms() -> Result<()> {
    type Layer = for<'t> fn(Var<'t>, Var<'t>) -> Var<'t>;
    let layers: [Layer; 3] = [
        |z, w| z.conv2d(w, 1, 1),
        |z, w| z.conv_transpose2d(w, [1, 2], [0, 1], 0),
        |z, w| w.conv2d(z, 1, [0, 1]),
    ];
    for layer in layers {
        let (mean, weight) = (wave(&[1, 1, 2, 3]).map(|x| x / 2.0), wave(&[1, 1, 2, 2]));
        let exact = Tape::new(0);
        let (mu, w) = (exact.param("mean", &mean), exact.param("w", &weight));
        let spread = layer(exact.constant(mean.map(|_| 1.0)), w.square()).sqrt();
        exact.cost(0.5 * (1.0 + ((layer(mu, w) - 0.5) / spread / 2f64.sqrt()).erf()));

        let mut plan = Tape::new(0).plan(|t| {
            let z = t.sample("z", Normal::new(t.param("mean", &mean), 1.0));
            Ok(t.cost(layer(z, t.param("w", &weight)).gt(0.5)))
        })?;
        let (draws, mut moments) = (40_000, [[0.0; 2]; 10]);
        plan.run_many(0..draws, |block| {
            for ([sum, squares], slopes) in moments.iter_mut().zip(block.gradient()) {
                *sum += slopes.iter().sum::<f64>();
                *squares += slopes.iter().map(|slope| slope * slope).sum::<f64>();
            }
        })?;
        let slopes = exact.backward()?;
        let expected = ["mean", "w"].into_iter().flat_map(|name| slopes[name].to_vec());
        for (moments, expected) in moments.into_iter().zip(expected) {
            let [mean, square] = moments.map(|total| total / draws as f64);
            let error = ((square - mean * mean) / draws as f64).sqrt();
            assert!(
                error < 0.02 && (mean - expected).abs() <= 4.5 * error,
                "{mean} ± {error}; expected {expected}"
            );
        }
    }
    Ok(())
}
