//! A rule that many nodes can point to.

use std::ops::Deref;
use std::sync::Arc;

/// A shared rule. One that holds no data costs no allocation, and no counting.
pub(crate) enum Shared<R: ?Sized + 'static> {
    Static(&'static R),
    Owned(Arc<R>),
}

impl<R: ?Sized> Shared<R> {
    #[inline]
    pub fn new(rule: Box<R>) -> Self {
        // A box of nothing owns no memory, so leaking it loses none.
        match size_of_val(&*rule) {
            0 => Self::Static(Box::leak(rule)),
            _ => Self::Owned(rule.into()),
        }
    }
}

impl<R: ?Sized> Clone for Shared<R> {
    #[inline]
    fn clone(&self) -> Self {
        match self {
            Self::Static(rule) => Self::Static(rule),
            Self::Owned(rule) => Self::Owned(rule.clone()),
        }
    }
}

impl<R: ?Sized> Deref for Shared<R> {
    type Target = R;
    fn deref(&self) -> &R {
        match self {
            Self::Static(rule) => rule,
            Self::Owned(rule) => rule,
        }
    }
}
