"""What a worker is sent for one job."""

import pickle
import sys
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

import cloudpickle
from hydra.core.utils import env_override

from trainer.artifacts import files
from trainer.artifacts.result import Result
from trainer.config.job_config import JobConfig
from trainer.job import JobOptions, compute_job_hashes, run_job
from trainer.sweep import worker
from trainer.sweep.worker import JobResponse
from trainer.training.build import load_splits
from trainer.training.callbacks import Callback
from trainer.utils.imports import isolate_project_packages


@dataclass
class JobRequest:
    """A job as a picklable function of the callback that reaches the supervisor."""

    config: JobConfig
    output_directory: Path
    options: JobOptions
    working_directory: Path
    resume: bool = False
    environment_variables: dict[str, str] = field(default_factory=dict)
    main_definitions: dict[str, bytes] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if worker.USE_FORK:
            return
        for value in self.config.get_params().values():  # a new process has its own `__main__`
            if isinstance(value, str) and value.startswith("__main__."):
                name = value.split(".")[1]
                if name in vars(sys.modules["__main__"]):
                    definition = vars(sys.modules["__main__"])[name]
                    self.main_definitions[name] = cloudpickle.dumps(definition)

    def __call__(self, callback: Callback) -> JobResponse:
        with (
            chdir(self.working_directory),
            isolate_project_packages(),
            env_override(self.environment_variables),
        ):
            for name, definition in self.main_definitions.items():
                setattr(sys.modules["__main__"], name, pickle.loads(definition))
            dataset = load_splits(self.config, self.options.launch_id)
            files.remove_staging_directories(self.output_directory)
            if self.resume:
                hashes = compute_job_hashes(self.config, dataset, self.options.launch_id)
                if result := _find_reusable_result(self.output_directory, hashes):
                    return JobResponse(result, is_reused=True)
            return JobResponse(
                run_job(self.config, dataset, self.output_directory, [callback], self.options)
            )


def _find_reusable_result(directory: Path, hashes: dict[str, str]) -> Result | None:
    try:
        result = Result.read(directory)
    except (OSError, ValueError):
        return None
    has_all_files = all((directory / name).exists() for name in result.files)
    if result.status == "FINISHED" and result.hashes == hashes and has_all_files:
        return result
    return None
