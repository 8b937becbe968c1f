//! Chooses estimators: for one site name after another, it races those that the engine accepts.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use stochgrad::estimator::*;
use stochgrad::extend::Estimator;
use stochgrad::inspect::{Label, LabelKind};
use stochgrad::{Controls, Params, Result, Tape};

use super::moments::Tally;
use super::run::has_users_cause;
use super::summary::inefficiency;
use super::{Advice, Measurement, misuse};
use crate::Table;
use crate::exact::NODE_LIMIT;
use crate::replicates::{BLOCK, BURST, Model, Replicates, Survey};
use crate::runner::{Merge, Progress, Runner};
use crate::text::stem;

/// The replicates that show which sites the model has, and what its cost is on average.
const PILOT: u64 = 64;
/// With more site names than this, those that differ only in digits share an estimator.
const MOST_NAMES: usize = 8;
/// How many estimators of a site go on to the second heat.
const FINALISTS: usize = 4;
/// The fewest replicates that a variance is taken from.
const LEAST_REPLICATES: u64 = 32;
/// The fewest that fill a plan's lanes on each of two chunks.
const FULL_LANES: u64 = 2 * BURST;

/// Finds the unbiased estimators that give a model the least variance times time.
///
/// ```
/// use stochgrad::prelude::*;
/// use stochgrad_lab::Advisor;
///
/// fn model(t: &Tape) -> Result<()> {
///     t.cost((t.sample("b", Bernoulli::logits(t.param("a", -1.0))) - 0.45).square());
///     Ok(())
/// }
///
/// let advice = Advisor::new(model).seconds(0.5).run()?;
/// println!("{advice}");
/// let mut t = Tape::new(0);
/// t.set_controls(advice.controls());
/// # Ok::<(), Error>(())
/// ```
///
/// The advice holds at the parameters that it was found at. Time is measured as by a [`Study`](super::Study).
pub struct Advisor<'a> {
    model: Box<Model<'a>>,
    params: Params,
    seconds: f64,
    seed: u64,
    runner: Runner,
}

impl<'a> Advisor<'a> {
    /// With a budget of 10 seconds.
    pub fn new(model: impl Fn(&Tape) -> Result<()> + Sync + 'a) -> Self {
        Self {
            model: Box::new(model),
            params: Params::new(),
            seconds: 10.0,
            seed: 0,
            runner: Runner::default(),
        }
    }

    /// Sets the budget of wall time. It is passed only by as much as a short trial of one estimator takes.
    #[must_use]
    pub fn seconds(self, seconds: f64) -> Self {
        Self { seconds, ..self }
    }

    /// Advises at these values, in place of those that the model gives to `param`.
    #[must_use]
    pub fn params(self, params: Params) -> Self {
        Self { params, ..self }
    }

    /// Sets the seed of the noise.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Reports to `progress`, which can also stop the search, in place of a bar on the terminal.
    #[must_use]
    pub fn progress(self, progress: &Progress) -> Self {
        Self { runner: Runner(Some(progress.clone())), ..self }
    }

    /// Tries the estimators. A model that fails by itself is an error, and so is one that no estimator serves.
    #[track_caller]
    pub fn run(&self) -> Result<Advice> {
        if !(self.seconds > 0.0 && self.seconds.is_finite()) {
            return Err(misuse(format!(
                "a budget of {} seconds; expected positive and finite",
                self.seconds
            )));
        }
        let model = |t: &Tape| self.runner.expect_wanted().and_then(|()| (self.model)(t));
        let (controls, params) = (Controls::new().node_limit(NODE_LIMIT), self.params.clone());
        let plain = Replicates {
            model: &model,
            controls,
            params,
            seed: self.seed,
            title: String::new(),
            runner: &self.runner,
            is_trial: true,
        };
        let mut search = Search {
            plain,
            start: Instant::now(),
            seconds: self.seconds,
            next: 0,
            choices: BTreeMap::new(),
        };
        let advice = search.advise();
        self.runner.expect_wanted().and(advice)
    }
}

impl fmt::Debug for Advisor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Advisor").field("seconds", &self.seconds).finish_non_exhaustive()
    }
}

