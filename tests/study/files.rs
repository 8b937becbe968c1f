//! What a study writes, and what it opens.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stochgrad::prelude::*;
use stochgrad_lab::{Comparison, Study};

use crate::{assert_near, models};

/// A file that version 1 wrote. It must open for good, so never write it again.
const SAVED: &str = include_str!("version_1.json");

fn every_output(comparison: &Comparison) -> [String; 4] {
    let page = comparison.report("A study").to_html();
    [comparison.to_string(), comparison.to_csv(), comparison.to_json(), page]
}

#[test]
fn a_file_of_version_1_opens() {
    let comparison = Comparison::from_json(SAVED).unwrap();
    assert_eq!((comparison.replicates(), comparison.refusals().count()), (6, 2));
    let point = comparison.at(0.3).unwrap();
    assert_near(point.get("b2: Score", "t").unwrap().variance(), 0.786065688297);
    assert_eq!(comparison.totals().filter(|summary| summary.is_biased()).count(), 2);
}

#[test]
fn a_saved_study_opens_the_same_with_numbers_that_are_not_finite() {
    let model = |t: &Tape| {
        t.cost(t.param("up", 0.0).sqrt() + t.param("nan", -1.0).sqrt());
        models::quadratic(t)
    };
    let comparison =
        Study::new(model).reference("up", f64::NEG_INFINITY).replicates(1).run().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("study.json");
    std::fs::write(&path, "an older file").unwrap();
    comparison.save_json(&path).unwrap();
    let opened = Comparison::open(&path).unwrap();
    assert_eq!(every_output(&opened)[..3], every_output(&comparison)[..3]);
    assert!(["\"NaN\"", "\"inf\"", "\"-inf\""].iter().all(|word| opened.to_json().contains(word)));
    assert_eq!(opened.get("as written", "up").unwrap().mean().value(), f64::INFINITY);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_newer_or_foreign_file_is_refused_by_name() {
    let newer =
        Comparison::from_json(r#"{"format": "stochgrad-study", "version": 2}"#).unwrap_err();
    assert!(newer.message().contains("version 2; expected at most 1"), "{newer}");
    let foreign = Comparison::open("Cargo.toml").unwrap_err();
    assert!(foreign.message().starts_with("Cargo.toml: not a saved study"), "{foreign}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_file_cut_short_is_refused(length in 0..SAVED.trim_end().len()) {
        let error = Comparison::from_json(&String::from_utf8_lossy(&SAVED.as_bytes()[..length])).unwrap_err();
        prop_assert!(error.message().contains("damaged"));
    }

    #[test]
    fn a_file_with_one_word_changed_is_refused_or_works(
        place: prop::sample::Index,
        word in prop::sample::select(vec!["", "0", "-1", "2", "1e308", "18446744073709551615", "null", "\"NaN\"", "\"a\"", "1,1", "[]"]),
    ) {
        let is_mark = |c: char| "{}[],:".contains(c);
        let mut pieces: Vec<String> = SAVED.split_inclusive(is_mark).map(str::to_owned).collect();
        let piece = place.get_mut(&mut pieces);
        *piece = word.to_owned() + piece.trim_start_matches(|c| !is_mark(c));
        match Comparison::from_json(&pieces.concat()) {
            Err(error) => prop_assert!(["damaged", "newer"].iter().any(|word| error.message().contains(word))),
            Ok(opened) => {
                prop_assert!(Comparison::from_json(&every_output(&opened)[2]).is_ok());
                let later = SAVED.replace(r#""start":0,"end":6"#, r#""start":10,"end":16"#);
                if let Ok(merged) = opened.merge(&Comparison::from_json(&later).unwrap()) {
                    prop_assert!(Comparison::from_json(&every_output(&merged)[2]).is_ok());
                }
            }
        }
    }
}

#[test]
fn names_stay_text_in_every_output() {
    for name in ["<script>\"&", "=1+1"] {
        let model = move |t: &Tape| {
            t.cost(t.sample(name, Bernoulli::logits(t.param(name, 0.0))));
            Ok(())
        };
        let study =
            |_| Study::new(model).estimator(name, Score).estimator(name, Pathwise).replicates(10);
        let sweep = Study::sweep(name, [1.0, 2.0], study).unwrap();
        let [_, csv, json, page] = every_output(&sweep);
        assert!(!page.contains("<script"));
        assert!(
            !csv.split([',', '\n']).any(|field| field.trim_start_matches('"').starts_with('=')),
            "{csv}"
        );
        assert!(
            Comparison::from_json(&json)
                .unwrap()
                .at(1.0)
                .unwrap()
                .get(&format!("{name}: Score"), name)
                .is_ok()
        );
    }
}
