"""command=verify."""

import numpy as np
import pytest

import trainer
from plant_table import write_plants

pytestmark = pytest.mark.slow


def test_verify_reports_changed_predictions_and_data(working_directory, plant_overrides):
    result = trainer.run(["model=perceptron", *plant_overrides])
    verify = ["command=verify", f"run={result.folder}"]
    path = result.folder / result.predictions
    path.write_text(path.read_text().replace("fern", "moss", 2))
    assert trainer.run(verify).failures == [f"predictions: 2 of the 81 lines of {path.name} differ"]
    write_plants(working_directory / "train.csv", 2)
    data, curves, *_ = trainer.run(verify).failures
    assert data.startswith("data: train has other content") and "test" not in data
    assert curves.startswith("curves: first at step 1")


def test_verify_tolerates_only_rounding_errors(working_directory):
    result = trainer.run(["model=ridge", "dataset=diabetes", "pictures=false"])
    predicted = np.loadtxt(path := result.folder / result.predictions)
    for factor, is_same in ((1 + 1e-8, True), (1 + 1e-5, False)):
        np.savetxt(path, predicted * factor)
        assert trainer.run(["command=verify", f"run={result.folder}"]).same is is_same
