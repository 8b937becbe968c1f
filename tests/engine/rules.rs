//! Users' rules that read a value, broadcast a path or change their shape: right, or an error.

use stochgrad::extend::*;

use crate::common::*;

/// `sin`, whose derivative is the function that it holds.
#[derive(Clone, Copy)]
struct Sine(for<'t> fn(Var<'t>, Var<'t>) -> Result<Var<'t>>);

const READS_INPUT: Sine = Sine(|x, g| Ok(g * x.item()?.cos()));
const READS_ADJOINT: Sine = Sine(|x, g| Ok(g.item()? * x.cos()));
const READS_CONSTANT: Sine = Sine(|x, g| Ok(g * x.cos() * x.constant(0.0).exp().item()?));

impl Op for Sine {
    fn name(&self) -> &str {
        "sine"
    }
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Ok(x[0].map(f64::sin))
    }
    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        self.0(x[0], g)
    }
    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }
}

fn run(model: impl Model) -> Tape {
    let t = Tape::new(0);
    model(&t).unwrap();
    t
}

#[track_caller]
fn assert_blames_a_read<R>(result: Result<R>, kind: ErrorKind) {
    let Err(error) = result else { panic!("accepted") };
    let text = error.to_string();
    assert!(error.kind() == kind && text.contains("read") && text.contains(file!()), "{error}");
}

#[test]
fn a_derivative_that_reads_serves_the_eager_first_order_alone() -> Result<()> {
    for sine in [READS_INPUT, READS_ADJOINT] {
        let model = move |t: &Tape| Ok(t.cost(t.param("x", 0.7).apply(sine, &[]).square()));
        let t = run(model);
        assert_close(&gradient(&t, &["x"])?, &[1.4f64.sin()], 1e-14);
        assert_blames_a_read(t.hessian(), ErrorKind::Bias);
        assert_blames_a_read(t.hessian_vector(&Params::new().with("x", 1.0)), ErrorKind::Bias);
        let x = t.param("x", 0.7);
        let slope = t.grad(t.surrogate(2)?, &[x])?[0];
        assert_close(&[slope.item()?], &[1.4f64.sin()], 1e-14);
        assert_blames_a_read(t.grad(slope, &[x]), ErrorKind::Bias);
        assert_blames_a_read(Tape::new(0).plan(model), ErrorKind::Unsupported);

        let t = Tape::new(0);
        let x = t.param("x", 0.7);
        let slope = t.grad(x.apply(sine, &[]).square(), &[x])?[0];
        assert_blames_a_read(t.grad(slope, &[x]), ErrorKind::Bias);
    }
    Ok(())
}

#[test]
fn a_rule_may_read_a_constant() -> Result<()> {
    let model = |t: &Tape| Ok(t.cost(t.param("x", 0.7).apply(READS_CONSTANT, &[])));
    assert_close(&hessian(&run(model), &["x"])?, &[-0.7f64.sin()], 1e-14);
    assert_plan_agrees(REPLICATES, model);
    Ok(())
}

/// A normal of scale 1, whose `log_prob` reads its mean, or else its draw.
struct Reading {
    reads_mean: bool,
}

impl Distribution for Reading {
    fn name(&self) -> &'static str {
        "Reading"
    }
    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("loc", Domain::Real)] }
    }
    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::real()
    }
    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::first_order(p[0] + noise.normal(), p[0])
    }
    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let (read, kept) = if self.reads_mean { (p[0], x) } else { (x, p[0]) };
        -0.5 * (kept - read.item().unwrap()).square() - 0.5 * std::f64::consts::TAU.ln()
    }
}

fn scored(family: &'static Reading) -> impl Model {
    move |t: &Tape| {
        let z = t.sample_with("z", Dist::new(family, &[t.param("m", 0.5).into()]), Score);
        Ok(t.cost(z.square()))
    }
}

#[test]
fn a_log_prob_that_reads_a_parameter_has_no_score() {
    let model = scored(&Reading { reads_mean: true });
    assert_blames_a_read(run(model).backward(), ErrorKind::Bias);
    assert_blames_a_read(run(model).hessian(), ErrorKind::Bias);
    assert_blames_a_read(Tape::new(0).plan(model), ErrorKind::Unsupported);
}

#[test]
fn a_log_prob_may_read_its_draw_but_not_in_a_plan() {
    let model = scored(&Reading { reads_mean: false });
    let both = |t: &Tape| Ok([gradient(t, &["m"])?, hessian(t, &["m"])?].concat());
    sampled(model, Controls::new(), 20_000, both).agrees_with(&[1.0, 2.0]).rejects(&[0.0, 0.0]);
    assert_blames_a_read(Tape::new(0).plan(model), ErrorKind::Unsupported);

    // Listing the draws runs that `log_prob`, and leaves no read behind.
    let t = run(model);
    assert_eq!(t.draws().unwrap().len(), 1);
    assert_eq!(t.backward(), run(model).backward());
}

