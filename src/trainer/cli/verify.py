"""command=verify: replay a run from its stored config, and report the differences."""

import math
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from data.splits import Split, Splits
from models.base import Array
from trainer.artifacts.migrations import FORMAT
from trainer.artifacts.provenance import DISTRIBUTION, get_package_versions
from trainer.artifacts.result import INPUTS_DIRECTORY, MODEL_DIRECTORY, RESULT_FILE, Result
from trainer.artifacts.serialization import load_model
from trainer.artifacts.trust import TrustPolicy
from trainer.config.hydra_adapter import HydraSession
from trainer.config.job_config import JobConfig, get_override_key
from trainer.config.plan import LaunchPlan
from trainer.job import JobOptions, run_job
from trainer.selection.rescoring import select_metric
from trainer.tracking.locate import locate_directory, locate_run
from trainer.training.build import load_splits
from trainer.training.callbacks import ProgressCallback
from trainer.training.loop import FIT_TIME
from trainer.training.trained_model import TrainedModel
from trainer.utils import console
from trainer.utils.errors import TrainerError, format_error

# Rounding depends on the CPU and the thread count, and iterative solvers amplify it.
TOLERANCE = 1e-6
_DECIMAL_NUMBER = re.compile(rb"-?\d+\.\d+(?:e[-+]\d+)?")
_RESPONSE_METHODS = ("predict", "decision_function", "predict_proba")


@dataclass(frozen=True)
class VerificationResult:
    """What `trainer.run` returns for command=verify."""

    failures: list[str]  # "subject: difference"
    note: str = ""  # names the version that wrote the run, if that may explain the failures

    @property
    def same(self) -> bool:
        """Whether the replay reproduced the run."""
        return not self.failures


def main(plan: LaunchPlan, hydra: HydraSession) -> VerificationResult:
    """Replay `run` in a temporary directory, and compare it with the stored files."""
    directory = locate_directory(plan.config.run)
    stored = Result.read(locate_run(str(directory)))
    if stored.status != "FINISHED":
        raise TrainerError(f"run={plan.config.run} was stopped early, so it cannot be replayed.")
    config = stored.config
    policy = TrustPolicy.from_setting(plan.config.trust)
    policy.check_config(config)
    if "data_dir" in map(get_override_key, plan.overrides) and "data_dir" in config.dataset:
        config = replace(config, dataset={**config.dataset, "data_dir": str(plan.config.data_dir)})
    # A sweep directory holds copies of its best job's result.json and prediction files.
    copies = [stored, Result.read(directory)]

    _check_saved_inputs(config)
    launch_id = secrets.token_hex()
    dataset = load_splits(config, launch_id)
    options = JobOptions(with_refit=stored.refitted, launch_id=launch_id)
    with tempfile.TemporaryDirectory() as temporary, console.show_progress(stored.name) as show:
        replay = run_job(config, dataset, Path(temporary), [ProgressCallback(show)], options)
        if stored.metric != replay.metric:  # command=select can rank a run on another metric
            select_metric(replay, stored.metric)
        differences = {
            "data": list(_compare_data(stored, replay)),
            "curves": [_compare_histories(stored, replay)],
            "scores": [_compare_scores(copy, replay) for copy in copies],
            "model": [_compare_models(stored, replay, dataset, policy)],
            "predictions": [
                _compare_files(copy.folder / name, replay.folder / name)
                for copy in copies
                for name in copy.prediction_files
            ],
        }
    return _report_differences(stored, replay, differences)


def _check_saved_inputs(config: JobConfig) -> None:
    """Raise `TrainerError` if a file in which `trainer.run` saved in-memory data is missing."""
    data_directory = Path(str(config.dataset.get("data_dir", "."))).expanduser()
    for split_name in ("train", "val", "test"):
        path = data_directory / str(config.dataset.get(split_name))
        if path.parent.match(str(INPUTS_DIRECTORY)) and not path.exists():
            raise TrainerError(
                f"This run was given {split_name} in memory, and its copy {path} is missing. "
                "Set data_dir to the working directory of the run, or pass the same data to "
                "trainer.run again."
            )


def _report_differences(
    stored: Result, replay: Result, differences: dict[str, list[str]]
) -> VerificationResult:
    fields = []
    failures = []
    for subject, messages in differences.items():
        message = "; ".join(dict.fromkeys(filter(None, messages)))
        fields.append((subject, f"CHANGED: {message}" if message else "same"))
        if message:
            failures.append(f"{subject}: {message}")
    has_same_code = stored.hashes.get("code") == replay.hashes["code"]
    fields.append(("code", "same" if has_same_code else "changed since the run"))
    versions = get_package_versions()
    version_changes = [
        f"{package} {stored.environment.get(package)} → {version}"
        for package, version in versions.items()
        if stored.environment.get(package) != version
    ]
    fields.append(("packages", ", ".join(version_changes) or "same"))
    note = ""
    stored_version = stored.environment.get(DISTRIBUTION)
    if failures and (stored.format < FORMAT or stored_version != versions.get(DISTRIBUTION)):
        note = (
            f"Version {stored_version} wrote this run. A default that has changed since then "
            "can change the replay; see the changelog."
        )
    print(f"\nReplayed {stored.name}")
    console.print_fields([*fields, ("note", note)])
    return VerificationResult(failures, note)


