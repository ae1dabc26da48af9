"""The files that a job writes into its run directory, apart from result.json and the report."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from models.base import Array
from models.preprocessing import BasePreprocessor
from trainer.artifacts import files
from trainer.artifacts.mlmodel import write_mlmodel
from trainer.artifacts.result import (
    CONFIG_FILE,
    HISTORY_FILE,
    MODEL_DIRECTORY,
    VALIDATION_FILE,
    Result,
    format_history,
)
from trainer.artifacts.serialization import save_model
from trainer.artifacts.shared_samples import SharedSamples
from trainer.artifacts.skops_io import UnsavableError
from trainer.evaluation.tasks.base import Table
from trainer.training.adapter import EstimatorAdapter
from trainer.training.postprocessing import unwrap_estimator
from trainer.training.responses import Response, compute_response, write_response
from trainer.training.scoring import score_model
from trainer.training.setup import JobSetup
from trainer.training.trained_model import TrainedModel
from trainer.training.validation import TrainingResult

# A job's probabilities or targets for the test set, which an ensemble averages.
TEST_RESPONSE_FILE = "test_response.npz"


def write_training_files(directory: Path, training: TrainingResult, setup: JobSetup) -> None:
    """Write the config, the history, the validation predictions and the task's tables."""
    validation = training.validation
    arrays = {
        **validation.best.to_arrays(),
        **training.recorder.get_step_samples(),
        **setup.task.compute_plot_data(validation),
        **training.plot_data,
    }
    history_text = format_history(training.recorder.history.rows)
    (directory / CONFIG_FILE).write_text(setup.config.to_yaml(), encoding="utf-8")
    (directory / HISTORY_FILE).write_text(history_text, encoding="utf-8")
    np.savez(directory / VALIDATION_FILE, allow_pickle=False, **arrays)
    setup.task.write_validation_files(directory, validation)
    _write_tables(directory, setup.task.make_tables(arrays))


def write_model_files(
    directory: Path,
    model: TrainedModel,
    setup: JobSetup,
    result: Result,
    test_response: Response | None = None,
    samples: SharedSamples | None = None,
) -> None:
    """Write the test predictions, the model and its arrays, and describe them in `result`."""
    if result.status == "FINISHED":
        _write_test_predictions(directory, model, setup, result, test_response)
    adapter = EstimatorAdapter(unwrap_estimator(model.estimator), model.task)
    for name, array in adapter.get_arrays().items():
        (directory / f"{name}.csv").write_text(_format_array(array), encoding="utf-8")
    if isinstance(model.preprocessor, BasePreprocessor) and model.preprocessor.get_feature_names():
        feature_names = model.preprocessor.get_feature_names() or []
        _write_tables(directory, {"features.csv": [[name] for name in feature_names]})
    try:
        save_model(model, directory / MODEL_DIRECTORY, samples)
        write_mlmodel(directory / MODEL_DIRECTORY, model, setup.splits.train, result.run_id)
    except UnsavableError as error:
        result.warnings.append(str(error))


def _write_test_predictions(
    directory: Path, model: TrainedModel, setup: JobSetup, result: Result, response: Response | None
) -> None:
    splits = setup.splits
    names_by_model = setup.config.get_metadata("dataset").get("prediction_files", {})
    file_name = names_by_model.get(setup.config.choices["model"], splits.schema.prediction_file)
    files.check_file_name(file_name, "dataset._about_.prediction_files")
    earlier_paths = set(directory.iterdir())
    if splits.test is not None:
        response = response or compute_response(model.estimator, model.transform(splits.test.X))
        write_response(model.schema, directory / file_name, splits.test, response)
    _write_tables(directory, setup.task.write_extra_predictions(directory, model, splits.extras))
    result.prediction_files = sorted(path.name for path in set(directory.iterdir()) - earlier_paths)
    result.predictions = file_name if file_name in result.prediction_files else None
    if response is not None and setup.config.ensemble:
        averaged = response.y_pred if splits.task == "regression" else response.y_proba
        if averaged is not None:
            np.savez(directory / TEST_RESPONSE_FILE, allow_pickle=False, response=averaged)
    if splits.test is not None and splits.test.y is not None:
        result.test_metrics = score_model(model, splits.test, setup.metric.scorer)


def _write_tables(directory: Path, tables: Mapping[str, Table]) -> None:
    for name, table in tables.items():
        (directory / name).write_text(files.format_csv(table), encoding="utf-8")


def _format_array(array: Array) -> str:
    """Return a CSV row for each index of the first axis. Whole numbers have no decimal point."""
    array = np.atleast_1d(array)
    rows = array.reshape(len(array), -1).tolist()
    if array.dtype.kind not in "biuf":
        return files.format_csv(rows)
    text = "".join(",".join(map(repr, row)) + "\n" for row in rows)
    return text.replace(".0,", ",").replace(".0\n", "\n")