/// The score function, with its weight or its baseline taken through Rust.
enum ThroughRust {
    Weight,
    Baseline,
}

impl Estimator for ThroughRust {
    fn name(&self) -> String {
        "ThroughRust".into()
    }
    fn gate(&self) -> Gate {
        if matches!(self, Self::Weight) { Gate::Closed } else { Gate::Score }
    }
    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }
    fn baseline<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        Ok(Some(site.draw().constant(site.credited_cost().item()?)))
    }
    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let weight = site.draw().constant(site.credited_cost().item()?);
        Ok(Some(site.score_term(site.draw(), weight)))
    }
}

#[test]
fn an_estimator_may_read_a_weight_but_not_its_own_baseline() {
    let model = |t: &Tape| Ok(t.cost(3.0 * t.sample("b", Bernoulli::logits(t.param("l", 0.0)))));
    let mut t = Tape::new(0);
    let controls = Controls::new().estimator("b", ThroughRust::Weight);
    t.set_controls(controls.clone());
    assert_blames_a_read(t.plan(model), ErrorKind::Unsupported);
    assert_close(&exact(model, controls, |t| gradient(t, &["l"])).mean, &[0.75], 1e-12);

    t.set_controls(Controls::new().estimator("b", ThroughRust::Baseline));
    let error = model(&t).and_then(|()| t.backward()).unwrap_err();
    assert!(error.message().contains("baseline depends on the draw"), "{error}");
}

#[test]
fn a_first_order_path_broadcasts_to_its_draw() -> Result<()> {
    for loc in [Tensor::scalar(0.5), [0.5, 0.5].into()] {
        let model = |t: &Tape| {
            let dist = Dist::new(&Reading { reads_mean: false }, &[t.param("m", &loc).into()]);
            Ok(t.cost(2.0 * t.sample("z", dist.iid(&[3]))))
        };
        assert_eq!(gradient(&run(model), &["m"])?, vec![6.0; loc.len()]);
        assert_plan_agrees(REPLICATES, model);
    }
    Ok(())
}

/// The elements that are not 0.
struct NonZero;

impl Op for NonZero {
    fn name(&self) -> &str {
        "non_zero"
    }
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let kept: Vec<T> = x[0].as_slice().iter().copied().filter(|&x| x != T::ZERO).collect();
        Tensor::new(&[kept.len()], kept)
    }
}

fn filtered(t: &Tape) -> Result<()> {
    let heads = t.sample("b", Bernoulli::logits(t.param("l", 0.0)).iid(&[3])).apply(NonZero, &[]);
    Ok(t.cost(2.0 * (heads.square() + 1.0)))
}

#[test]
fn a_shape_that_follows_a_draw_is_credited_to_it() -> Result<()> {
    let mean = stochgrad_lab::Exact::new(filtered).expectation(|t| gradient(t, &["l"]))?;
    assert_close(&mean, &[3.0], 1e-12); // 4 for each head, whose chance has slope 1/4
    Ok(())
}

#[test]
fn a_plan_refuses_a_shape_that_it_did_not_trace() -> Result<()> {
    let mut plan = Tape::new(0).plan(filtered)?;
    let (mut t, mut costs) = (Tape::new(0), Vec::<f64>::new());
    let errors = [
        plan.run_many(0..500, |block| costs.extend(block.costs())).unwrap_err(),
        plan.run_costs(0..500, |_| ()).unwrap_err(),
    ];
    for error in errors {
        assert_eq!((error.kind(), error.location().file()), (ErrorKind::Unsupported, file!()));
        assert!(error.message().starts_with("non_zero: a value of shape"), "{error}");
    }
    assert!(!costs.is_empty());
    for cost in costs {
        filtered(&t)?;
        assert_eq!(cost, t.total_cost()?);
        t.reset();
    }
    Ok(())
}

#[test]
fn a_parameter_that_only_a_derivative_declares_is_no_part_of_the_hessian() {
    struct Square;
    impl Op for Square {
        fn name(&self) -> &str {
            "square"
        }
        fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
            Ok(x[0].map(|x| x * x))
        }
        fn derivative<'t>(
            &self,
            _: usize,
            x: &[Var<'t>],
            _: Var<'t>,
            g: Var<'t>,
        ) -> Result<Var<'t>> {
            Ok(g * x[0] * x[0].param("k", &[], |_| 2.0))
        }
        fn smoothness(&self, _: usize) -> Smoothness {
            Smoothness::Smooth
        }
    }
    let t = Tape::new(0);
    let (w, z) = (t.param("w", 3.0), t.param("z", 1.0));
    t.cost(w.apply(Square, &[]) + 7.0 * w * z + 50.0 * z * z);
    let hessian = t.hessian().unwrap();
    let entry = |(row, column)| hessian.get(row, column).unwrap().item().unwrap();
    assert_eq!([("w", "w"), ("w", "z"), ("z", "z")].map(entry), [2.0, 7.0, 100.0]);
}
