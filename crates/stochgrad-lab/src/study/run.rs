//! Measures the variants of a study.
//!
//! Whatever looks at only some replicates picks them by their own numbers, never by their place in
//! the range, so that the studies of two ranges merge into that of their union.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error as _;
use std::sync::atomic::{AtomicU64, Ordering};

use stochgrad::inspect::Refusal;
use stochgrad::{Controls, Error, Params, Result, Tape, Tensor};

use super::json::Reals;
use super::moments::Tally;
use super::record::{
    ByEntry, Exactness, Measured, Outcome, Param, Point, Reference, Row, Site, by_entry, entry_name,
};
use super::split::{Groups, Split};
use super::{Study, listed, misuse, reference};
use crate::Diagram;
use crate::exact::obstacle;
use crate::replicates::{Replicates, Survey};
use crate::runner::Merge;
use crate::text::stem;

/// The replicates that show whether the model works as written, and which sites it has.
const PILOT: u64 = 16;
/// The replicates in which a site is looked for, and whose variance is split.
pub(super) const DETAILED: u64 = 10_000;
/// The replicates, and the entries, whose estimates are kept for histograms.
pub(super) const KEPT: u64 = 2000;
const KEPT_ENTRIES: usize = 4;
const MOST_SITES: usize = 30;

#[track_caller]
pub(super) fn point(study: &Study<'_>, x: Option<f64>, title: &str) -> Result<Point> {
    let (own, whole) = (study.own_range(), &study.range);
    if own.is_empty() {
        return Err(misuse(format!("a study of the replicates {own:?}; expected at least one")));
    } else if own.start < whole.start || own.end > whole.end {
        return Err(misuse(format!("the part {own:?}; expected one within {whole:?}")));
    }
    let last_failure = AtomicU64::new(0);
    let model = |t: &Tape| {
        study.runner.expect_wanted()?;
        (study.model)(t).inspect_err(|_| last_failure.store(t.replicate(), Ordering::Relaxed))
    };
    let with = |label: &str, controls: &Controls| Replicates {
        is_trial: false,
        model: &model,
        controls: controls.clone().node_limit(study.node_limit),
        params: study.params.clone(),
        title: format!("{title}{label}"),
        seed: study.seed,
        runner: &study.runner,
    };
    let default = [("as written".to_owned(), Controls::new())];
    let variants = if study.variants.is_empty() { &default } else { &study.variants[..] };
    let plain = with("", &Controls::new());
    let mut pilot = Pilot::default();
    (0..PILOT).try_for_each(|replicate| pilot.look(&plain, replicate))?;
    let fingerprint = pilot.costs / PILOT as f64;
    let common = pilot.params.clone();
    let mut labels = BTreeSet::new();
    for (label, controls) in variants {
        if !labels.insert(label) {
            return Err(misuse(format!(
                "two variants labelled `{label}`; expected distinct labels"
            )));
        }
        pilot.expect_names(&with(label, controls), study.reference.as_ref())?;
    }

    // The first part knows nothing of a parameter that only a rare branch declares.
    let is_leader = |survey: &Survey| {
        own.start == whole.start || survey.params.iter().any(|(name, _)| !common.contains(name))
    };
    let (groups, mut all) = (Groups::new(&pilot.sites), Survey::default());
    let (mut rows, mut diagram) = (Vec::new(), None);
    for (label, controls) in variants {
        let mut survey = Survey { params: all.params.clone(), ..Survey::default() };
        let variant = with(label, controls);
        let measured = expect_same_question(&plain, &variant)
            .and_then(|()| measure(study, &variant, &groups, &mut survey, &is_leader));
        let outcome = match measured {
            Err(error) if has_users_cause(&error) => return Err(error),
            Err(error) => {
                // The variant is not to blame if the model fails there by itself.
                plain.run(last_failure.load(Ordering::Relaxed))?;
                Outcome::Refused(error.to_string())
            }
            Ok(measured) => Outcome::Measured(Box::new(measured)),
        };
        let row = Row { label: label.clone(), outcome };
        if diagram.is_none() && row.measured().is_some() {
            diagram = Some((row.title(), Diagram::of(&with(label, controls).run(0)?)?));
        }
        all.merge(survey);
        rows.push(row);
    }
    let reference = match is_leader(&all) {
        true => reference::gradient(study, &model, &all)?,
        false => Reference { method: "left to the first part".into(), gradient: ByEntry::new() },
    };
    study.runner.expect_wanted()?;
    let param = |(name, value): (&str, &Tensor)| {
        (name.to_owned(), Param { shape: value.shape().to_vec(), value: Reals(value.to_vec()) })
    };
    let params = all.params.iter().map(param).collect();
    Ok(Point { x, params, fingerprint, reference, rows, diagram })
}

/// Whether the error carries one of the user's own, which must come out as it is.
pub(super) fn has_users_cause(error: &Error) -> bool {
    error.source().is_some() && Refusal::of(error).is_none() && obstacle(error).is_none()
}

/// Refuses a variant that changes the estimator of a site which a gradient inside the model has crossed.
fn expect_same_question(plain: &Replicates<'_>, variant: &Replicates<'_>) -> Result<()> {
    let Ok(written) = plain.run(0)?.explain() else { return Ok(()) };
    if !written.sites().iter().any(|site| site.is_settled()) {
        return Ok(());
    }
    let changed = variant.run(0)?.explain()?;
    let mut pairs = written.sites().iter().zip(changed.sites());
    let Some((site, _)) = pairs.find(|(a, b)| a.is_settled() && a.estimator() != b.estimator())
    else {
        return Ok(());
    };
    let message = format!(
        "a gradient inside the model crosses site `{}`, so another estimator there would change the expected \
         cost itself; expected {}. Change it in the model",
        site.name(),
        site.estimator(),
    );
    Err(misuse(message).on_line(site.line()))
}

