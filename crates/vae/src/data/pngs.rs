//! A PNG, or a folder of them whose subfolders are their labels.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use png::{BitDepth, Decoder, Transformations};
use walkdir::{DirEntry, WalkDir};

use super::layout::{Colour, Layout};
use super::request::{Request, Shape};
use super::rows::{Format, Origin, Rows, Values};
use super::{Parsed, limits};
use crate::{Error, Result};

pub const MAGIC: &[u8] = b"\x89PNG";

type Png = png::Reader<BufReader<File>>;

/// What an image's header says.
#[derive(Clone, Copy)]
struct Pixels {
    size: [usize; 2],
    is_colour: bool,
    /// Whether it has 16 bits a value.
    is_deep: bool,
}

/// The images at or under `root`, in the order of their paths, if there are any.
pub fn read(root: &Path, request: &Request) -> Result<Option<Rows>> {
    let (paths, others) = list(root)?;
    let Some(first) = paths.first() else { return Ok(None) };
    // Every header is checked before any image is decoded.
    let header = |path: &PathBuf| open(path).map(|png| Pixels::of(&png));
    let format =
        shared_format(&paths, &paths.iter().map(header).collect::<Result<Vec<_>>>()?, request)?;
    let colour = format.is_colour.then_some(Colour::Last);
    let width = format.size[0] * format.size[1] * if format.is_colour { 3 } else { 1 };
    limits::check_size(paths.len(), width).map_err(|problem| Error::data(root, problem))?;
    let shape = Shape { width, names: None, image: Some(format.size), colour };
    let whole = Request { like: request.like.clone(), image: request.image, ..Request::default() };
    let layout = whole.choose(&shape).map_err(|problem| Error::data(first, problem))?.layout;

    let mut values =
        if format.is_deep { Values::Floats(Vec::new()) } else { Values::Bytes(Vec::new()) };
    let mut has_alpha = false;
    for path in &paths {
        let decoded = decode(&mut open(path)?, format, &mut values);
        has_alpha |= decoded.map_err(|problem| Error::data(path, problem))?;
    }
    let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
    let labels: Vec<_> = paths.iter().map(|path| name(path.parent().unwrap_or(root))).collect();
    let is_labelled = root.is_dir() && labels.iter().any(|label| !label.is_empty());
    let mut origin = Origin::counting(root, paths.len());
    origin.format = Format::Pictures;
    origin.files = root.is_dir().then(|| paths.iter().map(|path| name(path)).collect());
    let layout = Layout { is_deep: format.is_deep, ..layout };
    let mut rows = Rows::new(origin, layout, values, is_labelled.then_some(labels));
    if let Some(other) = others.first() {
        let (count, other) = (others.len(), name(other));
        rows.notes.push(format!("Skipped as no PNGs: {count} of the files, such as {other:?}."));
    }
    rows.notes.extend(has_alpha.then(|| "Transparent pixels are laid over white.".into()));
    Ok(Some(rows))
}

/// The PNGs and the other files, but for hidden ones.
fn list(root: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|cause| Error::data(root, cause))?;
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    files.sort_unstable();
    let is_png =
        |path: &PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("png"));
    Ok(files.into_iter().partition(|path| path == root || is_png(path)))
}

fn open(path: &Path) -> Result<Png> {
    let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
    let mut decoder = Decoder::new(BufReader::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    let (width, height) =
        decoder.read_header_info().map_err(|e| Error::data(path, damaged(e)))?.size();
    limits::check_image(height as usize, width as usize, 1)
        .map_err(|why| Error::data(path, why))?;
    decoder.read_info().map_err(|cause| Error::data(path, damaged(cause)))
}

impl Pixels {
    fn of(png: &Png) -> Self {
        let ((width, height), (colour, depth)) = (png.info().size(), png.output_color_type());
        // A palette may hold greys alone.
        let is_grey = |palette: &[u8]| palette.chunks(3).all(|c| c.iter().all(|&x| x == c[0]));
        let is_indexed = png.info().color_type == png::ColorType::Indexed;
        let is_grey = is_indexed && png.info().palette.as_deref().is_some_and(is_grey);
        let (is_colour, is_deep) = (colour.samples() > 2 && !is_grey, depth == BitDepth::Sixteen);
        Self { size: [height as usize, width as usize], is_colour, is_deep }
    }
}

/// The model's format, or else the commonest size, in colour or at 16 bits if any image is.
fn shared_format(paths: &[PathBuf], formats: &[Pixels], request: &Request) -> Result<Pixels> {
    let mut sizes: Vec<_> = formats.iter().map(|format| format.size).collect();
    sizes.sort_unstable();
    let commonest = sizes.chunk_by(|a, b| a == b).max_by_key(|run| run.len());
    let shared = match &request.like {
        Some(Layout { image: Some(size), colour, is_deep, .. }) => {
            Pixels { size: *size, is_colour: colour.is_some(), is_deep: *is_deep }
        }
        _ => Pixels {
            size: commonest.map_or([0, 0], |run| run[0]),
            is_colour: formats.iter().any(|format| format.is_colour),
            is_deep: formats.iter().any(|format| format.is_deep),
        },
    };
    for (path, format) in paths.iter().zip(formats) {
        let ([height, width], [h, w]) = (format.size, shared.size);
        let problem = if format.size != shared.size {
            format!("it is {height} × {width}; expected {h} × {w}, as the other images are")
        } else if format.is_colour && !shared.is_colour {
            "it is in colour; expected grey, as the training images are".into()
        } else if let Err(problem) = limits::check_image(h, w, if format.is_colour { 3 } else { 1 })
        {
            problem
        } else {
            continue;
        };
        return Err(Error::data(path, problem));
    }
    Ok(shared)
}

/// Appends the image in `format`, and says whether it had a pixel that was not opaque.
fn decode(png: &mut Png, format: Pixels, values: &mut Values) -> Parsed<bool> {
    let mut bytes = vec![0; png.output_buffer_size().ok_or("it is too large")?];
    let frame = png.next_frame(&mut bytes).map_err(damaged)?;
    let (samples, depth) = (frame.color_type.samples(), frame.bit_depth as usize / 8);
    let white = if format.is_deep { 65535.0 } else { 255.0 };
    let mut has_alpha = false;
    for pixel in bytes[..frame.buffer_size()].chunks_exact(samples * depth) {
        // A byte, repeated, is the same shade at 16 bits.
        let shade = |s: usize| u16::from_be_bytes([pixel[s * depth], pixel[(s + 1) * depth - 1]]);
        let share = |s: usize| f64::from(shade(s)) / 65535.0;
        let alpha = if samples.is_multiple_of(2) { share(samples - 1) } else { 1.0 };
        has_alpha |= alpha < 1.0;
        for channel in 0..if format.is_colour { 3 } else { 1 } {
            let own = share(if samples > 2 { channel } else { 0 });
            values.push((white * (alpha * own + 1.0 - alpha)).round());
        }
    }
    Ok(has_alpha)
}

fn damaged(cause: png::DecodingError) -> String {
    format!("it is damaged, cut short or no PNG ({cause})")
}
