"""command=predict: write a saved model's predictions for new input."""

from dataclasses import dataclass, replace
from pathlib import Path

from omegaconf import DictConfig

from data import formats
from data.readers.files import resolve_file_options
from data.schema import Schema, Targets
from data.splits import Split
from models.preprocessing import BasePreprocessor
from trainer.artifacts import files
from trainer.artifacts.prediction_files import move_predictions
from trainer.artifacts.result import MODEL_DIRECTORY, Result
from trainer.artifacts.serialization import load_model
from trainer.config.commands import FILE_KEYS
from trainer.config.hydra_adapter import HydraSession
from trainer.config.plan import LaunchPlan
from trainer.tracking.locate import locate_run
from trainer.training.scoring import score_model
from trainer.training.trained_model import TrainedModel
from trainer.utils import console
from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_metrics, format_path
from trainer.utils.types import StepMetrics

# An output file with one of these suffixes must really have that format.
_DATA_SUFFIXES = {
    ".csv", ".tsv", ".json", ".mat", ".xlsx", ".xls", ".parquet", ".npy", ".npz", ".gz",
}  # fmt: skip


@dataclass(frozen=True)
class PredictionResult:
    """What `trainer.run` returns for command=predict."""

    output: Path
    predictions: Targets
    metrics: StepMetrics  # empty unless the input has labels


def main(plan: LaunchPlan, hydra: HydraSession) -> PredictionResult:
    """Predict `input` with the model of `run`, and write the predictions to `output`."""
    config = plan.config
    result = Result.read(locate_run(config.run))
    if config.input is None:
        raise TrainerError("command=predict needs input=<file, or directory of images>.")
    input_path = Path(str(config.input)).expanduser()
    if not input_path.exists():
        raise TrainerError(f"input={input_path}: no such file or directory.")
    model = load_model(result.folder / MODEL_DIRECTORY, config.trust)
    suffix = Path(model.schema.prediction_file).suffix
    output_path = _resolve_output_path(config.output, input_path, suffix)
    output_directory = output_path.parent

    with console.show_progress(f"Reading {format_path(input_path)}"):
        split = formats.read_samples(_apply_file_keys(model.schema, config.dataset), input_path)
    with (
        files.open_staging_directory(output_directory) as staging,
        console.show_progress("Predicting"),
    ):
        y_pred = model.write_predictions(staging / output_path.name, split)
        written_names = move_predictions(output_directory, staging, input_path, result)
    metrics = {} if split.y is None else score_model(model, split)

    print(f"{len(split)} predictions by {result.name}")
    fields = [("WARNING", warning) for warning in _list_warnings(result, model, split)]
    if split.skipped_row_count:
        fields.append(("skipped", f"empty rows of the input: {split.skipped_row_count}"))
    fields.append(("scores", format_metrics(metrics)))
    fields += [("written", format_path(output_directory / name)) for name in written_names]
    console.print_fields(fields)
    return PredictionResult(output_path, y_pred, metrics)


def _apply_file_keys(schema: Schema, dataset: DictConfig) -> Schema:
    """Let keys such as `dataset.encoding` replace the training run's file options."""
    names = [key.removeprefix("dataset.") for key in FILE_KEYS]
    options = {name: dataset[name] for name in names if name in dataset}
    return replace(
        schema, file_options=resolve_file_options(replace(schema.file_options, **options))
    )


def _list_warnings(result: Result, model: TrainedModel, split: Split) -> list[str]:
    warnings = []
    if not result.converged:
        warnings.append("This model was stopped before it converged.")
    if isinstance(model.preprocessor, BasePreprocessor):
        warnings.append(model.preprocessor.describe_uninformative_columns(split.X))
    return warnings


def _resolve_output_path(output: str | None, input_path: Path, suffix: str) -> Path:
    """Return the prediction file. A default name never refers to an existing file."""
    path = Path(str(output or ".")).expanduser().absolute()
    if path.is_dir():
        path /= f"{input_path.resolve().name.split('.')[0]}_predictions{suffix}"
        if path.exists():
            raise TrainerError(f"{format_path(path)} exists. To replace it, name it with output=.")
    supported_suffixes = {".json", suffix} if suffix in (".mat", ".json") else {".csv", ".tsv"}
    if path.suffix.lower() in _DATA_SUFFIXES - supported_suffixes:
        alternatives = " or ".join(sorted(supported_suffixes))
        raise TrainerError(f"output={output}: this model writes {alternatives}.")
    return path