/// What some forward runs have shown.
#[derive(Default)]
struct Pilot {
    sites: BTreeSet<String>,
    params: BTreeSet<String>,
    costs: f64,
}

impl Pilot {
    fn look(&mut self, replicates: &Replicates<'_>, replicate: u64) -> Result<()> {
        let tape = replicates.run(replicate)?;
        self.costs += tape.total_cost()?;
        self.sites.extend(tape.draws()?.iter().map(|draw| draw.name().to_owned()));
        self.params.extend(tape.declared_params().iter().map(|(name, _)| name.to_owned()));
        Ok(())
    }

    /// Looks on, through rare branches, for each site and parameter that the study names.
    #[track_caller]
    fn expect_names(&mut self, variant: &Replicates<'_>, reference: Option<&Params>) -> Result<()> {
        let params = variant.params.iter().chain(reference.into_iter().flat_map(Params::iter));
        let names = variant.controls.sites().map(|site| ("site", site));
        for (kind, name) in names.chain(params.map(|(name, _)| ("parameter", name))) {
            let mut unseen = None;
            loop {
                let known = if kind == "site" { &self.sites } else { &self.params };
                if known.contains(name) {
                    break;
                }
                // A model that can be planned has no branch, so one replicate shows all.
                let count = || {
                    if variant.tape().plan_checked(variant.model).is_ok() { 1 } else { DETAILED }
                };
                let Some(replicate) = unseen.get_or_insert_with(|| 0..count()).next() else {
                    return Err(misuse(format!(
                        "the model has no {kind} `{name}` in any replicate that was tried; expected one of {}",
                        listed(known)
                    )));
                };
                if self.look(variant, replicate).is_err() {
                    // Its row will give the reason.
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn measure(
    study: &Study<'_>,
    variant: &Replicates<'_>,
    groups: &Groups,
    survey: &mut Survey,
    is_leader: &dyn Fn(&Survey) -> bool,
) -> Result<Measured> {
    let sites = sites(&variant.run(0)?)?;
    let tally = variant.gradients(study.own_range(), survey, Tally::new)?;
    let exact = match (study.enumerates && is_leader(survey), survey.remembers) {
        (false, _) => Exactness::Unknown(None),
        (_, true) => {
            Exactness::Unknown(Some("a moving average depends on earlier replicates".into()))
        }
        _ => match reference::moments(variant, survey) {
            Ok(moments) => Exactness::Known(moments),
            Err(error) if has_users_cause(&error) => return Err(error),
            Err(error) => {
                Exactness::Unknown(Some(obstacle(&error).unwrap_or(error.message()).to_owned()))
            }
        },
    };
    let Details { split, draws } = details(study, variant, groups, survey)?;
    Ok(Measured {
        biased: survey.labels.iter().map(ToString::to_string).collect(),
        sites,
        moments: by_entry(&survey.params, tally.entries),
        exact,
        timing: tally.timing,
        split,
        draws,
    })
}

fn sites(tape: &Tape) -> Result<Vec<Site>> {
    let explanation = tape.explain()?;
    let (mut sites, are_many) = (Vec::<Site>::new(), explanation.sites().len() > MOST_SITES);
    for site in explanation.sites() {
        let name = if are_many { stem(site.name()) } else { site.name().to_owned() };
        let [distribution, estimator, reason] =
            [site.distribution(), site.estimator(), site.reason()].map(str::to_owned);
        let is_alike = |known: &Site| {
            [&known.name, &known.estimator, &known.reason] == [&name, &estimator, &reason]
        };
        match sites.iter().position(is_alike) {
            Some(place) => sites[place].count += 1,
            None if sites.len() < MOST_SITES => {
                sites.push(Site { name, count: 1, distribution, estimator, reason })
            }
            None => {}
        }
    }
    Ok(sites)
}

#[derive(Default)]
pub(super) struct Details {
    pub split: Split,
    pub draws: BTreeMap<String, Reals>,
}

impl Merge for Details {
    fn merge(&mut self, later: Self) {
        self.split.merge(later.split);
        for (entry, Reals(draws)) in later.draws {
            self.draws.entry(entry).or_default().0.extend(draws);
        }
    }
}

fn details(
    study: &Study<'_>,
    variant: &Replicates<'_>,
    groups: &Groups,
    survey: &Survey,
) -> Result<Details> {
    let entries = survey.params.iter().flat_map(|(name, value)| {
        (0..value.len()).map(move |index| entry_name(name, value.shape(), index))
    });
    let entries: Vec<String> = entries.take(KEPT_ENTRIES).collect();
    let range = study.own_range().start..study.own_range().end.min(DETAILED);
    variant.tapes(range, survey.remembers, Details::default, |details, tape| {
        details.split.merge(Split::of(tape, groups, &survey.params)?);
        if tape.replicate() < KEPT {
            let mut flat = Vec::new();
            survey.flatten(&tape.backward()?, &mut flat)?;
            for (entry, x) in entries.iter().zip(flat) {
                details.draws.entry(entry.clone()).or_default().0.push(x);
            }
        }
        Ok(())
    })
}
