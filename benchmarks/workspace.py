"""Running whole commands in a temporary working directory."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import inputs
from benchmarks.memory import measure_peak_memory
from trainer.tracking.client import OFFLINE_ENVIRONMENT

MEMORY_POLL_SECONDS = 0.5  # rare enough not to slow the command


@dataclass(frozen=True)
class CommandMeasurement:
    """One run of a trainer command."""

    output_directory: Path
    seconds: float
    peak_bytes: int


class Workspace:
    """A working directory, whose MLflow store the commands share."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(dir=inputs.get_temporary_directory().name))

    def run_python(self, *arguments: str) -> str:
        """Return the standard output. If the command fails, exit with its error output."""
        environment = {**os.environ, **OFFLINE_ENVIRONMENT}
        environment.pop("MLFLOW_TRACKING_URI", None)
        command = [sys.executable, *arguments]
        process = subprocess.run(
            command, cwd=self.directory, env=environment, capture_output=True, text=True
        )
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{process.stderr}")
        return process.stdout

    def run_hydra(self, *arguments: str) -> Path:
        """Run a Hydra application, and return its new output directory."""
        output_directory = tempfile.mkdtemp(dir=self.directory)
        overrides = [f"hydra.{mode}.dir={output_directory}" for mode in ("run", "sweep")]
        self.run_python(*arguments, *overrides)
        return Path(output_directory)

    def run_trainer(self, *arguments: str) -> Path:
        """Return the output directory."""
        return self.run_hydra("-m", "trainer", *arguments)

    def measure_trainer(self, *arguments: str) -> CommandMeasurement:
        """Run trainer once, and measure its wall time and the memory of all its processes."""
        with measure_peak_memory(MEMORY_POLL_SECONDS) as peak:
            started_at = time.perf_counter()
            output_directory = self.run_trainer(*arguments)
            seconds = time.perf_counter() - started_at
        return CommandMeasurement(output_directory, seconds, peak.bytes or 0)
