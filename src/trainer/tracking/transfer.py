"""Transfer of artifacts. Files in a local artifact store are hard links to those of the run."""

from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import unquote, urlparse

from trainer.artifacts import files
from trainer.artifacts.links import link_files
from trainer.utils.errors import TrainerError

# Uploads a file into the artifact subdirectory given, or into the root for None.
FileUploader = Callable[[str, str | None], None]


class SourceReplacedError(TrainerError):
    """The directory to upload now holds the files of another run."""


def check_directory_owner(index_path: Path, run_id: str) -> None:
    """Raise SourceReplacedError unless `index_path` (result.json, sweep.json) has `run_id`."""
    if files.read_json(index_path)["run_id"] != run_id:
        raise SourceReplacedError(f"{index_path} no longer belongs to run {run_id}")


def get_local_path(artifact_uri: str) -> Path | None:
    """Return the directory that `artifact_uri` names, or None if the URI is remote."""
    parsed_uri = urlparse(artifact_uri)
    if parsed_uri.scheme == "file":
        return Path(unquote(parsed_uri.path))
    if not parsed_uri.scheme:
        return Path(unquote(artifact_uri))
    return None


def upload_files(
    directory: Path, names: Iterable[str], artifact_uri: str, upload_file: FileUploader
) -> None:
    """Store the entries `names` of `directory` under `artifact_uri`."""
    if local_path := get_local_path(artifact_uri):
        link_files(directory, names, local_path)
        return
    # Smallest first, so that a server's size limit rejects only the files that exceed it.
    for path in sorted(_list_files(directory, names), key=lambda path: path.stat().st_size):
        subdirectory = "/".join(path.relative_to(directory).parent.parts)
        upload_file(str(path), subdirectory or None)


def _list_files(directory: Path, names: Iterable[str]) -> list[Path]:
    entries = [directory / name for name in names]
    nested_paths = [path for entry in entries for path in entry.rglob("*")]
    return [path for path in (*entries, *nested_paths) if not path.is_dir()]
