//! What Python hands over, as plain data, and how each kind of argument is taken from it.

use std::any::Any;
use std::ops::Range;

use stochgrad::{Error, ErrorKind, Float, Handle, Params, Result, Tensor};

use crate::object::Object;
use crate::python::{Function, Text};

/// A tensor with no more elements than this is worked on with the interpreter held.
const MOST_LIGHT: usize = 256;

/// An argument. Distributions, estimators and the like come as *recipes*: lists that start with a name.
pub enum Value {
    None,
    Integer(i128),
    Number(f64),
    Text(Text),
    Node(Node),
    Single(Tensor<f32>),
    Double(Tensor<f64>),
    List(Vec<Value>),
    Map(Vec<(Text, Value)>),
    Object(Object),
    Function(Function),
}

/// What a Python `Var` holds.
#[derive(Clone)]
pub struct Node {
    /// The tape, or the call of a rule, through which alone it can be used.
    pub owner: Object,
    pub handle: Handle,
    pub len: usize,
    /// Whether NumPy would hold it as booleans, which index in another way than numbers do.
    pub is_mask: bool,
}

pub fn misuse(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}

impl Value {
    #[cold]
    pub fn unexpected(&self, expected: &str) -> Error {
        let found = match self {
            Self::None => "None".into(),
            Self::Integer(n) => n.to_string(),
            Self::Number(x) => format!("{x:?}"),
            Self::Text(text) => format!("{:?}", &**text),
            Self::Node(_) => "a `Var`".into(),
            Self::Single(_) | Self::Double(_) => "an array".into(),
            Self::List(items) => match items.first() {
                Some(Self::Text(name)) => format!("`{}`", &**name),
                _ => format!("a sequence of {}", items.len()),
            },
            Self::Map(_) => "a dict".into(),
            Self::Object(_) => "another kind of object".into(),
            Self::Function(_) => "a function".into(),
        };
        misuse(format!("{found}; expected {expected}"))
    }

    /// Whether work on it is sure to be brief, and to call no Python.
    pub fn is_light(&self) -> bool {
        match self {
            Self::None | Self::Number(_) | Self::Text(_) => true,
            Self::Integer(n) => n.unsigned_abs() <= MOST_LIGHT as u128,
            Self::Node(node) => node.len <= MOST_LIGHT,
            Self::Single(x) => x.len() <= MOST_LIGHT,
            Self::Double(x) => x.len() <= MOST_LIGHT,
            Self::List(items) => items.len() <= 8 && items.iter().all(Self::is_light),
            Self::Map(_) | Self::Object(_) | Self::Function(_) => false,
        }
    }

    /// The first `Var` in it.
    pub fn node(&self) -> Option<&Node> {
        match self {
            Self::Node(node) => Some(node),
            Self::List(items) => items.iter().find_map(Self::node),
            _ => None,
        }
    }

    pub fn given(&self) -> Option<&Self> {
        (!matches!(self, Self::None)).then_some(self)
    }

    /// The entry of a dict of keywords, taken by `take`, unless it is missing or `None`.
    pub fn option<'v, R>(
        &'v self,
        name: &str,
        take: impl FnOnce(&'v Self) -> Result<R>,
    ) -> Result<Option<R>> {
        let found = self.entries()?.find(|&(key, _)| key == name).and_then(|(_, x)| x.given());
        found.map(take).transpose().map_err(|error| error.context(name))
    }

    pub fn number(&self) -> Result<f64> {
        match self {
            Self::Number(x) => Ok(*x),
            Self::Integer(n) => Ok(*n as f64),
            Self::Single(x) if x.len() == 1 => Ok(x.as_slice()[0].into()),
            Self::Double(x) if x.len() == 1 => Ok(x.as_slice()[0]),
            _ => Err(self.unexpected("a number")),
        }
    }

    fn integer<N: TryFrom<i128>>(&self, expected: &str) -> Result<N> {
        let integer = match self {
            Self::Integer(n) => N::try_from(*n).ok(),
            // A count is often written as `1e6`.
            Self::Number(x) if x.fract() == 0.0 => N::try_from(*x as i128).ok(),
            _ => None,
        };
        integer.ok_or_else(|| self.unexpected(expected))
    }

    pub fn count(&self) -> Result<u64> {
        self.integer("an integer from 0 to 2**64 - 1")
    }

