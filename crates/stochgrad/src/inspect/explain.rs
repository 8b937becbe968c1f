//! What a tape did with each site, and why.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stochgrad_tensor::{Float, Result};

use crate::graph::{Credit, Decision, Line, Reason, SiteId};
use crate::lower::{Faults, assign_credit, labels, lower, notes};
use crate::sweep::Label;
use crate::tape::{Core, Gate, Inner, Recording, SiteRecord, Tape};

/// The most sites, and the most terms of one site, that the table prints.
const MOST_ROWS: usize = 30;
const MOST_TERMS: usize = 4;

impl<T: Float> Tape<T> {
    /// What [`Self::backward`] does with each site, and why. It prints as a table, and seals the tape.
    #[track_caller]
    pub fn explain(&self) -> Result<Explanation> {
        self.explain_order(1)
    }

    /// The same for [`Self::surrogate`] of this order.
    #[track_caller]
    pub fn explain_order(&self, order: usize) -> Result<Explanation> {
        explain(&self.core, order, self.core.line())
    }
}

/// Each site's estimator, the reason for it and the terms that are credited to it.
pub struct Explanation {
    sites: Vec<SiteExplanation>,
    labels: Vec<Label>,
    notes: Vec<String>,
}

/// The terms of a tape, which all its sites share.
struct Terms {
    credit: Credit,
    /// By term: what it is, its line, and the line of its cost.
    places: Vec<(String, Line, Line)>,
}

/// One row of an [`Explanation`].
pub struct SiteExplanation {
    id: SiteId,
    name: Arc<str>,
    occurrence: usize,
    line: Line,
    distribution: String,
    shape: Vec<usize>,
    estimator: String,
    reason: String,
    is_open: bool,
    is_biased: bool,
    takes_all: bool,
    is_settled: bool,
    boundaries: Vec<Line>,
    terms: Arc<Terms>,
}

/// A piece of a cost that a site can change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreditedTerm {
    op: String,
    line: Line,
    cost_line: Line,
    axes: Vec<(usize, usize)>,
}

fn explain(core: &Core, order: usize, line: Line) -> Result<Explanation> {
    let lowering = lower(core, order, line)?;
    let decisions = &lowering.resolution.decisions;
    let terms = core.scratch(|| {
        let mut credit = Credit::default();
        core.as_engine(line, || assign_credit(core, &mut credit, decisions.len()));
        let recording = core.recording();
        let places = credit.terms.iter().map(|term| {
            let cost = recording.model().costs[term.cost];
            (recording.describe(term.node), recording.line(term.node), cost.line)
        });
        Arc::new(Terms { places: places.collect(), credit })
    });
    let recording = core.recording();
    let mut boundaries = FxHashMap::<SiteId, Vec<Line>>::default();
    for &(jump, site) in &lowering.boundaries {
        let (lines, line) = (boundaries.entry(site).or_default(), recording.line(jump));
        lines.extend((!lines.contains(&line)).then_some(line));
    }
    let sites = decisions
        .iter()
        .zip(&recording.model().sites)
        .enumerate()
        .filter(|(_, (_, site))| site.auxiliary.is_none());
    let sites = sites.map(|(index, (decision, site))| SiteExplanation {
        id: SiteId(index as u32),
        name: recording.model().names[site.name].text.clone(),
        occurrence: site.occurrence as usize,
        line: site.line,
        distribution: site.family.name(),
        shape: recording.shape(site.gate).to_vec(),
        estimator: estimator_name(site, decision),
        reason: reason(&recording, decision),
        is_open: decision.open,
        is_biased: site.forced || site.estimator.is_biased,
        is_settled: site.inner != Inner::None,
        boundaries: boundaries.get(&SiteId(index as u32)).cloned().unwrap_or_default(),
        takes_all: site.total_credit && decision.scored,
        terms: terms.clone(),
    });
    let (labels, notes) = (labels(&recording, &lowering), notes(core, &lowering));
    Ok(Explanation { sites: sites.collect(), labels, notes })
}

/// A line by its file's last name, to keep the table narrow.
fn short(line: Line) -> String {
    format!("{}:{}", line.file().rsplit(['/', '\\']).next().unwrap_or_default(), line.number())
}

/// For `Auto`, the name of what it chose.
pub(super) fn estimator_name(site: &SiteRecord, decision: &Decision) -> String {
    let is_automatic = site.estimator.gate == Gate::Auto && site.estimator.is_plain;
    match site.forced || is_automatic {
        true if matches!(decision.reason, Reason::MovingSupport(_)) => "Boundary".into(),
        true if decision.open => "Pathwise".into(),
        true => if decision.scored { "Score" } else { "none" }.into(),
        false => site.estimator.name(),
    }
}

pub(super) fn reason(recording: &Recording, decision: &Decision) -> String {
    match decision.reason {
        Reason::Chosen => "chosen by the user".into(),
        Reason::Smooth => "its path meets no jump".into(),
        Reason::NoPath => "it has no reparameterization".into(),
        Reason::ShortPath => "its path is known to first order only".into(),
        Reason::ErraticPath => "the slope of its path may rest on very rare draws".into(),
        Reason::Jump(node) => format!(
            "its path meets {} at {}",
            Faults(recording).jump(node),
            short(recording.line(node))
        ),
        Reason::MovingSupport(node) => format!(
            "its support moves, and its path meets {} at {}",
            Faults(recording).jump(node),
            short(recording.line(node))
        ),
        Reason::Followed => "an inner gradient has followed its path".into(),
        Reason::Seen(read) => {
            format!(
                "the read at {} depends on it",
                short(recording.model().reads[read as usize].line)
            )
        }
        Reason::Cut(node) => {
            format!("chosen, and cut by the user at {}", short(recording.line(node)))
        }
        Reason::Forced => "forced across jumps".into(),
    }
}

