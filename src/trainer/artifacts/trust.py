"""Which code a stored config or a saved model may name. Both may come from anyone."""

import dataclasses
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

from trainer.config.catalog import ConfigNode, list_config_directories, list_configured_targets
from trainer.config.job_config import JobConfig
from trainer.config.keys import METADATA_KEY
from trainer.utils.errors import TrainerError
from trainer.utils.imports import PACKAGES, SOURCE_ROOT

# A config file that names one of these packages does not extend trust to the rest of it.
_INFRASTRUCTURE_PACKAGES = {"trainer", "hydra", "hydra_plugins", "omegaconf", "mlflow"}
_LIBRARY_PACKAGES = {*PACKAGES, "sklearn", "numpy", "scipy", "pandas", "joblib"}
# Importing these runs a program or needs test dependencies.
_SCRIPT_MODULES = {"__main__", "setup", "conftest", "tests"}

_CONTAINER_TARGETS = {"builtins.dict", "builtins.list", "builtins.tuple"}
# Each returns the object that its argument names.
_LOOKUP_TARGETS = {
    f"hydra.utils.get_{kind}" for kind in ("class", "method", "static_method", "object")
}
_ENVIRONMENT_INTERPOLATION = re.compile(r"(\$\{oc\.decode:)?\$\{oc\.env:[^${}]*\}")

# Beyond skops' defaults. None of these accesses files or calls an argument that is not trusted.
_SAFE_NAMES = {
    "_loss.CyHalfMultinomialLoss",  # its module name in scikit-learn 1.7
    "builtins.object",
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "numpy.dtype",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
    "scipy.interpolate._bsplines.BSpline",
    "scipy.sparse._csc.csc_array",
    "scipy.sparse._csc.csc_matrix",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.utils.validation.check_array",
}
# These include classes that read and write files.
_UNSAFE_SKLEARN_SUBPACKAGES = {"_build_utils", "datasets", "externals", "utils"}
_SCORE_FUNCTION_MODULES = {
    "sklearn.feature_selection._mutual_info",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.metrics._classification",
    "sklearn.metrics._ranking",
    "sklearn.metrics._regression",
}


@dataclass(frozen=True)
class TrustPolicy:
    """Trusts `packages`, and what the config files of the working directory name."""

    packages: frozenset[str]

    @classmethod
    def from_setting(cls, trust: str | Iterable[str]) -> "TrustPolicy":
        """Combine the value of `trust` with the environment variable TRAINER_TRUST."""
        packages = [trust] if isinstance(trust, str) else list(trust)
        packages += os.environ.get("TRAINER_TRUST", "").split(",")
        return cls(frozenset(packages) - {""})

    @cached_property
    def _configured_targets(self) -> set[str]:
        excluded_packages = _INFRASTRUCTURE_PACKAGES | sys.stdlib_module_names
        targets = list_configured_targets(list_config_directories())
        return {target for target in targets if _get_package(target) not in excluded_packages}

    def check_config(self, config: JobConfig) -> None:
        """Raise `TrainerError` unless the job of a stored config may be run."""
        for key, value in _iter_entries(dataclasses.asdict(config) | {"overrides": []}):
            if not isinstance(value, str):
                continue
            if "${" in _ENVIRONMENT_INTERPOLATION.sub("", value):
                raise TrainerError(f"This run's config has an interpolation in {key}: {value}")
            if key == "memory":  # scikit-learn's cache directory
                raise TrainerError(
                    f"This run's config sets memory={value}, which would read and write pickle "
                    "files. Set it to null in config.yaml."
                )
        allowed_targets = self._configured_targets | _CONTAINER_TARGETS | _LOOKUP_TARGETS
        for target in list_targets(config):
            if target not in allowed_targets and _get_package(target) not in self.packages:
                raise TrainerError(
                    f"This run would call {target}, which no config file here names. "
                    f"If you trust it, add trust=[{_get_package(target)}]."
                )

    def check_model_names(self, names: Iterable[str]) -> None:
        """Raise `TrainerError` unless a saved model may use these classes and functions."""
        untrusted_names = [name for name in names if not self._is_trusted(name)]
        if untrusted_names:
            packages = ",".join(sorted(set(map(_get_package, untrusted_names))))
            raise TrainerError(
                f"This model needs {', '.join(untrusted_names)}, which is not trusted. If you "
                f"trust that code, add trust=[{packages}] or set TRAINER_TRUST={packages}."
            )

    def _is_trusted(self, name: str) -> bool:
        """Decide from the name what may be imported, and then check what it resolves to."""
        module_name, _, attribute = name.rpartition(".")
        package = _get_package(name)
        if name in _SAFE_NAMES:
            return True
        if _SCRIPT_MODULES & set(module_name.split(".")) or attribute.startswith("__"):
            return False
        if package in self.packages:
            return _find_definition(module_name, attribute) is not None
        if is_own_module(module_name):
            return find_own_class(module_name, attribute) is not None
        if module_name in _SCORE_FUNCTION_MODULES or module_name in self._list_user_modules():
            return _find_definition(module_name, attribute) is not None
        # Elsewhere only classes: an estimator can be made to call a function with any argument.
        if package == "sklearn":
            has_trusted_classes = not _UNSAFE_SKLEARN_SUBPACKAGES & set(module_name.split("."))
        else:
            configured_packages = set(map(_get_package, self._configured_targets))
            has_trusted_classes = package in configured_packages - _LIBRARY_PACKAGES
        return has_trusted_classes and isinstance(_find_definition(module_name, attribute), type)

    def _list_user_modules(self) -> set[str]:
        """Return the modules of configured targets that are files in the working directory."""
        module_names = {target.rpartition(".")[0] for target in self._configured_targets}
        return {name for name in module_names if Path(name.replace(".", "/") + ".py").is_file()}


