//! What the test binaries share. Its doctests are the Rust snippets of the manual.

mod shared;

pub use shared::*;

macro_rules! pages {
    ($($page:ident)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
        mod $page {}
    )*};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

pages!(architecture checking data distributions estimators extending gallery inference models performance plans pytorch studying thresholds tutorial vae);
