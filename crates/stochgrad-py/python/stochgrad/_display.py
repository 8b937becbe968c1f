"""Results that show themselves, as text and in a notebook."""

from __future__ import annotations

import html
import pathlib
from dataclasses import dataclass
from typing import Any

from ._convert import Path
from ._errors import in_python


class Shown:
    """Prints as its text. A notebook gets the same, with any table as HTML."""

    _text: str

    def _table(self) -> Table | None:
        return None

    def __repr__(self) -> str:
        return in_python(self._text).rstrip()

    def _repr_html_(self) -> str:
        def block(text: str) -> str:
            style = "white-space: pre-wrap"
            return f'<pre style="{style}">{html.escape(text.strip())}</pre>' if text.strip() else ""

        table = self._table()
        if table is None or table._text not in self._text:
            return f"<pre>{html.escape(repr(self))}</pre>"
        before, _, after = map(in_python, self._text.partition(table._text))
        return block(before) + in_python(table._html) + block(after)


class Measurement(float):
    """A figure, with its standard `error`: 0 if it is exact."""

    error: float

    def __new__(cls, value: float, error: float = 0.0) -> Measurement:
        self = super().__new__(cls, value)
        self.error = error
        return self

    @property
    def value(self) -> float:
        """The figure, as a plain float."""
        return float(self)

    def __repr__(self) -> str:
        return f"{self:.4g} ± {self.error:.2g}" if self.error else f"{self:.4g}"


def measured(record: dict[str, Any]) -> dict[str, Any]:
    """A record of the engine's, with a `Measurement` for each pair."""
    return {key: Measurement(*x) if isinstance(x, tuple) else x for key, x in record.items()}


class Table(Shown):
    """`rows` under named `columns`. A cell is a string, a float, a `Measurement` or `None`."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.columns: tuple[str, ...] = record["columns"]
        self.rows: list[tuple[Any, ...]] = [
            tuple(Measurement(*cell) if isinstance(cell, tuple) else cell for cell in row)
            + (None,) * (len(self.columns) - len(row))
            for row in record["rows"]
        ]
        self._text, self._html, self._csv = record["text"], record["html"], record["csv"]

    def _table(self) -> Table:
        return self

    def to_csv(self) -> str:
        """The table as CSV, with all digits."""
        return self._csv

    def to_pandas(self) -> Any:
        """The table as a `pandas.DataFrame`."""
        import pandas

        rows = [[float(cell) if isinstance(cell, float) else cell for cell in row] for row in self.rows]
        return pandas.DataFrame(rows, columns=self.columns)


@dataclass(frozen=True, repr=False)
class Report:
    """One page of `html` that needs no network."""

    html: str

    def save(self, path: Path) -> None:
        """Writes the page to a file."""
        pathlib.Path(path).write_text(self.html, "utf-8")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles from the notebook's.
        style = "width: 100%; height: 40em; border: none"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


@dataclass(frozen=True, repr=False)
class Picture:
    """A plot or a diagram, as `svg`."""

    svg: str

    def save(self, path: Path) -> None:
        """Writes the SVG to a file."""
        pathlib.Path(path).write_text(self.svg, "utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True, repr=False)
class Diagram(Picture):
    """A model's graph as written, beside the graph as lowered. `dot` is the same for Graphviz."""

    dot: str