def list_targets(config: JobConfig) -> list[str]:
    """Return every Python name that the job would call, at any depth of its config."""
    targets: list[object] = []
    for _, node in _iter_entries(dataclasses.asdict(config)):
        if isinstance(node, dict):
            targets += _list_node_targets(node)
    return sorted({str(target) for target in targets if target is not None})


def _list_node_targets(node: ConfigNode) -> list[object]:
    targets = [node.get("_target_"), *node.get(METADATA_KEY, {}).get("targets", {}).values()]
    if _LOOKUP_TARGETS & set(map(str, targets)):
        arguments = [node.get("path"), *node.get("_args_", [])]
        targets += arguments
        if not any(arguments):  # as a partial, it would look up whatever it is given later
            targets.append("hydra.utils")
    return targets


def _iter_entries(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yield `value` and every value nested in it, each with the nearest enclosing key."""
    yield key, value
    if isinstance(value, dict):
        for nested_key, item in value.items():
            yield from _iter_entries(item, str(nested_key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iter_entries(item, key)


@cache
def is_own_module(module_name: str) -> bool:
    """Return whether `module_name` is a source file of trainer's `models` package."""
    parts = module_name.split(".")
    is_in_package = parts[0] == "models" and all(part.isidentifier() for part in parts)
    return is_in_package and SOURCE_ROOT.joinpath(*parts).with_suffix(".py").is_file()


def find_own_class(module_name: str, class_name: str) -> type | None:
    """Return the estimator class or dataclass of `models` with this path, if there is one."""
    from sklearn.base import BaseEstimator

    if not is_own_module(module_name):
        return None
    cls = _find_definition(module_name, class_name)
    if isinstance(cls, type) and (issubclass(cls, BaseEstimator) or dataclasses.is_dataclass(cls)):
        return cls
    return None


def _find_definition(module_name: str, name: str) -> object:
    """Return the class or function that the module defines; None if it only imports `name`."""
    try:
        module = import_module(module_name)
    except ImportError:
        raise TrainerError(
            f"This model needs the module {module_name}, which cannot be imported."
        ) from None
    definition = vars(module).get(name)
    if callable(definition) and getattr(definition, "__module__", None) == module_name:
        return definition
    return None


def _get_package(name: str) -> str:
    return name.partition(".")[0]
