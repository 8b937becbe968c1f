//! An estimator of your own: the score function, with the cost of a second draw as its baseline.

use stochgrad::extend::*;
use stochgrad_lab::{Check, Study};

struct SelfCritical;

impl Estimator for SelfCritical {
    fn name(&self) -> String {
        "SelfCritical".into()
    }

    fn gate(&self) -> Gate {
        Gate::Score // the engine adds (f - baseline) ∇ln q
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn baseline<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        Ok(Some(site.what_if(site.redraw())?.cost()))
    }
}

fn model(t: &Tape) -> Result<()> {
    let b = t.sample_with("b", Bernoulli::logits(t.param("a", [0.4, -1.0])), SelfCritical);
    t.cost((5.0 + b.sum()).square());
    Ok(())
}

fn main() -> Result<()> {
    println!("{}", Check::new(model).run()?);
    let study = Study::new(model).estimator("b", Score).estimator("b", SelfCritical);
    println!("{}", study.replicates(2_000).run()?);
    Ok(())
}
