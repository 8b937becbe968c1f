"""Writes the Python of each op and family in `src/table.rs`, with the engine's doc comments.

Run it after changing that table. It needs ruff.
"""

import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

CRATE = Path(__file__).parent
ENGINE = CRATE.parent / "stochgrad" / "src"
HEADER = '"""{}\n\n`generate.py` wrote this file from `src/table.rs`.\n"""\n\n'
HEADER += "from __future__ import annotations\n\n"
TYPES = {
    "var": "Operand",
    "operand": "Operand",
    "dist": "Dist",
    "offset": "int",
    "size": "int",
    "number": "float",
    "shape": "Shape",
    "offsets": "Shape",
    "pair": "Shape",
    "weighting": "Weighting",
}
OPERATORS = {"add": "x + other", "sub": "x - other", "mul": "x * other", "div": "x / other", "neg": "-x"}


@dataclass
class Row:
    """One line of the table."""

    name: str
    args: list[str]
    declarations: list[str]


def rows(table: str) -> list[Row]:
    """The lines of `ops!` or of `families!`."""
    block = (CRATE / "src" / "table.rs").read_text("utf-8").split(f"\n{table}! {{\n")[1].split("\n}")[0]
    found = []
    for name, arguments in re.findall(r"([\w:]+)\((.*)\);", block):
        args = re.findall(r"(\w+): (\w+)( = [^,]+)?", arguments)
        declarations = [f"{arg}: {TYPES[kind]}{default}" for arg, kind, default in args]
        found.append(Row(name, [arg for arg, _, _ in args], declarations))
    return found


@cache
def sources() -> list[str]:
    """The text of each file of the engine."""
    return [path.read_text("utf-8") for path in sorted(ENGINE.rglob("*.rs"))]


def comment(text: str, item: str) -> str:
    """The prose of the doc comment above the first `item`, a pattern, or nothing."""
    found = re.search(rf"((?:^ *///.*\n)+)(?:^ *#\[.*\n)*^ *{item}", text, re.M)
    prose = re.sub(r"^ */// ?", "", found[1], flags=re.M) if found else ""
    prose = re.sub(r"```.*?```", "", prose, flags=re.S)
    prose = re.sub(r"\[([^\[\]]+)\]\([\w:]+\)|\[(`[\w:]+`)\]", r"\1\2", prose)
    return re.sub(r"\bSelf::|\bWeighting::|::new\b|&(?=\[)", "", prose).replace("::", ".").strip()


def docstring(prose: str, indent: str) -> str:
    """`prose`, with each paragraph but a table filled afresh."""
    parts = [
        textwrap.indent(part, indent)
        if part.startswith("|")
        else textwrap.fill(" ".join(part.split()), 104, initial_indent=indent, subsequent_indent=indent)
        for part in re.split(r"\n{2,}", prose.strip().replace("\\", "\\\\"))
    ]
    text = "\n\n".join(parts).strip()
    return f'{indent}"""{text}' + (f"\n{indent}" if "\n" in text else "") + '"""\n'


def ops() -> str:
    """A function for each op, and a class that has them all as methods."""
    table = rows("ops")
    engine = "".join(sorted(sources(), key=lambda text: "pointwise! {" not in text))
    code = HEADER.format("The ops, as functions and as methods. Of plain numbers they give arrays.")
    code += "from typing import TYPE_CHECKING\n\nfrom ._native import Var, op\n\n"
    code += "if TYPE_CHECKING:\n    from ._convert import Operand, Shape, Weighting\n\n"
    code += f"__all__ = {[row.name for row in table]}\n"
    for row in table:
        prose = comment(engine, rf"pub fn {row.name}\(\s*(self[,)][^{{]*-> \(?Self|\w+: \w+[^{{\n]*\) as )")
        prose = f"`{OPERATORS[row.name]}`." if row.name in OPERATORS else prose
        if "self" in prose:
            prose = re.sub(r"\bself\b", "x", re.sub(r"\bx\b", "y", prose))
        result = "tuple[Var, Var]" if row.name == "top_k" else "Var"
        code += f"def {row.name}({', '.join(['x: Operand', *row.declarations])}) -> {result}:\n"
        code += docstring(prose, "    ")
        code += f"    return op({', '.join([repr(row.name), 'x', *row.args])})\n"
    code += 'class Ops:\n    """The ops, as the methods of a `Var`."""\n\n'
    return code + "".join(f"    {row.name} = {row.name}\n" for row in table)


def constructor(family: str, forms: list[Row]) -> str:
    """The `__init__` of a family. Its second constructor in Rust, if any, is chosen by a keyword."""
    first, *others = sorted(forms, key=lambda row: not row.name.endswith(("::new", "::probs")))
    declarations = first.declarations

    def recipe(row: Row) -> str:
        return f"self._recipe = recipe({row.name.replace('::', '.')!r}, {', '.join(row.args)})"

    body = recipe(first)
    for second in others:
        if second.args == first.args:
            flag = second.name.split("::")[1]
            declarations, condition = [*declarations, "*", f"{flag}: bool = False"], flag
        else:
            place = [a == b for a, b in zip(first.args, second.args, strict=True)].index(False)
            optional = [*declarations[place:], second.declarations[place]]
            *own, other = [f"{declaration} | None = None" for declaration in optional]
            declarations = [*declarations[:place], *own, "*", other]
            choices = ", ".join(f"{row.args[place]}={row.args[place]}" for row in (first, second))
            condition = f"is_second({family!r}, {choices})"
        body = f"if {condition}:\n            {recipe(second)}\n        else:\n            {body}"
    return f"    def __init__(self, {', '.join(declarations)}) -> None:\n        {body}\n"


def families() -> str:
    """A class for each family."""
    table = [
        (name, list(forms)) for name, forms in groupby(rows("families"), lambda row: row.name.split(":")[0])
    ]
    code = HEADER.format("The families of distributions.")
    code += "from typing import TYPE_CHECKING\n\nfrom ._dist import Dist, Trellis, is_second\n"
    code += "from ._native import recipe\n\n"
    code += "if TYPE_CHECKING:\n    from ._convert import Operand\n\n"
    code += f"__all__ = {sorted(name for name, _ in table)}\n"
    for name, forms in table:
        text = next(text for text in sources() if f"impl {name} {{" in text)
        prose = [comment(text, rf"pub struct {name}\b")]
        for form in (row.name.split("::")[1] for row in forms):
            lead = "" if form == "new" or len(forms) == 1 else f"With `{form.removeprefix('from_')}`: "
            prose.append(lead + comment(text, rf"pub fn {form}<"))
        code += f"class {name}({'Dist, Trellis' if name == 'HiddenMarkov' else 'Dist'}):\n"
        code += docstring("\n\n".join(prose), "    ") + "\n" + constructor(name, forms)
    return code


FILES = {CRATE / "python/stochgrad/_ops.py": ops, CRATE / "python/stochgrad/_families.py": families}

if __name__ == "__main__":
    for path, write in FILES.items():
        path.write_text(write(), "utf-8")
    subprocess.run([sys.executable, "-m", "ruff", "format", *FILES], check=True)
