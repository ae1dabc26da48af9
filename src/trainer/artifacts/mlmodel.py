"""The MLmodel file, which makes a model directory an MLflow model.

It is written directly, because a job never imports MLflow. It specifies no environment: the model
loads wherever trainer is installed.
"""

import json
import platform
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from data.splits import Split
from trainer.artifacts.result import MLMODEL_FILE
from trainer.training.trained_model import TrainedModel

SignatureEntries = list[dict[str, object]]


def write_mlmodel(directory: Path, model: TrainedModel, example: Split, run_id: str | None) -> None:
    """Write the file, with a signature inferred from the labeled samples `example`."""
    content = {
        "flavors": {
            "python_function": {
                "loader_module": "trainer.serving",
                "python_version": platform.python_version(),
            }
        },
        "run_id": run_id,
        "signature": {
            "inputs": json.dumps(_describe_inputs(model, example)),
            "outputs": json.dumps(_describe_outputs(model, example)),
        },
    }
    (directory / MLMODEL_FILE).write_text(yaml.safe_dump(content), encoding="utf-8")


def _describe_inputs(model: TrainedModel, example: Split) -> SignatureEntries:
    if model.task == "detection":
        return _describe_tensor("uint8", -1, -1, -1)
    if not model.schema.feature_columns:
        return _describe_tensor("float64", example.X.shape[1])
    time_columns = model.schema.time_columns
    return [
        {
            "name": name,
            "type": _infer_column_type(example.X[name], name in time_columns),
            "required": False,
        }
        for name in model.schema.feature_columns
    ]


def _describe_outputs(model: TrainedModel, example: Split) -> SignatureEntries:
    if model.task == "detection":
        return _describe_tensor("float64", -1, 5)
    labels = np.asarray(example.y)
    dtype = labels.dtype.name
    if model.has_boolean_labels:
        dtype = "bool"
    elif labels.dtype.kind in "OU":
        dtype = "str"
    elif model.task == "regression":
        dtype = "float64"
    return _describe_tensor(dtype, *labels.shape[1:])


def _infer_column_type(values: pd.Series, is_time: bool) -> str:
    """Return "any" where types may vary: MLflow casts neither int to double nor numbers to text.

    pandas reads a text column as numbers if its cells are all numeric or all empty, and dates and
    times may be passed as text.
    """
    if values.dtype.kind == "f" and not is_time and (values.dropna() % 1).any():
        return "double"
    return "any"


def _describe_tensor(dtype: str, *sample_shape: int) -> SignatureEntries:
    return [{"type": "tensor", "tensor-spec": {"dtype": dtype, "shape": [-1, *sample_shape]}}]