/// An estimator with its code. Without one, a site stays as it is.
type Candidate = Option<(String, Arc<dyn Estimator>)>;

macro_rules! coded {
    ($($estimator:expr),*) => {
        [$(Some((stringify!($estimator).to_owned(), Arc::new($estimator) as Arc<dyn Estimator>))),*]
    };
}

/// The likeliest come first, in case the time runs out.
fn candidates(sites: &Sites) -> Vec<Candidate> {
    let mut all = vec![None];
    all.extend(coded!(
        Pathwise,
        LeaveOneOut::new(4),
        MeasureValued::new().reruns(1),
        DisArm,
        Antithetic,
        Boundary
    ));
    for baseline in &sites.baselines {
        let rounded: f64 = format!("{baseline:.2e}").parse().unwrap_or(0.0);
        all.push(Some((format!("Score.baseline({rounded:?})"), Arc::new(Score.baseline(rounded)))));
    }
    all.extend(coded!(
        Score,
        LeaveOneOut::new(2),
        LeaveOneOut::new(16),
        MeasureValued::new().reruns(4),
        Arm
    ));
    all.extend(coded!(
        Score.moving_average(0.99),
        Rebar::new(0.5),
        MeasureValued::new(),
        Enumerate::each(),
        Enumerate::new()
    ));
    all
}

/// Site names that share an estimator.
struct Sites {
    names: Vec<String>,
    /// The mean cost, and its share for one row of their batch.
    baselines: Vec<f64>,
}

/// One candidate, and what its replicates have shown so far.
struct Entrant {
    candidate: Candidate,
    survey: Survey,
    tally: Option<Tally>,
}

impl Entrant {
    fn new(candidate: Candidate) -> Self {
        Self { candidate, survey: Survey::default(), tally: None }
    }

    /// The summed variance, the seconds, and what ranks it.
    fn figures(&self) -> Option<[Measurement; 3]> {
        let Tally { entries, timing } = self.tally.as_ref()?;
        let (mut mean, mut variance) = (0.0_f64, Measurement::default());
        for entry in entries {
            mean = mean.hypot(entry.mean);
            (variance.value, variance.error) =
                (variance.value + entry.variance().value, variance.error + entry.variance().error);
        }
        let mut seconds = timing.seconds();
        // One chunk's time has no known error.
        seconds.error = seconds.error.max(0.0);
        // Estimates that were all 0 have not seen what the gradient rests on.
        let is_known = variance.value.is_finite() && (mean, variance.value) != (0.0, 0.0);
        is_known.then(|| [variance, seconds, inefficiency(mean, variance, seconds)])
    }

    /// A variance that has not settled is more often too low than too high.
    fn rank(&self) -> f64 {
        self.figures().map_or(f64::INFINITY, |[.., own]| own.value + own.error.max(0.0))
    }
}

struct Search<'a> {
    plain: Replicates<'a>,
    start: Instant,
    seconds: f64,
    /// The first replicate that nothing has run.
    next: u64,
    choices: BTreeMap<String, Candidate>,
}

