//! What an [`Advisor`](super::Advisor) found, and how it prints.

use std::fmt;

use stochgrad::Controls;

use super::Measurement;
use super::summary::is_within_noise;
use crate::Table;
use crate::text::printable;

/// The estimators to use for a model, and what they gain. It prints as the code to paste.
#[derive(Clone)]
pub struct Advice {
    pub(super) controls: Controls,
    /// Each site's name, with the code of its estimator.
    pub(super) choices: Vec<(String, String)>,
    /// Absent if the model as written is refused or biased.
    pub(super) gain: Option<Measurement>,
    pub(super) tried: Table,
    pub(super) notes: Vec<String>,
}

impl Advice {
    /// The controls that apply it, for [`Tape::set_controls`](stochgrad::Tape::set_controls).
    pub fn controls(&self) -> Controls {
        self.controls.clone()
    }

    /// Each site that it changes, with the estimator as Rust code.
    pub fn choices(&self) -> impl Iterator<Item = (&str, &str)> {
        self.choices.iter().map(|(site, code)| (site.as_str(), code.as_str()))
    }

    /// The variance times time of the model as written, over that with the advice, on replicates that
    /// took no part in the choice. There is none if the model as written is refused or biased.
    pub fn gain(&self) -> Option<Measurement> {
        self.gain
    }

    /// Whether the model as written may be just as good.
    pub fn is_within_noise(&self) -> bool {
        self.gain.is_some_and(is_within_noise)
    }

    /// Each estimator that was accepted, with its latest figures.
    pub fn table(&self) -> &Table {
        &self.tried
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gain {
            _ if self.choices.is_empty() => writeln!(f, "Keep the model as it is written.")?,
            None => {
                writeln!(f, "As written, the model is refused or biased. With this it is neither:")?
            }
            Some(gain) if self.is_within_noise() => writeln!(
                f,
                "This gains a factor of {gain} in variance times time, which is within noise:"
            )?,
            Some(gain) if gain.value() > 1e12 => writeln!(f, "This leaves no variance:")?,
            Some(gain) => writeln!(f, "This gains a factor of {gain} in variance times time:")?,
        }
        if !self.choices.is_empty() {
            write!(f, "\n    t.set_controls(Controls::new()")?;
            self.choices()
                .try_for_each(|(site, code)| write!(f, "\n        .estimator({site:?}, {code})"))?;
            writeln!(f, ");")?;
        }
        write!(f, "\n{}", self.tried)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{}", printable(note)))
    }
}

/// The same as `Display`, since a failed assertion prints this form.
impl fmt::Debug for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
