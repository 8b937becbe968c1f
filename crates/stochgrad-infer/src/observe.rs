//! Observations: whole, masked, or in subsamples.

use stochgrad::extend::*;
use stochgrad::{Dist, IntoTensor};

use crate::joint::{Joint, Purpose};
use crate::summary::element_name;

/// What can be observed: a `Var`, or numbers in any form that `constant` takes. `Form` only tells the
/// two apart.
pub trait Data<'t, Form>: sealed::OnTape<'t, Form> {}

impl<'t, Form, X: sealed::OnTape<'t, Form>> Data<'t, Form> for X {}

mod sealed {
    use super::*;

    pub struct Numbers;
    pub struct Node;

    pub trait OnTape<'t, Form> {
        #[track_caller]
        fn on(self, tape: &'t Tape) -> Var<'t>;
    }

    impl<'t, X: IntoTensor<f64>> OnTape<'t, Numbers> for X {
        fn on(self, tape: &'t Tape) -> Var<'t> {
            tape.constant(self)
        }
    }

    impl<'t> OnTape<'t, Node> for Var<'t> {
        fn on(self, _: &'t Tape) -> Var<'t> {
            self
        }
    }
}

impl Joint<'_> {
    /// Adds the log-likelihood of `data`. A NaN among them is an error that names its index.
    #[track_caller]
    pub fn observe<'a, F>(&'a self, dist: impl AsRef<Dist<'a>>, data: impl Data<'a, F>) {
        self.observe_in(None, *dist.as_ref(), data.on(self), None);
    }

    /// [`observe`](Self::observe), for only those draws where `mask` is 1. The others may hold anything.
    /// To leave out each NaN, mask by `y.equals(y)`.
    #[track_caller]
    pub fn observe_where<'a, F, G>(
        &'a self,
        dist: impl AsRef<Dist<'a>>,
        data: impl Data<'a, F>,
        mask: impl Data<'a, G>,
    ) {
        self.observe_in(None, *dist.as_ref(), data.on(self), Some(mask.on(self)));
    }

    /// Picks `size` of `rows` rows afresh in each step, without replacement. The weights and draws of
    /// the finished fit take all rows, so write no shape but [`Rows::len`].
    #[track_caller]
    pub fn subsample<'a>(&'a self, name: &str, rows: usize, size: usize) -> Rows<'a> {
        let picked = (self.purpose == Purpose::Estimate && size < rows)
            .then(|| self.sample(name, Subsample::new(rows, size)));
        self.statement(|| match size {
            0 => Err(self.error(
                ErrorKind::Domain,
                format!("subsample `{name}`: size = 0; expected 1 or more"),
            )),
            _ => Ok(self.constant(0.0)),
        });
        let thinning = &mut self.met.borrow_mut().thinning;
        *thinning = rows.div_ceil(size.max(1)).max(*thinning);
        Rows { joint: self, picked, rows, len: picked.map_or(rows, |_| size) }
    }

    #[track_caller]
    fn observe_in<'a>(
        &'a self,
        rows: Option<&Rows<'a>>,
        dist: Dist<'a>,
        data: Var<'a>,
        mask: Option<Var<'a>>,
    ) {
        if self.purpose == Purpose::Draw {
            return;
        }
        let log_prob = self.statement(|| {
            let mask = mask.map(|mask| Ok(mask.broadcast(&batch(dist, data)?))).transpose()?;
            let data = mask.map_or(Ok(data), |mask| harmless_where_masked(dist, data, mask))?;
            self.expect_no_nan(data)?;
            let taken = |x| rows.map_or(x, |rows| rows.take(x));
            let log_prob = dist.log_prob(taken(data));
            if rows.is_none() {
                self.expect_all_rows(log_prob)?;
            }
            let log_prob = mask.map_or(log_prob, |mask| taken(mask).select(log_prob, 0.0));
            if self.expected.is_none() {
                self.expect_possible(dist, log_prob)?;
            }
            Ok(log_prob)
        });
        match rows {
            Some(rows) => rows.factor(log_prob),
            None => self.factor(log_prob),
        }
    }

    fn expect_no_nan(&self, data: Var<'_>) -> Result<()> {
        let Some(element) = first("data", 1.0 - data.equals(data))? else { return Ok(()) };
        let message =
            format!("observe: {element} = NaN; expected a number. Leave it out by `observe_where`");
        Err(self.error(ErrorKind::Domain, message))
    }

    /// A first run has all rows, and the search for a start goes on after an error.
    fn expect_possible(&self, dist: Dist<'_>, log_prob: Var<'_>) -> Result<()> {
        let Some(element) = first("data", log_prob.equals(f64::NEG_INFINITY))? else {
            return Ok(());
        };
        let message = format!(
            "observe: {element} has a density of 0 under {}; expected a value inside its support. If a \
             latent bounds the support, keep that latent beyond the data, as by `flat` with `Constraint::above`",
            dist.name()
        );
        Err(self.error(ErrorKind::Domain, message))
    }

    /// Catches a subsample that is observed as if it were all the data.
    fn expect_all_rows(&self, log_prob: Var<'_>) -> Result<()> {
        let (len, observed) =
            (log_prob.shape()?.iter().product(), &mut self.met.borrow_mut().observed);
        let first = self.expected.filter(|first| first.thinning > 1);
        let whole = first.and_then(|first| first.observed.get(observed.len()));
        observed.push(len);
        match whole {
            Some(&whole) if whole != len => Err(self.error(
                ErrorKind::Usage,
                format!(
                    "observe: {len} of {whole} values, with no weight for the rest; expected a \
                     subsample's own `observe`, which takes all the data and scales it"
                ),
            )),
            _ => Ok(()),
        }
    }
}

