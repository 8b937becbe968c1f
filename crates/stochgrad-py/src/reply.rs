//! What goes back to Python, as plain data.

use std::fmt::Debug;
use std::sync::Arc;

use stochgrad::inspect::Label;
use stochgrad::{Float, Handle, Line, Params, Tensor};

use crate::object::{Object, Serve};
use crate::python::Function;

pub enum Reply {
    None,
    Flag(bool),
    Count(u64),
    Number(f64),
    Text(String),
    /// A node of the object that replies, with its number of elements.
    Node(Handle, usize),
    Single(Tensor<f32>),
    Double(Tensor<f64>),
    List(Vec<Reply>),
    Map(Vec<(String, Reply)>),
    Object(Object),
    Function(Function),
}

impl Reply {
    pub fn list<R: Into<Self>>(items: impl IntoIterator<Item = R>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn map<'k, R: Into<Self>>(entries: impl IntoIterator<Item = (&'k str, R)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    pub fn object(object: impl Serve) -> Self {
        Self::Object(Arc::new(object))
    }

    /// The name of an enum's variant, in snake case.
    pub fn word(variant: impl Debug) -> Self {
        let mut word = String::new();
        for letter in format!("{variant:?}").chars() {
            word.extend((letter.is_uppercase() && !word.is_empty()).then_some('_'));
            word.push(letter.to_ascii_lowercase());
        }
        Self::Text(word)
    }
}

/// A dict, whose keys are the fields of some Python class. A field with no value is `of`'s method.
macro_rules! record {
    ($of:expr; $($key:ident $(: $value:expr)?),* $(,)?) => {
        $crate::reply::Reply::Map(vec![
            $((stringify!($key).into(), $crate::reply::record!(@ $of, $key $(, $value)?).into())),*
        ])
    };
    (@ $of:expr, $key:ident) => { $of.$key() };
    (@ $of:expr, $key:ident, $value:expr) => { $value };
}
pub(crate) use record;

macro_rules! replies {
    ($($source:ty => |$x:pat_param| $reply:expr;)*) => {$(
        impl From<$source> for Reply {
            fn from($x: $source) -> Self {
                $reply
            }
        }
    )*};
}
pub(crate) use replies;

replies! {
    () => |()| Self::None;
    bool => |x| Self::Flag(x);
    u64 => |n| Self::Count(n);
    usize => |n| Self::Count(n as u64);
    f64 => |x| Self::Number(x);
    String => |text| Self::Text(text);
    &str => |text| Self::Text(text.into());
    &[usize] => |shape| Self::list(shape.iter().copied());
    Vec<usize> => |shape| Self::list(shape);
    Line => |line| Self::list([line.file().into(), Self::Count(line.number().into())]);
    &Label => |label| record!(label; kind: Self::word(label.kind()), name, line, text: label.to_string());
    &[Label] => |labels| Self::list(labels);
}

impl<R: Into<Reply>> From<Option<R>> for Reply {
    fn from(value: Option<R>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

impl<T: Float> From<&Tensor<T>> for Reply {
    fn from(x: &Tensor<T>) -> Self {
        if size_of::<T>() == 4 { Self::Single(x.cast()) } else { Self::Double(x.cast()) }
    }
}

impl<T: Float> From<&Params<T>> for Reply {
    fn from(params: &Params<T>) -> Self {
        Self::map(params.iter())
    }
}
