"""The example notebook, and the example of a data set function."""

import shutil

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from sklearn.datasets import make_moons

import trainer
from processes import PROJECT, TIMEOUT_SECONDS, read_rows

pytestmark = pytest.mark.slow


def test_notebook_runs_in_kernel(tmp_path, empty_store, monkeypatch):
    shutil.copy(empty_store, tmp_path)
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "jupyter"))
    notebook = nbformat.read(PROJECT / "examples/notebook.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    # The kernel's sockets bind to 127.0.0.1, which is Jupyter's default.
    NotebookClient(notebook, timeout=TIMEOUT_SECONDS).execute(cwd=tmp_path)
    result, leaderboard, predictions, verification, runs = (
        output.data
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "execute_result"
    )
    assert "<th>val_accuracy</th>" in result["text/html"]
    assert leaderboard["text/html"].count("<td>svm</td>") == 3
    assert predictions["text/plain"].count("True") + predictions["text/plain"].count("False") == 5
    assert "'" not in predictions["text/plain"]
    assert verification["text/plain"] == "True"
    assert runs["text/html"].count("<td>FINISHED</td>") == 5


def test_dataset_function_needs_only_task_and_splits(working_directory):
    import mlflow

    result = trainer.run(["dataset=moons", "model=svm", "kernel=rbf", "C=10", "pictures=false"])
    X_test, y_test = make_moons(400, noise=0.2, random_state=2)
    expected = [int(row["label"]) for row in read_rows(result.folder / result.predictions)]
    assert np.mean(expected == y_test) > 0.9
    assert result.model.predict(X_test).tolist() == expected
    served_model = mlflow.pyfunc.load_model(str(result.folder / "model"))
    assert served_model.predict(X_test).tolist() == expected
    np.savetxt("moons.csv", X_test, delimiter=",")
    predict = ["command=predict", f"run={result.folder}", "input=moons.csv"]
    assert trainer.run(predict).predictions.tolist() == expected
    assert trainer.run(["command=verify", f"run={result.folder}"]).failures == []
