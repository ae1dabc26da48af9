"""Predictions of the steps that competed with the best step, stored for the score estimate."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from models.base import Array
from trainer.evaluation.predictions import BasePredictions, Predictions
from trainer.evaluation.scorer import PredictionsT
from trainer.evaluation.tasks import AnyScorer

MAX_SAMPLED_STEPS = 64
MAX_SAMPLED_VALUES = 1_000_000
KEY_PREFIX = "step"


class StepSampler:
    """Retains evenly spaced steps, doubling the stride whenever a limit is exceeded."""

    def __init__(self, scorer: AnyScorer | None) -> None:
        self._scorer = scorer
        self._steps: list[dict[str, Array]] = []
        self._step_count = 0
        self._stride = 1

    def add(self, predictions: BasePredictions) -> None:
        """Offer the predictions of the next step."""
        self._step_count += 1
        if self._scorer is None or self._step_count % self._stride:
            return
        arrays = _select_response(predictions, self._scorer)
        self._steps.append(arrays)
        value_count = len(self._steps) * sum(array.size for array in arrays.values())
        if len(self._steps) > MAX_SAMPLED_STEPS or value_count > MAX_SAMPLED_VALUES:
            self._steps = self._steps[1::2]
            self._stride *= 2

    def to_arrays(self) -> dict[str, Array]:
        """Return `step_<field>` with all steps concatenated, and `step_<field>_ends`."""
        if self._step_count < 2 or not self._steps:
            return {}
        arrays = {}
        for name in self._steps[0]:
            parts = [step[name] for step in self._steps]
            arrays[f"{KEY_PREFIX}_{name}"] = np.concatenate(parts)
            arrays[f"{KEY_PREFIX}_{name}_ends"] = np.cumsum([len(part) for part in parts])
        return arrays


def read_step_samples(best: PredictionsT, arrays: Mapping[str, Array]) -> list[PredictionsT]:
    """Return the sampled steps. Only the fields that their scorer reads differ from `best`."""
    parts_by_field = {
        name: np.split(arrays[f"{KEY_PREFIX}_{name}"], arrays[f"{KEY_PREFIX}_{name}_ends"][:-1])
        for name in vars(best)
        if f"{KEY_PREFIX}_{name}" in arrays
    }
    return [
        replace(best, **dict(zip(parts_by_field, parts, strict=True)))
        for parts in zip(*parts_by_field.values(), strict=True)
    ]


def _select_response(predictions: BasePredictions, scorer: AnyScorer) -> dict[str, Array]:
    if not isinstance(predictions, Predictions):
        return predictions.to_arrays()
    if scorer.response_method == "predict":
        return {"y_pred": predictions.y_pred}
    responses = {"y_score": predictions.y_score, "y_proba": predictions.y_proba}
    return {name: array for name, array in responses.items() if array is not None}
