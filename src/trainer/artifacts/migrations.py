"""The storage format's version, and the conversion of older formats when they are read.

Format 1 was written by trainer 0.1.0. To rename a stored class or attribute, or to add an
attribute, add an entry to a table below. The tables apply to model.json and to skops archives.
"""

from pathlib import Path
from typing import TypeVar

from trainer.artifacts.files import JsonValue
from trainer.utils.errors import TrainerError

T = TypeVar("T")

FORMAT = 2

CLASS_RENAMES = {"models.encoding.Encoding": "models.features.encoding.Encoding"}
# The keys of the next two tables are current class paths, and also apply to subclasses.
ATTRIBUTE_RENAMES = {
    "models.features.encoding.Encoding": {
        "fills": "fill_values",
        "dates": "date_columns",
        "cased": "case_sensitive_columns",
        "filled": "imputed_columns",
        "pooled": "truncated_columns",
        "left_out": "dropped_columns",
    },
    "models.preprocessing.Preprocessor": {
        "divisor_": "scale_",
        "axes_": "components_",
        "explained_": "explained_variance_fraction_",
    },
}
# The value that gives the behavior of format 1, which need not be the parameter's default.
ATTRIBUTE_DEFAULTS: dict[str, dict[str, object]] = {
    "models.features.encoding.Encoding": {"verbatim_values": {}, "is_sparse": False},
    "models.preprocessing.Preprocessor": {"categorical_columns": (), "allow_sparse": False},
    "models.perceptron.Perceptron": {"shuffle": False, "random_state": 0},
    "models.kernel_perceptron.KernelPerceptron": {"shuffle": False, "random_state": 0},
    "models.multiclass_svm.MulticlassSVM": {"fit_intercept": False},
}
VALIDATION_ARRAY_RENAMES = {"truth": "y_true", "predicted": "y_pred", "score": "y_score"}


def list_class_paths(instance: object) -> list[str]:
    """Return the dotted paths of the class of `instance` and of its base classes."""
    return [f"{cls.__module__}.{cls.__name__}" for cls in type(instance).__mro__]


def check_format(version: int, path: Path) -> None:
    """Raise `TrainerError` if the file at `path` has a newer format than `FORMAT`."""
    if version > FORMAT:
        raise TrainerError(
            f"{path} has format {version}, and this version reads formats up to {FORMAT}. "
            "Upgrade trainer."
        )


def migrate_class_path(module_name: str, class_name: str) -> tuple[str, str]:
    """Return the current module and name of a class that format 1 stored."""
    new_path = CLASS_RENAMES.get(f"{module_name}.{class_name}")
    if new_path is None:
        return module_name, class_name
    module_name, _, class_name = new_path.rpartition(".")
    return module_name, class_name


def migrate_attributes(instance: object) -> None:
    """Rename and complete, in place, the attributes of an object loaded from format 1."""
    for class_path in list_class_paths(instance):
        for old_name, new_name in ATTRIBUTE_RENAMES.get(class_path, {}).items():
            if old_name in vars(instance):
                vars(instance)[new_name] = vars(instance).pop(old_name)
        for name, value in ATTRIBUTE_DEFAULTS.get(class_path, {}).items():
            vars(instance).setdefault(name, value)


def migrate_manifest(stored: JsonValue) -> JsonValue:
    """Return the content of sweep.json in the current format."""
    if stored["format"] == FORMAT:
        return stored
    failures = []
    for message in stored["failures"]:
        label, _, error = message.partition(": ")
        failures.append({"label": label, "error": error})
    return {**stored, "failures": failures, "format": FORMAT}


def migrate_validation_arrays(arrays: dict[str, T]) -> dict[str, T]:
    """Return the arrays of evidence.npz, which has no version number, under their current keys."""
    if "truth" not in arrays:
        return arrays
    arrays = {VALIDATION_ARRAY_RENAMES.get(key, key): array for key, array in arrays.items()}
    if "classes" in arrays:
        arrays["class_names"] = arrays["classes"]
    return arrays
