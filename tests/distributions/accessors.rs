//! What a distribution tells of itself.

use stochgrad::extend::*;

use crate::{INF, numbers};

fn ends<T>(dist: Dist<'_, T>) -> [Option<f64>; 2] {
    let support = dist.support().unwrap();
    [support.low().number(), support.high().number()]
}

#[test]
fn the_shape_is_that_of_a_draw_and_the_batch_shape_that_of_its_log_prob() -> Result<()> {
    let t = Tape::new(0);
    let zeros = |shape: &[usize]| t.constant(Tensor::<f64>::zeros(shape).unwrap());
    let states = Normal::new(zeros(&[3, 5]), 1.0).joint();
    let cases: [(Dist, &[usize], usize); 12] = [
        (Normal::new(0.0, 1.0), &[], 0),
        (HalfCauchy::new(1.0).iid(&[2, 3]).affine(zeros(&[3]), 2.0), &[2, 3, 3], 0),
        (Categorical::logits(zeros(&[2, 4])), &[2], 0),
        (Multinomial::logits(zeros(&[2]), zeros(&[5])), &[2, 5], 1),
        (PlackettLuce::logits(2, zeros(&[3, 5])).iid(&[4]), &[4, 3, 2], 1),
        (Subsample::new(1 << 40, 7), &[7], 1),
        (Subsample::new(3, 0), &[0], 1),
        (Normal::new(0.0, 1.0).iid(&[2, 3]).joint().iid(&[4]), &[4, 2, 3], 1),
        (Mixture::logits(zeros(&[4, 3]), states), &[4, 5], 1),
        (ZeroInflated::logits(zeros(&[8]), Poisson::new(2.0).iid(&[8])), &[8], 0),
        (HiddenMarkov::logits(6, zeros(&[3]), zeros(&[2, 3, 3]), states), &[2, 6, 5], 2),
        (HiddenMarkov::logits(0, zeros(&[3]), zeros(&[3, 3]), Poisson::new(1.0)), &[0], 1),
    ];
    for (dist, shape, event_rank) in cases {
        let (x, batch) = (t.sample("x", dist), &shape[..shape.len() - event_rank]);
        assert_eq!([dist.shape()?, x.shape()?], [shape; 2], "{dist:?}");
        assert_eq!([dist.batch_shape()?, dist.log_prob(x).shape()?], [batch; 2], "{dist:?}");
        assert_eq!(dist.event_rank(), event_rank);
    }
    Ok(())
}

#[test]
fn asking_for_a_shape_leaves_the_tape_as_it_was() -> Result<()> {
    let t = Tape::new(0);
    let (three, two) = (t.param("a", [1.0, f64::NAN, 3.0]), t.param("b", [1.0, 2.0]));
    let before = t.dump();
    assert!(Mixture::logits(three, Normal::new(three, 1.0)).shape()?.is_empty());
    let error = Normal::new(three, two).shape().unwrap_err();
    assert_eq!((error.kind(), t.dump()), (ErrorKind::Shape, before));
    two.shape().map(drop)
}

#[test]
fn a_support_follows_the_transforms_and_keeps_plain_numbers_plain() {
    assert_eq!(ends::<f64>(Normal::new(0.0, 1.0)), [Some(-INF), Some(INF)]);
    assert_eq!(ends::<f32>(Normal::new(0.0, 1.0).tanh().affine(3.0, -2.0)), [Some(1.0), Some(5.0)]);
    let turn = [-1.0, 1.0].map(|side| Some(1.0 + side * std::f64::consts::PI));
    assert_eq!(ends::<f64>(VonMises::new(1.0, 2.0)), turn);
    assert_eq!(ends::<f64>(Binomial::probs(7, 0.5)), [Some(0.0), Some(7.0)]);

    let t = Tape::<f32>::seeded(0);
    let scale = t.param("scale", [1.0f32, 2.0]);
    assert_eq!(ends(HalfNormal::new(scale).affine(0.0, scale)), [Some(0.0), Some(INF)]);
    assert_eq!(ends(TruncatedNormal::new(0.0, 1.0, scale, INF)), [None, Some(INF)]);
    let high = Uniform::new(0.0, scale).affine(1.0, 3.0).support().unwrap().high().var().unwrap();
    assert_eq!(numbers(high), [4.0, 7.0]);
    let hull = Mixture::logits(scale, Uniform::new(-scale, scale)).support().unwrap();
    assert_eq!([hull.low(), hull.high()].map(|end| numbers(end.var().unwrap())), [[-2.0], [2.0]]);
    t.cost(high);
    assert_eq!(t.backward().unwrap()["scale"].to_vec(), [3.0, 3.0]);
}

#[test]
fn parameters_come_with_their_names() {
    let t = Tape::new(0);
    let dist = Mixture::probs(t.constant([0.5, 0.5]), Gamma::new(2.0, 3.0).affine(4.0, 5.0)).exp();
    let found: Vec<_> = dist.parameters().iter().map(|(name, p)| (*name, p.number())).collect();
    let numbers = [Some(2.0), Some(3.0), Some(4.0), Some(5.0), None];
    let names = ["shape", "rate", "shift", "scale", "probs"];
    assert_eq!(found, names.into_iter().zip(numbers).collect::<Vec<_>>());
    assert_eq!(dist.name(), "exp(Mixture)");
}

#[test]
fn a_dist_is_no_larger_than_its_eight_parameters_and_seven_words() {
    assert!(size_of::<Dist>() <= 8 * size_of::<Operand>() + 7 * 8);
}
