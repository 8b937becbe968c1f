//! Finds where the posterior lies and how wide it is, before a fit's first step.
//!
//! Adam's steps have one length, so they cannot cross a million standard deviations, as raw data may ask.
//! With its noise held fixed, the ELBO of a mean-field guide is a plain function, which L-BFGS can
//! climb (Giordano, Ingram and Broderick 2024). Unlike the joint density, it has a top in a funnel too.

use stochgrad::extend::*;
use stochgrad_lab::Progress;

use crate::gaussian::{LOC, LOG_SCALE, SITE};
use crate::joint::{Joint, Model, Purpose};
use crate::latents::{Layout, Source, Start};
use crate::lbfgs::{Objective, Point, descend};
use crate::replay::{Replay, Run, elements};

const STARTS: usize = 4;
/// The mirrored pairs of draws that stand for the expectation.
const PAIRS: u64 = 8;
/// Two tops are rivals if they are within this many nats, with a dip as deep between them.
const RIVALRY: f64 = 3.0;

/// Up to `STARTS` first runs of the model, each at a place where its density is not 0.
pub(crate) fn starts(model: &Model<'_>, seed: u64, wanted: usize) -> Result<Vec<Layout>> {
    let wider = (1..=20).flat_map(|i| [Start::Within(2.0 * f64::from(i)), Start::Prior]);
    let tried = [Start::Within(0.0), Start::Prior].into_iter().chain(wider);
    let (mut t, mut found, mut first_error) = (Tape::new(seed), Vec::new(), None);
    for start in tried {
        t.reset();
        let run = Joint::run(model, &t, Source::Start(start), Purpose::Weigh, None);
        let finite = |layout| {
            if t.total_cost()?.is_finite() {
                Ok(layout)
            } else {
                t.expect_finite().map(|()| layout)
            }
        };
        match run.and_then(|(_, layout)| finite(layout)) {
            Ok(layout) => found.push(layout),
            Err(error) if error.kind() == ErrorKind::Domain || !found.is_empty() => {
                _ = first_error.get_or_insert(error)
            }
            Err(error) => return Err(error),
        }
        if found.len() == wanted.min(STARTS) {
            break;
        }
    }
    first_error.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}

/// The best that the search has found.
pub(crate) struct Found {
    pub centre: Vec<f64>,
    pub log_scale: Vec<f64>,
    /// The model's own.
    pub params: Params,
    /// The free value in which a rival top differs most.
    pub rival: Option<usize>,
}

/// Climbs a little from each start, and then to the top from the best. `steps` are those of the fit.
pub(crate) fn search(
    model: &Model<'_>,
    starts: &[Layout],
    seed: u64,
    steps: u64,
    progress: &Progress,
) -> Result<Found> {
    let (brief, long) = ((steps / 16).min(250), (steps / 2).min(2000));
    progress.begin("search", starts.len() as u64 * brief + long);
    let mut landscape = Landscape::new(model, &starts[0], seed, progress)?;
    let mut tops = Vec::new();
    for start in starts.iter().filter(|start| start.len() == starts[0].len()) {
        if let Some(mut point) = landscape.first_point(&start.start)? {
            let has_arrived = descend(&mut landscape, &mut point, brief)?;
            tops.push((point, has_arrived));
        }
    }
    tops.sort_by(|(a, _), (b, _)| a.value.total_cmp(&b.value));
    let Some(((best, has_arrived), others)) = tops.split_first_mut() else {
        return Ok(landscape.found(&landscape.flat(&starts[0].start, -20.0), None));
    };
    if !*has_arrived {
        descend(&mut landscape, best, long)?;
    }
    let mut rival = None;
    for (other, _) in others.iter().filter(|(other, _)| other.value < best.value + RIVALRY) {
        let between = best.x.iter().zip(&other.x).map(|(a, b)| a.midpoint(*b)).collect();
        if landscape.at(between)?.is_none_or(|between| between.value > other.value + RIVALRY) {
            let (here, there) = (landscape.found(&best.x, None), landscape.found(&other.x, None));
            let distance =
                |i: &usize| (here.centre[*i] - there.centre[*i]).abs() / here.log_scale[*i].exp();
            rival = (0..here.centre.len()).max_by(|i, j| distance(i).total_cmp(&distance(j)));
        }
    }
    Ok(landscape.found(&best.x, rival))
}

