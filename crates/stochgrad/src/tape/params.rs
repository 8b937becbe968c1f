//! Tensors by name.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Float, IntoTensor, Result, Tensor};

/// Tensors by name, in the order of their names: the values of a model's parameters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Params<T: Float = f64>(BTreeMap<Arc<str>, Tensor<T>>);

impl<T: Float> Params<T> {
    /// No parameters.
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Sets the value of `name`.
    pub fn insert(&mut self, name: impl Into<Arc<str>>, value: impl IntoTensor<T>) {
        self.0.insert(name.into(), value.into_tensor());
    }

    /// The same parameters, with `name` set.
    #[must_use]
    pub fn with(mut self, name: impl Into<Arc<str>>, value: impl IntoTensor<T>) -> Self {
        self.insert(name, value);
        self
    }

    /// The value of `name`, or an error that lists the names there are.
    #[track_caller]
    pub fn get(&self, name: &str) -> Result<&Tensor<T>> {
        let Some(value) = self.find(name) else {
            let mut names: Vec<_> =
                self.0.keys().take(12).map(|name| format!("`{name}`")).collect();
            names.extend((self.len() > 12).then(|| "...".into()));
            let message = format!("no parameter `{name}`; expected one of [{}]", names.join(", "));
            return Err(Error::new(ErrorKind::Usage, message));
        };
        Ok(value)
    }

    /// The value of `name`, to change in place.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Tensor<T>> {
        self.0.get_mut(name)
    }

    /// Whether there is a value for `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Keeps only the parameters whose names pass the test.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|name, _| keep(name));
    }

    /// The parameters named `network`, or `network.` and more, with `to` in place of `network`. It is
    /// an error if there are none.
    #[track_caller]
    pub fn renamed(&self, network: &str, to: &str) -> Result<Self> {
        let renamed = self.iter().filter_map(|(name, value)| {
            let rest = name.strip_prefix(network)?;
            (rest.is_empty() || rest.starts_with('.')).then(|| ([to, rest].concat(), value.clone()))
        });
        match renamed.collect::<Self>() {
            none if none.is_empty() => self.get(network).map(|_| none),
            renamed => Ok(renamed),
        }
    }

    /// Moves each parameter that `other` names by a `share` of the way to its value there, so 1 copies
    /// it. A name that is new here takes that value. On an error nothing has changed.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let mut params: Params = Params::new().with("online.bias", 1.0).with("target.bias", 0.0);
    /// params.blend(&params.renamed("online", "target")?, 0.25)?;
    /// assert_eq!(params["target.bias"].item()?, 0.25);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn blend(&mut self, other: &Self, share: f64) -> Result<()> {
        if !(0.0..=1.0).contains(&share) {
            let message = format!("blend: share = {share}; expected from 0 to 1");
            return Err(Error::new(ErrorKind::Domain, message));
        }
        self.combine(1.0 - share, other, share)?;
        for (name, value) in &other.0 {
            self.0.entry(name.clone()).or_insert_with(|| value.clone());
        }
        Ok(())
    }

    /// Adds `factor` times each of `other` to the parameter of its name, which must be here. On an error
    /// nothing has changed.
    #[track_caller]
    pub fn add_scaled(&mut self, other: &Self, factor: f64) -> Result<()> {
        for (name, _) in other.iter() {
            self.get(name)?;
        }
        self.combine(1.0, other, factor)
    }

    /// `own x + others y`, for each name that both have. A weight of 0 hides even an infinite value.
    #[track_caller]
    fn combine(&mut self, own: f64, other: &Self, others: f64) -> Result<()> {
        for (name, y) in other.iter() {
            if let Some(x) = self.find(name).filter(|x| x.shape() != y.shape()) {
                let (found, shape) = (y.shape(), x.shape());
                let message = format!("the other `{name}` has shape {found:?}; expected {shape:?}");
                return Err(Error::new(ErrorKind::Shape, message));
            }
        }
        let times = |weight: f64, x: T| if weight == 0.0 { 0.0 } else { weight * x.to_f64() };
        for (name, y) in other.iter() {
            let x = self.get_mut(name).map(Tensor::as_mut_slice).unwrap_or_default();
            for (x, &y) in x.iter_mut().zip(y.as_slice()) {
                *x = T::from_f64(times(own, *x) + times(others, y));
            }
        }
        Ok(())
    }

    /// Each name with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor<T>)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    /// Each name with its value, to change in place.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&str, &mut Tensor<T>)> {
        self.0.iter_mut().map(|(name, value)| (&**name, value))
    }

    /// How many names there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Tensor<T>> {
        self.0.get(name)
    }
}

/// The value of a name.
///
/// # Panics
///
/// If there is no such name. [`Params::get`] returns an error instead.
impl<T: Float> Index<&str> for Params<T> {
    type Output = Tensor<T>;

    #[track_caller]
    fn index(&self, name: &str) -> &Tensor<T> {
        match self.get(name) {
            Ok(value) => value,
            Err(error) => panic!("{}", error.message()),
        }
    }
}

impl<T: Float, N: Into<Arc<str>>> FromIterator<(N, Tensor<T>)> for Params<T> {
    fn from_iter<I: IntoIterator<Item = (N, Tensor<T>)>>(entries: I) -> Self {
        let mut params = Self::new();
        entries.into_iter().for_each(|(name, value)| params.insert(name, value));
        params
    }
}
