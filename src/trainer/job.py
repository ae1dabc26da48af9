"""One job from start to end: train it, write its run directory, and notify its callbacks."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from data.splits import Split, Splits
from models._numeric.cache import enable_shared_cache
from models.preprocessing import BasePreprocessor
from trainer.artifacts import files
from trainer.artifacts.output_directory import replace_previous_run
from trainer.artifacts.provenance import compute_code_hash
from trainer.artifacts.result import MODEL_DIRECTORY, SAMPLES_FILE, Result
from trainer.artifacts.run_files import write_model_files, write_training_files
from trainer.artifacts.shared_samples import SharedSamples
from trainer.config.catalog import ConfigNode
from trainer.config.job_config import JobConfig
from trainer.reports.run import write_run_report
from trainer.selection.candidates import RunPredictions
from trainer.selection.ensembling import EnsembleValidator, MemberRun, get_member_configs
from trainer.training.adapter import EstimatorAdapter
from trainer.training.callbacks import Callback, RunContext
from trainer.training.loop import FIT_TIME
from trainer.training.setup import JobSetup
from trainer.training.validation import (
    REFIT_NOTE,
    TrainingResult,
    Validator,
    compute_validation_hash,
    refit_model,
    resolve_fold_count,
)
from trainer.utils.errors import format_error
from trainer.utils.types import StepMetrics

MAX_WARNINGS = 10


@dataclass(frozen=True)
class JobOptions:
    """Settings of a job that do not change its scores."""

    with_plots: bool = False
    # False in a sweep, which refits and estimates the score of its winner only.
    with_refit: bool = True
    report: ConfigNode = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    launch_id: str = ""  # jobs with the same id share cached hashes
    member_runs: Sequence[MemberRun] = ()  # of an ensemble, if they are already trained
    shared_directory: Path | None = None  # for files that the jobs of a sweep have in common


def run_job(
    config: JobConfig,
    dataset: Splits,
    output_directory: Path,
    callbacks: Sequence[Callback] = (),
    options: JobOptions | None = None,
) -> Result:
    """Train one job and write its files. After an interrupt the files hold the steps so far."""
    options = options or JobOptions()
    config = resolve_fold_count(config, dataset)
    setup = JobSetup(config, dataset)
    hashes = compute_job_hashes(config, dataset, options.launch_id)
    run = RunContext(config, output_directory, hashes)
    for callback in callbacks:
        callback.on_run_begin(run)
    try:
        with enable_shared_cache():
            return _train_and_write(setup, run, callbacks, options)
    except Exception as error:
        run.status = "FAILED"
        run.error = format_error(error)
        raise
    except KeyboardInterrupt:
        run.status = "KILLED"
        raise
    finally:
        for callback in callbacks:
            callback.on_run_end(run)


def compute_job_hashes(config: JobConfig, dataset: Splits, launch_id: str) -> dict[str, str]:
    """Return hashes of everything that determines the job's result."""
    config = resolve_fold_count(config, dataset)
    return {
        "config": config.compute_hash(),
        "code": compute_code_hash(config, launch_id),
        "data": dataset.content_hash,
        **{name: split.content_hash for name, split in _get_named_splits(dataset).items()},
        "scored_on": compute_validation_hash(dataset, int(config.folds or 0)),
    }


def needs_refit(result: Result) -> bool:
    """Return whether `refit=true` has yet to be applied to this run."""
    return result.config.refit and not result.refitted


def refit_run(result: Result, dataset: Splits) -> None:
    """Replace the run's model and predictions by those fitted on all labeled data."""
    setup = JobSetup(result.config, dataset)
    with _record_warnings() as caught, files.open_staging_directory(result.folder) as staging:
        model = refit_model(setup, result.best_step, RunPredictions.read(result).best)
        write_model_files(staging, model, setup, result)
        result.add_files(files.move_into(result.folder, staging))
    files.remove_entries(result.folder, [f"{MODEL_DIRECTORY}/{SAMPLES_FILE}"])
    _add_warnings(result, caught)
    result.refitted = True
    result.notes.append(REFIT_NOTE)


