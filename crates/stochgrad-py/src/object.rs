//! The things that Python holds, and the loans through which it reaches what it cannot hold.
//!
//! The engine hands a callback borrowed things: a tape, a site, a rule's inputs. Python may keep what
//! it is given for ever, so it gets only a token. While the callback runs, a loan on its thread's
//! stack serves that token's requests. Afterwards, or on another thread, none does.
//!
//! Nothing here ever waits. A tape that is in use, by another thread or further up this one's stack,
//! refuses the request. So nothing can deadlock, and a rule cannot touch its tape behind the engine.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use scoped_tls_hkt::scoped_thread_local;
use stochgrad::{Error, Line, Result};

use crate::reply::Reply;
use crate::value::{Value, misuse};

pub type Object = Arc<dyn Serve>;

pub trait Serve: Any + Send + Sync {
    fn serve(&self, request: &Request<'_>) -> Result<Reply>;
}

#[derive(Clone, Copy)]
pub struct Request<'r> {
    pub to: &'r Object,
    pub name: &'r str,
    pub args: &'r [Value],
    /// The user's line.
    pub line: Line,
}

impl<'r> Request<'r> {
    pub fn arg(&self, place: usize) -> &'r Value {
        self.args.get(place).unwrap_or(&Value::None)
    }

    #[cold]
    pub fn unknown(&self) -> Error {
        misuse(format!("`{}` is not available on this object", self.name))
    }

    /// Has it served: by a loan of this thread if there is one, and otherwise by the object.
    pub fn send(&self) -> Result<Reply> {
        with_loans(|innermost| {
            let mut loans = std::iter::successors(innermost, |loan| loan.outer);
            let Some(loan) = loans.find(|loan| Arc::ptr_eq(loan.token, self.to)) else {
                return self.to.serve(self);
            };
            if loan.is_busy.replace(true) {
                return Err(in_use());
            }
            let _release = Release(&loan.is_busy);
            (loan.serve)(self)
        })
    }
}

struct Loan<'a> {
    token: &'a Object,
    serve: &'a dyn Fn(&Request<'_>) -> Result<Reply>,
    is_busy: Cell<bool>,
    outer: Option<&'a Loan<'a>>,
}

struct Release<'a>(&'a Cell<bool>);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

scoped_thread_local!(static LOANS: for<'a> &'a Loan<'a>);

fn with_loans<R>(body: impl for<'a> FnOnce(Option<&'a Loan<'a>>) -> R) -> R {
    if LOANS.is_set() { LOANS.with(|loan| body(Some(loan))) } else { body(None) }
}

/// Runs `body`, and meanwhile has `serve` answer this thread's requests to `token`.
pub fn lend<R>(
    token: &Object,
    serve: &dyn Fn(&Request<'_>) -> Result<Reply>,
    body: impl FnOnce() -> R,
) -> R {
    with_loans(|outer| LOANS.set(&Loan { token, serve, is_busy: Cell::new(false), outer }, body))
}

/// An object that is nothing without a loan.
pub fn token() -> Object {
    struct Token;

    impl Serve for Token {
        fn serve(&self, _: &Request<'_>) -> Result<Reply> {
            Err(misuse(
                "a `Var` or a tape that was kept past the callback which was given it, or sent to \
                 another thread; expected one of the present call",
            ))
        }
    }
    Arc::new(Token)
}

/// Something that serves one request at a time.
pub struct Exclusive<T>(Mutex<T>);

impl<T> Exclusive<T> {
    pub fn new(inner: T) -> Self {
        Self(Mutex::new(inner))
    }

    pub fn take(&self) -> Result<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(in_use()),
        }
    }
}

#[cold]
fn in_use() -> Error {
    misuse(
        "this tape, plan or optimiser is in use, by another thread or by the call that runs this \
         callback; expected a callback to use only what it is given, and each thread a tape of its own",
    )
}