/// The shape of `data`, less the axes of one draw.
fn batch(dist: Dist<'_>, data: Var<'_>) -> Result<Vec<usize>> {
    let mut shape = data.shape()?;
    shape.truncate(shape.len().saturating_sub(dist.event_rank()));
    Ok(shape)
}

/// Puts a draw's worth of allowed numbers in each place that is masked.
fn harmless_where_masked<'t>(dist: Dist<'t>, data: Var<'t>, mask: Var<'t>) -> Result<Var<'t>> {
    let mask = mask.require("observe_where", "mask", Domain::Count(1.0));
    let mask = (0..dist.event_rank()).fold(mask, |mask, _| mask.unsqueeze(-1));
    let (shape, batch) = (data.shape()?, batch(dist, data)?);
    // Any row that is seen is one that the family allows.
    let seen = mask.peek()?.as_slice().iter().position(|&seen| seen == 1.0);
    let rows = || data.reshape(&[&[batch.iter().product()], &shape[batch.len()..]].concat());
    let row = seen.filter(|_| dist.event_rank() > 0).map(|seen| rows().at(seen));
    Ok(mask.select(data, row.unwrap_or_else(|| data.constant(0.0))))
}

/// The name of the first element at which `mask` is 1.
fn first(name: &str, mask: Var<'_>) -> Result<Option<String>> {
    let mask = mask.peek()?;
    let place = mask.as_slice().iter().position(|&x| x == 1.0);
    Ok(place.map(|place| element_name(name, mask.shape(), place)))
}

/// Some rows of the data, which stand for all of them. See [`Joint::subsample`].
#[derive(Clone, Copy, Debug)]
pub struct Rows<'t> {
    joint: &'t Joint<'t>,
    /// None while all rows are taken.
    picked: Option<Var<'t>>,
    rows: usize,
    len: usize,
}

#[expect(clippy::len_without_is_empty, reason = "a subsample of no rows is refused")]
impl<'t> Rows<'t> {
    /// How many rows this run has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// This run's rows of `x`, whose first axis has all rows.
    #[track_caller]
    pub fn take<F>(&self, x: impl Data<'t, F>) -> Var<'t> {
        let (m, x) = (self.joint, x.on(self.joint));
        m.statement(|| match x.shape()? {
            shape if shape.first() == Some(&self.rows) => {
                Ok(self.picked.map_or(x, |rows| x.gather(0, rows)))
            }
            shape => Err(m.error(
                ErrorKind::Shape,
                format!(
                    "a subsample of shape {shape:?}; expected all {} rows along the first axis",
                    self.rows
                ),
            )),
        })
    }

    /// Adds the log-likelihood of this run's rows of `data`, scaled to stand for all rows. `data` has all
    /// rows, and `dist` only those that were [taken](Self::take).
    #[track_caller]
    pub fn observe<F>(&self, dist: impl AsRef<Dist<'t>>, data: impl Data<'t, F>) {
        self.joint.observe_in(Some(self), *dist.as_ref(), data.on(self.joint), None);
    }

    /// [`observe`](Self::observe), with a mask for all rows, as in [`Joint::observe_where`].
    #[track_caller]
    pub fn observe_where<F, G>(
        &self,
        dist: impl AsRef<Dist<'t>>,
        data: impl Data<'t, F>,
        mask: impl Data<'t, G>,
    ) {
        let m = self.joint;
        m.observe_in(Some(self), *dist.as_ref(), data.on(m), Some(mask.on(m)));
    }

    /// Adds a log-density of this run's rows, scaled to stand for all rows.
    #[track_caller]
    pub fn factor(&self, log_density: Var<'t>) {
        self.joint.factor(self.rows as f64 / self.len.max(1) as f64 * log_density);
    }
}