def _compare_data(stored: Result, replay: Result) -> Iterator[str]:
    for split_name in ("train", "val", "test"):
        if stored.hashes.get(split_name) != replay.hashes.get(split_name):
            yield (
                f"{split_name} has other content ({stored.sizes.get(split_name, 0)} samples then, "
                f"{replay.sizes.get(split_name, 0)} now)"
            )


def _compare_histories(stored: Result, replay: Result) -> str:
    for stored_row, replay_row in zip(stored.history, replay.history, strict=False):
        shared_row = {name: value for name, value in stored_row.items() if name in replay_row}
        if difference := _compare_metrics(shared_row, replay_row):
            return f"first at step {replay_row['step']:.0f}, where {difference}"
    if len(stored.history) != len(replay.history):
        return f"{len(stored.history)} steps then, {len(replay.history)} now"
    return ""


def _compare_scores(stored: Result, replay: Result) -> str:
    """Describe the first recorded score that the replay does not reproduce."""
    replay_scores = _flatten_scores(replay)
    if stored.metric not in stored.metrics or stored.metric != replay.metric:
        return f"{RESULT_FILE} has no valid score for metric {stored.metric}"
    return _compare_metrics(_flatten_scores(stored), replay_scores)


def _flatten_scores(result: Result) -> dict[str, float]:
    groups = {
        "metrics": result.metrics,
        "final_metrics": result.final_metrics,
        "test_metrics": result.test_metrics,
        "holdout_metrics": result.holdout_metrics,
        "figures": result.figures,
    }
    scores = {
        f"{group}.{name}": value
        for group, metrics in groups.items()
        for name, value in metrics.items()
    }
    return {**scores, "best_step": result.best_step, "lower_is_better": result.lower_is_better}


def _compare_metrics(stored: Mapping[str, object], replay: Mapping[str, float]) -> str:
    """Describe the first difference. A metric that only the replay has is not one."""
    for name, value in stored.items():
        if name == FIT_TIME:
            continue
        if name not in replay:
            return f"{name} is not a metric of the replay"
        if not _is_close(value, replay[name]):
            return f"{name} was {value} and is {replay[name]}"
    return ""


def _compare_models(stored: Result, replay: Result, dataset: Splits, policy: TrustPolicy) -> str:
    """Compare the outputs of the two saved models on the validation and test samples."""
    if MODEL_DIRECTORY not in replay.files and not (stored.folder / MODEL_DIRECTORY).exists():
        return ""  # this estimator cannot be saved
    try:
        stored_model = load_model(stored.folder / MODEL_DIRECTORY, policy.packages)
        replay_model = load_model(replay.folder / MODEL_DIRECTORY, policy.packages)
        if stored_model.schema.labels.spellings != replay_model.schema.labels.spellings:
            return "the saved model writes other class labels"
        for split_name, split in {"val": dataset.val, "test": dataset.test}.items():
            if split is not None and not _has_same_outputs(stored_model, replay_model, split):
                return f"the saved model's outputs on {split_name} differ from the replay's"
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return f"the saved model cannot be evaluated: {format_error(error)}"
    return ""


def _has_same_outputs(stored: TrainedModel, replay: TrainedModel, split: Split) -> bool:
    stored_outputs = _compute_outputs(stored, split)
    replay_outputs = _compute_outputs(replay, split)
    return all(
        method in replay_outputs and _are_arrays_close(output, replay_outputs[method])
        for method, output in stored_outputs.items()
    )


def _compute_outputs(model: TrainedModel, split: Split) -> dict[str, Array]:
    features = model.transform(split.X)
    if model.task == "detection":
        return {"predict": np.concatenate(model.estimator.predict(features))}
    return {
        method: np.asarray(getattr(model.estimator, method)(features))
        for method in _RESPONSE_METHODS
        if hasattr(model.estimator, method)
    }


def _are_arrays_close(stored: Array, replay: Array) -> bool:
    if stored.shape == replay.shape and stored.dtype.kind == replay.dtype.kind == "f":
        return np.allclose(stored, replay, TOLERANCE, TOLERANCE, equal_nan=True)
    return np.array_equal(stored, replay)


def _compare_files(stored_path: Path, replay_path: Path) -> str:
    name = stored_path.name
    if not (stored_path.is_file() and replay_path.is_file()):
        return f"{name} is missing"
    stored_content = stored_path.read_bytes()
    replay_content = replay_path.read_bytes()
    if stored_content == replay_content:
        return ""
    if stored_path.suffix == ".mat":
        return f"{name} differs"
    stored_lines = stored_content.splitlines()
    pairs = zip_longest(stored_lines, replay_content.splitlines(), fillvalue=b"")
    changed_count = sum(not _is_same_line(*pair) for pair in pairs)
    if not changed_count:
        return ""
    return f"{changed_count} of the {len(stored_lines)} lines of {name} differ"


def _is_same_line(stored: bytes, replay: bytes) -> bool:
    if _DECIMAL_NUMBER.split(stored) != _DECIMAL_NUMBER.split(replay):
        return False
    pairs = zip(_DECIMAL_NUMBER.findall(stored), _DECIMAL_NUMBER.findall(replay), strict=True)
    return all(_is_close(float(first), float(second)) for first, second in pairs)


def _is_close(stored: object, replay: float) -> bool:
    if stored is None:  # how result.json stores a non-finite value
        return not math.isfinite(replay)
    if not isinstance(stored, int | float):
        return False
    are_both_nan = math.isnan(stored) and math.isnan(replay)
    return are_both_nan or math.isclose(stored, replay, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
