"""Isolate the packages `data` and `models` from user modules of the same names."""

import importlib.util
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

SOURCE_ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("data", "models")

# The project's modules, while user modules have their names in sys.modules.
_inactive_modules: dict[str, ModuleType] = {}


@contextmanager
def isolate_project_packages() -> Iterator[None]:
    """Bind `data` and `models` to the project's packages, and search the working directory.

    A user's `models/forest.py` remains importable as `models.forest`. On exit, the user's modules
    named `data` and `models` are restored.
    """
    working_directory = Path.cwd()
    if str(working_directory) not in sys.path:
        sys.path.append(str(working_directory))
    shadowed_packages = [name for name in PACKAGES if not _is_project_package(name)]
    user_modules = _unload_modules(shadowed_packages)
    sys.modules.update(_select_modules(_inactive_modules, shadowed_packages))
    for name in PACKAGES:
        package = sys.modules.get(name) or _import_project_package(name)
        user_directory = working_directory / name
        if user_directory.is_dir() and str(user_directory) not in package.__path__:
            package.__path__.append(str(user_directory))
    try:
        yield
    finally:
        _inactive_modules.update(_unload_modules(shadowed_packages))
        sys.modules.update(user_modules)


def _is_project_package(name: str) -> bool:
    """Return whether `import name` gives the project's package."""
    if name in sys.modules:
        origin = vars(sys.modules[name]).get("__file__")
    else:
        spec = importlib.util.find_spec(name)
        origin = spec.origin if spec else None
    return origin is not None and Path(origin).resolve().parent == SOURCE_ROOT / name


def _select_modules(
    modules: Mapping[str, ModuleType], packages: Sequence[str]
) -> dict[str, ModuleType]:
    if not packages:
        return {}
    return {name: modules[name] for name in list(modules) if name.partition(".")[0] in packages}


def _unload_modules(packages: Sequence[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in _select_modules(sys.modules, packages)}


def _import_project_package(name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, SOURCE_ROOT / name / "__init__.py")
    assert spec is not None and spec.loader is not None
    package = importlib.util.module_from_spec(spec)
    sys.modules[name] = package
    spec.loader.exec_module(package)
    return package