impl Explanation {
    /// The sites, in the order of drawing.
    pub fn sites(&self) -> &[SiteExplanation] {
        &self.sites
    }

    /// The first site of this name.
    pub fn site(&self, name: &str) -> Option<&SiteExplanation> {
        self.sites.iter().find(|site| *site.name == *name)
    }

    /// Whether nothing labels the whole estimate as biased.
    pub fn is_unbiased(&self) -> bool {
        self.labels.is_empty()
    }

    /// Each choice of the user's that may bias the estimate.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }
}

impl SiteExplanation {
    /// The site's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many draws of this name came before.
    pub fn occurrence(&self) -> usize {
        self.occurrence
    }

    /// The line of the `sample`.
    pub fn line(&self) -> Line {
        self.line
    }

    /// That line, as Rust knows it.
    pub fn location(&self) -> &'static Location<'static> {
        self.line.location()
    }

    /// The name of the distribution.
    pub fn distribution(&self) -> &str {
        &self.distribution
    }

    /// The shape of the draw.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The name of the estimator. For `Auto` it is what `Auto` chose: `Pathwise`, `Score` or `Boundary`.
    pub fn estimator(&self) -> &str {
        &self.estimator
    }

    /// Why, in words.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Whether the gradient runs down the draw's path.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether its estimator is labelled biased.
    pub fn is_biased(&self) -> bool {
        self.is_biased
    }

    /// Whether a gradient inside the model has crossed it. The expected cost then depends on its
    /// estimator, so another would answer another question.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// The lines of the jumps whose boundary terms pivot on its draw.
    pub fn boundaries(&self) -> &[Line] {
        &self.boundaries
    }

    /// The terms that are credited to it.
    pub fn terms(&self) -> impl Iterator<Item = CreditedTerm> {
        let Terms { credit, places } = &*self.terms;
        credit.terms.iter().zip(places).filter_map(|(term, (op, line, cost_line))| {
            let map = if self.takes_all {
                None
            } else {
                Some(credit.set(term.sites).find(self.id, &credit.classes)?)
            };
            let axes = map.into_iter().flat_map(|map| map.pairs()).collect();
            Some(CreditedTerm { op: op.clone(), line: *line, cost_line: *cost_line, axes })
        })
    }

    fn cells(&self) -> [String; 5] {
        let mut terms: Vec<String> =
            self.terms().take(MOST_TERMS).map(|term| term.to_string()).collect();
        match self.terms().count() {
            0 => terms.push("nothing".into()),
            count if count > MOST_TERMS => terms.push(format!("and {} more", count - MOST_TERMS)),
            _ => {}
        }
        let boundaries = self.boundaries.iter().take(MOST_TERMS);
        terms.extend(
            boundaries.map(|&line| format!("the boundary term of the jump at {}", short(line))),
        );
        let name = if self.occurrence == 0 {
            self.name.to_string()
        } else {
            format!("{} #{}", self.name, self.occurrence)
        };
        let shape =
            if self.shape.is_empty() { String::new() } else { format!(" {:?}", self.shape) };
        let estimator =
            format!("{}{}", self.estimator, if self.is_biased { " (biased)" } else { "" });
        [
            name,
            format!("{}{shape}", self.distribution),
            estimator,
            self.reason.clone(),
            terms.join("\n"),
        ]
    }
}

impl CreditedTerm {
    /// The line that computed it.
    pub fn line(&self) -> Line {
        self.line
    }

    /// That line, as Rust knows it.
    pub fn location(&self) -> &'static Location<'static> {
        self.line.location()
    }

    /// The line of the cost that it is a piece of.
    pub fn cost_location(&self) -> &'static Location<'static> {
        self.cost_line.location()
    }

    /// The pairs (site's axis, term's axis) along which slice `i` of the term is credited to slice
    /// `i` of the site alone. With none, every element of the site gets the whole term.
    pub fn axes(&self) -> &[(usize, usize)] {
        &self.axes
    }
}

impl fmt::Display for CreditedTerm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<String> = self.axes.iter().map(|(axis, _)| axis.to_string()).collect();
        write!(f, "{} at {}, ", self.op, short(self.line))?;
        match axes.len() {
            0 => write!(f, "whole"),
            1 => write!(f, "along axis {}", axes[0]),
            _ => write!(f, "along axes {}", axes.join(", ")),
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header =
            ["site", "distribution", "estimator", "why", "credited with"].map(String::from);
        let rows: Vec<_> = [header]
            .into_iter()
            .chain(self.sites.iter().take(MOST_ROWS).map(SiteExplanation::cells))
            .collect();
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 2
        };
        let widths: [usize; 4] = std::array::from_fn(width);
        let indent = format!("\n{}", " ".repeat(widths.iter().sum()));
        for row in &rows {
            row.iter().zip(widths).try_for_each(|(cell, width)| {
                write!(f, "{cell}{}", " ".repeat(width - cell.chars().count()))
            })?;
            writeln!(f, "{}", row[4].replace('\n', &indent))?;
        }
        if self.sites.len() > MOST_ROWS {
            writeln!(f, "... and {} more sites", self.sites.len() - MOST_ROWS)?;
        }
        write!(
            f,
            "{}",
            if self.is_unbiased() {
                "The estimate is unbiased."
            } else {
                "The estimate may be biased:"
            }
        )?;
        self.labels.iter().try_for_each(|label| write!(f, "\n  {label}"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for SiteExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cells().fmt(f)
    }
}