    pub fn size(&self) -> Result<usize> {
        self.integer("an integer from 0 up")
    }

    pub fn offset(&self) -> Result<isize> {
        self.integer("an integer")
    }

    pub fn flag(&self) -> Result<bool> {
        self.integer::<u8>("True or False").map(|n| n != 0)
    }

    pub fn text(&self) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text),
            _ => Err(self.unexpected("a string")),
        }
    }

    /// The value that a word stands for.
    pub fn choice<R: Copy>(&self, choices: &[(&str, R)]) -> Result<R> {
        let found = choices.iter().find(|(word, _)| self.text().is_ok_and(|text| text == *word));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| word).collect();
            self.unexpected(&format!("one of {words:?}"))
        })
    }

    pub fn list(&self) -> Result<&[Self]> {
        match self {
            Self::List(items) => Ok(items),
            _ => Err(self.unexpected("a list or a tuple")),
        }
    }

    pub fn items<const N: usize>(&self) -> Result<&[Self; N]> {
        self.list()?.try_into().map_err(|_| self.unexpected(&format!("a sequence of {N}")))
    }

    /// Each item of a list, or this one alone.
    pub fn each<'v, R>(&'v self, take: impl FnMut(&'v Self) -> Result<R>) -> Result<Vec<R>> {
        self.list().unwrap_or(std::slice::from_ref(self)).iter().map(take).collect()
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        self.each(Self::size)
    }

    /// A height and a width, or one number for both.
    pub fn pair(&self) -> Result<[usize; 2]> {
        match self.shape()?[..] {
            [both] => Ok([both; 2]),
            [height, width] => Ok([height, width]),
            _ => Err(self.unexpected("an integer, or a height and a width")),
        }
    }

    pub fn range(&self) -> Result<Range<u64>> {
        let [start, end] = self.items()?;
        Ok(start.count()?..end.count()?)
    }

    /// A recipe's name and arguments.
    pub fn recipe(&self, expected: &str) -> Result<(&str, &[Self])> {
        match self {
            Self::List(items) if let [Self::Text(name), rest @ ..] = &items[..] => Ok((name, rest)),
            _ => Err(self.unexpected(expected)),
        }
    }

    pub fn entries(&self) -> Result<impl Iterator<Item = (&str, &Self)>> {
        match self {
            Self::Map(entries) => Ok(entries.iter().map(|(key, value)| (&**key, value))),
            _ => Err(self.unexpected("a dict")),
        }
    }

    pub fn function(&self) -> Result<&Function> {
        match self {
            Self::Function(function) => Ok(function),
            _ => Err(self.unexpected("a function")),
        }
    }

    pub fn object<O: Any>(&self, expected: &str) -> Result<&O> {
        let object = match self {
            Self::Object(object) => (&**object as &dyn Any).downcast_ref(),
            _ => None,
        };
        object.ok_or_else(|| self.unexpected(expected))
    }

    pub fn tensor<T: Float>(&self) -> Result<Tensor<T>> {
        match self {
            Self::Integer(_) | Self::Number(_) => Ok(Tensor::scalar(T::from_f64(self.number()?))),
            Self::Single(x) => Ok(x.cast()),
            Self::Double(x) => Ok(x.cast()),
            Self::List(items) => stacked(items),
            Self::Node(_) => Err(self.unexpected("numbers. To read it, use `x.value()`")),
            _ => Err(self.unexpected("a number or an array")),
        }
    }

    pub fn params<T: Float>(&self) -> Result<Params<T>> {
        let entry = |(name, value): (&str, &Self)| match value.tensor() {
            Ok(tensor) => Ok((name.to_owned(), tensor)),
            Err(error) => Err(error.context(format_args!("`{name}`"))),
        };
        self.entries()?.map(entry).collect()
    }
}

fn stacked<T: Float>(items: &[Value]) -> Result<Tensor<T>> {
    let (mut shape, mut elements) = (vec![items.len()], Vec::new());
    for (place, item) in items.iter().enumerate() {
        let row = item.tensor::<T>()?;
        if place == 0 {
            shape.extend(row.shape());
        } else if row.shape() != &shape[1..] {
            let (found, first) = (row.shape(), &shape[1..]);
            let message = format!("item {place} of a list has shape {found:?}; expected {first:?}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        elements.extend_from_slice(row.as_slice());
    }
    Tensor::new(&shape, elements)
}
