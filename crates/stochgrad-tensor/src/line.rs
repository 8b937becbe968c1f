//! A line of the user's code, in Rust or in another language.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::Location;
use std::sync::{Mutex, PoisonError};

type Foreign = (String, u32);

/// The file and line that an error or a label blames. It prints as `model.rs:41`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line {
    location: &'static Location<'static>,
    foreign: Option<&'static Foreign>,
}

impl Line {
    /// A line that is not Rust, such as that of a script which calls the engine. Each distinct one is
    /// kept until the process ends.
    #[track_caller]
    pub fn foreign(file: &str, number: u32) -> Self {
        static KNOWN: Mutex<BTreeSet<&'static Foreign>> = Mutex::new(BTreeSet::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let line = (file.to_owned(), number);
        let line = known.get(&line).copied().unwrap_or_else(|| Box::leak(Box::new(line)));
        known.insert(line);
        Self { location: Location::caller(), foreign: Some(line) }
    }

    /// The file's name.
    pub fn file(self) -> &'static str {
        self.foreign.map_or(self.location.file(), |(file, _)| file)
    }

    /// The line's number, from 1.
    pub fn number(self) -> u32 {
        self.foreign.map_or(self.location.line(), |&(_, number)| number)
    }

    /// Whether [`Self::foreign`] made it.
    #[inline]
    pub fn is_foreign(self) -> bool {
        self.foreign.is_some()
    }

    /// The Rust line: this one, or for a foreign line the one that named it.
    #[inline]
    pub fn location(self) -> &'static Location<'static> {
        self.location
    }
}

impl From<&'static Location<'static>> for Line {
    #[inline]
    fn from(location: &'static Location<'static>) -> Self {
        Self { location, foreign: None }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.number())
    }
}

impl fmt::Debug for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
