//! The user's line: that of the innermost frame which is neither the package's nor NumPy's.

use std::sync::{LazyLock, Mutex, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rustc_hash::FxHashMap;
use stochgrad::Line;

const MOST_KNOWN: usize = 1 << 14;

/// By the address of a code object, which the entry keeps alive, and an instruction's offset: Python
/// finds a line's number only by a search. The package's own frames have no line. The map is
/// locked only with the interpreter held, and never across a call of it.
type Known = FxHashMap<(usize, i64), (Py<PyAny>, Option<Line>)>;
static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

/// The search starts `depth` frames out.
pub fn caller(py: Python<'_>, depth: usize) -> PyResult<Line> {
    static GET_FRAME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let get_frame = GET_FRAME.import(py, "sys", "_getframe")?;
    let mut next = if depth == 0 { get_frame.call0() } else { get_frame.call1((depth,)) }.ok();
    while let Some(frame) = next.filter(|frame| !frame.is_none()) {
        if let Some(line) = line(&frame)? {
            return Ok(line);
        }
        next = Some(frame.getattr(intern!(py, "f_back"))?);
    }
    Ok(Line::foreign("<python>", 0))
}

fn line(frame: &Bound<'_, PyAny>) -> PyResult<Option<Line>> {
    let py = frame.py();
    let code = frame.getattr(intern!(py, "f_code"))?;
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (code.as_ptr().addr(), frame.getattr(intern!(py, "f_lasti"))?.extract()?);
    if let Some(&(_, line)) = known().get(&key) {
        return Ok(line);
    }
    let number = frame.getattr(intern!(py, "f_lineno"))?.extract().unwrap_or(0);
    let file = py.import("stochgrad._convert")?.call_method1("file_of", (&code,))?;
    let line = file.extract::<Option<String>>()?.map(|file| Line::foreign(&file, number));
    // Dropping a code object may run Python, so what is let go outlives the lock.
    let _old = {
        let mut known = known();
        let full = (known.len() >= MOST_KNOWN).then(|| std::mem::take(&mut *known));
        (full, known.insert(key, (code.unbind(), line)))
    };
    Ok(line)
}
