//! Depth first through a model's outcomes: run it, fix its first free draw at each value, and repeat.

use stochgrad::inspect::DrawRecord;
use stochgrad::{Controls, Error, ErrorKind, Float, Result, Tape, Tensor};

use super::element::{Axis, Element, NEGLIGIBLE};
use super::quadrature::{FIRST_PANELS, integrate};
use super::{Sum, too_large};

const MOST_CONTINUOUS: usize = 2;
/// The most elements that one outcome fixes, which bounds the depth of recursion.
const DEEPEST: usize = 500;
/// One random run stands for all the outcomes of a branch that is less likely than this.
const RARE: f64 = 1e-18;
/// Far out in a continuous tail, below this density, an overflow in the model is ignored.
const REMOTE: f64 = 1e-12;

pub(super) struct Walk<'a, T: Float> {
    model: &'a dyn Fn(&Tape<T>) -> Result<()>,
    measure: &'a dyn Fn(&Tape<T>) -> Result<Vec<f64>>,
    tape: Tape<T>,
    runs: u64,
    max_runs: u64,
    precision: f64,
    /// The first panels of the outermost integral.
    panels: usize,
    integrated: bool,
}

pub(crate) struct Means {
    pub sum: Sum,
    pub runs: u64,
    /// Whether any draw was continuous.
    pub integrated: bool,
}

/// The elements that are fixed so far.
#[derive(Clone, Copy)]
struct Path {
    depth: usize,
    continuous: usize,
    /// The product of their masses and densities.
    mass: f64,
}

/// A site whose elements are being fixed in turn.
struct Open<'a> {
    controls: &'a Controls,
    draw: &'a DrawRecord,
    elements: Vec<Element<'a>>,
    /// By element, if they are discrete.
    masses: Vec<Vec<f64>>,
    value: Tensor,
}

enum Run {
    Measured(Sum),
    Free(Box<DrawRecord>),
}

impl<'a, T: Float> Walk<'a, T> {
    pub fn new(
        model: &'a dyn Fn(&Tape<T>) -> Result<()>,
        measure: &'a dyn Fn(&Tape<T>) -> Result<Vec<f64>>,
        tape: Tape<T>,
        max_runs: u64,
        precision: f64,
        panels: usize,
    ) -> Self {
        Self { model, measure, tape, runs: 0, max_runs, precision, panels, integrated: false }
    }

    pub fn all(mut self, controls: &Controls) -> Result<Means> {
        let sum = self.outcomes(controls.clone(), Path { depth: 0, continuous: 0, mass: 1.0 })?;
        Ok(Means { sum, runs: self.runs, integrated: self.integrated })
    }

    fn outcomes(&mut self, controls: Controls, path: Path) -> Result<Sum> {
        let draw = match self.run(&controls, path)? {
            Run::Measured(sum) => return Ok(sum),
            Run::Free(draw) => draw,
        };
        let elements: Vec<_> = Element::all(&draw).collect();
        let discrete = elements.iter().filter(|_| draw.support().is_discrete());
        let masses: Vec<_> = discrete.map(Element::masses).collect::<Result<_>>()?;
        // Each combination takes a run. In an interpreter, finding that out by trying takes seconds.
        let choices =
            |masses: &Vec<f64>| masses.iter().filter(|&&p| p >= NEGLIGIBLE).count() as f64;
        if masses.iter().map(choices).product::<f64>() > self.max_runs as f64 {
            return Err(self.too_many());
        }
        let value = draw.value().clone();
        self.element(
            &mut Open { controls: &controls, draw: &draw, elements, masses, value },
            0,
            path,
        )
    }

    #[inline(never)]
    fn run(&mut self, controls: &Controls, path: Path) -> Result<Run> {
        self.runs += 1;
        if self.runs > self.max_runs {
            return Err(self.too_many());
        }
        self.tape.reset_to(0);
        self.tape.forget_averages();
        self.tape.set_controls(controls.clone());
        (self.model)(&self.tape)?;
        let mut free = self.tape.free_draws()?;
        if free.is_empty() || path.mass < RARE {
            // Taking a gradient may make the estimators draw.
            let sum = Sum::of((self.measure)(&self.tape)?);
            free = self.tape.free_draws()?;
            if free.is_empty() || path.mass < RARE {
                return Ok(Run::Measured(sum.doubted(f64::from(!free.is_empty()))));
            }
        }
        self.expect_small(&free, path)?;
        Ok(Run::Free(Box::new(free.swap_remove(0))))
    }

