//! Estimators and controls, from their recipes.

use std::sync::Arc;

use stochgrad::extend::*;

use crate::rules;
use crate::value::Value;

impl Value {
    pub fn estimator(&self) -> Result<Arc<dyn Estimator>> {
        let expected = "an estimator, such as `Score()`";
        Ok(match self.recipe(expected)? {
            ("Antithetic", []) => Arc::new(Antithetic),
            ("Arm", []) => Arc::new(Arm),
            ("Auto", []) => Arc::new(Auto),
            ("Boundary", []) => Arc::new(Boundary),
            ("DisArm", []) => Arc::new(DisArm),
            ("Enumerate", [each]) if each.flag()? => Arc::new(Enumerate::each()),
            ("Enumerate", [_]) => Arc::new(Enumerate::new()),
            ("GumbelSoftmax", [temperature, hard]) => {
                let new = if hard.flag()? { GumbelSoftmax::hard } else { GumbelSoftmax::soft };
                Arc::new(new(temperature.number()?))
            }
            ("LeaveOneOut", [k]) => Arc::new(LeaveOneOut::new(k.size()?)),
            ("MeasureValued", [independent, reruns]) => {
                let plain = MeasureValued::new();
                let paired = if independent.flag()? { plain.independent() } else { plain };
                let reruns = reruns.given().map(Value::size).transpose()?;
                Arc::new(reruns.map_or(paired, |count| paired.reruns(count)))
            }
            ("Pathwise", []) => Arc::new(Pathwise),
            ("Rebar", [temperature]) => Arc::new(Rebar::new(temperature.number()?)),
            ("ReinMax", []) => Arc::new(ReinMax),
            ("Relax", [network, black_box]) => {
                let relax = Relax::new(network.text()?);
                Arc::new(if black_box.flag()? { relax.black_box() } else { relax })
            }
            ("Score", [Self::None, Self::None]) => Arc::new(Score),
            ("Score", [baseline, Self::None]) => Arc::new(Score.baseline(baseline.number()?)),
            ("Score", [Self::None, decay]) => Arc::new(Score.moving_average(decay.number()?)),
            ("StraightThrough", []) => Arc::new(StraightThrough),
            ("estimator", description) => Arc::new(rules::estimator(description)?),
            _ => return Err(self.unexpected(expected)),
        })
    }

    /// From a list of changes.
    pub fn controls(&self) -> Result<Controls> {
        self.list()?.iter().try_fold(Controls::new(), |controls, change| {
            Ok(match change.recipe("a control")? {
                ("estimator", [site, estimator]) => {
                    controls.estimator(site.text()?, estimator.estimator()?)
                }
                ("everywhere", [estimator]) => {
                    controls.estimator_everywhere(estimator.estimator()?)
                }
                ("fix", [site, value]) => controls.fix(site.text()?, value.tensor::<f64>()?),
                ("fix_at", [site, occurrence, value]) => {
                    controls.fix_at(site.text()?, occurrence.size()?, value.tensor::<f64>()?)
                }
                ("total_credit", [site]) => controls.total_credit(site.text()?),
                ("force_pathwise", [site]) => controls.force_pathwise(site.text()?),
                ("plain_backprop", []) => controls.plain_backprop(),
                ("unrelaxed", []) => controls.unrelaxed(),
                ("node_limit", [nodes]) => controls.node_limit(nodes.size()?),
                _ => return Err(change.unexpected("a control")),
            })
        })
    }
}
