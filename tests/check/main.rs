//! The gradient checker, and the exact sums that it stands on.

// A model of one line reads best as `Ok(t.cost(..))`.
#![allow(clippy::unit_arg)]

mod deceptive;
mod deterministic;
mod exact;
mod external;
mod features;
mod generated;
mod planted;
mod stochastic;
mod stopping;
mod wrong;

use stochgrad::Result;
use stochgrad_lab::{Findings, Method, Verdict};

#[track_caller]
fn assert_passes(findings: Result<Findings>, method: Method) -> Findings {
    let findings = findings.unwrap();
    assert_eq!((findings.verdict(), findings.method()), (Verdict::Pass, method), "{findings}");
    findings
}

/// The failure must mention `cause` among its suspects.
#[track_caller]
fn assert_fails(findings: Result<Findings>, cause: &str) -> Findings {
    let findings = findings.unwrap();
    assert_eq!(findings.verdict(), Verdict::Fail, "{findings}");
    assert!(findings.suspects().any(|suspect| suspect.contains(cause)), "{findings}");
    findings
}
