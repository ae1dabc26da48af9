"""The state that all jobs of one command share."""

import os
import secrets
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, cast

from omegaconf import OmegaConf

from trainer.artifacts.provenance import get_git_commit, get_package_versions
from trainer.config.catalog import ConfigNode
from trainer.config.job_config import get_override_key
from trainer.config.plan import LaunchPlan
from trainer.tracking.client import Tracker, TrackingSettings, open_tracker
from trainer.tracking.messages import GetExperimentName, MarkDeadRuns
from trainer.tracking.uri import get_tracking_uri

MAX_JOBS_WITH_PLOTS = 12  # under pictures=auto


def get_process_identity() -> tuple[str, int]:
    """Return the host name and the process id."""
    return socket.gethostname(), os.getpid()


def resolve_experiment(plan: LaunchPlan, tracker: Tracker, run_id: str | None = None) -> str:
    """Return the experiment of `run_id`, the command line, MLFLOW_EXPERIMENT_ID or the config."""
    experiment_id = None
    if "mlflow_experiment" not in map(get_override_key, plan.overrides):
        experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID")
    if run_id or experiment_id:
        return tracker.call(GetExperimentName(experiment_id, run_id))
    return str(plan.config.mlflow_experiment)


@dataclass
class LaunchContext:
    """Launchers pickle this object, so `uri` has no credentials: workers inherit the variable."""

    uri: str
    experiment: str
    pictures: bool
    report: ConfigNode
    environment: dict[str, str] = field(default_factory=dict)
    parent_run_id: str | None = None
    existing_run_id: str | None = None
    swept_keys: list[str] = field(default_factory=list)
    id: str = field(default_factory=secrets.token_hex)
    working_directory: Path = field(default_factory=Path.cwd)
    process: tuple[str, int] = field(default_factory=get_process_identity)

    @classmethod
    def start(cls, plan: LaunchPlan) -> Self:
        """Create the context, and start the MLflow worker, which loads while this process does."""
        uri = get_tracking_uri(Path.cwd())
        tracker = open_tracker(uri, Path.cwd())
        # As in `mlflow.start_run`, the variable applies to one run only.
        existing_run_id = os.environ.pop("MLFLOW_RUN_ID", None) or None
        experiment = resolve_experiment(plan, tracker, existing_run_id)
        tracker.send(MarkDeadRuns(experiment), is_durable=False)

        pictures = plan.config.pictures
        if pictures == "auto":
            pictures = plan.job_count <= MAX_JOBS_WITH_PLOTS
        environment = dict(get_package_versions())
        if commit := get_git_commit():
            environment["git_commit"] = commit
        return cls(
            uri=uri,
            experiment=experiment,
            pictures=pictures,
            report=cast(ConfigNode, OmegaConf.to_container(plan.config.report, resolve=True)),
            environment=environment,
            existing_run_id=existing_run_id,
            swept_keys=plan.swept,
        )

    @property
    def tracking(self) -> TrackingSettings:
        """The settings with which a job or sweep is logged."""
        return TrackingSettings(
            uri=self.uri,
            experiment=self.experiment,
            environment=self.environment,
            parent_run_id=self.parent_run_id,
            existing_run_id=self.existing_run_id,
            swept_keys=self.swept_keys,
            launch_id=self.id,
            working_directory=self.working_directory,
        )

    @property
    def is_main_process(self) -> bool:
        """Whether this is the process that the user started."""
        return self.process == get_process_identity()
