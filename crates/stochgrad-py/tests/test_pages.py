"""The manual's Python runs, and so do the notebooks, but for their cells that need PyTorch."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[3]


@pytest.mark.filterwarnings("ignore::stochgrad.BiasWarning")
def test_the_manuals_snippets_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for page in ("README.md", "docs/python.md"):
        snippets = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))
        exec(compile("\n".join(snippets), page, "exec"), {})


def outputs(notebook):
    NotebookClient(notebook, skip_cells_with_tag="torch", timeout=600).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("name", ["tutorial", "check_pytorch", "study_on_dask"])
def test_a_notebook_runs_and_its_results_show_themselves(name):
    shown = outputs(nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4))
    assert any("text/html" in output.get("data", {}) for output in shown)
    if name == "tutorial":
        assert any("image/svg+xml" in output.get("data", {}) for output in shown)
        printed = "".join(output.get("text", "") for output in shown)
        assert re.search(r"Cell In\[\d+\]:\d+: BiasWarning", printed)
        assert re.search(r"Cell In\[\d+\]:\d+: this read", printed)
