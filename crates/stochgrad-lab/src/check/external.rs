//! A gradient from outside: two functions of the parameters and a seed.

use std::fmt;

use stochgrad::{Error, ErrorKind, Float, Params, Result};

use super::difference::Point;
use super::findings::Findings;
use super::layout::Layout;
use super::sampled::{self, Source};
use super::{Check, Settings};

/// How many replicates are run first, to see that the functions keep to their terms.
const TRIALS: u64 = 4;

/// The two functions that [`Check::external`] tests.
pub struct External<C, G> {
    cost: C,
    gradient: G,
}

impl<T: Float, C, G> Check<External<C, G>, T>
where
    C: Fn(&Params<T>, u64) -> Result<f64> + Sync,
    G: Fn(&Params<T>, u64) -> Result<Params<T>> + Sync,
{
    /// For a gradient that was computed without a tape, at the point `params`.
    ///
    /// `cost` gives one replicate's cost, with all its noise drawn from the seed. `gradient` gives one
    /// estimate of the gradient of the mean cost, with the names and shapes of `params`. Each
    /// replicate has a seed of its own, below 2³².
    ///
    /// ```
    /// use stochgrad::prelude::*;
    /// use stochgrad_lab::{Check, Verdict};
    ///
    /// // The cost is `z²`, with `z` uniform between 0 and `high`.
    /// let uniform = |seed: u64| seed as f64 / 2.0_f64.powi(32);
    /// let cost = |p: &Params, seed| Ok((p["high"].item()? * uniform(seed)).powi(2));
    /// let gradient = |p: &Params, seed| {
    ///     Ok(Params::new().with("high", 2.0 * p["high"].item()? * uniform(seed).powi(2)))
    /// };
    /// let check = Check::external(cost, gradient, Params::new().with("high", 1.5));
    /// assert_eq!(check.run()?.verdict(), Verdict::Pass);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// `cost` is also called at other parameters, which may lie outside its domain. There it should
    /// return NaN, or an error of kind [`ErrorKind::Domain`]. Both functions are called from
    /// [`stochgrad::threads`] threads at once.
    pub fn external(cost: C, gradient: G, params: Params<T>) -> Self {
        Self { model: External { cost, gradient }, settings: Settings::default() }.params(params)
    }

    /// Runs the check, by sampling. An error from either function is returned as it is.
    #[track_caller]
    pub fn run(&self) -> Result<Findings> {
        self.settings.validate()?;
        let mut layout = Layout::new(&self.settings);
        self.settings.params.iter().for_each(|(name, value)| layout.add(name, value));
        layout.list_entries()?;
        let caller = std::panic::Location::caller();
        let mut pair = Pair { functions: &self.model, layout, caller };
        (0..TRIALS).try_for_each(|replicate| pair.try_out(replicate))?;
        let pinned = pair.layout.find_pinned(TRIALS, pair.cost())?;
        pair.layout.pin(&pinned);
        sampled::compare(&pair, None)
    }
}

impl<C, G> fmt::Debug for External<C, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("External").finish_non_exhaustive()
    }
}

/// The functions, held at one point.
struct Pair<'a, T: Float, C, G> {
    functions: &'a External<C, G>,
    layout: Layout<T>,
    /// The line that ran the check.
    caller: &'static std::panic::Location<'static>,
}

impl<T: Float, C, G> Pair<'_, T, C, G>
where
    C: Fn(&Params<T>, u64) -> Result<f64> + Sync,
    G: Fn(&Params<T>, u64) -> Result<Params<T>> + Sync,
{
    /// Many generators take only 32 bits, and some give alike streams for neighbouring seeds. Each
    /// round here is a bijection, so no two of 2³² replicates share a seed.
    fn seed(&self, replicate: u64) -> u64 {
        let round = |x: u32, key: u32| {
            let x = x.wrapping_add(key).wrapping_mul(0x9E37_79B1);
            x ^ (x >> 15)
        };
        let seed = self.layout.settings.seed;
        let keys = [1, seed as u32, (seed >> 32) as u32, 2, 3];
        keys.into_iter().fold(replicate as u32, round).into()
    }

    /// Differences on common noise need a cost that the seed decides.
    fn try_out(&self, replicate: u64) -> Result<()> {
        let (params, seed) = (&self.layout.params, self.seed(replicate));
        let [first, second] =
            [self.estimator()(replicate)?[0], (self.functions.cost)(params, seed)?];
        // A parallel sum may round differently each time.
        if (first - second).abs() > 1e-4 * first.abs().max(1e-3) {
            let problem = format!(
                "`cost` gave {first} and then {second} for seed {seed}; expected all its noise to come from the seed"
            );
            return Err(self.error(ErrorKind::Usage, problem));
        }
        Ok(())
    }

    fn expect_like_params(&self, gradient: &Params<T>) -> Result<()> {
        let params = &self.layout.params;
        for (name, value) in params.iter() {
            let Ok(found) = gradient.get(name) else {
                let problem =
                    format!("`gradient` returned nothing for `{name}`; expected every parameter");
                return Err(self.error(ErrorKind::Usage, problem));
            };
            let (found, shape) = (found.shape(), value.shape());
            if found != shape {
                let problem =
                    format!("`gradient` returned shape {found:?} for `{name}`; expected {shape:?}");
                return Err(self.error(ErrorKind::Shape, problem));
            }
        }
        let Some((name, _)) = gradient.iter().find(|(name, _)| !params.contains(name)) else {
            return Ok(());
        };
        let names: Vec<_> = params.iter().take(12).map(|(name, _)| format!("`{name}`")).collect();
        let problem = format!(
            "`gradient` returned `{name}`; expected only the parameters [{}]",
            names.join(", ")
        );
        Err(self.error(ErrorKind::Usage, problem))
    }

    fn error(&self, kind: ErrorKind, problem: String) -> Error {
        Error::new(kind, format!("Check: {problem}")).at(self.caller)
    }
}

impl<T: Float, C, G> Source<T> for Pair<'_, T, C, G>
where
    C: Fn(&Params<T>, u64) -> Result<f64> + Sync,
    G: Fn(&Params<T>, u64) -> Result<Params<T>> + Sync,
{
    fn layout(&self) -> &Layout<T> {
        &self.layout
    }

    fn estimator(&self) -> impl FnMut(u64) -> Result<Vec<f64>> {
        |replicate| {
            self.layout.settings.runner.expect_wanted()?;
            let (params, seed) = (&self.layout.params, self.seed(replicate));
            let cost = (self.functions.cost)(params, seed)?;
            let gradient = (self.functions.gradient)(params, seed)?;
            self.expect_like_params(&gradient)?;
            let coordinates = self.layout.coordinates.iter();
            let slopes = coordinates.map(|at| gradient[&at.name].as_slice()[at.index].to_f64());
            Ok([cost].into_iter().chain(slopes).collect())
        }
    }

    fn cost(&self) -> impl FnMut(u64, &Point) -> Result<f64> {
        let mut params = self.layout.params.clone();
        move |replicate, point| {
            self.layout.settings.runner.expect_wanted()?;
            self.layout.shift(&mut params, point, 1.0);
            let cost = (self.functions.cost)(&params, self.seed(replicate));
            self.layout.shift(&mut params, point, 0.0);
            match cost {
                Err(error) if error.kind() == ErrorKind::Domain && *point != Point::default() => {
                    Ok(f64::NAN)
                }
                cost => cost,
            }
        }
    }

    fn may_be_discrete(&self) -> bool {
        true
    }
}
