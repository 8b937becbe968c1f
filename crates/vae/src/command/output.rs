//! Rows as CSV and npy files.

use vae::data::{Rows, Schema, encode_npy, encode_records};

use crate::Result;

pub fn column_names(schema: &Schema) -> Vec<String> {
    let numbered = || (1..=schema.columns()).map(|column| format!("x{column}")).collect();
    schema.names().map_or_else(numbered, <[_]>::to_vec)
}

/// A line of `cells` for each of `indices`, after the number, file and label of that row of `source`.
pub fn numbered_csv(
    source: &Rows,
    indices: &[usize],
    names: Vec<String>,
    cells: impl Fn(usize) -> Vec<String>,
) -> Result<Vec<u8>> {
    let texts = [("file", source.files()), ("label", source.labels())];
    let texts: Vec<_> =
        texts.into_iter().filter_map(|(name, texts)| Some((name, texts?))).collect();
    // The data's own columns keep their names.
    let unused = |name: &str| {
        let mut name = name.to_owned();
        while names.iter().any(|taken| taken.eq_ignore_ascii_case(&name)) {
            name.push('_');
        }
        name
    };
    let header = ["row"].into_iter().chain(texts.iter().map(|(name, _)| *name)).map(unused);
    let header = header.chain(names.iter().cloned()).collect();
    let line = |(place, &index): (usize, &usize)| {
        let texts = texts.iter().map(|(_, texts)| texts[index].clone());
        [source.numbers()[index].to_string()].into_iter().chain(texts).chain(cells(place)).collect()
    };
    Ok(encode_records([header].into_iter().chain(indices.iter().enumerate().map(line)))?)
}

/// Rows that come from no file.
pub fn plain_csv(schema: &Schema, rows: &Rows) -> Result<Vec<u8>> {
    let lines = (0..rows.len()).map(|row| texts(rows, row));
    Ok(encode_records([column_names(schema)].into_iter().chain(lines))?)
}

pub fn texts(rows: &Rows, row: usize) -> Vec<String> {
    (0..rows.columns()).map(|column| rows.text(row, column)).collect()
}

pub fn npy(schema: &Schema, rows: &Rows) -> Result<Vec<u8>> {
    if let Some(column) = (0..rows.columns()).find(|&column| rows.is_text(column)) {
        let name = &column_names(schema)[column];
        return Err(format!("column {name:?} holds text, which npy cannot; write a .csv").into());
    }
    let row = |row| (0..rows.columns()).map(move |column| rows.value(row, column) as f32);
    Ok(encode_npy(&schema.shape(), &Vec::from_iter((0..rows.len()).flat_map(row)))?)
}
