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
