"""result.json, and the names of the files in a run directory."""

import shlex
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from trainer.artifacts import files
from trainer.artifacts.migrations import FORMAT, check_format, migrate_validation_arrays
from trainer.artifacts.result_html import format_result_html
from trainer.config.catalog import ConfigNode
from trainer.config.job_config import JobConfig
from trainer.utils.errors import TrainerError
from trainer.utils.imports import isolate_project_packages
from trainer.utils.types import StepMetrics

if TYPE_CHECKING:
    import pandas as pd

    from models.base import Array
    from trainer.training.trained_model import TrainedModel

RESULT_FILE = "result.json"
CONFIG_FILE = "config.yaml"
HISTORY_FILE = "history.csv"
VALIDATION_FILE = "evidence.npz"
REPORT_FILE = "report.html"
LEADERBOARD_FILE = "leaderboard.csv"
WINNERS_DIRECTORY = "winners"
MODEL_DIRECTORY = "model"
# The files of MODEL_DIRECTORY.
MODEL_FILE = "model.json"
ARRAYS_FILE = "arrays.npz"
SAMPLES_FILE = "samples.npz"  # only in some kernel models of a sweep
MLMODEL_FILE = "MLmodel"
# In the working directory: the data that `trainer.run` was given in memory.
INPUTS_DIRECTORY = Path("outputs", "inputs")


