//! Training and test rows together.

use std::path::Path;

use super::request::Request;
use super::{Parsed, Rows, Support, file, idx};
use crate::{Error, Result};

/// The zipped images and labels of one part of the embedded data.
macro_rules! embedded {
    ($part:literal) => {
        [
            include_bytes!(concat!("../../assets/fashion-mnist/", $part, "-images-idx3-ubyte.gz")),
            include_bytes!(concat!("../../assets/fashion-mnist/", $part, "-labels-idx1-ubyte.gz")),
        ]
    };
}

/// Fashion-MNIST's names for its labels 0 to 9.
const GARMENTS: [&str; 10] = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
];

/// Training and test rows with the same columns.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub(super) train: Rows,
    pub(super) test: Rows,
    pub(super) is_split: bool,
    /// Whether it is a table whose columns each have their own kind.
    pub(super) is_mixed: bool,
}

impl Dataset {
    /// The embedded data: the first 4,096 training and 512 test images of Fashion-MNIST (Xiao,
    /// Rasul and Vollgraf; copyright 2017 Zalando SE, MIT licence), labelled by garment.
    pub fn fashion_mnist() -> Result<Self> {
        let path = Path::new("the embedded cut of Fashion-MNIST");
        let part = |files| garments(path, files).map_err(|problem| Error::data(path, problem));
        Ok(Self {
            train: part(embedded!("train"))?,
            test: part(embedded!("t10k"))?,
            is_split: false,
            is_mixed: false,
        })
    }

    /// The rows to learn from.
    pub fn train(&self) -> &Rows {
        &self.train
    }

    /// The rows held out.
    pub fn test(&self) -> &Rows {
        &self.test
    }

    /// Whether the test rows are a seeded share of the training file, as they are if there are no others.
    pub fn is_split(&self) -> bool {
        self.is_split
    }

    /// The narrowest support that holds every value. Only images count as [`Support::Grey`].
    pub fn support(&self) -> Support {
        let holds = |support: &Support| {
            (*support != Support::Grey || self.train.layout.image.is_some())
                && [&self.train, &self.test]
                    .iter()
                    .all(|rows| rows.first_outside(*support).is_none())
        };
        let narrow = [Support::Binary, Support::Grey, Support::UnitInterval, Support::Counts];
        narrow.into_iter().find(holds).unwrap_or(Support::Real)
    }

    /// Whether these are images whose white is 255. Dimmer ones, such as from 0 to 16, have their own.
    pub(crate) fn spans_a_byte(&self) -> bool {
        self.support() == Support::Grey && self.train.range().1 > 127.0
    }

    /// [`Rows::check`] on the training rows, then on the test rows.
    pub fn check(&self, support: Support) -> Result<()> {
        self.train.check(support)?;
        self.test.check(support)
    }

    /// A paragraph on what was read: rows, columns, range and support.
    pub fn summary(&self) -> String {
        let Self { train, test, .. } = self;
        let layout = &train.layout;
        let shape = match (layout.image, &layout.names) {
            (Some([height, width]), _) if layout.colour.is_some() => {
                format!("colour images of {height} × {width}")
            }
            (Some([height, width]), _) => format!("images of {height} × {width}"),
            (None, Some(_)) => format!("rows of {} named columns", layout.columns),
            (None, None) => format!("rows of {} unnamed columns", layout.columns),
        };
        let mut source = train.origin.path.display().to_string();
        if test.origin.path != train.origin.path {
            source += &format!(" and {}", test.origin.path.display());
        }
        let labels = if train.labels.is_some() { ", with labels" } else { "" };
        let (rows, held) = (train.len(), test.len());
        let read = format!("Read {rows} training and {held} test {shape}{labels}, from {source}.");
        if self.is_mixed {
            return read;
        }
        let (a, b) = (train.range(), test.range());
        let (low, high) = (a.0.min(b.0), a.1.max(b.1));
        match self.support() {
            Support::Grey if layout.colour.is_some() || !self.spans_a_byte() => {
                format!("{read} The values run from {low} to {high}.")
            }
            support => format!("{read} The values run from {low} to {high}, and are {support}."),
        }
    }
}

fn garments(path: &Path, [images, labels]: [&[u8]; 2]) -> Parsed<Rows> {
    let mut rows = idx::parse(&file::unzip(images)?, path, &Request::default())?;
    let classes = idx::labels(&file::unzip(labels)?, rows.len())?;
    let garment = |class: &String| Some(GARMENTS.get(class.parse::<usize>().ok()?)?.to_string());
    rows.labels = classes.iter().map(garment).collect();
    Ok(rows)
}