def _train_and_write(
    setup: JobSetup, run: RunContext, callbacks: Sequence[Callback], options: JobOptions
) -> Result:
    validator = Validator(setup, callbacks)
    if get_member_configs(run.config):
        validator = EnsembleValidator(setup, callbacks, options.member_runs)
    started_at = time.perf_counter()

    def write_files(training: TrainingResult, status: str) -> Result:
        seconds = time.perf_counter() - started_at
        result = _make_result(setup, run, training, options, status, seconds)
        samples = None
        if options.shared_directory:
            samples = SharedSamples(training.train_features, options.shared_directory)
        with files.open_staging_directory(result.folder) as staging:
            write_training_files(staging, training, setup)
            write_model_files(
                staging, training.model, setup, result, training.test_response, samples
            )
            result.add_files(replace_previous_run(result.folder, staging))
        return result

    with _record_warnings() as caught:
        try:
            training = validator.run()
        except KeyboardInterrupt:
            if partial := validator.get_partial_result():
                write_files(partial, "KILLED").write()
                run.has_result = True
            raise
        result = write_files(training, "FINISHED")
    _add_warnings(result, caught)
    if options.with_refit and needs_refit(result):
        refit_run(result, setup.splits)
    write_run_report(result, options.with_plots, with_estimate=options.with_refit)
    result.write()  # last, so that its presence shows that the other files are complete
    run.status = "FINISHED"
    run.has_result = True
    return result


def _make_result(
    setup: JobSetup,
    run: RunContext,
    training: TrainingResult,
    options: JobOptions,
    status: str,
    seconds: float,
) -> Result:
    splits = setup.splits
    history = training.recorder.history
    adapter = EstimatorAdapter(training.validation.estimator, splits.task)
    notes = list(splits.notes)
    if splits.carving_note and not run.config.folds:
        notes.append(splits.carving_note)
    if isinstance(training.model.preprocessor, BasePreprocessor):
        notes += training.model.preprocessor.get_notes()
    return Result(
        folder=run.output_directory,
        name=run.config.format_name(),
        status=status,
        run_id=run.run_id,
        overrides=run.config.overrides,
        task=splits.task,
        metric=history.metric.name,
        lower_is_better=history.metric.lower_is_better,
        best_step=int(history.best_row["step"]),
        metrics=_select_reproducible(history.best_row),
        final_metrics=_select_reproducible(history.rows[-1]),
        hashes=run.hashes,
        sizes={name: len(split) for name, split in _get_named_splits(splits).items()},
        seconds=round(seconds, 3),
        environment=options.environment,
        report=options.report,
        holdout_metrics=training.holdout_metrics,
        figures=adapter.get_summary_metrics(),
        refitted=training.is_refitted,
        members=training.member_weights,
        score_estimate=training.score_estimate,
        step_name=adapter.get_step_name(),
        finished_at=time.time(),
        converged=status == "FINISHED",
        notes=[*notes, *training.notes, *setup.task.make_notes(training.validation)],
        warnings=list(splits.warnings),
    )


def _get_named_splits(dataset: Splits) -> dict[str, Split]:
    named_splits = {"train": dataset.train, "val": dataset.val, "test": dataset.test}
    return {name: split for name, split in named_splits.items() if split is not None}


def _select_reproducible(row: StepMetrics) -> StepMetrics:
    return {name: value for name, value in row.items() if name not in ("step", FIT_TIME)}


@contextmanager
def _record_warnings() -> Iterator[list[warnings.WarningMessage]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        yield caught


def _add_warnings(result: Result, caught: list[warnings.WarningMessage]) -> None:
    messages = [" ".join(str(warning.message).split()) for warning in caught]
    result.warnings = list(dict.fromkeys([*result.warnings, *messages]))[:MAX_WARNINGS]
    if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
        result.converged = False