@dataclass
class Result:
    """The outcome of a run, as stored in its result.json.

    The result of a sweep is that of its best job. `result["name"]` is the same as `result.name`.

    Attributes
    ----------
    folder : Path
        The run directory, or the sweep directory.
    name : str
        The model, its overridden keys and the data set.
    status : {"FINISHED", "KILLED"}
        Whether training ended normally or was interrupted.
    run_id, sweep_run_id : str or None
        The MLflow run ids of the job and of its sweep.
    overrides : list of str
        The arguments that reproduce the job.
    task : {"classification", "regression", "detection"}
        The learning problem.
    metric : str
        The name of the metric that selects steps and jobs.
    lower_is_better : bool
        The direction of `metric`.
    best_step : int
        The step whose model was saved.
    metrics, final_metrics : dict of str to float
        The metrics at the best step and at the last step.
    test_metrics : dict of str to float
        The metrics on the test set, if it has labels.
    holdout_metrics : dict of str to float
        The metrics on a validation set that cross-validation did not use.
    figures : dict of str to float
        The summary metrics that the estimator's `figures()` returned.
    score_estimate : dict of str to float, or None
        `score`, `low` and `high`: the expected score on new data, corrected for selection.
    members : dict of str to float
        For an ensemble, the weight of each member, by name.
    step_name : str
        What one step is, such as "epoch".
    finished_at : float or None
        When training ended, in seconds since the Unix epoch. None for a run of version 0.1.0.
    hashes : dict of str to str
        Hashes of the config, the code, the data, each split and the scored samples.
    sizes : dict of str to int
        The number of samples in each split.
    seconds : float
        The duration of training.
    environment : dict of str to str
        The versions of Python and of packages.
    converged, refitted : bool
        Whether the solver converged, and whether the model was refitted on all labeled data.
    notes, warnings : list of str
        The messages of the run summary.
    predictions : str or None
        The name of the main prediction file.
    prediction_files, files : list of str
        The names of all prediction files, and of all entries that the job wrote.
    pictures : dict of str to str
        The caption of each plot, by file name.
    report : dict
        The `report` section of the config.
    job : str or None
        For a sweep, the directory of the best job, relative to `folder`.
    failures : list of str
        For a sweep, "label: error" for each job that did not finish.
    format : int
        The version of the storage format in which the job was written.
    """

    folder: Path
    name: str
    status: str
    run_id: str | None
    overrides: list[str]
    task: str
    metric: str
    lower_is_better: bool
    best_step: int
    metrics: StepMetrics
    final_metrics: StepMetrics
    hashes: dict[str, str]
    sizes: dict[str, int]
    seconds: float
    environment: dict[str, str]
    predictions: str | None = None
    test_metrics: StepMetrics = field(default_factory=dict)
    holdout_metrics: StepMetrics = field(default_factory=dict)
    figures: StepMetrics = field(default_factory=dict)
    score_estimate: dict[str, float] | None = None
    members: dict[str, float] = field(default_factory=dict)
    step_name: str = "step"
    finished_at: float | None = None
    converged: bool = True
    refitted: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    prediction_files: list[str] = field(default_factory=list)
    pictures: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    report: ConfigNode = field(default_factory=dict)
    job: str | None = None
    sweep_run_id: str | None = None
    failures: list[str] = field(default_factory=list)
    format: int = FORMAT

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read result.json, and check that the paths in it stay inside the run directory."""
        path = directory / RESULT_FILE
        stored = files.read_json(path)
        try:
            check_format(stored["format"], path)
            field_names = {entry.name for entry in fields(cls)} - {"folder"}
            result = cls(directory, **{key: stored[key] for key in stored.keys() & field_names})
            result._check_paths()
        except (KeyError, TypeError):
            raise TrainerError(f"{path} is damaged: it does not hold a run's result.") from None
        return result

    def _check_paths(self) -> None:
        source = self.folder / RESULT_FILE
        if self.job is not None:
            files.check_inside(self.job_directory, self._find_sweep_directory(), source)
        names = [CONFIG_FILE, HISTORY_FILE, VALIDATION_FILE, MODEL_DIRECTORY]
        names += [*self.files, *self.prediction_files, *self.pictures]
        if self.predictions is not None:
            names.append(self.predictions)
        for directory in {self.folder, self.job_directory}:
            files.check_entries(directory, names, source)

    def _find_sweep_directory(self) -> Path:
        """Return `folder`, or for one of several winners the directory that holds winners/."""
        directory = self.folder.resolve()
        is_nested = directory.parent.name == WINNERS_DIRECTORY
        if is_nested and (directory.parents[1] / LEADERBOARD_FILE).exists():
            return directory.parents[1]
        return directory

    def write(self) -> None:
        """Write result.json atomically."""
        stored = asdict(self)
        del stored["folder"]
        files.write_atomically(self.folder / RESULT_FILE, files.format_json(stored))

    def __getitem__(self, key: str) -> object:
        return vars(self)[key]

    def __repr__(self) -> str:
        return f"<{self.name}: {self.metric} {self.score:.6g}, in {self.folder}>"

    def _repr_html_(self) -> str:
        fields = {
            **self.metrics,
            **{f"test_{name}": value for name, value in self.test_metrics.items()},
            "best_step": self.best_step,
            "folder": self.folder,
            "run_id": self.run_id,
            "notes": self.notes,
            "warnings": self.warnings,
            "failures": self.failures,
        }
        title = f"{self.name}: {self.metric} {self.score:.6g}"
        return format_result_html(title, fields, self.leaderboard)

    @property
    def score(self) -> float:
        """The value of `metric` at the best step."""
        return self.metrics[self.metric]

    @property
    def job_directory(self) -> Path:
        """The directory with the job's files. It differs from `folder` for a sweep."""
        return self.folder / (self.job or "")

    @property
    def command(self) -> str:
        """The shell command that reproduces the job."""
        return format_command(self.overrides)

    @cached_property
    def config(self) -> JobConfig:
        """The job's settings, from config.yaml."""
        return JobConfig.read(self.job_directory / CONFIG_FILE)

    @cached_property
    def history(self) -> list[StepMetrics]:
        """The metrics of each step, from history.csv."""
        path = self.job_directory / HISTORY_FILE
        try:
            header, *rows = files.read_csv(path)
            return [
                {name: float(cell) for name, cell in zip(header, row, strict=True) if cell}
                for row in rows
            ]
        except ValueError as error:
            raise TrainerError(f"{path} is damaged: {error}.") from None

    @property
    def leaderboard(self) -> "pd.DataFrame | None":
        """The rows of leaderboard.csv that this result won, best first. None for a single run."""
        import pandas as pd

        sweep_directory = self._find_sweep_directory()
        if self.job is None or not (sweep_directory / LEADERBOARD_FILE).is_file():
            return None
        rows = pd.read_csv(
            sweep_directory / LEADERBOARD_FILE,
            dtype=dict.fromkeys(("dataset", "model", "job"), str),
            keep_default_na=False,
            na_values=[""],
        )
        if sweep_directory != self.folder.resolve():
            rows = rows[rows["dataset"] == self.folder.name].reset_index(drop=True)
        return rows

    @property
    def validation_arrays(self) -> dict[str, "Array"]:
        """The validation predictions and plot data, from evidence.npz."""
        with isolate_project_packages():
            from trainer.artifacts.serialization import read_arrays

        return migrate_validation_arrays(read_arrays(self.job_directory / VALIDATION_FILE))

    @property
    def model(self) -> "TrainedModel":
        """The saved model, loaded on each access."""
        with isolate_project_packages():
            from trainer.artifacts.serialization import load_model

            return load_model(self.job_directory / MODEL_DIRECTORY)

    def add_files(self, names: list[str]) -> None:
        """Record that the job wrote the entries `names`."""
        self.files = sorted({*self.files, *names})


def format_command(arguments: list[str]) -> str:
    """Return the shell command that runs trainer with `arguments`."""
    return shlex.join(["python", "-m", "trainer", *arguments])


def format_history(history: list[StepMetrics]) -> str:
    """Return the content of history.csv."""
    columns = list(dict.fromkeys(name for row in history for name in row))
    return files.format_csv([columns, *([row.get(name) for name in columns] for row in history)])
