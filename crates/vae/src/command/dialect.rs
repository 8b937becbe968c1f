//! The flags that answer what a file leaves in doubt, and the questions that ask for them.

use clap::Args;
use clap::builder::BoolishValueParser;
use serde::{Deserialize, Serialize};
use vae::data::{Format, Reader};

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialect {
    /// Whether a table's first row is a header, where that is in doubt
    #[arg(long, requires = "data", value_name = "yes|no", hide_possible_values = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    header: Option<bool>,
    /// Whether a table's last lines of totals or remarks are a footer to skip, or rows
    #[arg(long, requires = "data", value_name = "yes|no", hide_possible_values = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    footer: Option<bool>,
    /// Whether a table's decimal mark is a comma, where that is in doubt
    #[arg(long, requires = "data", value_name = "yes|no", hide_possible_values = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    decimal_comma: Option<bool>,
    /// Whether quotation marks enclose a table's cells, or are part of them
    #[arg(long, requires = "data", value_name = "yes|no", hide_possible_values = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    quotes: Option<bool>,
    /// What separates a table's cells: a character, `tab` or `space` [default: judged from the file]
    #[arg(long, requires = "data", value_name = "CHARACTER", value_parser = separator)]
    separator: Option<u8>,
    /// A table's encoding, such as windows-1252 or shift_jis [default: utf-8]
    #[arg(long, requires = "data", value_name = "NAME")]
    encoding: Option<String>,
    /// Lines to skip at the top of a table
    #[arg(long, requires = "data", value_name = "LINES")]
    skip: Option<usize>,
    /// More words or numbers that mark a table's missing cells, such as -999
    #[arg(long, requires = "data", value_name = "WORD,..", value_delimiter = ',')]
    missing: Option<Vec<String>>,
    /// The array of an npz file to read, where that is in doubt
    #[arg(long, requires = "data", value_name = "NAME")]
    array: Option<String>,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character other than a quote, or `tab` or `space`"),
    }
}

impl Dialect {
    /// The answers under which a run of checkpoint version 1 read its file, though it never asked.
    pub fn of_version_1(has_header: bool) -> Self {
        Self {
            header: Some(has_header),
            footer: Some(false),
            quotes: Some(true),
            ..Self::default()
        }
    }

    /// Adds these answers, in place of any that `reader` has.
    pub fn tell(&self, reader: Reader) -> Reader {
        let reader = self.header.into_iter().fold(reader, Reader::header);
        let reader = self.footer.into_iter().fold(reader, Reader::footer);
        let reader = self.decimal_comma.into_iter().fold(reader, Reader::decimal_comma);
        let reader = self.quotes.into_iter().fold(reader, Reader::quotes);
        let reader = self.separator.into_iter().fold(reader, Reader::separator);
        let reader = self.encoding.iter().fold(reader, Reader::encoding);
        let reader = self.skip.into_iter().fold(reader, Reader::skip);
        let reader = self.missing.iter().flatten().fold(reader, Reader::missing);
        self.array.iter().fold(reader, Reader::array)
    }

    /// The flags that were given, and the format that each is for.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, Format)> {
        let text = [
            ("--header", self.header.is_some()),
            ("--footer", self.footer.is_some()),
            ("--decimal-comma", self.decimal_comma.is_some()),
            ("--quotes", self.quotes.is_some()),
            ("--separator", self.separator.is_some()),
            ("--encoding", self.encoding.is_some()),
            ("--skip", self.skip.is_some()),
            ("--missing", self.missing.is_some()),
        ];
        let text =
            text.into_iter().filter_map(|(flag, given)| given.then_some((flag, Format::Text)));
        text.chain(self.array.is_some().then_some(("--array", Format::Archive)))
    }

    /// A note for each flag that is for another format.
    pub fn idle(&self, format: Format) -> impl Iterator<Item = String> {
        self.given().filter(move |&(_, own)| own != format).map(|(flag, own)| {
            let files = if own == Format::Text { "text tables" } else { "npz files" };
            format!("{flag} has no effect: it is for {files}.")
        })
    }
}

/// The readers know no flags, so this adds those that do what their message asks.
pub fn with_flags(error: vae::Error) -> String {
    let flags = [
        ("say whether there is a header", "--header yes|no"),
        ("say whether there is a footer", "--footer yes|no"),
        ("say whether quotes enclose cells", "--quotes yes|no"),
        ("say that the decimal mark is", "--decimal-comma yes|no"),
        ("say what the separator is", "--separator CHARACTER"),
        ("say what its encoding is", "--encoding NAME"),
        ("say how many lines to skip", "--skip LINES"),
        ("say which array to read", "--array NAME"),
        ("say that it is missing", "--missing WORD"),
        ("say what its column is", "--column COLUMN=KIND"),
        ("leave it out", "--ignore COLUMN"),
        ("make it the label", "--label COLUMN"),
    ];
    let message = error.to_string();
    let asked =
        flags.iter().filter_map(|&(request, flag)| message.contains(request).then_some(flag));
    match Vec::from_iter(asked).join(", ") {
        flags if flags.is_empty() => message,
        flags => format!("{message} ({flags})"),
    }
}
