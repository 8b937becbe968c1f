//! Races the discrete estimators on one coin, where the relaxations point the wrong way, and then on
//! four coins that one cost mixes.

use stochgrad::extend::*;
use stochgrad_lab::{Comparison, Study};

fn one_coin(t: &Tape) -> Result<()> {
    let b = t.sample("b", Bernoulli::logits(t.param("a", -1.0)));
    t.cost((b - 0.45).square());
    Ok(())
}

fn four_coins(t: &Tape) -> Result<()> {
    let b = t.sample("b", Bernoulli::logits(t.param("a", [-1.0, -0.3, 0.4, 1.2])));
    t.cost(((t.constant([1.0, -2.0, 3.0, 2.0]) * b).sum() - 1.0).softplus());
    Ok(())
}

/// RELAX, starting from a control variate that was trained beforehand.
struct TrainedRelax(Params);

impl Estimator for TrainedRelax {
    fn name(&self) -> String {
        "Relax, trained".into()
    }

    fn gate(&self) -> Gate {
        Gate::Score
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        for (name, value) in self.0.iter() {
            site.param(name, value.clone());
        }
        Relax::new("control").correction(site)
    }
}

fn race(model: fn(&Tape) -> Result<()>) -> Result<Comparison> {
    // The control variate trains while the model stands still.
    let mut t = Tape::new(1);
    t.set_controls(Controls::new().estimator("b", Relax::new("control")));
    let mut adam = Optimizer::adam(Schedule::cosine(0.03, 3_000)).only("control");
    for _ in 0..3_000 {
        adam.step(&mut t, model)?;
    }
    let mut trained = t.params().clone();
    trained.retain(|name| name.starts_with("control."));
    Study::new(model)
        .estimator("b", Score)
        .estimator("b", LeaveOneOut::new(2))
        .estimator("b", Enumerate::new())
        .estimator("b", Enumerate::each())
        .estimator("b", MeasureValued::new())
        .estimator("b", Antithetic)
        .estimator("b", Arm)
        .estimator("b", DisArm)
        .estimator("b", Rebar::new(0.5))
        .estimator("b", TrainedRelax(trained))
        .estimator("b", GumbelSoftmax::soft(0.5))
        .estimator("b", GumbelSoftmax::hard(0.5))
        .estimator("b", StraightThrough)
        .estimator("b", ReinMax)
        .replicates(10_000)
        .run()
}

fn main() -> Result<()> {
    let (one, four) = (race(one_coin)?, race(four_coins)?);
    println!("One coin\n{one}\n\nFour coins\n{four}");
    for total in four.totals() {
        println!("{:10.4} variance in all, {}", total.variance().value(), total.label());
    }
    let report = one.report("Discrete estimators on one coin");
    report.heading("Four coins").table(&four.table()).save("target/discrete_race.html")?;
    println!("wrote target/discrete_race.html");
    Ok(())
}
