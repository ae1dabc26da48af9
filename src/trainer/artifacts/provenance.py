"""The code and package versions that a run used."""

import hashlib
import importlib.util
import json
import platform
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from importlib import metadata
from pathlib import Path

from trainer.artifacts.trust import list_targets
from trainer.config.job_config import JobConfig
from trainer.utils.imports import PACKAGES, SOURCE_ROOT

DISTRIBUTION = "margin-trainer"
_NUMERICAL_PACKAGES = ("numpy", "scipy", "numba", "scikit-learn", "scikit-image", "cvxpy")
_RECORDED_PACKAGES = (DISTRIBUTION, *_NUMERICAL_PACKAGES, "hydra-core", "mlflow")


@lru_cache(maxsize=1)
def get_package_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed packages that affect results."""
    versions = {"python": platform.python_version()}
    for package in _RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def get_git_commit() -> str | None:
    """Return the commit of the working directory, or else that of trainer."""
    directories = [Path.cwd()]
    if SOURCE_ROOT.name == "src":
        directories.append(SOURCE_ROOT)
    command = ["git", "rev-parse", "--verify", "HEAD"]
    for directory in directories:
        with suppress(OSError, subprocess.CalledProcessError):
            output = subprocess.check_output(command, cwd=directory, stderr=subprocess.DEVNULL)
            return output.decode().strip()
    with suppress(metadata.PackageNotFoundError):
        origin = metadata.distribution(DISTRIBUTION).read_text("direct_url.json")
        return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
    return None


def compute_code_hash(config: JobConfig, launch_id: str) -> str:
    """Hash trainer's source, the source of the job's targets, and the numerical packages."""
    return _hash_sources(tuple(list_targets(config)), launch_id)


@lru_cache(maxsize=32)
def _hash_sources(targets: tuple[str, ...], launch_id: str) -> str:
    versions = [get_package_versions().get(package) for package in _NUMERICAL_PACKAGES]
    digest = hashlib.sha256(repr(versions).encode())
    project_paths = {
        path for package in ("trainer", *PACKAGES) for path in (SOURCE_ROOT / package).rglob("*.py")
    }
    target_paths = {path for target in targets for path in _find_source_files(target)}
    for path in (*sorted(project_paths), *sorted(target_paths - project_paths)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _find_source_files(target: str) -> Iterable[Path]:
    """Return the module of `target` and, unless it is installed, the modules in its directory."""
    with suppress(ImportError, ValueError, AttributeError):
        spec = importlib.util.find_spec(target.rpartition(".")[0])
        if spec and spec.origin and Path(spec.origin).is_file():
            source = Path(spec.origin)
            if {"site-packages", "dist-packages"} & set(source.parts):
                return [source]
            return source.resolve().parent.glob("*.py")
    return []
