"""Hold-outs and cross-validation folds."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from data.splits import DataError, Split, Splits
from data.splitters import ImageHoldout, RandomHoldout, RandomKFold, make_folds

X = np.random.default_rng(0).random((60, 8))
Y = np.arange(60) % 3
SAMPLES = Split(X, Y)


@pytest.mark.parametrize(
    "task, reference", [("classification", StratifiedKFold), ("regression", KFold)]
)
def test_make_folds_matches_scikit_learn(task, reference):
    splits = Splits(task, SAMPLES.take(slice(45)), SAMPLES.take(slice(45, 60)), val_is_carved=True)
    pool, folds = make_folds(splits, 4)
    np.testing.assert_array_equal(pool.X, X)
    np.testing.assert_equal(
        list(folds), list(reference(4, shuffle=True, random_state=0).split(X, Y))
    )


def test_make_folds_keeps_duplicates_together():
    duplicated = SAMPLES.concatenate(SAMPLES)
    splits = Splits("classification", duplicated, SAMPLES)
    pool, folds = make_folds(splits, 3)
    assert len(pool) == 120
    for train_indices, val_indices in folds:
        assert set(train_indices % 60).isdisjoint(val_indices % 60)
    with pytest.raises(DataError, match="folds=61 is more than the 60 distinct samples"):
        list(make_folds(splits, 61)[1])


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_make_folds_uses_the_splitter_of_the_data_set():
    _, folds = make_folds(Splits("regression", SAMPLES, SAMPLES, splitter_factory=KFold), 3)
    assert next(folds)[1].tolist() == list(range(20))


@pytest.mark.parametrize(
    "splitter", [RandomHoldout(), RandomHoldout(stratify=True), RandomKFold(5, stratify=True)]
)
def test_splitter_partitions_groups(splitter):
    groups = np.array([f"group {index % 30}" for index in range(60)])
    for train_indices, val_indices in splitter.split(X, Y, groups):
        assert sorted([*train_indices, *val_indices]) == list(range(60))
        assert len(val_indices) == 12
        assert set(groups[train_indices]).isdisjoint(groups[val_indices])


def test_random_kfold_folds_work_in_cross_val_score():
    actual = cross_val_score(GaussianNB(), X, Y, cv=RandomKFold(3).split(X))
    expected = cross_val_score(GaussianNB(), X, Y, cv=KFold(3, shuffle=True, random_state=0))
    np.testing.assert_array_equal(actual, expected)


def test_image_holdout_stratifies_by_presence_of_boxes():
    boxes = [np.zeros((index % 2, 4)) for index in range(20)]
    ((_, val_indices),) = ImageHoldout(0.2).split(boxes, boxes)
    assert np.bincount(val_indices % 2).tolist() == [2, 2]
