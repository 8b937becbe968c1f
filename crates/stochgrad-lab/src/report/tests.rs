use stochgrad::prelude::*;

use super::*;
use crate::Study;
use crate::diagram::models::{self, HOSTILE};

/// The pieces of text in a document, which must be well-formed XML and hold no script.
pub(crate) fn texts(markup: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(markup, options).unwrap();
    assert!(document.descendants().all(|node| node.tag_name().name() != "script"));
    let texts = document.descendants().filter(roxmltree::Node::is_text);
    texts.filter_map(|node| node.text()).map(|text| text.trim().to_owned()).collect()
}

/// A chequerboard of 8 by 2 pixels.
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAACAQAAAABN76BAAAAADElEQVR4nGNYxRAKAAJXAQBmTxmPAAAAAElFTkSuQmCC";

fn plots() -> [Plot; 6] {
    // Evenly spread shares, and their quantiles in the logistic distribution.
    let share = |i: u32, step: f64| (f64::from(i + 1) * step).fract();
    let noise = |i, step| (share(i, step) / (1.0 - share(i, step))).ln();
    let sizes = [1.0, 3.0, 10.0, 30.0, 100.0];
    let epochs = || (1..=96).map(f64::from);
    let cluster = |i: u32| {
        let (sin, cos) = (f64::from(i % 10) * 0.63).sin_cos();
        (3.0 * cos + 0.2 * noise(i, 0.754877), 3.0 * sin + 0.2 * noise(i, 0.569841), i % 10)
    };
    [
        Plot::new("Variance against dimension", "dimension", "variance of the estimate")
            .log_x()
            .log_y()
            .line_with_bars("score", sizes.map(|d| (d, 15.0 * d * d, 6.0 * d * d)))
            .line_with_bars("score with a baseline", sizes.map(|d| (d, 9.0 * d, 3.0 * d)))
            .line("pathwise", sizes.map(|d| (d, 4.1)))
            .reference("formula", sizes.map(|d| (d, 13.0 * d * d))),
        Plot::new("Estimates of the gradient", "estimate", "share of replicates")
            .histogram("pathwise", (0..4000).map(|i| 1.0 + noise(i, 0.618034)))
            .histogram("score", (0..4000).map(|i| 1.0 + 3.0 * noise(i, 0.618034)))
            .mark("true value", 1.0),
        Plot::new("Learning curves", "epoch", "ELBO (nats)")
            .line_with_band("train", epochs().map(|t| (t, -100.0 - 60.0 / t.sqrt(), 1.5)))
            .line_with_band("test", epochs().map(|t| (t, -108.0 - 55.0 / t.sqrt(), 2.5))),
        Plot::new("The latent plane", "unit 1", "unit 2").scatter((0..1500).map(cluster)),
        Plot::new("KL by unit", "KL (nats)", "unit")
            .bars("", (0..20).map(|i| (i, share(i, 0.618034)))),
        Plot::new(HOSTILE, HOSTILE, HOSTILE)
            .bars(
                HOSTILE,
                [(HOSTILE, 2.0), ("=1+1", -1.0), ("leave-one-out over 4 draws", f64::NAN)],
            )
            .bars("=1+1", [(HOSTILE, 1e-3), ("=1+1", 3.0)]),
    ]
}

fn everything() -> Report {
    let table = Table::new(["estimator", "mean", "variance", "draws", HOSTILE])
        .row(["pathwise".into(), 1.00213.into(), 4.0.into(), 100_000.into(), HOSTILE.into()])
        .row(["score".into(), 0.98.into(), 3.2e7.into(), 100_000.into(), "=1+1".into()]);
    let report =
        Report::new(HOSTILE).paragraph(HOSTILE).warning(HOSTILE).heading(HOSTILE).table(&table);
    let report = plots().iter().fold(report, Report::plot);
    let report =
        report.image(HOSTILE, &BASE64_STANDARD.decode(PNG).unwrap()).heading("Gradient flow");
    let diagrams = [models::mixed(HOSTILE), models::vae(), models::rollout(1000), models::branch()];
    diagrams.iter().fold(report, Report::diagram)
}

fn study() -> Report {
    let model = |t: &Tape| {
        t.cost(t.sample(HOSTILE, Bernoulli::logits(t.param(HOSTILE, 0.0))));
        Ok(())
    };
    let at = |x: f64| {
        let study = Study::new(model).param(HOSTILE, x).replicates(100);
        study
            .estimator(HOSTILE, Score)
            .estimator(HOSTILE, StraightThrough)
            .estimator(HOSTILE, Pathwise)
    };
    Study::sweep(HOSTILE, [0.0, 1.0], at).unwrap().report(HOSTILE)
}

#[test]
fn names_stay_text_in_the_report_of_a_study() {
    let texts = texts(&study().to_html());
    for text in ["Against #", "Gradient in #", "#: Score", "site #", "# ~ Bernoulli"] {
        assert!(texts.contains(&text.replace('#', HOSTILE)), "{text}");
    }
}

#[test]
fn names_stay_text_in_every_part_of_a_page() {
    let html = everything().to_html();
    // Title twice, paragraph, warning, heading, table twice, plot five times, caption.
    assert_eq!(texts(&html).iter().filter(|text| *text == HOSTILE).count(), 13);
    assert!(html.contains(&format!("src=\"data:image/png;base64,{PNG}\"")));
}

#[test]
fn a_save_makes_its_folder_or_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/page.html");
    Report::new("").save(&file).unwrap();
    let error = Report::new("").save(file.join("report.html")).unwrap_err();
    assert!(error.to_string().contains("report.html: cannot write"), "{error}");
}

/// The page as Chromium parsed it, and what it wrote to the console.
#[cfg(unix)]
fn open_in_chromium(report: &Report) -> (String, Vec<String>) {
    use std::os::unix::fs::MetadataExt;

    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("report.html");
    report.save(&page).unwrap();
    let is_root = page.metadata().unwrap().uid() == 0;
    let output = std::process::Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--enable-logging=stderr", "--dump-dom"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(&page)
        .output()
        .expect("chromium should be on PATH");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let console = log.lines().filter(|line| line.contains(":CONSOLE")).map(str::to_owned);
    (String::from_utf8_lossy(&output.stdout).into_owned(), console.collect())
}

#[cfg(unix)]
#[test]
#[ignore = "needs chromium on PATH"]
fn chromium_opens_a_full_report_with_no_console_error() {
    let (page, console) = open_in_chromium(&everything());
    assert!(page.contains("As lowered") && !page.contains("<script>\""));
    assert_eq!(console, [""; 0]);

    let (page, console) = open_in_chromium(&study());
    assert!(["Against", "true value", "As lowered"].iter().all(|part| page.contains(part)));
    assert!(console.is_empty() && !page.contains("<script>\""), "{console:?}");

    let (_, console) = open_in_chromium(&Report::new("").with("<svg><path d=\"MNaN\"/></svg>"));
    assert_eq!(console.len(), 1, "a planted error must be seen");
}
