"""The sample notebook, in a real Jupyter kernel."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from support.tool import ROOT, rows


def test_the_sample_notebook_runs_and_shows_tables_plots_and_lines():
    notebook = nbformat.read(ROOT / "samples/tour.ipynb", 4)
    notebook.cells += map(
        nbformat.v4.new_code_cell,
        [
            "print(square.shape, [row['allocated_bytes.all.peak'] for row in"
            " last_trace.lines(columns=['code', 'allocated_bytes.all.peak']) if 'square' in row['code']])",
            "%%tracetool summary --top 3\nfor _ in range(20):\n    batch.mm(batch.T)",
        ],
    )
    NotebookClient(notebook, timeout=300).execute()

    def shown(start, kind="text/html"):
        (cell,) = [cell for cell in notebook.cells if cell.source.startswith(start)]
        (output,) = cell.outputs
        return output.data[kind] if kind else output.text

    assert len(rows("steps", "tour.bin")) == 30
    assert "<table" in shown("run.summary") and "aten::mm" in shown("run.summary")
    assert "<svg" in shown('run.plot("ops")', "image/svg+xml")
    assert "square = big @ big[:, :256]" in shown("%%tracetool\n") and "<table" in shown("%%tracetool\n")
    assert "run_cell" not in shown("%%tracetool\n")
    assert "aten::mm" in shown("%%tracetool summary")
    shape, peak = re.fullmatch(r"(.*) \[(\d+)\]\n", shown("print(square", None)).groups()
    assert shape == "torch.Size([2048, 256])" and int(peak) >= 4 * 2048 * (2048 + 256)
    assert Path("tour.html").stat().st_size and Path("tour.pftrace").stat().st_size