    /// Refuses early what could only use up the budget.
    fn expect_small(&self, free: &[DrawRecord], path: Path) -> Result<()> {
        let (mut continuous, mut log_prob) = (path.continuous, 0.0);
        for draw in free {
            let Some(first) = Element::all(draw).next() else { continue };
            match draw.support() {
                kind if kind.is_discrete() => {
                    log_prob += draw.log_prob().as_slice().iter().sum::<f64>()
                }
                _ if first.marginal.width() > 1 => {
                    return Err(first.refuse("draws a continuous vector"));
                }
                _ => continuous += draw.value().len(),
            }
            if continuous > MOST_CONTINUOUS {
                return Err(
                    first.refuse(&format!("makes more than {MOST_CONTINUOUS} continuous scalars"))
                );
            }
        }
        // For a random outcome, the mean of 1/p is the number of outcomes.
        match path.depth == 0 && (-log_prob).exp() > 100.0 * self.max_runs as f64 {
            true => Err(self.too_many()),
            false => Ok(()),
        }
    }

    fn too_many(&self) -> Error {
        let problem = format!("the outcomes take more than {} runs", self.max_runs);
        too_large(problem, "sample this model, or raise `max_runs`")
    }

    /// The mean over the elements of `site` from `index` on, and over all later draws.
    fn element(&mut self, site: &mut Open<'_>, index: usize, path: Path) -> Result<Sum> {
        let Some(element) = site.elements.get(index) else {
            let (name, occurrence) = (site.draw.name(), site.draw.occurrence());
            return self
                .outcomes(site.controls.clone().fix_at(name, occurrence, &site.value), path);
        };
        let path = Path { depth: path.depth + 1, ..path };
        if path.depth > DEEPEST {
            return Err(element.refuse(&format!("comes after {DEEPEST} other draws")));
        }
        if site.masses.is_empty() {
            self.integral(site, index, path)
        } else {
            self.series(site, index, path)
        }
    }

    fn series(&mut self, site: &mut Open<'_>, index: usize, path: Path) -> Result<Sum> {
        let (mut sum, count) = (Sum::default(), site.masses[index].len());
        let element = site.elements[index];
        let width = element.marginal.width();
        let is_cut = element.is_count() && site.draw.bounds()[1].as_slice()[index] >= count as f64;
        for choice in 0..count {
            let mass = site.masses[index][choice];
            if mass == 0.0 || is_cut && mass < NEGLIGIBLE {
                continue;
            }
            let value = &mut site.value.as_mut_slice()[index * width..][..width];
            value.iter_mut().zip(element.value(choice)).for_each(|(x, new)| *x = new);
            let term = self.element(site, index + 1, Path { mass: path.mass * mass, ..path })?;
            // The last terms of a series that is cut stand for what is left out.
            sum.add(mass, &term.doubted(f64::from(is_cut && mass < 1e4 * NEGLIGIBLE)))?;
        }
        Ok(sum.doubted((site.masses[index].iter().sum::<f64>() - 1.0).abs()))
    }

    #[inline(never)]
    fn integral(&mut self, site: &mut Open<'_>, index: usize, path: Path) -> Result<Sum> {
        self.integrated = true;
        let path = Path { continuous: path.continuous + 1, ..path };
        let axis = Axis::new(site.elements[index], path.depth as u64, |x| T::from_f64(x).to_f64())?;
        let range = axis.range()?;
        let precision = self.precision.max(16.0 * axis.spacing());
        let panels = if path.continuous == 1 { self.panels } else { FIRST_PANELS };
        let mut integrand = |ts: &[f64]| {
            let term = |(x, density): (f64, f64)| {
                let mut term = Sum::default();
                if density != 0.0 {
                    site.value.as_mut_slice()[index] = x;
                    let mass = path.mass * density;
                    match self.element(site, index + 1, Path { mass, ..path }) {
                        Ok(sum) if mass < REMOTE && !sum.is_finite() => {}
                        Err(error) if mass < REMOTE && error.kind() == ErrorKind::Domain => {}
                        sum => term.add(density, &sum?)?,
                    }
                }
                Ok(term)
            };
            axis.points(ts)?.into_iter().map(term).collect::<Result<Vec<_>>>()
        };
        let mut sum = integrate(range, panels, precision, &mut integrand)?;
        // The integrand at the two cuts stands for the tails beyond them.
        for end in integrand(&range)? {
            sum.parts_mut()
                .iter_mut()
                .zip(end.parts())
                .for_each(|(part, end)| part.error += end.size);
        }
        Ok(sum.doubted((axis.mass(range, precision)? - 1.0).abs()))
    }
}
