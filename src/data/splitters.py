"""Hold-out and cross-validation splitters, whose folds are the same on every machine."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from data.inference.duplicates import find_duplicate_groups
from data.schema import Samples, Targets
from data.splits import DataError, Fold, Split, Splits, Splitter, count_samples

# StratifiedGroupKFold loops over the groups in Python, and many groups balance classes anyway.
MAX_STRATIFIED_GROUPS = 2000


@dataclass(frozen=True)
class RandomHoldout:
    """One fold that validates on whole groups with `val_fraction` of the rows.

    With `stratify`, each class contributes its share, but never all of its groups.
    """

    val_fraction: float = 0.2
    seed: int = 0
    stratify: bool = False

    def split(self, X: Samples, y: Targets = None, groups: Targets = None) -> Iterator[Fold]:
        representatives = _find_representatives(X, groups)
        order = np.random.RandomState(self.seed).permutation(len(representatives))
        order = order[representatives[order] == order]
        candidates = _interleave_classes(order, y) if self.stratify else order[1:]
        row_count = len(representatives)
        val_count = max(1, round(self.val_fraction * row_count))
        if len(order) == row_count:
            yield _make_fold(representatives, candidates[:val_count])
            return
        strata = np.unique(y, return_inverse=True)[1] if self.stratify else np.zeros(row_count, int)
        sizes = np.bincount(representatives, minlength=row_count)
        quotas = np.round(self.val_fraction * np.bincount(strata[order], sizes[order]))
        yield _make_fold(representatives, _fill_quotas(candidates, sizes, strata, quotas))


@dataclass(frozen=True)
class ImageHoldout:
    """One fold that validates on `val_fraction` of the images with boxes and of those without."""

    val_fraction: float = 0.2
    seed: int = 0

    def split(self, X: Samples, y: Targets = None, groups: Targets = None) -> Iterator[Fold]:
        if not 0 < self.val_fraction < 1:
            raise DataError(
                f"dataset.val_fraction must be between 0 and 1, not {self.val_fraction}"
            )
        representatives = _find_representatives(X, groups)
        order = np.random.default_rng(self.seed).permutation(len(representatives))
        order = order[representatives[order] == order]
        has_boxes = np.array([len(y[index]) > 0 for index in order])
        positives = order[has_boxes]
        negatives = order[~has_boxes]
        if len(positives) < 2:
            raise DataError("two images with boxes are needed, one to train on and one to validate")
        positive_count = np.clip(round(self.val_fraction * len(positives)), 1, len(positives) - 1)
        negative_count = round(self.val_fraction * len(negatives))
        selected = np.concatenate([positives[:positive_count], negatives[:negative_count]])
        yield _make_fold(representatives, selected)


@dataclass(frozen=True)
class RandomKFold:
    """`fold_count` shuffled folds of the groups, the same for every model and seed."""

    fold_count: int = 5
    stratify: bool = False

    def split(self, X: Samples, y: Targets = None, groups: Targets = None) -> Iterator[Fold]:
        from sklearn.model_selection import KFold, StratifiedKFold

        representatives = _find_representatives(X, groups)
        distinct = np.unique(representatives)
        if self.fold_count > len(distinct):
            raise DataError(
                f"folds={self.fold_count} is more than the {len(distinct)} distinct samples."
            )
        if self.stratify:
            splitter = StratifiedKFold(self.fold_count, shuffle=True, random_state=0)
            class_indices = np.unique(np.asarray(y)[distinct], return_inverse=True)[1]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The least populated class")
                folds = list(splitter.split(distinct, class_indices))
        else:
            folds = list(KFold(self.fold_count, shuffle=True, random_state=0).split(distinct))
        for _, val_indices in folds:
            yield _make_fold(representatives, distinct[val_indices])


@dataclass(frozen=True)
class GroupFolds:
    """`fold_count` folds of whole groups, with similar numbers of rows."""

    fold_count: int = 5
    stratify: bool = False

    def split(self, X: Samples, y: Targets = None, groups: Targets = None) -> Iterator[Fold]:
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

        group_count = len(np.unique(groups))
        if self.fold_count > group_count:
            raise DataError(f"folds={self.fold_count} is more than the {group_count} groups.")
        splitter = GroupKFold(self.fold_count)
        if self.stratify and group_count <= MAX_STRATIFIED_GROUPS:
            splitter = StratifiedGroupKFold(self.fold_count)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about rare classes
            folds = list(splitter.split(groups, y, groups))
        yield from (fold for fold in folds if len(fold[1]))


@dataclass(frozen=True)
class TimeHoldout:
    """One fold that validates on the latest `val_fraction` of the rows. `groups` are the times."""

    val_fraction: float = 0.2

    def split(self, X: Samples, y: Targets = None, groups: Targets = None) -> Iterator[Fold]:
        times, counts = np.unique(groups, return_counts=True)
        later_shares = 1 - counts.cumsum() / len(groups)
        last_index = np.abs(later_shares[:-1] - self.val_fraction).argmin() if len(times) > 1 else 0
        in_val = groups > times[last_index]
        yield np.flatnonzero(~in_val), np.flatnonzero(in_val)


@dataclass(frozen=True)
class TimeFolds:
    """Consecutive periods in the later half of the times, each validated after all earlier rows.

    `groups` are the times. Earlier periods would leave too few training rows to rank models.
    """

    fold_count: int = 5

    def split(self, X: Samples, y: Targets = None, groups: Targets = None) -> Iterator[Fold]:
        from sklearn.model_selection import TimeSeriesSplit

        times = np.unique(groups)
        if self.fold_count >= len(times):
            raise DataError(
                f"folds={self.fold_count} needs more than the {len(times)} distinct times."
            )
        period_length = max(1, len(times) // (2 * self.fold_count))
        for _, period in TimeSeriesSplit(self.fold_count, test_size=period_length).split(times):
            is_earlier = groups < times[period[0]]
            in_val = ~is_earlier & (groups <= times[period[-1]])
            yield np.flatnonzero(is_earlier), np.flatnonzero(in_val)


def make_folds(splits: Splits, fold_count: int) -> tuple[Split, Iterator[Fold]]:
    """Return the samples to cross-validate on, and their folds, which are made one at a time."""
    pool = splits.cross_validation_samples
    stratify = splits.task == "classification"
    splitter: Splitter = RandomKFold(fold_count, stratify)
    if splits.splitter_factory is not None:
        splitter = splits.splitter_factory(fold_count)
    elif pool.groups is not None:
        splitter = GroupFolds(fold_count, stratify)
    return pool, iter(splitter.split(pool.X, pool.y, get_split_groups(pool)))


def get_split_groups(samples: Split) -> np.ndarray | None:
    """Return the groups that no split may divide: the samples' own, or else duplicate rows."""
    if samples.groups is not None:
        return samples.groups
    if samples.duplicate_groups is not None:
        return samples.duplicate_groups
    return find_duplicate_groups(samples) if hasattr(samples.X, "shape") else None


