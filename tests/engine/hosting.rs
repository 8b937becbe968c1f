//! What a layer, a family or a binding needs that was written outside the engine.

use std::error::Error as _;
use std::sync::{Arc, Mutex};

use stochgrad::extend::*;
use stochgrad::inspect::Refusal;
use stochgrad::{Handle, Line};
use stochgrad_tests::{assert_close, assert_plan_agrees};

use crate::common::*;

#[test]
fn errors_labels_and_sites_name_a_foreign_line() -> Result<()> {
    let [first, second] = [3, 4].map(|number| Line::foreign("model.py", number));
    let t = Tape::new(0);
    let z = t.on_line(first, || t.sample("z", Normal::new(t.param("mu", 0.0), 1.0)));
    t.on_line(second, || t.cost(z + t.param("cut", 1.0).stop_gradient()));
    assert_eq!(t.explain()?.sites()[0].line(), first);
    assert_eq!(t.backward()?.labels()[0].line(), second);

    let t = Tape::new(0);
    t.on_line(second, || t.sample("z", Normal::new(0.0, -1.0)));
    assert!(t.backward().unwrap_err().to_string().starts_with("model.py:4: Normal: scale = -1"));
    Ok(())
}

#[test]
fn a_refusal_tells_its_kind() {
    let refusal = |model: fn(&Tape) -> Result<()>| {
        let t = Tape::new(0);
        Refusal::of(&model(&t).and_then(|()| t.backward()).unwrap_err())
    };
    assert_eq!(refusal(|t| Ok(t.cost(t.param("a", 1.0).item()?))), Some(Refusal::Read));
    assert_eq!(refusal(|t| Ok(t.cost(t.sample("z", Normal::new(0.0, -1.0))))), None);
    let planned = Tape::new(0).plan(|t| t.sample("b", Bernoulli::logits(0.0)).item().map(drop));
    assert_eq!(Refusal::of(&planned.unwrap_err()), Some(Refusal::Plan));
}

struct Failing;

impl Op for Failing {
    fn name(&self) -> &str {
        "failing"
    }

    fn value<T: Float>(&self, _: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Err(Error::new(ErrorKind::Usage, "no file").caused_by(std::io::Error::other("the cause")))
    }
}

#[test]
fn an_error_of_a_rule_keeps_its_cause() {
    let t = Tape::new(0);
    t.cost(t.constant(1.0).apply(Failing, &[]));
    let error = t.backward().unwrap_err();
    assert!(error.source().is_some_and(|cause| cause.is::<std::io::Error>()), "{error}");
}

#[test]
fn a_handle_is_refused_after_a_reset_and_on_another_tape() -> Result<()> {
    let mut t = Tape::new(0);
    let handle = t.constant(2.0).handle();
    assert_eq!(t.recall(handle)?.item()?, 2.0);
    let other = Tape::new(0);
    other.constant(3.0);
    assert_refused_here(other.recall(handle), ErrorKind::Usage, &["another tape"]);
    t.reset();
    t.constant(4.0);
    assert_refused_here(t.recall(handle), ErrorKind::Usage, &["past `reset`"]);
    Ok(())
}

/// Swaps two elements. Its derivative joins two slices, and leaves a handle behind.
struct Swap(Arc<Mutex<Option<Handle>>>);

impl Op for Swap {
    fn name(&self) -> &str {
        "swap"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Tensor::from_fn(&[2], |i| x[0].as_slice()[1 - i])
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        let swapped = g.slice(0, 1..).concat(0, &[g.slice(0, ..1)]);
        *self.0.lock().unwrap() = Some(swapped.handle());
        Ok(swapped)
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }
}

#[test]
fn a_rule_can_concat_and_its_handles_end_with_it() -> Result<()> {
    let (t, left) = (Tape::new(0), Arc::default());
    t.cost(t.param("x", [1.0, 2.0]).apply(Swap(Arc::clone(&left)), &[]) * t.constant([3.0, 5.0]));
    assert_eq!(t.backward()?["x"].to_vec(), [5.0, 3.0]);
    (0..20).for_each(|_| _ = t.constant(0.0));
    let handle = left.lock().unwrap().unwrap();
    assert_refused_here(t.recall(handle), ErrorKind::Usage, &["past the rule"]);
    Ok(())
}

thread_local!(static TAPE: Tape = Tape::new(0));

/// It looks at its own tape while it computes, as a callback into a script may.
struct Reentrant;

impl Op for Reentrant {
    fn name(&self) -> &str {
        "reentrant"
    }

    fn value<T: Float>(&self, _: &[&Tensor<T>]) -> Result<Tensor<T>> {
        TAPE.with(|t| (t.constant(2.0) + 1.0).peek()).map(|x| x.cast())
    }
}

#[test]
fn the_tape_is_free_while_an_op_computes() -> Result<()> {
    assert_eq!(TAPE.with(|t| t.constant(0.0).apply(Reentrant, &[]).item())?, 3.0);
    Ok(())
}

/// One of some numbers, with equal chances, plus `Normal(shift, 1)`.
struct Smoothed(Vec<f64>);

impl Distribution for Smoothed {
    fn name(&self) -> &'static str {
        "Smoothed"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("shift", Domain::Real)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::real()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let table = self.0.clone();
        let center = noise.each_with(&[], move |_, rng| table[rng.bits() as usize % table.len()]);
        Draw::path(center + p[0] + noise.normal())
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let parts = self.0.iter().map(|&center| Normal::new(p[0] + center, 1.0).log_prob(x).exp());
        (parts.reduce(|sum, part| sum + part).unwrap() / self.0.len() as f64).ln()
    }
}

#[test]
fn a_family_and_its_sampler_may_own_data() {
    let family: Arc<dyn Distribution> = Arc::new(Smoothed(vec![-1.0, 5.0]));
    let model = |t: &Tape| {
        let x = t.sample("x", Dist::shared(&family, &[t.param("shift", 0.5).into()]));
        Ok(t.cost(x.square()))
    };
    for controls in [Controls::new(), Controls::new().estimator("x", Score)] {
        // The slope of `E[x²]` is twice the mean.
        sampled(model, controls, 20_000, |t| gradient(t, &["shift"])).agrees_with(&[5.0]);
    }
    assert_plan_agrees(40, model);
}

#[test]
fn a_layer_of_ones_own_can_be_linear() -> Result<()> {
    let t = Tape::new(4);
    let x = t.constant([[1.0, -2.0, 0.5]]);
    let ours = Linear::new("layer", 3, 2).forward(x);
    // The names are the same, so the values are those that `Linear` declared.
    let (weight, bias) =
        (x.param("layer.weight", &[2, 3], |_| 0.0), x.param("layer.bias", &[2], |_| 0.0));
    assert_close(
        &(x.matmul_transposed(weight) + bias).peek()?.to_vec(),
        &ours.peek()?.to_vec(),
        1e-15,
    );

    let start = |seed| Tape::new(seed).constant(0.0).param("w", &[4], Rng::uniform).peek();
    assert!(start(1)? == start(1)? && start(1)? != start(2)?);
    Ok(())
}
