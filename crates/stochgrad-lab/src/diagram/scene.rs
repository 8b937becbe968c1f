//! What a panel shows, whatever the format: cards of text, and wires between them.

pub(super) const INK: &str = "#1f2933";
pub(super) const GREY: &str = "#616e7c";
pub(super) const BLUE: &str = "#0072b2";
pub(super) const VERMILION: &str = "#c45100";
pub(super) const GREEN: &str = "#007a5a";
pub(super) const PURPLE: &str = "#882255";

#[derive(Clone, Debug)]
pub(super) struct Scene {
    pub title: &'static str,
    pub cards: Vec<Card>,
    pub wires: Vec<Wire>,
}

#[derive(Clone, Debug)]
pub(super) struct Card {
    pub look: Look,
    pub lines: Vec<Text>,
    /// What a pointer resting on the card reveals.
    pub tooltip: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Look {
    Param,
    Input,
    Random,
    Deterministic,
    End,
    Cost,
}

impl Look {
    pub const ALL: [Self; 6] =
        [Self::Param, Self::Input, Self::Random, Self::Deterministic, Self::End, Self::Cost];

    /// Its meaning, fill and outline.
    pub fn style(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Param => ("parameter", "#e3f1fa", BLUE),
            Self::Input => ("input", "#ffffff", "#9aa5b1"),
            Self::Random => ("random", "#fff3d6", "#c98a00"),
            Self::Deterministic => ("deterministic", "#e1f5ee", "#009e73"),
            Self::End => ("end of a path", "#f9ebf2", PURPLE),
            Self::Cost => ("cost", "#e9ecf0", INK),
        }
    }
}

/// One line of text.
#[derive(Clone, Debug)]
pub(super) struct Text {
    pub text: String,
    pub size: f64,
    pub colour: &'static str,
    pub bold: bool,
}

impl Text {
    pub const SMALL: f64 = 11.5;

    pub fn small(text: impl Into<String>, colour: &'static str) -> Self {
        Self { text: text.into(), size: Self::SMALL, colour, bold: false }
    }

    pub fn bold(self) -> Self {
        Self { bold: true, ..self }
    }

    pub fn width(&self) -> f64 {
        crate::text::width(&self.text, self.size) * if self.bold { 1.08 } else { 1.0 }
    }

    pub fn height(&self) -> f64 {
        self.size + 3.0
    }
}

/// Strands that run side by side. Values pass from `source` to `target`, and gradients back.
#[derive(Clone, Debug)]
pub(super) struct Wire {
    pub source: usize,
    pub target: usize,
    pub strands: Vec<Strand>,
}

#[derive(Clone, Debug)]
pub(super) struct Strand {
    pub route: Route,
    /// It ends in a bar instead of an arrowhead.
    pub blocked: bool,
    pub label: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Value,
    Rust,
    Pathwise,
    Score,
    Boundary,
}

impl Route {
    pub const ALL: [Self; 5] =
        [Self::Value, Self::Rust, Self::Pathwise, Self::Score, Self::Boundary];

    pub fn is_gradient(self) -> bool {
        matches!(self, Self::Pathwise | Self::Score | Self::Boundary)
    }

    pub fn colour(self) -> &'static str {
        match self {
            Self::Value | Self::Rust => GREY,
            Self::Pathwise => BLUE,
            Self::Score => VERMILION,
            Self::Boundary => GREEN,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Value => "value",
            Self::Rust => "Rust code may act",
            Self::Pathwise => "pathwise gradient",
            Self::Score => "score gradient",
            Self::Boundary => "boundary term",
        }
    }
}

impl Wire {
    pub fn labels(&self) -> Vec<Text> {
        let label = |strand: &Strand| {
            let text = Text::small(strand.label.as_ref()?, strand.route.colour());
            Some(Text { bold: strand.route.is_gradient(), ..text })
        };
        self.strands.iter().filter_map(label).collect()
    }
}
