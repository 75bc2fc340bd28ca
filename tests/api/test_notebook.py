import nbformat
from nbclient import NotebookClient
from support import EXAMPLE_DIRECTORY


def test_example_notebook_runs_and_displays_results(tmp_path):
    notebook = nbformat.read(EXAMPLE_DIRECTORY / "tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    displays = [output["data"] for output in outputs if "data" in output]
    assert any("F1" in display.get("text/html", "") for display in displays)
    assert any("image/png" in display for display in displays)
    assert any("B - A" in display["text/plain"] for display in displays)
    assert "training:" in str(outputs)  # a progress bar, as a widget or as text
    assert not [output["text"] for output in outputs if output.get("name") == "stderr"]
    assert (tmp_path / "report.html").is_file()
