"""A synthetic data set, and a model whose parameters set its scores, failures and pauses."""

import os
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from data.splits import Split, Splits


def ramp(size=100, shift=0):
    """Each sample holds its rank, scaled to [0, 1), and its label. Each load is logged."""
    with Path("loads.txt").open("a") as loads:
        print(os.getpid(), file=loads)
    y = (np.arange(size) + shift) % 2
    split = Split(np.column_stack([np.arange(size) / size, y]), y)
    layout = {"file": "predictions.csv", "writer": "lines", "reader": "matrix"}
    return Splits("classification", split, split, Split(split.X), layout)


class Scripted(ClassifierMixin, BaseEstimator):
    """The accuracy at step k is `level * curve[k] + luck * random_state`.

    If `level` equals `fail_at`, training raises. If it equals `hold_at`, training creates the file
    `holding` and blocks until the file `go` exists.
    """

    def __init__(self, level=0.9, curve=(1,), luck=0, random_state=0, fail_at=None, hold_at=None):
        self.level = level
        self.curve = curve
        self.luck = luck
        self.random_state = random_state
        self.fail_at = fail_at
        self.hold_at = hold_at

    def steps(self, X, y):
        if self.level == self.fail_at:
            raise ValueError("this level is out of order")
        self.classes_ = np.unique(y)
        for factor in self.curve:
            self.accuracy_ = self.level * factor + self.luck * self.random_state
            yield {"threads": int(os.environ.get("NUMBA_NUM_THREADS", 0))}
        if self.level == self.hold_at:
            Path("holding").touch()
            while not Path("go").exists():
                time.sleep(0.02)

    def predict(self, X):
        return np.where(X[:, 0] < self.accuracy_ - 1e-9, X[:, 1], 1 - X[:, 1]).astype(int)
