use proptest::prelude::*;
use proptest::test_runner::{TestError, TestRunner};
use stochgrad::prelude::*;
use stochgrad_lab::Check;
use stochgrad_lab::strategy::{logits, positive, shape, shape_in, simplex};

use crate::config;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_parameters_that_strategies_give_are_valid(p in simplex(shape_in(1..=2, 2..=3)), scale in positive(shape())) {
        let t = Tape::new(0);
        t.cost(t.sample("k", Categorical::probs(t.param("p", p))).sum());
        t.cost(t.sample("z", Normal::new(0.0, t.param("scale", scale))).sum());
        t.backward()?;
    }
}

#[test]
fn a_failing_property_shrinks_to_one_element() {
    let config = ProptestConfig { max_shrink_iters: 2000, ..config() };
    let outcome = TestRunner::new(config).run(&logits(shape_in(1..=3, 1..=3)), |x| {
        let model = |t: &Tape| Ok(t.cost(t.param("x", &x).stop_gradient().exp()));
        Ok(Check::new(model).run()?.expect_pass()?)
    });
    let Err(TestError::Fail(reason, smallest)) = outcome else { panic!("{outcome:?}") };
    assert_eq!(smallest.shape(), [1]);
    assert!(
        smallest.as_slice()[0].abs() < 1e-6 && reason.message().contains("cut by the user"),
        "{smallest} {reason}"
    );
}
