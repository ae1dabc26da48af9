"""From a job's config to its data set, preprocessor and estimator."""

import json
from functools import lru_cache

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from data.splits import Splits
from trainer.config.instantiate import instantiate_component
from trainer.config.job_config import JobConfig
from trainer.evaluation.metric_selection import find_metric_task
from trainer.utils.errors import TrainerError

CACHED_DATASETS = 3
INCOMPATIBLE_ESTIMATOR_TYPES = {"classification": "regressor", "regression": "classifier"}


def load_splits(config: JobConfig, launch_id: str) -> Splits:
    """Load the data set. Jobs of one launch share it; the next launch reads the files again."""
    dataset = config.dataset
    if dataset.get("task", "") is None and config.metric:  # ratings scored by rmse are no classes
        dataset = {**dataset, "task": find_metric_task(config)}
    splits = _load_dataset(json.dumps(dataset), launch_id)
    if reason := config.find_task_mismatch(splits.task):
        raise TrainerError(f"{reason} {splits.task_note}".strip())
    return splits


@lru_cache(maxsize=CACHED_DATASETS)
def _load_dataset(dataset_json: str, launch_id: str) -> Splits:
    node = json.loads(dataset_json)
    splits = instantiate_component(node)
    if not isinstance(splits, Splits):
        raise TrainerError(
            f"{node['_target_']} must return data.splits.Splits, not {type(splits).__name__}."
        )
    return splits


def clear_dataset_cache() -> None:
    """Release the loaded data sets."""
    _load_dataset.cache_clear()


def build_estimator(config: JobConfig, task_name: str) -> BaseEstimator:
    """Instantiate the model for this task, with its optimizer and the job's seed."""
    targets = config.get_metadata("model").get("targets", {})
    target = targets.get(task_name, config.model.get("_target_"))
    estimator = instantiate_component({**config.model, "_target_": target})
    if config.optimizer:
        estimator.set_params(optimizer=instantiate_component(config.optimizer))
    if hasattr(estimator, "get_params"):
        _fill_random_states(estimator, config.seed)
    if isinstance(estimator, BaseEstimator):
        estimator_type = get_tags(estimator).estimator_type
        if estimator_type and estimator_type == INCOMPATIBLE_ESTIMATOR_TYPES.get(task_name):
            raise TrainerError(
                f"model={config.choices['model']} is a {estimator_type}, "
                f"but dataset={config.choices['dataset']} is a {task_name} problem."
            )
    return estimator


def _fill_random_states(estimator: BaseEstimator, seed: int) -> None:
    unset_keys = [
        key
        for key, value in estimator.get_params().items()
        if key.split("__")[-1] == "random_state" and value is None
    ]
    estimator.set_params(**dict.fromkeys(unset_keys, seed))
