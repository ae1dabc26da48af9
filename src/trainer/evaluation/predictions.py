"""What a model predicted for a set of labeled samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np

from models.base import Array


@dataclass(frozen=True)
class ModelOutput:
    """The response of one estimator to a set of samples."""

    # Indices into `classes`, regression targets, or one array of boxes per image.
    y_pred: Array | Sequence[Array]
    y_score: Array | None = None
    y_proba: Array | None = None
    classes: Array | None = None


@dataclass(frozen=True)
class BasePredictions:
    """Named arrays that can be stored in evidence.npz and pooled over folds."""

    # Fields that describe the problem. The others are concatenated when folds are pooled.
    shared_fields: ClassVar[tuple[str, ...]] = ()

    def __len__(self) -> int:
        """Return the number of samples."""
        raise NotImplementedError

    def get_groups(self) -> Array | None:
        """Return an id per sample, equal for samples that must be resampled together."""
        return None

    def to_arrays(self) -> dict[str, Array]:
        """Return the fields that are set."""
        return {name: np.asarray(value) for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Build from those of `arrays` that are fields."""
        return cls(
            **{field.name: arrays[field.name] for field in fields(cls) if field.name in arrays}
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Pool the predictions of several folds. A field is kept only if every fold has it."""
        pooled = {}
        for name in vars(parts[0]).keys() - set(cls.shared_fields):
            values = [vars(part)[name] for part in parts]
            is_complete = all(value is not None for value in values)
            pooled[name] = np.concatenate(values) if is_complete else None
        return replace(parts[0], **pooled)


@dataclass(frozen=True)
class Predictions(BasePredictions):
    """Targets and predictions of a classifier or regressor.

    Attributes
    ----------
    y_true, y_pred : ndarray
        Indices into `classes`, or targets of shape (n_samples, n_targets).
    y_score : ndarray of shape (n_samples,) or (n_samples, n_classes), or None
        Decision scores. A binary score increases with the second class.
    y_proba : ndarray of shape (n_samples, n_classes), or None
        Class probabilities.
    row_indices : ndarray of shape (n_samples,), or None
        The index of each sample among the rows of its file.
    groups : ndarray of shape (n_samples,), or None
        Equal for samples that are not independent.
    classes : ndarray of shape (n_classes,), or None
        The sorted class labels.
    positive_index : int
        The index of the positive class of binary metrics.
    """

    shared_fields: ClassVar[tuple[str, ...]] = ("classes", "positive_index")

    y_true: Array
    y_pred: Array
    y_score: Array | None = None
    y_proba: Array | None = None
    row_indices: Array | None = None
    groups: Array | None = None
    classes: Array | None = None
    positive_index: int = 1

    def __len__(self) -> int:
        return len(self.y_true)

    @property
    def class_count(self) -> int:
        """The number of classes, which is 0 in regression."""
        return 0 if self.classes is None else len(self.classes)

    def get_groups(self) -> Array | None:
        return self.groups

    def take(self, indices: Array) -> Self:
        """Return the predictions of the samples at `indices`."""
        selected = {
            name: value[indices]
            for name, value in vars(self).items()
            if value is not None and name not in self.shared_fields
        }
        return replace(self, **selected)
