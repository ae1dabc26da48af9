"""sweep.json: the arguments of a sweep and the outcome of its jobs."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from trainer.artifacts import files
from trainer.artifacts.migrations import FORMAT, check_format, migrate_manifest
from trainer.artifacts.result import WINNERS_DIRECTORY, Result
from trainer.config.catalog import ConfigNode
from trainer.utils.errors import TrainerError

MANIFEST_FILE = "sweep.json"


@dataclass(frozen=True)
class JobFailure:
    """A job that did not finish, and its error message."""

    label: str
    error: str

    def __str__(self) -> str:
        return f"{self.label}: {self.error}"


@dataclass
class SweepManifest:
    """The content of sweep.json in `directory`."""

    directory: Path
    overrides: list[str]
    keys: list[str]  # the config keys in which the jobs differ
    report: ConfigNode
    run_id: str | None = None
    jobs: list[str] = field(default_factory=list)  # directories of the finished jobs, in order
    failures: list[JobFailure] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # the other entries that the sweep wrote
    winner_files: list[str] = field(default_factory=list)  # the paths that it wrote in winners/
    format: int = FORMAT

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read and validate the manifest of a sweep directory."""
        path = directory / MANIFEST_FILE
        stored = files.read_json(path)
        try:
            check_format(stored["format"], path)
            stored = migrate_manifest(stored)
            stored["failures"] = [JobFailure(**failure) for failure in stored["failures"]]
            manifest = cls(directory, **stored)
            files.check_entries(directory, manifest.files, path)
            for job in manifest.jobs:  # hydra.sweep.subdir may have several levels
                files.check_inside(directory / job, directory, path)
            for winner_file in manifest.winner_files:
                if not Path(winner_file).is_relative_to(WINNERS_DIRECTORY):
                    raise TrainerError(f"{path}: {winner_file} is not in {WINNERS_DIRECTORY}/.")
        except (AttributeError, KeyError, TypeError):
            raise TrainerError(f"{path} is damaged: it is not a sweep manifest.") from None
        return manifest

    @classmethod
    def find(cls, directory: Path) -> Self | None:
        """Return the manifest of `directory`, or None if it is missing or invalid."""
        with suppress(OSError, TrainerError):
            return cls.read(directory)
        return None

    def record_files(self, staging: Path) -> None:
        """Set `files` and `winner_files` to the content of the staging directory."""
        self.files = sorted(path.name for path in staging.iterdir())
        paths = staging.glob(f"{WINNERS_DIRECTORY}/*/*")
        self.winner_files = sorted(path.relative_to(staging).as_posix() for path in paths)

    def write(self) -> None:
        """Write sweep.json atomically."""
        stored = asdict(self)
        del stored["directory"]
        files.write_atomically(self.directory / MANIFEST_FILE, files.format_json(stored))

    def read_results(self) -> list[Result]:
        """Read the result of each finished job."""
        return [Result.read(self.directory / job) for job in self.jobs]
