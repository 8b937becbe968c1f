//! Lines and progress bars. A closed pipe never stops a run.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}

pub fn complain(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A bar that shows only on a terminal, and vanishes when it is dropped.
pub fn bar(title: String, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len}  {eta} left  {msg}")
        .expect("the template is valid")
        .progress_chars("=> ");
    let bar = ProgressBar::new(length as u64).with_style(style).with_prefix(title);
    bar.with_finish(ProgressFinish::AndClear)
}
