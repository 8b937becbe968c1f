//! Compiles and runs every Rust snippet of the manual.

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

pages!(architecture checking data distributions estimators extending models performance plans pytorch studying tutorial vae);