impl Search<'_> {
    fn advise(&mut self) -> Result<Advice> {
        let is_biased = |label: &Label| label.kind() == LabelKind::Biased;
        let written = self.plain.run(0)?.backward();
        let is_sound = written.as_ref().is_ok_and(|found| !found.labels().iter().any(is_biased));
        let (groups, mut notes) = self.sites()?;
        if !is_sound {
            self.find_a_start(&groups, written.map(drop))?;
        }
        let allowed: Vec<LabelKind> =
            self.with(&[], &None).run(0)?.backward()?.labels().iter().map(Label::kind).collect();
        let mut tried = Table::new(["site", "estimator", "variance", "µs a draw", "variance × µs"]);
        for (place, sites) in groups.iter().enumerate() {
            let left = 0.85 * self.seconds - self.start.elapsed().as_secs_f64();
            if left <= 0.0 {
                notes.push(format!(
                    "The time ran out before `{}`; raise `seconds`.",
                    sites.names[0]
                ));
                break;
            }
            let entrants =
                self.race(sites, &allowed, left / (groups.len() - place) as f64, &mut notes)?;
            for (entrant, [variance, seconds, _]) in
                entrants.iter().filter_map(|own| Some((own, own.figures()?)))
            {
                let micros = seconds.times(Measurement::exact(1e6));
                let code = entrant.candidate.as_ref().map_or("as it was", |(code, _)| code);
                tried = tried.row([
                    sites.names[0].as_str().into(),
                    code.into(),
                    variance.into(),
                    micros.into(),
                    variance.times(micros).into(),
                ]);
            }
            if let Some(best) =
                entrants.first().filter(|best| best.candidate.is_some() && best.rank().is_finite())
            {
                self.choices
                    .extend(sites.names.iter().map(|name| (name.clone(), best.candidate.clone())));
            }
        }
        let gain = if is_sound { self.gain()? } else { None };
        let chosen = || self.choices.iter().filter_map(|(site, own)| Some((site, own.as_ref()?)));
        let controls =
            chosen().fold(Controls::new(), |all, (site, own)| all.estimator(site, own.1.clone()));
        let choices = chosen().map(|(site, own)| (site.clone(), own.0.clone())).collect();
        Ok(Advice { controls, choices, gain, tried, notes })
    }

    /// The names to choose for, and notes on those that must stay as they are.
    fn sites(&self) -> Result<(Vec<Sites>, Vec<String>)> {
        let (mut rows, mut settled, mut cost, mut count) = (BTreeMap::new(), Vec::new(), 0.0, 0.0);
        for replicate in 0..PILOT {
            let tape = self.plain.run(replicate)?;
            (cost, count) = (cost + tape.total_cost()?, count + 1.0);
            for draw in tape.draws()?.iter().filter(|draw| !draw.is_auxiliary()) {
                rows.insert(
                    draw.name().to_owned(),
                    draw.log_prob().shape().first().copied().unwrap_or(1),
                );
            }
            for site in tape
                .explain()
                .iter()
                .flat_map(|found| found.sites())
                .filter(|site| site.is_settled())
            {
                settled.push(site.name().to_owned());
            }
            if self.start.elapsed().as_secs_f64() > 0.05 * self.seconds {
                break;
            }
        }
        settled.retain(|name| rows.remove(name).is_some());
        let (mut groups, by_stem, mean) =
            (BTreeMap::<String, Sites>::new(), rows.len() > MOST_NAMES, cost / count);
        for (name, rows) in rows {
            let mut baselines = vec![mean, mean / rows as f64];
            baselines.dedup();
            let key = if by_stem { stem(&name) } else { name.clone() };
            groups.entry(key).or_insert(Sites { names: Vec::new(), baselines }).names.push(name);
        }
        let note =
            |name| format!("Site `{name}` stays, since a gradient inside the model crosses it.");
        Ok((groups.into_values().collect(), settled.iter().map(note).collect()))
    }

    /// Gives every site `Auto`, or else `Score`, in place of what is refused or biased.
    fn find_a_start(&mut self, groups: &[Sites], written: Result<()>) -> Result<()> {
        for candidate in coded!(Auto, Score) {
            let names = groups.iter().flat_map(|sites| &sites.names);
            self.choices = names.map(|name| (name.clone(), candidate.clone())).collect();
            if self.with(&[], &None).run(0).and_then(|tape| tape.backward()).is_ok() {
                return Ok(());
            }
        }
        written.and_then(|()| self.with(&[], &None).run(0)?.backward().map(drop))
    }

    /// The model under the choices so far, with this candidate at these sites.
    fn with(&self, names: &[String], candidate: &Candidate) -> Replicates<'_> {
        let all = self.choices.iter().chain(names.iter().map(|name| (name, candidate)));
        let chosen = all.filter_map(|(name, own)| Some((name, own.as_ref()?.1.clone())));
        let controls =
            chosen.fold(self.plain.controls.clone(), |all, (name, own)| all.estimator(name, own));
        let title = candidate.as_ref().map_or("as it is", |(code, _)| code).to_owned();
        Replicates { controls, title, ..self.plain.clone() }
    }

    /// The candidates that the engine accepts with no new label, the best first.
    fn race(
        &mut self,
        sites: &Sites,
        allowed: &[LabelKind],
        seconds: f64,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Entrant>> {
        let (start, all, mut entrants) = (Instant::now(), candidates(sites), Vec::new());
        let left = |share: f64| share * seconds - start.elapsed().as_secs_f64();
        for (place, candidate) in all.iter().enumerate() {
            let (probe, mut entrant) = (Instant::now(), Entrant::new(candidate.clone()));
            if place > 0 && left(1.0) < 0.0 {
                notes.push(format!(
                    "The time ran out for `{}` after {place} of {} estimators; raise `seconds`.",
                    sites.names[0],
                    all.len()
                ));
                break;
            }
            match self.with(&sites.names, candidate).run(0).and_then(|tape| tape.backward()) {
                Err(error) if has_users_cause(&error) => return Err(error),
                Ok(found) if found.labels().iter().all(|label| allowed.contains(&label.kind())) => {
                }
                _ => continue,
            }
            if place > 0 && probe.elapsed().as_secs_f64() * LEAST_REPLICATES as f64 > seconds {
                let code = candidate.as_ref().map_or("", |(code, _)| code);
                notes.push(format!(
                    "`{code}` at `{}` is too slow to try in this time.",
                    sites.names[0]
                ));
                continue;
            }
            self.measure(&sites.names, &mut entrant, left(0.55) / (all.len() - place) as f64)?;
            entrants.push(entrant);
        }
        entrants.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
        let finalists = entrants.len().min(FINALISTS);
        for (place, entrant) in entrants[..finalists].iter_mut().enumerate() {
            self.measure(&sites.names, entrant, left(1.0) / (finalists - place) as f64)?;
        }
        entrants[..finalists].sort_by(|a, b| a.rank().total_cmp(&b.rank()));
        Ok(entrants)
    }

    /// Runs fresh replicates for about so long. A few come first, to tell how many there is time for.
    fn measure(&mut self, names: &[String], entrant: &mut Entrant, seconds: f64) -> Result<()> {
        let (start, mut count) = (Instant::now(), LEAST_REPLICATES);
        loop {
            let (range, batch) = (self.next..self.next + count, Instant::now());
            self.next = range.end.next_multiple_of(BLOCK);
            let length = entrant.survey.len();
            let tally = match self.with(names, &entrant.candidate).gradients(
                range,
                &mut entrant.survey,
                Tally::new,
            ) {
                Err(error) if entrant.candidate.is_none() || has_users_cause(&error) => {
                    return Err(error);
                }
                Err(_) => {
                    entrant.tally = None;
                    return Ok(());
                }
                Ok(tally) => tally,
            };
            // If tracing the plan took most of the time, a run with full lanes costs little more.
            let must_fill = tally.timing.planned
                && count < FULL_LANES
                && start.elapsed().as_secs_f64() < seconds
                && FULL_LANES as f64 * tally.timing.seconds().value
                    < 4.0 * batch.elapsed().as_secs_f64();
            match entrant.tally.as_mut().filter(|_| length == entrant.survey.len()) {
                Some(known) => {
                    // A plan takes longer for each replicate of a short run, whose lanes are not full.
                    let longer = if tally.timing.seconds.count > known.timing.seconds.count / 2 {
                        tally.timing
                    } else {
                        known.timing
                    };
                    known.merge(tally);
                    known.timing = longer;
                }
                None => entrant.tally = Some(tally),
            }
            let growth = (seconds - start.elapsed().as_secs_f64()) / batch.elapsed().as_secs_f64();
            if growth < 1.5 && !must_fill {
                return Ok(());
            }
            count = (count as f64 * growth.min(32.0)) as u64;
            count = count.max(if must_fill { FULL_LANES } else { 0 });
        }
    }

    /// On replicates that took no part in the choice.
    fn gain(&mut self) -> Result<Option<Measurement>> {
        if self.choices.is_empty() {
            return Ok(Some(Measurement::exact(1.0)));
        }
        let (mut advised, mut written, seconds) =
            (Entrant::new(None), Entrant::new(None), 0.075 * self.seconds);
        self.measure(&[], &mut advised, seconds)?;
        let choices = std::mem::take(&mut self.choices);
        self.measure(&[], &mut written, seconds)?;
        self.choices = choices;
        Ok(written
            .figures()
            .zip(advised.figures())
            .map(|([.., before], [.., after])| before.over(after)))
    }
}