def split_train_val_test(samples: Split) -> tuple[Split, Split, Split]:
    """Split a built-in data set 3:1:1, stratified by label, and shuffle each split."""
    random = np.random.RandomState(0)  # unlike Generator, its stream is fixed across versions
    order = random.permutation(len(samples))
    order = order[np.argsort(samples.y[order], kind="stable")]
    remainders = np.arange(len(order)) % 5
    train = samples.take(random.permutation(order[remainders % 2 == 0]))
    val = samples.take(random.permutation(order[remainders == 1]))
    test = samples.take(random.permutation(order[remainders == 3]))
    return train, val, test


def _find_representatives(X: Samples, groups: Targets) -> np.ndarray:
    """For each sample, return the index of the first sample of its group."""
    if groups is None:
        return np.arange(count_samples(X))
    _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    return first_indices[group_indices]


def _make_fold(representatives: np.ndarray, val_representatives: np.ndarray) -> Fold:
    in_val = np.isin(representatives, val_representatives)
    return np.flatnonzero(~in_val), np.flatnonzero(in_val)


def _fill_quotas(
    candidates: np.ndarray, sizes: np.ndarray, strata: np.ndarray, quotas: np.ndarray
) -> np.ndarray:
    """Take each candidate group whose rows fit its stratum's quota, or else the smallest group."""
    remaining = quotas.tolist()
    selected = []
    columns = (candidates.tolist(), sizes[candidates].tolist(), strata[candidates].tolist())
    for candidate, size, stratum in zip(*columns, strict=True):
        if size <= remaining[stratum]:
            remaining[stratum] -= size
            selected.append(candidate)
    if selected:
        return np.array(selected)
    return candidates[np.argsort(sizes[candidates], kind="stable")[:1]]


def _interleave_classes(indices: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Reorder `indices` so that every prefix is stratified, omitting the last of each class."""
    indices = indices[np.argsort(y[indices], kind="stable")]
    _, starts, counts = np.unique(y[indices], return_index=True, return_counts=True)
    ranks = np.arange(len(indices)) - np.repeat(starts, counts)
    class_sizes = np.repeat(counts, counts)
    order = np.argsort((ranks + 0.5) / class_sizes, kind="stable")
    return indices[order][(ranks < class_sizes - 1)[order]]