/// The negative ELBO on fixed noise, as a function of all parameters' elements.
struct Landscape<'a> {
    pair: Box<Run<'a>>,
    replay: Replay,
    initial: Params,
    progress: &'a Progress,
    evaluations: u64,
}

impl<'a> Landscape<'a> {
    fn new(
        model: &'a Model<'_>,
        layout: &'a Layout,
        seed: u64,
        progress: &'a Progress,
    ) -> Result<Self> {
        // Mirrored draws have a mean of 0, so the scale cannot stand in for the place.
        let pair = move |t: &Tape| {
            let (loc, log_scale) =
                (t.param(LOC, &layout.start), t.param(LOG_SCALE, vec![-20.0; layout.len()]));
            let spread =
                log_scale.exp() * t.sample(SITE, Normal::new(0.0, 1.0).iid(&[layout.len()]));
            t.cost(-2.0 * log_scale);
            let run = |free| {
                Joint::run(model, t, Source::Free(free), Purpose::Estimate, Some(layout)).map(drop)
            };
            run(loc + spread).and_then(|()| run(loc - spread))
        };
        // It needs only a direction, so it may ignore jumps. The fit itself does not.
        let mut tape = Tape::new(seed);
        tape.set_controls(Controls::new().plain_backprop());
        let mut replay = Replay::new(tape, &pair)?;
        Ok(Self {
            initial: replay.params().clone(),
            pair: Box::new(pair),
            replay,
            progress,
            evaluations: 0,
        })
    }

    fn flat(&self, centre: &[f64], log_scale: f64) -> Vec<f64> {
        elements(
            &self.initial.clone().with(LOC, centre).with(LOG_SCALE, vec![log_scale; centre.len()]),
        )
        .collect()
    }

    fn shaped(&self, x: &[f64]) -> Params {
        let mut params = self.initial.clone();
        params.iter_mut().flat_map(|(_, x)| x.as_mut_slice()).zip(x).for_each(|(to, &x)| *to = x);
        params
    }

    /// At this centre, with the scale that suits it best.
    fn first_point(&mut self, centre: &[f64]) -> Result<Option<Point>> {
        let points = [-2.0, -6.0, -10.0, -15.0, -20.0, -30.0]
            .map(|log_scale| self.at(self.flat(centre, log_scale)));
        let points = points.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(points.into_iter().flatten().min_by(|a, b| a.value.total_cmp(&b.value)))
    }

    fn found(&self, x: &[f64], rival: Option<usize>) -> Found {
        let mut params = self.shaped(x);
        let [centre, log_scale] = [LOC, LOG_SCALE].map(|name| params[name].to_vec());
        params.retain(|name| ![LOC, LOG_SCALE].contains(&name));
        Found { centre, log_scale, params, rival }
    }
}

impl Objective for Landscape<'_> {
    fn at(&mut self, x: Vec<f64>) -> Result<Option<Point>> {
        self.evaluations += 1;
        self.progress.reach(self.evaluations)?;
        *self.replay.params() = self.shaped(&x);
        let (cost, mut gradient) = match self.replay.mean(&self.pair, 0..PAIRS) {
            Err(error) if error.kind() == ErrorKind::Domain => return Ok(None),
            mean => mean?,
        };
        gradient.retain(|name| self.initial.contains(name));
        let gradient: Vec<_> = elements(&gradient).map(|slope| slope / 2.0).collect();
        let is_finite = cost.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        Ok(is_finite.then(|| Point { x, value: cost / 2.0, gradient }))
    }

    /// The inverse of the guide's Fisher information, which is that of the Hessian at the top.
    fn metric(&self, x: &[f64]) -> Vec<f64> {
        let mut metric = self.shaped(x);
        let variance = metric[LOG_SCALE].map(|log_scale| (2.0 * log_scale).exp());
        metric.iter_mut().for_each(|(_, x)| x.as_mut_slice().fill(0.5));
        elements(&metric.with(LOC, variance)).collect()
    }
}
